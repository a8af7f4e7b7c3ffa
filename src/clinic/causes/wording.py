"""The phrases and details that the findings about a difference have in common."""

from collections.abc import Iterator, Sequence

from clinic.causes.model import Disagreement
from clinic.findings.model import Detail, Finding
from clinic.findings.rules import Rule
from clinic.kernel.model import Flaw, Span
from clinic.launch.differences import ScalarDifference
from clinic.replayer.obstacles import launch_finding
from clinic.valuelog.evidence import Divergence, Growth, Step

_MOST_ULPS = 1000  # beyond this, the two values themselves say more
_GROWTH = {
    "cancellation": "a subtraction of nearly equal numbers enlarges it",
    "rounding": "rounding to a whole number enlarges it",
    "conversion": "a conversion enlarges it",
    "comparison": "a comparison goes different ways",
    "branch": "the work-item takes different branches",
    "amplification": "it grows",
}


def side_names(disagreement: Disagreement) -> tuple[str, str]:
    """Returns what follows a value to say where it came from, such as `on pocl`."""
    first, second = (side.name for side in disagreement.sides)
    return (f"in one run on {first}", "in another") if first == second else (f"on {first}", f"on {second}")


def both(disagreement: Disagreement, values: Sequence[str]) -> str:
    return " and ".join(f"{value} {where}" for value, where in zip(values, side_names(disagreement), strict=True))


def effect(disagreement: Disagreement, scalar: ScalarDifference | None = None) -> str:
    """Returns a clause with the two values of a scalar, by default the first that differs."""
    if not disagreement.differences:
        return "the kernel prints other values"
    scalar = scalar or disagreement.differences[0].samples[0]
    return f"`{scalar.name}` is {both(disagreement, scalar.shown)}"


def item_name(item: Sequence[int]) -> str:
    return f"work-item {item[0]}" if len(item) == 1 else f"work-item ({', '.join(map(str, item))})"


def located(
    disagreement: Disagreement,
    rule: Rule,
    span: Span | None,
    message: str,
    help: str,
    related: Sequence[tuple[Span, str]] = (),
) -> Finding:
    """Returns a finding in the kernel, or at the host's launch if there is no span."""
    launch = disagreement.launch
    if span:
        others = tuple(each for each in related if each[0] != span)
        return launch.finding(Flaw(span, message, help, others, rule=rule.name, kernel=launch.spec.kernel))
    return launch_finding(rule, launch, message, help)


def line_of(disagreement: Disagreement, span: Span) -> int | None:
    """Returns the line's number as a finding would give it."""
    finding = disagreement.launch.finding(Flaw(span, "", rule="allowed-difference"))
    return finding.source.line if finding.source else finding.location.line if finding.location else None


def _step_line(disagreement: Disagreement, steps: tuple[Step, Step], what: str) -> str:
    first = steps[0]
    line = line_of(disagreement, first.source.span)
    time = f" (in pass {first.occurrence})" if first.occurrence and first.occurrence > 1 else ""
    values = both(disagreement, [each.value for each in steps])
    return f"{what} in line {line}{time}, where `{first.source.text}` is {values}"


def _apart(ulps: float | None) -> str:
    return f", {ulps:.3g} ULP apart" if ulps and ulps < _MOST_ULPS else ""


def _growth_line(disagreement: Disagreement, growth: Growth) -> str:
    return _step_line(disagreement, growth.steps, _GROWTH[growth.kind]) + _apart(growth.ulps)


def growth_details(disagreement: Disagreement, divergence: Divergence | None) -> Iterator[Detail]:
    """Follows a difference from the operation at which it starts."""
    if not divergence or not divergence.partings or divergence.item is None:
        return
    start = divergence.partings[0]
    lines = [_step_line(disagreement, start.steps, "the difference starts") + _apart(start.ulps)]
    lines += (_growth_line(disagreement, each) for each in divergence.growth)
    yield Detail(f"followed in {item_name(divergence.item)}", "\n".join(lines))
