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
from clinic.findings.words import counted, listed
from clinic.kernel.source.edits import TextEdit, applied, compatible
from clinic.kernel.source.options import joined, language, language_version, words_of
from clinic.targets.model import Outcome
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.reduce.symptom import Symptom
from clinic.triager.reduce.validity_issues import error_rules
from clinic.triager.workaround import rewrites
from clinic.triager.workaround.macros import ExpandedSource
from clinic.triager.workaround.probes import ProbedSource, probed
from clinic.triager.workaround.rewrite_checks import expression_types, printed_program, retyped
from clinic.triager.workaround.rewrites import FOR_CRASHES, REWRITES, RewriteSite
from clinic.triager.workaround.verifying import RunnableSource, Verification, Verifier

_LIKELIEST = 2  # sites of the original that are tried alone
_MOST_SINGLES = 6  # sites of one rewrite that are tried alone in the reduced kernel
_MOST_FAILURES = 3  # different ones in one source
_MOST_NAMED = 3  # changes in a description
_MOST_UNVERIFIED = 4  # workarounds that are passed over in the hope of one that can be verified
_RELAXATIONS = r"-cl-(fast-relaxed-math|unsafe-math|finite-math|mad-enable|no-signed|denorms)"
_OPTION_MACROS = (
    r"\b__(OPENCL_C_VERSION|FAST_RELAXED_MATH|FAST_MATH|FINITE_MATH_ONLY|OPTIMIZE|NO_INLINE)__|__opencl_c_\w+"
)
_LANGUAGES = ("CL1.2", "CL2.0", "CL3.0")


class ReducedFailure(NamedTuple):
    """A failure, with a small program that shows it."""

    symptom: Symptom
    program: Candidate
    patience: float  # seconds to wait for a build of that program


class SiteKey(NamedTuple):
    """What identifies a `RewriteSite` after other changes have moved it."""

    function: str
    focus: str


class AppliedEdits(NamedTuple):
    """One step's edits, and the program that they were applied to."""

    before: Candidate
    edits: tuple[TextEdit, ...]


class Step(NamedTuple):
    """One rewrite, at the sites that have these keys, or else at all of its sites."""

    rewrite: str
    site_keys: frozenset[SiteKey] | None = None


Plan = tuple[Step, ...]


class RewrittenSource(NamedTuple):
    """A program after some steps, with a record of them."""

    program: Candidate
    sites: tuple[tuple[str, RewriteSite], ...] = ()  # each with its rewrite
    plan: Plan = ()  # the steps that were taken, each with the sites at which it was applied
    history: tuple[AppliedEdits, ...] = ()  # one for each step


class FoundWorkaround(NamedTuple):
    """A changed original that builds on the target, and how far its results were checked."""

    program: Candidate
    description: str
    verified: Verification


def _site_key(site: RewriteSite) -> SiteKey:
    return SiteKey(site.function, site.focus)


def _description(result: RewrittenSource) -> str:
    said = list(dict.fromkeys(site.description for _, site in result.sites))
    if len(said) > _MOST_NAMED:
        said[_MOST_NAMED:] = [f"make {counted(len(said) - _MOST_NAMED, 'more change')} of the kind"]
    return listed(said)


def _other_options(options: str) -> Iterator[tuple[str, str]]:
    """Yields other build options to try, each with its description, the cheapest first."""
    words = words_of(options)
    for version in (each for each in _LANGUAGES if each != language(options)):
        kept = [word for word in words if not word.startswith("-cl-std=")]
        yield joined([*kept, f"-cl-std={version}"]), f"build with `-cl-std={version}`"
    for word in (each for each in words if re.match(_RELAXATIONS, each)):
        yield joined(each for each in words if each != word), f"build without `{word}`, which may be slower"
    yield joined([*words, "-cl-opt-disable"]), "build with `-cl-opt-disable`, which makes every kernel slower"


def _caveat_of_options(original: Candidate, options: str) -> str:
    """Returns a way in which these options may change the program that no run would show, or ""."""
    if (language_version(original.options) >= (2, 0)) != (language_version(options) >= (2, 0)):
        return "that language has other rules for the local sizes of a launch"
    if found := re.search(_OPTION_MACROS, f"{original.text} {options}"):
        return f"the source uses `{found[0]}`, whose value may depend on the options"
    return ""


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
        self._expanded = ExpandedSource(worker_pool.unit(original))
        self._errors = worker_pool.on_tree(error_rules, original) or frozenset()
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
        start, tried = RewrittenSource(self._original._replace(text=self._expanded.text)), set()
        is_faithful = self._reads_alike(start.program, self._original)
        for result in self._fixes(start, symptom, reduced, patience, _MOST_FAILURES) if is_faithful else ():
            program = result.program._replace(text=self._expanded.restored(result.program.text))
            if program in tried:
                continue
            tried.add(program)
            is_sound = self._keeps_types(result) and self._reads_alike(result.program, program)
            helps = is_sound and self._builds_afresh(symptom, program)
            if helps and (verified := self._verifier.verified(self._candidate(result))):
                yield FoundWorkaround(program, _description(result), verified)
        for options, description in _other_options(self._original.options):
            program = self._original._replace(options=options)
            helps = self._worker_pool.do(self._builds, reduced._replace(options=options), patience)
            if helps and self._builds_afresh(symptom, program):
                everywhere = self._probed(start.program, None) if is_faithful else None  # options affect all the code
                candidate = RunnableSource(program, [everywhere], caveat=_caveat_of_options(self._original, options))
                if verified := self._verifier.verified(candidate):
                    yield FoundWorkaround(program, description, verified)

    def _reads_alike(self, first: Candidate, second: Candidate) -> bool:
        """Returns whether clang sees the same program in both, although another preprocessor expanded the macros."""
        if first == second:
            return True
        ours, theirs = (self._worker_pool.on_tree(printed_program, each) for each in (first, second))
        return ours is not None and ours == theirs

    def _keeps_types(self, result: RewrittenSource) -> bool:
        programs = [*(before for before, _ in result.history), result.program]
        types = [self._worker_pool.on_tree(expression_types, each) for each in programs]
        return all(
            old is not None and new is not None and not retyped(before.text, edits, old, new)
            for (before, edits), (old, new) in zip(result.history, itertools.pairwise(types), strict=True)
        )

    def _builds_afresh(self, symptom: Symptom, program: Candidate) -> bool:
        outcomes = self._worker_pool.each(PoolWorker.build_afresh, [program] * symptom.tries, self._stage)
        return not any(each.failure for each in outcomes)

    def _probed(self, program: Candidate, edits: tuple[TextEdit, ...] | None) -> ProbedSource | None:
        spans = None if edits is None else [edit[:2] for edit in edits if edit.new or edit.start < edit.end]
        found = self._worker_pool.on_tree(probed, program, spans)
        return found and found._replace(text=self._expanded.restored_in_place(found.text))

    def _candidate(self, result: RewrittenSource) -> RunnableSource:
        """Returns what the verifier runs.

        Changes stay out of macro definitions, since the reference driver might take another `#if` branch, and so an
        unchanged definition.
        """
        return RunnableSource(
            result.program._replace(text=self._expanded.restored_in_place(result.program.text)),
            [self._probed(before, edits) for before, edits in result.history],
            all(REWRITES[name].is_proved for name, _ in result.sites),
        )

    def _sites(self, worker: PoolWorker, program: Candidate, name: str) -> list[RewriteSite]:
        return worker.on_tree(rewrites.sites, program, name, self._expanded.opaque_macros) or []

    def _outcome(self, worker: PoolWorker, program: Candidate, patience: float | None = None) -> Outcome | None:
        """Builds the program. Returns None if it has an error that the original does not have."""
        if program not in self._outcomes:
            found = worker.on_tree(error_rules, program)
            is_valid = found is not None and found <= self._errors
            self._outcomes[program] = worker.build(program, self._stage, patience) if is_valid else None
        return self._outcomes[program]

    def _builds(self, worker: PoolWorker, program: Candidate, patience: float | None = None) -> bool:
        outcome = self._outcome(worker, program, patience)
        return bool(outcome and not outcome.failure)

    def _rewritten(self, worker: PoolWorker, plan: Plan, start: RewrittenSource) -> RewrittenSource | None:
        """Applies a plan. Returns None if one of its steps applies nowhere."""
        result = start
        for name, site_keys in plan:
            sites = self._sites(worker, result.program, name)
            chosen = {site.change: site for site in sites if site_keys is None or _site_key(site) in site_keys}
            if not (changes := compatible(chosen)):
                return None
            edits = tuple(edit for change in changes for edit in change)
            used = [chosen[change] for change in changes]
            step = Step(name, frozenset(map(_site_key, used)))
            result = RewrittenSource(
                result.program._replace(text=applied(result.program.text, edits)),
                (*result.sites, *((name, site) for site in used)),
                (*result.plan, step),
                (*result.history, AppliedEdits(result.program, edits)),
            )
        return result

    def _try_plan(
        self, worker: PoolWorker, plan: Plan, start: RewrittenSource, patience: float | None = None
    ) -> RewrittenSource | None:
        """Applies a plan, and returns the result if that builds."""
        result = self._rewritten(worker, plan, start)
        return result if result and self._builds(worker, result.program, patience) else None

    def _fixes_of_reduced(self, reduced: Candidate, patience: float) -> Iterator[RewrittenSource]:
        """Yields what makes the reduced kernel build: single rewrites, cheapest and smallest first, and then pairs."""
        worker_pool, start = self._worker_pool, RewrittenSource(reduced)

        def rank(result: RewrittenSource) -> tuple[int, int]:
            cost = max(REWRITES[name].cost for name, _ in result.sites)
            return cost, sum(len(edit.new) for _, site in result.sites for edit in site.change)

        found = worker_pool.each(lambda worker, name: self._sites(worker, reduced, name), FOR_CRASHES)
        sites = dict(zip(FOR_CRASHES, found, strict=True))
        for cost in sorted({REWRITES[name].cost for name in FOR_CRASHES}):
            names = [name for name in FOR_CRASHES if REWRITES[name].cost == cost and sites[name]]
            plans = [
                (Step(name, frozenset([_site_key(site)])),) for name in names for site in sites[name][:_MOST_SINGLES]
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
        sites = self._worker_pool.do(self._sites, start.program, names[0])
        left = set(re.findall(r"\w+", reduced.text)) | {""}

        def likeness(site: RewriteSite) -> float:
            return (site.function == model.function) + difflib.SequenceMatcher(None, site.focus, model.focus).ratio()

        choices = [[site] for site in sorted(sites, key=likeness, reverse=True)[:_LIKELIEST]]
        choices += [[site for site in sites if site.function in left], sites]
        return (
            (Step(names[0], site_keys), *rest)
            for site_keys in dict.fromkeys(frozenset(map(_site_key, each)) for each in choices)
            if site_keys
        )

    def _minimised(self, result: RewrittenSource, start: RewrittenSource) -> RewrittenSource:
        """Returns the result without the sites that are not needed, which are found by halving."""
        steps = enumerate(result.plan[len(start.plan) :])
        kept = [(number, name, place) for number, (name, site_keys) in steps for place in sorted(site_keys or ())]
        waiting = [kept[: len(kept) // 2], kept[len(kept) // 2 :]] if len(kept) > 1 else []
        while waiting:
            chunk = waiting.pop()
            left = [each for each in kept if each not in chunk]
            groups = itertools.groupby(left, key=lambda each: each[:2])
            plan = tuple(Step(name, frozenset(place for *_, place in group)) for (_, name), group in groups)
            if plan and (smaller := self._worker_pool.do(self._try_plan, plan, start)):
                kept, result = left, smaller
            elif len(chunk) > 1:
                waiting += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
        return result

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
                result = self._worker_pool.do(self._rewritten, plan, start)
                outcome = result and self._worker_pool.do(self._outcome, result.program)
                if not result or not outcome or symptom.is_shown_by(outcome):
                    continue
                if not outcome.failure:
                    yield self._minimised(result, start)
                elif depth > 1 and plan[0].site_keys and outcome.status != "error":  # it has uncovered another failure
                    yield from self._fixes(result, *self._reduce(result.program, outcome), depth - 1)
                break
