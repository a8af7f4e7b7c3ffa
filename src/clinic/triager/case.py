"""What is to be triaged, and how a change to it reaches the user's files."""

import os
from collections import defaultdict
from typing import NamedTuple

from clinic.checker.fixes import patch
from clinic.findings.sources import shown_path
from clinic.kernel.edits import Edit, applied, between, decoded, encoded
from clinic.kernel.reporting import Locator, Reporter
from clinic.kernel.sources import File
from clinic.kernel.stitching import Stitched
from clinic.triager.lab import Program


class Case(NamedTuple):
    name: str  # for its bundle
    stitched: Stitched
    options: str
    locate: Locator | None = None  # for a source that is in no file of its own
    group: tuple[int, ...] | None = None  # the local size of the launch at which a program died
    is_trusted: bool = True  # its kernels may be run

    @property
    def program(self) -> Program:
        return Program(decoded(self.stitched.text), self.options)

    @property
    def reporter(self) -> Reporter:
        return Reporter(self.stitched.text, self.locate or self.stitched.locate)

    def in_its_style(self, text: str) -> str:
        """A changed text, whose new lines end as the file's own do."""
        return applied(self.program.text, self._edits(text))

    def _edits(self, text: str) -> list[Edit]:
        old, edits = self.program.text, []
        for start, end, new in between(old, text):
            has_cr = old[: max(old.find("\n", end), 0) or old.rfind("\n")].endswith("\r")
            edits.append(Edit(start, end, new.replace("\r\n", "\n").replace("\n", "\r\n") if has_cr else new))
        return edits

    def patch(self, text: str) -> bytes:
        """For `patch -p0`: to the files that the source was made of, or else to the bundle's `original.cl`."""
        by_file: dict[File, set[Edit]] = defaultdict(set)
        for start, end, new in between(self.program.text, text):
            piece = self.stitched.piece_at(start)
            if self.locate or not piece.source or self.stitched.piece_at(max(start, end - 1)) is not piece:
                return patch("original.cl", self.stitched.text, encoded(text))
            shift = piece.offset - piece.start
            by_file[piece.source.file].add(Edit(start + shift, end + shift, new))
        return b"".join(
            patch(_relative(file.path), file.content, encoded(applied(decoded(file.content), edits)))
            for file, edits in by_file.items()
        )


def _relative(path: str) -> str:
    """A patch is passed on, so it names no folder outside the working directory."""
    return os.path.basename(path) if os.path.isabs(shown_path(path)) else shown_path(path)
