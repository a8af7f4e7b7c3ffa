"""Objects and devices that do not belong together."""

from clinic.api.functions import Function
from clinic.api.types import Kind
from clinic.findings.words import counted
from clinic.host.builds import Program
from clinic.host.held import HeldCall
from clinic.host.objects import Device, Object
from clinic.host.problem import Problem, rule
from clinic.host.rules.platforms import failed_with


def context_conflict(first: Object, second: Object, names: tuple[str, str]) -> Problem | None:
    ours, theirs = first.context, second.context
    if not ours or not theirs or ours.id == theirs.id:
        return None
    related = [place for each in (second, first) if each.kind != Kind.CONTEXT for place in each.history()]
    related += theirs.history(f"the {second.noun}'s context") + ours.history("the other context")
    message = f"{names[1]} belongs to another context than {names[0]}"
    help = "make both in one context; between contexts, data has to go through the host"
    is_unsafe = {device.root for device in ours.devices} != {device.root for device in theirs.devices}
    return Problem(
        message, help, "CL_INVALID_CONTEXT", related, subject=names[1].partition("[")[0], is_unsafe=is_unsafe
    )


def _may_mix_contexts(function: Function) -> bool:
    owned = [parameter for parameter in function.handles if parameter.kind > Kind.DEVICE]
    return function.is_command or len(owned) > 1 or "Wait" in function.name


@rule(
    "context-mismatch", _may_mix_contexts, also=["CL_INVALID_CONTEXT"], stops="if the contexts have different devices"
)
def context_mismatch(call: HeldCall) -> Problem | None:
    """The objects in one call belong to different contexts.

    Two contexts share nothing, even on the same device.

    Bad:
        cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
        cl_mem input = clCreateBuffer(other, 0, sizeof data, NULL, &err);
        clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    Good:
        cl_mem input = clCreateBuffer(context, 0, sizeof data, NULL, &err);
        clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    """
    owned = [(given.label, given.object) for given in call.given if given.object and given.object.slot.context]
    conflicts = (
        context_conflict(owned[0][1], other, (f"`{owned[0][0]}`", f"`{label}`"))
        for label, other in owned[1:]
        if other.slot.context != owned[0][1].slot.context
    )
    return max(filter(None, conflicts), key=lambda problem: problem.is_unsafe, default=None)


@rule(
    "device-not-in-context",
    lambda function: {Kind.DEVICE} < {parameter.kind for parameter in function.handles} - {Kind.PLATFORM},
    "CL_INVALID_DEVICE",
    stops="if the device is of another platform",
)
def device_not_in_context(call: HeldCall) -> Problem | None:
    """A device is not one of those that the context or the program was made for.

    Bad:
        clCreateCommandQueue(context, other_device(), 0, &err);
    Good:
        clCreateCommandQueue(context, device, 0, &err);
    """
    owner = call.object("program", Program) or call.context
    if not owner:
        return None
    for given in call.given:
        device = given.object
        if not isinstance(device, Device):
            continue
        members = owner.devices
        if members and device.root not in {each.root for each in members} and are_placed([device, *members]):
            names = ", ".join(f"`{each.name}`" for each in members)
            message = f"`{given.label}` (`{device.name}`) is not a device of the {owner.noun}, which has {names}"
            help = f"use one of the {owner.noun}'s devices, or name this one when the {owner.noun} is made"
            named = [each.object for each in call.given if isinstance(each.object, Device)]
            platforms = {each.number("CL_DEVICE_PLATFORM") for each in (*named, *members)}
            return Problem(message, help, related=owner.history(), is_unsafe=len(platforms) > 1)
    return None


def are_placed(devices: list[Device]) -> bool:
    """False if there is a sub-device among them whose parent the guard did not see."""
    unseen = (device for device in devices if device.slot.foreign and device.version >= (1, 2))
    return not any(device.number("CL_DEVICE_PARENT_DEVICE") for device in unseen)


@rule("device-not-named", "clGetKernel(WorkGroup|SubGroup)Info", after=True, also=["CL_INVALID_DEVICE"])
def device_not_named(call: HeldCall) -> Problem | None:
    """A question about a kernel names no device, and the kernel has several.

    Bad:
        context = clCreateContext(NULL, 2, (cl_device_id[]){device, other_device()}, NULL, NULL, &err);
        clGetKernelWorkGroupInfo(kernel_from(SOURCE), NULL, CL_KERNEL_WORK_GROUP_SIZE, 8, data, NULL);
    Good:
        context = clCreateContext(NULL, 2, (cl_device_id[]){device, other_device()}, NULL, NULL, &err);
        clGetKernelWorkGroupInfo(kernel_from(SOURCE), device, CL_KERNEL_WORK_GROUP_SIZE, 8, data, NULL);
    """
    program = call.kernel.program if call.kernel else None
    if call["device"] or not program or len(program.devices) < 2 or not failed_with(call, "CL_INVALID_DEVICE"):
        return None
    message = f"`device` is NULL but the kernel's program has {counted(len(program.devices), 'device')}"
    return Problem(message, "pass the device that the kernel is to run on", related=program.history())
