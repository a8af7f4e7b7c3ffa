"""The safety conditions of rewrites: when an expression may be moved or evaluated at another time."""

import re
from collections import Counter
from collections.abc import Iterable

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure, reads_memory
from clinic.kernel.analysis.syntax import is_expression, is_written, plain, span, value_type
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.triager.workaround.rewrites.layout import code_pieces

_TYPES = (NodeKind.TYPEDEF, NodeKind.ENUM, NodeKind.STRUCT, NodeKind.UNION)
_DECLARATIONS = (*_TYPES, NodeKind.VARIABLE, NodeKind.PARAMETER, NodeKind.ENUMERATOR, NodeKind.FUNCTION)
_COLLECTIVE = re.compile(r".*barrier|(?!get_).*group_.*")


def words_in(text: str) -> set[str]:
    """The identifiers of a text, except the names of members."""
    pieces = [piece[0] for piece in code_pieces(text.replace("->", " ."))]
    pairs = zip(["", *pieces], pieces, strict=False)
    return {word for before, word in pairs if word.isidentifier() and before != "."}


def declarations_in(node: Node) -> list[Node]:
    return [each for each in node.walk() if each.kind in _DECLARATIONS and each is not node]


def variables_in(node: Node) -> list[Node]:
    return list(filter(None, (each.variable for each in node.walk())))


def root_of(node: Node) -> Node:
    return [node, *node.ancestors()][-1]


def means_the_same_at(value: Node, type_: Type, uses: Iterable[Node]) -> bool:
    """Whether no declaration near the uses can hide a name that a value or its type is written with."""
    words, own = words_in(f"{value.source} {value_type(type_)}"), variables_in(value)
    roots = {root_of(use) for use in uses}
    return not any(each.name in words and each not in own for root in roots for each in declarations_in(root))


def is_visible_at(value: Node, uses: list[Node]) -> bool:
    """Whether each variable in a value is in scope at all the uses, and no other declaration can hide a name in it."""
    for variable in variables_in(value):
        holder = variable.parent
        scope = holder.parent if holder and holder.kind == NodeKind.DECLARATIONS else holder
        for use in uses:
            if (variable.span.file is None and span(use)[0] < variable.span.end) or (
                scope and scope not in use.ancestors()
            ):
                return False
    return means_the_same_at(value, value.type, uses)


def redeclared_types(syntax: Syntax) -> frozenset[str]:
    """The names that stand for different types in different scopes."""
    inner = [node for _, node in syntax.nodes(*_TYPES)]
    declared = [*inner, *(each for kind in {node.kind for node in inner} for each in syntax.tree.declarations(kind))]
    counts = Counter((kind, name) for kind, name, _ in {(each.kind, each.name, each.span) for each in declared})
    return frozenset(each.name for each in inner if counts[each.kind, each.name] > 1)


def has_unseen_uses(syntax: Syntax, variable: Node) -> bool:
    """Whether its name is written where the tree shows nothing, as in a branch of an `#if` that is not taken."""
    name, root = variable.name, root_of(variable)
    start, end = (0, len(syntax.text)) if root is variable else span(root)
    seen = {variable.span.start, *(span(use)[0] for use in syntax.uses[variable])}
    for function in syntax.functions:
        for each in (each for each in declarations_in(function.node) if each.name == name):
            seen |= {each.span.start, *(span(use)[0] for use in syntax.uses[each])}
    text = syntax.text[start:end]
    written = (piece.start() for piece in code_pieces(text) if piece[0] == name)
    return any(start + at not in seen and not text[:at].rstrip().endswith((".", "->")) for at in written)


def is_timeless(syntax: Syntax, value: Node) -> bool:
    """Whether it has the same value whenever, in the lifetime of its variables, it is evaluated."""
    if value.kind == NodeKind.INITIALISERS or not is_written(value) or not is_pure(value) or reads_memory(value):
        return False
    if any(each.kind == NodeKind.COMPOUND_LITERAL and not each.type.is_vector for each in value.walk()):
        return False  # each copy would be another object
    variables = variables_in(value)
    if variables and any(each.kind == NodeKind.GOTO for each in root_of(value).walk()):
        return False  # a jump back could initialise them again
    return all(syntax.is_fixed(each) and not has_unseen_uses(syntax, each) for each in variables)


def is_timeless_address(syntax: Syntax, value: Node) -> bool:
    """Returns whether a pointer expression is timeless. The address of a variable is, whatever is stored there."""
    node = plain(value)
    if not node.type.is_array and not (node.kind == NodeKind.UNARY and node.operator == "&"):
        return is_timeless(syntax, value)
    part = node if node.type.is_array else plain(node.children[0])
    while part.kind in (NodeKind.MEMBER, NodeKind.SUBSCRIPT):
        if part.kind == NodeKind.SUBSCRIPT and not is_timeless(syntax, part.children[1]):
            return False
        part = plain(part.children[0])
        if part.type.is_pointer:
            return is_written(value) and is_timeless(syntax, part)
    return is_written(value) and part.kind in (NodeKind.NAME, NodeKind.STRING)


def may_change_elsewhere(syntax: Syntax, variable: Node) -> bool:
    """Whether a function that does not name the variable could still assign to it."""
    if variable.type.space != "private":
        return not syntax.is_fixed(variable)
    return any(_gives_address_away(syntax, use) for use in syntax.uses[variable])


def _gives_address_away(syntax: Syntax, use: Node) -> bool:
    if not syntax.may_write(use):
        return False
    above = next(
        each for each in use.ancestors() if each.kind not in (NodeKind.PARENTHESES, NodeKind.IMPLICIT, NodeKind.MEMBER)
    )
    return not above.is_assignment or use.type.is_array or use.type.is_record


def is_unaffected(syntax: Syntax, node: Node) -> bool:
    """Whether it has no effect, and no call could change its value."""
    is_shared = any(may_change_elsewhere(syntax, each) for each in variables_in(node))
    return is_pure(node) and not reads_memory(node) and not is_shared


def is_address_unaffected(syntax: Syntax, target: Node) -> bool:
    """Returns whether no call could change which object an assignment's target names."""
    part = plain(target)
    if part.kind == NodeKind.NAME:
        return True
    is_selection = part.kind in (NodeKind.MEMBER, NodeKind.SUBSCRIPT) or (
        part.kind == NodeKind.UNARY and part.operator == "*"
    )
    if not is_selection or not all(is_unaffected(syntax, index) for index in part.children[1:]):
        return False
    whole = plain(part.children[0])
    return is_unaffected(syntax, whole) if whole.type.is_pointer else is_address_unaffected(syntax, whole)


def may_come_first(syntax: Syntax, node: Node) -> bool:
    """Whether its effects may happen before the rest of its expression is evaluated."""
    if is_pure(node):
        return True
    assigned = {variable for each in node.walk() if each.is_assignment for variable in variables_in(each.children[0])}
    below = node
    while (above := below.parent) and is_expression(above):
        for other in (each for each in above.children if each is not below):
            is_target = above.operator == "=" and other is above.children[0]
            is_safe = is_address_unaffected(syntax, other) if is_target else is_unaffected(syntax, other)
            if not is_safe or not assigned.isdisjoint(variables_in(other)):
                return False
        below = above
    return True


def is_collective(function: Function, call: Node) -> bool:
    """Whether all work-items of a group must make this very call together."""
    callee = function.calls[call]
    names = {callee} if isinstance(callee, str) else callee.builtins
    return any(not name or _COLLECTIVE.fullmatch(name) for name in names)  # a block has no name


def is_evaluated_at_run_time(node: Node) -> bool:
    """Whether an expression stands where a call could, and not where the language needs a constant."""
    below = node
    for above in node.ancestors():
        if above.kind == NodeKind.VARIABLE:
            is_private = above.type.space == "private" and above.type.base != "sampler_t"
            is_named_constant = above.type.is_const and below.constant is not None  # it may size an array
            return is_private and below is above.initialiser and not is_named_constant
        is_label = above.kind == NodeKind.CASE and below is above.children[0]
        if is_label or above.kind in (*_DECLARATIONS, NodeKind.FIELD, NodeKind.SIZEOF, NodeKind.ASSEMBLY):
            return False
        if above.kind == NodeKind.COMPOUND:
            return True
        below = above
    return False


def could_fuse(value: Node) -> bool:
    """Whether it ends in a float product, which a compiler may contract with a sum that is written around it."""
    node = plain(value)
    while node.kind in (NodeKind.CAST, NodeKind.UNARY) or node.operator == ",":
        node = plain(node.children[-1])
    return node.kind == NodeKind.BINARY and node.operator == "*" and node.type.scalar.is_float


def with_type(text: str, type_: Type) -> str:
    """Casts the parenthesised text of a `?:` back to its operands' type, if `?:` promotes that type."""
    is_promoted = type_.is_integer and type_.base not in ("int", "uint", "long", "ulong")
    return f"(({value_type(type_)}){text})" if is_promoted else text
