"""A source with its includes in place, which every compiler reads alike wherever it runs."""

import bisect
import codecs
import os
import re
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.kernel.model import Span, Unit
from clinic.kernel.options import words_of
from clinic.kernel.sources import LARGEST, File, Source, with_line_feeds

_DIRECTIVE = re.compile(
    rb'//(?:\\\r?\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\''  # what may hide one
    rb'|(?<![^\n])[ \t]*#[ \t]*(?:include[ \t]*(?:"(?P<near>[^"\n]+)"|<(?P<far>[^>\n]+)>)'
    rb"|(?P<once>pragma[ \t]+once)\b|(?P<opens>if)|(?P<closes>endif))",
    re.DOTALL,
)
_GUARD = re.compile(rb"(?>(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*)#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b")
_DEEPEST = 100


class Piece(NamedTuple):
    start: int  # in the whole
    source: Source | None  # None for what Clinic put between
    offset: int


class Stitched:
    """An include that is not found, or that a macro names, stays for the compiler."""

    def __init__(self, file: File, options: str = "", directory: str | None = None) -> None:
        """Without a directory, no other file is read."""
        self.file = file
        self.pieces: list[Piece] = []
        self._parts: list[bytes] = []
        self._length = 0
        self._directory = directory
        self._folders = [word[2:] for word in words_of(options) if word.startswith("-I")]
        self._sources: dict[str, Source] = {}
        self._settled: set[str] = set()  # guarded headers that are in, whatever the conditions
        self._add(Source(file), (), is_certain=True)
        self.text = b"".join(self._parts)

    def _put(self, text: bytes, source: Source | None = None, offset: int = 0) -> None:
        self.pieces.append(Piece(self._length, source, offset))
        self._parts.append(text)
        self._length += len(text)
        if self._length > LARGEST:
            raise ClinicError(f"with its includes, the source is larger than the limit of {LARGEST >> 20} MiB")

    def _find(self, name: bytes, beside: str | None) -> Source | None:
        folders = [*[os.path.dirname(beside or "")] * bool(beside), *self._folders, *[""] * bool(beside)]
        paths = (os.path.normpath(os.path.join(self._directory or "", each, os.fsdecode(name))) for each in folders)
        path = next(filter(os.path.isfile, paths), None) if self._directory else None
        if path and path not in self._sources:
            self._sources[path] = Source(File.read(path))
        return self._sources[path] if path else None

    def _add(self, source: Source, above: tuple[Source, ...], *, is_certain: bool) -> None:
        first = len(codecs.BOM_UTF8) * source.text.startswith(codecs.BOM_UTF8)
        text, done = source.text[first:].rstrip(b"\0"), 0
        lines = with_line_feeds(text)
        is_guarded, is_once = bool(_GUARD.match(lines)), False
        depth = -is_guarded
        for found in _DIRECTIVE.finditer(lines) if self._directory and b"#" in text else ():
            depth += bool(found["opens"]) - bool(found["closes"])
            name = found["near"] or found["far"]
            header = self._find(name, source.file.path if found["near"] else None) if name else None
            if not header and not (found["once"] and above and not is_once):
                continue
            self._put(text[done : found.start()], source, first + done)
            done = found.end()
            if not header:
                guard, is_once = b"CLINIC_ONCE_%d" % list(self._sources).index(source.file.path), True
                self._put(b"#ifndef %s\n#define %s" % (guard, guard))
            elif len(above) > _DEEPEST:
                raise ClinicError(f"includes are nested more than {_DEEPEST} deep")
            elif header not in (*above, source) and header.file.path not in self._settled:
                self._add(header, (*above, source), is_certain=is_certain and depth <= 0)
        self._put(text[done:], source, first + done)
        if above:
            self._put(b"\n" + b"#endif\n" * is_once)
        if is_certain and (is_guarded or is_once):
            self._settled.add(source.file.path)

    def piece_at(self, position: int) -> Piece:
        return self.pieces[bisect.bisect(self.pieces, position, key=lambda piece: piece.start) - 1]

    def locate(self, span: Span) -> tuple[Source, int] | None:
        start, source, offset = self.piece_at(span.start)
        return (source, offset + span.start - start) if source else None


def with_includes(unit: Unit) -> bytes:
    return Stitched(File(os.path.join(unit.directory, "kernel.cl"), unit.source), unit.options, unit.directory).text
