"""Converts between the bytes of a pixel and the colours that a kernel reads and writes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from clinic.api.images import CHANNEL_TYPES, Format
from clinic.launch.numbers import Scalar
from clinic.reference.conditions import Conditions
from clinic.reference.integers import saturating
from clinic.reference.model import FLOAT, HALF, Freedom
from clinic.reference.rounding import FORMATS, rounded, within_ulps
from clinic.reference.values import Anything, Interval, Lane, any_value, bounds_of, either_zero, may_be_nan, union

# For each channel in the order of memory, the components of a colour that it holds.
_CHANNELS = {
    "CL_INTENSITY": ("rgba",),
    "CL_LUMINANCE": ("rgb",),
    "CL_DEPTH": ("r",),
    **{
        f"CL_{order}": tuple(order.strip("sx").lower())
        for order in ("R", "A", "RG", "RA", "RGB", "RGBx", "RGBA", "BGRA", "ARGB", "ABGR", "sRGB", "sRGBA", "sBGRA")
    },
}
# The widths in bits of red, green, blue and alpha. The last one has the lowest bits.
_PACKED_WIDTHS = {
    "CL_UNORM_SHORT_565": (5, 6, 5),
    "CL_UNORM_SHORT_555": (5, 5, 5),
    "CL_UNORM_INT_101010": (10, 10, 10),
    "CL_UNORM_INT_101010_2": (10, 10, 10, 2),
}
_READ_ULPS, _EMBEDDED_READ_ULPS = 1.5, 2
_WRITE_ERROR = 0.61  # in steps of the channel: 0.6, and the rounding of the scaled number
_FREEDOM = Freedom.IMAGE_CONVERSION


class ChannelWrite(NamedTuple):
    """What a write leaves in one channel, or in the whole pixel if its format is packed."""

    offset: int  # in bytes
    scalar: Scalar
    allowed: Lane


def _srgb_to_linear(level: float) -> float:
    return level / 12.92 if level <= 0.04045 else math.pow((level + 0.055) / 1.055, 2.4)


def _linear_to_srgb(level: float) -> float:
    return 12.92 * level if level < 0.0031308 else 1.055 * math.pow(level, 1 / 2.4) - 0.055


class Pixels:
    """The pixels of one format, read or written as one type."""

    def __init__(self, format_: Format, colour: Scalar, conditions: Conditions) -> None:
        """Takes a format for which `is_known` holds."""
        type_name = format_.type_name
        self._colour, self._conditions = colour, conditions
        self._channels = _CHANNELS[format_.order_name]
        self._widths = _PACKED_WIDTHS.get(type_name)
        self._is_srgb = format_.is_srgb
        self._is_normalised = "NORM" in type_name
        size = CHANNEL_TYPES[format_.channel_type].size
        self._stored = Scalar(size, "FLOAT" in type_name, type_name.startswith("CL_UN"))
        self._zero, self._one = colour.converted(0), colour.converted(1)

    @staticmethod
    def is_known(format_: Format) -> bool:
        return format_.pixel_size > 0 and format_.order_name in _CHANNELS

    def border(self, is_padded: bool) -> tuple[Lane, ...]:
        """Returns the colour outside the image. Its alpha is 1 if the format has no place for one."""
        has_alpha = is_padded or any("a" in channel for channel in self._channels)
        return (self._zero, self._zero, self._zero, self._zero if has_alpha else self._one)

    def decode(self, data: bytes) -> tuple[Lane, ...]:
        word, stored = int.from_bytes(data, "little"), self._stored
        colour: dict[str, Lane] = {"r": self._zero, "g": self._zero, "b": self._zero, "a": self._one}
        for index, components in enumerate(self._channels):
            if self._widths:
                most = (1 << self._widths[index]) - 1
                lane = self._from_level(word >> sum(self._widths[index + 1 :]) & most, most, components)
            else:
                number = stored.from_bits(int.from_bytes(data[index * stored.size :][: stored.size], "little"))
                is_level = self._is_normalised
                lane = self._from_level(number, stored.most, components) if is_level else self._as_read(number)
            colour.update(dict.fromkeys(components, lane))
        return tuple(colour.values())

    def _as_read(self, number: float) -> Lane:
        may_flush = self._stored == FLOAT or (self._stored == HALF and self._colour in self._conditions.flushing)
        return _flushed(number, self._stored) if may_flush else number

    def _from_level(self, level: float, most: int, components: str) -> Lane:
        if self._is_srgb and components != "a":
            low, high = (_srgb_to_linear((level + error) / most) for error in (-_WRITE_ERROR, _WRITE_ERROR))
            return Interval(low, high, _FREEDOM)
        if self._widths and self._widths[0] < 10:  # the specification gives no precision for the 16-bit packed types
            return Interval((level - 1) / most, (level + 1) / most, _FREEDOM)
        if level == 0 or abs(level) >= most:
            return math.copysign(1, level) if level else 0.0
        ulps = _EMBEDDED_READ_ULPS if self._conditions.is_embedded else _READ_ULPS
        result = within_ulps(level / most, ulps, self._colour, _FREEDOM, doubt=0.5)  # the quotient may be rounded
        return union((result, 0.0), _FREEDOM) if abs(level / most) < FORMATS[self._colour].least_normal else result

    def encode(self, colour: Sequence[Lane], offset: int) -> list[ChannelWrite]:
        """Takes the colour's four components, and the offset of the pixel."""
        stored = self._stored
        # A channel that stands for several components takes the red one.
        lanes = [(colour["rgba".index(components[0])], components) for components in self._channels]
        if not self._widths:
            return [
                ChannelWrite(offset + index * stored.size, stored, self._as_written(lane, components))
                for index, (lane, components) in enumerate(lanes)
            ]
        word = 0
        for (lane, components), width in zip(lanes, self._widths, strict=True):
            level = self._to_level(lane, 0, (1 << width) - 1, components)
            if not isinstance(level, int) or sum(self._widths) < 8 * stored.size:  # unused bits may hold anything
                return [ChannelWrite(offset, stored, level if isinstance(level, Anything) else any_value(_FREEDOM))]
            word = word << width | level
        return [ChannelWrite(offset, stored, word)]

    def _as_written(self, lane: Lane, components: str) -> Lane:
        stored = self._stored
        if self._is_srgb and not self._conditions.writes_srgb:
            return Anything("undefined", "writing to an sRGB image needs `cl_khr_srgb_image_writes`")
        if self._is_normalised:
            return self._to_level(lane, stored.least, stored.most, components)
        if isinstance(lane, Anything):
            return lane
        freedom = lane.freedom if isinstance(lane, Interval) else _FREEDOM
        if not stored.is_float:
            return union((saturating(stored)(int(bound)) for bound in bounds_of(lane)), freedom)
        members = [*bounds_of(lane), *([math.nan] if may_be_nan(lane) else [])]
        if isinstance(lane, Interval) and lane.low <= 0 <= lane.high:
            members += (-0.0, 0.0)
        candidates = [rounded(member, stored, mode) for member in members for mode in ("rte", "rtz")]
        return union((_flushed(candidate, stored) for candidate in candidates), freedom)

    def _to_level(self, lane: Lane, least: int, most: int, components: str) -> Lane:
        if isinstance(lane, Anything):
            return lane
        error = 1.0 if self._conditions.is_embedded or self._widths else _WRITE_ERROR
        if self._colour == HALF:  # the scaling may be done in `half`
            error += most * FORMATS[HALF].epsilon
        levels = [0] if may_be_nan(lane) else []
        for bound, change, to_whole in zip(bounds_of(lane), (-error, error), (math.ceil, math.floor), strict=True):
            if not math.isnan(bound):
                level = max(-2.0, min(bound, 2.0))
                level = _linear_to_srgb(level) if self._is_srgb and components != "a" else level
                levels.append(max(least, min(to_whole(level * most + change), most)))
        if least in levels and least < 0:  # both of the two lowest levels stand for -1
            levels.append(-most)
        return union(levels, lane.freedom if isinstance(lane, Interval) else _FREEDOM)


def _flushed(number: float, scalar: Scalar) -> Lane:
    is_denormal = 0 < abs(number) < FORMATS[scalar].least_normal
    return union((number, either_zero()), Freedom.DENORMALS) if is_denormal else number
