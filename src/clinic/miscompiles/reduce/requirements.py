"""Works out which values a candidate's result must have, and in what way a driver's result is wrong."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

from clinic.causes.model import Disagreement
from clinic.causes.requirements import requirements_of
from clinic.interpreter.whole_launch import WholeLaunch
from clinic.launch.differences import arrays_of, differing_scalars, wider_samples
from clinic.launch.elements import PADDING, SCALARS, byte_table
from clinic.launch.model import Content, LaunchResult
from clinic.launch.numbers import Number, Scalar
from clinic.miscompiles.model import RequiredValue
from clinic.reference.model import Freedom
from clinic.reference.values import Anything, Interval, bounds_of
from clinic.replayer.model import PreparedLaunch

ErrorKind = Literal["large", "slight", "zero-sign"]

_SLIGHT = 2**-16  # a relative error, as in `causes/wrong_results.py`
_TOLERANCE = 2**-10  # relative to an argument's largest differing value, where no more than a reference is known
_MOST_UNWRITTEN = 16  # changed scalars that nothing writes, in one argument
_MOST_SAMPLES = 16


def _number(content: Content | None, offset: int, scalar: Scalar) -> Number:
    assert content is not None
    return scalar.from_bits(int.from_bytes(content[offset : offset + scalar.size], "little"))


def error_kind(value: RequiredValue) -> ErrorKind:
    """Takes a value that is wrong."""
    low, high = bounds_of(value.allowed)
    if not value.scalar.is_float or not all(map(math.isfinite, (low, high, value.given))):
        return "large"
    if not (error := max(low - value.given, value.given - high)):
        return "zero-sign"
    return "slight" if error <= _SLIGHT * max(abs(low), abs(high)) else "large"


def given_by(result: LaunchResult, required: Iterable[RequiredValue]) -> list[RequiredValue]:
    return [each._replace(given=_number(result.contents[each.storage], each.offset, each.scalar)) for each in required]


def _changed_without_store(launch: PreparedLaunch, whole: WholeLaunch, result: LaunchResult) -> Iterator[RequiredValue]:
    written = {(each.storage, each.offset + at) for each in whole.stores for at in range(each.scalar.size)}
    for array in arrays_of(launch.spec, launch.types):
        before, after = launch.spec.storages[array.storage].content, result.contents[array.storage]
        found, table = 0, byte_table(array.element)
        for offset in (int(at) for chunk in differing_scalars(array, before or b"", after) for at in chunk.offsets):
            index = table.scalars[(offset - array.start) % array.element.size]
            scalar = SCALARS[index]
            if index != PADDING and written.isdisjoint((array.storage, offset + at) for at in range(scalar.size)):
                values = (_number(each, offset, scalar) for each in (before, after))
                yield RequiredValue(array.storage, offset, scalar, array.name_at(offset), *values)
                if (found := found + 1) == _MOST_UNWRITTEN:
                    break


def by_interpreter(launch: PreparedLaunch, whole: WholeLaunch, result: LaunchResult) -> list[RequiredValue]:
    """Returns each stored value that has bounds, and those that must have kept their input but did not."""
    arrays, found = arrays_of(launch.spec, launch.types), list(_changed_without_store(launch, whole, result))
    for storage, offset, scalar, allowed, _ in whole.stores:
        array = next((each for each in arrays if each.storage == storage and each.start <= offset < each.end), None)
        if array and not isinstance(allowed, Anything):
            given = _number(result.contents[storage], offset, scalar)
            found.append(RequiredValue(storage, offset, scalar, array.name_at(offset), allowed, given))
    return sorted(found, key=lambda each: each[:2])


def _by_reference(disagreement: Disagreement) -> Iterator[RequiredValue]:
    """Takes the reference's values for right. A float may differ by much more than rounding changes it."""
    launch, results = disagreement.launch, [side.result for side in disagreement.sides]
    differing = {each.samples[0].argument: each for each in disagreement.differences if each.kind == "value"}
    for array in (each for each in arrays_of(launch.spec, launch.types) if each.argument in differing):
        margin = _TOLERANCE * differing[array.argument].largest_value
        first, second = (each.contents[array.storage] for each in results)
        for sample in (each for each in wider_samples(array, first, second, _MOST_SAMPLES) if each.kind == "value"):
            given, right = sample.values
            is_inexact = sample.type.is_float and math.isfinite(right)
            allowed = Interval(right - margin, right + margin, Freedom.ACCURACY) if is_inexact else right
            yield RequiredValue(sample.storage, sample.offset, sample.type, sample.name, allowed, given)


def by_comparison(disagreement: Disagreement) -> list[RequiredValue]:
    """Serves where a launch cannot be interpreted whole. The interpreter still rules on a few values if it can."""
    differences = [each for each in disagreement.differences if each.kind in ("value", "zero-sign")]
    samples = [sample for each in differences for sample in each.samples]
    requirements = requirements_of(disagreement, samples) if samples else []
    found = []
    for each in (each for each in requirements if each.faulty_side == 0):
        allowed, scalar, offset, given, *_ = each.rulings[0]
        assert not isinstance(allowed, Anything)
        found.append(RequiredValue(each.difference.storage, offset, scalar, each.difference.name, allowed, given))
    is_explained = any(each.rulings[0].conforms or each.rulings[0].kind == "undefined" for each in requirements)
    return sorted(found if found or is_explained else _by_reference(disagreement), key=lambda each: each[:2])
