"""Says whether a changed program's result is right for one recorded launch.

Two drivers may differ by what the spec allows, so a result that is not the reference's goes to the interpreter, which
works out the allowed values from the original source.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from clinic.causes.explain import is_slight
from clinic.causes.freedoms.atomics.order import AtomicOrder
from clinic.causes.freedoms.experiment import Experiment
from clinic.causes.freedoms.model import CannotTry
from clinic.causes.model import Disagreement, Side
from clinic.causes.requirements import Ruling, rulings_on_first
from clinic.comparer.describing import prints_differently
from clinic.kernel.frontend import FrontEnd
from clinic.launch.differences import ArgumentDifference, ScalarDifference, arrays_of, find_differences, wider_samples
from clinic.launch.model import LaunchResult
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner

# `allowed` is a result that is not the other one, but has only values that the spec allows.
Judgement = Literal["equal", "allowed", "wrong", "unknown"]

_MOST_SAMPLES = 12  # scalars that the interpreter is asked about at first
_MOST_SURVEYED = 128  # scalars that it is asked about before a result counts as allowed


class Drivers(NamedTuple):
    """What results are judged with."""

    faulty: LaunchRunner
    reference: LaunchRunner
    front_end: FrontEnd
    deadline: float  # by `time.monotonic`
    ignores_order: bool = True  # of the entries in a list whose places an atomic operation gives out


def side_of(runner: LaunchRunner, result: LaunchResult) -> Side:
    return Side(runner.name, runner.target.about(), result, runner)


class LaunchJudge:
    """Has the original's results on both drivers, and remembers the values that the interpreter has ruled out."""

    def __init__(self, launch: PreparedLaunch, drivers: Drivers) -> None:
        self.launch = launch
        self.reordered: set[str] = set()  # the lists that were seen with the same entries in another order
        self._drivers = drivers
        self._broken: dict[LaunchRunner, list[tuple[int, Ruling]]] = {}  # each with its storage

    @cached_property
    def on_reference(self) -> LaunchResult:
        return self._drivers.reference.run(self.launch.spec)

    @cached_property
    def on_faulty(self) -> LaunchResult:
        return self._drivers.faulty.run(self.launch.spec)

    @cached_property
    def _order(self) -> AtomicOrder | None:
        drivers = self._drivers
        if drivers.ignores_order and math.prod(self.launch.spec.global_size) > 1:
            side = side_of(drivers.faulty, LaunchResult(()))
            with suppress(CannotTry):
                experiment = Experiment(Disagreement(self.launch, (side, side), (), drivers.front_end, math.inf))
                return AtomicOrder(experiment) if experiment.survey.atomics else None
        return None

    def differences(self, first: LaunchResult, second: LaunchResult) -> tuple[ArgumentDifference, ...]:
        """Leaves out padding, the bits of NaNs, and lists that have the same entries."""
        found = find_differences(self.launch.spec, self.launch.types, first, second)
        found = tuple(each for each in found if each.kind in ("value", "zero-sign"))
        reordered = self._order.reordered_lists(first, second, found) if found and self._order else set()
        self.reordered |= reordered
        return tuple(each for each in found if each.name not in reordered)

    def are_equal(self, first: LaunchResult, second: LaunchResult) -> bool:
        if first.refusal or second.refusal:
            return False
        return not self.differences(first, second) and not prints_differently(first, second)

    def disagreement(self, first: Side, second: Side) -> Disagreement:
        differences = self.differences(first.result, second.result)
        return Disagreement(self.launch, (first, second), differences, self._drivers.front_end, self._drivers.deadline)

    def judged(self, side: Side, other: Side) -> Judgement:
        """Judges the first side's result where it differs from the other's. Neither was refused."""
        if self.are_equal(side.result, other.result):
            return "equal"
        assert side.runner
        broken = self._broken.setdefault(side.runner, [])
        if not all(ruling.allows(side.result.contents[storage]) for storage, ruling in broken):
            return "wrong"
        disagreement, rulings = self.disagreement(side, other), list[Ruling]()
        for choose in (_leading_samples, _surveyed_samples):
            scalars = choose(disagreement)
            found = rulings_on_first(disagreement, scalars) if scalars else []
            if wrong := [(storage, ruling) for storage, ruling in found if ruling.conforms is False]:
                broken += wrong
                return "wrong"
            rulings += (ruling for _, ruling in found)
            if not _vouch_for(rulings, disagreement.differences):
                return "unknown"
        return "unknown" if prints_differently(side.result, other.result) else "allowed"

    def judged_on_faulty(self, result: LaunchResult) -> Judgement:
        """Compares with the reference's result, or with the faulty driver's own if the reference gives none."""
        drivers = self._drivers
        if self.on_reference.refusal:
            return self.judged(side_of(drivers.faulty, result), side_of(drivers.faulty, self.on_faulty))
        return self.judged(side_of(drivers.faulty, result), side_of(drivers.reference, self.on_reference))


def _leading_samples(disagreement: Disagreement) -> list[ScalarDifference]:
    differences = disagreement.differences
    samples = [*(each.largest for each in differences), *(sample for each in differences for sample in each.samples)]
    return list(dict.fromkeys(samples))[: max(_MOST_SAMPLES, len(differences))]


def _surveyed_samples(disagreement: Disagreement) -> list[ScalarDifference]:
    launch, differing = disagreement.launch, {each.samples[0].argument for each in disagreement.differences}
    found = []
    for array in (each for each in arrays_of(launch.spec, launch.types) if each.argument in differing):
        first, second = (side.result.contents[array.storage] for side in disagreement.sides)
        found += wider_samples(array, first, second, max(_MOST_SURVEYED // len(differing), 1))
    leading = _leading_samples(disagreement)
    return [each for each in found if each not in leading]


def _vouch_for(rulings: Sequence[Ruling], differences: Sequence[ArgumentDifference]) -> bool:
    """The interpreter's bounds may be too wide, so they vouch only for a small difference."""
    kinds = {each.kind for each in rulings}
    return kinds <= {"exact"} or (kinds <= {"exact", "bounded"} and all(map(is_slight, differences)))
