"""Makes the trace of one process that has ended: a track for each thread, and one for each queue."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from clinic.api import codes
from clinic.api.types import Kind
from clinic.findings.model import Finding
from clinic.findings.text import location_name
from clinic.guard.layout.calls import TraceEvent
from clinic.host.report.kernel_findings import KernelWriter
from clinic.host.state.call import Call, CallSite
from clinic.host.state.process import Process
from clinic.host.trace.arguments import NamedValue, ScalarArguments
from clinic.host.trace.events import EventEncoder, Track, encoded
from clinic.host.trace.queues import QueueTrack, traced_command

_NOTICEABLE = 20_000  # nanoseconds; if Clinic takes longer before or after a call, that gets a slice
_MOST_CACHED_ARGUMENTS = 1 << 14


class FindingMarker(NamedTuple):
    """Where on the timeline a finding is shown."""

    finding: Finding
    track: Track
    time: int


class Timeline:
    """`marks` and `last` are complete once `events` has been run to its end."""

    def __init__(self, process: Process, writer: KernelWriter, events: EventEncoder) -> None:
        self.marks: list[FindingMarker] = []
        self.last = 0  # the latest time of any event
        self._process = process
        self._encoder = events
        self._locate = lru_cache(maxsize=None)(writer.location_of)
        self._devices: dict[int, str] = {}  # the name of each queue's device, by the queue's handle
        self._scalars = ScalarArguments(process)
        self._queues: dict[int, QueueTrack] = {}
        self._cached_arguments: dict[
            tuple[object, ...], str
        ] = {}  # the JSON of calls' arguments, since most calls repeat
        self._calls_with_findings = {
            (sequence, site) for _, site, sequences in process.causes for sequence in sequences
        }
        # Where the first call from each call site is, and each call that has drawn a finding.
        self._call_positions: dict[object, tuple[Track, int]] = {}

    def events(self) -> Iterator[str]:
        pid, threads = self._process.pid, set[Track]()
        for trace_event in self._process.region.trace_events():
            if (track := Track(pid, trace_event.call.thread)) not in threads:
                threads.add(track)
                yield self._encoder.name(track, "thread", "main thread" if track.thread == pid else "thread")
            yield from self._call(trace_event, Call(trace_event.call), track)
            self.last = max(self.last, trace_event.entered, trace_event.left, trace_event.seen)
        for queue in self._queues.values():
            yield from queue.events(pid, self._encoder)
        for finding, site, sequences in self._process.causes:
            self.marks += (FindingMarker(finding, *position) for position in self._positions(site, sequences))

    def _positions(self, site: CallSite, sequences: Sequence[int]) -> list[tuple[Track, int]]:
        """A finding is marked at its calls, or else at the first call from its call site, or else at the end."""
        if positions := [
            self._call_positions[key] for sequence in sequences if (key := (sequence, site)) in self._call_positions
        ]:
            return positions
        is_beyond_limit = sequences and self._process.region.untraced
        if not is_beyond_limit and site in self._call_positions:
            return [self._call_positions[site]]
        return [(Track(self._process.pid, self._process.pid), self.last)]

    def _call(self, trace_event: TraceEvent, call: Call, track: Track) -> Iterator[str]:
        """Gives the events of one call. Its slice is its time in the driver, if it got there."""
        if trace_event.called:
            start, end = trace_event.called, trace_event.returned
        else:
            start, end = trace_event.entered, trace_event.left
        if start - trace_event.entered > _NOTICEABLE:
            yield self._encoder.slice(track, trace_event.entered, start, "Clinic", "clinic")
        kernel = self._process.known((trace_event.kernel, "name"))
        scalar = self._scalars.record(call, trace_event.kernel) if trace_event.left else None
        arguments = self._arguments(trace_event, call, kernel, scalar)
        yield self._encoder.slice(track, start, max(end, start + 1) if end else 0, call.name, "call", arguments)
        if end and trace_event.left - end > _NOTICEABLE:
            yield self._encoder.slice(track, max(end, start + 1), trace_event.left, "Clinic", "clinic")
        site = call.site
        self._call_positions.setdefault(site, (track, start))
        if (call.record.sequence, site) in self._calls_with_findings:
            self._call_positions[call.record.sequence, site] = track, start
        if call.function.makes == Kind.QUEUE and (device := self._process.region.slot(call.record.ids[1])):
            name = self._process.known((device.state_hash, "CL_DEVICE_NAME", ())) or b""
            self._devices[call.record.result] = name.partition(b"\0")[0].decode(errors="replace").strip()
        is_in_flight = trace_event.called and not trace_event.returned and call.function.is_command
        if trace_event.event or is_in_flight:
            command = traced_command(trace_event, call, track, kernel)
            if scalars := self._scalars.of(call):
                command.arguments["arguments"] = scalars
            self._queue(call).commands.append(command)

    def _queue(self, call: Call) -> QueueTrack:
        if (identity := call.record.ids[0]) not in self._queues:
            device, slot = self._devices.get(call.get("command_queue")), self._process.region.slot(identity)
            name = f"queue {len(self._queues) + 1}" + (f" on {device}" if device else "")
            self._queues[identity] = QueueTrack(name, is_in_order=not (slot and slot.is_out_of_order))
        return self._queues[identity]

    def _arguments(self, trace_event: TraceEvent, call: Call, kernel: str | None, scalar: NamedValue | None) -> str:
        record = call.record
        outcome = bool(trace_event.left), bool(trace_event.called), record.status, record.result
        key = call.site, bytes(record.arguments), bytes(record.words), kernel, outcome, scalar
        if key not in self._cached_arguments:
            if len(self._cached_arguments) > _MOST_CACHED_ARGUMENTS:
                self._cached_arguments.clear()
            described = self._describe(trace_event, call, kernel, call.site)
            self._cached_arguments[key] = encoded(described | ({"value": " = ".join(scalar)} if scalar else {}))
        return self._cached_arguments[key]

    def _describe(self, trace_event: TraceEvent, call: Call, kernel: str | None, site: CallSite) -> dict[str, object]:
        described: dict[str, object] = {each.name: call.format_argument(each) for each in call.function.parameters}
        if kernel:
            described["kernel name"] = kernel
        if site.stack_id and (location := self._locate(site)):
            described["at"] = location_name(location)
        if trace_event.left and call.function.result not in ("i32", "void") and not call.status:
            described["result"] = f"{call.record.result:#x}"
        elif trace_event.left:
            stopped = ", from Clinic" if call.status and not trace_event.called else ""
            described["result"] = codes.code_of(call.status).name + stopped
        return described
