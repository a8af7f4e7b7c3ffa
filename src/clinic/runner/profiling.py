"""`run --profile`, as a feature of a run. The work is in `host/profile/`."""

import threading
from functools import cache

from clinic.host.hooks import Hook, HookContext
from clinic.host.profile.measurements import Measurements, Place
from clinic.host.profile.remarks import Origin, remarks
from clinic.host.profile.summary import profile_of
from clinic.host.symbols.symbolizer import Symbolizer
from clinic.host.symbols.user_frames import UserFrames, is_library_call
from clinic.runner.feature import RunFeature
from clinic.runner.options import RunOptions
from clinic.runner.profile_hook import ProfileHook
from clinic.runner.results import RunResults


def _distortions(options: RunOptions) -> list[str]:
    """Says which options have changed the times so much that a remark could be false."""
    found = []
    if options.checks:
        found.append("under `--sanitize` these are the times of the instrumented kernels, so no remark is made")
    if options.record:
        found.append("under `--record` Clinic waits for each recorded launch, so no remark is made")
    return found


class Profiling(RunFeature):
    """Gathers the measurements of all processes, and adds the profile and its remarks to the results."""

    def __init__(self, options: RunOptions, symbolizer: Symbolizer) -> None:
        self._distortions = _distortions(options)
        self._symbolizer = symbolizer
        self._measurements = Measurements()
        self._lock = threading.Lock()

    def hook(self, context: HookContext) -> Hook:
        return ProfileHook(context.process, self._measurements, self._lock)

    def conclude(self, results: RunResults) -> None:
        results.profile = profile_of(self._measurements, self._distortions)
        if not self._distortions:
            results.findings += ((note.message, note) for note in remarks(self._measurements, cache(self._origin)))

    def _origin(self, place: Place) -> Origin:
        frames = UserFrames(self._symbolizer, place.directory)
        locations = frames.locations(place.stack, place.function)
        return Origin(
            next(iter(locations), None), frames.library(place.stack), is_library_call(place.stack), tuple(locations[1:])
        )
