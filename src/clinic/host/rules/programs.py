"""Building, compiling and linking."""

import os
import re

from clinic.api import codes
from clinic.api import constants as cl
from clinic.findings.model import Blame, Detail
from clinic.findings.rules import RULES
from clinic.findings.words import counted
from clinic.host.builds import Program, made_program, sites_of
from clinic.host.held import HeldCall
from clinic.host.objects import Device
from clinic.host.problem import Problem, Refused, rule
from clinic.host.rules.platforms import failed_with
from clinic.kernel.reporting import severity
from clinic.targets.drivers import driver_of

FROM_CODE = ("clCreateProgramWithSource", "clCreateProgramWithIL")
_MOST_FLAWS = 8


def _options(call: HeldCall) -> str:
    return (call.text("options") or b"").decode(errors="replace")


@rule("program-not-buildable", "clBuildProgram|clCompileProgram", "CL_INVALID_OPERATION")
def program_not_buildable(call: HeldCall) -> Problem | None:
    """A program is built or compiled although it has nothing to start from.

    PoCL makes no built-in kernel without such a build, so for built-in kernels the driver decides, and it is a note if
    the driver accepts it.

    Bad:
        cl_program part = program_from(SOURCE);
        clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL);
        clBuildProgram(clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, &err), 0, NULL, NULL, NULL, NULL);
    Good:
        cl_program part = program_from(SOURCE);
        clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL);
        clCreateKernel(clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, &err), "scale", &err);
    """
    program = call.object("program", Program)
    finished = ["clLinkProgram", "clCreateProgramWithBuiltInKernels"]
    if call.name == "clCompileProgram" and not any("cl_khr_spir" in each.extensions for each in call.devices):
        finished.append("clCreateProgramWithBinary")  # that extension passes its IL as a binary
    if not program or program.origin not in finished:
        return None
    message = f"the program comes from `{program.origin}`, so `{call.name}` has nothing to do"
    is_built_in = (call.name, program.origin) == ("clBuildProgram", "clCreateProgramWithBuiltInKernels")
    return Problem(message, "leave this call out", related=program.history(), lenient=is_built_in)


@rule("rebuild-with-kernels", "clBuildProgram|clCompileProgram", "CL_INVALID_OPERATION", stops="on Oclgrind")
def rebuild_with_kernels(call: HeldCall) -> Problem | None:
    """A program is built again while kernels that were made from it exist.

    Bad:
        clBuildProgram(program, 0, NULL, "-cl-mad-enable", NULL, NULL);
    Good:
        clReleaseKernel(kernel);
        clBuildProgram(program, 0, NULL, "-cl-mad-enable", NULL, NULL);
    """
    program = call.object("program", Program)
    if not program or not program.slot.children:
        return None
    message = f"the program is built again while it still has {counted(program.slot.children, 'kernel')}"
    help = "release its kernels first, or make a second program"
    is_unsafe = any(driver_of(device.library) == "oclgrind" for device in program.devices)  # it frees their code
    return Problem(message, help, related=program.history(), is_unsafe=is_unsafe)


@rule("link-without-compile", "clLinkProgram", after=True, also=["CL_INVALID_OPERATION"])
def link_without_compile(call: HeldCall) -> Problem | None:
    """A program that has not been compiled is given to the linker.

    Bad:
        cl_program part = program_from(SOURCE);
        clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, &err);
    Good:
        cl_program part = program_from(SOURCE);
        clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL);
        clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, &err);
    """
    for index, program in enumerate(call.listed("input_programs", Program)):
        if program.origin in FROM_CODE and (program.build.succeeded or is_unbuilt(program)):
            message = f"`input_programs[{index}]` is not the result of a successful `clCompileProgram`"
            help = "use `clCompileProgram` on each part; what `clBuildProgram` makes cannot be linked"
            so = "so there was nothing to link"
            return Problem(message, help, related=program.history(), follows=[("build", program.id)], so=so)
    return None


@rule("build-in-progress", "clBuildProgram|clCompileProgram|clLinkProgram", after=True, also=["CL_INVALID_OPERATION"])
def build_in_progress(call: HeldCall) -> Problem | None:
    """A program is built, compiled or linked while an earlier build of it is still going on.

    With a callback, a build may return before it has ended.
    """
    for given in call.given if failed_with(call, "CL_INVALID_OPERATION") else ():
        program = given.object
        if isinstance(program, Program) and cl.BUILD_IN_PROGRESS in map(program.build_status, program.devices):
            help = "wait for the earlier build's callback, or give that build none, so that it blocks"
            return Problem(f"`{given.label}` is still being built", help, related=program.history())
    return None


def misgiven_source(program: Program) -> tuple[str, str] | None:
    """Why the driver has not seen the source that was meant, and the cure."""
    start, _, rest = (program.build.source or b"").partition(b"\0")
    if rest.strip(b"\0 \t\r\n"):
        help = "leave the NUL out of `lengths`; a file must be UTF-8 or ASCII, not UTF-16"
        return f"the source has a NUL at byte {len(start)}, and goes on after it", help
    if re.fullmatch(rb"[^\n;{}()]{1,300}\.(o?cl|clh|clcpp|txt|c|h)", start):
        return f"the source is the file name `{os.fsdecode(start)}`", "read the file, and pass its text"
    return None


def _logs(program: Program | None, call: HeldCall) -> list[Detail]:
    devices = (call.listed("device_list", Device) or program.devices) if program else []
    logs = {program.log(device): device for device in devices} if program else {}
    return [
        Detail("build log" if len(logs) == 1 else f"build log for {device.name}", log or "(the driver left it empty)")
        for log, device in logs.items()
    ]


@rule(
    "invalid-build-options",
    "clBuildProgram|clCompileProgram|clLinkProgram",
    probe=True,
    after=True,
    also=["CL_INVALID_BUILD_OPTIONS", "CL_INVALID_COMPILER_OPTIONS", "CL_INVALID_LINKER_OPTIONS"],
)
def invalid_build_options(call: HeldCall) -> Problem | None:
    """The compiler refuses the build options.

    Bad:
        if (clBuildProgram(program_from(SOURCE), 0, NULL, "--fast", NULL, NULL)) exit(1);
    Good:
        if (clBuildProgram(program_from(SOURCE), 0, NULL, "-cl-fast-relaxed-math", NULL, NULL)) exit(1);
    """
    if not codes.code_of(call.status).name.endswith("_OPTIONS"):
        return None
    help = "only `-D`, `-I`, `-w`, `-Werror` and the spec's `-cl-…` options are portable; quote a path that has spaces"
    details = _logs(call.object("program", Program), call)
    return Problem(f"the driver refuses the options `{_options(call)}`", help, details=details)


@rule(
    "build-failed",
    "clBuildProgram|clCompileProgram|clLinkProgram",
    blame="kernel",
    probe=True,
    after=True,
    also=["CL_BUILD_PROGRAM_FAILURE", "CL_COMPILE_PROGRAM_FAILURE", "CL_LINK_PROGRAM_FAILURE"],
)
def build_failed(call: HeldCall) -> Problem | None:
    """A program does not build.

    The log is shown even if the program never asks for it. The kernel is blamed only if Clinic's own front end
    refuses the source too.

    Bad:
        cl_program broken = program_from("kernel void clear(global int *out) { *out = ZERO; }");
        clBuildProgram(broken, 0, NULL, NULL, NULL, NULL);
        clCreateKernel(broken, "clear", &err);
    Good:
        cl_program sound = program_from("kernel void clear(global int *out) { *out = ZERO; }");
        clBuildProgram(sound, 0, NULL, "-DZERO=0", NULL, NULL);
        clCreateKernel(sound, "clear", &err);
    """
    if not codes.code_of(call.status).name.endswith("_PROGRAM_FAILURE"):
        return None
    program = call.object("program", Program) or made_program(call)
    build = program.build if program else None
    if build and build.remedy and (refusal := build.remedy.refusal):
        return Problem(refusal.message, refusal.help or "", details=refusal.details, blame=refusal.blame, matters=True)
    details = [Detail("options", build.options)] if build and build.options else []
    details += _logs(program, call)
    related = program.history() if program and call.name != "clLinkProgram" else []
    if program and (misgiven := misgiven_source(program)):
        return Problem(*misgiven, related=related, details=details, blame="host")
    blame: Blame = "unknown"
    message, help = "the driver does not build the program", "read the log; `--target` tries another driver"
    refused = None
    for parsed in build.parsed if program and build and call.name != "clLinkProgram" else ():
        if examined := call.process.examined.get(hash(parsed.unit)):
            examined.is_built = False
        flaws = call.process.front_end.flaws(parsed.unit._replace(has_failed=True), frozenset(RULES))
        errors = [flaw for flaw in flaws if severity(flaw) == "error"]
        doubts = [flaw for flaw in flaws if severity(flaw) == "warning"]
        if errors and program:
            blame, message = "kernel", f"the kernel does not build: {errors[0].message}"
            help = errors[0].help or f"correct the source or the options, and check the result of `{call.name}`"
            refused = Refused(parsed.unit, errors[:_MOST_FLAWS], sites_of(program, call))
            break
        if program and not any(flaw.rule == "not-checked" for flaw in flaws):
            message = "the driver does not build a source that Clinic finds valid"
            help = "if the log names no mistake and another `--target` builds it, suspect the driver"
            refused = Refused(parsed.unit, doubts[:_MOST_FLAWS], sites_of(program, call))
    return Problem(message, help, related=related, details=details, blame=blame, subject=message, refused=refused)


def is_unbuilt(program: Program) -> bool:
    if not program.build.attempted:
        return program.origin in FROM_CODE
    failed = (cl.BUILD_NONE, cl.BUILD_ERROR)
    statuses = [program.build_status(device) for device in program.devices]
    return cl.BUILD_ERROR in statuses and all(status in failed for status in statuses)
