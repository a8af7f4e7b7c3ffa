"""Finds the real drivers, and builds and runs small programs on them."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import clinic
from clinic.host.linux.watchpoints import Watchpoint
from clinic.targets.linux.discovery import installed_drivers

ROOT = Path(__file__).parent.parent
PROGRAMS = Path(__file__).parent / "programs"
CRASHES = {case["name"]: case for case in json.loads((PROGRAMS / "crashes/cases.json").read_text())}
CLINIC = [sys.executable, "-m", "clinic"]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
POCL_7 = _CACHE / "clinic-drivers/pocl7"  # a conda environment
DRIVERS = {
    "pocl": None,
    "rusticl": None,
    "intel-cpu": _CACHE / "clinic-drivers/intel/lib/libintelocl.so",
    "oclgrind": Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so"),
}


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing; run scripts/install-drivers")
    return found


def library_of(driver):
    """The target of `pocl7` is called `pocl` too."""
    if path := (DRIVERS | {"pocl7": POCL_7 / "lib/libpocl.so"}).get(driver):
        return str(require(path.exists() and path, driver))
    listed = installed_drivers({"OCL_ICD_FILENAMES": os.environ.get("OCL_ICD_FILENAMES", "")})
    return require({each.name: each.library for each in listed}.get(driver), driver)


def environment_for(driver):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OCL_ICD", "PYOPENCL"))}
    # The Khronos loader, which CUDA ships, takes a library only from OCL_ICD_FILENAMES.
    names = ["OCL_ICD_VENDORS", *(["OCL_ICD_FILENAMES"] if "OCL_ICD_FILENAMES" in os.environ else [])]
    return inherited | dict.fromkeys(names, library_of(driver)) | {"RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}


def with_drivers(folder, *drivers):
    """An environment in which these drivers are listed."""
    vendors = folder / "vendors"
    vendors.mkdir(exist_ok=True)
    for name in drivers:
        (vendors / f"{name}.icd").write_text(library_of(name) + "\n")
    environment = environment_for("pocl") | {"OCL_ICD_VENDORS": str(vendors)}
    return {name: value for name, value in environment.items() if name != "OCL_ICD_FILENAMES"}


def environment_of_target(target):
    name = target.partition(":")[0]
    if name not in DRIVERS:
        command = "ocloc" if name == "ocloc" else target.partition("@")[2] or "clang-15"
        require(shutil.which(command), command)
    return environment_for(name if name in DRIVERS else "pocl")


def with_clinic(environment):
    """So that other programs find `clinic`."""
    return environment | {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}"}


@contextlib.contextmanager
def chromium(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium"), "Chromium")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["headless", "no-first-run", f"user-data-dir={profile}", *(f"disable-{each}" for each in quiet)]
    for flag in flags + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(require(shutil.which("chromedriver"), "ChromeDriver"))
    with webdriver.Chrome(options, service) as browser:
        yield browser


def processes_using(folder):
    """Those whose command line or environment names it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in (process / "environ").read_bytes() + (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def has_watchpoints():
    """Some virtual machines let a watchpoint be set, and never trigger it."""
    byte = ctypes.c_ubyte()
    try:
        watchpoint = Watchpoint(os.getpid(), threading.get_native_id(), ctypes.addressof(byte))
    except OSError:
        return False
    with contextlib.closing(watchpoint):
        byte.value = 1
        return bool(watchpoint.hit)


def eventually(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    return pytest.fail("it never came true")


def alarms(report):
    return [finding for finding in report.findings if finding.severity != "note"]


def rules(report):
    return [finding.rule for finding in alarms(report)]


def notes(report):
    return [finding.rule for finding in report.findings if finding.severity == "note"]


def only(report):
    assert len(alarms(report)) == 1, clinic.render(report)
    return alarms(report)[0]


def assert_clean(report):
    assert (report.verdict, alarms(report)) == ("clean", []), clinic.render(report)


def detail(finding, title):
    return next(each.text for each in finding.details if each.title == title)


def text_at(location):
    """The line that a location points to."""
    return Path(location.file).read_text(errors="replace").splitlines()[location.line - 1].strip()


class Bench:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment
        self.output = ""

    def on(self, driver):
        return Bench(self.folder, environment_for(driver))

    def compile(self, source, *flags, name="case.c", libraries=("-lOpenCL",)):
        file = self.folder / name
        file.write_bytes(source if isinstance(source, bytes) else source.encode())
        compiler = "c++" if name.endswith(".cpp") else "cc"
        command = [compiler, "-g", "-w", f"-I{PROGRAMS}", *flags, name, "-o", file.stem, *libraries, "-pthread"]
        subprocess.run(command, check=True, cwd=self.folder)
        return str(self.folder / file.stem)

    def program(self, body, *flags, before=""):
        """`body` runs after the set-up of `programs/prelude.h`."""
        parts = [textwrap.dedent(part) for part in (before, body)]
        source = '#include "prelude.h"\n{}\nint main(int argc, char **argv) {{\nset_up();\n{}\nreturn finish();\n}}\n'
        return self.compile(source.format(*parts), *flags)

    def run(self, *command, **options):
        log = self.folder / "output.txt"
        options = {"env": self.environment, "stdin": subprocess.DEVNULL} | options
        with log.open("wb") as output:
            report = clinic.run(command, stdout=output, stderr=output, **options)
        self.output = log.read_text(errors="replace")
        assert "internal-error" not in notes(report), clinic.render(report)
        return report

    def c(self, body, *flags, before="", **options):
        return self.run(self.program(body, *flags, before=before), **options)

    def python(self, body, **options):
        set_up = "import numpy as np, pyopencl as cl\ncontext = cl.create_some_context(False)\n"
        (self.folder / "case.py").write_text(f"{set_up}queue = cl.CommandQueue(context)\n{textwrap.dedent(body)}")
        return self.run(sys.executable, "case.py", **options)

    def shell(self, *command, **options):
        """Runs a command as a user would, without Clinic unless the command is Clinic."""
        options = {"env": self.environment, "capture_output": True, "text": True, "timeout": 200} | options
        return subprocess.run(command, check=False, **options)
