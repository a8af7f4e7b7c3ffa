"""Runs clang on a unit. Importing this loads libclang, so only a worker may."""

import os
from ctypes import c_char_p, cast
from pathlib import Path
from typing import Any

import clang
from clang import cindex

from clinic.kernel import libclang
from clinic.kernel.model import Unit
from clinic.kernel.options import clang_arguments

RESOURCES = str(Path(clang.__file__).parent / "native" / "resource" / "include")
_PRELUDE = "/clinic/prelude.h"

# These are errors only since clang 15 to 22, and drivers' compilers let them pass.
_LENIENT = ["int-conversion", "incompatible-pointer-types", "implicit-int", "return-mismatch"]
_WARNINGS = ["-Wuninitialized", "-Wconditional-uninitialized", "-Wpedantic", "-ferror-limit=200", "-fbracket-depth=256"]


def _string_value(string: c_char_p) -> str | None:
    """clang's bindings raise at a path or a message that is not UTF-8."""
    data = cast(string, c_char_p).value
    return None if data is None else os.fsdecode(data)


cindex.c_interop_string.value = property(_string_value)
_index = cindex.Index.create()
libclang.bind(cindex.conf.get_filename())


def parse(unit: Unit, *, bodies: bool, prelude: str = "") -> Any:
    files = [(unit.path, unit.source), (_PRELUDE, prelude.encode())]
    files += [(unit.header_path(name), text) for name, text in unit.headers]
    arguments = [*clang_arguments(unit), f"-I{unit.header_path('')}", "-isystem", RESOURCES, "-include", _PRELUDE]
    arguments += [f"-Wno-error={name}" for name in _LENIENT] + (_WARNINGS if bodies else ["-w"])
    options = 0 if bodies else cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    files = [(os.fsencode(name), text) for name, text in files]  # type: ignore[misc]
    return _index.parse(os.fsencode(unit.path), [os.fsencode(argument) for argument in arguments], files, options)
