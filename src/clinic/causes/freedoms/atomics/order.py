"""Decides whether the order of atomic operations explains every argument that differs."""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from clinic.causes.freedoms import rules
from clinic.causes.freedoms.atomic_uses import Atomic
from clinic.causes.freedoms.atomics.entries import Listed, have_same_elements, have_same_records
from clinic.causes.freedoms.atomics.updates import Updates
from clinic.causes.freedoms.experiment import Differences, Experiment
from clinic.causes.freedoms.model import CannotTry, Freedom, Use
from clinic.causes.freedoms.rewriting import Code
from clinic.findings.words import quoted
from clinic.launch.differences import arrays_of
from clinic.launch.elements import ElementArray
from clinic.launch.model import LaunchResult

LIST = Freedom(
    "the order of atomic operations",
    rules.ATOMIC_ORDER,
    "work-items may reach {} in any order, so the results hold the same entries in other places",
    "sort the entries before you compare or use them; or give each work-item its place with a prefix sum",
)
WINNER = LIST._replace(
    statement="work-items may reach {} in any order, so another one's value is left in memory",
    help="choose the winner by its value, as `atomic_min` or `atomic_max` does",
)
SUM = LIST._replace(
    statement="work-items may reach {} in any order, and the order of a floating-point sum changes its rounding",
    help="add scaled integers with `atomic_add`; or write one sum for each work-group, and add those in a fixed order",
)


class _Reason(NamedTuple):
    freedom: Freedom
    code: Code
    evidence: str
    is_proved: bool = True


def _names(arrays: list[ElementArray]) -> str:
    return quoted(array.name for array in arrays)


class AtomicOrder:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._obstacle: CannotTry | None = None  # to logging the updates
        self._arrays = {array.name: array for array in arrays_of(experiment.launch.spec, experiment.launch.types)}

    def explains(self, first: LaunchResult, second: LaunchResult, differences: Differences) -> bool:
        try:
            return self._reasons(first, second, differences) is not None
        except CannotTry:
            return False

    def are_reordered_lists(self, first: LaunchResult, second: LaunchResult) -> bool:
        """Whether only lists differ, and hold the same entries. It runs nothing, so it takes any range's results."""
        differences = self._experiment.differences(first, second)
        return self.reordered_lists(first, second, differences) == {each.name for each in differences}

    def reordered_lists(self, first: LaunchResult, second: LaunchResult, differences: Differences) -> set[str]:
        """Returns the names of the differing arguments that are lists with the same entries."""
        lists = self._sorted_out(differences)[0].values()
        return {each.array.name for some in lists if have_same_records(some, first, second) for each in some}

    def uses(self, first: LaunchResult, second: LaunchResult) -> list[Use]:
        """Takes two results that are equal, or that `explains` accepts."""
        differences = self._experiment.differences(first, second)
        reasons = self._reasons(first, second, differences) if differences else None
        place = self._experiment.live[0].place
        return [Use(each.freedom, (place(each.code),), each.evidence, each.is_proved) for each in reasons or ()]

    def note_failure(self) -> None:
        """Notes the attempt, if an atomic operation may affect what differs."""
        differing = self._experiment.differing
        atomics = self._experiment.survey.atomics
        if not any(each.reached & differing or (each.role != "none" and each.targets & differing) for each in atomics):
            return
        reason = "the results are not the same entries in another order, but the order may show in other ways"
        self._experiment.note_untried(LIST, self._obstacle or reason)

    @cached_property
    def _updates(self) -> Updates | None:
        try:
            return Updates(self._experiment)
        except CannotTry as error:
            self._obstacle = error
            return None

    def _sorted_out(self, differences: Differences) -> tuple[dict[tuple[Code, ...], list[Listed]], list[ElementArray]]:
        """Returns the differing arrays that atomics give indices for, by those atomics, and then the others."""
        atomics = self._experiment.survey.atomics
        lists: dict[tuple[Code, ...], list[Listed]] = defaultdict(list)
        others = []
        for array in (self._arrays[each.name] for each in differences):
            if indexing := [each for each in atomics if array.argument in each.record_sizes]:
                size = math.gcd(*(each.record_sizes[array.argument] for each in indexing))
                lists[tuple(each.code for each in indexing)].append(Listed(array, size))
            else:
                others.append(array)
        return lists, others

    def _reasons(self, first: LaunchResult, second: LaunchResult, differences: Differences) -> list[_Reason] | None:
        if not (atomics := self._experiment.survey.atomics):
            return None
        lists, others = self._sorted_out(differences)
        reasons = []
        for codes, parallel in lists.items():
            if not have_same_records(parallel, first, second):
                return None
            evidence = f"Both results have the same entries in {_names([each.array for each in parallel])}."
            reasons.append(_Reason(LIST, codes[0], evidence))
        if others and (chain := self._chain(atomics, others, first, second)):
            return [*reasons, chain]
        for array in others:
            if not (reason := self._reason_for(atomics, array, first, second)):
                return None
            reasons.append(reason)
        return list({(each.freedom, each.code): each for each in reversed(reasons)}.values())[::-1]

    def _chain(
        self, atomics: tuple[Atomic, ...], arrays: list[ElementArray], first: LaunchResult, second: LaunchResult
    ) -> _Reason | None:
        """An exchange loses no value, so what it has left and what it has returned are the same in any order."""
        indices = {array.argument for array in arrays}
        for atomic in (each for each in atomics if each.is_exchange and each.role == "winner"):
            is_linking = len(indices) > 1 and indices <= atomic.targets | atomic.reached
            if is_linking and have_same_elements(arrays, first, second):
                return _Reason(LIST, atomic.code, f"Together, {_names(arrays)} have the same values in both results.")
        return None

    def _reason_for(
        self, atomics: tuple[Atomic, ...], array: ElementArray, first: LaunchResult, second: LaunchResult
    ) -> _Reason | None:
        changing = [each for each in atomics if array.argument in each.targets and each.role != "none"]
        reaching = [each for each in atomics if array.argument in each.reached and each.role != "sum"]
        if reaching and have_same_elements([array], first, second):
            return _Reason(LIST, reaching[0].code, f"Both results have the same values in `{array.name}`.")
        if not changing or not self._updates:
            return None
        if not (match := self._updates.match(array, first, second)):
            return None
        code = next(each.code for each in changing if (each.role == "sum") == match.is_sum)
        if match.is_sum:
            evidence = f"Each sum in `{array.name}` is as near to the total of its terms as reordering them allows."
            return _Reason(SUM, code, evidence, match.is_proved)
        return _Reason(WINNER, code, f"Each value that differs in `{array.name}` is one that a work-item writes there.")
