"""Replaces a source's `#include`s with the headers' text, so that it builds alike on any compiler and machine."""

import bisect
import codecs
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.kernel.model import Span, Unit
from clinic.kernel.source.options import forced_headers, include_directives, words_of
from clinic.kernel.source.sources import LARGEST, File, Source, with_line_feeds

_DIRECTIVE = re.compile(
    rb'//(?:\\\r?\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\''  # comments and literals
    rb'|(?<![^\n])[ \t]*#[ \t]*(?:include[ \t]*(?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>)'
    rb"|(?P<once>pragma[ \t]+once)\b|(?P<opens>if)|(?P<closes>endif))",
    re.DOTALL,
)
_INCLUDE_GUARD = re.compile(rb"(?>(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*)#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b")
_DEEPEST = 100  # levels of includes


class Piece(NamedTuple):
    """A run of the inlined text that comes from one file."""

    start: int  # in the inlined text
    source: Source | None  # None for the directives and line ends that Clinic adds
    offset: int  # in that source


class InlinedSource:
    """A source with its includes inlined. `text` is the result, and `locate` maps it back to the files.

    An `#include` whose file is not found, or is named by a macro, is left for the compiler.
    """

    def __init__(
        self, file: File, options: str = "", directory: str | None = None, snapshot: Mapping[str, bytes] | None = None
    ) -> None:
        """`directory` is the base of relative paths. Without it, no include is inlined.

        With a `snapshot`, which has the text of each header by its absolute path, no file is read.
        """
        self.file = file
        self.pieces: list[Piece] = []
        self._parts: list[bytes] = []
        self._length = 0
        self._directory = directory
        self._snapshot = snapshot
        self._folders = [word[2:] for word in words_of(options) if word.startswith("-I")]
        self._sources: dict[str, Source] = {}
        self._always_included: set[str] = set()  # headers with an include guard that were inlined outside any `#if`
        self._add(Source(file), (), is_certain=True)
        self.text = b"".join(self._parts)

    def _append(self, text: bytes, source: Source | None = None, offset: int = 0) -> None:
        self.pieces.append(Piece(self._length, source, offset))
        self._parts.append(text)
        self._length += len(text)
        if self._length > LARGEST:
            raise ClinicError(f"with its includes, the source is larger than the limit of {LARGEST >> 20} MiB")

    def _find(self, name: bytes, beside: str | None) -> Source | None:
        """Looks for a header. For `#include "…"`, `beside` is the including file, whose folder is searched first."""
        folders = [os.path.dirname(beside), *self._folders, ""] if beside else self._folders
        paths = (os.path.normpath(os.path.join(self._directory or "", each, os.fsdecode(name))) for each in folders)
        snapshot = self._snapshot
        exists = os.path.isfile if snapshot is None else snapshot.__contains__
        path = next(filter(exists, paths), None) if self._directory else None
        if path and path not in self._sources:
            self._sources[path] = Source(File.read(path) if snapshot is None else File(path, snapshot[path]))
        return self._sources[path] if path else None

    def _add(self, source: Source, includers: tuple[Source, ...], *, is_certain: bool) -> None:
        """Appends a source and its headers. `is_certain` says that no `#if` surrounds the `#include` that led to it."""
        first = len(codecs.BOM_UTF8) if source.text.startswith(codecs.BOM_UTF8) else 0
        text, done = source.text[first:].rstrip(b"\0"), 0
        lines = with_line_feeds(text)
        is_guarded, is_once = bool(_INCLUDE_GUARD.match(lines)), False
        depth = -1 if is_guarded else 0  # of `#if`s, without the include guard
        for found in _DIRECTIVE.finditer(lines) if self._directory and b"#" in text else ():
            if found["opens"]:
                depth += 1
            elif found["closes"]:
                depth -= 1
            name = found["quoted"] or found["angled"]
            header = self._find(name, source.file.path if found["quoted"] else None) if name else None
            if not header and not (found["once"] and includers and not is_once):
                continue
            self._append(text[done : found.start()], source, first + done)
            done = found.end()
            if not header:  # `#pragma once` means nothing in the inlined text, so it becomes an include guard
                guard, is_once = b"CLINIC_ONCE_%d" % list(self._sources).index(source.file.path), True
                self._append(b"#ifndef %s\n#define %s" % (guard, guard))
            elif len(includers) > _DEEPEST:
                raise ClinicError(f"includes are nested more than {_DEEPEST} deep")
            elif header not in (*includers, source) and header.file.path not in self._always_included:
                self._add(header, (*includers, source), is_certain=is_certain and depth <= 0)
        self._append(text[done:], source, first + done)
        if includers:
            self._append(b"\n#endif\n" if is_once else b"\n")
        if is_certain and (is_guarded or is_once):
            self._always_included.add(source.file.path)

    def piece_at(self, position: int) -> Piece:
        return self.pieces[bisect.bisect(self.pieces, position, key=lambda piece: piece.start) - 1]

    def locate(self, span: Span) -> tuple[Source, int] | None:
        """Returns the file's source that a span of the inlined text starts in, and the position there."""
        start, source, offset = self.piece_at(span.start)
        return (source, offset + span.start - start) if source else None


def with_includes(unit: Unit) -> bytes:
    """Returns a unit's source with its includes inlined."""
    return InlinedSource(
        File(os.path.join(unit.directory, "kernel.cl"), unit.source), unit.search_options, unit.directory
    ).text


def with_all_includes(unit: Unit) -> bytes:
    """Also inlines the files that `-include` names, so the result must not be built with that option."""
    directives = os.fsencode(include_directives(forced_headers(unit)))
    return with_includes(unit._replace(source=directives + unit.source.removeprefix(codecs.BOM_UTF8)))
