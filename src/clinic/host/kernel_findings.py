"""What the kernel rules find in the sources that a process built."""

import os
from collections.abc import Iterable, Iterator

from clinic.findings.model import Detail, Finding, Location, Related
from clinic.host.builds import Examined
from clinic.host.call import Site
from clinic.host.origins import Origins
from clinic.host.places import Places, is_library, is_librarys
from clinic.host.process import Process
from clinic.kernel.model import Flaw, Unit
from clinic.kernel.reporting import Locator, Reporter
from clinic.kernel.rules.incomplete import MISSING, NOT_CHECKED


def _excerpt(source: bytes, start: int, label: str) -> Detail:
    first = max(source.rfind(b"\n", 0, start) + 1, start - 80)
    before, line = (source[first:end].partition(b"\n")[0].decode(errors="replace") for end in (start, first + 160))
    indent = len(line) - len(line.lstrip())
    mark = " " * len(before[indent:].replace("\t", "    ")) + f"^ {label}".rstrip()
    number = source.count(b"\n", 0, start) + 1
    return Detail(f"line {number} of the source", f"{line.strip()}\n{mark}")


def excerpts(unit: Unit, flaw: Flaw) -> list[Detail]:
    """For a source that is in no file that we can find."""
    places = [(flaw.span, ""), *flaw.related[:2]]
    return [_excerpt(unit.source, span.start, label) for span, label in places if span.file is None]


class KernelWriter:
    def __init__(self, process: Process, places: Places) -> None:
        self._process = process
        self._places = places
        self._origins: dict[tuple[str, ...], Origins] = {}

    def _reporter(self, unit: Unit, sites: Iterable[Site]) -> Reporter:
        return Reporter(unit.source, self.locator(unit, sites))

    def place(self, site: Site) -> Location | None:
        return next(iter(self._places.users(self._process.region.stack(site.native, site.script), site.function)), None)

    def locator(self, unit: Unit, sites: Iterable[Site]) -> Locator:
        for build in list(self._process.builds.values()):
            if build.remedy and build.remedy.locate and build.remedy.source == unit.source:
                return build.remedy.locate
        stacks = (self._process.region.stack(site.native, site.script) for site in sites)
        files = tuple(dict.fromkeys(file for stack in stacks for file in self._places.files(stack)))
        origins = self._origins.setdefault((unit.directory, *files), Origins(list(files), [unit.directory]))
        return origins.locator(unit.source)

    def explain(self, finding: Finding, unit: Unit, flaws: list[Flaw], sites: list[Site]) -> None:
        """Adds our front end's errors to the finding for a build that failed."""
        reporter = self._reporter(unit, sites)
        for flaw in flaws:
            explained = reporter.finding(flaw)
            if explained.location:
                finding.related += [Related(explained.location, flaw.message), *explained.related]
            elif flaw.span.file is None:
                finding.details.append(_excerpt(unit.source, flaw.span.start, flaw.message))

    def findings(self, rules: frozenset[str]) -> Iterator[tuple[object, Finding]]:
        """Each source's are given once for a build."""
        for examined in (each for each in self._process.examined.values() if not each.is_reported):
            examined.is_reported = True
            flaws = examined.flaws() if examined.is_built else []
            # The driver has built it, so where our front end disagrees it may just lack the vendor's definitions.
            flaws = [f for f in flaws if f.rule in rules and f.rule not in (MISSING.name, NOT_CHECKED.name)]
            reporter = self._reporter(examined.unit, examined.sites) if flaws else None
            for flaw in flaws:
                if (
                    reporter
                    and not reporter.is_suppressed(flaw)
                    and (finding := self._finding(reporter, examined, flaw))
                ):
                    self._process.causes.append((finding, examined.sites[-1], ()))
                    yield flaw.message, finding

    def _finding(self, reporter: Reporter, examined: Examined, flaw: Flaw) -> Finding | None:
        finding, site = reporter.finding(flaw), examined.sites[-1]
        if flaw.is_harmless_here or flaw.is_refusal:
            finding.severity = "note"
        if flaw.is_refusal:
            finding.message = f"this driver builds it, but others may not: {flaw.message}"
        stack = self._process.region.stack(site.native, site.script)
        built = self._places.users(stack, site.function)
        file = finding.location.file if finding.location else None
        if finding.severity == "note" and (is_library(os.path.abspath(file)) if file else is_librarys(stack)):
            return None  # a library's own kernel, which the user cannot change
        if finding.location:
            finding.related += [Related(place, "it is built here") for place in built[:1]]
        else:
            finding.location, finding.call = next(iter(built), None), site.function
            finding.details += excerpts(examined.unit, flaw)
        finding.fix = None
        return finding
