"""The oracle for a launch that one driver gets wrong.

The difference is always looked for in the plain kernel, since instrumenting changes what the optimiser does.
"""

import time
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from clinic.causes.explain import find_cause
from clinic.causes.model import Disagreement, Side
from clinic.interpreter.whole_launch import WholeLaunch
from clinic.kernel.source.edits import tokens
from clinic.launch.differences import find_differences
from clinic.launch.model import LaunchResult, LaunchSpec
from clinic.miscompiles.model import Miscompile, ReducedLaunch, RequiredValue
from clinic.miscompiles.reduce import requirements
from clinic.miscompiles.reduce.candidates import prepared
from clinic.miscompiles.reduce.checks import interpreted, kind_of, sanitizer_doubts
from clinic.miscompiles.reduce.requirements import ErrorKind
from clinic.reference.values import Anything, bounds_of
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.triager.reduce.oracle import Interest
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool

_FIRST_RUNS = 8  # of the original, to learn how often it is wrong
_RUNS_IF_STEADY, _RUNS_IF_UNSTEADY = 2, 32
_SECONDS_FOR_REPEATS = 2.0  # after which a launch is not run again
_FRESH_PROCESSES = 2
_INTERPRETER_SECONDS, _LEAST_INTERPRETER_SECONDS = 1.5, 0.5  # of CPU time; a longer launch is run on the reference
_SLOWER = 5  # how many times longer than the original a candidate may take, before it counts as a hang
_LEAST_PATIENCE = 10.0  # seconds
_SECONDS_FOR_SAMPLES, _SECONDS_FOR_CAUSE = 3.0, 60.0
_UNOPTIMISED = "-cl-opt-disable"


class _Rigour(IntEnum):
    QUICK = 0  # where the interpreter can run the whole launch, it stands in for the reference and the sanitizer
    FULL = 1  # each test also uses the reference, the sanitizer and the faulty driver without its optimiser
    FRESH = 2  # the faulty driver also gets a new process for each test


class Observation(NamedTuple):
    """A candidate that is wrong on the faulty driver."""

    launch: PreparedLaunch
    whole: WholeLaunch
    result: LaunchResult  # one that is wrong
    required: list[RequiredValue]  # with the values of that result
    runs: int
    wrong_runs: int


class _Standard(NamedTuple):
    """What the interpreter has shown of the last step. A later one may lose a doubt or a NaN, but not gain one."""

    doubts: frozenset[str]
    has_non_finite: bool
    seconds: float  # that the interpreter gets


def _error_kinds(miscompile: Miscompile) -> frozenset[ErrorKind]:
    if not any(each.kind == "value" for each in miscompile.disagreement.differences):
        return frozenset(["zero-sign"])
    return frozenset(["slight", "large"] if miscompile.cause.is_slight else ["large"])


def _may_be_zero(value: RequiredValue) -> bool:
    """A miscompiled kernel may read memory that nothing wrote. In another process that is often zero, and so right."""
    low, high = bounds_of(value.allowed)
    return low <= 0 <= high


def _unoptimised(spec: LaunchSpec) -> LaunchSpec:
    assert spec.program
    return spec._replace(program=spec.program._replace(options=f"{spec.program.options} {_UNOPTIMISED}"))


class MiscompileOracle:
    """A candidate is interesting if it is wrong in the same way as the original, and has gained nothing undefined.

    *The same way* means all of these: the error is as serious, the operation that was seen to be wrong is still there,
    no infinity or NaN has come in, a result that was always wrong still is, and `-cl-opt-disable` has the same effect.
    """

    has_widened = False

    def __init__(self, worker_pool: WorkerPool, miscompile: Miscompile) -> None:
        self.reduced: ReducedLaunch | None = None  # the last that was confirmed
        self._worker_pool = worker_pool
        self._original = miscompile
        self._kinds = _error_kinds(miscompile)
        self._operation = ""
        self._is_steady = True
        self._needs_nonzero = False
        self._patience: float | None = None
        self._rigour = _Rigour.QUICK
        self._standard: _Standard | None = None  # None until a step has been interpreted whole
        self._observations: dict[Candidate, Observation] = {}
        self._start: Observation | None = None
        self._start_doubts: set[str] | None = None
        self._first_interpreted: Observation | None = None
        self._is_first_right_unoptimised: bool | None = None

    def begin(self, worker: PoolWorker, start: Candidate) -> bool:
        """Learns how the unreduced candidate fails. Returns False if it does not."""
        if not (launch := prepared(worker, start, self._original)):
            return False
        started, self._is_steady = time.monotonic(), False
        if not (seen := self._by_comparison(worker, launch, self._faulty(worker), _FIRST_RUNS)):
            return False
        self._patience = max(_LEAST_PATIENCE, _SLOWER * (time.monotonic() - started))
        self._is_steady = seen.wrong_runs == seen.runs
        self._start = self._observations[start] = seen
        self._needs_nonzero = self._is_wrong([each for each in seen.required if not _may_be_zero(each)])
        violation = self._original.cause.violation
        if violation and violation.rule == "operation" and violation.step.operation in tokens(start.text):
            self._operation = violation.step.operation
        return True

    def observation(self, candidate: Candidate) -> Observation:
        """Takes a candidate that was interesting."""
        return self._observations[candidate]

    def adopt(self, candidate: Candidate) -> None:
        """Is told of each step that is kept."""
        if not (whole := self._observations[candidate].whole).problem:
            self._first_interpreted = self._first_interpreted or self._observations[candidate]
            seconds = max(_LEAST_INTERPRETER_SECONDS, _SLOWER * whole.seconds)
            self._standard = _Standard(frozenset(map(kind_of, whole.doubts)), whole.has_non_finite, seconds)

    def test(self, worker: PoolWorker, candidate: Candidate) -> Interest:
        if self._rigour < _Rigour.FRESH:
            found = self._observe(worker, candidate, self._faulty(worker))
        else:
            found = self._observe_afresh(worker, candidate)
        if isinstance(found, Interest):
            return found
        if self._rigour > _Rigour.QUICK and not self._is_alike(worker, found):
            return Interest.BORING
        if (self._rigour > _Rigour.QUICK or not self._standard) and self._new_doubts(worker, found.launch)[1]:
            return Interest.INVALID
        self._observations[candidate] = found
        return Interest.INTERESTING

    def confirm(self, forms: Sequence[Candidate]) -> Candidate | None:
        """It must be wrong in fresh processes, pass every check, and get the verdict `driver` as in `compare`."""
        pool, candidate = self._worker_pool, forms[0]
        found = pool.each(self._observe_afresh, [candidate] * _FRESH_PROCESSES)
        seen = [each for each in found if isinstance(each, Observation)]
        if len(seen) < (len(found) if self._is_steady else 1):
            return None
        if not pool.do(self._is_alike, seen[0]):
            return None
        doubts, new_doubts = pool.do(self._new_doubts, seen[0].launch)
        if new_doubts or not (miscompile := pool.do(self._proved, seen[0])):
            return None
        is_right_unoptimised = pool.do(self._is_right_unoptimised, seen[0])
        runs, wrong_runs = sum(each.runs for each in seen), sum(each.wrong_runs for each in seen)
        self._observations[candidate] = seen[0]
        self.reduced = ReducedLaunch(
            miscompile,
            tuple(seen[0].required),
            runs,
            wrong_runs,
            is_right_unoptimised,
            (*seen[0].whole.doubts, *sorted(doubts)),
        )
        return candidate

    def tighten(self) -> bool:
        if self._rigour == _Rigour.FRESH:
            return False
        self._rigour, self._standard = _Rigour(self._rigour + 1), None
        return True

    def _faulty(self, worker: PoolWorker) -> LaunchRunner:
        return worker.runner(self._original.faulty.target)

    def _reference(self, worker: PoolWorker) -> LaunchRunner:
        return worker.runner(self._original.reference.target)

    def _observe_afresh(self, worker: PoolWorker, candidate: Candidate) -> Observation | Interest:
        with worker.using(self._original.faulty.target) as fresh:
            return self._observe(worker, candidate, LaunchRunner(fresh))

    def _observe(self, worker: PoolWorker, candidate: Candidate, faulty: LaunchRunner) -> Observation | Interest:
        if self._operation and self._operation not in tokens(candidate.text):
            return Interest.BORING
        if not (launch := prepared(worker, candidate, self._original)):
            return Interest.INVALID
        runs = _RUNS_IF_STEADY if self._is_steady else _RUNS_IF_UNSTEADY
        if not (standard := self._standard):
            return self._by_comparison(worker, launch, faulty, runs) or Interest.BORING
        whole = interpreted(worker, launch, faulty, standard.seconds)
        if whole.problem or not standard.doubts.issuperset(map(kind_of, whole.doubts)):
            return Interest.INVALID
        if whole.has_non_finite > standard.has_non_finite or all(isinstance(e.allowed, Anything) for e in whole.stores):
            return Interest.INVALID
        found = self._repeated(launch, faulty, runs, lambda each: requirements.by_interpreter(launch, whole, each))
        return found._replace(whole=whole) if found else Interest.BORING

    def _by_comparison(
        self, worker: PoolWorker, launch: PreparedLaunch, faulty: LaunchRunner, runs: int
    ) -> Observation | None:
        """Runs the launch on both drivers, and asks the interpreter only if they differ."""
        right = self._reference(worker).run(launch.spec, self._patience)
        wholes: list[WholeLaunch] = []
        known: list[RequiredValue] = []

        def required(result: LaunchResult) -> list[RequiredValue]:
            disagreement = self._disagreement(worker, launch, result, right, _SECONDS_FOR_SAMPLES)
            if not any(each.kind in ("value", "zero-sign") for each in disagreement.differences):
                return []
            wholes[:] = wholes or [interpreted(worker, launch, faulty, _INTERPRETER_SECONDS)]
            if not wholes[0].problem:
                return requirements.by_interpreter(launch, wholes[0], result)
            if not self._is_wrong(again := requirements.given_by(result, known)):
                again = known[:] = requirements.by_comparison(disagreement)
            return again

        found = None if right.refusal else self._repeated(launch, faulty, runs, required)
        return found and found._replace(whole=wholes[0])

    def _repeated(
        self,
        launch: PreparedLaunch,
        faulty: LaunchRunner,
        most_runs: int,
        required: Callable[[LaunchResult], list[RequiredValue]],
    ) -> Observation | None:
        """A result that is wrong only in some runs counts if it is wrong in any, and may be wrong in other places."""
        self._worker_pool.tests += 1
        wrong, runs, deadline = [], 0, None
        while runs < most_runs and not (deadline and wrong and time.monotonic() > deadline):
            if (result := faulty.run(launch.spec, self._patience)).refusal:
                return None
            runs, deadline = runs + 1, deadline or time.monotonic() + _SECONDS_FOR_REPEATS
            if self._is_wrong(values := required(result)):
                wrong.append((result, values))
            elif self._is_steady or time.monotonic() > deadline + _SECONDS_FOR_REPEATS:
                break
        if not wrong or (self._is_steady and len(wrong) < runs):
            return None
        return Observation(launch, WholeLaunch(), *wrong[0], runs, len(wrong))

    def _is_wrong(self, values: Sequence[RequiredValue]) -> bool:
        wrong = (each for each in values if each.is_wrong and not (self._needs_nonzero and _may_be_zero(each)))
        return any(requirements.error_kind(each) in self._kinds for each in wrong)

    def _disagreement(
        self, worker: PoolWorker, launch: PreparedLaunch, wrong: LaunchResult, right: LaunchResult, seconds: float
    ) -> Disagreement:
        runners, abouts = (self._faulty(worker), self._reference(worker)), self._original.disagreement.sides
        first, second = (
            Side(side.name, side.about, result, runner)
            for side, result, runner in zip(abouts, (wrong, right), runners, strict=True)
        )
        differences = find_differences(launch.spec, launch.types, wrong, right)
        deadline = min(time.monotonic() + seconds, self._worker_pool.deadline)
        return Disagreement(launch, (first, second), differences, worker.front_end, deadline)

    def _is_right_unoptimised(self, worker: PoolWorker, seen: Observation) -> bool:
        result = self._faulty(worker).run(_unoptimised(seen.launch.spec), self._patience)
        return not result.refusal and not self._is_wrong(requirements.given_by(result, seen.required))

    def _is_alike(self, worker: PoolWorker, seen: Observation) -> bool:
        """Whether the reference is right, and the optimiser matters as much as it does in the original."""
        right = self._reference(worker).run(seen.launch.spec, self._patience)
        if right.refusal or any(each.is_wrong for each in requirements.given_by(right, seen.required)):
            return False
        if not (first := self._first_interpreted):  # a reference alone does not show that another result is wrong
            return True
        if self._is_first_right_unoptimised is None:
            self._is_first_right_unoptimised = self._is_right_unoptimised(worker, first)
        return self._is_right_unoptimised(worker, seen) == self._is_first_right_unoptimised

    def _new_doubts(self, worker: PoolWorker, launch: PreparedLaunch) -> tuple[set[str], set[str]]:
        """Returns all that the sanitizer finds on the reference, and those kinds that it does not in the original."""
        assert self._start and self._patience
        found = sanitizer_doubts(worker, launch, self._reference(worker), self._patience)
        if found and self._start_doubts is None:
            self._start_doubts = sanitizer_doubts(worker, self._start.launch, self._reference(worker), self._patience)
        return found, set(map(kind_of, found)) - set(map(kind_of, self._start_doubts or ()))

    def _proved(self, worker: PoolWorker, seen: Observation) -> Miscompile | None:
        right = self._reference(worker).run(seen.launch.spec, self._patience)
        if right.refusal:
            return None
        disagreement = self._disagreement(worker, seen.launch, seen.result, right, _SECONDS_FOR_CAUSE)
        cause = find_cause(disagreement, LaunchSanitizer(worker.front_end))
        return Miscompile(disagreement, cause) if cause.faulty_targets == (self._original.faulty.name,) else None
