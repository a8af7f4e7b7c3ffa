"""Makes the environment variables that load the guard into a program, and that let it find a driver."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.findings.model import Finding
from clinic.guard import AS_GPU_VARIABLE, LIBRARY, PROFILE_VARIABLE, RECORD_VARIABLE, SOCKET_VARIABLE, TRACE_VARIABLE
from clinic.targets.driver_listing import Driver, Target
from clinic.targets.linux.discovery import all_listings, bundled_library, embedded_driver, has_loader, installed_drivers
from clinic.targets.linux.loaders import interpreters_loader
from clinic.workers.linux.reaper import Reaper

# `guard/c/linux/fallback.c` and `guard/c/linux/embedded_cpu.c` read these.
_FALLBACK_DRIVER, _FALLBACK_LOADER, _LOG = "CLINIC_FALLBACK_DRIVER", "CLINIC_FALLBACK_LOADER", "CLINIC_DRIVER_LOG"
# The names of files in the run's temporary folder.
SOCKET, DRIVER_LOG, FALLBACK_LOADER_FOLDER = "socket", "driver-log", "loader"


class ChildEnvironment(NamedTuple):
    """The environment in which the program is started."""

    variables: dict[str, str]
    drivers: list[Driver]  # that the program may load
    notes: list[Finding]  # on the driver and the loader that it did use
    unchecked: Finding | None = None  # the note that is reported if no call is seen
    folder: Path | None = None  # the run's temporary folder, if the program has the guard


def _joined(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def _with_only_driver(driver: Driver, base: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Gives an environment in which the loader finds only this driver."""
    folder.mkdir()
    (folder / "driver.icd").write_bytes(os.fsencode(driver.library) + b"\n")
    variables = {**base, "OCL_ICD_VENDORS": f"{folder}/"}
    if variables.pop("OCL_ICD_FILENAMES", None) is not None and driver.name != "embedded":
        variables["OCL_ICD_FILENAMES"] = driver.library
    return variables


def _add_fallback_loader(variables: dict[str, str], folder: Path) -> None:
    """Puts PyOpenCL's loader on the library path. The guard still prefers a loader that the program brings."""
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
    """Gives the environment for a program that runs unchecked. This needs no temporary folder."""
    # The empty socket variable keeps pytest's plugin from starting another run, and so on without end.
    variables = {SOCKET_VARIABLE: "", **base}
    if target:  # ocl-icd takes a library's name from the first variable, and Khronos's loader from the second
        variables["OCL_ICD_VENDORS"] = variables["OCL_ICD_FILENAMES"] = target.driver.library
    return variables


def prepare_environment(
    reaper: Reaper, base: Mapping[str, str], program: Path | None, target: Target | None, trace_limit: int
) -> ChildEnvironment:
    """Gives the environment for a supervised program. `base` is the user's, and `trace_limit` is 0 for no trace."""
    folder = reaper.folder
    variables = _with_only_driver(target.driver, base, folder / "vendors") if target else dict(base)
    variables |= {
        SOCKET_VARIABLE: str(folder / SOCKET),
        _LOG: str(folder / DRIVER_LOG),
        "LD_PRELOAD": _joined(str(reaper.preloadable(LIBRARY)), base.get("LD_PRELOAD")),
        "ASAN_OPTIONS": _joined("verify_asan_link_order=0", base.get("ASAN_OPTIONS")),
    }
    for of_outer_run in (TRACE_VARIABLE, PROFILE_VARIABLE, RECORD_VARIABLE, AS_GPU_VARIABLE, _FALLBACK_DRIVER):
        variables.pop(of_outer_run, None)
    if trace_limit:
        variables[TRACE_VARIABLE] = str(trace_limit)
    drivers = [target.driver] if target else _reachable_drivers(base, program)
    # A driver that is installed and does not load is a fault to report, which falling back would hide.
    if not target and not installed_drivers(base) and (embedded := embedded_driver()):
        variables[_FALLBACK_DRIVER] = embedded.library
        drivers.append(embedded)
    if not has_loader():
        _add_fallback_loader(variables, folder / FALLBACK_LOADER_FOLDER)
    return ChildEnvironment(variables, drivers, [], folder=folder)
