"""Translates between the debugger's places and the editor's sources, lines and columns."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from clinic.dap import arguments
from clinic.dap.stops import FunctionLines, Line
from clinic.debugger.model import Place
from clinic.errors import ClinicError

SourceKey = str | int  # a file's real path, or the reference of a source that is in no file


class Sources:
    def __init__(self, client: arguments.Initialize) -> None:
        self.line_shift = int(not client.lines_start_at1)  # our lines less the client's
        self._column_shift = int(not client.columns_start_at1)
        self._uses_uris = client.path_format == "uri"
        self._references: dict[tuple[str, str], int] = {}  # by name and text

    def _key_at(self, place: Place) -> SourceKey:
        if place.source is None:
            return os.path.realpath(place.file)
        return self._references.setdefault((place.file, place.source), len(self._references) + 1)

    def key_of(self, source: arguments.Source) -> SourceKey:
        if source.source_reference:
            return source.source_reference
        if not source.path or "\0" in source.path:
            raise ClinicError("a source needs a `path` or a `sourceReference`")
        is_uri = source.path.startswith("file:")
        return os.path.realpath(url2pathname(urlparse(source.path).path) if is_uri else source.path)

    def text(self, reference: SourceKey) -> str:
        for (_, text), number in self._references.items():
            if number == reference:
                return text
        raise ClinicError(f"there is no source with the reference {reference}")

    def position(self, place: Place) -> dict[str, Any]:
        """Returns the members of a stack frame that say where it is."""
        path = Path(os.path.abspath(place.file))
        source: dict[str, Any] = {"name": path.name, "path": path.as_uri() if self._uses_uris else str(path)}
        if place.source is not None:
            # Editors choose the language by the name's suffix.
            name = f"{place.file.strip('<>').removesuffix('.cl')}.cl" if place.file.startswith("<") else path.name
            source = {"name": name, "sourceReference": self._key_at(place), "origin": "the recording"}
        column = max(place.column, 1) - self._column_shift
        return {"source": source, "line": place.line - self.line_shift, "column": column}

    def line_with_step(self, key: SourceKey, line: int, functions: Sequence[FunctionLines]) -> Line | None:
        """Returns the first line with a step from this one on, within the same function."""
        around = (
            each for each in functions if each.first.line <= line <= each.last and self._key_at(each.first) == key
        )
        later = ((each.first.file, number) for each in around for number in each.with_steps if number >= line)
        return min(later, default=None)
