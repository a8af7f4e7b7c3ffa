"""Reads the memory that a guard shares with us. It outlives the process, and the program may have scribbled on it."""

import ctypes
import itertools
import mmap
import os
from collections.abc import Iterator
from typing import NamedTuple

from clinic.api.functions import FUNCTIONS
from clinic.guard import layout
from clinic.guard.layout import Header, Moment, Phase, Record, Region, Slot, State

_RECORD, _SLOT, _FRAME = ctypes.sizeof(Record), ctypes.sizeof(Slot), ctypes.sizeof(layout.Frame)
_REGION, _MOMENT = ctypes.sizeof(Region), ctypes.sizeof(Moment)
_DEEPEST = 128


class Frame(NamedTuple):
    """A module and an offset in it; or, for Python, a file, a line and a function."""

    file: str
    offset: int
    function: str


class Stack(NamedTuple):
    """The innermost frames first."""

    native: tuple[Frame, ...] = ()
    script: tuple[Frame, ...] = ()


class SharedRegion:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        self.room = (len(self._memory) - _REGION) // _MOMENT  # for moments
        self._names = {0: ""}  # by their offsets in the arena, which only grows

    def close(self) -> None:
        self._memory.close()

    @property
    def header(self) -> Header:
        return Header.from_buffer_copy(self._memory)

    def record(self, offset: int) -> Record:
        return Record.from_buffer_copy(self._memory, offset)

    def slot_at(self, index: int) -> Slot:
        return Slot.from_buffer_copy(self._memory, Region.slots.offset + index % layout.MAX_OBJECTS * _SLOT)

    def slot(self, identity: int) -> Slot | None:
        """The object with this id, unless it has been dead for so long that its slot was reused."""
        slot = self.slot_at(identity)
        return slot if identity and slot.id == identity else None

    def held_slots(self) -> Iterator[Slot]:
        """Those to which the program holds a reference."""
        count = min(self.header.slots_used, layout.MAX_OBJECTS - 1)
        first = Region.slots.offset + _SLOT + Slot.references.offset
        with memoryview(self._memory) as view:
            references = view[first : first + count * _SLOT].cast("I")[:: _SLOT // 4].tolist()
        held = itertools.compress(itertools.count(1), references)
        return (slot for slot in map(self.slot_at, held) if slot.id and slot.state == State.LIVE and not slot.foreign)

    def _records(self, start: int, count: int) -> list[Record]:
        records = (self.record(start + index * _RECORD) for index in range(count))
        used = (record for record in records if record.phase != Phase.UNUSED and record.function < len(FUNCTIONS))
        return sorted(used, key=lambda record: record.sequence)

    def rings(self) -> list[list[Record]]:
        """Each thread's last calls, oldest first."""
        threads = range(min(self.header.threads, layout.MAX_THREADS))
        return [self._records(Region.rings.offset + thread * layout.RING * _RECORD, layout.RING) for thread in threads]

    def commands(self) -> list[Record]:
        """The last commands that were enqueued, oldest first."""
        return self._records(Region.commands.offset, layout.COMMANDS)

    def moments(self) -> Iterator[Moment]:
        """In the order of their calls."""
        offsets = (_REGION + index * _MOMENT for index in range(min(self.header.moments, self.room)))
        moments = (Moment.from_buffer_copy(self._memory, offset) for offset in offsets)
        return (each for each in moments if each.entered and each.call.function < len(FUNCTIONS))

    @property
    def untraced(self) -> int:
        """Calls for whose moments there was no room."""
        return max(int(self.header.moments) - self.room, 0)

    def stack(self, site: int, script: int = 0) -> Stack:
        return Stack(self._frames(site), self._frames(script))

    def _frames(self, site: int) -> tuple[Frame, ...]:
        if not 0 < site < layout.ARENA - _FRAME * (_DEEPEST + 1):
            return ()
        start = Region.arena.offset + site
        count = min(ctypes.c_uint64.from_buffer_copy(self._memory, start).value, _DEEPEST)
        frames = (layout.Frame * count).from_buffer_copy(self._memory, start + 8)
        return tuple(Frame(self.name(frame.file), frame.offset, self.name(frame.function)) for frame in frames)

    def name(self, offset: int) -> str:
        if offset not in self._names:
            start = Region.arena.offset + offset
            self._names[offset] = os.fsdecode(self._memory[start : self._memory.find(b"\0", start)])
        return self._names[offset]
