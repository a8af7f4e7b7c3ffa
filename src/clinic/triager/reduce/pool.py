"""The worker pool on which candidates are tested: for each core, a front end and an instance of the failing target.

A *warm* process is reused from build to build, which is fast. A *fresh* one has built nothing else, so its result does
not depend on earlier builds.
"""

import queue
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from clinic.builder.deadlines import OutOfTime
from clinic.builder.fan_out import cores
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Unit
from clinic.kernel.source.edits import encoded
from clinic.kernel.source.options import joined, words_of
from clinic.launch.model import LaunchSpec
from clinic.launch.synthetic import synthetic_launch
from clinic.replayer.runner import LaunchRunner
from clinic.targets.model import Compiler, Job, Outcome
from clinic.targets.stages import through_all_stages

_T = TypeVar("_T")
_MOST_WORKERS = 16
_LEAST_WAIT = 10.0  # seconds
_MOST_ON_A_GPU = 4  # since each worker holds a context there


@dataclass(frozen=True, eq=False)
class Inputs:
    """A launch without its program. It is compared by identity, since its data may be large.

    A kernel's parameters get the arguments of the same names, so a pass may remove parameters without changing this.
    """

    spec: LaunchSpec


class Candidate(NamedTuple):
    """A program to try: a source and its build options, and for a miscompile the launch."""

    text: str
    options: str
    inputs: Inputs | None = None

    @property
    def size(self) -> int:
        """The size that a reduction minimises: the number of characters that are not white space."""
        return len("".join(self.text.split())) + len("".join(self.options.split()))

    def without_options(self, pattern: str) -> "Candidate":
        return self._replace(options=joined(word for word in words_of(self.options) if not re.match(pattern, word)))


def workers_for(compiler: Compiler) -> int:
    is_gpu = compiler.about().properties.get("CL_DEVICE_TYPE", "CPU") in ("GPU", "accelerator")
    return min(compiler.threads or cores(), _MOST_ON_A_GPU if is_gpu else _MOST_WORKERS)


class PoolWorker:
    """A front end and a warm process of the target. One thread uses it at a time."""

    def __init__(self, worker_pool: "WorkerPool") -> None:
        self._worker_pool = worker_pool
        self.front_end = FrontEnd()
        self.front_end.warm_up()
        self.source: Compiler | None = None  # the target of its warm process, if that is not the pool's
        self._compiler: Compiler | None = None
        self._fresh: Compiler | None = None
        self._runners: dict[Compiler, LaunchRunner] = {}

    def on_tree(self, function: Callable[..., _T], program: Candidate, *arguments: Any) -> _T | None:
        """Calls a function on the program's syntax tree. Returns None if the front end fails."""
        return self.front_end.on_tree(function, self._worker_pool.unit(program), *arguments)

    def job(self, program: Candidate, stage: str) -> Job:
        """Returns the job that takes the program up to a stage.

        For `launch`, it has a synthetic launch of each kernel.
        """
        job = Job(encoded(program.text), program.options, stage)
        if stage != "launch":
            return job
        layouts = self.front_end.arg_layouts(self._worker_pool.unit(program))
        return job._replace(
            until="get-binary", launches=tuple(synthetic_launch(each, 0, self._worker_pool.group) for each in layouts)
        )

    def build(self, program: Candidate, stage: str, timeout: float | None = None) -> Outcome:
        """Builds up to a stage, in the warm process."""
        if self._worker_pool.is_closed:
            raise OutOfTime
        source = self.source or self._worker_pool.compiler
        compiler = self._compiler = self._compiler or source.clone(is_busy=stage != "launch")
        self._worker_pool.tests += 1
        return through_all_stages(compiler, self.job(program, stage), timeout)

    def build_afresh(self, program: Candidate, stage: str, timeout: float | None = None) -> Outcome:
        with self.using(self._worker_pool.compiler) as compiler:
            self._worker_pool.tests += 1
            return through_all_stages(compiler, self.job(program, stage), timeout)

    def runner(self, target: Compiler) -> LaunchRunner:
        """Returns this worker's own runner for a target, whose process is warm. `abandon` closes it."""
        if self._worker_pool.is_closed:
            raise OutOfTime
        if not (runner := self._runners.get(target)):
            runner = self._runners[target] = LaunchRunner(target.clone())
        return runner

    @contextmanager
    def using(self, compiler: Compiler) -> Iterator[Compiler]:
        """Yields a fresh clone of a target, which `abandon` can close."""
        if self._worker_pool.is_closed:
            raise OutOfTime
        with closing(compiler.clone()) as self._fresh:
            yield self._fresh

    def abandon(self) -> None:
        """Ends its processes, from any thread. A build that is under way raises `BrokenTarget`."""
        compiler, self._compiler = self._compiler, None
        runners, self._runners = self._runners, {}
        for each in filter(None, (compiler, self._fresh, *(runner.target for runner in list(runners.values())))):
            each.close()


class WorkerPool:
    """Runs functions on idle workers. Waiting for a result raises `OutOfTime` once `deadline` has passed."""

    def __init__(self, compiler: Compiler, group: tuple[int, ...] | None = None) -> None:
        """`group` is the local size of a launch that is known to fail."""
        self.compiler = compiler
        self.group = group
        self.macros = ""  # options that give our front end the target's own macros
        self.deadline = float("inf")
        self.tests = 0  # the number of builds so far
        self.is_closed = False
        self.workers: list[PoolWorker] = []
        self._idle: queue.LifoQueue[PoolWorker] = queue.LifoQueue()
        self._open(workers_for(compiler))

    def _open(self, count: int) -> None:
        while len(self.workers) < min(count, _MOST_WORKERS):
            self.workers.append(PoolWorker(self))
            self._idle.put(self.workers[-1])
        self._pool = ThreadPoolExecutor(len(self.workers))

    def widen(self, compiler: Compiler, sources: Sequence[Compiler]) -> None:
        """Replaces the pool's target, and gives it a worker for each of the sources.

        Call it before the first warm build. All these targets must fail as the old one does.
        """
        self._pool.shutdown()
        self.compiler = compiler
        self._open(len(sources))
        for worker, source in zip(self.workers, sources, strict=False):
            worker.source = source

    def unit(self, program: Candidate) -> Unit:
        return self.compiler.unit(encoded(program.text), f"{self.macros} {program.options}")._replace(has_failed=True)

    @property
    def short_wait(self) -> float:
        """The time limit for Clinic's own tiny sources, which is short in case the compiler hangs on every source."""
        timeout = self.compiler.settings.timeout
        return max(timeout / 3, min(timeout, _LEAST_WAIT))

    @property
    def time_left(self) -> float | None:
        """The seconds until the deadline, or None without one. Raises `OutOfTime` if it has passed."""
        if self.is_closed or time.monotonic() >= self.deadline:
            raise OutOfTime
        return None if self.deadline == float("inf") else self.deadline - time.monotonic()

    def submit(self, work: Callable[..., _T], *arguments: Any) -> Future[_T]:
        """Schedules `work(worker, *arguments)`."""

        def on_worker() -> _T:
            worker = self._idle.get()
            try:
                return work(worker, *arguments)
            finally:
                self._idle.put(worker)

        if self.is_closed:
            raise OutOfTime
        return self._pool.submit(on_worker)

    def each(self, work: Callable[..., _T], items: Iterable[Any], *arguments: Any) -> list[_T]:
        """Runs `work(worker, item, *arguments)` for all items in parallel, and returns the results in order."""
        futures = [self.submit(work, item, *arguments) for item in items]
        try:
            return [future.result(self.time_left) for future in futures]
        except (TimeoutError, CancelledError):
            raise OutOfTime from None
        finally:
            if [future for future in futures if not future.done() and not future.cancel()]:
                self.abandon()

    def warm_up(self, stage: str) -> None:
        """Starts the target's processes in the background."""
        for _ in self.workers:
            self.submit(PoolWorker.build, Candidate("kernel void k(void) {}", ""), stage, self.short_wait)

    def do(self, work: Callable[..., _T], item: Any, *arguments: Any) -> _T:
        """Runs `work(worker, item, *arguments)`, and returns its result."""
        return self.each(work, [item], *arguments)[0]

    def on_tree(self, function: Callable[..., _T], program: Candidate, *arguments: Any) -> _T | None:
        return self.do(PoolWorker.on_tree, function, program, *arguments)

    def abandon(self) -> None:
        for worker in self.workers:
            worker.abandon()

    def close(self) -> None:
        self.is_closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers:
            worker.front_end.close()
        self.abandon()
        self._pool.shutdown()
        self.abandon()
