"""Ends a kernel at the value that is wrong, however that reaches the result: as an index, a condition or an atomic."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import assigned, is_written, plain, put, span
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.source.edits import Change, TextEdit
from clinic.triager.reduce.passes import expressions

_LEAST_CUT = 30  # characters
_MOST_STORES = 6  # each costs a build
_NOT_COMPUTED = re.compile(r"get_|atom(ic)?_")


def _is_suspect(value: Node) -> bool:
    """Whether it is a call, or an operation whose result is kept in a variable or decides a branch."""
    node, user = plain(value), value.user
    is_number = (node.type.scalar.is_integer or node.type.scalar.is_float) and not node.type.is_bool
    if not is_written(value) or not is_number or node.constant is not None:
        return False
    if node.kind == NodeKind.CALL:
        return not _NOT_COMPUTED.match(node.source)
    is_whole = user and (user.kind == NodeKind.VARIABLE or user.is_assignment)
    is_compared = user and user.operator in ("<", ">", "<=", ">=", "==", "!=")
    return bool(is_whole or is_compared) and node.kind != NodeKind.NAME and "get_" not in node.source


def _variables(node: Node) -> list[Node]:
    return list(filter(None, (each.variable for each in node.walk())))


def _statement_of(value: Node) -> Node:
    return next(each for each in value.ancestors() if each.parent and each.parent.kind == NodeKind.COMPOUND)


def _later_statements(statement: Node) -> Iterator[TextEdit]:
    """Removes what follows it in each block that it lies in."""
    for node in (statement, *statement.ancestors()):
        if (block := node.parent) and block.kind == NodeKind.COMPOUND and node is not block.children[-1]:
            following = block.children[block.children.index(node) + 1]
            yield TextEdit(span(following)[0], span(block)[1] - 1)


def _own_index(function: Function, output: Node, position: int) -> str:
    """Returns an index at which the kernel stores, if that is known at the position."""
    for store in (plain(each.children[0]) for each in function.changes if each.operator == "="):
        if store.kind == NodeKind.SUBSCRIPT and store.children[0].bare.variable is output:
            index = store.children[1]
            if is_pure(index) and all(span(each)[1] <= position for each in _variables(index)):
                return index.source
    return "get_global_id(0)"


def _stored(syntax: Syntax, function: Function, value: Node) -> Change | None:
    statement, type_ = _statement_of(value), plain(value).type
    start, end = span(statement)
    for output in reversed(function.parameters):
        pointer = output.type
        if not pointer.is_pointer or pointer.inner_space != "global" or pointer.inner.is_const:
            continue
        is_needed = any(span(use)[0] < start for use in syntax.uses[output]) or output in _variables(value)
        is_same = pointer.inner.base == type_.base
        if is_same or not is_needed:
            ending = "" if syntax.text[end:].lstrip().startswith(";") else ";"
            store = put(statement, f"{output.name}[{_own_index(function, output, start)}] = {assigned(value)}{ending}")
            retyped = [] if is_same else [put(output, f"global {type_.base} *{output.name}")]
            return *retyped, store, *_later_statements(statement)
    return None


def stored_at_once(syntax: Syntax) -> Iterator[Change]:
    """`atomic_inc(&bins[f(x) >> 4]); …` becomes `out[i] = f(x);`, and `out` gets the type of that value."""

    def saving(change: Change) -> int:
        return sum(len("".join(syntax.text[start:end].split())) - len(new) for start, end, new in change)

    suspects = [
        (each, value) for each, value in expressions.used_values(syntax) if each.is_kernel and _is_suspect(value)
    ]
    suspects.sort(key=lambda pair: (plain(pair[1]).kind != NodeKind.CALL, span(pair[1])[1]))
    changes = dict.fromkeys(filter(None, (_stored(syntax, *each) for each in suspects)))
    return iter([each for each in changes if saving(each) >= _LEAST_CUT][:_MOST_STORES])
