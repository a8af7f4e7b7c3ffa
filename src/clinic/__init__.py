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
    from clinic.errors import ClinicError
    from clinic.findings.model import (
        Build,
        Detail,
        Difference,
        DifferenceMap,
        Edit,
        Failure,
        Figures,
        Finding,
        Fix,
        Growth,
        GrowthStep,
        ListedDevice,
        ListedLaunch,
        ListedOmission,
        Listing,
        Location,
        Reduction,
        Related,
        Report,
        Sanitized,
        SourceLine,
        TargetInfo,
        Workaround,
    )
    from clinic.findings.render import render
    from clinic.manual import explain
    from clinic.project import find_project
    from clinic.recording.listing import inspect
    from clinic.runner.run import run
    from clinic.settings import Project
    from clinic.triaging import reduce, triage

__all__ = [
    "Build",
    "ClinicError",
    "Detail",
    "Difference",
    "DifferenceMap",
    "Edit",
    "Failure",
    "Figures",
    "Finding",
    "Fix",
    "Growth",
    "GrowthStep",
    "ListedDevice",
    "ListedLaunch",
    "ListedOmission",
    "Listing",
    "Location",
    "Project",
    "Reduction",
    "Related",
    "Report",
    "Sanitized",
    "SourceLine",
    "TargetInfo",
    "Workaround",
    "build",
    "check",
    "compare",
    "diff",
    "explain",
    "find_project",
    "fix",
    "inspect",
    "list_targets",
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
    "diff": "checker.fixes",
    "fix": "checker.fixes",
    "ClinicError": "errors",
    "render": "findings.render",
    "explain": "manual",
    "inspect": "recording.listing",
    "find_project": "project",
    "Project": "settings",
    "run": "runner.run",
    "replay": "comparer.replay",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'clinic' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clinic.{_MODULES.get(name, 'findings.model')}"), name)
