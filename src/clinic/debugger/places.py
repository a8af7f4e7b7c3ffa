"""Finds the positions of an expanded kernel in the user's files."""

from functools import cache

from clinic.debugger.model import Place
from clinic.kernel.source.sources import File
from clinic.replayer.reporting import RecordedReporter
from clinic.valuelog.launching import Launcher


class Places:
    def __init__(self, launcher: Launcher, reporter: RecordedReporter) -> None:
        self._launcher = launcher
        self._reporter = reporter
        self._built = cache(lambda content: (File("", content), content.decode("utf-8-sig", errors="replace")))
        self.at = cache(self._at)
        self.text = cache(self._text)

    def _text(self, start: int, end: int) -> str:
        """Returns a part of the expansion's text, on one line."""
        return " ".join(self._launcher.expansion.text[start:end].split())

    def _at(self, start: int, end: int) -> Place:
        """Takes positions in the expansion's text."""
        placed = self._reporter.placed(self._launcher.expansion.span(start, end))
        (file, source), line = self._built(placed.built), placed.in_built.line or 1
        text, found = file.line(line).decode("utf-8-sig", errors="replace").rstrip(), placed.location
        offset = (placed.in_built.column or 1) - 1
        if found and found.file and found.line and placed.is_here:
            return Place(found.file, found.line, found.column or 0, text, None, offset)
        if found and found.file and found.line == line:  # the recorded file is gone, but the source has its lines
            return Place(found.file, line, found.column or 0, text, source, offset)
        name = f"<{placed.name or f'source of {self._launcher.spec.kernel}'}>"
        return Place(name, line, offset + 1, text, source, offset)
