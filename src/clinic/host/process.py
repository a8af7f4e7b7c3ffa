"""One process of the user's program, as the rules see it."""

import os
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from clinic.api.queries import QUERIES
from clinic.findings.model import Finding
from clinic.guard.channel import Channel, signed
from clinic.guard.layout import SCRATCH
from clinic.guard.region import SharedRegion
from clinic.host.call import Call, Site
from clinic.host.sights import Sights
from clinic.kernel.frontend import FrontEnd

if TYPE_CHECKING:
    from clinic.host.builds import Build, Examined

_T = TypeVar("_T")
_MOST_FACTS = 50_000


class Process:
    def __init__(
        self, pid: int, channel: Channel, region: SharedRegion, front_end: FrontEnd, rules: frozenset[str]
    ) -> None:
        self.rules = rules
        self.polls_in_vain = False  # no other thread has run for a while; the watchdog says
        self.pid = pid
        self.channel = channel
        self.region = region
        self.front_end = front_end
        self.builds: dict[int, Build] = {}  # by the program's id
        self.examined: dict[int, Examined] = {}  # by the hash of the unit
        self.dispatch_tables: set[int] = set()
        self.sights = Sights()
        self.causes: list[tuple[Finding, Site, Sequence[int]]] = []  # for the trace: the calls' sequence numbers
        self._facts: dict[Hashable, Any] = {}
        self._directory = os.path.realpath(f"/proc/{pid}/cwd")

    @property
    def directory(self) -> str:
        """The working directory, or the last one that could be read."""
        if os.path.exists(link := f"/proc/{self.pid}/cwd"):
            self._directory = os.path.realpath(link)
        return self._directory

    def found_at(self, finding: Finding, call: Call) -> None:
        self.causes.append((finding, call.site, [call.record.sequence]))

    def fact(self, key: Hashable, find_out: Callable[[], _T]) -> _T:
        """Something that never changes, found out once."""
        if key not in self._facts:
            if len(self._facts) >= _MOST_FACTS:
                del self._facts[next(iter(self._facts))]
            self._facts[key] = find_out()
        known: _T = self._facts[key]
        return known

    def known(self, key: Hashable) -> Any:
        """A fact, if it was ever needed. This asks nothing, so it works after the process has ended."""
        return self._facts.get(key)

    def answer_size(self, query: str, *subject: int) -> int | None:
        _, value, function, _, _ = QUERIES[query]
        reply = self.channel.invoke(function, *subject, value, 0, 0, SCRATCH, room=8)
        return int.from_bytes(reply.payload, "little") if reply.ok and not signed(reply.value) else None

    def query(self, query: str, *subject: int) -> bytes | None:
        """Asks the driver. Ask only what it should know: some report a failed query to the program's callback."""
        _, value, function, size, _ = QUERIES[query]
        needed = size or self.answer_size(query, *subject)
        if not needed:
            return None if needed is None else b""
        reply = self.channel.invoke(function, *subject, value, needed, SCRATCH, 0, room=needed)
        return reply.payload if reply.ok and not signed(reply.value) else None

    def query_text(self, query: str, *subject: int) -> str:
        return (self.query(query, *subject) or b"").partition(b"\0")[0].decode(errors="replace")
