"""Reads the memory that a guard shares with us. It outlives the process, and the program may have scribbled on it."""

import ctypes
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from clinic.api.functions import FUNCTIONS
from clinic.guard import layout
from clinic.guard.layout import Free, Header, Moment, Part, Phase, Record, Region, Slot, State

_RECORD, _SLOT, _FRAME = ctypes.sizeof(Record), ctypes.sizeof(Slot), ctypes.sizeof(layout.Frame)
_MOMENT = ctypes.sizeof(Moment)
_DEEPEST = 128
_BATCH = 1024  # slots or moments that are read at once
_T = TypeVar("_T", bound=ctypes.Structure | ctypes.Array[Any])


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
    """The file is large and sparse. It is read and not mapped, so that it takes none of Clinic's address space."""

    def __init__(self, descriptor: int) -> None:
        """Takes the descriptor over."""
        os.set_inheritable(descriptor, False)
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._parts = self._read(layout.Placement * len(Part), Region.parts.offset)
        self.room: int = self._parts[Part.MOMENTS].capacity
        self._names = {0: ""}  # by their offsets in the arena, which only grows
        self._frees_seen = 0
        self._times_seen: dict[int, tuple[bytes, int]] = {}  # by the index of a `Free`: its record and its count

    def close(self) -> None:
        self._file.close()

    def _bytes(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset).ljust(size, b"\0")

    def _read(self, type_: type[_T], offset: int) -> _T:
        return type_.from_buffer_copy(self._bytes(offset, ctypes.sizeof(type_)))  # type: ignore[return-value]

    @property
    def header(self) -> Header:
        return self._read(Header, 0)

    def record(self, offset: int) -> Record:
        return self._read(Record, offset)

    def slot_at(self, index: int) -> Slot:
        return self._read(Slot, self._parts[Part.SLOTS].offset + index % layout.MAX_OBJECTS * _SLOT)

    def slot(self, identity: int) -> Slot | None:
        """The object with this id, unless it has been dead for so long that its slot was reused."""
        slot = self.slot_at(identity)
        return slot if identity and slot.id == identity else None

    def held_slots(self) -> Iterator[Slot]:
        """Those to which the program holds a reference."""
        end = min(self.header.slots_used + 1, self._parts[Part.SLOTS].capacity)
        for first in range(0, end, _BATCH):
            batch = self._bytes(self._parts[Part.SLOTS].offset + first * _SLOT, min(_BATCH, end - first) * _SLOT)
            references = memoryview(batch).cast("I")[Slot.references.offset // 4 :: _SLOT // 4]
            for index in itertools.compress(itertools.count(), references):
                slot = Slot.from_buffer_copy(batch, index * _SLOT)
                if slot.id and slot.state == State.LIVE and not slot.foreign:
                    yield slot

    def _records(self, start: int, count: int) -> list[Record]:
        data = self._bytes(start, count * _RECORD)
        records = (Record.from_buffer_copy(data, index * _RECORD) for index in range(count))
        used = (record for record in records if record.phase != Phase.UNUSED and record.function < len(FUNCTIONS))
        return sorted(used, key=lambda record: record.sequence)

    def rings(self) -> list[list[Record]]:
        """Each thread's last calls, oldest first."""
        rings = self._parts[Part.RINGS]
        threads = range(min(self.header.threads, rings.capacity))
        return [self._records(rings.offset + thread * layout.RING * _RECORD, layout.RING) for thread in threads]

    def commands(self) -> list[Record]:
        """The last commands that were enqueued, oldest first."""
        return self._records(Region.commands.offset, layout.COMMANDS)

    def new_frees(self) -> Iterator[Record]:
        """For each time that memory in use was freed since this was last asked, the command that needed it."""
        total = self.header.frees
        if total == self._frees_seen:
            return
        self._frees_seen = total
        for index, free in enumerate(self._read(Free * layout.FREES, Region.frees.offset)):
            if not free.times or free.command.function >= len(FUNCTIONS):
                continue
            command, seen = self._times_seen.get(index, (b"", 0))
            if command != bytes(free.command):
                seen = 0
            self._times_seen[index] = bytes(free.command), free.times
            yield from itertools.repeat(free.command, min(free.times - seen, total))

    def moments(self) -> Iterator[Moment]:
        """In the order of their calls."""
        end = min(self.header.moments, self.room)
        for first in range(0, end, _BATCH):
            count = min(_BATCH, end - first)
            batch = self._bytes(self._parts[Part.MOMENTS].offset + first * _MOMENT, count * _MOMENT)
            moments = (Moment.from_buffer_copy(batch, index * _MOMENT) for index in range(count))
            yield from (each for each in moments if each.entered and each.call.function < len(FUNCTIONS))

    @property
    def untraced(self) -> int:
        """Calls for whose moments there was no room."""
        return max(int(self.header.moments) - self.room, 0)

    def stack(self, site: int, script: int = 0) -> Stack:
        return Stack(self._frames(site), self._frames(script))

    def _frames(self, site: int) -> tuple[Frame, ...]:
        if not 0 < site < self._parts[Part.ARENA].capacity:
            return ()
        data = self._bytes(self._parts[Part.ARENA].offset + site, 8 + _DEEPEST * _FRAME)
        count = min(ctypes.c_uint64.from_buffer_copy(data).value, _DEEPEST)
        frames = (layout.Frame * count).from_buffer_copy(data, 8)
        return tuple(Frame(self.name(frame.file), frame.offset, self.name(frame.function)) for frame in frames)

    def name(self, offset: int) -> str:
        if offset not in self._names:
            data = self._bytes(self._parts[Part.ARENA].offset + offset, layout.LONGEST_ENTRY)
            self._names[offset] = os.fsdecode(data.partition(b"\0")[0])
        return self._names[offset]
