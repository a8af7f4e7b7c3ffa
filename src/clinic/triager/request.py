"""What the user may ask of `triage` and `reduce`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypedDict

from clinic.findings.model import FailOn
from clinic.findings.outputs import PathLike
from clinic.launch.selection import LaunchNumbers
from clinic.targets.model import MEMORY, SECONDS
from clinic.triager.session import Progress


class TriageKeywords(TypedDict, total=False):
    """The keyword arguments of `triage` and `reduce`."""

    target: str | None
    command: str | None
    kernels: Collection[str]
    launches: LaunchNumbers
    options: str
    bundle: PathLike | None
    budget: float | None
    timeout: float
    memory: int
    trust: bool
    on_progress: Progress | None
    select: Collection[str]
    ignore: Collection[str]
    env: Mapping[str, str] | None
    scheduler: str | None
    fail_on: FailOn


class TriageRequest(NamedTuple):
    """`TriageKeywords`, with their defaults."""

    target: str | None = None
    command: str | None = None
    kernels: Collection[str] = ()
    launches: LaunchNumbers = ()
    options: str = ""
    bundle: PathLike | None = None
    budget: float | None = None
    timeout: float = SECONDS
    memory: int = MEMORY
    trust: bool = False
    on_progress: Progress | None = None
    select: Collection[str] = ()
    ignore: Collection[str] = ()
    env: Mapping[str, str] | None = None
    scheduler: str | None = None
    fail_on: FailOn = "error"
