"""`clinic check`, as a function."""

import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from clinic.checker import inputs
from clinic.checker.checker import Brief, Checker
from clinic.findings.baseline import Baseline
from clinic.findings.model import Finding, Report, Verdict
from clinic.findings.sources import remember
from clinic.findings.words import counted, listed
from clinic.kernel.frontend import SECONDS
from clinic.kernel.rules.incomplete import MISSING, NOT_CHECKED
from clinic.settings import Project

STANDARD_INPUT = "<stdin>"
_MOST_WORKERS = 8


def _judged(findings: list[Finding], sources: int) -> tuple[Verdict, str]:
    unjudged = sum(finding.rule in (MISSING.name, NOT_CHECKED.name) for finding in findings)
    counts = {severity: sum(f.severity == severity for f in findings) for severity in ("error", "warning", "note")}
    found = listed([counted(count, severity) for severity, count in counts.items() if count] or ["nothing found"])
    summary = f"{found} in {counted(sources, 'source')}" + f", of which {unjudged} could not be checked" * bool(
        unjudged
    )
    if any(finding.severity != "note" and finding.blame == "kernel" for finding in findings):
        return "kernel", summary + "; a warning does not make a kernel invalid" * (not counts["error"])
    if not sources:
        return "unknown", "no kernel was found"
    is_open = unjudged == sources or any(f.blame == "unknown" and f.severity != "note" for f in findings)
    return "unknown" if is_open else "clean", summary


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """What is wrong in a header is found through each file that includes it. Its fix must be safe in all of them."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        key = finding.rule, finding.location, finding.message
        if key not in merged or not (finding.fix and finding.fix.safe):
            merged[key] = finding
    return list(merged.values())


def _own(findings: list[Finding], given: list[str], project: Project) -> list[Finding]:
    """A header may be excluded, or someone else's. Its errors still keep the kernel that includes it from building."""
    folders = [os.getcwd(), *(path if os.path.isdir(path) else os.path.dirname(path) for path in given)]
    folders += [str(project.file.parent)] if project.file else []
    named = set(map(os.path.realpath, given))

    @cache
    def may_change(file: str) -> bool:
        is_own = os.path.realpath(file) in named or any(inputs.is_within(file, folder) for folder in folders)
        return is_own and not project.excludes(file)

    kept = []
    for finding in findings:
        if finding.fix and not all(may_change(edit.file) for edit in finding.fix.edits):
            finding.fix = None
        is_excluded = finding.location and finding.location.file and project.excludes(finding.location.file)
        if not is_excluded or finding.severity == "error" or finding.blame == "unknown":
            kept.append(finding)
    return kept


def check(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    *,
    source: str | bytes | None = None,
    options: str = "",
    without: Collection[str] = (),
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    timeout: float = SECONDS,
    target: str | None = None,
    project: Project | None = None,
    baseline: str | os.PathLike[str] | None = None,
    update_baseline: bool = False,
) -> Report:
    """Says whether kernels are valid and portable. It needs no driver.

    `paths` are files and folders: kernels, or C, C++ and Python files with kernels in strings. `source` is the text of
    one more. `options` are as for `clBuildProgram`. `without` names extensions and optional features that the device
    lacks; it has all others, or those of `target`. `timeout` is the seconds that one source may take.

    `project` is what `find_project` gives; the other arguments come on top of it. What the file `baseline` holds is
    left out, and `update_baseline` first adds to it what is found.

    Raises `ClinicError` if a path or a rule does not exist, or the options cannot be read.
    """
    project = project or Project()
    brief = Brief(project, options, without, select, ignore, target)
    known = Baseline(baseline or project.baseline, update=update_baseline)
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    named = inputs.paths_of(given)
    files: dict[str, bytes | None] = {path: None for path in named if not project.excludes(path)}
    excluded = len(named) - len(files)
    if source is not None:
        files[STANDARD_INPUT] = content = source.encode() if isinstance(source, str) else source
        remember(STANDARD_INPUT, content)
    workers = max(min(len(files), os.cpu_count() or 1, _MOST_WORKERS), 1)
    checker, pool = Checker(timeout, workers), ThreadPoolExecutor(workers)
    try:
        results = list(pool.map(partial(checker.file, brief), files, files.values()))
    finally:
        checker.close()
        pool.shutdown(cancel_futures=True)
    findings = known.new(_own(_merged(finding for _, found in results for finding in found), given, project))
    verdict, summary = _judged(findings, sum(count for count, _ in results))
    summary += f"; the project's settings exclude {counted(excluded, 'file')}" * bool(excluded)
    is_complete = all(finding.rule != NOT_CHECKED.name for finding in findings)
    return known.close(Report(verdict, summary, findings, is_complete=is_complete))
