"""Finds a recording's launch by its number, and describes it and its arguments for a report."""

import bisect
import itertools
from collections.abc import Sequence
from functools import cached_property

from clinic.errors import ClinicError
from clinic.findings.model import InspectedArgument, InspectedLaunch, InspectedSource
from clinic.findings.rules import suggestion
from clinic.findings.text import printable
from clinic.findings.words import listed, some_of
from clinic.inspector.argument_types import Types, named_type, types_of
from clinic.inspector.arguments import ArgumentData, argument_data
from clinic.inspector.summary import Summary
from clinic.inspector.values import shown_values
from clinic.inspector.views import View
from clinic.launch.model import ImageArgument
from clinic.recording.listing import listed_launch
from clinic.recording.model import RecordedLaunch, Recording
from clinic.recording.reader import launches_without_data

_FIRST_ELEMENTS = 8  # that are shown of an argument without a slice
_MOST_UNCUT = 32  # elements; so short an argument is shown whole
_MOST_PRINTED = 1 << 16  # bytes


def launch_position(recording: Recording, number: int) -> int:
    """Returns the index in `recording.launches` of the launch with this number. Raises `ClinicError`."""
    numbers = [launch.number for launch in launches_without_data(recording)]
    at = bisect.bisect_left(numbers, number)
    if numbers[at : at + 1] == [number]:
        return at
    near = [str(each) for each in numbers[max(at - 1, 0) : at + 1]]
    hint = f"the nearest that it has {'is' if len(near) == 1 else 'are'} {listed(near)}" if near else "it has none"
    raise ClinicError(f"`{recording.path}` has no launch {number}; {hint}")


class LaunchReader:
    """Gives the data of one launch's arguments."""

    def __init__(self, recording: Recording, launch: RecordedLaunch) -> None:
        self.recording = recording
        self.launch = launch
        self._names = list(launch.spec.arguments)

    @cached_property
    def _types(self) -> tuple[Types, bool]:
        return types_of(self.launch)

    def declared_type(self, name: str) -> str:
        return self.launch.parameter_types[self._names.index(name)] if self.launch.parameter_types else ""

    def find(self, name: str) -> str:
        """Takes a name, or an index as `clSetKernelArg` counts. Raises `ClinicError`."""
        by_index = {f"{mark}{at}": each for at, each in enumerate(self._names) for mark in ("", "#")}
        if name in self._names or name in by_index:
            return name if name in self._names else by_index[name]
        near = suggestion(name, self._names)
        hint = f"did you mean `{near}`?" if near else f"it has {some_of(self._names, 20) if self._names else 'none'}"
        raise ClinicError(printable(f"`{self.launch.spec.kernel}` has no argument `{name}`; {hint}"))

    def data(self, name: str, type_name: str | None = None) -> ArgumentData | None:
        """Returns None for an argument without data. Raises `ClinicError` if it cannot have that type."""
        index = self._names.index(name)
        if isinstance(self.launch.spec.arguments[name], ImageArgument):
            if type_name:
                raise ClinicError(f"`{printable(name)}` is an image, whose format gives its type")
            return argument_data(self.launch, index, None)
        layout = named_type(self.launch, type_name) if type_name else self._types[0][index]
        return argument_data(self.launch, index, layout, is_chosen=bool(type_name))

    @cached_property
    def _earlier_uses(self) -> dict[int, int]:
        """For each storage's id, the last launch before this one that was given it."""
        earlier = itertools.takewhile(
            lambda each: each.number < self.launch.number, launches_without_data(self.recording)
        )
        return {storage: launch.number for launch in earlier for storage in launch.storage_ids}

    def describe_argument(self, name: str, description: str, data: ArgumentData | None) -> InspectedArgument:
        """Returns an argument's entry for the summary of a launch."""
        if not data:
            return InspectedArgument(name, self.declared_type(name), description)
        most_values = _MOST_UNCUT if data.storage is None else 0
        return self.describe_view(description, data, data.view, None, most_values, is_chosen=True, has_map=False)

    def describe_view(
        self,
        description: str,
        data: ArgumentData,
        view: View,
        width: int | None,
        most_values: int,
        *,
        is_chosen: bool,
        has_map: bool = True,
    ) -> InspectedArgument:
        """With `is_chosen` the values are those from the first on. Without it they are a few telling ones."""
        earlier = None if data.storage is None else self._earlier_uses.get(self.launch.storage_ids[data.storage])
        summary = Summary(data, view, width, is_new=earlier is None, has_map=has_map)
        positions: Sequence[int] = range(view.length)
        if not is_chosen and view.length > _MOST_UNCUT:
            positions = sorted({*range(_FIRST_ELEMENTS), *summary.examples})
        rows = shown_values(data, view, positions, is_new=earlier is None)
        values = list(itertools.islice(rows, most_values))
        is_whole = view == data.view or not view.length
        return InspectedArgument(
            name=data.name,
            declared_type=self.declared_type(data.name),
            description=description,
            selection=data.name if is_whole else view.name_of([0] * len(view.axes), [n - 1 for n in view.shape]),
            element_type=view.element.name,
            shape=view.shape,
            index_names=data.index_names,
            is_memory=data.storage is not None,
            before=summary.before,
            after=summary.after,
            changes=summary.changes,
            unwritten_bytes=summary.unwritten_bytes,
            untouched_bytes=summary.untouched_bytes,
            earlier_launch=earlier,
            values=values,
            has_all_values=len(positions) == view.length and next(rows, None) is None,
            remarks=list(data.remarks),
        )

    def describe_launch(self) -> InspectedLaunch:
        """Returns the launch's entry, without arguments."""
        launch, row = self.launch, listed_launch(self.recording, self.launch.number)
        sources = [
            InspectedSource(
                len(each.text.splitlines()),
                each.options,
                list(dict.fromkeys(origin.file for origin in each.origins)),
                [name for name, _ in (*each.input_headers, *each.header_files)],
            )
            for each in launch.program.sources
        ]
        printed = (launch.result.printed if launch.result else b"")[:_MOST_PRINTED].decode(errors="replace")
        return InspectedLaunch(row, sources, launch.program.link_options, printed, self._types[1])
