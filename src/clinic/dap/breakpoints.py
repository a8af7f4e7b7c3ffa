"""Breakpoints: their conditions, hit counts and messages."""

import re
from dataclasses import dataclass

from clinic.dap import arithmetic
from clinic.dap.arguments import SourceBreakpoint
from clinic.dap.evaluation import Evaluator
from clinic.dap.state import FrameState
from clinic.dap.stops import Line
from clinic.dap.syntax import ExpressionError, Node, parse

_HIT_CONDITION = re.compile(r"\s*(==?|>=?|<=?|%|)\s*([1-9]\d{0,17}|0)\s*")
_FIELD = re.compile(r"\{([^{}]+)\}")


@dataclass(eq=False)
class Breakpoint:
    id: int
    requested: int  # the line that the user chose
    line: Line | None = None  # where it stops; None if it is not verified
    condition: Node | None = None
    hit_condition: tuple[str, int] | None = None
    message: str = ""  # to print instead of stopping
    fault: str = ""  # why it can never be verified

    def is_met(self, frame: FrameState) -> bool:
        """Raises `ExpressionError` if the condition has no value."""
        return not self.condition or Evaluator(frame).is_true(self.condition)

    def counts(self, hit: int) -> bool:
        """Takes the number of a hit, from 1."""
        if not self.hit_condition:
            return True
        relation, count = self.hit_condition
        if relation == "%":
            return hit % count == 0
        return arithmetic.binary(relation, *(arithmetic.number(x, arithmetic.LONG) for x in (hit, count))).is_true

    def formatted(self, frame: FrameState) -> str:
        def filled(field: re.Match[str]) -> str:
            try:
                return Evaluator(frame).value(parse(field[1])).text
            except ExpressionError as error:
                return f"<{error}>"

        return _FIELD.sub(filled, self.message)


def new_breakpoint(id: int, line: int, asked: SourceBreakpoint) -> Breakpoint:
    made = Breakpoint(id, line, message=asked.log_message or "")
    try:
        made.condition = parse(asked.condition) if asked.condition and asked.condition.strip() else None
    except ExpressionError as error:
        made.fault = f"bad condition: {error}"
    if asked.hit_condition and asked.hit_condition.strip():
        if (found := _HIT_CONDITION.fullmatch(asked.hit_condition)) and found.groups() != ("%", "0"):
            made.hit_condition = "==" if found[1] in ("", "=") else found[1], int(found[2])
        else:
            made.fault = f"bad hit count `{asked.hit_condition}`: write it like `5`, `>= 5` or `% 5`"
    return made
