"""Passes that leave a launch fewer work-items."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol

from clinic.launch.model import LaunchSpec, Sizes
from clinic.miscompiles.reduce.oracle import Observation

_FEW_ITEMS = 256
_FEW_STEPS = 20_000  # of the interpreter, which take less time than any build
_USUAL_SIZES = (64, 32, 16, 8, 4)


class Shrinking(Protocol):
    """The reducer, as a pass over the launch sees it."""

    @property
    def seen(self) -> Observation:
        """Of the last step that was kept."""

    def attempt(self, spec: LaunchSpec) -> bool:
        """Tests the present kernel with another launch, and keeps that if it is still wrong."""


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _local(spec: LaunchSpec) -> Sizes:
    return spec.local_size or (1,) * len(spec.global_size)


def _groups(spec: LaunchSpec, axis: int) -> int:
    return -(-spec.global_size[axis] // _local(spec)[axis])


def _part(spec: LaunchSpec, axis: int, first: int, end: int) -> LaunchSpec:
    """Returns the launch of some work-groups along an axis. Their work-items keep their global ids."""
    start, size = first * _local(spec)[axis], min(end * _local(spec)[axis], spec.global_size[axis])
    offset = spec.offset or (0,) * len(spec.global_size)
    moved = _with(offset, axis, offset[axis] + start) if start else spec.offset
    return spec._replace(global_size=_with(spec.global_size, axis, size - start), offset=moved)


def _parts(spec: LaunchSpec, items: int) -> Iterator[LaunchSpec]:
    """Yields smaller ranges: about so many work-items at its start, and then halves and thirds of each axis."""
    axes = sorted((e for e in range(len(spec.global_size)) if _groups(spec, e) > 1), key=lambda e: -_groups(spec, e))
    start = spec
    for axis in axes:
        others = math.prod(start.global_size) // start.global_size[axis]
        start = _part(start, axis, 0, max(items // (others * _local(spec)[axis]), 1))
    yield start
    for axis in axes:
        count = _groups(spec, axis)
        yield from (_part(spec, axis, 0, count // 2), _part(spec, axis, count // 2, count))
    for axis in axes:  # what is wrong may need groups on both sides of the middle
        count = _groups(spec, axis)
        yield _part(spec, axis, 0, count - max(count // 4, 1))


def is_cheap(seen: Observation) -> bool:
    return not seen.whole.problem and seen.whole.steps <= _FEW_STEPS


def _repeat(
    shrinking: Shrinking,
    propose: Callable[[LaunchSpec], Iterator[LaunchSpec]],
    is_done: Callable[[Observation], bool] = lambda _: False,
) -> None:
    """Keeps the first smaller range that is still wrong, until there is none."""
    while not is_done(shrinking.seen):
        spec = shrinking.seen.launch.spec
        ranges = {(each.global_size, each.local_size, each.offset): each for each in propose(spec)}
        ranges.pop((spec.global_size, spec.local_size, spec.offset), None)
        if not any(map(shrinking.attempt, ranges.values())):
            return


def _smaller_groups(spec: LaunchSpec) -> Iterator[LaunchSpec]:
    for axis, size in enumerate(spec.local_size or ()):
        for smaller in (each for each in (1, 2, size // 2) if 0 < each < size):
            whole = _with(spec.global_size, axis, _groups(spec, axis) * smaller)
            yield spec._replace(global_size=whole, local_size=_with(_local(spec), axis, smaller))


def _given_local_size(spec: LaunchSpec) -> Iterator[LaunchSpec]:
    if not spec.local_size:
        yield from [spec._replace(local_size=spec.global_size)] if math.prod(spec.global_size) <= _FEW_ITEMS else ()
        for size in (each for each in _USUAL_SIZES if spec.global_size[0] % each == 0):
            yield spec._replace(local_size=_with(_local(spec), 0, size))


def _plainer(spec: LaunchSpec) -> Iterator[LaunchSpec]:
    yield spec._replace(offset=None)
    if spec.global_size[1:] and spec.global_size[-1] == 1:
        local, offset = (each and each[:-1] for each in (spec.local_size, spec.offset))
        yield spec._replace(global_size=spec.global_size[:-1], local_size=local, offset=offset)


def fewer_groups(shrinking: Shrinking) -> None:
    """Stops once the launch is quick to interpret: with more work-items, more changes of the kernel are still wrong."""
    _repeat(shrinking, lambda spec: _parts(spec, _FEW_ITEMS), is_cheap)


def smaller_groups(shrinking: Shrinking) -> None:
    """Stops as `fewer_groups` does."""
    if shrinking.seen.whole.problem:
        _repeat(shrinking, _given_local_size)
    _repeat(shrinking, _smaller_groups, is_cheap)


def to_fewest(shrinking: Shrinking) -> None:
    _repeat(shrinking, lambda spec: _parts(spec, 1))
    _repeat(shrinking, _given_local_size)
    _repeat(shrinking, _smaller_groups)
    _repeat(shrinking, _plainer)
