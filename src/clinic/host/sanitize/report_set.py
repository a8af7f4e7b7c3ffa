"""Collects what the instrumented kernels of one process report: one finding for each cause, with a count."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from clinic.api.extensions import RECORD_LAUNCH
from clinic.findings.model import DebugCommand, Finding
from clinic.host.report.findings import FindingWriter
from clinic.host.report.kernel_findings import subject_of
from clinic.host.sanitize.report_tables import CountedFault
from clinic.host.state.call import Call
from clinic.host.state.process import Process
from clinic.sanitizer import rules
from clinic.sanitizer.folding import FaultKey, gaps_of, needless_notes, replaces
from clinic.sanitizer.plan import LaunchPlan

_CLOSED = "closed"  # in the place of a table's number, for the faults of all tables that have been closed


class KernelKey(NamedTuple):
    """Identifies a kernel across programs that are built from the same source with the same options."""

    source_hash: int
    name: str


class ReportSet:
    """The faults of some launches, and the reasons for which others went unchecked."""

    def __init__(self, process: Process, checks: frozenset[str]) -> None:
        self._process = process
        self._checks = checks
        self._tables: dict[Hashable, list[CountedFault]] = {}
        self._gaps: dict[str, Call] = {}  # each message of `kernel-unchecked`, with the first launch that it is about
        self.kernels: dict[KernelKey, bool] = {}  # whether each has had every check in every launch
        self.suppressed: set[str] = set()  # the rules of which a comment has hidden a finding; `findings` fills this

    def snapshot(self, process: Process) -> "ReportSet":
        """Returns a copy of the faults for another thread, which has its own copy of the process."""
        other = ReportSet(process, self._checks)
        other._tables = dict(self._tables)
        return other

    def _key_of(self, launch: Call, name: str) -> KernelKey:
        kernel = self._process.region.slot(launch.record.ids[1])
        build = self._process.builds.get(kernel.parent) if kernel else None
        sources = tuple((each.unit.source, each.unit.options) for each in build.parsed) if build else ()
        return KernelKey(hash(sources), name)

    def has_seen(self, launch: Call, name: str) -> bool:
        """Whether this kernel has been launched before."""
        return self._key_of(launch, name) in self.kernels

    def _count_launch(self, launch: Call, name: str, gaps: list[str]) -> None:
        key = self._key_of(launch, name)
        self.kernels[key] = self.kernels.get(key, True) and not gaps
        for gap in gaps:
            self._gaps.setdefault(f"`{name}` {gap}", Call(launch.record))

    def add_unchecked(self, launch: Call, name: str, reason: str) -> None:
        self._count_launch(launch, name, [f"ran unchecked, since {reason}"])

    def add_without_source(self, launch: Call, name: str) -> None:
        """Only counts the kernel. `host/accounting.py` reports it, and says how to get its source."""
        self.kernels[self._key_of(launch, name)] = False

    def add_unfinished(self, launch: Call, name: str) -> None:
        gap = "was checked only as far as it had got, since the program ended before a launch was known to be over"
        self._count_launch(launch, name, [gap])

    def add_launch(self, launch: Call, name: str, plan: LaunchPlan, checks: frozenset[str], reason: str) -> None:
        """Records a launch with these checks. `reason` says why any others were left out."""
        self._count_launch(launch, name, gaps_of(plan, self._checks - checks, reason))

    def withdraw_launch(self, launch: Call) -> None:
        """Forgets what was to go unchecked in a launch, since its plan has failed and it gets another."""
        self._gaps = {text: call for text, call in self._gaps.items() if call.record.sequence != launch.record.sequence}

    def set_faults(self, table: Hashable, faults: list[CountedFault]) -> None:
        """Replaces the faults that were found in a report table, which later launches may have added to."""
        self._tables[table] = faults

    def close_tables(self, tables: Iterable[Hashable]) -> None:
        """Merges the faults of tables that will not change again, so that ever new tables do not fill the memory."""
        closed = {_CLOSED, *tables}
        merged = self._merged_faults(faults for table, faults in self._tables.items() if table in closed)
        others = {table: faults for table, faults in self._tables.items() if table not in closed}
        self._tables = {_CLOSED: list(merged.values()), **others}

    @staticmethod
    def _merged_faults(tables: Iterable[list[CountedFault]]) -> dict[FaultKey, CountedFault]:
        merged: dict[FaultKey, CountedFault] = {}
        found = (each for faults in tables for each in faults)
        for fault in sorted(found, key=lambda each: each.launch.call.record.sequence):  # the first may cause the others
            key = FaultKey.of(fault.message, fault.launch.kernel.expansion)
            if known := merged.get(key):
                shown = fault if replaces(fault.message, known.message) else known
                merged[key] = shown._replace(occurrences=known.occurrences + fault.occurrences)
            else:
                merged[key] = fault
        return merged

    def findings(self, writer: FindingWriter) -> Iterator[tuple[object, Finding]]:
        """Yields each finding with its subject. A note is left out if a warning or an error has the same cause."""
        faults = self._merged_faults(self._tables.values())
        needless = needless_notes(faults)
        for key, (launch, message, occurrences) in faults.items():
            unit, kernels, built_at = key.source.original, writer.kernels, launch.program_sites[-1]
            flaw = message.flaw._replace(repeats=occurrences, kernel=launch.spec.kernel)
            reporter = kernels.reporter(unit, launch.program_sites)
            if reporter.is_suppressed(flaw):
                self.suppressed.add(flaw.rule)
                continue
            if key in needless:
                continue
            if flaw.severity == "note" and kernels.is_library_code(reporter, flaw.span, built_at):
                continue
            finding = kernels.finding(reporter, unit, flaw, built_at, launch.call.site)
            finding.blame = message.blame
            finding.details = [*message.details, *finding.details]
            finding.debug = DebugCommand(message.item, call=launch.call.record.sequence) if message.item else None
            host_calls = [(site, label) for site, label in message.host_calls if site]
            if reporter.location(flaw.span):  # otherwise the finding is itself located at the launch
                verb = "recorded" if launch.call.name == RECORD_LAUNCH else "launched"
                host_calls.append((launch.call.site, f"`{launch.spec.kernel}` is {verb} here"))
            host_calls += [(site, "its command buffer is enqueued here") for site in launch.enqueued_at]
            finding.related += writer.related(host_calls)
            self._process.record_cause(finding, launch.call)
            yield subject_of(finding), finding
        for text, call in self._gaps.items():
            rule = rules.UNCHECKED
            finding = Finding(
                rule.name, rule.severity, rule.blame, text, location=writer.kernels.location_of(call.site)
            )
            writer.kernels.name_kernel(finding, call)
            self._process.record_cause(finding, call)
            yield text, finding
