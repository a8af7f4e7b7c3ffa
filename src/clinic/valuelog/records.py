"""Runs the logged kernel for one work-item, and reads the records that it leaves.

The buffer keeps the first records, and the last ones before the end of a window that the host chooses. It also has a
*checkpoint* for each block of records: a hash of the log up to the last round of a loop in that block. Two long logs
are compared by their checkpoints, and are then made again with the window where they first differ.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clinic.launch.model import LaunchResult
from clinic.targets import quirks
from clinic.valuelog.launching import AXES, CannotInstrument, Launcher, WorkItem, padded
from clinic.valuelog.log_pass import CONTINUED, HEAD_BYTES, RECORD_BYTES, LoggedKernel, logged_kernel
from clinic.valuelog.sites import SiteTable

_HEAD, _RING = 1 << 12, 1 << 15  # records; a log up to their sum is read whole, which takes a second or two
MOST_RECORDS = _RING
_WINDOW = 1 << 12  # records that are read from the ring of a longer log
_BLOCKS = 1 << 13
_LEAST_SHIFT = 10  # a block has 2 to the power of this many records, so that it fits well into a window
# Positions in the buffer, in 64-bit words. It starts with the members of `clinic_counters`.
_COUNT, _STOP, _PLAN, _ITEM = 0, 2, 3, 4
_GROUP = _ITEM + AXES
_CHECKPOINTS = _GROUP + 1
_RECORDS = _CHECKPOINTS + _BLOCKS + 1
_RECORD_WORDS = 3
_NEVER = (1 << 64) - 1
_LIBRARY = {"HEAD": _HEAD, "RING": _RING, "BLOCKS": _BLOCKS, "ITEM": _ITEM, "GROUP": _GROUP}
_LIBRARY |= {"CHECKPOINTS": _CHECKPOINTS, "RECORDS": _RECORDS, "COUNT": _COUNT, "STOP": _STOP, "PLAN": _PLAN}


class Record(NamedTuple):
    """One evaluation of a logged site."""

    number: int  # from 0; a large value counts as several
    site: int
    bits: tuple[int, ...]  # of each lane


class Window(NamedTuple):
    """Which part of a long log is kept."""

    stop: int = _NEVER  # the number of the first record after it
    first_block: int = 0  # the number of the record with which the checkpoints start
    shift: int = _LEAST_SHIFT


class RawLog(NamedTuple):
    item: WorkItem
    table: SiteTable
    result: LaunchResult  # of the logged kernel
    words: NDArray[np.uint64]  # the buffer

    @property
    def length(self) -> int:
        """The number of records that the work-item made, whether they were kept or not."""
        return int(self.words[_COUNT])

    @property
    def is_whole(self) -> bool:
        return self.length <= _HEAD + _RING

    @property
    def group(self) -> int:
        """The number of the work-item's group."""
        return int(self.words[_GROUP])

    def stretches(self) -> list[list[Record]]:
        """Returns the records that were kept, as one list for each stretch without a gap."""
        end = min(self.length, int(self.words[_STOP]))
        ranges = [(0, end)] if end <= _HEAD + _RING else [(0, _HEAD), (end - _WINDOW, end)]
        return [list(self.records(*each)) for each in ranges]

    def records(self, start: int, end: int) -> Iterator[Record]:
        """Yields a range of the records, which must have been kept: at most `MOST_RECORDS` before the window's end."""
        numbers, sites = np.arange(start, end), self.table.sites
        slots = np.where(numbers < _HEAD, numbers, _HEAD + (numbers - _HEAD) % _RING)
        records = self.words[_RECORDS:].reshape(-1, _RECORD_WORDS)[slots]
        tails = records[:, 1:].tobytes()
        for index, head in enumerate(records[:, 0].tolist()):
            small, site = divmod(head, 1 << 8 * HEAD_BYTES)
            if site == CONTINUED:
                continue
            if site >= len(sites) or not sites[site].is_logged:
                raise CannotInstrument("the log is damaged, as if the kernel had written outside its buffers")
            type_, at = sites[site].type, index * RECORD_BYTES
            leaves = type_.leaves if type_.kind == "number" else ()
            data = small.to_bytes(HEAD_BYTES, "little") if type_.size <= HEAD_BYTES else tails[at : at + type_.size]
            if leaves and len(data) < type_.size:  # the window ends within the value
                return
            lanes = (int.from_bytes(data[offset : offset + size], "little") for offset, size, _ in leaves)
            yield Record(start + index, site, tuple(lanes))


class Logger:
    """Logs work-items of one launch on one target, all with one build. Its methods raise `CannotInstrument`."""

    def __init__(self, launcher: Launcher, chosen: frozenset[int] | None = None) -> None:
        """`chosen` limits the sites that are logged."""
        self.launcher = launcher
        self._chosen = chosen

    @cached_property
    def kernel(self) -> LoggedKernel:
        return self.launcher.instrumented(logged_kernel, self._chosen)

    def log(self, item: WorkItem, window: Window | None = None) -> RawLog:
        window = window or Window()
        words = np.zeros(_RECORDS + _RECORD_WORDS * (_HEAD + _RING), "<u8")
        words[_STOP], words[_PLAN] = window.stop, window.first_block << 8 | window.shift
        words[_ITEM:_GROUP] = padded(item)
        inlines_all = self.launcher.runner.target.family in quirks.INLINE_ALL_CALLS
        source = self.launcher.library("log.cl", _LIBRARY | {"INLINES_ALL": int(inlines_all)}) + self.kernel.source
        result, left = self.launcher.run(source, words.tobytes())
        return RawLog(item, self.kernel.table, result, np.frombuffer(left, "<u8"))


def first_differing_records(first: RawLog, second: RawLog) -> range | None:
    """Returns records among which two logs first differ, if their checkpoints show that. Both have the least shift."""
    ours, theirs = (each.words[_CHECKPOINTS : _CHECKPOINTS + _BLOCKS] for each in (first, second))
    if first.table.shape != second.table.shape or not (differing := np.flatnonzero(ours != theirs)).size:
        return None
    block = int(differing[0])
    return range(max(block - 1, 0) << _LEAST_SHIFT, block + 1 << _LEAST_SHIFT)


def at_first_difference(loggers: tuple[Logger, Logger], logs: tuple[RawLog, RawLog]) -> tuple[RawLog, RawLog]:
    """Returns logs that hold the first record in which two logs of the same sites differ. It may run them again."""
    window, end = Window(), min(each.length for each in logs)
    while not all(each.is_whole for each in logs):
        first, second = (each.words[_CHECKPOINTS : _CHECKPOINTS + _BLOCKS] for each in logs)
        differing = np.flatnonzero(first != second)
        start = window.first_block + (int(differing[0]) if differing.size else _BLOCKS) * (1 << window.shift)
        if start > end or start + (1 << window.shift) <= _HEAD:
            break
        if differing.size and window.shift == _LEAST_SHIFT:
            window = Window(start + _WINDOW - (1 << _LEAST_SHIFT))  # it starts one block early, to see the operands
            return loggers[0].log(logs[0].item, window), loggers[1].log(logs[1].item, window)
        covered = 1 << window.shift if differing.size else end - start
        window = Window(_NEVER, start, max((covered // _BLOCKS).bit_length(), _LEAST_SHIFT))
        logs = loggers[0].log(logs[0].item, window), loggers[1].log(logs[1].item, window)
    return logs
