"""Calls functions in another process, which is replaced when it crashes or hangs."""

import pickle
import select
import sys
import threading
from collections.abc import Mapping
from typing import Any

from clinic.findings.files import reason
from clinic.workers.cell import Cell, Stopped
from clinic.workers.deaths import Death
from clinic.workers.keeper import NoSpace
from clinic.workers.serve import FORK


class WorkerFailed(Exception):
    """The worker crashed, passed a limit, raised or was stopped. The message says which."""

    def __init__(self, message: str, death: Death | None = None) -> None:
        super().__init__(message)
        self.death = death


def _failed(death: Death) -> WorkerFailed:
    messages = {"time": f"it took more than {death.number:g} s", "memory": f"it needed {death}"}
    return WorkerFailed(messages.get(death.cause, "it crashed"), death)


class Worker:
    """Runs the functions of one module, one call at a time. The process starts at the first call."""

    def __init__(
        self, module: str, *, memory: int, environment: Mapping[str, str] | None = None, directory: str | None = None
    ) -> None:
        self._command = [sys.executable, "-P", "-m", "clinic.workers.serve", module]
        self._turn = threading.Lock()
        self._forks = False
        self.cell = Cell(memory, environment, directory)

    def call(self, function: str, *arguments: object, timeout: float) -> Any:
        """Afterwards `cell.output` is what the call printed."""
        with self._turn:
            try:
                kind, value = self._exchange(function, arguments, timeout)
                if kind == "died":
                    raise _failed(self.cell.death(value))
            except Stopped:
                raise WorkerFailed("it was stopped") from None
            except NoSpace as error:
                if self.cell.runs_a_compiler:  # which would otherwise be called broken
                    raise
                raise WorkerFailed(str(error)) from error
            except OSError as error:
                raise WorkerFailed(reason(error)) from error
        if kind == "raised":
            raise WorkerFailed(value)
        return value

    def fork(self, timeout: float) -> None:
        """From now on copies of the process as it is do the work, so that a crash costs only a fork."""
        self.call(FORK, timeout=timeout)
        self._forks = True

    def retire(self) -> None:
        """The next call gets a new process."""
        self.cell.end()
        self._forks = False

    def close(self) -> None:
        """Ends the process at once, even in the middle of a call."""
        self.cell.stop()
        with self._turn:
            self.cell.close()

    def _exchange(self, function: str, arguments: tuple[object, ...], timeout: float) -> tuple[str, Any]:
        if self.cell.process:
            self.cell.forget()
        else:
            self.cell.clear()
        process = self.cell.process or self.cell.start(self._command, with_pipes=True)
        assert process.stdin and process.stdout
        is_in_step = False
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            if past_limit := self.cell.wait(process.stdout.fileno(), timeout):
                is_heard = self._forks and select.select([process.stdout], [], [], 0)[0]
                is_in_step = bool(is_heard) and pickle.load(process.stdout)[0] == "died"
                raise _failed(past_limit)
            answer: tuple[str, Any] = pickle.load(process.stdout)
            is_in_step = True
        except (OSError, EOFError, pickle.UnpicklingError):
            answer = "died", self.cell.end()
        finally:
            if not is_in_step:
                self.retire()
        return answer
