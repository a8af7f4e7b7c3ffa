"""Where candidates are tried: for each core, a front end and a warm copy of the failing target."""

import queue
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

from clinic.builder.spread import cores
from clinic.errors import ClinicError
from clinic.kernel.edits import encoded
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Unit
from clinic.kernel.options import joined, words_of
from clinic.targets.launches import launch_of, through_all_stages
from clinic.targets.model import Compiler, Job, Outcome

_T = TypeVar("_T")
_MOST_LANES = 16
_MOST_ON_A_GPU = 4  # each holds a context there


class OutOfTime(ClinicError):
    """The budget is spent, or the lab was closed."""


class Program(NamedTuple):
    text: str
    options: str

    @property
    def size(self) -> int:
        """What "smaller" means: fewer characters that are not blank."""
        return len("".join(self.text.split())) + len("".join(self.options.split()))

    def without_options(self, pattern: str) -> "Program":
        return self._replace(options=joined(word for word in words_of(self.options) if not re.match(pattern, word)))


def lanes_for(compiler: Compiler) -> int:
    is_gpu = compiler.about().properties.get("CL_DEVICE_TYPE", "CPU") in ("GPU", "accelerator")
    return min(compiler.threads or cores(), _MOST_ON_A_GPU if is_gpu else _MOST_LANES)


class Lane:
    def __init__(self, lab: "Lab") -> None:
        self._lab = lab
        self.front_end = FrontEnd()
        self.front_end.warm_up()
        self.source: Compiler | None = None  # of its warm process, in place of the lab's compiler
        self._compiler: Compiler | None = None
        self._fresh: Compiler | None = None

    def on_tree(self, function: Callable[..., _T], program: Program, *arguments: Any) -> _T | None:
        return self.front_end.on_tree(function, self._lab.unit(program), *arguments)

    def job(self, program: Program, stage: str) -> Job:
        job = Job(encoded(program.text), program.options, stage)
        if stage != "launch":
            return job
        shapes = self.front_end.shapes(self._lab.unit(program))
        return job._replace(until="get-binary", launches=tuple(launch_of(each, 0, self._lab.group) for each in shapes))

    def build(self, program: Program, stage: str, timeout: float | None = None) -> Outcome:
        """Up to a stage, in a warm process."""
        if self._lab.is_closed:
            raise OutOfTime
        source = self.source or self._lab.compiler
        compiler = self._compiler = self._compiler or source.twin(is_busy=stage != "launch")
        self._lab.tests += 1
        return through_all_stages(compiler, self.job(program, stage), timeout)

    def build_afresh(self, program: Program, stage: str) -> Outcome:
        with self.using(self._lab.compiler) as compiler:
            self._lab.tests += 1
            return through_all_stages(compiler, self.job(program, stage))

    @contextmanager
    def using(self, compiler: Compiler) -> Iterator[Compiler]:
        """A fresh twin of it."""
        if self._lab.is_closed:
            raise OutOfTime
        with closing(compiler.twin()) as self._fresh:
            yield self._fresh

    def abandon(self) -> None:
        """From any thread. A build that is under way raises `Broken`."""
        compiler, self._compiler = self._compiler, None
        for each in filter(None, (compiler, self._fresh)):
            each.close()


class Lab:
    def __init__(self, compiler: Compiler, group: tuple[int, ...] | None = None) -> None:
        """`group` is the local size of a launch that is known to fail."""
        self.compiler = compiler
        self.group = group
        self.macros = ""  # options that give our front end the target's own macros
        self.deadline = float("inf")
        self.tests = 0
        self.is_closed = False
        self.lanes: list[Lane] = []
        self._idle: queue.LifoQueue[Lane] = queue.LifoQueue()
        self._open(lanes_for(compiler))

    def _open(self, count: int) -> None:
        while len(self.lanes) < min(count, _MOST_LANES):
            self.lanes.append(Lane(self))
            self._idle.put(self.lanes[-1])
        self._pool = ThreadPoolExecutor(len(self.lanes))

    def widen(self, compiler: Compiler, sources: Sequence[Compiler]) -> None:
        """To a lane for each source, before any is warm. All fail as the compiler did that this one replaces."""
        self._pool.shutdown()
        self.compiler = compiler
        self._open(len(sources))
        for lane, source in zip(self.lanes, sources, strict=False):
            lane.source = source

    def unit(self, program: Program) -> Unit:
        return self.compiler.unit(encoded(program.text), f"{self.macros} {program.options}")._replace(has_failed=True)

    @property
    def time_left(self) -> float | None:
        """Raises `OutOfTime` if there is none."""
        if self.is_closed or time.monotonic() >= self.deadline:
            raise OutOfTime
        return None if self.deadline == float("inf") else self.deadline - time.monotonic()

    def submit(self, work: Callable[..., _T], *arguments: Any) -> Future[_T]:
        """The work is given a lane first."""

        def in_lane() -> _T:
            lane = self._idle.get()
            try:
                return work(lane, *arguments)
            finally:
                self._idle.put(lane)

        if self.is_closed:
            raise OutOfTime
        return self._pool.submit(in_lane)

    def each(self, work: Callable[..., _T], items: Iterable[Any], *arguments: Any) -> list[_T]:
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
        for _ in self.lanes:
            self.submit(Lane.build, Program("kernel void k(void) {}", ""), stage)

    def do(self, work: Callable[..., _T], item: Any, *arguments: Any) -> _T:
        return self.each(work, [item], *arguments)[0]

    def on_tree(self, function: Callable[..., _T], program: Program, *arguments: Any) -> _T | None:
        return self.do(Lane.on_tree, function, program, *arguments)

    def abandon(self) -> None:
        for lane in self.lanes:
            lane.abandon()

    def close(self) -> None:
        self.is_closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for lane in self.lanes:
            lane.front_end.close()
        self.abandon()
        self._pool.shutdown()
        self.abandon()
