"""One allocation as the scalars that were stored in it, over the bytes that it began with."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from clinic.interpreter.datatypes import BYTE
from clinic.interpreter.state import LOCAL, SEVERAL, Stamp, WorkItem
from clinic.interpreter.values import Unknown, filled, unbounded, undefined, unknown
from clinic.kernel.clang.tree import Node
from clinic.launch.model import Content
from clinic.launch.numbers import Scalar
from clinic.reference.model import Freedom, ValueType
from clinic.reference.values import is_same

WIDEST = 8  # bytes in a scalar
PAGE = 1 << 14  # bytes that are read from a storage's content at a time
MIXED = "mixed"  # as `Cell.atomic`: it has had writes of several kinds, whose order matters
ATOMIC_ORDER = "it depends on the order in which work-items reach an atomic function"
REORDERED = "the same memory is used as two types, so a compiler may reorder the accesses"
_LONGEST = 16 * WIDEST  # bytes in a vector
_UNEVEN = -1
_CODES = {False: {1: "b", 2: "h", 4: "i", 8: "q"}, True: {2: "e", 4: "f", 8: "d"}}


class Access:
    """A load or a store of one scalar or vector, at one place in the source."""

    __slots__ = ("alias", "alignment", "lane", "lanes", "node", "scalar", "size", "unpack")

    def __init__(self, node: Node | None, type_: ValueType, alignment: int = 1, *, may_pun: bool = False) -> None:
        self.node = node
        self.scalar, self.lanes = type_
        self.size = self.scalar.size * self.lanes
        self.alignment = alignment
        # Accesses whose classes differ must not meet. A character type and a union's member have none.
        self.alias = None if may_pun or self.scalar.size == 1 else self.scalar._replace(is_unsigned=False)
        code = _CODES[self.scalar.is_float][self.scalar.size]
        self.unpack = struct.Struct(f"<{self.lanes}{code.upper() if self.scalar.is_unsigned else code}").unpack_from
        self.lane: Access = Access(node, ValueType(self.scalar), may_pun=may_pun) if self.lanes > 1 else self

    def may_pass(self, other: "Access") -> bool:
        """Whether a compiler takes the two for accesses to different memory, because of their types."""
        return bool(self.alias and other.alias and self.alias != other.alias)


@dataclass(slots=True)
class Cell:
    """A scalar that was stored. It is never changed, and cells do not overlap."""

    value: Any
    scalar: Scalar
    access: Access
    stamp: Stamp | None = None  # None in private memory
    is_certain: bool = True  # False if a device may skip the store
    atomic: str = ""  # for the result of atomics, their kind, such as `add`
    history: tuple[Any, ...] = ()  # of its work-item, if it is one of the scalars that were asked about
    lane: int = 0

    def holding(self, value: Any, scalar: Scalar, is_certain: bool) -> "Cell":
        return Cell(value, scalar, self.access, self.stamp, is_certain, self.atomic, self.history, self.lane)


class Touch(NamedTuple):
    """An access to shared memory."""

    offset: int
    access: Access
    stamp: Stamp
    is_certain: bool


def _bytes_of(cell: Cell) -> list[Any]:
    value, size = cell.value, cell.scalar.size
    if not isinstance(value, int | float):
        return [unbounded(value)] * size
    if value != value:
        return [Unknown("allowed", Freedom.NAN_PAYLOAD.description, Freedom.NAN_PAYLOAD, cell.access.node)] * size
    return list(cell.scalar.to_bits(value).to_bytes(size, "little"))


class Memory:
    """A storage, a local variable or a private one."""

    def __init__(self, size: int, content: Content | Unknown, space: int | None = None, journal: object = None) -> None:
        """`content` may be the value of each byte. `space` is None if no two work-items can race for it."""
        self.size = size
        self.content = content
        self.space = space
        self.cells: dict[int, Cell] = {}  # by their offsets
        self.spoiled: Unknown | None = None  # set by a store to a place in it that is not known
        self.reads: list[tuple[int, Access, Stamp, bool]] = []  # as in `Touch`
        self.writes: list[tuple[int, Access, Stamp, bool]] = []
        self.atomic_reads: list[tuple[int, Access, Stamp, bool]] = []  # by atomics whose results are used
        self.knows_atomics = False  # all work-items that share it are interpreted, so their results can be known
        self.racing: dict[tuple[int, Stamp], Unknown] = {}  # reads that an earlier run has found to race
        self.watched: frozenset[int] = frozenset()  # offsets whose cells keep a history
        self.has_atomics = False  # atomics have changed it, and so may those of other work-groups
        self._pages: dict[int, bytes] = {}
        self._cell_size = 0  # if all cells have this size and are aligned to it, an access alike meets at most one
        self._journal = journal  # that of the path on which it was made, which need not undo stores to it

    def load(self, offset: int, access: Access, item: WorkItem) -> Any:
        """Returns what a work-item reads, within bounds."""
        if self.space is not None:
            if item.group.may_have_waited:
                reason = "it is read after a branch on the result of an atomic"
                return filled(unknown(reason, access.node), access.lanes)
            stamp = item.stamps[self.space]
            self.reads.append((offset, access, stamp, item.journal is None))
            if self.racing and (race := self.racing.get((offset, stamp))):
                own = self.peek(offset, access)
                return filled(own if isinstance(own, Unknown) and own.kind == "undefined" else race, access.lanes)
            if self.has_atomics and any(cell.atomic for _, cell in self.overlapping(offset, access.size)):
                return filled(unknown("other work-groups may be changing it with atomics", access.node), access.lanes)
        if not self.cells and not self.spoiled:
            return self._initial(offset, access)
        if access.lanes == 1:
            return self.peek(offset, access)
        return tuple(self.peek(at, access) for at in range(offset, offset + access.size, access.scalar.size))

    def _initial(self, offset: int, access: Access) -> Any:
        if isinstance(self.content, Unknown):
            return filled(self._blank(access.node), access.lanes)
        numbers = access.unpack(self._page(offset), offset % PAGE)
        return numbers if access.lanes > 1 else numbers[0]

    def _blank(self, place: Node | None) -> Unknown:
        assert isinstance(self.content, Unknown)
        return Unknown(self.content.kind, self.content.reason, None, place)

    def _page(self, offset: int) -> bytes:
        """Pages overlap, so that an access never needs two."""
        number = offset // PAGE
        if number not in self._pages:
            assert not isinstance(self.content, Unknown)
            self._pages[number] = self.content[number * PAGE : min((number + 1) * PAGE + _LONGEST, self.size)]
        return self._pages[number]

    def peek(self, offset: int, access: Access) -> Any:
        """Returns one lane, and records nothing."""
        cell, scalar = self.cells.get(offset), access.scalar
        if self.spoiled:
            return self.spoiled
        if cell and cell.scalar == scalar and cell.access.alias == access.alias:
            return cell.value
        overlapping = list(self.overlapping(offset, scalar.size))
        for _, each in overlapping:
            if access.may_pass(each.access):
                stored = each.access.scalar.name
                return undefined(f"memory that was written as `{stored}` is read as `{scalar.name}`", access.node)
        if cell and cell.scalar == scalar:
            return cell.value
        if isinstance(self.content, Unknown):
            data: list[Any] = [self._blank(access.node)] * scalar.size
        else:
            data = list(self._page(offset)[offset % PAGE : offset % PAGE + scalar.size])
        for start, each in overlapping:
            for at, byte in enumerate(_bytes_of(each), start - offset):
                if 0 <= at < scalar.size:
                    data[at] = byte
        inexact = [each for each in data if type(each) is not int]
        return inexact[0] if inexact else scalar.from_bits(int.from_bytes(data, "little"))

    def overlapping(self, offset: int, size: int) -> Iterator[tuple[int, Cell]]:
        """Yields the cells that have a byte in a range, with their offsets."""
        step = self._cell_size
        first = offset - offset % step if step > 0 else offset - WIDEST + 1
        for start in range(first, offset + size, max(step, 1)) if self.cells else ():
            if (cell := self.cells.get(start)) and start + cell.scalar.size > offset:
                yield start, cell

    def store(self, offset: int, access: Access, value: Any, item: WorkItem, is_certain: bool = True) -> None:
        """Stores what a work-item writes, within bounds."""
        stamp = None if self.space is None else item.stamps[self.space]
        if stamp:
            self.writes.append((offset, access, stamp, is_certain and item.journal is None))
        for index, lane in enumerate(value if access.lanes > 1 else (value,)):
            at = offset + index * access.scalar.size
            cell = Cell(lane, access.scalar, access, stamp, is_certain, "", (), index)
            if at in self.watched:
                cell.history = tuple(item.history)
            if stamp and (at in self.cells or self._cell_size != access.scalar.size or at % access.scalar.size):
                self._settle_race(at, cell, item)
            self.put(at, cell, item.journal)

    def _settle_race(self, offset: int, cell: Cell, item: WorkItem) -> None:
        """Makes a new cell undefined if it races with an earlier store of another value."""
        assert cell.stamp
        for start, earlier in self.overlapping(offset, cell.scalar.size):
            is_known = not isinstance(cell.value, Unknown) or cell.value.kind == "allowed"
            if is_known and earlier.stamp is cell.stamp and cell.access.may_pass(earlier.access):
                cell.value = unknown(REORDERED, cell.access.node)
            if not earlier.stamp or not cell.stamp.conflicts_with(earlier.stamp):
                continue
            cell.stamp = cell.stamp.merged(earlier.stamp)
            item.group.has_local_race |= self.space == LOCAL and not earlier.atomic and item.journal is None
            are_exact = isinstance(cell.value, int | float) and isinstance(earlier.value, int | float)
            is_alike = (start, earlier.scalar, earlier.atomic) == (offset, cell.scalar, "")
            if not (is_alike and are_exact and is_same(cell.value, earlier.value)):
                race = undefined("two work-items write this memory with no barrier between them", cell.access.node)
                is_sure = cell.is_certain and earlier.is_certain and item.journal is None and are_exact
                has_raced = earlier.stamp.item == SEVERAL and getattr(earlier.value, "kind", "") == "undefined"
                cell.value = race if (is_sure or has_raced) and not item.group.may_have_waited else race.possible()

    def put(self, offset: int, cell: Cell, journal: list[Any] | None) -> None:
        """Adds a cell. Of those that it overlaps, the other bytes remain."""
        size = cell.scalar.size
        if journal is self._journal:
            journal = None
        if self._cell_size != size or offset % size:
            self._cell_size = size if self._cell_size == 0 and not offset % size else _UNEVEN
            for start, old in list(self.overlapping(offset, size)):
                if (start, old.scalar.size) != (offset, size):
                    for at, byte in enumerate(_bytes_of(old), start):
                        is_covered = offset <= at < offset + size
                        self.replace(at, None if is_covered else old.holding(byte, BYTE, old.is_certain), journal)
        if journal is not None:
            journal.append((self, offset, self.cells.get(offset)))
        self.cells[offset] = cell

    def replace(self, offset: int, cell: Cell | None, journal: list[Any] | None = None) -> None:
        """Sets or removes a cell, with no regard for its neighbours."""
        if journal is not None:
            journal.append((self, offset, self.cells.get(offset)))
        if cell:
            self.cells[offset] = cell
        else:
            self.cells.pop(offset, None)
