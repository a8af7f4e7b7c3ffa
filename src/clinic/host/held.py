"""A call that the guard is holding, so that its process can be asked about it."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from clinic.api import constants as cl
from clinic.api.functions import Parameter, Version
from clinic.api.types import Kind, Role
from clinic.guard.layout import Record, State
from clinic.host.builds import Program, source_strings
from clinic.host.call import Call
from clinic.host.kernels import Kernel
from clinic.host.memory import Memory
from clinic.host.objects import Context, Device, Event, Object, Queue, parse_version
from clinic.host.process import Process
from clinic.host.surroundings import Surroundings

if TYPE_CHECKING:
    from clinic.host.problem import Later

_O = TypeVar("_O", bound=Object)
_LONGEST_LIST = 1 << 16
_LONGEST_PROPERTIES = 128
_VIEWS: dict[int, type[Object]] = {
    Kind.DEVICE: Device,
    Kind.CONTEXT: Context,
    Kind.QUEUE: Queue,
    Kind.MEMORY: Memory,
    Kind.PROGRAM: Program,
    Kind.KERNEL: Kernel,
    Kind.EVENT: Event,
}


class Given(NamedTuple):
    """One handle among a call's arguments."""

    label: str  # such as `buffer` or `event_list[2]`
    parameter: Parameter
    kind: Kind  # that is needed
    handle: int
    object: Object | None


class HeldCall(Call):
    def __init__(self, process: Process, record: Record) -> None:
        super().__init__(record)
        self.process = process
        self.is_cacheable = True  # cleared once a rule's answer has depended on more than the call's shape
        self.has_error = False  # it breaks a rule, and is passed on all the same
        self.later: list[Later] = []  # what the rule at work wants to judge when the process has ended

    def view(self, identity: int) -> Object | None:
        slot = self.process.region.slot(identity)
        return _VIEWS.get(slot.kind, Object)(self.process, slot) if slot else None

    def resolve(self, handle: int, identity: int, kind: Kind) -> Object | None:
        """The object behind a handle. One that was made out of the guard's sight is adopted."""
        found = self.view(identity)
        if found:
            is_stale = found.slot.foreign and found.kind != kind and found.kind > Kind.DEVICE
            if not is_stale and not (found.slot.state >= State.ATTACHED and self.process.region.header.blind):
                return found
        if handle and self._is_real(handle):
            self.is_cacheable = False
            return self.view(self.process.channel.adopt(handle, kind))
        return found

    def _is_real(self, handle: int) -> bool:
        """Every object of an installable driver starts with the address of that driver's table of functions."""
        channel, known = self.process.channel, self.process.dispatch_tables
        table = channel.read_words(handle, 1)
        if not table or known:
            return table is not None and table[0] in known
        functions = channel.read_words(table[0], 4)
        return functions is not None and all(channel.module_at(function) for function in functions[1:])

    @cached_property
    def given(self) -> list[Given]:
        return list(self._given())

    def _given(self) -> Iterator[Given]:
        channel = self.process.channel
        for parameter in self.function.parameters:
            name, kind = parameter.name, parameter.kind
            if parameter.role == Role.HANDLE:
                handle, identity = self[name], self.record.ids[parameter.id_slot]
                yield Given(name, parameter, kind, handle, self.resolve(handle, identity, kind))
            elif parameter.role == Role.HANDLES and self[name] and (count := self.count_of(parameter)[1]):
                handles = self._readable_start(self[name], min(count, _LONGEST_LIST))
                for index, (handle, identity) in enumerate(zip(handles, channel.find(handles), strict=True)):
                    found = self.resolve(handle, identity, kind)
                    yield Given(f"{name}[{index}]", parameter, kind, handle, found)
                    if not found:
                        break
            elif parameter.role == Role.IMAGE_DESCRIPTOR and self[name] and (handle := self.words(name)[-1]):
                found = self.resolve(handle, self.record.ids[parameter.id_slot], kind)
                yield Given(f"{name}->mem_object", parameter, kind, handle, found)
        if self.function.makes == Kind.CONTEXT and cl.CONTEXT_PLATFORM in dict(self.properties):
            handle = dict(self.properties)[cl.CONTEXT_PLATFORM]
            found = self.resolve(handle, channel.find([handle])[0], Kind.PLATFORM)
            yield Given("CL_CONTEXT_PLATFORM", self.function.parameters[0], Kind.PLATFORM, handle, found)

    def _readable_start(self, address: int, count: int) -> tuple[int, ...]:
        """A count that is far too large still leads to a first wrong entry, which says more than the fault."""
        while count and (found := self.process.channel.read_words(address, count)) is None:
            count //= 2
        return found or () if count else ()

    def object(self, name: str, view: type[_O]) -> _O | None:
        return next(iter(self.listed(name, view)), None)

    def listed(self, name: str, view: type[_O]) -> list[_O]:
        return [g.object for g in self.given if g.parameter.name == name and isinstance(g.object, view)]

    def memory(self, name: str) -> Memory | None:
        return self.object(name, Memory)

    @cached_property
    def kernel(self) -> Kernel | None:
        return self.object("kernel", Kernel)

    @cached_property
    def context(self) -> Context | None:
        return next((given.object.context for given in self.given if given.object and given.object.slot.context), None)

    @cached_property
    def device(self) -> Device | None:
        """The device that the call names, or its queue's."""
        queue = self.object("command_queue", Queue)
        return self.object("device", Device) or (queue.device if queue else None)

    @cached_property
    def devices(self) -> list[Device]:
        """Those that the call could concern."""
        return [self.device] if self.device else self.context.devices if self.context else []

    @cached_property
    def version(self) -> Version | None:
        """The platform's."""
        first = self.given[0].object if self.given else None
        if first and first.kind == Kind.PLATFORM:
            return parse_version(first.text("CL_PLATFORM_VERSION"))
        devices = [first] if isinstance(first, Device) else self.devices
        return devices[0].platform_version if devices else None

    @cached_property
    def properties(self) -> list[tuple[int, int]]:
        """The names and values in the call's property list, as far as it can be read."""
        address = next((self[p.name] for p in self.function.parameters if p.role == Role.PROPERTIES), 0)
        pairs: list[tuple[int, int]] = []
        while address and len(pairs) < _LONGEST_PROPERTIES:
            name, value = (self.process.channel.read_words(address + 16 * len(pairs) + at, 1) for at in (0, 8))
            if not name or not name[0] or not value:
                break
            pairs.append((name[0], value[0]))
        return pairs

    @cached_property
    def sources(self) -> list[bytes | None]:
        return source_strings(self)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self.process, self.record)

    def text(self, name: str) -> bytes | None:
        return self.process.channel.read_text(self[name]) if self[name] else None
