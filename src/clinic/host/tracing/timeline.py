"""The events of one process that has ended: a track for each thread, and one for each queue."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from clinic.api import codes
from clinic.api.types import Kind
from clinic.findings.model import Finding
from clinic.findings.text import place_name
from clinic.guard.layout import Moment
from clinic.host.call import Call, Site
from clinic.host.kernel_findings import KernelWriter
from clinic.host.process import Process
from clinic.host.tracing.events import Events, Track, encoded
from clinic.host.tracing.queues import Queue, command

_NOTICEABLE = 20_000  # nanoseconds that Clinic has taken before or after a call


class Mark(NamedTuple):
    finding: Finding
    track: Track
    time: int


class Timeline:
    def __init__(self, process: Process, writer: KernelWriter, events: Events) -> None:
        self.marks: list[Mark] = []
        self.last = 0  # time
        self._process = process
        self._events = events
        self._place = lru_cache(maxsize=None)(writer.place)
        self._devices: dict[int, str] = {}  # by a queue's handle
        self._queues: dict[int, Queue] = {}
        self._described: dict[tuple[object, ...], str] = {}
        self._wanted = {(sequence, site) for _, site, sequences in process.causes for sequence in sequences}
        self._found: dict[object, tuple[Track, int]] = {}  # the first call from each site, and those that are wanted

    def events(self) -> Iterator[str]:
        pid, threads = self._process.pid, set[Track]()
        for moment in self._process.region.moments():
            if (track := Track(pid, moment.call.thread)) not in threads:
                threads.add(track)
                yield self._events.name(track, "thread", "main thread" if track.thread == pid else "thread")
            yield from self._call(moment, Call(moment.call), track)
            self.last = max(self.last, moment.entered, moment.left, moment.seen)
        for queue in self._queues.values():
            yield from queue.events(pid, self._events)
        for finding, site, sequences in self._process.causes:
            places = [self._found[key] for sequence in sequences if (key := (sequence, site)) in self._found]
            is_beyond = sequences and self._process.region.untraced
            first = None if is_beyond else self._found.get(site)
            self.marks += (Mark(finding, *place) for place in places or [first or (Track(pid, pid), self.last)])

    def _call(self, moment: Moment, call: Call, track: Track) -> Iterator[str]:
        """Its slice is the time in the driver, if it got there."""
        start, end = (moment.called, moment.returned) if moment.called else (moment.entered, moment.left)
        if start - moment.entered > _NOTICEABLE:
            yield self._events.slice(track, moment.entered, start, "Clinic", "clinic")
        kernel = self._process.known((moment.kernel, "name"))
        arguments = self._arguments(moment, call, kernel)
        yield self._events.slice(track, start, end and max(end, start + 1), call.name, "call", arguments)
        if end and moment.left - end > _NOTICEABLE:
            yield self._events.slice(track, max(end, start + 1), moment.left, "Clinic", "clinic")
        site = call.site
        self._found.setdefault(site, (track, start))
        if (call.record.sequence, site) in self._wanted:
            self._found[call.record.sequence, site] = track, start
        if call.function.makes == Kind.QUEUE and (device := self._process.region.slot(call.record.ids[1])):
            name = self._process.known((device.digest, "CL_DEVICE_NAME", ())) or b""
            self._devices[call.record.result] = name.partition(b"\0")[0].decode(errors="replace").strip()
        is_flying = moment.called and not moment.returned and call.function.is_command
        if moment.event or is_flying:
            self._queue(call).commands.append(command(moment, call, track, kernel))

    def _queue(self, call: Call) -> Queue:
        if (identity := call.record.ids[0]) not in self._queues:
            device, slot = self._devices.get(call.get("command_queue")), self._process.region.slot(identity)
            name = f"queue {len(self._queues) + 1}{f' on {device}' * bool(device)}"
            self._queues[identity] = Queue(name, is_in_order=not (slot and slot.is_out_of_order))
        return self._queues[identity]

    def _arguments(self, moment: Moment, call: Call, kernel: str | None) -> str:
        record = call.record
        outcome = bool(moment.left), bool(moment.called), record.status, record.result
        key = call.site, bytes(record.arguments), bytes(record.words), kernel, outcome
        if key not in self._described:
            if len(self._described) > 1 << 14:
                self._described.clear()
            self._described[key] = encoded(self._describe(moment, call, kernel, call.site))
        return self._described[key]

    def _describe(self, moment: Moment, call: Call, kernel: str | None, site: Site) -> dict[str, object]:
        described: dict[str, object] = {each.name: call.shown(each) for each in call.function.parameters}
        if kernel:
            described["kernel name"] = kernel
        if site.native and (place := self._place(site)):
            described["at"] = place_name(place)
        if moment.left and call.function.result not in ("i32", "void") and not call.status:
            described["result"] = f"{call.record.result:#x}"
        elif moment.left:
            stopped = ", from Clinic" * bool(call.status and not moment.called)
            described["result"] = codes.code_of(call.status).name + stopped
        return described
