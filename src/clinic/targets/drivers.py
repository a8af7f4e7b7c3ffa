"""Finds the installed drivers as the ICD loaders do, without loading any."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError

# A driver's short name, by the names of its libraries.
_LIBRARIES = {
    "embedded": r"libpocl-[0-9a-f]{8}\.so",
    "pocl": r"libpocl",
    "rusticl": r"libRusticlOpenCL",
    "clover": r"libMesaOpenCL",
    "intel-cpu": r"libintelocl|libcpu_device|libtask_executor|libOclCpuBackEnd|libcommon_clang",
    "intel-gpu": r"libigdrcl|libigc\b|libigdfcl",
    "nvidia": r"libnvidia-(opencl|compiler|nvvm|ptxjitcompiler)",
    "amd": r"libamdocl|libamd_comgr",
    "oclgrind": r"liboclgrind",
}
# Oclgrind is too slow to be every program's driver, so Debian gives it no `.icd` file.
_OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


class Driver(NamedTuple):
    name: str
    library: str  # a path, or a name for the dynamic linker to find


class Target(NamedTuple):
    driver: Driver
    device: int | None  # None for all of them


def driver_of(library: str) -> str | None:
    """The short name of the driver that a library is part of, if it is a driver that we know."""
    return next((name for name, pattern in _LIBRARIES.items() if re.match(pattern, Path(library).name)), None)


def bundled_library(pattern: str) -> Path | None:
    """A library that came with PyOpenCL's wheel."""
    spec = importlib.util.find_spec("pyopencl")
    return next(Path(spec.origin).parent.glob(f".libs/{pattern}"), None) if spec and spec.origin else None


def embedded_driver() -> Driver | None:
    library = bundled_library("libpocl-*.so")
    return Driver("embedded", str(library)) if library else None


def _listed(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each library that the loaders would try, with the name of whatever listed it."""
    yield from ((Path(name).name, name) for name in environment.get("OCL_ICD_FILENAMES", "").split(":") if name)
    default = Path(environment.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")
    chosen = environment.get("OCL_ICD_VENDORS") or str(default)
    if os.path.isdir(chosen):
        files = sorted(Path(chosen).glob("*.icd"))
    elif chosen.endswith(".icd"):
        files = [default / chosen if (default / chosen).exists() else Path(chosen)]
    else:
        files = []
        if ".so" in Path(chosen).name:
            yield Path(chosen).name, chosen
    for file in files:
        try:
            yield file.stem, os.fsdecode(file.read_bytes()).strip().split("\n")[0].strip()
        except OSError:
            continue


def installed_drivers(environment: Mapping[str, str]) -> list[Driver]:
    """A library that is named by a path where there is none does not count."""
    found: dict[str, Driver] = {}
    for listing, library in _listed(environment):
        if library and ("/" not in library or os.path.exists(library)):
            name = driver_of(library) or listing.split(".")[0].removeprefix("lib")
            found.setdefault(name, Driver(name, library))
    return list(found.values())


def find_target(name: str, environment: Mapping[str, str]) -> Target:
    unlisted = [Driver("oclgrind", _OCLGRIND)] if os.path.exists(_OCLGRIND) else []
    drivers = {each.name: each for each in [*unlisted, *installed_drivers(environment), embedded_driver()] if each}
    wanted, colon, device = name.partition(":")
    if wanted not in drivers:
        raise ClinicError(f"there is no driver `{wanted}` here; there are: {', '.join(drivers) or 'none'}")
    if colon and not re.fullmatch(r"[0-9]{1,6}", device):
        raise ClinicError(f"`{device}` is not the number of a device; `{wanted}:1` would be the second")
    return Target(drivers[wanted], int(device) if colon else None)
