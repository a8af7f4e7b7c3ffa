"""Lists the differences of a recording, chooses the launches whose cause is to be found, and finds it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clinic import progress
from clinic.causes import other_results
from clinic.causes.conditions import conditions_of
from clinic.causes.explain import find_cause
from clinic.causes.model import Cause, Disagreement, Side
from clinic.causes.requirements import requirements_of
from clinic.comparer.describing import entry_for, printed_entry
from clinic.comparer.mismatches import Mismatch
from clinic.comparer.targets import recorded_label
from clinic.findings.model import Detail, Difference
from clinic.findings.words import counted, listed
from clinic.kernel.frontend import FrontEnd
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer

_MOST_DIFFERENCES = 1000  # in a report, apart from those of the launches that are examined
_MOST_MAPS = 12
_MUCH_LARGER = 16  # times the first launch's error; a later launch with such an error may have another cause
_SHARES_OF_TIME = 3  # one launch may take so many times its share of the time that is left, since most need less
_UNREPEATED = "the program's own run gave this result, but no replay on the same driver does"
_UNREPEATED_HELP = (
    "look for host code or another queue that uses this memory during the launch, and for a changed floating-point "
    "mode, as after linking with `-ffast-math`; if the result is only rarely wrong, record it again"
)


@dataclass
class Case:
    """A mismatch whose cause is looked for."""

    mismatch: Mismatch
    entries: list[Difference]
    cause: Cause | None = None


@dataclass
class _Group:
    """The launches in which one kernel differs between the same targets, in the same arguments."""

    first: Case
    largest: Case | None = None  # if its error is much larger than that of the first
    launches: int = 1


def _names(mismatch: Mismatch) -> tuple[str, str]:
    first, second = (side.name for side in mismatch.sides)
    if mismatch.is_unrepeated:
        return recorded_label(first), second
    return first, f"{second} (another run)" if first == second else second


def _entries(mismatch: Mismatch, *, with_maps: bool) -> list[Difference]:
    names, results = _names(mismatch), [side.result for side in mismatch.sides]
    entries = [entry_for(mismatch.launch, each, names, results if with_maps else None) for each in mismatch.differences]
    entries += filter(None, [printed_entry(mismatch.launch, names, results)])
    for entry in entries:
        for name, same_on in zip(names, mismatch.same_on, strict=True):
            entry.values |= dict.fromkeys(same_on, entry.values[name])
    return entries


class Investigation:
    """Is given the mismatches in the order of their launches. It keeps the data of at most two of each group."""

    def __init__(self) -> None:
        self._listed: list[Difference] = []  # of the launches that are not examined
        self._groups: dict[object, _Group] = {}
        self.launches: set[int] = set()  # the numbers of those that differ

    def add(self, mismatch: Mismatch) -> None:
        spec, arguments = mismatch.launch.spec, tuple((each.name, each.kind) for each in mismatch.differences)
        key = spec.program, spec.kernel, _names(mismatch), arguments
        self.launches.add(mismatch.launch.recorded.number)
        if not (group := self._groups.get(key)):
            self._groups[key] = _Group(Case(mismatch, _entries(mismatch, with_maps=len(self._groups) < _MOST_MAPS)))
            return
        group.launches += 1
        case: Case | None = Case(mismatch, _entries(mismatch, with_maps=False))
        limit = group.largest.mismatch.relative_error if group.largest else 0.0
        if mismatch.relative_error > max(limit, group.first.mismatch.relative_error * _MUCH_LARGER):
            case, group.largest = group.largest, case
        if case and len(self._listed) < _MOST_DIFFERENCES:
            self._listed += case.entries

    @property
    def cases(self) -> list[Case]:
        """In the order of their launches."""
        found = (case for group in self._groups.values() for case in (group.first, group.largest) if case)
        return sorted(found, key=lambda case: case.mismatch.launch.recorded.number)

    @property
    def differences(self) -> list[Difference]:
        return sorted([*(each for case in self.cases for each in case.entries), *self._listed], key=lambda e: e.launch)

    def examine(
        self, front_end: FrontEnd, sanitizer: LaunchSanitizer, runners: Sequence[LaunchRunner], deadline: float
    ) -> Iterator[Case]:
        """Examines the first launch that differs, and then the others from the largest error to the smallest.

        It yields each case with its cause, so the caller may stop at any of them.
        """
        cases = self.cases
        cases[1:] = sorted(cases[1:], key=lambda case: -case.mismatch.relative_error)
        for done, case in enumerate(cases):
            now, launch = time.monotonic(), case.mismatch.launch
            if now >= deadline:
                break
            progress.status(f"finding out why launch {launch.recorded.number} (`{launch.spec.kernel}`) differs")
            share = min(_SHARES_OF_TIME / (len(cases) - done), 1) * (deadline - now)
            disagreement = _disagreement(case.mismatch, front_end, now + share)
            others = [each for each in runners if all(side.runner is not each for side in disagreement.sides)]
            case.cause = _adjusted(case.mismatch, disagreement, find_cause(disagreement, sanitizer, others), others)
            for entry in case.entries:
                entry.cause = case.cause.verdict
            yield case

    def causes(self, front_end: FrontEnd) -> Iterator[Cause]:
        """Yields one for each case, in the order of the launches. A case that was not examined gets `unknown`."""
        launches = {id(group.first): group.launches for group in self._groups.values()}
        for case in self.cases:
            number = case.mismatch.launch.recorded.number
            help = f"there was no time to examine it; raise `--budget`, or choose this launch with `--launch {number}`"
            cause = case.cause or other_results.unexplained(_disagreement(case.mismatch, front_end, 0), None, (), help)
            if later := launches.get(id(case), 1) - 1:
                text = f"the same arguments differ in {counted(later, 'later launch', 'later launches')} of this kernel"
                cause.findings[0].details.append(Detail("repeats", f"{text}; `--launch` examines any of them"))
            yield cause


def _disagreement(mismatch: Mismatch, front_end: FrontEnd, deadline: float) -> Disagreement:
    first, second = mismatch.sides
    if mismatch.is_unrepeated:
        first = first._replace(name=recorded_label(first.name), runner=None)
    return Disagreement(mismatch.launch, (first, second), mismatch.differences, front_end, deadline)


def _is_wrong_too(disagreement: Disagreement, faulty: int, other: LaunchRunner) -> bool:
    """The spec may allow one device a result that it rules out for another, as when only one flushes denormals."""
    sides = list(disagreement.sides)
    sides[faulty] = Side(other.name, other.target.about(), sides[faulty].result, other)
    pair = sides[faulty], disagreement.sides[faulty]
    if len({(conditions_of(disagreement, each), each.has_double) for each in pair}) == 1:
        return True
    scalars = [each.largest for each in disagreement.differences]
    requirements = requirements_of(disagreement._replace(sides=(sides[0], sides[1])), scalars)
    return any(each.faulty_side == faulty for each in requirements)


def _adjusted(mismatch: Mismatch, disagreement: Disagreement, cause: Cause, others: Sequence[LaunchRunner]) -> Cause:
    """Adds what the search for a cause does not know: how the further targets and the repeated runs have behaved."""
    if mismatch.is_unrepeated and cause.verdict in ("driver", "unknown"):
        return other_results.unexplained(disagreement, None, [_UNREPEATED], _UNREPEATED_HELP)
    first, second = (side.name for side in mismatch.sides)
    if mismatch.varying and first != second:
        text = f"the result also changes from run to run on {listed(mismatch.varying)}"
        cause.findings[0].details.append(Detail("varies", text))
    for index, same_on in enumerate(mismatch.same_on):
        if same_on and mismatch.sides[index].name in cause.faulty_targets:
            wrong = [each.name for each in others if each.name in same_on and _is_wrong_too(disagreement, index, each)]
            title = "also wrong" if len(wrong) == len(same_on) else "other targets"
            cause.findings[0].details.append(Detail(title, f"the result is the same on {listed(same_on)}"))
            cause = cause._replace(faulty_targets=(*cause.faulty_targets, *wrong))
    return cause
