"""What the twins of one process have reported: one finding for each place, with a count."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from clinic.findings.model import Finding
from clinic.findings.words import quoted
from clinic.host.call import Call
from clinic.host.conclusion import Writer
from clinic.host.kernel_findings import excerpts
from clinic.host.process import Process
from clinic.host.twins.building import Twin
from clinic.host.twins.launching import Launch
from clinic.host.twins.wording import Worded, worded
from clinic.kernel.reporting import Reporter
from clinic.sanitizer import reports, rules
from clinic.sanitizer.model import Fault


class _Key(NamedTuple):
    rule: str
    severity: str | None
    place: Hashable  # with the source that it is in


class Tally:
    def __init__(self, process: Process, checks: frozenset[str]) -> None:
        self._process = process
        self._checks = checks
        self._found: dict[_Key, tuple[Launch, Worded]] = {}
        self._counts: dict[_Key, int] = {}
        self._unchecked: dict[str, Call] = {}  # by the message
        self.kernels: dict[tuple[int, str], bool] = {}  # whether each has had every check in every launch
        self.suppressed: set[str] = set()  # the rules of which a comment has hidden a finding

    def _source_of(self, launch: Call) -> object:
        kernel = self._process.region.slot(launch.record.ids[1])
        build = self._process.builds.get(kernel.parent) if kernel else None
        return (build.source, build.options) if build else None

    def _note(self, call: Call, name: str, message: str) -> None:
        source = hash(self._source_of(call))
        self.kernels[source, name] = self.kernels.get((source, name), True) and not message
        if message:
            self._unchecked.setdefault(f"`{name}` {message}", Call(call.record))

    def add_unchecked(self, call: Call, name: str, reason: str) -> None:
        self._note(call, name, f"ran unchecked, since {reason}")

    def add_launch(self, call: Call, name: str, twin: Twin, gaps: list[str], checks: frozenset[str], why: str) -> None:
        messages = [f"ran with no check of {what}" for what in (*(what for _, what in twin.code.gaps), *gaps)]
        if missing := sorted(self._checks - checks):
            messages.append(f"ran without the checks {quoted(missing)}, since {why}")
        for message in messages or [""]:
            self._note(call, name, message)

    def add_reports(self, launch: Launch, table: bytes) -> None:
        code, call = launch.twin.code, launch.call
        sizes = call.words("global_work_size") if "work_dim" in call else (1,)
        offsets = call.words("global_work_offset") if "work_dim" in call else ()
        grid = reports.Grid(sizes, offsets or (0, 0, 0), reports.group_of(table)[: len(sizes)])
        entries = list(reports.entries(code, table))
        if any(code.sites[each.site].kind == "barrier" for each in entries):  # without it, all else is in disorder
            entries = [each for each in entries if each.fault < Fault.UNWRITTEN]
        racing = {site for each in entries if each.fault == Fault.RACE for site in (each.site, each.rival[1])}
        for entry in entries:
            if entry.fault == Fault.UNWRITTEN and entry.site in racing:
                continue
            found = worded(launch, grid, entry, entries)
            key = _Key(found.flaw.rule, found.flaw.severity, (launch.twin.expansion, found.place))
            self._found.setdefault(key, (launch, found))
            self._counts[key] = self._counts.get(key, 0) + entry.count

    def findings(self, writer: Writer) -> Iterator[tuple[object, Finding]]:
        serious = {key.place for key in self._found if key.severity != "note"}
        for key, (launch, found) in self._found.items():
            unit, flaw = launch.twin.expansion.original, found.flaw._replace(repeats=self._counts[key])
            reporter = Reporter(unit.source, writer.kernels.locator(unit, launch.sites))
            if reporter.is_suppressed(flaw):
                self.suppressed.add(flaw.rule)
                continue
            if flaw.severity == "note" and key.place in serious:
                continue
            finding = reporter.finding(flaw)
            finding.blame, finding.details = found.blame, list(found.details)
            finding.related += writer.related((site, message) for site, message in found.hosts if site)
            launched = writer.kernels.place(launch.call.site)
            if not finding.location:
                finding.location, finding.call = launched, launch.call.name
                finding.details += excerpts(unit, flaw)
            else:
                finding.related += writer.related([(launch.call.site, f"`{launch.name}` is launched here")])
            self._process.found_at(finding, launch.call)
            yield (None if finding.location != launched else flaw.span), finding
        for message, call in self._unchecked.items():
            rule = rules.UNCHECKED
            finding = Finding(rule.name, rule.severity, rule.blame, message, location=writer.kernels.place(call.site))
            self._process.found_at(finding, call)
            yield message, finding
