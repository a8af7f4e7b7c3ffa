"""Supervises a program that has started, and gathers the findings of its processes."""

import contextlib
import signal
import socket
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clinic.runner.driver_notes
import clinic.sanitizer.rules
import clinic.triager.rules  # noqa: F401  (it registers the rules)
from clinic.findings.model import Detail, Finding, Report
from clinic.findings.text import place_name
from clinic.host import postmortem
from clinic.host.builds import Parsed
from clinic.host.call import Call
from clinic.host.conclusion import Writer, conclude, conclude_part
from clinic.host.examiner import INTERNAL_ERROR, Examiner, Policy
from clinic.host.kernel_findings import KernelWriter
from clinic.host.ledger import Incident, Ledger
from clinic.host.places import Places
from clinic.host.process import Process
from clinic.host.rules.unexplained import RefusedArgument
from clinic.host.supervisor import Supervisor
from clinic.host.symbols import Symbolizer
from clinic.host.unattached import Reason
from clinic.kernel.frontend import FrontEnd
from clinic.runner import verdict
from clinic.runner.checkpoints import Checkpoints
from clinic.runner.environment import Setting
from clinic.runner.sieve import Sieve
from clinic.runner.wishes import Suspect, Wishes

if TYPE_CHECKING:
    from clinic.runner.tracing import TraceFile


def _failure(task: str, error: Exception) -> Finding:
    failure = verdict.note(INTERNAL_ERROR, f"Clinic failed to {task}: {error!r}")
    failure.details.append(Detail("traceback", traceback.format_exc()))
    return failure


class Gathering:
    """Gathers what the supervisor's threads conclude, each about one process."""

    def __init__(
        self,
        pid: int,
        setting: Setting,
        on_break: Callable[[Finding], None] | None,
        checks: frozenset[str],
        environment: Mapping[str, str],
        sieve: Sieve,
        trace: "TraceFile | None",
    ) -> None:
        self.findings: list[tuple[object, Finding]] = []
        self.calls = 0
        self.is_complete = True
        self.has_main = False
        self.trapped = False
        self.timeout: float | None = None  # that the program has run past
        self.pid = pid
        self.status = 0
        self.ended = threading.Event()
        self._on_break = on_break
        self._drivers = frozenset(Path(driver.library).name for driver in setting.drivers)
        self._symbolizer = Symbolizer()
        self._lock = threading.Lock()
        self._crashes: list[tuple[Finding, Suspect]] = []  # of compilers
        self._triaged: Report | None = None
        self._sieve = sieve
        self._trace = trace
        self._checkpoints = Checkpoints(self._interim, sieve)
        self._unattached: list[Reason] = []
        self._sanitizing = None
        if checks:
            from clinic.runner.sanitizing import Sanitizing

            self._sanitizing = Sanitizing(checks, environment)

    def time_out(self, seconds: float | None) -> None:
        """Clinic is about to kill all of the program's processes."""
        self.timeout = seconds

    def close(self) -> None:
        self.findings[:0] = self._checkpoints.findings
        if self._sanitizing:
            self._sanitizing.close()

    def supervise(self, listener: socket.socket, front_end: FrontEnd, **policy: Any) -> Supervisor:
        policy |= {"on_start": self._process_started, "on_checkpoint": self._checkpoints.answer}
        on_first_error = self.first_error if self._on_break else None
        policy["sanitize"] = self._sanitizing and self._sanitizing.for_process
        supervisor = Supervisor(
            listener, front_end, Policy(self._sieve.rules, on_first_error=on_first_error, **policy), self.process_ended
        )
        self._unattached = supervisor.unattached
        return supervisor

    def suspect(self, process: Process, parsed: Parsed, launch: Call | None = None) -> Suspect:
        writer = KernelWriter(process, Places(self._symbolizer, process.directory))
        group = (
            launch.words("local_work_size")[: launch["work_dim"]] if launch and launch.get("local_work_size") else None
        )
        return Suspect(parsed, writer.locator(parsed.unit, parsed.sites), writer.place(parsed.sites[-1]), group)

    def _note_compilers_crash(
        self, process: Process, death: postmortem.Death, found: list[tuple[object, Finding]]
    ) -> None:
        crash = next((finding for _, finding in found if finding.rule == postmortem.CRASH.name), None)
        sources = [parsed for parsed in death.build.parsed if parsed.unit.is_whole] if death.build else []
        if crash and sources:
            launches = [
                call
                for call in (death.in_flight, *(each.call for each in death.launches[-1:]))
                if call and "work_dim" in call
            ]
            self._crashes.append((crash, self.suspect(process, sources[-1], next(iter(launches), None))))

    def triage(self, wishes: Wishes) -> None:
        """Of the first crash of a compiler, and the first argument that was refused for no reason."""
        refusals = [(each, finding) for each, finding in self.findings if isinstance(each, RefusedArgument)]
        for refused, finding in refusals[:1]:
            from clinic.runner.replay import replay

            replay(finding, refused, wishes)
        for crash, suspect in self._crashes[:1]:
            from clinic.runner.suspects import after_crash

            with contextlib.suppress(KeyboardInterrupt):
                if report := after_crash(crash, suspect, wishes):
                    self.add(report.findings, report)

    def add(self, findings: list[Finding], report: Report | None) -> None:
        """Triage's findings replace what the run says at the same places, which assumes that the build went well."""
        places = {(finding.rule, finding.location) for finding in findings}
        others = [pair for pair in self.findings if (pair[1].rule, pair[1].location) not in places]
        causes = [(finding.message, finding) for finding in findings if finding.blame == "kernel"]
        self.findings = [
            *causes,
            *others,
            *((finding.message, finding) for finding in findings if finding.blame != "kernel"),
        ]
        self._triaged = self._triaged or report

    def first_error(self, process: Process, ledger: Ledger, incident: Incident) -> None:
        self.trapped = True
        if self._on_break:
            self._on_break(Writer(process, Places(self._symbolizer, process.directory)).incident(incident, ledger))

    def announce(self, say: Callable[[str], None], process: Process, call: Call, text: str) -> None:
        stack = process.region.stack(call.site.native, call.site.script)
        places = Places(self._symbolizer, process.directory).users(stack, call.name)
        where = f" at {place_name(places[0])}" if places else ""
        say(f"`{call.name}`{where} may never return: {text}")

    def _process_started(self, examiner: Examiner) -> None:
        self._checkpoints.started(examiner)
        if self._trace:
            self._trace.started(examiner.process)

    def _interim(self, examiner: Examiner, has_failed: bool, phase: str) -> list[tuple[object, Finding]]:
        """What a test's set-up has begun is judged with its call."""
        process, ledger = examiner.process, examiner.ledger
        writer = Writer(process, Places(self._symbolizer, process.directory))
        if phase != "setup":
            ledger.settle()
        found = conclude_part(process, ledger, writer, has_failed=has_failed, is_last=phase not in ("setup", "call"))
        if self._sanitizing and examiner.sanitizer:
            found = self._sanitizing.joined_so_far(found, examiner.sanitizer, writer, waits=phase != "setup")
        return found

    def process_ended(self, examiner: Examiner, is_running: bool) -> None:
        process, is_main = examiner.process, examiner.process.pid == self.pid
        header = process.region.header
        has_vanished = not header.ending.exited and not header.ending.signal and postmortem.calls_in_flight(process)
        is_in_tests = self._checkpoints.has(examiner)  # then a test runner may be waiting for the findings
        if is_main or (has_vanished and not is_in_tests):
            self.ended.wait()
        status = self.status if is_main or (has_vanished and not is_in_tests and not self.status) else None
        if self.timeout is not None and not header.ending.exited and not header.ending.signal:
            status = -signal.SIGKILL
        places = Places(self._symbolizer, process.directory)
        is_trap = self.trapped and (status == -signal.SIGTRAP or has_vanished)
        try:
            has_exited = header.ending.exited or (status is not None and status >= 0)
            examiner.record_waits(was_killed=not is_running and not has_exited)
            death = (
                None
                if is_running or is_trap or examiner.was_ended
                else postmortem.examine(process, places, self._drivers, status)
            )
            found = conclude(process, examiner.ledger, places, death, status)
            if self._sanitizing and examiner.sanitizer:
                found = self._sanitizing.joined(found, examiner.sanitizer, Writer(process, places), death)
            if death and not (examiner.sanitizer and examiner.sanitizer.is_at_work):
                self._note_compilers_crash(process, death, found)
        except Exception as error:  # the program may have overwritten the memory that it shares with us
            found = [(None, _failure(f"report on process {process.pid}", error))]
        try:
            if self._trace:
                self._trace.ended(process, KernelWriter(process, places))
        except Exception as error:
            found.append((None, _failure(f"trace process {process.pid}", error)))
        header = process.region.header
        if is_in_tests:
            self._checkpoints.ended(examiner, found)
            found = []
        process.region.close()
        with self._lock:
            self.findings += found
            self.calls += header.sequence
            self.has_main |= is_main
            self.is_complete &= not (is_running or header.skipped)

    def _remarks(self, setting: Setting) -> Iterator[Finding]:
        """On the run as a whole."""
        if not self.is_complete:
            help = "keep the process that Clinic starts alive until its children end, and leave its descriptors open"
            yield verdict.note(verdict.UNCHECKED, "some OpenCL calls may have gone unchecked", help)
        for reason, count in Counter(self._unattached).items():
            who = "a process" if count == 1 else f"each of {count} processes"
            yield verdict.note(verdict.UNCHECKED, f"{who} ran unchecked, since {reason.clause}", reason.help)
        if setting.unchecked and not self.calls:
            yield setting.unchecked
        elif not self.calls and not self._unattached:
            help = "if it does use OpenCL, it may be linked statically, or a wrapper may be clearing `LD_PRELOAD`"
            help = "it may have failed before it got that far; see what it has printed" if self.status > 0 else help
            yield verdict.note(verdict.NO_CALLS, "the program made no OpenCL call that Clinic saw", help)
        if -self.status in postmortem.CRASHES and not (self.has_main or setting.unchecked or self._unattached):
            message = f"the program crashed with {postmortem.signal_name(-self.status)}, without having called OpenCL"
            yield verdict.note(postmortem.CRASH, message, "a debugger would show more")

    def _note_timeout(self, seconds: float) -> None:
        stopped = [finding for _, finding in self.findings if finding.rule == postmortem.INTERRUPTED.name]
        if not stopped:
            stopped.append(verdict.note(verdict.TIMED_OUT, "the program was stopped by SIGKILL"))
            self.findings.append((None, stopped[0]))
        for finding in stopped:
            finding.rule, finding.severity = verdict.TIMED_OUT.name, verdict.TIMED_OUT.severity
            finding.message = finding.message.replace("by SIGKILL", f"after {seconds:g} s")

    def report(self, setting: Setting) -> Report:
        findings, sieve = self.findings, self._sieve
        findings += [(note.message, note) for note in self._trace.notes] if self._trace else []
        if self.timeout is not None:
            self._note_timeout(self.timeout)
        findings[:0] = ((note.message, note) for note in setting.notes)
        findings += ((remark.message, remark) for remark in self._remarks(setting))
        is_complete = self.is_complete and not any(finding.rule == INTERNAL_ERROR.name for _, finding in findings)
        is_complete &= not self._unattached
        wanted = verdict.merged([(subject, finding) for subject, finding in findings if sieve.wants(finding)])
        status = self.status if self.status >= 0 else 128 - self.status
        report = verdict.report(sieve.known.new(wanted), status, self.calls, is_complete=is_complete)
        if (setting.unchecked or self._unattached) and not self.calls:
            report.summary = "the program ran unchecked" + f", and ended with status {status}" * bool(status)
        if self._sanitizing:
            self._sanitizing.qualify(report)
        if triaged := self._triaged:
            report.reduction, report.workaround, report.bundle = triaged.reduction, triaged.workaround, triaged.bundle
            report.is_triage = True
        return report
