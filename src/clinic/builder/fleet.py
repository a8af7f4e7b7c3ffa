"""The targets that a command may use: this machine's, and with a scheduler the drivers of its workers."""

import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from clinic.builder import rules
from clinic.builder.spread import Spread, each_at_once
from clinic.errors import ClinicError
from clinic.findings.model import Finding
from clinic.findings.words import quoted
from clinic.targets import catalogue
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Broken, Compiler, Lost, Outcome, Settings, without_host

if TYPE_CHECKING:
    from clinic.cluster.cluster import Cluster


def _connected(address: str) -> "Cluster":
    if not importlib.util.find_spec("distributed"):
        raise ClinicError("`--scheduler` needs the extra `cluster`; in Clinic's clone, run `pip install '.[cluster]'`")
    from clinic.cluster.cluster import Cluster

    return Cluster(address)


def _problem(compiler: Compiler) -> ClinicError | None:
    try:
        compiler.about()
    except (Broken, Lost) as error:
        return error
    return None


class Fleet:
    def __init__(self, scheduler: str | None = None) -> None:
        self.scheduler = scheduler
        self._cluster = None if scheduler is None else _connected(scheduler)
        self._replaced: list[Finding] = []

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def drivers(self, settings: Settings) -> list[DriverCompiler]:
        """The first device of each."""
        return [*catalogue.drivers(settings), *(self._cluster.drivers(settings) if self._cluster else ())]

    def resolve(self, name: str, settings: Settings) -> list[Compiler]:
        """A driver without a host is that of each machine on which it opens."""
        if not self._cluster:
            return catalogue.resolve(name, settings)
        if catalogue.is_offline(without_host(name)) and "/" in name:
            raise ClinicError(f"offline compilers run on this machine only; write `{without_host(name)}`")
        if "/" in name:
            return [self._cluster.resolve(name, settings)]
        drivers = self.drivers(settings)
        having = [each for each in drivers if each.listing.driver.name == name.partition(":")[0]]
        if not having and not catalogue.is_offline(name):
            raise ClinicError(f"no machine has `{name}`; the drivers are: {', '.join(each.name for each in drivers)}")
        if not any(each.host for each in having):
            return catalogue.resolve(name, settings)
        found: list[Compiler] = [self._cluster.resolve(f"{each.host}/{name}", settings) for each in having if each.host]
        found = [*(catalogue.resolve(name, settings) if len(found) < len(having) else ()), *found]
        problems = each_at_once(_problem, found)
        kept = [each.twin() for each, problem in zip(found, problems, strict=True) if not isinstance(problem, Broken)]
        return kept or [found[-1].twin()]  # which says what is wrong with it

    def resolve_all(self, names: Iterable[str], settings: Settings) -> list[Compiler]:
        return list({each.name: each for name in names for each in self.resolve(name, settings)}.values())

    def equals(self, compiler: Compiler) -> list[DriverCompiler]:
        """On each other machine, a device that has the same name, driver version and extensions."""
        if not self._cluster or not isinstance(compiler, DriverCompiler) or _problem(compiler):
            return []

        def equal(driver: DriverCompiler) -> DriverCompiler | None:
            with suppress(Broken, Lost):
                twins = (driver.twin(device=index) for index in range(len(driver.devices())))
                return next((each for each in twins if each.about()[:2] == compiler.about()[:2]), None)
            return None

        others = self.drivers(compiler.settings)
        kin = [each for each in others if each.family == compiler.family and each.host != compiler.host]
        return list({each.host: each for each in each_at_once(equal, kin) if each and not each.is_lost}.values())

    def replacement(self, compiler: Compiler, taken: Sequence[str] = ()) -> Compiler | None:
        """For one that was lost."""
        equal = next((each for each in self.equals(compiler) if each.name not in taken), None)
        if equal:
            message = f"`{equal.name}` took the place of `{compiler.name}`, to which it is equal"
            self._replaced.append(rules.finding(rules.SKIPPED, message))
        return equal

    def results(self, spread: Spread, named: Sequence[Compiler], settings: Settings) -> list[tuple[Compiler, Outcome]]:
        """On those that are named, or else on each driver that works. Raises `ClinicError` if there are none."""
        results = spread.on_all(named, [] if named else self.drivers(settings))
        asked, waiting = list(named), list(named)
        while waiting:
            compiler = waiting.pop()
            if compiler.name in spread.lost and (equal := self.replacement(compiler, [each.name for each in asked])):
                del spread.lost[compiler.name]
                asked.append(equal)
                waiting.append(equal)
                results += spread.on_all([equal], [])
        if not results:
            raise next(iter(spread.lost.values()))
        return results

    def pooled(self, equals: Sequence[Compiler]) -> Compiler:
        """Of those on workers. It gives no fresh process."""
        assert self._cluster
        return self._cluster.pooled(equals)

    def notes(self) -> list[Finding]:
        """Of the workers that could not be used, or were lost."""
        if not self._cluster:
            return []
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for what, reasons in (("left out", self._cluster.unusable), ("lost", self._cluster.lost)):
            for name, reason in reasons.items():
                alike[what, reason].append(name)
        notes = []
        for (what, reason), names in alike.items():
            who = f"the workers {quoted(names)} were" if len(names) > 1 else f"the worker `{names[0]}` was"
            problem, _, help = reason.partition("; ")
            notes.append(rules.finding(rules.SKIPPED, f"{who} {what}: {problem}", help or None))
        return notes + self._replaced
