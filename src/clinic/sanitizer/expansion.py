"""A source with its macros expanded, since accesses hide in them, and the way back to the user's lines."""

import ast
import bisect
import os
import re

from clinic.kernel.edits import TOKEN, decoded, encoded
from clinic.kernel.model import Span, Unit
from clinic.kernel.options import joined, words_of
from clinic.kernel.preprocess import preprocessed
from clinic.kernel.sources import File

_VARIADIC = "__cl_clang_variadic_functions"
_MARKER = re.compile(r'# (\d+) ("(?:\\.|[^"\\])*")')
_REINTERPRETATION = re.compile(
    r"\bas_(u?(?:char|short|int|long)|half|float|double)(\d*)(?=\s*\((?!\s*[-\d.][\w.]*\s*\)))"
)


def with_real_names(shown: str) -> str:
    """Gives `as_float` and its kin their names back."""
    return re.sub(r"\baS_(?=(u?(char|short|int|long)|half|float|double)\d*\b)", "as_", shown)


class Expansion:
    def __init__(self, original: Unit, marked: str) -> None:
        self.original = original
        # `as_float` and its kin are macros, inside which libclang loses its place, so it is shown functions.
        names = {found[1] + found[2] for found in _REINTERPRETATION.finditer(marked)}
        head = f"#pragma OPENCL EXTENSION {_VARIADIC} : enable\n"
        head += "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" * any(name.startswith("half") for name in names)
        head += "".join(f"{name} __attribute__((overloadable)) aS_{name}(...);\n" for name in sorted(names))
        self.start = len(head)
        self._starts: list[int] = []
        self._lines: list[tuple[str | None, int]] = []
        kept, position, file, number = [], len(head), None, 1
        for line in marked.split("\n"):
            if marker := _MARKER.match(line):
                name = os.fsdecode(ast.literal_eval("b" + re.sub(r"[\x80-\xff]", _escaped, marker[2])))
                file = None if name == "<stdin>" else os.path.normpath(os.path.join(original.directory, name))
                number = int(marker[1])
                continue
            if line.strip():
                self._starts.append(position)
                self._lines.append((file, number))
                kept.append(line + "\n")
                position += len(line) + 1
            number += 1
        self.text = head + "".join(kept)
        options = joined(word for word in words_of(original.options) if not word.startswith(("-D", "-U", "-I")))
        shown = _REINTERPRETATION.sub(r"aS_\1\2", self.text)
        extensions = original.dialect.extensions
        dialect = original.dialect._replace(extensions=None if extensions is None else (*extensions, _VARIADIC))
        self.unit = original._replace(source=encoded(shown), options=options, headers=(), dialect=dialect)

    @classmethod
    def of(cls, unit: Unit, macros: str = "") -> "Expansion | None":
        """`macros` are the options that define what the device's compiler does."""
        marked = preprocessed(unit._replace(options=f"{macros} {unit.options}"), with_lines=True)
        return None if marked is None else cls(unit, marked)

    def span(self, start: int, end: int) -> Span:
        """Where a part of the text stands in its line of the original, or all of that line if a macro made it."""
        index = max(bisect.bisect(self._starts, start) - 1, 0)
        path, number = self._lines[index]
        file = File.read(path) if path else File("", self.original.source)
        line = decoded(file.line(number)).rstrip()
        first = file.line_start(number) if line else 0
        wanted = r"\s*".join(map(re.escape, TOKEN.findall(self.text[start:end].partition("\n")[0])[:200]))
        before = len(re.findall(wanted, self.text[self._starts[index] : start]))
        if found := list(re.finditer(wanted, line))[before : before + 1]:
            return Span(path, first + found[0].start(), first + found[0].end())
        return Span(path, first + len(line) - len(line.lstrip()), first + len(line))


def _escaped(found: re.Match[str]) -> str:
    return f"\\x{ord(found[0]):02x}"
