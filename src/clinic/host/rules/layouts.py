"""Data that the host and a kernel take for different types.

As in `contents.py`, the facts are noted while the call is held, and judged when the process has ended.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.guard.channel import words
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.kernels import Described, Kernel
from clinic.host.memory import Memory
from clinic.host.misfits import misfit
from clinic.host.places import is_librarys
from clinic.host.problem import LAUNCHES, Later, Problem, rule
from clinic.host.rules.contents import filled_site, giving, judged_later, may_follow_host_addresses
from clinic.host.surroundings import Data
from clinic.kernel.model import Element, Usage

_MEETINGS = f"{LAUNCHES}|clSetKernelArg|clEnqueueReadBuffer"
_LOWEST_ADDRESS = 1 << 22


class _Meeting(NamedTuple):
    """Host data, and the parameter that it is given to or has come from."""

    data: Data
    size: int
    kernel: Described
    parameter: int
    is_result: bool
    related: list[tuple[Site, str]]


def _is_users(call: HeldCall, site: Site) -> bool:
    return call.process.fact(("is users", site), lambda: not is_librarys(call.process.region.stack(*site[:2])))


def _meetings(call: HeldCall) -> Iterator[_Meeting]:
    kernel = call.kernel.described if call.kernel else None
    if buffer := call.memory("buffer"):
        last = buffer.slot.accesses[0]
        launcher = Kernel.with_id(call.process, last.kernel)
        kernel, site = launcher.described if launcher else None, Site(last.site, last.script, LAUNCHES)
        is_whole = not call["offset"] and not buffer.slot.children and not buffer.is_sub_buffer
        if (
            kernel
            and is_whole
            and _is_users(call, site)
            and (data := call.surroundings.data(call["ptr"], call["size"]))
        ):
            yield _Meeting(
                data,
                call["size"],
                kernel,
                last.offset,
                True,
                [(site, "the kernel was launched here"), *buffer.history()],
            )
    elif not call.kernel or not kernel or not _is_users(call, call.site):
        return
    elif call.name == "clSetKernelArg":
        parameter, size = call.kernel.parameter(call["arg_index"]), call["arg_size"]
        is_value = parameter and parameter.kind == "value" and call["arg_value"] and not call.record.ids[1]
        is_zero = not is_value or not (call.process.channel.read(call["arg_value"], size) or b"").strip(b"\0")
        if not is_zero and (data := call.surroundings.data(call["arg_value"], size)):
            yield _Meeting(data, size, kernel, call["arg_index"], False, [])
    else:
        for index, memory in call.kernel.memories:
            if memory.slot.content and not call.kernel.has_twice(memory):
                data = call.process.sights.contents[memory.slot.content - 1]
                filled = filled_site(memory)
                related = [
                    (filled, "the data came from here"),
                    *(each for each in memory.history() if each[0] != filled),
                    *giving(call, index, memory),
                ]
                yield _Meeting(data, memory.size, kernel, index, False, related)


@lru_cache(maxsize=1)  # two rules ask
def _listed_meetings(call: HeldCall) -> list[_Meeting]:
    return [] if call.surroundings.is_opaque else list(_meetings(call))


def _judge(meeting: _Meeting, word: Callable[[_Meeting, Element, str], Problem], *, is_layout: bool) -> Problem | None:
    usage = meeting.kernel.usage()
    reading = usage.readings.get(meeting.parameter) if usage and usage.is_settled else None
    if not reading or not (reading.writes if meeting.is_result else reading.reads):
        return None
    found = [misfit(view, reading.element, meeting.size) for view in meeting.data.views]
    if not all(found) or not found[0] or found[0].is_layout != is_layout:
        return None
    return (
        word(meeting, reading.element, found[0].how)._replace(related=meeting.related)
        if meeting.data.is_sure()
        else None
    )


def _is_result_used(call: HeldCall, buffers: list[int]) -> bool:
    """Whether one of a launch's buffers has since gone to the host, to a copy or to another kernel."""
    sequence, kernel = call.record.sequence, call.record.ids[1]
    for memory in filter(None, (Memory.with_id(call.process, each) for each in buffers)):
        last = memory.slot.accesses[0]
        is_passed_on = last.sequence > sequence and last.kernel not in (0, kernel)
        if (
            is_passed_on
            or memory.slot.fetched > sequence
            or memory.flags & cl.MEM_USE_HOST_PTR
            or memory.sort != "buffer"
        ):
            return True
    return False


def _defer(call: HeldCall, word: Callable[[_Meeting, Element, str], Problem], *, is_layout: bool) -> None:
    def later(meeting: _Meeting) -> Later:
        buffers = [each.id for _, each in call.kernel.memories] if call.kernel and call.function.is_command else []

        subject, reported = (meeting.kernel.name, meeting.parameter, meeting.data.views), call.process.sights.misfits

        def judge() -> Problem | None:
            problem = _judge(meeting, word, is_layout=is_layout)
            if not problem or (buffers and not _is_result_used(call, buffers)):
                return problem and problem._replace(probe=True)
            if meeting.is_result and subject in reported:
                reported[subject].append((call.site, "and the results are read so here"))
                return None
            reported.setdefault(subject, meeting.related)
            return problem

        return Later(subject, judge)

    call.later += map(later, _listed_meetings(call))


def _opening(meeting: _Meeting) -> str:
    view = meeting.data.views[0]
    host = f"{'NumPy' if meeting.data.is_numpys else 'host'} data of type `{view.name}`"
    argument = meeting.kernel.describe(meeting.parameter)
    return f"the results in {argument} are read as {host}" if meeting.is_result else f"{argument} is given {host}"


def _other_type(meeting: _Meeting, device: Element, how: str) -> Problem:
    scalar = device.scalar
    prefix = {"float": "float", "signed": "int", "unsigned": "uint"}.get(scalar.kind)
    if "addresses" in how:
        help = "put all the rows in one flat array, and index it with `row * width + column`"
    elif not prefix:
        help = f"use the same types on both sides as in `{device.name}`"
    elif meeting.data.is_numpys:
        help = f"use `np.{prefix}{8 * scalar.size}`, or change the kernel's type"
    else:
        name = (
            {1: "char", 2: "short", 4: "int", 8: "long"} if prefix != "float" else {2: "half", 4: "float", 8: "double"}
        )
        help = f"use `cl_{'u' * (prefix == 'uint')}{name[scalar.size]}` on the host, or change the kernel's type"
    # A C program may read results that it does not need into any array that is large enough.
    is_sink = meeting.is_result and not meeting.data.is_numpys and meeting.data.views[0].scalar.size == scalar.size
    return Problem(f"{_opening(meeting)}: {how}", help, probe=is_sink)


def _other_layout(meeting: _Meeting, device: Element, how: str) -> Problem:
    if device.kind == "vector":
        help = "give each element a fourth value on the host, or take scalars in the kernel and use `vload3`"
    elif meeting.data.is_numpys:
        help = "have `cl.tools.match_dtype_to_c_struct` lay the dtype out"
    else:
        help = "declare the same members in the same order on the host, in `cl_` types such as `cl_float4`"
    return Problem(f"{_opening(meeting)}, which is laid out differently: {how}", help)


@rule("data-of-other-type", _MEETINGS, severity="warning")
def data_of_other_type(call: HeldCall) -> Problem | None:
    """A kernel computes with numbers of another type than the host gave it, or than the host reads back.

    The host's type comes from the debug information, or from the NumPy array. Bytes pass for any type, and so does all
    that a kernel only copies, casts or takes apart bit by bit. If nothing uses the launch's results, this is a note.

    Bad:
        double values[128] = {1.5};
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    Good:
        float values[256] = {1.5};
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    """
    _defer(call, _other_type, is_layout=False)
    return None


@rule("struct-layout-differs", _MEETINGS, severity="warning")
def struct_layout_differs(call: HeldCall) -> Problem | None:
    """A struct's members lie at other offsets or have other types on the host than in the kernel, or its size differs.

    On the device a vector is aligned to its size, and one of 3 takes the room of 4.

    Bad:
        struct { float mass, place[3]; } bodies[64] = {1};
        cl_kernel move = kernel_from("struct body { float mass; float3 place; };"
                                     "kernel void k(global struct body *b) { b->place *= b->mass; }");
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof bodies, bodies, 0, NULL, NULL);
        clSetKernelArg(move, 0, sizeof buffer, &buffer);
        clEnqueueTask(queue, move, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof bodies, bodies, 0, NULL, NULL);
    Good:
        struct { cl_float mass; cl_float3 place; } bodies[32] = {1};
        cl_kernel move = kernel_from("struct body { float mass; float3 place; };"
                                     "kernel void k(global struct body *b) { b->place *= b->mass; }");
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof bodies, bodies, 0, NULL, NULL);
        clSetKernelArg(move, 0, sizeof buffer, &buffer);
        clEnqueueTask(queue, move, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof bodies, bodies, 0, NULL, NULL);
    """
    _defer(call, _other_layout, is_layout=True)
    return None


@rule("host-address-in-argument", "clSetKernelArg")
def host_address_in_argument(call: HeldCall) -> Problem | None:
    """A struct that is passed by value holds an address of the host's memory, which the kernel uses as a pointer.

    Only memory from `clSVMAlloc` may be reached so, unless the device shares all of the host's.

    Bad:
        struct { void *values; long count; } list = {data, 256};
        cl_kernel clear = kernel_from("struct list { ulong values, count; };"
                                      "kernel void k(struct list l) { *(global float *)l.values = 0; }");
        clSetKernelArg(clear, 0, sizeof list, &list);
    Good:
        struct { void *values; long count; } list = {clSVMAlloc(context, 0, 1024, 0), 256};
        cl_kernel clear = kernel_from("struct list { ulong values, count; };"
                                      "kernel void k(struct list l) { *(global float *)l.values = 0; }");
        clSetKernelArg(clear, 0, sizeof list, &list);
    """
    kernel, index = call.kernel, call["arg_index"]
    parameter = kernel.parameter(index) if kernel else None
    if not kernel or not parameter or parameter.base != "struct" or may_follow_host_addresses(call):
        return None
    values = words(call.process.channel.read(call["arg_value"], min(call["arg_size"], 4096)) or b"")
    rooms = {
        8 * at: call.surroundings.room(value) for at, value in enumerate(values) if _LOWEST_ADDRESS < value < 1 << 47
    }
    hosts, argument = {offset for offset, room in rooms.items() if room and room.kind != "svm"}, kernel.describe(index)

    def judge(usage: Usage) -> Problem | None:
        member = next((name for offset, name in usage.pointers[index] if offset in hosts), None)
        message = f"the member `{member}` in {argument} holds an address of the host's memory"
        return Problem(message, "pass each array as a buffer of its own") if member else None

    call.later += filter(None, [judged_later(call, judge, index)] if hosts else [])
    return None
