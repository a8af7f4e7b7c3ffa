"""What each variable and buffer should hold, by the stores that one work-item has logged."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clinic.kernel.parameters import TypeLayout
from clinic.launch.model import BufferArgument, Content, LaunchSpec, LocalArgument, SvmArgument
from clinic.launch.numbers import Scalar
from clinic.valuelog.events import UNKNOWN, Lane, Pointer, Region, Value, joined
from clinic.valuelog.sites import DataType, Leaf, SiteTable

_WIDEST = 8  # bytes in a scalar
_MOST_FORGOTTEN = 1 << 12  # bytes; after a larger store of unknown content, all of its variable is unknown
_BYTE = Scalar(1, is_unsigned=True)
_NOTHING = Lane(None, is_tainted=True)
_PUNNED = "the memory is used as two different types, which the compiler may assume not to overlap"
_RESTRICTED = "a `restrict` pointer shares its memory with another argument"


class _Cell(NamedTuple):
    size: int
    is_float: bool
    lane: Lane


@dataclass
class _Block:
    """One variable or allocation."""

    background: Lane | Content  # what it holds where it has no cell
    cells: dict[int, _Cell] = field(default_factory=dict)  # by offset
    layout: TypeLayout | None = None  # of a variable whose background is zeros, which its padding need not be
    doubt: str = ""  # why a load need not give what was last stored


class _Extent(NamedTuple):
    """The part of a block that a region is."""

    block: _Block
    origin: int  # where a pointer with the offset 0 points
    start: int
    end: int


class Memory:
    def __init__(self, table: SiteTable, spec: LaunchSpec) -> None:
        self._variables = table.variables
        self.variables = [
            Region(each.name, each.space, each.layout, variable=index) for index, each in enumerate(table.variables)
        ]
        self._of_variables = [_Extent(_Block(UNKNOWN), 0, 0, each.size) for each in table.variables]
        self._of_arguments: dict[int | None, _Extent] = {}
        storages = [_Block(UNKNOWN if each.content is None else each.content) for each in spec.storages]
        users = Counter(each.storage for each in spec.arguments.values() if isinstance(each, BufferArgument))
        for index, argument in enumerate(spec.arguments.values()):
            match argument:
                case BufferArgument(storage, offset, size):
                    self._of_arguments[index] = _Extent(storages[storage], offset, offset, offset + size)
                    if index in table.restricted and users[storage] > 1:
                        storages[storage].doubt = _RESTRICTED
                case SvmArgument(int(storage), offset):
                    self._of_arguments[index] = _Extent(storages[storage], offset, 0, spec.storages[storage].size)
                case LocalArgument(size):
                    self._of_arguments[index] = _Extent(_Block(UNKNOWN), 0, 0, size)
        for index, each in enumerate(table.variables):
            if each.space == "constant":
                self.declare(index)

    def __copy__(self) -> "Memory":
        """Returns a memory that changes by itself. It shares the content that the launch starts with."""
        other = Memory.__new__(Memory)
        other._variables, other.variables = self._variables, self.variables
        extents = (*self._of_variables, *self._of_arguments.values())
        blocks = {id(each.block): replace(each.block, cells=dict(each.block.cells)) for each in extents}
        other._of_variables = [each._replace(block=blocks[id(each.block)]) for each in self._of_variables]
        other._of_arguments = {key: x._replace(block=blocks[id(x.block)]) for key, x in self._of_arguments.items()}
        return other

    def declare(self, number: int) -> None:
        variable, block = self._variables[number], self._of_variables[number].block
        block.background = {"nothing": _NOTHING, "zeros": Lane(0), "unknown": UNKNOWN}[variable.rest]
        block.cells = {at: _cell(leaf, Lane(bits)) for at, (leaf, bits) in variable.initial.items()}
        block.layout, block.doubt = variable.layout if variable.rest == "zeros" else None, ""

    def is_outside(self, pointer: Pointer, type_: DataType) -> bool:
        extent = self._extent(pointer)
        if not extent or pointer.offset is None or not extent.end:
            return False
        size = max((each.offset + each.size for each in type_.leaves), default=type_.size)
        return not extent.start <= extent.origin + pointer.offset <= extent.end - size

    def doubt(self, pointer: Pointer) -> str:
        """Returns why a load from there need not give what `read` does, as a clause, or an empty string."""
        extent = self._extent(pointer)
        return extent.block.doubt if extent else ""

    def distance(self, start: Pointer, end: Pointer) -> int | None:
        """Returns the bytes from one pointer to another, or None unless both are known to be in one allocation."""
        first, second = self._extent(start), self._extent(end)
        if not first or not second or first.block is not second.block or start.offset is None or end.offset is None:
            return None
        return second.origin + end.offset - first.origin - start.offset

    def read(self, pointer: Pointer, type_: DataType) -> Value:
        extent = self._extent(pointer)
        if not extent or pointer.offset is None:
            return (UNKNOWN,) * len(type_.leaves)
        at = extent.origin + pointer.offset
        return tuple(_read(extent.block, at + leaf.offset, leaf) for leaf in type_.leaves)

    def write(self, pointer: Pointer, type_: DataType, value: Value) -> None:
        extent = self._extent(pointer)
        if not extent:
            return
        if pointer.offset is None or (not type_.leaves and type_.size > _MOST_FORGOTTEN):
            self.forget(pointer.region)
            return
        at = extent.origin + pointer.offset
        for leaf, lane in zip(type_.leaves, value, strict=True):
            _write(extent.block, at + leaf.offset, _cell(leaf, lane))
        if type_.kind in ("aggregate", "number") and type_.size:
            for gap in _gaps(type_):
                _write(extent.block, at + gap, _Cell(1, False, UNKNOWN))

    def forget(self, region: Region) -> None:
        """Notes that any part of a region may have been written."""
        if extent := self._extent(Pointer(region, 0)):
            extent.block.cells.clear()
            if region.space == "private":  # for shared memory, the background is never more than a guess
                extent.block.background = UNKNOWN

    def forget_variables(self, kept: frozenset[int]) -> None:
        """Notes that all other memory may have changed. What it holds may still depend on what it held."""
        for number, extent in enumerate(self._of_variables):
            if number not in kept and self._variables[number].space != "constant":
                block = extent.block
                block.cells = {
                    at: x._replace(lane=UNKNOWN._replace(sources=x.lane.sources)) for at, x in block.cells.items()
                }
                block.background = UNKNOWN
        for extent in self._of_arguments.values():
            extent.block.cells.clear()

    def _extent(self, pointer: Pointer) -> _Extent | None:
        region = pointer.region
        if region.variable is None:
            return self._of_arguments.get(region.argument)
        return self._of_variables[region.variable]


def _cell(leaf: Leaf, lane: Lane) -> _Cell:
    return _Cell(leaf.size, bool(leaf.scalar and leaf.scalar.is_float), lane)


def _gaps(type_: DataType) -> Iterator[int]:
    """Yields the offset of each byte of a value that is padding or part of a union."""
    done = 0
    for offset, size, _ in (*type_.leaves, Leaf(type_.size, 0, None)):
        yield from range(done, offset)
        done = offset + size


def _overlapping(block: _Block, at: int, size: int) -> list[tuple[int, _Cell]]:
    cells = ((start, block.cells.get(start)) for start in range(at - _WIDEST + 1, at + size))
    return [(start, cell) for start, cell in cells if cell and start + cell.size > at]


def _byte_of(lane: Lane, index: int) -> Lane:
    return joined(lane.value >> 8 * index & 0xFF if isinstance(lane.value, int) and not lane.shared else None, [lane])


def _write(block: _Block, at: int, new: _Cell) -> None:
    old = block.cells.get(at)
    if old and old.size == new.size:
        if old.is_float != new.is_float:
            block.doubt = _PUNNED
    else:
        for start, cell in _overlapping(block, at, new.size):
            if cell.size > 1 and new.size > 1:
                block.doubt = _PUNNED
            del block.cells[start]
            rest = (each for each in range(start, start + cell.size) if not at <= each < at + new.size)
            block.cells |= {each: _Cell(1, False, _byte_of(cell.lane, each - start)) for each in rest}
    block.cells[at] = new


def _is_in_member(layout: TypeLayout, offset: int) -> bool:
    """Whether a byte belongs to a number, and not to padding or a union."""
    if layout.kind in ("vector", "array"):
        item = layout.members[0].element
        return 0 <= offset < layout.length * item.size and _is_in_member(item, offset % item.size)
    if layout.kind == "struct":
        return any(_is_in_member(each.element, offset - each.offset) for each in layout.members)
    return layout.kind != "opaque" and 0 <= offset < layout.size


def _background(block: _Block, at: int, leaf: Leaf) -> Lane:
    if block.layout and not _is_in_member(block.layout, at):
        return UNKNOWN
    if isinstance(block.background, Lane):
        return block.background if leaf.scalar or block.background.is_tainted else UNKNOWN
    data = block.background[at : at + leaf.size] if at >= 0 and leaf.scalar else b""
    return Lane(int.from_bytes(data, "little")) if len(data) == leaf.size else UNKNOWN


def _read(block: _Block, at: int, leaf: Leaf) -> Lane:
    cell = block.cells.get(at)
    if cell and cell.size == leaf.size:
        if leaf.scalar and cell.is_float != leaf.scalar.is_float:
            block.doubt = _PUNNED
        is_pointer = isinstance(cell.lane.value, Pointer)
        return joined(None, [cell.lane]) if is_pointer and leaf.scalar else cell.lane
    if not (cells := _overlapping(block, at, leaf.size)):
        return _background(block, at, leaf)
    if leaf.size > 1 and any(cell.size > 1 for _, cell in cells):
        block.doubt = _PUNNED
    held = {start + index: _byte_of(cell.lane, index) for start, cell in cells for index in range(cell.size)}
    parts = [held.get(each) or _background(block, each, Leaf(0, 1, _BYTE)) for each in range(at, at + leaf.size)]
    known = [each.value for each in parts if isinstance(each.value, int)]
    return joined(int.from_bytes(known, "little") if leaf.scalar and len(known) == leaf.size else None, parts)
