"""Describes one recorded argument as an array, with its bytes before and after the launch."""

import bisect
import math
from operator import itemgetter
from typing import NamedTuple

from clinic.api.images import IMAGE_TYPES
from clinic.findings.words import counted
from clinic.inspector.views import Axis, View, normalised
from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import BYTE, element_array
from clinic.launch.model import Content, ImageArgument, Storage, SvmArgument, ValueArgument
from clinic.recording.model import RecordedLaunch


class UnwrittenBytes:
    """A content that has 1 for each byte of a storage outside its written ranges, and 0 for the others."""

    def __init__(self, storage: Storage) -> None:
        self._size = storage.size
        self._ranges: list[tuple[int, int]] = []
        for start, end in sorted(storage.initialised or ()):
            if self._ranges and start <= self._ranges[-1][1]:
                self._ranges[-1] = self._ranges[-1][0], max(end, self._ranges[-1][1])
            else:
                self._ranges.append((start, end))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice, /) -> bytes:
        first, last, _ = part.indices(self._size)
        mask, ranges = bytearray(b"\1") * (last - first), self._ranges
        within = slice(bisect.bisect(ranges, first, key=itemgetter(1)), bisect.bisect(ranges, last, key=itemgetter(0)))
        for start, end in ranges[within]:
            low, high = max(start, first) - first, min(end, last) - first
            mask[low:high] = bytes(high - low)
        return bytes(mask)


class ArgumentData(NamedTuple):
    name: str
    view: View
    before: Content | None  # None if it was not recorded
    after: Content | None
    storage: int | None = None  # None for a value
    unwritten: Content | None = None  # None if the host has written all, or that is not known
    image: ImageArgument | None = None
    natural_width: int | None = None  # of a buffer that has a row for each of a 2D range's
    remarks: tuple[str, ...] = ()

    @property
    def index_names(self) -> list[str]:
        """For an image, what each of the view's axes counts."""
        names = {"image_width": "x", "image_height": "y", "image_depth": "z", "image_array_size": "layer"}
        return [names[axis.field] for axis in reversed(IMAGE_TYPES[self.image.image_type].axes)] if self.image else []


def _pattern(name: str, dimensions: int) -> str:
    return name.replace("{", "{{").replace("}", "}}") + (f"[{', '.join(['{}'] * dimensions)}]" if dimensions else "")


def _natural_width(length: int, global_size: tuple[int, ...]) -> int | None:
    """A range may be somewhat wider than its data, since it is rounded up to whole groups."""
    rows = math.prod(global_size[1:])
    if rows <= 1 or length % rows:
        return None
    return length // rows if global_size[0] / 2 < length // rows <= global_size[0] else None


def _flat(name: str, start: int, size: int, element: TypeLayout) -> tuple[View, list[str]]:
    count, rest = divmod(size, element.size)
    remark = f"left out: the last {counted(rest, 'byte')}, too few for one `{element.name}`"
    return View(_pattern(name, 1), start, (Axis(range(count), element.size),), element), [remark] if rest else []


def _value(name: str, data: bytes, layout: TypeLayout | None, is_chosen: bool) -> ArgumentData:
    if layout and 0 < layout.size == len(data):
        return ArgumentData(name, View(_pattern(name, 0), 0, (), normalised(layout)), data, data)
    view, remarks = _flat(name, 0, len(data), normalised(layout) if layout and is_chosen else BYTE)
    if layout and not is_chosen:
        remarks.append(f"shown as bytes, since it has {len(data)} and a `{layout.name}` has {layout.size}")
    return ArgumentData(name, view, data, data, remarks=tuple(remarks))


def argument_data(
    launch: RecordedLaunch, index: int, layout: TypeLayout | None, *, is_chosen: bool = False
) -> ArgumentData | None:
    """Returns None for an argument without data. `is_chosen` says that the user gave the type."""
    name, argument = list(launch.spec.arguments.items())[index]
    if isinstance(argument, ValueArgument):
        return _value(name, argument.data, layout, is_chosen)
    if not (array := element_array(launch.spec, index, layout)):
        return None
    element, storage = normalised(array.element), launch.spec.storages[array.storage]
    image = argument if isinstance(argument, ImageArgument) and array.sides else None
    if image:
        strides = [element.size, image.row_pitch * (len(image.sides) == 2) or element.size * image.sides[0]]
        strides.append(strides[1] * math.prod(image.sides[1:2]))
        axes = tuple(map(Axis, map(range, image.sides), strides))[::-1]
        view, remarks = View(_pattern(name, len(axes)), array.start, axes, element), list[str]()
    else:
        start = argument.offset if isinstance(argument, SvmArgument) else array.start
        view, remarks = _flat(name, start, array.end - start, element)
        if isinstance(argument, SvmArgument) and start:
            remarks.append(f"left out: the {counted(start, 'byte')} of the allocation before the pointer")
        if array.element is BYTE:
            remarks.append("shown as bytes; `--type` gives it another type")
    is_written = storage.initialised in (None, ((0, storage.size),))
    return ArgumentData(
        name,
        view,
        storage.content,
        launch.outputs.contents[array.storage] if launch.outputs else None,
        array.storage,
        None if is_written else UnwrittenBytes(storage),
        image,
        None if image else _natural_width(view.length, launch.spec.global_size),
        tuple(remarks),
    )
