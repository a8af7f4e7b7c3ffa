"""Turns a finished `MiscompileSession` into its findings and its `Report`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clinic.builder import rules as building
from clinic.comparer.describing import entry_for
from clinic.findings.model import Detail, Finding, Report
from clinic.findings.verdict import Evidence, decide
from clinic.findings.words import listed, quoted, some_of
from clinic.miscompiles.bundle.results import has_report
from clinic.miscompiles.model import ReducedLaunch
from clinic.miscompiles.session import MiscompileSession
from clinic.reference.describe import describe, show
from clinic.targets import quirks
from clinic.triager import rules
from clinic.triager.bundle.bundle import Bundle
from clinic.triager.conclusion import reduction_detail


def _help(session: MiscompileSession, bundle: Bundle) -> str:
    tracker = quirks.BUG_TRACKERS.get(session.miscompile.faulty.target.family, "its maker")
    steps = []
    if (workaround := session.workaround) and session.healed:
        if not workaround.patch:
            steps.append(workaround.description)
        elif session.case.can_patch_files(session.healed):
            patch = shlex.quote(str(bundle.folder / "workaround.patch"))
            steps.append(f"`patch -p0 < {patch}` applies the workaround")
        else:
            steps.append("make the change in the kernel's source")
        steps[0] += ", or `clinic run --heal` applies it to the unchanged program" if session.is_remembered else ""
    elif session.reduced and session.reduced.is_right_unoptimised and not session.limits.is_whole:
        steps.append("`clinic triage` looks for a workaround")
    if session.may_be_sent:
        steps.append(f"send `{bundle.folder / 'report.md'}` with `reproduce.c` to {tracker}")
    return "; ".join(steps) or f"update the driver, and if that does not help, report this to {tracker}"


def _wrong_value(reduced: ReducedLaunch) -> str:
    value = max((each for each in reduced.required if each.is_wrong), key=lambda each: each.allowed != 0)
    given, required = show(value.given, value.scalar), describe(value.allowed, value.scalar, value.given)
    often = f", in {reduced.wrong_runs} of {reduced.runs} runs" if reduced.wrong_runs < reduced.runs else ""
    return f"`{value.name}` is {given}{often}, but must be {required}"


def _details(session: MiscompileSession) -> Iterator[Detail]:
    if reduction := session.reduction:
        yield reduction_detail(reduction, may_be_shown=session.may_be_sent)
        outcome = _wrong_value(session.reduced) if session.reduced else "Clinic could not confirm this result"
        yield Detail("reduced launch", f"{reduction.launch}; {outcome}")
    else:
        yield Detail("not reduced", session.obstacle or "the work was stopped before that began")
    if session.reduced and session.reduced.doubts:
        yield Detail("left in the reduced launch, as in the original", "\n".join(session.reduced.doubts))
    if workaround := session.workaround:
        yield Detail("workaround", workaround.description)
        yield from [Detail("patch", workaround.patch, kind="patch")] if workaround.patch else ()
        yield Detail(workaround.verified, workaround.evidence)
        yield from [Detail("not kept for `--heal`", session.not_remembered)] if session.not_remembered else ()
    elif session.limits.is_whole:
        yield Detail("workaround", "none found" if session.has_searched else "none found before the search was stopped")


def _bundle_note(session: MiscompileSession, bundle: Bundle) -> Finding:
    holding = ["original.cl", "workaround.cl"] if session.workaround else ["original.cl"]
    message = f"the bundle is in `{bundle.folder}`; your full source is in {quoted(holding)}, and parts in the rest"
    if not session.may_be_sent and has_report(bundle):
        message += "; `report.md` and `reproduce.c` are from an earlier run, and `reduced.clinic` may hold your data"
    elif not session.may_be_sent:
        message += "; `report.md` quotes no code or data yet, and `reduced.clinic` may still hold yours"
    is_done = (session.is_finished or session.obstacle) and not session.is_interrupted and not session.loss
    is_done = is_done and (session.has_searched or not session.limits.is_whole)
    return building.finding(
        rules.BUNDLE, message, None if is_done else "the same command goes on from where this stopped"
    )


def _others_note(kernels: Sequence[str]) -> Finding:
    message = f"this triage does not cover the other kernels whose results differ: {some_of(kernels)}"
    return building.finding(
        rules.OTHER_DIFFERENCES, message, "`clinic compare` gives the causes, and `--kernel` chooses what to triage"
    )


def report(session: MiscompileSession, bundle: Bundle, other_kernels: Sequence[str]) -> Report:
    """`other_kernels` also differ between the drivers, and are not known to do so for an allowed reason."""
    miscompile, unchecked = session.miscompile, []
    cause, launch, faulty = miscompile.cause.findings[0], miscompile.launch, miscompile.faulty.name
    findings = [replace(cause, help=_help(session, bundle), details=[*cause.details, *_details(session)])]
    findings += [_others_note(other_kernels)] if other_kernels else []
    findings.append(_bundle_note(session, bundle))
    if session.loss:
        unchecked.append(f"the work was cut short: {session.loss}")
    sides = miscompile.disagreement.sides
    names, results = (sides[0].name, sides[1].name), [each.result for each in sides]
    differences = [entry_for(launch, each, names, results) for each in miscompile.disagreement.differences]
    done = [*(["reduced"] if session.reduced else []), *(["worked around"] if session.workaround else [])]
    summary = f"`{faulty}` gives a wrong result in launch {launch.recorded.number}, of `{launch.spec.kernel}`"
    return Report(
        decide(Evidence(findings, has_checked=True, unchecked=unchecked, has_failed=True)),
        summary + (f"; it is {listed(done)}" if done else ""),
        findings,
        reduction=session.reduction,
        workaround=session.workaround,
        bundle=str(bundle.folder),
        is_complete=not session.loss,
        unchecked=unchecked,
        is_triage=session.limits.is_whole,
        differences=[replace(each, cause="driver") for each in differences],
        faulty_targets=[faulty],
    )
