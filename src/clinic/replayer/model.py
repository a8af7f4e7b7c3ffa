"""A recorded launch that is ready to run on this machine."""

from collections.abc import Callable
from typing import NamedTuple

from clinic.findings.model import Finding
from clinic.kernel.model import Flaw, Unit
from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import ElementArray, element_array
from clinic.launch.model import LaunchSpec
from clinic.recording.model import RecordedLaunch


class PreparedLaunch(NamedTuple):
    """A launch whose headers have been restored, and whose kernel the front end has read."""

    recorded: RecordedLaunch
    spec: LaunchSpec  # the recorded one with its `program`
    unit: Unit  # the source that has the kernel, as the recorded device read it
    types: tuple[TypeLayout | None, ...]  # of each argument's value or elements; None if it has none or is not known
    # Gives the finding for a flaw in `unit`, located in the user's files, with the host's launch as a related location.
    finding: Callable[[Flaw], Finding]
    source_index: int = 0  # of `unit` among the recorded program's sources

    def array(self, index: int) -> ElementArray:
        """Returns the elements of an argument, which must have some."""
        array = element_array(self.spec, index, self.types[index] if self.types else None)
        assert array
        return array
