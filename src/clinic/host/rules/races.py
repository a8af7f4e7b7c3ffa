"""Commands that touch the same memory, with nothing to order them."""

from typing import NamedTuple

from clinic.api.functions import FUNCTIONS
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.kernels import Kernel
from clinic.host.memory import Memory
from clinic.host.problem import Later, Problem, rule


class _Transfer(NamedTuple):
    offset: int
    size: int
    writes: bool


@rule("unordered-commands", "clEnqueue(ReadBuffer|WriteBuffer|NDRangeKernel|Task)", severity="warning")
def unordered_commands(call: HeldCall) -> Problem | None:
    """Two commands on different queues, or on one that is out of order, use the same bytes, and one of them writes.

    It is reported only if there is no wait list, barrier or wait at all between them. A kernel is compared only with a
    transfer of its whole buffer.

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
    buffer = Memory.with_id(call.process, call.record.unordered)
    if not buffer:
        return None
    last = buffer.slot.access
    name = FUNCTIONS[last.function].name
    where = "this out-of-order queue" if last.queue == call.record.ids[0] else "another queue"
    problem = Problem(
        f"nothing orders this after a command on {where} that uses the same bytes of the buffer",
        "put that command's event in this one's wait list, or wait for it first",
        related=[(Site(last.site, last.script, name), "that command was enqueued here")],
    )
    transfers = [_Transfer(last.offset, last.size, "Write" in name)] * (not last.kernel)
    transfers += [_Transfer(call["offset"], call["size"], "Write" in call.name)] if "size" in call else []
    if len(transfers) == 2:
        overlaps = max(each.offset for each in transfers) < min(each.offset + each.size for each in transfers)
        return problem if overlaps and any(each.writes for each in transfers) else None
    kernel = call.kernel or Kernel.with_id(call.process, last.kernel)
    if not transfers or transfers[0].size != buffer.size or not kernel or kernel.is_dead or not kernel.examined:
        return None
    examined, called = kernel.examined, kernel.name
    indices = [index for index, each in kernel.memories if each.id == buffer.id] if call.kernel else [last.offset]

    def judge() -> Problem | None:
        usage = examined.usages().get(called)
        uses = [usage.buffers[index] for index in indices if index in usage.buffers] if usage else []
        return problem if any(use.is_written or (use.is_read and transfers[0].writes) for use in uses) else None

    call.later.append(Later((called, last.site), judge))
    return None
