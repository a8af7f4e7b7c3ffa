"""Records what each program is created from and built with, and gives its source to the front end."""

import os
import re

from clinic.api import constants as cl
from clinic.guard.channel import words
from clinic.host.state.call import CallSite
from clinic.host.state.held_call import HeldCall
from clinic.host.state.objects import Device
from clinic.host.state.process import Process
from clinic.host.state.programs import Program
from clinic.host.state.recalled import Provenance
from clinic.host.state.sources import ExaminedSource, ParsedSource
from clinic.host.trackers.base import Tracker
from clinic.host.trackers.probe_builds import BuildAttempt, BuildFallbacks, FailedBuild
from clinic.kernel.model import Dialect, DriverVersion, Unit
from clinic.targets import quirks
from clinic.targets.driver_names import driver_of

_NAME_OFFSET, _NAME_VERSION_SIZE = 4, 68  # of a `cl_name_version`
# Records that are no longer needed are dropped whenever there are this many more, so that a tuner's builds add up to
# little memory and little time.
_SOURCES_BETWEEN_SWEEPS, _PROGRAMS_BETWEEN_SWEEPS = 256, 64


def without_cache_breaker(source: bytes) -> bytes:
    """Removes the unused constant with a random name that PyOpenCL appends to a source before it caches its binary."""
    start, marker, rest = source.rpartition(b"\n\n__constant int pyopencl_defeat_cache_")
    return start if marker and re.fullmatch(rb"[0-9a-f]+ = 0;", rest) else source


def dialect_of(device: Device) -> Dialect:
    names = device.extensions
    if device.version >= (3, 0):
        features = device.info("CL_DEVICE_OPENCL_C_FEATURES")
        starts = range(_NAME_OFFSET, len(features), _NAME_VERSION_SIZE)
        names += [features[start:].partition(b"\0")[0].decode("latin-1") for start in starts]
    valid = tuple(name for name in names if re.fullmatch(r"\w+", name, re.ASCII))
    order = quirks.DIRECTORY_ORDER.get(driver_of(device.library))
    return Dialect(device.version, device.number("CL_DEVICE_ADDRESS_BITS"), valid, directory_order=order)


def options_of(call: HeldCall) -> str:
    return os.fsdecode(call.text("options") or b"")


def _headers(call: HeldCall) -> tuple[tuple[str, bytes], ...]:
    """Gives the name and the text of each header that `clCompileProgram` is given."""
    if not call.get("num_input_headers"):
        return ()
    channel, programs = call.process.channel, call.listed("input_headers", Program)
    pointers = words(channel.read(call["header_include_names"], 8 * len(programs), is_input=True) or b"")
    names = (os.fsdecode(channel.read_text(pointer) or b"") for pointer in pointers)
    return tuple((name, program.build.source or b"") for name, program in zip(names, programs, strict=False))


class Builds(Tracker):
    """Fills `Process.builds` and `Process.examined`.

    A build must be recorded before its source can be replaced, so this tracker has a hook of its own in
    `host/tracking.py`, which calls the methods below.
    """

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.in_background: dict[int, HeldCall] = {}  # the builds that have a callback, by the program's id
        self.fallbacks = BuildFallbacks()
        self.provenances: dict[Unit, Provenance] = {}  # of the sources that were recalled for binaries

    def record_program(self, call: HeldCall) -> None:
        """`clCreateProgramWithSource` or `clLinkProgram` has returned a program."""
        if not (program := call.new_program()):
            return
        if (len(self._process.builds) + 1) % _PROGRAMS_BETWEEN_SWEEPS == 0:
            self._drop_released_programs()
        build = program.build
        if call.name == "clLinkProgram":
            build.options, build.attempted = options_of(call), True
            build.parsed = [parsed for each in call.listed("input_programs", Program) for parsed in each.build.parsed]
            self._record_success(program, call)
        elif None not in call.sources:
            build.source = without_cache_breaker(b"".join(filter(None, call.sources)))

    def record_start(self, call: HeldCall) -> None:
        """`clBuildProgram` or `clCompileProgram` is about to reach the driver."""
        if not (program := call.object("program", Program)):
            return
        build, devices = program.build, call.listed("device_list", Device) or program.devices
        roots = {device.root for device in devices}
        build.options, build.attempted, build.succeeded = options_of(call), True, False
        build.devices |= roots
        self.in_background.pop(program.id, None)
        if call["pfn_notify"]:
            self.in_background[program.id] = call
        if build.source is None:
            return
        build.parsed = [parsed for parsed in build.parsed if parsed.device not in roots]
        sites = [program.made.site, call.site] if program.made else [call.site]
        directory, is_whole = self._process.directory, call.name == "clBuildProgram"
        for device in {device.name: device for device in devices}.values():
            unit = Unit(build.source, build.options, directory, dialect_of(device), _headers(call), is_whole=is_whole)
            parsed = ParsedSource(self._process.front_end, unit, sites, device.root, device.name, device.library)
            build.parsed.append(parsed)
            parsed.examined = self.examine(unit, sites, device)

    def record_end(self, call: HeldCall) -> None:
        """`clBuildProgram` or `clCompileProgram` has returned."""
        if program := call.object("program", Program):
            program.build.succeeded = call.name == "clBuildProgram" and not call.status and not call["pfn_notify"]
            self._record_success(program, call)

    def record_failure(self, failure: FailedBuild, call: HeldCall) -> None:
        """A rule has explained why a build, a compilation or a link has failed."""
        self.fallbacks.record_failure(failure)
        program = call.object("program", Program)
        for parsed in program.build.parsed if program and failure.is_source_rejected else ():
            if examined := self._process.examined.get(hash(parsed.unit)):
                examined.is_built = False

    def _record_success(self, program: Program, call: HeldCall) -> None:
        """A build that still runs in the background counts as a success. If it fails, that is reported by itself."""
        if call.status or (call["pfn_notify"] and cl.BUILD_ERROR in map(program.build_status, program.devices)):
            return
        build, names = program.build, ""
        if self.fallbacks.pending and build.succeeded and all(each.version >= (1, 2) for each in program.devices):
            names = self._process.query_text("CL_PROGRAM_KERNEL_NAMES", program.handle)
        source = build.source or build.recalled_source
        self.fallbacks.record_success(BuildAttempt(source, build.options, frozenset(filter(None, names.split(";")))))

    def examine(self, unit: Unit, sites: list[CallSite], device: Device) -> ExaminedSource:
        """Starts the kernel rules on a source, unless it has been built in the same way before."""
        examined = self._process.examined
        driver = DriverVersion(driver_of(device.library) or "", device.text("CL_DRIVER_VERSION"))
        if known := examined.get(hash(unit)):
            known.drivers |= {driver}
            if known.is_reported:
                known.sites, known.is_reported, known.launch_keys, known.undefined = sites, False, set(), set()
            return known
        if (len(examined) + 1) % _SOURCES_BETWEEN_SWEEPS == 0:
            for flawless in [key for key, each in examined.items() if each.result.done() and not each.flaws()]:
                del examined[flawless]
        examined[hash(unit)] = ExaminedSource(self._process.front_end, unit, sites, self._process.rules)
        examined[hash(unit)].drivers = frozenset({driver})
        return examined[hash(unit)]

    def _drop_released_programs(self) -> None:
        for program_id in list(self._process.builds):
            program = Program.with_id(self._process, program_id)
            if not program or program.is_dead:
                del self._process.builds[program_id]
                self.in_background.pop(program_id, None)
