"""Runs the program so that signals reach it as they would without Clinic: once."""

import contextlib
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Sender = Callable[[int], None]  # of a signal, to the program

_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
# These and the real-time signals would end Clinic too, but a caller of `clinic.run` may have its own use for one.
_RARE = ("SIGALRM", "SIGVTALRM", "SIGPROF", "SIGIO", "SIGPWR")
_GROUP_DELAY = 0.02  # `timeout` signals its child first, and then the group


def _relayed() -> list[int]:
    """A signal that is ignored, as under `nohup`, stays so: the program inherits that."""
    rare = [n for n in signal.valid_signals() if getattr(n, "name", "SIGRT").startswith(("SIGRT", *_RARE))]
    usual = [n for n in _RELAYED if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    return [*usual, *(n for n in rare if signal.getsignal(n) == signal.SIG_DFL)]


class _Witness:
    """A process of our group that blocks every signal. One that is pending there went to the program as well."""

    def __init__(self) -> None:
        reading, self._pipe = os.pipe()
        try:
            actions = [
                (os.POSIX_SPAWN_DUP2, reading, 0),
                (os.POSIX_SPAWN_DUP2, reading, 1),
                (os.POSIX_SPAWN_DUP2, reading, 2),
            ]
            self._pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=actions, setsigmask=signal.valid_signals())
        except OSError:
            self._pid = 0
        os.close(reading)

    def has_seen(self, number: int) -> bool:
        status = Path(f"/proc/{self._pid}/status")
        pending = re.search(r"ShdPnd:\s*(\w+)", status.read_text()) if status.exists() else None
        return bool(pending and int(pending[1], 16) >> (number - 1) & 1)

    def close(self) -> None:
        os.close(self._pipe)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


@contextlib.contextmanager
def relaying() -> Iterator[Callable[[Sender], None]]:
    """While this lasts, signals that were sent to Clinic alone go to the sender that is given to the result."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda send: None
        return
    witnesses = [_Witness()]
    senders: list[Sender] = []
    early: list[int] = []
    busy: set[int] = set()

    def relay(number: int, _frame: object) -> None:
        if not senders:
            early.append(number)
        elif number not in busy:
            busy.add(number)
            time.sleep(_GROUP_DELAY)
            if witnesses[-1].has_seen(number):
                witnesses.append(_Witness())
                witnesses.pop(-2).close()
            else:
                senders[0](number)
            busy.discard(number)

    def adopt(send: Sender) -> None:
        senders.append(send)
        for number in early:
            send(number)

    before = {number: signal.signal(number, relay) for number in _relayed()}
    try:
        yield adopt
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        witnesses.pop().close()
