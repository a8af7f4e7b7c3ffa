"""Lays out a launch's sources, headers and options as a project that `clinic check` takes as it is.

Clinic names the sources and the settings. A header needs its recorded path to be found, so it lies at that path below
a folder of its source, which no `..` and no link can lead out of. That folder is hidden, so that `check` reads a
header only where it is included; `exclude` would also hide the warnings in it.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from clinic.errors import ClinicError
from clinic.findings.files import reason
from clinic.findings.outputs import PathLike, write_new
from clinic.findings.text import printable
from clinic.inspector.argument_types import forced_paths, include_folders
from clinic.kernel.source.options import (
    LANGUAGES,
    include_directives,
    is_harmless,
    joined,
    language,
    without_forced_includes,
    words_of,
)
from clinic.recording.conversion import rooted_path
from clinic.recording.model import RecordedLaunch, RecordedSource

_ABSOLUTE_INCLUDE = re.compile(rb'(#[ \t]*include[ \t]*["<])(/[^">\r\n]+)')
_ABSOLUTE_DEFINITION = re.compile(r'(-D\w+=["<]?)(/[^">]+)([">]?)')
_OPTIONAL_TYPES = ("cl_khr_fp64", "cl_khr_fp16")


def _toml(text: str) -> str:
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False).replace("\x7f", "\\u007f")


class _Source:
    """One source, with its absolute paths to recorded headers made relative to the folder of the copies."""

    def __init__(self, source: RecordedSource, suffix: str, family: str) -> None:
        self._source, self._family, self._suffix = source, family, suffix
        self._headers = {rooted_path(path): text for path, text in source.header_files}
        self._has_absolute_paths = False

    def _relative(self, path: str) -> str:
        if not any(PurePosixPath(each).is_relative_to(rooted_path(path)) for each in self._headers):
            return path
        self._has_absolute_paths = True
        return path.lstrip("/")

    def _redirected(self, text: bytes) -> bytes:
        return _ABSOLUTE_INCLUDE.sub(lambda found: found[1] + os.fsencode(self._relative(os.fsdecode(found[2]))), text)

    def files(self) -> Iterator[tuple[str, bytes]]:
        source, suffix = self._source, self._suffix
        forced = os.fsencode(include_directives(forced_paths(source, self._family)))
        yield f"source{suffix}.cl", self._redirected(forced + source.text)
        yield f"options{suffix}.txt", os.fsencode(source.options) + b"\n"
        yield from ((f".headers{suffix}{path}", self._redirected(text)) for path, text in self._headers.items())
        if self._headers:  # `..` leads only out of a folder that exists
            yield from ((f".headers{suffix}{folder}/", b"") for folder in include_folders(source, self._family))
        for name, text in source.input_headers:
            yield f".input-headers{suffix}{rooted_path(name)}", self._redirected(text)

    def settings(self) -> Iterator[str]:
        """Call it after `files`."""
        source, suffix = self._source, self._suffix
        words = [word for word in words_of(without_forced_includes(source.options)) if not word.startswith("-I")]
        for at, word in enumerate(words):
            if found := _ABSOLUTE_DEFINITION.fullmatch(word):
                words[at] = found[1] + self._relative(found[2]) + found[3]
        folders = [f".input-headers{suffix}"] if source.input_headers else []
        if self._headers:
            folders += (f".headers{suffix}{folder}" for folder in include_folders(source, self._family))
        if self._has_absolute_paths:
            folders.append(f".headers{suffix}")
        words += (f"-I{folder}" for folder in folders)
        kept = [word for word in words if is_harmless(word, may_read=True) and language(word) in LANGUAGES]
        yield from ("", "[[paths]]", f'match = "/source{suffix}.cl"', f"options = {_toml(joined(kept))}")
        if dropped := [word for word in words if word not in kept]:
            yield f"# Left out, since this file cannot hold them: {printable(joined(dropped))}"


def source_files(launch: RecordedLaunch) -> dict[str, bytes]:
    """Returns the content of each file, by its path, which ends in `/` for a folder. Raises `ClinicError`."""
    program, files = launch.program, dict[str, bytes]()
    settings = [f"# The build of launch {launch.number}, for `clinic check`."]
    if isinstance(extensions := launch.device.properties.get("CL_DEVICE_EXTENSIONS"), list):
        settings.append(f"without = {json.dumps([name for name in _OPTIONAL_TYPES if name not in extensions])}")
    if len(program.sources) > 1:
        settings.append('ignore = ["undefined-symbol"]  # the sources were linked with each other')
    for number, recorded in enumerate(program.sources, 1):
        source = _Source(recorded, f"-{number}" if len(program.sources) > 1 else "", launch.device.family)
        files.update(source.files())
        settings += source.settings()
    if program.link_options is not None:
        files["link-options.txt"] = os.fsencode(program.link_options) + b"\n"
    return files | {"clinic.toml": "\n".join([*settings, ""]).encode()}


def check_folder(folder: PathLike) -> None:
    """Raises `ClinicError` unless the folder is new or empty, so that nothing is overwritten and no link followed."""
    try:
        if os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
            raise ClinicError(f"`{folder}` exists and is no empty folder, so `--sources` will not write there")
    except OSError as error:
        raise ClinicError(f"cannot use the folder `{folder}`: {reason(error)}") from error


def write_folder(folder: PathLike, files: dict[str, bytes]) -> None:
    """Call `check_folder` first."""
    try:
        for name, content in files.items():
            for parent in reversed(PurePosixPath(name).parents):
                Path(folder, parent).mkdir(0o700, exist_ok=True)
            if name.endswith("/"):
                Path(folder, name).mkdir(0o700, exist_ok=True)
            elif not write_new(Path(folder, name), content):
                raise ClinicError(f"cannot write the sources into `{folder}`: it already has `{printable(name)}`")
    except OSError as error:
        raise ClinicError(f"cannot write the sources into `{folder}`: {reason(error)}") from error
