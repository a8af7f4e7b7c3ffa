"""Rewrites that do a part of a sampler's work in the kernel."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.syntax import plain
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, RewriteSite, for_wrong_results
from clinic.triager.workaround.rewrites.helpers import Helpers, call_opening, declared, grouped
from clinic.triager.workaround.rewrites.library.vectors import lanes_of

_IMAGE = re.compile(r"read_only image(?P<axes>[123])d(?P<array>_array)?(_depth)?_t")
_SIDES = ("get_image_width", "get_image_height", "get_image_depth")
# The fields of a sampler's value, as clang's headers define them.
_NORMALISED, _ADDRESSING, _LINEAR = 0x1, 0xE, 0x20
_CLAMP, _REPEAT, _MIRRORED_REPEAT = 4, 6, 8


class _Read(NamedTuple):
    """A call that reads an image through a sampler."""

    name: str
    call: Node
    axes: int
    is_array: bool
    sampler: int | None  # its value, if the source declares it

    @property
    def lanes(self) -> list[str]:
        return lanes_of("at", self.call.arguments[2].type)

    @property
    def has_real_coordinates(self) -> bool:
        return self.call.arguments[2].type.scalar.is_float


def _read(function: Function, call: Node) -> _Read | None:
    name = function.calls[call]
    if not isinstance(name, str) or not name.startswith("read_image") or len(call.arguments) != 3:
        return None
    image, sampler = _IMAGE.fullmatch(call.arguments[0].type.base), plain(call.arguments[1])
    if not image or call.arguments[1].type.base != "sampler_t":
        return None
    value = sampler.variable.initialiser if sampler.variable else sampler
    return _Read(name, call, int(image["axes"]), bool(image["array"]), plain(value).constant if value else None)


def _sites(syntax: Syntax, body_for: Callable[[_Read], str | None], description: str) -> Iterator[RewriteSite]:
    def image_read(function: Function, call: Node) -> str | None:
        read = _read(function, call)
        return call.arguments[0].source if read and call_opening(syntax, call) and body_for(read) else None

    for function, image, calls in grouped(syntax, image_read, NodeKind.CALL):
        helpers, edits = Helpers(syntax, function), []
        for call in calls:
            read, opening = _read(function, call), call_opening(syntax, call)
            assert read and opening
            parameters = map(declared, (each.type for each in call.arguments), ("image", "given", "at"))
            helper = helpers.define(f"own_{read.name}", call.type.base, parameters, body_for(read) or "")
            edits.append(TextEdit(*opening, f"{helper}("))
        yield from helpers.sites(description.format(image), image, edits)


@for_wrong_results(CHEAP, is_proved=True)
def round_layer(syntax: Syntax) -> Iterator[RewriteSite]:
    """The coordinate that selects a layer of an image array goes through `rint`, as it does in the sampler."""

    def body_for(read: _Read) -> str | None:
        if not read.is_array or not read.has_real_coordinates:
            return None
        layer = read.lanes[read.axes]
        return f"{layer} = rint({layer}); return {read.name}(image, given, at);"

    return _sites(syntax, body_for, "round the layer of `{}` with `rint` before it is read")


def _axis(axis: int, coordinate: str, sampler: int, is_real: bool) -> str:
    """Returns statements that set `lowN` to the pixel along one axis, and for a filter `highN` and its `weightN`."""
    side, at, low, high = (f"{name}{axis}" for name in ("side", "at", "low", "high"))
    mode, lines = sampler & _ADDRESSING, [f"int {side} = {_SIDES[axis]}(image);"]
    if not is_real:
        lines.append(f"int {low} = {coordinate};")
    else:
        folded = {
            _REPEAT: f"({coordinate} - floor({coordinate}))",
            _MIRRORED_REPEAT: f"fabs({coordinate} - 2 * rint({coordinate} / 2))",
        }.get(mode, coordinate)
        scaled = f"{folded} * {side}" if sampler & _NORMALISED else folded
        lines.append(f"float {at} = {scaled}{' - 0.5f' if sampler & _LINEAR else ''};")
        lines.append(f"int {low} = (int)clamp(floor({at}), -2.0f, (float){side});")
    if sampler & _LINEAR:
        lines.append(f"int {high} = {low} + 1; float weight{axis} = {at} - floor({at});")
    for index in (low, high) if sampler & _LINEAR else (low,):
        if mode == _REPEAT:
            lines.append(f"{index} = ({index} + {side}) % {side};")
        else:
            lines.append(f"{index} = clamp({index}, {f'-1, {side}' if mode == _CLAMP else f'0, {side} - 1'});")
    return " ".join(lines)


def _sampled(read: _Read) -> str | None:
    if read.sampler is None:
        return None
    is_linear, is_real = bool(read.sampler & _LINEAR), read.has_real_coordinates
    if is_linear and not (is_real and read.name == "read_imagef"):
        return None
    # The sampler still supplies the border colour, which depends on the image's format.
    addressing = "CLAMP" if read.sampler & _ADDRESSING == _CLAMP else "NONE"
    lines = [f"const sampler_t direct = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_{addressing} | CLK_FILTER_NEAREST;"]
    lines += (_axis(axis, read.lanes[axis], read.sampler, is_real) for axis in range(read.axes))
    if read.is_array:
        layer = f"convert_int_sat(rint({read.lanes[read.axes]}))" if is_real else read.lanes[read.axes]
        lines.append(f"int layer = clamp({layer}, 0, (int)get_image_array_size(image) - 1);")
    count, terms = len(read.lanes), []
    for corner in itertools.product(("low", "high") if is_linear else ("low",), repeat=read.axes):
        indices = [*(f"{end}{axis}" for axis, end in enumerate(corner)), "layer" if read.is_array else "0", "0"]
        pixel = f"{read.name}(image, direct, (int{count if count > 1 else ''})({', '.join(indices[:count])}))"
        weights = (f"weight{axis}" if end == "high" else f"(1 - weight{axis})" for axis, end in enumerate(corner))
        terms.append(" * ".join([*weights, pixel]) if is_linear else pixel)
    return f"{' '.join(lines)} return {' + '.join(terms)};"


@for_wrong_results(EXPENSIVE)
def sample_by_definition(syntax: Syntax) -> Iterator[RewriteSite]:
    """For a sampler that the source declares, a helper works out the pixels, reads them, and filters them."""
    return _sites(syntax, _sampled, "work out in the kernel which pixels of `{}` the sampler reads")
