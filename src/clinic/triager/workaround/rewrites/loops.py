"""Rewrites that give a loop another shape, or tell the optimiser what to do with it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.syntax import is_written, span
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, loop_parts
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import Change, TextEdit, applied
from clinic.triager.workaround.rewrites.base import CHEAP, FREE, RewriteSite, for_wrong_results
from clinic.triager.workaround.rewrites.layout import code_pieces

_LONGEST_UNROLLED = 8000  # characters in all the copies of a body


class LoopHead(NamedTuple):
    start: Node | None
    condition: Node | None
    step: Node | None


def loop_head(syntax: Syntax, loop: Node) -> LoopHead | None:
    """Takes a loop's head apart by its semicolons. `loop_parts` tells the parts by their form, which may mislead."""
    *parts, body = loop.children
    keyword = {NodeKind.FOR: "for", NodeKind.WHILE: "while", NodeKind.DO: "do"}[loop.kind]
    if not re.compile(rf"{keyword}\b").match(syntax.text, span(loop)[0]) or not all(map(is_written, loop.children)):
        return None
    if loop.kind != NodeKind.FOR:
        return LoopHead(None, loop_parts(loop).condition, None)
    head = code_pieces(syntax.text[: span(body)[0]], span(loop)[0])
    semicolons = [piece.start() for piece in head if piece[0] == ";"]
    by_place = {sum(at < span(part)[0] for at in semicolons): part for part in parts}
    return LoopHead(*map(by_place.get, range(3))) if len(semicolons) == 2 and len(by_place) == len(parts) else None


def _loops(syntax: Syntax) -> Iterator[tuple[Function, Node, LoopHead]]:
    """Yields the loops that may run more than once, unlike the `do … while (0)` of a macro."""
    for function, loop in syntax.nodes(*LOOPS):
        head = loop_head(syntax, loop)
        if head and not (head.condition and head.condition.constant == 0):
            yield function, loop, head


def _site(description: str, function: Function, head: LoopHead, change: Change) -> RewriteSite:
    condition = head.condition and shown(head.condition, "")
    said = description.format(f"the loop on {condition}" if condition else "a loop")
    return RewriteSite(
        said, change, function.name, "".join(";".join(each.source if each else "" for each in head).split())
    )


def _innermost(node: Node, kinds: tuple[int, ...]) -> Node | None:
    return next((each for each in node.ancestors() if each.kind in kinds), None)


def _has_way_in(loop: Node) -> bool:
    """Whether a jump may enter the loop's body, or the body has a label, which cannot be copied."""
    inside = set(loop.walk())
    cases = (each for each in inside if each.kind in (NodeKind.CASE, NodeKind.DEFAULT))
    has_label = any(each.kind == NodeKind.LABEL for each in inside)
    return has_label or any(_innermost(each, (NodeKind.SWITCH,)) not in inside for each in cases)


def _unrolled(syntax: Syntax, times: int) -> Iterator[RewriteSite]:
    """Each copy of the body is followed by the step and the test, so the number of iterations may be anything."""
    for function, loop, head in _loops(syntax):
        body = loop_parts(loop).body
        start, end = syntax.whole(body)
        inside = list(loop.walk())
        is_shared = any(each.kind == NodeKind.VARIABLE and each.type.space != "private" for each in inside)
        continues = [each for each in inside if each.kind == NodeKind.CONTINUE and _innermost(each, LOOPS) is loop]
        if is_shared or _has_way_in(loop) or not all(map(is_written, continues)):
            continue
        if times * (end - start) > _LONGEST_UNROLLED:
            continue
        copies = []
        for _ in range(times - 1):
            label = syntax.fresh("next") if continues else ""
            jumps = (TextEdit(*span(each), f"goto {label}") for each in continues)
            copies.append(applied(syntax.text[start:end], jumps, start) + (f" {label}:;" if label else ""))
            copies += [f"{head.step.source};"] if head.step else []
            copies += [f"if (!({head.condition.source})) break;"] if head.condition else []
        change = TextEdit(start, start + 1, f"{{ {' '.join(copies)} {syntax.text[start]}"), TextEdit(end, end, " }")
        yield _site(f"write the body of {{}} {times} times in a row", function, head, change)


@for_wrong_results(FREE, is_proved=True)
def unroll_twice(syntax: Syntax) -> Iterator[RewriteSite]:
    """`for (…; c; step) body` becomes `for (…; c; step) { body step; if (!c) break; body }`."""
    return _unrolled(syntax, 2)


@for_wrong_results(CHEAP, is_proved=True)
def unroll_four_times(syntax: Syntax) -> Iterator[RewriteSite]:
    """Does as `unroll_twice`, with four copies."""
    return _unrolled(syntax, 4)


@for_wrong_results(CHEAP, is_proved=True)
def unroll_32_times(syntax: Syntax) -> Iterator[RewriteSite]:
    """Does as `unroll_twice`, with 32 copies of a short body. Some drivers end every loop after a fixed count."""
    return _unrolled(syntax, 32)


@for_wrong_results(FREE, is_proved=True)
def rotate_loop(syntax: Syntax) -> Iterator[RewriteSite]:
    """`for (start; c; step) body` becomes `{ start; if (c) do body while (step, c); }`."""
    for function, loop, head in _loops(syntax):
        has_pragma = loop.parent and loop.parent.kind == NodeKind.ATTRIBUTED
        if loop.kind == NodeKind.DO or not head.condition or has_pragma:
            continue
        start, end = syntax.whole(loop.children[-1])
        first = f"{head.start.source.removesuffix(';')}; " if head.start else ""
        again = f"{head.step.source}, {head.condition.source}" if head.step else head.condition.source
        change = (  # it takes in the last character, so that of two loops that end together only one is changed
            TextEdit(span(loop)[0], start, f"{{ {first}if ({head.condition.source}) do "),
            TextEdit(end - 1, end, f"{syntax.text[end - 1]} while ({again}); }}"),
        )
        yield _site("move the test of {} to its end", function, head, change)


def _hinted(syntax: Syntax, pragma: str, description: str) -> Iterator[RewriteSite]:
    """A pragma that the loop already has is replaced."""
    for function, loop, head in _loops(syntax):
        start = end = span(loop)[0]
        if loop.parent and loop.parent.kind == NodeKind.ATTRIBUTED:
            own = re.search(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+((?:no)?unroll\b.*)\s*\Z", syntax.text[:end])
            if not own or own[1].strip() == pragma:
                continue
            start = own.start()
        hint = f'_Pragma("{pragma}") '
        yield _site(description, function, head, (TextEdit(start, end, hint),))


@for_wrong_results(CHEAP, is_proved=True)
def forbid_unrolling(syntax: Syntax) -> Iterator[RewriteSite]:
    """A loop gets `#pragma unroll 1`."""
    return _hinted(syntax, "unroll 1", "tell the compiler not to unroll {}")


@for_wrong_results(CHEAP, is_proved=True)
def ask_for_unrolling(syntax: Syntax) -> Iterator[RewriteSite]:
    """A loop gets `#pragma unroll`."""
    return _hinted(syntax, "unroll", "tell the compiler to unroll {}")


@for_wrong_results(CHEAP, is_proved=True)
def forbid_vectorising(syntax: Syntax) -> Iterator[RewriteSite]:
    """A loop gets clang's pragma against vectorisation, which other compilers ignore."""
    return _hinted(syntax, "clang loop vectorize(disable) interleave(disable)", "tell the compiler not to vectorise {}")
