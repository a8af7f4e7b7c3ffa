"""Launches a twin with the program's arguments and with its own: sizes, shadows, and a table for its reports."""

import math
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.guard.channel import packed, words
from clinic.guard.layout import SCRATCH
from clinic.host.call import Call, Site
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.objects import Device, Object, Queue
from clinic.host.twins.arguments import Argument, Arguments
from clinic.host.twins.building import Instrumenter, Twin, Twins
from clinic.host.twins.driver import Driver, Refused
from clinic.host.twins.written import Written
from clinic.sanitizer import model, reports
from clinic.sanitizer.model import CELL, MOST_ITEMS, SHADOWED, Flag

_LOCAL_SHADOWS = 64 << 20  # bytes, for all the groups of a launch
_GLOBAL_SHADOWS = 4 << 30  # and no more than a quarter of the device's memory
_UNKNOWN = (1 << 64) - 1
_PAGE = 4096


class Bound(NamedTuple):
    """What stands behind one pointer of a launch."""

    size: int = 0
    before: int = 0  # bytes of it that come before the pointer
    flags: int = 0
    noun: str = ""
    set_at: Site | None = None
    made_at: Site | None = None
    storage: int = 0
    origin: int = 0  # in that storage


class Launch(NamedTuple):
    call: Call
    name: str
    twin: Twin
    bounds: dict[int, Bound]  # by the number of the object
    numbers: frozenset[int]  # its scalar arguments and its sizes
    sites: list[Site]  # where its program was made and built
    event: int
    table: int
    cells: int  # bytes of shadow that it has to itself


class Bench:
    """One device of one context."""

    def __init__(self, call: HeldCall, device: Device, instrumenter: Instrumenter) -> None:
        self.driver = Driver(call.process, call.context.handle if call.context else 0, device.handle)
        self.twins = Twins(self.driver, device, instrumenter)
        self.pending: list[Launch] = []
        self._device = device
        self._tables: dict[int, list[int]] = {}  # that are all zeros, by size
        self._arenas: dict[int, tuple[int, int]] = {}  # for each queue that is in order, a buffer and its size
        memory = min(device.number("CL_DEVICE_MAX_MEM_ALLOC_SIZE"), device.number("CL_DEVICE_GLOBAL_MEM_SIZE") // 4)
        self._room = min(memory, _GLOBAL_SHADOWS)

    def close(self) -> None:
        self.twins.close()
        for queue in list(self._arenas):
            self.forget_queue(queue)
        for table in (table for tables in self._tables.values() for table in tables):
            self.driver.release("MemObject", table)
        self._tables.clear()
        self.driver.close()

    def forget_queue(self, queue: int) -> None:
        self.driver.release("MemObject", self._arenas.pop(queue, (0, 0))[0])

    def launch(
        self, call: HeldCall, twin: Twin, arguments: Arguments, written: Written | None, sites: list[Site]
    ) -> list[str]:
        """Gives what goes unchecked. Raises `Refused`, and then nothing of the program's has run."""
        driver, code, kernel, gaps = self.driver, twin.code, call.record.ids[1], list[str]()
        given = arguments.of_kernels.get(kernel, {})
        pointers = {number: code.objects[number] for number in code.pointers}
        memories = {
            n: Memory.with_id(call.process, given[each.parameter or 0].identity) for n, each in pointers.items()
        }
        bounds = {n: _bound(each, given[each.parameter or 0], memories[n], arguments) for n, each in pointers.items()}
        gaps += (
            f"the bounds of `{pointers[n].name}`, whose size is not known"
            for n, b in bounds.items()
            if b.size == _UNKNOWN
        )
        starts, local_cells, third, size = self._plan(call, code, bounds, gaps)
        arena, is_own = self._arena(call, size)
        table, values = self._table(reports.table_size(code)), list[bytes]()
        try:
            values += (packed([table]), packed([arena]), packed([local_cells, third, self._flags(call, arguments), 0]))
            for number, bound in bounds.items():
                (cell, granule), memory = starts.get(number, (0, 1)), memories[number]
                facts = bound.flags | (granule.bit_length() - 1) << 8 | bound.origin << 16
                values.append(packed([bound.size, bound.before, cell, facts]))
                if "uninitialised" in code.checks and pointers[number].space != "local":
                    values.append(packed([written.for_launch(memory, driver) if written and memory else 0]))
            values += (_is_raw(call, given[index]).to_bytes(4, "little") for index in code.samplers)
            arguments.set_for(twin.handle, kernel, driver)
            for index, value in enumerate(values, len(given)):
                driver.set(twin.handle, index, value)
            if code.has_votes:
                self._check_local_memory(twin)
            event = self._enqueue(call, twin)
        except Refused:
            driver.release("MemObject", table)
            raise
        finally:
            driver.release("MemObject", arena * is_own)
        sizes = [
            each
            for name in ("global_work_size", "local_work_size")
            if name in call
            for each in _with_product(call.words(name))
        ]
        numbers = frozenset(
            [*sizes, *(each.number for each in given.values() if each.size in (4, 8) and not each.identity)]
        )
        name = call.kernel.name if call.kernel else ""
        self.pending.append(Launch(Call(call.record), name, twin, bounds, numbers, sites, event, table, size * is_own))
        return gaps

    def _check_local_memory(self, twin: Twin) -> None:
        """Votes add to it. A driver need not refuse a launch that has too much, and PoCL aborts."""
        used = self.driver.process.query("CL_KERNEL_LOCAL_MEM_SIZE", twin.handle, self._device.handle)
        if int.from_bytes(used or b"", "little") > self._device.number("CL_DEVICE_LOCAL_MEM_SIZE"):
            raise Refused("it leaves no local memory for the check of its barriers")

    def _flags(self, call: HeldCall, arguments: Arguments) -> int:
        """With shared virtual memory, a pointer may rightly lead anywhere."""
        device, program = self._device, call.kernel.program if call.kernel else None
        is_shared = (
            device.version >= (2, 0) and device.number("CL_DEVICE_SVM_CAPABILITIES") & cl.DEVICE_SVM_FINE_GRAIN_SYSTEM
        )
        is_modern = program and any(f"-cl-std=CL{major}" in program.build.options for major in "23")
        is_strict = not (arguments.has_svm or (is_modern and is_shared))
        return Flag.STRICT * is_strict | Flag.CPU * bool(device.number("CL_DEVICE_TYPE") & cl.DEVICE_TYPE_CPU)

    def _plan(
        self, call: HeldCall, code: model.Instrumented, bounds: dict[int, Bound], gaps: list[str]
    ) -> tuple[dict[int, tuple[int, int]], int, int, int]:
        """Lays out the cells. Gives each object's first and its granule, a group's cells, `third`, and the bytes."""
        starts: dict[int, tuple[int, int]] = {}
        if not code.checks & SHADOWED:
            return starts, 0, 1, 0
        sizes, group = (call.words(name) if name in call else (1,) for name in ("global_work_size", "local_work_size"))
        groups = math.prod(-(-size // extent) for size, extent in zip(sizes, group or (1, 1, 1), strict=False))
        if groups * math.prod(group) > MOST_ITEMS:
            raise Refused(f"races are checked for {MOST_ITEMS} work-items at most")
        per_group = code.local_cells
        for number in (number for number in bounds if code.objects[number].space == "local"):
            starts[number] = per_group, code.local_granule
            per_group += bounds[number].size // code.local_granule + 1
        third = max(min(groups, _LOCAL_SHADOWS // CELL // 3 // max(per_group, 1)), 1)
        cells = per_group * min(groups, 3 * third)
        room = (self._room - sum(each.cells for each in self.pending)) // CELL
        storages = {b.storage for n, b in bounds.items() if b.storage and code.objects[n].is_written}
        for storage in sorted(storages) if "races" in code.checks else ():
            sharing = [n for n, bound in bounds.items() if bound.storage == storage and code.objects[n].granule]
            granule = min(code.objects[number].granule for number in sharing)
            first = min(bounds[n].origin for n in sharing)
            needed = (max(bounds[n].origin + bounds[n].size for n in sharing) - first) // granule + 1
            if cells + needed > room:
                gaps.append(
                    f"races in `{code.objects[sharing[0]].name}`, whose shadow would take {needed * CELL >> 20} MiB"
                )
                continue
            starts |= {n: (cells + 1 + (bounds[n].origin - first) // granule, granule) for n in sharing}
            cells += needed
        return starts, per_group, third, cells * CELL

    def _arena(self, call: HeldCall, size: int) -> tuple[int, bool]:
        """Zeros for the cells, and whether they are for this launch alone."""
        queue, driver = call.object("command_queue", Queue), self.driver
        if not size or not queue:
            return 0, False
        if queue.properties & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            return driver.zeros(size), True
        if self._arenas.get(queue.id, (0, 0))[1] < size:
            self.forget_queue(queue.id)
            self._arenas[queue.id] = driver.buffer(size), size
        driver.fill(queue.handle, self._arenas[queue.id][0], bytes(CELL), 0, size)
        return self._arenas[queue.id][0], False

    def _table(self, size: int) -> int:
        spare = self._tables.get(size := _pages(size))
        return spare.pop() if spare else self.driver.zeros(size)

    def _enqueue(self, call: HeldCall, twin: Twin) -> int:
        """The program gets the twin's own event. Gives a reference to that."""
        queue, _, *middle, event = (call[parameter.name] for parameter in call.function.parameters)
        own = self.driver.call(call.name, queue, twin.handle, *middle, SCRATCH, room=8)
        if event:
            self.driver.call("clRetainEvent", words(own)[0])
            call.process.channel.write(event, own)
        return words(own)[0]

    def finished(self) -> list[tuple[Launch, bytes | None]]:
        """The launches that have ended since the last call, with their tables: empty if clean, None if lost."""
        done, waiting, stuck = list[tuple[Launch, bytes | None]](), [], set[int]()
        for launch in self.pending:
            queue = launch.call["command_queue"]
            answer = (
                None if queue in stuck else self.driver.process.query("CL_EVENT_COMMAND_EXECUTION_STATUS", launch.event)
            )
            if not answer or (status := int.from_bytes(answer, "little", signed=True)) > 0:
                waiting.append(launch)
                stuck.update([queue] * (not launch.cells and len(waiting) > 8))
            else:
                done.append((launch, self._results(launch) if status == 0 else b""))
                self.driver.release("Event", launch.event)
        self.pending = waiting
        return done

    def _results(self, launch: Launch) -> bytes | None:
        size = reports.table_size(launch.twin.code)
        try:
            if self.driver.read(launch.table, 8) == bytes(8):
                self._tables.setdefault(_pages(size), []).append(launch.table)
                return b""
            table = self.driver.read(launch.table, size)
        except Refused:
            table = None
        self.driver.release("MemObject", launch.table)
        return table


def _pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


def _with_product(sizes: tuple[int, ...]) -> list[int]:
    return [*sizes, math.prod(sizes)]


def _access(flags: int) -> int:
    return Flag.NO_WRITE * bool(flags & cl.MEM_READ_ONLY) | Flag.NO_READ * bool(flags & cl.MEM_WRITE_ONLY)


def _bound(pointer: model.Object, given: Argument, memory: Memory | None, arguments: Arguments) -> Bound:
    if pointer.space == "local":
        return Bound(given.size, noun="local memory", set_at=given.site)
    if memory and memory.sort == "buffer":
        made = memory.made.site if memory.made else None
        return Bound(
            memory.size, 0, _access(memory.flags), memory.noun, given.site, made, memory.storage, memory.origin
        )
    if given.pointer and (block := arguments.allocation_at(given.pointer)):
        before = given.pointer - block.start
        return Bound(block.size, before, _access(block.flags), "allocation", given.site, block.site, -block.start)
    if given.pointer:
        return Bound(_UNKNOWN, given.pointer)
    if memory:
        size = memory.number("CL_MEM_SIZE")
        return Bound(size, noun="buffer", set_at=given.site, storage=memory.id)
    return Bound(set_at=given.site)


def _is_raw(call: HeldCall, given: Argument) -> bool:
    sampler = Object.with_id(call.process, given.identity)
    if not sampler or sampler.number("CL_SAMPLER_NORMALIZED_COORDS"):
        return False
    return sampler.number("CL_SAMPLER_ADDRESSING_MODE") == cl.ADDRESS_NONE
