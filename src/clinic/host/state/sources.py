"""The kernel sources that a process has built, and the front end's work on them."""

import copy
import os
import time
from collections import deque
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from clinic.findings.model import Finding
from clinic.findings.rules import RuleSelection
from clinic.host.state.call import CallSite
from clinic.kernel.model import DriverVersion, Flaw, Unit
from clinic.kernel.reporting import Locator
from clinic.kernel.usage_model import KernelUsage
from clinic.launch.ranges import LaunchRange

if TYPE_CHECKING:
    from clinic.kernel.frontend import FrontEnd  # it starts processes, which the rules must load without

MOST_LAUNCHES = 4096  # the distinct launches that are kept for one source; this only limits memory


class SeenLaunch(NamedTuple):
    """A launch of one of a source's kernels."""

    kernel: str
    site: CallSite
    launch_range: LaunchRange


class ExaminedSource:
    """A source to which the front end applies the kernel rules, while the program goes on."""

    def __init__(self, front_end: "FrontEnd", unit: Unit, sites: list[CallSite], rules: RuleSelection) -> None:
        self.unit = unit
        self.sites = sites  # where its program was created, and where it was built
        self.drivers: frozenset[DriverVersion] = frozenset()  # those that it was built for
        self.is_built = True  # until the driver reports a failure; it stays true if the driver's compiler crashes
        self.is_reported = False  # whether its flaws have been reported since it was last built
        self.launches: deque[SeenLaunch] = deque(maxlen=MOST_LAUNCHES)  # since it was last reported
        self.launch_keys: set[Hashable] = set()  # so that equal launches are recorded once
        self.undefined: set[Flaw] = set()  # the flaws that were reported with a launch that runs into them
        self.result = front_end.examine_later(unit, rules)

    def snapshot(self) -> "ExaminedSource":
        """Gives a copy whose flaws can be reported without marking this one's as reported."""
        other = copy.copy(self)
        other.undefined, other.launches = set(self.undefined), self.launches.copy()
        return other

    def flaws(self) -> list[Flaw]:
        """Gives what the kernel rules have found. This waits for the front end."""
        return self.result.result()[0]

    def usages(self) -> dict[str, KernelUsage]:
        """Gives what each kernel does with its arguments, by the kernel's name. This waits for the front end."""
        return self.result.result()[1]


class ParsedSource:
    """A source as it is built for one kind of device. The front end finds its kernels' signatures in the background."""

    def __init__(
        self, front_end: "FrontEnd", unit: Unit, sites: list[CallSite], device: int, device_name: str, library: str
    ) -> None:
        self.unit = unit
        self.sites = sites  # where its program was created, and where it was built
        self.built_at = time.time()
        self.device = device  # the handle of the root device
        self.device_name = device_name
        self.library = library  # the path of the device's driver
        self.examined: ExaminedSource | None = None
        self.signatures = front_end.signatures(unit)

    def has_changed(self, header: str) -> bool:
        """Whether a header may differ from what the driver has read. Raises `OSError`."""
        return os.stat(header).st_ctime > self.built_at


class ReplacementSource(NamedTuple):
    """What the driver is to build instead of a source that it would crash on, or compile wrongly."""

    source: bytes
    options: str
    refusal: Finding | None = None  # set if there is no workaround, so that this source only makes the build fail
    locate: Locator | None = None  # leads from a location in this source to the user's files


class ProgramBuild:
    """What a program was created from and last built with. The guard's table does not hold this."""

    def __init__(self, source: bytes | None = None) -> None:
        self.source = source
        self.recalled_source: bytes | None = None  # that of its binary, if Clinic has seen that built
        self.options = ""
        self.attempted = False  # a build or a compilation has reached the driver
        self.succeeded = False  # the last one has returned, and has made an executable
        self.devices: set[int] = set()  # the handles of the root devices that it was ever built for
        self.parsed: list[ParsedSource] = []  # one for each kind of device, and for each source that was linked in
        self.replacement_source: ReplacementSource | None = None
