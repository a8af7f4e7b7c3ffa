"""Follows a work-item's calls, loops and branches through the events of its log."""

from dataclasses import dataclass, field
from typing import NamedTuple

from clinic.debugger.model import Call, Round
from clinic.debugger.places import Places
from clinic.valuelog.sites import Site, SiteTable


class _Block(NamedTuple):
    """A round of a loop, an arm of a branch or a function's body, which the work-item is in."""

    start: int
    end: int
    step: int | None  # the serial of the step that entered it
    loop: int | None = None
    rounds: tuple[Round, ...] = ()  # all that are running


@dataclass
class _Activation:
    function: int
    callers: tuple[Call, ...]
    blocks: list[_Block]  # the first is the body
    has_returned: bool = False
    is_between_rounds: bool = False  # it is in the header of its innermost loop
    declared: list[int] = field(default_factory=list)  # the variables whose initialisers have no step yet


class Flow:
    def __init__(self, table: SiteTable, places: Places) -> None:
        self._table = table
        self._places = places
        self._stack = [_Activation(0, (), [_Block(0, 0, None)])]
        self._runs = 0
        self._uncounted: set[int] = set()  # the loops that may have been running at the end of a gap

    @property
    def top(self) -> _Activation:
        return self._stack[-1]

    @property
    def rounds(self) -> tuple[Round, ...]:
        rounds = self.top.blocks[-1].rounds
        return rounds[:-1] if self.top.is_between_rounds else rounds

    @property
    def guard(self) -> int | None:
        return self.top.blocks[-1].step

    @property
    def outer_guard(self) -> int | None:
        """The same for the step that starts the innermost block."""
        return self.top.blocks[-2].step

    def skip(self) -> None:
        """For a gap in the log."""
        self._stack = [_Activation(0, (), [_Block(0, 0, None)])]
        self._uncounted = set(range(len(self._table.loops)))

    def move_to(self, site: Site) -> None:
        """Leaves the functions and the blocks that a site is not in."""
        if self.top.function != site.function:
            self._return_to(site.function)
        blocks, loops = self.top.blocks, self._table.loops
        while len(blocks) > 1 and not blocks[-1].start <= site.start < blocks[-1].end:
            blocks.pop()
        if self._uncounted and (inside := self._loops_of(site.function)):
            self._uncounted -= {each for each in inside if not loops[each].start <= site.start < loops[each].end}
            running = {each.loop for each in blocks}
            for loop in sorted(inside & self._uncounted - running):
                self.start_round(loop, None)
        innermost = blocks[-1].loop
        self.top.is_between_rounds = innermost is not None and site.start not in range(*loops[innermost].body)

    def _loops_of(self, function: int) -> set[int]:
        ends = [each.end for each in self._table.functions]
        start = max((each for each in ends if each < ends[function]), default=0)
        return {each for each in self._uncounted if start <= self._table.loops[each].start < ends[function]}

    def _return_to(self, function: int) -> None:
        while len(self._stack) > 1 and self.top.function != function:
            self._stack.pop()
        if self.top.function == function:
            return
        # After a gap, the callers are known only as far as a function is called from one place.
        calls = [each for each in self._table.sites if each.kind == "call" and each.target == function]
        if len(calls) == 1:
            self.move_to(calls[0])
        self.call(function, calls[0] if len(calls) == 1 else None, None)

    def call(self, function: int, site: Site | None, step: int | None) -> None:
        callers = self.top.callers
        if site:
            name = self._table.functions[site.function].name
            callers += (Call(name, self._places.at(site.start, site.end), site.start),)
        if step is not None:
            self._uncounted -= self._loops_of(function)
        self._stack.append(_Activation(function, callers, [_Block(0, 0, step, None, self.rounds)]))

    def enter_arm(self, extent: tuple[int, int], step: int) -> None:
        self.top.blocks.append(_Block(*extent, step, None, self.rounds))

    def start_round(self, loop: int, step: int | None) -> None:
        described, ended = self._table.loops[loop], self._leave(loop)
        if ended:
            round_ = ended._replace(number=ended.number + 1)
        else:
            self._runs += 1
            round_ = Round(self._runs, 1, self._places.at(*described.header), loop not in self._uncounted)
        self.top.blocks.append(_Block(described.start, described.end, step, loop, (*self.rounds, round_)))

    def end_loop(self, loop: int) -> None:
        self._leave(loop)
        self._uncounted.discard(loop)

    def _leave(self, loop: int) -> Round | None:
        blocks, self.top.is_between_rounds = self.top.blocks, False
        if (index := next((at for at, each in enumerate(blocks) if each.loop == loop), None)) is None:
            return None
        ended = blocks[index].rounds[-1]
        del blocks[index:]
        return ended
