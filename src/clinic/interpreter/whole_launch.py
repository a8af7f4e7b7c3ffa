"""Interprets all of a small launch, and gives every value that it stores. The reducer tests its candidates so."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from clinic.interpreter.code import Operation
from clinic.interpreter.compiler.functions import compile_kernel
from clinic.interpreter.datatypes import Unsupported, value_type
from clinic.interpreter.expectations import expectation_of, is_whole
from clinic.interpreter.interpret import WHOLE_LAUNCH_STEPS, Runs, kernel_for
from clinic.interpreter.launch import Run
from clinic.interpreter.machine import Deadline
from clinic.interpreter.model import Query
from clinic.interpreter.state import SEVERAL
from clinic.interpreter.values import LOCAL_SIZE_IS_OPEN, Stop, Unknown
from clinic.kernel.analysis.syntax import is_expression, span
from clinic.kernel.clang.tree import Node, Tree
from clinic.launch.model import Sizes
from clinic.launch.numbers import Number, Scalar
from clinic.reference.values import Lane

_TOO_LARGE = "the launch is too large to interpret"
_SAME_VALUE = "several work-items store the same value in one place"
_LOCAL_RACE = "several work-items store in one place of local memory, with no barrier between them"


class StoredValue(NamedTuple):
    storage: int
    offset: int
    scalar: Scalar
    allowed: Lane
    writer: Sizes | None  # the work-item's global id, in three dimensions; None if there are several


class SeenValue(NamedTuple):
    """The last value that an expression had in the chosen work-item, or else its first in any."""

    lanes: tuple[Number, ...]
    is_constant: bool  # it had no other value, in any work-item


class WholeLaunch(NamedTuple):
    """With a `problem`, nothing else is known."""

    problem: str = ""  # a clause that says why it could not be interpreted to its end
    doubts: tuple[str, ...] = ()  # a clause for each undefined behaviour, and each stored value that is not known
    stores: tuple[StoredValue, ...] = ()  # the last into each place
    accesses: tuple[tuple[int, int, int], ...] = ()  # the storage, the start and the end of each one through a pointer
    values: Mapping[tuple[int, int], SeenValue] = {}  # of the expressions with exact values, by their spans
    has_non_finite: bool = False  # some expression is infinite or NaN
    steps: int = 0
    seconds: float = 0.0  # of CPU time


class _Values:
    """Collects what each expression evaluates to."""

    def __init__(self, chosen: Sizes | None) -> None:
        self._chosen = chosen
        self.has_non_finite = False
        self.seen: dict[Operation, list[Any]] = {}  # its first value, and one that differs from that
        self.of_chosen: dict[Operation, Any] = {}

    def history_for(self, global_id: Sizes) -> deque[Any]:
        return _History(self, is_chosen=global_id == self._chosen)

    def _numeric(self) -> Iterator[tuple[Node, Operation, list[Any]]]:
        for operation, values in self.seen.items():
            node = operation.node
            is_number = is_expression(node) and (node.type.scalar.is_integer or node.type.scalar.is_float)
            if is_number and operation.types and operation.types[-1] == value_type(node.type):
                yield node, operation, values

    def by_span(self) -> dict[tuple[int, int], SeenValue]:
        """Of an implicit conversion and its operand, which have one span, the operand is given."""
        found: dict[tuple[int, int], SeenValue] = {}
        for node, operation, values in sorted(self._numeric(), key=lambda each: each[0].depth):
            lanes = _lanes(self.of_chosen.get(operation, values[0]))
            found.pop(span(node), None)
            if all(isinstance(each, int | float) for each in lanes):
                plain = tuple(each if isinstance(each, int) else float(each) for each in lanes)
                found[span(node)] = SeenValue(plain, len(values) == 1)
        return found


def _lanes(value: Any) -> tuple[Any, ...]:
    return value if type(value) is tuple else (value,)


class _History(deque[Any]):
    """Stands in for a work-item's history, and passes each result on to the `_Values`."""

    def __init__(self, values: _Values, *, is_chosen: bool) -> None:
        super().__init__()
        self._values, self._is_chosen = values, is_chosen

    def append(self, entry: tuple[Operation, Any]) -> None:
        operation, registers = entry
        if not operation.types:
            return
        values, result = self._values, registers[-1] if operation.sources else registers
        if len(seen := values.seen.setdefault(operation, [result])) == 1 and result not in seen:
            seen.append(result)
        if self._is_chosen:
            values.of_chosen[operation] = result
        if type(result) is not int and any(isinstance(e, float) and not math.isfinite(e) for e in _lanes(result)):
            values.has_non_finite = True


def _stores(run: Run) -> Iterator[StoredValue]:
    for index, memory in enumerate(run.storages):
        for offset, cell in sorted(memory.cells.items()):
            assert cell.stamp
            ids, item = run.done.get(cell.stamp.group, []), cell.stamp.item
            allowed = expectation_of(cell.value, offset, cell.scalar).allowed
            yield StoredValue(index, offset, cell.scalar, allowed, ids[item] if 0 <= item < len(ids) else None)


def _doubts_about(run: Run) -> Iterator[str]:
    yield from run.undefined.values()
    yield from [_LOCAL_RACE] if run.has_local_race else ()
    for cell in (cell for memory in run.storages for cell in memory.cells.values()):
        if isinstance(cell.value, Unknown) and cell.value.kind != "allowed":
            yield cell.value.reason
        elif cell.stamp and cell.stamp.item == SEVERAL and not cell.atomic:
            yield _SAME_VALUE


def interpret_whole(tree: Tree, query: Query, chosen: Sizes | None = None) -> WholeLaunch:
    """Takes the tree of an `Expansion.unit`. `query.seconds` limits the CPU time, and `chosen` is a global id."""
    started, values = time.process_time(), _Values(chosen)
    deadline = Deadline(math.inf, started + query.seconds)
    try:
        kernel = kernel_for(tree, query)
        program = compile_kernel(kernel, query.conditions)
        run = Runs(kernel, program, query, deadline, values.history_for).whole(WHOLE_LAUNCH_STEPS)
    except Unsupported as error:
        return WholeLaunch(f"Clinic cannot interpret {error}")
    except Stop as stop:
        return WholeLaunch(stop.cause.reason)
    if not run:
        return WholeLaunch(_TOO_LARGE)
    if run.barriers - {None}:
        return WholeLaunch(LOCAL_SIZE_IS_OPEN)
    if spoiled := next((each.spoiled for each in run.storages if each.spoiled), None):
        return WholeLaunch(spoiled.reason)
    if not is_whole(run):
        return WholeLaunch(next(iter(run.stopped.values())).cause.reason)
    accesses = {
        (index, offset, offset + access.size)
        for index, memory in enumerate(run.storages)
        for offset, access, *_ in (*memory.reads, *memory.writes)
    }
    return WholeLaunch(
        "",
        tuple(dict.fromkeys(_doubts_about(run))),
        tuple(_stores(run)),
        tuple(sorted(accesses)),
        values.by_span(),
        values.has_non_finite,
        run.steps,
        time.process_time() - started,
    )
