"""Host memory that is too small for a call. The spec has no error code for this."""

from collections.abc import Iterator

from clinic.api.functions import Function
from clinic.api.queries import BY_VALUE
from clinic.api.types import Role
from clinic.findings.words import counted
from clinic.host.held import HeldCall
from clinic.host.host_sizes import host_bytes
from clinic.host.problem import Problem, no_codes, rule, taking
from clinic.host.rules.queries import answer_size, calling_library
from clinic.host.surroundings import Room

_LARGEST_FACTOR = 16
# Pointers whose size is simply another parameter.
_SIZED = {"arg_value": "arg_size", "pattern": "pattern_size", "il": "length", "spec_value": "spec_size"}
_SHARED = ("dst_ptr", "src_ptr", "svm_ptr")


def _takes_memory(function: Function) -> bool:
    return taking("host", "chost", "answer", *_SIZED, *_SHARED)(function) and "SVMUnmap" not in function.name


def _needs(call: HeldCall) -> Iterator[tuple[str, int, str]]:
    """Each pointer, the bytes that the call touches there, and why so many."""
    has_own_code = call.surroundings.has_own_code
    for name, role in ((each.name, each.role) for each in call.function.parameters if call[each.name]):
        if role == Role.HOST:
            yield name, *host_bytes(call)
        elif role == Role.ANSWER and (has_own_code or call.record.room):
            if call.surroundings.too_small(call[name], call["param_value_size"]):
                yield name, min(answer_size(call) or 0, call["param_value_size"]), "the answer has"
        elif name in _SHARED:
            yield name, call["size"], "`size` is"
        elif name in _SIZED and has_own_code:
            yield name, call.get(_SIZED[name]), f"`{_SIZED[name]}` is"


def _help(call: HeldCall, address: int, needed: int, room: Room) -> str:
    type_ = room.element.name if room.element else ""
    if type_.startswith(("vector<", "basic_string<", "string")):
        return f"pass `{room.name}.data()`: `&{room.name}` is the address of the container, not of what it holds"
    [first] = call.process.channel.read_words(address, 1) or (0,)
    behind = call.surroundings.room(first) if first else None
    if room.element and room.element.kind == "pointer":
        return f"pass `{room.name}`, not `&{room.name}`: this is the address of the pointer, not of what it points to"
    if behind and behind.start == first and behind.size >= needed:
        return f"it leads to a pointer to {counted(behind.size, 'byte')}: if that is the data, leave out the `&`"
    if "param_value" in call or "arg_value" in call:
        return f"use a variable of {counted(needed, 'byte')}, and pass its `sizeof`"
    factor, rest = divmod(needed, room.size)
    is_multiple = not rest and 1 < factor <= _LARGEST_FACTOR and room.kind != "frame"
    hint = f": {factor} times as much, so a `sizeof` or a number of channels may be missing" * is_multiple
    if room.kind == "frame":
        return f"give it {counted(needed, 'byte')}; if it is the address of a pointer, leave out the `&`"
    verb = f"give `{room.name}`" if room.name else "map" if room.kind == "view" else "allocate"
    return f"{verb} {counted(needed + address - room.start, 'byte')}{hint}"


@rule("host-memory-too-small", _takes_memory, "CL_INVALID_VALUE", codes=no_codes, stops=True)
def host_memory_too_small(call: HeldCall) -> Problem | None:
    """A transfer, a new buffer or image, an argument or an answer is larger than the memory behind its pointer.

    That may be a heap block, a variable, a mapping or an SVM allocation. No driver can tell, and what lies next to it
    is read or overwritten.

    Bad:
        float *values = malloc(256);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 256 * sizeof(float), values, 0, NULL, NULL);
    Good:
        float *values = malloc(256 * sizeof(float));
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 256 * sizeof(float), values, 0, NULL, NULL);
    """
    for name, needed, why in _needs(call):
        if room := call.surroundings.too_small(call[name], needed):
            message = f"{why} {counted(needed, 'byte')}, but `{name}` {room.seen_from(call[name])}"
            return Problem(message, _help(call, call[name], needed, room))
    return None


def _is_wide_integer(call: HeldCall, address: int) -> bool:
    """A program that asks how much was written may use one variable for answers of any width."""
    room = call.surroundings.room(address) if call.surroundings.has_own_code else None
    if not room or not room.element or room.start != address or call.get("param_value_size_ret"):
        return False
    return room.size == 8 and room.element.kind in ("signed", "unsigned") and room.is_sure(4)


@rule("query-variable-too-wide", taking("answer", "out_u32"), severity="warning")
def query_variable_too_wide(call: HeldCall) -> Problem | None:
    """An answer of 4 bytes is fetched into a variable of 8, whose other half is not zero and stays as it is.

    Bad:
        size_t count = -1;
        clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    Good:
        cl_uint count = -1;
        clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    """
    query = BY_VALUE.get(call.get("param_name"))
    if query and (query.size, query.function) == (4, call.name):
        what, address = query.name, call["param_value"]
        is_wide = call["param_value_size"] == 8 and not call["param_value_size_ret"]
    else:
        what = next((each.name for each in call.function.parameters if each.type == "out_u32"), "")
        address, is_wide = call.get(what), False
    if not address or not (is_wide or _is_wide_integer(call, address)):
        return None
    rest = call.process.channel.read(address + 4, 4)
    if not rest or not any(rest) or calling_library(call):
        return None
    message = f"`{what}` fills 4 of these 8 bytes, and the others keep {int.from_bytes(rest, 'little'):#x}"
    return Problem(message, "use a 32-bit type such as `cl_uint`", subject=what)
