"""From an inquiry to its findings, and to the files of its bundle."""

import re
import shlex
from dataclasses import asdict

from clinic.builder import logs
from clinic.builder import rules as building
from clinic.findings.model import Detail, Finding, Location, Report
from clinic.findings.redaction import redacted_log
from clinic.findings.words import quoted
from clinic.kernel.edits import between, encoded
from clinic.kernel.model import Span
from clinic.kernel.reporting import severity
from clinic.targets import quirks
from clinic.targets.offline import CommandCompiler
from clinic.triager import rules
from clinic.triager.bug_report import bug_report
from clinic.triager.bundle import Bundle, anonymous
from clinic.triager.inquiry import Inquiry
from clinic.triager.reproducer import reproducer
from clinic.triager.shared_command import shared_command

_UNSETTLED = {"crash": building.CRASH, "hang": building.HANG, "error": building.REFUSAL}
_LONGEST_SHOWN = 4000  # characters of a reduced kernel


def _trigger(inquiry: Inquiry) -> Location | None:
    """What the workaround changes, or else the last function that the reduction left."""
    text, reduced = inquiry.case.program.text, inquiry.reduced
    spans = [edit[:2] for edit in between(text, inquiry.healed.text)] if inquiry.healed else []
    for name in reversed(re.findall(r"(?m)^\w[^=;(]*?(\w+)\(", reduced.text) if reduced and not spans else ()):
        spans += [found.span() for found in re.finditer(rf"\b{name}(?=\s*\([^;{{]*\{{)", text)]
    for start, end in spans[:1]:
        first = start + len(text[start:end]) - len(text[start:end].lstrip()) if text[start:end].strip() else start
        return inquiry.case.reporter.location(Span(None, first, max(end, first + 1)))
    return None


def _help(inquiry: Inquiry, bundle: Bundle | None) -> str:
    tracker = quirks.BUG_TRACKERS.get(inquiry.compiler.family, "its maker")
    filing = (
        f"send `{bundle.folder / 'report.md'}` to {tracker}"
        if bundle and inquiry.may_be_sent
        else f"`clinic triage` writes a report for {tracker}"
    )
    if not inquiry.workaround:
        return filing
    if not inquiry.workaround.patch:
        return f"{inquiry.workaround.description}; {filing}"
    applying = (
        f"`patch -p0 < {shlex.quote(str(bundle.folder / 'workaround.patch'))}` applies the workaround; "
        if bundle
        else ""
    )
    return applying * (not inquiry.workaround.patch.startswith("--- original.cl")) + filing


def failure_finding(inquiry: Inquiry, bundle: Bundle | None) -> Finding | None:
    evidence, judgement, workaround = inquiry.evidence, inquiry.evidence.judgement(), inquiry.workaround
    symptom, name = evidence.symptom, inquiry.compiler.name
    if not symptom or (judgement.verdict == "kernel" and symptom.outcome.status == "error"):
        return None
    what = f"`{name}` {logs.what_happens(symptom.outcome.status, symptom.failure)}"
    if judgement.verdict == "unknown":
        finding = building.finding(_UNSETTLED[symptom.outcome.status], what, judgement.help)
    elif judgement.verdict == "kernel":
        finding = building.finding(
            rules.NOT_REFUSED, f"{what}, where it should refuse the kernel", _help(inquiry, bundle)
        )
    else:
        finding = building.finding(rules.BUG, f"{what}, on a valid kernel", _help(inquiry, bundle))
    finding.location = _trigger(inquiry)
    details = {"it says": symptom.failure.message, "signature": symptom.failure.signature}
    details["evidence" if judgement.verdict == "driver" else "not settled"] = judgement.reason * (
        judgement.verdict != "kernel"
    )
    details["elsewhere"] = f"the source {logs.outcomes(evidence.peers)}" if evidence.peers else ""
    details["shared with"] = quoted(each.name for each in inquiry.team) if inquiry.team else ""
    if reduction := inquiry.reduction:
        options = f"// options: {reduction.options}\n" * bool(reduction.options)
        title = f"reduced from {reduction.original_size} to {reduction.size} characters" + ", so far" * (
            not reduction.is_finished
        )
        is_shown = len(reduction.source) <= _LONGEST_SHOWN and inquiry.may_be_sent
        details[title] = options + reduction.source if is_shown else "see `reduced.cl`"
    if workaround:
        details |= {
            "workaround": workaround.description,
            "patch": workaround.patch,
            workaround.verified: workaround.evidence,
        }
    elif inquiry.limits.is_whole and not evidence.errors:
        details["workaround"] = "none found" if inquiry.has_searched else "none found before the search was stopped"
    finding.details = [Detail(title, text) for title, text in details.items() if text]
    return finding


def kernel_findings(inquiry: Inquiry) -> list[Finding]:
    """Only what bears on the verdict; `check` has the rest."""
    evidence, reporter = inquiry.evidence, inquiry.case.reporter
    return [reporter.finding(flaw) for flaw in evidence.flaws if severity(flaw) == "error" or flaw is evidence.unjudged]


def bundle_note(inquiry: Inquiry, bundle: Bundle) -> Finding:
    reduction = inquiry.reduction
    holding = ["original.cl", *["workaround.cl"] * bool(inquiry.workaround)]
    if inquiry.reducer and inquiry.reducer.is_nearly_whole:
        holding += ["reduced.cl", *["reproduce.c", "report.md"] * inquiry.may_be_sent]
    message = f"the bundle is in `{bundle.folder}`; your full source is in {quoted(holding)}, and parts in the rest"
    if not inquiry.may_be_sent:
        message += "; no report was written, since it would hold code or options that the failure may not need"
    is_done = reduction and reduction.is_finished and not inquiry.is_interrupted and not inquiry.loss
    return building.finding(
        rules.BUNDLE, message, None if is_done else "the same command goes on from where this stopped"
    )


def team_notes(inquiry: Inquiry) -> list[Finding]:
    name, notes = inquiry.compiler.name, []
    for each in inquiry.unlike:
        message = f"`{each.name}` was left out: it has the version and the device of `{name}`, but does not fail alike"
        notes.append(building.finding(building.SKIPPED, message))
    if inquiry.loss:
        message = f"no target equal to `{name}` was left, so this is the best result so far"
        notes.append(building.finding(building.SKIPPED, message))
    return notes


def complete(bundle: Bundle, inquiry: Inquiry) -> None:
    reduced, reducer, evidence = inquiry.reduced, inquiry.reducer, inquiry.evidence
    if not reduced or not reducer:
        return
    if not inquiry.is_resuming:
        bundle.keep(reduced)
    reduced, outcome = reduced.without_options("-I"), reducer.outcome
    if inquiry.may_be_sent:
        compiler = inquiry.compiler
        if isinstance(compiler, CommandCompiler):
            compiler = shared_command(compiler, inquiry.fails_alike)
        bundle.write("reproduce.c", anonymous(reproducer(compiler, reduced, outcome.launch)).encode())
        bundle.write("report.md", bug_report(compiler, evidence, reduced, outcome, inquiry.workaround).encode())
        bundle.describe(reduced_options=reduced.options)
    workaround = None
    if inquiry.healed and inquiry.workaround:
        bundle.write("workaround.cl", encoded(inquiry.healed.text))
        bundle.write("workaround.patch", inquiry.case.patch(inquiry.healed.text))
        workaround = {name: getattr(inquiry.workaround, name) for name in ("description", "verified")}
        bundle.keep_options(workaround_options=inquiry.healed.without_options("-I").options)
    failure = outcome.failure and asdict(outcome.failure) | {"message": redacted_log(outcome.failure.message)}
    bundle.describe(verdict=evidence.judgement().verdict, failure=failure, workaround=workaround)


def report(inquiry: Inquiry, bundle: Bundle | None) -> Report:
    evidence, judgement = inquiry.evidence, inquiry.evidence.judgement()
    findings = [
        *team_notes(inquiry),
        *kernel_findings(inquiry),
        *filter(None, [failure_finding(inquiry, bundle), bundle_note(inquiry, bundle) if bundle else None]),
    ]
    if judgement.verdict == "kernel" and not evidence.symptom:
        judgement = judgement._replace(reason=f"{judgement.reason}, although `{evidence.target}` builds it")
    own = [inquiry.compiler.row(evidence.symptom.outcome)] if evidence.symptom else []
    return Report(
        judgement.verdict,
        judgement.reason,
        findings,
        builds=[*own, *evidence.peers] if inquiry.limits.is_whole else None,
        reduction=inquiry.reduction,
        workaround=inquiry.workaround,
        bundle=str(bundle.folder) if bundle else None,
        is_complete=not inquiry.loss,
        is_triage=inquiry.limits.is_whole,
    )
