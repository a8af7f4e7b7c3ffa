"""Platforms and devices that are not there, or are too old."""

from clinic.api import codes
from clinic.api import constants as cl
from clinic.findings.words import quoted
from clinic.guard.channel import signed
from clinic.guard.layout import SCRATCH
from clinic.host.held import HeldCall
from clinic.host.objects import Device
from clinic.host.problem import Problem, rule, taking


def failed_with(call: HeldCall, *names: str) -> bool:
    return codes.code_of(call.status).name in names


@rule("function-too-new", lambda function: function.since > (1, 0), lenient=True, probe=True)
def function_too_new(call: HeldCall) -> Problem | None:
    """A function is newer than the platform.

    The program links, since the loader has the function, but the driver may have nothing behind it.
    """
    version, since = call.version, call.function.since
    if not version or version >= since:
        return None
    message = f"`{call.name}` came with OpenCL {since[0]}.{since[1]}, but the platform has {version[0]}.{version[1]}"
    return Problem(message, "read `CL_PLATFORM_VERSION`, and use the older function where it is lower")


@rule("invalid-device-type", taking("device_type"), "CL_INVALID_DEVICE_TYPE")
def invalid_device_type(call: HeldCall) -> Problem | None:
    """A device type names no type of device.

    Bad:
        clGetDeviceIDs(platform, 0, 1, &device, NULL);
    Good:
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    """
    value = call["device_type"]
    if value == cl.unknown_bits("device_type", value):
        return Problem(f"`device_type` is {value:#x}, which is no type of device", "pass a `CL_DEVICE_TYPE_…` constant")
    return None


@rule(
    "no-platform",
    "clGetPlatformIDs|clCreateContextFromType",
    blame="unknown",
    probe=True,
    after=True,
    also=["CL_PLATFORM_NOT_FOUND_KHR"],
)
def no_platform(call: HeldCall) -> Problem | None:
    """The loader found no driver that works."""
    if not failed_with(call, "CL_PLATFORM_NOT_FOUND_KHR"):
        return None
    help = "install a driver, or check that the library in its `.icd` file loads; `--target embedded` runs on the CPU"
    return Problem("the OpenCL loader found no platform", help)


@rule("no-device", taking("device_type"), blame="unknown", probe=True, after=True, also=["CL_DEVICE_NOT_FOUND"])
def no_device(call: HeldCall) -> Problem | None:
    """The platform has no device of the type that the program asks for.

    Bad:
        if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL)) exit(1);
    Good:
        if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) exit(1);
    """
    if not failed_with(call, "CL_DEVICE_NOT_FOUND"):
        return None
    process, wanted = call.process, cl.bit_names("device_type", call["device_type"])
    platform = call.get("platform") or dict(call.properties).get(cl.CONTEXT_PLATFORM, 0)
    name = process.query_text("CL_PLATFORM_NAME", platform) if platform else ""
    subject = f"the platform `{name}`" if name else "the default platform"
    others = platform and process.channel.invoke("clGetDeviceIDs", platform, cl.DEVICE_TYPE_ALL, 0, 0, SCRATCH, room=4)
    if call["device_type"] == cl.DEVICE_TYPE_ALL or (others and signed(others.value)):
        enable = "; Rusticl shows devices only with `RUSTICL_ENABLE` set" * (name == "rusticl")
        return Problem(f"{subject} has no device", f"try every platform, or pick one with `--target`{enable}")
    help = "try every platform, and fall back to `CL_DEVICE_TYPE_ALL`; or install the driver for that device"
    return Problem(f"{subject} has no device of type `{wanted}`", help)


@rule(
    "device-unavailable", "clCreateContext.*", blame="unknown", probe=True, after=True, also=["CL_DEVICE_NOT_AVAILABLE"]
)
def device_unavailable(call: HeldCall) -> Problem | None:
    """A device is there, but the driver makes no context for it now."""
    if not failed_with(call, "CL_DEVICE_NOT_AVAILABLE"):
        return None
    named = call.listed("devices", Device)
    absent = [device for device in named if call.process.query("CL_DEVICE_AVAILABLE", device.handle) == bytes(4)]
    message = f"no device of type `{cl.bit_names('device_type', call.get('device_type'))}` is available"
    if named:
        message = f"{quoted((device.name for device in absent or named), 'or')} is not available"
    help = "skip devices whose `CL_DEVICE_AVAILABLE` is false; another process may hold this one, or it needs a reset"
    return Problem(message, help)
