"""Records one work-item on one target, window by window."""

from functools import partial

from clinic import progress
from clinic.debugger.places import Places
from clinic.debugger.stepping import Stepper
from clinic.debugger.trace import ItemTrace
from clinic.debugger.values import Values
from clinic.reference.conditions import Conditions
from clinic.valuelog.launching import CannotInstrument, WorkItem
from clinic.valuelog.records import MOST_RECORDS, Logger, RawLog, Window, first_differing_records

_OVERLAP = 16  # records; a value that starts in a window may take so many after its end
WINDOW_RECORDS = MOST_RECORDS - _OVERLAP
MOST_PASSED = 4  # windows that are read only to reach a later one with all values known


class WorkItemLog:
    """Each window takes a launch. Its methods raise `CannotInstrument`."""

    def __init__(self, item: WorkItem, logger: Logger, conditions: Conditions, places: Places, values: Values) -> None:
        self.item = item
        self.first = self._previous = self._log(logger, 1)
        self.windows = -(-self.first.length // WINDOW_RECORDS)
        self.is_repeatable = True  # each window so far has followed from the launch before it
        self._logger = logger
        self._values = values
        self._new_stepper = partial(Stepper, self.first, logger.launcher.spec, conditions, places, values)
        self._stepper = self._new_stepper()
        self._latest: ItemTrace | None = None
        if not self.windows:
            raise CannotInstrument("the work-item left no log, as if it had not run")

    def _log(self, logger: Logger, window: int) -> RawLog:
        return logger.log(self.item, Window(window * WINDOW_RECORDS + _OVERLAP))

    def window(self, number: int) -> ItemTrace:
        """Takes a number from 1 to `windows`. Reading them in rising order is fastest."""
        if self._latest and self._latest.window == number:
            return self._latest
        if not self._latest or self._latest.window > number:
            self._stepper, self._latest = self._new_stepper(), None
            self._latest = self._read(1)
        passed = range(self._latest.window + 1, number)
        for each in (*(passed if len(passed) <= MOST_PASSED else ()), *([number] if number > 1 else [])):
            self._latest = self._read(each)
        return self._latest

    def _read(self, number: int) -> ItemTrace:
        try:
            if number > 1:
                progress.status(f"recording window {number} of {self.windows}")
            raw = self.first if number == 1 else self._log(self._logger, number)
        finally:
            progress.status("")
        start, end = (number - 1) * WINDOW_RECORDS, number * WINDOW_RECORDS
        if raw.length <= start:
            raise CannotInstrument(f"the work-item's steps vary between launches, and now end before window {number}")
        differing = first_differing_records(self._previous, raw) if self._latest else None
        is_same, self._previous = not differing or differing.start >= start, raw
        is_after_gap = bool(self._latest and (self._latest.window != number - 1 or not is_same))
        self.is_repeatable &= is_same
        target, history = self._logger.launcher.runner.name, self._stepper.memory.start_window()
        trace = ItemTrace(self.item, target, number, self.windows, is_after_gap, raw.table, self._values, history)
        records = raw.records(start, min(end + _OVERLAP, raw.length))
        self._stepper.read((each for each in records if each.number < end), trace)
        return trace
