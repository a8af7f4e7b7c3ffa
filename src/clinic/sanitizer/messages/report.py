"""`FaultReport` is what a check site's `describe` function is given, and `FaultMessage` is what it returns."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from clinic.findings.model import Blame, Detail, Severity
from clinic.findings.rules import Rule
from clinic.findings.words import counted, listed
from clinic.instrument.expansion import Expansion
from clinic.kernel.model import Flaw, Span
from clinic.sanitizer.messages import advice
from clinic.sanitizer.messages.history import HostCall, LaunchHistory, LoadedValue
from clinic.sanitizer.model import CheckSite, Fault, FaultContext, FaultSite, Mode
from clinic.sanitizer.plan import LaunchPlan, PointerBounds
from clinic.sanitizer.reports import ReportEntry, WorkItemGrid

HostCalls = Sequence[tuple[HostCall | None, str]]  # each with its label; one that is None is left out


class FaultMessage(NamedTuple):
    """One fault, put into words."""

    flaw: Flaw
    cause: Hashable  # faults of one rule and severity with an equal cause become one finding
    blame: Blame
    host_calls: HostCalls
    details: Sequence[Detail]
    needed_size: float = 0  # the bytes that the object would need; infinite if no size would do
    item: tuple[int, ...] = ()  # the global id of the work-item that it is about


class FaultyLaunch(NamedTuple):
    """A launch that has ended and has reported faults."""

    plan: LaunchPlan
    expansion: Expansion
    grid: WorkItemGrid
    entries: list[ReportEntry]
    history: LaunchHistory
    size_limits: Mapping[str, int]  # the size of the largest object that the device allows, by address space

    def other_site(self, race: ReportEntry) -> CheckSite:
        """Returns the site of a race's earlier access. If that is not known, it is the later one's without a mode."""
        sites, number = self.plan.code.sites, race.other_access.site
        return sites[number] if number is not None and number < len(sites) else sites[race.site]._replace(mode=Mode(0))


def verb_of(site: CheckSite) -> str:
    return {Mode.READ: "reads", Mode.WRITE: "writes"}.get(site.mode & (Mode.READ | Mode.WRITE), "updates")


def _fault_site(site: CheckSite, entry: ReportEntry) -> FaultSite:
    is_below = entry.fault == Fault.OUTSIDE and site.kind == "memory" and entry.offset < 0
    return FaultSite(site.start, site.end, is_below)


class FaultReport:
    """One entry of a report table, with all that is known about its site, its object and its launch."""

    def __init__(self, launch: FaultyLaunch, entry: ReportEntry, contexts: Mapping[FaultSite, FaultContext]) -> None:
        self.launch = launch
        self.entry = entry
        self._contexts = contexts
        self.code = launch.plan.code
        self.site = self.code.sites[entry.site]
        self.context = self.context_of(self.site)
        self.object = self.code.objects[entry.object]
        self.bounds = launch.plan.bounds.get(entry.object) or PointerBounds(self.object.size)
        self.global_id = launch.grid.global_id(entry.item)
        self.work_item = f"work-item {launch.grid.name(entry.item)}"
        parameter = self.object.parameter
        self.set_at = None if parameter is None else launch.history.set_at(parameter)
        self.created_at = None if parameter is None else launch.history.created_at(parameter)

    def of(self, entry: ReportEntry) -> "FaultReport":
        """Returns the report for another of the launch's entries."""
        return FaultReport(self.launch, entry, self._contexts)

    @property
    def has_read_unwritten_memory(self) -> bool:
        """Whether the launch has read garbage. The check `uninitialised` knows whether that reaches a result."""
        unwritten = (each for each in self.launch.entries if each.fault == Fault.UNWRITTEN)
        return any(self.code.sites[each.site].kind == "memory" for each in unwritten)

    def context_of(self, site: CheckSite) -> FaultContext:
        """Takes the entry's own site, or the other site of a race."""
        return self._contexts[_fault_site(site, self.entry)]

    def span(self, site: CheckSite) -> Span:
        """Returns where a site is in the user's source."""
        return self.launch.expansion.span(site.start, site.end)

    def message(
        self,
        rule: Rule,
        text: str,
        help: str,
        *related: tuple[Span, str],
        blame: Blame | None = None,
        severity: Severity | None = None,
        host_calls: HostCalls = (),
    ) -> FaultMessage:
        """Returns a message at the entry's site. The blame and the severity are the rule's unless they are given."""
        flaw = Flaw(self.span(self.site), text, help, related, severity=severity or rule.severity, rule=rule.name)
        details = [Detail("work-item", self.launch.grid.describe(self.entry.item))]
        return FaultMessage(flaw, self.site.span, blame or rule.blame, host_calls, details)

    def part_of_object(self, offset: int, size: int = 0) -> str:
        """Names some bytes of the object as the kernel would index them, such as "element 3 of `v`"."""
        name, element = self.object.name, self.object.element
        index, rest = divmod(offset - self.bounds.before, element)
        if self.object.size == element and not index:
            return f"`{name}`"
        if size > element and not rest and not size % element:
            return f"elements {index} to {index + size // element - 1} of `{name}`"
        if rest + size > element:
            return f"{counted(size, 'byte')} at byte {offset - self.bounds.before} of `{name}`"
        return f"element {index} of `{name}`"

    def allocation_calls(self) -> HostCalls:
        """Returns the host's call that gave the object its size."""
        name, size = self.object.name, counted(self.bounds.size, "byte")
        if self.created_at:
            return [(self.created_at, f"`{name}` is this {self.bounds.noun} of {size}")]
        return [(self.set_at, f"`{name}` is given {size} here")]

    def loaded_values(self, index: int | None = None) -> list[LoadedValue]:
        """Returns the values in the kernel's buffers and images from which the faulty index or divisor was computed."""
        global_id, local_size = (*self.global_id, 0, 0)[:3], (*self.launch.grid.group, 1, 1)[:3]
        values = (self.launch.history.loaded(load, global_id, local_size, index) for load in self.context.loads)
        return list(filter(None, values))

    def with_loaded_values(
        self, message: FaultMessage, values: list[LoadedValue], noun: str, *, shares_blame: bool = True
    ) -> FaultMessage:
        """Adds to a message which data `noun` came from, and who wrote that.

        If the host wrote it, either the data or the kernel may be wrong, so with `shares_blame` the blame is unknown.
        """
        if not values:
            return message
        flaw = message.flaw
        verb = "is loaded from" if all(each.load.is_index for each in values) else "depends on"
        sources = listed(dict.fromkeys(map(advice.described, values)))
        loads = ((self.launch.expansion.span(each.load.start, each.load.end), each.load.name) for each in values)
        related = [(span, f"`{name}` is read here") for span, name in dict.fromkeys(loads) if span != flaw.span]
        flaw = flaw._replace(message=f"{flaw.message}; {noun} {verb} {sources}", related=(*flaw.related, *related))
        writes = [
            (each.write.site, f"{advice.writer_of(each.write)} writes `{each.load.name}` here") for each in values
        ]
        is_hosts_data = any(not each.write.kernel for each in values)
        blame: Blame = "unknown" if shares_blame and is_hosts_data else message.blame
        return message._replace(flaw=flaw, host_calls=[*writes, *message.host_calls], blame=blame)

    def eager_operator_help(self) -> str | None:
        """Returns the help for a site under `select`, `&` or the like, or None if the site is under none of them."""
        return advice.for_eager_operator(self.context.eager_operator) if self.context.eager_operator else None


def describe_faults(
    launch: FaultyLaunch, find_contexts: Callable[[list[FaultSite]], Mapping[FaultSite, FaultContext]]
) -> Iterator[tuple[ReportEntry, FaultMessage]]:
    """Yields each of a launch's entries with its message, in the order of the source.

    A site's `describe` gives None for an entry that only repeats what another says.
    """
    sites = launch.plan.code.sites
    wanted = [_fault_site(sites[each.site], each) for each in launch.entries]
    wanted += [_fault_site(launch.other_site(each), each) for each in launch.entries if each.is_race]
    contexts = find_contexts(wanted)
    for entry in sorted(launch.entries, key=lambda each: sites[each.site].start):
        if message := sites[entry.site].describe(report := FaultReport(launch, entry, contexts)):
            yield entry, message._replace(item=tuple(report.global_id))
