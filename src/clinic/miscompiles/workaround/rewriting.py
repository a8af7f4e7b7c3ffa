"""Looks for rewrites with which one wrong launch is right, and applies them at as few sites as possible."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinic.kernel.model import Unit
from clinic.miscompiles.workaround.changes import SourceChange
from clinic.miscompiles.workaround.configuration import written_out_macros
from clinic.miscompiles.workaround.ranking import Hints, Ranking, step_at
from clinic.miscompiles.workaround.reach import reached_functions
from clinic.miscompiles.workaround.screening import Screening
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.workaround.plans import Plan, Rewriter, RewrittenSource, Step, minimised, site_key
from clinic.triager.workaround.rewrites import REWRITES, RewriteSite

_MOST_SINGLE_SITES = 16  # builds
_MOST_PAIRS = 40
_MOST_SPECIFIC = 6  # rewritten sources that are put off because they write out a macro
_ERROR_MARGIN = 4  # with fewer sites, an error that cannot be judged yet may be so many times larger


class Cure(NamedTuple):
    """A rewritten source that has passed the screening."""

    rewriter: Rewriter
    result: RewrittenSource
    text: str  # with its macros restored


def like_sites(worker: PoolWorker, rewriter: Rewriter, result: RewrittenSource) -> list[RewriteSite]:
    """Returns all sites, in any function, at which a rewrite would do just what it has done in the result."""
    used = {(name, site.description) for name, site in result.sites}
    return [
        site
        for name in dict(result.sites)
        for site in rewriter.sites(worker, rewriter.start.program, name)
        if (name, site.description) in used
    ]


class _Tried(NamedTuple):
    plan: Plan
    result: RewrittenSource | None
    screening: Screening


def _preference(tried: _Tried) -> tuple[float, int, int]:
    """Prefers the result that is nearest to the reference's, then the cheaper rewrite, and then the shorter change."""
    sites = tried.result.sites if tried.result else ()
    size = sum(len(edit.new) for _, site in sites for edit in site.change)
    return tried.screening.error, max(REWRITES[name].cost for name, _ in sites), size


class RewriteSearch:
    """The search in one build of a source, for one kernel."""

    def __init__(
        self,
        worker_pool: WorkerPool,
        original: Candidate,
        unit_of: Callable[[Candidate], Unit],
        screen: Callable[[PoolWorker, SourceChange], Screening],
        end: float,
    ) -> None:
        """No new plan is tried after the time `end`."""
        self._worker_pool = worker_pool
        self._original = original
        self._rewriter = Rewriter(worker_pool, original, unit_of, by_line=True)
        self._screen = screen
        self._end = end
        self._screenings: dict[Candidate, Screening] = {}
        self._effective: dict[str, None] = {}  # the rewrites that have changed the launch's wrong result
        self._others: dict[str, None] = {}  # those with which it gave no result, or one that passed

    def cures(self, kernel: str, hints: Hints) -> Iterator[Cure]:
        rewriter, seen = self._rewriter, set[Candidate]()
        functions = rewriter.on_tree(reached_functions, self._original, kernel)
        if not functions or not rewriter.is_faithful:
            return
        ranking = Ranking(self._worker_pool, rewriter, self._original, functions, hints)
        for plans in self._rounds(ranking):
            specific: list[Cure] = []  # those that are right only for this build's options are the last choice
            for tried in self._passing(plans):
                assert tried.result
                # Sites that this launch does not need may be needed by another, so the whole plan is offered too.
                smallest = self._smallest(tried, ranking)
                for result in filter(None, (self._at_all_calls(smallest, hints.function), smallest, tried.result)):
                    if (program := self._restored(result)) in seen or not rewriter.is_sound(result, program):
                        continue
                    seen.add(program)
                    if written_out_macros(self._original, program.text):
                        specific.append(Cure(rewriter, result, program.text))
                    else:
                        yield Cure(rewriter, result, program.text)
                if len(specific) >= _MOST_SPECIFIC:
                    yield from specific
                    specific = []
            yield from specific

    def _at_all_calls(self, result: RewrittenSource, function: str) -> RewrittenSource | None:
        """A built-in function that is wrong in one call would be wrong in the others too, with other inputs."""
        if not function or result.plan[1:] or not all(f"`{function}`" in site.description for _, site in result.sites):
            return None
        sites = self._worker_pool.do(like_sites, self._rewriter, result)
        tried = self._worker_pool.do(self._tried, (step_at(result.plan[0].rewrite, sites),))
        return tried.result if tried.screening.passes else None

    def _restored(self, result: RewrittenSource) -> Candidate:
        return self._rewriter.with_uses_restored(self._rewriter.restored(result))

    def _rounds(self, ranking: Ranking) -> Iterator[Iterable[Plan]]:
        yield ranking.singles()
        names = dict.fromkeys([*self._effective, *self._others, *ranking.overlapping()])
        yield itertools.islice(ranking.single_sites(names), _MOST_SINGLE_SITES)
        yield itertools.islice(ranking.pairs(list(self._effective)), _MOST_PAIRS)

    def _tried(self, worker: PoolWorker, plan: Plan) -> _Tried:
        rewriter = self._rewriter
        if not (result := rewriter.rewritten(worker, plan, rewriter.start)):
            return _Tried(plan, None, Screening("unchanged"))
        if result.program not in self._screenings:
            is_valid = rewriter.is_valid(worker, result.program)
            change = SourceChange(self._restored(result).text)
            self._screenings[result.program] = self._screen(worker, change) if is_valid else Screening("failed")
        return _Tried(plan, result, self._screenings[result.program])

    def _passing(self, plans: Iterable[Plan]) -> Iterator[_Tried]:
        """Tries as many plans at a time as there are workers."""
        waiting, seen = iter(plans), set[Plan]()
        while time.monotonic() < self._end:
            batch: list[Plan] = []
            for plan in (each for each in waiting if each not in seen):
                seen.add(plan)
                batch.append(plan)
                if len(batch) == len(self._worker_pool.workers):
                    break
            if not batch:
                return
            found = self._worker_pool.each(self._tried, batch)
            for plan, _, (outcome, _) in found:
                if outcome != "unchanged":
                    (self._effective if outcome == "differently-wrong" else self._others)[plan[0].rewrite] = None
            yield from sorted((each for each in found if each.screening.passes), key=_preference)

    def _smallest(self, tried: _Tried, ranking: Ranking) -> RewrittenSource:
        """Usually one site is enough, which trying both halves side by side finds. The likelier half is preferred."""
        worker_pool, result = self._worker_pool, tried.result
        assert result

        def helps(other: _Tried) -> bool:
            return other.screening.passes and other.screening.error <= _ERROR_MARGIN * tried.screening.error

        def try_plan(plan: Plan) -> RewrittenSource | None:
            other = worker_pool.do(self._tried, plan) if time.monotonic() < self._end else None
            return other.result if other and helps(other) else None

        is_first = True
        while len(result.plan) == 1 and time.monotonic() < self._end:
            [(name, used)] = result.plan
            keys = [key for key in dict.fromkeys(map(site_key, ranking.likeliest(name))) if key in (used or ())]
            if len(keys) < 2:
                break
            middle = len(keys) // 2
            parts = [[key] for key in keys[: len(worker_pool.workers)]] if is_first else [keys[:middle], keys[middle:]]
            found = worker_pool.each(self._tried, [(Step(name, frozenset(part)),) for part in parts])
            smaller = next((each.result for each in found if helps(each)), None)
            if not smaller and not is_first:
                break
            result, is_first = smaller or result, False
        return minimised(result, self._rewriter.start, try_plan)
