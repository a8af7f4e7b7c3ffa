"""Chooses values for a kernel's arguments under which the conditions above a place come out the right way.

It solves comparisons of an argument, a buffer's element or the global id with a constant. The result is only a guess:
a probe shows whether the place was reached.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from clinic.kernel.libclang import clang
from clinic.kernel.model import Shape
from clinic.kernel.syntax import JUMPS, is_statement
from clinic.kernel.tree import Function, K, Node, Tree, loop_parts
from clinic.targets.model import Launch

_DEEPEST = 8  # variables and calls that are followed
_MOST_WORK_ITEMS = 4096  # made-up buffers have room for that many
_STEPS = {"==": 0, "!=": 1, "<": -1, "<=": 0, ">": 1, ">=": 0}  # from a constant to a value that compares so with it
_NEGATED = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Slot(NamedTuple):
    """A scalar among a launch's arguments, or a global id."""

    parameter: int | None  # None for a global id
    element: int | None  # None for all of a buffer's elements; for a global id, its dimension
    offset: int = 0  # in the element


class Input(NamedTuple):
    slot: Slot
    value: float


def _call_chains(tree: Tree, function: Function) -> dict[Function, list[tuple[Function, Node]]]:
    """For each function that reaches this one, a shortest chain of calls, each with its caller."""
    chains: dict[Function, list[tuple[Function, Node]]] = {function: []}
    pending = [function]
    for callee in pending:  # the list grows meanwhile
        for caller, call in tree.callers(callee):
            if caller not in chains:
                chains[caller] = [(caller, call), *chains[callee]]
                pending.append(caller)
    return chains


def _leaves(statement: Node) -> bool:
    last = statement.children[-1] if statement.kind == K.COMPOUND and statement.children else statement
    return last.kind in JUMPS


def _conditions(place: Node) -> Iterator[tuple[Node, bool]]:
    """Each with the outcome that leads to the place. A `case` label stands for its own condition."""
    below = place
    for above in place.ancestors():
        index = above.children.index(below)
        if index and above.kind in (K.IF, K.CONDITIONAL):
            yield above.children[0], index == 1
        elif index and above.operator in ("&&", "||"):
            yield above.children[0], above.operator == "&&"
        elif above.kind in (K.FOR, K.WHILE) and is_statement(below) and (test := loop_parts(above)[1]):
            yield test, True
        elif above.kind == K.COMPOUND:
            labels = [each for each in above.children[: index + 1] if each.kind == K.CASE]
            yield from ((label, True) for label in labels[-1:])
            exits = (each for each in above.children[:index] if each.kind == K.IF and _leaves(each.children[1]))
            yield from ((each.children[0], False) for each in exits)
        below = above


class _Solver:
    def __init__(self, kernel: Function, functions: list[Function], calls: list[Node]) -> None:
        """`functions` are those of a chain of calls, from the kernel on."""
        self._kernel = kernel
        self._functions = functions
        self._given = {
            parameter: argument
            for callee, call in zip(functions[1:], calls, strict=True)
            for parameter, argument in zip(callee.parameters, call.arguments, strict=False)
        }
        self.values: dict[Slot, float] = {}

    def _origin(self, expression: Node) -> Node:
        """Past casts, the parameters of helpers, and variables that are given only one value."""
        node = expression.bare
        for _ in range(_DEEPEST):
            if node.kind == K.CAST:
                earlier: Node | None = node.children[-1]
            elif variable := node.variable:
                values = (function.sole_value(variable) for function in self._functions)
                earlier = self._given.get(variable) or next(filter(None, values), None)
            else:
                earlier = None
            if not earlier:
                break
            node = earlier.bare
        return node

    def _slot(self, expression: Node, depth: int = 0) -> Slot | None:
        node = self._origin(expression)
        if node.variable in self._kernel.parameters:
            return Slot(self._kernel.parameters.index(node.variable), 0)
        if node.kind == K.CALL and node.tree.callee(node) == "get_global_id":
            return Slot(None, node.arguments[0].constant or 0)
        is_reading = node.kind in (K.SUBSCRIPT, K.MEMBER) or node.operator in ("*", "%", "&")
        whole = self._slot(node.children[0], depth + 1) if is_reading and node.children and depth < _DEEPEST else None
        if whole and node.kind == K.SUBSCRIPT:
            return whole._replace(element=node.children[1].constant)
        if whole and node.kind == K.MEMBER:
            bits = clang.Cursor_getOffsetOfField(clang.getCursorReferenced(node.cursor))
            return whole._replace(offset=whole.offset + bits // 8)
        return whole

    def _number(self, expression: Node) -> float | None:
        node = self._origin(expression)
        if (constant := node.constant) is not None:
            return constant
        if node.kind == K.UNARY and node.operator == "-":
            return None if (inner := self._number(node.children[0])) is None else -inner
        if node.kind == K.FLOAT:
            with suppress(ValueError):
                return float(node.source.rstrip("fFhH"))
        slot = self._slot(node)
        return self.values.get(slot) if slot and slot.parameter is None else None

    def _compare(self, left: Node, operator: str, right: Node) -> None:
        for unknown, relation, known in ((left, operator, right), (right, _MIRRORED[operator], left)):
            slot, number = self._slot(unknown), self._number(known)
            if slot and number is not None:
                is_id_below = slot.parameter is None and relation in ("<", "<=", "!=")  # the first ids will do
                if not is_id_below:
                    self.values.setdefault(slot, number + _STEPS[relation])
                return

    def require(self, condition: Node, outcome: bool, depth: int = 0) -> None:
        """Of two demands on one slot, the first counts."""
        if condition.kind == K.CASE:
            switch = next(each for each in condition.ancestors() if each.kind == K.SWITCH)
            self._compare(switch.children[0], "==", condition.children[0])
            return
        test = self._origin(condition)
        if test.operator in ("!", "&&", "||") and depth < 4 * _DEEPEST:
            needs_all = test.operator == ("&&" if outcome else "||")
            for part in test.children if needs_all else test.children[:1]:
                self.require(part, outcome != (test.operator == "!"), depth + 1)
        elif test.operator in _STEPS:
            self._compare(test.children[0], test.operator if outcome else _NEGATED[test.operator], test.children[1])
        elif slot := self._slot(test):
            mask = self._number(test.children[-1]) if test.kind == K.BINARY and test.operator == "&" else None
            self.values.setdefault(slot, (mask or 1) if outcome else 0)


def inputs_that_reach(tree: Tree, function: Function, place: Node) -> dict[str, tuple[Input, ...]]:
    """For each kernel that reaches the function."""
    found = {}
    for kernel, chain in _call_chains(tree, function).items():
        if kernel.is_kernel:
            calls = [call for _, call in chain]
            solver = _Solver(kernel, [*(caller for caller, _ in chain), function], calls)
            conditions = [each for node in (place, *reversed(calls)) for each in _conditions(node)]
            for condition, outcome in conditions * 2:  # the second time, the global ids are known
                solver.require(condition, outcome)
            found[kernel.name] = tuple(Input(*each) for each in solver.values.items())
    return found


def with_inputs(shape: Shape, launch: Launch, inputs: tuple[Input, ...]) -> Launch:
    """A value that does not fit its slot is left out."""
    sizes, arguments = list(launch.global_size), list(launch.arguments)
    for (parameter, element, offset), value in sorted(inputs, key=lambda each: each.slot.element is not None):
        if parameter is None:
            if element is not None and 0 <= element < len(sizes) and 0 <= value < _MOST_WORK_ITEMS:
                group = launch.local_size[element]
                sizes[element] = max(sizes[element], (int(value) // group + 1) * group)
            continue
        layout, data = shape.parameters[parameter], bytearray(arguments[parameter].data)
        if layout.kind not in ("value", "buffer") or not (code := dict(layout.scalars).get(offset)):
            continue
        for index in range(len(data) // layout.size) if element is None else [element] * (element >= 0):
            with suppress(struct.error, OverflowError):
                struct.pack_into(f"={code}", data, index * layout.size + offset, value if code in "efd" else int(value))
        arguments[parameter] = arguments[parameter]._replace(data=bytes(data))
    global_size = tuple(sizes) if math.prod(sizes) <= _MOST_WORK_ITEMS else launch.global_size
    return launch._replace(global_size=global_size, arguments=tuple(arguments))
