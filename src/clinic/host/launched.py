"""The commands that may still be running, from what the guard keeps of the last ones."""

from typing import NamedTuple

from clinic.guard.layout import Phase
from clinic.host.call import Call
from clinic.host.process import Process


class Launched(NamedTuple):
    call: Call
    kernel: str


def unfinished_commands(process: Process) -> list[Call]:
    """Those that no `clFinish` or blocking command of their queue has followed, oldest first."""
    queues = ((record, process.region.slot(record.ids[0])) for record in process.region.commands())
    queued = [Call(record) for record, queue in queues if queue and record.sequence > queue.drained]
    # A driver may start on a command before the call that enqueues it has returned.
    flying = (Call(record) for ring in process.region.rings() for record in ring if record.phase == Phase.IN_DRIVER)
    return queued + [call for call in flying if call.function.is_command]


def kernel_name(process: Process, call: Call) -> str | None:
    """Of the kernel that a call names, if we have ever asked for it."""
    parameter = call.function.by_name.get("kernel")
    slot = process.region.slot(call.record.ids[parameter.id_slot]) if parameter else None
    name: str | None = process.known((slot.digest, "name")) if slot else None
    return name


def unfinished_launches(process: Process) -> list[Launched]:
    """One for each kernel and place."""
    named = ((call, kernel_name(process, call)) for call in unfinished_commands(process))
    return list({(name, call.site): Launched(call, name) for call, name in named if name}.values())
