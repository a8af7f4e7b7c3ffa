"""Checks the launch and the work-item that the user has named."""

from collections.abc import Sequence

from clinic.errors import ClinicError
from clinic.findings.words import launch_count
from clinic.recording.model import RecordedLaunch, Recording
from clinic.recording.reader import launches_without_data
from clinic.valuelog.launching import AXES, WorkItem


def chosen_launch(recording: Recording, number: int | None) -> RecordedLaunch:
    numbers = [each.number for each in launches_without_data(recording)]
    if not numbers:
        raise ClinicError(f"`{recording.path}` has no launch")
    if number in numbers or (number is None and len(numbers) == 1):
        return recording.launches[numbers.index(number or numbers[0])]
    held = f"{launch_count(len(numbers))}, from {numbers[0]} to {numbers[-1]}"
    held = held if numbers[1:] else f"only launch {numbers[0]}"
    problem = "name a launch with `--launch`" if number is None else f"launch {number} was not recorded"
    raise ClinicError(f"{problem}: the recording has {held}, which `clinic inspect {recording.path}` lists")


def item_text(item: Sequence[int]) -> str:
    """Returns an id as `--item` takes it."""
    return ",".join(map(str, item))


def parsed_item(item: str | int | Sequence[int]) -> WorkItem:
    """Takes an id as a number, as numbers, or as text such as `3,4`."""
    parts = item.strip("() ").split(",") if isinstance(item, str) else item if isinstance(item, Sequence) else [item]
    if not 1 <= len(parts) <= AXES or not all(str(each).strip().isdecimal() for each in parts):
        raise ClinicError(f"`{item}` is no global id; write one number for each dimension, as in `37` or `3,4`")
    return tuple(map(int, parts))


def first_item(launch: RecordedLaunch) -> WorkItem:
    return launch.spec.offset or (0,) * len(launch.spec.global_size)


def checked_item(launch: RecordedLaunch, item: Sequence[int]) -> WorkItem:
    """Returns an id with one number for each dimension. One that is left out is the first of its dimension."""
    sizes, first = launch.spec.global_size, first_item(launch)
    last = tuple(start + size - 1 for start, size in zip(first, sizes, strict=True))
    if not sizes or 0 in sizes:
        raise ClinicError(f"launch {launch.number} of `{launch.spec.kernel}` has no work-items")
    whole = (*item, *first[len(item) :])[: len(sizes)]
    if any(item[len(sizes) :]) or not all(low <= x <= high for low, x, high in zip(first, whole, last, strict=True)):
        raise ClinicError(
            f"launch {launch.number} of `{launch.spec.kernel}` has no work-item {item_text(item)}: its global ids go "
            f"from {item_text(first)} to {item_text(last)}"
        )
    return whole
