"""Rewrites for drivers that split a kernel at its barriers, and must then keep each work-item's values."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import has_effect, is_pure
from clinic.kernel.analysis.syntax import (
    converted,
    is_statement,
    is_written,
    put,
    span,
    uncast,
    value_type,
)
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, FREE, RewriteSite, for_wrong_results, site
from clinic.triager.workaround.rewrites.conditions import (
    could_fuse,
    has_unseen_uses,
    is_evaluated_at_run_time,
    is_visible_at,
    means_the_same_at,
    variables_in,
)
from clinic.triager.workaround.rewrites.helpers import Helpers, Wrapping, grouped, is_number, wrapped

_BARRIERS = frozenset(("barrier", "work_group_barrier"))
_WORK_ITEM = re.compile(r"get_(global|local|group)_id|get_(global|local)_size|get_num_groups")
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def _waits(function: Function) -> list[Node]:
    """Returns the calls of barriers, and of the helpers that have one."""
    names = (
        (call, {callee} if isinstance(callee, str) else callee.builtins) for call, callee in function.calls.items()
    )
    return [call for call, called in names if not _BARRIERS.isdisjoint(called)]


def _uses_after_barrier(syntax: Syntax, function: Function, variable: Node) -> list[Node]:
    """Returns the uses of a variable that a barrier in its lifetime may precede."""
    later = [call for call in _waits(function) if span(call)[0] > variable.span.start]
    loops = [each for call in later for each in call.ancestors() if each.kind in LOOPS]
    first = min((span(each)[0] for each in (*later, *loops)), default=len(syntax.text))
    return [use for use in syntax.uses[variable] if span(use)[0] > first]


def _is_read(node: Node) -> bool:
    while node.parent and node.parent.kind == NodeKind.PARENTHESES:
        node = node.parent
    return bool(node.parent and node.parent.kind == NodeKind.IMPLICIT and node.parent.extent == node.extent)


@for_wrong_results(CHEAP, is_proved=True)
def keep_in_memory(syntax: Syntax) -> Iterator[RewriteSite]:
    """`float x = …; barrier(…); … x` becomes `volatile float x[1] = {…}; barrier(…); … x[0]`."""
    for function, variable in syntax.nodes(NodeKind.VARIABLE):
        holder, uses, value = variable.parent, syntax.uses[variable], variable.initialiser
        if not holder or not _uses_after_barrier(syntax, function, variable) or has_unseen_uses(syntax, variable):
            continue
        if not all(each.kind == NodeKind.VARIABLE and is_number(each.type) for each in holder.children):
            continue
        is_pointed_to = any(use.user and use.user.operator == "&" and use.user.kind == NodeKind.UNARY for use in uses)
        if variable.type.space != "private" or is_pointed_to or function.index[NodeKind.BLOCK]:
            continue
        if not all(is_written(use) and is_evaluated_at_run_time(use) for use in uses):
            continue
        if value and (not is_written(value) or value.kind == NodeKind.INITIALISERS):
            continue
        end, type_ = variable.span.end, value_type(variable.type)
        edits = [TextEdit(end, end, "[1]")]
        if value:
            braces = (f"{{({type_})(", ")}") if variable.type.is_vector else "{}"  # a scalar must fill all lanes
            edits += [TextEdit(at, at, brace) for at, brace in zip(span(value), braces, strict=True)]
        edits += (put(use, f"(*(volatile {type_} *){variable.name})") for use in uses)
        description = f"keep `{variable.name}` in a `volatile` private array across the barriers"
        yield site(description, function, variable, tuple(edits))


def _is_work_item_call(function: Function, node: Node) -> bool:
    name = function.calls.get(node)
    return isinstance(name, str) and bool(_WORK_ITEM.fullmatch(name)) and node.arguments[0].constant is not None


def _formula(syntax: Syntax, function: Function, variable: Node, uses: list[Node]) -> str | None:
    """Returns a variable's value in terms of work-item functions and fixed variables, if it is no more than that."""
    value = variable.initialiser
    if not value or not is_written(value) or value.kind == NodeKind.INITIALISERS or could_fuse(value):
        return None
    if not is_number(variable.type) or "volatile" in variable.type.canonical:
        return None
    if function.index[NodeKind.GOTO] or function.index[NodeKind.BLOCK]:  # a block may run as another launch
        return None
    for node in value.walk():
        is_memory = node.kind in (NodeKind.SUBSCRIPT, NodeKind.MEMBER)
        if is_memory or has_effect(node) or (node.kind == NodeKind.CALL and not _is_work_item_call(function, node)):
            return None
    inputs = variables_in(value)
    is_fixed = all(syntax.is_fixed(each) and not has_unseen_uses(syntax, each) for each in (variable, *inputs))
    if not is_fixed or not all(is_number(each.type) for each in inputs) or not is_visible_at(value, uses):
        return None
    return converted(value, variable.type) if means_the_same_at(value, variable.type, uses) else None


@for_wrong_results(FREE, is_proved=True)
def recompute_after_barrier(syntax: Syntax) -> Iterator[RewriteSite]:
    """`int i = get_local_id(0); barrier(…); … i` becomes `… (int)get_local_id(0)`."""
    for function, variable in syntax.nodes(NodeKind.VARIABLE):
        uses = [use for use in _uses_after_barrier(syntax, function, variable) if is_written(use) and _is_read(use)]
        is_computed = variable.initialiser and variable.initialiser.constant is None
        if uses and is_computed and (formula := _formula(syntax, function, variable, uses)):
            change = tuple(put(use, formula) for use in uses)
            yield site(f"compute `{variable.name}` again after a barrier", function, variable, change)


def _work_item_calls(syntax: Syntax) -> Iterator[tuple[Function, str, list[Node]]]:
    def call_text(function: Function, call: Node) -> str | None:
        is_wanted = _is_work_item_call(function, call) and is_evaluated_at_run_time(call)
        return f"{function.calls[call]}({call.arguments[0].constant})" if is_wanted else None

    return grouped(syntax, call_text, NodeKind.CALL)


@for_wrong_results(CHEAP, is_proved=True)
def take_id_once(syntax: Syntax) -> Iterator[RewriteSite]:
    """The calls of `get_local_id(0)` in a function with barriers become one `volatile` variable. So for other ids."""
    for function, text, calls in _work_item_calls(syntax):
        if function.body and _waits(function) and not function.index[NodeKind.BLOCK]:
            name, top = syntax.fresh(re.sub(r"get_|\W", "", text)), span(function.body)[0] + 1
            change = TextEdit(top, top, f" volatile size_t {name} = {text};"), *(put(each, name) for each in calls)
            yield RewriteSite(f"call `{text}` once, and keep it in a `volatile` variable", change, function.name, text)


@for_wrong_results(CHEAP, is_proved=True)
def hide_id(syntax: Syntax) -> Iterator[RewriteSite]:
    """`get_local_id(0)` becomes `hidden(get_local_id(0))`, so that the optimiser relates no two uses of it."""
    for function, text, calls in _work_item_calls(syntax):
        helpers = Helpers(syntax, function)
        helper = helpers.define("hidden", "size_t", ["size_t x"], "volatile size_t kept = x; return kept;")
        edits = wrapped(syntax, [Wrapping(each, helper) for each in calls])
        said = f"pass `{text}` through a `volatile` variable, which hides it from the optimiser"
        yield from helpers.sites(said, text, edits)


@for_wrong_results(EXPENSIVE, is_proved=True)
def volatile_accesses(syntax: Syntax) -> Iterator[RewriteSite]:
    """`tile[i]` becomes `((volatile local int *)tile)[i]`, so that no access to an array is moved or left out."""

    def array_name(function: Function, element: Node) -> str | None:
        array = uncast(element.children[0])
        if not is_number(element.type) or "volatile" in element.type.canonical or element.type.space == "constant":
            return None
        is_pointed_to = any(each.operator == "&" and each.kind == NodeKind.UNARY for each in element.ancestors())
        names = variables_in(array)
        is_indexed = array.type.is_array or array.type.is_pointer
        return names[0].name if names and is_indexed and is_written(array) and not is_pointed_to else None

    for function, name, elements in grouped(syntax, array_name, NodeKind.SUBSCRIPT):
        wrappings = []
        for each in elements:
            space = "" if each.type.space == "generic" else f"{each.type.space} "
            wrappings.append(Wrapping(each.children[0], "", cast=f"(volatile {space}{value_type(each.type)} *)"))
        description = f"access `{name}` through a `volatile` pointer, which hides it from the optimiser"
        yield RewriteSite(description, wrapped(syntax, wrappings), function.name, name)


@for_wrong_results(CHEAP, is_proved=True)
def repeat_barrier(syntax: Syntax) -> Iterator[RewriteSite]:
    """`barrier(…);` becomes `barrier(…); barrier(…);`."""
    for function, call in syntax.nodes(NodeKind.CALL):
        if function.calls[call] in _BARRIERS and is_statement(call) and all(map(is_pure, call.arguments)):
            yield site("repeat a barrier", function, call, syntax.around(call, [], [f"{call.source};"]))


@for_wrong_results(CHEAP, is_proved=True)
def add_barrier(syntax: Syntax) -> Iterator[RewriteSite]:
    """A barrier is put before and after a loop or a branch that has one, and at the end of a kernel that has one.

    All work-items must get there, so these statements are at the top level of a kernel, with no `return` before them.
    """
    for function in syntax.functions:
        waits = _waits(function)
        if not waits or not function.body or not function.is_kernel or any(syntax.tree.callers(function)):
            continue
        if function.index[NodeKind.GOTO]:
            continue
        exit_at = min((span(each)[0] for each in function.index[NodeKind.RETURN]), default=len(syntax.text))
        holders = {each for call in waits for each in call.ancestors()}
        statements = [each for each in function.body.children if is_written(each) and span(each)[1] <= exit_at]
        for statement in statements:
            if statement in holders and statement.kind in (NodeKind.IF, NodeKind.SWITCH, *LOOPS):
                what = "a loop" if statement.kind in LOOPS else "a branch"
                change = syntax.around(statement, [_BARRIER], [_BARRIER])
                yield site(f"add barriers around {what} that has one", function, statement, change)
        if not function.index[NodeKind.RETURN] and function.body.children[-1] not in waits:
            end = span(function.body)[1] - 1
            change = (TextEdit(end, end, f"{_BARRIER} "),)
            yield RewriteSite(f"add a barrier at the end of `{function.name}`", change, function.name, "end")
