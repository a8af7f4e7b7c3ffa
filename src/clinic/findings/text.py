"""Reports for people, in the manner of rustc."""

import unicodedata
from collections.abc import Iterator

from clinic.findings.model import Detail, Finding, Location, Related, Report
from clinic.findings.sources import source_line

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "clean": "1;32", "frame": "1;34", "strong": "1"}
_LONGEST_DETAIL = 40
_WIDEST_EXCERPT = 160


def printable(text: str) -> str:
    """Users' and drivers' text may not move the cursor, reorder the line or start a new one."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text.replace("\t", "    "))


def place_name(location: Location) -> str:
    if location.file:
        return ":".join(str(part) for part in (location.file, location.line, location.column) if part)
    return f"{location.function} in {location.module}" if location.function else location.module or "an unknown place"


def painted(style: str, text: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


class _Writer:
    def __init__(self, colour: bool) -> None:
        self.colour = colour
        self.margin = ""

    def paint(self, style: str, text: str) -> str:
        return painted(style, text, self.colour)

    def bar(self, text: str = "", number: int | None = None) -> str:
        return f"{self.paint('frame', f'{number or str():>{len(self.margin)}} |')} {text}".rstrip()

    def heading(self, location: Location, is_main: bool) -> str:
        return f"{self.margin}{self.paint('frame', '-->' if is_main else ':::')} {printable(place_name(location))}"

    def field(self, name: str, text: str = "") -> str:
        return f"{self.margin} {self.paint('frame', '=')} {self.paint('strong', f'{name}:')} {printable(text)}".rstrip()

    def finding(self, finding: Finding) -> Iterator[str]:
        main = [Related(finding.location, finding.error or "")] if finding.location else []
        self.margin = " " * max((len(str(place.location.line or 0)) for place in main + finding.related), default=1)
        times = f" ({finding.count} times)" * (finding.count > 1)
        heading = self.paint(finding.severity, f"{finding.severity}[{finding.rule}]")
        yield heading + self.paint("strong", f": {printable(finding.message)}{times}")
        yield from self.places(finding, main)
        for detail in finding.details:
            yield from () if detail.is_aside else self.detail(detail)
        if finding.help:
            yield self.field("help", finding.help + " (`--fix` does this)" * bool(finding.fix and finding.fix.safe))
        if finding.spec and finding.severity != "note":
            yield self.field("spec", finding.spec)

    def places(self, finding: Finding, main: list[Related]) -> Iterator[str]:
        previous = None
        files = list(dict.fromkeys(place.location.file for place in main + finding.related))
        ordered = sorted(main + finding.related, key=lambda p: (files.index(p.location.file), p.location.line or 0))
        for place in ordered:
            location, is_main = place.location, bool(main) and place is main[0]
            text = source_line(location.file, location.line) if location.file and location.line else None
            label = printable(place.message)
            if text is None:
                label = ", ".join(filter(None, (finding.call, label))) if is_main else label
                yield self.heading(location, is_main) + f": {label}" * bool(label)
                previous = None
                continue
            step = (location.line or 0) - (previous.line or 0) if previous and previous.file == location.file else None
            if step is None:
                is_main_file = bool(main) and location.file == main[0].location.file
                yield from [self.bar()] * bool(previous)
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
        start = location.column - 1 if location.column else len(text) - len(text.lstrip())
        end = location.end_column - 1 if location.end_column else len(text.rstrip())
        first = max(0, start - _WIDEST_EXCERPT // 2) if len(text) > _WIDEST_EXCERPT else 0
        last = first + _WIDEST_EXCERPT
        before, span = "…" * bool(first) + printable(text[first:start]), printable(text[start : min(end, last)])
        yield self.bar(before + printable(text[start:last]) + "…" * (len(text) > last), location.line)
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
    return {"clean": "clean", "unknown": "warning"}.get(report.verdict, "error")


def report_text(report: Report, tables: str = "", *, colour: bool = False) -> str:
    verdict = painted(tone_of(report), f"verdict: {report.verdict}", colour)
    findings = "".join(finding_text(finding, colour=colour) for finding in report.findings)
    return f"{findings}{tables}{verdict} ({printable(report.summary)})\n"
