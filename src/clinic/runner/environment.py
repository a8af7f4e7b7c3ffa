"""The environment that puts the guard into a program, and a driver within its reach."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.findings.model import Finding
from clinic.guard import LIBRARY, SOCKET_VARIABLE, TRACE_VARIABLE
from clinic.targets.drivers import (
    Driver,
    Target,
    all_listings,
    bundled_library,
    driver_of,
    embedded_driver,
    has_loader,
    installed_drivers,
)
from clinic.targets.loaders import interpreters_loader
from clinic.workers.keeper import Keeper

# On other drivers than these PyOpenCL keeps binaries, and from a program's second run on we would not see the source.
_CACHE_SOURCES = ("pocl", "embedded", "nvidia")
# `guard/c/fallback.c` and `guard/c/embedded_cpu.c` read these.
_FALLBACK_DRIVER, _FALLBACK_LOADER, _LOG = "CLINIC_FALLBACK_DRIVER", "CLINIC_FALLBACK_LOADER", "CLINIC_DRIVER_LOG"
# In the run's temporary folder.
SOCKET, DRIVER_LOG, LENT_LOADER = "socket", "driver-log", "loader"


class Setting(NamedTuple):
    variables: dict[str, str]
    drivers: list[Driver]  # that the program may load
    notes: list[Finding]  # on the driver and the loader that it did use
    unchecked: Finding | None = None  # says why, should no call be seen


def _joined(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def _with_only(driver: Driver, base: Mapping[str, str], folder: Path) -> dict[str, str]:
    folder.mkdir()
    (folder / "driver.icd").write_bytes(os.fsencode(driver.library) + b"\n")
    variables = {**base, "OCL_ICD_VENDORS": f"{folder}/"}
    if variables.pop("OCL_ICD_FILENAMES", None) is not None and driver.name != "embedded":
        variables["OCL_ICD_FILENAMES"] = driver.library
    return variables


def _lend_loader(variables: dict[str, str], folder: Path) -> None:
    """The guard goes back to the program's own loader, if it turns out to have one."""
    if loader := bundled_library("libOpenCL-*"):
        folder.mkdir()
        for name in ("libOpenCL.so.1", "libOpenCL.so"):
            (folder / name).symlink_to(loader)
        variables["LD_LIBRARY_PATH"] = _joined(variables.get("LD_LIBRARY_PATH"), str(folder))
        variables[_FALLBACK_LOADER] = str(folder)


def _reachable_drivers(base: Mapping[str, str], program: Path | None) -> list[Driver]:
    listed = [listing.driver for listing in all_listings(base) if listing.source and listing.driver.library]
    return [*listed, *installed_drivers(base, program and interpreters_loader(program))]


def without_guard(base: Mapping[str, str], target: Target | None) -> dict[str, str]:
    """Needs no file. ocl-icd takes a library's name from the first variable, and Khronos's loader from the second."""
    variables = {SOCKET_VARIABLE: "", **base}  # or pytest's plugin would start another run, and so on without end
    if target:
        variables["OCL_ICD_VENDORS"] = variables["OCL_ICD_FILENAMES"] = target.driver.library
    return variables


def prepare(
    keeper: Keeper, base: Mapping[str, str], program: Path | None, target: Target | None, traced: int
) -> Setting:
    folder = keeper.folder
    variables = _with_only(target.driver, base, folder / "vendors") if target else dict(base)
    variables |= {
        SOCKET_VARIABLE: str(folder / SOCKET),
        _LOG: str(folder / DRIVER_LOG),
        "LD_PRELOAD": _joined(str(keeper.preloadable(LIBRARY)), base.get("LD_PRELOAD")),
        "ASAN_OPTIONS": _joined("verify_asan_link_order=0", base.get("ASAN_OPTIONS")),
    }
    for of_outer_run in (TRACE_VARIABLE, _FALLBACK_DRIVER):
        variables.pop(of_outer_run, None)
    if traced:
        variables[TRACE_VARIABLE] = str(traced)
    drivers = [target.driver] if target else _reachable_drivers(base, program)
    if any(driver_of(driver.library) not in _CACHE_SOURCES for driver in drivers):
        variables.setdefault("PYOPENCL_NO_CACHE", "1")
    # A driver that is installed and does not load is a fault to report, which falling back would hide.
    if not target and not installed_drivers(base) and (embedded := embedded_driver()):
        variables[_FALLBACK_DRIVER] = embedded.library
        drivers.append(embedded)
    if not has_loader():
        _lend_loader(variables, folder / LENT_LOADER)
    return Setting(variables, drivers, [])
