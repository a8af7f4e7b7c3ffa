"""Turns the lanes of a value log into values that can be shown, and names the memory that they are in."""

import math
from collections.abc import Callable, Sequence

from clinic.debugger.model import Data, Named, Value
from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import member_name
from clinic.launch.numbers import Scalar
from clinic.reference.describe import show
from clinic.valuelog.data_types import POINTER
from clinic.valuelog.events import Lane, Pointer, Region
from clinic.valuelog.sites import DataType, Leaf

UNSET, NOT_KNOWN = "unset", "?"
_MOST_ELEMENTS = 4096  # of an array that become members
_MOST_IN_TEXT = 16  # members


def number_data(bits: int, scalar: Scalar) -> int | float | str:
    """A float gets the fewest digits that tell it from its type's other values."""
    number = scalar.from_bits(bits)
    if not scalar.is_float or not number:
        return number
    return float(scalar.shown(number)) if math.isfinite(number) else scalar.shown(number)


def _lane_name(index: int, lanes: int) -> str:
    return "xyzw"[index] if lanes <= len("xyzw") else f"s{index:x}"


def _composed(type_: str, kind: str, members: Sequence[Named], *, is_cut: bool = False) -> Value:
    is_struct = kind == "struct"
    data: Data = {name: each.data for name, each in members} if is_struct else [each.data for _, each in members]
    texts = [f"{name} = {each.text}" if is_struct else each.text for name, each in members]
    if set(texts) in ({UNSET}, {NOT_KNOWN}):
        return Value(type_, texts[0], data, tuple(members))
    listed = ", ".join(texts[:_MOST_IN_TEXT]) + (", …" if is_cut or len(texts) > _MOST_IN_TEXT else "")
    return Value(type_, f"({listed})" if kind == "vector" else f"{{{listed}}}", data, tuple(members))


class Values:
    """For one kernel."""

    def __init__(self, elements: Sequence[TypeLayout | None], variables: Sequence[TypeLayout]) -> None:
        """`elements` has the type as which the kernel uses each argument's memory."""
        self._elements = elements
        self._structs = {each.name: each for each in variables if each.kind == "struct"}

    def _layout(self, region: Region) -> TypeLayout | None:
        """Returns a variable's layout. An argument counts as an array."""
        if region.argument is None:
            return region.layout
        element = region.layout and (self._elements[region.argument] or region.layout)
        return element if element and element.size else None

    def scalar(self, lane: Lane, scalar: Scalar | None, type_: str) -> Value:
        if lane.value is None:
            return Value(type_, UNSET if lane.is_tainted and not lane.sources else NOT_KNOWN)
        if isinstance(lane.value, Pointer):
            return Value(type_, text := self.pointer(lane.value), text)
        if scalar:
            return Value(type_, show(scalar.from_bits(lane.value), scalar), number_data(lane.value, scalar))
        is_null = not lane.value and "sampler" not in type_
        return Value(type_, text := "NULL" if is_null else f"{lane.value:#x}", text)

    def of_lanes(self, lanes: Sequence[Lane], type_: DataType, at: Pointer | None = None) -> Value:
        """`at` is where the value lies in memory, which gives a struct the names of its members."""
        if not lanes or len(lanes) != len(type_.leaves):
            return Value(type_.name, NOT_KNOWN)
        if type_.kind == "aggregate":
            layout = self._part(at, type_)[1] if at else None
            if (layout := layout or self._structs.get(type_.name)) and layout.size == type_.size:
                by_offset = {leaf.offset: lane for leaf, lane in zip(type_.leaves, lanes, strict=True)}
                return self.of_layout(layout, lambda leaf: by_offset.get(leaf.offset, Lane(None)))
        elif len(lanes) == 1:
            return self.scalar(lanes[0], type_.leaves[0].scalar, type_.name)
        is_vector = type_.kind == "number"
        members = [
            Named(
                _lane_name(index, len(lanes)) if is_vector else f"[{index}]",
                self.scalar(lane, leaf.scalar, leaf.scalar.name if leaf.scalar else POINTER.name),
            )
            for index, (lane, leaf) in enumerate(zip(lanes, type_.leaves, strict=True))
        ]
        return _composed(type_.name, "vector" if is_vector else "array", members)

    def of_layout(self, layout: TypeLayout, read: Callable[[Leaf], Lane], offset: int = 0) -> Value:
        if layout.kind in ("vector", "array"):
            item = layout.members[0].element
            members = [
                Named(
                    _lane_name(index, layout.length) if layout.kind == "vector" else f"[{index}]",
                    self.of_layout(item, read, offset + index * item.size),
                )
                for index in range(min(layout.length, _MOST_ELEMENTS))
            ]
            return _composed(layout.name, layout.kind, members, is_cut=layout.length > _MOST_ELEMENTS)
        if layout.kind == "struct":
            members = [Named(x.name, self.of_layout(x.element, read, offset + x.offset)) for x in layout.members]
            return _composed(layout.name, "struct", members)
        if layout.kind == "pointer" or (layout.kind == "opaque" and layout.name.endswith("sampler_t")):
            return self.scalar(read(POINTER.leaves[0]._replace(offset=offset)), None, layout.name)
        if layout.kind == "opaque":
            return self._bytes(layout, read, offset)
        scalar = Scalar(layout.size, layout.kind == "float", layout.kind == "unsigned")
        return self.scalar(read(Leaf(offset, layout.size, scalar)), scalar, layout.name)

    def _bytes(self, layout: TypeLayout, read: Callable[[Leaf], Lane], offset: int) -> Value:
        """For a union, since nothing says which of its members holds the value."""
        byte, size = Scalar(1, is_unsigned=True), min(layout.size, _MOST_IN_TEXT)
        held = [read(Leaf(offset + at, 1, byte)).value for at in range(size)]
        if not any(isinstance(each, int) for each in held):
            return self.scalar(read(Leaf(offset, 1, byte)), byte, layout.name)
        listed = " ".join(f"{each:02x}" if isinstance(each, int) else "??" for each in held)
        return Value(layout.name, text := f"bytes {listed}{' …' if size < layout.size else ''}", text)

    def pointer(self, pointer: Pointer) -> str:
        """Returns `name + offset`, in elements where that is possible."""
        (region, offset), layout = pointer, self._layout(pointer.region)
        name = region.name
        if layout and region.argument is None:
            name, layout = (name, layout.members[0].element) if layout.kind == "array" else (f"&{name}", layout)
        if not offset:
            return name if offset == 0 else f"{name} + {NOT_KNOWN}"
        count, rest = divmod(abs(offset), layout.size) if layout and layout.size else (0, 1)
        return f"{name} {'-' if offset < 0 else '+'} {f'{abs(offset)} bytes' if rest else count}"

    def name(self, pointer: Pointer, accessed: DataType) -> str:
        """Returns an lvalue for a load or a store, such as `tile[5]`, or nothing if its place is not known."""
        if pointer.offset is None:
            return ""
        if accessed.size or not accessed.leaves:
            return self._part(pointer, accessed)[0]
        # A swizzle has no size of its own.
        places = [(Pointer(pointer.region, pointer.offset + each.offset), each) for each in accessed.leaves]
        names = [self._part(at, DataType("number", "", leaf.size, (leaf,)))[0] for at, leaf in places]
        wholes, _, lanes = zip(*(each.rpartition(".") for each in names), strict=True)
        if len(names) == 1 or len(set(wholes)) > 1 or not wholes[0]:
            return ", ".join(names) if all(names) else ""
        return f"{wholes[0]}.{lanes[0]}{''.join(each[-1] for each in lanes[1:])}"

    def _part(self, pointer: Pointer, accessed: DataType) -> tuple[str, TypeLayout | None]:
        """Returns the name of the accessed memory, and its layout if it is exactly one element or member."""
        (region, offset), layout, size = pointer, self._layout(pointer.region), accessed.size
        if offset is None or not layout:
            return "", None
        name, is_array = region.name, region.argument is not None
        if accessed.kind == "pointer":  # whose size the table does not have
            size = 1
        while True:
            if not is_array and layout.kind == "array":
                is_array, layout = True, layout.members[0].element
            if is_array and layout.size:
                index, offset = divmod(offset, layout.size)
                if not offset and size > layout.size and not size % layout.size:
                    return f"{name}[{index}..{index + size // layout.size - 1}]", None
                name, is_array = f"{name}[{index}]", False
                continue
            used = layout.length * layout.scalar.size if layout.kind == "vector" else layout.size  # without padding
            is_whole = not offset and (size in (used, layout.size) or layout.kind == accessed.kind == "pointer")
            if is_whole and (layout.kind not in ("struct", "opaque") or accessed.kind == "aggregate"):
                return name, layout
            if layout.kind == "vector" and size == layout.scalar.size and 0 <= offset < layout.length * size:
                return name + member_name(layout, offset), layout.scalar
            members = layout.members if layout.kind == "struct" else ()
            if not (member := next((x for x in members if 0 <= offset - x.offset <= x.element.size - size), None)):
                is_named = layout.kind == "opaque" and region.argument is None  # a union's member, as it is written
                return "" if is_named else f"bytes {offset}..{offset + size - 1} of {name}", None
            name, offset, layout = name + f".{member.name}".rstrip("."), offset - member.offset, member.element
