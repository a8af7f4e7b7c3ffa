"""Rewrites that keep an optimiser from recognising an operation: its operands are hidden, moved or taken apart."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import is_written, operand, plain, put, span, uncast
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, FREE, RewriteSite, for_wrong_results, site
from clinic.triager.workaround.rewrites.conditions import could_fuse, is_evaluated_at_run_time, variables_in
from clinic.triager.workaround.rewrites.functions import is_by_lane
from clinic.triager.workaround.rewrites.helpers import (
    Helpers,
    Wrapping,
    grouped,
    is_number,
    operator_span,
    token_after,
    wrapped,
)
from clinic.triager.workaround.rewrites.library.scalars import from_table, signed_name
from clinic.triager.workaround.rewrites.library.vectors import lanes_of, vector_of

_OPERATIONS = (NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT, NodeKind.UNARY, NodeKind.CAST, NodeKind.CALL)
_TRUTHS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")
_SHIFTS = ("<<", ">>")
_ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^", "~", *_SHIFTS)
_FLOAT_OPERATORS = {"+": "sum", "-": "difference", "*": "product", "/": "quotient"}
_PURE_FUNCTIONS = re.compile(r"shuffle2?|any|all|dot|cross|(fast_)?(length|distance|normalize)")


def _is_constant(node: Node) -> bool:
    if node.type.is_vector:
        return not variables_in(node) and all(each.kind != NodeKind.CALL for each in node.walk())
    return node.constant is not None or node.float_constant is not None


def _operands(function: Function, node: Node) -> list[Node]:
    """Returns the numbers that an operator, a cast or a built-in function works on, if it does so at run time."""
    if node.kind == NodeKind.CALL:
        name = function.calls[node]
        is_math = isinstance(name, str) and (is_by_lane(name) or _PURE_FUNCTIONS.fullmatch(name))
        operands = node.arguments if is_math else []
    elif node.kind == NodeKind.COMPOUND_ASSIGNMENT:
        operands = node.children[1:]
    elif node.kind == NodeKind.CAST:
        operands = node.children[-1:] if is_number(node.type) and not node.type.is_vector else []
    else:
        is_arithmetic = node.operator in (*_ARITHMETIC, *_TRUTHS) and is_number(node.type)  # and no address
        operands = node.children if is_arithmetic else []
    if not operands or not is_evaluated_at_run_time(node):
        return []
    if node.kind not in (NodeKind.CALL, NodeKind.COMPOUND_ASSIGNMENT) and all(map(_is_constant, operands)):
        return []
    return [each for each in operands if is_written(each) and is_number(each.type) and is_number(uncast(each).type)]


def _hiding(helpers: Helpers, node: Node) -> Wrapping:
    """Passes a number through a helper. Some optimisers see through `volatile`, but none knows the launch's size."""
    type_ = uncast(node).type.base
    body = f"volatile {type_} kept = x; return get_global_size(0) ? kept : x == ({type_})0 ? ({type_})1 : ({type_})0;"
    return Wrapping(node, helpers.define("hidden", type_, [f"{type_} x"], body))


@for_wrong_results(CHEAP)
def hide_constant(syntax: Syntax) -> Iterator[RewriteSite]:
    """`x * 0.0f` becomes `x * hidden(0.0f)`. A site has the uses of one constant as an operand in one function."""

    def constant(function: Function, node: Node) -> str | None:
        user = node.parent
        is_operand = user and user.kind in _OPERATIONS and node in _operands(function, user)
        return "".join(node.source.split()) if is_operand and _is_constant(node) else None

    for function, text, nodes in grouped(syntax, constant):
        helpers = Helpers(syntax, function)
        edits = wrapped(syntax, [_hiding(helpers, each) for each in nodes])
        said = f"read {shown(nodes[0], 'a constant')} from a `volatile` variable, which hides it from the optimiser"
        yield from helpers.sites(said, text, edits)


@for_wrong_results(EXPENSIVE)
def hide_operands(syntax: Syntax) -> Iterator[RewriteSite]:
    """`a / b` becomes `hidden(a) / hidden(b)`. A site has the uses of one operation in one function."""

    def hidden(function: Function, node: Node) -> list[Node]:
        return [
            each for each in _operands(function, node) if not could_fuse(each) or node.operator[:1] not in ("+", "-")
        ]

    def operation(function: Function, node: Node) -> str | None:
        operands = hidden(function, node)
        name = str(function.calls[node]) if node.kind == NodeKind.CALL else node.operator or f"({node.type.base})"
        return f"`{name}` on `{operands[0].type.base}`" if operands else None

    for function, name, nodes in grouped(syntax, operation, *_OPERATIONS):
        helpers = Helpers(syntax, function)
        edits = wrapped(syntax, [_hiding(helpers, each) for node in nodes for each in hidden(function, node)])
        said = f"pass the operands of {name} through `volatile` variables, which hides them from the optimiser"
        yield from helpers.sites(said, name, edits)


def _one_lane(operator: str, lane: Type, operands: tuple[str, ...]) -> str:
    """Returns a vector operator's result for one lane. A narrow scalar would be promoted, and true would be 1."""
    if operator in _SHIFTS:
        operands = operands[0], f"({operands[1]} & {8 * lane.size - 1})"
    if lane.is_integer and operator in ("+", "-", "*", "<<"):  # which must not overflow
        operands = f"({'ulong' if lane.size == 8 else 'uint'}){operands[0]}", *operands[1:]
    value = f" {operator} ".join(operands) if operands[1:] else operator + operands[0]
    if operator in _TRUTHS:
        return f"({lane.base})({value} ? -1 : 0)"
    return f"({lane.base})({value})" if lane.is_float else f"as_{lane.base}((u{signed_name(lane)})({value}))"


@for_wrong_results(CHEAP)
def operator_by_lane(syntax: Syntax) -> Iterator[RewriteSite]:
    """`a << b` on vectors becomes a call of a helper that does so for each lane. So do `<<=` and `?:`."""

    def operator(function: Function, node: Node) -> str | None:
        if not node.type.is_vector or not is_evaluated_at_run_time(node) or _is_constant(node):
            return None
        if not all(is_number(each.type) and is_written(each) for each in node.children):
            return None
        if node.kind == NodeKind.CONDITIONAL:
            return "?:" if len(node.children) == 3 and node.children[0].type.is_vector else None
        name = node.operator.removesuffix("=") if node.kind == NodeKind.COMPOUND_ASSIGNMENT else node.operator
        is_repeatable = node.kind != NodeKind.COMPOUND_ASSIGNMENT or is_pure(node.children[0])
        return name if name in (*_ARITHMETIC, *_TRUTHS) and is_repeatable and operator_span(syntax, node) else None

    kinds = (NodeKind.BINARY, NodeKind.UNARY, NodeKind.COMPOUND_ASSIGNMENT, NodeKind.CONDITIONAL)
    for function, name, nodes in grouped(syntax, operator, *kinds):
        helpers = Helpers(syntax, function)
        edits = wrapped(syntax, [_by_lane(syntax, helpers, name, node) for node in nodes])
        yield from helpers.sites(f"compute `{name}` on vectors lane by lane", name, edits)


def _by_lane(syntax: Syntax, helpers: Helpers, operator: str, node: Node) -> Wrapping:
    types = [each.type for each in node.children]
    rows = list(
        zip(*(lanes_of(name, each, node.type.lanes) for name, each in zip("xyz", types, strict=False)), strict=True)
    )
    if operator == "?:":
        lanes = [
            f"({node.type.scalar.base})(as_{signed_name(types[0].scalar)}({x}) < 0 ? {y} : {z})" for x, y, z in rows
        ]
    else:
        lanes = [_one_lane(operator, node.type.scalar, row) for row in rows]
    parameters = [f"{each.base} {name}" for name, each in zip("xyz", types, strict=False)]
    helper = helpers.define("by_lane", node.type.base, parameters, f"return {vector_of(node.type, lanes)};")
    return _as_call(syntax, node, helper)


@for_wrong_results(CHEAP)
def operator_special_values(syntax: Syntax) -> Iterator[RewriteSite]:
    """`x * y` on floats becomes a call of a helper that treats zeros, infinities and NaN by their bits."""

    def operator(function: Function, node: Node) -> str | None:
        name = node.operator.removesuffix("=") if node.kind == NodeKind.COMPOUND_ASSIGNMENT else node.operator
        if name not in _FLOAT_OPERATORS or not node.type.scalar.is_float or not operator_span(syntax, node):
            return None
        is_repeatable = node.kind == NodeKind.BINARY or is_pure(node.children[0])
        is_one_type = all(each.type.base == node.type.base for each in node.children)
        is_wanted = is_repeatable and is_one_type and is_evaluated_at_run_time(node) and not _is_constant(node)
        return name if is_wanted else None

    for function, name, nodes in grouped(syntax, operator, NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT):
        helpers, wrappings = Helpers(syntax, function), []
        for node in nodes:
            type_, real, noun = node.type, node.type.scalar.base, _FLOAT_OPERATORS[name]
            body = f"{from_table('operators', noun, type_.scalar, real)} return x {name} y;"
            helper = helpers.define(noun, real, [f"{real} x", f"{real} y"], body)
            if type_.is_vector:
                lanes = (f"{helper}({x}, {y})" for x, y in zip(lanes_of("x", type_), lanes_of("y", type_), strict=True))
                parameters = f"{type_.base} x", f"{type_.base} y"
                helper = helpers.define(f"{noun}s", type_.base, parameters, f"return {vector_of(type_, lanes)};")
            wrappings.append(_as_call(syntax, node, helper))
        said = f"give `{name}` on floats the results that IEEE 754 prescribes for zeros, infinities and NaN"
        yield from helpers.sites(said, name, wrapped(syntax, wrappings))


def _as_call(syntax: Syntax, node: Node, helper: str) -> Wrapping:
    """Makes an operator's operands the arguments of a helper. The target of `+=` and the like is written twice."""
    if node.kind == NodeKind.CONDITIONAL:
        places = (token_after(syntax, span(each)[1])[0] for each in node.children[:2])
        return Wrapping(node, helper, tuple((at, at + 1) for at in places))
    target = f"{node.children[0].source} = " if node.kind == NodeKind.COMPOUND_ASSIGNMENT else ""
    return Wrapping(node, target + helper, tuple(filter(None, [operator_span(syntax, node)])))


def _is_negation(syntax: Syntax, node: Node) -> bool:
    is_minus = node.kind == NodeKind.UNARY and node.operator == "-" and operator_span(syntax, node)
    return bool(is_minus) and node.type.scalar.is_float and not _is_constant(node)


@for_wrong_results(FREE, is_proved=True)
def move_negation(syntax: Syntax) -> Iterator[RewriteSite]:
    """`fma(-a, b, c)` becomes `fma(a, -b, c)`, and so for a product or a quotient of floats."""
    for function, node in syntax.nodes(NodeKind.BINARY, NodeKind.CALL):
        is_product = (
            function.calls[node] in ("fma", "mad") if node.kind == NodeKind.CALL else node.operator in ("*", "/")
        )
        factors = node.arguments[:2] if node.kind == NodeKind.CALL else node.children
        if not is_product or not all(is_written(each) and uncast(each).type.scalar.is_float for each in factors):
            continue
        for negated, other in (factors, factors[::-1]):
            if _is_negation(syntax, negation := plain(negated)):
                start = span(negation)[0]
                change = (
                    TextEdit(start, start + 1, "" if syntax.text[start - 1] in " (" else " "),
                    put(other, f"(-{operand(other)})"),
                )
                yield site(
                    f"move the minus of {shown(negation, 'a factor')} to the other operand", function, node, change
                )
                break


@for_wrong_results(CHEAP)
def negation_as_product(syntax: Syntax) -> Iterator[RewriteSite]:
    """`-x` on floats becomes a call of a helper that multiplies by a `volatile` -1."""

    def negation(function: Function, node: Node) -> str | None:
        return "".join(node.source.split()) if _is_negation(syntax, node) and is_evaluated_at_run_time(node) else None

    for function, text, nodes in grouped(syntax, negation, NodeKind.UNARY):
        helpers, wrappings = Helpers(syntax, function), []
        for node in nodes:
            body = f"volatile {node.type.scalar.base} factor = -1; return x * factor;"
            helper = helpers.define("negated", node.type.base, [f"{node.type.base} x"], body)
            wrappings.append(_as_call(syntax, node, helper))
        said = f"write {shown(nodes[0], 'a negation')} as a product with a `volatile` -1"
        yield from helpers.sites(said, text, wrapped(syntax, wrappings))
