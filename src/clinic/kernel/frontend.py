"""The front end, as the rest of Clinic sees it. A source that breaks it costs nothing else."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from clinic.kernel.model import Dialect, Flaw, Shape, Signature, Span, Unit, Usage
from clinic.workers.keeper import NoSpace
from clinic.workers.worker import Worker, WorkerFailed

_T = TypeVar("_T")
SECONDS = 30.0
_MEMORY = 4 << 30


class FrontEnd:
    """One worker. Whatever returns a future is done in the background, in order."""

    def __init__(self, timeout: float = SECONDS) -> None:
        self._timeout = timeout
        self._worker = Worker("clinic.kernel.service", memory=_MEMORY)
        self._background = ThreadPoolExecutor(max_workers=1)

    def warm_up(self) -> None:
        """Starts the worker, and has it load clang and the rules."""
        self.examine_later(Unit(b"", "", "/", Dialect()), frozenset())

    def signatures(self, unit: Unit) -> Future[dict[str, Signature] | None]:
        return self._background.submit(self._ask, "signatures", unit)

    def is_settled(self, unit: Unit, kernel: str) -> bool:
        return bool(self._ask("is_settled", unit, kernel))

    def flaws(self, unit: Unit, rules: frozenset[str]) -> list[Flaw]:
        try:
            found: list[Flaw] = self._worker.call("flaws", unit, rules, timeout=self._timeout)
        except WorkerFailed as failure:
            message = f"the front end gave up on this source: {failure}"
            help = "if the source is sound, raise `--timeout`, or report this as a bug of Clinic's"
            is_disk_full = isinstance(failure.__cause__, NoSpace)
            return [Flaw(Span(None, 0, 0), message, None if is_disk_full else help, rule="not-checked")]
        return found

    def examine_later(self, unit: Unit, rules: frozenset[str]) -> Future[tuple[list[Flaw], dict[str, Usage]]]:
        """Nothing, if the front end gives up."""
        return self._background.submit(lambda: self._ask("flaws_and_usages", unit, rules) or ([], {}))

    def shapes(self, unit: Unit) -> list[Shape]:
        """Of the kernels that can be launched with made-up arguments."""
        from clinic.kernel.shapes import shapes

        return self.on_tree(shapes, unit) or []

    def on_tree(self, function: Callable[..., _T], unit: Unit, *arguments: Any) -> _T | None:
        """Calls a function with the unit's tree, in the worker. None if that fails."""
        answer: _T | None = self._ask("on_tree", f"{function.__module__}:{function.__name__}", unit, *arguments)
        return answer

    def close(self) -> None:
        self._worker.close()
        self._background.shutdown()

    def _ask(self, function: str, *arguments: object) -> Any:
        with contextlib.suppress(WorkerFailed):
            return self._worker.call(function, *arguments, timeout=self._timeout)
        return None
