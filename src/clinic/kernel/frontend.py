"""The front end, as the rest of Clinic sees it. A source that breaks it gives no answer, and costs nothing else."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from clinic.kernel.model import Diagnostic, Dialect, Signature, Unit
from clinic.workers.worker import Worker, WorkerFailed

_SECONDS = 30
_MEMORY = 4 << 30


class FrontEnd:
    def __init__(self) -> None:
        self._worker = Worker("clinic.kernel.parse", memory=_MEMORY)
        self._background = ThreadPoolExecutor(max_workers=1)

    def warm_up(self) -> None:
        self.signatures(Unit(b"", "", "/", Dialect()))

    def signatures(self, unit: Unit) -> Future[dict[str, Signature] | None]:
        """Returns at once, so that the source is parsed while the driver builds it."""
        return self._background.submit(self._ask, "signatures", unit)

    def is_settled(self, unit: Unit, kernel: str) -> bool:
        return bool(self._ask("is_settled", unit, kernel))

    def errors(self, unit: Unit) -> list[Diagnostic] | None:
        found: list[Diagnostic] | None = self._ask("errors", unit)
        return found

    def close(self) -> None:
        self._worker.close()
        self._background.shutdown()

    def _ask(self, function: str, *arguments: object) -> Any:
        try:
            return self._worker.call(function, *arguments, timeout=_SECONDS)
        except WorkerFailed:
            return None
