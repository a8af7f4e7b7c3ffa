"""Keeps the verified workarounds for wrong results, which `run --heal` applies.

A run cannot tell that a driver's results are wrong, so a lost entry would go unnoticed. The entries are therefore not
in the cache: each is a JSON file in a private folder of the user's state directory, and outlives an upgrade of Clinic.
"""

import json
import os
import shlex
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from clinic.cache.keys import digest
from clinic.cache.store import make_private_folders
from clinic.errors import ClinicError
from clinic.findings.files import reason, write_private
from clinic.recording.trust import state_folder
from clinic.targets.model import CompilerInfo

FORMAT = 1


class RememberedWorkaround(NamedTuple):
    """A workaround for one build on one driver. The sources have their includes inlined, and are read as Latin-1."""

    source_digest: str
    options: str
    platform: str
    platform_version: str
    driver_version: str
    device: str
    kernel: str  # that was wrong
    original: str
    changed: str
    changed_options: str
    description: str
    evidence: str
    fault: str  # the message of the finding
    recording: str  # its path
    date: str

    @property
    def driver(self) -> tuple[str, ...]:
        return self.platform, self.platform_version, self.driver_version, self.device


def driver_of(about: CompilerInfo) -> tuple[str, str, str, str]:
    """Returns what `RememberedWorkaround.driver` is for a target."""
    queries = ("CL_PLATFORM_NAME", "CL_PLATFORM_VERSION", "CL_DRIVER_VERSION", "CL_DEVICE_NAME")
    platform, version, driver_version, device = (str(about.properties.get(each, "")) for each in queries)
    return platform, version, driver_version, device


def source_digest(source: bytes, inlined: bytes, headers: Iterable[bytes]) -> str:
    """`headers` are all that the source may include, since one that a macro or an option names is not inlined.

    Their paths do not count, so a project may be moved.
    """
    return digest((source, inlined, sorted(set(headers))))


def _folder() -> Path | None:
    return (state := state_folder()) and state / "workarounds"


def _require_private(status: os.stat_result) -> None:
    """An entry is code that the user's program will run."""
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise ClinicError("another user could have written it")


def remember(entry: RememberedWorkaround) -> Path:
    """Replaces an earlier entry for the same build and driver. Raises `ClinicError`, with a clause."""
    if not (folder := _folder()):
        raise ClinicError("there is no home folder, and `XDG_STATE_HOME` is not set")
    path = folder / f"{digest((entry.source_digest, entry.driver))[:12]}-{digest(entry.options)[:8]}.json"
    try:
        make_private_folders(str(folder))
        _require_private(folder.stat())
        write_private(path, json.dumps({"format": FORMAT, **entry._asdict()}, indent=1).encode())
    except OSError as error:
        raise ClinicError(f"`{folder}` cannot be written: {reason(error)}") from error
    except ClinicError as error:
        raise ClinicError(f"`{folder}` is not private") from error
    return path


def removal_command(path: Path) -> str:
    """Returns the shell command that drops an entry, with those for the same source's other options."""
    return f"rm {shlex.quote(str(path.parent / path.stem.partition('-')[0]))}*.json"


def _read(path: Path) -> RememberedWorkaround:
    """Raises `ClinicError`, with a clause."""
    try:
        _require_private(path.parent.stat())
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            _require_private(os.fstat(stream.fileno()))
            fields = json.loads(stream.read() or b"")
        if fields["format"] != FORMAT:
            raise ClinicError(f"it has format {fields['format']}, and this version of Clinic reads only {FORMAT}")
        entry = RememberedWorkaround(*(fields[name] for name in RememberedWorkaround._fields))
        "".join(entry)  # raises `TypeError` unless all are strings
        (entry.original + entry.changed).encode("latin-1")
    except OSError as error:
        raise ClinicError(f"it cannot be read: {reason(error)}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise ClinicError("it is damaged") from error
    return entry


def all_remembered() -> tuple[dict[Path, RememberedWorkaround], dict[Path, str]]:
    """Returns the entries, and a clause for each file that cannot be used."""
    entries, problems, folder = {}, {}, _folder()
    try:
        paths = sorted(each for each in folder.iterdir() if each.suffix == ".json") if folder else []
    except (FileNotFoundError, NotADirectoryError):
        paths = []
    except OSError as error:
        return {}, {Path(error.filename): f"it cannot be read: {reason(error)}"}
    for path in paths:
        try:
            entries[path] = _read(path)
        except ClinicError as error:
            problems[path] = str(error)
    return entries, problems
