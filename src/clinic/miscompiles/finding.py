"""Compares a recording until it finds a launch that a driver on this machine is proved to get wrong."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from clinic.cache.store import Store
from clinic.causes.explain import find_cause
from clinic.causes.model import Disagreement, Side
from clinic.comparer.comparison import Comparison, Workspace
from clinic.comparer.investigation import Case
from clinic.comparer.launches import selected_positions
from clinic.comparer.targets import Targets
from clinic.findings.rules import RuleSelection
from clinic.kernel.frontend import FrontEnd
from clinic.launch.differences import find_differences
from clinic.launch.selection import LaunchSelection
from clinic.miscompiles.model import Miscompile
from clinic.recording.model import Recording
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.programs import LaunchPreparer
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.targets.model import Settings

_SHARE_FOR_ANOTHER = 0.3  # of the budget, for a proof against another reference


@contextmanager
def comparison_of(
    recording: Recording,
    settings: Settings,
    budget: float,
    *,
    target: str | None = None,
    selection: LaunchSelection | None = None,
    rules_on: RuleSelection | None = None,
    scheduler: str | None = None,
) -> Iterator[Comparison]:
    """Opens the target, the recorded devices, and further drivers unless that makes two. The recording is trusted."""
    with ExitStack() as cleanup:
        front_end = cleanup.enter_context(closing(FrontEnd(store=Store.of(settings.environment))))
        front_end.warm_up()
        positions = selected_positions(recording, selection or LaunchSelection())
        drivers = cleanup.enter_context(closing(Targets(settings, scheduler)))
        drivers.add_named([target] if target else [])
        drivers.add_recorded(recording.launches[at].device for at in positions)
        if not target or len(drivers.runners) < 2:
            drivers.add_working()
        preparer = cleanup.enter_context(LaunchPreparer(recording, front_end))
        yield Comparison(
            Workspace(recording, positions, drivers, preparer, front_end, rules_on or RuleSelection(), budget)
        )


def _with_runner(side: Side, names: tuple[str, ...], workspace: Workspace) -> Side | None:
    """Returns the side as the first of these targets that is here. All of them have given its result."""
    runners = {each.name: each for each in workspace.targets.runners}
    runner = next((runners[name] for name in names if name in runners), None)
    return side._replace(name=runner.name, about=runner.target.about(), runner=runner) if runner else None


def _against_others(launch: PreparedLaunch, faulty: Side, workspace: Workspace) -> Miscompile | None:
    """Proves the fault again with a driver of this machine, if the right result was only a recorded one."""
    for runner in (each for each in workspace.targets.runners if each is not faulty.runner):
        right = Side(runner.name, runner.target.about(), runner.run(launch.spec), runner)
        if not right.result.refusal and (
            found := find_differences(launch.spec, launch.types, faulty.result, right.result)
        ):
            deadline = time.monotonic() + _SHARE_FOR_ANOTHER * workspace.budget
            disagreement = Disagreement(launch, (faulty, right), found, workspace.front_end, deadline)
            cause = find_cause(disagreement, LaunchSanitizer(workspace.front_end))
            if cause.faulty_targets == (faulty.name,):
                return Miscompile(disagreement, cause)
    return None


def miscompile_of(case: Case, workspace: Workspace, target: str | None) -> Miscompile | None:
    """Returns None unless the case blames the target, or any driver here if there is no target."""
    cause, mismatch = case.cause, case.mismatch
    if not cause or cause.verdict != "driver":
        return None
    index = next(at for at, side in enumerate(mismatch.sides) if side.name in cause.faulty_targets)
    blamed = tuple(name for name in cause.faulty_targets if target in (None, name))
    if not (faulty := _with_runner(mismatch.sides[index], blamed, workspace)):
        return None
    launch, right = mismatch.launch, mismatch.sides[1 - index]
    names = tuple(name for name in (right.name, *mismatch.same_on[1 - index]) if name != faulty.name)
    if not (reference := _with_runner(right, names, workspace)):
        return _against_others(launch, faulty, workspace)
    differences = find_differences(launch.spec, launch.types, faulty.result, reference.result)
    return Miscompile(Disagreement(launch, (faulty, reference), differences, workspace.front_end, 0), cause)


def first_miscompile(comparison: Comparison, *, is_target_named: bool) -> Miscompile | None:
    """An error that is as small as rounding is chosen only if there is no other."""
    workspace, slight = comparison.workspace, None
    target = workspace.targets.runners[0].name if is_target_named else None
    for case in comparison.examined_cases():
        if found := miscompile_of(case, workspace, target):
            if not found.cause.is_slight:
                return found
            slight = slight or found
    return slight
