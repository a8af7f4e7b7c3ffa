"""Finds the steps that have led to a stored value: its dynamic backward slice."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from clinic.debugger.trace import ItemTrace, Link
from clinic.valuelog.events import Event, Pointer, Source
from clinic.valuelog.sites import Site, SiteTable


def _variable_of(table: SiteTable, site: Site) -> int | None:
    """Returns the variable that a store names, unless it goes through a pointer."""
    while site.kind in ("store", "offset"):
        site = table.sites[site.operands[0]]
    return site.target if site.kind == "address" else None


class _Slice:
    def __init__(self, traces: Sequence[ItemTrace]) -> None:
        self.serials: set[int] = set()
        self._table = traces[0].table
        self._events = {event.index: event for trace in traces for event in trace.events}
        self._links = {link.serial: link for trace in traces for link in trace.links}
        self._by_event = {index: link for link in self._links.values() for index in link.events}
        self._declarations = {load: index for trace in traces for load, index in trace.declarations.items()}
        self._seen: set[Source] = set()
        self._pending: list[Source] = []
        self._branches = self._branches_by_variable()

    def _branches_by_variable(self) -> dict[int, list[Link]]:
        """Returns for each variable the branches, in their order, of which an arm assigns it."""
        table, found = self._table, defaultdict[int, list[Link]](list)
        stores = [(each.start, _variable_of(table, each)) for each in table.sites if each.kind == "store"]
        assigned = {
            site: {number for at, number in stores if number is not None and at in range(*branch.extent)}
            for site, branch in table.branches.items()
        }
        for index, link in self._by_event.items():
            for number in assigned.get(self._events[index].site_number, ()) if index in self._events else ():
                found[number].append(link)
        return found

    def follow(self, roots: Iterable[Source]) -> None:
        self._pending += roots
        while self._pending:
            source = self._pending.pop()
            if source in self._seen or not (event := self._events.get(source.event)):
                continue
            self._seen.add(source)
            if not event.stored or source.lane >= len(event.result):  # the step of `sincos` is for what it stores
                self._keep(self._by_event.get(event.index))
            self._pending += (each for lane in event.inputs(source.lane) for each in lane.sources)
            if source in self._declarations:
                self._keep(self._by_event.get(self._declarations[source]))
            if event.site.kind == "call":
                self._keep(self._by_event.get(event.index - 1))  # the `return`
            for branch in self._passed_branches(event, source):
                self._keep(branch, with_condition=True)

    def _passed_branches(self, load: Event, source: Source) -> Iterator[Link]:
        """Yields the branches that could have changed a variable between its last store and a load of it."""
        pointer = load.address.value if load.address and load.site.kind == "load" else None
        variable = pointer.region.variable if isinstance(pointer, Pointer) else None
        if variable is None or not (links := self._branches.get(variable)):
            return
        held = load.operands[0][source.lane].sources if load.operands else ()
        since = max((each.event for each in held), default=self._declarations.get(source, 0))
        first, last = (bisect(links, at, key=lambda link: link.events[0]) for at in (since, load.index))
        yield from links[first:last]

    def _keep(self, link: Link | None, *, with_condition: bool = False) -> None:
        """Keeps a step, with the branches, rounds and calls that it is in."""
        while link:
            if with_condition:
                self._pending += (Source(index, 0) for index in link.events)
            if link.serial in self.serials:
                return
            self.serials.add(link.serial)
            link, with_condition = self._links.get(link.guard or 0), True


def leading_to(traces: Sequence[ItemTrace], stores: Iterable[Source]) -> set[int]:
    """Returns the serials of the steps that the stored lanes depend on, by their values or by the branches taken."""
    found = _Slice(traces)
    found.follow(stores)
    return found.serials
