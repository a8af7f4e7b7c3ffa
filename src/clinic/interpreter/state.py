"""The state of a work-item and of its work-group, apart from memory."""

from collections import deque
from typing import Any, NamedTuple

from clinic.kernel.clang.tree import Node
from clinic.launch.model import Sizes

SEVERAL = -1  # in a `Stamp`, in the place of one group or work-item
HISTORY = 300  # operations that a work-item remembers; enough to reach back through a few statements
LOCAL, GLOBAL = 0, 1  # the kinds of memory that work-items share, as indices of `WorkItem.stamps`

# The values of a work-item's variables and temporaries, after the `WorkItem` itself. OpenCL C has no recursion, so
# those of all functions fit into one list.
Registers = list[Any]


class Stamp(NamedTuple):
    """Says who has accessed shared memory, and when."""

    group: int
    item: int
    phase: int  # the number of barriers before it that order this kind of memory

    def conflicts_with(self, other: "Stamp") -> bool:
        """Whether nothing orders the two accesses."""
        if self.group != other.group or self.group == SEVERAL:
            return True
        return self.phase == other.phase and (self.item != other.item or self.item == SEVERAL)

    def merged(self, earlier: "Stamp") -> "Stamp":
        """Returns a stamp that conflicts with all that either of two conflicting ones does."""
        return Stamp(self.group if self.group == earlier.group else SEVERAL, SEVERAL, self.phase)


class Range(NamedTuple):
    """A launch's sizes, each with three dimensions."""

    dimensions: int
    offset: Sizes
    global_size: Sizes
    local_size: tuple[int | None, ...]  # None where the driver chooses
    is_uniform: bool  # a size that the driver chooses divides the global size


class Group:
    """Work-items that are interpreted together. If they share nothing, each has a `Group` of its own."""

    def __init__(self, number: int, range_: Range, undefined: dict[Node, str]) -> None:
        self.number = number
        self.range = range_
        self.undefined = undefined  # the launch's undefined operations, each with the reason
        self.items: list[WorkItem] = []
        self.objects: dict[Node, Any] = {}  # a pointer to each of its local variables, and each argument
        self.copies: dict[int, list[Any]] = {}  # the asynchronous copies that were not yet waited for, by event
        self.barriers: int | None = None  # if the local size is open, a hash of those that its work-item has passed
        self.known_atomics = 0  # calls whose result was given
        self.has_read_atomic = False  # whose result is not known
        # It has branched on what an atomic returned, so it may have waited for work-items that were not interpreted.
        self.may_have_waited = False
        self.has_local_race = False  # between two stores, even if they have one value, or nothing reads it
        self.steps = 0


class WorkItem:
    __slots__ = ("accesses", "global_id", "group", "history", "journal", "registers", "stamps")

    def __init__(self, group: Group, global_id: Sizes, registers: Registers) -> None:
        self.group = group
        self.global_id = global_id
        self.registers = registers
        self.stamps = [Stamp(group.number, len(group.items), 0)] * 2
        self.history: deque[Any] = deque(maxlen=HISTORY)  # each operation, with its operands and its result
        self.journal: list[Any] | None = None  # on a path that a device may not take, what is needed to undo its stores
        self.accesses: list[Any] | None = None  # while it evaluates operands whose order is not specified

    def note_undefined(self, place: Node, reason: str) -> None:
        if self.journal is None:
            self.group.undefined.setdefault(place, reason)
