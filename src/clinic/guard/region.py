"""Reads the file that a guard shares with the supervisor.

The file outlives the process. A faulty program may have overwritten parts of it, so each index in it is checked.
"""

import ctypes
import itertools
import mmap
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from clinic.api.functions import FUNCTIONS
from clinic.guard.layout.calls import Phase, Record, TraceEvent
from clinic.guard.layout.host_memory import FreeInUse
from clinic.guard.layout.objects import MAX_OBJECTS, Slot, State
from clinic.guard.layout.profile import (
    PROFILE_ROWS,
    PROFILED_DEVICES,
    RECENT_BUILDS,
    BuildTime,
    DeviceUse,
    ProfileRow,
    ProfileSums,
)
from clinic.guard.layout.shared_file import COMMANDS, FREES, LONGEST_ENTRY, RING, Header, Part, Placement, Region
from clinic.guard.layout.stacks import StoredFrame

_RECORD, _SLOT, _FRAME = ctypes.sizeof(Record), ctypes.sizeof(Slot), ctypes.sizeof(StoredFrame)
_TRACE_EVENT = ctypes.sizeof(TraceEvent)
_MAX_FRAMES = 128  # more than the guard stores of any stack
_BATCH = 1024  # slots or trace events that are read at once
_T = TypeVar("_T", bound=ctypes.Structure | ctypes.Array[Any])


class Frame(NamedTuple):
    """A frame of a stored stack: a module and an offset in it, or for Python and Java a file, a line and a function."""

    file: str
    offset: int
    function: str


class Stack(NamedTuple):
    """The native frames of a call and its Python or Java frames, each with the innermost first."""

    native: tuple[Frame, ...] = ()
    py_stack: tuple[Frame, ...] = ()


class GuardProfile(NamedTuple):
    """The part of a `ProfileSums` that is in use."""

    own_time: int
    outside_time: int
    rows: list[ProfileRow]  # the first is not used
    devices: list[DeviceUse]


class _SeenFree(NamedTuple):
    """A `FreeInUse` entry as it was when it was last read."""

    command: bytes
    times: int


class SharedRegion:
    """One guard's shared file. It is large and sparse, and is read and not mapped, to spare Clinic's address space."""

    def __init__(self, descriptor: int) -> None:
        """Takes ownership of the descriptor."""
        os.set_inheritable(descriptor, False)
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._parts = self._read(Placement * len(Part), Region.parts.offset)
        self.trace_capacity: int = self._parts[Part.TRACE_EVENTS].capacity
        self._names = {0: ""}  # by their offsets in the arena, which only grows
        self._frees_seen = 0
        self._seen: dict[int, _SeenFree] = {}  # by the index of a `FreeInUse`

    def close(self) -> None:
        self._file.close()

    def bytes_at(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset).ljust(size, b"\0")

    def write_at(self, offset: int, data: bytes) -> None:
        """Only for ranges that `extend` has added. Raises `OSError`."""
        os.pwrite(self._file.fileno(), data, offset)

    def discard(self, offset: int, size: int) -> None:
        """Frees the pages of such a range, which then holds zeros. Raises `OSError`."""
        with mmap.mmap(self._file.fileno(), size, offset=offset) as pages:
            pages.madvise(mmap.MADV_REMOVE)

    def extend(self, size: int) -> int:
        """Adds zeros to the file, from the start of a page on, and returns their offset. Raises `OSError`."""
        end = os.fstat(self._file.fileno()).st_size
        offset = end + -end % mmap.ALLOCATIONGRANULARITY
        os.ftruncate(self._file.fileno(), offset + size)
        return offset

    def _read(self, type_: type[_T], offset: int) -> _T:
        return type_.from_buffer_copy(self.bytes_at(offset, ctypes.sizeof(type_)))  # type: ignore[return-value]

    @property
    def header(self) -> Header:
        return self._read(Header, 0)

    def record(self, offset: int) -> Record:
        return self._read(Record, offset)

    def slot_at(self, index: int) -> Slot:
        return self._read(Slot, self._parts[Part.SLOTS].offset + index % MAX_OBJECTS * _SLOT)

    def slot(self, identity: int) -> Slot | None:
        """Returns the object with this id, unless it has left the quarantine and its slot has been freed."""
        slot = self.slot_at(identity)
        return slot if identity and slot.id == identity else None

    def referenced_slots(self) -> Iterator[Slot]:
        """Yields the objects to which the program holds a reference."""
        end = min(self.header.slots_used + 1, self._parts[Part.SLOTS].capacity)
        for first in range(0, end, _BATCH):
            batch = self.bytes_at(self._parts[Part.SLOTS].offset + first * _SLOT, min(_BATCH, end - first) * _SLOT)
            # Only the slots whose `references` is not 0 are decoded.
            references = memoryview(batch).cast("I")[Slot.references.offset // 4 :: _SLOT // 4]
            for index in itertools.compress(itertools.count(), references):
                slot = Slot.from_buffer_copy(batch, index * _SLOT)
                if slot.id and slot.state == State.LIVE and not slot.foreign:
                    yield slot

    def _records(self, start: int, count: int) -> list[Record]:
        """Returns the records of an array that are in use, oldest first."""
        data = self.bytes_at(start, count * _RECORD)
        records = (Record.from_buffer_copy(data, index * _RECORD) for index in range(count))
        used = (record for record in records if record.phase != Phase.UNUSED and record.function < len(FUNCTIONS))
        return sorted(used, key=lambda record: record.sequence)

    def rings(self) -> list[list[Record]]:
        """Returns each thread's last calls, oldest first."""
        rings = self._parts[Part.RINGS]
        threads = range(min(self.header.threads, rings.capacity))
        return [self._records(rings.offset + thread * RING * _RECORD, RING) for thread in threads]

    def commands(self) -> list[Record]:
        """Returns the last commands that were enqueued, oldest first."""
        return self._records(Region.commands.offset, COMMANDS)

    def new_frees(self) -> Iterator[Record]:
        """Yields the command that needed the memory, for each free of memory in use since the last call of this."""
        total = self.header.frees
        if total == self._frees_seen:
            return
        self._frees_seen = total
        for index, free in enumerate(self._read(FreeInUse * FREES, Region.frees.offset)):
            if not free.times or free.command.function >= len(FUNCTIONS):
                continue
            command, seen = bytes(free.command), self._seen.get(index)
            times_seen = seen.times if seen and seen.command == command else 0  # the entry may have been reused
            self._seen[index] = _SeenFree(command, free.times)
            yield from itertools.repeat(free.command, min(free.times - times_seen, total))

    def trace_events(self) -> Iterator[TraceEvent]:
        """Yields the trace events in the order of their calls."""
        end = min(self.header.trace_events, self.trace_capacity)
        for first in range(0, end, _BATCH):
            count = min(_BATCH, end - first)
            batch = self.bytes_at(self._parts[Part.TRACE_EVENTS].offset + first * _TRACE_EVENT, count * _TRACE_EVENT)
            trace_events = (TraceEvent.from_buffer_copy(batch, index * _TRACE_EVENT) for index in range(count))
            yield from (each for each in trace_events if each.entered and each.call.function < len(FUNCTIONS))

    @property
    def untraced(self) -> int:
        """The number of calls that did not fit into the trace."""
        return max(int(self.header.trace_events) - self.trace_capacity, 0)

    def _number(self, offset: int) -> int:
        return ctypes.c_uint64.from_buffer_copy(self.bytes_at(offset, 8)).value

    def profile(self) -> GuardProfile | None:
        """Returns the sums of `--profile`, or None if the guard had no room for them."""
        if not (start := self._number(Region.profile_offset.offset)):
            return None
        rows = min(self._number(start + ProfileSums.row_count.offset) + 1, PROFILE_ROWS)
        devices = min(self._number(start + ProfileSums.device_count.offset), PROFILED_DEVICES)
        return GuardProfile(
            self._number(start + ProfileSums.own_time.offset),
            self._number(start + ProfileSums.outside_time.offset),
            list(self._read(ProfileRow * rows, start + ProfileSums.rows.offset)),
            list(self._read(DeviceUse * devices, start + ProfileSums.devices.offset)),
        )

    def build_time(self, sequence: int) -> int | None:
        """Returns how long the driver took for a build that has just returned, under `--profile`."""
        if not (start := self._number(Region.profile_offset.offset)):
            return None
        offset = start + ProfileSums.builds.offset + sequence % RECENT_BUILDS * ctypes.sizeof(BuildTime)
        build = self._read(BuildTime, offset)
        return int(build.time) if build.sequence == sequence else None

    def stack(self, stack_id: int, py_stack: int = 0) -> Stack:
        return Stack(self._frames(stack_id), self._frames(py_stack))

    def _frames(self, stack_id: int) -> tuple[Frame, ...]:
        if not 0 < stack_id < self._parts[Part.ARENA].capacity:
            return ()
        data = self.bytes_at(self._parts[Part.ARENA].offset + stack_id, 8 + _MAX_FRAMES * _FRAME)
        count = min(ctypes.c_uint64.from_buffer_copy(data).value, _MAX_FRAMES)
        frames = (StoredFrame * count).from_buffer_copy(data, 8)
        return tuple(Frame(self.name(frame.file), frame.offset, self.name(frame.function)) for frame in frames)

    def name(self, offset: int) -> str:
        """Returns the string at an offset in the arena."""
        if offset not in self._names:
            data = self.bytes_at(self._parts[Part.ARENA].offset + offset, LONGEST_ENTRY)
            self._names[offset] = os.fsdecode(data.partition(b"\0")[0])
        return self._names[offset]
