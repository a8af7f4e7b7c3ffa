"""The hazard of a negated float that is needed on both sides of a barrier.

Intel's compiler keeps one copy of such a value for the whole work-group. Its optimiser makes the value cross the
barrier also where the source does not: it joins two equal negations, and moves one out of a loop.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clinic.kernel.analysis.nan_tests import are_alike
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree
from clinic.kernel.rules.hazards.flow import (
    Flow,
    flows_with_barriers,
    is_dereference,
    is_float_product,
    is_inside,
    loops_around,
    number_of,
    returned_by,
    root_of,
    variables_in,
    varies,
)
from clinic.kernel.rules.hazards.table import hazard

_NO_CONTRACTION = re.compile(rb"FP_CONTRACT\s+OFF")


class _Negation(NamedTuple):
    node: Node
    operand: Node


def _is_absorbed(node: Node) -> bool:
    """Whether the optimiser takes a sign into the operation that uses this value, as in `-a + b` or `-a * 3`."""
    user = node.user
    if not user or user.kind not in (NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT):
        return False
    has_constant = any(number_of(each) is not None for each in user.children)
    return user.operator in ("+", "-", "+=", "-=") or (user.operator in ("*", "/") and has_constant)


def _negated_by(node: Node, *, is_contracted: bool) -> Node | None:
    """Returns the operand whose sign an operator changes. Contraction makes `x - a * b` into `fma(-a, b, x)`."""
    if node.operator not in ("-", "-=", "*") or not node.type.scalar.is_float:
        return None
    left, right = node.children[0], node.children[-1]
    if node.kind == NodeKind.UNARY:
        return left if node.operator == "-" and not _is_absorbed(node) else None
    if node.operator == "*":
        factor = left if number_of(right) == -1 else right if number_of(left) == -1 else None
        return None if _is_absorbed(node) else factor
    if is_contracted and is_float_product(left.bare):
        return right
    return right.bare.children[0] if is_contracted and is_float_product(right.bare) else None


def _own_negations(function: Function) -> Iterator[_Negation]:
    is_contracted = not any(map(_NO_CONTRACTION.search, function.node.tree.texts))
    for kind in (NodeKind.UNARY, NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT):
        for node in function.index[kind]:
            operand = _negated_by(node, is_contracted=is_contracted)
            if operand and not is_float_product(operand.bare) and operand.bare.operator != "/":
                yield _Negation(node, operand)


def _negations(function: Function) -> Iterator[_Negation]:
    """Also yields each call of a helper that negates a parameter, with the argument."""
    yield from _own_negations(function)
    for callee in dict.fromkeys(each for each in function.calls.values() if isinstance(each, Function)):
        negated = {each.operand.bare.variable for each in _own_negations(callee)} - set(callee.assignments)
        for call in (call for call, other in function.calls.items() if other is callee):
            pairs = zip(callee.parameters, call.arguments, strict=False)
            yield from (_Negation(call, argument) for parameter, argument in pairs if parameter in negated)


def _varies_apart_from(node: Node, operand: Node) -> bool:
    if is_inside(operand, node):
        return node is not operand and any(_varies_apart_from(each, operand) for each in node.children)
    return varies(node)


def _is_kept(flow: Flow, negation: _Negation, variable: Node, value: Node) -> bool:
    """Whether a variable carries it past a barrier. Another operand that varies gives each work-item its own copy."""
    callee = flow.function.calls.get(negation.node)
    if isinstance(callee, Function):
        negated = [each.node for each in _own_negations(callee)]
        if not all(each.bare in negated for each in returned_by(callee)):
            return False
    uses = (each for each in flow.uses_of(variable, value) if flow.has_barrier_between(value, each))
    is_direct = value.bare is negation.node and negation.node.kind == NodeKind.UNARY
    is_needed = any(not (is_direct and _is_absorbed(each)) for each in uses)
    return is_needed and not _varies_apart_from(value, negation.operand)


def _is_unchanged(flow: Flow, operand: Node, start: int, end: int) -> bool:
    """Whether the compiler can tell that an operand keeps its value between two positions."""
    parts = list(operand.walk())
    if any(each.kind == NodeKind.CALL or (is_dereference(each) and each.type.space != "private") for each in parts):
        return False
    variables = variables_in(operand)
    changes = [write for each in variables for write in flow.writes[each]]
    changes += (each for each in variables if is_inside(each, flow.function.node))
    is_private = all(each.type.space in ("private", "constant") for each in variables)
    return is_private and not any(start <= flow.end(each) <= end for each in changes)


def _crossing(flow: Flow) -> Iterator[_Negation]:
    by_variable = defaultdict(list)
    holders = {value: variable for variable, value in flow.definitions()}
    for negation in sorted(_negations(flow.function), key=lambda each: flow.start(each.node)):
        node, operand = negation
        if not varies(operand):
            continue
        by_variable[root_of(operand)].append(negation)
        value = next((each for each in (node, *node.ancestors()) if each in holders), None)
        loops = (each for each in loops_around(node) if flow.barriers_in(each))
        is_hoisted = any(_is_unchanged(flow, operand, flow.start(each), flow.end(each)) for each in loops)
        if is_hoisted or (value and _is_kept(flow, negation, holders[value], value)):
            yield negation
    for negations in by_variable.values():
        for first, second in itertools.combinations(negations, 2):
            is_parted = flow.has_barrier_between(first.node, second.node)
            is_repeated = is_parted and are_alike(first.operand, second.operand)
            if is_repeated and _is_unchanged(flow, first.operand, flow.start(first.node), flow.start(second.node)):
                yield second


@hazard
def negation_across_barrier(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        first_of_variable: dict[Node, Node] = {}
        for node, operand in _crossing(flow):
            first_of_variable.setdefault(root_of(operand) or node, node)
        yield from first_of_variable.values()
