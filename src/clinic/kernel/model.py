"""What goes to the front end, and what comes back."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
ParameterKind = Literal["buffer", "local", "image", "sampler", "pipe", "queue", "value"]


class Dialect(NamedTuple):
    """What a device's compiler offers."""

    version: tuple[int, int] | None = None  # None for that of the language
    address_bits: int = 64
    extensions: tuple[str, ...] | None = None  # and optional features; None for all that clang knows
    without: tuple[str, ...] = ()


class Unit(NamedTuple):
    """One source, as it was given to a compiler."""

    source: bytes
    options: str
    directory: str
    dialect: Dialect
    headers: tuple[tuple[str, bytes], ...] = ()
    path: str = "/clinic/kernel.cl"  # includes are looked for beside it
    is_whole: bool = True  # nothing will be linked to it
    has_failed: bool = False  # a driver has refused it, so what it lacks will not come from elsewhere
    context: bytes | None = None  # for a string in a host file, the rest of that file

    def header_path(self, name: str) -> str:
        return f"/clinic/{name}"


class Parameter(NamedTuple):
    name: str
    type: str  # as the kernel spells it
    kind: ParameterKind
    size: int = 0  # of a value; 0 if it is not known
    base: str = ""  # the type behind any typedef, such as `float4`, `image2d_t` or `struct`
    access: str = ""  # of an image
    members: int = 0  # the sizes of a struct's members, added up

    def __str__(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}".strip()


Signature = tuple[Parameter, ...]


class Layout(NamedTuple):
    """What a value for one of a kernel's parameters looks like."""

    kind: ParameterKind
    size: int = 0  # of the value, or of a buffer's element
    scalars: tuple[tuple[int, str], ...] = ()  # the offset of each in it, and its code for `struct`
    is_constant: bool = False  # in that address space
    image: str = ""  # such as `image2d_t`


class Shape(NamedTuple):
    """What it takes to launch a kernel."""

    name: str
    parameters: tuple[Layout, ...]
    dimensions: int
    group: tuple[int, ...] | None  # that it requires
    functions: frozenset[str]  # that it reaches, itself among them


class Member(NamedTuple):
    name: str
    offset: int
    element: "Element"


class Element(NamedTuple):
    """How a type lies in memory, on the device or on the host."""

    kind: Literal["float", "signed", "unsigned", "pointer", "vector", "array", "struct", "opaque"]
    size: int
    name: str
    members: tuple[Member, ...] = ()  # of a vector or an array, only the first
    length: int = 0  # of those two

    @property
    def scalar(self) -> "Element":
        """What a vector or an array is made of."""
        return self.members[0].element.scalar if self.kind in ("vector", "array") else self


class Reading(NamedTuple):
    """What a kernel takes the data behind a parameter for."""

    element: Element  # the members that no code names are opaque
    reads: bool  # it may compute with what it was given
    writes: bool  # it may store what it has computed


# A number; `argument` with a position, or a work-item function with a dimension; or an operator with its operands.
Formula = int | tuple[str, int] | tuple[str, "Formula", "Formula"]


class Reach(NamedTuple):
    """An element that a work-item uses, if the first of each of the bounds is below the second."""

    element: Formula
    bounds: tuple[tuple[Formula, Formula], ...]
    is_read: bool


class Use(NamedTuple):
    """What a kernel is sure to do with one of its pointers or images."""

    is_read: bool
    is_written: bool
    is_read_first: bool = False  # before it can have stored anything there
    is_updated_first: bool = False  # as by `+=`
    size: int = 0  # of an element
    pointers: tuple[tuple[int, str], ...] = ()  # the offset and the name of each pointer in a struct that is used
    reads_start: bool = False  # element 0, if the global ids start from 0
    writes_start: bool = False
    reaches: tuple[Reach, ...] = ()
    image_calls: tuple[str, ...] = ()


class Usage(NamedTuple):
    buffers: dict[int, Use]  # by the parameter's index
    dimensions: int
    readings: dict[int, Reading]  # of buffers and values, unless it reinterprets their bits
    pointers: dict[int, tuple[tuple[int, str], ...]]  # as in a `Use`, for the structs that it takes by value
    is_settled: bool  # its types depend on no macro that a vendor may define


class Span(NamedTuple):
    """Bytes of a file."""

    file: str | None  # None for the unit's own source
    start: int
    end: int


class Repair(NamedTuple):
    description: str
    edits: tuple[tuple[Span, str], ...]
    is_safe: bool = True  # it keeps the meaning, or gives the only one that could have been meant
    rests_on_types: bool = True  # of the expressions in its statement, and not only on the names that it touches


class Flaw(NamedTuple):
    """What a kernel rule finds."""

    span: Span
    message: str
    help: str | None = None
    related: tuple[tuple[Span, str], ...] = ()
    repair: Repair | None = None
    severity: Severity | None = None  # in place of the rule's
    is_harmless_here: bool = False  # a program that runs on this driver may be correct all the same
    is_refusal: bool = False  # clang does not compile the source
    repeats: int = 1
    rule: str = ""
