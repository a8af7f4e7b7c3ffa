"""What each program was made from and built with. The guard's table does not hold this."""

import os
import re
import time
from typing import TYPE_CHECKING, NamedTuple

from clinic.findings.model import Finding
from clinic.guard.channel import words
from clinic.host.call import Site
from clinic.host.objects import Device, Object
from clinic.host.process import Process
from clinic.kernel.model import Dialect, Flaw, Signature, Unit, Usage
from clinic.kernel.reporting import Locator

if TYPE_CHECKING:
    from concurrent.futures import Future

    from clinic.host.held import HeldCall

_NAME_VERSION_SIZE = 68  # of a `cl_name_version`
_MOST_STRINGS = 1 << 20


class Parsed:
    """A source on its way through the front end."""

    def __init__(self, process: Process, unit: Unit, device: Device, sites: list[Site]) -> None:
        self.unit = unit
        self.sites = sites
        self.built_at = time.time()
        self.device = device.root
        self.device_name = device.name
        self.library = device.library
        self.examined: Examined | None = None
        self.signatures: Future[dict[str, Signature] | None] = process.front_end.signatures(unit)


class Examined:
    """A source that the kernel rules are applied to, while the program goes on."""

    def __init__(self, process: Process, unit: Unit, sites: list[Site]) -> None:
        self.unit = unit
        self.sites = sites  # where its program was made, and where it was built
        self.is_built = True  # until the driver says otherwise; a crash of its compiler leaves this as it is
        self.is_reported = False  # since it was last built
        self.result = process.front_end.examine_later(unit, process.rules)

    def flaws(self) -> list[Flaw]:
        return self.result.result()[0]

    def usages(self) -> dict[str, Usage]:
        return self.result.result()[1]

    def may_use(self, dimension: int) -> bool:
        """A quick look, which does not wait for the front end."""
        return bool(re.search(rb"get_global_id\s*\(\s*[^0-%d\s]|#\s*include" % (dimension - 1), self.unit.source))


class Remedy(NamedTuple):
    """What the driver is to build in the place of a source that it would crash on."""

    source: bytes
    options: str
    refusal: Finding | None = None  # why that is only an error
    locate: Locator | None = None  # from a place in this source to the user's files


class Build:
    def __init__(self, source: bytes | None = None) -> None:
        self.source = source
        self.options = ""
        self.attempted = False  # a build or a compilation has reached the driver
        self.succeeded = False  # and made an executable, as far as its own result showed
        self.devices: set[int] = set()  # the roots of all that it was ever built for
        self.parsed: list[Parsed] = []  # one for each kind of device, and for each source that was linked in
        self.pending: HeldCall | None = None  # a build that goes on in the background
        self.remedy: Remedy | None = None


class Program(Object):
    @property
    def devices(self) -> list[Device]:
        return self._devices("CL_PROGRAM_DEVICES")

    @property
    def build(self) -> Build:
        return self.process.builds.setdefault(self.id, Build())

    @property
    def origin(self) -> str:
        """The function that made it."""
        return self.made.name if self.made else ""

    def build_status(self, device: Device) -> int | None:
        answer = self.process.query("CL_PROGRAM_BUILD_STATUS", self.handle, device.handle)
        return int.from_bytes(answer, "little", signed=True) if answer else None

    def log(self, device: Device) -> str:
        return self.process.query_text("CL_PROGRAM_BUILD_LOG", self.handle, device.handle).strip()


def source_strings(call: "HeldCall") -> list[bytes | None]:
    """The strings of `clCreateProgramWithSource`, with None for each that cannot be read."""
    channel, count = call.process.channel, min(call["count"], _MOST_STRINGS)
    pointers = channel.read_words(call["strings"], count, is_input=True) or ()
    lengths = (call["lengths"] and channel.read_words(call["lengths"], count, is_input=True)) or [0] * count
    pairs = zip(pointers, lengths, strict=False)
    return [channel.read(at, length, is_input=True) if length else channel.read_text(at) for at, length in pairs]


def _dialect(device: Device) -> Dialect:
    names = device.extensions
    if device.version >= (3, 0):
        features = device.info("CL_DEVICE_OPENCL_C_FEATURES")
        starts = range(4, len(features), _NAME_VERSION_SIZE)
        names += [features[start:].partition(b"\0")[0].decode("latin-1") for start in starts]
    valid = tuple(name for name in names if re.fullmatch(r"\w+", name, re.ASCII))
    return Dialect(device.version, device.number("CL_DEVICE_ADDRESS_BITS"), valid)


def _options(call: "HeldCall") -> str:
    return os.fsdecode(call.text("options") or b"")


def _headers(call: "HeldCall") -> tuple[tuple[str, bytes], ...]:
    if not call.get("num_input_headers"):
        return ()
    channel, programs = call.process.channel, call.listed("input_headers", Program)
    pointers = words(channel.read(call["header_include_names"], 8 * len(programs), is_input=True) or b"")
    names = (os.fsdecode(channel.read_text(pointer) or b"") for pointer in pointers)
    return tuple((name, program.build.source or b"") for name, program in zip(names, programs, strict=False))


def note_build_start(call: "HeldCall") -> None:
    program, process = call.object("program", Program), call.process
    if not program:
        return
    build, devices = program.build, call.listed("device_list", Device) or program.devices
    build.options, build.attempted, build.succeeded = _options(call), True, False
    build.devices |= {device.root for device in devices}
    build.pending = call if call["pfn_notify"] else None
    if build.source is not None:
        rebuilt, is_whole = {device.root for device in devices}, call.name == "clBuildProgram"
        build.parsed = [parsed for parsed in build.parsed if parsed.device not in rebuilt]
        for device in {device.name: device for device in devices}.values():
            unit = Unit(
                build.source, build.options, process.directory, _dialect(device), _headers(call), is_whole=is_whole
            )
            build.parsed.append(Parsed(process, unit, device, sites_of(program, call)))
            _examine(process, unit, sites_of(program, call))
            build.parsed[-1].examined = process.examined[hash(unit)]


def sites_of(program: Program, call: "HeldCall") -> list[Site]:
    return [program.made.site, call.site] if program.made else [call.site]


def _examine(process: Process, unit: Unit, sites: list[Site]) -> None:
    if known := process.examined.get(hash(unit)):
        if known.is_reported:
            known.sites, known.is_reported = sites, False
        return
    if len(process.examined) % 256 == 255:
        sound = [key for key, each in process.examined.items() if each.result.done() and not each.flaws()]
        for key in sound:
            del process.examined[key]
    process.examined[hash(unit)] = Examined(process, unit, sites)


def note_build_end(call: "HeldCall") -> None:
    if program := call.object("program", Program):
        program.build.succeeded = call.name == "clBuildProgram" and not call.status and not call["pfn_notify"]


def made_program(call: "HeldCall") -> Program | None:
    return Program.with_id(call.process, call.process.channel.find([call.record.result])[0])


def note_new_program(call: "HeldCall") -> None:
    process, program = call.process, made_program(call)
    if not program:
        return
    if len(process.builds) % 64 == 63:
        for identity in list(process.builds):
            if not (other := Program.with_id(process, identity)) or other.is_dead:
                del process.builds[identity]
    if call.name == "clLinkProgram":
        build = program.build
        build.options, build.attempted = _options(call), True
        build.parsed = [parsed for each in call.listed("input_programs", Program) for parsed in each.build.parsed]
    elif all(string is not None for string in call.sources):
        program.build.source = b"".join(filter(None, call.sources))
