"""Lists every module that defines rules, in the order in which their checks run.

Importing one of these modules registers its rules. Checks run in the order of this list, whichever module was imported
first, and within a module from top to bottom. The modules are given by name, so that each command loads only the groups
that it needs. None of them may import the supervisor or other code that works only on Linux.
"""

import importlib
from collections.abc import Iterable

# Rules for the calls that a host program makes. `host.rules.base.rule` says which earlier checks a check may rely on.
HOST = (
    "clinic.host.rules.spec.handles",
    "clinic.host.rules.spec.platforms",
    "clinic.host.rules.spec.contexts",
    "clinic.host.rules.memory.short_arrays",
    "clinic.host.rules.spec.lists",
    "clinic.host.rules.spec.default_platform",
    "clinic.host.rules.spec.features",
    "clinic.host.rules.spec.partitions",
    "clinic.host.rules.spec.flags",
    "clinic.host.rules.spec.properties",
    "clinic.host.rules.spec.queries",
    "clinic.host.rules.builds.binaries",
    "clinic.host.rules.builds.programs",
    "clinic.host.rules.builds.executables",
    "clinic.host.rules.spec.arguments",
    "clinic.host.rules.spec.svm",
    "clinic.host.rules.spec.launch_arguments",
    "clinic.host.rules.spec.launches",
    "clinic.host.rules.spec.native_kernels",
    "clinic.host.rules.spec.buffers",
    "clinic.host.rules.spec.pipes",
    "clinic.host.rules.spec.rectangles",
    "clinic.host.rules.spec.images",
    "clinic.host.rules.spec.image_regions",
    "clinic.host.rules.spec.maps",
    "clinic.host.rules.spec.events",
    "clinic.host.rules.spec.mixed_devices",
    "clinic.host.rules.spec.extensions",
    "clinic.host.rules.memory.host_memory",
    "clinic.host.rules.memory.lifetime",
    "clinic.host.rules.kernels.buffer_use",
    "clinic.host.rules.kernels.bounds",
    "clinic.host.rules.memory.layouts",
    "clinic.host.rules.sync.threads",
    "clinic.host.rules.sync.flushes",
    "clinic.host.rules.sync.races",
    "clinic.host.rules.sync.waiting",
    "clinic.host.rules.kernels.dimensions",
    "clinic.host.rules.memory.discarded_results",
    # This explains any failure that no earlier check has explained, so it must be the last module with checks.
    "clinic.host.rules.spec.unexplained",
    # The rules of these modules are reported by other parts of the supervisor, and have no check of a call.
    "clinic.host.rules.memory.downloads",
    "clinic.host.rules.memory.leaks",
    "clinic.host.rules.process",
)

# Rules for OpenCL C. The first explanation that fits one of clang's diagnostics is used.
KERNEL = (
    "clinic.kernel.rules.spaces",
    "clinic.kernel.rules.vector_errors",
    "clinic.kernel.rules.vectors",
    "clinic.kernel.rules.names",
    "clinic.kernel.rules.syntax",
    "clinic.kernel.rules.blocks",
    "clinic.kernel.rules.clang_warnings",
    "clinic.kernel.rules.compile_errors",
    "clinic.kernel.rules.atomics",
    "clinic.kernel.rules.unfinished",
    "clinic.kernel.rules.divergence",
    "clinic.kernel.rules.barriers",
    "clinic.kernel.rules.casts",
    "clinic.kernel.rules.images",
    "clinic.kernel.rules.printf",
    "clinic.kernel.rules.hazards.build_failures",
    "clinic.kernel.rules.hazards.negations",
    "clinic.kernel.rules.hazards.barriers",
    "clinic.kernel.rules.hazards.private_memory",
    "clinic.kernel.rules.hazards.loops",
    "clinic.kernel.rules.hazards.operations",
    "clinic.kernel.rules.gaps",
    "clinic.kernel.rules.recursion",
    "clinic.kernel.rules.linkage",
    "clinic.kernel.rules.declarations",
    "clinic.kernel.rules.implementation_defined",
    "clinic.kernel.rules.dimensions",
    "clinic.kernel.rules.extensions",
    "clinic.kernel.rules.buffer_contents",
    "clinic.kernel.rules.finite_math",
    "clinic.kernel.rules.lifetimes",
    "clinic.kernel.rules.conflicting_stores",
)

# Rules for what `--sanitize` finds while a kernel runs.
SANITIZER = (
    "clinic.sanitizer.rules",
    "clinic.sanitizer.undefined_rules",
    "clinic.sanitizer.precision_rules",
    "clinic.sanitizer.value_rules",
)

# Rules for what drivers and compilers do with a source.
TARGET = ("clinic.builder.rules", "clinic.kernel.conformance.model", "clinic.triager.rules")

# Rules about a run as a whole.
RUN = ("clinic.runner.rules", "clinic.host.profile.rules")

# Rules for results that differ, and for recorded launches that do not run again.
COMPARISON = ("clinic.causes.rules", "clinic.causes.freedoms.rules", "clinic.replayer.rules")

ALL = HOST + KERNEL + SANITIZER + TARGET + RUN + COMPARISON


def load(modules: Iterable[str]) -> None:
    """Registers the rules of these modules. Loading a module again does nothing."""
    for module in modules:
        importlib.import_module(module)


def position(module: str) -> int:
    """Returns the key by which the checks of this module are sorted."""
    if module not in ALL:
        raise LookupError(f"`{module}` defines a rule, so it must be listed in `clinic/catalogue.py`")
    return ALL.index(module)
