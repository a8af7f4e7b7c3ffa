"""Ends a process whose wait can never end, and tells when one polls in vain."""

import os
import platform
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clinic.api.queries import QUERIES
from clinic.api.types import Kind
from clinic.findings.rules import Rule, register
from clinic.guard.layout import Phase, State
from clinic.host.call import Call
from clinic.host.objects import Object
from clinic.host.postmortem import calls_in_flight
from clinic.host.problem import Problem
from clinic.host.process import Process

ENDLESS_WAIT = register(
    Rule(
        "endless-wait",
        "error",
        "host",
        """The program waits for a user event, or for a command behind one, and nothing is left that could set it.

        Or it waits for a command behind one of another queue, which the driver holds back until that queue is flushed.
        Every other thread sleeps on a lock without a time limit. Clinic then ends the process. A slow kernel, or a
        thread that sleeps or waits for input, is no such case.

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
_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(platform.machine())
_STATUS = QUERIES["CL_EVENT_COMMAND_EXECUTION_STATUS"][1]
_RESTLESS = b"rusticl queue"  # the name of threads that, like all of that driver's waits, wake once a second
_WAITING = ("clWaitForEvents", "clFinish")


class _Stall(NamedTuple):
    call: Call
    threads: set[int]
    problem: Problem | None  # none for a poll, which a rule takes up
    may_spin: bool = True  # else those threads must sleep too, since a device may be at work for them


def _sleepers(pid: int, stall: _Stall) -> list[str] | None:
    """How often each other thread has run. None unless all wait on a lock with no time limit."""
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir())
    restless = {int(task.name) for task in tasks if (task / "comm").read_bytes().startswith(_RESTLESS)}
    counts = []
    for task in tasks:
        thread = int(task.name)
        if thread in stall.threads and stall.may_spin:
            continue
        call = (task / "syscall").read_text().split()
        if call[0] != _FUTEX:
            return None
        if not (restless and thread in restless | stall.threads):
            if int(call[4], 16):
                return None
            counts.append((task / "status").read_text().partition("voluntary_ctxt_switches")[2])
    return counts


def _is_waiting(call: Call) -> bool:
    return call.record.phase == Phase.IN_DRIVER and (call.name in _WAITING or call.blocks)


def unflushed_queue(event: Object) -> Object | None:
    """That of an event's command, if the program has not flushed it since."""
    queue = Object.with_id(event.process, event.slot.parent)
    if not queue or queue.kind != Kind.QUEUE or not queue.slot.references:
        return None
    return queue if event.slot.made.sequence > max(queue.slot.flushed, queue.slot.drained) else None


class Watchdog:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.found: tuple[Call, Problem] | None = None

    def __enter__(self) -> "Watchdog":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def _watch(self) -> None:
        seen: list[tuple[object, int]] = []
        while not self._ended.wait(_INTERVAL):
            stall, sleepers = self._stall(), None
            with suppress(OSError, ValueError, IndexError):
                sleepers = _sleepers(self._process.pid, stall) if stall else None
            seen = seen[1 - _SAMPLES :] if seen and seen[-1][0] == sleepers else []
            seen.append((sleepers, self._process.region.header.sequence))
            is_stalled, is_calling = sleepers is not None and len(seen) == _SAMPLES, seen[0][1] != seen[-1][1]
            self._process.polls_in_vain = bool(is_stalled and is_calling and stall and not stall.problem)
            if is_stalled and not is_calling and stall and stall.problem:
                self.found = stall.call, stall.problem
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGKILL)
                return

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
                    "this waits for a command of another queue that was never flushed, so Clinic ended the program",
                    "call `clFlush` on that queue first: a wait flushes only its own",
                    related=[(event.made.site, "that command was enqueued here"), *between],
                )
        return None

    def _unset(self, call: Call, event: Object) -> Problem:
        held = [Call(record) for record in self._process.region.commands() if record.blocker == event.id]
        related = [*event.history("the user event"), *((each.site, "this command waits for it") for each in held[:1])]
        is_gone = event.slot.state != State.LIVE
        message = f"this waits for a user event that {'was released unset' if is_gone else 'no thread is left to set'}"
        return Problem(
            f"{message}, so Clinic ended the program",
            "call `clSetUserEventStatus` first, or from another thread",
            related=related,
        )
