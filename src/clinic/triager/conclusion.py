"""Turns a finished `TriageSession` into its findings and its `Report`."""

import re
import shlex
from collections.abc import Iterator

from clinic.builder import logs
from clinic.builder import rules as building
from clinic.findings.model import Detail, Failure, Finding, Location, Reduction, Report
from clinic.findings.rules import RULES
from clinic.findings.verdict import Evidence, decide
from clinic.findings.words import quoted
from clinic.kernel.conformance.model import UNPROVED, Departure
from clinic.kernel.model import Flaw, Span
from clinic.kernel.source.edits import between, tokens
from clinic.targets import quirks
from clinic.triager import rules
from clinic.triager.bundle.bundle import Bundle
from clinic.triager.session import TriageSession

_UNSETTLED = {"crash": building.CRASH, "hang": building.HANG, "error": building.REFUSAL}
_MOST_NAMED = 4  # findings about the kernel's validity
_LONGEST_SHOWN = 4000  # characters of a reduced kernel


def _trigger(session: TriageSession) -> Location | None:
    """Returns where the failure is set off: at the workaround's first change, or else at the last function that the
    reduction left.
    """
    text, reduced = session.case.program.text, session.reduced if session.may_be_sent else None
    spans = [edit[:2] for edit in between(text, session.healed.text)] if session.healed else []
    for name in reversed(re.findall(r"(?m)^\w[^=;(]*?(\w+)\(", reduced.text) if reduced and not spans else ()):
        spans += [found.span() for found in re.finditer(rf"\b{name}(?=\s*\([^;{{]*\{{)", text)]
    for start, end in spans[:1]:
        first = start + len(text[start:end]) - len(text[start:end].lstrip()) if text[start:end].strip() else start
        return session.case.reporter.location(Span(None, first, max(end, first + 1)))
    return None


def _help(session: TriageSession, bundle: Bundle | None) -> str:
    tracker = quirks.BUG_TRACKERS.get(session.compiler.family, "its maker")
    filing = (
        f"send `{bundle.folder / 'report.md'}` to {tracker}"
        if bundle and session.may_be_sent
        else f"`clinic triage` writes a report for {tracker}"
    )
    if not session.workaround:
        return filing
    if not session.workaround.patch or not session.healed:
        return f"{session.workaround.description}; {filing}"
    if not bundle or not session.case.can_patch_files(session.healed):
        return filing
    return f"`patch -p0 < {shlex.quote(str(bundle.folder / 'workaround.patch'))}` applies the workaround; {filing}"


def failure_finding(session: TriageSession, bundle: Bundle | None) -> Finding | None:
    """Returns the finding about the compiler's failure, or None if it did not fail or rightly refused the source."""
    evidence, judgement = session.evidence, session.evidence.judgement()
    symptom, name = evidence.symptom, session.compiler.name
    if not symptom or (judgement.verdict == "kernel" and symptom.outcome.status == "error"):
        return None
    what = f"`{name}` {logs.what_happens(symptom.outcome.status, symptom.failure)}"
    if judgement.verdict == "unknown":
        finding = building.finding(_UNSETTLED[symptom.outcome.status], what, judgement.help)
    elif judgement.verdict == "kernel":
        finding = building.finding(
            rules.NOT_REFUSED, f"{what}, where it should refuse the kernel", _help(session, bundle)
        )
    else:
        valid = "a valid kernel" if evidence.is_valid_as_given else "a valid part of this source"
        finding = building.finding(rules.BUG, f"{what}, on {valid}", _help(session, bundle))
    finding.location = _trigger(session)
    finding.details = [each for each in _details(session, symptom.failure) if each.text]
    return finding


def reduction_detail(reduction: Reduction, *, may_be_shown: bool) -> Detail:
    title = f"reduced from {reduction.original_size} to {reduction.size} characters"
    if not reduction.is_finished:
        title += ", so far"
    if len(reduction.source) > _LONGEST_SHOWN or not may_be_shown:
        return Detail(title, "see `reduced.cl`", kind="reduced")
    options = f"// options: {reduction.options}\n" if reduction.options else ""
    return Detail(title, options + reduction.source, kind="reduced")


def _details(session: TriageSession, failure: Failure) -> Iterator[Detail]:
    """Yields the details of the failure's finding, some of which may be empty."""
    evidence, judgement = session.evidence, session.evidence.judgement()
    yield Detail("it says", failure.message)
    yield Detail("signature", failure.signature, kind="signature")
    if judgement.verdict != "kernel":
        yield Detail("evidence" if judgement.verdict == "driver" else "not settled", judgement.reason)
    if evidence.peers:
        yield Detail("elsewhere", f"the source {logs.outcomes(evidence.peers)}")
    if session.team:
        yield Detail("shared with", quoted(each.name for each in session.team))
    if reduction := session.reduction:
        yield reduction_detail(reduction, may_be_shown=session.may_be_sent)
    if workaround := session.workaround:
        yield Detail("workaround", workaround.description)
        yield Detail("patch", workaround.patch, kind="patch")
        yield Detail(workaround.verified, workaround.evidence)
    elif session.limits.is_whole and evidence.may_have_workaround:
        yield Detail("workaround", "none found" if session.has_searched else "none found before the search was stopped")


def _departure_finding(session: TriageSession, departure: Departure) -> Finding:
    """Returns a finding at its location in the user's source, or else with its line in the reduced kernel."""
    evidence, reporter, flaw = session.evidence, session.case.reporter, departure.flaw
    if not evidence.as_reduced:
        return reporter.finding(flaw)
    reduced, original = evidence.as_reduced.program.text, evidence.original.text
    given = [each.flaw for each in evidence.as_given.departures] if evidence.as_given else []
    alike = [each for each in given if (each.rule, each.help) == (flaw.rule, flaw.help)]

    def line_at(text: str, offset: int) -> str:
        return text[text.rfind("\n", 0, offset) + 1 :].partition("\n")[0].strip()

    def likeness(other: Flaw) -> tuple[bool, int]:
        shared = set(tokens(line_at(original, other.span.start))) & set(tokens(line_at(reduced, flaw.span.start)))
        return other.message == flaw.message, len(shared)

    if alike:
        return reporter.finding(max(alike, key=likeness))
    finding = building.finding(RULES[flaw.rule], flaw.message, flaw.help)
    number = reduced.count("\n", 0, flaw.span.start) + 1
    finding.details = [Detail(f"line {number} of the reduced kernel", line_at(reduced, flaw.span.start))]
    return finding


def kernel_findings(session: TriageSession) -> list[Finding]:
    """Returns the findings about the kernel that bear on the verdict. `clinic check` gives the others."""
    evidence, reporter = session.evidence, session.case.reporter
    if flaws := [*evidence.errors, *filter(None, [evidence.unjudged])]:
        return list(map(reporter.finding, flaws))
    judgement = evidence.judgement()
    if not judgement.departure or not evidence.validity:
        return []
    is_settled = judgement.verdict == "kernel"
    departures = [each for each in evidence.validity.departures if each.is_kernels_fault or not is_settled]
    firsts = {each.needs or each.flaw.message: each for each in reversed(departures)}  # one for each lacking feature
    findings = [_departure_finding(session, each) for each in departures if each in firsts.values()][:_MOST_NAMED]
    for finding in findings if not is_settled else ():
        finding.rule, finding.severity, finding.blame = UNPROVED.name, UNPROVED.severity, UNPROVED.blame
    return findings


def bundle_note(session: TriageSession, bundle: Bundle) -> Finding:
    reduction = session.reduction
    holding = ["original.cl", "workaround.cl"] if session.workaround else ["original.cl"]
    if session.reducer and session.reducer.is_nearly_whole:
        holding += ["reduced.cl", "reproduce.c", "report.md"] if session.may_be_sent else ["reduced.cl"]
    message = f"the bundle is in `{bundle.folder}`; your full source is in {quoted(holding)}, and parts in the rest"
    if not session.may_be_sent:
        message += (
            "; `report.md` does not quote the kernel yet, since it has code or options that the failure may not need"
        )
    is_done = reduction and reduction.is_finished and not session.is_interrupted and not session.loss
    return building.finding(
        rules.BUNDLE, message, None if is_done else "the same command goes on from where this stopped"
    )


def team_notes(session: TriageSession) -> list[Finding]:
    """Returns notes on equal targets that were left out of the reduction, or lost."""
    name, notes = session.compiler.name, []
    for each in session.unlike:
        message = f"`{each.name}` was left out: it has the version and the device of `{name}`, but does not fail alike"
        notes.append(building.finding(building.SKIPPED, message))
    if session.loss:
        message = f"no target equal to `{name}` was left, so this is the best result so far"
        notes.append(building.finding(building.SKIPPED, message))
    return notes


def report(session: TriageSession, bundle: Bundle | None) -> Report:
    evidence, judgement = session.evidence, session.evidence.judgement()
    findings = [
        *team_notes(session),
        *kernel_findings(session),
        *filter(None, [failure_finding(session, bundle), bundle_note(session, bundle) if bundle else None]),
    ]
    if judgement.verdict == "kernel" and not (evidence.symptom or evidence.is_cut_short):
        judgement = judgement._replace(reason=f"{judgement.reason}, although `{evidence.target}` builds it")
    own = [session.compiler.row(evidence.symptom.outcome)] if evidence.symptom else []
    unchecked = [f"the work on `{session.compiler.name}` was lost"] if session.loss else []
    return Report(
        decide(Evidence(findings, has_checked=bool(evidence.symptom), unchecked=unchecked, has_failed=True)),
        judgement.reason,
        findings,
        builds=[*own, *evidence.peers] if session.limits.is_whole else None,
        reduction=session.reduction,
        workaround=session.workaround,
        bundle=str(bundle.folder) if bundle else None,
        is_complete=not session.loss,
        unchecked=unchecked,
        is_triage=session.limits.is_whole,
    )
