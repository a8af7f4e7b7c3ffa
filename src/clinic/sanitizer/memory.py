"""Wraps each access to memory in its checks. One outside its object reads zero and writes nothing; others are made."""

from typing import NamedTuple

from clinic.kernel.edits import applied
from clinic.kernel.syntax import is_pure, put, span, value_type
from clinic.kernel.tree import K, Node
from clinic.kernel.types import Type
from clinic.sanitizer import lvalues, rules
from clinic.sanitizer.lvalues import stripped
from clinic.sanitizer.model import OF_MEMORY, SHADOWED, Mode
from clinic.sanitizer.origins import Origin, Origins, Source, is_null
from clinic.sanitizer.proofs import Proofs
from clinic.sanitizer.writer import Writer

_SPACES = {"global": Mode.GLOBAL, "local": Mode.LOCAL}
SHARED = ("global", "local", "generic")
_IF_OFF = (
    (rules.OUT_OF_BOUNDS, Mode.MAY_BE_OUTSIDE),
    (rules.STRAY_POINTER, Mode.MAY_STRAY),
    (rules.MISALIGNED, Mode.MAY_BE_MISALIGNED),
)
_WIDE = 16  # bytes; from here on a CPU may use an instruction that needs the alignment
_MOST_PRIVATE_ALIGNMENT = 64  # PoCL gives no more to a variable that it keeps across a barrier, even to a `long16`


def zero(type_: Type) -> str:
    return "{}" if type_.is_record else "0"


class Access(NamedTuple):
    """The pieces of C for one site."""

    site: int
    pointer: str
    origin: str
    head: str  # sets those two
    address: str
    size: int
    may: str
    mode: Mode
    is_shadowed: bool

    def _call(self, function: str, more: str = "") -> str:
        arguments = f"&{self.origin}, {self.address}, {self.size}, {self.mode:d}, {self.site}{more}"
        return f"clinic_{function}(clinic, {arguments});" * self.is_shadowed

    @property
    def read(self) -> str:
        return self._call("read")

    def write(self, old: str = "", new: str = "", used: int = (1 << 64) - 1) -> str:
        values = (f"(private const uchar *)&{name}" if name else "0" for name in (old, new))
        return self._call("write", f", {', '.join(values)}, {used:#x}ul")


class Place(NamedTuple):
    """An lvalue whose access is checked."""

    access: Access
    head: str  # declares what the texts need, and asks `clinic_may`
    may: str  # the variable that has the answer
    text: str
    unaligned: str  # the same for an address that turns out to be misaligned, if there can be one
    type: str  # of its value

    @property
    def load(self) -> str:
        """An expression, whose type may be promoted."""
        return f"({self.may} == CLINIC_UNALIGNED ? {self.unaligned} : {self.text})" if self.unaligned else self.text

    def store(self, value: str) -> str:
        other = f"if ({self.may} == CLINIC_UNALIGNED) {self.unaligned} = {value}; else " * bool(self.unaligned)
        return f"{other}{self.text} = {value};"


class Touch(NamedTuple):
    sources: frozenset[Source]
    space: str
    is_write: bool
    granule: int


class Memory:
    def __init__(self, writer: Writer, origins: Origins) -> None:
        self._writer = writer
        self._origins = origins
        self.proofs = Proofs(writer.functions, writer.request.group)
        self.touches: list[Touch] = []
        self.has_shadows = bool(writer.checks & SHADOWED)
        casts = (cast for function in writer.functions for cast in function.index[K.CAST])
        self._has_pointer_casts = any(cast.type.is_pointer and not is_null(cast) for cast in casts)

    def access(
        self,
        node: Node,
        pointer: str,
        origin: Origin,
        space: str,
        mode: Mode,
        *,
        size: int,
        alignment: int,
        offset: int = 0,
        what: str,
        is_volatile: bool = False,
    ) -> Access:
        mode |= _SPACES.get(space, Mode(0))
        if space in ("private", "generic"):
            alignment = min(alignment, _MOST_PRIVATE_ALIGNMENT)
        for rule, bit in _IF_OFF:
            mode |= bit * (not self._writer.is_on(rule, node))
        is_copy = mode & (Mode.READ | Mode.WRITE) == Mode.READ and self._is_copied(node)
        feeds = next((stripped(each.children[0]).extent.start for each in node.ancestors() if each.is_assignment), -1)
        facts = {"size": size, "alignment": alignment, "what": what, "is_volatile": is_volatile, "is_copy": is_copy}
        site = self._writer.site(node, "memory", mode=mode, skew=offset, feeds=feeds, **facts)
        a, o, edges = f"clinic_a{site}", self._origin_variable(node, mode), size | alignment | offset | 16
        self.touches.append(Touch(origin.sources, space, Mode.WRITE in mode, edges & -edges))
        address = f"clinic_address({a})" + f" + {offset}" * bool(offset)
        may = f"clinic_may(clinic, &{o}, {address}, {size}, {alignment}, {offset}, {mode:d}, {site})"
        head = f"clinic_let {a} = {pointer}; {o} = {origin.text};"
        return Access(site, a, o, head, address, size, may, mode, self.has_shadows and space in SHARED)

    def _origin_variable(self, node: Node, mode: Mode) -> str:
        """Sites share one unless they are nested, since a CPU driver keeps a copy of each for every work-item."""
        around = sum(each.is_assignment or each.kind in (K.CALL, K.SUBSCRIPT) for each in node.ancestors())
        is_target = Mode.WRITE in mode and Mode.BUILT_IN not in mode  # its own assignment is not around it
        name = f"clinic_b{around - is_target}"
        self._writer.declared_once(f"clinic_origin {name};")
        return name

    @staticmethod
    def _is_copied(node: Node) -> bool:
        """Into other memory, as when a tile is filled."""
        above, is_first = lvalues.user(node)
        return bool(above and above.operator == "=" and not is_first and not stripped(above.children[0]).variable)

    def _of_lvalue(self, node: Node, mode: Mode) -> Place | None:
        """None if it needs no check."""
        writer = self._writer
        base, is_reached = lvalues.root(node)
        if not writer.checks & OF_MEMORY or not (is_reached or (base.variable and base.type.space == "local")):
            return None
        if lvalues.is_in_temporary(node):
            return None
        parts = lvalues.parts(node)
        type_ = parts.whole.type.inner if parts.is_pointer else parts.whole.type
        if not parts.size or not (
            type_.is_record or type_.is_pointer or type_.scalar.is_integer or type_.scalar.is_float
        ):
            return None
        if not parts.is_pointer and self.proofs.is_inside(parts.whole):
            if not (self.has_shadows and type_.space == "local"):
                return None
            mode |= Mode.PROVED
        pointer = f"({writer.text(parts.whole)})" if parts.is_pointer else f"&({writer.within(parts.whole)})"
        access = self.access(
            node,
            pointer,
            self._origins.of(parts.whole) if parts.is_pointer else self._origins.of_lvalue(parts.whole),
            type_.space,
            mode | Mode.VAGUE * parts.is_vague,
            size=parts.size,
            alignment=parts.alignment,
            offset=parts.offset,
            what=value_type(type_),
            is_volatile="volatile" in type_.canonical.rpartition("*")[2],
        )
        head, selection, may = access.head, "", writer.name("may")
        for selector in parts.selectors:
            if isinstance(selector, str):
                selection += f".{selector}"
            else:
                head += f" int {(lane := writer.name('lane'))} = {writer.text(selector)};"
                selection += f"[{lane}]"
        text, unaligned = f"(*{access.pointer}){selection}", ""
        may_be_off = parts.alignment >= (2 if self._has_pointer_casts else _WIDE) and Mode.PROVED not in mode
        if parts.is_packed or (may_be_off and "alignment" in writer.checks):
            loose = writer.name("unaligned")
            head += f" typedef __typeof__(*{access.pointer}) __attribute__((aligned(1))) {loose};"
            if parts.is_packed:
                text = f"(*({loose} *){access.pointer}){selection}"
            else:  # `volatile` keeps the optimiser from merging the two into one slow access
                unaligned = f"(*(volatile {loose} *){access.pointer}){selection}"
        # clang leaves the address space on a swizzle that repeats a lane, so its type is named.
        value = node.type.base if parts.selectors else f"clinic_value({text})"
        return Place(access, f"{head} uint {may} = {access.may};", may, text, unaligned, value)

    def read(self, node: Node) -> str | None:
        """The value goes through a variable of its own type, since `?:` would make an `int` of a `char`."""
        if not (place := self._of_lvalue(node, Mode.READ)):
            return None
        nothing, value = self._writer.name("zero"), self._writer.name("v")
        load = f"{place.may} ? ({{ {place.access.read} {place.load}; }}) : {nothing}"
        return f"({{ {place.head} {place.type} {nothing} = {zero(node.type)}, {value} = {load}; {value}; }})"

    def _right_side(self, node: Node, given: str | None) -> tuple[str, str]:
        """What evaluates it before the left side, as clang does, and the text that then stands for it.

        A product stays with its assignment, since the driver may contract `a += b * c` into one operation.
        """
        writer, value = self._writer, node.children[1]
        text = given or writer.text(value)
        if is_null(value) or (node.operator != "=" and is_pure(value)):
            return "", text
        if node.operator not in ("+=", "-=") or not (product := _float_product(value)):
            return f"clinic_let {(result := writer.name('r'))} = ({text}); ", result
        names = {factor: writer.name("r") for factor in product.children}
        start, end = span(value)
        head = "".join(f"clinic_let {name} = ({writer.text(factor)}); " for factor, name in names.items())
        return head, applied(writer.source[start:end], [put(factor, name) for factor, name in names.items()], start)

    def assignment(self, node: Node, given: str | None) -> str | None:
        """`given` is the right-hand side, if that needs more than its own checks."""
        writer, target, sign = self._writer, stripped(node.children[0]), node.operator
        if not (place := self._of_lvalue(target, Mode.WRITE if sign == "=" else Mode.READ | Mode.WRITE)):
            return None
        first, right = self._right_side(node, given) if node.children[1:] else ("", "")
        head, access, old, new = first + place.head, place.access, writer.name("old"), writer.name("v")
        store = f"{place.store(new)} {access.write(old, new, lvalues.bytes_in_use(target.type))}"
        if sign == "=":
            before = f"{place.type} {old} = {place.load};" if access.is_shadowed else ""
            return f"({{ {head} {place.type} {new} = {right}; if ({place.may}) {{ {before} {store} }} {new}; }})"
        is_prefix = bool(right) or writer.source.startswith(sign, node.extent.start)
        change = f"{new} {sign} {right}" if right else f"{sign}{new}"
        load = f"{place.type} {old} = 0; if ({place.may}) {{ {access.read} {old} = {place.load}; }}"
        update = f"{place.type} {new} = {old}; {change}; if ({place.may}) {{ {store} }}"
        return f"({{ {head} {load} {update} {new if is_prefix else old}; }})"


def _float_product(node: Node) -> Node | None:
    """The multiplication of floats that an expression is, but for its sign and casts."""
    node = stripped(node)
    if node.kind == K.CAST or (node.kind == K.UNARY and node.operator in ("-", "+")):
        return _float_product(node.children[-1])
    return node if node.kind == K.BINARY and node.operator == "*" and node.type.scalar.is_float else None


def is_read(node: Node) -> bool:
    """Whether an lvalue is loaded as it stands: it is not an array, not assigned to, and no part of it is selected."""
    if node.type.is_array and lvalues.is_array_object(node):
        return False
    above, is_first = lvalues.user(node)
    if not above:
        return False
    if is_first and (above.is_assignment or (above.kind == K.UNARY and above.operator == "&")):
        return False
    whole = lvalues.step(above)
    return not (whole and not whole[1] and stripped(whole[0]) is node)
