"""Runs the steps of one miscompile's triage against its time budget. A step that runs out of time keeps what it has."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from clinic.builder.deadlines import OutOfTime
from clinic.comparer.comparison import Workspace
from clinic.errors import ClinicError
from clinic.findings.model import Reduction, Workaround
from clinic.findings.words import counted
from clinic.instrument.device_macros import MacrosDiffer
from clinic.kernel.source.edits import decoded, encoded
from clinic.launch.model import LaunchSpec, ProgramSpec
from clinic.miscompiles.model import Miscompile, ReducedLaunch
from clinic.miscompiles.reduce.candidates import launch_size, with_spec
from clinic.miscompiles.reduce.oracle import MiscompileOracle
from clinic.miscompiles.reduce.reducer import LaunchReducer, only_kernel
from clinic.miscompiles.workaround.original import case_of
from clinic.miscompiles.workaround.remembering import remember_workaround
from clinic.miscompiles.workaround.search import find_workaround
from clinic.progress import ProgressLine
from clinic.targets.model import BrokenTarget, TargetLost
from clinic.triager.limits import TriageLimits
from clinic.triager.reduce.formatting import formatted
from clinic.triager.reduce.pool import Candidate, WorkerPool
from clinic.triager.session import Progress

_AFTERWARDS = 40.0  # seconds after a deadline, to take the user's data out of the result so far and confirm it
_REDUCING = 0.6  # of the time that is left, after which the search for a workaround starts at the latest
_REDUCING_AGAIN = 0.2  # the same for a run that goes on from an earlier one


class MiscompileSession:
    """The state of one triage. Its members are consistent at any time, so a report can be made after Ctrl-C."""

    def __init__(
        self, miscompile: Miscompile, workspace: Workspace, limits: TriageLimits, on_progress: Progress | None = None
    ) -> None:
        self.miscompile = miscompile
        self.workspace = workspace
        self.limits = limits
        self.case = case_of(miscompile, workspace)
        self.workaround: Workaround | None = None
        self.healed: Candidate | None = None  # the program with the workaround applied
        self.is_remembered = False  # `run --heal` will apply it
        self.not_remembered = ""  # a clause, if storing it for that has failed
        self.has_searched = False  # the search for a workaround ran to its end
        self.is_finished = False  # the reduction
        self.is_interrupted = False
        self.loss: TargetLost | BrokenTarget | None = None  # that ended the work
        self.obstacle = ""  # a clause that says why the reduction could not start
        self._say = on_progress or (lambda _: None)
        self._end = (limits.started or time.monotonic()) + (limits.budget or math.inf)
        self._worker_pool = WorkerPool(miscompile.faulty.target)
        self._oracle = MiscompileOracle(self._worker_pool, miscompile)
        self._reducer: LaunchReducer | None = None
        self._seconds = 0.0  # of the reduction
        self._tests = 0

    def close(self) -> None:
        self._worker_pool.close()

    @property
    def reduced(self) -> ReducedLaunch | None:
        return self._oracle.reduced

    def pursue(self, resumed: LaunchSpec | None, on_step: Callable[[LaunchSpec], None]) -> None:
        """`resumed` is an earlier reduction's result, and `on_step` is given each smaller launch with its program."""
        now = time.monotonic()
        try:
            self._worker_pool.deadline = max(self._end, now + _AFTERWARDS)
            with suppress(OutOfTime):
                self._begin_reduction(resumed, on_step)
            share = _REDUCING_AGAIN if resumed else _REDUCING
            self._reduce(now + share * (self._end - now) if self.limits.is_whole else self._end)
            if self.limits.is_whole:
                self._worker_pool.deadline = self._end
                with suppress(OutOfTime):
                    self._search()
            if not self.is_finished and time.monotonic() < self._end - _AFTERWARDS / 2:
                self._reduce(self._end)
        except KeyboardInterrupt:
            self.is_interrupted = True
        except (TargetLost, BrokenTarget) as loss:
            self.loss = loss

    def _starts(self) -> list[Candidate]:
        """Returns the source as the faulty driver expands it: first with only what the kernel needs, and then whole."""
        spec = self.miscompile.launch.spec
        assert spec.program
        try:
            expansion = self.miscompile.faulty.expansion(spec.program)
        except MacrosDiffer as error:
            self.obstacle = f"its macros could not be expanded: {error}"
            return []
        text, options = expansion.text[expansion.start :], Candidate("", spec.program.options)
        whole = with_spec(options.without_options("-[DUI]|-include")._replace(text=text), spec)
        part = self._worker_pool.on_tree(only_kernel, whole, spec.kernel) or text
        return [whole._replace(text=each) for each in dict.fromkeys((part, text))]

    def _begin_reduction(self, resumed: LaunchSpec | None, on_step: Callable[[LaunchSpec], None]) -> None:
        pool, original = self._worker_pool, self.case.program._replace(options="").size
        self._say(f"reducing launch {self.miscompile.launch.recorded.number} (`{self.miscompile.launch.spec.kernel}`)")
        if not (start := next((each for each in self._starts() if pool.do(self._oracle.begin, each)), None)):
            self.obstacle = self.obstacle or "it is no longer wrong as one source with its macros expanded"
            return

        def on_progress(program: Candidate) -> None:
            spec = self._oracle.observation(program).launch.spec
            on_step(spec)
            left = f"{program._replace(options='').size} of {original} characters and {launch_size(spec)} left"
            self._say(ProgressLine(f"reducing: {left}, {counted(pool.tests, 'test')}", topic="reducing"))

        self._reducer = LaunchReducer(pool, self._oracle, start, self.miscompile.faulty, on_progress)
        if resumed and resumed.program:
            self._reducer.resume(with_spec(_candidate(resumed.program), resumed))

    def _reduce(self, deadline: float) -> None:
        """Reduces until the deadline, and has the result so far confirmed."""
        if not (reducer := self._reducer):
            return
        pool = self._worker_pool
        started, tests, pool.deadline = time.monotonic(), pool.tests, deadline
        try:
            reducer.run()
            self.is_finished = True
        except OutOfTime:
            pool.deadline = time.monotonic() + _AFTERWARDS
            with suppress(OutOfTime):
                reducer.conclude()
        finally:
            self._seconds += time.monotonic() - started
            self._tests += pool.tests - tests

    def _search(self) -> None:
        self._say("looking for a workaround")
        smaller = self._reducer.quick_launch if self._reducer else None
        if found := find_workaround(self.miscompile, self.workspace, self._worker_pool, self.reduced, smaller):
            self.workaround, self.healed = found.workaround, found.program
            try:
                self.is_remembered = bool(remember_workaround(found, self.miscompile, self.workspace))
            except ClinicError as error:
                self.not_remembered = str(error)
        self.has_searched = True

    @property
    def may_be_sent(self) -> bool:
        """Whether a report may quote the reduced kernel, by the same rule as for a crash."""
        reducer = self._reducer
        if not reducer or not self.reduced or not reducer.has_only_needed_options:
            return False
        return self.is_finished or not reducer.is_nearly_whole

    @property
    def reduction(self) -> Reduction | None:
        if not self._reducer:
            return None
        spec = self.reduced.spec if self.reduced else self._oracle.observation(self._reducer.best).launch.spec
        assert spec.program
        program = _candidate(spec.program)
        source = encoded(program.text if self.reduced else formatted(program.text)).decode(errors="replace")
        size, original = (each._replace(options="").size for each in (program, self.case.program))
        is_finished = self.is_finished and bool(self.reduced)
        seconds = round(self._seconds, 2)
        return Reduction(self._tests, seconds, source, program.options, size, original, is_finished, launch_size(spec))


def _candidate(program: ProgramSpec) -> Candidate:
    return Candidate(decoded(program.source), program.options)
