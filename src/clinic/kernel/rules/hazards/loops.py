"""The hazards of long loops, and of sums in loops."""

import math
from collections.abc import Iterator

from clinic.kernel.analysis.uniformity import scope_of
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts
from clinic.kernel.rules.hazards.flow import UNROLLED, is_inside, iterations_of, loops_around, root_of
from clinic.kernel.rules.hazards.table import common, hazard

_MOST_ITERATIONS = 65535  # llvmpipe's limit, for all the loops of one work-item together


def _sure_iterations(function: Function, loop: Node) -> int:
    """A loop with a bound that is not known, or that can be left early, counts as running once."""
    is_left = any(scope_of(each) is loop for each in function.index[NodeKind.BREAK]) or any(
        is_inside(each, loop) for kind in (NodeKind.RETURN, NodeKind.GOTO) for each in function.index[kind]
    )
    count = None if is_left else iterations_of(loop)
    return 1 if count is None else count


def _iterations(function: Function, known: dict[Function, dict[Node, int]]) -> dict[Node, int]:
    """Returns the iterations of each loop in one call of a function, with the loops of its helpers."""
    if function in known:
        return known[function]
    found = known[function] = {}
    counts = {loop: _sure_iterations(function, loop) for kind in LOOPS for loop in function.index[kind]}
    parts = [(loop, {loop: count}) for loop, count in counts.items() if count > UNROLLED]
    parts += ((call, _iterations(each, known)) for call, each in function.calls.items() if isinstance(each, Function))
    for node, inner in parts:
        for loop, count in list(inner.items()):
            found[loop] = found.get(loop, 0) + count * math.prod(counts[each] for each in loops_around(node))
    return found


@hazard
def long_loop(tree: Tree) -> Iterator[Node]:
    known: dict[Function, dict[Node, int]] = {}
    for kernel in tree.kernels:
        counts = _iterations(kernel, known)
        if sum(counts.values()) > _MOST_ITERATIONS:
            yield from filter(None, [loop_parts(max(counts, key=counts.__getitem__)).condition])


@common("long-loop")
def _loop_conditions(tree: Tree) -> Iterator[Node]:
    return filter(None, (loop_parts(loop).condition for kind in LOOPS for _, loop in tree.all(kind)))


@common("reordered-sum")
def _sums(tree: Tree) -> Iterator[Node]:
    for function in tree.functions:
        for change in function.changes:
            if not change.type.scalar.is_float or not loops_around(change):
                continue
            if change.operator in ("+=", "-="):
                yield change
            value = change.children[-1].bare
            if (
                change.operator == "="
                and value.operator in ("+", "-")
                and root_of(change) in map(root_of, value.children)
            ):
                yield value
