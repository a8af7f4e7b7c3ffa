"""Optional features that a device lacks."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.api.functions import Function
from clinic.host.builds import Program
from clinic.host.held import HeldCall
from clinic.host.objects import Device
from clinic.host.problem import Problem, failing_with, rule
from clinic.host.rules.platforms import failed_with


class Feature(NamedTuple):
    noun: str
    query: str  # that tells of it
    is_on: Callable[[Device, str], object]


def svm_capabilities(device: Device) -> int:
    return device.number("CL_DEVICE_SVM_CAPABILITIES") if device.version >= (2, 0) else 0


def shares_all_memory(device: Device) -> bool:
    """Whether its kernels may use addresses that do not come from `clSVMAlloc`."""
    has_own_way = "cl_intel_unified_shared_memory" in device.extensions
    return has_own_way or bool(svm_capabilities(device) & cl.DEVICE_SVM_FINE_GRAIN_SYSTEM)


def _has_pipes(device: Device, query: str) -> bool:
    return device.version[0] == 2 or (device.version >= (3, 0) and bool(device.number(query)))


def _has_timers(device: Device, query: str) -> bool:
    platform = device.number("CL_DEVICE_PLATFORM")
    return device.platform_version >= (2, 1) and any(device.process.query(query, platform) or b"")


def _has_sub_groups(device: Device, query: str) -> bool:
    return "subgroups" in " ".join(device.extensions) or (device.version >= (2, 1) and bool(device.number(query)))


def _replaces_default_queue(device: Device, query: str) -> bool:
    return device.version < (3, 0) or bool(device.number(query) & cl.DEVICE_QUEUE_REPLACEABLE_DEFAULT)


_FEATURES = {
    ".*SVM.*": Feature(
        "shared virtual memory", "CL_DEVICE_SVM_CAPABILITIES", lambda device, _: svm_capabilities(device)
    ),
    "clCreate(Image|Sampler).*|clEnqueue.*Image.*": Feature("images", "CL_DEVICE_IMAGE_SUPPORT", Device.number),
    "clCreatePipe": Feature("pipes", "CL_DEVICE_PIPE_SUPPORT", _has_pipes),
    "clCreateProgramWithIL|clSetProgramSpecializationConstant": Feature(
        "SPIR-V", "CL_DEVICE_IL_VERSION", lambda device, query: device.version >= (2, 1) and device.text(query)
    ),
    "clEnqueueNativeKernel": Feature(
        "native kernels", "CL_DEVICE_EXECUTION_CAPABILITIES", lambda device, query: device.number(query) & 2
    ),
    "clGet.*HostTimer": Feature("synchronised timers", "CL_PLATFORM_HOST_TIMER_RESOLUTION", _has_timers),
    "clGetKernelSubGroupInfo": Feature("sub-groups", "CL_DEVICE_MAX_NUM_SUB_GROUPS", _has_sub_groups),
    "clSetDefaultDeviceCommandQueue": Feature(
        "replacing its default queue", "CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES", _replaces_default_queue
    ),
}
# No query tells whether a driver has these.
_WITHDRAWN = {
    "clSetCommandQueueProperty": ("1.1", "make a second queue with the other properties"),
    "clSetProgramReleaseCallback": ("3.0", "do that work after the last `clReleaseProgram`"),
}


@cache
def _feature(function: Function) -> Feature | None:
    return next((feature for pattern, feature in _FEATURES.items() if re.fullmatch(pattern, function.name)), None)


def lacks_feature(call: HeldCall) -> bool:
    feature = _feature(call.function)
    return bool(feature and call.devices and not any(feature.is_on(each, feature.query) for each in call.devices))


@rule(
    "feature-unsupported",
    lambda function: bool(_feature(function)),
    lenient=True,
    probe=True,
    also=["CL_INVALID_OPERATION"],
)
def feature_unsupported(call: HeldCall) -> Problem | None:
    """The call needs an optional feature that the device lacks.

    Since OpenCL 3.0, pipes, shared virtual memory, SPIR-V, sub-groups, timers and device queues are optional too.

    Bad:
        if (!clCreatePipe(context, 0, 4, 16, NULL, &err)) exit(1);
    Good:
        cl_bool has_pipes = CL_FALSE;
        clGetDeviceInfo(device, CL_DEVICE_PIPE_SUPPORT, sizeof has_pipes, &has_pipes, NULL);
        if (has_pipes && !clCreatePipe(context, 0, 4, 16, NULL, &err)) exit(1);
    """
    feature = _feature(call.function)
    if not feature or not lacks_feature(call):
        return None
    return Problem(f"`{call.devices[0].name}` does not support {feature.noun}", f"ask for `{feature.query}` first")


@rule("function-withdrawn", "|".join(_WITHDRAWN), probe=True, after=True, also=["CL_INVALID_OPERATION"])
def function_withdrawn(call: HeldCall) -> Problem | None:
    """The driver does not offer a function that a later version of OpenCL has made optional.

    Bad:
        if (clSetProgramReleaseCallback(program, on_program, NULL)) exit(1);
    Good:
        if (!clReleaseProgram(program)) on_program(NULL, NULL);
    """
    if not failed_with(call, "CL_INVALID_OPERATION"):
        return None
    version, help = _WITHDRAWN[call.name]
    return Problem(f"this driver does not offer `{call.name}`, which is optional since OpenCL {version}", help)


@rule(
    "no-compiler",
    lambda function: failing_with("CL_COMPILER_NOT_AVAILABLE")(function) or function.name == "clLinkProgram",
    blame="unknown",
    probe=True,
    after=True,
    also=["CL_COMPILER_NOT_AVAILABLE", "CL_LINKER_NOT_AVAILABLE"],
)
def no_compiler(call: HeldCall) -> Problem | None:
    """A device has no compiler, or no linker.

    The embedded profile allows that. Elsewhere, a part of the driver is usually not installed.
    """
    if not failed_with(call, "CL_COMPILER_NOT_AVAILABLE", "CL_LINKER_NOT_AVAILABLE"):
        return None
    tool = "linker" if failed_with(call, "CL_LINKER_NOT_AVAILABLE") else "compiler"
    query, program = f"CL_DEVICE_{tool.upper()}_AVAILABLE", call.object("program", Program)
    devices = call.listed("device_list", Device) or (program.devices if program else call.devices)
    lacking = next((device for device in devices if not device.number(query)), None)
    if not lacking:
        message = f"the driver finds no {tool}, although `{query}` is true"
        return Problem(message, "check that the driver's compiler library is installed; `clinic targets` tries it")
    return Problem(f"`{lacking.name}` has no {tool}", f"ask for `{query}` first, and give such a device a binary")
