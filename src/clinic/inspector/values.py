"""Turns elements into rows of values: one for a number, a vector or a pixel, and one for each member of a struct."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from clinic.findings.model import ShownValue
from clinic.inspector.arguments import ArgumentData
from clinic.inspector.views import View, columns, numpy_type
from clinic.kernel.parameters import TypeLayout

_ITEMS_IN_A_ROW = 8  # of an array of numbers inside a struct


def plain_number(value: Any) -> int | float | str:
    """Gives a float the fewest digits that tell it from its type's other values. It is text where JSON lacks it."""
    if isinstance(value, np.integer):
        return int(value)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinity" if value > 0 else "-infinity"
    return float(np.format_float_scientific(value))


def _parts(layout: TypeLayout, name: str, offset: int) -> Iterator[tuple[str, int, TypeLayout, int | None]]:
    """Yields each row's name, offset, scalar type, and the count of its scalars unless it is a single one."""
    if layout.kind == "struct":
        for member in layout.members:
            yield from _parts(member.element, f"{name}.{member.name}", offset + member.offset)
    elif layout.kind == "vector":
        yield name, offset, layout.scalar, layout.length
    elif layout.kind != "array":
        yield name, offset, layout, None
    elif (item := layout.members[0].element).members:
        for at in range(layout.length):
            yield from _parts(item, f"{name}[{at}]", offset + at * item.size)
    else:
        for at in range(0, layout.length, _ITEMS_IN_A_ROW):
            end = min(at + _ITEMS_IN_A_ROW, layout.length)
            yield f"{name}[{at}:{end}]" if end - at < layout.length else name, offset + at * item.size, item, end - at


def _value(data: bytes | None, scalar: TypeLayout, count: int | None) -> Any:
    if data is None:
        return None
    numbers = [plain_number(each) for each in np.frombuffer(data, numpy_type(scalar))]
    return numbers[0] if count is None else numbers


def shown_values(data: ArgumentData, view: View, positions: Iterable[int], *, is_new: bool) -> Iterator[ShownValue]:
    contents = data.before, data.after, data.unwritten if is_new else None
    is_pixel = data.image and view.element.kind == "struct"
    for position in positions:
        name = view.name_at(position)
        whole = [None if each is None else view.bytes_at(each, position) for each in contents]
        parts = _parts(view.element, name, 0)
        if is_pixel:
            parts = iter([(name, 0, next(columns(view.element)).scalar, len(view.element.members))])
        for label, offset, scalar, count in parts:
            before, after, unwritten = (each and each[offset : offset + scalar.size * (count or 1)] for each in whole)
            is_changed = before is not None and after is not None and before != after
            values = _value(before, scalar, count), _value(after, scalar, count)
            yield ShownValue(label, *values, is_changed, any(unwritten or b""))
