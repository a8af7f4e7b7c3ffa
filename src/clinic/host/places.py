"""Finds the user's own lines in a stack, past loaders, bindings and other libraries."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path

from clinic.findings.model import Location
from clinic.findings.sources import source_line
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
        modules = {frame.file: os.path.join(self._directory, frame.file) for frame in frames if frame.file}
        symbols = {
            name: self._symbolizer.look_up(path, (frame.offset for frame in frames if frame.file == name))
            for name, path in modules.items()
        }
        places = []
        for frame in frames:
            if not frame.file:
                places.append(Location(module=f"{frame.offset:#x}, in no library"))
            for function, file, line in symbols[frame.file][frame.offset] if frame.file else ():
                module = Path(frame.file).name + f"+{frame.offset:#x}" * (not function)
                places.append(Location(file, line, function=_short_name(function), module=module))
        return places

    def users(self, stack: Stack, call: str | None = None) -> list[Location]:
        """The innermost place in the user's code, and then those that called it."""
        native = list(itertools.takewhile(lambda frame: not _INTERPRETER.match(Path(frame.file).name), stack.native))
        own = [
            p for p in self.described([frame for frame in native if not is_library(frame.file)]) if not _is_bindings(p)
        ]
        script = [Location(frame.file, frame.offset, function=frame.function) for frame in stack.script]
        files = [place for place in script if place.file and not place.file.startswith("<")]
        found = (
            [place for place in own if place.file]
            + [p for p in files if not is_library(p.file or "") and not _is_pyopencl(p)]
            or [place for place in script if place.file in ("<string>", "<stdin>")][-1:]
            or [place for place in files if not _is_pyopencl(place)][:1]
            or own[:1]
            or self.described([frame for frame in stack.native if not is_guard(frame.file)][:1])
        )
        kept = list(dict.fromkeys(found))[: 1 + _MOST_CALLERS]
        return [
            self._pointed(place, re.escape(kept[index - 1].function or "") if index else call)
            for index, place in enumerate(kept)
        ]

    def _pointed(self, place: Location, name: str | None) -> Location:
        """Narrows a line down to the call whose name matches the pattern, and shortens its path."""
        if not place.file or not place.line or place.file.startswith("<"):
            return place
        path = Path(self._directory, place.file)
        file = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        text = source_line(file, place.line) or ""
        calls = list(re.finditer(rf"\b{name}\b", text)) if name else []
        code = re.search(r"\S(.*?\S)??(?=\s*(/\*.*|//.*|  #.*)?$)", text)
        span = calls[0] if len(calls) == 1 else code
        return replace(place, file=file, column=span and span.start() + 1, end_column=span and span.end() + 1)


def _is_pyopencl(place: Location) -> bool:
    return Path(place.file or "").parent.name == "pyopencl"
