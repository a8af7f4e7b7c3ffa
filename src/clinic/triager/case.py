"""The source that is triaged, and how a change to it is turned into a patch of the user's files."""

import os
from collections import defaultdict
from typing import NamedTuple

from clinic.checker.fixes import patch
from clinic.findings.sources import shown_path
from clinic.kernel.reporting import Locator, Reporter
from clinic.kernel.source.edits import TextEdit, applied, between, decoded, encoded
from clinic.kernel.source.inline_includes import InlinedSource
from clinic.kernel.source.sources import File
from clinic.triager.reduce.pool import Candidate

_ORIGINAL = "original.cl"  # the whole source, in a bundle


class Case(NamedTuple):
    """A source with its includes inlined, and its build options."""

    name: str  # for its bundle
    inlined: InlinedSource
    options: str
    locate: Locator | None = None  # for a source that is in no file of its own
    group: tuple[int, ...] | None = None  # the local size of the launch at which a program died
    is_trusted: bool = True  # its kernels may be run

    @property
    def program(self) -> Candidate:
        return Candidate(decoded(self.inlined.text), self.options)

    @property
    def reporter(self) -> Reporter:
        return Reporter(self.inlined.text, self.locate or self.inlined.locate)

    def with_own_line_ends(self, text: str) -> str:
        """Returns a changed text, with its new lines ending as their neighbours do: in CRLF or LF."""
        return applied(self.program.text, self._edits(text))

    def _edits(self, text: str) -> list[TextEdit]:
        old, edits = self.program.text, []
        for start, end, new in between(old, text):
            has_cr = old[: max(old.find("\n", end), 0) or old.rfind("\n")].endswith("\r")
            edits.append(TextEdit(start, end, new.replace("\r\n", "\n").replace("\n", "\r\n") if has_cr else new))
        return edits

    def _edits_by_file(self, text: str) -> dict[File, set[TextEdit]] | None:
        """Returns None if a change does not lie within one of the user's kernel files."""
        by_file: dict[File, set[TextEdit]] = defaultdict(set)
        for start, end, new in between(self.program.text, text):
            piece = self.inlined.piece_at(start)
            if self.locate or not piece.source or self.inlined.piece_at(max(start, end - 1)) is not piece:
                return None
            shift = piece.offset - piece.start
            by_file[piece.source.file].add(TextEdit(start + shift, end + shift, new))
        return by_file

    def changed_files(self, text: str) -> dict[File, bytes] | None:
        """Returns the new content of each file that changes, or None as `_edits_by_file` does."""
        if (by_file := self._edits_by_file(text)) is None:
            return None
        return {file: encoded(applied(decoded(file.content), edits)) for file, edits in by_file.items()}

    def can_patch_files(self, changed: Candidate) -> bool:
        """Returns whether `patch` applies to the user's own files, and not to a bundle's `original.cl`."""
        by_file = self._edits_by_file(changed.text)
        return by_file is not None and all(_relative(file.path) != _ORIGINAL for file in by_file)

    def patch(self, text: str) -> bytes:
        """Returns a patch for `patch -p0`: to the source's own files if possible, and else to `original.cl`."""
        if (changed := self.changed_files(text)) is None:
            return patch(_ORIGINAL, self.inlined.text, encoded(text))
        return b"".join(patch(_relative(file.path), file.content, content) for file, content in changed.items())


def _relative(path: str) -> str:
    """Returns a path that names no folder outside the working directory, since a patch is sent to others."""
    return os.path.basename(path) if os.path.isabs(shown_path(path)) else shown_path(path)
