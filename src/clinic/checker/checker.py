"""Checks one file at a time, on front ends that stay warm."""

import os
import queue
from collections.abc import Collection
from contextlib import closing

import clinic.kernel.rules  # noqa: F401  (it registers the rules)
from clinic.checker import inputs
from clinic.findings.model import Finding, Location
from clinic.findings.rules import selection
from clinic.findings.sources import shown_path
from clinic.kernel.embedded import kernels_in
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.options import checked_lacks, checked_language
from clinic.kernel.reporting import Reporter
from clinic.kernel.rules.incomplete import NOT_CHECKED
from clinic.kernel.sources import Source
from clinic.settings import Project

_DOUBLES = ("cl_khr_fp64", "__opencl_c_fp64")  # clang wants the extension and its feature to agree
_3D_WRITES = ("cl_khr_3d_image_writes", "__opencl_c_3d_image_writes")
_GOING_WITH = {
    **dict.fromkeys(_DOUBLES, _DOUBLES),
    **dict.fromkeys(_3D_WRITES, _3D_WRITES),
    "__opencl_c_images": (*_3D_WRITES, "__opencl_c_read_write_images"),
    "__opencl_c_generic_address_space": ("__opencl_c_pipes", "__opencl_c_device_enqueue"),
    "__opencl_c_program_scope_global_variables": ("__opencl_c_device_enqueue",),
}


class Brief:
    """What files are checked against: a project's settings, and on top of them the caller's."""

    def __init__(
        self,
        project: Project,
        options: str = "",
        without: Collection[str] = (),
        select: Collection[str] = (),
        ignore: Collection[str] = (),
        target: str | None = None,
    ) -> None:
        checked_language(options)
        checked_lacks(without)
        self._project, self._options, self._without, self._select = project, options, without, select
        self._rules = selection(select or project.select, ignore)
        self._about = None
        if target:
            from clinic.targets.catalogue import resolve_one
            from clinic.targets.model import Settings

            with closing(resolve_one(target, Settings.here())) as compiler:
                self._about = compiler.about()

    def rules(self, path: str) -> frozenset[str]:
        ignored = set(self._project.scope(path).ignore) - set(self._select)
        return self._rules - ignored | {NOT_CHECKED.name}

    def unit(self, source: Source) -> Unit:
        path = os.path.abspath(source.file.path)
        scope = self._project.scope(path)
        options = f"{'-cl-std=CLC++2021' * path.endswith('.clcpp')} {scope.options} {self._options}".strip()
        names = (each for name in (*scope.without, *self._without) for each in (name, *_GOING_WITH.get(name, ())))
        dialect = (self._about.dialect if self._about else Dialect())._replace(without=tuple(dict.fromkeys(names)))
        options = self._about.effective(options) if self._about else options
        return Unit(source.text, options, os.getcwd(), dialect, path=path, context=source.surroundings)


class Checker:
    def __init__(self, timeout: float, workers: int = 1) -> None:
        self._all = [FrontEnd(timeout) for _ in range(workers)]
        self._idle: queue.LifoQueue[FrontEnd] = queue.LifoQueue()
        for front_end in self._all:
            self._idle.put(front_end)

    def close(self) -> None:
        for front_end in self._all:
            front_end.close()

    def file(self, brief: Brief, path: str, content: bytes | None) -> tuple[int, list[Finding]]:
        """The number of sources in it, and their findings."""
        try:
            file = inputs.read(path) if content is None else inputs.as_file(path, content)
        except inputs.Refused as refusal:
            if content is None and not inputs.may_hold_kernel(path):
                return 0, []
            message, location = f"the file was not checked: {refusal}", Location(shown_path(path))
            return 1, [Finding(NOT_CHECKED.name, NOT_CHECKED.severity, NOT_CHECKED.blame, message, location=location)]
        sources = kernels_in(file)
        found = [finding for source in sources for finding in self._source(brief, source)]
        # A header may have fewer rules than the file that includes it.
        return len(sources), [f for f in found if f.rule in brief.rules((f.location and f.location.file) or path)]

    def _source(self, brief: Brief, source: Source) -> list[Finding]:
        rules, front_end = brief.rules(source.file.path), self._idle.get()
        try:
            flaws = front_end.flaws(brief.unit(source), rules)
        finally:
            self._idle.put(front_end)
        reporter = Reporter(source.text, lambda span: (source, span.start))
        flaws.sort(key=lambda flaw: (flaw.span.file or "", flaw.span.start))
        return [reporter.finding(flaw) for flaw in flaws if flaw.rule in rules and not reporter.is_suppressed(flaw)]
