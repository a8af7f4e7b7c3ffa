"""Indices as formulas of a launch's ids, sizes and arguments, so that the host can work out how far it reaches."""

import re

from clinic.kernel.model import Formula, Reach
from clinic.kernel.starts import index_at, needs
from clinic.kernel.tree import Function, K, Node

_OPERATORS = ("+", "-", "*", "/", "%", "<<", ">>")
_LAUNCH = re.compile(r"get_(global|local|group)_id|get_(global|local)_size|get_num_groups")
_DEEPEST = 8
_WORD = 4  # bytes; a narrower number may wrap


def _applied(operator: str, left: Formula | None, right: Formula | None) -> Formula | None:
    return None if left is None or right is None else (operator, left, right)


def _formula(kernel: Function, expression: Node, depth: int = 0) -> Formula | None:
    node = expression.bare
    variable, callee = node.variable, kernel.calls.get(node)
    if not node.type.is_integer or depth > _DEEPEST or (variable and variable in kernel.assignments):
        return None
    if variable in kernel.parameters:
        return "argument", kernel.parameters.index(variable)
    if (value := node.constant) is not None:
        return value
    if node.type.size < _WORD:
        return None
    if node.kind == K.CAST or (variable and variable.initialiser):
        return _formula(kernel, (variable and variable.initialiser) or node.children[-1], depth + 1)
    if isinstance(callee, str) and _LAUNCH.fullmatch(callee):
        dimension = node.arguments[0].constant
        return (callee, dimension) if dimension is not None and 0 <= dimension < 3 else None
    if node.kind == K.BINARY and node.operator in _OPERATORS:
        return _applied(node.operator, *(_formula(kernel, each, depth + 1) for each in node.children))
    if callee in ("mul24", "mad24"):
        left, right, *more = (_formula(kernel, each, depth + 1) for each in node.arguments)
        return _applied("+", _applied("*", left, right), *more or [0])
    return None


def _last_element(kernel: Function, name: Node) -> Formula | None:
    if index := index_at(name):
        return _formula(kernel, index)
    call = name.user
    callee = kernel.calls.get(call) if call else None
    found = re.fullmatch(r"v(?:load|store)(\d+)", callee) if isinstance(callee, str) else None
    if not call or not found:
        return None
    lanes = int(found[1])
    return _applied("+", _applied("*", _formula(kernel, call.arguments[-2]), lanes), lanes - 1)


def reach(kernel: Function, name: Node, *, is_read: bool) -> Reach | None:
    """For one use of a pointer's name, if nothing but such formulas decides whether a work-item gets there."""
    index, bounds = _last_element(kernel, name), []
    if index is None:
        return None
    for pair in needs(kernel, name):
        low, high = (_formula(kernel, each) for each in pair) if pair else (None, None)
        if low is None or high is None:
            return None
        bounds.append((low, high))
    return Reach(index, tuple(bounds), is_read)
