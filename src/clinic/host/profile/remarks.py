"""Remarks on what clearly costs time. `rules.py` states the least cost of each, so change both together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from clinic.findings.model import Finding, Location, Related
from clinic.findings.rules import Rule
from clinic.findings.words import binary_size, counted, duration, launch_count
from clinic.guard.layout.profile import RowFlag
from clinic.host.profile import rules
from clinic.host.profile.measurements import CallKind, Measurements, Place, Sums, cost_of_transfers
from clinic.host.profile.summary import SECOND

_LEAST_COST = 10_000_000  # nanoseconds
_LEAST_SET_UP = 50_000_000
_SET_UP_PER_WORK = 20
_MANY = 100  # transfers from one line, or launches
_MOST_RELATED = 3
_COPIES = ("host to device", "device to host", "device to device")


class Origin(NamedTuple):
    """The user's line that a call came from, and the library that made it."""

    location: Location | None
    library: Location | None = None
    is_librarys_own: bool = False  # an installed library made it, and not as the user's bindings
    callers: tuple[Location, ...] = ()


Locator = Callable[[Place], Origin]


@dataclass
class _Line:
    """The costly calls from one of the user's lines."""

    origin: Origin
    kind: CallKind  # of the costliest
    count: int = 0
    cost: int = 0
    sums: Sums = field(default_factory=Sums)


class _Costly(NamedTuple):
    kind: CallKind
    repeats: int
    cost: int
    sums: Sums


def _time(nanoseconds: float) -> str:
    return duration(nanoseconds / SECOND)


class _Remarker:
    def __init__(self, measurements: Measurements, locate: Locator) -> None:
        self._measured = measurements
        self._locate = locate
        self._times = measurements.host_times()
        self._total = sum(self._times.values())
        self._preparing = self._times["set-up"] + self._times["builds"]

    def _matters(self, cost: int, share: float = 0.1) -> bool:
        """Whether a cost of the program's steady work is worth a remark."""
        return cost >= max(_LEAST_COST, share * (self._total - self._preparing), self._total / 100)

    def _cost(self, cost: int) -> str:
        return f"{_time(cost)} of the profile's {_time(self._total)}"

    def _with_flag(self, flag: RowFlag) -> list[tuple[CallKind, Sums]]:
        return [(kind, sums) for kind, sums in self._measured.calls.items() if kind.flags & flag]

    def _lines(self, costly: Iterable[_Costly]) -> list[_Line]:
        """Adds up the calls of each line. The costliest line is first."""
        lines: dict[Location | None, _Line] = {}
        for kind, count, cost, sums in sorted(costly, key=lambda each: -each.cost):
            origin = self._locate(kind.place)
            line = lines.setdefault(origin.location, _Line(origin, kind))
            if line.origin.callers != origin.callers:  # they would hold for only some of its calls
                line.origin = line.origin._replace(callers=())
            line.count += count
            line.cost += cost
            line.sums.add(sums)
        return sorted(lines.values(), key=lambda line: -line.cost)

    def _note(self, rule: Rule, lines: list[_Line], message: str, help: str) -> Finding:
        """Makes a note at the first line, which points at the next ones too."""
        first, *others = lines
        note = Finding(rule.name, rule.severity, rule.blame, message, help, call=first.kind.place.function)
        note.location, note.library = first.origin.location, first.origin.library
        if not others:
            note.related += (Related(each, "called from here", is_caller=True) for each in first.origin.callers)
        for line in others[:_MOST_RELATED]:
            if line.origin.location:
                note.related.append(Related(line.origin.location, f"{line.count} of them, in {_time(line.cost)}"))
        return note

    def _relate(self, note: Finding, place: Place | None, label: str) -> None:
        if place and (location := self._locate(place).location) and location != note.location:
            note.related.insert(0, Related(location, label))

    def repeated_builds(self) -> Iterator[Finding]:
        rebuilds = self._measured.rebuilds
        cost, count = sum(each.time for each in rebuilds.values()), sum(each.count for each in rebuilds.values())
        if cost < max(_LEAST_COST, self._total / 20):
            return
        lines = self._lines(_Costly(CallKind(place), each.count, each.time, Sums()) for place, each in rebuilds.items())
        repeat = "repeats" if count == 1 else "repeat"
        message = (
            f"{counted(count, 'build')} {repeat} an earlier one's source, options and device, in {self._cost(cost)}"
        )
        help = "build the program once, and keep it and its kernels for later launches"
        if 2 * sum(each.in_other_context for each in rebuilds.values()) > count:
            help = "create one context and keep it, so that a program that is built once serves all launches"
        yield self._note(rules.REPEATED_BUILD, lines, message, help)

    def tiny_transfers(self) -> Iterator[Finding]:
        tiny = [(kind, sums) for kind, sums in self._with_flag(RowFlag.TINY) if kind.direction in _COPIES]
        costly = [_Costly(kind, sums.calls, cost_of_transfers(kind, sums), sums) for kind, sums in tiny]
        if not self._matters(sum(each.cost for each in costly)):
            return
        lines = [line for line in self._lines(costly) if line.count >= _MANY]
        if not self._matters(cost := sum(line.cost for line in lines)):
            return
        count, size = sum(line.count for line in lines), sum(line.sums.bytes for line in lines)
        message = f"{count} transfers of {binary_size(size // count)} on average took {self._cost(cost)}"
        help = "gather the data, and move it with one call"
        if lines[0].kind.direction == "host to device":
            help += "; a few values that change for each launch can be arguments of the kernel"
        yield self._note(rules.TINY_TRANSFERS, lines, message, help)

    def round_trips(self) -> Iterator[Finding]:
        uploads = self._with_flag(RowFlag.UNCHANGED)
        costly = [_Costly(kind, sums.calls, cost_of_transfers(kind, sums), sums) for kind, sums in uploads]
        if not self._matters(cost := sum(each.cost for each in costly), share=0.05):
            return
        lines, count = self._lines(costly), sum(each.repeats for each in costly)
        size = binary_size(sum(each.sums.bytes for each in costly))
        message = f"{counted(count, 'upload')} sent back {size} that had been downloaded and not changed, "
        message += f"in {self._cost(cost)}"
        help = (
            "leave the data on the device: give the next kernel the same buffer, or use `clEnqueueCopyBuffer`; "
            "if the host does not use the data, drop the download too"
        )
        note = self._note(rules.ROUND_TRIP, lines, message, help)
        self._relate(note, lines[0].kind.other, "it is downloaded here")
        yield note

    def waits(self) -> Iterator[Finding]:
        launches = [(kind, sums) for kind, sums in self._measured.calls.items() if sums.awaited and kind.other]
        count, cost = sum(sums.awaited for _, sums in launches), sum(sums.awaited_time for _, sums in launches)
        if count < _MANY or not self._matters(cost):
            return
        lines = self._lines(
            _Costly(CallKind(kind.other, other=kind.place), sums.awaited, sums.awaited_time, sums)
            for kind, sums in launches
            if kind.other
        )
        message = f"{count} small launches were each waited for before the next; beyond the kernels' own time, "
        message += f"the waits took {self._cost(cost)}"
        help = "the queue runs its launches in order, so wait only once, before the host needs a result or a time"
        note = self._note(rules.WAIT_AFTER_LAUNCH, lines, message, help)
        self._relate(note, lines[0].kind.other, "the launch")
        yield note

    def groups_of_one(self) -> Iterator[Finding]:
        by_kernel = defaultdict[str | None, list[_Costly]](list)
        for kind, sums in self._with_flag(RowFlag.GROUPS_OF_ONE):
            by_kernel[kind.kernel].append(_Costly(kind, sums.timed, sums.device_time, sums))
        for kernel, costly in by_kernel.items():
            if not self._matters(sum(each.cost for each in costly)):
                continue
            lines = [line for line in self._lines(costly) if not line.origin.is_librarys_own]
            if not self._matters(cost := sum(line.cost for line in lines)):
                continue
            launches = launch_count(sum(line.count for line in lines))
            message = f"`{kernel}` ran in work-groups of one work-item; {launches} took {self._cost(cost)}"
            help = (
                "unless the kernel relies on that size, pass NULL as the local size, or a multiple of "
                "`CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE` that divides the global size"
            )
            note = self._note(rules.GROUPS_OF_ONE, lines, message, help)
            note.kernel = kernel
            yield note

    def small_job(self) -> Iterator[Finding]:
        calls, times = self._measured.calls, self._times
        commands = [sums for kind, sums in calls.items() if kind.kernel or kind.direction]
        work = max(sum(each.device_time for each in commands), times["launches"] + times["transfers"] + times["waits"])
        cost = self._preparing - sum(each.time for each in self._measured.rebuilds.values())
        has_ended = any(kind.activity == "waits" or kind.flags & RowFlag.BLOCKS for kind in calls)
        if not has_ended or not any(kind.kernel for kind in calls):
            return
        if cost < max(_LEAST_SET_UP, self._total / 2, _SET_UP_PER_WORK * work):
            return
        larger = "builds" if times["builds"] > times["set-up"] else "set-up"
        kind = max((each for each in calls if each.activity == larger), key=lambda each: calls[each].host_time)
        message = f"set-up and builds took {self._cost(cost)}, for {_time(work)} of kernels, transfers and waits"
        help = "give each process more work, or do a job of this size on the host"
        origin = self._locate(kind.place)
        has_binaries = any(each.place.function == "clCreateProgramWithBinary" for each in calls)
        if larger == "builds" and not has_binaries and not origin.is_librarys_own:
            help += "; a cache of program binaries would shorten the builds"
        yield self._note(rules.SMALL_JOB, [_Line(origin, kind)], message, help)


def remarks(measurements: Measurements, locate: Locator) -> list[Finding]:
    remarker = _Remarker(measurements, locate)
    return [
        *remarker.repeated_builds(),
        *remarker.tiny_transfers(),
        *remarker.round_trips(),
        *remarker.waits(),
        *remarker.groups_of_one(),
        *remarker.small_job(),
    ]
