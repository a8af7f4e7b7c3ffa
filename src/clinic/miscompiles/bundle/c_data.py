"""Writes numbers, and the data of a launch, as C that gives exactly the same bytes."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator

import numpy as np

from clinic.kernel.parameters import MemberLayout, TypeLayout
from clinic.launch.elements import BYTE, SCALARS, dtype_of
from clinic.launch.numbers import Number, Scalar
from clinic.reference.describe import show
from clinic.triager.bundle.bundle import anonymous

WIDTH = 120  # of a line
_INDENT = "    "
_UNBROKEN = "\0"  # stands for a blank at which no line may end
_LEAST_HEXADECIMAL = 1 << 16  # an unsigned number from here on is more likely a pattern of bits than a count
_LONGEST_IN_FULL = 4  # elements of an array or a vector whose zeros are all written out
_LONGEST_RUN = 2  # of zeros that are written out between other values
# A name that clashes with no macro of the host's compiler, and with no name that is made up here.
_USABLE_MEMBER = re.compile(r"(?!(linux|unix|errno|std(in|out|err))$|math_|cl_|member_|padding_)[a-z]\w*", re.ASCII)


def c_type(scalar: Scalar) -> str:
    return f"cl_{scalar.name}"


def number(value: Number, scalar: Scalar) -> str:
    """Returns a constant. A `half` becomes a `float`, and any NaN becomes `NAN`."""
    if not scalar.is_float:
        if scalar.is_unsigned:
            return f"{value:#x}" if value >= _LEAST_HEXADECIMAL else str(value)
        return f"CL_{scalar.name.upper()}_MIN" if value == scalar.least and scalar.size > 2 else str(value)
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return repr(float(value)) if scalar.size == 8 else f"{np.float32(value)!s}f"


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def array_of(element: TypeLayout, length: int) -> TypeLayout:
    return TypeLayout("array", element.size * length, "", (MemberLayout("", 0, element),), length)


def _scalar(layout: TypeLayout) -> Scalar | None:
    scalar = Scalar(layout.size, layout.kind == "float", layout.kind == "unsigned")
    return scalar if layout.kind in ("float", "signed", "unsigned") and scalar in SCALARS else None


def _plain(layout: TypeLayout) -> TypeLayout:
    """Returns a layout of only scalars, arrays and structs, in which each byte belongs to one scalar."""
    if _scalar(layout):
        return layout
    if layout.kind in ("vector", "array") and (item := layout.members[0].element).size:
        return array_of(_plain(item), layout.size // item.size)
    if layout.kind != "struct":
        return array_of(BYTE, layout.size)
    members: list[MemberLayout] = []
    end = 0
    for name, offset, element in (*layout.members, MemberLayout("", layout.size, array_of(BYTE, 0))):
        if offset < end or offset + element.size > layout.size:
            continue
        if offset > end:
            members.append(MemberLayout(f"padding_{end}", end, array_of(BYTE, offset - end)))
        if element.size:
            usable = name if _USABLE_MEMBER.fullmatch(name) and name == anonymous(name) else f"member_{offset}"
            members.append(MemberLayout(usable, offset, _plain(element)))
        end = offset + element.size
    return layout._replace(members=tuple(members))


def _leaves(layout: TypeLayout, at: int = 0) -> Iterator[tuple[int, Scalar]]:
    if scalar := _scalar(layout):
        yield at, scalar
    elif layout.kind == "array":
        item = layout.members[0].element
        for index in range(layout.length):
            yield from _leaves(item, at + index * item.size)
    else:
        for member in layout.members:
            yield from _leaves(member.element, at + member.offset)


def _is_unusual_nan(data: bytes, scalar: Scalar) -> bool:
    """Whether it has another sign or payload than `NAN`, for which C has no constant."""
    usual = np.array(math.nan, dtype_of(scalar)).tobytes()
    return scalar.is_float and math.isnan(scalar.from_bits(int.from_bytes(data, "little"))) and data != usual


class _Writer:
    """Writes one variable. The types in `as_bits` are written as integers, each with its value in a comment."""

    def __init__(self, as_bits: Iterable[Scalar]) -> None:
        self._as_bits = frozenset(as_bits)

    def declarator(self, layout: TypeLayout, name: str) -> str:
        if scalar := _scalar(layout):
            return f"{c_type(Scalar(scalar.size, is_unsigned=True) if scalar in self._as_bits else scalar)} {name}"
        if layout.kind == "array":
            return self.declarator(layout.members[0].element, f"{name}[{layout.length}]")
        members = "".join(f"{self.declarator(each.element, each.name)};\n" for each in layout.members)
        return f"struct {{\n{textwrap.indent(members, _INDENT)}}} {name}"

    def initialiser(self, layout: TypeLayout, data: bytes) -> str:
        if scalar := _scalar(layout):
            bits = int.from_bytes(data, "little")
            if scalar in self._as_bits and bits:
                return f"{bits:#x} /* {show(scalar.from_bits(bits), scalar)} */".replace(" ", _UNBROKEN)
            return number(scalar.from_bits(bits), scalar) if bits else "0"
        if layout.kind == "struct":
            return f"{{{', '.join(self._members(layout, data))}}}"
        item = layout.members[0].element
        if _scalar(item) and layout.length <= _LONGEST_IN_FULL:
            parts = (data[at : at + item.size] for at in range(0, len(data), item.size))
            return f"{{{', '.join(self.initialiser(item, each) for each in parts)}}}"
        return f"{{{', '.join(self._items(item, data))}}}"

    def _members(self, layout: TypeLayout, data: bytes) -> Iterator[str]:
        for name, offset, element in layout.members:
            if any(part := data[offset : offset + element.size]):
                yield f".{name}{_UNBROKEN}={_UNBROKEN}{self.initialiser(element, part)}"

    def _items(self, item: TypeLayout, data: bytes) -> Iterator[str]:
        following = 0
        for index in np.flatnonzero(np.frombuffer(data, np.uint8).reshape(-1, item.size).any(axis=1)).tolist():
            text = self.initialiser(item, data[index * item.size : (index + 1) * item.size])
            if index - following > (_LONGEST_RUN if _scalar(item) else 0):
                yield f"[{index}]{_UNBROKEN}={_UNBROKEN}{text}"
            else:
                yield from (*["0"] * (index - following), text)
            following = index + 1


def _as_bits(layout: TypeLayout, data: bytes) -> set[Scalar]:
    floats = ((at, scalar) for at, scalar in _leaves(layout) if scalar.is_float)
    return {each for at, each in floats if each.size == 2 or _is_unusual_nan(data[at : at + each.size], each)}


def _fitted(layout: TypeLayout | None, size: int, *, is_array: bool) -> TypeLayout:
    """Returns the type, or else the nearest one that fills the size."""
    if layout and layout.size == size and not is_array:
        return _plain(layout)
    choices = (layout, layout.scalar, BYTE) if layout else (BYTE,)
    element = next(each for each in choices if each.size and size % each.size == 0)
    return array_of(_plain(element), size // element.size)


def definition(name: str, layout: TypeLayout | None, data: bytes, *, is_array: bool) -> str:
    """Returns a static variable that holds the data. `layout` is its type, or for an array that of its elements."""
    whole = _fitted(layout, len(data), is_array=is_array)
    writer = _Writer(_as_bits(whole, data))
    *struct, last = f"static {writer.declarator(whole, name)}".splitlines()
    last += f" = {writer.initialiser(whole, data)};" if any(data) else ";"
    lines = textwrap.wrap(last, WIDTH, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False)
    if struct:  # its padding is written out
        lines = ["#pragma pack(push, 1)", *struct, *lines, "#pragma pack(pop)"]
    return "\n".join(lines).replace(_UNBROKEN, " ")


def listed_values(layout: TypeLayout | None, data: bytes, *, is_array: bool) -> str:
    """Returns the data for people to read, in the form of an initialiser."""
    whole = _fitted(layout, len(data), is_array=is_array)
    return _Writer(_as_bits(whole, data)).initialiser(whole, data).replace(_UNBROKEN, " ") if any(data) else "0"
