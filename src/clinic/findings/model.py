"""A diagnostic as data."""

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning", "note"]
Blame = Literal["host", "kernel", "driver", "unknown"]
Verdict = Literal["clean", "host", "kernel", "driver", "unknown"]


@dataclass(frozen=True)
class Location:
    """A place in the user's code. Without debug information only `module`, and perhaps `function`, is known."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    end_column: int | None = None  # one past the last character
    function: str | None = None
    module: str | None = None


@dataclass(frozen=True)
class Related:
    """Another place that the cause runs through."""

    location: Location
    message: str


@dataclass(frozen=True)
class Detail:
    """Evidence that takes lines of its own, such as a build log or a stack."""

    title: str
    text: str


@dataclass
class Finding:
    rule: str
    severity: Severity
    blame: Blame
    message: str
    help: str | None = None
    spec: str | None = None
    call: str | None = None
    error: str | None = None
    location: Location | None = None
    related: list[Related] = field(default_factory=list)
    count: int = 1
    details: list[Detail] = field(default_factory=list)


@dataclass
class Report:
    verdict: Verdict
    summary: str  # the reason for the verdict, in one line
    findings: list[Finding]
    program_status: int | None = None  # 128 + n for signal n
    calls: int | None = None  # OpenCL calls that were seen

    @property
    def exit_status(self) -> int:
        """What the command line exits with."""
        return self.program_status or int(any(finding.severity == "error" for finding in self.findings))
