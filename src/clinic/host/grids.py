"""Works out which element the last work-item of a launch uses."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinic.guard.layout import Bound
from clinic.host.held import HeldCall
from clinic.kernel.model import Formula, Reach

Item = tuple[int, ...]  # its global ids

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda number, bits: number << bits % 64,
    ">>": operator.rshift,
}
_PLAIN = range(1 << 31)  # where all integer types agree


class Farthest(NamedTuple):
    elements: int  # one more than the index
    item: Item
    items: int  # up to that one
    is_told: bool  # an argument has set the bound, not the launch's size


class Grid:
    """A launch's ids, sizes and arguments. It serves after the call has gone."""

    def __init__(self, call: HeldCall) -> None:
        def padded(name: str, rest: int) -> Item:
            return (*(call.words(name) if name in call else ()), rest, rest, rest)[:3]

        is_task = "work_dim" not in call
        self.dimensions = 1 if is_task else call["work_dim"]
        self.starts = padded("global_work_offset", 0)
        self.sizes = padded("global_work_size", int(is_task or bool(call["global_work_size"])))
        self.group = padded("local_work_size", 1) if is_task or call["local_work_size"] else None
        self._values = [
            int.from_bytes(each.setter.content.to_bytes(8, "little")[: each.size], "little", signed=True)
            if each.how == Bound.BYTES
            else -1
            for each in (call.kernel.bindings if call.kernel else ())
        ]

    def _leaf(self, name: str, number: int, item: Item) -> int:
        if name == "argument":
            return self._values[number]
        if name.startswith("get_global"):
            return (item if name == "get_global_id" else self.sizes)[number]
        if not self.group or self.sizes[number] % self.group[number]:
            raise ArithmeticError
        side, place = self.group[number], item[number] - self.starts[number]
        known = {"get_local_id": place % side, "get_group_id": place // side, "get_local_size": side}
        return known.get(name, self.sizes[number] // side)

    def _value(self, formula: Formula, item: Item) -> int:
        """Raises `ArithmeticError` where the result is not known, or would depend on the types."""
        match formula:
            case (name, int(number)):
                value = self._leaf(name, number, item)
            case (sign, left, right):
                value = _OPERATORS[sign](self._value(left, item), self._value(right, item))
            case int(value):
                pass
        if value not in _PLAIN:
            raise ArithmeticError
        return value

    def _last_items(self, reach: Reach) -> Iterator[tuple[Item, bool]]:
        """Of the launch and of its first group, as far as the kernel's tests of its ids let them pass."""
        ends, is_told = [start + size for start, size in zip(self.starts, self.sizes, strict=True)], False
        for low, high in reach.bounds:
            for axis in (axis for axis in range(3) if low == ("get_global_id", axis)):
                bound = self._value(high, self.starts)
                is_told |= bound <= ends[axis] and not isinstance(high, int)
                ends[axis] = min(ends[axis], bound)
        for sides in filter(None, (self.sizes, self.group)):
            item = tuple(min(end, start + side) - 1 for end, start, side in zip(ends, self.starts, sides, strict=True))
            if all(map(operator.ge, item, self.starts)):
                yield item, is_told

    def _reached(self, reach: Reach) -> Iterator[Farthest]:
        try:
            for item, is_told in self._last_items(reach):
                if all(self._value(low, item) < self._value(high, item) for low, high in reach.bounds):
                    items = math.prod(each + 1 for each in item)
                    yield Farthest(self._value(reach.element, item) + 1, item[: self.dimensions], items, is_told)
        except (ArithmeticError, IndexError):  # another thread may have released the kernel, and its arguments with it
            return

    def farthest(self, reaches: Iterable[Reach]) -> Farthest | None:
        """None if no work-item is sure to use an element."""
        return max((each for reach in reaches for each in self._reached(reach)), default=None)
