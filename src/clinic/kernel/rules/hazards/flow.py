"""What the hazards ask about the values and the order of a function's statements.

The answers are estimates from the order of the text. They are good for matching a known construct, and prove nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache

from clinic.kernel.analysis.integers.expressions import (
    BuiltinCall,
    Evaluator,
    Expression,
    HelperCall,
    VariableRead,
    definition_of,
    lower,
)
from clinic.kernel.analysis.uniformity import OWN_RESULT
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts

BARRIERS = frozenset({"barrier", "work_group_barrier"})
IDS = frozenset({"get_local_id", "get_global_id"})
UNROLLED = 32  # compilers unroll a loop of up to about this many iterations


def root_of(node: Node) -> Node | None:
    """Returns the variable that an lvalue or an address starts from."""
    while node.children and node.kind not in (NodeKind.CALL, NodeKind.CONDITIONAL):
        if node.kind in (NodeKind.BINARY, NodeKind.SUBSCRIPT):
            node = next((each for each in node.children if each.type.is_pointer), node.children[0])
        else:
            node = node.children[-1] if node.kind == NodeKind.CAST else node.children[0]
    return node.variable


def variables_in(node: Node) -> set[Node]:
    return {variable for each in node.walk() if (variable := each.variable)}


def is_inside(node: Node, outer: Node) -> bool:
    return node is outer or outer in node.ancestors()


def loops_around(node: Node) -> list[Node]:
    """`do … while (0)`, as macros have it, is no loop."""
    return [each for each in node.ancestors() if each.kind in LOOPS and not runs_once(each)]


def runs_once(loop: Node) -> bool:
    return loop.kind == NodeKind.DO and loop.children[1].constant == 0


def is_dereference(node: Node) -> bool:
    """Whether it is `a[i]`, `*p` or `p->x`."""
    if node.kind in (NodeKind.SUBSCRIPT, NodeKind.MEMBER):
        return any(each.type.is_pointer for each in node.children)
    return node.kind == NodeKind.UNARY and node.operator == "*"


def is_float_product(node: Node) -> bool:
    return node.kind == NodeKind.BINARY and node.operator == "*" and node.type.scalar.is_float


def origin_of(node: Node) -> Node:
    """Returns the expression that a value comes from, past conversions and variables that have no other value."""
    return lower(node).origin.node


def number_of(node: Node) -> float | None:
    """Returns a constant's value, also through variables, and if it is widened to a vector."""
    origin = origin_of(node)
    return origin.float_constant if origin.type.is_float else origin.constant


def returned_by(function: Function) -> list[Node]:
    return [each.children[0] for each in function.index[NodeKind.RETURN] if each.children]


def iterations_of(loop: Node) -> int | None:
    """Returns how often a `for` loop with a counter, constant bounds and a constant step runs."""
    _, condition, step, _ = loop_parts(loop)
    if not condition or not step or not step.is_assignment or not (counter := step.children[0].bare.variable):
        return None
    test, definition = condition.bare, definition_of(counter)
    others = [each for each in definition.changes if each is not step]
    values = [each.children[1] for each in others if each.operator == "=" and each.parent is loop]
    first = values[0] if values else definition.initialiser if not others else None
    if not first or test.operator not in ("<", "<=", ">", ">=", "!="):
        return None
    bounds = [each for each in test.children if each.bare.variable is not counter]
    amount = number_of(step.children[1]) if step.operator in ("+=", "-=") else step.operator in ("++", "--")
    start, end = number_of(first), number_of(bounds[0]) if len(bounds) == 1 else None
    if start is None or end is None or not amount or not counter.type.is_integer:
        return None
    distance = (end - start if "+" in step.operator else start - end) + (test.operator in ("<=", ">="))
    return max(int(-(-distance // amount)), 0) if abs(distance) < 1 << 64 else None


class Flow:
    """The order of one function's nodes, with its barriers, reads and writes."""

    def __init__(self, function: Function) -> None:
        self.function = function

    @cached_property
    def _positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.function.node.walk())}

    def start(self, node: Node) -> int:
        return self._positions[node]

    def end(self, node: Node) -> int:
        while node.children:
            node = node.children[-1]
        return self._positions[node]

    def is_between(self, first: Node, node: Node, last: Node) -> bool:
        """Whether a node is complete after `first` is, and before `last` starts."""
        return self.end(first) < self.end(node) < self.start(last)

    @cached_property
    def barriers(self) -> list[Node]:
        """The calls of `barrier`, and of helpers that reach one."""
        calls = self.function.calls.items()
        return [call for call, callee in calls if BARRIERS & ({callee} if isinstance(callee, str) else callee.builtins)]

    def barriers_in(self, node: Node) -> list[Node]:
        return [each for each in self.barriers if self.start(node) <= self.start(each) <= self.end(node)]

    def has_barrier_between(self, first: Node, last: Node) -> bool:
        return any(self.is_between(first, each, last) for each in self.barriers)

    @cached_property
    def writes(self) -> dict[Node | None, list[Node]]:
        """For each variable, the assignments and calls that may change it, a part of it, or what it points to."""
        found = defaultdict(list)
        for change in self.function.changes:
            if change.is_assignment:
                found[root_of(change.children[0])].append(change)
        for call, callee in self.function.calls.items():
            for index, argument in enumerate(call.arguments):
                if argument.type.is_pointer and not argument.type.inner.is_const and _may_write(callee, index):
                    found[root_of(argument)].append(call)
        return found

    @cached_property
    def reads(self) -> dict[Node | None, list[Node]]:
        """For each variable, the uses of its name other than as the target of `=`."""
        found = defaultdict(list)
        for name in self.function.index[NodeKind.NAME]:
            user = name.user
            if not user or user.operator != "=" or user.children[0].bare is not name:
                found[name.variable].append(name)
        return found

    def definitions(self) -> Iterator[tuple[Node, Node]]:
        """Yields each private variable with each value that its initialiser or an `=` gives to the whole of it."""
        for variable in self.function.index[NodeKind.VARIABLE]:
            if variable.type.space == "private" and (value := variable.initialiser):
                yield variable, value
        for variable, changes in list(self.function.assignments.items()):
            if variable.type.space == "private":
                yield from ((variable, each.children[1]) for each in changes if each.operator == "=")

    def uses_of(self, variable: Node, value: Node) -> list[Node]:
        """Returns the reads that are sure to see one of the `definitions`: they follow it in its block."""
        block = next(each for each in value.ancestors() if each.kind in (NodeKind.COMPOUND, NodeKind.IF, *LOOPS))
        if block.kind != NodeKind.COMPOUND:
            return []
        later = (self.end(each) for each in self.writes[variable] if self.end(each) > self.end(value))
        last = min([self.end(block), *later])
        return [each for each in self.reads[variable] if self.end(value) < self.start(each) <= last]


def _may_write(callee: Function | str, index: int) -> bool:
    """Whether a call may store through one of its arguments. A helper that passes the pointer on counts."""
    if isinstance(callee, str) or index >= len(callee.parameters):
        return True
    targets = [each.children[0] for each in callee.changes if each.is_assignment]
    targets += (each for call in callee.calls for each in call.arguments if each.type.is_pointer)
    return callee.parameters[index] in map(root_of, targets)


class _Variation(Evaluator[bool]):
    """Says whether a value is computed from the work-item's id, by any of the assignments to its variables."""

    def __init__(self) -> None:
        super().__init__()
        self.flows: dict[Function, Flow] = {}
        self._variables: dict[Node, bool] = {}

    def _unknown(self, _expression: Expression) -> bool:
        return False

    def _compute(self, expression: Expression) -> bool:
        match expression:
            case BuiltinCall(name=name) if name in IDS or OWN_RESULT.fullmatch(name):
                return True
            case HelperCall(callee=callee) if IDS & callee.builtins:
                return True
            case VariableRead(definition=definition):
                if definition.declaration not in self._variables:
                    self._variables[definition.declaration] = False  # for a variable that depends on itself
                    self._variables[definition.declaration] = any(map(self.of, _values_of(definition.declaration)))
                return self._variables[definition.declaration]
        return expression.node.kind != NodeKind.SIZEOF and any(map(self.evaluate, expression.operands))


def _values_of(variable: Node) -> Iterator[Node]:
    definition = definition_of(variable)
    if not definition.function or not definition.is_private:
        return
    yield from filter(None, [definition.initialiser])
    yield from definition.arguments_in(variable.tree.functions)
    for write in definition.changes if variable.type.is_pointer else flow_of(definition.function).writes[variable]:
        yield from write.children[1:]


@lru_cache(maxsize=1)  # a worker analyses one tree at a time
def _variation(_tree: Tree) -> _Variation:
    return _Variation()


def varies(node: Node) -> bool:
    """Whether an expression's value is likely to differ between the work-items of a group."""
    return _variation(node.tree).of(node)


def flow_of(function: Function) -> Flow:
    return _variation(function.node.tree).flows.setdefault(function, Flow(function))


def flows_with_barriers(tree: Tree) -> list[Flow]:
    has_any = any(tree.calls_of("|".join(BARRIERS)))
    return [flow_of(each) for each in tree.functions if BARRIERS & each.builtins] if has_any else []
