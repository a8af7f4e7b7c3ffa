"""A source with the uses of its macros written out, so that rewrites reach into them; and the way back."""

import difflib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clinic.kernel.edits import COMMENT, STRING, TOKEN, Edit, applied, between, decoded, encoded, tokens
from clinic.kernel.model import Unit
from clinic.kernel.options import words_of
from clinic.kernel.preprocess import preprocessed

_DIRECTIVE = r"(?m:^)[ \t]*#(?:\\\r?\n|/\*(?s:.*?)\*/|[^\r\n])*"
_PIECE = re.compile(rf"{_DIRECTIVE}|{COMMENT}|{STRING}|\w+|\S")
_DEFINITION = re.compile(r"\s*#\s*define\s+(\w+)(\([^)]*\))?")
_MARKED = re.compile(r"CLINIC_USE_(\d+)\b(.*?)CLINIC_END", re.DOTALL)
# A macro that is only a value stays, since the host may define it otherwise.
_CODE = re.compile(r'\w\s*\(|[{;?\["^]')


class _Use(NamedTuple):
    name: str
    start: int
    end: int
    expansion: str = ""
    at: int = 0  # in the expanded text


def _uses(text: str, names: set[str]) -> Iterator[_Use]:
    """The outermost ones, each with the parentheses that follow its name."""
    pieces = [each for each in _PIECE.finditer(text) if not re.match(r"\s*#|/[/*]", each[0])]
    index = 0
    while index < len(pieces):
        first, depth = pieces[index], 0
        while first[0] in names and index + 1 < len(pieces) and (depth or pieces[index + 1][0] == "("):
            index += 1
            depth += (pieces[index][0] == "(") - (pieces[index][0] == ")")
        if first[0] in names:
            yield _Use(first[0], first.start(), pieces[index].end())
        index += 1


class Expanded:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._original = original = decoded(unit.source)
        self._bodies = {
            found[1]: (directive.start() + found.end(), directive.end())
            for directive in _PIECE.finditer(original)
            if (found := _DEFINITION.match(directive[0]))
        }
        given = {re.split(r"\W", word[2:])[0] for word in words_of(unit.options) if word.startswith("-D")}
        uses = list(_uses(original, {*self._bodies, *given}))
        marks = (
            Edit(use.start, use.end, f" CLINIC_USE_{n} {original[use.start : use.end]} CLINIC_END ")
            for n, use in enumerate(uses)
        )
        self._uses: list[_Use] = []
        shift = 0
        for number, lines in _MARKED.findall(self._preprocessed(applied(original, marks)) or "" if uses else ""):
            use, text = uses[int(number)], re.sub(r"\s*\n\s*", " ", lines).strip()
            if _CODE.search(text) and "#" not in tokens(text) and tokens(text) != tokens(original[use.start : use.end]):
                self._uses.append(use._replace(expansion=text, at=use.start + shift))
                shift += len(text) - (use.end - use.start)
        self.text = applied(original, (Edit(use.start, use.end, use.expansion) for use in self._uses))

    def _preprocessed(self, text: str) -> str | None:
        return preprocessed(self._unit._replace(source=encoded(text)))

    def _in_original(self, position: int) -> int:
        before = [use for use in self._uses if use.at + len(use.expansion) <= position]
        return position - before[-1].at - len(before[-1].expansion) + before[-1].end if before else position

    def restored(self, changed: str) -> str:
        """The original, with the changes that turn `text` into `changed`. A change goes into the macro, if it can."""
        groups: list[tuple[int, int, list[Edit]]] = []
        for edit in between(self.text, changed):
            touched = [use for use in self._uses if use.at < edit.end and edit.start < use.at + len(use.expansion)]
            start = min([edit.start, *(use.at for use in touched)])
            end = max([edit.end, *(use.at + len(use.expansion) for use in touched)])
            if groups and start < groups[-1][1]:
                first, last, edits = groups.pop()
                groups.append((first, max(last, end), [*edits, edit]))
            else:
                groups.append((start, end, [edit]))
        written_out = [
            Edit(self._in_original(start), self._in_original(end), applied(self.text[start:end], edits, start))
            for start, end, edits in groups
        ]
        in_macros = {
            edit: None
            for group, whole in zip(groups, written_out, strict=True)
            for edit in self._lifted(*group) or [whole]
        }
        plain, lifted = applied(self._original, written_out), applied(self._original, in_macros)
        is_same = lifted != plain and tokens(self._preprocessed(lifted) or "") == tokens(
            self._preprocessed(plain) or "?"
        )
        return lifted if is_same else plain

    def _lifted(self, start: int, end: int, edits: list[Edit]) -> list[Edit] | None:
        """The same edits in the macro's definition, or in the arguments of this use."""
        use = next((each for each in self._uses if (each.at, each.at + len(each.expansion)) == (start, end)), None)
        homes = [self._bodies.get(use.name), (use.start, use.end)] if use else []
        for home in filter(None, homes):
            find = _matcher(self.text, (start, end), self._original, home)
            places = [find(edit.start, edit.end) for edit in edits]
            if None not in places:
                return [Edit(*place, edit.new) for place, edit in zip(filter(None, places), edits, strict=True)]
        return None


def _matcher(
    ours: str, part: tuple[int, int], theirs: str, home: tuple[int, int]
) -> Callable[[int, int], tuple[int, int] | None]:
    """Gives for a span of our part where the same tokens stand in theirs."""
    first, second = list(TOKEN.finditer(ours, *part)), list(TOKEN.finditer(theirs, *home))
    matcher = difflib.SequenceMatcher(None, [each[0] for each in first], [each[0] for each in second], autojunk=False)
    pairs = [(first[a + n], second[b + n]) for a, b, size in matcher.get_matching_blocks() for n in range(size)]
    starts, ends = {a.start(): b.start() for a, b in pairs}, {a.end(): b.end() for a, b in pairs}

    def find(start: int, end: int) -> tuple[int, int] | None:
        left, right = starts.get(start, ends.get(start)), ends.get(end, starts.get(end))
        return None if left is None or right is None else (left, left if start == end else right)

    return find
