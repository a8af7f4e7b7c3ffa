"""Checks an image's coordinates, where no sampler takes care of them, and the type of its channels."""

import re

from clinic.kernel.syntax import span
from clinic.kernel.tree import K, Node
from clinic.sanitizer import rules
from clinic.sanitizer.lvalues import stripped
from clinic.sanitizer.model import Fault, Mode
from clinic.sanitizer.origins import Origins
from clinic.sanitizer.writer import Writer

CALL = re.compile(r"(read|write)_image(f|h|i|ui)")
_EXTENTS = {
    "image1d_t": ("width",),
    "image1d_buffer_t": ("width",),
    "image1d_array_t": ("width", "array_size"),
    "image2d_t": ("width", "height"),
    "image2d_depth_t": ("width", "height"),
    "image2d_array_t": ("width", "height", "array_size"),
    "image2d_array_depth_t": ("width", "height", "array_size"),
    "image3d_t": ("width", "height", "depth"),
}
_SIGNED = "({0} == CLK_SIGNED_INT8 || {0} == CLK_SIGNED_INT16 || {0} == CLK_SIGNED_INT32)"
_UNSIGNED = _SIGNED.replace("SIGNED", "UNSIGNED")
_WRONG = {"i": f"!{_SIGNED}", "ui": f"!{_UNSIGNED}"} | dict.fromkeys("fh", f"{_SIGNED} || {_UNSIGNED}")
_NORMALISED, _ADDRESSING = 1, 0xE  # bits of a sampler in clang's header


class Images:
    def __init__(self, writer: Writer, origins: Origins) -> None:
        self._writer = writer
        self._origins = origins
        self.samplers: list[int] = []  # the kernel's parameters of which the host must tell whether they are raw

    def _is_raw(self, sampler: Node) -> str:
        """C for whether it leaves coordinates as they are."""
        node = stripped(sampler)
        if (variable := node.variable) in self._writer.kernel.parameters:
            if (position := self._writer.kernel.parameters.index(variable)) not in self.samplers:
                self.samplers.append(position)
            return f"clinic_raw{position}"
        first = variable.initialiser if variable and variable.kind == K.VARIABLE else None
        value = stripped(first or node).constant
        return str(int(value is not None and not value & (_NORMALISED | _ADDRESSING)))

    def _sampler_text(self, image: Node, sampler: Node, coordinates: Node) -> str:
        """For a sampler at program scope clang shows its initialiser, which NVIDIA's compiler misreads in a call."""
        start, end = span(image)[1], span(coordinates)[0]
        is_in_place = start <= span(sampler)[0] <= end
        return self._writer.text(sampler) if is_in_place else self._writer.source[start:end].strip().strip(",")

    def call(self, node: Node, found: re.Match[str]) -> str | None:
        writer, name, is_write = self._writer, found[0], found[1] == "write"
        image, *rest = node.arguments
        variable, extents = stripped(image).variable, _EXTENTS.get(image.type.base.split()[-1])
        sampler = rest.pop(0) if rest[0].type.base == "sampler_t" else None
        if not variable or not extents or len(rest) != 1 + is_write:
            writer.gap(node, f"this form of `{name}`")
            return None
        site = writer.site(node, "image", mode=Mode.WRITE if is_write else Mode.READ, size=len(extents), what=name)
        report = f"clinic_report(clinic, {site}, {{:d}}, {self._origins.number(variable)}, {{}}, {{}});"
        at, channel, outside = writer.name("at"), writer.name("channel"), writer.name("outside")
        head = f"{rest[0].type.base} {at} = {writer.text(rest[0])}; "
        head += f"int {channel} = get_image_channel_data_type({variable.name}); "
        head += f"if (clinic_rarely({_WRONG[found[2]].format(channel)})) {report.format(Fault.MISUSE, channel, 0)} "
        lanes = [f"{at}.s{n}" if rest[0].type.is_vector else at for n in range(len(extents))]
        lanes = [f"floor({each})" for each in lanes] if rest[0].type.scalar.is_float else lanes
        sizes = [f"(int)get_image_{extent}({variable.name})" for extent in extents]
        judged = len(extents) - bool(sampler and extents[-1] == "array_size")  # a sampler clamps the layer
        tests = " | ".join(f"({a} < 0) | ({a} >= {b})" for a, b in zip(lanes[:judged], sizes, strict=False))
        head += f"bool {outside} = {self._is_raw(sampler) if sampler else 1} && ({tests}); "
        report = report.format(Fault.OUTSIDE, _packed(lanes), _packed(sizes))
        is_refused = writer.is_on(rules.OUTSIDE_IMAGE, node)
        head += f"if (clinic_rarely({outside})) {{ {report} {f'{at} = 0;' * is_refused} }}"
        arguments = [variable.name, *([self._sampler_text(image, sampler, rest[0])] if sampler else []), at]
        if is_write:
            head += f" {rest[1].type.base} {(colour := writer.name('colour'))} = {writer.text(rest[1])};"
            arguments.append(colour)
        return f"({{ {head} {f'if (!{outside}) ' * (is_write and is_refused)}{name}({', '.join(arguments)}); }})"


def _packed(numbers: list[str]) -> str:
    """One has 63 bits, two have 31 each, and three 21."""
    bits = 63 // len(numbers)
    return " | ".join(f"((ulong)(long)({each}) & {(1 << bits) - 1}ul) << {bits * n}" for n, each in enumerate(numbers))


def unpacked(word: int, count: int) -> list[int]:
    bits = 63 // count
    sign = 1 << bits - 1
    return [((word >> bits * n & 2 * sign - 1) ^ sign) - sign for n in range(count)]
