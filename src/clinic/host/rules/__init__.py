"""The rules for host code. They run in this order, and each may rely on the calls that those before it let pass."""

# isort: off
from clinic.host.rules import handles, lists, platforms, flags, properties, queries, programs, arguments, launches
from clinic.host.rules import buffers, rectangles, images, image_regions, maps, events
from clinic.host.rules import host_memory, contents, order, races, unexplained

__all__ = [
    "arguments",
    "buffers",
    "contents",
    "events",
    "flags",
    "handles",
    "host_memory",
    "image_regions",
    "images",
    "launches",
    "lists",
    "maps",
    "order",
    "platforms",
    "programs",
    "properties",
    "queries",
    "races",
    "rectangles",
    "unexplained",
]
