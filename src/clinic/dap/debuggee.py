"""The launch that an editor debugs, and the work-items that it has visited, which it shows as threads."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from clinic.dap import arguments
from clinic.dap.stops import function_lines
from clinic.dap.timeline import Stop, Timeline
from clinic.debugger.choosing import checked_item, first_item, item_text, parsed_item
from clinic.debugger.elements import Element, last_stores, named_element, writer_of
from clinic.debugger.session import DebugSession
from clinic.errors import ClinicError
from clinic.valuelog.launching import WorkItem

_MOST_THREADS = 8  # each holds up to two windows in memory
_MOST_SEARCHED = 8  # windows that are read unasked, to reach the store of an element


class Debuggee:
    """Close it when it is no longer needed, to end the driver's process."""

    def __init__(self, asked: arguments.Launch, say: Callable[[str], None], is_paused: Callable[[], bool]) -> None:
        if asked.item is not None and asked.element:
            raise ClinicError("give `item` or `element`, but not both")
        item = None if asked.item in (None, "") else parsed_item(asked.item)
        if asked.cwd:
            os.chdir(os.path.expanduser(asked.cwd))
        self.asked = asked
        self.threads: dict[int, Timeline] = {}  # the most recently chosen comes last
        self._element: Element | None = None  # the one that was last asked for
        self._say, self._is_paused = say, is_paused
        with ExitStack() as cleanup:
            recording, targets = os.path.expanduser(asked.recording), [asked.target] if asked.target else []
            session = DebugSession(recording, asked.launch, targets=targets, trust=asked.trust, timeout=asked.timeout)
            self.launch, self._target = cleanup.enter_context(session).launch, session.targets[0]
            say(f"Launch {self.launch.number} of `{self.launch.spec.kernel}` on {self._target.name}.")
            for note in session.notes:
                say(f"note: {note.message}")
            if asked.element:
                self.choose_writer(asked.element)
            else:
                self.choose(item or first_item(self.launch))
            self.functions = function_lines(self.current.frame().trace.table, self._target.places)
            self._cleanup = cleanup.pop_all()

    @property
    def thread(self) -> int:
        """The id of the current work-item."""
        return next(reversed(self.threads))

    @property
    def current(self) -> Timeline:
        return self.threads[self.thread]

    def timeline(self, thread: int) -> Timeline:
        if thread not in self.threads:
            raise ClinicError(f"there is no thread {thread}")
        return self.threads[thread]

    def choose(self, item: WorkItem) -> None:
        """Makes a work-item the current one. A new one is recorded, and is at its first step."""
        item = checked_item(self.launch, item)
        if known := next((thread for thread, each in self.threads.items() if each.item == item), None):
            self.threads[known] = self.threads.pop(known)
            return
        timeline = Timeline(self._target, item, self._say, self._is_paused)
        if change := self._target.change_by_logging(item):
            self._say(f"warning: {change}. The steps of work-item {item_text(item)} may differ from a plain launch's.")
        if timeline.windows > 1:
            self._say(f"The steps of work-item {item_text(item)} take {timeline.windows} windows. Each needs a launch.")
        self.threads[max(self.threads, default=0) + 1] = timeline
        if len(self.threads) > _MOST_THREADS:
            del self.threads[next(iter(self.threads))]

    def choose_writer(self, name: str) -> None:
        """Makes the work-item that writes an element the current one."""
        element = named_element(self._target.launch, name)
        item, others = writer_of([self._target], element)
        self.choose(item)
        self._element = element
        self._say(f"{others}." if others else f"Work-item {item_text(item)} writes `{element.name}`.")

    def go_to_store(self) -> Stop:
        """Goes to the last step that writes the element of `choose_writer`, or to the start if that takes long."""
        element, timeline = self._element, self.current
        assert element
        if timeline.windows > _MOST_SEARCHED:
            return timeline.rewind()
        return timeline.go_to_last(lambda trace: {x.event for x in last_stores(self._target.launch, element, [trace])})

    def close(self) -> None:
        self._cleanup.close()
