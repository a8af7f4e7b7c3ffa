"""The rule for a failure that no other rule explains."""

from typing import NamedTuple

from clinic.api import codes
from clinic.findings.words import quoted
from clinic.host.rules.base import Problem, rule
from clinic.host.rules.causality import BadArguments, Causality, CommandsCancelled, LostDevice, UnusableObject
from clinic.host.rules.helpers import failed_with
from clinic.host.state.held_call import HeldCall
from clinic.host.state.pending import unfinished_launches
from clinic.host.state.sources import ParsedSource

_NO_MEMORY, _FAILED_EVENT = "CL_MEM_OBJECT_ALLOCATION_FAILURE", "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
_MOST_LAUNCHES_SHOWN = 3
TRY_SANITIZE = "; `clinic run --sanitize` would name the access"
# After a kernel has faulted on a GPU, whatever is called next fails with one of these. -9999 is NVIDIA's.
_DELAYED = ("CL_OUT_OF_RESOURCES", "CL_INVALID_COMMAND_QUEUE", "-9999", _NO_MEMORY, _FAILED_EVENT)


class RefusedArgument(NamedTuple):
    """A kernel argument that the driver refused, although it is a value of exactly its parameter's size."""

    parsed: ParsedSource
    kernel: str
    position: int
    statement: str  # that the call failed, for a message to begin with


def _refused_argument(call: HeldCall, statement: str) -> RefusedArgument | None:
    kernel = call.kernel if "arg_size" in call else None
    parameter = kernel.parameter(call["arg_index"]) if kernel else None
    if not kernel or not kernel.parsed or not parameter:
        return None
    if parameter.kind != "value" or parameter.size != call["arg_size"]:
        return None
    return RefusedArgument(kernel.parsed, kernel.name, call["arg_index"], statement) if call["arg_value"] else None


def _may_be_probe(call: HeldCall) -> bool:
    """Returns whether a correct program might make this call only to learn whether it works."""
    if failed_with(call, _NO_MEMORY):
        # Allocators learn whether there is enough memory by writing to a new buffer.
        return "kernel" not in call and "Read" not in call.name
    is_work = call.function.is_command or call.name in ("clFinish", "clFlush", "clWaitForEvents", "clSetKernelArg")
    return not is_work or not call.function.is_core


def _causality(call: HeldCall, *, may_have_faulted: bool) -> Causality:
    # Once a device has been lost, every later call fails for the same reason.
    lost_device = [LostDevice(call.context.id)] if call.context and may_have_faulted else []
    ids = [given.object.id for given in call.handles if given.object]
    causes = [*lost_device, *map(UnusableObject, ids), *map(BadArguments, ids)]
    consequence = f"then this failed with `{codes.code_of(call.status).name}`"
    if failed_with(call, _FAILED_EVENT):
        return Causality(causes, consequence, excused_by=CommandsCancelled())
    return Causality(causes, consequence, lost_if_call_fails=lost_device)


@rule("driver-error", ".*", blame="unknown", after=True, on_extensions=True)
def driver_error(call: HeldCall) -> Problem | None:
    """The driver refused a call that broke none of Clinic's rules.

    A command, a wait or an argument that fails is an error. A query or a creation may be a probe, and so is a note
    unless the program uses its result or dies of it. So is a failed wait, in a program that gives a user event a
    negative status. A value that is refused for its parameter is set again in a fresh process, and the driver is
    blamed if it refuses again while another driver takes it.

    Bad:
        cl_device_partition_property by_names_intel[] = {0x4052, 0, -1, 0};
        if (clCreateSubDevices(device, by_names_intel, 1, &device, NULL)) exit(1);
    Good:
        clFinish(queue);
    """
    code = codes.code_of(call.status)
    about = f" for {call.kernel.describe(call['arg_index'])}" if call.kernel and "arg_size" in call else ""
    launches = unfinished_launches(call.process) if failed_with(call, *_DELAYED) else []
    help = f"it usually means that {code.meaning}" if code.value in codes.BY_VALUE else code.meaning
    if launches:
        help += f"; check the indices in {quoted(dict.fromkeys(launch.kernel for launch in launches))}{TRY_SANITIZE}"
    else:
        help += "; see whether another `--target` accepts the call"
    probe = _may_be_probe(call)
    statement = f"`{call.name}` failed with `{code.name}`{about}"
    return Problem(
        f"{statement}, and no rule explains why",
        help,
        related=[
            (launch.call.site, f"`{launch.kernel}` may have been running")
            for launch in launches[-_MOST_LAUNCHES_SHOWN:]
        ],
        causality=_causality(call, may_have_faulted=bool(launches) and not probe),
        probe=probe,
        subject=_refused_argument(call, statement),
    )
