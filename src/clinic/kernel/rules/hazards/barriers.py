"""The hazards of loads, branches and loops beside barriers, where PoCL splits a kernel into loops over work-items."""

from collections.abc import Iterator

from clinic.kernel.analysis.integers.expressions import Conversion, VariableRead, definition_of, lower
from clinic.kernel.analysis.nan_tests import are_alike
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts
from clinic.kernel.rules.hazards.flow import (
    BARRIERS,
    Flow,
    flows_with_barriers,
    is_dereference,
    is_float_product,
    is_inside,
    iterations_of,
    loops_around,
    number_of,
    origin_of,
    returned_by,
    root_of,
    runs_once,
    variables_in,
    varies,
)
from clinic.kernel.rules.hazards.table import hazard

_REPEATABLE_CALLS = ("get_global_id", "get_global_size", "get_group_id", "get_local_id", "get_local_size")
_LOCAL_FENCE, _GLOBAL_FENCE = 1, 2
_LONGEST_CHAIN = 4  # of variables that are computed from each other; PoCL repeats only a few operations


def _buffer_behind(root: Node | None) -> Node | None:
    """Returns the array or the parameter that a variable leads into, past pointers that have one value."""
    for _ in range(_LONGEST_CHAIN):
        if not root or not root.type.is_pointer or not (value := definition_of(root).sole_value):
            break
        root = root_of(value)
    return root


def _is_shared_load(node: Node) -> bool:
    return is_dereference(node) and node.type.space in ("local", "global") and not node.type.is_array


def _repeatable_load(function: Function, value: Node) -> tuple[Node, Node | None] | None:
    """Returns the load and its buffer, if a value is plain arithmetic on one load whose address varies."""
    loads = []
    for node in value.walk():
        callee = function.calls.get(node)
        if isinstance(callee, Function):
            results = [each.bare for each in returned_by(callee)]
            root = root_of(results[0]) if len(results) == 1 and _is_shared_load(results[0]) else None
            if root not in callee.parameters:
                return None
            loads.append((node, _buffer_behind(root_of(node.arguments[callee.parameters.index(root)]))))
        elif node.kind == NodeKind.CONDITIONAL or node.is_assignment or callee not in (None, *_REPEATABLE_CALLS):
            return None
        elif _is_shared_load(node):
            if "volatile" in node.type.canonical or (node.parent and node.parent.operator == "&"):
                return None
            loads.append((node, _buffer_behind(root_of(node))))
    return loads[0] if len(loads) == 1 and varies(loads[0][0]) else None


def _is_passed_to_call(use: Node) -> bool:
    """A product that is added to something becomes a call too, by contraction."""
    user = use.user
    if not user or user.kind == NodeKind.CALL or not use.type.scalar.is_float:
        return bool(user and user.kind == NodeKind.CALL)
    sum_ = user.user if user.operator == "*" else user
    is_sum = sum_ and sum_.operator in ("+", "-", "+=", "-=")
    return bool(sum_ and is_sum and any(is_float_product(each.bare) for each in sum_.children))


def _repeated_uses(flow: Flow, variable: Node, value: Node, depth: int = 0) -> Iterator[Node]:
    """Yields the uses at which PoCL computes a variable's value again, also through variables that are made of it."""
    uses = flow.uses_of(variable, value)
    stores = [each for each in uses if each.user and each.user.operator == "=" and _may_change_memory(each.user)]
    if len(stores) > 1 or any(map(loops_around, stores)) or any(map(_is_passed_to_call, uses)):
        return
    yield from uses
    for other, computed in flow.definitions() if depth < _LONGEST_CHAIN else ():
        is_derived = any(is_inside(each, computed) for each in uses) and not loops_around(computed)
        if is_derived and not any(each.kind in (NodeKind.CALL, NodeKind.CONDITIONAL) for each in computed.walk()):
            yield from _repeated_uses(flow, other, computed, depth + 1)


def _may_change_memory(write: Node) -> bool:
    """An assignment to a pointer itself does not."""
    return not write.is_assignment or write.children[0].type.space != "private"


def _overwrites(flow: Flow, write: Node, load: Node, use: Node) -> bool:
    """Whether a write to the load's buffer may reach its element before the use, in this or another work-item."""
    if not write.is_assignment or are_alike(write.children[0], load):
        return flow.is_between(load, write, use)
    fence = _GLOBAL_FENCE if write.children[0].type.space == "global" else _LOCAL_FENCE
    flags = [
        each.arguments[0].constant if each.name in BARRIERS else None
        for each in flow.barriers
        if flow.is_between(load, each, write)
    ]
    return any(each is None or each & fence for each in flags) and not flow.has_barrier_between(use, write)


@hazard
def load_kept_across_barrier(tree: Tree) -> Iterator[Node]:
    for flow in (each for each in flows_with_barriers(tree) if each.function.is_kernel):
        for variable, value in flow.definitions():
            if loops_around(value) or not (found := _repeatable_load(flow.function, value)):
                continue
            load, buffer = found
            roots = [root for root in flow.writes if root and buffer and _buffer_behind(root) is buffer]
            writes = [each for root in roots for each in flow.writes[root] if _may_change_memory(each)]
            uses = (each for each in _repeated_uses(flow, variable, value) if flow.has_barrier_between(value, each))
            if writes and any(_overwrites(flow, write, load, use) for use in uses for write in writes):
                yield load


def _last_statement(node: Node) -> Node:
    while node.kind in (NodeKind.COMPOUND, NodeKind.CASE, NodeKind.DEFAULT) and node.children:
        node = node.children[-1]
    return node


def _ends_of_arms(function: Function) -> Iterator[tuple[Node, Node]]:
    """Yields the first and the last statement of each arm of an `if` with an `else` and each `case` with a `break`."""
    for branch in function.index[NodeKind.IF]:
        if len(branch.children) == 3 and branch.children[0].constant is None:
            yield from ((arm, _last_statement(arm)) for arm in branch.children[1:])
    for jump in function.index[NodeKind.BREAK]:
        scope = next(each for each in jump.ancestors() if each.kind in (NodeKind.SWITCH, *LOOPS))
        siblings = jump.parent.children if jump.parent and jump.parent.kind == NodeKind.COMPOUND else [jump]
        if scope.kind == NodeKind.SWITCH and scope.children[0].constant is None and siblings[0] is not jump:
            before = siblings[: siblings.index(jump)]
            labels = [each for each in before if each.kind in (NodeKind.CASE, NodeKind.DEFAULT)]
            yield labels[-1] if labels else before[0], _last_statement(before[-1])


@hazard
def branch_after_conditional_barrier(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        for first, last in _ends_of_arms(flow.function):
            has_barrier = any(flow.start(first) <= flow.start(each) < flow.start(last) for each in flow.barriers)
            if last.kind == NodeKind.IF and has_barrier and not flow.barriers_in(last) and varies(last.children[0]):
                yield last.children[0]


def _branch_within(node: Node, loop: Node) -> Node | None:
    """Returns the outermost `if` in a loop that decides whether a node runs."""
    branches = (each for each in node.ancestors() if each.kind == NodeKind.IF and is_inside(each, loop))
    deciding = [each for each in branches if not is_inside(node, each.children[0])]
    return next((each for each in reversed(deciding) if each.children[0].constant is None), None)


@hazard
def global_id_beside_conditional_barrier(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        calls = flow.function.calls
        ids = [variable for variable, value in flow.definitions() if calls.get(origin_of(value)) == "get_global_id"]
        for loop in dict.fromkeys(loop for each in flow.barriers for loop in loops_around(each)[:1]):
            branches = {_branch_within(each, loop) for each in flow.barriers_in(loop)}
            if not any(branches) or flow.start(flow.barriers[0]) > flow.start(loop):
                continue
            uses = (use for each in ids if not is_inside(each, loop) for use in flow.reads[each])
            outside = (each for each in uses if is_inside(each, loop) and _branch_within(each, loop) not in branches)
            if use := next(outside, None):
                yield use


def _has_local_size(function: Function, node: Node) -> bool:
    """Whether an expression is computed from `get_local_size`, with no conversion to a narrower type."""
    expression = lower(node)
    if isinstance(expression, VariableRead):
        value = None if expression.definition.changes else expression.definition.initialiser
        return bool(value and not is_inside(node, value) and _has_local_size(function, value))
    if isinstance(expression, Conversion) and expression.type.size < expression.operands[0].type.size:
        return False
    is_size = function.calls.get(expression.node) == "get_local_size"
    return is_size or any(_has_local_size(function, each) for each in expression.node.children)


def _doubles(change: Node, counter: Node) -> bool:
    """Whether it is `n *= 2`, `n <<= 1` or `n += n`, or the same with `=`."""
    operation = change.children[1].bare if change.operator == "=" else change
    others = [number_of(each) for each in operation.children if each.bare.variable is not counter]
    operator = operation.operator.removesuffix("=")
    return len(operation.children) == 2 and (operator, others) in (("*", [2]), ("<<", [1]), ("+", []))


@hazard
def interleaved_reduction(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        for loop in dict.fromkeys(loop for each in flow.barriers for loop in loops_around(each)[:1]):
            condition = loop_parts(loop).condition
            if not condition or not _has_local_size(flow.function, condition):
                continue
            starting = {variable for variable, value in flow.definitions() if value.constant == 1}
            changes = ((each, change) for each in variables_in(condition) & starting for change in flow.writes[each])
            counters = {each for each, change in changes if is_inside(change, loop) and _doubles(change, each)}
            tests = (each.children[0] for each in flow.function.index[NodeKind.IF] if is_inside(each, loop))
            masks = (origin_of(node) if node.variable else node for each in tests for node in each.walk())
            if any(each.operator in ("%", "&") and counters & variables_in(each) and varies(each) for each in masks):
                yield condition


def _filled_arrays(flow: Flow, loop: Node) -> Iterator[Node]:
    """Yields the private arrays in which a loop stores values that differ between work-items."""
    for array, writes in list(flow.writes.items()):
        if array and array.type.is_array and array.type.space == "private" and not is_inside(array, loop):
            stores = (each for each in writes if each.operator == "=" and loops_around(each)[:1] == [loop])
            yield from (array for each in stores if varies(each.children[1]))


@hazard
def two_pass_loop_before_barrier(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        inner = (each for kind in LOOPS for each in flow.function.index[kind] if not runs_once(each))
        for loop in dict.fromkeys(
            outer for each in inner if not iterations_of(each) for outer in loops_around(each)[:1]
        ):
            is_hinted = loop.parent and loop.parent.kind == NodeKind.ATTRIBUTED
            barrier = next((each for each in flow.barriers if flow.start(each) > flow.start(loop)), None)
            if barrier and not is_hinted and iterations_of(loop) == 2:
                reads = (each for array in list(_filled_arrays(flow, loop)) for each in flow.reads[array])
                if any(flow.is_between(loop, each, barrier) for each in reads):
                    yield from filter(None, [loop_parts(loop).condition])
