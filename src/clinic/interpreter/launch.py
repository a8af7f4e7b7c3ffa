"""Interprets some of a launch's work-items, on one copy of its memory."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from typing import Any

from clinic.api import constants as cl
from clinic.interpreter.code import Program
from clinic.interpreter.compiler.builtins.images import ImageValue
from clinic.interpreter.datatypes import Unsupported, value_type
from clinic.interpreter.machine import Deadline, Machine
from clinic.interpreter.memory import WIDEST, Access, Memory
from clinic.interpreter.model import ByteRange, Query
from clinic.interpreter.objects import ObjectType, uninitialised
from clinic.interpreter.pointers import Extent, Pointer
from clinic.interpreter.races import contended_reads, only_read, racing_reads
from clinic.interpreter.state import GLOBAL, LOCAL, Group, Range, Stamp, WorkItem
from clinic.interpreter.values import LOCAL_SIZE_IS_OPEN, Stop, Unknown, unknown
from clinic.kernel.clang.tree import Function, Node
from clinic.launch import model
from clinic.launch.model import LaunchArgument, LaunchSpec, Sizes
from clinic.reference.images import Image

_BUFFER_ALIGNMENT = 64  # bytes; the least `CL_DEVICE_MEM_BASE_ADDR_ALIGN` of any profile
_ITEM_STEPS = 20  # starting a work-item takes about as long as so many instructions
_MOST_ITEMS = 1 << 14  # in a work-group

# The reads that were found to race, for each storage by its index, and each local object by its group and its node.
Races = dict[object, dict[tuple[int, Stamp], Unknown]]
# Gives the `WorkItem.history` for a global id. The machine appends each operation to it.
Observer = Callable[[Sizes], deque[Any]]


def range_of(spec: LaunchSpec, kernel: Function) -> Range:
    tree, whole = kernel.node.tree, (*spec.global_size, 1, 1)[:3]
    given = spec.local_size or kernel.required_group
    local = (*given, 1, 1)[:3] if given else tuple(1 if each == 1 else None for each in whole)
    is_uniform = tree.version < (2, 0) or "-cl-uniform-work-group-size" in tree.unit.options
    return Range(len(spec.global_size), (*(spec.offset or ()), 0, 0, 0)[:3], whole, local, is_uniform)


class Run:
    """A *unit* is what has to be interpreted together: a work-group if its work-items interact, and else one of them.

    Units are numbered along the first axis first. Atomics return known values in the kinds of memory `known_spaces`,
    and the caller must then interpret all units that share such memory.
    """

    def __init__(
        self,
        kernel: Function,
        program: Program,
        query: Query,
        deadline: Deadline,
        races: Races,
        known_spaces: Collection[int] = (),
        observer: Observer | None = None,
    ) -> None:
        self._observer = observer
        self._known_spaces = known_spaces
        self._kernel, self._program, self._query, self._races = kernel, program, query, races
        self._machine = Machine(program, deadline)
        self.range = range_of(query.spec, kernel)
        self.storages = [self._storage(index) for index in range(len(query.spec.storages))]
        self._arguments = dict(zip(kernel.parameters, query.spec.arguments.values(), strict=True))
        self._values = {each: self._value(each, argument) for each, argument in self._arguments.items()}
        self._local_sizes = {each: each.type.size for each in program.local_variables}
        self._local_sizes |= {
            each: given.size for each, given in self._arguments.items() if isinstance(given, model.LocalArgument)
        }
        is_grouped = (program.has_collectives or self._local_sizes) and all(self.range.local_size)
        self.unit_size = tuple((each or 1) if is_grouped else 1 for each in self.range.local_size)
        if math.prod(self.unit_size) > _MOST_ITEMS:
            raise Unsupported(f"work-groups of more than {_MOST_ITEMS:,} work-items")
        self.counts = tuple(
            -(-whole // size) for whole, size in zip(self.range.global_size, self.unit_size, strict=True)
        )
        self.done: dict[int, list[Sizes]] = {}  # each unit that was started, with its work-items' global ids
        self.stopped: dict[int, Stop] = {}
        self.written: dict[int, list[set[int]]] = {}  # for each unit and each storage, the offsets of its stores
        self.undefined: dict[Node, str] = {}
        self.has_local_race = False  # see `Group`
        self.new_races: Races = defaultdict(dict)
        self.contended: Races = {}  # the atomics whose results depend on the order
        self.uncontended_spaces: set[int | None] = set()  # the kinds of memory in which there are others
        self.barriers: set[int | None] = set()  # each `Group.barriers`
        self.steps = 0
        self._inputs: dict[int, tuple[ByteRange, ...]] = {}

    def _storage(self, index: int) -> Memory:
        storage = self._query.spec.storages[index]
        content = unknown("what the buffer held before the launch was not recorded")
        memory = Memory(storage.size, content if storage.content is None else storage.content, GLOBAL)
        memory.racing, memory.knows_atomics = self._races.get(index, {}), GLOBAL in self._known_spaces
        wanted = (each for each in self._query.scalars if each.storage == index)
        memory.watched = frozenset(
            at for each in wanted for at in range(each.offset - WIDEST + 1, each.offset + each.size)
        )
        return memory

    def _value(self, parameter: Node, argument: LaunchArgument) -> Any:
        """Returns what all work-items get for a parameter. For a struct, that makes a copy for each."""
        name, storages = parameter.name, self._query.spec.storages
        match argument:
            case model.ValueArgument(data) if len(data) != parameter.type.size:
                raise Unsupported(f"an argument of {len(data)} bytes for `{name}`, which has {parameter.type.size}")
            case model.ValueArgument(data) if parameter.type.is_record:
                return ObjectType(parameter.type, name, data)
            case model.ValueArgument(data):
                numbers = Access(parameter, value_type(parameter.type)).unpack(data)
                return numbers if parameter.type.is_vector else numbers[0]
            case model.BufferArgument(storage, offset, size, flags):
                flags = storages[storage].flags if flags is None else flags
                alignment = 1 if storages[storage].flags & cl.MEM_USE_HOST_PTR else _BUFFER_ALIGNMENT
                may_read, may_write = not flags & cl.MEM_WRITE_ONLY, not flags & cl.MEM_READ_ONLY
                extent = Extent(self.storages[storage], offset, offset + size, name, alignment, may_read, may_write)
                return Pointer(extent, offset)
            case model.SvmArgument(int(storage), offset):
                return Pointer(Extent(self.storages[storage], 0, storages[storage].size, name), offset)
            case model.ImageArgument(storage):
                content = storages[storage].content
                is_stable = content is not None and not self._may_change(storage)
                return ImageValue(
                    Image(argument, content or b"", self._query.conditions), self.storages[storage], is_stable
                )
            case model.SamplerArgument():
                return argument
            case model.NullArgument():
                return 0
        return unknown(f"what `{name}` refers to was not recorded", parameter)

    def _may_change(self, storage: int) -> bool:
        """Whether a parameter's type lets the kernel write a storage."""
        for parameter, argument in zip(self._kernel.parameters, self._query.spec.arguments.values(), strict=True):
            if getattr(argument, "storage", None) == storage:
                type_ = parameter.type
                is_image = isinstance(argument, model.ImageArgument)
                if (
                    "write" in type_.canonical
                    if is_image
                    else not type_.inner.is_const and type_.inner_space != "constant"
                ):
                    return True
        return False

    @property
    def units(self) -> int:
        return math.prod(self.counts)

    def unit_at(self, position: Sizes) -> int | None:
        if not all(0 <= at < count for at, count in zip(position, self.counts, strict=True)):
            return None
        return position[0] + self.counts[0] * (position[1] + self.counts[1] * position[2])

    def position_of(self, unit: int) -> Sizes:
        return unit % self.counts[0], unit // self.counts[0] % self.counts[1], unit // (self.counts[0] * self.counts[1])

    def unit_of(self, global_id: Sizes) -> int | None:
        axes = zip((*global_id, 0, 0)[:3], self.range.offset, self.unit_size, strict=True)
        return self.unit_at(tuple((at - offset) // size for at, offset, size in axes))

    def set_up(self) -> None:
        """Initialises the program's constants. Raises `Stop`."""
        item = self._new_item(Group(0, self.range, self.undefined), (0, 0, 0))
        for block in self._program.setup:
            self._machine.run(item, block, None)

    def _new_item(self, group: Group, global_id: Sizes) -> WorkItem:
        registers = self._program.registers.copy()
        registers[0] = item = WorkItem(group, global_id, registers)
        if self._observer:
            item.history = self._observer(global_id)
        for parameter, register in zip(self._kernel.parameters, self._program.kernel.parameters, strict=True):
            value = group.objects.get(parameter) or self._values[parameter]
            registers[register] = value.new(item) if isinstance(value, ObjectType) else value
        group.items.append(item)
        return item

    def _new_group(self, unit: int) -> Group:
        group = Group(unit, self.range, self.undefined)
        for node, size in self._local_sizes.items():
            memory = Memory(size, uninitialised(node.name), LOCAL)
            memory.racing, memory.knows_atomics = self._races.get((unit, node), {}), LOCAL in self._known_spaces
            memory.spoiled = None if all(self.range.local_size) else unknown(LOCAL_SIZE_IS_OPEN, node)
            group.objects[node] = Pointer.to(
                memory, node.name, 1 if node in self._arguments else node.type.declared_alignment
            )
        axes = zip(self.position_of(unit), self.unit_size, self.range.offset, self.range.global_size, strict=True)
        ids = [range(offset + at * size, offset + min((at + 1) * size, whole)) for at, size, offset, whole in axes]
        for reversed_id in itertools.product(*ids[::-1]):
            self._new_item(group, reversed_id[::-1])
        return group

    def interpret(self, unit: int) -> None:
        """Does nothing for a unit that has been interpreted."""
        if unit in self.done:
            return
        group, lengths = self._new_group(unit), [len(each.writes) for each in self.storages]
        self.done[unit] = [each.global_id for each in group.items]
        try:
            self._machine.run_group(group)
            self.barriers.add(group.barriers)
        except Stop as stop:
            self.stopped[unit] = stop.with_traceback(None)
            if stop.cause.kind == "undefined" and stop.cause.place:
                self.undefined.setdefault(stop.cause.place, stop.cause.reason)
        self.steps += group.steps + _ITEM_STEPS * len(group.items)
        self.has_local_race |= group.has_local_race
        logs = (memory.writes[length:] for memory, length in zip(self.storages, lengths, strict=True))
        self.written[unit] = [
            {at for offset, access, *_ in log for at in range(offset, offset + access.size, access.scalar.size)}
            for log in logs
        ]
        for node, pointer in group.objects.items():
            self._find_races((unit, node), pointer.extent.memory)
        for item in group.items:
            # These refer to the work-item, and the worker collects no cycles during a request.
            item.registers.clear()
            item.history.clear()
        group.items.clear()

    def inputs(self, unit: int) -> tuple[ByteRange, ...]:
        """Returns the ranges of the storages that a unit reads and does not write."""
        if unit not in self._inputs:
            found = (
                ByteRange(index, *each)
                for index, memory in enumerate(self.storages)
                for each in only_read(memory, unit)
            )
            self._inputs[unit] = tuple(found)
        return self._inputs[unit]

    def _find_races(self, key: object, memory: Memory) -> None:
        if memory.atomic_reads:
            contended = self.contended[key] = contended_reads(memory)
            if any((offset, stamp) not in contended for offset, _, stamp, _ in memory.atomic_reads):
                self.uncontended_spaces.add(memory.space)
            if memory.knows_atomics and (new := {at: contended[at] for at in contended.keys() - memory.racing.keys()}):
                self.new_races[key] |= new
        for read, race in racing_reads(memory).items():
            if read not in memory.racing:
                self.new_races[key][read] = race
                if race.kind == "undefined" and race.place:
                    self.undefined.setdefault(race.place, race.reason)

    def finish(self) -> None:
        """Completes `new_races` and `contended`."""
        for index, memory in enumerate(self.storages):
            self._find_races(index, memory)
