"""Clinic says whether an OpenCL program's fault is in its host code, its kernel or the driver.

The names here are the public API. The modules below are internal, and may change.
"""

import importlib

TYPE_CHECKING = False  # importing `typing` would slow the start of every worker
if TYPE_CHECKING:
    from clinic.builder.build import build
    from clinic.builder.survey import list_targets
    from clinic.checker.check import check
    from clinic.checker.fixes import diff, fix
    from clinic.comparer.compare import compare
    from clinic.comparer.replay import replay
    from clinic.debugger.debug import debug
    from clinic.errors import ClinicError
    from clinic.findings.model import (
        AnnotatedLine,
        Assignment,
        Build,
        Changes,
        DebugCommand,
        Debugged,
        Detail,
        DeviceTime,
        Difference,
        DifferenceMap,
        Edit,
        Export,
        Failure,
        Figures,
        Finding,
        Fix,
        Growth,
        GrowthStep,
        HostTime,
        InspectedArgument,
        InspectedLaunch,
        InspectedSource,
        KernelTime,
        ListedDevice,
        ListedLaunch,
        ListedOmission,
        Listing,
        Location,
        Profile,
        Reduction,
        Related,
        Report,
        Sanitized,
        ShownValue,
        SourceLine,
        Statistics,
        TargetInfo,
        TransferTime,
        Workaround,
    )
    from clinic.findings.render import render
    from clinic.inspector.api import Argument, Launch, ProgramSource, Recording, open_recording
    from clinic.inspector.inspect import inspect
    from clinic.manual import explain
    from clinic.project import find_project
    from clinic.runner.run import run
    from clinic.settings import Project
    from clinic.triaging import reduce, triage

__all__ = [
    "AnnotatedLine",
    "Argument",
    "Assignment",
    "Build",
    "Changes",
    "ClinicError",
    "DebugCommand",
    "Debugged",
    "Detail",
    "DeviceTime",
    "Difference",
    "DifferenceMap",
    "Edit",
    "Export",
    "Failure",
    "Figures",
    "Finding",
    "Fix",
    "Growth",
    "GrowthStep",
    "HostTime",
    "InspectedArgument",
    "InspectedLaunch",
    "InspectedSource",
    "KernelTime",
    "Launch",
    "ListedDevice",
    "ListedLaunch",
    "ListedOmission",
    "Listing",
    "Location",
    "Profile",
    "ProgramSource",
    "Project",
    "Recording",
    "Reduction",
    "Related",
    "Report",
    "Sanitized",
    "ShownValue",
    "SourceLine",
    "Statistics",
    "TargetInfo",
    "TransferTime",
    "Workaround",
    "build",
    "check",
    "compare",
    "debug",
    "diff",
    "explain",
    "find_project",
    "fix",
    "inspect",
    "list_targets",
    "open_recording",
    "reduce",
    "render",
    "replay",
    "run",
    "triage",
]

# Each name is imported on first use, so that `import clinic` is fast. Those not listed here are in `findings.model`.
_MODULES = {
    "reduce": "triaging",
    "triage": "triaging",
    "build": "builder.build",
    "list_targets": "builder.survey",
    "check": "checker.check",
    "compare": "comparer.compare",
    "debug": "debugger.debug",
    "diff": "checker.fixes",
    "fix": "checker.fixes",
    "ClinicError": "errors",
    "render": "findings.render",
    "explain": "manual",
    "inspect": "inspector.inspect",
    "Argument": "inspector.api",
    "Launch": "inspector.api",
    "ProgramSource": "inspector.api",
    "Recording": "inspector.api",
    "open_recording": "inspector.api",
    "find_project": "project",
    "Project": "settings",
    "run": "runner.run",
    "replay": "comparer.replay",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'clinic' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clinic.{_MODULES.get(name, 'findings.model')}"), name)
