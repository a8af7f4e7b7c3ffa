"""The hook that remembers the sources of the binaries that a program fetches, and recognises those that it loads.

A program from a known binary gets the same `ParsedSource`s as one that is built from that source. So the rules and the
sanitizer do not tell the two apart. Its `ProgramBuild.source` stays None, since the driver was given no source.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from clinic.api.queries import QUERIES
from clinic.cache.store import Store
from clinic.errors import ClinicError
from clinic.guard.channel import words
from clinic.guard.region import Stack
from clinic.host.binaries.advice import UnknownBinary
from clinic.host.binaries.files import Fingerprint, Surroundings
from clinic.host.binaries.index import BinaryIndex, BuiltSource, Compiler
from clinic.host.binaries.libraries import PYOPENCL, Library, library_among, own_cache, trim_own_cache
from clinic.host.binaries.pyopencl_cache import PyOpenCLCache
from clinic.host.binaries.recall import recall
from clinic.host.hooks import Decision, Hook
from clinic.host.state.call import CallSite
from clinic.host.state.held_call import HeldCall
from clinic.host.state.objects import Device
from clinic.host.state.process import Process
from clinic.host.state.programs import Program
from clinic.host.state.recalled import RecalledSource
from clinic.host.state.sources import ParsedSource, ProgramBuild
from clinic.host.trackers.builds import Builds, dialect_of, options_of
from clinic.host.trackers.environment import Environment
from clinic.kernel.model import Unit
from clinic.kernel.source.header_copies import HeaderCopies
from clinic.kernel.source.header_snapshots import take_snapshot
from clinic.targets.added_options import OPTION_VARIABLES

_PROGRAMS_BETWEEN_SWEEPS = 64
# With one of these, a later build would not have the first one's meaning: they read the clock, or files that no
# `#include` names.
_TIME_MACROS = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__")
_READING_OPTION = re.compile(r"(?<!\S)(@|--?i(nclude|macros|system|quote|dirafter))")


class KnownBinaries:
    """What all processes of a run share."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.index = BinaryIndex(store)
        self.header_copies = HeaderCopies()
        self.own_caches: dict[Path, bool] = {}  # those that a library has used, and whether one had an unknown binary

    def close(self) -> None:
        self.header_copies.close()
        for folder, has_unknown in self.own_caches.items():
            trim_own_cache(folder, has_unknown=has_unknown)


@dataclass
class _Origins:
    """Where the code of one program comes from. The keys are the handles of root devices."""

    sources: dict[int, tuple[BuiltSource, ...]] = field(default_factory=dict)
    recalled: list[ParsedSource] = field(default_factory=list)  # for a program from binaries
    unknown: list[UnknownBinary] = field(default_factory=list)  # its own, and those that were linked into it
    from_pyopencl: list[tuple[Device, bytes]] = field(default_factory=list)  # unknown until the options are given


def _binaries(call: HeldCall, pointers: int, sizes: tuple[int, ...]) -> Iterator[bytes]:
    """Reads the binaries that the array at `pointers` points to. One that is left out or unreadable has no bytes."""
    channel = call.process.channel
    for pointer, size in zip(channel.read_words(pointers, len(sizes)) or (), sizes, strict=False):
        yield (pointer and size and channel.read(pointer, size)) or b""


def _fetches_binaries(call: HeldCall) -> bool:
    is_query = call.name == "clGetProgramInfo" and call["param_name"] == QUERIES["CL_PROGRAM_BINARIES"].value
    return is_query and bool(call["param_value"])


def _can_be_repeated(built: BuiltSource) -> bool:
    texts = (built.unit.source, *built.headers.values(), *(text for _, text in built.unit.headers))
    reads_clock = any(name in text for text in (*texts, os.fsencode(built.unit.options)) for name in _TIME_MACROS)
    return not reads_clock and not _READING_OPTION.search(built.unit.options)


class Recognition(Hook):
    """Follows the sources of one process into binaries, and its binaries back to sources."""

    def __init__(self, process: Process, known: KnownBinaries) -> None:
        self._process = process
        self._known = known
        self._origins: dict[int, _Origins] = {}  # by the program's id
        self._started_builds: set[int] = set()  # the sequence numbers of those that `before` has recorded

    def unknown_in(self, program: Program) -> list[UnknownBinary]:
        """Lists the binaries without a source that a program was made from."""
        return self._origins[program.id].unknown if program.id in self._origins else []

    def sources_in(self, program: Program, device: Device) -> tuple[BuiltSource, ...]:
        """Lists the sources that a program's code for a device was compiled from, or none if any is not known."""
        origins = self._origins.get(program.id)
        return origins.sources.get(device.root, ()) if origins else ()

    def before(self, call: HeldCall, decision: Decision) -> None:
        if decision.is_unsafe:
            return
        if call.name == "clCreateProgramWithBinary" or _fetches_binaries(call):
            decision.follow(self)
        elif decision.starts_build and (program := call.object("program", Program)):
            self._started_builds.add(call.record.sequence)
            self._start_build(call, program)

    def after(self, call: HeldCall, decision: Decision) -> None:
        if call.name in ("clBuildProgram", "clCompileProgram") and (program := call.object("program", Program)):
            was_started = call.record.sequence in self._started_builds
            self._started_builds.discard(call.record.sequence)
            if not was_started and not decision.was_rejected:
                self._start_build(call, program)
            if was_started or not decision.was_rejected:
                self._end_build(call, program)
        elif call.status:
            return
        elif call.name == "clCreateProgramWithBinary" and (program := call.new_program()):
            self._recognise(call, program)
        elif call.name == "clLinkProgram" and (program := call.new_program()):
            self._join(call, program)
        elif _fetches_binaries(call) and (program := call.object("program", Program)):
            self._remember(call, program)

    def _start_build(self, call: HeldCall, program: Program) -> None:
        """Headers are copied now, since a program may remove them as soon as the build has ended."""
        origins, build = self._origins_of(program), program.build
        if build.source is None:
            self._look_in_pyopencls_cache(call, program)
            # A failure or a crash of this build is not the source's, but a callback may already create kernels.
            if origins.recalled:
                build.parsed = origins.recalled if call["pfn_notify"] else []
            return
        devices = call.listed("device_list", Device) or program.devices
        latest = {parsed.device_name: parsed for parsed in build.parsed}
        sources = {name: self._as_built(latest[name], build) for name in {device.name for device in devices}}
        origins.sources |= {device.root: sources[device.name] for device in devices}

    def _as_built(self, parsed: ParsedSource, build: ProgramBuild) -> tuple[BuiltSource, ...]:
        unit = parsed.unit
        if (replacement := build.replacement_source) and unit.is_whole:
            unit = unit._replace(source=replacement.source, options=replacement.options)
        try:
            headers = take_snapshot(unit)
        except ClinicError:  # its options cannot be read
            return ()
        return (BuiltSource(unit, headers, parsed.unit.source, parsed.built_at, self._stacks(parsed.sites)),)

    def _end_build(self, call: HeldCall, program: Program) -> None:
        origins, build = self._origins_of(program), program.build
        if origins.recalled:
            build.parsed = [] if call.status else origins.recalled
            if not call.status:  # the options that come with a binary cannot change what it was compiled with
                build.options = origins.recalled[0].unit.options
        elif call.status and build.source is not None:  # the driver may still have the binary of an earlier build
            for device in call.listed("device_list", Device) or program.devices:
                origins.sources.pop(device.root, None)

    def _join(self, call: HeldCall, program: Program) -> None:
        """A linked binary is remembered only with all its sources, or a later run would not know that it lacks one."""
        parts = [self._origins_of(part) for part in call.listed("input_programs", Program)]
        origins = self._origins_of(program)
        origins.unknown = [binary for part in parts for binary in part.unknown]
        for root in {root for part in parts for root in part.sources}:
            if all(part.sources.get(root) for part in parts):
                origins.sources[root] = tuple(built for part in parts for built in part.sources[root])

    def _remember(self, call: HeldCall, program: Program) -> None:
        self._note_library(call.site, has_unknown=False)
        if not (sources := self._origins_of(program).sources) or self.unknown_in(program):
            return
        sizes = words(self._process.query("CL_PROGRAM_BINARY_SIZES", program.handle) or b"")
        devices = program.devices
        if len(sizes) != len(devices):  # it is then known what a binary is from only if there is no choice
            devices = [device for device in devices if sources.get(device.root)]
            if not devices or any(sources[device.root] != sources[devices[0].root] for device in devices):
                return
            devices = devices[:1] * len(sizes)
        for device, binary in zip(devices, _binaries(call, call["param_value"], sizes), strict=False):
            if (built := sources.get(device.root)) and all(map(_can_be_repeated, built)):
                self._known.index.add(self._compiler(device), binary, built)

    def _recognise(self, call: HeldCall, program: Program) -> None:
        origins = self._origins_of(program)
        sizes = self._process.channel.read_words(call["lengths"], call["num_devices"]) or ()
        devices = call.listed("device_list", Device)
        for device, binary in zip(devices, _binaries(call, call["binaries"], sizes), strict=False):
            if sources := self._known.index.find(self._compiler(device), binary):
                self._recall(program, device, binary, sources, call.site)
            elif self._library(call.site) is PYOPENCL:
                origins.from_pyopencl.append((device, binary))
            else:
                self._add_unknown(program, binary, call.site)
        self._drop_doubtful(program, devices)
        program.build.parsed = origins.recalled

    def _look_in_pyopencls_cache(self, call: HeldCall, program: Program) -> None:
        origins = self._origins_of(program)
        if not origins.from_pyopencl or not program.made:
            return
        site = program.made.site
        for device, binary in origins.from_pyopencl:
            compiler, found = self._compiler(device), None
            with suppress(ClinicError):
                template = Unit(b"", options_of(call), self._process.directory, compiler.dialect)
                found = None if compiler.variables else self._pyopencl_cache.source_of(binary, template)
            built = found and BuiltSource(*found, found[0].source, time.time(), self._stacks([site]))
            if built and _can_be_repeated(built):
                self._known.index.add(compiler, binary, (built,))
                self._recall(program, device, binary, (built,), site)
            else:
                self._add_unknown(program, binary, site)
        origins.from_pyopencl = []
        self._drop_doubtful(program, program.devices)

    def _recall(
        self, program: Program, device: Device, binary: bytes, sources: tuple[BuiltSource, ...], site: CallSite
    ) -> None:
        process, origins = self._process, self._origins_of(program)
        origins.sources[device.root] = sources
        try:
            units = [recall(built, process.directory, self._known.header_copies) for built in sources]
        except ClinicError as error:
            self._add_unknown(program, binary, site, str(error))
            return
        for built, (unit, headers, provenance) in zip(sources, units, strict=True):
            parsed = RecalledSource(process.front_end, unit, [site], device.root, device.name, device.library)
            parsed.verified_headers = headers
            if unit == built.unit:
                parsed.first_built_at = built.built_at
            parsed.examined = Builds.of(process).examine(unit, [site], device)
            Builds.of(process).provenances[unit] = provenance
            origins.recalled.append(parsed)
            program.build.recalled_source = built.unit.source

    def _drop_doubtful(self, program: Program, devices: list[Device]) -> None:
        """Devices of one name stand in for each other, so none may have a source unless all of them have one."""
        origins = self._origins_of(program)
        served = {parsed.device for parsed in origins.recalled}
        if origins.unknown and (names := {device.name for device in devices if device.root not in served}):
            origins.recalled = [parsed for parsed in origins.recalled if parsed.device_name not in names]
            program.build.parsed = origins.recalled

    def _add_unknown(self, program: Program, binary: bytes, site: CallSite, obstacle: str = "") -> None:
        is_in_own_cache = self._note_library(site, has_unknown=True)
        library = self._library(site)
        unknown = UnknownBinary(Fingerprint.of(binary), library, self._surroundings, is_in_own_cache, obstacle)
        self._origins_of(program).unknown.append(unknown)

    def _note_library(self, site: CallSite, *, has_unknown: bool) -> bool:
        """Records that the calling library has used the cache that Clinic keeps for it. False says that it has none."""
        library, caches = self._library(site), self._known.own_caches
        if folder := library and own_cache(library, self._known.store, self._environment):
            caches[folder] = caches.get(folder, False) or has_unknown
        return bool(folder)

    def _library(self, site: CallSite) -> Library | None:
        stack = self._process.stack_at(site)
        return library_among(frame.file for frame in (*stack.native, *stack.py_stack))

    def _stacks(self, sites: list[CallSite]) -> tuple[Stack, ...]:
        return tuple(map(self._process.stack_at, sites))

    def _compiler(self, device: Device) -> Compiler:
        variables = tuple(sorted(each for each in self._environment.items() if OPTION_VARIABLES.fullmatch(each[0])))
        return Compiler(device.name, device.text("CL_DRIVER_VERSION"), dialect_of(device), variables)

    def _origins_of(self, program: Program) -> _Origins:
        if program.id not in self._origins and (len(self._origins) + 1) % _PROGRAMS_BETWEEN_SWEEPS == 0:
            alive = (Program.with_id(self._process, program_id) for program_id in self._origins)
            self._origins = {each.id: self._origins[each.id] for each in alive if each and not each.is_dead}
        return self._origins.setdefault(program.id, _Origins())

    @property
    def _environment(self) -> Mapping[str, str]:
        return Environment.of(self._process).current() or {}

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings.of(self._process.pid, self._environment, self._process.directory)

    @cached_property
    def _pyopencl_cache(self) -> PyOpenCLCache:
        return PyOpenCLCache(self._surroundings)
