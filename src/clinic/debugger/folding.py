"""Chooses the rounds of each loop that are shown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clinic.debugger.model import Round, Step
from clinic.errors import ClinicError

_FIRST_SHOWN = 2  # rounds, besides the last
_LEAST_FOLDED = 2


class WantedRound(NamedTuple):
    number: int
    line: int | None = None  # of the loop's condition; None for any loop

    @classmethod
    def of(cls, given: str | int) -> "WantedRound":
        if not (form := re.fullmatch(r"(?:(\d+):)?0*([1-9]\d*)", str(given))):
            raise ClinicError(f"`{given}` names no round; write `17`, or `12:17` for the loop in line 12")
        return cls(int(form[2]), int(form[1]) if form[1] else None)

    def matches(self, round_: Round) -> bool:
        return round_.is_counted and round_.number == self.number and self.line in (None, round_.place.line)


class Fold(NamedTuple):
    """Rounds that are left out."""

    first: Round
    last: Round
    depth: int  # of calls


class Folder:
    """Shows a loop's first rounds and its last, those that are wanted, and each that does something new.

    That is a round with the first step of a line, or with the first undefined one.
    """

    def __init__(self, steps: Sequence[Step], wanted: Sequence[WantedRound]) -> None:
        self._steps = steps
        self._notable: set[int] = set()  # indices of steps
        seen: set[object] = set()
        found: set[WantedRound] = set()
        for index, step in enumerate(steps):
            key = step.place[:2], bool(step.remarks)
            matching = {each for each in wanted if any(map(each.matches, step.rounds))}
            if key not in seen or matching - found:
                self._notable.add(index)
            seen.add(key)
            found |= matching
        self._wanted = wanted

    def shown(self, indices: range, level: int = 0) -> Iterator[int | Fold]:
        """Takes steps that are all in the same rounds of `level` loops, and yields the indices of those to show."""
        at = indices.start
        while at < indices.stop:
            if len(self._steps[at].rounds) <= level:
                yield at
                at += 1
                continue
            rounds = self._rounds(range(at, indices.stop), level)
            yield from self._loop(rounds, level)
            at = rounds[-1][1].stop

    def _rounds(self, indices: range, level: int) -> list[tuple[Round, range]]:
        """Divides the run of a loop that the steps start with. A round starts with the steps of the loop's header."""
        rounds = [(self._steps[indices.start].rounds[level], range(indices.start, indices.start))]
        for index in indices:
            if len(running := self._steps[index].rounds) <= level:
                continue
            (last, steps), round_ = rounds[-1], running[level]
            if round_ == last:
                rounds[-1] = last, range(steps.start, index + 1)
            elif round_.run == last.run:
                rounds.append((round_, range(steps.stop, index + 1)))
            else:
                break
        return rounds

    def _loop(self, rounds: list[tuple[Round, range]], level: int) -> Iterator[int | Fold]:
        hidden: list[tuple[Round, range]] = []
        for position, (round_, steps) in enumerate(rounds):
            is_wanted = any(each.matches(round_) for each in self._wanted) or not self._notable.isdisjoint(steps)
            if not is_wanted and _FIRST_SHOWN <= position < len(rounds) - 1:
                hidden.append((round_, steps))
                continue
            if len(hidden) >= _LEAST_FOLDED:
                yield Fold(hidden[0][0], hidden[-1][0], len(self._steps[hidden[0][1][-1]].callers))
                hidden = []
            for _, each in (*hidden, (round_, steps)):
                yield from self.shown(each, level + 1)
            hidden = []
