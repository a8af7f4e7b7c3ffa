"""Renders a report in Clinic's own JSON format, which `docs/results.md` describes."""

from dataclasses import asdict
from typing import Any

from clinic.findings.debug_command import debug_advice
from clinic.findings.model import Detail, Finding, Reduction, Report

Json = dict[str, Any]
_NO_REDUCTION = Reduction(0, 0.0, "", "", 0, 0, is_finished=False)


def json_document(report: Report) -> Json:
    document: Json = {"schema": 1, "verdict": report.verdict, "summary": report.summary}
    document["unchecked"] = report.unchecked
    if report.program_status is not None:
        document |= {"program_status": report.program_status, "calls": report.calls}
    return document | {"findings": [_json_finding(finding) for finding in report.findings]} | extras(report)


def extras(report: Report) -> Json:
    """Returns the members that only some commands have, such as `builds` and `reduction`."""
    tables = {"builds": report.builds, "targets": report.targets}
    found: Json = {name: [asdict(row) for row in rows] for name, rows in tables.items() if rows is not None}
    if report.reduction or report.is_triage:
        found |= {"reduction": asdict(report.reduction or _NO_REDUCTION), "bundle": report.bundle}
    if report.is_triage:
        found["workaround"] = report.workaround and asdict(report.workaround)
    if report.recording:
        found["recording"] = asdict(report.recording)
    if report.inspection:
        found["inspection"] = asdict(report.inspection)
    if report.debugged:
        found |= {"steps": [asdict(each) for each in report.steps or ()], "debugged": asdict(report.debugged)}
    if report.profile:
        found["profile"] = asdict(report.profile)
    if report.differences is not None:
        found["faulty_targets"] = report.faulty_targets
        found["differences"] = [asdict(each) for each in report.differences]
        found["growth"] = [asdict(each) for each in report.growth]
    return found | ({"sanitized": asdict(report.sanitized)} if report.sanitized else {})


def _json_finding(finding: Finding) -> Json:
    related = [asdict(each.location) | {"message": each.message} for each in finding.related]
    details = [json_detail(each) for each in finding.details]
    return asdict(finding) | {"related": related, "details": details, "debug": debug_advice(finding)}


def json_detail(detail: Detail) -> Json:
    """A detail's `kind` is internal, and is left out."""
    return {"title": detail.title, "text": detail.text, "is_aside": detail.is_aside}
