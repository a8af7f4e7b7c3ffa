"""`clinic build`, as a function."""

import glob
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from pathlib import Path

import clinic.kernel.rules  # noqa: F401  (it registers the rules)
from clinic.builder import logs, rules
from clinic.builder.fleet import Fleet
from clinic.builder.spread import Spread
from clinic.checker.inputs import kernel_file
from clinic.errors import ClinicError
from clinic.findings.files import identity, reason, write_private
from clinic.findings.model import Build, Detail, Finding, Location, Report, Verdict
from clinic.findings.rules import RULES, selection
from clinic.findings.sources import shown_path
from clinic.findings.words import counted, quoted
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Unit
from clinic.kernel.reporting import severity
from clinic.kernel.stitching import Stitched
from clinic.targets.model import EMITTED, MEMORY, SECONDS, Job, Outcome, Settings


def _emitted(outcome: Outcome, build: Build, file: Path, emit: str) -> None:
    if outcome.code is None:
        build.remarks += [f"it cannot give `{emit}`"] * (outcome.status == "ok")
        return
    path = file.with_name(f"{file.name}.{re.sub(r'[:@/]', '-', build.target)}{EMITTED[emit]}")
    try:
        write_private(path, outcome.code)
    except OSError as error:
        build.remarks.append(f"cannot write `{path}`: {reason(error)}")
    else:
        build.emitted = str(path)


def _check_emitted(stitched: Stitched, file: Path, emit: str) -> None:
    """Raises `ClinicError` if the code of some target would get the name of the source or of one of its headers."""
    sources = {identity(piece.source.file.path) for piece in stitched.pieces if piece.source}
    for path in file.parent.glob(f"{glob.escape(file.name)}.*{EMITTED[emit]}"):
        if identity(path) in sources:
            raise ClinicError(
                f"`{path}` is a source, so `--emit` will not overwrite it; give `--emit-to` another folder"
            )


def _is_invalid(front_end: FrontEnd, unit: Unit) -> bool:
    flaws = front_end.flaws(unit._replace(has_failed=True), frozenset(RULES))
    return any(severity(flaw) == "error" for flaw in flaws)


def _advise(
    findings: list[Finding], builds: list[Build], file: str, options: str, invalid: set[str], scheduler: str | None
) -> None:
    given = f" --options={shlex.quote(options)}" * bool(options)
    for finding in findings:
        if finding.rule in (rules.CRASH.name, rules.HANG.name):
            finding.location = Location(file)
        if finding.severity != "error":
            continue
        named = finding.message + "".join(detail.text for detail in finding.details if detail.title == "from")
        target = next(build.target for build in builds if f"`{build.target}`" in named)
        there = f" --scheduler {shlex.quote(scheduler)}" if scheduler and "/" in target else ""
        arguments = f"{shlex.quote(file)} --target {target}{there}{given}"
        if target in invalid:
            finding.blame = "kernel" if finding.rule == rules.REFUSAL.name else finding.blame
            command = "triage" if there else "check"
            finding.help = f"the kernel is not valid there: `clinic {command} {arguments}` says why"
        else:
            finding.help = f"`clinic triage {arguments}` finds out whose fault it is"
    for earlier in [finding for finding in findings if finding.help and finding.rule == rules.REFUSAL.name][:-1]:
        earlier.help = None


def build(
    path: str | os.PathLike[str],
    *,
    targets: Iterable[str] = (),
    options: str = "",
    timeout: float = SECONDS,
    memory: int = MEMORY,
    launch: bool = True,
    emit: str | None = None,
    emit_to: str | os.PathLike[str] = ".",
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    env: Mapping[str, str] | None = None,
    scheduler: str | None = None,
) -> Report:
    """Builds one file on many targets: those named, or else every driver that works. See the report's `builds`.

    One stage may take `timeout` seconds and `memory` MiB. With `launch`, drivers that compile at the first launch run
    each kernel once, on made-up arguments. `emit` is `isa`, `llvm` or `binary`, and `emit_to` the folder for that.
    Drivers and compilers are looked for with the environment `env`. With the address of a Dask `scheduler`, the
    drivers of its workers are targets too, as `HOST/TARGET`.

    Raises `ClinicError` if the file, a rule or a named target does not exist or cannot be used, or no driver works.
    """
    if emit and emit not in EMITTED:
        raise ClinicError(f"cannot emit `{emit}`; there are {', '.join(EMITTED)}")
    if emit and not os.path.isdir(emit_to):
        raise ClinicError(f"there is no folder `{emit_to}`")
    settings, wanted, file = Settings.here(timeout, memory, env), selection(select, ignore), kernel_file(path)
    stitched = Stitched(file, options, settings.directory)
    if emit:
        _check_emitted(stitched, Path(emit_to, Path(path).stem), emit)
    job = Job(stitched.text, options, with_figures=True, emit=emit)
    with closing(Fleet(scheduler)) as fleet, closing(FrontEnd()) as front_end:
        named = fleet.resolve_all([targets] if isinstance(targets, str) else targets, settings)
        spread = Spread(front_end, job, launch=launch)
        results = fleet.results(spread, named, settings)
        notes = [*fleet.notes(), *spread.skipped]
        failing = (compiler for compiler, outcome in results if outcome.failure)
        invalid = {each.name for each in failing if _is_invalid(front_end, each.unit(job.source, options))}

    builds = [compiler.row(outcome) for compiler, outcome in results]
    for (_, outcome), row in zip(results, builds, strict=True) if emit else ():
        _emitted(outcome, row, Path(emit_to, Path(path).stem), emit or "")
    findings = sorted(logs.Logs(stitched).findings(builds), key=lambda finding: finding.severity != "note")
    _advise(findings, builds, shown_path(file.path), options, invalid, scheduler)
    statuses = {row.status for row in builds}
    if "ok" in statuses and len(statuses) > 1:
        findings.append(rules.finding(rules.DISAGREEMENT, f"the source {logs.outcomes(builds)}"))
        findings[-1].details = [Detail("versions", text) for text in ["\n".join(logs.history(builds))] if text]
    failed = {row.target for row in builds if row.failure}
    verdict: Verdict = "kernel" if failed and failed == invalid else "unknown" if failed or spread.lost else "clean"
    findings = [finding for finding in [*notes, *findings] if finding.rule in wanted]
    summary = f"it builds on {len(builds) - len(failed)} of {counted(len(builds), 'target')}"
    summary += f"; no result came from {quoted(sorted(spread.lost))}" if spread.lost else ""
    return Report(verdict, summary, findings, builds=builds, is_complete=not spread.lost)
