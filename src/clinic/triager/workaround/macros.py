"""Expands the uses of a source's macros, so that rewrites can reach into them, and maps changes back to the source."""

import difflib
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

from clinic.kernel.model import Unit
from clinic.kernel.source.edits import TOKEN, TextEdit, applied, between, decoded, encoded, tokens
from clinic.kernel.source.options import words_of
from clinic.kernel.source.preprocess import preprocessed
from clinic.triager.workaround.rewrites.layout import PIECE, code_pieces, line_ends, macro_uses

_DEFINITION = re.compile(r"\s*#\s*define\s+(\w+)(\([^)]*\))?")
_MARKED = re.compile(r"CLINIC_USE_(\d+)\b(.*?)CLINIC_END", re.DOTALL)
_CODE = re.compile(r'\w\s*\(|[{;?\["^]')
_TYPE = re.compile(r"u?(char|short|int|long)\d*|(half|float|double)\d*|size_t|bool|void")
# These pass through the preprocessor under another name, since only the driver knows their values.
_POSITIONAL = re.compile(r"\b__(LINE|FILE|FILE_NAME|COUNTER)__\b")
_KEPT = "CLINIC_KEPT"


class _Use(NamedTuple):
    name: str
    start: int
    end: int
    expansion: str = ""
    at: int = 0  # in the expanded text


def _is_enclosed(words: list[str]) -> bool:
    """Whether the first parenthesis is closed only by the last word."""
    depths = list(itertools.accumulate((word == "(") - (word == ")") for word in words))
    return words[0] == "(" and 0 not in depths[:-1]


def _is_value(use: str, expansion: str, words_of_code: set[str]) -> bool:
    """Returns whether a macro is one operand that means the same anywhere.

    Such a macro is not expanded, since the host may define it differently in another build.
    """
    words = tokens(expansion)
    if not use.isidentifier() or _CODE.search(expansion) or _KEPT in expansion:
        return False
    is_one = len(words) <= 1 or _is_enclosed(words)
    return is_one and all(_TYPE.fullmatch(word) or word not in words_of_code for word in words if word.isidentifier())


def _can_be_written_out(use: str, expansion: str) -> bool:
    words = tokens(expansion)
    kept = [word for word in words if _KEPT in word]
    if "#" in words or not all(re.fullmatch(rf"{_KEPT}__[A-Z_]+__", word) for word in kept):
        return False  # a pragma, or a line number that is pasted or made into a string
    return not kept or (not line_ends(use) and "COUNTER" not in "".join(kept))


def _occurrences(words: list[str], line: str) -> list[tuple[int, int]]:
    """Returns the spans in which a line has these tokens."""
    found = list(TOKEN.finditer(line))
    texts, count = [each[0] for each in found], len(words)
    return [
        (each.start(), found[at + count - 1].end()) for at, each in enumerate(found) if texts[at : at + count] == words
    ]


class ExpandedSource:
    """A source whose macro uses are expanded.

    `text` has the same line numbers as the original. `opaque_macros` are those that are more than a value, and could
    not be expanded.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._original = original = decoded(unit.source)
        self._bodies = {
            found[1]: (directive.start() + found.end(), directive.end())
            for directive in PIECE.finditer(original)
            if (found := _DEFINITION.match(directive[0]))
        }
        given = {re.split(r"\W", word[2:])[0] for word in words_of(unit.options) if word.startswith("-D")}
        names = frozenset({*self._bodies, *given})
        uses, opaque = self._expansions(names)
        self._write_out(uses)
        if uses and not self._is_same_code(self.text, original):  # a macro that names itself would be expanded twice
            opaque |= {use.name for use in uses if not names.isdisjoint(tokens(use.expansion))}
            self._write_out([use for use in uses if use.name not in opaque])
        self.opaque_macros = frozenset(opaque)

    def _expansions(self, names: frozenset[str]) -> tuple[list[_Use], set[str]]:
        """Returns the uses to expand, and the names of the macros that should be expanded but cannot."""
        original, pieces = self._original, list(code_pieces(self._original))
        uses = [_Use(*each) for each in macro_uses(pieces, names)]
        if not uses:
            return [], set()
        marks = (
            TextEdit(use.start, use.end, f" CLINIC_USE_{n} {original[use.start : use.end]} CLINIC_END ")
            for n, use in enumerate(uses)
        )
        source, options = (
            _POSITIONAL.sub(rf"{_KEPT}\g<0>", each) for each in (applied(original, marks), self._unit.options)
        )
        marked = preprocessed(self._unit._replace(source=encoded(source), options=options))
        if marked is None:
            return [], set(names)
        expanded, opaque, words_of_code = [], set(), {piece[0] for piece in pieces}
        for number, lines in _MARKED.findall(marked):
            use, text = uses[int(number)], re.sub(r"\s*\n\s*", " ", lines).strip()
            written = original[use.start : use.end]
            if tokens(text) == tokens(written) or _is_value(written, text, words_of_code):
                continue
            if _can_be_written_out(written, text):
                expanded.append(use._replace(expansion=self._spaced(use, text.replace(_KEPT, "")) + line_ends(written)))
            else:
                opaque.add(use.name)
        return expanded, opaque

    def _spaced(self, use: _Use, expansion: str) -> str:
        """Adds blanks if the expansion would form a token with its neighbours, as `-` and `-1` would."""
        before, after = self._original[max(use.start - 1, 0) : use.start], self._original[use.end : use.end + 1]
        words = tokens(expansion)
        is_apart = tokens(before + expansion + after) == [*tokens(before), *words, *tokens(after)]
        return expansion if is_apart and words else f" {expansion} "

    def _write_out(self, uses: list[_Use]) -> None:
        self._uses: list[_Use] = []
        shift = 0
        for use in uses:
            self._uses.append(use._replace(at=use.start + shift))
            shift += len(use.expansion) - (use.end - use.start)
        self.text = applied(self._original, (TextEdit(use.start, use.end, use.expansion) for use in self._uses))

    def _is_same_code(self, first: str, second: str) -> bool:
        """Whether both have as many lines, and give the compiler the same tokens."""
        if len(line_ends(first)) != len(line_ends(second)):
            return False
        ours, theirs = (preprocessed(self._unit._replace(source=encoded(each))) for each in (first, second))
        return ours is not None and theirs is not None and tokens(ours) == tokens(theirs)

    def _in_original(self, position: int) -> int:
        before = [use for use in self._uses if use.at + len(use.expansion) <= position]
        return position - before[-1].at - len(before[-1].expansion) + before[-1].end if before else position

    def _groups(self, changed: str) -> list[tuple[int, int, list[TextEdit]]]:
        """Returns the edits from `text` to `changed` in groups, each with the span of the uses that it touches."""
        groups: list[tuple[int, int, list[TextEdit]]] = []
        for edit in between(self.text, changed):
            touched = [use for use in self._uses if use.at < edit.end and edit.start < use.at + len(use.expansion)]
            start = min([edit.start, *(use.at for use in touched)])
            end = max([edit.end, *(use.at + len(use.expansion) for use in touched)])
            if groups and start < groups[-1][1]:
                first, last, edits = groups.pop()
                groups.append((first, max(last, end), [*edits, edit]))
            else:
                groups.append((start, end, [edit]))
        return groups

    def _written_out(self, start: int, end: int, edits: list[TextEdit]) -> TextEdit:
        return TextEdit(self._in_original(start), self._in_original(end), applied(self.text[start:end], edits, start))

    def restored_in_place(self, changed: str) -> str:
        """The original, with the changes that turn `text` into `changed`. The uses that these touch stay expanded."""
        return applied(self._original, (self._written_out(*group) for group in self._groups(changed)))

    def restored(self, changed: str) -> str:
        """Does as `restored_in_place`, but puts a change into the macro's definition or arguments if it can."""
        groups = self._groups(changed)
        written_out = [self._written_out(*group) for group in groups]
        in_macros = {
            edit: None
            for group, whole in zip(groups, written_out, strict=True)
            for edit in self._lifted(*group) or [whole]
        }
        plain, lifted = applied(self._original, written_out), applied(self._original, in_macros)
        return lifted if lifted != plain and self._is_same_code(lifted, plain) else plain

    def with_uses_restored(self, changed: str) -> str:
        """Takes a restored source, and puts a use back where a rewrite has copied its expansion to a changed line."""
        old, new = self._original.split("\n"), changed.split("\n")
        lines = [at for at, line in enumerate(old) if len(old) == len(new) and line != new[at]]
        for use in sorted(self._uses, key=lambda each: -len(each.expansion)) if lines else ():
            written, words = self._original[use.start : use.end], tokens(use.expansion)
            if lines[0] <= self._original.count("\n", 0, use.start) <= lines[-1] and not line_ends(written):
                for at in lines:
                    if words[1:] and not _occurrences(words, old[at]):
                        new[at] = applied(new[at], (TextEdit(*span, written) for span in _occurrences(words, new[at])))
        folded = "\n".join(new)
        return folded if folded == changed or self._is_same_code(folded, changed) else changed

    def _lifted(self, start: int, end: int, edits: list[TextEdit]) -> list[TextEdit] | None:
        """Returns the same edits in the macro's definition or in this use's arguments, or None if neither has them."""
        use = next((each for each in self._uses if (each.at, each.at + len(each.expansion)) == (start, end)), None)
        homes = [self._bodies.get(use.name), (use.start, use.end)] if use else []
        for home in filter(None, homes):
            find = _matcher(self.text, (start, end), self._original, home)
            places = [find(edit.start, edit.end) for edit in edits]
            if None not in places:
                return [TextEdit(*place, edit.new) for place, edit in zip(filter(None, places), edits, strict=True)]
        return None


def _matcher(
    ours: str, part: tuple[int, int], theirs: str, home: tuple[int, int]
) -> Callable[[int, int], tuple[int, int] | None]:
    """Returns a function that maps a span in `part` of our text to the same tokens in `home` of theirs."""
    first, second = list(TOKEN.finditer(ours, *part)), list(TOKEN.finditer(theirs, *home))
    matcher = difflib.SequenceMatcher(None, [each[0] for each in first], [each[0] for each in second], autojunk=False)
    pairs = [(first[a + n], second[b + n]) for a, b, size in matcher.get_matching_blocks() for n in range(size)]
    starts, ends = {a.start(): b.start() for a, b in pairs}, {a.end(): b.end() for a, b in pairs}

    def find(start: int, end: int) -> tuple[int, int] | None:
        left, right = starts.get(start, ends.get(start)), ends.get(end, starts.get(end))
        return None if left is None or right is None else (left, left if start == end else right)

    return find
