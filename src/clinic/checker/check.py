"""`clinic check`, as a function."""

import os
import queue
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import clinic.kernel.rules  # noqa: F401  (it registers the rules)
from clinic.checker import inputs
from clinic.errors import ClinicError
from clinic.findings.model import Finding, Location, Report, Verdict
from clinic.findings.rules import selection
from clinic.findings.sources import remember, shown_path
from clinic.findings.words import counted, listed
from clinic.kernel.embedded import kernels_in
from clinic.kernel.frontend import SECONDS, FrontEnd
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.options import LANGUAGES, language, words_of
from clinic.kernel.reporting import Reporter
from clinic.kernel.rules.incomplete import MISSING, NOT_CHECKED
from clinic.kernel.sources import Source

STANDARD_INPUT = "<stdin>"
_MOST_WORKERS = 8
_DOUBLES = ("cl_khr_fp64", "__opencl_c_fp64")  # clang wants the extension and its feature to agree
_3D_WRITES = ("cl_khr_3d_image_writes", "__opencl_c_3d_image_writes")
_GOING_WITH = {
    **dict.fromkeys(_DOUBLES, _DOUBLES),
    **dict.fromkeys(_3D_WRITES, _3D_WRITES),
    "__opencl_c_images": (*_3D_WRITES, "__opencl_c_read_write_images"),
    "__opencl_c_generic_address_space": ("__opencl_c_pipes", "__opencl_c_device_enqueue"),
    "__opencl_c_program_scope_global_variables": ("__opencl_c_device_enqueue",),
}


def _as_target_sees(target: str, options: str) -> tuple[Dialect, str]:
    from clinic.targets.catalogue import resolve_one
    from clinic.targets.model import Settings

    with closing(resolve_one(target, Settings.here())) as compiler:
        return compiler.about().dialect, compiler.about().effective(options)


def _dialect(options: str, without: Collection[str], target: str | None) -> tuple[Dialect, str]:
    words_of(options)
    if language(options) not in LANGUAGES:
        raise ClinicError(f"there is no `-cl-std={language(options)}`; there are {', '.join(LANGUAGES)}")
    for name in without:
        if not re.fullmatch(r"(cl|__opencl_c)_\w+", name):
            raise ClinicError(f"`{name}` is no extension or feature, as `cl_khr_fp64` and `__opencl_c_pipes` are")
    lacking = tuple({each: None for name in without for each in (name, *_GOING_WITH.get(name, ()))})
    dialect, options = _as_target_sees(target, options) if target else (Dialect(), options)
    return dialect._replace(without=lacking), options


class _Checker:
    def __init__(self, options: str, dialect: Dialect, rules: frozenset[str], timeout: float, workers: int) -> None:
        self._options = options
        self._dialect = dialect
        self._rules = rules
        self._all = [FrontEnd(timeout) for _ in range(workers)]
        self._idle: queue.LifoQueue[FrontEnd] = queue.LifoQueue()
        for front_end in self._all:
            self._idle.put(front_end)

    def close(self) -> None:
        for front_end in self._all:
            front_end.close()

    def file(self, path: str, content: bytes | None) -> tuple[int, list[Finding]]:
        """The number of sources in it, and their findings."""
        try:
            file = inputs.read(path) if content is None else inputs.as_file(path, content)
        except inputs.Refused as refusal:
            message, location = f"the file was not checked: {refusal}", Location(shown_path(path))
            return 1, [Finding(NOT_CHECKED.name, NOT_CHECKED.severity, NOT_CHECKED.blame, message, location=location)]
        sources = kernels_in(file)
        return len(sources), [finding for source in sources for finding in self._source(source)]

    def _source(self, source: Source) -> list[Finding]:
        path = os.path.abspath(source.file.path)
        options = f"-cl-std=CLC++2021 {self._options}" if path.endswith(".clcpp") else self._options
        unit = Unit(source.text, options, os.getcwd(), self._dialect, path=path, context=source.surroundings)
        front_end = self._idle.get()
        try:
            flaws = front_end.flaws(unit, self._rules)
        finally:
            self._idle.put(front_end)
        reporter = Reporter(source.text, lambda span: (source, span.start))
        flaws.sort(key=lambda flaw: (flaw.span.file or "", flaw.span.start))
        return [
            reporter.finding(flaw) for flaw in flaws if flaw.rule in self._rules and not reporter.is_suppressed(flaw)
        ]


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
) -> Report:
    """Says whether kernels are valid and portable. It needs no driver.

    `paths` are files and folders: kernels, or C, C++ and Python files with kernels in strings. `source` is the text of
    one more. `options` are as for `clBuildProgram`. `without` names extensions and optional features that the device
    lacks; it has all others, or those of `target`. `timeout` is the seconds that one source may take.

    Raises `ClinicError` if a path or a rule does not exist, or the options cannot be read.
    """
    rules = selection(select, ignore) | {NOT_CHECKED.name}
    dialect, options = _dialect(options, without, target)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    files: dict[str, bytes | None] = dict.fromkeys(inputs.paths_of(given))
    if source is not None:
        files[STANDARD_INPUT] = content = source.encode() if isinstance(source, str) else source
        remember(STANDARD_INPUT, content)
    workers = max(min(len(files), os.cpu_count() or 1, _MOST_WORKERS), 1)
    checker, pool = _Checker(options, dialect, rules, timeout, workers), ThreadPoolExecutor(workers)
    try:
        results = list(pool.map(checker.file, files, files.values()))
    finally:
        checker.close()
        pool.shutdown(cancel_futures=True)
    # What is wrong in a header is found through each file that includes it.
    findings = list({(f.rule, f.location, f.message): f for _, found in results for f in found}.values())
    verdict, summary = _judged(findings, sum(count for count, _ in results))
    return Report(verdict, summary, findings, is_complete=all(finding.rule != NOT_CHECKED.name for finding in findings))
