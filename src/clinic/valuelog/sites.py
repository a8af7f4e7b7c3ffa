"""The table of sites: a kernel's expressions, variables and branches as plain data, by which its log is read.

A *site* is one expression or one point in the control flow. A *logged* site appends a record to the log each time that
it is evaluated, with its own value only. Its operands are other sites, whose latest values the reader knows.

A *derived* site logs nothing, and the reader works its value out from its operands. All pointers and structs are
derived. So a log holds no address, which would differ between drivers, and no private variable's address escapes.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from clinic.kernel.parameters import TypeLayout
from clinic.launch.numbers import Scalar

SiteKind = Literal[
    # Always derived:
    "constant",
    "unknown",
    "address",  # of `Site.target`
    "offset",  # a pointer, plus `Site.offset` bytes, plus any second operand times `Site.stride`
    "assemble",  # picks parts of its operands: a vector literal, a swizzle, a comma
    "product",  # a multiplication that a compiler may fuse with the addition around it; logging it would prevent that
    "negation",  # of such a product
    # Derived unless the result is a number:
    "load",  # of the address that is its operand
    "choice",  # `?:` with a scalar condition
    # Logged, apart from conversions between integers:
    "operation",  # an operator, a conversion or a built-in function
    "logical",  # `&&` or `||` of scalars, whose second operand may be skipped
    "truth",  # whether its operand is not 0
    "copy",  # of its operand: what a `switch` selects by, or a member of a struct that is no lvalue
    "opaque",  # Clinic has no rule for its value
    "store",  # of its second operand, at the address that is its first
    "declare",  # `Site.target` starts a new life
    "call",  # a helper has returned
    "enter",  # a function starts; the value is the number of the `call` site
    "return",
    "jump",  # a `break` out of the loop `Site.target`, or a `goto`, for which that is None
    "mark",  # an arm of a branch starts, or the body of the loop `Site.target`
]
Space = Literal["private", "local", "global", "constant"]


class Leaf(NamedTuple):
    """One scalar, pointer, image or sampler within a value."""

    offset: int
    size: int
    scalar: Scalar | None  # None if it is no number


class DataType(NamedTuple):
    """A type, as the parts that a value of it has. A union has none, and neither has a very large struct."""

    kind: Literal["number", "pointer", "aggregate", "handle", "void"]  # a vector is a number
    name: str
    size: int = 0
    leaves: tuple[Leaf, ...] = ()

    @property
    def scalar(self) -> Scalar:
        """Of a number."""
        scalar = self.leaves[0].scalar
        assert scalar
        return scalar


VOID = DataType("void", "void")


class Site(NamedTuple):
    kind: SiteKind
    start: int  # in the expansion's text, as is `end`
    end: int
    function: int  # an index into `SiteTable.functions`
    type: DataType = VOID
    operands: tuple[int, ...] = ()
    is_logged: bool = False
    operation: str = ""  # an operator, `cast` or a function's name
    target: int | None = None  # a variable, a function or a loop
    offset: int = 0
    stride: int = 0
    constant: int | None = None  # its bits, or a barrier's flags
    # For `assemble`, the operand and the leaf that each leaf comes from, or None for a zero.
    parts: tuple[tuple[int, int] | None, ...] = ()
    accessed: DataType = VOID  # how a load or a store lies in memory, from its address; a swizzle has no size


class Scope(NamedTuple):
    """Positions in the expansion's text. All are 0 for a variable of the program."""

    statement: int = 0  # the start of the statement that declares the variable
    start: int = 0  # the end of its declarator, with any initialiser
    end: int = 0


class Variable(NamedTuple):
    name: str
    space: Space
    layout: TypeLayout
    size: int
    initial: Mapping[int, tuple[Leaf, int | None]]  # by offset, the constants of its initialiser
    # What it holds elsewhere, when it has just been declared.
    rest: Literal["nothing", "zeros", "unknown"] = "unknown"
    is_exposed: bool = False  # a pointer to it may exist
    scope: Scope = Scope()


class LoggedFunction(NamedTuple):
    name: str
    parameters: tuple[tuple[int, DataType], ...]  # each one's variable and type
    end: int  # of its body


class Branch(NamedTuple):
    """Says which `mark` must follow a condition. None stands for an arm that has no mark."""

    marks: Mapping[int, int | None]  # by the condition's bits
    default: int | None
    loop: int | None = None  # the loop that ends if the condition is 0
    is_exclusive: bool = False  # the mark of an arm that is not taken cannot come next by another way
    extent: tuple[int, int] = (0, 0)  # of an `if` or a `switch`, with its arms


class Loop(NamedTuple):
    start: int
    end: int
    header: tuple[int, int]  # its condition, or its keyword if it has none
    body: tuple[int, int]


class SiteTable(NamedTuple):
    sites: tuple[Site, ...]
    variables: tuple[Variable, ...]
    functions: tuple[LoggedFunction, ...]  # the kernel comes first
    branches: Mapping[int, Branch]  # by the site of the condition
    loops: tuple[Loop, ...]
    element_layouts: tuple[TypeLayout | None, ...]  # of what each of the kernel's parameters points to
    restricted: frozenset[int]  # the kernel's parameters that are `restrict`
    has_assembly: bool  # which may change any variable unseen
    has_atomics: bool

    @property
    def has_only_integers(self) -> bool:
        """Whether the kernel has no floating-point numbers, images, atomics or assembly code."""
        types = {each.type for each in self.sites}
        has_floats = any(leaf.scalar and leaf.scalar.is_float for each in types for leaf in each.leaves)
        return not (has_floats or self.has_atomics or self.has_assembly or any(each.kind == "handle" for each in types))

    @property
    def shape(self) -> tuple[Site, ...]:
        """It is equal for two devices if their logs can be compared record by record."""
        return tuple(each._replace(start=0, end=0, constant=None) for each in self.sites)
