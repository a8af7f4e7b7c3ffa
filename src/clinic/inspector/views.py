"""A `View` is an array of elements in an argument's bytes. It holds no data, and reads them in blocks."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clinic.kernel.parameters import MemberLayout, TypeLayout
from clinic.launch.elements import BYTE, dtype_of, member_name
from clinic.launch.model import Content
from clinic.launch.numbers import Scalar

Block = NDArray[np.uint8]  # a row of bytes for each element
BLOCK_BYTES = 1 << 20
_MOST_NAMED_LANES = 4


class Axis(NamedTuple):
    indices: range  # as the user counts them
    stride: int  # bytes from one of these to the next


class View(NamedTuple):
    pattern: str  # an element's name, with `{}` for its index along each axis
    start: int  # the first element's offset in the content
    axes: tuple[Axis, ...]  # the slowest first; none for a single value
    element: TypeLayout

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.indices) for axis in self.axes)

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    def name_at(self, position: int) -> str:
        """`position` counts the view's elements in their order, from 0."""
        places = np.unravel_index(position, self.shape) if self.axes else ()
        return self.pattern.format(*(axis.indices[at] for axis, at in zip(self.axes, places, strict=True)))

    def name_of(self, firsts: list[int], lasts: list[int]) -> str:
        """Names the elements between two positions along each axis, as a slice that `--argument` takes."""

        def part(indices: range) -> str:
            step = f":{indices.step}" if indices.step > 1 else ""
            return f"{indices[0]}:{indices[-1] + 1}{step}" if len(indices) > 1 else str(indices[0])

        bounds = zip(self.axes, firsts, lasts, strict=True)
        return self.pattern.format(*(part(axis.indices[first : last + 1]) for axis, first, last in bounds))

    def bytes_at(self, content: Content, position: int) -> bytes:
        places = np.unravel_index(position, self.shape) if self.axes else ()
        start = self.start + sum(axis.stride * int(at) for axis, at in zip(self.axes, places, strict=True))
        return content[start : start + self.element.size]

    def blocks(self, content: Content) -> Iterator[Block]:
        """Yields all elements in their order. The blocks' lengths depend only on the view."""
        if self.length:
            yield from _blocks(content, self.start, self.axes or (Axis(range(1), 1),), self.element.size)


def _blocks(content: Content, start: int, axes: tuple[Axis, ...], size: int) -> Iterator[Block]:
    outer, inner = axes[0], axes[1:]
    span = size + sum((len(axis.indices) - 1) * axis.stride for axis in inner)
    if inner and span > BLOCK_BYTES:
        for at in range(len(outer.indices)):
            yield from _blocks(content, start + at * outer.stride, inner, size)
        return
    step = max(BLOCK_BYTES // outer.stride, 1)
    for at in range(0, len(outer.indices), step):
        count, first = min(step, len(outer.indices) - at), start + at * outer.stride
        data = content[first : first + (count - 1) * outer.stride + span]
        shape = (count, *(len(axis.indices) for axis in inner), size)
        array: Block = np.ndarray(shape, np.uint8, data, strides=(*(axis.stride for axis in axes), 1))
        yield np.ascontiguousarray(array).reshape(-1, size)


def normalised(layout: TypeLayout) -> TypeLayout:
    """Returns a layout of only numbers, vectors, arrays and structs. Anything else, such as a union, becomes bytes."""
    if layout.kind in ("vector", "array"):
        return layout._replace(members=(MemberLayout("", 0, normalised(layout.members[0].element)),))
    if layout.kind == "struct":
        inside = [each for each in layout.members if 0 <= each.offset < each.offset + each.element.size <= layout.size]
        ends = [0, *(each.offset + each.element.size for each in inside)]
        if inside and all(each.offset >= end for each, end in zip(inside, ends, strict=False)):
            return layout._replace(members=tuple(each._replace(element=normalised(each.element)) for each in inside))
    elif layout.kind != "opaque" and layout.size in (1, 2, 4, 8):
        return layout._replace(kind="unsigned") if layout.kind == "pointer" else layout
    return TypeLayout("array", layout.size, layout.name, (MemberLayout("", 0, BYTE),), layout.size)


def numpy_type(layout: TypeLayout) -> np.dtype[Any]:
    """Returns a type of the same size. So a vector of three keeps its fourth lane, which is padding."""
    if layout.kind in ("vector", "array"):
        item = layout.members[0].element
        inner = numpy_type(item)
        return np.dtype((inner.base, (layout.size // item.size, *inner.shape)))
    if layout.kind == "struct":
        return np.dtype(
            {
                "names": [each.name.encode("ascii", "backslashreplace").decode() for each in layout.members],
                "formats": [numpy_type(each.element) for each in layout.members],
                "offsets": [each.offset for each in layout.members],
                "itemsize": layout.size,
            }
        )
    return np.dtype(dtype_of(Scalar(layout.size, layout.kind == "float", layout.kind == "unsigned")))


class Column(NamedTuple):
    """A scalar member of an element, or that member in all items of the element's arrays."""

    name: str  # such as `.corners[:].x`
    offset: int
    axes: tuple[Axis, ...]
    scalar: TypeLayout

    def values(self, block: Block) -> NDArray[Any]:
        shape = (len(block), *(len(axis.indices) for axis in self.axes))
        strides = (block.shape[1], *(axis.stride for axis in self.axes))
        return np.ndarray(shape, numpy_type(self.scalar), block, self.offset, strides)


def columns(layout: TypeLayout, name: str = "", offset: int = 0, axes: tuple[Axis, ...] = ()) -> Iterator[Column]:
    if layout.kind == "struct":
        for member in layout.members:
            yield from columns(member.element, f"{name}.{member.name}", offset + member.offset, axes)
    elif layout.kind == "vector" and layout.length <= _MOST_NAMED_LANES:
        lane = layout.members[0].element
        for at in range(0, layout.length * lane.size, lane.size):
            yield Column(name + member_name(layout, at), offset + at, axes, lane)
    elif layout.kind in ("vector", "array"):
        item = layout.members[0].element
        yield from columns(item, f"{name}[:]", offset, (*axes, Axis(range(layout.length), item.size)))
    else:
        yield Column(name, offset, axes, layout)
