"""Reads the table in which a twin has entered what it found."""

import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from clinic.sanitizer.model import Fault, Instrumented

_ENTRY = struct.Struct("=IIQQQ")
_ITEM_BITS, _SITE_SHIFT, _UNKNOWN_SITE = 30, 42, 0xFFF


class Entry(NamedTuple):
    site: int
    fault: Fault
    count: int  # type: ignore[assignment]
    object: int
    item: int
    a: int
    b: int

    @property
    def offset(self) -> int:
        return self.a - (self.a >> 63 << 64)

    @property
    def rival(self) -> tuple[int, int | None]:
        """Of a race, the other work-item and its site."""
        site = self.b >> _SITE_SHIFT & _UNKNOWN_SITE
        return self.b % (1 << _ITEM_BITS) - 1, None if site == _UNKNOWN_SITE else site


class Grid(NamedTuple):
    sizes: tuple[int, ...]
    offsets: tuple[int, ...]
    group: tuple[int, ...]

    def place(self, item: int) -> tuple[list[int], list[int]]:
        """Its group's id and its local id, from a number that counts group by group."""
        groups, (outer, inner) = [], divmod(item, math.prod(self.group))
        lanes = []
        for size, extent in zip(self.sizes, self.group, strict=False):
            (outer, group), (inner, lane) = divmod(outer, -(-size // extent)), divmod(inner, extent)
            groups.append(group)
            lanes.append(lane)
        return groups, lanes

    def name(self, item: int) -> str:
        """Its global id."""
        parts = zip(*self.place(item), self.group, self.offsets, strict=False)
        return shown([group * extent + lane + offset for group, lane, extent, offset in parts])

    def describe(self, item: int) -> str:
        groups, lanes = self.place(item)
        return f"global id {self.name(item)}, local id {shown(lanes)} in group {shown(groups)}"


def shown(numbers: list[int]) -> str:
    return f"({', '.join(map(str, numbers))})" if numbers[1:] else str(numbers[0])


def table_size(twin: Instrumented) -> int:
    return _ENTRY.size * (1 + len(twin.sites) * len(Fault))


def group_of(table: bytes) -> tuple[int, ...]:
    """The local size, which the driver may have chosen."""
    shape = int.from_bytes(table[:8], "little")
    return tuple(max(shape >> shift & 0xFFFFF, 1) for shift in (0, 20, 40))


def entries(twin: Instrumented, table: bytes) -> Iterator[Entry]:
    """An access that went unchecked may have overwritten the table, so what makes no sense is left out."""
    for index, (count, number, *rest) in enumerate(_ENTRY.iter_unpack(table[_ENTRY.size : table_size(twin)])):
        if count and number < len(twin.objects):
            yield Entry(index // len(Fault), Fault(index % len(Fault)), count, number, *rest)
