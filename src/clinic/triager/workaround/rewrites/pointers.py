"""Rewrites that turn a choice between pointers into a choice between the values that they point to."""

from collections.abc import Iterator
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import (
    converted,
    is_statement,
    is_written,
    operand,
    plain,
    put,
    span,
    uncast,
    value_type,
)
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import TextEdit, applied
from clinic.triager.workaround.rewrites.base import CHEAP, FREE, RewriteSite, for_wrong_results
from clinic.triager.workaround.rewrites.conditions import (
    has_unseen_uses,
    is_collective,
    is_timeless_address,
    is_visible_at,
    variables_in,
    with_type,
)
from clinic.triager.workaround.rewrites.helpers import Helpers, is_number, put_other_type

_MOST_POINTERS = 8  # in one choice


class _Choice(NamedTuple):
    """A pointer that is one of several."""

    function: Function
    pointer: Node  # a variable, or a `?:`
    uses: list[Node]
    values: list[Node]
    pointers: list[str]  # for each value, the text that gives it where the pointer is used
    tests: list[str]  # for each value but the last, whether it was chosen, given that no earlier one was
    number: str  # of the value that was chosen
    edits: list[TextEdit]  # which keep track of the choice


def _alternatives(value: Node) -> list[Node]:
    node = plain(value)
    if node.kind == NodeKind.CONDITIONAL and len(node.children) == 3 and all(map(is_written, node.children)):
        return [each for child in node.children[1:] for each in _alternatives(child)]
    return [value]


def _of_variable(syntax: Syntax, function: Function, variable: Node) -> _Choice | None:
    """Each value that the variable is given also stores its number in a new variable. The pointer itself stays."""
    holder, changes, name = variable.parent, function.assignments.get(variable, []), variable.name
    if not (holder and holder.parent and holder.parent.kind == NodeKind.COMPOUND) or function.index[NodeKind.BLOCK]:
        return None
    if any(each.operator != "=" or not is_statement(each) for each in changes) or has_unseen_uses(syntax, variable):
        return None
    given = filter(None, [variable.initialiser, *(each.children[1] for each in changes)])
    values = [each for value in given for each in _alternatives(value)]
    if not 1 < len(values) <= _MOST_POINTERS or variable.type.space != "private":
        return None
    if any(
        not is_written(each) or each.kind == NodeKind.INITIALISERS or variable in variables_in(each) for each in values
    ):
        return None
    uses = [use for use in syntax.uses[variable] if not any(use is each.children[0].bare for each in changes)]
    chosen = syntax.fresh(f"{name}_choice")
    lines, pointers, edits = [f"int {chosen} = 0;"], [], []
    for number, value in enumerate(values):
        is_address = uncast(value).type.is_pointer or uncast(value).type.is_array  # and not the null pointer `0`
        if (
            is_address
            and is_timeless_address(syntax, value)
            and is_visible_at(value, uses)
            and _outlives(value, holder)
        ):
            pointers.append(converted(value, variable.type))
            edits.append(put(value, f"({chosen} = {number}, {pointers[-1]})"))
        else:
            pointers.append(kept := syntax.fresh(f"{name}_{number}"))
            lines.append(f"{value_type(variable.type)} {kept} = 0;")
            text = f"({kept} = {operand(value)}, {chosen} = {number}, {kept})"
            edits.append(put(value, text) if is_address else put_other_type(syntax, value, text))
    tests = [f"{chosen} == {number}" for number in range(len(values) - 1)]
    return _Choice(function, variable, uses, values, pointers, tests, chosen, [*syntax.around(holder, lines), *edits])


def _outlives(value: Node, declaration: Node) -> bool:
    """Whether the variables in a value are not declared anew while a declaration's variable lives."""
    scopes = set(declaration.ancestors())
    return all(
        not each.parent or not each.parent.parent or each.parent.parent in scopes for each in variables_in(value)
    )


def _choices(syntax: Syntax) -> Iterator[_Choice]:
    for function, node in syntax.nodes(NodeKind.VARIABLE, NodeKind.CONDITIONAL):
        if not node.type.is_pointer or "volatile" in node.type.canonical:
            continue
        if node.kind == NodeKind.VARIABLE:
            yield from filter(None, [_of_variable(syntax, function, node)])
        elif len(node.children) == 3 and all(map(is_written, node.children)) and is_pure(node):
            condition, *values = node.children
            pointers = [converted(each, node.type) for each in values]
            test = operand(condition)
            yield _Choice(function, node, [node], values, pointers, [test], f"{test} ? 0 : 1", [])


def _access(function: Function, pointer: Node) -> Node | None:
    """Returns the read, the assignment or the call that uses a pointer, if that can be written once for each value."""
    part, is_object = pointer, False
    while above := part.parent:
        is_first = part is above.children[0]
        if is_object and above.kind == NodeKind.IMPLICIT and above.extent == part.extent:
            if not part.type.is_array:
                return part if is_pure(part) else None
            is_object = False
        elif is_first and (above.kind in (NodeKind.SUBSCRIPT, NodeKind.MEMBER) or _is_dereference(above)):
            is_object = True
        elif is_object and is_first and above.is_assignment:
            return above if all(map(is_pure, above.children)) else None
        elif not is_object and above.kind == NodeKind.CALL:
            return above if all(map(is_pure, above.arguments)) and not is_collective(function, above) else None
        elif len(above.children) > 1 or above.kind not in (NodeKind.PARENTHESES, NodeKind.IMPLICIT):
            is_offset = not is_object and above.operator in ("+", "-") and above.type.is_pointer
            if not is_offset:
                return None
        part = above
    return None


def _is_dereference(node: Node) -> bool:
    return node.kind == NodeKind.UNARY and node.operator == "*"


def _accesses(choice: _Choice) -> list[tuple[Node, Node]]:
    """Returns each use with its access, the inner ones first."""
    pairs = ((use, _access(choice.function, use)) for use in choice.uses if is_written(use))
    found = {access: use for use, access in pairs if access and is_written(access)}
    return sorted(((use, access) for access, use in found.items()), key=lambda pair: -pair[1].depth)


def _text_with(node: Node, edits: list[TextEdit]) -> str:
    start, end = span(node)
    return applied(node.source, (edit for edit in edits if start <= edit.start and edit.end <= end), start)


def _replacing(edits: list[TextEdit], node: Node, text: str) -> list[TextEdit]:
    start, end = span(node)
    return [*(edit for edit in edits if not (start <= edit.start and edit.end <= end)), put(node, text)]


def _named(choice: _Choice) -> str:
    return f"`{choice.pointer.name}`" if choice.pointer.kind == NodeKind.VARIABLE else shown(choice.pointer, "a `?:`")


def _selected(tests: list[str], values: list[str]) -> str:
    return "".join(f"{test} ? {value} : " for test, value in zip(tests, values, strict=False)) + values[-1]


@for_wrong_results(FREE, is_proved=True)
def choose_values(syntax: Syntax) -> Iterator[RewriteSite]:
    """`p = c ? a : b; … p[i]` becomes `… (c ? a[i] : b[i])`. Only the chosen one is read, written or passed on."""
    for choice in _choices(syntax):
        edits: list[TextEdit] = []
        for use, access in _accesses(choice):
            others = [edit for edit in edits if not span(use)[0] <= edit.start < span(use)[1]]
            values = [f"({_text_with(access, [*others, put(use, each)])})" for each in choice.pointers]
            edits = _replacing(edits, access, with_type(f"({_selected(choice.tests, values)})", access.type))
        description = f"choose between the values that {_named(choice)} may point to, not between the pointers"
        helpers = Helpers(syntax, choice.function)
        yield from helpers.sites(description, choice.pointer.source, edits and [*choice.edits, *edits])


def _is_own_array(value: Node) -> bool:
    """Whether it is an array whose first element may be read at any time, without a race."""
    node = plain(value)
    return node.kind == NodeKind.NAME and node.type.is_array and node.type.space in ("private", "constant")


def _index_if_chosen(choice: _Choice, number: int, index: str) -> str:
    if choice.pointer.kind == NodeKind.VARIABLE:
        return f"{choice.number} == {number} ? {index} : 0"
    return _selected(choice.tests, ["0", index] if number else [index, "0"])


@for_wrong_results(CHEAP)
def read_all_then_choose(syntax: Syntax) -> Iterator[RewriteSite]:
    """Does as `choose_values` for arrays, but reads them all, so that the optimiser cannot merge the reads again.

    An array that is not chosen is read at index 0, since the index may be outside it.
    """
    for choice in _choices(syntax):
        arrays = [plain(each).source for each in choice.values]
        if not all(map(_is_own_array, choice.values)) or not all(is_visible_at(v, choice.uses) for v in choice.values):
            continue
        if any(plain(each).type.inner.base != choice.pointer.type.inner.base for each in choice.values):
            continue
        edits: list[TextEdit] = []
        helpers, numbers = Helpers(syntax, choice.function), list(map(str, range(len(arrays))))
        for use, access in _accesses(choice):
            element = use.user
            if not element or element.kind != NodeKind.SUBSCRIPT or not is_written(element.children[1]):
                continue
            if access.is_assignment or access.kind == NodeKind.CALL or not is_number(access.type):
                continue
            if sum(each.kind == NodeKind.SUBSCRIPT for each in element.ancestors() if each.depth >= access.depth):
                continue  # a further index may be valid only in the chosen array
            index, type_ = _text_with(element.children[1], edits), access.type.base
            index = index if index.isidentifier() else f"({index})"
            elements = (f"{array}[{_index_if_chosen(choice, n, index)}]" for n, array in enumerate(arrays))
            values = [applied(access.source, [put(element, each)], span(access)[0]) for each in elements]
            parameters = [f"{type_} value{n}" for n in numbers]
            body = f"return {_selected([f'which == {n}' for n in numbers[:-1]], [f'value{n}' for n in numbers])};"
            helper = helpers.define("one_of", type_, ["int which", *parameters], body)
            edits = _replacing(edits, access, f"{helper}({choice.number}, {', '.join(values)})")
        description = f"read from each array that {_named(choice)} may point to, and choose between the values"
        yield from helpers.sites(description, choice.pointer.source, edits and [*choice.edits, *edits])
