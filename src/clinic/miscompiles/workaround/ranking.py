"""Orders the plans that are tried on a miscompiled source, since each costs a build."""

import difflib
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from clinic.causes.model import Cause
from clinic.findings.sources import source_line
from clinic.kernel.source.edits import compatible
from clinic.triager.reduce.pool import Candidate, WorkerPool
from clinic.triager.workaround.plans import Plan, Rewriter, RewrittenSource, Step, site_key
from clinic.triager.workaround.rewrites import REWRITES, RewriteSite
from clinic.triager.workaround.rewrites.base import EXPENSIVE

_MOST_SINGLES = 4  # sites of one rewrite that are tried alone, after it has failed at all of them together
_MOST_FIRST = 10  # rewrites that are tried as the first of a pair
_MOST_COMPARED = 200  # characters of two sites' code


class Hints(NamedTuple):
    """What is known of where the fault is. None of it rules a site out."""

    line: str = ""  # the text of the finding's line
    operation: str = ""  # the code of the operation that is proved wrong, without white space
    function: str = ""  # the built-in function of that operation, if it is a call
    in_reduced: dict[str, list[RewriteSite]] | None = None  # each rewrite's sites in the reduced kernel
    cures: Collection[str] = ()  # rewrites that have helped in the reduced kernel, or in another launch


def hints_of(cause: Cause) -> Hints:
    finding = cause.findings[0]
    location, line = finding.location, finding.source.text if finding.source else None
    if line is None and location and location.file and location.line:
        line = source_line(location.file, location.line)
    operation = cause.violation.step.source.text if cause.violation else ""
    name = cause.violation.step.operation if cause.violation else ""
    return Hints((line or "").strip(), "".join(operation.split()), name if f"{name}(" in operation else "")


def step_at(name: str, sites: Iterable[RewriteSite]) -> Step:
    return Step(name, frozenset(map(site_key, sites)))


class Ranking:
    """Yields plans for the functions that one kernel reaches."""

    def __init__(
        self, worker_pool: WorkerPool, rewriter: Rewriter, original: Candidate, functions: Collection[str], hints: Hints
    ) -> None:
        self._worker_pool = worker_pool
        self._rewriter = rewriter
        self._functions = {*functions, ""}
        self._hints = hints
        lines = enumerate(original.text.split("\n"))
        self._lines = {number for number, line in lines if hints.line and hints.line in line}
        self._sites = self._sites_in(rewriter.start)
        self._names = sorted(self._sites, key=self._rank)

    def _sites_in(self, source: RewrittenSource) -> dict[str, list[RewriteSite]]:
        """Returns the sites of each rewrite that has some, the likeliest first."""
        found = self._worker_pool.do(self._rewriter.all_sites, source.program)
        sites = {}
        for name, all_sites in found.items():
            if reached := [site for site in all_sites if site.function in self._functions]:
                likeness = {site: self._likeness(source, name, site) for site in reached}
                sites[name] = sorted(reached, key=likeness.__getitem__, reverse=True)
        return sites

    def _is_at_finding(self, source: RewrittenSource, site: RewriteSite) -> bool:
        """Rewrites and the expansion of macros keep the numbers of lines."""
        text = source.program.text
        spans = ((text.count("\n", 0, start), text.count("\n", 0, end)) for start, end, _ in site.change)
        return any(first <= line <= last for first, last in spans for line in self._lines)

    def _likeness(self, source: RewrittenSource, name: str, site: RewriteSite) -> float:
        def ratio(other: str) -> float:
            return difflib.SequenceMatcher(None, site.focus[:_MOST_COMPARED], other[:_MOST_COMPARED]).ratio()

        hints = self._hints
        models = (hints.in_reduced or {}).get(name, [])
        like_reduced = max((ratio(each.focus) for each in models), default=0.0)
        weight = 2 if hints.operation else 0.25  # without a wrong operation, the finding is only at the last store
        return weight * self._is_at_finding(source, site) + ratio(hints.operation) + like_reduced

    def _at_wrong_operation(self, name: str) -> list[RewriteSite]:
        start = self._rewriter.start
        return [site for site in self._sites[name] if self._hints.operation and self._is_at_finding(start, site)]

    def _rank(self, name: str) -> tuple[object, ...]:
        hints, rewrite = self._hints, REWRITES[name]
        is_in_reduced = hints.in_reduced is None or name in hints.in_reduced
        is_of_operation = any(site.focus == hints.operation for site in self._sites[name])
        return (
            name not in hints.cures,
            rewrite.cost == EXPENSIVE,
            not is_of_operation,
            not is_in_reduced,
            not self._at_wrong_operation(name),
            not rewrite.is_for_wrong_results,
            rewrite.cost,
        )

    def likeliest(self, name: str) -> Sequence[RewriteSite]:
        return self._sites.get(name, ())

    def singles(self) -> Iterator[Plan]:
        """Yields each rewrite at all its sites, and before that at the wrong operation alone."""
        for name in self._names:
            if near := self._at_wrong_operation(name):
                yield (step_at(name, near),)
            yield (step_at(name, self._sites[name]),)

    def single_sites(self, names: Iterable[str]) -> Iterator[Plan]:
        """A rewrite may help at one site, and hit another bug or hide a site at a second."""
        sites = ([(step_at(name, [site]),) for site in self._sites[name][:_MOST_SINGLES]] for name in names)
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*sites)))

    def overlapping(self) -> list[str]:
        """Returns the rewrites that cannot be applied at all their sites at once."""
        return [
            name
            for name in self._names
            if len(compatible(changes := {s.change for s in self._sites[name]})) < len(changes)
        ]

    def pairs(self, effective: Collection[str]) -> Iterator[Plan]:
        """`effective` are the rewrites that changed the wrong result.

        Pairs of those come first, and pairs in which the first rewrite gives the second a new site.
        """
        later: list[tuple[tuple[bool, bool], Plan]] = []
        for first in sorted(self._names, key=lambda name: (name not in effective, name != "inline"))[:_MOST_FIRST]:
            step = step_at(first, self._sites[first])
            result = self._worker_pool.do(self._rewriter.rewritten, (step,), self._rewriter.start)
            sites = self._sites_in(result) if result else {}
            for second in sorted(sites, key=lambda name: (name not in effective, REWRITES[name].cost)):
                plan = step, step_at(second, sites[second])
                has_more = len(sites[second]) > len(self._sites.get(second, ()))
                if (first in effective and second in effective) or (has_more and first in (*effective, "inline")):
                    yield plan
                elif (
                    has_more
                    or first in effective
                    or (second in self._names and self._names.index(second) > self._names.index(first))
                ):
                    later.append(((first not in effective, not has_more), plan))
        yield from (plan for _, plan in sorted(later, key=lambda each: each[0]))
