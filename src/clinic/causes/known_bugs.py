"""Says whether a proved wrong result is one of the bugs in the table of hazards."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from clinic.causes.model import Disagreement
from clinic.causes.wording import line_of
from clinic.findings.model import Detail
from clinic.interpreter.model import Step
from clinic.kernel.model import DriverVersion, HazardMatch, Span
from clinic.recording.model import RecordedDevice
from clinic.valuelog.evidence import Violation

_MATCHES = "clinic.kernel.rules.hazards.matching:matches"
_MOST_BUGS = 2  # more guesses would not help


class KnownBug(NamedTuple):
    """An entry of the table whose construct is in the kernel, and which names the faulty driver and its version."""

    match: HazardMatch
    is_at_wrong_step: bool  # the step that is proved wrong is the construct; otherwise the cause may be another

    @property
    def source(self) -> str:
        """A link to the report, or a phrase that says that there is none."""
        is_public = self.match.source != "measured"
        return self.match.source if is_public else "Clinic's own measurements; no public report is known"


def _driver_of(disagreement: Disagreement, index: int) -> DriverVersion:
    side = disagreement.sides[index]
    family = (side.runner and side.runner.target.family) or RecordedDevice(side.name, {}).family
    return DriverVersion(family, str(side.about.properties.get("CL_DRIVER_VERSION", "")))


class _Suspect(NamedTuple):
    """A step that is wrong, or may be."""

    span: Span
    operands: tuple[str, ...]
    lane: int | None = None

    def fits(self, match: HazardMatch) -> bool:
        has_symptoms = re.search(match.operands, " ".join(self.operands)) and match.lane in (None, self.lane)
        return self.span == match.span and bool(has_symptoms)


def known_bugs(
    disagreement: Disagreement, side: int, violation: Violation | None, last_steps: Iterable[Step] = ()
) -> list[KnownBug]:
    """Returns the likeliest bugs of the faulty side. `last_steps` led to the required value, and may all be right.

    A construct that most kernels have counts only as the wrong step, or as one of the last if no step is proved wrong.
    """
    launch, driver = disagreement.launch, _driver_of(disagreement, side)
    found = disagreement.front_end.on_tree_later(_MATCHES, launch.unit, launch.spec.kernel, driver).result() or []
    if violation:
        steps = filter(None, (violation.step, violation.related))
        suspects = [_Suspect(each.source.span, each.operands, each.lane) for each in steps]
    else:
        suspects = [_Suspect(each.place.span, each.operands) for each in last_steps]
    fitting = [match for match in found if any(each.fits(match) for each in suspects)]
    is_proved = bool(violation and fitting)
    spans = {each.span for each in suspects}
    others = [] if is_proved else [each for each in found if not each.is_common and each.span not in spans]
    by_name: dict[str, KnownBug] = {}
    for match in (*fitting, *others):
        by_name.setdefault(match.name, KnownBug(match, is_proved))
    return list(by_name.values())[:_MOST_BUGS]


def known_bug_detail(disagreement: Disagreement, bug: KnownBug) -> Detail:
    match, line = bug.match, line_of(disagreement, bug.match.span)
    lines = (
        f"{f'in line {line}, ' if line else ''}{match.what}, and {match.failure}",
        f"to avoid it, {match.workaround}",
        f"source: {bug.source}",
    )
    return Detail("known bug" if bug.is_at_wrong_step else "possibly a known bug", "\n".join(lines))
