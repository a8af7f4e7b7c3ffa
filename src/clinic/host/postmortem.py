"""What a process was doing when it died. The verdict goes no further than the evidence."""

import itertools
import re
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from clinic.api import codes
from clinic.api.types import Role
from clinic.findings.model import Detail, Location
from clinic.findings.rules import Rule, register
from clinic.findings.text import place_name
from clinic.findings.words import quoted
from clinic.guard.layout import Phase
from clinic.guard.region import Frame, Stack
from clinic.host.builds import Build
from clinic.host.call import Call, Site
from clinic.host.launched import Launched, kernel_name, unfinished_commands, unfinished_launches
from clinic.host.places import Places, is_guard, is_library
from clinic.host.process import Process
from clinic.targets.drivers import driver_of
from clinic.targets.quirks import COMPILER_LIBRARY

CRASH = register(
    Rule(
        "crash",
        "error",
        "unknown",
        """The program died of a signal, or the driver ended it.

        The finding says whose code was running, but that is not yet whose fault it was: a driver also crashes on a
        kernel that is invalid, and a kernel on a buffer that the host made too small.

        Bad:
            cl_kernel wild = kernel_from("kernel void k(global int *out) { out[1L << 40] = 1; }");
            clSetKernelArg(wild, 0, sizeof buffer, &buffer);
            clEnqueueTask(queue, wild, 0, NULL, NULL);
            clFinish(queue);
        Good:
            clEnqueueTask(queue, kernel, 0, NULL, NULL);
            clFinish(queue);
        """,
    )
)
BAD_HOST_POINTER = register(
    Rule(
        "bad-host-pointer",
        "error",
        "host",
        """The driver crashed on host memory that the program gave it.

        The address of the fault lies in the range that a call was told to read or to fill. Or Clinic has met the
        fault first and passed it to the program's own handler, which did not return.

        Bad:
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 8, "constant", 0, NULL, NULL);
        Good:
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 8, data, 0, NULL, NULL);
        """,
    )
)
INTERRUPTED = register(
    Rule(
        "interrupted",
        "note",
        "unknown",
        """The program was stopped from outside, as by Ctrl-C. The finding says what it was doing.""",
    )
)

Owner = Literal["program", "driver", "kernel", "guard", "unknown"]
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGSYS, signal.SIGTRAP}
_COMPILING = re.compile(r"cl(Build|Compile|Link)Program|clCreateKernel.*")
_ALLOCATOR = re.compile(r"_*(libc_|GI_+libc_|int_)?(malloc|c?free|realloc|calloc)")
_SENT_BY_ANOTHER_PROCESS = 0  # `SI_USER`; the guard notes a process's own signals as `SI_TKILL`
_LAST_CALLS = 8
_DEEPEST = 24


class Death(NamedTuple):
    rule: Rule
    message: str
    help: str | None
    call: Call | None  # that the finding points at
    stack: Stack  # of that call, or else of the crash
    related: list[tuple[Site, str]]
    details: list[Detail]
    owner: Owner
    in_flight: Call | None
    event: str  # such as "crashed with SIGSEGV"
    launches: list[Launched]
    build: Build | None  # that the driver was compiling


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def calls_in_flight(process: Process) -> dict[int, Call]:
    """The innermost one of each thread."""
    rings = enumerate(process.region.rings())
    return {thread: Call(record) for thread, ring in rings for record in ring if record.phase != Phase.RETURNED}


def _host_ranges(call: Call) -> list[tuple[str, int, int]]:
    """Each piece of host memory that a call touches, with its parameter's name."""
    sizes = {"ptr": "size", "host_ptr": "size", "param_value": "param_value_size", "pattern": "pattern_size"}
    ranges = [(name, call[name], call[size]) for name, size in sizes.items() if name in call and size in call]
    outputs = (p for p in call.function.parameters if p.type.startswith("out_") or p.role >= Role.NEW_EVENT)
    return [each for each in ranges + [(p.name, call[p.name], 8) for p in outputs] if each[1]]


class _Examination:
    def __init__(self, process: Process, places: Places, drivers: frozenset[str]) -> None:
        self.process = process
        self.places = places
        self.drivers = drivers
        self.ending = process.region.header.ending
        self.stack = process.region.stack(self.ending.site)
        self.launches = unfinished_launches(process)
        self.flying = calls_in_flight(process)
        self.own_call = self.flying.get(self.ending.thread) if self.stack.native else None

    def is_driver(self, frame: Frame) -> bool:
        name = Path(frame.file).name
        return bool(driver_of(name)) or name in self.drivers or name.startswith("libOpenCL")

    def running_kernel(self, frame: Frame) -> Launched | None:
        """PoCL compiles each kernel to a library of its name. Other CPU drivers run code that is in no library."""
        named = [launch for launch in self.launches if Path(frame.file).name == f"{launch.kernel}.so"]
        is_generated = not frame.file and frame.offset > 1 << 16 and self.ending.address != frame.offset
        is_workers = self.ending.thread < 0 or self.own_call
        return named[-1] if named else self.launches[-1] if is_generated and is_workers and self.launches else None

    def owner(self) -> tuple[Owner, Frame | None]:
        """Whose code it was, looking through libraries such as libc that work for whoever calls them."""
        frames = itertools.dropwhile(lambda frame: is_guard(frame.file) and not self.ending.signal, self.stack.native)
        for frame in frames:
            if self.running_kernel(frame):
                return "kernel", frame
            if self.is_driver(frame):
                return "driver", frame
            if is_guard(frame.file) and not self.own_call:  # it only passes allocations on
                continue
            if is_guard(frame.file):  # a loader jumps to the driver, and leaves no frame of its own
                return "driver" if self.own_call and self.own_call.record.phase == Phase.IN_DRIVER else "guard", frame
            if not is_library(frame.file):
                return "program", frame
        return "program" if self.ending.thread >= 0 and self.stack.native and not self.own_call else "unknown", None

    def faulty_range(self) -> tuple[Call, str, int, int] | None:
        address = self.ending.address
        if self.ending.signal not in (signal.SIGSEGV, signal.SIGBUS) or not address:
            return None
        for call in [*self.flying.values(), *reversed(unfinished_commands(self.process))]:
            for name, start, size in _host_ranges(call):
                if start <= address < start + size:
                    return call, name, start, size
        return None

    def build_of(self, call: Call) -> Build | None:
        slot = self.process.region.slot(call.record.ids[1]) if call.function.is_command else None
        return self.process.builds.get(slot.parent if slot else call.record.ids[0])

    def compiled(self, call: Call | None) -> Build | None:
        """PoCL compiles on another thread when a kernel is launched, or when its binary is asked for."""
        if call and _COMPILING.fullmatch(call.name):
            return self.build_of(call)
        in_compiler = any(COMPILER_LIBRARY.search(Path(frame.file).name) for frame in self.stack.native)
        if call and call.name == "clGetProgramInfo" and in_compiler:
            return self.build_of(call)
        is_launching = call is not None and "kernel" in call and call.function.is_command
        launch = call if is_launching else self.launches[-1].call if self.launches else None
        return self.build_of(launch) if launch and in_compiler else None

    def details(self, call: Call | None, build: Build | None, *, with_stack: bool) -> list[Detail]:
        details = [Detail("call in flight", call.with_names())] if call else []
        records = sorted(itertools.chain(*self.process.region.rings()), key=lambda record: record.sequence)
        done = [Call(record) for record in records if record.phase == Phase.RETURNED][-_LAST_CALLS:]
        if done:
            details.append(Detail("last calls", "\n".join(f"{each} = {_result(each)}" for each in done)))
        if with_stack and self.stack.native:
            frames = [frame for frame in self.stack.native if not is_guard(frame.file)][:_DEEPEST]
            lines = (f"#{number:<2} {_frame_name(place)}" for number, place in enumerate(self.places.described(frames)))
            details.append(Detail("stack", "\n".join(lines)))
        if build and build.source is not None:
            details.append(Detail("options", build.options or "(none)"))
            details.append(Detail("source", build.source.decode("utf-8-sig", errors="replace")))
        return details

    def crash_help(self, owner: Owner, build: Build | None) -> str:
        functions = (place.function or "" for place in self.places.described(list(self.stack.native[:8])))
        if any(map(_ALLOCATOR.match, functions)):
            return "it died in the allocator, so something overwrote the heap earlier: try `-fsanitize=address`"
        if owner == "kernel":
            return "it has likely gone outside a buffer or an array: `clinic run --sanitize` would name the access"
        if owner == "driver" and build:
            return "a compiler should never crash; if another `--target` builds this source, it is likely a driver bug"
        if owner == "driver":
            return (
                "overwritten or freed host memory crashes drivers too; "
                "if `-fsanitize=address` finds none and another `--target` works, it is likely a driver bug"
            )
        if owner == "guard":
            return "if it does not crash without Clinic, please report this as Clinic's bug"
        return "a debugger or `-fsanitize=address` would show more"

    def death(self, event: str, *, is_crash: bool) -> Death:
        owner, frame = self.owner() if is_crash else ("unknown", None)
        latest = max(self.flying.values(), key=lambda call: call.record.sequence, default=None)
        in_flight = self.own_call or (None if owner == "program" else latest)
        launch = self.running_kernel(frame) if frame and owner == "kernel" else None
        build = self.compiled(in_flight) if owner != "program" and not launch else None
        rule, call = CRASH if is_crash else INTERRUPTED, launch.call if launch else in_flight
        message = f"the program {event}{self.whereabouts(owner, frame, in_flight)}"
        help = self.crash_help(owner, build) if is_crash else None
        if owner == "program" and frame:
            call = None
        if owner in ("driver", "unknown") and is_crash and (faulty := self.faulty_range()):
            rule, (call, name, start, size) = BAD_HOST_POINTER, faulty
            message = f"the driver {event} at byte {self.ending.address - start} of the {size} behind `{name}`"
            help = f"`{name}` must point to that much memory, until the command has finished; check it for a stray `&`"
        related = [
            (each.call.site, f"`{each.kernel}` was launched here, and may have been running")
            for each in self.launches[-3:]
        ]
        related = [place for place in related if owner != "program" and (not call or place[0] != call.site)]
        if in_flight and call and in_flight.record.sequence != call.record.sequence:
            related.append((in_flight.site, f"the program was in `{in_flight.name}`"))
        related += () if is_crash else self.waits(call)
        stack = (
            self.process.region.stack(call.site.native, call.site.script) if call and call.site.native else self.stack
        )
        details = self.details(in_flight, build, with_stack=is_crash)
        return Death(rule, message, help, call, stack, related, details, owner, in_flight, event, self.launches, build)

    def unmapped_input(self) -> Death | None:
        """The guard has given the program's own handler a fault in a call's arguments, and that has not returned."""
        header = self.process.region.header
        checked = (call for call in self.flying.values() if call.record.phase == Phase.CHECKING)
        call = self.flying.get(self.ending.thread) or next(checked, None)
        if not header.faults_offered or not header.offered_address or not call:
            return None
        named = (p.name for p in call.function.parameters if call.record.unreadable >> p.position & 1)
        pointer = next((f"`{name}`" for name in named), "a pointer among the arguments")
        message = (
            f"{pointer} leads to {header.offered_address:#x}, where there is no memory, "
            "and the program's own fault handler did not return"
        )
        help = "the driver would fault there too: check the pointer, and its size or count"
        stack, details = self.process.region.stack(call.site.native, call.site.script), [Detail("call", str(call))]
        stack = stack if call.site.native else self.stack
        return Death(BAD_HOST_POINTER, message, help, call, stack, [], details, "program", call, "ended", [], None)

    def waits(self, named: Call | None) -> Iterator[tuple[Site, str]]:
        """Where the other threads were, and the user events that held any of them back."""
        for call in self.flying.values():
            if not named or call.record.sequence != named.record.sequence:
                yield call.site, f"another thread was in `{call.name}`"
            event = self.process.region.slot(call.record.blocker)
            if event and not event.changes:
                yield Call(event.made).site, f"`{call.name}` was waiting for this user event"

    def whereabouts(self, owner: Owner, frame: Frame | None, call: Call | None) -> str:
        kernel = kernel_name(self.process, call) if call else None
        during = f" during `{call.name}`{f' of `{kernel}`' * bool(kernel)}" if call else ""
        if owner == "kernel" and frame:
            named = [launch.kernel for launch in self.launches if Path(frame.file).name == f"{launch.kernel}.so"]
            return f" in the kernel {quoted(dict.fromkeys(named or [each.kernel for each in self.launches]), 'or')}"
        if owner == "driver" and frame:
            name = driver_of(frame.file)
            if self.own_call and self.own_call.record.phase == Phase.CHECKING:
                during += ", on a query that Clinic made to check it"
            return f" inside the driver{f' ({name})' * bool(name)}{during and f',{during}'}"
        if owner == "guard":
            return f" while Clinic was checking{during.removeprefix(' during') or ' a call'}"
        if owner == "program":
            where = "in its own code" if frame else "outside the driver"
            return f" {where}, in a callback{during}" if call else f" {where}, in no OpenCL call"
        return during


def _result(call: Call) -> str:
    if call.status or call.function.result == "i32":
        return codes.code_of(call.status).name
    return f"{call.record.result:#x}" if call.function.result != "void" else "done"


def _frame_name(place: Location) -> str:
    return f"{place.function} at {place_name(place)}" if place.file else place_name(place)


def examine(process: Process, places: Places, drivers: frozenset[str], status: int | None) -> Death | None:
    """`status` is as `subprocess` gives it, or None for a process that is not our own child."""
    ending = process.region.header.ending
    if process.region.header.faults_offered and (death := _Examination(process, places, drivers).unmapped_input()):
        return death
    killer = -status if status is not None and status < 0 else 0
    if killer and killer != ending.signal:
        is_crash = killer in CRASHES
        event = f"{'crashed with' if is_crash else 'was stopped by'} {signal_name(killer)}"
        examination = _Examination(process, places, drivers)
        examination.stack, examination.own_call = Stack(), None
        return examination.death(event, is_crash=is_crash)
    if ending.signal and status != 0:
        is_crash = ending.code != _SENT_BY_ANOTHER_PROCESS
        event = f"{'crashed with' if is_crash else 'was stopped by'} {signal_name(ending.signal)}"
        return _Examination(process, places, drivers).death(event, is_crash=is_crash)
    if ending.exited:
        examination = _Examination(process, places, drivers)
        if examination.owner()[0] == "driver":
            return examination.death(f"was ended by `exit({ending.status})`", is_crash=True)
        return None
    if status != 0 and calls_in_flight(process):
        return _Examination(process, places, drivers).death("ended", is_crash=False)
    return None
