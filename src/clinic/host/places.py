"""Finds the user's own lines in a stack, past loaders, bindings and other libraries."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path

from clinic.findings.model import Location
from clinic.findings.sources import shown_path, source_line
from clinic.guard import LIBRARY
from clinic.guard.region import Frame, Stack
from clinic.host.symbols import Symbolizer
from clinic.targets.drivers import driver_of

_INSTALLED = re.compile(r"^(/usr(/local)?)?/lib(64)?/|/(site|dist)-packages/|/lib/python\d\.\d+t?/")
_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dt]?(\.so.*)?$")
_BINDINGS_FILE = re.compile(
    r"^/usr(/local)?/include/|/include/c\+\+/|/(opencl|cl2?)\.hpp$|/boost/compute/|/\.cargo/registry/|^/rustc/"
)
_BINDINGS_FUNCTION = re.compile(r"(\S+ )*(cl|std|boost::compute)::")
_MOST_CALLERS = 2


def is_guard(module: str) -> bool:
    return Path(module).name == LIBRARY.name


def is_library(module: str) -> bool:
    """Whether a module is someone else's code."""
    name = Path(module).name
    is_opencl = name.startswith("libOpenCL") or driver_of(name) or is_guard(module)
    return bool(not module or is_opencl or _INSTALLED.search(module) or _INTERPRETER.match(name))


def is_librarys(stack: Stack) -> bool:
    """Whether a library made a call of its own accord, and not as the bindings through which the user made it."""
    script = [frame.file for frame in stack.script if not re.search(r"/pyopencl/(__init__|cache)\.py$", frame.file)]
    callers = script or [frame.file for frame in stack.native]
    return bool(callers) and (is_library(callers[0]) or callers[0].startswith("/usr/bin/"))


def _short_name(function: str | None) -> str | None:
    """Without C++'s parameters and template arguments."""
    name = (function or "").replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.partition("(")[0] or None


def _is_bindings(place: Location) -> bool:
    if place.file:
        return bool(_BINDINGS_FILE.search(place.file))
    return bool(_BINDINGS_FUNCTION.match(place.function or "")) or place.function == "_start"


class Places:
    def __init__(self, symbolizer: Symbolizer, directory: str) -> None:
        self._symbolizer = symbolizer
        self._directory = directory  # of the process

    def described(self, frames: list[Frame]) -> list[Location]:
        """Native frames, with those that were inlined."""
        places = []
        for frame in frames:
            if not frame.file:
                places.append(Location(module=f"{frame.offset:#x}, in no library"))
                continue
            path, is_own = os.path.join(self._directory, frame.file), not is_library(frame.file)
            for function, file, line, column in self._symbolizer.look_up(path, frame.offset, with_debug_file=is_own):
                module = Path(frame.file).name + f"+{frame.offset:#x}" * (not function)
                places.append(Location(file, line, column, function=_short_name(function), module=module))
        return places

    def _candidates(self, stack: Stack) -> list[Location]:
        """The best kind of place that the stack has, innermost first."""
        native = itertools.takewhile(lambda frame: not _INTERPRETER.match(Path(frame.file).name), stack.native)
        own = self.described([frame for frame in native if not is_library(frame.file)])
        own = [place for place in own if not _is_bindings(place)]
        script = [frame for frame in stack.script if Path(frame.file).parent.name != "pyopencl"]
        files = [frame for frame in script if not frame.file.startswith("<")]
        return (
            [place for place in own if place.file] + _lines([frame for frame in files if not is_library(frame.file)])
            or _lines([frame for frame in script[-1:] if frame.file in ("<string>", "<stdin>")] or files[:1])
            or own[:1]
            or self.described([frame for frame in stack.native if not is_guard(frame.file)][:1])
        )

    def users(self, stack: Stack, call: str | None = None) -> list[Location]:
        """The innermost place in the user's code, and then those that called it. `call` is a pattern for its name."""
        places = list(dict.fromkeys(self._candidates(stack)))[: 1 + _MOST_CALLERS]
        names = [call, *(re.escape(place.function or "") for place in places)]
        return list(map(self._pointed, places, names))

    def files(self, stack: Stack) -> list[str]:
        """The user's source files on a stack."""
        return [os.path.join(self._directory, place.file) for place in self._candidates(stack) if place.file]

    def _pointed(self, place: Location, name: str | None) -> Location:
        """Narrows a line down to the call whose name matches the pattern, and shortens its path."""
        if not place.file or not place.line or place.file.startswith("<"):
            return place
        file = shown_path(os.path.join(self._directory, place.file))
        text = source_line(file, place.line) or ""
        calls = list(re.finditer(rf"\b{name}\b", text)) if name else []
        # A compiler gives a call inside a macro the column of the macro's name.
        calls = [call for call in calls if place.column and call.end() >= place.column][:1] or calls
        code = re.search(r"\S(.*?\S)??(?=\s*(/\*.*|//.*|  #.*)?$)", text)
        span = calls[0] if len(calls) == 1 else code
        if not span:
            return replace(place, file=file)
        return replace(place, file=file, column=span.start() + 1, end_column=span.end() + 1)


def _lines(frames: list[Frame]) -> list[Location]:
    return [Location(frame.file, frame.offset, function=frame.function) for frame in frames]
