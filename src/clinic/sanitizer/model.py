"""What goes to the instrumenter, what comes back, and the numbers that `device.cl` shares with Python."""

from collections.abc import Collection
from enum import IntEnum, IntFlag
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.findings.rules import suggestion
from clinic.findings.words import quoted

CHECKS = ("bounds", "alignment", "access", "images", "division", "uninitialised", "races", "barriers")
OF_MEMORY = frozenset({"bounds", "alignment", "access", "uninitialised", "races"})
SHADOWED = frozenset({"uninitialised", "races"})
CELL = 16  # bytes of shadow for a granule: its last writer and a reader
MOST_ITEMS = (1 << 30) - 2  # in a launch whose races are checked


def chosen_checks(names: Collection[str]) -> frozenset[str]:
    """All, if none is named."""
    for name in names:
        if name not in CHECKS:
            near = suggestion(name, CHECKS)
            hint = f"did you mean `{near}`?" if near else f"there are {quoted(CHECKS)}"
            raise ClinicError(f"there is no check `{name}`; {hint}")
    return frozenset(names or CHECKS)


class Flag(IntFlag):
    """Of the object that a pointer came from."""

    NO_READ = 1
    NO_WRITE = 2
    LOCAL = 4
    LOST = 8  # it is not known which object that is
    STRICT = 16  # of a launch: every global pointer must lead into one of its arguments
    CPU = 32  # of a launch: a built-in function gets by with a misaligned pointer


class Mode(IntFlag):
    """Of an access."""

    READ = 1
    WRITE = 2
    PROVED = 4  # to be in bounds and aligned
    ATOMIC = 8
    VAGUE = 16  # it touches only some of its bytes
    GLOBAL = 32
    LOCAL = 64
    BUILT_IN = 128  # a built-in function makes it
    # With these the access is made as it stands, since the rule that it breaks is off.
    MAY_BE_OUTSIDE = 256
    MAY_STRAY = 512
    MAY_BE_MISALIGNED = 1024


class Fault(IntEnum):
    """Each site has one entry for each of these in the table of reports."""

    OUTSIDE = 0  # a memory object or an image; for a barrier or a division, its only fault
    MISUSE = 1  # alignment, an object's flags, an image's channels
    UNWRITTEN = 2
    RACE = 3
    SAME_VALUE = 4


class Ignored(NamedTuple):
    """A part of the text in which a rule is off."""

    rule: str
    start: int
    end: int


class Request(NamedTuple):
    kernel: str
    checks: frozenset[str]
    group: tuple[int, ...] | None  # the local size, which proofs may rely on
    start: int  # of the user's code in the text
    ignored: tuple[Ignored, ...] = ()


class Site(NamedTuple):
    """A place that is checked."""

    start: int
    end: int
    kind: str  # `memory`, `image`, `division`, `barrier`, or `branch` for one that leads to a barrier
    mode: Mode = Mode(0)
    size: int = 0  # of the access
    alignment: int = 1
    skew: int = 0  # how far into a vector it starts
    what: str = ""  # its type, or the built-in function
    is_volatile: bool = False
    feeds: int = -1  # where the target starts, if it is read for an assignment
    is_copy: bool = False  # what it reads is only moved elsewhere


class Object(NamedTuple):
    """What a pointer may come from. Number 0 is none."""

    name: str
    space: str
    start: int = 0  # of its name
    element: int = 1
    type: str = ""
    size: int = 0  # of a variable
    parameter: int | None = None
    granule: int = 0  # the smallest access, or 0 if there is none
    is_written: bool = False  # by the kernel, perhaps


class Instrumented(NamedTuple):
    """A kernel with further parameters.

    First come those of `device.cl`'s `CLINIC_LAUNCH`. Then each of `pointers` has a `ulong4` and, if it is global and
    the check `uninitialised` is on, a buffer. Then each of `samplers` has a `uint`.
    """

    source: str
    checks: frozenset[str]
    sites: tuple[Site, ...]
    objects: tuple[Object, ...]
    pointers: tuple[int, ...]  # numbers of objects
    samplers: tuple[int, ...]  # indices of parameters
    local_cells: int  # for its own local variables
    local_granule: int
    needs_group: bool  # it is right only for the local size of the request
    has_votes: bool  # it has barriers of its own, under conditions
    may_synchronise: bool  # by other means than barriers
    unfenced: frozenset[str]  # address spaces that one of its barriers leaves out
    gaps: tuple[tuple[int, str], ...]  # where something goes unchecked, and what


class Refusal(NamedTuple):
    reason: str
    start: int | None = None
