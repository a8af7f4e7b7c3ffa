"""Runs clang on a unit. Importing this loads libclang, so only a worker may."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, cast
from pathlib import Path
from typing import Any

import clang
from clang import cindex

from clinic.kernel.clang import libclang
from clinic.kernel.clang.extension_builtins import declarations
from clinic.kernel.clang.libclang import MAX_BRACKET_DEPTH
from clinic.kernel.model import Unit
from clinic.kernel.source.options import clang_arguments, words_of

RESOURCES = str(Path(clang.__file__).parent / "native" / "resource" / "include")
_PRELUDE = "/clinic/prelude.h"
_UNDECLARED = re.compile(r"(?:undeclared \w+|library function) '(\w+)'")

# These are errors only since clang 15 to 22, and drivers' compilers let them pass.
_LENIENT = ["int-conversion", "incompatible-pointer-types", "implicit-int", "return-mismatch"]
_WARNINGS = [
    "-Wuninitialized",
    "-Wconditional-uninitialized",
    "-Wpedantic",
    "-ferror-limit=200",
    f"-fbracket-depth={MAX_BRACKET_DEPTH}",
]


def _string_value(string: c_char_p) -> str | None:
    """Replaces a property of clang's bindings that raises an exception for a path or a message that is not UTF-8."""
    data = cast(string, c_char_p).value
    return None if data is None else os.fsdecode(data)


cindex.c_interop_string.value = property(_string_value)
_index = cindex.Index.create()
libclang.bind(cindex.conf.get_filename())


class Reads:
    """The files on disk that clang has read, without its own."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.is_complete = True  # clang has not stopped early, as it does at a header that it cannot find

    def add(self, parsed: Any, unit: Unit) -> None:
        given = {unit.parsed_path, _PRELUDE, *(unit.header_path(name) for name, _ in unit.headers)}
        paths = {os.path.join(unit.directory, each.include.name) for each in parsed.get_includes()}
        self.paths |= {path for path in paths if os.path.normpath(path) not in given and not path.startswith(RESOURCES)}
        self.is_complete &= all(each.severity < each.Fatal for each in parsed.diagnostics)


_recordings: list[Reads] = []


@contextmanager
def recording_reads() -> Iterator[Reads]:
    _recordings.append(Reads())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def parse(unit: Unit, *, bodies: bool, prelude: str = "") -> Any:
    """Returns clang's translation unit. It parses again, with declarations, if clang lacks a built-in."""
    parsed = _parse(unit, bodies, prelude)
    undeclared = (_UNDECLARED.search(each.spelling) for each in parsed.diagnostics if each.severity >= each.Error)
    added = declarations({found[1] for found in undeclared if found}, unit)
    return _parse(unit, bodies, prelude + added) if added else parsed


def parse_directives(unit: Unit) -> Any:
    """Parses without function bodies, and keeps a record of what the preprocessor did."""
    return _parse(unit, False, "", cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)


def parse_isolated(unit: Unit, files: Mapping[str, bytes], *, bodies: bool) -> Any:
    """Parses a source from somebody else. Its file system has only `files`, by their paths, and clang's own headers.

    So no directive can reach a real file, however its name is spelled. The options must have no `-include`, and
    only absolute folders.
    """
    roots: list[dict[str, object]] = [{"type": "directory-remap", "name": RESOURCES, "external-contents": RESOURCES}]
    searched = (word[2:] for word in words_of(unit.options) if word.startswith("-I"))
    roots += ({"type": "directory", "name": each, "contents": []} for each in searched)
    with tempfile.TemporaryDirectory(prefix="clinic-") as folder:
        for number, (path, text) in enumerate(files.items()):
            Path(folder, str(number)).write_bytes(text)
            roots.append({"type": "file", "name": path, "external-contents": f"{folder}/{number}"})
        overlay = {"version": 0, "redirecting-with": "redirect-only", "use-external-names": False, "roots": roots}
        Path(folder, "overlay").write_bytes(os.fsencode(json.dumps(overlay, ensure_ascii=False)))
        return _parse(unit, bodies, "", 0, ["-ivfsoverlay", f"{folder}/overlay"])


def _parse(unit: Unit, bodies: bool, prelude: str, options: int = 0, more_arguments: Sequence[str] = ()) -> Any:
    files = [(unit.parsed_path, unit.source), (_PRELUDE, prelude.encode())]
    files += [(unit.header_path(name), text) for name, text in unit.headers]
    arguments = [*clang_arguments(unit), f"-I{unit.header_path('')}", "-isystem", RESOURCES, "-include", _PRELUDE]
    arguments += [f"-Wno-error={name}" for name in _LENIENT] + (_WARNINGS if bodies else ["-w"])
    arguments += more_arguments
    if not bodies:
        options |= cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    files = [(os.fsencode(name), text) for name, text in files]  # type: ignore[misc]
    parsed = _index.parse(
        os.fsencode(unit.parsed_path), [os.fsencode(argument) for argument in arguments], files, options
    )
    for reads in _recordings:
        reads.add(parsed, unit)
    return parsed
