"""Turns the flaws in a recorded program into findings in the user's files."""

import bisect
import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from clinic.findings.model import Finding, Location, Related
from clinic.kernel.model import Flaw, Span
from clinic.kernel.reporting import Reporter
from clinic.kernel.source.sources import File
from clinic.recording.line_marks import MarkedLines
from clinic.recording.model import LineMark, RecordedLaunch, SourceOrigin
from clinic.replayer.local_files import LocalFiles, recorded_name
from clinic.replayer.restoring import RestoredSource

_MOST_EXCERPTS = 3  # of a source that is in no file here; more would bury the message
_LINKED = "/clinic-linked/{}"  # a made-up path for each source but the first


class _Position(NamedTuple):
    """Where a span was when it was recorded. Columns count bytes."""

    file: str
    line: int
    column: int  # 0 if it is not known
    length: int
    mark: LineMark | None = None  # None if the recording has it


class _Found(NamedTuple):
    location: Location
    is_here: bool  # a file of this machine has that line


class PlacedLine(NamedTuple):
    """Where a span is in the user's files, and in the text that was built."""

    location: Location | None  # None for text that the program generated
    is_here: bool  # a file of this machine has that line
    name: str  # of the header or the linked source; empty for the source that has the kernel
    built: bytes
    in_built: Location  # its line and columns there


def _position_among(origins: Sequence[SourceOrigin], start: int, end: int) -> _Position | None:
    """`origins` are those of the line in which the range starts."""
    if not origins:
        return None
    first = next((each for each in reversed(origins) if each.start <= start), origins[0])
    if not first.column:
        return _Position(first.file, first.line, 0, 0)

    def column(origin: SourceOrigin, at: int) -> int:
        """Text without an origin, such as what was filled into a template, is put next to the nearest that has one."""
        return origin.column + min(max(at, origin.start), origin.end) - origin.start

    in_line = [each for each in origins if (each.file, each.line) == (first.file, first.line) and each.start < end]
    length = column(in_line[-1], end) - column(first, start) if in_line else 0
    return _Position(first.file, first.line, column(first, start), max(length, 1))


class RecordedReporter(Reporter):
    """Reports on one program.

    A span without a file is in its sources, each followed by a line feed, as `instrument/linking.py` joins them.
    """

    def __init__(self, sources: Sequence[RestoredSource], local_files: LocalFiles) -> None:
        self._sources = {_LINKED.format(index) if index else None: each for index, each in enumerate(sources)}
        # Where two sources have an input header of one name, the first one's counts.
        texts = {each.unit.header_path(name): text for each in sources[::-1] for name, text in each.unit.headers}
        texts |= {path: each.unit.source for path, each in self._sources.items() if path}
        super().__init__(sources[0].unit.source, lambda span: None, headers=texts)
        self._local_files = local_files
        self._header_files = {copy: header for each in sources for copy, header in each.headers.items()}
        self._recorded_text = cache(lambda path: File("", self._sources[path].recorded.text))
        self._recorded_header = cache(lambda copy: MarkedLines(File("", self._header_files[copy].text)))

    def _in_one_text(self, span: Span) -> Span:
        """Returns a span of the joined sources as a span of one of them."""
        if span.file:
            return span._replace(file=os.path.normpath(span.file))
        skipped = 0
        for path, source in self._sources.items():
            if span.start - skipped <= len(source.unit.source):
                return Span(path, span.start - skipped, span.end - skipped)
            skipped += len(source.unit.source) + 1
        return Span(None, 0, 0)

    def _position(self, span: Span) -> _Position | None:
        """Returns None for text that the program generated."""
        if span.file not in self._sources and span.file not in self._header_files:
            return None
        built = self._file(span)
        line = built.line_at(span.start)
        in_line, length = span.start - built.line_start(line), span.end - span.start
        if span.file and span.file in self._header_files:
            mark = self._recorded_header(span.file).mark(line)
            return _Position(self._header_files[span.file].path, line, in_line + 1, length, mark)
        origins, text = self._sources[span.file].recorded.origins, self._recorded_text(span.file)
        bounds = text.line_start(line), text.line_start(line) + len(text.line(line))
        first, last = (bisect.bisect_left(origins, at, key=lambda origin: origin.start) for at in bounds)
        return _position_among(origins[first:last], bounds[0] + in_line, bounds[0] + in_line + length)

    def _found(self, span: Span) -> _Found | None:
        if not (position := self._position(span)):
            return None
        path, line, column, length, mark = position
        if not (local := self._local_files.find(path, line, mark)):
            columns = (column, column + max(length, 1)) if column else (None, None)
            return _Found(Location(recorded_name(path, line), line, *columns), False)
        start = local.file.line_start(local.number)
        start += min(max(column - 1, 0), len(local.file.line(local.number).rstrip(b"\r\n")))
        location = local.file.location(start, start + length)
        return _Found(location if column else Location(location.file, location.line), True)

    def _locations(self, span: Span) -> list[Related]:
        return [Related(found.location, "")] if (found := self._found(span)) else []

    def is_in_file(self, span: Span) -> bool:
        """A line that was generated from a line of a file is not in that file."""
        found = self._found(span)
        return bool(found and found.is_here and found.location.column)

    def _name_of_text(self, span: Span) -> str:
        if span.file in self._sources:
            return "the recorded source" if span.file is None else "a recorded source that is linked to the kernel's"
        return f"the recorded header `{os.path.basename(span.file or '')}`"

    def placed(self, span: Span) -> PlacedLine:
        """Takes a span of the joined sources."""
        span = self._in_one_text(span)
        built, found = self._file(span), self._found(span)
        name = os.path.basename(span.file or "")
        in_built = built.location(span.start, span.end)
        return PlacedLine(found and found.location, bool(found and found.is_here), name, built.content, in_built)

    def launch_finding(self, launch: RecordedLaunch, flaw: Flaw) -> Finding:
        """A flaw in generated text is located at the host's call. `launch.location` is already for this machine."""
        related = tuple((self._in_one_text(span), message) for span, message in flaw.related)
        flaw = flaw._replace(span=self._in_one_text(flaw.span), related=related, repair=None)
        source = self._sources.get(flaw.span.file, self._sources[None]).recorded
        finding = self.finding(flaw)
        finding.kernel, finding.library = finding.kernel or launch.spec.kernel, source.library
        finding.details += self.excerpts([(flaw.span, ""), *flaw.related][:_MOST_EXCERPTS])
        if not finding.location:
            finding.location = launch.location or self._local_files.location(source.location)
        elif launch.location:
            finding.related.append(Related(launch.location, f"launch {launch.number} is made here"))
        return finding
