"""Puts together the report of `clinic replay`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clinic.comparer.replay_results import LaunchOutcome, ReplayResults
from clinic.comparer.symptoms import relate_to_faults
from clinic.findings.debug_command import name_recording
from clinic.findings.model import FailOn, Finding, Report, Sanitized
from clinic.findings.rules import RuleSelection
from clinic.findings.verdict import Evidence, decide, gaps_in
from clinic.findings.words import launch_count, listed, quoted
from clinic.recording.model import Recording
from clinic.replayer.coverage import omission_notes

_SIGNALLED = 128  # a shell adds this to the number of the signal that ended a program
_LAST_SIGNAL = 64
_SUMMARIES = {
    LaunchOutcome.FAILED: "failed",
    LaunchOutcome.OVERRAN: "wrote outside a buffer",
    LaunchOutcome.DIFFERED: "gave another result than was recorded",
    LaunchOutcome.SKIPPED: "could not be replayed",
    LaunchOutcome.NOT_COMPARED: "ran but could not be compared",
    LaunchOutcome.ALLOWED: "differed only in unspecified bits",
    LaunchOutcome.EQUAL: "gave the recorded result",
}


class ReplayScope(NamedTuple):
    """What was replayed, and where."""

    recording: Recording
    unselected: int  # recorded launches that `--kernel` and `--launch` left out
    targets: Sequence[str]
    other_devices: Sequence[str]  # the recorded ones that are not among the targets
    notes: Sequence[Finding]  # on the targets
    faults: Sequence[Finding] | None  # the sanitizer's findings, if it was on
    sanitized: Mapping[str, bool]  # for each kernel, whether it had all the checks


def _fatal_signal(recording: Recording) -> int:
    """Returns 0 if no signal ended the program."""
    status = recording.program_status or 0
    return status - _SIGNALLED if 0 < status - _SIGNALLED <= _LAST_SIGNAL else 0


def _summary(scope: ReplayScope, results: ReplayResults) -> str:
    recording = scope.recording
    if not results.outcomes:
        return "the recording has no launches"
    counts = sorted(results.outcomes.items())
    outcomes = [f"{count if at else launch_count(count)} {_SUMMARIES[each]}" for at, (each, count) in enumerate(counts)]
    parts = [f"on {quoted(scope.targets)}, {listed(outcomes)}"]
    if scope.other_devices:
        parts.append(f"the recording is from {quoted(scope.other_devices)}")
    if recording.is_sanitized:
        parts.append("its results are those of `--sanitize`")
    if missing := scope.unselected + sum(each.launches for each in recording.omissions):
        parts.append(f"{missing} more {'was' if missing == 1 else 'were'} not recorded or not selected")
    if signal := _fatal_signal(recording):
        parts.append(f"signal {signal} ended the program")
    elif recording.program_status:
        parts.append(f"the program ended with the status {recording.program_status}")
    return "; ".join(parts)


def replay_report(scope: ReplayScope, results: ReplayResults, rules_on: RuleSelection, fail_on: FailOn) -> Report:
    """The sanitizer's findings come before the failures and differences, which they may explain."""
    recording, gaps = scope.recording, omission_notes(scope.recording, scope.unselected)
    relate_to_faults(symptoms := results.findings, scope.faults or (), scope.sanitized)
    found = [*scope.notes, *gaps, *(scope.faults or ()), *symptoms]
    name_recording(found, recording.path, needs_trust=not recording.is_own)
    shown = sorted((each for each in found if each.rule in rules_on), key=lambda each: each.severity != "note")
    unchecked, outcomes = gaps_in(found), set(results.outcomes)
    has_failed = min(outcomes, default=LaunchOutcome.EQUAL) < LaunchOutcome.ALLOWED
    has_failed |= bool(_fatal_signal(recording))
    is_allowed = LaunchOutcome.ALLOWED in outcomes and not has_failed
    evidence = Evidence(shown, bool(outcomes), unchecked, has_failed, has_allowed_differences=is_allowed)
    return Report(
        decide(evidence),
        _summary(scope, results),
        shown,
        is_complete=results.is_complete,
        sanitized=None if scope.faults is None else Sanitized(len(scope.sanitized), sum(scope.sanitized.values())),
        unchecked=unchecked,
        fail_on=fail_on,
        differences=results.differences,
    )
