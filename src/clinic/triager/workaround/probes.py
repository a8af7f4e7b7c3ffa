"""Shows whether a launch reaches given statements or branches. A *probe* is a `printf` that is put before one."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.syntax import JUMPS, is_expression, is_statement, is_written, span
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, reached_from
from clinic.kernel.source.edits import TextEdit, applied
from clinic.triager.workaround.guided_inputs import GuidedInput, inputs_that_reach

_MOST_PROBES = 300  # in one source; with more, a workaround is not called verified
_LABELS = (NodeKind.LABEL, NodeKind.CASE, NodeKind.DEFAULT)
_MARK = "<clinic probe {}>"


class Probe(NamedTuple):
    function: str
    inputs: dict[str, tuple[GuidedInput, ...]]  # for each kernel that calls the function, values that may lead here


class ProbedSource(NamedTuple):
    """A source with probes, which are numbered by their index."""

    text: str
    probes: list[Probe]


def probes_in(printed: bytes) -> set[int]:
    """Returns the numbers of the probes that a launch has passed, from its printed output."""
    return set(map(int, re.findall(_MARK.format(r"(\d+)").encode(), printed)))


def _is_branch(node: Node) -> bool:
    """Returns whether a node is an expression that may be skipped while its parent is evaluated."""
    parent = node.parent
    if not parent or not is_expression(node) or is_statement(node):
        return False
    if parent.kind in LOOPS:
        return True
    is_choice = parent.kind == NodeKind.CONDITIONAL or parent.operator in ("&&", "||")
    is_choice |= parent.kind == NodeKind.IMPLICIT  # with several children, it is `a ?: b` or the like
    return is_choice and node is not parent.children[0] and not parent.children[0].type.is_vector


def _location_of(function: Function, start: int, end: int) -> Node:
    """Returns the innermost statement or branch that holds a span, or the body for a span in the function's head."""
    assert function.body
    holding = [
        node
        for node in function.body.walk()
        if span(node)[0] <= start < span(node)[1] and (is_statement(node) or _is_branch(node))
    ]
    # A statement's extent may lack its semicolon.
    holding = [node for node in holding if end <= span(node)[1] or is_statement(node)]
    return max(holding, key=lambda node: node.depth, default=function.body)


def _all_locations(function: Function) -> Iterator[Node]:
    """Yields enough locations that every statement and branch has run if all of these have."""
    assert function.body
    yield function.body
    for node in function.body.walk():
        parent = node.parent
        if not parent or node.kind in _LABELS or node is function.body:
            continue
        if parent.kind == NodeKind.COMPOUND:
            earlier = parent.children[: parent.children.index(node)][-1:]
            if any(each.kind in JUMPS for statement in earlier for each in statement.walk()):
                yield node
        elif _is_branch(node) or (is_statement(node) and parent.kind != NodeKind.SWITCH):
            yield node


def _edits(syntax: Syntax, location: Node, number: int, condition: str) -> list[TextEdit]:
    """Returns the edits that insert one probe. They add no line, so `__LINE__` keeps its values."""
    call, (start, end) = f'printf("{_MARK.format(number)}\\n")', span(location)
    if condition:
        call = f"({condition} ? {call} : 0)"
    if _is_branch(location):
        return [TextEdit(start, start, f"({call}, "), TextEdit(end, end, ")")]
    if location.kind == NodeKind.COMPOUND:
        return [TextEdit(start + 1, start + 1, f" {call};")]
    if location.kind == NodeKind.ATTRIBUTED:  # nothing may stand between a pragma and its loop, so the pragma goes
        loop = span(location.children[-1])[0]
        return [TextEdit(start, loop, f"if ({call}, 0); else " + "\n" * syntax.text.count("\n", start, loop))]
    if location.parent and location.parent.kind == NodeKind.COMPOUND:
        return [TextEdit(start, start, f"{call}; ")]
    return [TextEdit(start, start, f"if ({call}, 0); else ")]


def probed(tree: Tree, spans: Sequence[tuple[int, int]] | None, condition: str = "") -> ProbedSource | None:
    """Adds a probe for each span, or without spans for every branch. Returns None if some location can have none.

    Program-scope declarations, and helpers that no kernel calls, are never run and get none. With a `condition`, only
    the work-items that meet it print.
    """
    if tree.has_errors:
        return None
    syntax, called = Syntax(tree), reached_from(tree.kernels)
    if spans is None and not set(called) <= set(syntax.functions):
        return None
    locations: dict[Node, Function] = {}
    for function in (each for each in syntax.functions if each in called):
        first, last = span(function.node)
        own = [(start, end) for start, end in spans or () if first <= start < last or start < first < end]
        found = _all_locations(function) if spans is None else (_location_of(function, *each) for each in own)
        locations |= dict.fromkeys(found, function)
    if len(locations) > _MOST_PROBES or not all(map(is_written, locations)):
        return None
    outermost_first = sorted(locations, key=lambda location: location.depth)
    edits = [
        edit for number, location in enumerate(outermost_first) for edit in _edits(syntax, location, number, condition)
    ]
    probes = [
        Probe(locations[location].name, inputs_that_reach(tree, locations[location], location))
        for location in outermost_first
    ]
    return ProbedSource(applied(syntax.text, edits), probes)
