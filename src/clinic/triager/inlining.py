"""Puts a helper's body in the place of a call. The reducer and the search for a workaround both do that."""

import re
import textwrap

from clinic.kernel.edits import Change, Edit, applied
from clinic.kernel.syntax import (
    Syntax,
    converted,
    is_pure,
    is_statement,
    is_written,
    plain,
    put,
    span,
    statement_before,
    value_type,
)
from clinic.kernel.tree import Function, K, Node

_OPAQUE = re.compile(r"sampler_t|image\w+_t|pipe")  # no variable may hold one


def _renamings(syntax: Syntax, names: dict[Node, str]) -> list[Edit] | None:
    uses = [(use, name) for variable, name in names.items() for use in syntax.uses[variable]]
    return [put(use, name) for use, name in uses] if all(is_written(use) for use, _ in uses) else None


def _as_expression(syntax: Syntax, call: Node, helper: Function, value: Node) -> Change | None:
    given = dict(zip(helper.parameters, call.arguments, strict=True))
    if not is_pure(value) or not all(is_pure(given[each]) and syntax.is_fixed(each) for each in given):
        return None
    edits = _renamings(syntax, {each: converted(argument, each.type) for each, argument in given.items()})
    if edits is None:
        return None
    text = applied(value.source, edits, span(value)[0])
    text = text if plain(value).kind == K.CALL else f"({text})"
    return (put(call, text if plain(value).type.base == call.type.base else f"(({value_type(call.type)}){text})"),)


def _as_block(syntax: Syntax, call: Node, helper: Function, body: Node) -> Change | None:
    statement = statement_before(call)
    if not statement or helper.index[K.LABEL] or any(each.type.space == "local" for each in helper.index[K.VARIABLE]):
        return None
    lines, names = [], {}
    for parameter, argument in zip(helper.parameters, call.arguments, strict=True):
        if _OPAQUE.search(parameter.type.base):
            if not plain(argument).variable or plain(argument).name in (each.name for each in helper.index[K.VARIABLE]):
                return None
            names[parameter] = argument.source
        elif plain(argument).kind == K.STRING and syntax.is_fixed(parameter) and "sizeof" not in body.source:
            names[parameter] = converted(argument, parameter.type)
        elif re.search(r"[\[(]", parameter.type.spelling):
            return None
        else:
            names[parameter] = syntax.fresh(f"{helper.name}_{parameter.name}")
            lines.append(f"{value_type(parameter.type)} {names[parameter]} = {argument.source};".replace("* ", "*", 1))
    edits = _renamings(syntax, names)
    returns = [each for each in helper.index[K.RETURN] if all(above.kind != K.BLOCK for above in each.ancestors())]
    if edits is None or not all(map(is_written, returns)):
        return None
    result = syntax.fresh(f"{helper.name}_result") if call.type.base != "void" else ""
    label = syntax.fresh(f"{helper.name}_end") if set(returns) - set(body.children[-1:]) else ""
    for each in returns:
        start, end = syntax.whole(each)
        is_last = each is body.children[-1]
        edits.append(Edit(start, start + len("return"), "{ " * (not is_last) + f"{result} =" * bool(result)))
        if result and each.children and plain(each.children[0]).operator == ",":
            return None
        edits += [Edit(end, end, f" goto {label}; }}")] * (not is_last)
    inside = textwrap.dedent(applied(body.source, edits, span(body)[0])[1:-1].replace("\r\n", "\n")).strip("\n")
    block = [
        "{",
        *(f"    {line}" for line in [*lines, *inside.rstrip().split("\n")]),
        "}",
        *[f"{label}:;"] * bool(label),
    ]
    block = [f"{value_type(call.type)} {result};"] * bool(result) + block
    if is_statement(call):
        return (syntax.replaced(call, block if result or label else [syntax.line_break(span(call)[0]).join(block)]),)
    return (*syntax.around(statement, block), put(call, result)) if result else None


def inlined(syntax: Syntax, caller: Function, call: Node, *, needs_variables: bool = False) -> Change | None:
    """None if it cannot be done. After its only call, the helper goes too.

    With `needs_variables`, the arguments and the result pass through variables even if one expression would do.
    """
    helper = caller.calls[call]
    if isinstance(helper, str) or helper is caller or helper.is_kernel or helper not in syntax.functions:
        return None
    if not helper.body or len(helper.parameters) != len(call.arguments) or not all(map(is_written, call.arguments)):
        return None
    own, callers = ({each.name for each in (*f.parameters, *f.index[K.VARIABLE])} for f in (helper, caller))
    if (set(re.findall(r"(?<![.>\w])[A-Za-z_]\w*", helper.body.source)) - own) & callers:
        return None  # it would mean the caller's variable there
    [only] = helper.body.children if len(helper.body.children) == 1 else [helper.body]
    is_one_value = only.kind == K.RETURN and only.children and is_written(only.children[0])
    change = _as_expression(syntax, call, helper, only.children[0]) if is_one_value and not needs_variables else None
    change = change or _as_block(syntax, call, helper, helper.body)
    item = syntax.item_at(helper.node.span.start)
    if change and item and len(re.findall(rf"\b{helper.name}\b", syntax.text)) == 2:
        return (*change, syntax.erased(item.start, item.end))
    return change
