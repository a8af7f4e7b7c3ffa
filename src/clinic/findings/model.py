"""Findings and reports as data. These classes are public, and their fields are the members of the JSON format."""

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning", "note"]
Blame = Literal["host", "kernel", "driver", "setup", "allowed", "unknown"]
Verdict = Literal["clean", "host", "kernel", "driver", "setup", "allowed", "unknown"]
FailOn = Literal["error", "warning", "unchecked"]  # each includes those before it
Status = Literal["ok", "error", "crash", "hang"]
Scalar = int | float | str  # a value from a kernel; it is text where JSON has no such number
Activity = Literal["set-up", "builds", "transfers", "launches", "waits", "other calls", "host code"]
Direction = Literal[
    "host to device",
    "host to new object",
    "device to host",
    "device to device",
    "host to host",
    "fill",
    "map",
    "unmap",
    "migrate",
]
# What a `Detail` holds. Code tests this, so that a title can be reworded freely.
DetailKind = Literal[
    "other",
    "source",  # a whole kernel source of the user's
    "options",  # the user's build options
    "patch",  # a unified diff
    "reduced",  # a reduced kernel
    "stack",  # the program's stack at a crash
    "calls",  # the program's OpenCL calls at or before a crash
    "signature",  # the signature of a compiler's failure
    "targets",  # the targets that reported a diagnostic
    "tests",  # the names of the tests that drew the finding
    "unused",  # that a value from unwritten memory was followed, and was not used
    "shown",  # no evidence, but a marker: the test runner has shown the finding already
]


@dataclass(frozen=True)
class Location:
    """A position in the user's code. Without debug information only `module`, and perhaps `function`, is known."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    end_column: int | None = None  # one past the last character
    function: str | None = None
    module: str | None = None


@dataclass(frozen=True)
class Related:
    """Another location that is involved in a finding, with a label that says how."""

    location: Location
    message: str
    is_caller: bool = field(default=False, compare=False)  # it is only a frame of the stack above the finding


@dataclass(frozen=True)
class Detail:
    """Evidence that takes lines of its own, such as a build log or a stack."""

    title: str
    text: str
    is_aside: bool = False  # the text format leaves it out
    kind: DetailKind = field(default="other", repr=False, compare=False)  # internal, and in no output format


@dataclass(frozen=True)
class SourceLine:
    """A position in a kernel source as it was built, for a source that Clinic found in none of the user's files."""

    line: int  # `#line` does not change it
    column: int
    text: str  # of that line, or of the part around the column
    saved: str | None = None  # the file that `save_sources` wrote


@dataclass(frozen=True)
class Edit:
    """Replaces `old` with `new`. `old` is the file's bytes from `start` to `end`; both texts are read as Latin-1."""

    file: str
    start: int
    end: int
    old: str
    new: str


@dataclass
class Fix:
    """The edits that would resolve a finding."""

    description: str
    safe: bool  # it keeps the meaning, or gives the only one that could have been meant
    edits: list[Edit]


@dataclass
class DebugCommand:
    """The arguments with which `debug` shows a finding's work-item. JSON has the command line in its place."""

    item: tuple[int, ...] = ()
    element: str | None = None  # in place of `item`
    launch: int | None = None  # None if the launch was not recorded
    recording: str | None = None
    targets: tuple[str, ...] = ()
    needs_trust: bool = False
    call: int | None = field(default=None, repr=False)  # internal: the sequence number of the launch's call


@dataclass
class Finding:
    """One problem that a rule has found. `call` is the OpenCL function, and `error` the name of its error code."""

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
    kernel: str | None = None  # the name of the kernel that it is about
    library: Location | None = None  # the library that built the kernel or, without a kernel, made the call
    source: SourceLine | None = None
    debug: DebugCommand | None = field(default=None, compare=False)


@dataclass
class Figures:
    """The resources that one kernel uses on a target. None is unknown. Memory and code are in bytes."""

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
    """How a compiler failed. Failures with the same signature are taken to be the same bug."""

    stage: str
    how: str  # such as `SIGSEGV`, `exit status 70` or `no answer in 30 s`
    message: str  # the most informative line of its output, without addresses
    stack: tuple[str, ...]
    signature: str


@dataclass
class Build:
    """The result of building one source on one target."""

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
    """A driver or an offline compiler, as `clinic targets` lists it."""

    name: str
    kind: Literal["driver", "offline"]
    status: Literal["ok", "broken"]
    description: str
    problem: str | None = None
    help: str | None = None
    properties: dict[str, object] = field(default_factory=dict)  # for a driver, by the names of the info queries


@dataclass
class Reduction:
    """The smallest source that was found to fail in the same way, and what finding it took."""

    tests: int  # builds on the target
    seconds: float
    source: str
    options: str
    size: int  # characters that are not blank
    original_size: int
    is_finished: bool  # False after Ctrl-C, or when the budget ran out
    launch: str = ""  # for a miscompile: the range and the amount of data that are left, in words


@dataclass
class Workaround:
    """A change to a source or its options that avoids a compiler's failure or a wrong result."""

    description: str
    options: str  # the whole build options to use
    verified: Literal["ran", "proved", "built"]
    evidence: str  # what was run and compared, or why nothing was
    source: str
    patch: str


@dataclass
class Sanitized:
    """How many kernels `--sanitize` checked."""

    kernels: int  # that were launched
    fully: int  # of those, with every check that was asked for


@dataclass
class DifferenceMap:
    """Where in an argument the differing elements lie. Its elements are laid out in rows, and divided into cells."""

    width: int  # elements in a row
    height: int
    cell_width: int  # in elements
    cell_height: int
    shares: list[list[float]]  # for each row of cells, the share of each cell's elements that differ
    is_natural: bool  # the rows are an image's or a 2D range's, and were not chosen to fit the page


@dataclass
class Difference:
    """One argument that two targets leave with different contents, although a launch had the same inputs on both."""

    launch: int
    kernel: str
    argument: str
    index: int  # of the first element that differs
    count: int  # of the elements that differ
    # That element's first differing scalar, by target. It is text where JSON has no such number, and None if unwritten.
    values: dict[str, int | float | str | None]
    element: str  # that scalar's name, such as `boxes[3].width`
    elements: int  # in the whole argument
    kind: Literal["value", "zero-sign", "nan-payload", "padding", "unwritten", "printed"]
    largest_error: float | None = None  # absolute; None if it is not finite, or the kind is not `value`
    cause: Blame | None = None  # None if it was not looked for
    map: DifferenceMap | None = None


@dataclass
class GrowthStep:
    """The difference in what one launch has written."""

    launch: int
    kernel: str
    share: float  # of the elements that differ, in the argument that differs most
    error: float | None  # the largest, over the largest magnitude among the differing values; None if it is not finite


@dataclass
class Growth:
    """How far two targets drift apart when each goes on from its own results."""

    targets: tuple[str, str]
    steps: list[GrowthStep]


@dataclass(frozen=True)
class ListedDevice:
    """A device on which launches were recorded."""

    target: str
    description: str


@dataclass
class ListedLaunch:
    """One recorded launch, or `count` launches of one kernel from one call, with numbers from `first` to `last`."""

    first: int
    last: int
    count: int
    kernel: str
    global_size: tuple[int, ...] | None  # None if the launches' ranges differ
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...] | None
    arguments: dict[str, str]  # each in words, by its name; `varies` if the launches differ in it
    target: str
    location: Location | None
    problem: str | None  # why it has no result


@dataclass
class ListedOmission:
    """Launches of one kernel that were not recorded."""

    kernel: str
    cause: Literal["not-selected", "thinned", "no-room", "unsupported"]
    launches: int
    reason: str


@dataclass
class Listing:
    """What a recording holds."""

    path: str
    size: int  # in bytes
    holds: str  # in words
    program: str
    program_status: int | None
    is_own: bool  # this user made it on this machine, so that running it needs no `trust`
    is_complete: bool
    is_sanitized: bool
    devices: list[ListedDevice]
    launches: list[ListedLaunch]
    omissions: list[ListedOmission]


@dataclass
class Statistics:
    """A summary of one member, lane or channel over an argument's elements. Range and mean are of finite values."""

    member: str  # such as `.width` or `.corners[:].x`; empty if the elements are numbers
    count: int
    lowest: Scalar | None
    highest: Scalar | None
    mean: float | None
    nans: int
    infinities: int
    zeros: int


@dataclass
class Changes:
    """The elements of an argument whose bytes a launch has changed."""

    count: int
    within: str | None  # the smallest slice that has them all
    runs: list[str]  # the first few runs of neighbouring elements, as slices; empty if there are several axes
    run_count: int
    map: DifferenceMap | None = None


@dataclass
class ShownValue:
    """A number, a vector, a pixel or a part of an array, before and after a launch. None was not recorded."""

    name: str  # such as `boxes[3].width`
    before: Scalar | list[Scalar] | None
    after: Scalar | list[Scalar] | None
    is_changed: bool
    is_unwritten: bool  # nothing had written it before the launch, so `before` means nothing


@dataclass
class InspectedArgument:
    """An argument of a recorded launch, or a part of it. One without data, such as a sampler, has no element type."""

    name: str
    declared_type: str
    description: str
    selection: str | None = None  # the part that the other fields are about, such as `out[100:120]`
    element_type: str | None = None
    shape: tuple[int, ...] = ()
    index_names: list[str] = field(default_factory=list)  # of an image, such as `y` and `x`
    is_memory: bool = False  # it is not passed by value
    before: list[Statistics] | None = None  # without the elements that nothing had written; None if not recorded
    after: list[Statistics] | None = None
    changes: Changes | None = None
    unwritten_bytes: int = 0  # that neither the host nor an unrecorded launch had written
    untouched_bytes: int = 0  # those of them in numbers that have the same value afterwards
    earlier_launch: int | None = None  # the last recorded launch that had this memory, and so may have written them
    values: list[ShownValue] = field(default_factory=list)
    has_all_values: bool = True
    remarks: list[str] = field(default_factory=list)


@dataclass
class InspectedSource:
    """One source of a recorded launch's program."""

    lines: int
    options: str
    files: list[str]  # the user's files in which it was found
    headers: list[str]


@dataclass
class Export:
    """A file or a folder that `inspect` has written."""

    kind: Literal["npy", "png", "sources"]
    path: str
    holds: str  # in words


@dataclass
class InspectedLaunch:
    """One recorded launch in detail."""

    launch: ListedLaunch
    sources: list[InspectedSource]
    link_options: str | None
    printed: str
    has_parsed_types: bool  # False if the source does not parse, so that only built-in types are known
    arguments: list[InspectedArgument] = field(default_factory=list)
    is_one_argument: bool = False  # one was asked for, and the others are left out
    exports: list[Export] = field(default_factory=list)


@dataclass
class Assignment:
    """A value that a work-item has assigned."""

    file: str
    line: int
    function: str
    name: str  # with its indices resolved, such as `tile[5]`
    value: object  # a number, a list or a dict of values; text for a pointer, a NaN or an infinity; None if not known
    written: str  # the same target as the source has it, such as `tile[lane]`
    undefined: list[str]  # a clause for each undefined thing that was done to compute or store it


@dataclass
class AnnotatedLine:
    """One step of a work-item beside its source. Without a file, `source` says which steps are left out here."""

    file: str | None
    line: int | None
    depth: int  # of calls
    source: str  # empty if it is that of the step before
    values: list[str]  # what the step did on each target; each further line is about something undefined


@dataclass
class Debugged:
    """The work-item that `debug` shows."""

    launch: int
    kernel: str
    item: tuple[int, ...]
    element: str | None
    targets: list[str]
    windows: int  # the parts in which its steps are recorded
    shown_windows: list[int]
    lines: list[AnnotatedLine]
    parting: Location | None  # where two targets first differ
    second_steps: list[Assignment] | None  # as `Report.steps`, on the second target
    remarks: list[str]
    is_changed_by_logging: bool = False


@dataclass
class HostTime:
    """The time that the host's threads have spent on one kind of work."""

    activity: Activity
    calls: int
    seconds: float


@dataclass
class TransferTime:
    """All transfers in one direction."""

    direction: Direction
    count: int
    bytes: int
    timed: int  # of `count`, those that `seconds` and the bandwidth cover
    seconds: float | None
    bytes_per_second: float | None


@dataclass
class KernelTime:
    """All launches of the kernels of one name on one device."""

    name: str
    device: str
    launches: int
    timed: int  # of those, the ones that the times cover
    seconds: float | None
    mean_seconds: float | None


@dataclass
class DeviceTime:
    """One process's use of one device, from the start of its first command to the end of its last."""

    name: str
    process: int
    busy_seconds: float
    idle_seconds: float
    clinic_seconds: float  # at most so much of the idle time is due to Clinic


@dataclass
class Profile:
    """Where a program's time went."""

    seconds: float  # the sum of `host`
    clinic_seconds: float  # Clinic's own time in the program's calls, which `host` leaves out
    processes: int
    host: list[HostTime]
    transfers: list[TransferTime]
    kernels: list[KernelTime]  # the costliest first
    devices: list[DeviceTime]
    caveats: list[str]


@dataclass
class Report:
    """The result of any command. The fields that a command does not fill keep their defaults."""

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
    is_triage: bool = False  # it comes from `triage`, so its JSON has `workaround` even if none was found
    sanitized: Sanitized | None = None
    unchecked: list[str] = field(default_factory=list)  # each thing that went unchecked, in a sentence
    fail_on: FailOn = "error"
    differences: list[Difference] | None = None  # in the order of the launches
    faulty_targets: list[str] = field(default_factory=list)  # empty unless the verdict is `driver`
    growth: list[Growth] = field(default_factory=list)
    recording: Listing | None = None
    inspection: InspectedLaunch | None = None
    steps: list[Assignment] | None = None  # on the first target
    debugged: Debugged | None = None
    profile: Profile | None = None

    @property
    def exit_status(self) -> int:
        """The status that the command line exits with for this report."""
        failing = ("error",) if self.fail_on == "error" else ("error", "warning")
        if self.program_status:
            return self.program_status
        if any(finding.severity in failing for finding in self.findings):
            return 1
        if not self.is_complete:
            return 2
        return 1 if self.fail_on == "unchecked" and self.unchecked else 0
