"""Makes the `Profile` of a report from a run's measurements."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from clinic.findings.model import Activity, DeviceTime, Direction, HostTime, KernelTime, Profile, TransferTime
from clinic.findings.words import counted
from clinic.guard.layout.profile import RowFlag
from clinic.host.profile.measurements import CallKind, Measurements, Sums

SECOND = 1e9
_MAY_NOT_COPY = ("map", "unmap", "migrate")


def _measured(kind: CallKind, sums: Sums) -> Sums:
    """Gives the transfers whose time is known, with that time. If the device gives none, the host's may do."""
    if sums.timed:
        return Sums(sums.timed, sums.bytes * sums.timed // sums.calls, device_time=sums.device_time)
    if kind.direction == "host to new object" or kind.flags & (RowFlag.BLOCKS | RowFlag.BEHIND) == RowFlag.BLOCKS:
        return Sums(sums.calls, sums.bytes, device_time=sums.host_time)
    return Sums()


def _transfers(measurements: Measurements) -> Iterator[TransferTime]:
    totals, known = defaultdict[Direction, Sums](Sums), defaultdict[Direction, Sums](Sums)
    for kind, sums in measurements.calls.items():
        if kind.direction:
            totals[kind.direction].add(sums)
            known[kind.direction].add(_measured(kind, sums))
    for direction in filter(totals.__contains__, get_args(Direction)):
        total, timed = totals[direction], known[direction]
        seconds = timed.device_time / SECOND if timed.calls else None
        bandwidth = timed.bytes / seconds if seconds and timed.bytes and direction not in _MAY_NOT_COPY else None
        yield TransferTime(direction, total.calls, total.bytes, timed.calls, seconds, bandwidth)


def _kernels(measurements: Measurements) -> Iterator[KernelTime]:
    totals = defaultdict[tuple[str, str], Sums](Sums)
    for kind, sums in measurements.calls.items():
        if kind.kernel:
            totals[kind.kernel, kind.device].add(sums)
    for (name, device), sums in sorted(totals.items(), key=lambda pair: (-pair[1].device_time, -pair[1].calls)):
        seconds = sums.device_time / SECOND if sums.timed else None
        yield KernelTime(name, device, sums.calls, sums.timed, seconds, seconds and seconds / sums.timed)


def _devices(measurements: Measurements) -> Iterator[DeviceTime]:
    for each in sorted(measurements.devices, key=lambda each: -each.busy):
        idle = each.length - each.busy
        yield DeviceTime(each.name, each.process, each.busy / SECOND, idle / SECOND, min(each.own_time, idle) / SECOND)


def profile_of(measurements: Measurements, caveats: list[str]) -> Profile:
    times, calls = measurements.host_times(), Counter[Activity]()
    for kind, sums in measurements.calls.items():
        calls[kind.activity] += sums.calls
    if measurements.unmeasured:
        left_out = counted(measurements.unmeasured, "process", "processes")
        caveats = [*caveats, f"a resource limit left no room for the profile of {left_out}"]
    return Profile(
        seconds=sum(times.values()) / SECOND,
        clinic_seconds=measurements.own_time / SECOND,
        processes=measurements.processes,
        host=[HostTime(each, calls[each], times.get(each, 0) / SECOND) for each in get_args(Activity)],
        transfers=list(_transfers(measurements)),
        kernels=list(_kernels(measurements)),
        devices=list(_devices(measurements)),
        caveats=caveats,
    )
