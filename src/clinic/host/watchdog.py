"""Finds a wait that seems endless, and polling in vain. It ends the process only if the deadlock is certain."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from clinic.api.queries import QUERIES
from clinic.api.types import Kind
from clinic.findings.rules import Rule, register
from clinic.guard.layout import Phase, State
from clinic.host.call import Call, Site
from clinic.host.objects import Object
from clinic.host.postmortem import calls_in_flight
from clinic.host.problem import Problem
from clinic.host.process import Process
from clinic.host.sleeping import Sleep, sleep_of

ENDLESS_WAIT = register(
    Rule(
        "endless-wait",
        "error",
        "host",
        """The program waits for a user event, or for a command behind one, and nothing is left that could set it.

        Or it waits for a command behind one of another queue, which the driver holds back until that queue is flushed.
        For two seconds every other thread has slept on a lock without a time limit. A slow kernel, or a thread that
        sleeps or waits for input, is no such case.

        Clinic ends the process only if nothing could end the wait: it has no signal handler of its own, no thread
        waits on a lock that another process shares, and no debugger is attached. Otherwise Clinic says at once what it
        suspects, and leaves the program running. That is a note if the wait ends, or if another process could have
        ended it.

        Bad:
            cl_event ready = clCreateUserEvent(context, &err);
            clEnqueueTask(queue, kernel, 1, &ready, NULL);
            clFinish(queue);
        Good:
            cl_event ready = clCreateUserEvent(context, &err);
            clEnqueueTask(queue, kernel, 1, &ready, NULL);
            clSetUserEventStatus(ready, CL_COMPLETE);
            clFinish(queue);
        """,
    )
)

_INTERVAL, _SAMPLES = 0.5, 4  # seconds between looks, and looks in a row that must agree
_STATUS = QUERIES["CL_EVENT_COMMAND_EXECUTION_STATUS"][1]
_WAITING = ("clWaitForEvents", "clFinish")


class _Stall(NamedTuple):
    call: Call
    threads: set[int]
    problem: Problem | None  # none for a poll, which a rule takes up
    may_spin: bool = True  # else those threads must sleep too, since a device may be at work for them


class _Suspicion(NamedTuple):
    call: Call
    problem: Problem
    is_shared: bool  # another process could end the wait


def _is_waiting(call: Call) -> bool:
    return call.record.phase == Phase.IN_DRIVER and (call.name in _WAITING or call.blocks)


def unflushed_queue(event: Object) -> Object | None:
    """That of an event's command, if the program has not flushed it since."""
    queue = Object.with_id(event.process, event.slot.parent)
    if not queue or queue.kind != Kind.QUEUE or not queue.slot.references:
        return None
    return queue if event.slot.made.sequence > max(queue.slot.flushed, queue.slot.drained) else None


class Watchdog:
    """`on_suspicion` is given the call and a line of text, on the watchdog's thread, once for each place."""

    def __init__(self, process: Process, on_suspicion: Callable[[Process, Call, str], None] | None) -> None:
        self._process = process
        self._on_suspicion = on_suspicion
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._suspected: dict[Site, _Suspicion] = {}
        self.has_killed = False

    def __enter__(self) -> "Watchdog":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def findings(self, *, was_killed: bool) -> Iterator[tuple[Call, Problem]]:
        """Call this at the end. `was_killed` says that the process did not exit by itself, and is not still running."""
        flying = {call.record.sequence for call in calls_in_flight(self._process).values()}
        for call, problem, is_shared in self._suspected.values():
            if call.record.sequence not in flying or not (was_killed or self.has_killed):
                message = f"this `{call.name}` seemed endless for a while, but the program went on"
                help = "nothing needs to change, if a signal or another process is meant to end this wait"
                yield call, problem._replace(message=message, help=help, severity="note")
            elif self.has_killed:
                yield call, problem._replace(message=f"{problem.message}, so Clinic ended the program")
            elif is_shared:
                yield call, problem._replace(message=f"{problem.message}, unless another process acts", severity="note")
            else:
                yield call, problem

    def _watch(self) -> None:
        seen: list[tuple[Sleep | None, int]] = []
        while not self._ended.wait(_INTERVAL) and not self.has_killed:
            stall = self._stall()
            sleep = sleep_of(self._process.pid, stall.threads, may_spin=stall.may_spin) if stall else None
            seen = seen[1 - _SAMPLES :] if seen and seen[-1][0] == sleep else []
            seen.append((sleep, self._process.region.header.sequence))
            is_stalled, is_calling = sleep is not None and len(seen) == _SAMPLES, seen[0][1] != seen[-1][1]
            self._process.polls_in_vain = bool(is_stalled and is_calling and stall and not stall.problem)
            if is_stalled and not is_calling and sleep and stall and stall.problem:
                self._suspect(stall.call, stall.problem, sleep)

    def _doubt(self, sleep: Sleep) -> str | None:
        """What could still end the wait."""
        if sleep.is_shared:
            return "another process"
        if self._process.region.header.has_signal_handler:  # a timer can act only through one, or through a thread
            return "a signal handler"
        return "a debugger" if sleep.is_held else None

    def _suspect(self, call: Call, problem: Problem, sleep: Sleep) -> None:
        is_new = call.site not in self._suspected
        self._suspected[call.site] = _Suspicion(call, problem, sleep.is_shared)
        if not (doubt := self._doubt(sleep)):
            self.has_killed = True
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)
        elif is_new and self._on_suspicion:
            advice = f"{doubt} could still end the wait, so the program is left running (Ctrl-C or `--timeout` ends it)"
            self._on_suspicion(self._process, call, f"{problem.message}; {advice}")

    def _stall(self) -> _Stall | None:
        """What would explain it, if the process's other threads turn out to sleep."""
        waits = [call for call in calls_in_flight(self._process).values() if _is_waiting(call)]
        stuck = [(call, event) for call in waits if (event := self._event(call.record.blocker))]
        if stuck := [(call, event) for call, event in stuck if not event.slot.changes]:
            return _Stall(stuck[0][0], {call.record.thread for call, _ in stuck}, self._unset(*stuck[0]))
        if waits:
            problem = self._held_back(waits)
            return problem and _Stall(waits[0], {call.record.thread for call in waits}, problem, may_spin=False)
        for call in (Call(record) for ring in self._process.region.rings() for record in ring[-2:]):
            is_poll = call.name == "clGetEventInfo" and call["param_name"] == _STATUS
            event = self._event(call.record.ids[0]) if is_poll else None
            if event and not event.slot.blocker and unflushed_queue(event):
                return _Stall(call, {call.record.thread}, None)
        return None

    def _event(self, identity: int) -> Object | None:
        return Object.with_id(self._process, identity)

    def _held_back(self, waits: list[Call]) -> Problem | None:
        for call in [*waits, *map(Call, self._process.region.commands())]:
            event = self._event(call.record.unflushed) if call.function.is_command else None
            if event and event.made and unflushed_queue(event):
                between = [(call.site, "this command waits for it")] * (call not in waits)
                return Problem(
                    "this waits for a command of another queue that was never flushed",
                    "call `clFlush` on that queue first: a wait flushes only its own",
                    related=[(event.made.site, "that command was enqueued here"), *between],
                )
        return None

    def _unset(self, call: Call, event: Object) -> Problem:
        held = [Call(record) for record in self._process.region.commands() if record.blocker == event.id]
        related = [*event.history("the user event"), *((each.site, "this command waits for it") for each in held[:1])]
        is_gone = event.slot.state != State.LIVE
        state = "was released unset" if is_gone else "no running thread is left to set"
        message = f"this waits for a user event that {state}"
        return Problem(message, "call `clSetUserEventStatus` first, or from another thread", related=related)
