"""Finds the installed drivers as the ICD loaders do, without loading any."""

import codecs
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.targets.loaders import built_in_folder, default_loader, environment_loaders, programs_loader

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
# Debian gives Oclgrind no `.icd` file, since it is slow, and the one in Intel's wheel names a wrong path.
_UNLISTED = {"oclgrind": "/usr/lib/oclgrind/liboclgrind-rt-icd.so", "intel-cpu": f"{sys.prefix}/lib/libintelocl.so"}
_VENDORS = "/etc/OpenCL/vendors"
_LONGEST_PATH = 4096
FIRST = "-1"  # `pocl-1` is the first that is listed, whichever the program would find


class Driver(NamedTuple):
    name: str
    library: str  # a path, or a name for the dynamic linker to find


class Listing(NamedTuple):
    driver: Driver
    source: str  # the `.icd` file or the variable that names it; empty if nothing does
    flaw: str = ""  # of that file


class Target(NamedTuple):
    driver: Driver
    device: int | None  # None for all of them
    is_exact: bool = False  # its name tells it from other copies of the driver, as `pocl-2` does


def driver_of(library: str) -> str | None:
    """The short name of the driver that a library is part of, if it is a driver that we know."""
    return next((name for name, pattern in _LIBRARIES.items() if re.match(pattern, Path(library).name)), None)


def bundled_library(pattern: str) -> Path | None:
    """A library that came with PyOpenCL's wheel."""
    spec = importlib.util.find_spec("pyopencl")
    return next(Path(spec.origin).parent.glob(f".libs/{pattern}"), None) if spec and spec.origin else None


def has_loader() -> bool:
    return default_loader() is not None


def is_same_library(one: str, other: str) -> bool:
    return one == other or ("/" in one and "/" in other and os.path.realpath(one) == os.path.realpath(other))


def embedded_driver() -> Driver | None:
    library = bundled_library("libpocl-*.so")
    return Driver("embedded", str(library)) if library else None


def vendors_folder(environment: Mapping[str, str]) -> str:
    """Or the one file or library that `OCL_ICD_VENDORS` names."""
    return environment.get("OCL_ICD_VENDORS") or environment.get("OPENCL_VENDOR_PATH") or _VENDORS


def _listed(environment: Mapping[str, str], loader: Path | None) -> Iterator[Listing]:
    """Each library that this loader would try, or without one, that the usual loaders would."""

    def listing(library: str, source: str, flaw: str = "") -> Listing:
        own = Path(source if source.endswith(".icd") else library).name.split(".")[0].removeprefix("lib")
        return Listing(Driver(driver_of(library) or own, library), source, flaw)

    yield from (
        listing(name, "OCL_ICD_FILENAMES") for name in environment.get("OCL_ICD_FILENAMES", "").split(":") if name
    )
    default = Path(environment.get("OPENCL_VENDOR_PATH") or (loader and built_in_folder(loader)) or _VENDORS)
    chosen = environment.get("OCL_ICD_VENDORS") or str(default)
    if os.path.isdir(chosen):
        files = sorted(Path(chosen).glob("*.icd"))
    elif chosen.endswith(".icd"):
        files = [default / chosen if (default / chosen).exists() else Path(chosen)]
    else:
        files = []
        if ".so" in Path(chosen).name:
            yield listing(chosen, "OCL_ICD_VENDORS")
    for file in files:
        try:
            with file.open("rb") as stream:
                content = stream.read(_LONGEST_PATH)
        except OSError as error:
            yield listing("", str(file), f"cannot be read ({(error.strerror or '').lower()})")
            continue
        library = content.removeprefix(codecs.BOM_UTF8).strip().split(b"\n")[0].strip()
        if not library or b"\0" in library:
            yield listing("", str(file), "is not plain text" if library else "is empty")
        else:  # the loaders drop one final line feed, and take all else as the name
            is_tidy = content.removesuffix(b"\n") == library
            flaw = "has more in it than the name: a CR, a byte order mark, a space or a second line"
            yield listing(os.fsdecode(library), str(file), "" if is_tidy else flaw)


def _is_there(driver: Driver) -> bool:
    return bool(driver.library) and ("/" not in driver.library or os.path.exists(driver.library))


def installed_drivers(environment: Mapping[str, str], loader: Path | None = None) -> list[Driver]:
    """A library that is named by a path where there is none does not count."""
    found: dict[str, Driver] = {}
    for listing in _listed(environment, loader):
        if _is_there(listing.driver):
            found.setdefault(listing.driver.name, listing.driver)
    return list(found.values())


def all_listings(environment: Mapping[str, str]) -> list[Listing]:
    """Broken ones too, and those that Clinic finds although no loader does.

    An environment's drivers come before the system's. A second `pocl` is called `pocl-2`.
    """
    found: dict[str, Listing] = {}
    loaders = [*environment_loaders(environment), None]
    listed = dict.fromkeys(listing for loader in loaders for listing in _listed(environment, loader))
    for listing in sorted(listed, key=lambda listing: not _is_there(listing.driver)):
        name, library = listing.driver
        if not library or not any(is_same_library(each.driver.library, library) for each in found.values()):
            free = next(each for n in itertools.count(1) if (each := f"{name}-{n}" if n > 1 else name) not in found)
            found[free] = listing._replace(driver=Driver(free, library))
    for driver in (*(Driver(name, path) for name, path in _UNLISTED.items()), embedded_driver()):
        if driver and _is_there(driver):
            found.setdefault(driver.name, Listing(driver, ""))
    return list(found.values())


def target_among(name: str, listings: list[Listing], where: str) -> tuple[Listing, int | None]:
    """Also gives the device, if one is named."""
    drivers = {each.driver.name: each for each in listings}
    wanted, colon, device = name.partition(":")
    if wanted not in drivers and wanted.removesuffix(FIRST) in drivers:
        wanted = wanted.removesuffix(FIRST)
    if wanted not in drivers:
        raise ClinicError(f"there is no driver `{wanted}` {where}; there are: {', '.join(drivers) or 'none'}")
    if colon and not re.fullmatch(r"[0-9]{1,6}", device):
        raise ClinicError(f"`{device}` is not the number of a device; `{wanted}:1` would be the second")
    return drivers[wanted], int(device) if colon else None


def find_target(name: str, environment: Mapping[str, str], program: Path | None = None) -> Target:
    """A name without a number, such as `pocl`, means the one that `program` finds by itself, if it finds one."""
    wanted, listings = name.partition(":")[0], all_listings(environment)
    loader = programs_loader(program, environment) if program else None
    own = installed_drivers(environment, loader) if loader else []
    listings += [Listing(driver, "") for driver in own if driver.name == wanted]  # the last of a name counts
    listing, device = target_among(name, listings, "here")
    return Target(listing.driver, device, is_exact=wanted != driver_of(listing.driver.library))
