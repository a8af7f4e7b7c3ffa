"""Passes that shrink a launch's memory, and replace the user's data by zeros and small numbers."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clinic.api import constants as cl
from clinic.kernel.parameters import TypeLayout
from clinic.launch.contents import LARGE, Piece, joined
from clinic.launch.elements import PADDING, SCALARS, byte_table
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LaunchSpec,
    LocalArgument,
    Storage,
    SvmArgument,
    ValueArgument,
)
from clinic.launch.numbers import Number, Scalar
from clinic.miscompiles.reduce.range_passes import Shrinking, is_cheap
from clinic.replayer.model import PreparedLaunch

_MOST_SCALARS = 4096  # of one argument that are looked at one by one
_MOST_ATTEMPTS = 96  # to set parts of one argument to zero
_FEW_SCALARS = 16  # that each get a small value of their own
_FEW_ROUNDS = 4  # of a loop
_KEPT_AT_FIRST = 4096  # bytes at the start of a large buffer, so that a large index can still become a small one
_RAMP = 100  # the made-up values count up to this, and start again


def _spec(shrinking: Shrinking) -> LaunchSpec:
    return shrinking.seen.launch.spec


def _with_storage(spec: LaunchSpec, index: int, pieces: Sequence[Piece]) -> LaunchSpec:
    """Returns the launch with another content in a storage. Its buffers end where that does."""
    content, arguments = joined(*pieces), dict(spec.arguments)
    for name, each in spec.arguments_in(index).items():
        if isinstance(each, BufferArgument):
            arguments[name] = each._replace(size=min(each.size, len(content) - each.offset))
    storage = Storage(len(content), spec.storages[index].flags, content)
    return spec._replace(arguments=arguments, storages=(*spec.storages[:index], storage, *spec.storages[index + 1 :]))


def plain_buffers(shrinking: Shrinking) -> None:
    """Turns each sub-buffer, SVM pointer and buffer that shares memory or has flags into a buffer of its own."""
    for name in _spec(shrinking).arguments:
        spec = _spec(shrinking)
        given = spec.arguments[name]
        if not isinstance(given, BufferArgument | SvmArgument) or given.storage is None:
            continue
        storage = spec.storages[given.storage]
        end = given.offset + given.size if isinstance(given, BufferArgument) else storage.size
        is_alone = len(spec.arguments_in(given.storage)) == 1 and storage.flags == cl.MEM_READ_WRITE
        if given != BufferArgument(given.storage, 0, storage.size) or not is_alone:
            content = joined(Piece(storage.content, given.offset, end))
            own = {name: BufferArgument(len(spec.storages), 0, len(content))}
            storages = (*spec.storages, Storage(len(content), content=content))
            shrinking.attempt(spec._replace(arguments={**spec.arguments, **own}, storages=storages))


def _buffer_storages(launch: PreparedLaunch) -> Iterator[tuple[int, int, int]]:
    """Yields each storage that is no image's, with its least size and the size of its largest element."""
    names = list(launch.spec.arguments)
    for index in range(len(launch.spec.storages)):
        arguments = launch.spec.arguments_in(index)
        if arguments and not any(isinstance(each, ImageArgument) for each in arguments.values()):
            element = max(launch.array(names.index(name)).element.size for name in arguments)
            yield index, max(each.offset for each in arguments.values()) + element, element


def _merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Takes ranges in the order of their starts, and joins those that touch."""
    found: list[tuple[int, int]] = []
    for start, end in ranges:
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        else:
            found.append((start, end))
    return found


def unused_memory(shrinking: Shrinking, *, only_large: bool = False) -> None:
    """Cuts each buffer after the last byte that the launch uses, and sets the other unused bytes to zero."""
    for index, least, element in _buffer_storages(shrinking.seen.launch):
        spec, whole = _spec(shrinking), shrinking.seen.whole
        if only_large and spec.storages[index].size <= LARGE:
            continue
        if not whole.problem:
            pieces, end = list[Piece](), 0
            head = [(0, _KEPT_AT_FIRST)] if only_large else []
            for first, last in _merged([*head, *(each[1:] for each in whole.accesses if each[0] == index)]):
                pieces += Piece(None, end, first), Piece(spec.storages[index].content, first, last)
                end = last
            size = min(max(least, -(-end // element) * element), spec.storages[index].size)
            if shrinking.attempt(_with_storage(spec, index, [*pieces, Piece(None, end, size)])):
                continue
        while (half := (storage := _spec(shrinking).storages[index]).size // 2 // element * element) >= least:
            if not shrinking.attempt(_with_storage(_spec(shrinking), index, [Piece(storage.content, 0, half)])):
                break


def _cropped(spec: LaunchSpec, name: str, axis: int) -> LaunchSpec | None:
    """Returns the launch with the first half of an image, if that has its storage to itself."""
    image = spec.arguments[name]
    assert isinstance(image, ImageArgument)
    storage, pixel = spec.storages[image.storage], image.format.pixel_size
    is_plain = len(spec.arguments_in(image.storage)) == 1 and storage.size == pixel * math.prod(image.sides)
    if not is_plain or not storage.content or image.sides[axis] == 1:
        return None
    sides = (*image.sides[:axis], (image.sides[axis] + 1) // 2, *image.sides[axis + 1 :])
    pixels = np.frombuffer(storage.content[:], np.uint8).reshape(*image.sides[::-1], pixel)
    content = pixels[tuple(slice(side) for side in sides[::-1])].tobytes()
    spec = _with_storage(spec, image.storage, [Piece(content, 0, len(content))])
    return spec._replace(arguments={**spec.arguments, name: image._replace(sides=sides, row_pitch=0)})


def smaller_objects(shrinking: Shrinking) -> None:
    """Halves the sides of images, and local memory."""
    for name, given in _spec(shrinking).arguments.items():
        for axis in range(len(given.sides)) if isinstance(given, ImageArgument) else ():
            while (smaller := _cropped(_spec(shrinking), name, axis)) and shrinking.attempt(smaller):
                pass
        size = given.size if isinstance(given, LocalArgument) else 0
        while size := size // 2:
            spec = _spec(shrinking)
            if not shrinking.attempt(spec._replace(arguments={**spec.arguments, name: LocalArgument(size)})):
                break


class _Slot(NamedTuple):
    """The place of one scalar in an argument's data."""

    offset: int
    scalar: Scalar

    def value_in(self, data: bytes) -> Number:
        return self.scalar.from_bits(int.from_bytes(data[self.offset : self.offset + self.scalar.size], "little"))


class _ArgumentData:
    """The bytes of one argument, whether it is passed by value or in memory."""

    def __init__(self, shrinking: Shrinking, index: int) -> None:
        self._shrinking = shrinking
        launch = shrinking.seen.launch
        self._name, given = list(launch.spec.arguments.items())[index]
        self._array = None if isinstance(given, ValueArgument) else launch.array(index)
        layout = self._array.element if self._array else launch.types[index]
        self._layout = layout or TypeLayout("unsigned", 1, "uchar")

    @property
    def data(self) -> bytes:
        spec, array = _spec(self._shrinking), self._array
        if isinstance(given := spec.arguments[self._name], ValueArgument):
            return given.data
        assert array
        return (spec.storages[array.storage].content or b"")[array.start : array.end]

    def _nonzero_starts(self) -> NDArray[np.int64]:
        """Returns the offset of each scalar that is not zero."""
        size, places = self._layout.size, np.flatnonzero(np.frombuffer(self.data, np.uint8))
        return np.unique(places - places % size + byte_table(self._layout).starts[places % size])

    def slots(self) -> list[_Slot]:
        """Returns the scalars that are not zero, or none if they are too many."""
        table, size, starts = byte_table(self._layout), self._layout.size, self._nonzero_starts()
        kinds = ((int(at), table.scalars[at % size]) for at in (starts if len(starts) <= _MOST_SCALARS else ()))
        return [_Slot(at, SCALARS[kind]) for at, kind in kinds if kind != PADDING]

    def attempt(self, data: bytes) -> bool:
        spec, array = _spec(self._shrinking), self._array
        if data == self.data:
            return True
        if not array:
            return self._shrinking.attempt(spec._replace(arguments={**spec.arguments, self._name: ValueArgument(data)}))
        old = spec.storages[array.storage]
        pieces = Piece(old.content, 0, array.start), Piece(data, 0, len(data)), Piece(old.content, array.end, old.size)
        return self._shrinking.attempt(_with_storage(spec, array.storage, pieces))

    def attempt_values(self, values: dict[_Slot, Number]) -> bool:
        size = len(data := bytearray(self.data))
        for (offset, scalar), value in values.items():
            data[offset : offset + scalar.size] = scalar.to_bits(value).to_bytes(scalar.size, "little")
        return self.attempt(bytes(data[:size]))

    def zero_parts(self) -> None:
        """Sets ranges to zero, by halves of the scalars that are not."""
        table, size = byte_table(self._layout), self._layout.size
        waiting = [starts] if len(starts := self._nonzero_starts()) else []
        for _ in range(_MOST_ATTEMPTS):
            if not waiting:
                return
            starts, data = waiting.pop(0), self.data
            first, last = int(starts[0]), int(starts[-1])
            end = min(last + SCALARS[table.scalars[last % size]].size, len(data))
            if not self.attempt(data[:first] + bytes(end - first) + data[end:]) and len(starts) > 1:
                waiting += np.array_split(starts, 2)


def _smaller_value(argument: _ArgumentData, slot: _Slot) -> None:
    value = slot.value_in(argument.data)
    simple = (each for each in (1, 2, -1, 3) if each > 0 or not slot.scalar.is_unsigned)
    if any(argument.attempt_values({slot: each}) for each in simple) or not math.isfinite(value):
        return
    if value != int(value) and not argument.attempt_values({slot: int(value)}):
        return
    while abs(value := int(value / 2)) > 3 and argument.attempt_values({slot: value}):
        pass


def _integers(shrinking: Shrinking, names: Container[str]) -> Iterator[tuple[_ArgumentData, _Slot]]:
    for index, (name, given) in enumerate(_spec(shrinking).arguments.items()):
        layout = shrinking.seen.launch.types[index]
        if name in names and isinstance(given, ValueArgument) and layout and layout.kind in ("signed", "unsigned"):
            argument = _ArgumentData(shrinking, index)
            yield from ((argument, slot) for slot in argument.slots())


def fewer_rounds(shrinking: Shrinking, loop_bounds: Container[str]) -> None:
    """Makes these arguments small in large steps, since each test is slow until the interpreter can run the launch."""
    for argument, slot in _integers(shrinking, loop_bounds):
        while not is_cheap(shrinking.seen):
            value, before = int(slot.value_in(argument.data)), shrinking.seen.whole
            smaller = sorted(each for each in {_FEW_ROUNDS, value // 8, value // 2} if _FEW_ROUNDS <= each < value)
            if not any(argument.attempt_values({slot: each}) for each in smaller):
                break
            if not before.problem and shrinking.seen.whole.steps >= before.steps:
                break


def smaller_counts(shrinking: Shrinking) -> None:
    """Halves the integer arguments of a launch that is slow to interpret, since any may decide how much is done."""
    for argument, slot in _integers(shrinking, _spec(shrinking).arguments):
        while not is_cheap(shrinking.seen) and (half := int(slot.value_in(argument.data)) // 2) > 1:
            steps = shrinking.seen.whole.steps
            if not argument.attempt_values({slot: half}) or shrinking.seen.whole.steps >= steps:
                break


def simpler_values(shrinking: Shrinking) -> None:
    """Replaces each argument's data by numbers that count up, then by zeros, and what is left by smaller numbers."""
    for index, given in enumerate(_spec(shrinking).arguments.values()):
        if not isinstance(given, ValueArgument | BufferArgument | SvmArgument | ImageArgument):
            continue
        argument = _ArgumentData(shrinking, index)
        argument.attempt_values({slot: 1 + number % _RAMP for number, slot in enumerate(argument.slots())})
        argument.zero_parts()
        for slot in slots if len(slots := argument.slots()) <= _FEW_SCALARS else ():
            _smaller_value(argument, slot)
