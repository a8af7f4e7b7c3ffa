"""Applies rewrites to a source, for the searches for a workaround. A *plan* says which, and at which sites."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from clinic.findings.words import counted, listed
from clinic.kernel.clang.tree import Tree
from clinic.kernel.model import Unit
from clinic.kernel.source.edits import TextEdit, applied, compatible
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.reduce.validity_issues import error_rules
from clinic.triager.workaround import rewrites
from clinic.triager.workaround.macros import ExpandedSource
from clinic.triager.workaround.probes import ProbedSource, probed
from clinic.triager.workaround.rewrite_checks import expression_types, printed_program, retyped
from clinic.triager.workaround.rewrites import REWRITES, RewriteSite

_T = TypeVar("_T")
_MOST_NAMED = 3  # changes in a description


class SiteKey(NamedTuple):
    """What identifies a `RewriteSite` after other changes have moved it."""

    function: str
    focus: str
    line: int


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


def site_key(site: RewriteSite) -> SiteKey:
    return SiteKey(site.function, site.focus, site.line)


def description_of(*results: RewrittenSource) -> str:
    said = list(dict.fromkeys(site.description for result in results for _, site in result.sites))
    if len(said) > _MOST_NAMED:
        said[_MOST_NAMED:] = [f"make {counted(len(said) - _MOST_NAMED, 'more change')} of the kind"]
    return listed(said)


def minimised(
    result: RewrittenSource, start: RewrittenSource, try_plan: Callable[[Plan], RewrittenSource | None]
) -> RewrittenSource:
    """Returns the result without the sites that are not needed, which are found by halving.

    `try_plan` applies a plan to `start`, and returns the result if that still helps.
    """
    steps = enumerate(result.plan[len(start.plan) :])
    kept = [(number, name, place) for number, (name, site_keys) in steps for place in sorted(site_keys or ())]
    waiting = [kept[: len(kept) // 2], kept[len(kept) // 2 :]] if len(kept) > 1 else []
    while waiting:
        chunk = waiting.pop()
        left = [each for each in kept if each not in chunk]
        groups = itertools.groupby(left, key=lambda each: each[:2])
        plan = tuple(Step(name, frozenset(place for *_, place in group)) for (_, name), group in groups)
        if plan and (smaller := try_plan(plan)):
            kept, result = left, smaller
        elif len(chunk) > 1:
            waiting += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
    return result


def all_sites(tree: Tree, opaque_macros: frozenset[str] = frozenset()) -> dict[str, list[RewriteSite]]:
    return {name: rewrites.sites(tree, name, opaque_macros) for name in REWRITES}


class Rewriter:
    """Rewrites one program, whose macros it expands first. A method that takes a worker runs on that worker."""

    def __init__(
        self,
        worker_pool: WorkerPool,
        original: Candidate,
        unit_of: Callable[[Candidate], Unit],
        *,
        by_line: bool = False,
    ) -> None:
        """`unit_of` says how the front end reads a version of the program.

        Sites with the same code in one function count as one, unless `by_line` is set.
        """
        self._by_line = by_line
        self._worker_pool = worker_pool
        self._original = original
        self._unit_of = unit_of
        self._expanded = ExpandedSource(unit_of(original))
        self._errors = self.on_tree(error_rules, original) or frozenset()
        self._sites: dict[tuple[Candidate, str], list[RewriteSite]] = {}
        self.start = RewrittenSource(original._replace(text=self._expanded.text))

    @cached_property
    def is_faithful(self) -> bool:
        """Whether `start` is the same program as the original. If it is not, no rewrite may be used."""
        return self.reads_alike(self.start.program, self._original)

    def on_tree(self, function: Callable[..., _T], program: Candidate, *arguments: Any) -> _T | None:
        """Calls a function on the program's syntax tree, on an idle worker."""
        return self._worker_pool.do(self._on_tree, function, program, *arguments)

    def _on_tree(
        self, worker: PoolWorker, function: Callable[..., _T], program: Candidate, *arguments: Any
    ) -> _T | None:
        return worker.front_end.on_tree(function, self._unit_of(program), *arguments)

    def sites(self, worker: PoolWorker, program: Candidate, name: str) -> list[RewriteSite]:
        if (program, name) not in self._sites:
            found = self._on_tree(worker, rewrites.sites, program, name, self._expanded.opaque_macros)
            self._keep_sites(program, name, found or [])
        return self._sites[program, name]

    def all_sites(self, worker: PoolWorker, program: Candidate) -> dict[str, list[RewriteSite]]:
        """Parses the program only once, unless a rewrite fails on it."""
        for name, found in (self._on_tree(worker, all_sites, program, self._expanded.opaque_macros) or {}).items():
            self._keep_sites(program, name, found)
        return {name: self.sites(worker, program, name) for name in REWRITES}

    def _keep_sites(self, program: Candidate, name: str, found: list[RewriteSite]) -> None:
        if self._by_line:  # rewrites keep the numbers of lines
            found = [site._replace(line=program.text.count("\n", 0, max(site.change).start) + 1) for site in found]
        self._sites[program, name] = found

    def rewritten(self, worker: PoolWorker, plan: Plan, start: RewrittenSource) -> RewrittenSource | None:
        """Applies a plan. Returns None if one of its steps applies nowhere."""
        result = start
        for name, site_keys in plan:
            sites = self.sites(worker, result.program, name)
            chosen = {site.change: site for site in sites if site_keys is None or site_key(site) in site_keys}
            if not (changes := compatible(chosen)):
                return None
            edits = tuple(edit for change in changes for edit in change)
            used = [chosen[change] for change in changes]
            step = Step(name, frozenset(map(site_key, used)))
            result = RewrittenSource(
                result.program._replace(text=applied(result.program.text, edits)),
                (*result.sites, *((name, site) for site in used)),
                (*result.plan, step),
                (*result.history, AppliedEdits(result.program, edits)),
            )
        return result

    def is_valid(self, worker: PoolWorker, program: Candidate) -> bool:
        """Returns whether a program has no error that the original does not have."""
        found = self._on_tree(worker, error_rules, program)
        return found is not None and found <= self._errors

    def restored(self, result: RewrittenSource) -> Candidate:
        """Returns the original with the result's changes, which go into a macro's definition where they can."""
        return result.program._replace(text=self._expanded.restored(result.program.text))

    def with_uses_restored(self, restored: Candidate) -> Candidate:
        return restored._replace(text=self._expanded.with_uses_restored(restored.text))

    def restored_in_place(self, result: RewrittenSource) -> Candidate:
        """Does as `restored`, but changes no macro's definition."""
        return result.program._replace(text=self._expanded.restored_in_place(result.program.text))

    def is_sound(self, result: RewrittenSource, restored: Candidate) -> bool:
        """Returns whether each step has kept the types, and `restored` is the same program as the result."""
        return self._keeps_types(result) and self.reads_alike(result.program, restored)

    def reads_alike(self, first: Candidate, second: Candidate) -> bool:
        """Returns whether clang sees the same program in both, although another preprocessor expanded the macros."""
        if first == second:
            return True
        ours, theirs = (self.on_tree(printed_program, each) for each in (first, second))
        return ours is not None and ours == theirs

    def _keeps_types(self, result: RewrittenSource) -> bool:
        programs = [*(before for before, _ in result.history), result.program]
        types = [self.on_tree(expression_types, each) for each in programs]
        return all(
            old is not None and new is not None and not retyped(before.text, edits, old, new)
            for (before, edits), (old, new) in zip(result.history, itertools.pairwise(types), strict=True)
        )

    def probed(
        self, program: Candidate, edits: tuple[TextEdit, ...] | None, condition: str = ""
    ) -> ProbedSource | None:
        """Returns the program with a probe at each edit, or without edits at each branch."""
        spans = None if edits is None else [edit[:2] for edit in edits if edit.new or edit.start < edit.end]
        found = self.on_tree(probed, program, spans, condition)
        return found and found._replace(text=self._expanded.restored_in_place(found.text))
