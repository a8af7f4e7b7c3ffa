"""Lays a process's commands out on its queues' tracks, on the host's clock."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clinic.api import codes
from clinic.guard.layout import Moment
from clinic.host.call import Call
from clinic.host.tracing.events import Events, Track, encoded

_MOST_LANES = 16
_PLACEHOLDERS = (0, 1, 2, 3)  # the times that Rusticl 22.3 gives for every command


class Command(NamedTuple):
    caller: Track
    called: int
    seen: int  # when the host learnt of its end, or 0
    times: tuple[int, ...]  # on the device's clock: queued, submitted, started and ended. Empty if there are none.
    name: str
    arguments: dict[str, object]


def command(moment: Moment, call: Call, caller: Track, kernel: str | None) -> Command:
    arguments: dict[str, object] = {"call": call.name}
    for name in ("global_work_offset", "global_work_size", "local_work_size", "region"):
        if call.get(name):
            arguments[name] = call.shown(call.function.by_name[name])
    if "size" in call or call.name.endswith("Rect"):
        arguments["bytes"] = call.get("size") or math.prod(call.words("region") if "region" in call else (0,))
    if moment.outcome < 0:
        arguments["status"] = codes.code_of(moment.outcome).name
    if moment.call.stopped:
        arguments["sanitized"] = True
    times = tuple(moment.times)
    is_timed = 0 < times[2] <= times[3] and times != _PLACEHOLDERS
    name = kernel or call.name.removeprefix("clEnqueue")
    return Command(caller, moment.called, moment.seen, times if is_timed else (), name, arguments)


def _offsets(commands: Iterable[Command], offset: int | None) -> Iterator[int | None]:
    """From the device's clock to the host's. It changes only where a command would else be queued before its call, or
    end after it was seen to, so it follows a clock that drifts."""
    for each in commands:
        if each.times:
            lowest = each.called - min(each.times[0] or each.times[2], each.times[2])
            offset = lowest if offset is None else max(min(offset, each.seen - each.times[3]), lowest)
        yield offset


class Queue:
    def __init__(self, name: str, *, is_in_order: bool) -> None:
        self.commands: list[Command] = []
        self._name = name
        self._is_in_order = is_in_order

    def _placed(self) -> Iterator[tuple[int, int, Command]]:
        """The end is 0 if it was never seen."""
        *_, first = _offsets(reversed(self.commands), None)
        free = free_on_device = 0
        for each, offset in zip(self.commands, _offsets(self.commands, first), strict=True):
            if each.times and offset is not None:
                start, end = each.times[2] + offset, each.times[3] + offset
                if each.times[2] >= free_on_device:  # a step of the offset must not make an overlap
                    start, end = max(start, free), max(end, free)
                free, free_on_device = max(free, end), max(free_on_device, each.times[3])
                yield start, end, each
            elif each.seen:
                each.arguments["times"] = "the driver gave none; it ran at some time in this slice"
                yield each.called, max(each.seen, each.called), each._replace(name=f"{each.name} (untimed)")
            else:
                each.arguments["times"] = "it was not seen to end, and may not have started"
                yield max(each.called, free * self._is_in_order), 0, each

    def events(self, process: int, events: Events) -> Iterator[str]:
        """Commands that overlap go to further tracks, since slices on one can only nest."""
        lanes: dict[Track, float] = {}  # when each is free
        for start, end, each in sorted(self._placed(), key=lambda placed: placed[0]):
            track = next((lane for lane, free in lanes.items() if free <= start), None)
            is_stuck = not end and math.inf in lanes.values() and self._is_in_order
            if is_stuck or (not track and len(lanes) == _MOST_LANES):
                yield events.instant(next(iter(lanes)), start, each.name, "command", encoded(each.arguments))
                continue
            if not track:
                track = events.new_track(process)
                yield events.name(track, "thread", self._name + f" ({len(lanes) + 1})" * bool(lanes))
            lanes[track] = max(end, start + 1) if end else math.inf
            yield events.slice(track, start, end and max(end, start + 1), each.name, "command", encoded(each.arguments))
            yield from events.arrow(each.caller, each.called, track, start)
