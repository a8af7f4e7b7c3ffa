"""Info queries."""

from pathlib import Path

from clinic.api.queries import BY_VALUE, query_name
from clinic.findings.words import counted
from clinic.guard.channel import words
from clinic.host.builds import Program
from clinic.host.held import HeldCall
from clinic.host.ledger import achievement
from clinic.host.places import is_library
from clinic.host.problem import Problem, rule, taking
from clinic.host.rules.platforms import failed_with

_TYPES = {4: "a 32-bit type such as `cl_uint`", 8: "a 64-bit type such as `size_t` or `cl_ulong`"}


def answer_size(call: HeldCall) -> int | None:
    query = BY_VALUE.get(call["param_name"])
    if not query or query.function != call.name or not call["param_value"]:
        return None
    # Asking for the size of the binaries would make some drivers compile, and the others' size depends on an input.
    if query.size or query.name == "CL_PROGRAM_BINARIES" or "input_value" in call:
        return query.size
    before = call.function.parameters[: call.function.by_name["param_name"].position]
    subject = [call[parameter.name] for parameter in before]
    return call.process.answer_size(query.name, *subject) if subject[0] else None


def calling_library(call: HeldCall) -> str | None:
    """The library of bindings that made the call. With `ctypes` and its like, the sizes are the program's own."""
    callers = [frame.file for frame in call.process.region.stack(call.site.native).native[:1]]
    return next((Path(file).name for file in callers if file and is_library(file) and "ffi" not in file), None)


@rule("query-buffer-too-small", taking("answer"), "CL_INVALID_VALUE")
def query_buffer_too_small(call: HeldCall) -> Problem | None:
    """The answer to an info query does not fit the room that is given for it.

    The driver then writes nothing at all, not even a part. It is a note if the program asks again with enough room.

    Bad:
        char name[4];
        clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof name, name, NULL);
    Good:
        size_t size;
        clGetDeviceInfo(device, CL_DEVICE_VERSION, 0, NULL, &size);
        clGetDeviceInfo(device, CL_DEVICE_VERSION, size, malloc(size), NULL);
    """
    needed, room = answer_size(call), call["param_value_size"]
    if not needed or needed <= room:
        return None
    query = BY_VALUE[call["param_name"]]
    message = f"`{query.name}` needs {counted(needed, 'byte')} but `param_value_size` is {room}"
    if library := calling_library(call):
        help = f"`{library}` chose that size, so the mistake is that library's: do without this query, and report it"
        return Problem(message, help, subject=query.name, probe=True)
    if query.size:
        help = f"use {_TYPES.get(needed, 'an array of three `size_t`')}, and pass its `sizeof`"
        return Problem(message, help, subject=query.name)
    help = "ask for the size first, with 0, NULL and `&size`, and then allocate that much"
    return Problem(message, help, subject=query.name, unless=achievement(call))


@rule("binaries-not-pointers", "clGetProgramInfo", "CL_INVALID_VALUE")
def binaries_not_pointers(call: HeldCall) -> Problem | None:
    """`CL_PROGRAM_BINARIES` is not given an array of pointers.

    Unlike every other query it reads `param_value`: one pointer for each device, to memory that it then fills.

    Bad:
        size_t size;
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, size, memset(malloc(size), 1, size), NULL);
    Good:
        size_t size;
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        unsigned char *bytes = malloc(size);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL);
    """
    program, channel = call.object("program", Program), call.process.channel
    if not program or query_name(call["param_name"]) != "CL_PROGRAM_BINARIES" or not call["param_value"]:
        return None
    call.is_cacheable = False
    count = min(len(program.devices), call["param_value_size"] // 8)
    for index, pointer in enumerate(channel.read_words(call["param_value"], count) or ()):
        # Where there is no binary, the driver leaves the pointer alone: an empty container's may be anything.
        if (
            pointer
            and channel.read(pointer, 1) is None
            and any(words(program.info("CL_PROGRAM_BINARY_SIZES"))[index:][:1])
        ):
            help = "pass an array of `unsigned char *`, each with room for its entry of `CL_PROGRAM_BINARY_SIZES`"
            return Problem(f"`param_value[{index}]` is {pointer:#x}, which points to no memory", help)
    return None


@rule("query-of-other-function", taking("answer"), after=True, also=["CL_INVALID_VALUE"])
def query_of_other_function(call: HeldCall) -> Problem | None:
    """An info query is put to a function that does not answer it.

    Bad:
        size_t limit;
        clGetKernelInfo(kernel, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    Good:
        size_t limit;
        clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    """
    query = BY_VALUE.get(call["param_name"])
    if not query or query.function == call.name:
        return None
    return Problem(f"`{call.name}` does not answer `{query.name}`", f"ask `{query.function}`", subject=query.name)


@rule(
    "query-unsupported",
    taking("answer"),
    probe=True,
    after=True,
    also=["CL_INVALID_VALUE", "CL_KERNEL_ARG_INFO_NOT_AVAILABLE"],
)
def query_unsupported(call: HeldCall) -> Problem | None:
    """The driver does not answer an info query.

    The query belongs to an extension or a newer version, or does not apply to this object.

    Bad:
        if (clGetDeviceInfo(device, 0x4000, sizeof data, data, NULL)) exit(1);
    Good:
        if (clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof data, data, NULL)) exit(1);
    """
    if not failed_with(call, "CL_INVALID_VALUE", "CL_KERNEL_ARG_INFO_NOT_AVAILABLE"):
        return None
    help = "check the platform's version and the device's extensions first"
    if not failed_with(call, "CL_INVALID_VALUE"):
        help = "build the program from source, with `-cl-kernel-arg-info`"
    elif call["param_value"] and not (call["param_name"] in BY_VALUE and answer_size(call)):
        help += f", and that the answer fits in {counted(call['param_value_size'], 'byte')}"
    return Problem(f"the driver does not answer the query `{query_name(call['param_name'])}`", help)
