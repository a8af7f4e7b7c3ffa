"""The hazards of private and constant arrays, and of values that are passed to helpers or returned from them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from clinic.kernel.analysis.integers.expressions import (
    Evaluator,
    Expression,
    HelperCall,
    Ternary,
    VariableRead,
    definition_of,
)
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.hazards.flow import (
    UNROLLED,
    flow_of,
    is_dereference,
    is_inside,
    iterations_of,
    loops_around,
    number_of,
    returned_by,
    root_of,
    variables_in,
    varies,
)
from clinic.kernel.rules.hazards.table import hazard

_WIDEST_FAULTY_LANE = 4  # bytes; vectors of 3 `long` or `double` are returned correctly


def _is_plain_array(variable: Node) -> bool:
    """Whether it is a private array of scalars."""
    type_ = variable.type
    is_private = variable.kind == NodeKind.VARIABLE and type_.is_array and type_.space == "private"
    return is_private and (type_.inner.is_integer or type_.inner.is_float)


def _is_table(array: Node) -> bool:
    """Whether an array only ever holds constants, so that the compiler keeps it in constant memory."""
    function, values = definition_of(array).function, array.initialiser
    is_constant = values and all(number_of(each) is not None for each in values.children)
    return bool(is_constant and function and not flow_of(function).writes[array])


def _are_distinct(arrays: frozenset[Node]) -> bool:
    return len(arrays) > 1 and not all(map(_is_table, arrays))


class _Targets(NamedTuple):
    """The private arrays that a pointer may point into."""

    arrays: frozenset[Node] = frozenset()
    choice: Node | None = None  # a condition that chooses between them, and differs between work-items


def _joined(parts: list[_Targets], condition: Node | None = None) -> _Targets:
    arrays = frozenset().union(*(each.arrays for each in parts))
    is_choice = condition and len(arrays) > 1 and varies(condition)
    return _Targets(arrays, condition if is_choice else next((each.choice for each in parts if each.choice), None))


def _varying_condition(node: Node) -> Node | None:
    """Returns a condition around a statement that differs between work-items."""
    for outer in node.ancestors():
        is_branch = outer.kind in (NodeKind.IF, NodeKind.SWITCH)
        condition = outer.children[0] if is_branch else loop_parts(outer).condition if outer.kind in LOOPS else None
        if condition and varies(condition):
            return condition
    return None


class _PointsTo(Evaluator[_Targets]):
    """Follows a pointer through variables, `?:`, parameters and the results of helpers."""

    def _unknown(self, _expression: Expression) -> _Targets:
        return _Targets()

    def _alternatives(self, values: list[Node], scope: Node) -> _Targets:
        """A condition around the whole of `scope` is no choice between the values."""
        conditions = filter(None, map(_varying_condition, values))
        inner = (each for each in conditions if each.parent and not is_inside(scope, each.parent))
        return _joined([self.of(each) for each in values], next(inner, None))

    def _compute(self, expression: Expression) -> _Targets:
        if not expression.type.is_pointer and not expression.type.is_array:
            return _Targets()
        match expression:
            case VariableRead(definition=definition) if _is_plain_array(definition.declaration):
                return _Targets(frozenset({definition.declaration}))
            case VariableRead(definition=definition):
                values = [each.children[1] for each in definition.changes if each.operator == "="]
                own = self._alternatives([*filter(None, [definition.initialiser]), *values], definition.declaration)
                return _joined([own, *map(self.of, definition.arguments_in(expression.node.tree.functions))])
            case Ternary(operands=[condition, *arms]):
                return _joined([self.evaluate(each) for each in arms], condition.node)
            case HelperCall(callee=callee):
                return self._alternatives(returned_by(callee), callee.node)
        operand = expression.node.children[0].bare if expression.node.operator == "&" else expression.node
        return _joined([self.of(each) for each in operand.children])


def _has_variable_index(access: Node) -> bool:
    """An index that only the counters of short loops change is constant once those are unrolled."""
    short = [each for each in loops_around(access) if (iterations_of(each) or UNROLLED + 1) <= UNROLLED]
    steps = filter(None, (loop_parts(each).step for each in short))
    counters = {root_of(each) for each in steps}
    offsets = [each for each in access.children if each.type.is_integer]
    for pointer in (each.bare for each in access.children if each.bare.operator in ("+", "-")):
        offsets += (each for each in pointer.children if each.type.is_integer)
    return any(number_of(each) is None and not (set() < variables_in(each) <= counters) for each in offsets)


def _sole_access(arm: Node) -> tuple[Node, Node] | None:
    """If an arm only loads or only stores one element at a variable index, returns that array and the access."""
    while arm.kind == NodeKind.COMPOUND and len(arm.children) == 1:
        arm = arm.children[0]
    for side in arm.bare.children if arm.bare.operator == "=" else [arm]:
        access = side.bare
        if is_dereference(access) and (array := root_of(access)) and _is_plain_array(array):
            return (array, access) if _has_variable_index(access) else None
    return None


def _merged_accesses(function: Function) -> Iterator[Node]:
    """Yields the conditions of choices like `c ? a[i] : b[i]`, which the optimiser turns into `(c ? a : b)[i]`."""
    for branch in (*function.index[NodeKind.CONDITIONAL], *function.index[NodeKind.IF]):
        found = [each for each in map(_sole_access, branch.children[1:]) if each]
        if len(found) == 2 and _are_distinct(frozenset(array for array, _ in found)) and varies(branch.children[0]):
            (one, first), (other, second) = found
            are_stored = {bool(each.user and each.user.children[0].bare is each) for each in (first, second)}
            if one.type.inner.base == other.type.inner.base and len(are_stored) == 1:
                yield branch.children[0]


@hazard
def private_array_choice(tree: Tree) -> Iterator[Node]:
    arrays = {function: sum(map(_is_plain_array, function.index[NodeKind.VARIABLE])) for function in tree.functions}
    for function in (each for each, count in arrays.items() if count > 1):
        yield from _merged_accesses(function)
    points_to = _PointsTo()
    for function in tree.functions if sum(arrays.values()) > 1 and _has_pointer_choice(tree) else ():
        for access in filter(is_dereference, (*function.index[NodeKind.SUBSCRIPT], *function.index[NodeKind.UNARY])):
            if access.type.space in ("private", "generic"):
                targets = _joined([points_to.of(each) for each in access.children])
                if targets.choice and _are_distinct(targets.arrays) and _has_variable_index(access):
                    yield targets.choice


def _has_pointer_choice(tree: Tree) -> bool:
    """A quick test that spares most sources the analysis of their pointers."""
    nodes = [node for kind in (NodeKind.CONDITIONAL, NodeKind.CALL) for _, node in tree.all(kind)]
    nodes += (variable for function in tree.functions for variable in function.assignments)
    return any(each.type.is_pointer and each.type.inner_space in ("private", "generic") for each in nodes)


def _changes_own(function: Function, parameter: Node) -> bool:
    """Whether a function changes a struct that it is given, and not only what the struct points to."""
    for write in flow_of(function).writes[parameter]:
        targets = write.children[:1] if write.is_assignment else write.arguments
        spaces = (each.type.space if write.is_assignment else each.type.inner_space for each in targets)
        if any(each in ("private", "generic") for each in spaces):
            return True
    return False


@hazard
def changed_struct_parameter(tree: Tree) -> Iterator[Node]:
    for callee in tree.functions:
        structs = [index for index, each in enumerate(callee.parameters) if each.type.is_record]
        for caller, call in tree.callers(callee) if structs else ():
            flow = flow_of(caller)
            for index in structs:
                argument = call.arguments[index].bare
                if not (variable := root_of(argument)) or argument.type.space not in ("private", "generic"):
                    continue
                is_replaced = call.user and call.user.operator == "=" and root_of(call.user) is variable
                is_repeated = any(not is_inside(variable, each) for each in loops_around(call))
                is_read_later = any(flow.start(each) > flow.end(call) for each in flow.reads[variable])
                is_needed = not is_replaced and (is_repeated or is_read_later or variable.type.is_pointer)
                if call in flow.writes[variable] or (is_needed and _changes_own(callee, callee.parameters[index])):
                    yield argument


@hazard
def uninlined_three_vector(tree: Tree) -> Iterator[Node]:
    for function in tree.functions:
        results = [each.type for each in returned_by(function)]
        has_type = any(each.lanes == 3 and each.scalar.size <= _WIDEST_FAULTY_LANE for each in results)
        if has_type and "((noinline))" in function.node.heading:
            is_vectorised = not any(each.type.is_pointer for each in function.parameters)
            yield from (call for _, call in tree.callers(function) if is_vectorised and varies(call))


def _three_vectors_in(type_: Type) -> int:
    if type_.is_array:
        return type_.length * _three_vectors_in(type_.inner)
    if type_.is_record:
        return sum(_three_vectors_in(each.type) for each in type_.fields)
    return int(type_.is_vector and type_.length == 3)


def _is_read_at_run_time(use: Node) -> bool:
    """The optimiser reads an element with constant indices from the initialiser itself."""
    part = use
    while (
        (above := part.user) and above.kind in (NodeKind.SUBSCRIPT, NodeKind.MEMBER) and above.children[0].bare is part
    ):
        if above.kind == NodeKind.SUBSCRIPT and _has_variable_index(above):
            return True
        part = above
    return part.type.is_array and bool(above) and not (above and above.kind == NodeKind.SIZEOF)


@hazard
def table_of_three_vectors(tree: Tree) -> Iterator[Node]:
    variables = [*tree.declarations(NodeKind.VARIABLE), *(node for _, node in tree.all(NodeKind.VARIABLE))]
    for table in (each for each in variables if each.initialiser and _three_vectors_in(each.type) > 1):
        assert table.initialiser
        is_constant = not any(each.variable or each.kind == NodeKind.CALL for each in table.initialiser.walk())
        uses = (node for _, node in tree.all(NodeKind.NAME) if node.variable is table)
        if is_constant or table.type.space == "constant":
            yield from itertools.islice(filter(_is_read_at_run_time, uses), 1)
