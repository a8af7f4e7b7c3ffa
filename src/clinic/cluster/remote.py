"""A worker's driver as a target."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import wait
from typing import Any, NamedTuple

from clinic.cluster import service, wire
from clinic.cluster.hosts import Host
from clinic.cluster.includes import self_contained
from clinic.cluster.link import Link, described, new_key
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.drivers import Listing
from clinic.targets.model import Broken, Job, Lost, Outcome, Settings

_TICK = 0.05  # seconds
_GRACE = 10  # ticks, in which the watch may find a better reason than an exception's


class Place(NamedTuple):
    host: Host
    listing: Listing
    device: int


class RemoteDriver(DriverCompiler):
    """Limits are kept on the worker, so no wait for a thread or for the network counts as a hang."""

    def __init__(self, link: Link, places: Sequence[Place], settings: Settings, *, is_busy: bool = False) -> None:
        """At one place it has a process of its own. With several, each job gets a warm one wherever Dask puts it."""
        host, listing, device = places[0]
        super().__init__(listing, device, settings, is_busy=is_busy)
        self.name, self.host, self.threads = f"{host.name}/{self.name}", host.name, host.threads
        self.places = places
        self._link = link
        self._turn = threading.Lock()
        self._lease: str | None = None

    @property
    def system(self) -> str:
        return self.places[0].host.welcome.system

    @property
    def enabling(self) -> dict[str, str]:
        return self.places[0].host.welcome.environment

    @property
    def is_lost(self) -> bool:
        return all(place.host.address in self._link.lost for place in self.places)

    def twin(self, *, is_busy: bool = False, device: int | None = None) -> "RemoteDriver":
        places = self.places if device is None else [self.places[0]._replace(device=device)]
        return RemoteDriver(self._link, places, self.settings, is_busy=is_busy)

    def devices(self) -> list[dict[str, Any]]:
        known, driver = self.places[0].host.devices, self.listing.driver.name
        if driver not in known:
            known[driver] = self._ask(None, None)
        return known[driver]

    def build(self, job: Job, timeout: float | None = None) -> Outcome:
        outcome: Outcome = self._ask(job._replace(source=self_contained(self.unit(job.source, job.options))), timeout)
        if outcome.launch:  # callers tell launches apart by identity
            outcome.launch = job.launches[job.launches.index(outcome.launch)]
        return outcome

    def _ask(self, job: Job | None, patience: float | None) -> Any:
        with self._turn:
            places = [each for each in self.places if each.host.address not in self._link.lost] or self.places
            hosts, key = [place.host for place in places], new_key()
            sessions = {host.welcome.session: (listing, device) for host, listing, device in places}
            with self._life:
                self._check(hosts)
                self._lease = self._lease or (key if len(self.places) == 1 else None)
                limits = self.settings.timeout, self.settings.memory
                order = wire.Order(key, self._lease, sessions, self._is_busy, *limits, job, patience)
                task = self._link.start(key, wire.call(service.serve, wire.packed(order)), [h.address for h in hosts])
            try:
                while not wait([task], _TICK).done and not task.cancelled():
                    self._check(hosts)
                answer = wire.unpacked(task.result())
            except (Lost, Broken):
                raise
            except Exception as error:
                answer = wire.Trouble(f"a task failed there ({described(error)})")
            finally:
                task.cancel()
                if key != order.lease:
                    self._link.release(key)
        if isinstance(answer, wire.Trouble):
            raise self._lost(hosts, answer.reason)
        if isinstance(answer, wire.Unusable):
            if len(self.places) > 1:
                raise Lost(f"one of the equals of `{self.name}` cannot be used: {answer.problem}")
            raise Broken(self.name, answer.problem, answer.help, is_fault=answer.is_fault)
        return answer

    def _check(self, hosts: list[Host]) -> None:
        if self._is_closed:
            raise Broken(self.name, "it was stopped")
        for host in hosts:
            if reason := self._link.lost.get(host.address):
                raise Lost(f"the worker `{host.name}` was lost: {reason}")

    def _lost(self, hosts: list[Host], reason: str) -> Lost:
        """Of several, Dask does not say which had the task."""
        for _ in range(_GRACE):
            self._check(hosts)
            time.sleep(_TICK)
        if len(hosts) > 1:
            return Lost(f"a worker failed: {reason}")
        self._link.lose(hosts[0].address, reason)
        return Lost(f"the worker `{hosts[0].name}` was lost: {reason}")

    def close(self) -> None:
        with self._life:
            self._is_closed = True
            lease, self._lease = self._lease, None
        if lease:
            self._link.release(lease)
