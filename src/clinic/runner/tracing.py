"""The file of `run --trace`. Each process's events are written when it ends, and the findings last."""

import itertools
import os
import shlex
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clinic.errors import ClinicError
from clinic.findings.model import Finding, Report
from clinic.findings.outputs import open_output, start_output
from clinic.findings.text import place_name
from clinic.findings.words import counted
from clinic.host.kernel_findings import KernelWriter
from clinic.host.process import Process
from clinic.host.tracing.events import Events, Track, encoded
from clinic.host.tracing.timeline import Mark, Timeline
from clinic.runner import verdict

_LONGEST_NAME = 120


def _why(path: Path, error: OSError) -> str:
    return f"cannot write the trace `{path}`: {(error.strerror or str(error)).lower()}"


class TraceFile:
    """An old file keeps its content until the program has started."""

    def __init__(self, path: str | os.PathLike[str], limit: int) -> None:
        self.notes: list[Finding] = []
        self._path = Path(path)
        self._limit = limit
        self._lock = threading.Lock()
        self._events = Events(time.monotonic_ns())
        self._marks: list[Mark] = []
        self._main = Track(0, 0)
        self._last = 0  # time
        self._is_new = not os.path.lexists(path)
        try:
            self._stream = os.fdopen(open_output(path), "w", encoding="ascii")
        except OSError as error:
            raise ClinicError(_why(self._path, error)) from error

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()
            if self._is_new and not self._main.process:
                self._path.unlink()

    def begin(self, pid: int, command: list[str]) -> None:
        self._main = Track(pid, pid)
        with suppress(OSError):
            start_output(self._path, self._stream.fileno())
        self._write('{"displayTimeUnit":"ns","traceEvents":[\n' + self._named(pid, command))

    def _named(self, pid: int, command: list[str]) -> str:
        return self._events.name(Track(pid, pid), "process", shlex.join(command)[:_LONGEST_NAME])

    def _write(self, text: str) -> None:
        with self._lock:
            try:
                if not self._stream.closed:
                    self._stream.write(text)
                    self._stream.flush()
            except OSError as error:
                self.notes.append(verdict.note(verdict.TRACE_INCOMPLETE, _why(self._path, error)))
                self.close()

    def _add(self, events: Iterable[str]) -> None:
        rest = iter(events)
        while text := "".join(f",\n{event}" for event in itertools.islice(rest, 1000)):
            self._write(text)

    def started(self, process: Process) -> None:
        with suppress(OSError):
            command = os.fsdecode(Path(f"/proc/{process.pid}/cmdline").read_bytes()).rstrip("\0").split("\0")
            self._add([self._named(process.pid, command)] * (process.pid != self._main.process))

    def ended(self, process: Process, writer: KernelWriter) -> None:
        timeline = Timeline(process, writer, self._events)
        self._add(timeline.events())
        self._marks += timeline.marks
        self._last = max(self._last, timeline.last)
        if left_out := process.region.untraced:
            message = f"the trace has a process's first {counted(self._limit, 'call')}, and lacks {left_out} more"
            self.notes.append(note := verdict.note(verdict.TRACE_INCOMPLETE, message, "raise `--trace-limit`"))
            self._marks.append(Mark(note, Track(process.pid, process.pid), timeline.last))

    def finish(self, report: Report) -> None:
        """Marks what the report holds, and adds to it if that cannot be written."""
        reported, known = {(each.rule, each.location) for each in report.findings}, len(self.notes)
        marks = [each for each in self._marks if (each.finding.rule, each.finding.location) in reported]
        marked = {(each.finding.rule, each.finding.location) for each in marks}
        placeless = (each for each in report.findings if (each.rule, each.location) not in marked)
        marks += (Mark(each, self._main, self._last) for each in placeless)
        self._add(map(self._instant, marks))
        self._write("\n]}\n")
        report.findings[:0] = self.notes[known:]

    def _instant(self, mark: Mark) -> str:
        finding = mark.finding
        arguments = {"message": finding.message, "at": finding.location and place_name(finding.location)}
        told: dict[str, object] = {name: text for name, text in (arguments | {"help": finding.help}).items() if text}
        scope = "p" if finding.rule == verdict.TRACE_INCOMPLETE.name else "t"
        name = f"{finding.severity}[{finding.rule}]"
        return self._events.instant(mark.track, mark.time, name, "finding", encoded(told), scope)
