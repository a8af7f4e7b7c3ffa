"""Hands a source that a program built to triage, after its compiler has taken the program down."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from clinic.builder.rules import finding
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding, Related, Report
from clinic.host.builds import Parsed
from clinic.kernel.model import Span
from clinic.kernel.sources import File
from clinic.kernel.stitching import Stitched, with_includes
from clinic.runner.wishes import Suspect, Wishes
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.drivers import Driver, Listing, driver_of
from clinic.targets.model import Settings
from clinic.triager import conclusion, rules
from clinic.triager.case import Case
from clinic.triager.inquiry import Inquiry, Limits
from clinic.triager.triage import pursued

_BUDGET = 30.0  # seconds
_REDUCING = 0.4  # of that: the patch matters more here than the last characters
_SAID_BY_TRIAGE = ("last calls", "stack", "source", "options", "call in flight")


def case_of(suspect: Suspect) -> Case:
    """A source that is one whole file is patched there. One from strings is patched as the bundle's `original.cl`."""
    unit = suspect.parsed.unit
    found = suspect.locate(Span(None, len(unit.source) // 2, len(unit.source) // 2))
    is_file = found and not found[0].is_embedded and found[0].text == unit.source
    if found and is_file:  # the driver gets a string, and so does not look for headers beside the file
        is_file = Stitched(found[0].file, unit.options, unit.directory).text == with_includes(unit)
    file = found[0].file if found and is_file else File(os.path.join(unit.directory, "kernel.cl"), unit.source)
    stitched = Stitched(file, unit.options, unit.directory)

    def locate(span: Span) -> Any:
        where = stitched.locate(span)
        return suspect.locate(Span(None, where[1], where[1])) if where and where[0].file is file else where

    name = Path(found[0].file.path if found else file.path).stem
    return Case(f"{name}.bundle", stitched, unit.options, None if is_file else locate, suspect.group)


def compiler_of(parsed: Parsed, environment: Mapping[str, str]) -> DriverCompiler:
    """Raises `ClinicError` if the driver does not work in a worker."""
    driver = Driver(driver_of(parsed.library) or Path(parsed.library).name.split(".")[0], parsed.library)
    settings = Settings.here(environment=environment)._replace(directory=parsed.unit.directory)
    first = DriverCompiler(Listing(driver, ""), 0, settings)
    try:
        names = [device.get("CL_DEVICE_NAME") for device in first.devices()]
        index = names.index(parsed.device_name.strip()) if parsed.device_name.strip() in names else 0
    except BaseException:
        first.close()
        raise
    if index:
        first.close()
    return first.twin(device=index) if index else first


def triaged(inquiry: Inquiry, wishes: Wishes) -> Report:
    wanted = None if isinstance(wishes.bundle, bool) else wishes.bundle
    try:
        bundle = pursued(inquiry, wanted, keeps=bool(wishes.bundle))
    except ClinicError as error:  # a folder that cannot be written must not cost the verdict
        report = conclusion.report(inquiry, None if inquiry.reducer else pursued(inquiry, None, keeps=False))
        report.findings.append(finding(rules.BUNDLE, f"no bundle was written: {error}"))
        return report
    return conclusion.report(inquiry, bundle)


def take_over(ours: Finding, report: Report) -> list[Finding]:
    """Puts what triage says of the failure into the run's own finding of it. Gives triage's other findings."""
    failure = next(each for each in report.findings if any(detail.title == "signature" for detail in each.details))
    ours.blame, ours.help = failure.blame, failure.help
    ours.details = [dataclasses.replace(each, is_aside=each.title in _SAID_BY_TRIAGE) for each in ours.details]
    ours.details += [Detail("alone", failure.message), *failure.details]
    if failure.location:
        ours.related.append(Related(failure.location, "this sets it off" if report.workaround else "it fails on this"))
    return [each for each in report.findings if each is not failure]


def after_crash(crash: Finding, suspect: Suspect, wishes: Wishes) -> Report | None:
    """Adds to the finding. The report has the further findings, and is None unless the crash repeats alone."""
    try:
        with (
            closing(compiler := compiler_of(suspect.parsed, wishes.environment)),
            closing(
                Inquiry(
                    case_of(suspect), compiler, Limits(wishes.budget or _BUDGET, reducing=_REDUCING), wishes.on_progress
                )
            ) as inquiry,
        ):
            symptom = inquiry.observe().symptom
            if not symptom or symptom.outcome.status != "crash":
                crash.details.append(Detail("alone", "the compiler does not crash on this source in a fresh process"))
                crash.help = "something before the build may have damaged the process: try `-fsanitize=address`"
                return None
            report = triaged(inquiry, wishes)
    except ClinicError as error:
        crash.details.append(Detail("alone", f"it could not be tried: {error}"))
        return None
    report.findings = take_over(crash, report)
    return report
