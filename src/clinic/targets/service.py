"""What a driver's worker can be asked. It has one device of one driver open."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from clinic.api import constants as cl
from clinic.api.images import IMAGE_TYPES
from clinic.api.queries import QUERIES
from clinic.targets.embedded import correct_cpu
from clinic.targets.icd import Platform, Refusal, platforms_of, words
from clinic.workers.serve import note

__all__ = ["build", "describe", "load", "use"]

_RGBA = 0x10B5
_MOST_KERNELS = 1 << 16
_MOST_PRINTED = 1 << 20
_SIDES = ("image_width", "image_height", "image_depth", "image_array_size")


class _Open(NamedTuple):
    platform: Platform
    device: int
    context: int


_devices: list[tuple[Platform, int]] = []
_open: list[_Open] = []
_queue: list[int] = []
_cpu_change: dict[str, str] = {}


def load(library: str) -> tuple[str, str]:
    """What is lacking (`library`, `entry`, `platform`, `device` or nothing), and the dynamic linker's words."""
    note("stage load")
    try:
        _cpu_change.update(correct_cpu(library))
        handles = platforms_of(library)
    except OSError as error:
        return "library", str(error)
    _devices[:] = [(platform, device) for platform in map(Platform, handles or ()) for device in platform.devices()]
    return "entry" if handles is None else "platform" if not handles else "" if _devices else "device", ""


def describe() -> list[dict[str, Any]]:
    """For each device, what it and its platform answer."""
    note("stage query")

    def answers(platform: Platform, function: str, subject: int) -> dict[str, Any]:
        asked = (name for name, query in QUERIES.items() if query.function == function and not query.kind)
        return {name: answer for name in asked if (answer := platform.info(name, subject)) is not None}

    return [
        answers(platform, "clGetPlatformInfo", platform.handle)
        | answers(platform, "clGetDeviceInfo", device)
        | _cpu_change
        for platform, device in _devices
    ]


def use(index: int) -> None:
    note("stage context")
    platform, device = _devices[index]
    properties = words(cl.CONTEXT_PLATFORM, platform.handle, 0)
    _open[:] = [_Open(platform, device, platform.create("clCreateContext", properties, 1, words(device), None, None))]


@contextlib.contextmanager
def _printed() -> Iterator[bytearray]:
    text, usual = bytearray(), os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        try:
            yield text
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(usual, 1)
            os.close(usual)
        text += os.pread(file.fileno(), _MOST_PRINTED, 0)


def _launch(kernel: int, global_size: Any, local_size: Any, arguments: Any) -> tuple[Any, ...]:
    """Gives the members of a `Run`."""
    platform, device, context = _open[0]
    _queue[:] = _queue or [platform.create("clCreateCommandQueue", context, device, 0)]
    flags = cl.MEM_READ_WRITE | cl.MEM_COPY_HOST_PTR
    reads: list[tuple[Any, ...]] = []
    results = [ctypes.create_string_buffer(len(data) * (kind in ("buffer", "image"))) for kind, data, _ in arguments]
    with contextlib.ExitStack() as made:
        for index, ((kind, data, (image_type, channels, side)), result) in enumerate(
            zip(arguments, results, strict=True)
        ):
            handle = 0
            if kind == "buffer":
                handle = platform.create("clCreateBuffer", context, flags, len(data), data)
                reads.append(("clEnqueueReadBuffer", handle, 1, 0, len(data), result))
            elif kind == "image":
                axes = [axis.field for axis in IMAGE_TYPES[image_type].axes]
                descriptor = words(image_type, *(side * (field in axes) for field in _SIDES), 0, 0, 0, 0)
                handle = platform.create(
                    "clCreateImage", context, flags, words(_RGBA | channels << 32), descriptor, data
                )
                region = words(*[side] * len(axes), *[1] * (3 - len(axes)))
                reads.append(("clEnqueueReadImage", handle, 1, words(0, 0, 0), region, 0, 0, result))
            elif kind == "sampler":
                handle = platform.create("clCreateSampler", context, 0, cl.ADDRESS_CLAMP_TO_EDGE, cl.FILTER_NEAREST)
            if handle:
                made.callback(platform.call, "clReleaseSampler" if kind == "sampler" else "clReleaseMemObject", handle)
            value = (8, words(handle)) if handle else (len(data), None if kind == "local" else data)
            try:
                platform.call("clSetKernelArg", kernel, index, *value)
            except Refusal as refusal:
                return (), b"", f"{refusal} for argument {index}"
        if not global_size:
            return (), b""
        with _printed() as printed:
            sizes = len(global_size), None, words(*global_size), words(*local_size)
            platform.call("clEnqueueNDRangeKernel", _queue[0], kernel, *sizes, 0, None, None)
            platform.call("clFinish", _queue[0])
        for function, *rest in reads:
            platform.call(function, _queue[0], *rest, 0, None, None)
    return tuple(result.raw for result in results), bytes(printed)


def _figures(kernel: int) -> dict[str, int | None]:
    platform, device, _ = _open[0]
    queries = {
        "work_group_size": "WORK_GROUP_SIZE",
        "local_memory": "LOCAL_MEM_SIZE",
        "private_memory": "PRIVATE_MEM_SIZE",
    }
    return {name: platform.info(f"CL_KERNEL_{query}", kernel, device) for name, query in queries.items()}


def _binary(program: int, *, is_wanted: bool) -> bytes | None:
    platform = _open[0].platform
    size = sum(platform.info("CL_PROGRAM_BINARY_SIZES", program) or ())
    if not size or not is_wanted:
        return None
    binary = ctypes.create_string_buffer(size)
    platform.call(
        "clGetProgramInfo", program, QUERIES["CL_PROGRAM_BINARIES"].value, 8, words(ctypes.addressof(binary)), None
    )
    return binary.raw


def _kernels(program: int, only_kernel: str) -> list[int]:
    platform, count = _open[0][0], ctypes.c_uint32()
    if only_kernel:
        return [platform.create("clCreateKernel", program, only_kernel.encode())]
    platform.call("clCreateKernelsInProgram", program, 0, None, ctypes.byref(count))
    handles = words(*[0] * min(count.value, _MOST_KERNELS))
    if count.value:
        platform.call("clCreateKernelsInProgram", program, len(handles), handles, None)
    return list(handles)


def build(
    source: bytes, options: str, until: str, launches: Any, wants_binary: bool, only_kernel: str = ""
) -> dict[str, Any]:
    """Takes and gives plain values, so that the worker imports little."""
    platform, device, context = _open[0]
    answer: dict[str, Any] = {"stage": "build", "refusal": "", "log": "", "kernels": {}, "binary": None, "runs": []}

    def begin(stage: str) -> None:
        note(f"stage {stage}")
        answer["stage"] = stage

    with contextlib.ExitStack() as made:
        try:
            begin("build")
            program = platform.program(context, source)
            made.callback(platform.call, "clReleaseProgram", program)
            try:
                platform.call("clBuildProgram", program, 1, words(device), os.fsencode(options), None, None)
            finally:
                answer["log"] = platform.info("CL_PROGRAM_BUILD_LOG", program, device) or ""
            if until == "build":
                return answer
            begin("create-kernel")
            handles = _kernels(program, only_kernel)
            kernels = {platform.info("CL_KERNEL_FUNCTION_NAME", kernel): kernel for kernel in handles}
            for name, kernel in kernels.items():
                made.callback(platform.call, "clReleaseKernel", kernel)
                answer["kernels"][name] = _figures(kernel)
            if until == "get-binary":
                begin("get-binary")
                answer["binary"] = _binary(program, is_wanted=wants_binary)
        except Refusal as refusal:
            return answer | {"refusal": str(refusal)}
        for number, (name, *launch) in enumerate(launches):
            note(f"stage launch {number}")
            try:
                answer["runs"].append(
                    _launch(kernels[name], *launch) if name in kernels else ((), b"", "no such kernel")
                )
            except Refusal as refusal:
                answer["runs"].append(((), b"", str(refusal)))
    return answer
