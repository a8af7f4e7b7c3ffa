"""Reads and writes a bundle's folder. It may be someone else's, so no symbolic link in it is followed."""

import contextlib
import getpass
import itertools
import json
import os
import re
import stat
from pathlib import Path
from typing import Any, NamedTuple

from clinic.errors import ClinicError
from clinic.findings.files import reason, write_private
from clinic.findings.redaction import redacted_log
from clinic.kernel.source.edits import decoded, encoded
from clinic.kernel.source.sources import LARGEST
from clinic.triager.reduce.pool import Candidate

CRASH_FORMAT = 2
FORMAT = 3  # adds miscompiles
_OPTIONS = "options.json"  # private, unlike `case.json`, in which format 1 has them
_LARGEST_GROUP_SIDE = 1 << 16  # far beyond any device's
_COMMON_USERS = ("root", "user", "admin", "test", "build", "kernel", "runner")  # these words give nobody away
# Nor do the words of OpenCL C that could be a name, and replacing one would break the kernel.
_WORDS_OF_OPENCL = re.compile(
    r"a?(sin|cos|tan)h?|abs|all|any|barrier|ceil|clamp|cross|dot|erf|exp|floor|fma|length|log|mad|max|min|mix|nan|pow"
    r"|rint|rotate|round|select|shuffle|sign|sqrt|step|bool|case|const|constant|default|double|float|for|global|half"
    r"|local|private|static|struct|union|void|u?(char|short|int|long)"
)


def anonymous(text: str) -> str:
    """Returns the text without the home folder and the user's name."""
    with contextlib.suppress(RuntimeError):
        if len(home := str(Path.home())) > 1:
            text = re.sub(rf"{re.escape(home)}\b", "~", text)
    text = re.sub(r"/(?:home|Users)/[^/\s]+", "~", text)
    with contextlib.suppress(OSError, KeyError):
        if (
            (user := getpass.getuser()) not in _COMMON_USERS
            and len(user) > 2
            and not _WORDS_OF_OPENCL.fullmatch(user.lower())
        ):
            text = re.sub(rf"(?i)\b{re.escape(user)}\b", "user", text)
    return text


class LaunchKey(NamedTuple):
    """Tells the launch of a miscompile from the other launches of its source."""

    kernel: str
    number: int  # in its recording
    digest: str  # of its range, arguments and data


class StoredCase(NamedTuple):
    """What is read from a bundle to go on with its case."""

    original: Candidate
    reduced: Candidate | None
    target: str | None  # None if it was a command
    group: tuple[int, ...] | None
    compiler: str
    launch: LaunchKey | None = None  # None unless it is a miscompile


def _launch_in(case: object) -> LaunchKey | None:
    match case:
        case {"kind": "miscompile", "kernel": str(kernel), "launch": int(number), "launch_digest": str(digest)}:
            return LaunchKey(kernel, number, digest)
    return None


class Bundle:
    """A bundle's folder, which need not exist yet. `docs/triage.md` lists its files."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._case: dict[str, Any] = {"format": CRASH_FORMAT}
        self._options: dict[str, str] = {}

    def _read(self, name: str) -> bytes | None:
        try:
            with os.fdopen(os.open(self.folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                is_plain = stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
                content = stream.read(LARGEST + 1) if is_plain else None
        except FileNotFoundError:
            return None
        except OSError:
            content = None
        if content is None or len(content) > LARGEST:
            raise ClinicError(
                f"`{self.folder / name}` is not a plain file of at most {LARGEST >> 20} MiB that can be read"
            )
        return content

    def _parsed(self, name: str) -> Any:
        try:
            return json.loads(self._read(name) or b"null")
        except (ValueError, RecursionError) as error:
            raise ClinicError(f"`{self.folder / name}` is no JSON: {error}") from error

    def stored(self) -> StoredCase:
        """Reads the bundle. Raises `ClinicError` if the folder is no bundle, or a damaged one."""
        described, original, reduced = map(self._read, ("case.json", "original.cl", "reduced.cl"))
        if described is None or original is None:
            raise ClinicError(f"`{self.folder}` is no bundle: it needs `case.json` and `original.cl`")
        case = self._parsed("case.json")
        if isinstance(case, dict) and case.get("format") in (CRASH_FORMAT, FORMAT):
            if not isinstance(private := self._parsed(_OPTIONS), dict):
                raise ClinicError(f"`{self.folder}` is not a whole bundle: it needs `{_OPTIONS}`")
            case |= private
        match case:
            case {"format": int(version)} if version > FORMAT:
                raise ClinicError(f"the bundle has format {version}, and this Clinic reads up to {FORMAT}; update it")
            case {
                "format": 1 | 2 | 3,
                "options": str(options),
                "reduced_options": str(reduced_options),
                "target": str() | None as target,
                "local_size": list(group),
                "compiler": str(compiler),
            } if (
                len(group) <= 3
                and all(isinstance(n, int) and 0 < n <= _LARGEST_GROUP_SIDE for n in group)
                and ((launch := _launch_in(case)) or case["format"] != FORMAT)
                and "\0" not in f"{options}{reduced_options}{target}"
            ):
                smaller = Candidate(decoded(reduced), reduced_options) if reduced else None
                return StoredCase(
                    Candidate(decoded(original), options), smaller, target, tuple(group) or None, compiler, launch
                )
        raise ClinicError(f"`{self.folder / 'case.json'}` lacks a member, or has one of the wrong type")

    def is_free_for(self, original: Candidate, compiler: str, launch: LaunchKey | None = None) -> bool:
        """Returns whether writing here loses nothing: the folder is empty, or holds this case on this compiler."""
        if not os.path.lexists(self.folder) or (self.folder.is_dir() and not os.listdir(self.folder)):
            return True
        try:
            stored = self.stored()
        except ClinicError:
            return False
        return (stored.original, stored.compiler, stored.launch) == (shareable(original), anonymous(compiler), launch)

    def write(self, name: str, content: bytes) -> None:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            write_private(self.folder / name, content)
        except OSError as error:
            raise ClinicError(f"cannot write in `{self.folder}`: {reason(error)}") from error

    def remove(self, *names: str) -> None:
        """Removes those of these files that an earlier run has left."""
        try:
            for name in names:
                (self.folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise ClinicError(f"cannot write in `{self.folder}`: {reason(error)}") from error

    def describe(self, **members: object) -> None:
        """Adds members to `case.json`."""
        self._case |= members
        self.write("case.json", anonymous(json.dumps(self._case, indent=2) + "\n").encode())

    def keep_options(self, **members: str) -> None:
        """Adds members to `options.json`."""
        if self._options | members != self._options:
            self._options |= members
            self.write(_OPTIONS, (json.dumps(self._options, indent=2) + "\n").encode())

    def begin(self, original: Candidate, compiler: str, launch: LaunchKey | None = None, **members: object) -> None:
        options = shareable(original).options
        self.write("original.cl", encoded(original.text))
        if launch:
            self._options["launch_digest"] = launch.digest
            self._case |= {"format": FORMAT, "kind": "miscompile", "kernel": launch.kernel, "launch": launch.number}
        self.keep_options(compiler=anonymous(compiler), options=options, reduced_options=options)
        self.describe(compiler=redacted_log(compiler), **members)

    def keep(self, reduced: Candidate) -> None:
        """Writes `reduced.cl`. This is done after each step, so that nothing is lost if Clinic is killed."""
        self.write("reduced.cl", encoded(reduced.text))
        self.keep_options(reduced_options=shareable(reduced).options)


def shareable(program: Candidate) -> Candidate:
    """Returns the program without `-I` options, which name private folders. Its includes are inlined already."""
    return program._replace(options=anonymous(program.without_options("-I").options))


def bundle_for(
    wanted: str | os.PathLike[str] | None,
    default: str,
    original: Candidate,
    compiler: str,
    launch: LaunchKey | None = None,
) -> Bundle:
    """Returns the bundle to write. Without `wanted`, it is the first free one that is named after `default`."""
    if wanted is None:
        stem = default.removesuffix(".bundle")
        bundles = (Bundle(f"{stem}-{n}.bundle" if n > 1 else f"{stem}.bundle") for n in itertools.count(1))
        return next(each for each in bundles if each.is_free_for(original, compiler, launch))
    if not Bundle(wanted).is_free_for(original, compiler, launch):
        raise ClinicError(f"`{wanted}` holds something else than this case; remove it, or name another folder")
    return Bundle(wanted)
