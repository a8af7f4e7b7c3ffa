"""Renders a report in any format. Each renderer is imported on first use, to keep start-up fast."""

from clinic.errors import ClinicError
from clinic.findings.model import Report

FORMATS = ("text", "json", "sarif", "html", "github")


def render(report: Report, format: str = "text", *, colour: bool = False, verbose: bool = False) -> str:
    """Returns a report as `text`, `json`, `sarif`, `html` or `github`. Raises `ClinicError` for another format.

    `colour` adds terminal colours to text. `verbose` adds every property of each target, which JSON always has.
    """
    if format not in FORMATS:
        raise ClinicError(f"there is no format `{format}`; there are {', '.join(FORMATS)}")
    if format == "text":
        from clinic.findings.debug_text import debug_text
        from clinic.findings.tables import tables_text
        from clinic.findings.text import report_text

        tables = tables_text(report, colour=colour, verbose=verbose) + debug_text(report, colour=colour)
        return report_text(report, tables, colour=colour)
    if format == "github":
        from clinic.findings.annotations import annotations
        from clinic.findings.debug_text import debug_text
        from clinic.findings.tables import tables_text

        return annotations(report, tables_text(report, verbose=verbose) + debug_text(report))
    if format == "html":
        from clinic.findings.page import page

        return page(report, verbose=verbose)

    import json

    if format == "sarif":
        from clinic.findings.sarif import sarif_document

        return json.dumps(sarif_document(report), indent=2) + "\n"
    from clinic.findings.json_format import json_document

    return json.dumps(json_document(report), indent=2) + "\n"
