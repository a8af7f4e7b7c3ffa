"""Passes over expressions. Constants come last, since an optimiser that can fold a kernel no longer fails on it."""

import itertools
import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax, list_removal
from clinic.kernel.analysis.syntax import (
    is_expression,
    is_statement,
    is_written,
    operand,
    put,
    span,
    uncast,
    value_type,
)
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.kernel.source.edits import Change, TextEdit
from clinic.triager.reduce.passes.declarations import parameter_added

_MOST_OPERANDS = 3  # that are tried in place of one expression
_LONGEST_LIST = 8  # whose entries are removed one by one
FLAGS = re.compile(r"\bCLK_|\bmemory_(order|scope)_")  # their values differ between compilers
_CONVERSION = r"%[-+ #0]*\d*(?:\.\d+)?(?:v\d+)?(?:hh|hl|h|l)?[a-zA-Z]"


def _is_number(type_: Type) -> bool:
    return type_.is_integer or type_.is_float


def _fits(candidate: Type, wanted: Type) -> bool:
    """Returns whether a value of one type can stand in the place of one of the wanted type."""
    if candidate.is_array or candidate.is_pointer:
        return (wanted.is_array or wanted.is_pointer) and candidate.inner.base == wanted.inner.base
    return candidate.base == wanted.base or (
        _is_number(candidate) and _is_number(wanted) and candidate.is_float <= wanted.is_float
    )


def used_values(syntax: Syntax) -> list[tuple[Function, Node]]:
    """Returns the expressions whose value is used, the longest first."""

    def is_value(node: Node) -> bool:
        parent = node.parent
        if not parent or not is_expression(node) or is_statement(node) or node.extent == parent.extent:
            return False
        is_first = node is parent.children[0]
        return (
            not (is_first and (parent.kind == NodeKind.CALL or parent.is_assignment))
            and node.kind != NodeKind.INITIALISERS
        )

    return sorted((pair for pair in syntax.nodes() if is_value(pair[1])), key=lambda pair: -len(pair[1].source))


def variables_as_parameters(syntax: Syntax) -> Iterator[Change]:
    """`kernel void k() { float x = f(); … }` becomes `kernel void k(float x) { … }`."""
    for function, variable in syntax.nodes(NodeKind.VARIABLE):
        type_ = variable.type
        is_passable = (
            _is_number(type_.scalar) or type_.is_record or (type_.is_pointer and type_.inner_space == "global")
        )
        if function.is_kernel and is_passable and variable.initialiser and syntax.uses[variable]:
            declaration = f"{value_type(type_)} {variable.name}".replace("size_t ", "uint ").replace("bool ", "int ")
            if removal := syntax.declaration_removed(variable):
                yield removal, parameter_added(syntax, function, declaration)


def parentheses(syntax: Syntax) -> Iterator[Change]:
    """Removes those that change nothing. `x = ((a) + b);` becomes `x = a + b;`."""
    for _, node in syntax.nodes(NodeKind.PARENTHESES):
        inner, user, (start, end) = node.children[0], node.user, span(node)
        is_listed = user and (user.kind in (NodeKind.VARIABLE, NodeKind.CALL, NodeKind.RETURN) or user.is_assignment)
        is_whole = (
            is_listed and uncast(inner).operator != "," and not (user and user.is_assignment and start == span(user)[0])
        )
        if is_written(inner) and (is_whole or operand(inner) == inner.source):
            yield TextEdit(start, start + 1, " "), TextEdit(end - 1, end, " ")


def by_variables(syntax: Syntax) -> Iterator[Change]:
    """Replaces an expression by a parameter: an existing one, or a new one of a kernel.

    `v[y * w + x]` becomes `v[w]`.
    """
    for function, node in used_values(syntax):
        type_ = uncast(node).type
        if (
            uncast(node).kind in (NodeKind.INTEGER, NodeKind.FLOAT, NodeKind.STRING, NodeKind.BLOCK)
            or node.constant is not None
            or FLAGS.search(node.source)
        ):
            continue
        fitting = [each for each in function.parameters if _fits(each.type, type_)]
        own = uncast(node).variable
        if own:  # one variable replaces another only if its name is shorter
            fitting = [each for each in fitting if len(each.name) < len(own.name)]
        if fitting:
            yield (put(node, min(fitting, key=lambda each: (not syntax.uses[each], len(each.name))).name),)
        elif function.is_kernel and _is_number(type_.scalar) and not own:
            name = syntax.fresh("n" if type_.is_integer else "f")
            yield put(node, name), parameter_added(syntax, function, f"{type_.base.replace('bool', 'int')} {name}")


def by_operands(syntax: Syntax) -> Iterator[Change]:
    """`f(a + b, c)` becomes `f(a, c)`, or `c`; `v[i]` becomes `*v`; and `x = f();` becomes `f();`."""
    for _, node in syntax.nodes(NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT, NodeKind.UNARY, NodeKind.PARENTHESES):
        if is_statement(node):
            yield from ((put(node, each.source),) for each in reversed(node.children) if not uncast(each).variable)
    for _, node in used_values(syntax):
        inner, wanted = uncast(node), node.type
        parts = (each for each in inner.walk() if each is not inner and is_expression(each) and is_written(each))
        fitting = {
            span(each): each for each in parts if _fits(uncast(each).type, wanted) and each.extent != node.extent
        }
        is_tight = node.parent and node.parent.kind in (
            NodeKind.BINARY,
            NodeKind.UNARY,
            NodeKind.CAST,
            NodeKind.MEMBER,
            NodeKind.IMPLICIT,
        )
        for each in sorted(fitting.values(), key=lambda each: (each.constant is not None, each.depth))[:_MOST_OPERANDS]:
            start, end = span(each)
            needs_parentheses = (
                is_tight and operand(each) != each.source and node.parent and node.parent.operator != "="
            )
            opening, closing = ("(", ")") if needs_parentheses else ("", "")
            yield TextEdit(span(node)[0], start, opening), TextEdit(end, span(node)[1], closing)
    for _, node in syntax.nodes(NodeKind.SUBSCRIPT):
        if node.parent and (
            node.parent.kind not in (NodeKind.MEMBER, NodeKind.SUBSCRIPT) and not node.parent.is_swizzle
        ):
            yield TextEdit(span(node)[0], span(node)[0], " *"), TextEdit(span(node.children[0])[1], span(node)[1])


def by_literals(syntax: Syntax) -> Iterator[Change]:
    """`a * (b + c)` becomes `a * 1`. A pointer never becomes 0."""
    for _, node in used_values(syntax):
        type_, is_index = node.type, node.parent and node.parent.kind == NodeKind.SUBSCRIPT
        if _is_number(type_.scalar) and not FLAGS.search(node.source):
            yield (put(node, "0" if is_index else "1"),)
            if type_.is_vector:
                yield (put(node, f"({type_.base})1"),)


def variables_inlined(syntax: Syntax) -> Iterator[Change]:
    """`int i = f(); v[i] = 1;` becomes `v[f()] = 1;`."""
    for variable in [
        *(node for _, node in syntax.nodes(NodeKind.VARIABLE)),
        *syntax.tree.declarations(NodeKind.VARIABLE),
    ]:
        value = variable.initialiser
        removal = syntax.declaration_removed(variable)
        if removal and value and value.kind != NodeKind.INITIALISERS and syntax.is_fixed(variable):
            yield removal, *(put(use, operand(value)) for use in syntax.uses[variable])


def assignments_inlined(syntax: Syntax) -> Iterator[Change]:
    """Puts an assigned value into the variable's later uses in the block, up to its next write.

    `x = f(); v[x] = 1;` becomes `v[f()] = 1;`.
    """
    for _, node in syntax.nodes(NodeKind.BINARY):
        variable, block = uncast(node.children[0]).variable, node.parent
        if node.operator == "=" and variable and block and is_statement(node):
            later = (use for use in syntax.uses[variable] if span(node)[1] <= span(use)[0] < span(block)[1])
            reads = list(itertools.takewhile(lambda use: not syntax.may_write(use), later))
            if reads and all(map(is_written, reads)):
                yield syntax.removed(node), *(put(use, operand(node.children[1])) for use in reads)


def lists(syntax: Syntax) -> Iterator[Change]:
    """Shortens initialisers, and what `printf` prints.

    `{1, 2, 3}` becomes `{1}`, and `printf("x is %d", x)` becomes `printf("%d", x)`, then `printf("x")`.
    """
    roots = [*syntax.tree.declarations(NodeKind.VARIABLE), *(function.node for function in syntax.functions)]
    nodes = [node for root in roots for node in root.walk() if is_written(node)]
    for node in nodes:
        spans = list(dict.fromkeys(span(each) for each in node.children if is_written(each)))
        if node.kind == NodeKind.INITIALISERS and spans:
            yield (TextEdit(spans[0][0], spans[-1][1], "1"),)
            yield (TextEdit(spans[0][1], spans[-1][1]),)
            yield from ((list_removal(spans, index),) for index in range(len(spans)) if 1 < len(spans) <= _LONGEST_LIST)
    strings = [node for node in nodes if node.kind == NodeKind.STRING]
    for string in strings:
        conversions = re.findall(_CONVERSION, string.name.replace("%%", ""))
        calls = [call for _, call in syntax.tree.calls_of("printf") if len(call.arguments) == len(conversions) + 1]
        calls = [call for call in calls if string in call.walk()] or calls
        choices = [[], *([index] for index in range(len(conversions)))] if calls else []
        for kept in [*choices, list(range(len(conversions)))]:
            edits = [put(string, '"' + ("".join(conversions[index] for index in kept) or "x") + '"')]
            for call in calls:
                spans = [span(each) for each in call.arguments]
                edits += (list_removal(spans, index + 1) for index in range(len(conversions)) if index not in kept)
            yield tuple(edits)
