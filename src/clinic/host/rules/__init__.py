"""The rules for host code. They run in this order, and each may rely on the calls that those before it let pass."""

# isort: off
from clinic.host.rules import handles, contexts, short_arrays, lists
from clinic.host.rules import platforms, features, partitions, flags, properties, queries
from clinic.host.rules import binaries, programs, executables, arguments, svm, launches, natives
from clinic.host.rules import buffers, pipes, rectangles, images, image_regions, maps, events, mixed_devices, extended
from clinic.host.rules import host_memory, loans, contents, extents, layouts, order, races, waiting, unexplained

__all__ = [
    "arguments",
    "binaries",
    "buffers",
    "contents",
    "contexts",
    "events",
    "executables",
    "extended",
    "extents",
    "features",
    "flags",
    "handles",
    "host_memory",
    "image_regions",
    "images",
    "launches",
    "layouts",
    "lists",
    "loans",
    "maps",
    "mixed_devices",
    "natives",
    "order",
    "partitions",
    "pipes",
    "platforms",
    "programs",
    "properties",
    "queries",
    "races",
    "rectangles",
    "short_arrays",
    "svm",
    "unexplained",
    "waiting",
]
