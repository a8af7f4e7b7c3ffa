"""What a run has found out so far, to which each process and each feature adds its part."""

import threading
from dataclasses import dataclass, field

from clinic.findings.model import Finding, Profile, Report, Sanitized
from clinic.host.accounting import CheckedWork
from clinic.host.hooks import Found
from clinic.host.linux.unattached import Unattached


@dataclass
class RunResults:
    """The material for a run's report."""

    findings: Found = field(default_factory=list)
    calls: int = 0
    checked: CheckedWork = field(default_factory=CheckedWork)
    gaps: list[str] = field(default_factory=list)  # what went unchecked, even if a test or an option ignores its note
    unattached: list[Unattached] = field(default_factory=list)  # the processes that ran unchecked
    has_skipped_calls: bool = False  # a guard could not reach the supervisor in time
    has_running_process: bool = False  # a supervised process has outlived the program
    has_main_process: bool = False  # the process that Clinic started has itself called OpenCL
    host_crashes: list[Finding] = field(default_factory=list)  # the findings of crashes in the program's own code
    sanitized: Sanitized | None = None
    profile: Profile | None = None
    triage_report: Report | None = None  # the first, whose reduction, workaround and bundle the run's report carries

    def add_from_triage(self, findings: list[Finding], report: Report | None) -> None:
        """Triage's findings replace the run's own at the same locations, which assume that the build went well."""
        replaced = {(finding.rule, finding.location) for finding in findings}
        kept = [(subject, each) for subject, each in self.findings if (each.rule, each.location) not in replaced]
        causes = [(finding.message, finding) for finding in findings if finding.blame == "kernel"]
        others = [(finding.message, finding) for finding in findings if finding.blame != "kernel"]
        self.findings = [*causes, *kept, *others]
        self.triage_report = self.triage_report or report


@dataclass
class ProgramState:
    """The fate of the process that Clinic has started. The main thread writes it, and the supervisor's threads read."""

    pid: int
    status: int = 0  # the exit status or the negated signal, once `ended` is set
    exceeded_timeout: float | None = None  # in seconds; it is set just before Clinic kills all processes for that
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def shell_status(self) -> int:
        """The status as a shell gives it, which is 128 + n for a program that signal n has ended."""
        return self.status if self.status >= 0 else 128 - self.status
