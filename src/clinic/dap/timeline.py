"""One work-item's steps across all of its windows, and the position that the editor shows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from clinic.dap.breakpoints import Breakpoint
from clinic.dap.state import FrameState, WindowMemory
from clinic.dap.stops import Line, line_of, line_stops
from clinic.dap.syntax import ExpressionError
from clinic.debugger.model import Step
from clinic.debugger.session import DebugTarget
from clinic.debugger.trace import ItemTrace
from clinic.valuelog.launching import WorkItem

Motion = Literal["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue"]
_WINDOWS_IN_MEMORY = 2


class Paused(Exception):
    """The user has asked for a pause during a long move."""


class Position(NamedTuple):
    window: int  # from 1
    step: int  # an index into the window's steps


class Hit(NamedTuple):
    position: Position
    breakpoint: Breakpoint
    fault: str = ""  # why its condition has no value there


class Stop(NamedTuple):
    """The outcome of a move."""

    reason: Literal["step", "breakpoint", "pause", "entry", "end"]
    hits: tuple[Hit, ...] = ()


class _Window(NamedTuple):
    memory: WindowMemory
    steps: list[Step]
    stops: list[bool]


class Timeline:
    """Windows are always read from the first on, since a value is known only if the step that set it was read."""

    def __init__(
        self, target: DebugTarget, item: WorkItem, say: Callable[[str], None], is_paused: Callable[[], bool]
    ) -> None:
        """`say` prints a line in the editor's console."""
        self.item = item
        self.windows = target.log(item).windows
        self.position = Position(1, 0)
        self._target, self._say, self._is_paused = target, say, is_paused
        self._loaded: dict[int, _Window] = {}  # the most recently used comes last
        self._latest = 0  # the window that was read last
        self._running: list[Line | None] = []  # see `line_stops`
        self._is_repeatable = True
        self._hits: WeakKeyDictionary[Breakpoint, dict[int, list[tuple[int, str]]]] = WeakKeyDictionary()
        self._window(1)

    @property
    def step(self) -> Step:
        return self._window(self.position.window).steps[self.position.step]

    def frame(self, level: int = 0) -> FrameState:
        return FrameState(self._window(self.position.window).memory, self.position.step, level)

    def remarks(self) -> list[str]:
        """Returns what is undefined in the steps of the current line, up to any call."""
        _, steps, stops = self._window(self.position.window)
        found: list[str] = []
        for index in range(self.position.step, len(steps)):
            if steps[index].callers != self.step.callers or (stops[index] and index > self.position.step):
                break
            found += steps[index].remarks
        return found

    def _window(self, number: int) -> _Window:
        if number in self._loaded:
            self._loaded[number] = self._loaded.pop(number)
            return self._loaded[number]
        if self._latest >= number:
            self._latest, self._running = 0, []
        while self._latest < number:
            if number > 1 and self._is_paused():
                raise Paused
            trace = self._target.trace(self.item, self._latest + 1)
            self._latest += 1
            window = _Window(
                WindowMemory(trace, self._target.launch.recorded), trace.steps, line_stops(trace, self._running)
            )
        if number > 1:
            self._say(f"Recorded window {number} of {self.windows}.")
        if self._is_repeatable and not self._target.log(self.item).is_repeatable:
            self._is_repeatable = False
            self._say("warning: this work-item does something else in each launch, so its windows do not fit together")
        self._loaded[number] = window
        unused = [each for each in self._loaded if each not in (number, self.position.window)]
        for each in unused[: max(len(self._loaded) - _WINDOWS_IN_MEMORY, 0)]:
            del self._loaded[each]
        return window

    def _hits_in(self, breakpoint: Breakpoint, number: int) -> list[tuple[int, str]]:
        """Returns the steps of a window at which a breakpoint's condition holds, or has no value for a given reason."""
        known = self._hits.setdefault(breakpoint, {})
        if number not in known:
            (memory, steps, stops), found = self._window(number), []
            for index, step in enumerate(steps):
                try:
                    if stops[index] and line_of(step.place) == breakpoint.line:
                        found += [(index, "")] if breakpoint.is_met(FrameState(memory, index)) else []
                except ExpressionError as error:
                    found.append((index, str(error)))
            known[number] = found
        return known[number]

    def _hits_of(self, breakpoints: Sequence[Breakpoint], number: int) -> dict[int, list[Hit]]:
        """By step. Hits are counted from the work-item's start, so that they are the same in both directions."""
        counted = dict.fromkeys(breakpoints, 0)
        for earlier in range(1, number):
            for each in breakpoints:
                if each.hit_condition:
                    counted[each] += sum(not fault for _, fault in self._hits_in(each, earlier))
        found: dict[int, list[Hit]] = {}
        for each in breakpoints:
            for index, fault in self._hits_in(each, number):
                counted[each] += not fault
                if fault or each.counts(counted[each]):
                    found.setdefault(index, []).append(Hit(Position(number, index), each, fault))
        return found

    def _stopping(self, hits: Sequence[Hit], *, logs: bool) -> tuple[Hit, ...]:
        """Prints the messages of log points, and returns the other hits."""
        for (number, index), each, fault in hits:
            if each.message and logs and not fault:
                self._say(each.formatted(FrameState(self._window(number).memory, index)))
        return tuple(each for each in hits if each.fault or not each.breakpoint.message)

    def _later(self, breakpoints: Sequence[Breakpoint], start: Position) -> Iterator[tuple[Step, bool, list[Hit]]]:
        """Moves forwards step by step. Yields each step, whether it starts a line, and its hits."""
        for number in range(start.window, self.windows + 1):
            hits, (_, steps, stops) = self._hits_of(breakpoints, number), self._window(number)
            for index in range(start.step if number == start.window else 0, len(steps)):
                self.position = Position(number, index)
                yield steps[index], stops[index], hits.get(index, [])

    def move(self, motion: Motion, breakpoints: Sequence[Breakpoint], *, from_here: bool = False) -> Stop:
        """`from_here` lets a breakpoint at the current step stop it."""
        try:
            if motion == "reverseContinue":
                return self._reverse(breakpoints)
            if motion == "stepBack":
                return self._step_back()
            return self._forwards(motion, breakpoints, self.position._replace(step=self.position.step + 1 - from_here))
        except Paused:
            return Stop("pause")

    def _forwards(self, motion: Motion, breakpoints: Sequence[Breakpoint], start: Position) -> Stop:
        if motion == "continue" and not breakpoints and self.windows > self.position.window:
            return Stop("end")  # without reading windows in which nothing can stop it
        depth = len(self.step.callers)
        for step, starts_line, hits in self._later(breakpoints, start):
            if hits and (stopping := self._stopping(hits, logs=True)):
                return Stop("breakpoint", stopping)
            is_reached = starts_line and (motion == "stepIn" or (motion == "next" and len(step.callers) == depth))
            if is_reached or (motion != "continue" and len(step.callers) < depth):
                return Stop("step")
        return Stop("end")

    def _step_back(self) -> Stop:
        """Undoes `next`: goes to the previous line of this frame, or else to its call."""
        depth, start = len(self.step.callers), self.position
        for number in range(start.window, 0, -1):
            _, steps, stops = self._window(number)
            for index in reversed(range(start.step if number == start.window else len(steps))):
                if len(steps[index].callers) < depth + stops[index]:
                    self.position = Position(number, index)
                    return Stop("step")
        return self.rewind()

    def _reverse(self, breakpoints: Sequence[Breakpoint]) -> Stop:
        end, last = self.position, None
        # The current window is tried first. Earlier ones are cheapest to read in rising order.
        for numbers in ([end.window], range(1, end.window)):
            for number in numbers if breakpoints else ():
                for index, hits in sorted(self._hits_of(breakpoints, number).items(), key=lambda each: each[0]):
                    if (number, index) < end and (stopping := self._stopping(hits, logs=False)):
                        last = stopping
            if last:
                self.go_to(last[0].position)
                return Stop("breakpoint", last)
        return self.rewind()

    def go_to(self, position: Position) -> None:
        self._window(position.window)
        self.position = position

    def go_to_last(self, events_in: Callable[[ItemTrace], set[int]]) -> Stop:
        """Goes to the last step that stands for one of these events."""
        for number in range(self.windows, 0, -1):
            trace = self._window(number).memory.trace
            events = events_in(trace)
            if found := [index for index, link in enumerate(trace.links) if not events.isdisjoint(link.events)]:
                self.go_to(Position(number, found[-1]))
                return Stop("step")
        return self.rewind()

    def rewind(self) -> Stop:
        self.go_to(Position(1, 0))
        return Stop("entry")

    def follow(self, other: "Timeline") -> bool:
        """Goes to the line that another work-item is on, at the same visit. Returns False if there is no such visit."""
        here, (window, step) = Breakpoint(0, 0, line_of(other.step.place)), other.position
        visit = sum(
            (number, index) <= (window, step)
            for number in range(1, window + 1)
            for index, _ in other._hits_in(here, number)
        )
        for number in range(1, min(window + 1, self.windows) + 1):
            hits = self._hits_in(here, number)
            if 1 <= visit <= len(hits):
                self.go_to(Position(number, hits[visit - 1][0]))
                return True
            visit -= len(hits)
        return False
