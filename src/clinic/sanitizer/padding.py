"""Keeps PoCL from sending a whole group the way of its first work-item.

PoCL does that at a branch whose arms lead to different barriers, and two of its passes can make such a branch out of
one at which work-items may part:

- From each barrier that can be skipped it walks back through the basic blocks, and adds a barrier where that code
  starts. It stops early behind a block that holds only a barrier and a branch, and so adds its barrier to one arm.
- Where code behind a barrier meets code that has not passed it, it copies the rest of the kernel for each edge that
  leads there. If the optimizer has merged two joins, the arms of a branch get a copy each.

Whether that happens depends on the shape of the optimized code, which the checks change. So a store that the optimizer
cannot remove follows wherever a barrier may stand, and precedes each way out of a block with a barrier.
"""

from collections.abc import Iterator

from clinic.kernel.edits import Edit
from clinic.kernel.syntax import JUMPS, is_expression, span
from clinic.kernel.tree import Function, K, Node
from clinic.kernel.uniformity import scope_of
from clinic.sanitizer.votes import barrier_calls, start_of
from clinic.sanitizer.writer import Writer

_LABELS = (K.CASE, K.DEFAULT, K.LABEL)


def _without_labels(statement: Node) -> Node:
    return _without_labels(statement.children[-1]) if statement.kind in _LABELS else statement


def _positions(function: Function, source: str) -> Iterator[int]:
    holding = {above for call in barrier_calls(function) for above in (call, *call.ancestors())}
    jumps = {jump for kind in JUMPS for jump in function.index[kind] if (scope_of(jump) or function.body) in holding}
    jumping = {above for jump in jumps for above in jump.ancestors()}
    for block in function.index[K.COMPOUND]:
        if any(map(is_expression, block.ancestors())):  # an expression is rewritten whole
            continue
        yield from (span(statement)[0] for statement in block.children[1:] if statement in jumps)
        if block not in holding:
            continue
        for before, statement in zip([None, *block.children], block.children, strict=False):
            if statement.kind in _LABELS:
                yield from (span(statement)[0], start_of(_without_labels(statement), source))
            elif before is None or before in holding or before in jumping:
                yield start_of(statement, source)
        yield span(block)[1] - len("}")


def padding(writer: Writer) -> Iterator[Edit]:
    """`builtins.py` pads the barriers themselves."""
    for function in writer.functions:
        for position in set(_positions(function, writer.source)):
            yield Edit(position, position, " clinic_pad\n")
