"""Triages or reduces a source on which a compiler fails: chooses the target, and runs a session."""

import contextlib
import os
import time
from contextlib import closing
from pathlib import Path

from clinic.builder.fan_out import FanOut
from clinic.builder.fleet import Fleet
from clinic.builder.rules import finding
from clinic.catalogue import KERNEL, TARGET
from clinic.checker.inputs import kernel_file
from clinic.errors import ClinicError
from clinic.findings.model import Finding, Report
from clinic.findings.rules import selection
from clinic.findings.sources import remember
from clinic.findings.verdict import checked_fail_on
from clinic.findings.words import quoted
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.source.edits import encoded
from clinic.kernel.source.inline_includes import InlinedSource
from clinic.kernel.source.sources import File
from clinic.targets import catalogue
from clinic.targets.model import Compiler, Job, Outcome, Settings, TargetLost, without_host
from clinic.targets.offline import CommandCompiler
from clinic.triager import conclusion, rules
from clinic.triager.bundle.bundle import Bundle, bundle_for
from clinic.triager.bundle.results import write_results
from clinic.triager.bundle.untrusted import made_safe
from clinic.triager.case import Case
from clinic.triager.limits import BUDGET, TriageLimits
from clinic.triager.reduce.pool import Candidate
from clinic.triager.request import TriageRequest
from clinic.triager.session import TriageSession

PathLike = str | os.PathLike[str]
_WORST_FIRST = ("crash", "hang", "error", "ok")
_CHOOSING_SHARE = 0.6  # of the time, which may go into finding the driver that fares worst


def _open_bundle(folder: PathLike, options: str, *, trust: bool) -> tuple[Case, str | None, list[Finding]]:
    """Returns a bundle's case, its target, and a note if options were left out as unsafe."""
    stored = Bundle(folder).stored()
    program, dropped = (stored.original, []) if trust else made_safe(stored.original)
    path = os.path.abspath(Path(folder, "original.cl"))
    if program.text != stored.original.text:
        remember(path := f"{path} (as it was made safe)", encoded(program.text))
    inlined = InlinedSource(File(path, encoded(program.text)))
    case = Case(
        os.path.normpath(folder), inlined, f"{program.options} {options}".strip(), group=stored.group, is_trusted=trust
    )
    notes = (
        [finding(rules.BUNDLE, f"left out of the bundle's options: {quoted(dropped)}", "`--trust` keeps them")]
        if dropped
        else []
    )
    return case, stored.target, notes


def _worst_target(
    case: Case, fleet: Fleet, named: list[Compiler], settings: Settings, limits: TriageLimits
) -> tuple[Compiler, Outcome, list[str]]:
    """Builds on the named targets, or else on all drivers.

    Returns the one that fares worst, its outcome, and the names of those that gave no result.
    """
    deadline = time.monotonic() + limits.allowance(settings.timeout) * _CHOOSING_SHARE
    with closing(FrontEnd()) as front_end:
        fan_out = FanOut(front_end, Job(case.inlined.text, case.options), launch=case.is_trusted, deadline=deadline)
        results = fleet.results(fan_out, named, settings)
    compiler, outcome = min(results, key=lambda result: _WORST_FIRST.index(result[1].status))
    return compiler.clone(), outcome, sorted([*fan_out.lost, *fan_out.unfinished])


def _earlier_reduction(bundle: Bundle, session: TriageSession, *, trust: bool) -> Candidate | None:
    """Returns the bundle's reduced kernel, to go on from.

    The folder may be someone else's, so without `trust` the kernel is made safe first, and is never launched.
    """
    symptom = session.evidence.symptom
    with contextlib.suppress(ClinicError):
        if (reduced := bundle.stored().reduced) and symptom and (trust or symptom.failure.stage != "launch"):
            return reduced if trust else made_safe(reduced)[0]
    return None


def finish_triage(
    session: TriageSession, wanted: PathLike | None, *, keeps: bool = True, trust: bool = False
) -> Bundle | None:
    """Runs the steps that follow `TriageSession.observe`.

    With `keeps`, it writes a bundle into the folder `wanted`, or else into a new one, and returns it.
    """
    case, compiler, evidence = session.case, session.compiler, session.evidence
    if not evidence.symptom or (
        evidence.errors and evidence.symptom.outcome.status == "error" and session.limits.is_whole
    ):
        return None
    if not keeps:
        session.pursue(None, lambda _: None)
        return None
    bundle = bundle_for(wanted, case.name, case.program, evidence.about.compiler)
    resumed = _earlier_reduction(Bundle(case.name) if os.path.isdir(case.name) else bundle, session, trust=trust)
    target = None if isinstance(compiler, CommandCompiler) else without_host(compiler.name)
    bundle.begin(case.program, target=target, compiler=evidence.about.compiler, local_size=list(case.group or ()))
    session.pursue(resumed, bundle.keep)
    write_results(bundle, session)
    return bundle


def run_session(
    session: TriageSession, first: Outcome | None, bundle: PathLike | None, lost: list[str], *, trust: bool
) -> Report:
    """Runs a session from start to end. `lost` names the targets that gave no result when this one was chosen."""
    case, compiler = session.case, session.compiler
    if bundle is not None:
        bundle_for(bundle, case.name, case.program, compiler.about().compiler)  # to refuse it before the work
    evidence = session.observe(first)
    if not evidence.symptom and lost and not evidence.errors:
        raise ClinicError(
            f"no result came from {quoted(lost)}, for a worker was lost or the time ran out; the other drivers build it"
        )
    if not evidence.symptom and not evidence.is_cut_short and not session.limits.is_whole:
        raise ClinicError(f"the source builds on `{compiler.name}`, so there is nothing to reduce")
    return conclusion.report(session, finish_triage(session, bundle, trust=trust))


def triage_source(path: PathLike, request: TriageRequest, *, is_whole: bool) -> Report:
    """`path` is a kernel file, or the bundle of a compiler's failure."""
    level = checked_fail_on(request.fail_on)
    target, command, options, trust = request.target, request.command, request.options, request.trust
    if target and command:
        raise ClinicError("give either a target or a command")
    settings = Settings.here(request.timeout, request.memory, request.env)
    wanted = selection(request.select, request.ignore, KERNEL + TARGET)
    limits = TriageLimits(request.budget or (BUDGET if is_whole else None), is_whole, started=time.monotonic())
    notes: list[Finding] = []
    compiler: Compiler | None = CommandCompiler(command, settings) if command else None
    if os.path.isdir(path):
        case, stored_target, notes = _open_bundle(path, options, trust=trust)
        if not (target := target or stored_target) and not compiler:
            raise ClinicError(
                "this bundle was made with `--command`, and no stored command is run; give yours, or a `--target`"
            )
    else:
        file = kernel_file(path)
        inlined = InlinedSource(file, f"{compiler.own_options if compiler else ''} {options}", settings.directory)
        case = Case(f"{Path(path).stem}.bundle", inlined, options)
    catalogue.refuse_sweep(target or "")
    with closing(Fleet(request.scheduler)) as fleet:
        named = [compiler] if compiler else fleet.resolve(target, settings) if target else []
        compiler, first, lost = (
            (named[0], None, []) if len(named) == 1 else _worst_target(case, fleet, named, settings, limits)
        )
        first = None if named and case.group else first  # it was not launched as the bundle says
        while True:
            try:
                with (
                    closing(compiler),
                    closing(TriageSession(case, compiler, limits, request.on_progress, fleet)) as session,
                ):
                    report = run_session(session, first, request.bundle, lost, trust=trust)
                break
            except TargetLost as loss:  # before the failure was known, so nothing of it is kept
                if not (equal := fleet.replacement(compiler)):
                    raise TargetLost(
                        f"{loss}; no target equal to `{compiler.name}` is left, so nothing is known"
                    ) from None
                compiler, first = equal, None
        notes += fleet.notes()
    if (
        len(named) != 1
        and not (session.evidence.symptom or session.evidence.is_cut_short)
        and report.verdict == "unknown"
    ):
        everywhere = "every driver" if request.scheduler else "every driver here"
        where = f"`{target}` of every machine" if named else everywhere
        report.summary = f"the source builds on {where}, so there is nothing to triage"
    report.findings = [each for each in [*notes, *report.findings] if each.rule in wanted]
    report.fail_on = level
    return report
