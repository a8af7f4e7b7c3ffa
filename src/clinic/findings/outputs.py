"""Decides whether results may be written to a file that the user has named, and opens it.

A shell turns `--output *.cl` into `--output a.cl b.cl`, and Clinic cannot know every file that a program reads. So it
is not enough to compare the output with the inputs: an existing file's content is examined too.
"""

import contextlib
import mmap
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from clinic.errors import ClinicError
from clinic.findings.files import identity, reason

PathLike = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_SAMPLE = 1 << 16  # bytes that are looked at, at each end of a file
# How Clinic's own JSON, SARIF, HTML and traces start, and how its text ends. Such a file may be overwritten.
_OWN_START = re.compile(
    rb'\{\s*"schema": \d+,\s*"verdict"|\{\s*"version": "2\.1\.0",.{,99}"name": "Clinic"'
    rb'|<!DOCTYPE html>.{,400}<title>Clinic: |\{"displayTimeUnit":"ns","traceEvents":\[\n',
    re.DOTALL,
)
_OWN_END = re.compile(rb"^verdict: \w+ \(.*\)\n\Z", re.MULTILINE)
_SUFFIXES_OF_RESULTS = (".txt", ".log", ".out", ".json", ".sarif", ".html", ".htm", ".trace")
_PROGRAM = (b"\x7fELF", b"#!")
_CODE = re.compile(
    rb"\b(?:__)?kernel\s[^;{}]{,200}\bvoid\b|^[ \t]*#[ \t]*(?:include|define|ifn?def|pragma)\b"
    rb"|^[ \t]*(?:import \w|from [\w.]+ import |def \w+\()|;\s*\}|\);\s*$",
    re.MULTILINE,
)


def _descriptor(path: PathLike) -> int | None:
    """Returns the file descriptor that a name such as `/dev/stdout` stands for, or None for any other name."""
    name = os.path.abspath(path)
    return int(found[1]) if (found := _DESCRIPTOR.fullmatch(name)) else _STANDARD_STREAMS.get(name)


def _ends(path: PathLike) -> tuple[bytes, bytes]:
    with open(path, "rb") as stream:
        start = stream.read(_SAMPLE)
        stream.seek(max(os.fstat(stream.fileno()).st_size - _SAMPLE, 0))
        return start, stream.read(_SAMPLE)


def _mentions(file: PathLike, name: str) -> bool:
    """Whether a file or an argument contains this name, as a program has the names of the data files that it opens."""
    if not os.path.isfile(file):
        return name in re.split(r"""[\s/=:,;<"']""", os.fspath(file))  # an argument such as `sh -c` takes
    with (
        contextlib.suppress(OSError, ValueError),
        open(file, "rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(os.fsencode(name)) >= 0
    return False


def _objection(path: PathLike, inputs: Sequence[PathLike]) -> str | None:
    """Returns why a path must not be overwritten, as the end of a sentence, or None if it may be."""
    if os.path.exists(path) and not os.path.isfile(path):
        return "is a disk" if Path(path).is_block_device() else None
    start, end = _ends(path) if os.path.isfile(path) and _descriptor(path) is None else (b"", b"")
    if start.startswith(_PROGRAM):
        return "is a program"
    if identity(path) in map(identity, inputs):
        return "is a file that this command also uses"
    if not start or _OWN_START.match(start) or _OWN_END.search(end):
        return None
    real = Path(os.path.realpath(path))
    if _CODE.search(start):
        return "holds source code"
    if b"\0" in start or real.suffix.lower() not in _SUFFIXES_OF_RESULTS or real.stat().st_nlink > 1:
        return "holds something other than Clinic's results"
    if any(_mentions(each, real.name) for each in inputs):
        return "may be an input, since this command's files or arguments name it"
    return None


def check_output(path: PathLike, option: str, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raises `ClinicError` if writing there could destroy something. `inputs` may name files that do not exist."""
    try:
        objection = _objection(path, list(filter(None, inputs)))
    except OSError as error:
        objection = f"cannot be read to see what it holds ({reason(error)})"
    if objection:
        raise ClinicError(f"`{path}` {objection}, so `{option}` will not overwrite it; name another file")


def files_of_command(command: Sequence[PathLike], environment: Mapping[str, str], folder: PathLike | None) -> list[str]:
    """Returns the path of a command's program, and every path that its arguments could name."""
    words = [os.fspath(word) for word in command]
    values = [word.partition("=")[2] for word in words if "=" in word]
    program = shutil.which(words[0], path=environment.get("PATH")) or ""
    return [os.path.join(folder or "", word) for word in (program, *words, *values) if word]


def open_output(path: PathLike) -> int:
    """Opens an output for appending, and returns the descriptor. A new file is private. Raises `OSError`."""
    if (descriptor := _descriptor(path)) is not None:
        return os.dup(descriptor)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def start_output(path: PathLike, descriptor: int) -> None:
    """Empties a plain file and makes it private. What the shell has opened, as for `>> log`, stays as it is."""
    if _descriptor(path) is None and stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.ftruncate(descriptor, 0)
        with contextlib.suppress(OSError):  # it is another user's, or the file system has no modes
            os.fchmod(descriptor, 0o600)


def write_parts(path: PathLike, parts: Iterable[bytes]) -> None:
    """Writes a whole output, one part after the other.

    On failure it raises `OSError` and leaves a plain file empty, since half an output could be taken for a whole one.
    """
    with open(open_output(path), "wb", buffering=0) as stream:
        start_output(path, stream.fileno())
        try:
            for part in parts:
                done = 0
                while done < len(part):
                    done += os.write(stream.fileno(), part[done:])
        except BaseException:
            start_output(path, stream.fileno())
            raise


def write_output(path: PathLike, content: bytes) -> None:
    write_parts(path, [content])


def write_new(path: PathLike, content: bytes) -> bool:
    """Makes a private file, and overwrites nothing. False if the name is taken by other content. Raises `OSError`."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.path.isfile(path) and os.path.getsize(path) == len(content) and Path(path).read_bytes() == content
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
    except OSError:
        os.unlink(path)
        raise
    return True
