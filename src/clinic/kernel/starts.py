"""Which elements of a buffer a launch is sure to reach. Each function gets one use of the parameter's name."""

from collections.abc import Iterator

from clinic.kernel.tree import Function, K, Node

_BRANCHES = (K.IF, K.CONDITIONAL, K.SWITCH, K.WHILE, K.FOR, K.DO, K.BLOCK, K.SIZEOF)
_JUMPS = (K.RETURN, K.GOTO)
_DEEPEST = 6


def _value(function: Function, expression: Node) -> Node:
    """Past casts, and variables that are given only one value."""
    node = expression.bare
    for _ in range(_DEEPEST):
        value = function.sole_value(node.variable) if node.variable else None
        inner = node.children[-1] if node.kind == K.CAST and node.type.is_integer else value
        if not inner:
            break
        node = inner.bare
    return node


def _is_zero(function: Function, expression: Node, depth: int = 0) -> bool:
    """For the work-item whose global ids are all 0."""
    node = _value(function, expression)
    if node.kind == K.BINARY and node.operator in ("+", "*") and depth < _DEEPEST:
        sides = (_is_zero(function, child, depth + 1) for child in node.children)
        return all(sides) if node.operator == "+" else any(sides)
    return function.calls.get(node) == "get_global_id" or (node.kind == K.INTEGER and node.constant == 0)


def _holds(function: Function, condition: Node, *, truth: bool) -> bool:
    """Whether that work-item makes a test come out so. An upper bound that the host passes is taken to be above 0."""
    test = condition.bare
    if test.operator == ("&&" if truth else "||"):
        return all(_holds(function, each, truth=truth) for each in test.children)
    if test.operator not in ("<", ">", "<=", ">="):
        return False
    is_strict = len(test.operator) == 1
    low, high = test.children[:: 1 if test.operator.startswith("<") == truth else -1]
    bound = _value(function, high)
    is_bound = (bound.variable and bound.variable.kind == K.PARAMETER) or (bound.constant or 0) > 0
    return is_strict == truth and bool(is_bound) and _value(function, low).kind != K.INTEGER and _is_zero(function, low)


def _branches(node: Node) -> Iterator[tuple[Node, Node]]:
    """Each branch above a node, with its child that leads there."""
    below = node
    for above in node.ancestors():
        if above.kind in _BRANCHES or above.operator in ("&&", "||"):
            yield above, below
        below = above


def _earlier_jumps(function: Function, node: Node) -> list[Node]:
    jumps = [each for kind in _JUMPS for each in function.index[kind]]
    return [each for each in jumps if each.extent[1:] <= node.extent[1:] or each.extent.file != node.extent.file]


def _index(name: Node) -> Node | None:
    user = name.user
    return user.children[1] if user and user.kind == K.SUBSCRIPT and user.children[0].bare is name else None


def is_for_start(function: Function, name: Node) -> bool:
    """Whether the first work-item uses all of element 0 here, and not through an atomic function."""

    def is_taken(branch: Node, arm: Node, *, truth: bool) -> bool:
        return branch.kind == K.IF and arm is branch.children[1] and _holds(function, branch.children[0], truth=truth)

    index, element = _index(name), name.user
    if not index or not element or not _is_zero(function, index) or element.type.is_record or element.type.is_array:
        return False
    whole = element.parent
    if not whole or whole.is_swizzle or (element.user and element.user.operator == "&"):
        return False
    if element.user and element.user.kind == K.SUBSCRIPT and element.type.is_vector:
        return False
    if not all(is_taken(*each, truth=True) for each in _branches(name)):
        return False
    return all(any(is_taken(*each, truth=False) for each in _branches(jump)) for jump in _earlier_jumps(function, name))


def is_by_id(function: Function, name: Node) -> bool:
    index = _index(name)
    value = _value(function, index) if index else None
    return value is not None and function.calls.get(value) == "get_global_id" and value.arguments[0].constant == 0


def is_unguarded(function: Function, name: Node) -> bool:
    return not any(_branches(name)) and not _earlier_jumps(function, name)
