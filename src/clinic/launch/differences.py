"""Finds the elements in which two results of one launch differ, by the types of the kernel's parameters."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import PADDING, SCALARS, ElementArray, byte_table, dtype_of, element_array
from clinic.launch.model import Content, LaunchResult, LaunchSpec
from clinic.launch.numbers import Number, Scalar

# From the most to the least serious. All but `value` leave the two results equal as numbers.
DifferenceKind = Literal["value", "zero-sign", "nan-payload", "padding"]
KINDS: tuple[DifferenceKind, ...] = get_args(DifferenceKind)
CHUNK = 1 << 20  # bytes that are compared at a time, so that memory does not grow with a buffer's size
_SPREAD_SAMPLES = 4
_MOST_SURVEYED_CHUNKS = 8
_LEAST_NORMAL = 2.0**-126


class ScalarDifference(NamedTuple):
    """One scalar that differs: a whole element, a vector's lane, a struct's member or a pixel's channel."""

    argument: int  # the parameter's index
    storage: int
    offset: int  # in bytes, from the start of the storage
    scalar: str  # its type in OpenCL C, such as `uint`; `uchar` for padding
    element: int  # its index in the argument, or that of its pixel
    name: str  # such as `bus[17].s2`, `boxes[3].width` or `picture(12, 7).g`
    kind: DifferenceKind
    data: tuple[bytes, bytes]  # in the first result and in the second

    @property
    def type(self) -> Scalar:
        return next(each for each in SCALARS if each.name == self.scalar)

    @property
    def values(self) -> tuple[Number, Number]:
        first, second = (self.type.from_bits(int.from_bytes(each, "little")) for each in self.data)
        return first, second

    @property
    def shown(self) -> tuple[str, str]:
        """The two values as text, in a form that tells them apart."""
        if self.kind in ("padding", "nan-payload"):
            first, second = (f"0x{each[::-1].hex()}" for each in self.data)
        else:
            first, second = (_with_sign_of_zero(self.type, each) for each in self.values)
        return first, second

    def data_in(self, result: LaunchResult) -> bytes:
        """Returns what another result of the launch has in this scalar's place."""
        return result.contents[self.storage][self.offset : self.offset + len(self.data[0])]


class ArgumentDifference(NamedTuple):
    """The differences of the most serious kind that one argument has."""

    name: str
    kind: DifferenceKind
    differing: int  # elements
    elements: int  # in the whole argument
    samples: tuple[ScalarDifference, ...]  # the first, then the largest, and then a few that are spread over the rest
    largest_error: float  # the absolute difference; infinite if only one of two numbers is finite
    largest_ulps: float | None  # None for integers
    largest_value: float  # the largest finite magnitude among the scalars that differ

    @property
    def largest(self) -> ScalarDifference:
        errors = [abs(one - other) for one, other in (each.values for each in self.samples)]
        return self.samples[int(np.argmax(np.asarray(errors, np.float64)))]  # a NaN counts as the largest

    @property
    def relative_error(self) -> float:
        return self.largest_error / self.largest_value if self.largest_value else self.largest_error


class DifferingScalars(NamedTuple):
    """The scalars that differ in one chunk of an argument, as arrays of equal length in the order of their offsets."""

    offsets: NDArray[np.int64]  # in the storage
    kinds: NDArray[np.int64]  # indices into `KINDS`
    errors: NDArray[np.float64]
    ulps: NDArray[np.float64]  # NaN for integers
    magnitudes: NDArray[np.float64]  # the larger of the two; 0 if one is not finite


def _with_sign_of_zero(scalar: Scalar, value: Number) -> str:
    return "-0" if scalar.is_float and value == 0 and math.copysign(1, value) < 0 else scalar.shown(value)


def _gathered(data: NDArray[np.uint8], offsets: NDArray[np.int64], scalar: Scalar) -> NDArray[Any]:
    return np.ravel(data[offsets[:, None] + np.arange(scalar.size)].view(dtype_of(scalar)))


def _distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Subtracts integers without overflow, and before they are rounded to floats."""
    larger, smaller = (each(first, second).view(f"<u{first.itemsize}") for each in (np.maximum, np.minimum))
    return np.asarray(larger - smaller, np.float64)


def _in_order(floats: NDArray[Any]) -> NDArray[Any]:
    """Returns integers that count the representable numbers from zero, so that their distance is in ULPs."""
    magnitudes = np.abs(floats).view(f"<i{floats.itemsize}")
    return np.asarray(np.where(np.signbit(floats), -magnitudes, magnitudes))


def _classify(into: DifferingScalars, chosen: NDArray[np.bool_], first: NDArray[Any], second: NDArray[Any]) -> None:
    with np.errstate(all="ignore"):
        magnitudes = np.maximum(np.abs(first.astype(np.float64)), np.abs(second.astype(np.float64)))
    into.magnitudes[chosen] = np.where(np.isfinite(magnitudes), magnitudes, 0.0)
    if first.dtype.kind != "f":
        into.errors[chosen] = _distance(first, second)
        return
    are_nans, are_finite = np.isnan(first) & np.isnan(second), np.isfinite(first) & np.isfinite(second)
    with np.errstate(all="ignore"):
        errors = np.abs(first.astype(np.float64) - second.astype(np.float64))
        equal_kinds = [KINDS.index("nan-payload"), KINDS.index("zero-sign")]
        into.kinds[chosen] = np.select([are_nans, first == second], equal_kinds, KINDS.index("value"))
    into.errors[chosen] = np.select([are_nans, are_finite], [0.0, errors], np.inf)
    into.ulps[chosen] = np.select([are_nans, are_finite], [0.0, _distance(_in_order(first), _in_order(second))], np.inf)


def differing_scalars(array: ElementArray, first: Content, second: Content) -> Iterator[DifferingScalars]:
    """Compares an array in two versions of its storage, and yields a result for each chunk that differs."""
    size = array.element.size
    step = max(CHUNK // size, 1) * size
    for start in range(array.start, array.end, step) if first is not second else ():
        chunks = [each[start : min(start + step, array.end)] for each in (first, second)]
        if chunks[0] == chunks[1]:
            continue
        ours, theirs = (np.frombuffer(each + bytes(-len(each) % size), np.uint8) for each in chunks)
        table, bytes_at = byte_table(array.element), np.flatnonzero(ours != theirs)
        offsets = bytes_at - bytes_at % size + table.starts[bytes_at % size]
        offsets = offsets[np.diff(offsets, prepend=-1) != 0]
        types, count = table.scalars[offsets % size], len(offsets)
        measures = np.zeros(count), np.full(count, np.nan), np.zeros(count)
        found = DifferingScalars(offsets + start, np.zeros(count, np.int64), *measures)
        for index in np.unique(types):
            chosen = types == index
            if index == PADDING:
                found.kinds[chosen] = KINDS.index("padding")
            else:
                _classify(found, chosen, *(_gathered(each, offsets[chosen], SCALARS[index]) for each in (ours, theirs)))
        yield found


class _Tally:
    """Adds up the differences of one kind in one argument."""

    def __init__(self) -> None:
        self.elements = 0
        self.spread: list[int] = []  # a few offsets from each chunk
        self.largest_error, self.largest_at = -1.0, 0
        self.largest_ulps: float | None = None
        self.largest_value = 0.0

    def add(self, array: ElementArray, found: DifferingScalars) -> None:
        self.elements += 1 + int(np.count_nonzero(np.diff((found.offsets - array.start) // array.element.size)))
        self.spread += _spread(found.offsets)
        self.largest_value = max(self.largest_value, float(found.magnitudes.max()))
        if (error := float(found.errors.max())) > self.largest_error:
            self.largest_error, self.largest_at = error, int(found.offsets[found.errors.argmax()])
        if not np.isnan(found.ulps).all():
            self.largest_ulps = max(self.largest_ulps or 0.0, float(np.nanmax(found.ulps)))


def _spread(offsets: Sequence[int] | NDArray[np.int64]) -> list[int]:
    """Returns the first offset, the last, and a few at even steps between them."""
    return [int(offsets[round(at)]) for at in np.linspace(0, len(offsets) - 1, _SPREAD_SAMPLES + 1)]


def sample_at(
    array: ElementArray, offset: int, kind: DifferenceKind, first: Content, second: Content
) -> ScalarDifference:
    scalar = SCALARS[byte_table(array.element).scalars[(offset - array.start) % array.element.size]]
    ours, theirs = (each[offset : min(offset + scalar.size, array.end)] for each in (first, second))
    data = ours.ljust(scalar.size, b"\0"), theirs.ljust(scalar.size, b"\0")
    index, name = array.index_at(offset), array.name_at(offset)
    return ScalarDifference(array.argument, array.storage, offset, scalar.name, index, name, kind, data)


def array_difference(array: ElementArray, first: Content, second: Content) -> ArgumentDifference | None:
    """Compares an array in two versions of its storage."""
    tallies: dict[int, _Tally] = {}
    for found in differing_scalars(array, first, second):
        worst = int(found.kinds.min())
        chosen = found.kinds == worst
        tallies.setdefault(worst, _Tally()).add(array, DifferingScalars(*(each[chosen] for each in found)))
    if not tallies:
        return None
    kind, tally = KINDS[min(tallies)], tallies[min(tallies)]
    offsets = dict.fromkeys([tally.spread[0], tally.largest_at, *_spread(tally.spread)])
    samples = tuple(sample_at(array, offset, kind, first, second) for offset in offsets)
    largest = tally.largest_error, tally.largest_ulps, tally.largest_value
    return ArgumentDifference(array.name, kind, tally.elements, array.length, samples, *largest)


def wider_samples(array: ElementArray, first: Content, second: Content, count: int) -> list[ScalarDifference]:
    """Returns up to `count` numbers that differ. A quarter have the largest relative errors, and come first."""
    chunks = list(itertools.islice(differing_scalars(array, first, second), _MOST_SURVEYED_CHUNKS))
    if not chunks:
        return []
    found = DifferingScalars(*map(np.concatenate, zip(*chunks, strict=True)))
    numeric = np.flatnonzero(found.kinds <= KINDS.index("zero-sign"))
    errors, magnitudes = found.errors[numeric], found.magnitudes[numeric]
    relative = errors / np.where(magnitudes < _LEAST_NORMAL, 1.0, magnitudes)  # a denormal may have been flushed
    largest = numeric[np.argsort(-relative, kind="stable")[: count // 4]]
    spread = numeric[np.linspace(0, len(numeric) - 1, min(count - count // 4, len(numeric))).round().astype(int)]
    chosen = dict.fromkeys([*largest, *spread])
    return [sample_at(array, int(found.offsets[at]), KINDS[found.kinds[at]], first, second) for at in chosen]


def arrays_of(spec: LaunchSpec, types: Sequence[TypeLayout | None]) -> list[ElementArray]:
    """Returns the arrays that a launch's results are in.

    Where arguments reach the same bytes, only one is kept: the first through which the kernel may write, if any.
    """
    arrays = (element_array(spec, at, types[at] if at < len(types) else None) for at in range(len(spec.arguments)))
    by_range: dict[tuple[int, int, int], ElementArray] = {}
    for array in sorted(filter(None, arrays), key=lambda each: each.element.is_const):
        by_range.setdefault((array.storage, array.start, array.end), array)
    return sorted(by_range.values(), key=lambda each: each.argument)


def find_differences(
    spec: LaunchSpec, types: Sequence[TypeLayout | None], first: LaunchResult, second: LaunchResult
) -> tuple[ArgumentDifference, ...]:
    """Returns an entry for each argument that differs. Neither launch was refused."""
    arrays = arrays_of(spec, types)
    found = (array_difference(each, first.contents[each.storage], second.contents[each.storage]) for each in arrays)
    return tuple(filter(None, found))
