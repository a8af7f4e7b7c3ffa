"""Looks for a workaround for a miscompile: rewrites of the original source first, and then other build options."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clinic.builder.deadlines import OutOfTime
from clinic.comparer.comparison import Workspace
from clinic.findings.model import Workaround
from clinic.kernel.model import Unit
from clinic.kernel.source.edits import decoded, encoded
from clinic.launch.model import LaunchSpec, ProgramSpec
from clinic.miscompiles.model import Miscompile, ReducedLaunch
from clinic.miscompiles.workaround.changes import GUARD, ChangedBuild, SourceChange, guarded
from clinic.miscompiles.workaround.configuration import written_out_macros
from clinic.miscompiles.workaround.evidence import Scope, verification
from clinic.miscompiles.workaround.judging import Drivers, LaunchJudge
from clinic.miscompiles.workaround.original import case_of, recorded_sources
from clinic.miscompiles.workaround.ranking import Hints, hints_of
from clinic.miscompiles.workaround.reach import kernel_digests
from clinic.miscompiles.workaround.rewriting import Cure, RewriteSearch, like_sites
from clinic.miscompiles.workaround.screening import Screening, WrongLaunch
from clinic.miscompiles.workaround.verifying import Checked, Rejection, Verifier
from clinic.replayer.model import PreparedLaunch
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.vendor_macros import vendor_macros
from clinic.triager.workaround.other_options import caveat_of_options, other_options
from clinic.triager.workaround.plans import all_sites, description_of, site_key
from clinic.triager.workaround.rewrites import REWRITES

_SHARE_FOR_REWRITES = 0.7  # of the time; the rest is for other options
_MOST_VERIFIED = 8  # rewritten sources
_MOST_STAGES = 4  # wrong launches that are worked around in turn
_MOST_INCOMPLETE = 3  # rewritten sources that are passed over in the hope of one without shortcomings
# About 256 work-items, so that a probe in a large launch does not print millions of lines.
_SOME_ITEMS = (
    "(get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2)))"
    " % (get_global_size(0) * get_global_size(1) * get_global_size(2) / 256 | 1) == 0"
)


class VerifiedWorkaround(NamedTuple):
    """A change with which the faulty driver is right in every recorded launch that the change reaches."""

    program: Candidate  # the changed `Case.program`
    workaround: Workaround
    builds: tuple[ChangedBuild, ...]  # each recorded build that it changes, and on which it was verified


class _Passed(NamedTuple):
    change: SourceChange
    description: str
    checked: Checked
    like_functions: Sequence[str] = ()  # that have more of the code that was changed

    @property
    def shortcomings(self) -> tuple[int, ...]:
        """The most serious come first. Even an allowed change of rounding is one, since a user may compare bits."""
        checked = self.checked
        return len(checked.left_wrong), len(checked.gaps), checked.rounded_on_reference


class _Search:
    def __init__(
        self,
        miscompile: Miscompile,
        workspace: Workspace,
        worker_pool: WorkerPool,
        first: WrongLaunch,
        drivers: Drivers,
    ) -> None:
        self._workspace = workspace
        self._worker_pool = worker_pool
        self._drivers = drivers
        self._first = first
        self._case = case_of(miscompile, workspace)
        self._verifier = Verifier(workspace, worker_pool, drivers, first)
        self._patcher = self._verifier.patcher
        self._end = time.monotonic() + _SHARE_FOR_REWRITES * (worker_pool.time_left or float("inf"))
        self._verified = 0
        self._macros = vendor_macros(worker_pool, self._case.program)

    def find(self, hints: Hints) -> VerifiedWorkaround | None:
        if not self._is_wrong_unchanged():
            return None
        incomplete: list[_Passed] = []
        try:
            for source in (self._by_rewrites(self._case.program.text, [self._first], (), hints), self._by_options()):
                known = len(incomplete)
                for passed in source:
                    if not any(passed.shortcomings):
                        return self._result(passed)
                    incomplete.append(passed)
                    if not passed.change.option_change and len(incomplete) - known == _MOST_INCOMPLETE:
                        break
        except OutOfTime:
            if not incomplete:
                raise
        return self._result(min(incomplete, key=lambda each: each.shortcomings)) if incomplete else None

    def _is_wrong_unchanged(self) -> bool:
        """If the fault does not show in a worker, or with the includes inlined, every change would pass."""
        program = self._first.judge.launch.spec.program
        assert program
        inlined = program._replace(source=encoded(self._case.program.text))
        return not self._worker_pool.do(self._first.screened, inlined).passes

    def _unit(self, program: ProgramSpec, candidate: Candidate) -> Unit:
        unit = self._drivers.faulty.unit(program)
        return unit._replace(source=encoded(candidate.text), options=f"{self._macros} {unit.options}")

    def _screened(self, launches: Sequence[WrongLaunch], worker: PoolWorker, change: SourceChange) -> Screening:
        """Returns the screening of the last launch, unless the change makes an earlier one wrong again."""
        found = []
        for each in reversed(launches):
            program = self._patcher.program(each.judge.launch, change)
            found.append(each.screened(worker, program) if program else Screening("unchanged"))
            if not found[-1].passes:
                return found[-1]
        return found[0]

    def _by_rewrites(
        self, text: str, launches: list[WrongLaunch], earlier: tuple[Cure, ...], hints: Hints
    ) -> Iterator[_Passed]:
        """Rewrites a text for the last of the launches. The `earlier` cures have made the others right."""
        launch = launches[-1].judge.launch
        assert launch.spec.program
        search = RewriteSearch(
            self._worker_pool,
            Candidate(text, recorded_sources(launch)[0].options),
            functools.partial(self._unit, launch.spec.program),
            functools.partial(self._screened, launches),
            self._end,
        )
        pursued = set[int]()
        for cure in search.cures(launch.spec.kernel, hints):
            cures, change = (*earlier, cure), SourceChange(self._case.with_own_line_ends(cure.text))
            names = [name for each in cures for name, _ in each.result.sites]
            is_proved = all(REWRITES[name].is_proved for name in names)
            found, description = (
                self._verifier.checked(change, is_proved=is_proved),
                description_of(*(each.result for each in cures)),
            )
            if isinstance(found, Rejection) and (narrowed := self._only_for(launches, change, found)):
                change, found = narrowed, self._verifier.checked(narrowed, is_proved=is_proved)
                description += f", under `#ifdef {GUARD}`; add `-D{GUARD}` to the options of the wrong build only"
            self._verified += 1
            rejection = found if isinstance(found, Rejection) else next(iter(found.left_wrong), None)
            if rejection and (number := rejection.judge.launch.recorded.number) not in pursued:
                pursued.add(number)
                if further := self._further(rejection, launches):
                    more = hints._replace(cures=names)
                    yield from self._by_rewrites(cure.text, [*launches, further], cures, more)
            if isinstance(found, Checked):
                found.gaps |= dict.fromkeys(self._unreached(cures, found))
                like = self._worker_pool.do(like_sites, cure.rewriter, cure.result)
                used = {site_key(site) for each in cures for _, site in each.result.sites}
                functions = dict.fromkeys(
                    site.function for site in like if site.function and site_key(site) not in used
                )
                yield _Passed(change, description, found, list(functions))
            if self._verified >= _MOST_VERIFIED:
                return

    def _only_for(self, launches: list[WrongLaunch], change: SourceChange, rejection: Rejection) -> SourceChange | None:
        """A change for one build's types or constants may harm another build, which then keeps the original lines."""
        options = frozenset(recorded_sources(each.judge.launch)[0].options for each in launches)
        if rejection.wrong or recorded_sources(rejection.judge.launch)[0].options in options:
            return None
        text = guarded(self._case.program.text, change.text)
        return SourceChange(self._case.with_own_line_ends(text), guarded_for=options) if text else None

    def _further(self, rejection: Rejection, launches: list[WrongLaunch]) -> WrongLaunch | None:
        """Returns the launch if it is wrong with the original too, and further rewrites of this source may help."""
        judge, wrong = rejection
        is_new = all(each.judge is not judge for each in launches) and len(launches) < _MOST_STAGES
        if not wrong or not is_new or not self._patcher.is_same_source(recorded_sources(judge.launch)[0]):
            return None
        further = self._worker_pool.do(lambda _, result: WrongLaunch(judge, self._drivers, result), wrong)
        return further if further.runs else None

    def _unreached(self, cures: Sequence[Cure], checked: Checked) -> Iterator[str]:
        """Equal results say nothing of code that was not run, unless its rewrite is provably equivalent."""
        for rewriter, result, _ in cures:
            for step, (before, edits) in zip(result.plan, result.history, strict=True):
                if not REWRITES[step.rewrite].is_proved:
                    versions = [rewriter.probed(before, edits, condition) for condition in (_SOME_ITEMS, "")]
                    yield from filter(None, [self._verifier.unreached(versions, checked)])

    def _by_options(self) -> Iterator[_Passed]:
        original = self._case.program
        choices = dict(other_options(original.options))
        changes = [SourceChange(original.text, description) for description in choices.values()]
        screenings = self._worker_pool.each(functools.partial(self._screened, [self._first]), changes)
        for options, change, screening in zip(choices, changes, screenings, strict=True):
            caveat = caveat_of_options(original, options)
            found = self._verifier.checked(change, is_proved=not caveat) if screening.passes else None
            if isinstance(found, Checked):
                found.gaps |= dict.fromkeys(filter(None, [caveat]))
                yield _Passed(change, change.option_change, found)

    def _affected_kernels(self, changed: Candidate) -> list[str]:
        program, original = self._first.judge.launch.spec.program, self._case.program
        assert program
        before, after = (
            self._workspace.front_end.on_tree(kernel_digests, self._unit(program, each)) or {}
            for each in (original, changed)
        )
        return [name for name in before if before[name] != after.get(name) or original.options != changed.options]

    def _result(self, passed: _Passed) -> VerifiedWorkaround:
        change, description, checked, like_functions = passed
        program = Candidate(change.text, change.options(self._case.options, self._case.options))
        affected = list(dict.fromkeys([*checked.kernels, *self._affected_kernels(program)]))
        scope = Scope(
            affected, like_functions, [] if change.guarded_for else written_out_macros(self._case.program, change.text)
        )
        verified = verification(checked, self._drivers, self._workspace.recording, scope)
        source, patch = (
            each.decode(errors="replace") for each in (encoded(change.text), self._case.patch(change.text))
        )
        builds = tuple(each for each in checked.builds if each.original != each.changed)
        if change.guarded_for:  # for the others nothing changes
            builds = tuple(each for each in builds if each.original.options in change.guarded_for)
        return VerifiedWorkaround(program, Workaround(description, program.options, *verified, source, patch), builds)


def _with_reduced(hints: Hints, reduced: ReducedLaunch, worker_pool: WorkerPool) -> Hints:
    program = reduced.spec.program
    assert program
    candidate = Candidate(decoded(program.source), program.options)
    found = worker_pool.on_tree(all_sites, candidate) or {}
    return hints._replace(in_reduced={name: sites for name, sites in found.items() if sites})


def _wrong_part(launch: PreparedLaunch, drivers: Drivers) -> WrongLaunch | None:
    judge = LaunchJudge(launch, drivers)
    if judge.on_faulty.refusal or judge.on_reference.refusal or judge.judged_on_faulty(judge.on_faulty) != "wrong":
        return None
    return part if (part := WrongLaunch(judge, drivers, judge.on_faulty)).runs else None


def find_workaround(
    miscompile: Miscompile,
    workspace: Workspace,
    worker_pool: WorkerPool,
    reduced: ReducedLaunch | None,
    smaller: LaunchSpec | None = None,
) -> VerifiedWorkaround | None:
    """Returns None if nothing helps. Raises `OutOfTime` once the pool's deadline has passed.

    The pool's target is the faulty driver. `reduced` only decides what is tried first. `smaller` is a launch of the
    unchanged kernel that is wrong too, on which changes are tried before they are on the whole launch.
    """
    drivers = Drivers(miscompile.faulty, miscompile.reference, workspace.front_end, worker_pool.deadline)
    faulty, reference = miscompile.disagreement.sides
    if (judge := LaunchJudge(miscompile.launch, drivers)).are_equal(faulty.result, reference.result):
        drivers = drivers._replace(ignores_order=False)  # here the order is what is wrong
        judge = LaunchJudge(miscompile.launch, drivers)
    judge.on_faulty, judge.on_reference = faulty.result, reference.result
    may_vary = bool(reduced and reduced.wrong_runs < reduced.runs)
    first = worker_pool.do(lambda _, wrong: WrongLaunch(judge, drivers, wrong, may_vary=may_vary), faulty.result)
    if not first.runs:  # the original is no longer wrong, so a right result would prove nothing
        return None
    if part := miscompile.cause.part or smaller:
        part = part._replace(program=miscompile.launch.spec.program, state=miscompile.launch.spec.state)
        first.part = worker_pool.do(lambda _, spec: _wrong_part(miscompile.launch._replace(spec=spec), drivers), part)
    hints = hints_of(miscompile.cause)
    hints = _with_reduced(hints, reduced, worker_pool) if reduced else hints
    return _Search(miscompile, workspace, worker_pool, first, drivers).find(hints)
