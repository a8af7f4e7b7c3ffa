"""The text that a driver is given for a workaround. Triage works on a source with its includes in place, in which
`__LINE__` and `__FILE__` have other values than in the program's own."""

import bisect
import re
from typing import NamedTuple

from clinic.kernel.edits import Edit, applied, between, decoded, encoded
from clinic.kernel.model import Span
from clinic.kernel.reporting import Locator
from clinic.kernel.sources import Source
from clinic.kernel.stitching import Stitched
from clinic.triager.case import Case
from clinic.triager.rewrites.layout import PIECE

_BRANCH_END = re.compile(r"\s*#\s*(?:el|endif)")
_OWN_NUMBERING = re.compile(r"(?m)^[ \t]*#[ \t]*(?:line\b|\d)")


class HealedSource(NamedTuple):
    text: bytes
    locate: Locator  # from a place in it to the user's files


class Unfaithful(Exception):
    """No text would have the original's meaning. The message says why."""


def _in_main_file(stitched: Stitched, edits: list[Edit]) -> list[Edit] | None:
    """The same edits, for the source with its `#include` lines. None if one is in a header."""
    moved = []
    for start, end, new in edits:
        piece = stitched.piece_at(start)
        is_in_one_piece = stitched.piece_at(max(start, end - 1)) is piece
        if not piece.source or piece.source.file is not stitched.file or not is_in_one_piece:
            return None
        shift = piece.offset - piece.start
        moved.append(Edit(start + shift, end + shift, new))
    return moved


def _line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", text))]


def _numbered(stitched: Stitched, changed: str) -> str:
    """With a `#line` wherever a file starts or goes on, and after each branch of an `#if`, which may have hidden one.

    A workaround has the same lines as the source that it was made from.
    """
    text = decoded(stitched.text)
    old_starts, new_starts = _line_starts(text), _line_starts(changed)
    branch_ends = (piece.end() for piece in PIECE.finditer(text) if _BRANCH_END.match(piece[0]))
    lines = {bisect.bisect_left(old_starts, at) for at in (*(piece.start for piece in stitched.pieces), *branch_ends)}
    directives = []
    for line in (each for each in lines if each < len(old_starts)):
        if found := stitched.locate(Span(None, old_starts[line], old_starts[line])):
            source, offset = found
            number = source.text.count(b"\n", 0, offset) + 1
            directives.append(Edit(new_starts[line], new_starts[line], f"#line {number}\n"))
    return applied(changed, directives)


def _locator(old: str, new: str, locate_in_old: Locator) -> Locator:
    """New code is located at the code that it replaces."""
    edits = between(new, old)

    def locate(span: Span) -> tuple[Source, int] | None:
        at = next((edit.start for edit in edits if edit.start <= span.start < edit.end), span.start)
        at += sum(len(edit.new) - (edit.end - edit.start) for edit in edits if edit.end <= at)
        return locate_in_old(Span(None, at, at + 1))

    return locate


def healed_source(case: Case, changed: str, locate_in_own: Locator) -> HealedSource:
    """`locate_in_own` is for places in the source as the program gave it. Raises `Unfaithful`."""
    stitched, whole = case.stitched, case.program.text
    if (edits := _in_main_file(stitched, between(whole, changed))) is not None:
        own = decoded(stitched.file.content)
        text = applied(own, edits)
        return HealedSource(encoded(text), _locator(own, text, locate_in_own))
    with_options = f"{whole} {case.options}"
    if found := re.search(r"\b__(FILE|FILE_NAME|INCLUDE_LEVEL)__\b", with_options):
        raise Unfaithful(f"it changes a header, and putting that in place would change `{found[0]}`")
    if "__LINE__" in with_options:
        if _OWN_NUMBERING.search(whole):
            raise Unfaithful("it changes a header, and putting that in place would undo the source's own `#line`")
        changed = _numbered(stitched, changed)
    return HealedSource(encoded(changed), _locator(whole, changed, case.locate or stitched.locate))
