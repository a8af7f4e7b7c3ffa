"""Reports as the commands with which a step of GitHub Actions marks lines."""

import os
from pathlib import Path

from clinic.findings.model import Finding, Location, Report
from clinic.findings.text import place_name, printable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _place(location: Location | None) -> dict[str, object]:
    if not location or not location.file:
        return {}
    path, root = Path(os.path.abspath(location.file)), Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    file = path.relative_to(root) if path.is_relative_to(root) else path
    return {"file": file, "line": location.line, "col": location.column, "endColumn": location.end_column}


def _annotation(finding: Finding) -> str:
    properties = _place(finding.location) | {"title": f"clinic ({finding.rule})"}
    lines = [  # the log shows only these, so they name the place again
        f"{place_name(finding.location)}: {finding.message}" if finding.location else finding.message,
        *(f"{place_name(place.location)}: {place.message}" for place in finding.related),
        *[f"help: {finding.help}"] * bool(finding.help),
    ]
    named = (f"{key}={printable(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::{_LEVELS[finding.severity]} {','.join(named)}::{message}\n"


def annotations(report: Report, tables: str) -> str:
    """A command must start its line, which a program may have left unfinished. No other text may be taken for one."""
    lines = f"{tables}verdict: {report.verdict} ({printable(report.summary)})".split("\n")
    rest = "".join(f"{'.' * line.lstrip().startswith('::')}{line.replace('##[', '## [')}\n" for line in lines)
    return "\n" * (report.program_status is not None) + "".join(map(_annotation, report.findings)) + rest
