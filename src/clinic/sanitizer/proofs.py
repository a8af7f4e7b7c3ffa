"""Proves indices to be in range, by intervals, so that their checks can be left out."""

import itertools
import operator
from collections.abc import Iterator

from clinic.kernel.tree import Function, K, Node, loop_parts
from clinic.kernel.types import Type
from clinic.sanitizer.lvalues import is_array_object, step, stripped, subscripted

Interval = tuple[int, int]
_MONOTONE = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ON_NATURALS = {"/": operator.floordiv, ">>": operator.rshift, "<<": operator.lshift}
_DEEPEST = 24


def _range(type_: Type) -> Interval:
    bits = 8 * (type_.size or 8)
    is_unsigned = type_.base.startswith(("u", "size_t")) or type_.is_bool
    return (0, (1 << bits) - 1) if is_unsigned else (-1 << bits - 1, (1 << bits - 1) - 1)


def _conjuncts(condition: Node) -> Iterator[Node]:
    node = stripped(condition)
    if node.operator == "&&":
        yield from itertools.chain(*map(_conjuncts, node.children))
    else:
        yield node


class Proofs:
    def __init__(self, functions: list[Function], group: tuple[int, ...] | None) -> None:
        self._functions = {function.node: function for function in functions}
        self._kernel = functions[0]
        self._group = self._kernel.required_group or group
        self._known: dict[Node, tuple[Interval, bool]] = {}
        self._has_asked = False
        self.needs_group = False

    def is_inside(self, lvalue: Node) -> bool:
        """Whether it is a part of a variable, with every index in range."""
        node, self._has_asked = stripped(lvalue), False
        while found := step(node):
            base = stripped(found[0])
            if found[1] and (node.kind != K.SUBSCRIPT or not is_array_object(base)):
                return False
            if found[1]:
                low, high = self.interval(subscripted(node)[1])
                if low < 0 or high >= base.type.length:
                    return False
            node = base
        self.needs_group |= self._has_asked and not self._kernel.required_group
        return True

    def interval(self, node: Node, depth: int = 0) -> Interval:
        """The type's whole range, if nothing is known or the value may wrap round."""
        if node not in self._known:
            whole, had_asked = _range(node.type), self._has_asked
            self._has_asked = False
            found = self._interval(node, depth + 1) if node.type.is_integer and depth < _DEEPEST else None
            self._known[node] = (
                found if found and whole[0] <= found[0] and found[1] <= whole[1] else whole,
                self._has_asked,
            )
            self._has_asked = had_asked
        self._has_asked |= self._known[node][1]
        return self._known[node][0]

    def _interval(self, node: Node, depth: int) -> Interval | None:
        if (value := node.constant) is not None:
            return value, value
        if node.variable:
            return self._of_variable(node, node.variable, depth)
        if node.kind in (K.IMPLICIT, K.PARENTHESES, K.CAST) and node.children[-1].type.is_integer:
            return self.interval(node.children[-1], depth)
        if node.kind == K.CALL and isinstance(name := node.tree.callee(node), str):
            return self._of_call(name, node.arguments, depth)
        if node.kind != K.BINARY or not all(each.type.is_integer for each in node.children):
            return None
        (a, b), (c, d) = (self.interval(each, depth) for each in node.children)
        apply = _MONOTONE.get(node.operator)
        if a >= 0 and (c > 0 if node.operator == "/" else c >= 0 and d < 32):
            apply = apply or _ON_NATURALS.get(node.operator)
        if apply:
            corners = [apply(x, y) for x in (a, b) for y in (c, d)]
            return min(corners), max(corners)
        if node.operator == "%" and a >= 0 and c > 0:
            return 0, min(b, d - 1)
        if node.operator == "&" and (highs := [high for low, high in ((a, b), (c, d)) if low >= 0]):
            return 0, min(highs)
        return None

    def _of_call(self, name: str, arguments: list[Node], depth: int) -> Interval | None:
        if name in ("get_local_id", "get_local_size") and self._group and arguments[0].constant in range(3):
            self._has_asked, size = True, (*self._group, 1, 1)[arguments[0].constant or 0]
            return (0, size - 1) if name == "get_local_id" else (1, size)
        if name in ("min", "max", "clamp"):
            lows, highs = zip(*(self.interval(each, depth) for each in arguments), strict=True)
            if name == "clamp":
                return (lows[1], highs[2]) if highs[1] <= lows[2] else None
            return (min(lows), min(highs)) if name == "min" else (max(lows), max(highs))
        return None

    def _of_variable(self, use: Node, variable: Node, depth: int) -> Interval | None:
        *_, top = variable, *variable.ancestors()
        function = self._functions.get(top)
        if not function or variable.type.space != "private":
            return None
        changes, first = function.assignments.get(variable, []), variable.initialiser
        if variable.kind == K.PARAMETER and function is not self._kernel and not changes:
            position = function.parameters.index(variable)
            calls = (c for f in self._functions.values() for c, callee in f.calls.items() if callee is function)
            lows, highs = zip(*(self.interval(call.arguments[position], depth) for call in calls), strict=True)
            low, high = min(lows), max(highs)
        elif not changes:
            low, high = self.interval(first, depth) if first else _range(variable.type)
        elif first and len(changes) == 1 and (counted := self._of_counter(use, variable, changes[0], first, depth)):
            low, high = counted
        else:
            return None
        for condition in self._guards(use):
            below, above = self._bounds(condition, variable, depth)
            low, high = max(low, below), min(high, above)
        return (low, high) if low <= high else None

    def _of_counter(self, use: Node, variable: Node, change: Node, first: Node, depth: int) -> Interval | None:
        """In the body of the loop that declares it and steps it one way. `_guards` gives the other end."""
        loop = variable.parent.parent if variable.parent else None
        if not loop or loop.kind != K.FOR:
            return None
        _, condition, stepping, body = loop_parts(loop)
        if not condition or stepping is not change or body not in use.ancestors():
            return None
        (low, high), (least, most) = self.interval(first, depth), _range(variable.type)
        by = self.interval(change.children[1], depth) if change.children[1:] else (1, 1)
        below, above = self._bounds(stripped(condition), variable, depth)
        if change.operator in ("++", "+=") and by[0] >= 0 and above + by[1] <= most:
            return low, most
        if change.operator in ("--", "-=") and by[0] >= 0 and below - by[1] >= least:
            return least, high
        return (0, high) if change.operator in (">>=", "/=") and low >= 0 and by[0] > 0 else None

    @staticmethod
    def _guards(use: Node) -> Iterator[Node]:
        for below, above in itertools.pairwise([use, *use.ancestors()]):
            if above.kind == K.IF and below is above.children[1]:
                yield from _conjuncts(above.children[0])
            elif above.kind == K.FOR and below is above.children[-1] and (condition := loop_parts(above)[1]):
                yield from _conjuncts(condition)

    def _bounds(self, condition: Node, variable: Node, depth: int) -> Interval:
        least, most = _range(variable.type)
        if condition.operator not in ("<", "<=", ">", ">=") or stripped(condition.children[0]).variable is not variable:
            return least, most
        compared = condition.children[0].type
        if not compared.is_integer:
            return least, most
        low, high = self.interval(condition.children[1], depth)
        if condition.operator[0] == "<":
            return least, min(most, high - (condition.operator == "<"))
        is_faithful = _range(compared)[0] <= least  # a negative one is large once it is made unsigned
        return (max(least, low + (condition.operator == ">")) if is_faithful else least), most
