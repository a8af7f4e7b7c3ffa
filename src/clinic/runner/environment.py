"""The environment that puts the guard into a program, and a driver within its reach."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.guard import LIBRARY, SOCKET_VARIABLE
from clinic.targets.drivers import Driver, Target, bundled_library, embedded_driver, installed_drivers

_LONGEST_FOLDER = 60  # the path of a socket has at most 107 bytes
_SEPARATOR = re.compile(r"[ :;$]")  # to the dynamic linker
# On other drivers than these PyOpenCL keeps binaries, and from a program's second run on we would not see the source.
_CACHE_SOURCES = ("pocl", "embedded", "nvidia")


class Setting(NamedTuple):
    variables: dict[str, str]
    socket: Path
    drivers: list[Driver]
    is_fallback: bool  # the embedded PoCL stands in, since there is no driver


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """Only its owner can enter it, which is what keeps other users from the socket."""
    base = tempfile.gettempdir()
    is_usable = len(os.fsencode(base)) <= _LONGEST_FOLDER and not _SEPARATOR.search(base)
    with tempfile.TemporaryDirectory(prefix="clinic-", dir=base if is_usable else "/tmp") as folder:
        yield Path(folder)


def _link(folder: Path, name: str, target: Path) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / name).symlink_to(target)
    return folder / name


def _has_loader() -> bool:
    try:
        ctypes.CDLL("libOpenCL.so.1")  # a loader opens no driver until it is called
    except OSError:
        return False
    return True


def _joined(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def prepare(folder: Path, base: Mapping[str, str], target: Target | None) -> Setting:
    if not LIBRARY.exists():
        raise ClinicError("`clinic run` needs its guard library, which is built on Linux when Clinic is installed")
    guard = _link(folder, LIBRARY.name, LIBRARY) if _SEPARATOR.search(str(LIBRARY)) else LIBRARY
    variables = {
        **base,
        SOCKET_VARIABLE: str(folder / "socket"),
        "LD_PRELOAD": _joined(str(guard), base.get("LD_PRELOAD")),
        "ASAN_OPTIONS": _joined("verify_asan_link_order=0", base.get("ASAN_OPTIONS")),
    }
    drivers = installed_drivers(base)
    only = target.driver if target else None if drivers else embedded_driver()
    visible = [only] if only else drivers
    if any(driver.name not in _CACHE_SOURCES for driver in visible):
        variables.setdefault("PYOPENCL_NO_CACHE", "1")
    if only:
        (folder / "vendors").mkdir()
        (folder / "vendors" / "driver.icd").write_bytes(os.fsencode(only.library) + b"\n")
        variables["OCL_ICD_VENDORS"] = f"{folder}/vendors/"
        variables.pop("OCL_ICD_FILENAMES", None)
        if target and target.driver.name != "embedded" and "OCL_ICD_FILENAMES" in base:
            variables["OCL_ICD_FILENAMES"] = only.library
    if not _has_loader() and (loader := bundled_library("libOpenCL-*")):
        for name in ("libOpenCL.so.1", "libOpenCL.so"):
            _link(folder / "loader", name, loader)
        variables["LD_LIBRARY_PATH"] = _joined(base.get("LD_LIBRARY_PATH"), str(folder / "loader"))
    return Setting(variables, folder / "socket", visible, bool(only and not target))
