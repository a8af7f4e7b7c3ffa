"""What a run has measured, in a form that outlives its processes. Times are in nanoseconds."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from clinic.findings.model import Activity, Direction
from clinic.guard.layout.profile import RowFlag
from clinic.guard.region import Stack

# The first pattern that matches wins. PoCL compiles when it is asked for a program's binaries.
_ACTIVITIES: dict[Activity, str] = {
    "set-up": r"clGet(Platform|Device)(IDs|Info)|clCreate(Context|CommandQueue|SubDevices).*|clGetExtension.*",
    "builds": r"clCreateProgram.*|cl(Build|Compile|Link)Program|clGetProgram.*|clCreateKernel.*",
    "launches": r"clEnqueue(NDRangeKernel|Task|NativeKernel|CommandBufferKHR)|clSetKernel.*",
    "waits": r"clFinish|clWaitForEvents|clGetEventInfo|clFlush",
}
_DIRECTIONS: dict[Direction, str] = {
    "host to device": r"clEnqueueWrite(Buffer|BufferRect|Image)",
    "device to host": r"clEnqueueRead(Buffer|BufferRect|Image)",
    "device to device": r"clEnqueueCopy.*|clEnqueue(SVMMemcpy|MemcpyINTEL)",
    "fill": r"clEnqueue(Fill.*|SVMMemFill|MemFillINTEL|MemsetINTEL)",
    "map": r"clEnqueue(Map.*|SVMMap)",
    "unmap": r"clEnqueue(UnmapMemObject|SVMUnmap)",
    "migrate": r"clEnqueue(SVM)?Migrate.*",
}
_SHARED_COPIES: dict[int, Direction] = {
    RowFlag.FROM_HOST: "host to device",
    RowFlag.TO_HOST: "device to host",
    RowFlag.FROM_HOST | RowFlag.TO_HOST: "host to host",
}


@cache
def _direction(function: str, flags: int) -> Direction | None:
    if flags & RowFlag.FAILED:
        return None
    if function.startswith("clCreate"):
        return "host to new object" if flags & RowFlag.FROM_HOST else None
    found = next((each for each, pattern in _DIRECTIONS.items() if re.fullmatch(pattern, function)), None)
    return found and _SHARED_COPIES.get(flags & (RowFlag.FROM_HOST | RowFlag.TO_HOST), found)


@cache
def _activity(function: str) -> Activity:
    return next((each for each, pattern in _ACTIVITIES.items() if re.fullmatch(pattern, function)), "other calls")


class Place(NamedTuple):
    """Where a call was made. Finding its line is slow, and is done only for a remark."""

    function: str
    stack: Stack = Stack()
    directory: str = ""  # the working directory of its process


class CallKind(NamedTuple):
    """What the calls that are added up have in common."""

    place: Place
    flags: int = 0  # `RowFlag` bits
    kernel: str | None = None
    device: str = ""
    other: Place | None = None  # the download that it returns, or the wait after it

    @property
    def direction(self) -> Direction | None:
        return _direction(self.place.function, self.flags)

    @property
    def activity(self) -> Activity:
        return "transfers" if self.direction else _activity(self.place.function)


@dataclass
class Sums:
    """The fields are those of a `ProfileRow`."""

    calls: int = 0
    bytes: int = 0
    host_time: int = 0
    timed: int = 0
    device_time: int = 0
    awaited: int = 0
    awaited_time: int = 0

    def add(self, other: "Sums") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


class DeviceSpan(NamedTuple):
    """One process's use of one device, from the start of its first command to the end of its last."""

    name: str
    process: int
    length: int
    busy: int
    own_time: int  # Clinic's, on the host meanwhile


@dataclass
class Rebuilds:
    """Builds of what their process had built before, from the same source, with the same options and devices."""

    count: int = 0
    time: int = 0
    in_other_context: int = 0


@dataclass
class Measurements:
    """The sums of all processes."""

    calls: defaultdict[CallKind, Sums] = field(default_factory=lambda: defaultdict(Sums))
    rebuilds: defaultdict[Place, Rebuilds] = field(default_factory=lambda: defaultdict(Rebuilds))
    devices: list[DeviceSpan] = field(default_factory=list)
    own_time: int = 0
    outside_time: int = 0
    processes: int = 0
    unmeasured: int = 0  # processes whose guards had no room for the sums

    def host_times(self) -> dict[Activity, int]:
        """Divides the host's time among the activities. It leaves out a callback's calls, which may be nested."""
        times = defaultdict[Activity, int](int, {"host code": self.outside_time})
        for kind, sums in self.calls.items():
            if not kind.flags & RowFlag.NESTED:
                waited = time_behind(kind, sums)
                times[kind.activity] += sums.host_time - waited
                times["waits"] += waited
        return times


def time_behind(kind: CallKind, sums: Sums) -> int:
    """Gives the part of blocking transfers' time on the host that may have gone into waiting for earlier commands."""
    return max(sums.host_time - sums.device_time, 0) if kind.flags & RowFlag.BEHIND else 0


def cost_of_transfers(kind: CallKind, sums: Sums) -> int:
    """Gives the time that transfers have taken, on the host or the device, without their waits for earlier commands."""
    if kind.flags & RowFlag.BLOCKS:
        return sums.host_time - time_behind(kind, sums)
    return max(sums.host_time, sums.device_time)  # the two may overlap
