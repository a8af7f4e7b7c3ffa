"""Keeps the changes to a work-item's memory, so that its content at any step can be restored."""

from collections.abc import Callable
from copy import copy

from clinic.launch.model import LaunchSpec
from clinic.valuelog.events import Pointer, Region, Value
from clinic.valuelog.memory import Memory
from clinic.valuelog.sites import DataType, SiteTable

Change = Callable[[Memory], None]


class History:
    """The changes of one window. It is fastest when it is asked for later and later times."""

    def __init__(self, start: Memory) -> None:
        self.changes: list[Change] = []
        self._start = start
        self._memory, self._done = copy(start), 0

    def at(self, count: int) -> Memory:
        """Returns the memory after so many changes. It is valid until the next call."""
        if count < self._done:
            self._memory, self._done = copy(self._start), 0
        for change in self.changes[self._done : count]:
            change(self._memory)
        self._done = count
        return self._memory


class WatchedMemory(Memory):
    """Adds each change to `history`."""

    def __init__(self, table: SiteTable, spec: LaunchSpec) -> None:
        self.history = History(Memory(table, spec))
        super().__init__(table, spec)

    def start_window(self) -> History:
        self.history = History(copy(self))
        return self.history

    def declare(self, number: int) -> None:
        super().declare(number)
        self.history.changes.append(lambda memory: memory.declare(number))

    def write(self, pointer: Pointer, type_: DataType, value: Value) -> None:
        super().write(pointer, type_, value)
        self.history.changes.append(lambda memory: memory.write(pointer, type_, value))

    def forget(self, region: Region) -> None:
        super().forget(region)
        self.history.changes.append(lambda memory: memory.forget(region))

    def forget_variables(self, kept: frozenset[int]) -> None:
        super().forget_variables(kept)
        self.history.changes.append(lambda memory: memory.forget_variables(kept))
