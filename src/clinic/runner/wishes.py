"""What a run hands to triage, which is imported only once it is needed."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from clinic.findings.model import Location
    from clinic.host.builds import Parsed
    from clinic.kernel.reporting import Locator


class Suspect(NamedTuple):
    """A source that a program gave to a driver."""

    parsed: "Parsed"
    locate: "Locator"
    built_at: "Location | None"
    group: tuple[int, ...] | None = None  # the local size of the launch at which the program died


class Wishes(NamedTuple):
    environment: Mapping[str, str]
    budget: float | None
    bundle: str | os.PathLike[str] | bool
    on_progress: Callable[[str], None] | None
