"""Host memory that is too small for a call, or does not live long enough. The spec has no error code for these."""

import math

from clinic.api.queries import BY_VALUE
from clinic.api.types import Role
from clinic.findings.rules import Rule, register
from clinic.findings.words import counted
from clinic.guard.layout import Mark
from clinic.host.call import Call, Site
from clinic.host.held import HeldCall
from clinic.host.memory import Memory, descriptor_of, format_of
from clinic.host.problem import Problem, rule, taking
from clinic.host.rules.queries import answer_size, calling_library

FREEING = r"(?:free|delete)"

FREED_IN_FLIGHT = register(
    Rule(
        "freed-while-in-use",
        "error",
        "host",
        """Host memory is freed while a command that does not block may still read or fill it.

        The command counts as running until the program has waited for something or asked about an event.

        Bad:
            float *values = calloc(256, sizeof *values);
            clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
            free(values);
        Good:
            float *values = calloc(256, sizeof *values);
            clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
            clFinish(queue);
            free(values);
        """,
    )
)


def freed_in_flight(lender: Call) -> Problem:
    size = counted(lender.record.block_size, "byte")
    message = f"the {size} behind `ptr` are freed before this command is known to have ended"
    freed = Site(lender.record.other_site, lender.record.other_script, FREEING)
    help = "make the call blocking, or wait for its event or call `clFinish` before the memory goes"
    return Problem(message, help, related=[(freed, "they are freed here")])


def _span(region: tuple[int, ...], row: int, layer: int, origin: tuple[int, ...] = (0, 0, 0)) -> int:
    """From the pointer to the last byte of a box. Widths are in bytes, and a pitch of 0 means packed."""
    width, height, depth = (*region, 1, 1)[:3]
    row = row or width
    layer = layer or row * height
    return origin[0] + width + (origin[1] + height - 1) * row + (origin[2] + depth - 1) * layer


def _needed(call: HeldCall) -> tuple[int, str]:
    """The bytes of host memory that a call touches, and why so many. 0 if that is not known."""
    if "param_value" in call:
        return min(answer_size(call) or 0, call["param_value_size"]), "the answer has"
    if "host_origin" in call:
        pitches = call["host_row_pitch"], call["host_slice_pitch"]
        return _span(call.words("region"), *pitches, call.words("host_origin")), "the region spans"
    if "size" in call:
        return call["size"], "`size` is"
    if image := call.memory("image"):
        format_, (width, *others) = image.format, call.words("region")
        pitches = (
            call.get("row_pitch") or call.get("input_row_pitch"),
            call.get("slice_pitch") or call.get("input_slice_pitch"),
        )
        return _span(
            (width * format_.pixel_size, *others), *pitches
        ) if format_ and format_.pixel_size else 0, "the region spans"
    shape, pixel = descriptor_of(call), format_of(call).pixel_size
    if not pixel or shape.num_mip_levels > 1:
        return 0, ""
    width, *others = shape.extent
    needed = max(
        _span((width * pixel, *others), shape.image_row_pitch, shape.image_slice_pitch), pixel * math.prod(shape.extent)
    )
    return needed, f"at {counted(pixel, 'byte')} a pixel the image has"


@rule("host-memory-too-small", taking("host", "chost", "answer"), "CL_INVALID_VALUE")
def host_memory_too_small(call: HeldCall) -> Problem | None:
    """A transfer, a new buffer or image, or an answer is larger than the heap block behind its pointer.

    No driver can tell, and the heap is damaged. Clinic stops the call.

    Bad:
        float *values = malloc(256);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 256 * sizeof(float), values, 0, NULL, NULL);
    Good:
        float *values = malloc(256 * sizeof(float));
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 256 * sizeof(float), values, 0, NULL, NULL);
    """
    record = call.record
    needed, why = _needed(call) if record.room else (0, "")
    if needed <= record.room:
        return None
    name = next(each.name for each in call.function.parameters if each.role in (Role.HOST, Role.ANSWER))
    offset = call[name] - record.block_start
    where = f"points {counted(offset, 'byte')} into" if offset else "points to"
    message = f"{why} {counted(needed, 'byte')}, but `{name}` {where} a heap block of {record.block_size}"
    factor, rest = divmod(needed, record.block_size)
    hint = f": {factor} times as much, so a `sizeof` or a number of channels may be missing" * (
        not rest and 1 < factor <= 16
    )
    return Problem(message, f"allocate {counted(needed + offset, 'byte')}{hint}")


@rule("query-variable-too-wide", taking("answer"), severity="warning")
def query_variable_too_wide(call: HeldCall) -> Problem | None:
    """An answer of 4 bytes is fetched into a variable of 8, whose other half is not zero and stays as it is.

    Bad:
        size_t count = -1;
        clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    Good:
        cl_uint count = -1;
        clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    """
    query = BY_VALUE.get(call["param_name"])
    if (
        not query
        or (query.size, query.function, call["param_value_size"]) != (4, call.name, 8)
        or not call["param_value"]
    ):
        return None
    rest = call.process.channel.read(call["param_value"] + 4, 4)
    if not rest or not any(rest) or call["param_value_size_ret"] or calling_library(call):
        return None
    message = f"`{query.name}` fills 4 of these 8 bytes, and the others keep {int.from_bytes(rest, 'little'):#x}"
    return Problem(message, "use a 32-bit type such as `cl_uint`", subject=query.name)


@rule(
    "host-pointer-freed", lambda function: function.is_command and "Unmap" not in function.name, "CL_INVALID_MEM_OBJECT"
)
def host_pointer_freed(call: HeldCall) -> Problem | None:
    """A memory object that was made with `CL_MEM_USE_HOST_PTR` is used after that memory was freed.

    The object lives in the host's memory for as long as it exists. Clinic stops the call.

    Bad:
        float *values = calloc(256, sizeof *values);
        cl_mem shared = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 1024, values, &err);
        free(values);
        clEnqueueCopyBuffer(queue, shared, buffer, 0, 0, 1024, 0, NULL, NULL);
    Good:
        float *values = calloc(256, sizeof *values);
        cl_mem copied = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 1024, values, &err);
        free(values);
        clEnqueueCopyBuffer(queue, copied, buffer, 0, 0, 1024, 0, NULL, NULL);
    """
    bound = [memory for _, memory in call.kernel.memories] if call.kernel else []
    for memory in [*(given.object for given in call.given), *bound]:
        if isinstance(memory, Memory) and memory.slot.marks & Mark.FREED:
            freed = Site(memory.slot.freed_site, memory.slot.freed_script, FREEING)
            message = f"this uses a {memory.noun} that lives in host memory which has been freed"
            help = f"free it after the {memory.noun} has been released, or use `CL_MEM_COPY_HOST_PTR`"
            return Problem(message, help, related=[*memory.history(), (freed, "its memory was freed here")])
    return None
