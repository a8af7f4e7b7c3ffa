"""Triages or reduces a recording: finds the launch that a driver gets wrong, and runs a session on it."""

import time
from contextlib import closing

from clinic import catalogue, progress
from clinic.comparer.compare import BUDGET as COMPARING_BUDGET
from clinic.comparer.compare_report import compare_report
from clinic.comparer.comparison import Comparison
from clinic.errors import ClinicError
from clinic.findings.model import Report
from clinic.findings.outputs import PathLike
from clinic.findings.rules import RuleSelection, check_rule_names
from clinic.findings.verdict import checked_fail_on
from clinic.findings.words import listed
from clinic.launch.selection import LaunchSelection
from clinic.miscompiles import conclusion
from clinic.miscompiles.bundle import folder
from clinic.miscompiles.bundle.results import write_results
from clinic.miscompiles.finding import comparison_of, first_miscompile
from clinic.miscompiles.model import Miscompile
from clinic.miscompiles.session import MiscompileSession
from clinic.miscompiles.workaround.original import case_of_launch
from clinic.recording.reader import open_recording
from clinic.recording.trust import require_trust
from clinic.targets.model import Settings
from clinic.triager.limits import BUDGET, TriageLimits
from clinic.triager.request import TriageRequest
from clinic.triager.session import TriageSession
from clinic.triager.triage import run_session

_COMPARING = 0.5  # of the budget, which may go into finding the launch
_LEAST_FOR_COMPARING = 60.0  # seconds; without a verdict there is nothing to go on from


def _other_kernels(comparison: Comparison, miscompile: Miscompile) -> list[str]:
    cases = (each for each in comparison.investigation.cases if not each.cause or each.cause.verdict != "allowed")
    names = dict.fromkeys(each.mismatch.launch.spec.kernel for each in cases)
    return [each for each in names if each != miscompile.launch.spec.kernel]


def _triage_miscompile(
    miscompile: Miscompile, comparison: Comparison, request: TriageRequest, limits: TriageLimits
) -> Report:
    with closing(MiscompileSession(miscompile, comparison.workspace, limits, request.on_progress)) as session:
        bundle = folder.begin(request.bundle, session.case, miscompile)
        session.pursue(folder.earlier(bundle, request.trust), lambda spec: folder.keep(bundle, spec, miscompile))
        results = session.reduced, session.workaround, session.healed, session.may_be_sent
        write_results(bundle, session.case, miscompile, *results)
        return conclusion.report(session, bundle, _other_kernels(comparison, miscompile))


def _triage_compiler_failure(comparison: Comparison, request: TriageRequest, limits: TriageLimits) -> Report | None:
    """A compiler that crashes or hangs on a recorded source is triaged as it is for a file."""
    runners = comparison.workspace.targets.runners
    for runner in runners[:1] if request.target else runners:
        if launch := comparison.compiler_failures.get(runner):
            case = case_of_launch(launch, comparison.workspace)._replace(group=launch.spec.local_size)
            with closing(TriageSession(case, runner.target.clone(), limits, request.on_progress)) as session:
                return run_session(session, None, request.bundle, [], trust=request.trust)
    return None


def _why_not(comparison: Comparison, report: Report, target: str | None) -> str:
    here = [each.name for each in comparison.workspace.targets.runners]
    if absent := [name for name in report.faulty_targets if name not in here]:
        return f"to reduce it, run this where {listed(absent)} is installed, or reach it with `--scheduler`"
    if report.faulty_targets and target and here[0] not in report.faulty_targets:
        return f"`{here[0]}` is not shown to be wrong; leave out `--target`, or name {report.faulty_targets[0]}"
    if report.faulty_targets:
        return "to reduce it, a second driver that gives the right result must be here"
    return "no driver is shown to be wrong, so there is nothing to reduce"


def _without_miscompile(comparison: Comparison, request: TriageRequest, *, is_whole: bool) -> Report:
    """Gives the report of `compare`."""
    try:
        if not comparison.is_interrupted:
            comparison.look_for_leads()
    except KeyboardInterrupt:
        comparison.is_interrupted = True
    report = compare_report(comparison, None, request.fail_on)
    report.summary += f"; {_why_not(comparison, report, request.target)}"
    report.is_triage = is_whole
    return report


def triage_recording(path: PathLike, request: TriageRequest, *, is_whole: bool) -> Report:
    if request.command or request.options:
        raise ClinicError(
            "a recording has its own build options and runs on drivers, so it takes no options or command"
        )
    level, selection = checked_fail_on(request.fail_on), LaunchSelection.of(request.kernels, request.launches)
    limits = TriageLimits(request.budget or (BUDGET if is_whole else None), is_whole, started=time.monotonic())
    catalogue.load(catalogue.COMPARISON)
    check_rule_names((*request.select, *request.ignore))
    rules_on = RuleSelection(frozenset(request.select), frozenset(request.ignore))
    require_trust(recording := open_recording(path), request.trust)
    settings = Settings.here(request.timeout, request.memory, request.env)
    budget = max(_COMPARING * limits.budget, _LEAST_FOR_COMPARING) if limits.budget else COMPARING_BUDGET
    if request.on_progress:
        request.on_progress("comparing the launches")
    with comparison_of(
        recording,
        settings,
        budget,
        target=request.target,
        selection=selection,
        rules_on=rules_on,
        scheduler=request.scheduler,
    ) as comparison:
        try:
            miscompile = first_miscompile(comparison, is_target_named=bool(request.target))
        except KeyboardInterrupt:
            miscompile, comparison.is_interrupted = None, True
        try:
            if miscompile:
                report = _triage_miscompile(miscompile, comparison, request, limits)
            elif comparison.is_interrupted or not (found := _triage_compiler_failure(comparison, request, limits)):
                return _without_miscompile(comparison, request, is_whole=is_whole)
            else:
                report = found
        finally:
            progress.status("")
    report.findings, report.fail_on = [each for each in report.findings if each.rule in rules_on], level
    return report
