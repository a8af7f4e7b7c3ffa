"""The question that each step of the search for a cause is given, and the answer."""

from typing import Literal, NamedTuple

from clinic.findings.model import Finding
from clinic.kernel.frontend import FrontEnd
from clinic.launch.differences import ArgumentDifference
from clinic.launch.model import LaunchResult, LaunchSpec
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner
from clinic.targets.model import CompilerInfo
from clinic.valuelog.evidence import Violation


class Side(NamedTuple):
    """One of the two results that are compared, and the target that gave it."""

    name: str
    about: CompilerInfo
    result: LaunchResult  # of the plain kernel
    runner: LaunchRunner | None  # None for a recorded device that is not on this machine

    @property
    def has_double(self) -> bool:
        return "cl_khr_fp64" in (self.about.dialect.extensions or ())


class Disagreement(NamedTuple):
    """Two results of one launch with the same inputs. If a result varies, both sides are the same target."""

    launch: PreparedLaunch
    sides: tuple[Side, Side]  # at least one has a runner
    differences: tuple[ArgumentDifference, ...]  # in the order of the parameters
    front_end: FrontEnd
    deadline: float  # by `time.monotonic`; a step starts no further work after it


class Cause(NamedTuple):
    """Why two results differ."""

    verdict: Literal["kernel", "host", "allowed", "driver", "unknown"]
    findings: tuple[Finding, ...]  # the first gives the cause
    faulty_targets: tuple[str, ...] = ()
    is_slight: bool = False  # a driver's error that is as small as rounding, so any other fault matters more
    violation: Violation | None = None  # the step that the faulty driver gets wrong, if a log of its values shows one
    checked_on: tuple[str, ...] = ()  # for `driver`: the targets on which the sanitizer has made every check
    is_interpreted: bool = False  # for `driver`: the interpreter has worked out the required value
    part: LaunchSpec | None = None  # for `driver`: a part of the range, if only that could be proved wrong

    @property
    def is_serious_fault(self) -> bool:
        return self.verdict in ("kernel", "host", "driver") and not self.is_slight
