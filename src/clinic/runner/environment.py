"""The environment that puts the guard into a program, and a driver within its reach."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.guard import LIBRARY, SOCKET_VARIABLE, TRACE_VARIABLE
from clinic.targets.drivers import Driver, Target, bundled_library, embedded_driver, has_loader, installed_drivers
from clinic.workers.keeper import Keeper

# On other drivers than these PyOpenCL keeps binaries, and from a program's second run on we would not see the source.
_CACHE_SOURCES = ("pocl", "embedded", "nvidia")


class Setting(NamedTuple):
    variables: dict[str, str]
    socket: Path
    drivers: list[Driver]
    is_fallback: bool  # the embedded PoCL stands in, since there is no driver


def _link(folder: Path, name: str, target: Path) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / name).symlink_to(target)
    return folder / name


def _joined(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def prepare(keeper: Keeper, base: Mapping[str, str], target: Target | None, traced: int = 0) -> Setting:
    if not LIBRARY.exists():
        raise ClinicError("`clinic run` needs its guard library, which is built on Linux when Clinic is installed")
    folder, guard = keeper.folder, keeper.preloadable(LIBRARY)
    variables = {
        **base,
        SOCKET_VARIABLE: str(folder / "socket"),
        "LD_PRELOAD": _joined(str(guard), base.get("LD_PRELOAD")),
        "ASAN_OPTIONS": _joined("verify_asan_link_order=0", base.get("ASAN_OPTIONS")),
    }
    variables.pop(TRACE_VARIABLE, None)
    if traced:
        variables[TRACE_VARIABLE] = str(traced)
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
    if not has_loader() and (loader := bundled_library("libOpenCL-*")):
        for name in ("libOpenCL.so.1", "libOpenCL.so"):
            _link(folder / "loader", name, loader)
        variables["LD_LIBRARY_PATH"] = _joined(base.get("LD_LIBRARY_PATH"), str(folder / "loader"))
    return Setting(variables, folder / "socket", visible, bool(only and not target))
