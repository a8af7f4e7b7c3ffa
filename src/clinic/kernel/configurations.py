"""Takes the mark "safe" from a repair that may be wrong when the source is built another way.

The rules see one configuration: the branches of `#if` that the options select. A repair holds in the others only if
nothing that it rests on is declared in a branch, by a `-D` option or, for a header, by the file that includes it.
"""

import bisect
import re
from collections.abc import Iterator
from functools import cache

from clinic.errors import ClinicError
from clinic.kernel.declarations import FILE_SCOPE, NAME, Branches, Declarations, Token
from clinic.kernel.edits import decoded
from clinic.kernel.model import Flaw, Repair, Span
from clinic.kernel.options import words_of
from clinic.kernel.sources import File, with_line_feeds
from clinic.kernel.stitching import Stitched
from clinic.kernel.tree import Tree

_BOUNDARIES = (";", "{", "}")


def _excludes(one: Branches, other: Branches) -> bool:
    """Whether no configuration has both."""
    taken = dict(one)
    return any(taken.get(conditional, branch) != branch for conditional, branch in other)


def _is_optional(branches: Branches, given: Branches) -> bool:
    """Whether, of the configurations that have `given`, some have these branches and some do not."""
    return not set(branches) <= set(given) and not _excludes(branches, given)


class _File:
    """With its includes in place, whatever branch they are in."""

    def __init__(self, tree: Tree, name: str | None) -> None:
        unit = tree.unit
        self._stitched = Stitched(File(name or unit.path, tree.content(name)), unit.options, unit.directory)
        self.declarations = Declarations(decoded(with_line_feeds(self._stitched.text)))

    def token_at(self, offset: int) -> int:
        """The index of the token at or before an offset in the file itself."""
        own = (each for each in self._stitched.pieces if each.source and each.source.file is self._stitched.file)
        piece = max((each for each in own if each.offset <= offset), key=lambda each: each.offset)
        position = piece.start + offset - piece.offset
        return max(bisect.bisect(self.declarations.tokens, position, key=lambda token: token.start) - 1, 0)

    def statement(self, at: int) -> Iterator[Token]:
        """The tokens around one, without the subscripts that it is not in: they have no bearing on types."""
        tokens = self.declarations.tokens
        for indices, opening, closing in ((range(at, len(tokens)), "[", "]"), (range(at - 1, -1, -1), "]", "[")):
            depth = 0
            for token in (tokens[index] for index in indices):
                if token.text in _BOUNDARIES:
                    break
                depth = max(depth + (token.text == opening) - (token.text == closing), 0)
                if not depth:
                    yield token

    def varying(self, names: list[str], place: Token, outside: set[str], *, with_types: bool) -> str | None:
        """The first of the names, or of those that their types are made of, whose meaning is not the same always."""
        known, here = self.declarations, place.branches
        seen, pending = set(names), list(dict.fromkeys(names))
        for name in pending:  # it grows meanwhile
            definitions = [each for each in known.macros.get(name, ()) if not _excludes(each, here)]
            if name in outside or name in known.pasting or len(definitions) > 1:
                return name
            for declaration in known.of.get(name, ()):
                if declaration.scope not in (FILE_SCOPE, place.scope):
                    continue
                if any(_is_optional(each, here) for each in declaration.branches):
                    return name
                if (with_types or definitions) and not all(_excludes(each, here) for each in declaration.branches):
                    pending += sorted(declaration.needs - seen)
                    seen |= declaration.needs
        return None


class _Judge:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._file = cache(lambda name: _File(tree, name))
        self._options = set(re.findall(r"(?m)^-[DU](\w+)", "\n".join(words_of(tree.unit.options))))

    def objection(self, flaw: Flaw, repair: Repair, span: Span, new: str) -> str | None:
        file, whole = self._file(span.file), self._file(None).declarations
        own, old = file.declarations, NAME.findall(self._tree.text(span))
        at = file.token_at(span.start)
        place, statement = own.tokens[at], list(file.statement(at))
        if whole.language_tests and own.language_tests.isdisjoint(dict(place.branches)):
            return "this source is also compiled as another language"
        unread = [each for each in own.unread_includes if not _excludes(each, place.branches)]
        if unread or (span.file and whole.unread_includes):
            return "a header that was not read may change what this means"
        if any(token.branches != place.branches for token in statement):
            return "a part of this statement is under `#if`"
        for name in NAME.findall(new):
            if name not in old and (name in whole.macros or name in self._options):
                return f"`{name}` is a macro"
        names = [*filter(own.macros.__contains__, old), *NAME.findall(self._tree.text(flaw.span))]
        if repair.rests_on_types:
            names = [token.text for token in statement]
        outside = self._options | (whole.of.keys() - own.of.keys()) if span.file else self._options
        name = file.varying(names, place, outside, with_types=repair.rests_on_types)
        return name and f"`{name}` may mean something else in another configuration"


def with_safety_checked(tree: Tree, flaws: list[Flaw]) -> list[Flaw]:
    judge = _Judge(tree)

    def checked(flaw: Flaw) -> Flaw:
        if not (repair := flaw.repair) or not repair.is_safe:
            return flaw
        try:
            objection = next(filter(None, (judge.objection(flaw, repair, *edit) for edit in repair.edits)), None)
        except ClinicError as error:
            objection = str(error)
        if not objection:
            return flaw
        return flaw._replace(repair=repair._replace(is_safe=False), help=f"{flaw.help}; no safe fix, since {objection}")

    return list(map(checked, flaws))
