"""Collects a kernel's sites while its tree is walked, with the places in the source at which each is logged."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

from clinic.instrument import lvalues
from clinic.instrument.writer import NodeKey, node_key
from clinic.kernel.analysis.argument_types import layout_of
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import is_written, span
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Node
from clinic.kernel.clang.types import Type
from clinic.launch.numbers import Number, scalar_of
from clinic.valuelog.data_types import POINTER, Member, data_type, is_number, is_sampler, members_of
from clinic.valuelog.sites import VOID, DataType, Leaf, Scope, Site, SiteKind, Space, Variable

# A driver may give these other values than Clinic's front end does.
_DEVICE_CONSTANT = re.compile(r"\b(?:FP_ILOGB|CLK_|memory_order_|memory_scope_)")
_BLOCKS = (NodeKind.COMPOUND, NodeKind.FOR, NodeKind.FUNCTION)
_SPACES: dict[str, Space] = {"local": "local", "global": "global", "constant": "constant"}


class Entry(NamedTuple):
    """A site that is logged once an expression has been evaluated."""

    site: int
    value: str = "{}"  # C for the value to log, in which `{}` is that of the expression


class Update(NamedTuple):
    """The sites of a compound assignment, `++` or `--` of a number, which is rebuilt to log each of them."""

    old: int
    converted: int | None  # the old value in the operation's type, if that conversion is logged
    result: int
    narrowed: int | None  # the same for the conversion back
    store: int


def is_reinterpreted_literal(node: Node) -> bool:
    """Whether it is an `as_type` that is still a macro, as in `as_float(1)` or `NAN`, and so cannot be rewritten."""
    has_form = node.kind == NodeKind.IMPLICIT and [each.kind for each in node.children] == [NodeKind.PARENTHESES]
    return has_form and node.source.startswith(("as_", "NAN"))


def core(node: Node) -> Node:
    """Returns an expression without its outer parentheses and implicit casts."""
    inner = lvalues.stripped(node)
    while node is not inner and not is_reinterpreted_literal(node):
        node = node.children[0]
    return node


def constant_of(node: Node) -> Number | None:
    """Returns the value of a scalar expression that has no effects, if the front end can work it out."""
    value = node.constant if node.type.is_integer else node.float_constant if node.type.is_float else None
    return value if value is not None and is_pure(node) else None


def is_fixed(node: Node) -> bool:
    """Whether an expression is left as it is, since it may have to stay a constant expression."""
    node = core(node)
    if node.kind == NodeKind.CAST and node.type.is_pointer:
        return is_fixed(node.children[-1])
    is_leaf = node.kind in (NodeKind.STRING, NodeKind.SIZEOF) or is_reinterpreted_literal(node)
    return is_leaf or (constant_of(node) is not None and not (node.type.is_float and _has_rounding(node)))


def _has_rounding(constant: Node) -> bool:
    """Whether it comes from floating-point arithmetic, which a driver may round otherwise than the front end does."""
    for each in constant.walk():
        if each.kind == NodeKind.BINARY and each.type.is_float and is_written(each):
            return True
        variable = each.variable if each.type.is_float and each.type.space == "private" else None
        if variable and variable.initialiser and _has_rounding(variable.initialiser):
            return True
    return False


def constant_bits(node: Node, wanted: Type) -> int | None:
    """Returns the bits of a fixed expression, converted to the scalars of a type. None means that it is not known."""
    inner = core(node)
    value = constant_of(inner)
    if is_sampler(wanted):
        return value if isinstance(value, int) else None
    if is_reinterpreted_literal(inner) and not inner.type.is_vector:
        literal = lvalues.stripped(inner)
        if (given := constant_of(literal)) is not None:
            value = scalar_of(inner.type).from_bits(scalar_of(literal.type).to_bits(given))
    if value is None or not is_number(wanted) or _DEVICE_CONSTANT.search(inner.source):
        return None
    if inner.type.is_integer:
        value = scalar_of(inner.type).converted(value)
    if wanted.is_bool:
        return int(value != 0)
    scalar = scalar_of(wanted)
    if inner.type.is_bool and wanted.is_vector:
        return None
    if isinstance(value, float) and not scalar.is_float:
        return scalar.to_bits(value) if math.isfinite(value) and scalar.least <= int(value) <= scalar.most else None
    return scalar.to_bits(value)


class SitePlan:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.variables: list[Variable] = []
        self.function = 0  # the index of the one that is being walked
        self.after: dict[NodeKey, list[Entry]] = defaultdict(list)  # by expression
        self.before: dict[Node, list[int]] = defaultdict(list)  # by statement
        self.updates: dict[NodeKey, Update] = {}
        self.fused: set[NodeKey] = set()  # the products, with their signs and casts, that must stay in their sums
        self.calls: dict[NodeKey, int] = {}
        self._numbers: dict[Node, int] = {}

    def derived(self, kind: SiteKind, node: Node, type_: DataType = VOID, *operands: int, **fields: Any) -> int:
        self.sites.append(Site(kind, *span(node), self.function, type_, operands, **fields))
        return len(self.sites) - 1

    def logged(self, kind: SiteKind, node: Node, type_: DataType = VOID, *operands: int, **fields: Any) -> int:
        """Adds a site for which the caller says where it is logged."""
        return self.derived(kind, node, type_, *operands, is_logged=True, **fields)

    def result(self, kind: SiteKind, node: Node, *operands: int, **fields: Any) -> int:
        """Adds a site that logs a node's own value."""
        return self.log_after(node, self.logged(kind, node, data_type(node.type), *operands, **fields))

    def log_after(self, expression: Node, site: int, value: str = "{}") -> int:
        self.after[node_key(core(expression))].append(Entry(site, value))
        return site

    def constant(self, node: Node, value: Number, type_: DataType) -> int:
        return self.derived("constant", node, type_, constant=type_.scalar.to_bits(value))

    def address_of(self, variable: Node, use: Node) -> int:
        return self.derived("address", use, POINTER, target=self.variable(variable))

    def expose(self, lvalue: Node) -> None:
        """Notes that an lvalue's address is taken."""
        base = lvalues.root(lvalue)
        if not base.is_address and base.node.variable:
            number = self.variable(base.node.variable)
            self.variables[number] = self.variables[number]._replace(is_exposed=True)

    def variable(self, node: Node) -> int:
        """Returns the number of a variable or a parameter, and adds it to the table if it is new."""
        if node not in self._numbers:
            self._numbers[node] = len(self.variables)
            self.variables.append(_described(node))
        return self._numbers[node]


def initial_members(variable: Node) -> list[Member] | None:
    """Returns the parts of a variable's initialiser, or None if it has none or Clinic cannot follow it."""
    value = variable.initialiser if variable.kind == NodeKind.VARIABLE else None
    members = members_of(value, variable.type) if value else None
    return None if members is None or any(map(_may_dangle, members)) else members


def _may_dangle(member: Member) -> bool:
    """Whether it may point to a compound literal, which would not outlive a block around the expression."""
    literals = (each for each in member.node.walk() if each.kind == NodeKind.COMPOUND_LITERAL)
    return not is_number(member.type) and any(
        each.type.is_array or ((user := lvalues.user(each).node) and user.operator == "&") for each in literals
    )


def _constant_lanes(node: Node, type_: Type, count: int) -> list[int | None]:
    inner = core(node)
    if inner.kind == NodeKind.CAST and inner.type.is_vector:
        inner = inner.children[-1]
    elif inner.kind == NodeKind.COMPOUND_LITERAL and inner.type.is_vector:
        given = inner.children[-1].children
        return [constant_bits(each, type_) for each in given] if len(given) == count else [None] * count
    return [constant_bits(inner, type_)] * count


def _scope_of(variable: Node) -> Scope:
    blocks = (each for each in variable.ancestors() if each.kind in _BLOCKS)
    if not variable.parent or not (block := next(blocks, None)):
        return Scope()
    return Scope(span(variable.parent)[0], span(variable)[1], span(block)[1])


def _described(node: Node) -> Variable:
    is_parameter = node.kind == NodeKind.PARAMETER
    space = "private" if is_parameter else _SPACES.get(node.type.space, "private")
    layout, has_arrays = layout_of(node.type), node.type.is_record or (node.type.is_array and not is_parameter)
    size = node.type.size if has_arrays else max(node.type.size, POINTER.size if not is_number(node.type) else 0)
    variable = Variable(node.name, space, layout, size, {}, is_exposed=has_arrays, scope=_scope_of(node))
    if (members := initial_members(node)) is None:
        is_empty = space == "private" and not is_parameter and not node.initialiser
        return variable._replace(rest="nothing") if is_empty else variable
    initial: dict[int, tuple[Leaf, int | None]] = {}
    for member in members:
        if is_fixed(member.node) or space != "private":
            leaves = data_type(member.type).leaves
            lanes = _constant_lanes(member.node, member.type, len(leaves))
            initial |= {member.offset + each.offset: (each, bits) for each, bits in zip(leaves, lanes, strict=True)}
    has_gaps = space != "private" and any(not data_type(each.type).leaves for each in members)
    return variable._replace(initial=initial, rest="unknown" if has_gaps else "zeros")
