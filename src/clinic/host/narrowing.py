"""Makes a program see one driver, or one device of it.

The environment already tells the loader to load no other, but the one in PyOpenCL's wheel adds the drivers that
are installed beside it regardless, and no loader can hide a device. So these calls are answered in the loader's place.
"""

import struct
from pathlib import Path

from clinic.api import codes
from clinic.api import constants as cl
from clinic.api.types import Kind
from clinic.guard.channel import packed, signed, words
from clinic.guard.layout import SCRATCH
from clinic.host.held import HeldCall
from clinic.targets.drivers import Target

_ROOM = 256
_NO_DEVICE = codes.BY_NAME["CL_DEVICE_NOT_FOUND"].value
_NO_PLATFORM = codes.BY_NAME["CL_PLATFORM_NOT_FOUND_KHR"].value


def _listed(call: HeldCall, function: str, kind: Kind, *subject: int) -> list[int]:
    channel = call.process.channel
    reply = channel.invoke(function, *subject, _ROOM, SCRATCH + 8, SCRATCH, room=8 + 8 * _ROOM)
    count, *handles = words(reply.payload) if reply.ok and not signed(reply.value) else (0,)
    del handles[count:]
    for handle, identity in zip(handles, channel.find(handles), strict=True):
        if not identity:
            channel.adopt(handle, kind)
    return handles


def platforms(call: HeldCall) -> dict[int, int]:
    """The loader's platforms, each with the address of its driver's table of functions, which is also noted."""
    handles = _listed(call, "clGetPlatformIDs", Kind.PLATFORM)
    tables = {handle: (call.process.channel.read_words(handle, 1) or (0,))[0] for handle in handles}
    call.process.dispatch_tables.update(filter(None, tables.values()))
    return tables


def _chosen_platforms(call: HeldCall, target: Target) -> list[int]:
    def is_chosen(table: int) -> bool:
        library = Path(call.process.channel.module_at(table))
        is_pyopencls = library.parent.parts[-2:] == ("pyopencl", ".libs")
        return not is_pyopencls or library.name == Path(target.driver.library).name

    return [handle for handle, table in platforms(call).items() if is_chosen(table)]


def _chosen_devices(call: HeldCall, target: Target, platform: int) -> list[int]:
    if not platform:
        platform = next(iter(_chosen_platforms(call, target)), 0)
    if not platform:
        return []
    if target.device is None:
        return _listed(call, "clGetDeviceIDs", Kind.DEVICE, platform, call["device_type"])
    chosen = _listed(call, "clGetDeviceIDs", Kind.DEVICE, platform, cl.DEVICE_TYPE_ALL)[target.device :][:1]
    if call["device_type"] & cl.DEVICE_TYPE_DEFAULT:
        return chosen
    return [d for d in _listed(call, "clGetDeviceIDs", Kind.DEVICE, platform, call["device_type"]) if d in chosen]


def _give(call: HeldCall, handles: list[int], into: str, count: str) -> None:
    if call[into]:
        call.process.channel.write(call[into], packed(handles[: call["num_entries"]]))
    if call[count]:
        call.process.channel.write(call[count], struct.pack("=I", len(handles)))


def answer(call: HeldCall, target: Target) -> tuple[int, int] | None:
    """The status and the result of a call that must not see everything, or None for any other."""
    if call.name == "clGetPlatformIDs":
        found = _chosen_platforms(call, target)
        _give(call, found, "platforms", "num_platforms")
        return (0 if found else _NO_PLATFORM), 0
    if call.name == "clGetDeviceIDs" and (target.device is not None or not call["platform"]):
        found = _chosen_devices(call, target, call["platform"])
        _give(call, found, "devices", "num_devices")
        return (0 if found else _NO_DEVICE), 0
    if call.name == "clCreateContextFromType":
        platform = dict(call.properties).get(cl.CONTEXT_PLATFORM, 0)
        if platform and target.device is None:
            return None
        found = _chosen_devices(call, target, platform)
        if not found:
            return _NO_DEVICE, 0
        arguments = (call["properties"], len(found), SCRATCH + 8, call["pfn_notify"], call["user_data"], SCRATCH)
        reply = call.process.channel.invoke("clCreateContext", *arguments, scratch=packed([0, *found]))
        return signed(words(reply.payload)[0]), reply.value
    return None
