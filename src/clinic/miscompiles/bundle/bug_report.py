"""Writes the `report.md` of a miscompile, ready to paste into the vendor's tracker."""

from collections.abc import Iterator

from clinic.causes.model import Side
from clinic.causes.wording import item_name
from clinic.findings.model import Workaround
from clinic.findings.words import counted, listed
from clinic.launch.numbers import Number
from clinic.miscompiles.bundle.folder import program_of
from clinic.miscompiles.bundle.launch_description import launch_description
from clinic.miscompiles.model import Miscompile, ReducedLaunch, RequiredValue
from clinic.reference.describe import describe, show
from clinic.reference.values import contains
from clinic.targets.model import without_host
from clinic.triager.bundle.bundle import anonymous
from clinic.triager.bundle.markdown import block, code, prose, table
from clinic.triager.bundle.report_sections import destination, quoted_program, versions_section, workaround_section
from clinic.valuelog.evidence import Violation

_MOST_ROWS = 8  # of wrong values
_UNOPTIMISED = "-cl-opt-disable"


def _name(side: Side) -> str:
    return code(without_host(side.name))


def _value_on(side: Side, value: RequiredValue) -> Number:
    data = side.result.contents[value.storage][value.offset : value.offset + value.scalar.size]
    return value.scalar.from_bits(int.from_bytes(data, "little"))


def _values(reduced: ReducedLaunch, violation: Violation | None) -> Iterator[str]:
    faulty, reference = reduced.miscompile.disagreement.sides
    wrong = [each for each in reduced.required if each.is_wrong]
    rows = (
        (
            code(each.name),
            describe(each.allowed, each.scalar),
            f"**{show(each.given, each.scalar)}**",
            show(_value_on(reference, each), each.scalar),
        )
        for each in wrong[:_MOST_ROWS]
    )
    yield "## Expected and actual"
    yield table(("Element", "Expected", f"Actual, on {_name(faulty)}", f"On {_name(reference)}"), rows)
    if len(wrong) > _MOST_ROWS:
        yield f"In all, {len(wrong)} of the {len(reduced.required)} values that `reproduce.c` checks are wrong."
    if violation:
        yield prose(f"The first wrong step: in {item_name(violation.step.item)}, {violation.statement}.")


def _observations(reduced: ReducedLaunch) -> Iterator[str]:
    reference = reduced.miscompile.disagreement.sides[1]
    often = "all" if reduced.wrong_runs == reduced.runs > 1 else f"{reduced.wrong_runs} of"
    yield f"The result was wrong in {often} {counted(reduced.runs, 'run')}."
    if _UNOPTIMISED not in program_of(reduced.spec).options:
        yield f"With `{_UNOPTIMISED}`, it is {'right' if reduced.is_right_unoptimised else 'wrong too'}."
    is_right = all(contains(each.allowed, _value_on(reference, each)) for each in reduced.required)
    what = "the right result" if is_right else "another result, which is not right in every value either"
    yield f"{code(reference.about.compiler)} gives {what}."


def _validity(miscompile: Miscompile) -> Iterator[str]:
    if checked_on := miscompile.cause.checked_on:
        targets = listed(dict.fromkeys(code(without_host(each)) for each in checked_on))
        yield (
            f"Clinic's sanitizer ran this launch on {targets}, and found no undefined behaviour that affects the "
            "result. It checks bounds, alignment, uninitialised reads, data races, barriers, and arithmetic such as "
            "signed overflow, division by zero and conversions that are out of range."
        )
    else:
        yield "Clinic's interpreter ran the launch, and met no undefined behaviour."
    yield "The expected values do not rest on a vote among drivers."


def _joined(sections: Iterator[str]) -> str:
    return anonymous("\n\n".join(sections) + "\n")


def _sections(original: Miscompile, reduced: ReducedLaunch, workaround: Workaround | None) -> Iterator[str]:
    miscompile = reduced.miscompile
    faulty, target = miscompile.disagreement.sides[0], miscompile.faulty.target
    is_about_reduced = miscompile.cause is not original.cause or reduced.spec == original.launch.spec
    violation = miscompile.cause.violation if is_about_reduced else None
    yield f"# {_name(faulty)} gives a wrong result for a valid kernel"
    yield destination(target)
    yield from versions_section(target, faulty.about.compiler)
    yield "## Reproducer"
    yield from quoted_program(program_of(reduced.spec))
    yield from launch_description(miscompile.launch)
    yield "The attached `reproduce.c` holds all this and needs only OpenCL. It exits with 1 if the result is wrong:"
    yield block("cc reproduce.c -o reproduce -lOpenCL && ./reproduce", "sh")
    yield from _values(reduced, violation)
    yield "\n".join(f"- {each}" for each in _observations(reduced))
    yield "## Why the kernel is not at fault"
    yield " ".join(_validity(miscompile))
    if workaround:
        yield from workaround_section(workaround)


def bug_report(original: Miscompile, reduced: ReducedLaunch, workaround: Workaround | None) -> str:
    """Returns the report. Every value in it is from the reduced launch."""
    return _joined(_sections(original, reduced, workaround))


def _sections_without_code(miscompile: Miscompile, *, has_workaround: bool) -> Iterator[str]:
    faulty, reference = miscompile.disagreement.sides
    yield f"# {_name(faulty)} gives a wrong result for a valid kernel"
    yield destination(miscompile.faulty.target)
    yield from versions_section(miscompile.faulty.target, faulty.about.compiler)
    yield "## Reproducer"
    yield (
        "The work stopped before the kernel and its data were reduced, so they are left out here. "
        "The same `clinic triage` command goes on from there, and writes this report again."
    )
    yield "## Expected and actual"
    yield (
        "One launch leaves a value that the specification does not allow. "
        f"{code(reference.about.compiler)} gives an allowed value for the same inputs."
    )
    if has_workaround:
        yield from ("## Workaround", "There is one, which is left out here since it quotes the source.")


def report_without_code(miscompile: Miscompile, *, has_workaround: bool) -> str:
    """Returns a report that holds none of the user's code, options or data."""
    return _joined(_sections_without_code(miscompile, has_workaround=has_workaround))
