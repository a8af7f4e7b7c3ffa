"""How much host memory a transfer, a new buffer or a new image takes."""

import math

from clinic.api import constants as cl
from clinic.findings.words import counted
from clinic.host.held import HeldCall
from clinic.host.memory import descriptor_of, format_of


def widest_region(call: HeldCall) -> tuple[int, ...]:
    """A call's `region`. A side of 0 is a mistake, but a driver that accepts it may take it for 1."""
    return tuple(side or 1 for side in call.words("region"))


def has_opaque_pointer(call: HeldCall) -> bool:
    """With some vendors' flags, `host_ptr` leads to a small descriptor or is a handle."""
    return "host_ptr" in call and bool(cl.unknown_bits("mem_flags", call["flags"]))


def _span(region: tuple[int, ...], row: int, layer: int, origin: tuple[int, ...] = (0, 0, 0)) -> int:
    """From the pointer to the last byte of a box. Widths are in bytes, and a pitch of 0 means packed."""
    width, height, depth = (*region, 1, 1)[:3]
    row = row or width
    layer = layer or row * height
    return origin[0] + width + (origin[1] + height - 1) * row + (origin[2] + depth - 1) * layer


def host_bytes(call: HeldCall) -> tuple[int, str]:
    """The bytes of host memory that a call touches, and why so many. 0 if that is not known."""
    if has_opaque_pointer(call):
        return 0, ""
    if "host_origin" in call:
        pitches = call["host_row_pitch"], call["host_slice_pitch"]
        return _span(widest_region(call), *pitches, call.words("host_origin")), "the region spans"
    if "size" in call:
        return call["size"], "`size` is"
    if image := call.memory("image"):
        format_, (width, *others) = image.format, widest_region(call)
        pitches = (
            call.get("row_pitch") or call.get("input_row_pitch"),
            call.get("slice_pitch") or call.get("input_slice_pitch"),
        )
        return _span(
            (width * format_.pixel_size, *others), *pitches
        ) if format_ and format_.pixel_size else 0, "the region spans"
    shape, pixel = descriptor_of(call), format_of(call).pixel_size
    if not pixel or shape.num_mip_levels > 1 or not all(shape.extent):
        return 0, ""
    width, *others = shape.extent
    needed = max(
        _span((width * pixel, *others), shape.image_row_pitch, shape.image_slice_pitch), pixel * math.prod(shape.extent)
    )
    return needed, f"at {counted(pixel, 'byte')} a pixel the image has"
