"""The trace-event format, as far as it is used. Times come in nanoseconds of the monotonic clock."""

import itertools
import json
from typing import NamedTuple

_ABOVE_THREADS = 1 << 22  # Linux numbers none higher


class Track(NamedTuple):
    process: int
    thread: int


def encoded(arguments: dict[str, object]) -> str:
    return json.dumps(arguments, separators=(",", ":"))


class Events:
    """Each method gives one event's JSON, and takes `arguments` as JSON."""

    def __init__(self, origin: int) -> None:
        self._origin = origin
        self._numbers = itertools.count(_ABOVE_THREADS + 1)

    def new_track(self, process: int) -> Track:
        return Track(process, next(self._numbers))

    def _event(self, phase: str, track: Track, time: int, name: str, category: str, rest: str) -> str:
        place = f'"pid":{track.process},"tid":{track.thread},"ts":{max(time - self._origin, 0) / 1000:.3f}'
        return f'{{"ph":"{phase}","name":{json.dumps(name)},"cat":"{category}",{place},{rest}}}'

    def name(self, track: Track, what: str, name: str) -> str:
        """`what` is `process` or `thread`."""
        return self._event("M", track, 0, f"{what}_name", "__metadata", f'"args":{encoded({"name": name})}')

    def slice(self, track: Track, start: int, end: int, name: str, category: str, arguments: str = "{}") -> str:
        """Without an end it is unfinished."""
        duration = f'"dur":{max(end - start, 0) / 1000:.3f},' if end else ""
        return self._event("X" if end else "B", track, start, name, category, f'{duration}"args":{arguments}')

    def instant(self, track: Track, time: int, name: str, category: str, arguments: str, scope: str = "t") -> str:
        return self._event("i", track, time, name, category, f'"s":"{scope}","args":{arguments}')

    def arrow(self, source: Track, leaves: int, target: Track, arrives: int) -> tuple[str, str]:
        """Between the slices that hold these times."""
        number = next(self._numbers)
        return (
            self._event("s", source, leaves, "enqueue", "flow", f'"id":{number}'),
            self._event("f", target, arrives, "enqueue", "flow", f'"id":{number},"bp":"e"'),
        )
