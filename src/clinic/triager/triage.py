"""`clinic triage` and `clinic reduce`, as functions."""

import contextlib
import os
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import TypedDict, Unpack

import clinic.kernel.rules  # noqa: F401  (it registers the rules)
from clinic.builder.fleet import Fleet
from clinic.builder.rules import finding
from clinic.builder.spread import Spread
from clinic.checker.inputs import kernel_file
from clinic.errors import ClinicError
from clinic.findings.model import Finding, Report
from clinic.findings.rules import selection
from clinic.findings.sources import remember
from clinic.findings.words import quoted
from clinic.kernel.edits import encoded
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.sources import File
from clinic.kernel.stitching import Stitched
from clinic.targets import catalogue
from clinic.targets.model import MEMORY, SECONDS, Compiler, Job, Lost, Outcome, Settings, without_host
from clinic.targets.offline import CommandCompiler
from clinic.triager import conclusion, rules
from clinic.triager.bundle import Bundle, bundle_for
from clinic.triager.case import Case
from clinic.triager.inquiry import Inquiry, Limits, Progress
from clinic.triager.lab import Program
from clinic.triager.untrusted import made_safe

PathLike = str | os.PathLike[str]
_GRAVITY = ("crash", "hang", "error", "ok")


def _opened(folder: PathLike, options: str, *, trust: bool) -> tuple[Case, str | None, list[Finding]]:
    """Also gives its target, and a note of what was left out."""
    stored = Bundle(folder).stored()
    program, dropped = (stored.original, []) if trust else made_safe(stored.original)
    path = os.path.abspath(Path(folder, "original.cl"))
    if program.text != stored.original.text:
        remember(path := f"{path} (as it was made safe)", encoded(program.text))
    stitched = Stitched(File(path, encoded(program.text)))
    case = Case(
        os.path.normpath(folder), stitched, f"{program.options} {options}".strip(), group=stored.group, is_trusted=trust
    )
    notes = (
        [finding(rules.BUNDLE, f"left out of the bundle's options: {quoted(dropped)}", "`--trust` keeps them")]
        if dropped
        else []
    )
    return case, stored.target, notes


def _worst(case: Case, fleet: Fleet, named: list[Compiler], settings: Settings) -> tuple[Compiler, Outcome, list[str]]:
    """Of those that are named, or else of all drivers. Also gives the names of those that were lost."""
    with closing(FrontEnd()) as front_end:
        spread = Spread(front_end, Job(case.stitched.text, case.options), launch=case.is_trusted)
        results = fleet.results(spread, named, settings)
    compiler, outcome = min(results, key=lambda result: _GRAVITY.index(result[1].status))
    return compiler.twin(), outcome, sorted(spread.lost)


def _resumed(bundle: Bundle, inquiry: Inquiry, *, trust: bool) -> Program | None:
    """A reduced kernel in a folder that was there before is no more to be trusted than any other."""
    symptom = inquiry.evidence.symptom
    with contextlib.suppress(ClinicError):
        if (reduced := bundle.stored().reduced) and symptom and (trust or symptom.failure.stage != "launch"):
            return reduced if trust else made_safe(reduced)[0]
    return None


def pursued(inquiry: Inquiry, wanted: PathLike | None, *, keeps: bool = True, trust: bool = False) -> Bundle | None:
    """Takes an inquiry whose first steps are done to its end. Gives the bundle, if it `keeps` one."""
    case, compiler, evidence = inquiry.case, inquiry.compiler, inquiry.evidence
    if not evidence.symptom or (
        evidence.errors and evidence.symptom.outcome.status == "error" and inquiry.limits.is_whole
    ):
        return None
    if not keeps:
        inquiry.pursue(None, lambda _: None)
        return None
    bundle = bundle_for(wanted, case.name, case.program, evidence.about.compiler)
    resumed = _resumed(Bundle(case.name) if os.path.isdir(case.name) else bundle, inquiry, trust=trust)
    target = None if isinstance(compiler, CommandCompiler) else without_host(compiler.name)
    bundle.begin(case.program, target=target, compiler=evidence.about.compiler, local_size=list(case.group or ()))
    inquiry.pursue(resumed, bundle.keep)
    conclusion.complete(bundle, inquiry)
    return bundle


def _report(
    inquiry: Inquiry, first: Outcome | None, bundle: PathLike | None, lost: list[str], *, trust: bool
) -> Report:
    case, compiler = inquiry.case, inquiry.compiler
    if bundle is not None:
        bundle_for(bundle, case.name, case.program, compiler.about().compiler)  # to refuse it before the work
    evidence = inquiry.observe(first)
    if not evidence.symptom and lost and not evidence.errors:
        raise ClinicError(f"no result came from {quoted(lost)}, for a worker was lost; the other drivers build it")
    if not evidence.symptom and not inquiry.limits.is_whole:
        raise ClinicError(f"the source builds on `{compiler.name}`, so there is nothing to reduce")
    return conclusion.report(inquiry, pursued(inquiry, bundle, trust=trust))


def _inquire(
    path: PathLike,
    *,
    is_whole: bool,
    target: str | None = None,
    command: str | None = None,
    options: str = "",
    bundle: PathLike | None = None,
    budget: float | None = None,
    timeout: float = SECONDS,
    memory: int = MEMORY,
    trust: bool = False,
    on_progress: Progress | None = None,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    env: Mapping[str, str] | None = None,
    scheduler: str | None = None,
) -> Report:
    if target and command:
        raise ClinicError("give either a target or a command")
    settings, wanted = Settings.here(timeout, memory, env), selection(select, ignore)
    notes: list[Finding] = []
    compiler: Compiler | None = CommandCompiler(command, settings) if command else None
    if os.path.isdir(path):
        case, stored_target, notes = _opened(path, options, trust=trust)
        if not (target := target or stored_target) and not compiler:
            raise ClinicError(
                "this bundle was made with `--command`, and no stored command is run; give yours, or a `--target`"
            )
    else:
        file = kernel_file(path)
        stitched = Stitched(file, f"{compiler.own_options if compiler else ''} {options}", settings.directory)
        case = Case(f"{Path(path).stem}.bundle", stitched, options)
    catalogue.refuse_sweep(target or "")
    with closing(Fleet(scheduler)) as fleet:
        named = [compiler] if compiler else fleet.resolve(target, settings) if target else []
        compiler, first, lost = (named[0], None, []) if len(named) == 1 else _worst(case, fleet, named, settings)
        first = None if named and case.group else first  # it was not launched as the bundle says
        while True:
            try:
                with (
                    closing(compiler),
                    closing(Inquiry(case, compiler, Limits(budget, is_whole), on_progress, fleet)) as inquiry,
                ):
                    report = _report(inquiry, first, bundle, lost, trust=trust)
                break
            except Lost as loss:  # before the failure was known, so nothing of it is kept
                if not (equal := fleet.replacement(compiler)):
                    raise Lost(f"{loss}; no target equal to `{compiler.name}` is left, so nothing is known") from None
                compiler, first = equal, None
        notes += fleet.notes()
    if len(named) != 1 and not inquiry.evidence.symptom and report.verdict == "unknown":
        where = f"`{target}` of every machine" if named else "every driver" + " here" * (not scheduler)
        report.summary = f"the source builds on {where}, so there is nothing to triage"
    report.findings = [each for each in [*notes, *report.findings] if each.rule in wanted]
    return report


class Options(TypedDict, total=False):
    target: str | None
    command: str | None
    options: str
    bundle: PathLike | None
    budget: float | None
    timeout: float
    memory: int
    trust: bool
    on_progress: Progress | None
    select: Collection[str]
    ignore: Collection[str]
    env: Mapping[str, str] | None
    scheduler: str | None


def triage(path: PathLike, **options: Unpack[Options]) -> Report:
    """Says whether a kernel's failure to build is a driver's bug, reduces it, finds a workaround and writes a bundle.

    `path` is a kernel file or a bundle. The keywords are `target`, `command`, `options`, `bundle`, `budget`, `timeout`,
    `memory`, `trust`, `scheduler`, `select` and `ignore` as on the command line, `env`, and `on_progress`, which is
    given a line of text now and then. See the report's `reduction`, `workaround` and `bundle`.

    Raises `ClinicError` if the file, the bundle or the target cannot be used.
    """
    return _inquire(path, is_whole=True, **options)


def reduce(path: PathLike, **options: Unpack[Options]) -> Report:
    """As `triage`, but it tries no other target and looks for no workaround. It raises if the source builds."""
    return _inquire(path, is_whole=False, **options)
