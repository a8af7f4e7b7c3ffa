"""Runs a changed program on the recorded inputs of every launch that would get it, on both drivers.

On the reference it must give what the original gives there. On the faulty driver, in a process that has run nothing
else, it must give a right result.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple

from clinic.causes.explain import find_cause
from clinic.comparer.comparison import Workspace
from clinic.comparer.launches import prepared
from clinic.findings.model import Finding
from clinic.findings.words import some_of
from clinic.launch.model import LaunchResult, ProgramSpec
from clinic.miscompiles.workaround.changes import ChangedBuild, Patcher, SourceChange
from clinic.miscompiles.workaround.judging import Drivers, LaunchJudge, side_of
from clinic.miscompiles.workaround.reach import kernel_digests
from clinic.miscompiles.workaround.screening import WrongLaunch
from clinic.recording.reader import launches_without_data
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.triager.reduce.pool import PoolWorker, WorkerPool
from clinic.triager.workaround.probes import ProbedSource, probes_in

_FIRST_RUNS = 3  # on the faulty driver, of each kernel's first launch
_MOST_PROBED = 8  # launches of one kernel in one program
_SECONDS_FOR_PROBES = 30.0

# `unchanged` is the faulty driver's own result for the original, in another kernel than the miscompiled one.
_Outcome = Literal["equal", "allowed", "unchanged", "still-wrong", "rejected", "not-run"]


class Rejection(NamedTuple):
    """A launch in which a changed program is not shown to be right."""

    judge: LaunchJudge
    wrong: LaunchResult | None  # the faulty driver's result, if that is proved wrong as the original's is


@dataclass
class Checked:
    """What the launches have shown of a change that none of them speaks against."""

    outcomes: Counter[_Outcome] = field(default_factory=Counter)
    kernels: dict[str, None] = field(default_factory=dict)  # that were run, and that the change reaches
    builds: dict[ChangedBuild, None] = field(default_factory=dict)  # with a launch that was run
    rounded_on_reference: int = 0  # launches whose result there is allowed, but not the original's
    reordered: set[str] = field(default_factory=set)  # the lists whose entries came in more than one order
    left_wrong: list[Rejection] = field(default_factory=list)  # in kernels that the change does not reach
    gaps: dict[str, None] = field(default_factory=dict)  # clauses on why it is not shown to keep the meaning
    not_run: Counter[str] = field(default_factory=Counter)  # launches, by kernel
    reaching: dict[tuple[ProgramSpec, str], list[int]] = field(default_factory=dict)  # the launches' positions


class _Trial(NamedTuple):
    """One launch with a changed program."""

    judge: LaunchJudge
    program: ProgramSpec
    is_reached: bool  # the change reaches its kernel
    is_new: bool  # it is the first launch of its kernel in this program
    is_proved: bool


class Verifier:
    """Checks changes for one miscompile."""

    def __init__(self, workspace: Workspace, worker_pool: WorkerPool, drivers: Drivers, first: WrongLaunch) -> None:
        self._workspace = workspace
        self._worker_pool = worker_pool
        self._drivers = drivers
        self._first = first
        self.patcher = Patcher(first.judge.launch)
        self._sanitizer = LaunchSanitizer(workspace.front_end)
        self._digests = cache(self._kernel_digests)
        self._numbers = [each.number for each in launches_without_data(workspace.recording)]
        # The launches that have spoken against a change, by their numbers. They are run first.
        self._judges = {first.judge.launch.recorded.number: first.judge}
        # Those of them in which the interpreter could not judge a steady result of the reference. That takes long.
        self._unjudged: set[LaunchJudge] = set()

    @cached_property
    def _is_fault_seen(self) -> bool:
        """If the interpreter cannot tell the wrong result from a right one, its bounds do not vouch for that kernel."""
        return self._first.judge.judged_on_faulty(self._first.wrong) == "wrong"

    def _judge(self, position: int) -> LaunchJudge | None:
        """Returns None for a launch that cannot be replayed."""
        if known := self._judges.get(self._numbers[position]):
            return known
        workspace = self._workspace
        recorded = workspace.recording.launches[position]
        launch = prepared(workspace.preparer, recorded, workspace.targets.besides(recorded.device))
        return None if isinstance(launch, Finding) else LaunchJudge(launch, self._drivers)

    def _positions(self) -> Iterator[int]:
        """Yields those of the launches whose program has the source, or shares a header with it."""
        launches = self._workspace.recording.launches
        for position in sorted(range(len(launches)), key=lambda at: self._numbers[at] not in self._judges):
            if self.patcher.may_change(launches[position].program):
                yield position

    def _kernel_digests(self, program: ProgramSpec) -> dict[str, str]:
        unit = self._drivers.faulty.unit(program)
        unit = unit._replace(options=f"{self._worker_pool.macros} {unit.options}")
        return self._workspace.front_end.on_tree(kernel_digests, unit) or {}

    def _is_reached(self, launch: PreparedLaunch, changed: ProgramSpec) -> bool:
        original, kernel = launch.spec.program, launch.spec.kernel
        assert original
        if original.linked or launch.spec.state or original.options != changed.options:
            return True
        before = self._digests(original).get(kernel)
        return not before or before != self._digests(changed).get(kernel)

    def checked(self, change: SourceChange, *, is_proved: bool) -> Checked | Rejection:
        """`is_proved` says that the change keeps the meaning by the rules of OpenCL C. Raises `OutOfTime`."""
        checked, seen, faulty = Checked(), set[object](), self._drivers.faulty
        with closing(LaunchRunner(faulty.target.clone(), faulty.time_limits)) as fresh:
            for position in self._positions():
                if not (judge := self._judge(position)):
                    checked.not_run[self._workspace.recording.launches[position].spec.kernel] += 1
                    continue
                launch = judge.launch
                if not (program := self.patcher.program(launch, change)):
                    continue
                key = program, launch.spec.kernel
                trial = _Trial(judge, program, self._is_reached(launch, program), key not in seen, is_proved)
                seen.add(key)
                outcome, result = self._outcome(trial, fresh, checked)
                if outcome in ("still-wrong", "rejected"):
                    self._judges[launch.recorded.number] = judge
                    rejection = Rejection(judge, result if outcome == "still-wrong" else None)
                    if trial.is_reached or not rejection.wrong or self._is_miscompiled(launch):
                        return rejection
                    checked.left_wrong.append(rejection)
                elif outcome == "not-run":
                    checked.not_run[launch.spec.kernel] += trial.is_reached
                elif trial.is_reached:
                    checked.outcomes[outcome] += 1
                    checked.kernels[launch.spec.kernel] = None
                    checked.reordered |= judge.reordered
                    checked.reaching.setdefault(key, []).append(position)
                if outcome != "not-run":
                    checked.builds |= dict.fromkeys(self.patcher.builds(launch, change))
        return checked

    def _is_miscompiled(self, launch: PreparedLaunch) -> bool:
        return launch.spec.kernel == self._first.judge.launch.spec.kernel

    def _outcome(self, trial: _Trial, fresh: LaunchRunner, checked: Checked) -> tuple[_Outcome, LaunchResult]:
        """Returns the worst outcome of the launch's runs, with the faulty driver's result in that run."""
        judge, pool = trial.judge, self._worker_pool
        spec = judge.launch.spec._replace(program=trial.program)
        runs = self._first.runs if self._is_miscompiled(judge.launch) else _FIRST_RUNS if trial.is_new else 1

        def on_faulty() -> list[LaunchResult]:
            distinct = [fresh.run(spec)]
            for _ in range(0 if distinct[0].refusal else runs - 1):
                result = fresh.run(spec)
                distinct += [] if any(judge.are_equal(result, each) for each in distinct) else [result]
            return [judge.on_faulty, *distinct]

        def on_reference() -> list[LaunchResult]:
            original = judge.on_reference
            return [
                original,
                self._drivers.reference.run(spec) if trial.is_reached and not original.refusal else original,
            ]

        (before, *results), (expected, there) = pool.each(lambda _, work: work(), [on_faulty, on_reference])
        if before.refusal and expected.refusal:
            return "not-run", results[0]
        if not pool.do(lambda _, result: self._keeps_meaning(trial, result, checked), there):
            return "rejected", results[0]
        worst: _Outcome = "equal"
        for result in results:
            outcome = pool.do(self._on_faulty, trial, result, there)
            if outcome in ("still-wrong", "rejected", "not-run"):
                return outcome, result
            worst = worst if outcome == "equal" else outcome
        return worst, results[0]

    def _keeps_meaning(self, trial: _Trial, result: LaunchResult, checked: Checked) -> bool:
        """Judges the changed program's result on the reference."""
        judge, reference = trial.judge, self._drivers.reference
        original = judge.on_reference
        if result is original:
            return True
        if result.refusal or set(result.overruns) - set(original.overruns):
            return False
        is_judged = judge not in self._unjudged or judge.are_equal(result, original)
        judgement = judge.judged(side_of(reference, result), side_of(reference, original)) if is_judged else "unknown"
        if judgement != "unknown":
            checked.rounded_on_reference += judgement == "allowed"
            return judgement != "wrong"
        again = [each for _ in range(_FIRST_RUNS) if not (each := reference.run(judge.launch.spec)).refusal]
        varying = {each.name for other in again for each in judge.differences(original, other)}
        if not varying:
            self._unjudged.add(judge)
        if not varying or not {each.name for each in judge.differences(result, original)} <= varying:
            return False
        if not trial.is_proved:
            checked.gaps[f"the results of `{judge.launch.spec.kernel}` vary on `{reference.name}` too"] = None
        return True

    def _on_faulty(self, _: PoolWorker, trial: _Trial, result: LaunchResult, there: LaunchResult) -> _Outcome:
        """Judges a result of the faulty driver. `there` is the reference's for the changed program."""
        judge, faulty = trial.judge, self._drivers.faulty
        original, is_miscompiled = judge.on_faulty, self._is_miscompiled(judge.launch)
        if result.refusal:
            return "not-run" if result.obstacle == original.obstacle else "rejected"
        if set(result.overruns) - set(judge.on_reference.overruns) and (trial.is_reached or not original.overruns):
            return "rejected"
        is_unchanged = judge.are_equal(result, original)
        if judge.are_equal(result, judge.on_reference):
            if is_unchanged or original.refusal or judge is self._first.judge:
                return "equal"
            # Here it may be the reference that is wrong.
            is_wrong = judge.judged(side_of(faulty, result), side_of(faulty, original)) == "wrong"
            return "rejected" if is_wrong else "equal"
        if is_unchanged and (judge.on_reference.refusal or not (is_miscompiled or trial.is_new)):
            return "not-run" if is_miscompiled else "unchanged"
        judgement = judge.judged_on_faulty(result)
        if judgement == "wrong":
            was_wrong = not original.refusal and judge.judged_on_faulty(original) == "wrong"
            return "still-wrong" if was_wrong and not judge.on_reference.refusal else "rejected"
        if judgement == "allowed" and (self._is_fault_seen or not is_miscompiled):
            return "allowed"
        if not is_miscompiled and (is_unchanged or (not trial.is_reached and self._varies(judge))):
            return "unchanged"
        return self._by_cause(trial, result, there)

    def _varies(self, judge: LaunchJudge) -> bool:
        runs = (self._drivers.faulty.run(judge.launch.spec) for _ in range(self._first.runs + _FIRST_RUNS))
        return not all(judge.are_equal(each, judge.on_faulty) for each in runs)

    def _by_cause(self, trial: _Trial, result: LaunchResult, there: LaunchResult) -> _Outcome:
        """Examines the changed program as `clinic compare` would."""
        judge, (faulty, reference, *_) = trial.judge, self._drivers
        if there.refusal:
            return "rejected"
        launch = judge.launch._replace(
            spec=judge.launch.spec._replace(program=trial.program),
            unit=judge.launch.unit._replace(source=trial.program.source, options=faulty.unit(trial.program).options),
        )
        disagreement = judge.disagreement(side_of(faulty, result), side_of(reference, there))._replace(launch=launch)
        if not disagreement.differences:
            return "allowed" if judge.are_equal(result, there) else "rejected"
        others = [each for each in self._workspace.targets.runners if each not in (faulty, reference)]
        cause, is_unchanged = (
            find_cause(disagreement, self._sanitizer, others),
            judge.are_equal(result, judge.on_faulty),
        )
        if cause.verdict == "driver" and is_unchanged:
            return "still-wrong" if faulty.name in cause.faulty_targets else "allowed"
        return "allowed" if cause.verdict == "allowed" else "rejected"

    def unreached(self, versions: Sequence[ProbedSource | None], checked: Checked) -> str:
        """Returns a clause unless the launches pass every probe. The versions have the same probes."""
        if not versions[0]:
            return "it could not be shown that the launches reach the changed code"
        left = set(range(len(versions[0].probes)))
        positions = [at for each in checked.reaching.values() for at in _spread(each)]
        # A change may be in a branch of an `#if` that only the faulty driver compiles.
        for runner in (self._drivers.reference, self._drivers.faulty):
            for version, position in ((each, at) for each in versions if each for at in positions):
                if left and (judge := self._judge(position)):
                    program = self.patcher.program(judge.launch, SourceChange(version.text))
                    spec = judge.launch.spec._replace(program=program or judge.launch.spec.program)
                    result = self._worker_pool.do(lambda _, on: on.run(spec, _SECONDS_FOR_PROBES), runner)  # noqa: B023
                    left -= probes_in(result.printed)
        functions = list(dict.fromkeys(versions[0].probes[number].function for number in sorted(left)))
        return f"no recorded launch was seen to reach all the changed code in {some_of(functions)}" if left else ""


def _spread(positions: list[int]) -> list[int]:
    return positions[:: math.ceil(len(positions) / _MOST_PROBED)]
