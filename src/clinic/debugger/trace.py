"""One window of a work-item's steps, with its state at each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from clinic.debugger.history import History
from clinic.debugger.model import Call, Frame, Named, Snapshot, Step
from clinic.debugger.values import Values
from clinic.valuelog.events import Event, Lane, Pointer, Source
from clinic.valuelog.launching import WorkItem
from clinic.valuelog.memory import Memory
from clinic.valuelog.sites import DataType, Leaf, SiteTable


class Moment(NamedTuple):
    """The time just before or after a step."""

    changes: int  # in the window's `History`
    accesses: int  # in `ItemTrace.accesses`
    position: int  # in the expansion's text


class Link(NamedTuple):
    """Ties a step to the log."""

    serial: int  # counts the steps of all windows that were read
    before: Moment
    after: Moment
    events: tuple[int, ...]  # the indices of those that the step stands for
    guard: int | None  # the serial of the innermost branch, round or call that the step is in


class Access(NamedTuple):
    """A load or a store of shared memory."""

    is_local: bool
    element: Named


@dataclass
class ItemTrace:
    item: WorkItem
    target: str
    window: int  # from 1
    windows: int
    is_after_gap: bool  # the window before it was not read, so some values and the numbers of some rounds are not known
    table: SiteTable
    values: Values
    history: History
    steps: list[Step] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)  # one for each step
    events: list[Event] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    declarations: dict[Source, int] = field(default_factory=dict)  # for a load of an initial value, the `declare` event

    def snapshot(self, index: int, *, is_after: bool = False) -> Snapshot:
        """Returns the state just before the step with this index, or just after it."""
        step, link = self.steps[index], self.links[index]
        moment = link.after if is_after or step.kind == "start" else link.before
        memory = self.history.at(moment.changes)
        calls = (*step.callers, Call(step.function, step.place, moment.position))
        frames = (Frame(each.function, each.place, tuple(self._variables(each, memory))) for each in reversed(calls))
        latest = {(is_local, each.name): each for is_local, each in self.accesses[: moment.accesses]}
        shared = (tuple(each for key, each in latest.items() if key[0] == is_local) for is_local in (False, True))
        return Snapshot(tuple(frames), *shared)

    def _variables(self, call: Call, memory: Memory) -> Iterator[Named]:
        function = next(each for each in self.table.functions if each.name == call.function)
        parameters, variables = dict(function.parameters), self.table.variables
        in_scope = [
            number
            for number, each in enumerate(variables)
            if each.space == "private" and each.scope.start <= call.position <= each.scope.end
        ]
        in_scope.sort(key=lambda number: variables[number].scope.start)
        for name, number in {variables[each].name: each for each in (*parameters, *in_scope)}.items():
            start, layout, type_ = (
                Pointer(memory.variables[number], 0),
                variables[number].layout,
                parameters.get(number),
            )
            if type_ and type_.kind in ("pointer", "handle"):
                yield Named(name, self.values.scalar(memory.read(start, type_)[0], None, layout.name))
            else:
                yield Named(name, self.values.of_layout(layout, partial(read_leaf, memory, start)))


def read_leaf(memory: Memory, start: Pointer, leaf: Leaf) -> Lane:
    return memory.read(start, DataType("number", "", 0, (leaf,)))[0]
