"""Reports for programs to read: Clinic's own JSON, and SARIF 2.1.0."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from clinic.findings.model import Finding, Fix, Location, Reduction, Report
from clinic.findings.rules import RULES

Json = dict[str, Any]
_NO_REDUCTION = Reduction(0, 0.0, "", "", 0, 0, is_finished=False)


def json_document(report: Report) -> Json:
    document: Json = {"schema": 1, "verdict": report.verdict, "summary": report.summary}
    if report.program_status is not None:
        document |= {"program_status": report.program_status, "calls": report.calls}
    return document | {"findings": [_json_finding(finding) for finding in report.findings]} | _extras(report)


def _extras(report: Report) -> Json:
    """What only some commands give."""
    tables = {"builds": report.builds, "targets": report.targets}
    extras: Json = {name: [asdict(row) for row in rows] for name, rows in tables.items() if rows is not None}
    if report.reduction or report.is_triage:
        extras |= {"reduction": asdict(report.reduction or _NO_REDUCTION), "bundle": report.bundle}
    if report.is_triage:
        extras["workaround"] = report.workaround and asdict(report.workaround)
    return extras | ({"sanitized": asdict(report.sanitized)} if report.sanitized else {})


def _json_finding(finding: Finding) -> Json:
    related = [asdict(place.location) | {"message": place.message} for place in finding.related]
    return asdict(finding) | {"related": related}


def sarif_document(report: Report) -> Json:
    names = sorted({finding.rule for finding in report.findings})
    rules = [{"id": name, "shortDescription": {"text": RULES[name].documentation.summary}} for name in names]
    run = {
        "tool": {"driver": {"name": "Clinic", "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding) for finding in report.findings],
        "properties": {"verdict": report.verdict, "summary": report.summary} | _extras(report),
    }
    return {"version": "2.1.0", "runs": [run]}


def _sarif_result(finding: Finding) -> Json:
    related = [
        {"id": number, "message": {"text": place.message}} | _sarif_location(place.location)
        for number, place in enumerate(finding.related)
    ]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": f"{finding.message}\nhelp: {finding.help}" if finding.help else finding.message},
        "locations": [_sarif_location(finding.location)] if finding.location else [],
        "relatedLocations": related,
        "fixes": [_sarif_fix(finding.fix)] if finding.fix else [],
        "occurrenceCount": finding.count,
        "properties": {
            "blame": finding.blame,
            "call": finding.call,
            "error": finding.error,
            "spec": finding.spec,
            "details": [asdict(detail) for detail in finding.details],
        },
    }


def _sarif_fix(fix: Fix) -> Json:
    changes = [
        {
            "artifactLocation": _artifact(edit.file),
            "replacements": [
                {
                    "deletedRegion": {"byteOffset": edit.start, "byteLength": edit.end - edit.start},
                    "insertedContent": {"text": edit.new},
                }
            ],
        }
        for edit in fix.edits
    ]
    return {"description": {"text": fix.description}, "artifactChanges": changes, "properties": {"safe": fix.safe}}


def _artifact(file: str) -> Json:
    path = Path(file)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))}


def _sarif_location(location: Location) -> Json:
    if not location.file:
        return {"logicalLocations": [{"name": location.function or location.module or "?"}]}
    physical: Json = {"artifactLocation": _artifact(location.file)}
    if location.line:
        region = {"startLine": location.line, "startColumn": location.column, "endColumn": location.end_column}
        physical["region"] = {key: value for key, value in region.items() if value}
    return {"physicalLocation": physical}
