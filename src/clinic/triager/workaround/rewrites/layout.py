"""Fits a change into a source's text, so that every line keeps its number and every macro its meaning.

A rewrite works on the tree, which shows neither directives nor lines. Each of its changes passes through here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from clinic.kernel.source.edits import COMMENT, STRING, Change, TextEdit, without_comments

_DIRECTIVE = r"(?<![^\r\n])[ \t]*#(?:\\\r?\n|/\*(?s:.*?)\*/|[^\r\n])*"
PIECE = re.compile(rf"{_DIRECTIVE}|{COMMENT}|{STRING}|\w+|\S")
_MACRO_DIRECTIVE = re.compile(r"\s*#\s*(?:define|undef)\s+(\w+)(.*)", re.DOTALL)
_UNROLL = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+((?:no)?unroll\b[^\r\n\"]*)")
_LINE_END = re.compile(r"\r\n|\r|\n")
_SPLICE = re.compile(r"\\\r?\n")
# The values of these depend on the function, the file or the order in which they are written.
_UNMOVABLE = frozenset(("__COUNTER__", "__FILE__", "__FILE_NAME__", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"))


def code_pieces(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The words, literals and punctuation that are in no directive and no comment."""
    return (each for each in PIECE.finditer(text, start) if not re.match(r"\s*#|/[/*]", each[0]))


def line_ends(text: str) -> str:
    return "".join(_LINE_END.findall(text))


def _without_directives(text: str) -> str | None:
    """Drops comments, and turns `#pragma unroll` into `_Pragma`. Returns None if there is any other directive."""
    text = _UNROLL.sub(lambda found: f'_Pragma("{found[1].strip()}")', without_comments(_SPLICE.sub("", text)))
    return None if re.search(r"(?<![^\r\n])[ \t]*#", text) else text


class SourceLayout:
    """Knows where a source has directives and macros."""

    def __init__(self, text: str, opaque_macros: frozenset[str], ambiguous_names: frozenset[str]) -> None:
        """No change may write one of these macros or names."""
        self._text = text
        self._unmovable = _UNMOVABLE | opaque_macros | ambiguous_names
        self._directives: dict[str, list[int]] = defaultdict(list)  # where each macro is defined or undefined
        self._macro_words: dict[str, set[str]] = defaultdict(set)
        for piece in PIECE.finditer(text):
            if found := _MACRO_DIRECTIVE.match(piece[0]):
                self._directives[found[1]].append(piece.start())
                self._macro_words[found[1]].update(re.findall(r"\w+", found[2]))
        pieces = list(code_pieces(text))
        self._positions: dict[str, list[int]] = defaultdict(list)
        for piece in pieces:
            self._positions[piece[0]].append(piece.start())
        self._opaque_uses = [(start, end) for _, start, end in macro_uses(pieces, opaque_macros)]

    def fitted(self, change: Change) -> Change | None:
        """Returns the change with each new text on one line, followed by the line ends that it replaces.

        Returns None if the change would disturb a directive or a macro.
        """
        edits = []
        for start, end, new in change:
            old, code = self._text[start:end], _without_directives(new)
            if code is None or _without_directives(old) is None or self._touches_opaque_macro(start, end):
                return None
            if not all(self._may_stand_at(piece[0], start) for piece in code_pieces(code)):
                return None
            edits.append(TextEdit(start, end, re.sub(r"[ \t]*[\r\n]\s*", " ", code) + line_ends(old)))
        return tuple(edits) if self._keeps_line_macro(edits) else None

    def _touches_opaque_macro(self, start: int, end: int) -> bool:
        """Returns whether a span overlaps such a use, whose arguments may be used twice, pasted or stringified."""
        return any(first < end and start < last for first, last in self._opaque_uses)

    def _may_stand_at(self, word: str, position: int) -> bool:
        """Whether a word means the same at a position as wherever else it is written."""
        if word in self._unmovable:
            return False
        if word not in self._directives:
            return True
        macros = [word]
        for macro in macros:  # the list grows meanwhile
            macros += (each for each in self._macro_words[macro] if each in self._directives and each not in macros)
        positions = [position, *self._positions[word]]
        first, last = min(positions), max(positions)
        return not any(first < at < last for macro in macros for at in self._directives[macro])

    def _keeps_line_macro(self, edits: list[TextEdit]) -> bool:
        """`__LINE__` may be copied only within its line."""
        if not any("__LINE__" in edit.new for edit in edits):
            return True
        first, last = min(edit.start for edit in edits), max(edit.end for edit in edits)
        replaced = sum(self._text.count("__LINE__", start, end) for start, end, _ in edits)
        written = sum(edit.new.count("__LINE__") for edit in edits)
        return replaced == written and not line_ends(self._text[first:last])


def macro_uses(pieces: list[re.Match[str]], names: frozenset[str]) -> Iterator[tuple[str, int, int]]:
    """Yields the name, start and end of each outermost use, with the parentheses that follow its name."""
    index = 0
    while index < len(pieces):
        first, depth = pieces[index], 0
        while first[0] in names and index + 1 < len(pieces) and (depth or pieces[index + 1][0] == "("):
            index += 1
            depth += (pieces[index][0] == "(") - (pieces[index][0] == ")")
        if first[0] in names:
            yield first[0], first.start(), pieces[index].end()
        index += 1
