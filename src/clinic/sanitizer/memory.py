"""Wraps each access to memory in its checks. One that is refused reads zero and writes nothing."""

from typing import NamedTuple

from clinic.kernel.syntax import is_pure, value_type
from clinic.kernel.tree import K, Node
from clinic.kernel.types import Type
from clinic.sanitizer import lvalues
from clinic.sanitizer.lvalues import stripped
from clinic.sanitizer.model import OF_MEMORY, SHADOWED, Mode
from clinic.sanitizer.origins import Origin, Origins, Source, is_null
from clinic.sanitizer.proofs import Proofs
from clinic.sanitizer.writer import Writer

_SPACES = {"global": Mode.GLOBAL, "local": Mode.LOCAL}
SHARED = ("global", "local", "generic")


def zero(type_: Type) -> str:
    return "{}" if type_.is_record else "0"


class Access(NamedTuple):
    """The pieces of C for one site."""

    site: int
    pointer: str
    origin: str
    head: str  # declares those two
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
        is_copy = mode & (Mode.READ | Mode.WRITE) == Mode.READ and self._is_copied(node)
        feeds = next((stripped(each.children[0]).extent.start for each in node.ancestors() if each.is_assignment), -1)
        facts = {"size": size, "alignment": alignment, "what": what, "is_volatile": is_volatile, "is_copy": is_copy}
        site = self._writer.site(node, "memory", mode=mode, skew=offset, feeds=feeds, **facts)
        a, o, edges = f"clinic_a{site}", f"clinic_b{site}", size | alignment | offset | 16
        self.touches.append(Touch(origin.sources, space, Mode.WRITE in mode, edges & -edges))
        address = f"clinic_address({a})" + f" + {offset}" * bool(offset)
        may = f"clinic_may(clinic, &{o}, {address}, {size}, {alignment}, {offset}, {mode:d}, {site})"
        head = f"clinic_let {a} = {pointer}; clinic_origin {o} = {origin.text};"
        return Access(site, a, o, head, address, size, may, mode, self.has_shadows and space in SHARED)

    @staticmethod
    def _is_copied(node: Node) -> bool:
        """Into other memory, as when a tile is filled."""
        above, is_first = lvalues.user(node)
        return bool(above and above.operator == "=" and not is_first and not stripped(above.children[0]).variable)

    def _of_lvalue(self, node: Node, mode: Mode) -> tuple[Access, str, str] | None:
        """With what must be declared, and the lvalue in terms of that. None if it needs no check."""
        writer = self._writer
        base, is_reached = lvalues.root(node)
        if not writer.checks & OF_MEMORY or not (is_reached or (base.variable and base.type.space == "local")):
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
        head, place = access.head, f"(*{access.pointer})"
        if parts.is_packed:
            loose = writer.name("packed")
            head += f" typedef __typeof__({place}) __attribute__((aligned(1))) {loose};"
            place = f"(*({loose} *){access.pointer})"
        for selector in parts.selectors:
            if isinstance(selector, str):
                place += f".{selector}"
            else:
                head += f" int {(lane := writer.name('lane'))} = {writer.text(selector)};"
                place += f"[{lane}]"
        return access, head, place

    def read(self, node: Node) -> str | None:
        if not (found := self._of_lvalue(node, Mode.READ)):
            return None
        (access, head, place), nothing = found, self._writer.name("v")
        head += f" clinic_value({place}) {nothing} = {zero(node.type)};"
        return f"({{ {head} {access.may} ? ({{ {access.read} {place}; }}) : {nothing}; }})"

    def assignment(self, node: Node, given: str) -> str | None:
        """`given` is the right-hand side, if there is one."""
        writer, target, sign = self._writer, stripped(node.children[0]), node.operator
        if not (found := self._of_lvalue(target, Mode.WRITE if sign == "=" else Mode.READ | Mode.WRITE)):
            return None
        (access, head, place), (old, new, result) = found, (writer.name(stem) for stem in ("old", "v", "r"))
        # The right side comes first, as in clang. It stays in place where it can, since `a += b * c` may be contracted.
        if given and (sign == "=" or not is_pure(node.children[1])) and not is_null(node.children[1]):
            head, given = f"clinic_let {result} = ({given}); {head}", result
        head += f" bool {(may := writer.name('may'))} = {access.may};"
        kind, used = f"clinic_value({place})", lvalues.bytes_in_use(target.type)
        if sign == "=":
            before = f"{kind} {old} = {place};" if access.is_shadowed else ""
            store = f"{before} {place} = {new}; {access.write(old, new, used)}"
            return f"({{ {head} {kind} {new} = {given}; if ({may}) {{ {store} }} {new}; }})"
        is_prefix = bool(given) or writer.source.startswith(sign, node.extent.start)
        change = f"{new} {sign} {given}" if given else f"{sign}{new}"
        load = f"{kind} {old} = 0; if ({may}) {{ {access.read} {old} = {place}; }} {kind} {new} = {old};"
        store = f"if ({may}) {{ {place} = {new}; {access.write(old, new, used)} }}"
        return f"({{ {head} {load} {change}; {store} {new if is_prefix else old}; }})"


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
