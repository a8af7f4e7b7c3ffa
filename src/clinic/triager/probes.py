"""Shows whether a run reaches given places: a probe is a `printf` that is put in front of a place."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clinic.kernel.edits import Edit, applied
from clinic.kernel.syntax import JUMPS, LOOPS, Syntax, is_expression, is_statement, is_written, span
from clinic.kernel.tree import Function, K, Node, Tree, reached_from
from clinic.triager.guided_inputs import Input, inputs_that_reach

_MOST_PROBES = 300
_LABELS = (K.LABEL, K.CASE, K.DEFAULT)
_MARK = "<clinic probe {}>"


class Probe(NamedTuple):
    function: str
    inputs: dict[str, tuple[Input, ...]]  # for each kernel that calls the function, values that may lead here


class Probed(NamedTuple):
    text: str
    probes: list[Probe]


def probes_in(printed: bytes) -> set[int]:
    """The numbers of the probes that a run has passed."""
    return set(map(int, re.findall(_MARK.format(r"(\d+)").encode(), printed)))


def _is_branch(node: Node) -> bool:
    """Whether it is an expression that may be skipped while what holds it is evaluated."""
    parent = node.parent
    if not parent or not is_expression(node) or is_statement(node):
        return False
    if parent.kind in LOOPS:
        return True
    is_choice = parent.kind == K.CONDITIONAL or parent.operator in ("&&", "||")
    is_choice |= parent.kind == K.IMPLICIT  # with several children, it is `a ?: b` or the like
    return is_choice and node is not parent.children[0] and not parent.children[0].type.is_vector


def _place_of(function: Function, start: int, end: int) -> Node:
    """The innermost statement or branch that holds a span. For a span in the function's head, its body."""
    assert function.body
    holding = [
        node
        for node in function.body.walk()
        if span(node)[0] <= start < span(node)[1] and (is_statement(node) or _is_branch(node))
    ]
    # A statement's extent may lack its semicolon.
    holding = [node for node in holding if end <= span(node)[1] or is_statement(node)]
    return max(holding, key=lambda node: node.depth, default=function.body)


def _all_places(function: Function) -> Iterator[Node]:
    """Enough of them that every statement and branch has run if all of them have."""
    assert function.body
    yield function.body
    for node in function.body.walk():
        parent = node.parent
        if not parent or node.kind in _LABELS or node is function.body:
            continue
        if parent.kind == K.COMPOUND:
            earlier = parent.children[: parent.children.index(node)][-1:]
            if any(each.kind in JUMPS for statement in earlier for each in statement.walk()):
                yield node
        elif _is_branch(node) or (is_statement(node) and parent.kind != K.SWITCH):
            yield node


def _edits(syntax: Syntax, place: Node, number: int) -> list[Edit]:
    """They add no line."""
    call, (start, end) = f'printf("{_MARK.format(number)}\\n")', span(place)
    if _is_branch(place):
        return [Edit(start, start, f"({call}, "), Edit(end, end, ")")]
    if place.kind == K.COMPOUND:
        return [Edit(start + 1, start + 1, f" {call};")]
    if place.kind == K.ATTRIBUTED:  # nothing may stand between a pragma and its loop, so the pragma goes
        loop = span(place.children[-1])[0]
        return [Edit(start, loop, f"if ({call}, 0); else " + "\n" * syntax.text.count("\n", start, loop))]
    if place.parent and place.parent.kind == K.COMPOUND:
        return [Edit(start, start, f"{call}; ")]
    return [Edit(start, start, f"if ({call}, 0); else ")]


def probed(tree: Tree, spans: Sequence[tuple[int, int]] | None) -> Probed | None:
    """With a probe for each span, or without spans for every branch. None if a place can have no probe.

    Program-scope declarations, and helpers that no kernel calls, are never run and get none.
    """
    if tree.has_errors:
        return None
    syntax, called = Syntax(tree), reached_from(tree.kernels)
    if spans is None and not set(called) <= set(syntax.functions):
        return None
    places: dict[Node, Function] = {}
    for function in (each for each in syntax.functions if each in called):
        first, last = span(function.node)
        own = [(start, end) for start, end in spans or () if first <= start < last or start < first < end]
        found = _all_places(function) if spans is None else (_place_of(function, *each) for each in own)
        places |= dict.fromkeys(found, function)
    if len(places) > _MOST_PROBES or not all(map(is_written, places)):
        return None
    outermost_first = sorted(places, key=lambda place: place.depth)
    edits = [edit for number, place in enumerate(outermost_first) for edit in _edits(syntax, place, number)]
    probes = [Probe(places[place].name, inputs_that_reach(tree, places[place], place)) for place in outermost_first]
    return Probed(applied(syntax.text, edits), probes)
