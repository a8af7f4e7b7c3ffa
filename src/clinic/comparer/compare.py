"""The function behind `clinic compare`: records a program if it is given one, and compares the recording."""

import os
import shlex
import signal
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing

from clinic import catalogue
from clinic.cache.store import Store
from clinic.comparer.compare_report import compare_report
from clinic.comparer.comparison import Comparison, Workspace
from clinic.comparer.launches import selected_positions
from clinic.comparer.targets import Targets, program_target
from clinic.errors import ClinicError
from clinic.findings.debug_command import name_recording
from clinic.findings.model import DebugCommand, FailOn, Report
from clinic.findings.outputs import PathLike
from clinic.findings.rules import RuleSelection, check_rule_names
from clinic.findings.verdict import checked_fail_on
from clinic.guard import RECORD_LIMIT
from clinic.kernel.frontend import FrontEnd
from clinic.launch.selection import LaunchNumbers, LaunchSelection
from clinic.recording.destination import has_not_started
from clinic.recording.model import Recording
from clinic.recording.reader import open_recording
from clinic.recording.trust import require_trust
from clinic.replayer.programs import LaunchPreparer
from clinic.runner import rules as run_rules
from clinic.runner.linux.inheritance import users_environment
from clinic.runner.linux.signal_relay import relayed_signals
from clinic.runner.options import Stream
from clinic.runner.run import run
from clinic.settings import Project
from clinic.targets.model import MEMORY, SECONDS, Settings
from clinic.workers.linux.reaper import Reaper

BUDGET = 300.0  # seconds
_ENDING = {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}  # these end the whole command, and Ctrl-C only its stage


def _check_readable_again(record: PathLike | None) -> None:
    if record and os.path.exists(record) and not os.path.isfile(record) and not os.path.isdir(record):
        raise ClinicError(f"`{record}` is not a plain file, so the recording could not be read from it again")


def _add_default_targets(drivers: Targets, recording: Recording, positions: Sequence[int]) -> None:
    """Adds the recorded devices that are here, and all other drivers unless the user's choice gives two results."""
    devices = list({id(device): device for device in (recording.launches[at].device for at in positions)}.values())
    named = {each.name for each in drivers.runners}
    drivers.add_recorded(devices)
    if len(named | set(map(drivers.name_of, devices))) < 2 or not named:
        drivers.add_working(devices)


def _advise_triage(comparison: Comparison, *, is_kept: bool) -> None:
    """`is_kept` says whether the recording outlasts this command."""
    recording = comparison.workspace.recording
    file = shlex.quote(recording.path) if is_kept else "FILE"
    for case in comparison.investigation.cases:
        if case.cause and case.cause.verdict == "driver":
            command = f"clinic triage {file} --launch {case.mismatch.launch.recorded.number}"
            command += "" if recording.is_own else " --trust"
            advice = f"`{command}` looks for a workaround and writes the bug report"
            advice = advice if is_kept else f"add `--record FILE`, and then {advice}"
            case.cause.findings[0].help = f"{advice}; or {case.cause.findings[0].help}"


def _advise_debugging(comparison: Comparison) -> None:
    """A finding that names no work-item gets the first differing element, on the targets that differ in it."""
    for case in comparison.investigation.cases:
        mismatch = case.mismatch
        if not case.cause or case.cause.findings[0].debug or not mismatch.differences:
            continue
        targets = tuple(dict.fromkeys(side.runner.name for side in mismatch.sides if side.runner))
        element, number = mismatch.differences[0].samples[0].name, mismatch.launch.recorded.number
        case.cause.findings[0].debug = DebugCommand(element=element, launch=number, targets=targets)


def compare(
    subject: PathLike | Sequence[PathLike],
    *,
    targets: Iterable[str] = (),
    kernels: Collection[str] = (),
    launches: LaunchNumbers = (),
    record: PathLike | None = None,
    record_limit: float = RECORD_LIMIT,
    trust: bool = False,
    budget: float = BUDGET,
    timeout: float | None = None,
    memory: int = MEMORY,
    scheduler: str | None = None,
    as_gpu: bool | None = None,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    env: Mapping[str, str] | None = None,
    cwd: PathLike | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    on_progress: Callable[[str], None] | None = None,
    project: Project | None = None,
    fail_on: FailOn | None = None,
) -> Report:
    """Says where a program's results differ between drivers or between runs, and why.

    `subject` is a program with its arguments, as a list, or the path of a recording. A program runs once, on the first
    of the `targets`, and its launches are replayed on all of them. Unless that gives results from two drivers, the
    other working ones are added, with those of the Dask `scheduler`. The file `record` keeps the recording.

    `kernels` and `launches` choose among the launches, as in `run`. A recording that this user did not make on this
    machine needs `trust`. The comparison takes about `budget` seconds at most, besides the program's own time, and
    Ctrl-C ends it with the results so far. A driver's process may take `memory` MiB.

    `timeout`, `record_limit`, `as_gpu`, `cwd` and the streams concern the program, and are as in `run`.

    Raises `ClinicError` if the program cannot be started, the recording is damaged or not trusted, a named target
    cannot be used, or no driver works.
    """
    project, environment = project or Project(), users_environment() if env is None else env
    level, selection = checked_fail_on(fail_on or project.fail_on), LaunchSelection.of(kernels, launches)
    if not budget > 0:
        raise ClinicError(f"a budget must be more than 0 seconds, and this is {budget}")
    ignored = [*(name for name in project.ignore if name not in select), *ignore]
    catalogue.load(catalogue.COMPARISON)
    check_rule_names((*select, *ignored))
    names = list(dict.fromkeys([targets] if isinstance(targets, str) else targets))
    settings, run_report = Settings.here(SECONDS, memory, environment), None
    with ExitStack() as cleanup:
        signals = cleanup.enter_context(relayed_signals())
        front_end = cleanup.enter_context(closing(FrontEnd(store=Store.of(environment))))
        front_end.warm_up()
        drivers = cleanup.enter_context(closing(Targets(settings, scheduler)))
        if isinstance(subject, str | os.PathLike):
            if record:
                raise ClinicError("`--record` keeps the recording of a program, and this is a recording already")
            require_trust(recording := open_recording(subject), trust)
            drivers.add_named(names)
        else:
            _check_readable_again(record)
            first = program_target(names, settings)
            drivers.add_named(names)  # before the program runs, so that a misspelt name costs no time
            path = record or cleanup.enter_context(closing(Reaper())).folder / "program.clinic"
            unwanted = [run_rules.RECORDING_INCOMPLETE.name, *(() if record else [run_rules.RECORDED.name])]
            run_report = run(
                subject,
                target=first,
                record=path,
                kernels=kernels,
                launches=launches,
                record_limit=record_limit,
                as_gpu=as_gpu,
                timeout=timeout,
                select=select,
                ignore=[*ignore, *unwanted],
                env=environment,
                cwd=cwd,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                on_progress=on_progress,
                project=project,
            )
            is_empty = has_not_started(run_report.program_status, run_report.calls)
            recording = Recording(os.fspath(path), []) if is_empty else open_recording(path)
            selection = LaunchSelection()
        positions = selected_positions(recording, selection)
        preparer = cleanup.enter_context(LaunchPreparer(recording, front_end))
        rules_on = RuleSelection(frozenset(select), frozenset(ignored))
        comparison = Comparison(Workspace(recording, positions, drivers, preparer, front_end, rules_on, budget))
        comparison.is_interrupted = bool(signals & _ENDING)
        try:
            if positions and not comparison.is_interrupted:
                _add_default_targets(drivers, recording, positions)
            if not comparison.is_interrupted:
                comparison.run()
        except KeyboardInterrupt:
            comparison.is_interrupted = True
        _advise_triage(comparison, is_kept=(is_kept := bool(record or not run_report)))
        _advise_debugging(comparison)
        report = compare_report(comparison, run_report, level)
        name_recording(report.findings, recording.path if is_kept else None, needs_trust=not recording.is_own)
        return report
