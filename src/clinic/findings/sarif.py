"""Renders a report as SARIF 2.1.0, with everything that GitHub's code scanning requires."""

import hashlib
import os
import textwrap
from importlib.metadata import version
from urllib.parse import quote

from clinic.findings.debug_command import debug_advice
from clinic.findings.json_format import Json, extras, json_detail
from clinic.findings.model import Finding, Fix, Location, Report
from clinic.findings.repository import line_hash, path_in_repository
from clinic.findings.rules import RULES, Rule
from clinic.findings.sources import source_line
from clinic.findings.text import location_name

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub refuses a file that exceeds one of these limits.
MOST_RESULTS = 25_000
_MOST_RELATED = 999
_LONGEST_DESCRIPTION = 1000
_RANKS = {"error": 0, "warning": 1, "note": 2}


def sarif_document(report: Report) -> Json:
    findings = report.findings
    if len(findings) > MOST_RESULTS:
        findings = sorted(findings, key=lambda finding: _RANKS[finding.severity])[:MOST_RESULTS]
    rules = [_rule(RULES[name]) for name in sorted({finding.rule for finding in findings})]
    facts: Json = {"verdict": report.verdict, "summary": report.summary, "unchecked": report.unchecked}
    run = {
        "tool": {"driver": {"name": "Clinic", "version": version("opencl-clinic"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in findings],
        "properties": facts | {"results_left_out": len(report.findings) - len(findings)} | extras(report),
    }
    return {"version": "2.1.0", "runs": [run], "$schema": _SCHEMA}  # `outputs.py` recognises this order of keys


def _rule(rule: Rule) -> Json:
    summary, why, bad, good = rule.documentation
    prose = "\n\n".join(filter(None, (summary, why)))
    examples = {"Bad": bad, "Good": good} if bad else {}
    return {
        "id": rule.name,
        "shortDescription": {"text": textwrap.shorten(summary, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": textwrap.shorten(prose, _LONGEST_DESCRIPTION)},
        "help": {
            "text": prose + "".join(f"\n\n{title}:\n{code}" for title, code in examples.items()),
            "markdown": prose + "".join(f"\n\n{title}:\n\n```c\n{code}\n```" for title, code in examples.items()),
        },
        "defaultConfiguration": {"level": rule.severity},
    } | ({"helpUri": rule.spec} if rule.spec else {})


def _without_links(text: str) -> str:
    """Escapes text for a SARIF message, in which `[words](1)` would be a link."""
    return text.replace("](", "] (")


def _message(finding: Finding) -> str:
    """Returns a result's message. It links to each related location, since GitHub shows only those that it links to."""
    lines = [_without_links(finding.message)]
    if finding.location and not finding.location.file:
        lines.append(_without_links(f"in {location_name(finding.location)}"))
    for number, each in enumerate(finding.related[:_MOST_RELATED]):
        name = location_name(each.location).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
        lines.append(f"{f'[{name}]({number})' if each.location.file else name}: {_without_links(each.message)}")
    if finding.help:
        lines.append(_without_links(f"help: {finding.help}"))
    if advice := debug_advice(finding):
        lines.append(_without_links(f"debug: {advice}"))
    return "\n".join(lines)


def _main_location(finding: Finding) -> Location:
    """Returns the first of a finding's locations that has a file, since GitHub refuses a result without one."""
    locations = [finding.location, *(each.location for each in finding.related)]
    return next((each for each in locations if each and each.file), finding.location or Location())


def _fingerprint(finding: Finding, location: Location) -> str:
    of_line = line_hash(location.file, location.line or 1) if location.file else None
    identity = ascii((finding.rule, finding.call, finding.kernel, location.file, location.function, location.module))
    return of_line or f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}:1"


def _result(finding: Finding) -> Json:
    location = _main_location(finding)
    related = [
        {"id": number, "message": {"text": _without_links(each.message) or "here"}} | _location(each.location)
        for number, each in enumerate(finding.related[:_MOST_RELATED])
        if each.location.file
    ]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": _message(finding)},
        "locations": [_location(location)],
        "relatedLocations": related,
        "partialFingerprints": {"primaryLocationLineHash": _fingerprint(finding, location)},
        "fixes": [_fix(finding.fix)] if finding.fix else [],
        "occurrenceCount": finding.count,
        "properties": {
            "blame": finding.blame,
            "call": finding.call,
            "error": finding.error,
            "spec": finding.spec,
            "kernel": finding.kernel,
            "details": [json_detail(detail) for detail in finding.details],
        },
    }


def _fix(fix: Fix) -> Json:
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
    path = path_in_repository(file)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))}


def _location(location: Location) -> Json:
    """Returns a SARIF location.

    One without columns covers its whole line, and one without a line is at line 1. One without a file is at the name of
    its module, or else at the repository's root.
    """
    line, column = location.line or 1, location.column or 1
    text = source_line(location.file, line) if location.file else None
    end = location.end_column or max(len(text or ""), column) + 1
    region = {"startLine": line, "startColumn": column, "endLine": line, "endColumn": end}
    if location.file:
        return {"physicalLocation": {"artifactLocation": _artifact(location.file), "region": region}}
    physical = {"artifactLocation": {"uri": quote(os.fsencode(location.module or "."))}, "region": region}
    name = location.function or location.module
    return {"physicalLocation": physical} | ({"logicalLocations": [{"name": name}]} if name else {})
