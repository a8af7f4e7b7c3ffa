"""Goes through a recording: compares its launches, finds the causes, follows the growth, and looks for leads."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from clinic import progress
from clinic.builder.rules import finding
from clinic.comparer.growth import growth_steps
from clinic.comparer.investigation import Case, Investigation
from clinic.comparer.launches import prepared, runners_for_checks
from clinic.comparer.leads import Leads, LeadSearch
from clinic.comparer.mismatches import LaunchComparison, MismatchFinder
from clinic.comparer.targets import Targets
from clinic.comparer.uninitialised import UninitialisedBytes
from clinic.findings.model import Finding, Growth
from clinic.findings.rules import RuleSelection
from clinic.findings.words import counted
from clinic.kernel.frontend import FrontEnd
from clinic.launch.model import MOST_PRINTED
from clinic.recording.model import Recording
from clinic.replayer import rules
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.obstacles import (
    adaptation_notes,
    launch_finding,
    obstacle_finding,
    overrun_finding,
    without_outputs,
)
from clinic.replayer.programs import LaunchPreparer
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer

# The shares of the budget by which each part of the work ends. What a part leaves goes to those after it.
_END_OF_REPEATS, _END_OF_COMPARING, _END_OF_CAUSES = 0.3, 0.6, 0.9
_SHARE_FOR_GROWTH = 0.1
_MOST_GROWTH_STEPS = 500


class Workspace(NamedTuple):
    """What a comparison works on, and with."""

    recording: Recording
    positions: list[int]  # of the chosen launches
    targets: Targets
    preparer: LaunchPreparer
    front_end: FrontEnd
    rules_on: RuleSelection
    budget: float  # seconds


class Comparison:
    """Its members are consistent at any time, so a report can be made after Ctrl-C."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.investigation = Investigation()
        self.compared: Counter[tuple[str, ...]] = Counter()  # launches, by the targets that have a result for them
        self.with_second_driver = 0  # launches
        self.lacks_recorded_outputs = False  # of a launch that the targets have run
        self.growth: list[Growth] = []
        self.leads: Leads | None = None
        self.is_complete = True  # no target became unavailable
        self.is_interrupted = False
        self.compiler_failures: dict[LaunchRunner, PreparedLaunch] = {}  # the first at which each crashes or hangs
        self._notes: dict[object, Finding] = {}
        self._visited = 0
        self._runnable: dict[int, list[LaunchRunner]] = {}  # by position: the runners for the checks, the best first
        self._hung: set[int] = set()  # the positions of the launches that end on no target
        self._failing: dict[str, int] = {}  # for each kernel, the first position at which it overruns, crashes or hangs
        self._sanitizer = LaunchSanitizer(workspace.front_end)
        self._started = time.monotonic()

    @property
    def findings(self) -> list[Finding]:
        """Those on launches that failed, were adapted, or were not compared."""
        found = list(self._notes.values())
        left = len(self.workspace.positions) - self._visited
        if self.is_interrupted:
            rest = f" before {counted(left, 'launch was', 'launches were')} compared" if left else ""
            found.append(finding(rules.NOT_REPLAYED, f"the comparison was interrupted{rest}"))
        elif left:
            message = f"the time ran out before {counted(left, 'launch was', 'launches were')} compared"
            found.append(
                finding(rules.NOT_REPLAYED, message, "raise `--budget`, or choose with `--kernel` or `--launch`")
            )
        return found

    def examined_cases(self) -> Iterator[Case]:
        """Compares the launches, and yields each case as soon as its cause is known."""
        self._compare_launches()
        workspace, deadline = self.workspace, self._time(_END_OF_CAUSES)
        return self.investigation.examine(workspace.front_end, self._sanitizer, workspace.targets.runners, deadline)

    def run(self) -> None:
        try:
            list(self.examined_cases())
            self._follow_growth()
            self.look_for_leads()
        finally:
            progress.status("")

    def look_for_leads(self) -> None:
        """Checks every launch, unless a serious fault is known. Then it checks only those that crash or overrun."""
        if not any(case.cause and case.cause.is_serious_fault for case in self.investigation.cases):
            self._look_for_leads(list(self._runnable))
        elif failing := [each for each in self._failing.values() if each in self._runnable]:
            self._look_for_leads(failing)

    def _time(self, share: float) -> float:
        return self._started + share * self.workspace.budget

    def _fold(self, note: Finding, *key: object, subject: object = None) -> None:
        """Keeps one note for each rule and subject, which is the kernel by default."""
        if (known := self._notes.setdefault((note.rule, subject or note.kernel, *key), note)) is not note:
            known.count += 1

    def _prepared(self, position: int) -> PreparedLaunch | Finding:
        launch, targets = self.workspace.recording.launches[position], self.workspace.targets
        return prepared(self.workspace.preparer, launch, targets.besides(launch.device))

    def _compare_launches(self) -> None:
        """Once time is short, only each kernel's first launch is compared."""
        workspace, seen = self.workspace, set[object]()
        uses_recorded = not workspace.recording.is_sanitized
        finder = MismatchFinder(
            workspace.targets, UninitialisedBytes(workspace.recording), uses_recorded_results=uses_recorded
        )
        with closing(finder):
            for done, position in enumerate(workspace.positions):
                recorded, now = workspace.recording.launches[position], time.monotonic()
                key = recorded.program_id, recorded.spec.kernel
                if now > self._time(_END_OF_COMPARING):
                    break
                if key in seen and recorded.outputs and now > self._time(_END_OF_REPEATS):
                    continue
                seen.add(key)
                progress.status(
                    f"comparing `{recorded.spec.kernel}`; {done} of {len(workspace.positions)} launches done"
                )
                if isinstance(launch := self._prepared(position), Finding):
                    self._fold(launch)
                else:
                    self._add(position, launch, finder.compare(launch))
                self._visited += 1

    def _add(self, position: int, launch: PreparedLaunch, comparison: LaunchComparison) -> None:
        if comparison.compared:
            self.compared[comparison.compared] += 1
        self.with_second_driver += int(comparison.has_second_driver)
        if comparison.compared and not launch.recorded.outputs:
            self._add_unfinished(launch)
        for mismatch in comparison.mismatches:
            self.investigation.add(mismatch)
        for runner, result in comparison.replays.items():
            for note in adaptation_notes(launch, runner, result):
                self._notes.setdefault(note.message, note)
            if overrun := overrun_finding(launch, runner, result):
                self._fold(overrun)
            if overrun or result.obstacle in ("crash", "hang"):
                self._failing.setdefault(launch.spec.kernel, position)
            if result.obstacle in ("compiler-crash", "compiler-hang"):
                self.compiler_failures.setdefault(runner, launch)
            if result.refusal:
                subject = launch.spec.program if result.obstacle == "build" else launch.spec.kernel
                self._fold(obstacle_finding(launch, runner, result), runner.name, result.obstacle, subject=subject)
                self.is_complete &= result.obstacle != "unavailable"
            elif not result.is_printed_whole:
                message = f"`{launch.spec.kernel}` prints {MOST_PRINTED >> 20} MiB or more, so that was not compared"
                self._fold(launch_finding(rules.NOT_REPLAYED, launch, message), "printed")
        if able := runners_for_checks(comparison.replays):
            self._runnable[position] = able
            if comparison.replays[able[0]].obstacle == "hang":
                self._hung.add(position)

    def _add_unfinished(self, launch: PreparedLaunch) -> None:
        """Where the program merely ended first, a replay on its own driver stands in for the recorded result."""
        targets, device = self.workspace.targets, launch.recorded.device
        if launch.recorded.result or not targets.same_as(device):
            self.lacks_recorded_outputs = True
            message = f"{without_outputs(launch)}, so the program's run on `{targets.name_of(device)}` was not compared"
            self._fold(launch_finding(rules.NOT_REPLAYED, launch, message), "unfinished")

    def _launches_from(self, number: int) -> Iterator[PreparedLaunch]:
        launches = self.workspace.recording.launches
        positions = [each for each in self._runnable if launches[each].number >= number]
        for position in positions[:_MOST_GROWTH_STEPS]:
            if isinstance(launch := self._prepared(position), PreparedLaunch):
                yield launch

    def _follow_growth(self) -> None:
        """Follows the first difference in values between the recorded device and another."""
        if self.workspace.recording.is_sanitized:
            return
        for case in self.investigation.cases:
            mismatch, (first, second) = case.mismatch, case.mismatch.sides
            is_recorded = first.name == self.workspace.targets.name_of(mismatch.launch.recorded.device)
            if is_recorded and second.runner and first.name != second.name and mismatch.relative_error:
                progress.status("following the difference from launch to launch")
                deadline = min(time.monotonic() + _SHARE_FOR_GROWTH * self.workspace.budget, self._time(1))
                steps = growth_steps(self._launches_from(mismatch.launch.recorded.number), second.runner, deadline)
                if steps[1:] and any(step.share for step in steps):
                    self.growth.append(Growth((first.name, second.name), steps))
                return

    def _look_for_leads(self, positions: list[int]) -> None:
        workspace = self.workspace
        search = LeadSearch(
            workspace.recording, workspace.preparer.location, self._sanitizer, workspace.rules_on, self._time(1)
        )
        for done, position in enumerate(positions):
            if isinstance(launch := self._prepared(position), PreparedLaunch):
                progress.status(f"checking `{launch.spec.kernel}`; {done} of {len(positions)} launches done")
                search.add(launch, self._runnable[position], has_hung=position in self._hung)
        self.leads = search.finish()
