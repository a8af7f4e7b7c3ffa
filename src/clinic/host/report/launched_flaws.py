"""Sets the severity of a source's flaws from its launches, since a flaw may be harmless in some launches only."""

from collections.abc import Iterator
from typing import NamedTuple

from clinic.host.state.call import CallSite
from clinic.host.state.sources import ExaminedSource, SeenLaunch
from clinic.kernel.model import Flaw
from clinic.kernel.rules.gaps import MISSING, NOT_CHECKED
from clinic.launch.flaw_evidence import launch_evidence


class OffendingLaunch(NamedTuple):
    """A launch that makes a flaw undefined behaviour."""

    site: CallSite
    evidence: str  # the label for its location


class DueFlaw(NamedTuple):
    flaw: Flaw
    launch: OffendingLaunch | None = None


def _undefined_launch(flaw: Flaw, launches: list[SeenLaunch]) -> OffendingLaunch | None:
    """Finds the first launch that makes a flaw undefined behaviour."""
    for kernel, site, launch_range in launches if flaw.is_undefined else ():
        if kernel in flaw.kernels and (evidence := launch_evidence(flaw, kernel, launch_range)):
            return OffendingLaunch(site, evidence)
    return None


def _as_built(flaws: list[Flaw]) -> list[Flaw]:
    """Turns the front end's failure to compile a source into a note.

    The driver has built it, so the front end may only lack the vendor's definitions.
    """
    gaps = [flaw for flaw in flaws if flaw.rule in (MISSING.name, NOT_CHECKED.name)]
    message = "Clinic cannot compile this source, so the kernel rules were not applied to it"
    refused = [Flaw(flaw.span, message) for flaw in flaws if flaw.is_refusal][:1]
    help = "the driver has built it; if it is standard OpenCL C of an ordinary size, please report this"
    notes = (flaw._replace(rule=NOT_CHECKED.name, severity="note", help=help) for flaw in gaps or refused)
    return [*(flaw for flaw in flaws if flaw not in gaps), *notes]


def take_due_flaws(examined: ExaminedSource) -> Iterator[DueFlaw]:
    """Yields the flaws that have not been reported yet, and marks them as reported."""
    if examined.is_reported and not examined.launches:
        return
    is_first, examined.is_reported = not examined.is_reported, True
    launches = [examined.launches.popleft() for _ in range(len(examined.launches))]  # the program may be adding more
    for flaw in _as_built(examined.flaws()) if examined.is_built else ():
        if flaw.drivers and not any(each.is_among(flaw.drivers) for each in examined.drivers):
            continue
        launch = None if flaw in examined.undefined else _undefined_launch(flaw, launches)
        if launch and (is_first or flaw.is_harmless_here):
            examined.undefined.add(flaw)
            yield DueFlaw(flaw._replace(is_harmless_here=False, severity="warning"), launch)
        elif is_first:
            yield DueFlaw(flaw)
