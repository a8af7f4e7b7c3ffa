"""The reduction engine. Passes propose changes; it keeps those after which the program is as valid, and still fails."""

import bisect
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from clinic.kernel.source.edits import Change, applied, compatible, without_comments
from clinic.kernel.source.options import joined, without_preprocessing, words_of
from clinic.kernel.source.preprocess import preprocessed
from clinic.triager.reduce import passes
from clinic.triager.reduce.formatting import formatted
from clinic.triager.reduce.oracle import Interest, Oracle
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool
from clinic.triager.reduce.validity_issues import validity_issues

_LARGE = 20_000  # characters, beyond which builds are slow enough to be worth avoiding
_MANY = 24  # changes, beyond which those of any pass are tried in bulk
_FEW = 3  # changes, which are tried singly and not by halves
_SLOW = 0.15  # seconds for a test, beyond which a change that lost the failure is not tried again
_CONTEXT = 12  # characters before an edit, by which it is recognised after other changes
_NEARLY_ALL = 0.9  # of the original's size
_RESTART_PASSES_BELOW = 0.85  # of the size before a pass; the earlier passes may then find larger cuts again
_LEAVE_PASS_BELOW = 0.8  # of a large source's size; its remaining changes are then mostly stale


class _RunningTest(NamedTuple):
    chunk: list[Change]
    used: list[Change]  # those of the chunk that overlap no other
    program: Candidate
    taken_before: int  # the number of changes that the pass had taken when the test started
    started: float


def _parts(chunk: list[Change]) -> list[list[Change]]:
    """Returns what to try after a chunk of changes has failed as a whole."""
    if len(chunk) == 1:
        return []
    step = 1 if len(chunk) <= _FEW else (len(chunk) + 1) // 2
    return [chunk[at : at + step] for at in range(0, len(chunk), step)]


class Reducer:
    """Shrinks one program. `best` is the smallest so far, and `confirmed` the last that the oracle has confirmed."""

    tree_passes: Sequence[passes.Pass] = passes.ON_TREE

    def __init__(
        self,
        worker_pool: WorkerPool,
        oracle: Oracle,
        start: Candidate,
        *,
        parses: bool,
        on_progress: Callable[[Candidate], None],
    ) -> None:
        """`start` is known to fail. If it does not parse, validity is not checked, and lines and tokens are cut too."""
        self._worker_pool = worker_pool
        self._oracle = oracle
        self._parses = parses
        self._capabilities = worker_pool.compiler.capabilities()
        self.announce = on_progress
        self._allowed_issues: frozenset[str] = frozenset()  # the validity issues that the original has
        self._refused: set[Candidate] = set()
        self._futile: set[tuple[str, ...]] = set()  # slow changes that lost the failure
        self._steps = [start]
        self._needed: set[str] = set()  # the options without which the failure was seen to go
        self._whole_size = Candidate(without_comments(start.text), "").size
        self.current = self.best = start
        self.confirmed: Candidate | None = None

    def resume(self, program: Candidate) -> None:
        """Goes on from the result of an earlier reduction, if that still fails."""
        if self._still_fails(program):
            self._take(program)

    def shrink(self) -> None:
        """Runs the passes until none makes progress, and does not confirm the result."""
        self._normalise()
        self._shrink()

    @property
    def has_only_needed_options(self) -> bool:
        return self._needed.issuperset(words_of(self.best.without_options("-I").options))

    @property
    def is_nearly_whole(self) -> bool:
        """Whether `best` is still most of the source, not counting comments and `#if` branches that are not taken."""
        return self.best._replace(options="").size > _NEARLY_ALL * self._whole_size

    def run(self) -> None:
        """Shrinks until the result is confirmed. Raises `OutOfTime`, after which `best` is the best so far."""
        self.shrink()
        while True:
            if not self.confirm():
                if not self._oracle.tighten():
                    return
                self._step_back()
            elif not self._oracle.has_widened:
                return
            self._refused.clear()
            self._futile.clear()
            self._shrink()

    def confirm(self) -> bool:
        """Has the oracle confirm `best`, in its formatted form if that fails too."""
        forms = dict.fromkeys((self.best._replace(text=formatted(self.best.text)), self.best))
        if confirmed := self._oracle.confirm(list(forms)):
            self.best = self.confirmed = confirmed
        return confirmed is not None

    def _step_back(self) -> None:
        """Goes back to the last step that the tightened oracle still accepts."""
        first_bad = bisect.bisect(self._steps, False, lo=1, key=lambda step: not self._still_fails(step))
        del self._steps[first_bad:]
        self.current, self.best = self._steps[-1], min(reversed(self._steps), key=lambda step: step.size)

    def _still_fails(self, program: Candidate) -> bool:
        return self._worker_pool.do(self._oracle.test, program) is Interest.INTERESTING

    def _issues(self, worker: PoolWorker, program: Candidate, is_thorough: bool) -> frozenset[str] | None:
        return worker.on_tree(validity_issues, program, is_thorough, self._capabilities, bool(program.inputs))

    def _test(self, worker: PoolWorker, program: Candidate, is_thorough: bool) -> Interest:
        """Asks the oracle only about a candidate that has gained no validity issue."""
        if self._parses:
            found = self._issues(worker, program, is_thorough)
            if found is None or not found <= self._allowed_issues:
                return Interest.INVALID
        return self._oracle.test(worker, program)

    def _take(self, program: Candidate) -> None:
        self.current = program
        self._steps.append(program)
        if program.size <= self.best.size:
            self.best = program
            self.announce(program)

    def _normalise(self) -> None:
        """Expands macros and includes and drops comments, since passes can cut only code that is written out."""
        expanded = preprocessed(self._worker_pool.unit(self.current))
        candidates = [Candidate(expanded, joined(without_preprocessing(self.current.options)))] if expanded else []
        start = self.current
        for program in [*candidates, start._replace(text=without_comments(start.text))]:
            self.current = program
            if len(program.text) > _LARGE:  # to build it whole is slow, and a part that fails shows as much
                self._run_pass(passes.BY_NAME["kernels"])
            if self.current != program or self._still_fails(program):
                if start is self._steps[0]:
                    self._whole_size = min(self._whole_size, Candidate(program.text, "").size)
                self._take(self.current)
                break
            self.current = start
        if self._parses:
            self._allow_present_issues()

    def _allow_present_issues(self) -> None:
        found = self._worker_pool.do(self._issues, self.current, True)
        self._allowed_issues = found or frozenset()

    def _shrink(self) -> None:
        order = [*self.tree_passes, *([] if self._parses else passes.ON_TEXT)]
        done: dict[str, Candidate] = {}  # what each pass last failed to shrink
        while pending := [each for each in order if done.get(each.name) != self.current]:
            if len(self.current.text) <= _LARGE and not self._needed.issuperset(words_of(self.current.options)):
                self._shrink_options()  # early, since no report is written until that is done
            for each in pending:
                before = self.current
                self._run_pass(each)
                done[each.name] = before
                if self.current.size < _RESTART_PASSES_BELOW * before.size:
                    break
            else:
                self._shrink_options()
        if not self.has_only_needed_options:  # a short source with macros may be smaller than what is left of it
            self.best = self.current

    def _shrink_options(self) -> None:
        words = words_of(self.current.options)
        singly = [[word] for word in words]
        for dropped in [words, *singly] if len(words) > 1 else singly:
            kept = words_of(self.current.options)
            if dropped[0] not in kept:
                continue
            program = self.current._replace(options=joined(word for word in kept if word not in dropped))
            if program not in self._refused and self._worker_pool.do(self._test, program, True) is Interest.INTERESTING:
                self._take(program)
            elif len(dropped) == 1:
                self._needed.update(dropped)
            self._refused.add(program)

    def _run_pass(self, pass_: passes.Pass) -> None:
        changes = self._worker_pool.on_tree(passes.proposals, self.current, pass_.name) or ()
        self._try_changes(self.current, pass_.name, changes, in_bulk=pass_.in_bulk, is_thorough=not pass_.is_coarse)

    def _try_changes(
        self, base: Candidate, name: str, proposed: Sequence[Change], *, in_bulk: bool, is_thorough: bool = True
    ) -> None:
        """Tests a pass's changes on all workers at once, and takes those that keep the failure."""
        worker_pool = self._worker_pool

        def key(change: Change) -> tuple[str, ...]:
            return name, *(base.text[max(start - _CONTEXT, 0) : end] + "\0" + new for start, end, new in change)

        def saves(change: Change) -> bool:
            old, new = (
                "".join(base.text[edit.start : edit.end] for edit in change),
                "".join(edit.new for edit in change),
            )
            return Candidate(new, "").size < Candidate(old, "").size

        changes = [each for each in proposed if saves(each) and key(each) not in self._futile]
        waiting = deque([changes] if in_bulk or len(changes) > _MANY else ([each] for each in changes))
        taken: list[Change] = []
        running: dict[Future[Interest], _RunningTest] = {}
        try:
            while waiting or running:
                while waiting and len(running) < len(worker_pool.workers):
                    chunk = [each for each in waiting.popleft() if compatible([each], taken)]
                    if not (used := compatible(chunk, taken)):
                        continue
                    program = base._replace(text=applied(base.text, (edit for each in taken + used for edit in each)))
                    if program in self._refused:
                        waiting.extendleft(reversed(_parts(chunk)))
                    else:
                        future = worker_pool.submit(self._test, program, is_thorough)
                        running[future] = _RunningTest(chunk, used, program, len(taken), time.monotonic())
                for future in list(wait(running, worker_pool.time_left, FIRST_COMPLETED).done)[:1]:
                    chunk, used, program, taken_before, started = running.pop(future)
                    if (interest := future.result()) is not Interest.INTERESTING:
                        self._refused.add(program)
                        if interest is Interest.BORING and len(chunk) == 1 and time.monotonic() - started > _SLOW:
                            self._futile.add(key(chunk[0]))
                        waiting.extendleft(reversed(_parts(chunk)))
                    elif taken_before < len(taken):  # another change got in first, so the two must be tried together
                        waiting.appendleft(chunk)
                    else:
                        taken += used
                        waiting.appendleft(chunk)
                        self._take(program)
                        if len(base.text) > _LARGE and program.size < _LEAVE_PASS_BELOW * base.size:
                            return
        finally:
            if running:
                worker_pool.abandon()
                wait(running)
