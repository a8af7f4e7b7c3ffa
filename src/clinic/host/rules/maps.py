"""Mapping and unmapping."""

from clinic.api import constants as cl
from clinic.host.call import Call
from clinic.host.held import HeldCall
from clinic.host.problem import Problem, rule

_WRITING = cl.MAP_WRITE | cl.MAP_WRITE_INVALIDATE_REGION


def _ranges(call: Call) -> list[range]:
    """What is mapped, along each axis."""
    if "size" in call:
        return [range(call["offset"], call["offset"] + call["size"])]
    return [range(start, start + side) for start, side in zip(call.words("origin"), call.words("region"), strict=True)]


@rule("overlapping-maps", "clEnqueueMap.*", "CL_INVALID_OPERATION")
def overlapping_maps(call: HeldCall) -> Problem | None:
    """A region is mapped for writing while a part of it is mapped for writing already.

    Bad:
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, 512, 0, NULL, NULL, &err);
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 256, 512, 0, NULL, NULL, &err);
    Good:
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, 512, 0, NULL, NULL, &err);
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 512, 512, 0, NULL, NULL, &err);
    """
    memory = call.memory("buffer") or call.memory("image")
    if not memory or not call["map_flags"] & _WRITING or (memory.sort == "image" and not memory.descriptor):
        return None
    for earlier in memory.mappings():
        pairs = zip(_ranges(call), _ranges(earlier), strict=False)
        if earlier["map_flags"] & _WRITING and all(max(a.start, b.start) < min(a.stop, b.stop) for a, b in pairs):
            message = f"a part of this region of the {memory.noun} is mapped for writing already"
            help = "unmap it first, or go on using the earlier pointer"
            related, lost = [(earlier.site, "it was mapped here")], [("unmapping", memory.id)]
            return Problem(message, help, related=related, follows=lost, so="so the region was still mapped here")
    return None


@rule("not-mapped", "clEnqueueUnmapMemObject", "CL_INVALID_VALUE", also=["CL_INVALID_MEM_OBJECT"])
def not_mapped(call: HeldCall) -> Problem | None:
    """A pointer is unmapped that no map of this memory object returned, or that has been unmapped already.

    Bad:
        float *view = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1024, 0, NULL, NULL, &err);
        clEnqueueUnmapMemObject(queue, buffer, view + 1, 0, NULL, NULL);
    Good:
        float *view = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1024, 0, NULL, NULL, &err);
        clEnqueueUnmapMemObject(queue, buffer, view, 0, NULL, NULL);
    """
    memory, pointer = call.memory("memobj"), call["mapped_ptr"]
    if not memory or memory.slot.foreign or call.process.region.header.blind:
        return None
    if memory.sort == "pipe":
        help = "only kernels can reach a pipe's packets"
        return Problem("`memobj` is a pipe, which cannot be mapped", help, "CL_INVALID_MEM_OBJECT", memory.history())
    mappings = list(memory.mappings())
    if any(mapping.record.result == pointer for mapping in mappings):
        return None
    shown = f"{pointer:#x}" if pointer else "NULL"
    lost, so = [("mapping", memory.id)] * (not pointer), "so there was nothing to unmap"
    if not mappings:
        message, help = (
            f"the {memory.noun} is not mapped",
            "unmap once for each map, and name the object that was mapped",
        )
        return Problem(message, help, related=memory.history(), follows=lost, so=so)
    related = [(mapping.site, f"this map returned {mapping.record.result:#x}") for mapping in mappings[:3]]
    message = f"`mapped_ptr` is {shown}, which no map of this {memory.noun} returned"
    return Problem(message, "pass the pointer exactly as it was returned", related=related, follows=lost, so=so)
