"""Expands a source's own macros, with the system's C preprocessor; libclang cannot give text.

OpenCL's macros, such as `M_PI_F`, are unknown to it and stay as they are.
"""

import codecs
import os
import re
from contextlib import closing
from pathlib import Path

from clinic.kernel.edits import decoded, encoded
from clinic.kernel.model import Unit
from clinic.kernel.options import language_version, words_of
from clinic.kernel.sources import LARGEST
from clinic.workers.cell import Cell
from clinic.workers.keeper import NoSpace

_SECONDS = 20.0
_MEMORY = 2 << 30
_UNROLL = "CLINIC_PRAGMA_UNROLL"  # C's preprocessor would leave the macros in that pragma


def _predefined(unit: Unit) -> list[str]:
    language = language_version(unit.options)
    device, extensions = unit.dialect.version or language, unit.dialect.extensions
    versions = {"__OPENCL_VERSION__": device, "__OPENCL_C_VERSION__": language}
    versions |= {f"CL_VERSION_{a}_{b}": (a, b) for a, b in ((1, 0), (1, 1), (1, 2), (2, 0), (3, 0))}
    if extensions is None:
        extensions = tuple(set(re.findall(r"\b(?:cl_khr_|__opencl_c_)\w+", decoded(unit.source))))
    flags = [
        "__ENDIAN_LITTLE__",
        "__IMAGE_SUPPORT__",
        *["__FAST_RELAXED_MATH__"] * ("-cl-fast-relaxed" in unit.options),
    ]
    flags += [name for name in extensions if language >= (2, 0) or not name.startswith("__opencl_c_")]
    return [f"-D{name}={100 * a + 10 * b}" for name, (a, b) in versions.items()] + [f"-D{name}" for name in flags]


def preprocessed(
    unit: Unit, *, with_lines: bool = False, definitions: str = "", first_line: int | None = None
) -> str | None:
    """None if the preprocessor refuses it, or there is none. In line markers the unit's own source is `<stdin>`.

    `definitions` are directives that come after the options and before the source. With `first_line`, lines are
    numbered as a compiler would number them; otherwise `#line` is left out, since it leads away from the real place.
    """
    given = [word for word in words_of(unit.options) if word.startswith(("-D", "-U", "-I")) and word[2:]]
    with closing(Cell(_MEMORY, directory=unit.directory)) as cell:
        source, result, headers = cell.scratch / "source.c", cell.scratch / "result.c", cell.scratch / "headers"
        start = definitions + f'#line {first_line or 1} "<stdin>"\n' * with_lines
        source.write_bytes(encoded(start) + _prepared(unit.source, keeps_line=bool(first_line)))
        for name, text in unit.headers:
            if (file := Path(os.path.normpath(headers / name))).is_relative_to(headers):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(_prepared(text, keeps_line=bool(first_line)))
        command = ["cc", "-E", *["-P"] * (not with_lines), "-w", "-undef", "-nostdinc", "-std=c99", *_predefined(unit)]
        command += [f"-I{headers}", *given, "-I.", os.fspath(source), "-o", os.fspath(result)]
        try:
            death = cell.run(command, _SECONDS).death
        except (OSError, NoSpace):
            return None
        if death or result.stat().st_size > LARGEST:
            return None
        expanded = decoded(result.read_bytes()).replace(f'"{headers}/', f'"{unit.header_path("")}')
        return expanded.replace(_UNROLL, "\n" * (not with_lines) + "#pragma unroll")


def _prepared(source: bytes, *, keeps_line: bool) -> bytes:
    text = decoded(source.removeprefix(codecs.BOM_UTF8))
    if not keeps_line:
        text = re.sub(r"(?m)^[ \t]*#[ \t]*(?:line[ \t]+\w+|\d+\b).*", "", text)
    return encoded(re.sub(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll\b", _UNROLL, text))
