"""Finds the strings in C, C++ and Python files, with the place of each of their bytes.

Only literals matter, so the files are lexed and not parsed. That also finds a string in the body of a macro.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from clinic.kernel.sources import File, Source, with_line_feeds

KERNEL_SUFFIXES = (".cl", ".clcpp", ".ocl", ".opencl", ".clh")
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".cu", ".inc")
PYTHON_SUFFIXES = (".py",)

_ATTRIBUTE = rb"__attribute__\s*\(\([^;{}]{0,200}?\)\)"
KERNEL = re.compile(
    rb"\b(?:__)?kernel(?:\s+|%s)+void(?:\s+|%s)+[\w$%%{][^\s(]*(?:\(\w+\)s\w*)?\s*\(" % (_ATTRIBUTE, _ATTRIBUTE)
)
OF_KERNELS = re.compile(rb"\b(__global|__constant|__local|get_(global|local)_id)\b")
_EITHER = (".c", ".h", ".inc")  # without a kernel, these may still be its helpers

_C_TOKEN = re.compile(
    rb"""(?P<skip>\s+|\\\r?\n|//[^\n]*|/\*.*?\*/)
    |(?:u8)?R"(?P<delimiter>[^\s()\\]{0,16})\((?P<raw>.*?)\)(?P=delimiter)"
    |(?:u8)?"(?P<text>(?>(?:[^"\\\n]|\\\r?\n|\\.)*))"
    |'(?>(?:[^'\\\n]|\\.)*)'|\d[\w.']*|\w+|.""",
    re.VERBOSE | re.DOTALL,
)
_PYTHON_TOKEN = re.compile(
    rb"""(?P<skip>[ \t\r\n]+|\\\r?\n|\#[^\n]*)
    |(?P<prefix>[rRbBuUfF]{0,2})(?P<quote>\"\"\"|'''|"|')(?P<text>(?>(?:\\.|(?!(?P=quote))[^\\])*))(?P=quote)
    |\w+|.""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(\r?\n|[0-7]{1,3}|x[0-9a-fA-F]{1,2}|.)", re.DOTALL)
_LETTERS = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))

Pieces = list[tuple[int, bytes]]


def _escaped(escape: bytes) -> bytes:
    if escape.endswith(b"\n"):
        return b""
    if escape[0] in _LETTERS:
        return bytes([_LETTERS[escape[0]]])
    if escape[1:] and escape.startswith(b"x"):
        return bytes([int(escape[1:], 16)])
    return bytes([int(escape, 8) & 0xFF]) if escape[0] in b"01234567" else b"\\" + escape


def _pieces(token: re.Match[bytes], group: str, *, is_raw: bool) -> Pieces:
    text, start, pieces, done = token[group], token.start(group), [], 0
    for escape in () if is_raw else _ESCAPE.finditer(text):
        pieces += [(start + done, text[done : escape.start()]), (start + escape.start(), _escaped(escape[1]))]
        done = escape.end()
    return [piece for piece in [*pieces, (start + done, text[done:])] if piece[1]]


def _c_strings(content: bytes) -> Iterator[Pieces]:
    """Adjacent literals are one string. So is an array of lines, as `clCreateProgramWithSource` takes it."""
    pieces: Pieces = []
    is_listed = after_comma = False
    previous = b""
    for token in _C_TOKEN.finditer(content):
        if token["skip"]:
            continue
        if token["raw"] is not None or token["text"] is not None:
            value = b"".join(piece for _, piece in pieces) if after_comma else b""
            if after_comma and KERNEL.search(value) and value.count(b"{") == value.count(b"}") > 0:
                yield pieces  # an array of whole programs
                pieces = []
            is_listed = is_listed if pieces or after_comma else previous == b"{"
            pieces += _pieces(token, "text" if token["raw"] is None else "raw", is_raw=token["raw"] is not None)
            after_comma = False
        elif pieces and is_listed and token[0] == b",":
            after_comma = True
        elif pieces:
            yield pieces
            pieces, after_comma = [], False
        previous = token[0]
    yield pieces


def _python_strings(content: bytes) -> Iterator[Pieces]:
    """Literals that are adjacent, or joined by `+`, are one string."""
    pieces: Pieces = []
    depth = 0
    for token in _PYTHON_TOKEN.finditer(content):
        word = token[0]
        ends_statement = token["skip"] and b"\n" in word and not word.startswith(b"\\") and not depth
        if token["quote"]:
            pieces += _pieces(token, "text", is_raw=b"r" in token["prefix"].lower())
        elif pieces and (ends_statement or not (token["skip"] or word == b"+")):
            yield pieces
            pieces = []
        depth = max(depth + (word in (b"(", b"[", b"{")) - (word in (b")", b"]", b"}")), 0)
    yield pieces


def _stringified(content: bytes) -> Iterator[tuple[int, int]]:
    """What stands in the brackets of `NAME(…)`, if that is a value and holds a kernel. The macro makes it a string."""
    depth, start, before = 0, None, [b"", b""]
    for token in (each for each in _C_TOKEN.finditer(content) if not each["skip"]):
        depth += (token[0] == b"(") - (token[0] == b")")
        is_value = before[0] in (b"=", b"+", b",", b"(", b"{", b"return") or before[0].endswith((b'"', b")"))
        if start is None and token[0] == b"(" and before[1].isupper() and is_value:
            start, depth = token.end(), 1
        elif start is not None and not depth:
            if KERNEL.search(_code(content[start : token.start()])):
                yield start, token.start()
            start = None
        before = [before[1], token[0]]


def _code(content: bytes) -> bytes:
    """Without comments and strings."""
    return b" ".join(token[0] for token in _C_TOKEN.finditer(content) if not token.lastgroup)


def is_host_file(file: File) -> bool:
    """A header may be either, and so may a file that is one raw string for C++ to include."""
    suffix = Path(file.path).suffix.lower()
    if suffix in PYTHON_SUFFIXES:
        return True
    if suffix not in C_SUFFIXES and b'R"' not in file.content:
        return False
    content = with_line_feeds(file.content)
    code = _code(content)
    if suffix not in C_SUFFIXES:
        return not re.search(rb"[;{]", code)
    if KERNEL.search(code):
        return any(_stringified(content))
    return suffix not in _EITHER or not OF_KERNELS.search(code)


def strings(file: File) -> list[Source]:
    find = _python_strings if Path(file.path).suffix.lower() in PYTHON_SUFFIXES else _c_strings
    return [Source(file, pieces) for pieces in find(with_line_feeds(file.content)) if pieces]


def _argument(file: File, start: int, end: int) -> Source:
    """That of a macro can hold no directive, so the program must add what `half` needs."""
    text = with_line_feeds(file.content)[start:end]
    return Source(
        file, [(start, b"#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" * (b"half" in text)), (start, text)]
    )


def kernels_in(file: File) -> list[Source]:
    """The sources that a file is or holds. A string counts if it has a kernel with a body."""
    if not is_host_file(file):
        return [Source(file)] if file.content.strip() else []
    if b"kernel" not in file.content:
        return []
    spans = () if file.path.lower().endswith(PYTHON_SUFFIXES) else _stringified(with_line_feeds(file.content))
    candidates = [*strings(file), *(_argument(file, *span) for span in spans)]
    found = ((each, KERNEL.search(each.text)) for each in candidates)
    return [each for each, kernel in found if kernel and b"{" in each.text[kernel.end() :]]
