"""Which elements of a buffer a launch is sure to reach. Each function gets one use of the parameter's name."""

from collections.abc import Iterable, Iterator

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


def _comparisons(condition: Node, *, truth: bool) -> Iterator[tuple[Node, Node] | None]:
    """For a test to come out so, the first of each pair must be below the second. None for any other need."""
    test = condition.bare
    if test.operator == ("&&" if truth else "||"):
        for each in test.children:
            yield from _comparisons(each, truth=truth)
    elif test.operator in (("<", ">") if truth else (">=", "<=")):
        left, right = test.children
        yield (left, right) if test.operator in ("<", ">=") else (right, left)
    else:
        yield None


def _branches(node: Node) -> Iterator[tuple[Node, Node]]:
    """Each branch above a node, with its child that leads there."""
    below = node
    for above in node.ancestors():
        if above.kind in _BRANCHES or above.operator in ("&&", "||"):
            yield above, below
        below = above


def needs(function: Function, node: Node) -> Iterator[tuple[Node, Node] | None]:
    """The comparisons that let a work-item reach a node."""

    def of(branch: Node, arm: Node, *, truth: bool) -> Iterable[tuple[Node, Node] | None]:
        is_plain = branch.kind == K.IF and arm is branch.children[1]
        return _comparisons(branch.children[0], truth=truth) if is_plain else [None]

    for branch, arm in _branches(node):
        yield from of(branch, arm, truth=True)
    for jump in (each for kind in _JUMPS for each in function.index[kind]):
        if jump.extent.file != node.extent.file or jump.extent.start <= node.extent.start:
            outermost = list(_branches(jump))[-1:]
            yield from of(*outermost[0], truth=False) if outermost else [None]


def _parameter(function: Function, expression: Node) -> Node | None:
    variable = _value(function, expression).variable
    return variable if variable in function.parameters and variable not in function.assignments else None


def index_at(name: Node) -> Node | None:
    user = name.user
    return user.children[1] if user and user.kind == K.SUBSCRIPT and user.children[0].bare is name else None


def is_for_start(function: Function, name: Node) -> bool:
    """Whether the first work-item uses all of element 0 here. A bound that the host passes is taken to be above 0."""

    def holds(low: Node, high: Node) -> bool:
        is_bound = _parameter(function, high) or (high.constant or 0) > 0
        return bool(is_bound) and _value(function, low).kind != K.INTEGER and _is_zero(function, low)

    index, element = index_at(name), name.user
    if not index or not element or not _is_zero(function, index) or element.type.is_record or element.type.is_array:
        return False
    user = element.user
    is_part = any(each.is_swizzle for each in element.ancestors() if each.children[0].bare is element)
    if not user or is_part or user.operator == "&" or (user.kind == K.SUBSCRIPT and element.type.is_vector):
        return False
    return all(pair and holds(*pair) for pair in needs(function, name))
