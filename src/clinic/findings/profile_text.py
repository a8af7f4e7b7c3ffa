"""Words the tables of a profile."""

from collections.abc import Iterator, Sequence

from clinic.findings.model import KernelTime, Profile
from clinic.findings.words import binary_size, counted, duration, launch_count

Rows = list[Sequence[str]]
_MOST_KERNELS = 15
_MOST_DEVICES = 8


def _time(seconds: float | None) -> str:
    return "?" if seconds is None else duration(seconds)


def _share(part: float | None, whole: float) -> str:
    return "" if part is None or not whole else f"{part / whole:.0%}"


def _host(profile: Profile) -> tuple[Rows, list[str]]:
    rows: Rows = [("host", "calls", "time", "share")]
    for each in profile.host:
        if each.calls or each.seconds:
            rows.append(
                (each.activity, str(each.calls or ""), _time(each.seconds), _share(each.seconds, profile.seconds))
            )
    rows.append(("total", str(sum(each.calls for each in profile.host)), _time(profile.seconds), ""))
    processes = f" in each of {profile.processes} processes" if profile.processes > 1 else ""
    own = f"from the first OpenCL call to the last{processes}, without Clinic's own {_time(profile.clinic_seconds)}"
    return rows, [own, *profile.caveats]


def _transfers(profile: Profile) -> tuple[Rows, list[str]]:
    rows: Rows = [("transfer", "count", "size", "time", "bandwidth")]
    for each in profile.transfers:
        size = binary_size(each.bytes) if each.bytes else ""
        bandwidth = f"{binary_size(round(each.bytes_per_second))}/s" if each.bytes_per_second else ""
        rows.append((each.direction, str(each.count), size, _time(each.seconds), bandwidth))
    untimed = sum(each.count - each.timed for each in profile.transfers)
    return rows, [f"the times lack {counted(untimed, 'transfer')} that the driver did not time"] if untimed else []


def _rest(kernels: list[KernelTime]) -> KernelTime:
    timed = sum(each.timed for each in kernels)
    seconds = sum(each.seconds or 0 for each in kernels) if timed else None
    launches = sum(each.launches for each in kernels)
    return KernelTime(f"({len(kernels)} more)", "", launches, timed, seconds, seconds and seconds / timed)


def _kernels(profile: Profile) -> tuple[Rows, list[str]]:
    kernels, total = profile.kernels, sum(each.seconds or 0 for each in profile.kernels)
    columns = 6 if len({each.device for each in kernels}) > 1 else 5
    remarks = []
    if untimed := sum(each.launches - each.timed for each in kernels):
        remarks.append(
            f"the times lack {launch_count(untimed)} that the driver did not time, or that nothing waited for"
        )
    if len(kernels) > _MOST_KERNELS + 1:
        kernels = [*kernels[:_MOST_KERNELS], _rest(kernels[_MOST_KERNELS:])]
        remarks.append("`--format json` has every kernel")
    rows: Rows = [("kernel", "launches", "time", "mean", "share", "device")]
    for each in kernels:
        times = _time(each.seconds), _time(each.mean_seconds), _share(each.seconds, total)
        rows.append((each.name, str(each.launches), *times, each.device))
    return [row[:columns] for row in rows], remarks


def _devices(profile: Profile) -> tuple[Rows, list[str]]:
    columns = 5 if profile.processes > 1 else 4
    rows: Rows = [("device", "busy", "idle", "idle for Clinic", "process")]
    for each in profile.devices[:_MOST_DEVICES]:
        idle = f"{_time(each.idle_seconds)} ({_share(each.idle_seconds, each.idle_seconds + each.busy_seconds)})"
        rows.append(
            (each.name, _time(each.busy_seconds), idle, f"up to {_time(each.clinic_seconds)}", str(each.process))
        )
    remarks = ["from the start of a device's first command to the end of its last"]
    if len(profile.devices) > _MOST_DEVICES:
        remarks.append(f"`--format json` has {len(profile.devices) - _MOST_DEVICES} more")
    return [row[:columns] for row in rows], remarks


def profile_rows(profile: Profile) -> Iterator[tuple[Rows, list[str]]]:
    """Yields the rows of each table, with the remarks below it."""
    if profile.processes:
        yield _host(profile)
    elif profile.caveats:
        yield [("there is no profile",)], profile.caveats
    yield from (table for table in (_transfers(profile), _kernels(profile), _devices(profile)) if table[0][1:])
