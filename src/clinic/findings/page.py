"""Renders a report as one HTML page.

The page is meant to be sent to others, so it is redacted, has no script and loads nothing.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from clinic.findings import debug_text, figures, redaction, tables
from clinic.findings.difference_text import growth_text
from clinic.findings.model import Detail, Difference, Finding, Location, Report
from clinic.findings.rules import RULES
from clinic.findings.sources import source_lines
from clinic.findings.text import attribution, location_name, printable, tone_of

_CONTEXT = 2  # lines on each side
_WIDEST = 200  # characters of a source line
_LONGEST_OPEN = 40  # a detail of more lines starts folded
_PRIVATE_DETAILS = ("source", "options")  # the kinds of detail that the page leaves out
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _prose(text: str) -> str:
    """Returns a message as redacted HTML, with what stands in backticks as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(redaction.redacted_message(text)))


def _marked(line: str, location: Location) -> str:
    """Returns a source line as HTML, with the location's columns marked."""
    start = location.column - 1 if location.column else len(line) - len(line.lstrip())
    first = max(0, start - _WIDEST // 2) if len(line) > _WIDEST else 0
    last = first + _WIDEST
    end = min(location.end_column - 1 if location.end_column else len(line), last)
    before = ("…" if first else "") + line[first:start]
    after = line[end:last] + ("…" if len(line) > last else "")
    return f"{_text(before)}<mark>{_text(line[start:end])}</mark>{_text(after)}"


def _short_files(report: Report) -> set[str | None]:
    """Returns the files that the excerpts would quote in full if each had its context. They get no context."""
    shown = defaultdict[str, set[int]](set)
    for finding in report.findings:
        for location in (finding.location, *(each.location for each in finding.related)):
            if location and location.file and location.line:
                shown[location.file].update(range(location.line - _CONTEXT, location.line + _CONTEXT + 1))
    return {
        file
        for file, numbers in shown.items()
        if all(number in numbers or not re.search(r"\w", line) for number, line in enumerate(source_lines(file), 1))
    }


def _excerpt(location: Location, label: str, style: str, short_files: set[str | None]) -> str:
    lines, at = source_lines(location.file) if location.file else [], location.line or 0
    name = _text(redaction.without_folders(location_name(location)))
    if not 0 < at <= len(lines):
        return f'<p><span class="faint">{name}</span> {_prose(label)}</p>'
    rows, context = [], 0 if location.file in short_files else _CONTEXT
    last_line = len(lines) if lines[-1] else len(lines) - 1  # a final line end starts no further line
    for number in range(max(at - context, 1), min(at + context, last_line) + 1):
        line = redaction.masked_code(lines[number - 1])
        shortened = line[:_WIDEST] + "…" if len(line) > _WIDEST else line
        shown = _marked(line, location) if number == at else _text(shortened)
        rows.append(f'<span data-line="{number}">{shown}</span>')
        if number == at and label:
            indent = " " * min(len(html.unescape(shown.partition("<mark>")[0])), _WIDEST // 4)
            rows.append(f'<span class="label">{indent}↑ {_prose(label)}</span>')
    return f'<figure class="{style}"><figcaption>{name}</figcaption><pre>{"".join(rows)}</pre></figure>'


def _block(text: str, *, is_diff: bool = False) -> str:
    rows = []
    for line in text.replace("\r\n", "\n").strip("\n").split("\n"):
        style = {"+": "added", "-": "removed"}.get(line[:1])
        rows.append(
            f'<span class="{style}">{_text(line)}</span>' if is_diff and style else f"<span>{_text(line)}</span>"
        )
    return f"<pre>{''.join(rows)}</pre>"


def _redacted(detail: Detail) -> str:
    if detail.kind == "patch":
        return redaction.changed_statements(detail.text)
    if detail.kind == "reduced":  # a reduced kernel is shown whole, since the failure needs all of it
        return redaction.without_folders(detail.text)
    return redaction.redacted_calls(detail.text)


def _detail(detail: Detail) -> str:
    title, text = _text(detail.title), _redacted(detail)
    breaks = text.strip("\r\n").count("\n")
    if not breaks and not detail.is_aside and detail.kind != "patch":
        return f"<p><b>{title}:</b> {_prose(text.strip())}</p>"
    state = "" if detail.is_aside or breaks > _LONGEST_OPEN else " open"
    return f"<details{state}><summary>{title}</summary>{_block(text, is_diff=detail.kind == 'patch')}</details>"


def _finding(finding: Finding, short_files: set[str | None]) -> Iterator[str]:
    facts = [finding.rule, finding.call, finding.count > 1 and f"{finding.count} times"]
    yield f'<section class="finding {finding.severity}"><span class="kind">{finding.severity}</span>'
    yield f'<span class="faint">{_text(" · ".join(fact for fact in facts if fact))}</span>'
    yield f"<h2>{_prose(finding.message)}</h2>"
    if finding.location:
        yield _excerpt(finding.location, finding.error or "", finding.severity, short_files)
    yield from (_excerpt(each.location, each.message, "related", short_files) for each in finding.related)
    if origin := attribution(finding):
        yield _detail(origin)
    yield from (_detail(each) for each in finding.details if each.kind not in _PRIVATE_DETAILS)
    if finding.help:
        yield f"<p><b>help:</b> {_prose(finding.help)}</p>"
    if rule := RULES.get(finding.rule):
        summary, why, _, _ = rule.documentation
        yield "<details><summary>about this rule</summary>"
        yield from (f"<p>{_prose(' '.join(part.split()))}</p>" for part in (summary, *why.split("\n\n")) if part)
        if finding.spec and finding.spec.startswith("https://"):
            yield f'<p><a href="{html.escape(finding.spec)}">The specification</a></p>'
        yield "</details>"
    yield "</section>"


def _table(table: tables.Table) -> Iterator[str]:
    heading, *rows = table.rows
    yield f'<div class="table"><table><tr>{"".join(f"<th>{_text(cell)}</th>" for cell in heading)}</tr>'
    for row in rows:
        styles = (f' class="{tables.STYLES[c]}"' if c and n == table.status else "" for n, c in enumerate(row))
        cells = ("<br>".join(map(_prose, redaction.redacted_log(cell).split("\n"))) for cell in row)
        yield f"<tr>{''.join(f'<td{style}>{cell}</td>' for style, cell in zip(styles, cells, strict=True))}</tr>"
    yield "</table></div>"
    yield from (f'<p class="faint">{_prose(remark)}</p>' for remark in table.remarks)


def _map(difference: Difference) -> Iterator[str]:
    if not (found := difference.map):
        return
    what = f"`{difference.argument}` after launch {difference.launch} of `{difference.kernel}`"
    layout = f"{found.width} × {found.height} elements" if found.is_natural else f"rows of {found.width} elements"
    is_coarse = found.cell_width * found.cell_height > 1
    key = "the darker a cell, the more of its elements differ" if is_coarse else "coloured elements differ"
    yield f'<figure class="{"note" if difference.cause == "allowed" else "error"}">'
    yield f"<figcaption>{_prose(f'{what}, as {layout} from the top left; {key}')}</figcaption>"
    yield figures.map_figure(found, printable(f"where {difference.argument} differs")) + "</figure>"


def _change_maps(report: Report) -> Iterator[str]:
    for argument in report.inspection.arguments if report.inspection else ():
        if found := argument.changes and argument.changes.map:
            what = f"`{argument.selection}` in rows of {found.width} elements; the launch changed the coloured ones"
            yield f'<figure class="note"><figcaption>{_prose(what)}</figcaption>'
            yield figures.map_figure(found, printable(f"where {argument.name} has changed")) + "</figure>"


def _differences(report: Report) -> Iterator[str]:
    if not (table := tables.differences_table(report)):
        return
    yield from ('<section class="differences"><h2>Differences</h2>', *_table(table))
    yield from (line for difference in report.differences or () for line in _map(difference))
    for growth in report.growth:
        yield f"<figure><figcaption>{_prose(growth_text(growth))}</figcaption>{figures.growth_figure(growth)}</figure>"
    yield "</section>"


def _steps(report: Report) -> Iterator[str]:
    if not (debugged := report.debugged):
        return
    lines = [replace(each, source=redaction.masked_code(each.source)) for each in debugged.lines]
    heading, *rest = debug_text.debug_lines(replace(debugged, lines=lines), colour=False)
    text = redaction.without_folders("\n".join(rest))
    yield f"<section><h2>{_prose(heading)}</h2>{_block(text)}</section>"


def _body(report: Report, verbose: bool) -> Iterator[str]:
    yield f'<h1 class="{tone_of(report)}">verdict: {report.verdict}</h1><p>{_prose(report.summary)}</p>'
    yield from _differences(report)
    yield from _steps(report)
    short_files = _short_files(report)
    for finding in sorted(report.findings, key=lambda finding: finding.severity == "note"):
        yield from _finding(finding, short_files)
    shown = {detail.text for finding in report.findings for detail in finding.details}
    if report.workaround and report.workaround.patch not in {"", *shown}:
        yield f"<section><h2>Workaround</h2><p>{_prose(report.workaround.description)}</p>"
        yield f"{_block(redaction.changed_statements(report.workaround.patch), is_diff=True)}</section>"
    if listed := list(tables.listing_tables(report)):
        yield from ("<section><h2>Recording</h2>", *(line for table in listed for line in _table(table)))
        yield from (*_change_maps(report), "</section>")
    if times := tables.profile_tables(report):
        yield from ("<section><h2>Profile</h2>", *(line for table in times for line in _table(table)), "</section>")
    if found := tables.tables_of(report):
        yield from ("<section><h2>Targets</h2>", *(line for table in found for line in _table(table)), "</section>")
    for target in report.targets if report.targets and verbose else ():
        yield f"<details><summary>{_text(target.name)}</summary>"
        yield from (*_table(tables.Table([("query", "value"), *tables.properties(target)])), "</details>")


def page(report: Report, *, verbose: bool = False) -> str:
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Clinic: {report.verdict}</title>",
        f"<style>{Path(__file__).with_suffix('.css').read_text()}</style></head><body>",
        *_body(report, verbose),
        "</body></html>\n",
    ]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()  # ASCII suits every stream's encoding
