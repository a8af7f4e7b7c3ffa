"""Making images."""

from clinic.api import constants as cl
from clinic.api.functions import Function
from clinic.api.images import CHANNEL_TYPES, IMAGE_TYPES, ORDERS, PACKED, Descriptor, Format
from clinic.findings.words import by, quoted
from clinic.host.held import HeldCall
from clinic.host.ledger import achievement
from clinic.host.memory import KERNEL_ACCESS, descriptor_of, format_of
from clinic.host.problem import Problem, rule
from clinic.host.rules.platforms import failed_with

_ZERO_IT = "zero the whole `cl_image_desc` before you fill it in"
_CORE_NAMES = range(0x1000, 0x1300)


def _makes_image(function: Function) -> bool:
    return function.result == "image"


def _offered(call: HeldCall) -> list[Format]:
    image_type = descriptor_of(call).image_type
    if not call.context or image_type not in IMAGE_TYPES:
        return []
    return call.context.image_formats(call["flags"] & KERNEL_ACCESS or cl.MEM_READ_WRITE, image_type)


def _any_has(call: HeldCall, extension: str) -> bool:
    return any(extension in device.extensions for device in call.devices)


def _format_flaw(format_: Format) -> tuple[str, str] | None:
    """Values outside the core's range may be an extension's."""
    order, type_ = format_.order_name, format_.type_name
    if format_.order in CHANNEL_TYPES or format_.channel_type in ORDERS:
        return "has a channel type where the order belongs, or the reverse", "the order comes first"
    if min(format_) < _CORE_NAMES.start or max(format_) > 0xFFFF:
        return "is not made of a channel order and a channel type", "set both members, as in `{CL_RGBA, CL_UNORM_INT8}`"
    if type_ in PACKED and format_.order in ORDERS and order not in PACKED[type_]:
        return "has a packed type with the wrong order", f"`{type_}` needs {quoted(PACKED[type_], 'or')}"
    if order == "CL_RGB" and format_.pixel_size.bit_count() > 1:
        return f"has pixels of {format_.pixel_size} bytes, which is no power of two", "add a channel and use `CL_RGBA`"
    return None


@rule("invalid-image-format", _makes_image, "CL_INVALID_IMAGE_FORMAT_DESCRIPTOR")
def invalid_image_format(call: HeldCall) -> Problem | None:
    """An image's channel order and channel type do not go together.

    Pixels of three 8-bit channels, as most image files have them, are the usual case.

    Bad:
        clCreateImage2D(context, 0, &(cl_image_format){CL_RGB, CL_UNORM_INT8}, 16, 16, 0, NULL, &err);
        if (err) exit(1);
    Good:
        clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, 16, 16, 0, NULL, &err);
    """
    format_ = format_of(call)
    flaw = _format_flaw(format_)
    if not flaw or format_ in _offered(call):
        return None
    return Problem(f"the format `{format_}` {flaw[0]}", flaw[1], unless=achievement(call))


@rule(
    "invalid-image-descriptor", "clCreateImage|clCreateImageWithProperties", "CL_INVALID_IMAGE_DESCRIPTOR", stops=True
)
def invalid_image_descriptor(call: HeldCall) -> Problem | None:
    """A `cl_image_desc` has no valid type, or fields that its type may not have.

    Bad:
        cl_image_desc shape = {.image_width = 16, .image_height = 16};
        clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, NULL, &err);
    Good:
        cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
        clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, NULL, &err);
    """
    shape, parent = descriptor_of(call), call.memory("image_desc")
    if shape.image_type not in IMAGE_TYPES:
        message = f"`image_type` is {cl.enum_name(shape.image_type)}, which is no type of image"
        return Problem(message, "set it, to `CL_MEM_OBJECT_IMAGE2D` for example")
    if shape.num_samples:
        return Problem(f"`num_samples` is {shape.num_samples}, not 0", _ZERO_IT)
    if shape.num_mip_levels and not _any_has(call, "cl_khr_mipmap_image"):
        return Problem(f"`num_mip_levels` is {shape.num_mip_levels} but the device has no mipmaps", _ZERO_IT)
    if shape.image_type == cl.MEM_OBJECT_IMAGE1D_BUFFER and not parent and not call.properties:
        return Problem("a `CL_MEM_OBJECT_IMAGE1D_BUFFER` has no buffer", "set `mem_object`")
    may_share = shape.image_type in (cl.MEM_OBJECT_IMAGE1D_BUFFER, cl.MEM_OBJECT_IMAGE2D)
    if parent and not may_share and not _any_has(call, "cl_ext_image_from_buffer"):
        return Problem(f"a {IMAGE_TYPES[shape.image_type].noun} cannot be made from `mem_object`", "set it to NULL")
    return None


@rule("empty-image", _makes_image, "CL_INVALID_IMAGE_SIZE")
def empty_image(call: HeldCall) -> Problem | None:
    """A side of an image is 0.

    Bad:
        clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 16, 0, 0, NULL, &err);
    Good:
        clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 16, 1, 0, NULL, &err);
    """
    shape = descriptor_of(call)
    if call.properties or shape.mem_object:
        return None
    noun, _, axes = IMAGE_TYPES[shape.image_type]
    for axis, side in zip(axes, shape.extent, strict=True):
        if not side:
            return Problem(f"`{axis.field}` of a {noun} is 0", "if it comes from a file, check that the file was read")
    if call.name == "clCreateImage3D" and shape.image_depth == 1:
        return Problem("`image_depth` is 1, and `clCreateImage3D` needs at least 2", "make a 2D image")
    return None


def _pitch_flaws(shape: Descriptor, pixel: int) -> tuple[str | None, str | None]:
    """A pitch that is too small, and one that is no multiple of what it spans."""
    width, slice_ = shape.image_width * pixel, shape.image_slice_pitch
    row, short, uneven = shape.image_row_pitch or width, None, None
    if slice_ and row and (len(shape.extent) == 3 or shape.image_type == cl.MEM_OBJECT_IMAGE1D_ARRAY):
        needed = row * (shape.image_height if len(shape.extent) == 3 else 1)
        if slice_ < needed:
            short = f"`image_slice_pitch` is {slice_} but a slice takes {needed}"
        if slice_ % row:
            uneven = f"`image_slice_pitch` is {slice_}, which is no multiple of the row pitch {row}"
    if row < width:
        short = f"`image_row_pitch` is {row} but a row of {shape.image_width} pixels takes {width}"
    if row % pixel:
        uneven = f"`image_row_pitch` is {row}, which is no multiple of a pixel's {pixel} bytes"
    return short, uneven


@rule(
    "image-pitch",
    _makes_image,
    "CL_INVALID_IMAGE_DESCRIPTOR",
    also=["CL_INVALID_IMAGE_SIZE"],
    stops="if a pitch is too small for a row or a slice",
)
def image_pitch(call: HeldCall) -> Problem | None:
    """An image's pitch does not suit its rows, or is given although there is no host data for it to describe.

    Bad:
        cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
        clCreateImage2D(context, 0, &format, 16, 16, 64, NULL, &err);
    Good:
        cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
        clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &format, 16, 16, 64, data, &err);
    """
    shape, pixel = descriptor_of(call), format_of(call).pixel_size
    if call.properties or cl.unknown_bits("mem_flags", call["flags"]):
        return None
    error = None if "image_desc" in call else "CL_INVALID_IMAGE_SIZE"
    short, uneven = _pitch_flaws(shape, pixel) if pixel else (None, None)
    for field in ("image_row_pitch", "image_slice_pitch"):
        if getattr(shape, field) and not call["host_ptr"] and not shape.mem_object:
            message = f"`{field}` is {getattr(shape, field)} but `host_ptr` is NULL"
            return Problem(message, "set it to 0: a pitch only describes host data", error, is_unsafe=bool(short))
    flaw = short or uneven
    return Problem(flaw, "pitches are in bytes; 0 stands for no gaps", error, is_unsafe=bool(short)) if flaw else None


@rule("image-exceeds-buffer", "clCreateImage|clCreateImageWithProperties", "CL_INVALID_IMAGE_SIZE", stops=True)
def image_exceeds_buffer(call: HeldCall) -> Problem | None:
    """An image is larger than the buffer that it is made from.

    Bad:
        cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 256, .buffer = buffer};
        clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, NULL, &err);
    Good:
        cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 64, .buffer = buffer};
        clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, NULL, &err);
    """
    shape, buffer = descriptor_of(call), call.memory("image_desc")
    needed = shape.image_width * format_of(call).pixel_size
    if shape.image_type == cl.MEM_OBJECT_IMAGE2D:
        needed = (shape.image_row_pitch or needed) * shape.image_height
    if not buffer or not 0 < buffer.size < needed:
        return None
    message = f"an image of {by(shape.extent)} pixels takes {needed} bytes but its buffer has {buffer.size}"
    return Problem(message, "the width is in pixels, not in bytes or channels", related=buffer.history())


@rule("image-too-large", _makes_image, lenient=True, probe=True, also=["CL_INVALID_IMAGE_SIZE"])
def image_too_large(call: HeldCall) -> Problem | None:
    """A side of an image is longer than any device of the context allows.

    Bad:
        if (!clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 1 << 20, 1, 0, NULL, &err)) exit(1);
    Good:
        if (!clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 1024, 1024, 0, NULL, &err)) exit(1);
    """
    shape = descriptor_of(call)
    for axis, side in zip(IMAGE_TYPES[shape.image_type].axes, shape.extent, strict=True):
        limit = max((device.number(axis.limit) for device in call.devices), default=0)
        if 0 < limit < side:
            return Problem(f"`{axis.field}` is {side} but `{axis.limit}` is {limit}", "use tiles, or a buffer")
    return None


@rule("invalid-image-type", "clGetSupportedImageFormats", after=True, also=["CL_INVALID_VALUE"])
def invalid_image_type(call: HeldCall) -> Problem | None:
    """Formats are asked for something that is no type of image.

    Bad:
        clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_BUFFER, 0, NULL, &(cl_uint){0});
    Good:
        clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, 0, NULL, &(cl_uint){0});
    """
    if call["image_type"] in IMAGE_TYPES or not failed_with(call, "CL_INVALID_VALUE"):
        return None
    message = f"`image_type` is {cl.enum_name(call['image_type'])}, which is no type of image"
    return Problem(message, "pass a `CL_MEM_OBJECT_IMAGE…` constant, after the flags")


@rule("image-format-unsupported", _makes_image, probe=True, after=True, also=["CL_IMAGE_FORMAT_NOT_SUPPORTED"])
def image_format_unsupported(call: HeldCall) -> Problem | None:
    """The device does not offer an image format.

    Bad:
        if (!clCreateImage2D(context, 0, &(cl_image_format){CL_RA, CL_FLOAT}, 16, 16, 0, NULL, &err)) exit(1);
    Good:
        if (!clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, 16, 16, 0, NULL, &err)) exit(1);
    """
    format_, offered = format_of(call), _offered(call)
    if not offered or format_ in offered:
        return None
    orders = [each.order_name for each in offered if each.channel_type == format_.channel_type]
    help = f"for `{format_.type_name}` it has {quoted(orders)}" if orders else "`clGetSupportedImageFormats` lists them"
    return Problem(f"the driver does not offer the format `{format_}`", help)
