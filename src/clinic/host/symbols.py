"""Addresses to functions and lines, with the binutils that come with any C compiler."""

import bisect
import os
import re
import subprocess
import threading
from collections.abc import Iterable
from typing import NamedTuple

_SECONDS = 20


class Symbol(NamedTuple):
    function: str | None
    file: str | None = None
    line: int | None = None


def _output(*command: str) -> str:
    """Empty if the tool is missing or fails: a place without a line is still a place."""
    environment = os.environ | {"LC_ALL": "C", "DEBUGINFOD_URLS": ""}
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)


class Symbolizer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[tuple[str, int], list[Symbol]] = {}
        self._functions: dict[str, list[tuple[int, int, str]]] = {}

    def look_up(self, module: str, offsets: Iterable[int]) -> dict[int, list[Symbol]]:
        """For each offset, the function that it is in, after those that were inlined there."""
        wanted = set(offsets)
        with self._lock:
            if missing := sorted(offset for offset in wanted if (module, offset) not in self._known):
                lines = self._lines(module, missing)
                for offset in missing:
                    self._known[module, offset] = lines.get(offset) or [Symbol(self._function(module, offset))]
            return {offset: self._known[module, offset] for offset in wanted}

    def _lines(self, module: str, offsets: list[int]) -> dict[int, list[Symbol]]:
        text = _output("addr2line", "-afiC", "-e", module, *map(hex, offsets))
        _, *parts = re.split(r"^(0x[0-9a-f]+)\n", text, flags=re.MULTILINE)
        pattern = re.compile(r"^(.*)\n(.+):([1-9]\d*)(?: \(discriminator \d+\))?$", re.MULTILINE)
        return {
            int(address, 16): [
                Symbol(name, os.path.normpath(file), int(line)) for name, file, line in pattern.findall(rest)
            ]
            for address, rest in zip(parts[::2], parts[1::2], strict=True)
        }

    def _function(self, module: str, offset: int) -> str | None:
        """In a stripped library addr2line names the nearest export, however far away. `nm` has the sizes."""
        if module not in self._functions:
            listing = ("nm", "-SC", "--defined-only")
            text = _output(*listing, "--", module) or _output(*listing, "-D", "--", module)
            rows = re.findall(r"^(\w+) (\w+) [tTwWi] ([^@\n]+)", text, re.MULTILINE)
            self._functions[module] = sorted((int(start, 16), int(size, 16), name) for start, size, name in rows)
        functions = self._functions[module]
        index = bisect.bisect(functions, offset, key=lambda function: function[0]) - 1
        return functions[index][2] if index >= 0 and offset < functions[index][0] + functions[index][1] else None
