"""Commands that touch the same memory, with nothing to order them."""

from collections.abc import Iterator
from typing import NamedTuple

from clinic.api.functions import FUNCTIONS
from clinic.guard.layout import Access
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.kernels import Described, Kernel
from clinic.host.memory import Memory
from clinic.host.problem import Later, Problem, rule

_COMMANDS = "clEnqueue((Read|Write|Fill|Copy|Map)Buffer|NDRangeKernel|Task)"


class _Transfer(NamedTuple):
    writes: bool
    is_whole: bool


class _Launch(NamedTuple):
    kernel: Described | None
    parameter: int
    is_from_start: bool


def _deeds(side: _Transfer | _Launch, other: _Transfer | _Launch) -> tuple[bool, bool]:
    """Whether one command is sure to read, and to write, bytes that the other one may use.

    The guard names only transfers that overlap each other, or else that start where the buffer does.
    """
    if isinstance(side, _Transfer):
        return not side.writes, side.writes
    usage = side.kernel.usage() if side.kernel else None
    use = usage.buffers.get(side.parameter) if usage else None
    if use and isinstance(other, _Transfer) and other.is_whole:
        return use.is_read, use.is_written
    return (use.reads_start, use.writes_start) if use and side.is_from_start else (False, False)


def _own_sides(call: HeldCall) -> Iterator[tuple[int, Memory, _Transfer | _Launch]]:
    """Numbered as the guard does."""
    if kernel := call.kernel:
        is_from_start = "global_work_offset" not in call or not any(call.words("global_work_offset"))
        for index, memory in kernel.memories:
            yield index, memory, _Launch(kernel.described, index, is_from_start)
    buffers = (given.object for given in call.given if isinstance(given.object, Memory))
    for index, buffer in enumerate(buffers):
        writes = bool(index) or call.name in ("clEnqueueWriteBuffer", "clEnqueueFillBuffer")
        yield index, buffer, _Transfer(writes, call["size"] == buffer.size)


def _later(call: HeldCall, buffer: Memory, own: _Transfer | _Launch, last: Access) -> Later:
    kernel, site = (
        Kernel.with_id(call.process, last.kernel),
        Site(last.site, last.script, FUNCTIONS[last.function].name),
    )
    other: _Transfer | _Launch = _Transfer(bool(last.writes), last.size == buffer.size)
    if last.kernel:
        other = _Launch(kernel.described if kernel else None, last.offset, bool(last.size))
    where = "this out-of-order queue" if last.queue == call.record.ids[0] else "another queue"
    help = "add that command's event to this one's wait list, or wait for it first"

    def judge() -> Problem | None:
        (reads, writes), (has_read, has_written) = _deeds(own, other), _deeds(other, own)
        if not (writes and (has_read or has_written)) and not (reads and has_written):
            return None
        message = (
            f"this {'writes' if writes else 'reads'} bytes of a buffer that an earlier command on {where} "
            f"{'writes' if has_written else 'reads'}, and nothing orders the two"
        )
        return Problem(message, help, related=[(site, "that command was enqueued here"), *buffer.history()])

    return Later((site, own[1:], other[1:]), judge)


@rule("unordered-commands", _COMMANDS, severity="warning")
def unordered_commands(call: HeldCall) -> Problem | None:
    """Two commands on different queues, or on one that is out of order, use the same bytes, and one of them writes.

    Clinic follows wait lists, markers, barriers and the host's own waits. A kernel counts only for the bytes that it is
    sure to use: the first element, or some part of a buffer that is transferred as a whole.

    Bad:
        cl_command_queue other = clCreateCommandQueue(context, device, 0, &err);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
        clEnqueueReadBuffer(other, buffer, CL_TRUE, 0, 1024, data, 0, NULL, NULL);
    Good:
        cl_event done;
        cl_command_queue other = clCreateCommandQueue(context, device, 0, &err);
        clEnqueueTask(queue, kernel, 0, NULL, &done), clFlush(queue);
        clEnqueueReadBuffer(other, buffer, CL_TRUE, 0, 1024, data, 1, &done, NULL);
    """
    for index, buffer, own in _own_sides(call) if call.record.unordered else ():
        for age, last in enumerate(buffer.slot.accesses):
            if call.record.unordered >> (2 * index + age) & 1 and last.sequence < call.record.sequence:
                call.later.append(_later(call, buffer, own, last))
    return None
