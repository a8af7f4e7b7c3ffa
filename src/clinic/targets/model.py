"""What goes to a target, and what comes back."""

import os
import platform
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clinic.errors import ClinicError
from clinic.findings.model import Build, Failure, Figures, Status
from clinic.kernel.model import Dialect, ParameterKind, Unit

EMITTED = {"isa": ".s", "llvm": ".ll", "binary": ".bin"}
SECONDS = 30.0
MEMORY = 8192  # MiB


class Settings(NamedTuple):
    timeout: float
    memory: int  # bytes
    environment: Mapping[str, str]
    directory: str

    @classmethod
    def here(
        cls, timeout: float = SECONDS, memory: int = MEMORY, environment: Mapping[str, str] | None = None
    ) -> "Settings":
        return cls(timeout, memory << 20, dict(os.environ if environment is None else environment), os.getcwd())


class Argument(NamedTuple):
    kind: ParameterKind
    data: bytes = b""  # for `local`, only its length counts
    image: tuple[int, int, int] = (0, 0, 0)  # the types of the memory object and of its channels, and each side


class Launch(NamedTuple):
    kernel: str
    global_size: tuple[int, ...]  # empty to only set the arguments
    local_size: tuple[int, ...]
    arguments: tuple[Argument, ...]


class Run(NamedTuple):
    """What a launch did."""

    data: tuple[bytes, ...] = ()  # of each buffer and image afterwards; empty for other arguments
    printed: bytes = b""
    refusal: str = ""  # the call that failed, and its error


class Job(NamedTuple):
    source: bytes
    options: str = ""
    until: str = "get-binary"  # launches come after that
    launches: tuple[Launch, ...] = ()
    with_figures: bool = False
    emit: str | None = None
    only_kernel: str = ""  # a driver creates this one, and not all


@dataclass
class Outcome:
    status: Status
    log: str = ""
    seconds: float = 0.0
    failure: Failure | None = None
    kernels: list[Figures] = field(default_factory=list)
    code: bytes | None = None  # what was to be emitted
    runs: list[Run] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    launch: Launch | None = None  # at which it failed
    is_kernels_doing: bool = False  # that launch failed in the kernel's own code, or nothing shows that it did not

    @property
    def signature(self) -> str | None:
        return self.failure.signature if self.failure else None


class Broken(ClinicError):
    """A target cannot be used at all."""

    def __init__(self, target: str, problem: str, help: str | None = None, *, is_fault: bool = True) -> None:
        super().__init__(f"`{target}` cannot be used: {problem}" + f"; {help}" * bool(help))
        self.problem = problem
        self.help = help
        self.is_fault = is_fault  # False if it only has no device here


class Lost(ClinicError):
    """A target's machine is out of reach. That says nothing of the target or of the source, so it is no `Broken`."""


def this_system() -> str:
    name = platform.system()
    with suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{name}, {platform.machine()}"


def without_host(target: str) -> str:
    return target.rpartition("/")[2]


class About(NamedTuple):
    compiler: str  # its name and version
    dialect: Dialect
    properties: Mapping[str, object] = {}

    def effective(self, options: str) -> str:
        """The options, as our front end needs them: without `-cl-std`, an old device compiles an old language."""
        is_old = re.match(r"OpenCL C (1\.[01])", str(self.properties.get("CL_DEVICE_OPENCL_C_VERSION")))
        return f"-cl-std=CL{is_old[1]} {options}" if is_old else options


class Compiler(ABC):
    """A target at work. It does one job at a time, and holds no process until it is asked something."""

    kind: Literal["driver", "offline"]
    family = ""  # such as `pocl` or `amdgcn`
    own_options = ""  # that shape the source, and that it is always given
    host = ""  # the worker of a cluster that it is on
    threads = 0  # that worker's

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings

    @property
    def system(self) -> str:
        return this_system()

    @property
    def is_lost(self) -> bool:
        return False

    @abstractmethod
    def about(self) -> About:
        """Raises `Broken` or `Lost`."""

    @abstractmethod
    def build(self, job: Job, timeout: float | None = None) -> Outcome:
        """Raises `Broken` or `Lost`. Each stage has the whole time."""

    @abstractmethod
    def twin(self, *, is_busy: bool = False) -> "Compiler":
        """Another of the same. A busy one restarts quickly after a failure, but cannot launch."""

    @abstractmethod
    def close(self) -> None:
        """From any thread."""

    def unit(self, source: bytes, options: str) -> Unit:
        """A source as this target sees it."""
        return Unit(source, self.about().effective(options), self.settings.directory, self.about().dialect)

    def row(self, outcome: Outcome) -> Build:
        return Build(
            self.name,
            outcome.status,
            outcome.log,
            outcome.kernels,
            self.about().compiler,
            round(outcome.seconds, 3),
            outcome.failure,
            outcome.remarks,
        )
