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
from clinic.kernel.edits import Edit, applied, compatible
from clinic.kernel.options import joined, language, language_version, words_of
from clinic.targets.model import Outcome
from clinic.triager import rewrites
from clinic.triager.lab import Lab, Lane, OutOfTime, Program
from clinic.triager.macros import Expanded
from clinic.triager.probes import Probed, probed
from clinic.triager.rewrites import REWRITES, Site
from clinic.triager.soundness import errors
from clinic.triager.symptom import Symptom
from clinic.triager.validation import expression_types, printed_program, retyped
from clinic.triager.verifying import Candidate, Verified, Verifier

_LIKELIEST = 2
_MOST_SINGLES = 6
_MOST_FAILURES = 3  # different ones in one source
_MOST_NAMED = 3
_MOST_UNVERIFIED = 4  # workarounds that are passed over in the hope of one that can be verified
_RELAXATIONS = r"-cl-(fast-relaxed-math|unsafe-math|finite-math|mad-enable|no-signed|denorms)"
_OPTION_MACROS = (
    r"\b__(OPENCL_C_VERSION|FAST_RELAXED_MATH|FAST_MATH|FINITE_MATH_ONLY|OPTIMIZE|NO_INLINE)__|__opencl_c_\w+"
)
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
    history: tuple[tuple[Program, tuple[Edit, ...]], ...] = ()  # for each step, the program before it and the edits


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


def _doubt_of_options(original: Program, options: str) -> str:
    """How other options may change what the program does, beyond what a run on another driver shows."""
    if (language_version(original.options) >= (2, 0)) != (language_version(options) >= (2, 0)):
        return "that language has other rules for the local sizes of a launch"
    if found := re.search(_OPTION_MACROS, f"{original.text} {options}"):
        return f"the source uses `{found[0]}`, whose value may depend on the options"
    return ""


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

    def found(self, symptom: Symptom, reduced: Program, patience: float, *, needs_evidence: bool) -> Found | None:
        """The first that changes no result. With `needs_evidence`, a later one that is shown to keep the meaning."""
        self._stage = "launch" if symptom.failure.stage == "launch" else "get-binary"
        unverified: list[Found] = []
        try:
            for found in self._workarounds(symptom, reduced, patience):
                if found.verified.keeps_meaning or not needs_evidence:
                    return found
                unverified.append(found)
                if len(unverified) == _MOST_UNVERIFIED:
                    break
        except OutOfTime:
            if not unverified:
                raise
        return next(iter(unverified), None)

    def _workarounds(self, symptom: Symptom, reduced: Program, patience: float) -> Iterator[Found]:
        start, tried = Result(self._original._replace(text=self._expanded.text)), set()
        is_faithful = self._reads_alike(start.program, self._original)
        for result in self._cures(start, symptom, reduced, patience, _MOST_FAILURES) if is_faithful else ():
            program = result.program._replace(text=self._expanded.restored(result.program.text))
            if program in tried:
                continue
            tried.add(program)
            is_sound = self._keeps_types(result) and self._reads_alike(result.program, program)
            helps = is_sound and self._builds_afresh(symptom, program)
            if helps and (verified := self._verifier.verified(self._candidate(result))):
                yield Found(program, _described(result), verified)
        for options, description in _other_options(self._original.options):
            program = self._original._replace(options=options)
            helps = self._lab.do(self._builds, reduced._replace(options=options), patience)
            if helps and self._builds_afresh(symptom, program):
                everywhere = self._probed(start.program, None) if is_faithful else None  # options affect all the code
                candidate = Candidate(program, [everywhere], doubt=_doubt_of_options(self._original, options))
                if verified := self._verifier.verified(candidate):
                    yield Found(program, description, verified)

    def _reads_alike(self, first: Program, second: Program) -> bool:
        """Whether clang sees the same program in both. Macros were expanded by another preprocessor than its own."""
        if first == second:
            return True
        ours, theirs = (self._lab.on_tree(printed_program, each) for each in (first, second))
        return ours is not None and ours == theirs

    def _keeps_types(self, result: Result) -> bool:
        programs = [*(before for before, _ in result.history), result.program]
        types = [self._lab.on_tree(expression_types, each) for each in programs]
        return all(
            old is not None and new is not None and not retyped(before.text, edits, old, new)
            for (before, edits), (old, new) in zip(result.history, itertools.pairwise(types), strict=True)
        )

    def _builds_afresh(self, symptom: Symptom, program: Program) -> bool:
        outcomes = self._lab.each(Lane.build_afresh, [program] * symptom.tries, self._stage)
        return not any(each.failure for each in outcomes)

    def _probed(self, program: Program, edits: tuple[Edit, ...] | None) -> Probed | None:
        spans = None if edits is None else [edit[:2] for edit in edits if edit.new or edit.start < edit.end]
        found = self._lab.on_tree(probed, program, spans)
        return found and found._replace(text=self._expanded.restored_in_place(found.text))

    def _candidate(self, result: Result) -> Candidate:
        """No change is in a macro's definition, since another driver might skip that one for another."""
        return Candidate(
            result.program._replace(text=self._expanded.restored_in_place(result.program.text)),
            [self._probed(before, edits) for before, edits in result.history],
            all(REWRITES[name].is_proved for name, _ in result.sites),
        )

    def _sites(self, lane: Lane, program: Program, name: str) -> list[Site]:
        return lane.on_tree(rewrites.sites, program, name, self._expanded.opaque_macros) or []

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
            sites = self._sites(lane, result.program, name)
            chosen = {site.change: site for site in sites if places is None or _place(site) in places}
            if not (changes := compatible(chosen)):
                return None
            edits = tuple(edit for change in changes for edit in change)
            used = [chosen[change] for change in changes]
            step = Step(name, frozenset(map(_place, used)))
            result = Result(
                result.program._replace(text=applied(result.program.text, edits)),
                (*result.sites, *((name, site) for site in used)),
                (*result.plan, step),
                (*result.history, (result.program, edits)),
            )
        return result

    def _cured(self, lane: Lane, plan: Plan, start: Result, patience: float | None = None) -> Result | None:
        result = self._rewritten(lane, plan, start)
        return result if result and self._builds(lane, result.program, patience) else None

    def _recipes(self, reduced: Program, patience: float) -> Iterator[Result]:
        """What cures the reduced kernel: single rewrites, cheapest and smallest first, and then pairs."""
        lab, start = self._lab, Result(reduced)

        def rank(result: Result) -> tuple[int, int]:
            return max(REWRITES[name].cost for name, _ in result.sites), sum(
                len(e.new) for _, site in result.sites for e in site.change
            )

        found = lab.each(lambda lane, name: self._sites(lane, reduced, name), REWRITES)
        sites = dict(zip(REWRITES, found, strict=True))
        for cost in sorted({each.cost for each in REWRITES.values()}):
            names = [name for name in REWRITES if REWRITES[name].cost == cost and sites[name]]
            plans = [(Step(name, frozenset([_place(site)])),) for name in names for site in sites[name][:_MOST_SINGLES]]
            cures = lab.each(self._cured, [*plans, *((Step(name),) for name in names)], start, patience)
            yield from sorted(filter(None, cures), key=rank)
        for first in (name for name in REWRITES if sites[name]):
            cures = lab.each(self._cured, [(Step(first), Step(second)) for second in REWRITES], start, patience)
            yield from sorted(filter(None, cures), key=rank)

    def _plans(self, recipe: Result, start: Result, reduced: Program) -> Iterator[Plan]:
        names = [step.rewrite for step in recipe.plan]
        model, rest = recipe.sites[0][1], tuple(Step(name) for name in names[1:])
        sites = self._lab.do(self._sites, start.program, names[0])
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
        blind = sorted(REWRITES, key=lambda name: REWRITES[name].cost)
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
