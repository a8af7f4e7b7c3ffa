"""What runs in a Dask worker. Drivers do not: they get Clinic's own processes, as they do anywhere.

A process is kept for as long as a client wants some task. Dask lets go of the tasks of a client that has ended, been
killed or been cut off, so no farewell is needed.
"""

import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from distributed import get_worker

from clinic.cluster.wire import Order, Trouble, Unusable, Welcome, packed, unpacked
from clinic.errors import ClinicError
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.drivers import all_listings
from clinic.targets.model import Broken, Outcome, Settings, this_system

_TICK = 0.1  # seconds
_STALL = 1.0  # seconds without a tick, in which a compiler may have stood still too
_GRACE = 1.0  # seconds in which whatever ends the processes of a machine gets to this one
_ATTEMPTS = 3
_FROM_OUTSIDE = re.compile(r"\bSIG(KILL|TERM|HUP|INT)\b")
_WANTED = ("executing", "long-running", "resumed", "memory")  # states of a task

_sessions: dict[str, "_Session"] = {}


class _Held(NamedTuple):
    kind: object  # orders of one kind may use it
    lease: str
    task: str | None  # that is using it


def _failing(answer: object) -> str:
    if isinstance(answer, Outcome) and answer.failure:
        return answer.failure.how
    return answer.problem if isinstance(answer, Unusable) else ""


class _Session:
    """One client's processes on one worker."""

    def __init__(self, key: str) -> None:
        self.name = uuid.uuid4().hex
        self._key = key
        self._worker = get_worker()
        self._lock = threading.Lock()
        self._held: dict[DriverCompiler, _Held] = {}
        self._ticked, self._stalled = time.monotonic(), float("-inf")

    def _is_wanted(self, *keys: str | None) -> bool:
        tasks = (self._worker.state.tasks.get(key) for key in (self._key, *keys) if key)
        return self._worker.status.name in ("running", "paused") and all(t and t.state in _WANTED for t in tasks)

    def watch(self) -> None:
        is_over = False
        while not is_over:
            time.sleep(_TICK)
            if (now := time.monotonic()) - self._ticked > _STALL:
                self._stalled = now
            self._ticked = now
            with self._lock:
                unwanted = [each for each, held in self._held.items() if not self._is_wanted(held.lease, held.task)]
                for compiler in unwanted:
                    del self._held[compiler]
                is_over = not self._held and not self._is_wanted()
            for compiler in unwanted:
                with suppress(OSError):
                    compiler.close()
        del _sessions[self.name]

    @contextmanager
    def _compiler(self, order: Order) -> Iterator[DriverCompiler]:
        listing, device = order.places[self.name]
        held = _Held((order.lease, listing, device, order.is_busy), order.lease or self._key, None)
        with self._lock:
            if not self._is_wanted(order.key, order.lease):
                raise ClinicError("it is shutting down")
            compiler = next((each for each in self._held if self._held[each] == held), None) or DriverCompiler(
                listing, device, Settings(order.timeout, order.memory, dict(os.environ), "/"), is_busy=order.is_busy
            )
            self._held[compiler] = held._replace(task=order.key)
        try:
            yield compiler
        finally:
            with self._lock:
                if compiler not in self._held:
                    raise ClinicError("it is shutting down")
                self._held[compiler] = held

    def _attempt(self, order: Order) -> object:
        with self._compiler(order) as compiler:
            try:
                return compiler.build(order.job, order.patience) if order.job else compiler.devices()
            except Broken as broken:
                return Unusable(broken.problem, broken.help, broken.is_fault)

    def answer(self, order: Order) -> object:
        """A machine that shuts down kills compilers, and one that is suspended makes them late. Neither counts."""
        for attempt in range(_ATTEMPTS):
            started = time.monotonic()
            answer = self._attempt(order)
            has_stalled = time.monotonic() - self._ticked > _STALL or self._stalled > started
            if _FROM_OUTSIDE.search(_failing(answer)) and attempt < _ATTEMPTS - 1:
                time.sleep(_GRACE)
            elif has_stalled and "no answer in" in _failing(answer):
                time.sleep(2 * _TICK)
            else:
                return answer
        return Trouble("it keeps standing still, so a hang cannot be told there")


def welcome(key: str) -> bytes:
    """The session lasts as long as the task with this key, which is the one that calls this."""
    session = _Session(key)
    _sessions[session.name] = session
    threading.Thread(target=session.watch, name="clinic-session", daemon=True).start()
    enabling = {name: os.environ[name] for name in quirks.ENABLING if name in os.environ}
    return packed(Welcome(session.name, socket.gethostname(), this_system(), all_listings(os.environ), enabling))


def serve(data: bytes) -> bytes:
    order: Order = unpacked(data)
    session = next(filter(None, map(_sessions.get, order.places)), None)
    try:
        return packed(session.answer(order) if session else Trouble("it was restarted, or is shutting down"))
    except (ClinicError, OSError) as error:
        return packed(Trouble(str(error)))
