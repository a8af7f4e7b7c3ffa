"""Rewrites of calls."""

import re
from collections.abc import Iterator

from clinic.kernel.edits import Edit, applied
from clinic.kernel.syntax import (
    Syntax,
    converted,
    is_pure,
    is_statement,
    is_written,
    operand,
    plain,
    put,
    reads_memory,
    span,
    statement_before,
    value_type,
)
from clinic.kernel.tree import Function, K, Node
from clinic.triager.inlining import inlined
from clinic.triager.rewrites.rewrite import CHEAP, DEAR, FREE, Site, rewrite, site


def _name(call: Node) -> str:
    return call.children[0].source


@rewrite(FREE)
def inline(syntax: Syntax) -> Iterator[Site]:
    """`int f(int x) { return x * 2; } … f(a)` becomes `(a * 2)`."""
    for function, call in syntax.nodes(K.CALL):
        if change := inlined(syntax, function, call):
            yield site(f"write the body of `{_name(call)}` in the place of its call", function, call, change)
    called = {callee for function in syntax.tree.functions for callee in function.calls.values()}
    for helper in (each for each in syntax.functions if not each.is_kernel and each not in called):
        if item := syntax.item_at(helper.node.span.start):
            change = (syntax.erased(item.start, item.end),)
            yield Site(f"remove `{helper.name}`, which nothing calls", change, helper.name, helper.name)


@rewrite(DEAR)
def keep_out_of_line(syntax: Syntax) -> Iterator[Site]:
    """`int f() {…}` becomes `__attribute__((noinline)) int f() {…}`."""
    for helper in syntax.functions:
        item = syntax.item_at(helper.node.span.start)
        head = syntax.text[item.start : helper.node.span.start] if item else "inline"
        if item and not helper.is_kernel and not re.search(r"(always_|no)inline", head):
            change = (Edit(item.start, item.start, "__attribute__((noinline)) "),)
            yield Site(f"keep `{helper.name}` from being inlined", change, helper.name, helper.name)


@rewrite(FREE)
def conditional_out_of_call(syntax: Syntax) -> Iterator[Site]:
    """`f(c ? a : b)` becomes `(c ? f(a) : f(b))`."""
    for function, call in syntax.nodes(K.CALL):
        for argument in call.arguments:
            choice = plain(argument)
            if choice.kind != K.CONDITIONAL or len(choice.children) != 3 or not all(map(is_written, choice.children)):
                continue
            condition, *values = choice.children
            if not condition.type.is_vector and (
                is_pure(condition) or all(is_pure(each) for each in call.arguments if each is not argument)
            ):
                first, second = (
                    applied(call.source, [put(argument, converted(each, choice.type))], span(call)[0])
                    for each in values
                )
                change = (put(call, f"({operand(condition)} ? {first} : {second})"),)
                yield site(
                    f"choose between two calls of `{_name(call)}`, not between its arguments", function, call, change
                )


def _only_difference(function: Function, first: Node, second: Node) -> tuple[Node, Node] | None:
    if first.kind != K.CALL or second.kind != K.CALL or function.calls[first] != function.calls[second]:
        return None
    if len(first.arguments) != len(second.arguments) or not all(map(is_written, (*first.arguments, *second.arguments))):
        return None
    differing = [(a, b) for a, b in zip(first.arguments, second.arguments, strict=True) if a.source != b.source]
    return differing[0] if len(differing) == 1 and len({plain(each).type.base for each in differing[0]}) == 1 else None


@rewrite(FREE)
def conditional_into_call(syntax: Syntax) -> Iterator[Site]:
    """`c ? f(a) : f(b)` becomes `f(c ? a : b)`."""
    for function, choice in syntax.nodes(K.CONDITIONAL):
        condition, first, second = choice.children[0], plain(choice.children[1]), plain(choice.children[-1])
        pair = _only_difference(function, first, second) if first is not second else None
        if pair and not condition.type.is_vector and is_pure(condition) and choice.type.base == first.type.base:
            argument = put(pair[0], f"{operand(condition)} ? {operand(pair[0])} : {operand(pair[1])}")
            change = (put(choice, applied(first.source, [argument], span(first)[0])),)
            yield site(
                f"choose between the arguments of `{_name(first)}`, not between two calls", function, choice, change
            )


def _is_harmless(syntax: Syntax, call: Node, choice: Node) -> bool:
    """Whether it may be evaluated before the choice, and when it is not chosen."""
    if not is_pure(call) or call.type.base == "void" or not isinstance(syntax.tree.callee(call), str):
        return False
    parts = [node for argument in call.arguments for node in argument.walk()]
    if any(reads_memory(each) or each.type.is_pointer for each in call.arguments):
        return False
    if any(node.operator in ("/", "%") and not node.type.scalar.is_float for node in parts):
        return False
    arm = next(each for each in (call, *call.ancestors()) if each.parent is choice)
    inside = {*choice.children[0].walk(), *arm.walk()}
    if arm.kind != K.COMPOUND and arm.operator == "=":  # that store comes after the call
        inside -= set(arm.children[0].walk())
    variables = list(filter(None, (node.variable for node in parts)))
    writes = (use for each in variables for use in syntax.uses[each] if syntax.may_write(use))
    is_stored_first = any(use in inside or (use.user and use.user.operator == "&") for use in writes)
    has_stores = _name(call).startswith("read_image") and "read_write" in call.arguments[0].type.canonical
    return inside.isdisjoint(variables) and not is_stored_first and not has_stores


@rewrite(CHEAP)
def calls_before_choice(syntax: Syntax) -> Iterator[Site]:
    """`if (c) x = f(a); else x = f(b);` becomes `t = f(a); u = f(b); if (c) x = t; else x = u;`."""
    for function, choice in syntax.nodes(K.IF, K.CONDITIONAL, K.SWITCH):
        statement = choice if is_statement(choice) else statement_before(choice)
        calls = [node for arm in choice.children[1:] for node in arm.walk() if node.kind == K.CALL and is_written(node)]
        calls = [call for call in calls if _is_harmless(syntax, call, choice)]
        names = [_name(call) for call in calls]
        for name in dict.fromkeys(name for name in names if statement and names.count(name) > 1):
            results = {call: syntax.fresh("choice") for call in calls if _name(call) == name}
            lines = [f"{value_type(call.type)} {result} = {call.source};" for call, result in results.items()]
            change = *syntax.around(statement or choice, lines), *(put(*each) for each in results.items())
            yield site(f"make the calls of `{name}` first, and choose between their results", function, choice, change)
