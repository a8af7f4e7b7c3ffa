"""Writes the `report.md` of a miscompile, ready to paste into the vendor's tracker."""

from collections.abc import Iterator

from clinic.causes.model import Side
from clinic.causes.wording import item_name
from clinic.findings.model import Workaround
from clinic.findings.words import counted, listed
from clinic.launch.numbers import Number
from clinic.miscompiles.bundle.folder import program_of
from clinic.miscompiles.bundle.launch_description import launch_description, sampler_meanings
from clinic.miscompiles.bundle.rule_choice import notable_constructs, rules_for
from clinic.miscompiles.bundle.spec_rules import function_rule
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
_FAULTS = {
    "variable": "reads a wrong value from a variable",
    "memory": "reads a wrong value from memory",
    "branch": "takes the wrong branch",
    "loop": "ends a loop too early",
}
# A workaround's own evidence is not quoted, since it describes the user's other kernels and launches.
_CHECKED = {
    "ran": "with this change to the application's kernel, its recorded launches give the right result",
    "proved": "the change keeps the meaning of the application's kernel",
    "built": "the application's kernel builds with this change, but it is not shown to keep the meaning",
}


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
        yield f"These are the first of {len(wrong)} wrong values, among the {len(reduced.required)} that are checked."
    if violation:
        step = f"in {item_name(violation.step.item)}, {violation.statement}"
        yield prose(f"When the kernel also logs its values, the first wrong step is this: {step}.")


def _observations(reduced: ReducedLaunch) -> Iterator[str]:
    reference = reduced.miscompile.disagreement.sides[1]
    often = "all" if reduced.wrong_runs == reduced.runs > 1 else f"{reduced.wrong_runs} of"
    yield f"The result was wrong in {often} {counted(reduced.runs, 'run')}."
    if _UNOPTIMISED not in program_of(reduced.spec).options:
        yield f"`{_UNOPTIMISED}` {'makes it right' if reduced.is_right_unoptimised else 'does not help'}."
    is_right = all(contains(each.allowed, _value_on(reference, each)) for each in reduced.required)
    what = "the right result" if is_right else "another result, which is not right in every value either"
    yield f"{code(reference.about.compiler)} gives {what}."


def _rules(source: str, violation: Violation | None) -> Iterator[str]:
    rules = rules_for(source, violation)
    yield "## What the specification requires"
    if not violation and len(rules) > 1:
        yield "It is not known which step goes wrong. The result rests on these rules:"
    yield "\n".join(f"- {each.text} ([{each.section}]({each.link}))" for each in rules)


def _validity(reduced: ReducedLaunch) -> Iterator[str]:
    cause, (faulty, reference) = reduced.miscompile.cause, reduced.miscompile.disagreement.sides
    if cause.is_interpreted:
        yield "Clinic's interpreter worked out the expected result from the specification, without any driver."
    elif cause.violation:
        yield f"The wrong step is judged from the operands that {_name(faulty)} itself has computed."
    else:
        yield (
            f"The expected values are those of {_name(reference)}, with a margin for floats. {_name(faulty)} gives "
            "another result when the same kernel also logs its values, which the specification does not allow."
        )
    if cause.checked_on:
        targets = listed(dict.fromkeys(code(without_host(each)) for each in cause.checked_on))
        yield (
            f"Clinic's sanitizer checked this launch on {targets}, and found no cause in the kernel. It looks for "
            "accesses that are out of bounds or misaligned, uninitialised reads, data races, divergent barriers, and "
            "undefined arithmetic."
        )
    else:
        yield "Clinic found no cause in the kernel, although not every check of its sanitizer could run."


def _title(faulty: Side, source: str, violation: Violation | None) -> str:
    """Names the wrong step and what else the fault needs, so that the title tells one bug from another."""
    fault, constructs = "gives a wrong result", notable_constructs(source)
    if violation and violation.rule != "operation":
        fault = _FAULTS[violation.rule]
    elif violation:
        operation, type_ = violation.step.operation, code(violation.step.type)
        constructs = [each for each in constructs if each != code(operation)]
        # Beside other constructs, a plain operator is more likely given wrong operands than computed wrongly.
        if function_rule(operation) or not constructs:
            fault += f" for a conversion to {type_}" if operation == "cast" else f" for {code(operation)} ({type_})"
    return f"# {_name(faulty)} {fault}" + (f" in a kernel with {listed(constructs)}" if constructs else "")


def _joined(sections: Iterator[str]) -> str:
    return anonymous("\n\n".join(sections) + "\n")


def _sections(original: Miscompile, reduced: ReducedLaunch, workaround: Workaround | None) -> Iterator[str]:
    miscompile = reduced.miscompile
    faulty, target = miscompile.disagreement.sides[0], miscompile.faulty.target
    is_about_reduced = miscompile.cause is not original.cause or reduced.spec == original.launch.spec
    violation = miscompile.cause.violation if is_about_reduced else None
    program = program_of(reduced.spec)
    yield _title(faulty, program.text, violation)
    yield destination(target)
    yield from versions_section(target, faulty.about)
    yield "## Reproducer"
    yield from quoted_program(program)
    yield from sampler_meanings(program.text)
    yield from launch_description(miscompile.launch)
    yield "The attached `reproduce.c` holds all this and needs only OpenCL. It exits with 1 if the result is wrong:"
    yield block("cc reproduce.c -o reproduce -lOpenCL && ./reproduce", "sh")
    yield from _values(reduced, violation)
    yield "\n".join(f"- {each}" for each in _observations(reduced))
    yield from _rules(program.text, violation)
    yield "## Why the kernel is not at fault"
    yield " ".join(_validity(reduced))
    if reduced.doubts:
        yield "These remarks of the checks apply to the application's own launch too:"
        yield "\n".join(f"- {prose(each)}" for each in reduced.doubts)
    if workaround:
        yield from workaround_section(workaround, _CHECKED[workaround.verified])


def bug_report(original: Miscompile, reduced: ReducedLaunch, workaround: Workaround | None) -> str:
    """Returns the report. Every value in it is from the reduced launch."""
    return _joined(_sections(original, reduced, workaround))


def _sections_without_code(miscompile: Miscompile, *, has_workaround: bool) -> Iterator[str]:
    faulty, reference = miscompile.disagreement.sides
    yield f"# {_name(faulty)} gives a wrong result for a valid kernel"
    yield destination(miscompile.faulty.target)
    yield from versions_section(miscompile.faulty.target, faulty.about)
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
