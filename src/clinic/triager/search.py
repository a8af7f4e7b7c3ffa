"""Looks for the smallest change to the original that avoids a failure.

Rewrites are tried on the reduced kernel, where that is quick and few apply. One that helps there is tried on the
original: at the place most like it, then in the functions that the reduction left, then everywhere.
"""

import difflib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinic.findings.words import counted, listed
from clinic.kernel.edits import applied, compatible
from clinic.kernel.options import joined, language, words_of
from clinic.targets.model import Outcome
from clinic.triager import rewrites
from clinic.triager.lab import Lab, Lane, Program
from clinic.triager.macros import Expanded
from clinic.triager.rewrites import REWRITES, Site
from clinic.triager.soundness import errors
from clinic.triager.symptom import Symptom
from clinic.triager.verifying import Verified, Verifier

_LIKELIEST = 2
_MOST_SINGLES = 6
_MOST_FAILURES = 3  # different ones in one source
_MOST_NAMED = 3
_RELAXATIONS = r"-cl-(fast-relaxed-math|unsafe-math|finite-math|mad-enable|no-signed|denorms)"
_LANGUAGES = ("CL1.2", "CL2.0", "CL3.0")


class Step(NamedTuple):
    """One rewrite, at the sites that have these functions and foci, or at all."""

    rewrite: str
    places: frozenset[tuple[str, str]] | None = None


Plan = tuple[Step, ...]


class Result(NamedTuple):
    program: Program
    sites: tuple[tuple[str, Site], ...] = ()  # each with its rewrite
    plan: Plan = ()  # the steps that were taken, each with the places at which it was


class Found(NamedTuple):
    program: Program
    description: str
    verified: Verified


def _place(site: Site) -> tuple[str, str]:
    return site.function, site.focus


def _described(result: Result) -> str:
    said = list(dict.fromkeys(site.description for _, site in result.sites))
    more = [f"make {counted(len(said) - _MOST_NAMED, 'more change')} of the kind"] * (len(said) > _MOST_NAMED)
    return listed(said[:_MOST_NAMED] + more)


def _other_options(options: str) -> Iterator[tuple[str, str]]:
    """Each with its description, the cheapest first."""
    words = words_of(options)
    for version in (each for each in _LANGUAGES if each != language(options)):
        kept = [word for word in words if not word.startswith("-cl-std=")]
        yield joined([*kept, f"-cl-std={version}"]), f"build with `-cl-std={version}`"
    for word in (each for each in words if re.match(_RELAXATIONS, each)):
        yield joined(each for each in words if each != word), f"build without `{word}`, which may be slower"
    yield joined([*words, "-cl-opt-disable"]), "build with `-cl-opt-disable`, which makes every kernel slower"


class Search:
    def __init__(
        self,
        lab: Lab,
        original: Program,
        verifier: Verifier,
        reduce: Callable[[Program, Outcome], tuple[Symptom, Program, float]],
    ) -> None:
        """`reduce` gives the symptom, the reduced kernel and the patience for a further failure."""
        self._lab = lab
        self._original = original
        self._verifier = verifier
        self._reduce = reduce
        self._expanded = Expanded(lab.unit(original))
        self._errors = lab.on_tree(errors, original) or frozenset()
        self._outcomes: dict[Program, Outcome | None] = {}
        self._stage = "get-binary"

    def found(self, symptom: Symptom, reduced: Program, patience: float) -> Found | None:
        self._stage = "launch" if symptom.failure.stage == "launch" else "get-binary"
        start = Result(self._original._replace(text=self._expanded.text))
        for result in self._cures(start, symptom, reduced, patience, _MOST_FAILURES):
            program = result.program._replace(text=self._expanded.restored(result.program.text))
            if verified := self._confirmed(symptom, program, {site.function for _, site in result.sites}):
                return Found(program, _described(result), verified)
        for options, description in _other_options(self._original.options):
            program = self._original._replace(options=options)
            helps = self._lab.do(self._builds, reduced._replace(options=options), patience)
            if helps and (verified := self._confirmed(symptom, program, {""})):
                return Found(program, description, verified)
        return None

    def _confirmed(self, symptom: Symptom, program: Program, functions: set[str]) -> Verified | None:
        outcomes = self._lab.each(Lane.build_afresh, [program] * symptom.tries, self._stage)
        return None if any(each.failure for each in outcomes) else self._verifier.verified(program, functions)

    def _outcome(self, lane: Lane, program: Program, patience: float | None = None) -> Outcome | None:
        """None if it is no longer valid."""
        if program not in self._outcomes:
            found = lane.on_tree(errors, program)
            is_valid = found is not None and found <= self._errors
            self._outcomes[program] = lane.build(program, self._stage, patience) if is_valid else None
        return self._outcomes[program]

    def _builds(self, lane: Lane, program: Program, patience: float | None = None) -> bool:
        outcome = self._outcome(lane, program, patience)
        return bool(outcome and not outcome.failure)

    def _rewritten(self, lane: Lane, plan: Plan, start: Result) -> Result | None:
        """None if a step applies nowhere."""
        result = start
        for name, places in plan:
            sites = lane.on_tree(rewrites.sites, result.program, name) or []
            chosen = {site.change: site for site in sites if places is None or _place(site) in places}
            if not (changes := compatible(chosen)):
                return None
            text = applied(result.program.text, (edit for change in changes for edit in change))
            used = [chosen[change] for change in changes]
            step = Step(name, frozenset(map(_place, used)))
            result = Result(
                result.program._replace(text=text),
                (*result.sites, *((name, site) for site in used)),
                (*result.plan, step),
            )
        return result

    def _cured(self, lane: Lane, plan: Plan, start: Result, patience: float | None = None) -> Result | None:
        result = self._rewritten(lane, plan, start)
        return result if result and self._builds(lane, result.program, patience) else None

    def _recipes(self, reduced: Program, patience: float) -> Iterator[Result]:
        """What cures the reduced kernel: single rewrites, cheapest and smallest first, and then pairs."""
        lab, start = self._lab, Result(reduced)

        def rank(result: Result) -> tuple[int, int]:
            return max(REWRITES[name][0] for name, _ in result.sites), sum(
                len(e.new) for _, site in result.sites for e in site.change
            )

        sites = dict(
            zip(
                REWRITES,
                lab.each(lambda lane, name: lane.on_tree(rewrites.sites, reduced, name) or [], REWRITES),
                strict=True,
            )
        )
        for cost in sorted({cost for cost, _ in REWRITES.values()}):
            names = [name for name in REWRITES if REWRITES[name][0] == cost and sites[name]]
            plans = [(Step(name, frozenset([_place(site)])),) for name in names for site in sites[name][:_MOST_SINGLES]]
            cures = lab.each(self._cured, [*plans, *((Step(name),) for name in names)], start, patience)
            yield from sorted(filter(None, cures), key=rank)
        for first in (name for name in REWRITES if sites[name]):
            cures = lab.each(self._cured, [(Step(first), Step(second)) for second in REWRITES], start, patience)
            yield from sorted(filter(None, cures), key=rank)

    def _plans(self, recipe: Result, start: Result, reduced: Program) -> Iterator[Plan]:
        names = [step.rewrite for step in recipe.plan]
        model, rest = recipe.sites[0][1], tuple(Step(name) for name in names[1:])
        sites = self._lab.on_tree(rewrites.sites, start.program, names[0]) or []
        left = set(re.findall(r"\w+", reduced.text)) | {""}

        def likeness(site: Site) -> float:
            return (site.function == model.function) + difflib.SequenceMatcher(None, site.focus, model.focus).ratio()

        choices = [[site] for site in sorted(sites, key=likeness, reverse=True)[:_LIKELIEST]]
        choices += [[site for site in sites if site.function in left], sites]
        return (
            (Step(names[0], places), *rest)
            for places in dict.fromkeys(frozenset(map(_place, each)) for each in choices)
            if places
        )

    def _least(self, result: Result, start: Result) -> Result:
        """Leaves out the sites that are not needed, by halves."""
        steps = enumerate(result.plan[len(start.plan) :])
        kept = [(number, name, place) for number, (name, places) in steps for place in sorted(places or ())]
        waiting = [kept[: len(kept) // 2], kept[len(kept) // 2 :]] if len(kept) > 1 else []
        while waiting:
            chunk = waiting.pop()
            left = [each for each in kept if each not in chunk]
            groups = itertools.groupby(left, key=lambda each: each[:2])
            plan = tuple(Step(name, frozenset(place for *_, place in group)) for (_, name), group in groups)
            if plan and (smaller := self._lab.do(self._cured, plan, start)):
                kept, result = left, smaller
            elif len(chunk) > 1:
                waiting += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
        return result

    def _cures(
        self, start: Result, symptom: Symptom, reduced: Program, patience: float, depth: int
    ) -> Iterator[Result]:
        tried: set[Plan] = set()
        recipes = (self._plans(recipe, start, reduced) for recipe in self._recipes(reduced, patience))
        # The reduction may have removed what a rewrite needs, so in the end each is tried on the original itself.
        blind = sorted(REWRITES, key=lambda name: REWRITES[name][0])
        blindly: list[Iterable[Plan]] = [
            *([(Step(name),)] for name in blind),
            *([(Step("inline"), Step(name))] for name in blind),
        ]
        for plans in itertools.chain(recipes, blindly):
            for plan in (each for each in plans if each not in tried):
                tried.add(plan)
                result = self._lab.do(self._rewritten, plan, start)
                outcome = result and self._lab.do(self._outcome, result.program)
                if not result or not outcome or symptom.is_shown_by(outcome):
                    continue
                if not outcome.failure:
                    yield self._least(result, start)
                elif depth > 1 and plan[0].places and outcome.status != "error":  # it has uncovered another failure
                    yield from self._cures(result, *self._reduce(result.program, outcome), depth - 1)
                break
