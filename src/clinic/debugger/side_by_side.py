"""Pairs the steps of one work-item on two targets, up to where they part."""

from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from clinic.debugger.model import Step
from clinic.debugger.values import NOT_KNOWN

Pair = tuple[Step | None, Step | None]


class Paired(NamedTuple):
    indices: list[int]  # of the steps that are the same in both, and are wanted
    parting: list[Pair]  # one pair if they differ in a value, and one for each if they are at different places


def _path(step: Step) -> object:
    return step.kind, step.place[:2], step.function


def _differ(first: Step, second: Step) -> bool:
    values = ([each.value, *(value for _, value in each.inputs)] for each in (first, second))
    texts = [(one.text, other.text) for one, other in zip(*values, strict=False) if one and other]
    is_moved = first.kind == "assignment" and first.name != second.name
    return is_moved or any(one != other and NOT_KNOWN not in one + other for one, other in texts)


def paired(first: Sequence[Step], second: Sequence[Step], wanted: Collection[int] | None) -> Paired:
    """`wanted` has the indices of the steps that count, or is None for all. A different path always counts."""
    indices: list[int] = []
    for index, (one, other) in enumerate(zip_longest(first, second)):
        if not one or not other or _path(one) != _path(other):
            is_one_line = not one or not other or one.place[:2] == other.place[:2]
            return Paired(indices, [(one, other)] if is_one_line else [(one, None), (None, other)])
        is_wanted = wanted is None or index in wanted
        if (is_wanted or one.kind == "branch") and _differ(one, other):
            return Paired(indices, [(one, other)])
        if is_wanted:
            indices.append(index)
    return Paired(indices, [])
