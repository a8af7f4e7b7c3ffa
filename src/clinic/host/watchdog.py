"""Ends a process whose wait can never end."""

import os
import platform
import signal
import threading
from contextlib import suppress
from pathlib import Path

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
_WAITING = ("clWaitForEvents", "clFinish")


def _sleepers(pid: int, waiting: set[int]) -> list[str] | None:
    """How often each other thread has run. None unless all wait on a lock with no time limit."""
    counts = []
    for task in sorted(Path(f"/proc/{pid}/task").iterdir()):
        if int(task.name) not in waiting:
            call = (task / "syscall").read_text().split()
            if call[0] != _FUTEX or int(call[4], 16):
                return None
            counts.append((task / "status").read_text().partition("voluntary_ctxt_switches")[2])
    return counts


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

    def _blocker(self, call: Call) -> Object | None:
        blocks = call.name in _WAITING or any(p.type == "blocking" and call[p.name] for p in call.function.parameters)
        event = Object.with_id(self._process, call.record.blocker) if blocks else None
        return event if event and not event.slot.changes and call.record.phase == Phase.IN_DRIVER else None

    def _watch(self) -> None:
        seen: list[object] = []
        while not self._ended.wait(_INTERVAL):
            region = self._process.region
            flying = calls_in_flight(self._process) if region.header.has_user_events else {}
            stuck = [(call, event) for call in flying.values() if (event := self._blocker(call))]
            sleepers = None
            with suppress(OSError, ValueError, IndexError):
                sleepers = _sleepers(self._process.pid, {call.record.thread for call, _ in stuck}) if stuck else None
            state = region.header.sequence, sleepers
            seen = [] if sleepers is None else [*(each for each in seen if each == state), state]
            if len(seen) >= _SAMPLES:
                self.found = stuck[0][0], self._problem(*stuck[0])
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGKILL)
                return

    def _problem(self, call: Call, event: Object) -> Problem:
        held = [Call(record) for record in self._process.region.commands() if record.blocker == event.id]
        related = [*event.history("the user event"), *((each.site, "this command waits for it") for each in held[:1])]
        is_gone = event.slot.state != State.LIVE
        message = f"this waits for a user event that {'was released unset' if is_gone else 'no thread is left to set'}"
        return Problem(
            f"{message}, so Clinic ended the program",
            "call `clSetUserEventStatus` first, or from another thread",
            related=related,
        )
