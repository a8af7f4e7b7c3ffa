"""Lists, sizes, texts and results that do not fit the memory behind their pointers."""

from collections.abc import Iterator

from clinic.api.functions import Function, Parameter
from clinic.api.types import Role
from clinic.findings.words import counted
from clinic.guard.channel import signed
from clinic.guard.layout import SCRATCH
from clinic.host.held import HeldCall
from clinic.host.problem import Problem, no_codes, rule, taking

_RESULTS = {"out_size": (8, "size_t"), "out_u32": (4, "cl_uint"), "status": (4, "cl_int")}
# These list as many as there are, however much room the program claims to have.
_LISTINGS = {"clCreateKernelsInProgram": "num_kernels", "clGetSupportedImageFormats": "num_entries"}
_MOST_STRINGS = 256
_DEPTH = 0x10BD  # the one channel order whose colour is a single number


def _is_array(parameter: Parameter) -> bool:
    return parameter.link >= 0 or parameter.type in ("triple", "span", "sizes", "out_formats", "kernel[new]")


def _takes_arrays(function: Function) -> bool:
    is_copied = taking("fill_color", "properties", "signed_properties", *_RESULTS)(function)
    return is_copied or any(map(_is_array, function.parameters))


def _listed(call: HeldCall, parameter: Parameter) -> int:
    capacity = call[_LISTINGS[call.name]]
    if not call.surroundings.too_small(call[parameter.name], 8 * capacity):
        return 0
    subject = [call[each.name] for each in call.function.parameters[: parameter.position - 1]]
    reply = call.process.channel.invoke(call.name, *subject, 0, 0, SCRATCH, room=4)
    return 0 if signed(reply.value) else min(capacity, int.from_bytes(reply.payload, "little"))


def _need(call: HeldCall, parameter: Parameter) -> tuple[int, str, str]:
    """The bytes that the driver will touch, why so many, and the cure."""
    if parameter.type in _RESULTS:
        size, type_ = _RESULTS[parameter.type]
        return size, f"the driver stores a `{type_}`", f"declare it as `{type_}`"
    if parameter.role == Role.DIMENSIONS:
        count = call["work_dim"] if call["work_dim"] <= 3 else 0
        return 8 * count, f"`work_dim` is {count}", f"pass an array of {count} `size_t`"
    if parameter.role == Role.WORDS and _is_array(parameter):
        help = f"pass {parameter.words} `size_t`"
        help += ", with 0 in an origin and 1 in a region for an unused dimension" * (parameter.type == "triple")
        return 8 * parameter.words, f"the driver reads {parameter.words} sizes", help
    if parameter.role == Role.PROPERTIES:
        return 16 * len(call.properties) + 8, "the driver reads on until a name is 0", "end the list with 0"
    if parameter.name == "fill_color":
        image = call.memory("image")
        is_four = image and image.format and image.format.order != _DEPTH
        return 16 if is_four else 0, "a colour has 4 channels of 4 bytes", "pass a `cl_float4` or a `cl_uint4`"
    if call.name in _LISTINGS and _is_array(parameter):
        count = _listed(call, parameter)
        return 8 * count, f"the driver lists {count}", "ask for their number first, and make that much room"
    counts = [each.name for each in call.function.parameters[: parameter.position] if each.type == "count"]
    if not _is_array(parameter) or not counts:
        return 0, "", ""
    help = "pass the number of its entries, not of its bytes" if parameter.link >= 0 else "pass a `size_t` for each"
    return 8 * call[counts[-1]], f"`{counts[-1]}` is {call[counts[-1]]}", help


@rule("array-too-short", _takes_arrays, "CL_INVALID_VALUE", codes=no_codes, stops=True)
def array_too_short(call: HeldCall) -> Problem | None:
    """A list, an array of sizes or a variable for a result is smaller than what the driver reads or stores there.

    Clinic knows the size of a variable from the program's debug information.

    Bad:
        size_t origin[2] = {0, 0}, region[3] = {16, 16, 1};
        clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, data, 0, NULL, NULL);
    Good:
        size_t origin[3] = {0, 0, 0}, region[3] = {16, 16, 1};
        clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, data, 0, NULL, NULL);
    """
    for parameter in call.function.parameters if call.surroundings.has_own_code else ():
        address = call[parameter.name]
        needed, why, help = _need(call, parameter) if address else (0, "", "")
        if room := call.surroundings.too_small(address, needed):
            amount = f", which takes {counted(needed, 'byte')}" * (parameter.role != Role.PROPERTIES)
            message = f"{why}{amount}, but `{parameter.name}` {room.seen_from(address)}"
            return Problem(message, help, subject=parameter.name)
    return None


def _texts(call: HeldCall) -> Iterator[tuple[str, int, int]]:
    """The name and the address of each, and its length if the program gives one."""
    for parameter in call.function.parameters:
        if parameter.role == Role.TEXT and call[parameter.name] and call.surroundings.has_own_code:
            yield parameter.name, call[parameter.name], 0
        elif parameter.name in ("strings", "binaries"):
            count, read = min(call.count_of(parameter)[1], _MOST_STRINGS), call.process.channel.read_words
            lengths = (call["lengths"] and read(call["lengths"], count)) or [0] * count
            for index, address in enumerate(read(call[parameter.name], count) or ()):
                if lengths[index] or parameter.name == "strings":
                    yield f"{parameter.name}[{index}]", address, lengths[index]


@rule("text-overruns", taking("text", "strings", "binaries"), "CL_INVALID_VALUE", codes=no_codes, stops=True)
def text_overruns(call: HeldCall) -> Problem | None:
    """A source or another text has no NUL before the end of its memory, or is said to be longer than that.

    The driver then compiles whatever lies next to it, which is often harmless until it is not.

    Bad:
        const char *text = memcpy(malloc(strlen(SOURCE)), SOURCE, strlen(SOURCE));
        clCreateProgramWithSource(context, 1, &text, NULL, &err);
    Good:
        const char *text = memcpy(malloc(strlen(SOURCE)), SOURCE, strlen(SOURCE));
        clCreateProgramWithSource(context, 1, &text, &(size_t){strlen(SOURCE)}, &err);
    """
    for name, address, length in _texts(call):
        needed = length or len(call.process.channel.read_text(address) or b"") + 1
        room = call.surroundings.too_small(address, needed)
        if not room and not length and (block := call.surroundings.room(address)) and block.kind == "heap":
            room = block if address + needed > block.end else None  # a NUL in its padding is luck
        if room and length:
            message = f"its entry of `lengths` is {length}, but `{name}` {room.seen_from(address)}"
            return Problem(message, "pass the length of the text itself", subject=name)
        if room:
            help = "allocate one byte more and store 0 there" + ", or pass its length" * ("lengths" in call)
            return Problem(f"`{name}` has no NUL at its end: it {room.seen_from(address)}", help, subject=name)
    return None
