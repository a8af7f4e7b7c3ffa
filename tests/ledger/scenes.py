"""The drivers that the calls run on, and one program for each."""

import re
from pathlib import Path
from typing import NamedTuple

from support import PROGRAMS, library_of

from clinic.api.functions import CORE


class Scene(NamedTuple):
    title: str
    driver: str
    set_up: str
    environment: tuple[tuple[str, str], ...] = ()
    has_stand_in: bool = False  # `programs/lesser_devices.c` changes what the driver says


_FULL = "set_up(); set_up_objects(); set_up_programs();"
POCL = Scene("PoCL", "pocl", _FULL, (("POCL_DEVICES", "pthread pthread"),))
INTEL = Scene("Intel CPU", "intel-cpu", _FULL + "pipe_ = clCreatePipe(context, 0, 4, 4, NULL, &err);")
RUSTICL = Scene("Rusticl", "rusticl", "set_up(); svm = (char *)answer;")
OCLGRIND = Scene("Oclgrind", "oclgrind", "set_up();")
NO_DRIVER = Scene("no driver", "pocl", 'setenv("OCL_ICD_VENDORS", ".", 1); unsetenv("OCL_ICD_FILENAMES");')
LESSER = Scene("stand-in", "pocl", "set_up_lesser_devices();", (("POCL_DEVICES", "pthread pthread pthread"),), True)
REFUSING_INTEL = Scene("stand-in", "intel-cpu", _FULL, has_stand_in=True)


def _stand_in(bench):
    own = ("clGetPlatformInfo", "clGetDeviceInfo", "clGetProgramBuildInfo", "clGetExtensionFunctionAddress")
    lines = (
        f"REFUSING({each.name}, {each.by_name['errcode_ret'].position if 'errcode_ret' in each.by_name else 0})\n"
        for each in CORE
        if not each.name.startswith(own)
    )
    (bench.folder / "refusals.h").write_text("".join(lines))
    source = (PROGRAMS / "lesser_devices.c").read_text()
    return bench.compile(source, "-shared", "-fPIC", "-I.", name="lesser.c", libraries=())


def _loader(scene):
    """Only the loader that comes with Intel's driver has OpenCL 3.1."""
    if scene.driver != "intel-cpu":
        return ["-lOpenCL"]
    folder = Path(library_of("intel-cpu")).parent
    return [str(folder / "libOpenCL.so.1"), f"-Wl,--disable-new-dtags,-rpath,{folder}"]


def perform(bench, scene, statements, **options):
    """Gives the report, and the code and the findings of each statement."""
    bench = bench.on(scene.driver)
    bench.environment |= dict(scene.environment)
    if scene.driver == "intel-cpu":
        bench.environment["OCL_ICD_FILENAMES"] = library_of(scene.driver)
    head = ['#include "ledger.h"', "int main(void) {", scene.set_up]
    lines = [f'{{ err = 0; {each} printf("[%d]\\n", err); if (queue) clFinish(queue); }}' for each in statements]
    libraries = ["-Wl,--no-as-needed", *([_stand_in(bench)] if scene.has_stand_in else []), *_loader(scene)]
    source = "\n".join([*head, *lines, "return 0; }"])
    report = bench.run(
        bench.compile(source, "-ffunction-sections", "-Wl,--gc-sections", libraries=libraries), **options
    )
    codes = [int(code) for code in re.findall(r"^\[(-?\d+)\]$", bench.output, re.MULTILINE)]
    assert len(codes) == len(statements), (statements[len(codes)], bench.output[-500:])
    found = [[] for _ in statements]
    for finding in report.findings:
        place = finding.location
        if place and Path(place.file or "").name == "case.c" and place.line > len(head):
            found[place.line - len(head) - 1].append(finding)
    return report, list(zip(codes, found, strict=True))
