"""What a work-item's variables and memory hold at one step, for expressions to read."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from clinic.dap.syntax import ALIASES, TYPE_NAME
from clinic.debugger.model import Call, Value
from clinic.debugger.trace import ItemTrace, read_leaf
from clinic.kernel.parameters import MemberLayout, TypeLayout
from clinic.launch.model import BufferArgument, SvmArgument
from clinic.launch.numbers import BY_NAME
from clinic.recording.model import RecordedLaunch
from clinic.valuelog.data_types import POINTER
from clinic.valuelog.events import UNKNOWN, Lane, Pointer, Region
from clinic.valuelog.sites import DataType, Leaf

_QUALIFIER = re.compile(r"\b(__)?(const|volatile|restrict|global|constant|local|private|generic)\b")


class Stored(NamedTuple):
    """A variable, or an element or a member of anything in memory."""

    pointer: Pointer
    layout: TypeLayout


def _built_in_layout(name: str) -> TypeLayout | None:
    if not (found := TYPE_NAME.fullmatch(ALIASES.get(name, name))):
        return None
    scalar, length = BY_NAME[found[1]], int(found[2] or 0)
    lane = TypeLayout(
        "float" if scalar.is_float else "unsigned" if scalar.is_unsigned else "signed", scalar.size, found[1]
    )
    size = scalar.size * (length + (length == 3))
    return TypeLayout("vector", size, name, (MemberLayout("", 0, lane),), length) if length else lane


def _with_parts(layout: TypeLayout) -> Iterator[TypeLayout]:
    yield layout
    for member in layout.members:
        yield from _with_parts(member.element)


def _bare(name: str) -> str:
    return " ".join(_QUALIFIER.sub("", name).split())


class WindowMemory:
    """The memory of one window of a work-item's steps."""

    def __init__(self, trace: ItemTrace, launch: RecordedLaunch) -> None:
        self.trace = trace
        self.launch = launch

    @cached_property
    def _layouts(self) -> dict[str, TypeLayout]:
        table = self.trace.table
        wholes = (*(each.layout for each in table.variables), *filter(None, table.element_layouts))
        return {_bare(part.name): part for each in wholes for part in _with_parts(each)}

    def pointee(self, pointer_type: str) -> TypeLayout | None:
        name = _bare(pointer_type)
        if not name.endswith("*"):
            return None
        name = re.sub("^unsigned ", "u", name[:-1].strip())
        return self._layouts.get(name) or _built_in_layout(name)

    @cached_property
    def _seen(self) -> dict[tuple[str, int], list[tuple[int, int | None]]]:
        """For each byte of shared memory that the work-item has accessed: the events, and what each showed there."""
        seen: dict[tuple[str, int], list[tuple[int, int | None]]] = {}
        for event in self.trace.events:
            pointer = event.address.value if event.address else None
            if not isinstance(pointer, Pointer) or pointer.offset is None or pointer.region.space == "private":
                continue
            leaves = event.site.accessed.leaves or event.type.leaves
            is_shown = event.site.kind in ("load", "store") and len(event.result) == len(leaves)
            is_shown &= "_half" not in event.site.operation  # the log has a `float` for that
            for index, leaf in enumerate(leaves):
                bits = event.result[index].value if is_shown else None
                for at in range(leaf.size):
                    byte = bits >> 8 * at & 0xFF if isinstance(bits, int) else None
                    key = pointer.region.name, pointer.offset + leaf.offset + at
                    seen.setdefault(key, []).append((event.index, byte))
        return seen

    def _unchanged(self, region: Region, offset: int, size: int) -> bytes | None:
        """Returns a part of a buffer if it is the same before and after the launch."""
        spec, outputs = self.launch.spec, self.launch.outputs
        argument = None if region.argument is None else list(spec.arguments.values())[region.argument]
        if not isinstance(argument, BufferArgument | SvmArgument) or argument.storage is None:
            return None
        start = argument.offset + offset
        before = spec.storages[argument.storage].content
        after = outputs.contents[argument.storage] if outputs else before if region.space == "constant" else None
        if before is None or after is None or not 0 <= start <= len(before) - size:
            return None
        return (
            bytes(before[start : start + size]) if before[start : start + size] == after[start : start + size] else None
        )

    def shared(self, pointer: Pointer, leaf: Leaf, events: int) -> Lane:
        """Reads global or local memory after so many events. Other work-items may have written the rest of it."""
        if pointer.offset is None or not leaf.scalar:
            return UNKNOWN
        start = pointer.offset + leaf.offset
        histories = [self._seen.get((pointer.region.name, start + at), []) for at in range(leaf.size)]
        counts = [bisect_left(each, events, key=lambda access: access[0]) for each in histories]
        if not any(counts):
            content = self._unchanged(pointer.region, start, leaf.size)
        else:
            latest = [each[count - 1][1] if count else None for each, count in zip(histories, counts, strict=True)]
            content = None if None in latest else bytes(each or 0 for each in latest)
        return Lane(int.from_bytes(content, "little")) if content else UNKNOWN


class FrameState:
    """One frame of the call stack, just before a step."""

    def __init__(self, memory: WindowMemory, index: int, level: int = 0) -> None:
        """`level` is 0 for the innermost frame."""
        self.memory, self.trace = memory, memory.trace
        self._index = index
        step, link = self.trace.steps[index], self.trace.links[index]
        self.moment = link.after if step.kind == "start" else link.before
        self.call = (*step.callers, Call(step.function, step.place, self.moment.position))[-1 - level]

    @cached_property
    def _events(self) -> int:
        """How many of the window's events have happened."""
        for index in range(self._index, -1, -1):
            if events := self.trace.links[index].events:
                return max(events) + (index < self._index)
        return 0

    @cached_property
    def variables(self) -> dict[str, Stored]:
        """Those in scope, in the order of declaration."""
        table, position = self.trace.table, self.call.position
        function = next(each for each in table.functions if position <= each.end and each.name == self.call.function)
        parameters = dict(function.parameters)
        visible = [n for n, each in enumerate(table.variables) if each.scope.start <= position <= each.scope.end]
        visible.sort(key=lambda number: table.variables[number].scope.start)
        regions, found = self.trace.history.at(self.moment.changes).variables, {}
        for number in (*parameters, *visible):
            layout = table.variables[number].layout
            if number in parameters and layout.kind in ("array", "opaque") and parameters[number].kind == "pointer":
                layout = TypeLayout("pointer", parameters[number].size, re.sub(r"\[\d*\]", " *", layout.name, count=1))
            found[regions[number].name] = Stored(Pointer(regions[number], 0), layout)
        return found

    def variable(self, name: str) -> Stored | None:
        """Also finds the variables at program scope."""
        if found := self.variables.get(name):
            return found
        regions = self.trace.history.at(self.moment.changes).variables
        named = [each for each in regions if each.name == name and each.space in ("constant", "global")]
        return Stored(Pointer(named[0], 0), named[0].layout) if len(named) == 1 and named[0].layout else None

    def is_outside(self, stored: Stored) -> bool:
        whole = DataType("aggregate", "", stored.layout.size)
        return self.trace.history.at(self.moment.changes).is_outside(stored.pointer, whole)

    def read(self, pointer: Pointer, leaf: Leaf) -> Lane:
        region = pointer.region
        if region.space == "private" or (region.space == "constant" and region.variable is not None):
            return read_leaf(self.trace.history.at(self.moment.changes), pointer, leaf)
        return self.memory.shared(pointer, leaf, self._events)

    def value(self, stored: Stored) -> Value:
        values, (pointer, layout) = self.trace.values, stored
        if layout.kind == "opaque" and re.search(r"image\w+_t|pipe|queue_t", layout.name):
            return values.scalar(self.read(pointer, POINTER.leaves[0]), None, layout.name)
        return values.of_layout(layout, lambda leaf: self.read(pointer, leaf))
