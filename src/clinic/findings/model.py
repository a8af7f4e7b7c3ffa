"""A diagnostic as data."""

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning", "note"]
Blame = Literal["host", "kernel", "driver", "unknown"]
Verdict = Literal["clean", "host", "kernel", "driver", "unknown"]
Status = Literal["ok", "error", "crash", "hang"]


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
    is_aside: bool = False  # the text format leaves it out


@dataclass(frozen=True)
class Edit:
    """Puts `new` in the place of `old`, which is the bytes from `start` to `end`, read as Latin-1."""

    file: str
    start: int
    end: int
    old: str
    new: str


@dataclass
class Fix:
    description: str
    safe: bool  # it keeps the meaning, or gives the only one that could have been meant
    edits: list[Edit]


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
    fix: Fix | None = None


@dataclass
class Figures:
    """What a target says of one kernel. None is unknown. Memory and code are in bytes."""

    name: str
    vector_registers: int | None = None
    scalar_registers: int | None = None
    spills: int | None = None  # registers
    scratch: int | None = None  # for each work-item
    local_memory: int | None = None
    private_memory: int | None = None
    code_size: int | None = None
    work_group_size: int | None = None  # the largest
    simd_width: int | None = None
    occupancy: int | None = None  # waves on each SIMD
    occupancy_limit: str | None = None


@dataclass(frozen=True)
class Failure:
    """How a compiler failed. Failures with one signature are taken to be the same."""

    stage: str
    how: str  # such as `SIGSEGV`, `exit status 70` or `no answer in 30 s`
    message: str  # the telling line of its output, without addresses
    stack: tuple[str, ...]
    signature: str


@dataclass
class Build:
    target: str
    status: Status
    log: str  # with whatever the compiler printed
    kernels: list[Figures]
    compiler: str
    seconds: float
    failure: Failure | None = None
    remarks: list[str] = field(default_factory=list)
    emitted: str | None = None  # the file that `emit` wrote


@dataclass
class TargetInfo:
    name: str
    kind: Literal["driver", "offline"]
    status: Literal["ok", "broken"]
    description: str
    problem: str | None = None
    help: str | None = None
    properties: dict[str, object] = field(default_factory=dict)  # a driver's are named as its info queries are


@dataclass
class Reduction:
    tests: int  # builds on the target
    seconds: float
    source: str
    options: str
    size: int  # characters that are not blank
    original_size: int
    is_finished: bool  # False after Ctrl-C, or when the budget ran out


@dataclass
class Workaround:
    description: str
    options: str  # the whole build options to use
    verified: Literal["ran", "proved", "built"]
    evidence: str  # what was run and compared, or why nothing was
    source: str
    patch: str


@dataclass
class Sanitized:
    kernels: int  # that were launched
    fully: int  # of those, with every check that was asked for


@dataclass
class Report:
    verdict: Verdict
    summary: str  # the reason for the verdict, in one line
    findings: list[Finding]
    program_status: int | None = None  # 128 + n for signal n
    calls: int | None = None  # OpenCL calls that were seen
    is_complete: bool = True  # False if `check` gave up on a file, or a lost machine left work undone
    builds: list[Build] | None = None
    targets: list[TargetInfo] | None = None
    reduction: Reduction | None = None
    workaround: Workaround | None = None
    bundle: str | None = None  # the folder that was written
    is_triage: bool = False  # so a workaround was asked for
    sanitized: Sanitized | None = None

    @property
    def exit_status(self) -> int:
        """What the command line exits with."""
        has_error = any(finding.severity == "error" for finding in self.findings)
        return self.program_status or (1 if has_error else 0 if self.is_complete else 2)
