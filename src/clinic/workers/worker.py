"""Calls functions in another process, which is replaced when it crashes or hangs."""

import pickle
import select
import subprocess
import sys
import threading
from typing import Any


class WorkerFailed(Exception):
    """The worker crashed, ran out of time, or raised. The message says which."""


class Worker:
    """Runs the functions of one module, one call at a time. The process starts at the first call."""

    def __init__(self, module: str, *, memory: int) -> None:
        self._command = [sys.executable, "-P", "-m", "clinic.workers.serve", module, str(memory)]
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._life = threading.Lock()
        self._closed = False

    def call(self, function: str, *arguments: object, timeout: float) -> Any:
        with self._turn:
            process = self._started()
            assert process.stdin and process.stdout
            try:
                pickle.dump((function, arguments, timeout), process.stdin)
                process.stdin.flush()
                answered = select.poll()
                answered.register(process.stdout, select.POLLIN)
                if not answered.poll(1000 * timeout):
                    self._discard()
                    raise WorkerFailed(f"it took more than {timeout:g} s")
                succeeded, result = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._discard()
                raise WorkerFailed("it crashed") from error
        if not succeeded:
            raise WorkerFailed(result)
        return result

    def close(self) -> None:
        """Ends the process at once, even in the middle of a call."""
        with self._life:
            self._closed = True
            if self._process:
                self._process.kill()
        with self._turn:
            self._discard()

    def _started(self) -> subprocess.Popen[bytes]:
        with self._life:
            if self._closed:
                raise WorkerFailed("it was stopped")
            # A session of its own keeps Ctrl-C, which is meant for the user's program, away from it.
            self._process = self._process or subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            return self._process

    def _discard(self) -> None:
        with self._life:
            process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()
