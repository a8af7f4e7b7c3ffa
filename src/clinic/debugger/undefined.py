"""Finds the operations in a log whose results are undefined."""

import operator

from clinic.launch.model import LaunchResult
from clinic.reference.judge import judge
from clinic.reference.model import Judgement, Operation
from clinic.valuelog.events import CONFORMS, Event
from clinic.valuelog.judging import Judge
from clinic.valuelog.launching import WorkItem

_ALWAYS_DEFINED = frozenset(("<", ">", "<=", ">=", "==", "!=", "&", "|", "^", "~", "!", "<<", ">>"))
_MAY_OVERFLOW = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_FLOATS_WITH_DOMAINS = ("clamp", "smoothstep", "read_imagef")


def _is_plainly_defined(event: Event) -> bool:
    name = event.site.operation
    if name in _ALWAYS_DEFINED or event.type.kind != "number":
        return True
    if (scalar := event.type.scalar).is_float:
        return name not in _FLOATS_WITH_DOMAINS
    if name not in _MAY_OVERFLOW or len(event.operands) != 2:
        return False
    return scalar.is_unsigned or all(
        isinstance(left.value, int)
        and isinstance(right.value, int)
        and scalar.least <= _MAY_OVERFLOW[name](*map(scalar.from_bits, (left.value, right.value))) <= scalar.most
        for left, right in zip(*event.operands, strict=False)
    )


class UndefinedOnly(Judge):
    """Does not check a result against the spec where the operands are plainly valid, since that takes long."""

    def judgement(self, event: Event, item: WorkItem, result: LaunchResult) -> Judgement:
        return CONFORMS if _is_plainly_defined(event) else super().judgement(event, item, result)

    def truth(self, event: Event) -> Judgement:
        return CONFORMS

    def of_operation(self, operation: Operation) -> Judgement:
        return judge(operation, self.conditions)  # remembering each would take ever more memory in a long log
