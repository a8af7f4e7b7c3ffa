"""Summarises a view in one pass over its blocks: each member's range, and what the launch changed."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinic.findings.model import Changes, DifferenceMap, Statistics
from clinic.inspector.arguments import ArgumentData
from clinic.inspector.values import plain_number
from clinic.inspector.views import Block, Column, View, columns
from clinic.launch.elements import PADDING, byte_table
from clinic.launch.model import Content

_MOST_RUNS = 6
_MOST_EXAMPLES = 8
_MOST_COLUMNS, _MOST_ROWS = 128, 64  # cells of a map
_WIDTH_OVER_HEIGHT = 4  # of a map whose rows are chosen to fit the page


class Tally:
    """Accumulates the statistics of one column."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.lowest: Any = None
        self.highest: Any = None
        self._count = self._nans = self._infinities = self._zeros = 0
        self._mean = 0.0

    def add(self, block: Block) -> int | None:
        """Returns the first row that has a NaN or an infinity, if any has."""
        if not len(block):
            return None
        values, row = self.column.values(block), None
        finite_before = self._count - self._nans - self._infinities
        self._count += values.size
        with np.errstate(all="ignore"):
            self._zeros += int(np.count_nonzero(values == 0))
            if self.column.scalar.kind == "float" and not (is_finite := np.isfinite(values)).all():
                nans = int(np.count_nonzero(np.isnan(values)))
                self._nans += nans
                self._infinities += values.size - int(np.count_nonzero(is_finite)) - nans
                row, values = int(is_finite.argmin()) // (values.size // len(block)), values[is_finite]
            if values.size:
                low, high = values.min(), values.max()
                self.lowest = low if self.lowest is None else min(self.lowest, low)
                self.highest = high if self.highest is None else max(self.highest, high)
                share = values.size / (finite_before + values.size)
                self._mean = self._mean * (1 - share) + float(values.mean(dtype=np.float64)) * share
        return row

    def statistics(self) -> Statistics:
        has_range = self.lowest is not None
        low, high = (plain_number(self.lowest), plain_number(self.highest)) if has_range else (None, None)
        mean = self._mean if has_range and math.isfinite(self._mean) else None
        return Statistics(self.column.name, self._count, low, high, mean, self._nans, self._infinities, self._zeros)


class _ChangeTally:
    """Accumulates where the changed elements lie."""

    def __init__(self, view: View, width: int | None, has_map: bool) -> None:
        self.examples: list[int] = []
        self._view = view
        self._count = self._run_count = 0
        self._runs: list[list[int]] = []  # the first and the last position of each
        self._last = -2
        self._lows, self._highs = list(view.shape), [0] * len(view.shape)
        self._natural = view.shape[-1] if len(view.shape) > 1 else width
        length = max(view.length, 1)
        self._width = self._natural or min(1 << math.isqrt(length * _WIDTH_OVER_HEIGHT - 1).bit_length(), length)
        self._height = -(-length // self._width)
        self._cell = -(-self._width // _MOST_COLUMNS), -(-self._height // _MOST_ROWS)
        cells = -(-self._height // self._cell[1]), -(-self._width // self._cell[0])
        self._cells = np.zeros(cells, np.int64) if has_map and view.length > 1 else None

    def add(self, is_changed: NDArray[np.bool_], first: int) -> None:
        edges = np.flatnonzero(np.diff(is_changed, prepend=False, append=False)) + first
        starts, ends = edges[::2], edges[1::2]
        if not len(starts):
            return
        self._count += int((ends - starts).sum())
        is_continued = bool(starts[0] == self._last + 1)
        if is_continued and self._runs[-1][1] == self._last:
            self._runs[-1][1] = int(ends[0]) - 1
        fresh = zip(starts[int(is_continued) :], ends[int(is_continued) :], strict=True)
        self._runs += ([int(a), int(b) - 1] for a, b in itertools.islice(fresh, _MOST_RUNS - len(self._runs)))
        self._run_count += len(starts) - is_continued
        self._last = int(ends[-1]) - 1
        if len(self.examples) < _MOST_EXAMPLES:
            self.examples += (np.flatnonzero(is_changed)[: _MOST_EXAMPLES - len(self.examples)] + first).tolist()
        shape = self._view.shape
        for axis, side in enumerate(shape):
            inner = math.prod(shape[axis + 1 :])
            lows, highs = starts // inner, (ends - 1) // inner
            wraps = bool((lows // side != highs // side).any())
            self._lows[axis] = min(self._lows[axis], 0 if wraps else int((lows % side).min()))
            self._highs[axis] = max(self._highs[axis], side - 1 if wraps else int((highs % side).max()))
        if self._cells is not None:
            self._add_to_map(self._cells, is_changed, first)

    def _add_to_map(self, cells: NDArray[np.int64], is_changed: NDArray[np.bool_], first: int) -> None:
        """Sums each stretch of a row that lies in one cell."""
        end, width = first + len(is_changed), self._width
        starts = (np.arange(first - first % width, end, width)[:, None] + np.arange(0, width, self._cell[0])).ravel()
        starts = np.concatenate(([first], starts[(first < starts) & (starts < end)]))
        counts = np.add.reduceat(is_changed, starts - first, dtype=np.int64)
        np.add.at(cells, (starts // width // self._cell[1], starts % width // self._cell[0]), counts)

    def changes(self) -> Changes:
        view = self._view
        if not self._count:
            return Changes(0, None, [], 0)
        runs = [view.name_of([first], [last]) for first, last in self._runs] if len(view.axes) == 1 else []
        found = Changes(self._count, view.name_of(self._lows, self._highs), runs, self._run_count)
        if self._cells is not None:
            shares = np.ceil(self._cells / math.prod(self._cell) * 100) / 100  # upwards, so that one element shows
            found.map = DifferenceMap(self._width, self._height, *self._cell, shares.tolist(), bool(self._natural))
        return found


def _rows_with_any(block: Block) -> NDArray[np.bool_]:
    words = block.view(f"u{math.gcd(block.shape[1], 8)}")
    return np.asarray(words[:, 0] != 0 if words.shape[1] == 1 else words.any(axis=1))


class Summary:
    """Reads the whole view when it is made. Padding is never counted."""

    def __init__(self, data: ArgumentData, view: View, width: int | None, *, is_new: bool, has_map: bool) -> None:
        """`is_new` says that no earlier launch had the memory, so that what the host has not written is undefined."""
        self.unwritten_bytes = 0  # by the host
        self.untouched_bytes = 0  # those of them that the launch left as they were
        self._first_non_finite: list[int] = []
        is_same = data.before == data.after and not (is_new and data.unwritten)
        self._before = [Tally(each) for each in columns(view.element)]
        self._after = self._before if is_same else [Tally(each.column) for each in self._before]
        self._changes = _ChangeTally(view, width, has_map)
        self._data = data
        is_data = np.where(byte_table(view.element).scalars == PADDING, 0, 0xFF).astype(np.uint8)
        has_padding = not is_data.all()

        def blocks(content: Content | None) -> Iterator[Block | None]:
            return itertools.repeat(None) if content is None else view.blocks(content)

        first = 0
        contents = data.before, None if is_same else data.after, data.unwritten
        for before, after, unwritten in zip(*map(blocks, contents), strict=False):
            if (either := before if after is None else after) is None:
                break
            rows = [tally.add(after) for tally in self._after] if after is not None else []
            if unwritten is not None:
                unwritten = unwritten & is_data if has_padding else unwritten  # noqa: PLW2901
                self.unwritten_bytes += int(np.count_nonzero(unwritten))
                if before is not None and (is_same or after is not None):
                    self.untouched_bytes += _untouched(view, before ^ either, unwritten)
            if before is not None:
                defined = _defined(before, unwritten if is_new else None)
                found = [tally.add(defined) for tally in self._before]
                rows += found if defined is before else []
            if before is not None and after is not None:
                self._changes.add(_rows_with_any((before ^ after) & is_data if has_padding else before ^ after), first)
            if not self._first_non_finite:
                self._first_non_finite = sorted({first + row for row in rows if row is not None})[:_MOST_EXAMPLES]
            first += len(either)

    @property
    def examples(self) -> list[int]:
        """The positions of the first changed elements, and of the first that are not finite."""
        return self._changes.examples + self._first_non_finite

    @property
    def before(self) -> list[Statistics] | None:
        return None if self._data.before is None else [each.statistics() for each in self._before]

    @property
    def after(self) -> list[Statistics] | None:
        return None if self._data.after is None else [each.statistics() for each in self._after]

    @property
    def changes(self) -> Changes | None:
        return None if self._data.before is None or self._data.after is None else self._changes.changes()


def _untouched(view: View, flipped: Block, unwritten: Block) -> int:
    """Counts the unwritten bytes in the scalars that are unchanged. One byte of a stored number often is by chance."""
    count = 0
    for column in columns(view.element) if unwritten.any() else ():
        bits = column._replace(scalar=column.scalar._replace(kind="unsigned"))
        count += int(np.count_nonzero(bits.values(unwritten)[bits.values(flipped) == 0].view(np.uint8)))
    return count


def _defined(block: Block, unwritten: Block | None) -> Block:
    """Leaves out the elements that have an unwritten byte."""
    if unwritten is None or not unwritten.any():
        return block
    return block[:0] if unwritten.all() else block[~_rows_with_any(unwritten)]
