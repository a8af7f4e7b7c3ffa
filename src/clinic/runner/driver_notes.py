"""Tells the user where a program ran on another driver or loader than it would have without Clinic."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from clinic.findings.model import Finding
from clinic.findings.rules import Rule, register
from clinic.runner.verdict import EMBEDDED, note
from clinic.targets.drivers import Target, all_listings, installed_drivers, is_same_library

EMBEDDED_CPU = register(
    Rule(
        "embedded-cpu",
        "note",
        "unknown",
        """The embedded PoCL misjudges this CPU, so Clinic named the CPU that it compiles for.

        Its LLVM 14 does not know newer CPUs, such as AMD's Zen 4 and Zen 5. Without Clinic it builds nothing on them,
        or miscompiles built-in functions on wide vectors. The change is made in memory, and to no file.
        """,
    )
)
EMBEDDED_LOADER = register(
    Rule(
        "embedded-loader",
        "note",
        "unknown",
        """The program has no `libOpenCL.so.1`, so it reached its driver through the loader that comes with Clinic.""",
    )
)
OTHER_DRIVER = register(
    Rule(
        "other-driver",
        "note",
        "unknown",
        """`--target` named a driver that is installed twice, and the program ran on another copy than its own.

        Clinic keeps a program on its own copy where it can tell beforehand which loader the program has.
        """,
    )
)

_BETTER_DRIVER = "install your GPU's driver, or a current PoCL"


def _events(log: bytes) -> dict[str, list[str]]:
    """The guard writes each event's name and its subject, and ends both with a NUL."""
    texts = os.fsdecode(log).split("\0")
    events = defaultdict(list)
    for event, subject in dict.fromkeys(zip(texts[::2], texts[1::2], strict=False)):
        events[event].append(subject)
    return events


def _cpu_notes(events: dict[str, list[str]]) -> Iterator[Finding]:
    def taken_for(name: str) -> str:
        return "does not know this CPU" if name == "generic" else f"takes this CPU for `{name}`, which does not fit it"

    for detected, chosen in zip(events["cpu-detected"], events["cpu-chosen"], strict=False):
        message = f"the embedded PoCL {taken_for(detected)}, so Clinic had it compile for `{chosen}`"
        yield note(EMBEDDED_CPU, message, f"to run the program without Clinic, {_BETTER_DRIVER}")
    for detected in events["cpu-unchanged"]:
        message = f"the embedded PoCL {taken_for(detected)}, and the system did not let Clinic correct that"
        yield note(EMBEDDED_CPU, message, f"kernels may fail to build or to run on it; {_BETTER_DRIVER}")


def _other_driver(loaders: list[str], target: Target, environment: Mapping[str, str]) -> Iterator[Finding]:
    name, library = target.driver
    for loader in loaders:
        own = next((each for each in installed_drivers(environment, Path(loader)) if each.name == name), None)
        if own and not is_same_library(own.library, library):
            message = f"`--target {name}` ran the program on `{library}`, but by itself it finds `{own.library}`"
            names = [each.driver.name for each in all_listings(environment) if each.driver.library == own.library]
            help = f"pass `--target {names[0]}`" if names else "leave out `--target`"
            yield note(OTHER_DRIVER, message, f"to stay on that, {help}")
            return


def driver_notes(log: bytes, lent_loader: Path, target: Target | None, environment: Mapping[str, str]) -> list[Finding]:
    """`lent_loader` is the folder of Clinic's loader, and `environment` is the user's."""
    events, notes = _events(log), []
    if events["embedded"]:
        message = "no OpenCL driver is installed, so the program ran on Clinic's embedded PoCL, on the CPU"
        listed = [each.driver.name for each in all_listings(environment) if each.source and each.driver.library]
        if listed:
            message = "the program's loader found no driver, so the program ran on Clinic's embedded PoCL, on the CPU"
        notes.append(note(EMBEDDED, message, "`clinic targets` shows the drivers here" if listed else None))
    elif any(Path(loader).parent == lent_loader for loader in events["loader"]):
        message = "the program has no `libOpenCL.so.1`, so it used the loader that comes with Clinic"
        help = "to run it without Clinic, install a loader, such as `ocl-icd-libopencl1`"
        notes.append(note(EMBEDDED_LOADER, message, help))
    if target and not target.is_exact:
        notes += _other_driver(events["loader"], target, environment)
    return [*notes, *_cpu_notes(events)]
