"""Renders a report as text for a terminal, in the style of rustc's diagnostics."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from clinic.findings.debug_command import debug_advice
from clinic.findings.model import Detail, Finding, Location, Related, Report
from clinic.findings.sources import source_line

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "clean": "1;32", "frame": "1;34", "strong": "1"}
_LONGEST_DETAIL = 40  # lines
_WIDEST_EXCERPT = 160  # characters


def printable(text: str) -> str:
    """Escapes control characters, so that users' and drivers' text cannot move the cursor or reorder a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text.replace("\t", "    "))


def location_name(location: Location) -> str:
    """Returns a location as `file:line:column`, or by its function and module if its file is not known."""
    if location.file:
        return ":".join(str(part) for part in (location.file, location.line, location.column) if part)
    return f"{location.function} in {location.module}" if location.function else location.module or "an unknown place"


def attribution(finding: Finding) -> Detail | None:
    """Returns a detail that names a finding's kernel and library, unless the reader can see them already."""
    library = location_name(replace(finding.library, file=None)) if finding.library else None
    if finding.kernel and library:
        return Detail("kernel", f"`{finding.kernel}`, built by {library}")
    if finding.kernel and f"`{finding.kernel}`" not in finding.message:
        return Detail("kernel", f"`{finding.kernel}`")
    return Detail("library", library) if library and finding.library != finding.location else None


def painted(style: str, text: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text


def _width(text: str) -> int:
    """Returns the number of terminal columns that a text takes."""
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in spacing)


class _Writer:
    """Lays out one finding. `margin` is as wide as the longest line number in its excerpts."""

    def __init__(self, colour: bool) -> None:
        self.colour = colour
        self.margin = ""

    def paint(self, style: str, text: str) -> str:
        return painted(style, text, self.colour)

    def bar(self, text: str = "", number: int | None = None) -> str:
        """Returns a line of an excerpt: the margin with its line number, a vertical bar, and the text."""
        return f"{self.paint('frame', f'{number or str():>{len(self.margin)}} |')} {text}".rstrip()

    def heading(self, location: Location, is_main: bool) -> str:
        return f"{self.margin}{self.paint('frame', '-->' if is_main else ':::')} {printable(location_name(location))}"

    def field(self, name: str, text: str = "") -> str:
        return f"{self.margin} {self.paint('frame', '=')} {self.paint('strong', f'{name}:')} {printable(text)}".rstrip()

    def finding(self, finding: Finding) -> Iterator[str]:
        main = [Related(finding.location, finding.error or "")] if finding.location else []
        self.margin = " " * max(
            (len(str(labelled.location.line or 0)) for labelled in main + finding.related), default=1
        )
        times = f" ({finding.count} times)" if finding.count > 1 else ""
        heading = self.paint(finding.severity, f"{finding.severity}[{finding.rule}]")
        yield heading + self.paint("strong", f": {printable(finding.message)}{times}")
        yield from self.excerpts(finding, main)
        if origin := attribution(finding):
            yield self.field(origin.title, origin.text)
        for detail in finding.details:
            if not detail.is_aside:
                yield from self.detail(detail)
        if finding.help:
            fixable = " (`--fix` does this)" if finding.fix and finding.fix.safe else ""
            yield self.field("help", finding.help + fixable)
        if finding.spec and finding.severity != "note":
            yield self.field("spec", finding.spec)
        if advice := debug_advice(finding):
            yield self.field("debug", advice)

    def excerpts(self, finding: Finding, main: list[Related]) -> Iterator[str]:
        """Yields the lines that show a finding's locations, grouped by file. `main` holds its own location, if any."""
        previous = None
        files = list(dict.fromkeys(labelled.location.file for labelled in main + finding.related))

        def order(labelled: Related) -> tuple[int, int]:
            """Sorts by file, and by line only where the line can be shown."""
            file, line = labelled.location.file, labelled.location.line
            return files.index(file), line if file and line and source_line(file, line) is not None else 0

        ordered = sorted(main + finding.related, key=order)
        for labelled in ordered:
            location, is_main = labelled.location, bool(main) and labelled is main[0]
            text = source_line(location.file, location.line) if location.file and location.line else None
            label = printable(labelled.message)
            if text is None:
                label = ", ".join(filter(None, (finding.call, label))) if is_main and not location.line else label
                yield self.heading(location, is_main) + (f": {label}" if label else "")
                previous = None
                continue
            step = (location.line or 0) - (previous.line or 0) if previous and previous.file == location.file else None
            if step is None:
                is_main_file = bool(main) and location.file == main[0].location.file
                if previous:
                    yield self.bar()
                yield self.heading(main[0].location if is_main_file else location, is_main_file)
                yield self.bar()
            elif step > 1:
                yield self.paint("frame", "...")
            line, marks = self.excerpt(location, text, label, finding.severity if is_main else "frame")
            yield from [marks] if step == 0 and len(text) <= _WIDEST_EXCERPT else [line, marks]
            previous = location
        if previous:
            yield self.bar()

    def excerpt(self, location: Location, text: str, label: str, style: str) -> Iterator[str]:
        """Yields a source line, and then the line that underlines the location in it."""
        start = location.column - 1 if location.column else len(text) - len(text.lstrip())
        end = location.end_column - 1 if location.end_column else len(text.rstrip())
        first = max(0, start - _WIDEST_EXCERPT // 2) if len(text) > _WIDEST_EXCERPT else 0
        last = first + _WIDEST_EXCERPT
        before = ("…" if first else "") + printable(text[first:start])
        span = printable(text[start : min(end, last)])
        yield self.bar(before + printable(text[start:last]) + ("…" if len(text) > last else ""), location.line)
        marks = ("-" if style == "frame" else "^") * max(1, _width(span))
        yield self.bar(" " * _width(before) + self.paint(style, f"{marks} {label}".rstrip()))

    def detail(self, detail: Detail) -> Iterator[str]:
        lines = detail.text.replace("\r\n", "\n").strip("\n").split("\n")
        if len(lines) == 1:
            yield self.field(detail.title, lines[0])
            return
        yield self.field(detail.title)
        yield from (f"{self.margin}     {printable(line)}".rstrip() for line in lines[:_LONGEST_DETAIL])
        if len(lines) > _LONGEST_DETAIL:
            yield f"{self.margin}     … {len(lines) - _LONGEST_DETAIL} more lines, which `--format json` has"


def finding_text(finding: Finding, *, colour: bool = False) -> str:
    return "\n".join(_Writer(colour).finding(finding)) + "\n\n"


def tone_of(report: Report) -> str:
    """Returns the style in which a report's verdict is shown."""
    return {"clean": "clean", "allowed": "note", "unknown": "warning"}.get(report.verdict, "error")


def report_text(report: Report, tables: str = "", *, colour: bool = False) -> str:
    verdict = painted(tone_of(report), f"verdict: {report.verdict}", colour)
    findings = "".join(finding_text(finding, colour=colour) for finding in report.findings)
    return f"{findings}{tables}{verdict} ({printable(report.summary)})\n"
