"""Lays out the annotated source of `clinic debug`."""

from collections.abc import Iterator
from itertools import zip_longest

from clinic.findings.model import Debugged, Report
from clinic.findings.text import painted, printable

_INDENT = "  "  # for each call
_WIDEST_VALUES = 60  # characters to which the first of two targets is padded


def _heading(debugged: Debugged) -> str:
    item = ",".join(map(str, debugged.item))
    leading = f"; the steps that lead to `{debugged.element}`" if debugged.element else ""
    return f"work-item {item} of launch {debugged.launch} (`{debugged.kernel}`){leading}"


def _rows(debugged: Debugged) -> Iterator[list[str]]:
    """Yields the line's number, its source and each target's values. A file's name or a fold has only two cells."""
    file = None
    for line in debugged.lines:
        indent = _INDENT * line.depth
        if line.file is None:
            yield ["...", indent + line.source]
            continue
        if line.file != file:
            yield ["-->", file := line.file]
        start = [str(line.line), indent + line.source] if line.source else ["", ""]
        for values in zip_longest(*(each.split("\n") for each in line.values), fillvalue=""):
            yield [*start, *values]
            start = ["", ""]


def _remarks(debugged: Debugged) -> Iterator[str]:
    if debugged.parting:
        yield f"{' and '.join(debugged.targets)} part here"
    yield from (f"note: {each}" for each in debugged.remarks)


def debug_lines(debugged: Debugged, colour: bool) -> Iterator[str]:
    names = ["", "", *(f"on {each}" for each in debugged.targets)]
    cells = [[printable(cell) for cell in row] for row in (names, *_rows(debugged))]
    margin = max(len(row[0]) for row in cells)
    width, first_width = (max(len(row[column]) for row in cells if row[2:]) for column in (1, 2))
    yield painted("strong", printable(_heading(debugged)), colour)
    for number, source, *values in cells:
        if not values:
            yield f"{painted('frame', f'{number:>{margin}}', colour)} {source}"
            continue
        values[:-1] = [each.ljust(min(first_width, _WIDEST_VALUES)) for each in values[:-1]]
        shown = (painted("warning", each, colour and each.startswith("!")) for each in values)
        columns = (painted("frame", number.rjust(margin), colour), source.ljust(width), *shown)
        yield f" {painted('frame', '|', colour)} ".join(columns).rstrip()
    yield from map(printable, _remarks(debugged))


def debug_text(report: Report, *, colour: bool = False) -> str:
    return "\n".join(debug_lines(report.debugged, colour)) + "\n\n" if report.debugged else ""
