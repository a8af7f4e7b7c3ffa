"""Renders a report as workflow commands, which GitHub Actions shows as annotations on source lines."""

from collections import Counter

from clinic.findings.debug_command import debug_advice
from clinic.findings.model import Finding, Location, Report
from clinic.findings.repository import path_in_repository
from clinic.findings.text import attribution, location_name, printable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_MOST_SHOWN = 10  # annotations of each level that GitHub shows for one step
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _location_properties(location: Location | None) -> dict[str, object]:
    if not location or not location.file:
        return {}
    file = path_in_repository(location.file)
    return {"file": file, "line": location.line, "col": location.column, "endColumn": location.end_column}


def _annotation(finding: Finding) -> str:
    properties = _location_properties(finding.location) | {"title": f"clinic ({finding.rule})"}
    lines = [  # the log shows only these, so they name the location again
        f"{location_name(finding.location)}: {finding.message}" if finding.location else finding.message,
        *(f"{location_name(related.location)}: {related.message}" for related in finding.related),
    ]
    if origin := attribution(finding):
        lines.append(f"{origin.title}: {origin.text}")
    if finding.source:
        lines.append(f"line {finding.source.line} of its source: {finding.source.text.strip()}")
    if finding.help:
        lines.append(f"help: {finding.help}")
    if advice := debug_advice(finding):
        lines.append(f"debug: {advice}")
    named = (f"{key}={printable(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::{_LEVELS[finding.severity]} {','.join(named)}::{message}\n"


def _as_plain_text(line: str) -> str:
    """Changes a line so that GitHub cannot take it for a command."""
    prefix = "." if line.lstrip().startswith("::") else ""
    return prefix + line.replace("##[", "## [")


def annotations(report: Report, tables: str) -> str:
    """Returns a command for each finding, and then the tables and the verdict as plain text."""
    if max(Counter(finding.severity for finding in report.findings).values(), default=0) > _MOST_SHOWN:
        tables += (
            f"GitHub marks only {_MOST_SHOWN} findings of each level; this log has all, and so has `--format sarif`\n"
        )
    lines = f"{tables}verdict: {report.verdict} ({printable(report.summary)})".split("\n")
    rest = "".join(f"{_as_plain_text(line)}\n" for line in lines)
    # A command must start its line, and the user's program may have left a line unfinished.
    start = "" if report.program_status is None else "\n"
    return start + "".join(map(_annotation, report.findings)) + rest
