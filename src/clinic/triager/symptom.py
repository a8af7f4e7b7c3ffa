"""A failure, as fresh processes show it, and how to know it again."""

import math
from collections import Counter
from typing import NamedTuple

from clinic.findings.model import Failure
from clinic.targets.model import Outcome
from clinic.triager.lab import Lab, Lane, Program

_STEADY, _THOROUGH = 3, 12  # runs
_MOST_TRIES = 8
_LONG = 4.0  # seconds


class Symptom(NamedTuple):
    outcome: Outcome
    failure: Failure
    seen: int  # in so many
    runs: int
    is_shifting: bool = False  # it crashes at one stage, but each time elsewhere, as after a corrupted heap
    aliases: frozenset[str] = frozenset()  # signatures that a kernel with this one has had in another process

    @property
    def is_hang(self) -> bool:
        return self.outcome.status == "hang"

    @property
    def tries(self) -> int:
        """That show the failure 19 times in 20."""
        missed = 1 - self.seen / self.runs
        return min(math.ceil(math.log(0.05) / math.log(missed)), _MOST_TRIES) if missed else 1

    def is_shown_by(self, outcome: Outcome) -> bool:
        if self.is_shifting and outcome.failure:
            return (outcome.status, outcome.failure.stage) == (self.outcome.status, self.failure.stage)
        return outcome.signature in (self.failure.signature, *self.aliases)

    def warm(self, lane: Lane, program: Program, timeout: float | None = None) -> Outcome:
        for _ in range(self.tries):
            if self.is_shown_by(outcome := lane.build(program, self.failure.stage, timeout)):
                break
        return outcome

    def holds(self, lane: Lane, program: Program, timeout: float | None = None) -> bool:
        return self.is_shown_by(self.warm(lane, program, timeout))

    def afresh(self, lane: Lane, program: Program) -> Outcome:
        """In a fresh process, with the whole time limit."""
        for _ in range(self.tries):
            if self.is_shown_by(outcome := lane.build_afresh(program, self.failure.stage)):
                break
        return outcome

    def also(self, outcome: Outcome) -> "Symptom":
        """For the outcome of a kernel that has shown this symptom. Where a stray pointer leads depends on the heap."""
        is_alike = (
            outcome.failure
            and outcome.status == self.outcome.status == "crash"
            and outcome.failure.stage == self.failure.stage
        )
        return self._replace(aliases=self.aliases | {outcome.signature or ""}) if is_alike else self


def observed(lab: Lab, program: Program, stage: str, first: Outcome) -> Symptom | None:
    """Builds in fresh processes: a few times if they agree on a failure, and otherwise enough to measure how often.

    A failure that takes long is not waited for again here, since its reduced kernel will be.
    """
    outcomes = [first]
    for runs in (
        (_STEADY, _THOROUGH) if not (first.failure and first.seconds > _LONG) and first.status != "hang" else ()
    ):
        outcomes += lab.each(Lane.build_afresh, [program] * (runs - len(outcomes)), stage)
        if first.failure and all(each.signature == first.signature for each in outcomes):
            break
    failed = [(each, each.failure) for each in outcomes if each.failure]
    if not failed:
        return None
    signature, seen = Counter(failure.signature for _, failure in failed).most_common(1)[0]
    outcome, failure = next(pair for pair in failed if pair[1].signature == signature)
    symptom = Symptom(outcome, failure, seen, len(outcomes), outcome.status == "crash" and 2 * seen < len(failed))
    return symptom._replace(seen=sum(map(symptom.is_shown_by, outcomes)))
