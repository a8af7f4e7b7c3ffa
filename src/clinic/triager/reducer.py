"""Shrinks a program for as long as it stays sound and fails in the same way."""

import bisect
import os
import subprocess
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path

import clang_format

from clinic.kernel.edits import Change, applied, compatible, decoded, encoded, tokens, without_comments
from clinic.kernel.options import joined, words_of
from clinic.kernel.preprocess import preprocessed
from clinic.targets.model import Outcome
from clinic.triager import passes
from clinic.triager.lab import Lab, Lane, Program
from clinic.triager.soundness import doubts
from clinic.triager.symptom import Symptom

_STYLE = "{BasedOnStyle: LLVM, IndentWidth: 4, ColumnLimit: 100, AllowShortFunctionsOnASingleLine: Empty, "
_STYLE += "MaxEmptyLinesToKeep: 0, BreakStringLiterals: false, SortIncludes: Never}"
_LARGE = 20_000  # characters, beyond which a test is worth giving up once another has made it stale
_MANY = 24  # changes, which are tried in bulk whatever their pass
_SLOW = 0.15  # seconds for a test, beyond which a change that lost the failure is not tried again
_CONTEXT = 12
_NEARLY_ALL = 0.9
_MOST_ALIASES = 3
_PADDINGS, _MOST_DOUBTS = 4, 16  # builds to spend on another signature: for one kernel, and in all


def formatted(text: str) -> str:
    """As it is, should that change more than blanks."""
    command = Path(clang_format.__file__).parent / "data" / "bin" / "clang-format"
    with suppress(OSError, subprocess.SubprocessError):
        arguments = [os.fspath(command), f"--style={_STYLE}", "--assume-filename=kernel.cl"]
        result = decoded(
            subprocess.run(arguments, input=encoded(text), capture_output=True, check=True, timeout=60).stdout
        )
        if tokens(result) == tokens(text):
            return result.strip() + "\n"
    return text


class Reducer:
    def __init__(
        self, lab: Lab, symptom: Symptom, start: Program, *, parses: bool, on_progress: Callable[[Program], None]
    ) -> None:
        """`start` is known to show the symptom."""
        self._lab = lab
        self.symptom = symptom
        self._parses = parses
        self._on_progress = on_progress
        self._doubts: frozenset[str] = frozenset()
        self._refused: set[Program] = set()
        self._futile: set[tuple[str, ...]] = set()
        self._doubted: Counter[str | None] = Counter()
        self._whole_time = lab.compiler.settings.timeout
        # A hang is told by a shorter wait, which grows if that proves to have let a slow build pass for one.
        self.patience = max(self._whole_time / 15, min(self._whole_time, 1)) if symptom.is_hang else self._whole_time
        self._is_careful = False
        self._steps = [start]
        self._needed: set[str] = set()  # the options without which the failure was seen to go
        self._whole_size = Program(without_comments(start.text), "").size
        self._current = self.best = start
        self.confirmed: Program | None = None
        self.outcome: Outcome = symptom.outcome  # of `confirmed`, once there is one

    def resume(self, program: Program) -> None:
        """From where an earlier reduction stopped, if that still fails."""
        if self._lab.do(self._holds, program):
            self._take(program)

    def shrink(self) -> None:
        """In warm processes only."""
        self._normalise()
        self._shrink()

    @property
    def has_only_needed_options(self) -> bool:
        return self._needed.issuperset(words_of(self.best.without_options("-I").options))

    @property
    def is_nearly_whole(self) -> bool:
        """Losing comments and the branches of `#if` that are not taken does not count."""
        return self.best._replace(options="").size > _NEARLY_ALL * self._whole_size

    def run(self) -> None:
        """Raises `OutOfTime`, after which `best` is the best so far."""
        self.shrink()
        while True:
            known = self.symptom.aliases
            if not self.confirm():
                if not self._take_more_care():
                    return
                self._step_back()
            elif self.symptom.aliases == known or len(known) >= _MOST_ALIASES:
                return
            self._refused.clear()
            self._futile.clear()
            self._shrink()

    def confirm(self) -> bool:
        """Formats the best so far, and sees it fail in a fresh process."""
        candidates = dict.fromkeys((self.best._replace(text=formatted(self.best.text)), self.best))
        for program in list(candidates)[: 1 if self.symptom.is_hang else 2]:
            outcome = self._lab.do(self.symptom.afresh, program)
            self.symptom = self.symptom.also(outcome)
            if self.symptom.is_shown_by(outcome):
                self.best, self.confirmed, self.outcome = program, program, outcome
                return True
        return False

    def _take_more_care(self) -> bool:
        """Warm processes or a short wait have misled us: a crash may depend on what lies in the heap."""
        if self._is_careful:
            return False
        self.patience = min(4 * self.patience, self._whole_time)
        self._is_careful = self.patience == self._whole_time
        return True

    def _step_back(self) -> None:
        """To the last step that still holds."""
        first_bad = bisect.bisect(self._steps, False, lo=1, key=lambda step: not self._lab.do(self._holds, step))
        del self._steps[first_bad:]
        self._current, self.best = self._steps[-1], min(self._steps, key=lambda step: step.size)

    def _holds(self, lane: Lane, program: Program) -> bool:
        if self._is_careful:
            return self.symptom.is_shown_by(self.symptom.afresh(lane, program))
        outcome = self.symptom.warm(lane, program, self.patience)
        return self.symptom.is_shown_by(outcome) or self._is_alias(lane, program, outcome)

    def _is_alias(self, lane: Lane, program: Program, outcome: Outcome) -> bool:
        """Whether a crash elsewhere is the same bug: then it comes back to a known place if only blanks are added."""
        if self.symptom.also(outcome) is self.symptom:
            return False
        for _ in range(_PADDINGS):
            self._doubted[outcome.signature] += 1
            if (turn := self._doubted[outcome.signature]) > _MOST_DOUBTS:
                return False
            padded = program._replace(text=program.text + " " * (37 * turn) + "\n" * turn)
            if self.symptom.is_shown_by(lane.build(padded, self.symptom.failure.stage, self.patience)):
                self.symptom = self.symptom.also(outcome)
                return True
        return False

    def _test(self, lane: Lane, program: Program, is_thorough: bool) -> bool | None:
        """None if the front end already turns it down."""
        if self._parses:
            found = lane.on_tree(doubts, program, is_thorough)
            if found is None or not found <= self._doubts:
                return None
        return self._holds(lane, program)

    def _take(self, program: Program) -> None:
        self._current = program
        self._steps.append(program)
        if program.size <= self.best.size:
            self.best = program
            self._on_progress(program)

    def _normalise(self) -> None:
        """Macros, includes and comments go first, since the tree can be cut only where it is written out."""
        expanded = preprocessed(self._lab.unit(self._current))
        candidates = [Program(expanded, self._current.options).without_options("-[DUI]")] if expanded else []
        start = self._current
        for program in [*candidates, start._replace(text=without_comments(start.text))]:
            self._current = program
            if len(program.text) > _LARGE:  # building it whole takes long, and a cut that holds shows as much
                self._run_pass(passes.BY_NAME["kernels"])
            if self._current != program or self._lab.do(self._holds, program):
                if start is self._steps[0]:
                    self._whole_size = min(self._whole_size, Program(program.text, "").size)
                self._take(self._current)
                break
            self._current = start
        self._doubts = (self._lab.on_tree(doubts, self._current, True) or frozenset()) if self._parses else frozenset()

    def _shrink(self) -> None:
        order = passes.ON_TREE + passes.ON_TEXT * (not self._parses)
        done: dict[str, Program] = {}  # what each pass last failed to shrink
        while pending := [each for each in order if done.get(each.name) != self._current]:
            if len(self._current.text) <= _LARGE and not self._needed.issuperset(words_of(self._current.options)):
                self._shrink_options()  # early, since no report is written until that is done
            for each in pending:
                before = self._current
                self._run_pass(each)
                done[each.name] = before
                if self._current.size < 0.85 * before.size:  # larger cuts may be possible again
                    break
            else:
                self._shrink_options()
        if not self.has_only_needed_options:  # a short source with macros may be smaller than what is left of it
            self.best = self._current

    def _shrink_options(self) -> None:
        words = words_of(self._current.options)
        for dropped in [words] * (len(words) > 1) + [[word] for word in words]:
            kept = words_of(self._current.options)
            if dropped[0] not in kept:
                continue
            program = self._current._replace(options=joined(word for word in kept if word not in dropped))
            if program not in self._refused and self._lab.do(self._test, program, True):
                self._take(program)
            elif len(dropped) == 1:
                self._needed.update(dropped)
            self._refused.add(program)

    def _run_pass(self, pass_: passes.Pass) -> None:
        base, lab = self._current, self._lab

        def key(change: Change) -> tuple[str, ...]:
            return pass_.name, *(base.text[max(start - _CONTEXT, 0) : end] + "\0" + new for start, end, new in change)

        def saves(change: Change) -> bool:
            return sum(Program(base.text[start:end], "").size - Program(new, "").size for start, end, new in change) > 0

        changes = [
            each
            for each in lab.on_tree(passes.proposals, base, pass_.name) or ()
            if saves(each) and key(each) not in self._futile
        ]
        waiting = deque([changes] if pass_.in_bulk or len(changes) > _MANY else ([each] for each in changes))
        taken: list[Change] = []
        running: dict[Future[bool | None], tuple[list[Change], list[Change], Program, int, float]] = {}

        def split(chunk: list[Change]) -> None:
            step = 1 if len(chunk) <= 3 else (len(chunk) + 1) // 2
            waiting.extendleft(
                reversed([chunk[at : at + step] for at in range(0, len(chunk), step)] * (len(chunk) > 1))
            )

        try:
            while waiting or running:
                while waiting and len(running) < len(lab.lanes):
                    chunk = [each for each in waiting.popleft() if compatible([each], taken)]
                    if not (used := compatible(chunk, taken)):
                        continue
                    program = base._replace(text=applied(base.text, (edit for each in taken + used for edit in each)))
                    if program in self._refused:
                        split(chunk)
                    else:
                        future = lab.submit(self._test, program, not pass_.is_coarse)
                        running[future] = chunk, used, program, len(taken), time.monotonic()
                for future in list(wait(running, lab.time_left, FIRST_COMPLETED).done)[:1]:
                    chunk, used, program, known, started = running.pop(future)
                    if not (result := future.result()):
                        self._refused.add(program)
                        if result is not None and len(chunk) == 1 and time.monotonic() - started > _SLOW:
                            self._futile.add(key(chunk[0]))
                        split(chunk)
                    elif known < len(taken):  # another change got in first, so the two must be tried together
                        waiting.appendleft(chunk)
                    else:
                        taken += used
                        waiting.appendleft(chunk)
                        self._take(program)
                        if len(base.text) > _LARGE and program.size < 0.8 * base.size:
                            return
        finally:
            if running:
                lab.abandon()
                wait(running)
