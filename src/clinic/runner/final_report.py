"""Turns a run's results into its report: adds the notes on the run as a whole, filters, merges, and gives a verdict."""

from collections.abc import Iterator, Mapping

from clinic.findings.model import Detail, Finding, Report
from clinic.findings.verdict import Evidence, decide, gaps_in
from clinic.host.hooks import Found
from clinic.host.linux.unattached import Unattached
from clinic.host.report import postmortem
from clinic.host.rules.process import CALLS_UNCHECKED, CRASH, INTERRUPTED
from clinic.runner import rules
from clinic.runner.environment import ChildEnvironment
from clinic.runner.finding_filter import FindingFilter
from clinic.runner.linux import processes
from clinic.runner.merging import merge_findings
from clinic.runner.options import RunOptions
from clinic.runner.results import ProgramState, RunResults
from clinic.runner.summary import RunCoverage, summary


def _unchecked_process_notes(results: RunResults, environment: Mapping[str, str]) -> list[Finding]:
    notes = list(processes.notes_on(results.unattached, environment))
    if results.has_running_process and not any(each.reason is processes.OUTLIVED for each in results.unattached):
        notes += processes.notes_on([Unattached(processes.OUTLIVED)], environment)
    if results.has_skipped_calls:
        message = "some OpenCL calls ran unchecked, since they could not reach Clinic in time"
        help = "a call waits ten seconds for its turn, and needs the guard's descriptors to stay open"
        notes.append(rules.note(CALLS_UNCHECKED, message, help))
    return notes


def _no_call_notes(
    results: RunResults, status: int, environment: ChildEnvironment, *, has_unchecked: bool
) -> Iterator[Finding]:
    """Explains a run in which Clinic saw no call at all, or none from a program that then crashed."""
    if environment.unchecked and not results.calls:
        yield environment.unchecked
    elif not results.calls and not has_unchecked:
        if status > 0:
            help = "it may have failed before it got that far; see what it has printed"
        else:
            help = "if it does use OpenCL, it may be linked statically, or a wrapper may be clearing `LD_PRELOAD`"
        yield rules.note(rules.NO_CALLS, "the program made no OpenCL call that Clinic saw", help)
    if -status in postmortem.CRASHES and not (results.has_main_process or environment.unchecked or has_unchecked):
        message = f"the program crashed with {postmortem.signal_name(-status)}, without having called OpenCL"
        yield rules.note(CRASH, message, "a debugger would show more")


def _report_timeout(findings: Found, seconds: float) -> None:
    """Turns the findings of the processes that Clinic has killed into `timed-out`, and moves them to the end."""
    stopped = [finding for _, finding in findings if finding.rule == INTERRUPTED.name]
    if not stopped:
        stopped.append(rules.note(rules.TIMED_OUT, f"the program was stopped after {seconds:g} s"))
        findings.append((None, stopped[0]))
    findings.sort(key=lambda pair: pair[1] in stopped)  # any other error is a likelier cause
    for finding in stopped:
        finding.rule, finding.severity = rules.TIMED_OUT.name, rules.TIMED_OUT.severity


def _blame_host_crashes(results: RunResults, checks: frozenset[str], *, has_gaps: bool) -> None:
    """A kernel on a CPU can overwrite the host's memory, so the host is blamed only where that is ruled out."""
    has_other_suspect = any(
        each.severity != "note" and each.blame != "host" and each not in results.host_crashes
        for _, each in results.findings
    )
    has_launches = results.checked.has_launches
    for crash in results.host_crashes:
        if has_launches and "bounds" not in checks:
            crash.help = f"`--sanitize` shows whether a kernel has overwritten the host's memory; {crash.help}"
        elif not has_gaps and not has_other_suspect:
            crash.blame = "host"
            why = "each had its bounds checked" if has_launches else "none was launched"
            crash.details.insert(0, Detail("kernels", f"no kernel has damaged the host's memory, since {why}"))


def final_report(
    results: RunResults,
    program: ProgramState,
    environment: ChildEnvironment,
    options: RunOptions,
    finding_filter: FindingFilter,
) -> Report:
    """Makes the report of a program that has ended. This changes the findings in `results`."""
    findings = results.findings
    if program.exceeded_timeout is not None:
        _report_timeout(findings, program.exceeded_timeout)
    unattached = _unchecked_process_notes(results, options.program.environment)
    findings[:0] = ((note.message, note) for note in environment.notes)
    notes = [*unattached, *_no_call_notes(results, program.status, environment, has_unchecked=bool(unattached))]
    findings += ((note.message, note) for note in notes)
    gaps = list(dict.fromkeys([*results.gaps, *gaps_in(finding for _, finding in findings)]))
    _blame_host_crashes(results, options.checks, has_gaps=bool(gaps))

    wanted = [(subject, finding) for subject, finding in findings if finding_filter.wants(finding)]
    shown = finding_filter.baseline.new(merge_findings(wanted))
    status = program.shell_status
    evidence = Evidence(shown, has_checked=results.calls > 0, unchecked=gaps, has_failed=bool(status))
    coverage = RunCoverage(
        calls=results.calls,
        sources=len(results.checked.sources),
        has_launches=results.checked.has_launches,
        sanitized=results.sanitized,
        checks=options.checks,
        has_rules_off=not finding_filter.rules.has_every_rule,
        has_unattached=bool(environment.unchecked or unattached),
        needed_embedded=any(note.rule == rules.EMBEDDED.name for note in environment.notes),
        as_gpu=options.as_gpu,
    )
    report = Report(decide(evidence), summary(evidence, coverage, status), shown, status, results.calls)
    report.sanitized, report.unchecked, report.fail_on = results.sanitized, gaps, options.fail_on
    report.profile = results.profile
    if triaged := results.triage_report:
        report.reduction, report.workaround, report.bundle = triaged.reduction, triaged.workaround, triaged.bundle
        report.is_triage = True
    return report
