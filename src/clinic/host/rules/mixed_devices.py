"""Memory that suits one device of a context, and is used on another."""

from collections.abc import Callable, Iterator

from clinic.api.functions import Function
from clinic.api.images import IMAGE_TYPES
from clinic.guard.layout import Bound
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.objects import Device
from clinic.host.problem import LAUNCHES, Problem, failing_with, rule
from clinic.host.rules.features import svm_capabilities
from clinic.host.rules.platforms import failed_with

_MISALIGNED, _SIZE, _FORMAT = (
    "CL_MISALIGNED_SUB_BUFFER_OFFSET",
    "CL_INVALID_IMAGE_SIZE",
    "CL_IMAGE_FORMAT_NOT_SUPPORTED",
)
_Misfit = Callable[[str, Memory, Device], Problem | None]


def _transfers(code: str) -> Callable[[Function], bool]:
    return lambda function: function.is_command and "kernel" not in function.by_name and failing_with(code)(function)


def _memories(call: HeldCall) -> Iterator[tuple[str, Memory]]:
    if kernel := call.kernel:
        yield from ((kernel.describe(index), memory) for index, memory in kernel.memories)
    yield from ((f"`{given.label}`", given.object) for given in call.given if isinstance(given.object, Memory))


def _first(call: HeldCall, misfit: _Misfit) -> Problem | None:
    """What suits no device at all was reported when it was made."""
    device, devices = call.device, call.context.devices if call.context else []
    for label, memory in _memories(call) if device and len(devices) > 1 else ():
        problem = misfit(label, memory, device) if device else None
        if problem and not all(misfit(label, memory, each) for each in devices):
            return problem._replace(related=memory.history(), subject=label)
    return None


def _misaligned(label: str, memory: Memory, device: Device) -> Problem | None:
    if not memory.origin % device.alignment:
        return None
    message = f"{label} starts at {memory.origin}, but `{device.name}` needs a multiple of {device.alignment} bytes"
    return Problem(message, "align sub-buffers to the largest `CL_DEVICE_MEM_BASE_ADDR_ALIGN` / 8 in the context")


def _too_large(label: str, memory: Memory, device: Device) -> Problem | None:
    shape = memory.descriptor
    for axis, side in zip(IMAGE_TYPES[shape.image_type].axes, shape.extent, strict=True) if shape else ():
        if 0 < (limit := device.number(axis.limit)) < side:
            message = f"`{axis.field}` of {label} is {side} but `{axis.limit}` of `{device.name}` is {limit}"
            return Problem(message, "keep to the smallest limit in the context, or use it on another device")
    return None


@rule("sub-buffer-misaligned-for-device", _transfers(_MISALIGNED), _MISALIGNED)
def sub_buffer_misaligned_for_device(call: HeldCall) -> Problem | None:
    """A sub-buffer's origin suits another device of the context, but not the queue's."""
    return _first(call, _misaligned)


@rule("image-too-large-for-device", _transfers(_SIZE), lenient=True, also=[_SIZE])
def image_too_large_for_device(call: HeldCall) -> Problem | None:
    """An image's size suits another device of the context, but not the queue's."""
    return _first(call, _too_large)


@rule(
    "image-format-not-on-device",
    lambda function: "command_queue" in function.by_name and failing_with(_FORMAT)(function),
    after=True,
    also=[_FORMAT],
)
def image_format_not_on_device(call: HeldCall) -> Problem | None:
    """An image's format is offered by another device of the context, but not by the queue's.

    `clGetSupportedImageFormats` lists what any device of a context offers, so only the driver can tell.
    """
    images = [memory for _, memory in _memories(call) if memory.format]
    if (
        not images
        or not call.device
        or not failed_with(call, _FORMAT)
        or len(call.context.devices if call.context else ()) < 2
    ):
        return None
    formats = " or ".join(dict.fromkeys(f"`{image.format}`" for image in images))
    help = "ask `clGetSupportedImageFormats` in a context of that device alone, and use a format that all devices have"
    return Problem(f"`{call.device.name}` does not offer the format {formats}", help, related=images[0].history())


@rule(
    "argument-unfit-for-device",
    f"{LAUNCHES}|clGetKernelSuggestedLocalWorkSize",
    after=True,
    also=[_MISALIGNED, _SIZE, "CL_INVALID_OPERATION"],
)
def argument_unfit_for_device(call: HeldCall) -> Problem | None:
    """A kernel's sub-buffer, image or SVM pointer suits another device of the context, but not the queue's."""
    kernel, device = call.kernel, call.device
    if failed_with(call, _MISALIGNED, _SIZE):
        return _first(call, _misaligned if failed_with(call, _MISALIGNED) else _too_large)
    if not kernel or not device or svm_capabilities(device) or not failed_with(call, "CL_INVALID_OPERATION"):
        return None
    for index, binding in enumerate(kernel.bindings):
        if binding.how == Bound.POINTER and not call.process.region.header.blind:
            message = f"{kernel.describe(index)} is a pointer, but `{device.name}` has no shared virtual memory"
            return Problem(message, "ask for `CL_DEVICE_SVM_CAPABILITIES` first, and give this device a buffer")
    return None
