"""Expands a source's macros, and maps positions in the expanded text back to the user's files.

Instrumentation needs the expanded text, since an expression inside a macro has no text of its own to rewrite.
"""

import ast
import bisect
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from clinic.instrument import line_numbers
from clinic.instrument.device_macros import DeviceMacros, MacrosDiffer, RunProbe, device_macros
from clinic.kernel.model import Span, Unit
from clinic.kernel.source.edits import TOKEN, decoded, encoded
from clinic.kernel.source.inline_includes import with_all_includes
from clinic.kernel.source.options import joined, without_preprocessing
from clinic.kernel.source.preprocess import preprocessed
from clinic.kernel.source.sources import File

_MOST_MATCHED_TOKENS = 200  # enough to find an expression in its line; a longer pattern is only slower
_VARIADIC = "__cl_clang_variadic_functions"
_MARKER = re.compile(r'# (\d+) ("(?:\\.|[^"\\])*")')
_TYPES = r"u?(?:char|short|int|long)|half|float|double|size_t|ptrdiff_t|u?intptr_t"
_REINTERPRETATION = re.compile(rf"\bas_((?:{_TYPES})\d*)(?=\s*\((?!\s*[-\d.][\w.]*\s*\)))")
_CONSTANT_VARIABLE = re.compile(r"\b(?:__)?constant\b[^;*(){}]*=[^;]*")
_LOOP_HINT = re.compile(r"\s*#\s*pragma\s+(?:(?:no)?unroll|clang\s+loop)")
# The group is what follows the words that name the pragma, which are never expanded.
_PRAGMA = re.compile(r"\s*#\s*pragma\s+(?!OPENCL|STDC|message|warning)(?:(?:clang|GCC)\s+)?\w+(.*)")


def with_real_names(shown: str) -> str:
    """Undoes `_with_function_names`: turns `aS_float` and the like back into `as_float`."""
    return re.sub(rf"\baS_(?=({_TYPES})\d*\b)", "as_", shown)


def _with_function_names(text: str) -> str:
    """Turns `as_float` and the like into calls of functions such as `aS_float`, whose names are as long.

    They are macros in clang's header, and libclang gives wrong spans inside a macro. They stay in the initialiser of a
    `constant` variable, where a call is not allowed and nothing is rewritten.
    """
    shown = _REINTERPRETATION.sub(r"aS_\1", text)
    return _CONSTANT_VARIABLE.sub(lambda found: with_real_names(found[0]), shown)


class _Line(NamedTuple):
    """A line of the expanded text, with where it came from."""

    file: str | None  # None for the unit's own source
    number: int
    text: str


def _expanded(unit: Unit, macros: DeviceMacros, *, first_line: int | None = None) -> tuple[list[_Line], set[str]]:
    """Returns the lines that `cc -E` gives, and the paths of the headers that it read."""
    marked = preprocessed(unit, with_lines=True, definitions=macros.definitions(), first_line=first_line)
    if marked is None:
        raise MacrosDiffer("the system's C preprocessor, `cc -E`, does not accept its source")
    lines, headers, file, number = [], set(), None, 1
    for text in marked.split("\n"):
        if marker := _MARKER.match(text):
            name = os.fsdecode(ast.literal_eval("b" + re.sub(r"[\x80-\xff]", _escaped, marker[2])))
            file = None if name == "<stdin>" else os.path.normpath(os.path.join(unit.directory, name))
            number = int(marker[1])
            if file and os.path.isfile(file):
                headers.add(file)
            continue
        if text.strip():
            lines.append(_Line(file, number, macros.restored(text)))
        number += 1
    return lines, headers


def _with_line_numbers(unit: Unit, macros: DeviceMacros, lines: list[_Line], headers: list[bytes]) -> list[_Line]:
    if not (users := line_numbers.users_of_line([unit.source, *headers], unit.options)):
        return lines
    line_numbers.check_headers(headers, users)
    moved = unit._replace(source=line_numbers.with_calls_on_last_line(unit.source, users))
    exact = "\n".join(line.text for line in _expanded(moved, macros, first_line=macros.first_line)[0])
    texts = line_numbers.with_values([line.text for line in lines], exact)
    return [line._replace(text=text) for line, text in zip(lines, texts, strict=True)]


def _without_macros_in_pragmas(lines: list[_Line], defined: set[str]) -> Iterator[_Line]:
    """Drops each loop hint that uses a macro, and raises `MacrosDiffer` for any other pragma that does.

    `cc -E` leaves the macros in a pragma as they are, but removes their definitions.
    """
    for line in lines:
        pragma = _PRAGMA.match(line.text)
        if not pragma or defined.isdisjoint(TOKEN.findall(pragma[1])):
            yield line
        elif not _LOOP_HINT.match(line.text):
            raise MacrosDiffer(f"Clinic cannot expand the macro in `{line.text.strip()}`")


class Expansion:
    """A source with its macros expanded.

    `unit` is what Clinic's front end parses. Its text begins with declarations that only the front end needs, and the
    user's code follows at the position `start`.
    """

    def __init__(self, original: Unit, lines: list[_Line], headers: set[str], undefined: list[str]) -> None:
        """`undefined` are the device's macros that the source removes with `#undef`."""
        self.original = original
        self.headers = headers
        self.parts = lines, headers, undefined  # with these, another run can make an equal expansion
        body = "".join(line.text + "\n" for line in lines)
        names = set(_REINTERPRETATION.findall(body))
        head = f"#pragma OPENCL EXTENSION {_VARIADIC} : enable\n"
        if any(name.startswith("half") for name in names):
            head += "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
        head += "".join(f"{name} __attribute__((overloadable)) aS_{name}(...);\n" for name in sorted(names))
        self.start = len(head)
        head += "".join(f"#undef {name}\n" for name in undefined if re.search(rf"\b{name}\b", body))
        self.text = head + body
        self._lines = lines
        self._starts, position = [], len(head)
        for line in lines:
            self._starts.append(position)
            position += len(line.text) + 1
        options = joined(without_preprocessing(original.options))
        extensions = original.dialect.extensions
        dialect = original.dialect._replace(extensions=None if extensions is None else (*extensions, _VARIADIC))
        shown = encoded(_with_function_names(self.text))
        self.unit = original._replace(source=shown, options=options, headers=(), dialect=dialect)

    @classmethod
    def of(cls, unit: Unit, run_probe: RunProbe) -> "Expansion":
        """Expands a unit as the device's compiler would. Raises `MacrosDiffer` if that cannot be done."""
        macros, whole = device_macros(unit, run_probe), with_all_includes(unit)
        lines, headers = _expanded(unit, macros)
        texts = [File.read(path).content for path in sorted(headers)]
        if re.search(rb"(?m)^[ \t]*#[ \t]*include[ \t]*\w", whole):  # a macro names the header
            macros = device_macros(unit, run_probe, b"\n".join(texts))
            lines, headers = _expanded(unit, macros)
        texts += (text for _, text in unit.headers)
        lines = _with_line_numbers(unit, macros, lines, texts)
        everything = " ".join([*map(decoded, [unit.source, *texts]), unit.options])
        defined = set(re.findall(r"(?:#[ \t]*define[ \t]+|(?<!\S)-D\s*)(\w+)", everything))
        undefined = sorted(name for name in macros.undefined if macros.values.get(name) is not None)
        return cls(unit, list(_without_macros_in_pragmas(lines, defined)), headers, undefined)

    @classmethod
    def of_expanded(cls, unit: Unit) -> "Expansion":
        """Takes a unit that has no macros of its own. A position in it is that in `text`, less `start`."""
        lines = enumerate(decoded(unit.source).split("\n"), 1)
        return cls(unit, [_Line(None, number, text) for number, text in lines], set(), [])

    def _file(self, path: str | None) -> File:
        """Returns the source itself for None, and an input header for its made-up path."""
        if not path:
            return File("", self.original.source)
        given = (text for name, text in self.original.headers if self.original.header_path(name) == path)
        return File.read(path) if (text := next(given, None)) is None else File(path, text)

    def span(self, start: int, end: int) -> Span:
        """Returns where a part of the text is in the user's file, or its whole line if it comes from a macro."""
        index = max(bisect.bisect(self._starts, start) - 1, 0)
        path, number, _ = self._lines[index]
        file = self._file(path)
        line = decoded(file.line(number)).rstrip()
        first = file.line_start(number) if line else 0
        wanted = r"\s*".join(
            map(re.escape, TOKEN.findall(self.text[start:end].partition("\n")[0])[:_MOST_MATCHED_TOKENS])
        )
        before = len(re.findall(wanted, self.text[self._starts[index] : start]))
        if found := list(re.finditer(wanted, line))[before : before + 1]:
            return Span(path, first + found[0].start(), first + found[0].end())
        return Span(path, first + len(line) - len(line.lstrip()), first + len(line))

    def commented_lines(self) -> Iterator[tuple[int, int, Span]]:
        """Yields the start, the end and the origin of each line whose file may hold a `clinic: ignore` comment."""
        files = {path: File.read(path) for path in self.headers} | {None: File("", self.original.source)}
        commented = {path: file for path, file in files.items() if b"clinic:" in file.content}
        for start, (path, number, text) in zip(self._starts, self._lines, strict=True):
            if (file := commented.get(path)) and file.line(number):
                yield start, start + len(text), Span(path, file.line_start(number), file.line_start(number))


def _escaped(found: re.Match[str]) -> str:
    return f"\\x{ord(found[0]):02x}"
