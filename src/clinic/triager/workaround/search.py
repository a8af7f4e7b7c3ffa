"""Looks for the smallest change to the original that avoids a failure.

Rewrites are tried on the reduced kernel, where that is quick and few apply. One that helps there is tried on the
original: at the place most like it, then in the functions that the reduction left, then everywhere.
"""

import difflib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinic.builder.deadlines import OutOfTime
from clinic.targets.model import Outcome
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.reduce.symptom import Symptom
from clinic.triager.workaround.other_options import caveat_of_options, other_options
from clinic.triager.workaround.plans import Plan, Rewriter, RewrittenSource, Step, description_of, minimised, site_key
from clinic.triager.workaround.rewrites import FOR_CRASHES, REWRITES, RewriteSite
from clinic.triager.workaround.verifying import RunnableSource, Verification, Verifier

_LIKELIEST = 2  # sites of the original that are tried alone
_MOST_SINGLES = 6  # sites of one rewrite that are tried alone in the reduced kernel
_MOST_FAILURES = 3  # different ones in one source
_MOST_UNVERIFIED = 4  # workarounds that are passed over in the hope of one that can be verified


class ReducedFailure(NamedTuple):
    """A failure, with a small program that shows it."""

    symptom: Symptom
    program: Candidate
    patience: float  # seconds to wait for a build of that program


class FoundWorkaround(NamedTuple):
    """A changed original that builds on the target, and how far its results were checked."""

    program: Candidate
    description: str
    verified: Verification


class WorkaroundSearch:
    """The search for one program's workaround. It remembers the outcome of each build."""

    def __init__(
        self,
        worker_pool: WorkerPool,
        original: Candidate,
        verifier: Verifier,
        reduce: Callable[[Candidate, Outcome], ReducedFailure],
    ) -> None:
        """`reduce` is called for a further failure that a rewrite uncovers."""
        self._worker_pool = worker_pool
        self._original = original
        self._verifier = verifier
        self._reduce = reduce
        self._rewriter = Rewriter(worker_pool, original, worker_pool.unit)
        self._outcomes: dict[Candidate, Outcome | None] = {}
        self._stage = "get-binary"

    def find(self, failure: ReducedFailure, *, needs_evidence: bool) -> FoundWorkaround | None:
        """Returns the first workaround that changes no result.

        With `needs_evidence`, it prefers a later one that is shown to keep the meaning.
        """
        self._stage = "launch" if failure.symptom.failure.stage == "launch" else "get-binary"
        unverified: list[FoundWorkaround] = []
        try:
            for found in self._workarounds(*failure):
                if found.verified.keeps_meaning or not needs_evidence:
                    return found
                unverified.append(found)
                if len(unverified) == _MOST_UNVERIFIED:
                    break
        except OutOfTime:
            if not unverified:
                raise
        return next(iter(unverified), None)

    def _workarounds(self, symptom: Symptom, reduced: Candidate, patience: float) -> Iterator[FoundWorkaround]:
        rewriter, tried = self._rewriter, set()
        start, is_faithful = rewriter.start, rewriter.is_faithful
        for result in self._fixes(start, symptom, reduced, patience, _MOST_FAILURES) if is_faithful else ():
            program = rewriter.restored(result)
            if program in tried:
                continue
            tried.add(program)
            helps = rewriter.is_sound(result, program) and self._builds_afresh(symptom, program)
            if helps and (verified := self._verifier.verified(self._candidate(result))):
                yield FoundWorkaround(program, description_of(result), verified)
        for options, description in other_options(self._original.options):
            program = self._original._replace(options=options)
            helps = self._worker_pool.do(self._builds, reduced._replace(options=options), patience)
            if helps and self._builds_afresh(symptom, program):
                everywhere = (
                    rewriter.probed(start.program, None) if is_faithful else None
                )  # options affect all the code
                candidate = RunnableSource(program, [everywhere], caveat=caveat_of_options(self._original, options))
                if verified := self._verifier.verified(candidate):
                    yield FoundWorkaround(program, description, verified)

    def _builds_afresh(self, symptom: Symptom, program: Candidate) -> bool:
        outcomes = self._worker_pool.each(PoolWorker.build_afresh, [program] * symptom.tries, self._stage)
        return not any(each.failure for each in outcomes)

    def _candidate(self, result: RewrittenSource) -> RunnableSource:
        """Returns what the verifier runs.

        Changes stay out of macro definitions, since the reference driver might take another `#if` branch, and so an
        unchanged definition.
        """
        return RunnableSource(
            self._rewriter.restored_in_place(result),
            [self._rewriter.probed(before, edits) for before, edits in result.history],
            all(REWRITES[name].is_proved for name, _ in result.sites),
        )

    def _outcome(self, worker: PoolWorker, program: Candidate, patience: float | None = None) -> Outcome | None:
        """Builds the program. Returns None if it has an error that the original does not have."""
        if program not in self._outcomes:
            is_valid = self._rewriter.is_valid(worker, program)
            self._outcomes[program] = worker.build(program, self._stage, patience) if is_valid else None
        return self._outcomes[program]

    def _builds(self, worker: PoolWorker, program: Candidate, patience: float | None = None) -> bool:
        outcome = self._outcome(worker, program, patience)
        return bool(outcome and not outcome.failure)

    def _try_plan(
        self, worker: PoolWorker, plan: Plan, start: RewrittenSource, patience: float | None = None
    ) -> RewrittenSource | None:
        """Applies a plan, and returns the result if that builds."""
        result = self._rewriter.rewritten(worker, plan, start)
        return result if result and self._builds(worker, result.program, patience) else None

    def _fixes_of_reduced(self, reduced: Candidate, patience: float) -> Iterator[RewrittenSource]:
        """Yields what makes the reduced kernel build: single rewrites, cheapest and smallest first, and then pairs."""
        worker_pool, start = self._worker_pool, RewrittenSource(reduced)

        def rank(result: RewrittenSource) -> tuple[int, int]:
            cost = max(REWRITES[name].cost for name, _ in result.sites)
            return cost, sum(len(edit.new) for _, site in result.sites for edit in site.change)

        found = worker_pool.each(lambda worker, name: self._rewriter.sites(worker, reduced, name), FOR_CRASHES)
        sites = dict(zip(FOR_CRASHES, found, strict=True))
        for cost in sorted({REWRITES[name].cost for name in FOR_CRASHES}):
            names = [name for name in FOR_CRASHES if REWRITES[name].cost == cost and sites[name]]
            plans = [
                (Step(name, frozenset([site_key(site)])),) for name in names for site in sites[name][:_MOST_SINGLES]
            ]
            fixes = worker_pool.each(self._try_plan, [*plans, *((Step(name),) for name in names)], start, patience)
            yield from sorted(filter(None, fixes), key=rank)
        for first in (name for name in FOR_CRASHES if sites[name]):
            fixes = worker_pool.each(
                self._try_plan, [(Step(first), Step(second)) for second in FOR_CRASHES], start, patience
            )
            yield from sorted(filter(None, fixes), key=rank)

    def _plans(self, fix: RewrittenSource, start: RewrittenSource, reduced: Candidate) -> Iterator[Plan]:
        """Yields plans that carry a fix of the reduced kernel over to the original, at more and more sites."""
        names = [step.rewrite for step in fix.plan]
        model, rest = fix.sites[0][1], tuple(Step(name) for name in names[1:])
        sites = self._worker_pool.do(self._rewriter.sites, start.program, names[0])
        left = set(re.findall(r"\w+", reduced.text)) | {""}

        def likeness(site: RewriteSite) -> float:
            return (site.function == model.function) + difflib.SequenceMatcher(None, site.focus, model.focus).ratio()

        choices = [[site] for site in sorted(sites, key=likeness, reverse=True)[:_LIKELIEST]]
        choices += [[site for site in sites if site.function in left], sites]
        return (
            (Step(names[0], site_keys), *rest)
            for site_keys in dict.fromkeys(frozenset(map(site_key, each)) for each in choices)
            if site_keys
        )

    def _fixes(
        self, start: RewrittenSource, symptom: Symptom, reduced: Candidate, patience: float, depth: int
    ) -> Iterator[RewrittenSource]:
        """Yields rewritten sources that build. Up to `depth` different failures are worked around in turn."""
        tried: set[Plan] = set()
        from_reduced = (self._plans(fix, start, reduced) for fix in self._fixes_of_reduced(reduced, patience))
        # The reduction may have removed what a rewrite needs, so in the end each is tried on the original itself.
        blind = sorted(FOR_CRASHES, key=lambda name: REWRITES[name].cost)
        blindly: list[Iterable[Plan]] = [
            *([(Step(name),)] for name in blind),
            *([(Step("inline"), Step(name))] for name in blind),
        ]
        for plans in itertools.chain(from_reduced, blindly):
            for plan in (each for each in plans if each not in tried):
                tried.add(plan)
                result = self._worker_pool.do(self._rewriter.rewritten, plan, start)
                outcome = result and self._worker_pool.do(self._outcome, result.program)
                if not result or not outcome or symptom.is_shown_by(outcome):
                    continue
                if not outcome.failure:
                    yield minimised(result, start, lambda each: self._worker_pool.do(self._try_plan, each, start))
                elif depth > 1 and plan[0].site_keys and outcome.status != "error":  # it has uncovered another failure
                    yield from self._fixes(result, *self._reduce(result.program, outcome), depth - 1)
                break
