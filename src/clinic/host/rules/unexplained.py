"""The last resort, for a failure that no other rule explains."""

from typing import NamedTuple

from clinic.api import codes
from clinic.findings.words import quoted
from clinic.host.builds import Parsed
from clinic.host.held import HeldCall
from clinic.host.launched import unfinished_launches
from clinic.host.problem import Problem, rule
from clinic.host.rules.platforms import failed_with

_NO_MEMORY, _FAILED_EVENT = "CL_MEM_OBJECT_ALLOCATION_FAILURE", "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
# On a GPU, a kernel that faults makes these come from whatever is called next.
_DELAYED = ("CL_OUT_OF_RESOURCES", "CL_INVALID_COMMAND_QUEUE", "-9999", _NO_MEMORY, _FAILED_EVENT)


class RefusedArgument(NamedTuple):
    """A value of just the size that its parameter has."""

    parsed: Parsed
    kernel: str
    position: int


def _refused_argument(call: HeldCall) -> RefusedArgument | None:
    kernel = call.kernel if "arg_size" in call else None
    parameter = kernel.parameter(call["arg_index"]) if kernel else None
    if (
        not kernel
        or not kernel.parsed
        or not parameter
        or (parameter.kind, parameter.size) != ("value", call["arg_size"])
    ):
        return None
    return RefusedArgument(kernel.parsed, kernel.name, call["arg_index"]) if call["arg_value"] else None


def _may_be_probe(call: HeldCall) -> bool:
    """Allocators learn whether there is room by writing to a new buffer."""
    if failed_with(call, _NO_MEMORY):
        return "kernel" not in call and "Read" not in call.name
    is_work = call.function.is_command or call.name in ("clFinish", "clFlush", "clWaitForEvents", "clSetKernelArg")
    return not is_work or not call.function.is_core


@rule("driver-error", ".*", blame="unknown", after=True)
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
        help += f"; check the indices in {quoted(dict.fromkeys(launch.kernel for launch in launches))}"
    else:
        help += "; if another `--target` accepts the call, suspect the driver"
    probe = _may_be_probe(call)
    # Once a device has been lost, every later call fails for the same reason.
    lost = [("device", call.context.id)] if call.context and launches and not probe else []
    identities = [given.object.id for given in call.given if given.object]
    return Problem(
        f"`{call.name}` failed with `{code.name}`{about}, and no rule explains why",
        help,
        related=[(launch.call.site, f"`{launch.kernel}` may have been running") for launch in launches[-3:]],
        follows=[*lost, *((loss, identity) for loss in ("stand-in", "arguments") for identity in identities)],
        so=f"then this failed with `{code.name}`",
        denies=[] if failed_with(call, _FAILED_EVENT) else lost,
        unless="cancellation" if failed_with(call, _FAILED_EVENT) else None,
        probe=probe,
        subject=_refused_argument(call),
    )
