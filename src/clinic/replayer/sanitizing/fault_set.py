"""Turns the faults of recorded launches into findings: one for each cause, with a count."""

from collections.abc import Iterable
from typing import NamedTuple

from clinic.findings.model import DebugCommand, Detail, Finding, Related
from clinic.findings.words import counted
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.sanitizing.model import ObservedFault, SanitizedLaunch
from clinic.sanitizer import rules
from clinic.sanitizer.folding import FaultKey, needless_notes, replaces, with_first_infinity


class FoldedFault(NamedTuple):
    """A fault with all its repeats."""

    launch: PreparedLaunch  # the one that the fault's message is about
    fault: ObservedFault
    occurrences: int
    first_launch: int
    last_launch: int
    launches: int = 1


def finding_of(launch: PreparedLaunch, fault: ObservedFault, occurrences: int) -> Finding:
    message = fault.message
    finding = launch.finding(message.flaw._replace(repeats=occurrences, kernel=launch.spec.kernel))
    finding.blame = message.blame
    finding.details = [*message.details, *finding.details]
    finding.related += [Related(site, label) for site, label in message.host_calls if site]
    finding.debug = DebugCommand(message.item, launch=launch.recorded.number) if message.item else None
    return finding


def launch_detail(first: int, launches: int = 1) -> Detail:
    return Detail("launch", f"{first}, and {counted(launches - 1, 'later one')}" if launches > 1 else str(first))


def _joined(known: FoldedFault, later: FoldedFault) -> FoldedFault:
    shown = later if replaces(later.fault.message, known.fault.message) else known
    return shown._replace(
        occurrences=known.occurrences + later.occurrences,
        first_launch=known.first_launch,
        last_launch=later.last_launch,
        launches=known.launches + (later.launches if later.first_launch > known.last_launch else 0),
    )


class FaultSet:
    """Takes launches in the order of their numbers. Its memory grows only with the number of different findings."""

    def __init__(self) -> None:
        self._faults: dict[FaultKey, FoldedFault] = {}
        self._loops: dict[object, Finding] = {}
        self._gaps: dict[str, Finding] = {}

    def is_new(self, fault: ObservedFault) -> bool:
        return FaultKey.of(fault.message, fault.source) not in self._faults

    def add(self, sanitized: SanitizedLaunch) -> None:
        launch, number = sanitized.launch, sanitized.launch.recorded.number
        for fault in sanitized.faults:
            key = FaultKey.of(fault.message, fault.source)
            new = FoldedFault(launch, fault, fault.entry.occurrences, number, number)
            self._faults[key] = _joined(self._faults[key], new) if key in self._faults else new
        if loop := sanitized.stuck_loop:
            self._loops.setdefault((loop.kernel, loop.location), loop)
        self.add_gaps(launch, sanitized.gaps)

    def add_gaps(self, launch: PreparedLaunch, gaps: Iterable[str]) -> None:
        """Takes clauses that follow the kernel's name."""
        recorded, rule = launch.recorded, rules.UNCHECKED
        for text in (f"`{launch.spec.kernel}` {gap}" for gap in gaps):
            if text in self._gaps:
                self._gaps[text].count += 1
                continue
            gap = self._gaps[text] = Finding(rule.name, rule.severity, rule.blame, text, location=recorded.location)
            gap.kernel, gap.details = launch.spec.kernel, [launch_detail(recorded.number)]

    def faults(self) -> list[tuple[FoldedFault, Finding]]:
        """Returns each fault with its finding, in the order of their first launches."""
        needless, by_place = needless_notes(self._faults), dict[object, FoldedFault]()
        for key, each in self._faults.items():
            if key in needless:
                continue
            # A source that is built with other options, or runs on another target, has another expansion.
            original, flaw = key.source.original, each.fault.message.flaw
            place = key.rule, key.severity, original.source, flaw.span, tuple(span for span, _ in flaw.related)
            by_place[place] = _joined(by_place[place], each) if place in by_place else each
        found = [(each, finding_of(each.launch, each.fault, each.occurrences)) for each in by_place.values()]
        for each, finding in found:
            finding.details.insert(0, launch_detail(each.first_launch, each.launches))
        return with_first_infinity(found)

    def loops(self) -> list[Finding]:
        return list(self._loops.values())

    def gaps(self) -> list[Finding]:
        return list(self._gaps.values())

    def findings(self) -> list[Finding]:
        return [*(finding for _, finding in self.faults()), *self.loops(), *self.gaps()]
