"""Writes `report.md`, ready to paste into the vendor's tracker."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from clinic.builder.logs import readable_stack, what_happens
from clinic.findings.model import Build, Workaround
from clinic.findings.redaction import redacted_log
from clinic.targets.model import Compiler, Outcome, without_host
from clinic.targets.offline import CommandCompiler, OfflineCompiler
from clinic.triager.bundle.bundle import anonymous
from clinic.triager.bundle.markdown import block, code, prose, table
from clinic.triager.bundle.report_sections import (
    destination,
    quoted_program,
    versions_section,
    workaround_section,
)
from clinic.triager.judging import Judgement, TriageEvidence
from clinic.triager.reduce.pool import Candidate

_MOST_LINES = 30  # of a log
_DEEPEST = 40  # frames of a stack


def _without_hosts(text: str) -> str:
    return re.sub(r"`[\w.-]+/([^`/]+)`", r"`\1`", text)


def _reproducer(compiler: Compiler, reduced: Candidate | None) -> Iterator[str]:
    if not reduced:
        yield (
            "The work stopped before the kernel was reduced, so it is left out here. "
            "`clinic triage` on this folder goes on from there, and writes this report again."
        )
        return
    yield from quoted_program(reduced)
    if isinstance(compiler, OfflineCompiler):
        yield block(shlex.join(compiler.command("reduced.cl", reduced.options, ".")), "sh")
    else:
        yield "The attached `reproduce.c` holds this kernel, and needs only OpenCL:"
        yield block("cc reproduce.c -o reproduce -lOpenCL && ./reproduce", "sh")


def _sections(
    compiler: Compiler,
    evidence: TriageEvidence,
    judgement: Judgement,
    reduced: Candidate | None,
    outcome: Outcome,
    workaround: Workaround | None,
) -> Iterator[str]:
    failure, about = outcome.failure, compiler.about()
    assert failure
    kind = {"kernel": "an invalid kernel", "driver": "a valid kernel"}.get(judgement.verdict, "a kernel")
    verb = {"crash": "crashes on", "hang": "hangs on", "error": "refuses"}[outcome.status]
    yield f"# {code(without_host(compiler.name))} {verb} {kind}, at the stage `{failure.stage}`"
    yield destination(compiler)
    if judgement.verdict == "unknown":
        reason = f": {prose(_without_hosts(judgement.reason))}" if reduced else ""
        yield f"It is not settled that this is the compiler's bug{reason}."
    name = about.compiler if reduced or not isinstance(compiler, CommandCompiler) else compiler.name
    yield from versions_section(compiler, about._replace(compiler=name))

    yield "## Reproducer"
    yield from _reproducer(compiler, reduced)

    yield "## Expected"
    if judgement.verdict == "kernel":
        reason = evidence.errors[0].message if evidence.errors else judgement.reason
        yield "An error in the build log" + (f", since {prose(reason)}." if reduced else ".")
    else:
        yield "It builds." if judgement.verdict == "driver" else "It builds, or the build log says why not."
    yield "## Actual"
    often = (
        f" That was so in {evidence.symptom.seen} of {evidence.symptom.runs} fresh processes."
        if evidence.symptom and evidence.symptom.runs > 1
        else ""
    )
    yield f"It {prose(what_happens(outcome.status, failure))}.{often}"
    # Without a confirmed reduction the log is that of the whole source, and quotes it.
    if outcome.log.strip() and reduced and evidence.confirmed:
        yield block("\n".join(redacted_log(outcome.log).strip().splitlines()[:_MOST_LINES]))
    if failure.stack:
        yield from ("The stack:", block(readable_stack(failure, _DEEPEST)))

    if evidence.peers:
        yield "## Other targets"
        yield "The source that this was reduced from:" if reduced else "The same source:"
        rows = dict.fromkeys(map(_row, [replace(compiler.row(outcome), compiler=name), *evidence.peers]))
        yield table(("Target", "Compiler", "Result"), rows)
    if workaround:
        yield from workaround_section(workaround, _without_hosts(workaround.evidence))


def _row(build: Build) -> tuple[str, str, str]:
    result = f"{build.status} at {build.failure.stage}" if build.failure else build.status
    return code(without_host(build.target)), code(build.compiler), result


def bug_report(
    compiler: Compiler,
    evidence: TriageEvidence,
    reduced: Candidate | None,
    outcome: Outcome,
    workaround: Workaround | None,
) -> str:
    """Returns the report. Without `reduced`, it holds none of the user's code or options."""
    return anonymous(
        "\n\n".join(_sections(compiler, evidence, evidence.judgement(), reduced, outcome, workaround)) + "\n"
    )
