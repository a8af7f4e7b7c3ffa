"""Draws a view as a PNG picture, with one pixel for each element."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinic.errors import ClinicError
from clinic.findings.words import by
from clinic.inspector.arguments import ArgumentData
from clinic.inspector.summary import Tally
from clinic.inspector.values import plain_number
from clinic.inspector.views import Block, Column, View, columns
from clinic.launch.model import Content

NAN_COLOUR, INFINITY_COLOUR = (255, 0, 255), (0, 255, 255)
_WIDEST = 1 << 20  # pixels
# For each packed channel type, the lowest bit and the width of red, green and blue.
_PACKED = {
    "CL_UNORM_SHORT_565": ((11, 5), (5, 6), (0, 5)),
    "CL_UNORM_SHORT_555": ((10, 5), (5, 5), (0, 5)),
    "CL_UNORM_INT_101010": ((20, 10), (10, 10), (0, 10)),
    "CL_UNORM_INT_101010_2": ((22, 10), (12, 10), (2, 10)),
}


def _channels(data: ArgumentData, view: View) -> list[Column]:
    """Returns one column for grey, or red, green and perhaps blue."""
    found = {each.name: each for each in columns(view.element)}
    if not any(each.axes for each in found.values()):
        if len(found) == 1 or view.element.kind == "vector":
            return list(found.values())[:3]
        if ".r" in found and (data.image or ".g" in found):
            return [found[name] for name in (".r", ".g", ".b") if name in found]
    example = data.name + next(iter(found)).replace(":", "0").replace("[", "[:][", view.element.kind != "struct")
    raise ClinicError(f"a `{view.element.name}` is no pixel; choose one of its numbers, as in `--argument '{example}'`")


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


class Picture:
    """The layers of a view with three axes lie one below the other. Making it raises `ClinicError` if none can be."""

    def __init__(self, data: ArgumentData, view: View, content: Content, width: int | None) -> None:
        width = view.shape[-1] if len(view.shape) > 1 else width or (view.length if data.image else None)
        if not view.length:
            raise ClinicError(f"`{data.name}` has no whole `{view.element.name}` to draw")
        if not width:
            raise ClinicError(f"a picture of `{data.name}` needs the length of its rows; give it with `--width`")
        if width > _WIDEST:
            raise ClinicError(f"the picture would be {width} pixels wide, and the limit is {_WIDEST}")
        self._view, self._content, self._sides = view, content, (width, -(-view.length // width))
        self._channels = _channels(data, view)
        self._packing = _PACKED.get(view.element.name) if data.image else None
        tallies = [Tally(each) for each in self._channels]
        for block in view.blocks(content):
            for tally in tallies:
                tally.add(block)
        finite = [each for each in tallies if each.lowest is not None]
        self._low = min((each.lowest for each in finite), default=np.uint8(0))
        self._high = max((each.highest for each in finite), default=np.uint8(0))
        self._is_marked = any(each.nans or each.infinities for each in map(Tally.statistics, tallies))
        scalar, is_colour = self._channels[0].scalar, bool(data.image) or len(tallies) > 1
        if is_colour and (scalar.kind, scalar.size) == ("unsigned", 1):
            self._low, self._high = np.uint8(0), np.uint8(255)
        elif is_colour and scalar.kind == "float" and 0 <= self._low <= self._high <= 1:
            self._low, self._high = np.uint8(0), np.uint8(1)

    @property
    def key(self) -> str:
        """Says how to read the picture."""
        parts = [f"{by(self._sides)} pixels"]
        if len(self._channels) > 1:
            names = zip(("red", "green", "blue"), self._channels, strict=False)
            parts.append(", ".join(f"{colour} is `{each.name}`" for colour, each in names))
        if not self._packing:
            low, high = plain_number(self._low), plain_number(self._high)
            parts.append(f"black is {low} and the brightest is {high}" if low != high else f"black is {low}")
        return "; ".join([*parts, "NaN is magenta and infinity cyan"] if self._is_marked else parts)

    def _pixels(self, block: Block) -> NDArray[np.uint8]:
        pixels = np.zeros((len(block), 3), np.uint8)
        if self._packing:
            words = self._channels[0].values(block).astype(np.int64)
            for at, (shift, bits) in enumerate(self._packing):
                pixels[:, at] = (words >> shift & (1 << bits) - 1) * 255 // ((1 << bits) - 1)
            return pixels
        with np.errstate(all="ignore"):
            values: NDArray[Any] = np.stack([each.values(block).astype(np.float64) for each in self._channels], 1)
            low, high = float(self._low) / 2, float(self._high) / 2  # halves, whose difference cannot overflow
            levels = np.nan_to_num((values / 2 - low) / (high - low or 1)).clip(0, 1)
        pixels[:, : 3 if len(self._channels) == 1 else len(self._channels)] = np.rint(levels * 255)
        if self._is_marked:
            pixels[np.isinf(values).any(axis=1)] = INFINITY_COLOUR
            pixels[np.isnan(values).any(axis=1)] = NAN_COLOUR
        return pixels

    def png(self) -> Iterator[bytes]:
        """Yields the file in parts. The end of an incomplete last row is black."""
        yield b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", struct.pack(">IIBBBBB", *self._sides, 8, 2, 0, 0, 0))
        compressor, row, rest = zlib.compressobj(3), 3 * self._sides[0], b""
        for block in self._view.blocks(self._content):
            rest += self._pixels(block).tobytes()
            whole = len(rest) - len(rest) % row
            rows = np.frombuffer(rest[:whole], np.uint8).reshape(-1, row)
            rest = rest[whole:]
            if part := compressor.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()):  # a 0 says "no filter"
                yield _chunk(b"IDAT", part)
        last = compressor.compress(b"\0" + rest.ljust(row, b"\0")) if rest else b""
        yield _chunk(b"IDAT", last + compressor.flush()) + _chunk(b"IEND", b"")
