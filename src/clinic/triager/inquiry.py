"""One triage, from the first build to the workaround. Each step keeps what it has when time runs out."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clinic.builder.fleet import Fleet
from clinic.builder.spread import Spread, each_at_once
from clinic.errors import ClinicError
from clinic.findings.model import Reduction, Workaround
from clinic.findings.rules import RULES
from clinic.findings.words import counted, listed
from clinic.kernel.edits import encoded
from clinic.kernel.model import Flaw
from clinic.targets import catalogue, quirks
from clinic.targets.clang import ClangCompiler
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.launches import through_all_stages
from clinic.targets.model import Broken, Compiler, Job, Lost, Outcome
from clinic.triager.case import Case
from clinic.triager.judging import Evidence
from clinic.triager.lab import Lab, Lane, OutOfTime, Program
from clinic.triager.reducer import Reducer, formatted
from clinic.triager.search import Search
from clinic.triager.soundness import errors
from clinic.triager.symptom import Symptom, observed
from clinic.triager.team import failing_alike, spread_over
from clinic.triager.vendor_macros import vendor_macros
from clinic.triager.verifying import Verifier

Progress = Callable[[str], None]


class Limits(NamedTuple):
    budget: float | None = None
    is_whole: bool = True  # other targets are tried, and a workaround is looked for
    reducing: float = 0.6  # the share of the budget that is spent when the reduction must give way to that
    needs_evidence: bool = False  # the search goes on after a workaround that was only built


def last_stage(compiler: Compiler, case: Case) -> str:
    return "launch" if case.is_trusted and (case.group or compiler.family in quirks.COMPILE_AT_LAUNCH) else "get-binary"


def _flaws(lane: Lane, program: Program, lab: Lab, has_failed: bool) -> list[Flaw]:
    return lane.front_end.flaws(lab.unit(program)._replace(has_failed=has_failed), frozenset(RULES))


class Inquiry:
    def __init__(
        self,
        case: Case,
        compiler: Compiler,
        limits: Limits,
        on_progress: Progress | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        self.case = case
        self.compiler = compiler
        self.limits = limits
        self.workaround: Workaround | None = None
        self.healed: Program | None = None
        self.reducer: Reducer | None = None
        self.has_searched = False  # to the end
        self.is_interrupted = False
        self.is_resuming = False  # an earlier reduction's result is yet to be tried
        self.loss: Lost | None = None  # that ended the work
        self.team: list[Compiler] = []  # the target's equals that share the work
        self.unlike: list[Compiler] = []  # those that do not fail as it does
        self._fleet = fleet or Fleet()
        self._say = on_progress or (lambda _: None)
        self._started = time.monotonic()
        self._seconds = 0.0  # of the reduction
        self._tests = 0
        self._is_reduced = False
        self._references: list[Compiler] = []
        self._lab = Lab(compiler, case.group)

    def close(self) -> None:
        self._lab.close()

    def observe(self, first: Outcome | None = None) -> Evidence:
        """Whether it fails, how often, and whether it is valid. No budget cuts this short."""
        lab, program, stage = self._lab, self.case.program, last_stage(self.compiler, self.case)
        self._say(f"building on {self.compiler.name}")
        about = self.compiler.about()
        with contextlib.closing(self.compiler):  # from then on only its twins work
            first = first or through_all_stages(self.compiler, lab.do(Lane.job, program, stage))
        if not first.failure and isinstance(self.compiler, ClangCompiler) and self.compiler.library:
            first = self._without_libclc(self.compiler, first)
        symptom = observed(lab, program, first.failure.stage if first.failure else stage, first)
        lab.macros = vendor_macros(lab, program)
        flaws = lab.do(_flaws, program, lab, bool(symptom and symptom.outcome.status == "error"))
        self.evidence = Evidence(self.compiler.name, about, program, flaws, symptom)
        return self.evidence

    def _without_libclc(self, compiler: ClangCompiler, first: Outcome) -> Outcome:
        """A crash that someone saw with plain clang may need the built-in functions to stay calls."""
        with contextlib.closing(compiler.bare()) as bare:
            outcome = bare.build(Job(self.case.stitched.text, self.case.options))
        if outcome.status not in ("crash", "hang"):
            return first
        self.compiler = self._lab.compiler = bare
        return outcome

    def pursue(self, resumed: Program | None, on_step: Callable[[Program], None]) -> None:
        symptom, budget = self.evidence.symptom, self.limits.budget or float("inf")
        assert symptom
        try:
            equals = self._fleet.equals(self.compiler)
            if equals and time.monotonic() + 2 * symptom.outcome.seconds < self._started + budget:
                self._team_up(equals, symptom)
            self._lab.warm_up(symptom.failure.stage)
            if self.limits.is_whole:
                self._try_others(budget, equals)
            self._lab.deadline = self._started + budget * (self.limits.reducing if self.limits.is_whole else 1)
            self._reduce(symptom, resumed, on_step)
            self._lab.deadline = self._started + budget
            if self.limits.is_whole and not self.evidence.errors:
                with contextlib.suppress(OutOfTime):
                    self._search()
        except KeyboardInterrupt:
            self.is_interrupted = True
        except Lost as lost:
            self.loss = lost
            self.evidence.has_gaps |= not self._is_reduced

    def _team_up(self, equals: Sequence[Compiler], symptom: Symptom) -> None:
        self._say(f"building on {listed(each.name for each in equals)}")
        self.team = failing_alike(self._lab, equals, self.case.program, symptom)
        self.unlike = [each for each in equals if each not in self.team and not each.is_lost]
        if self.team:
            spread_over(self._lab, self._fleet, [self.compiler, *self.team])

    def _try_others(self, budget: float, equals: Sequence[DriverCompiler]) -> None:
        """The same driver on another machine is no second opinion."""
        self._say("trying the other targets")
        compiler = self.compiler
        settings = compiler.settings._replace(timeout=min(compiler.settings.timeout, budget * self.limits.reducing / 2))
        spread = Spread(
            self._lab.lanes[0].front_end,
            Job(self.case.stitched.text, f"{compiler.own_options} {self.case.options}".strip()),
            launch=False,
        )
        same = [compiler, *equals]
        whole = {each.name for each in same if isinstance(each, DriverCompiler) and len(each.devices()) == 1}
        drivers = [each for each in self._fleet.drivers(settings) if each.name not in whole]
        results: list[tuple[Compiler, Outcome]] = [
            each for found in each_at_once(spread.on_working, drivers) for each in found
        ]
        if isinstance(compiler, ClangCompiler):
            with contextlib.suppress(ClinicError):
                sweep = catalogue.resolve(f"{compiler.family}{f':{compiler.chip}' * bool(compiler.chip)}@all", settings)
                results += each_at_once(
                    spread.on, [each for each in sweep if each.about().compiler != compiler.about().compiler]
                )
        is_hurried = settings.timeout < compiler.settings.timeout
        results = [
            (peer, outcome)
            for peer, outcome in results
            if all(peer.name != each.name for each in same) and not (is_hurried and outcome.status == "hang")
        ]
        self.evidence.peers = [peer.row(outcome) for peer, outcome in results]
        self.evidence.has_gaps = bool(spread.lost)
        unfit = {family for flaw in self.evidence.flaws for family in quirks.MISRUNNING.get(flaw.rule, ())}
        runners = [
            (p, outcome)
            for p, outcome in results
            if p.kind == "driver" and not outcome.failure and p.family not in unfit
        ]
        self._references = [
            peer
            for peer, _ in sorted(runners, key=lambda pair: (pair[0].family in quirks.INTERPRETERS, pair[1].seconds))
        ]

    def _reduce(self, symptom: Symptom, resumed: Program | None, on_step: Callable[[Program], None]) -> None:
        lab, start, started, tests = self._lab, self.case.program, time.monotonic(), self._lab.tests

        def on_progress(program: Program) -> None:
            on_step(program)
            self._say(
                f"reducing: {program.size} of {start.size} characters left, {counted(lab.tests - tests, 'build')}"
            )

        self.reducer = reducer = Reducer(lab, symptom, start, parses=self.evidence.parses, on_progress=on_progress)
        try:
            self.is_resuming = bool(resumed)
            on_progress(resumed or start)
            if resumed and (lab.on_tree(errors, resumed) or frozenset()) <= {
                flaw.rule for flaw in self.evidence.errors
            }:
                reducer.resume(resumed)
            self.is_resuming = False
            reducer.run()
            self._is_reduced = True
        except OutOfTime:
            lab.deadline = float("inf")
            if not symptom.is_hang and not reducer.confirm():
                reducer.best = reducer.confirmed or start
        finally:
            self._seconds, self._tests = time.monotonic() - started, lab.tests - tests
            self.evidence.confirmed = reducer.confirmed
        lab.deadline = float("inf")
        if reducer.confirmed and symptom.outcome.status == "error":
            self.evidence.remaining_flaws = lab.do(_flaws, reducer.confirmed, lab, True)
        if reducer.confirmed and symptom.runs == 1 and not symptom.is_hang:
            again = observed(lab, reducer.confirmed, symptom.failure.stage, reducer.outcome) or symptom
            self.evidence.symptom = symptom._replace(seen=1 + again.seen, runs=1 + again.runs)

    def _reduce_another(self, program: Program, outcome: Outcome) -> tuple[Symptom, Program, float]:
        assert outcome.failure
        symptom = Symptom(outcome, outcome.failure, 1, 1)
        reducer = Reducer(self._lab, symptom, program, parses=True, on_progress=lambda _: None)
        reducer.shrink()
        return symptom, reducer.best, reducer.patience

    def _search(self) -> None:
        """It starts anew if it loses a driver that it compares with."""
        self._say("looking for a workaround")
        while True:
            kinds: dict[str, Compiler] = {}
            for each in (each for each in self._references if not each.is_lost):
                kinds.setdefault(each.about().compiler if self._fleet.scheduler else each.name, each)
            try:
                return self._search_with(list(kinds.values()))
            except Lost:
                if self._lab.compiler.is_lost or not any(each.is_lost for each in kinds.values()):
                    raise

    def _search_with(self, references: list[Compiler]) -> None:
        assert self.reducer
        why_not = "a bundle's kernels are run only with `--trust`" * (not self.case.is_trusted)
        verifier = Verifier(self._lab, self.case.program, references, why_not)
        search = Search(self._lab, self.case.program, verifier, self._reduce_another)
        with contextlib.suppress(Broken):
            reducer, needs_evidence = self.reducer, self.limits.needs_evidence
            if found := search.found(reducer.symptom, reducer.best, reducer.patience, needs_evidence=needs_evidence):
                self.healed = found.program._replace(text=self.case.in_its_style(found.program.text))
                source, patch = (
                    each.decode(errors="replace")
                    for each in (encoded(self.healed.text), self.case.patch(self.healed.text))
                )
                self.workaround = Workaround(found.description, self.healed.options, *found.verified, source, patch)
            self.has_searched = True

    def fails_alike(self, compiler: Compiler) -> bool:
        """Whether the reduced kernel does so on another compiler."""
        assert self.reducer and self.reduced
        with contextlib.closing(compiler):
            job = Job(encoded(self.reduced.text), self.reduced.options)
            return self.reducer.symptom.is_shown_by(compiler.build(job, self.reducer.patience))

    @property
    def may_be_sent(self) -> bool:
        """The reduced kernel is only a part of the source, or all needed for the failure, and so are its options."""
        if not (reducer := self.reducer) or not reducer.has_only_needed_options:
            return False
        return not reducer.is_nearly_whole or (self._is_reduced and reducer.best is reducer.confirmed)

    @property
    def reduced(self) -> Program | None:
        if not self.reducer:
            return None
        best = self.reducer.best
        return best if best is self.reducer.confirmed else best._replace(text=formatted(best.text))

    @property
    def reduction(self) -> Reduction | None:
        if not (reduced := self.reduced):
            return None
        source = encoded(reduced.text).decode(errors="replace")
        sizes = (program._replace(options="").size for program in (reduced, self.case.program))
        return Reduction(
            self._tests, round(self._seconds, 2), source, reduced.options, next(sizes), next(sizes), self._is_reduced
        )
