"""Tells with one build whether a change is worth verifying: it runs a launch that is wrong on the faulty driver."""

import math
import time
from typing import Literal, NamedTuple

from clinic.launch.model import LaunchResult, ProgramSpec
from clinic.miscompiles.workaround.judging import Drivers, LaunchJudge
from clinic.triager.reduce.pool import PoolWorker

_STEADY_RUNS = 3  # of a launch whose result has never varied
_FIRST_RUNS, _SAMPLED_RUNS = 5, 24  # of the original: to see whether it varies, and how often it is wrong
_LEAST_RUNS, _MOST_RUNS = 8, 256  # of a launch whose result varies
_SECONDS_FOR_SAMPLING = 3.0
_MISS_RATE = 1e-4  # the chance that a change which does not help is right in all its runs
_MUCH_SMALLER = 16  # times the fault's error; a run with such an error is not counted as showing the fault


class Screening(NamedTuple):
    """What a changed program did. `promising` is a result that only a search for its cause can judge."""

    outcome: Literal["right", "promising", "differently-wrong", "unchanged", "failed"]
    error: float = 0.0  # the largest relative one, by which it differs from the reference's result, if it passes

    @property
    def passes(self) -> bool:
        return self.outcome in ("right", "promising")


class WrongLaunch:
    """A launch in which the faulty driver has given a wrong result for the original."""

    def __init__(self, judge: LaunchJudge, drivers: Drivers, wrong: LaunchResult, *, may_vary: bool = False) -> None:
        self.judge = judge
        self.wrong = wrong
        self.part: WrongLaunch | None = None  # a smaller launch that is wrong too, and that the interpreter can judge
        self._drivers = drivers
        self._differences = judge.differences(wrong, judge.on_reference)
        self.runs = self._runs_needed(may_vary=may_vary)  # in which a changed program must be right; 0 if none suffice

    def _error(self, result: LaunchResult) -> float:
        """It is at most 1, since a result that varies may have a NaN in one run, and wrong numbers in the next."""
        differences = self.judge.differences(result, self.judge.on_reference)
        return min(max((each.relative_error for each in differences), default=0.0), 1.0)

    def _runs_needed(self, *, may_vary: bool) -> int:
        """Finds out how often the original is wrong."""
        judge, end, least_error = self.judge, time.monotonic() + _SECONDS_FOR_SAMPLING, self._error(self.wrong)
        runs = wrong_runs = 0
        while runs < (_MOST_RUNS if not wrong_runs else _SAMPLED_RUNS if may_vary else _FIRST_RUNS):
            result = self._drivers.faulty.run(judge.launch.spec)
            may_vary |= not judge.are_equal(result, self.wrong)
            is_large = not result.refusal and self._error(result) >= least_error / _MUCH_SMALLER
            runs, wrong_runs = runs + 1, wrong_runs + (is_large and not judge.are_equal(result, judge.on_reference))
            if time.monotonic() > (end if wrong_runs and runs > 1 else self._drivers.deadline):
                break
        if not may_vary or not wrong_runs:
            return _STEADY_RUNS if wrong_runs else 0
        share = wrong_runs / (runs + 1)
        return max(math.ceil(math.log(_MISS_RATE) / math.log(1 - share)), _LEAST_RUNS)

    def screened(self, worker: PoolWorker, program: ProgramSpec) -> Screening:
        if self.part and not (screening := self.part.screened(worker, program)).passes:
            return screening
        runner, spec = worker.runner(self._drivers.faulty.target), self.judge.launch.spec._replace(program=program)
        runner.time_limits = self._drivers.faulty.time_limits
        found, last = Screening("right"), None
        for _ in range(self.runs):
            result = runner.run(spec)
            if last is None or not self.judge.are_equal(result, last):
                last = result
                if not (screening := self._screening(result)).passes:
                    return screening
                found = max(found, screening, key=lambda each: (each.outcome != "right", each.error))
        return found

    def _screening(self, result: LaunchResult) -> Screening:
        if result.refusal:
            return Screening("failed")
        if self.judge.are_equal(result, self.wrong):
            return Screening("unchanged")
        if self.part and 0 < (error := self._error(result)) < self._error(self.wrong) / _MUCH_SMALLER:
            return Screening("promising", error)  # the part is right, and the whole is slow to judge
        judgement = self.judge.judged_on_faulty(result)
        if judgement in ("equal", "allowed"):
            return Screening("right", self._error(result))
        has_moved = any(each.largest.data_in(result) != each.largest.data[0] for each in self._differences)
        if judgement == "unknown" and has_moved:
            return Screening("promising", self._error(result))
        return Screening("differently-wrong")
