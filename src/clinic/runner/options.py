"""The arguments of `clinic.run`, once they have been checked and combined with the project's settings."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from clinic.findings.baseline import Baseline
from clinic.findings.model import FailOn, Finding
from clinic.findings.rules import RuleSelection
from clinic.findings.saved_sources import SavedSources
from clinic.host.record.options import RecordOptions
from clinic.host.stopping import Stopping
from clinic.runner.triage_options import TriageOptions
from clinic.settings import Project
from clinic.targets.driver_listing import Target

Stream = IO[Any] | int | None


class ProgramInvocation(NamedTuple):
    """How the user's program is to be started."""

    command: Sequence[str | os.PathLike[str]]
    file: Path | None  # the executable, if it was found
    environment: Mapping[str, str]  # the user's, without Clinic's variables
    cwd: str | os.PathLike[str] | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    timeout: float | None


class RunOptions(NamedTuple):
    """Everything that one run has been asked to do. `clinic.run` documents the fields that share its names."""

    program: ProgramInvocation
    target: Target | None
    as_gpu: bool
    stopping: Stopping
    cache: bool
    rules: RuleSelection
    select: Collection[str]
    project: Project
    baseline: Baseline
    fail_on: FailOn
    checks: frozenset[str]  # the sanitizer's; empty if it is off
    heal: bool
    triage: bool
    triage_options: TriageOptions
    trace: str | os.PathLike[str] | None
    trace_limit: int
    profile: bool
    record: RecordOptions | None
    saved_sources: SavedSources | None
    on_break: Callable[[Finding], None] | None
    on_finding: Callable[[Finding], None] | None
    on_progress: Callable[[str], None] | None
