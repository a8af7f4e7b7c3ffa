"""Describes the range and the arguments of a reduced launch, for `report.md`."""

import re
from collections.abc import Iterator

from clinic.api.images import IMAGE_TYPES
from clinic.findings.words import by, counted
from clinic.kernel.source.edits import tokens
from clinic.launch.elements import element_array
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LocalArgument,
    MemoryArgument,
    SamplerArgument,
    ValueArgument,
)
from clinic.miscompiles.bundle.c_data import listed_values
from clinic.reference.images import sampler_of
from clinic.replayer.model import PreparedLaunch
from clinic.triager.bundle.c_program import sampler_modes
from clinic.triager.bundle.markdown import code, table

_LONGEST_VALUE = 300  # characters
_SAMPLER = re.compile(r"\bsampler_t (?:const )?(\w+) = ([1-9]\d)u? ;")


def _short(values: str) -> str:
    return code(values) if len(values) <= _LONGEST_VALUE else "see `reproduce.c`"


def _memory(launch: PreparedLaunch, index: int, argument: MemoryArgument) -> tuple[str, str]:
    spec = launch.spec
    array = element_array(spec, index, launch.types[index] if launch.types else None)
    assert array
    elements = f"{array.length} × {code(array.element.name)}"
    if isinstance(argument, ImageArgument):
        kind = f"{IMAGE_TYPES[argument.image_type].noun}, {by(argument.sides)}, {code(str(argument.format))}"
    elif isinstance(argument, BufferArgument):
        is_part = argument.sub_buffer_flags is not None
        kind = f"sub-buffer of {elements}, from byte {argument.offset}" if is_part else f"buffer of {elements}"
    else:
        kind = f"SVM of {elements}" + (f", pointing at byte {argument.offset}" if argument.offset else "")
    if (first := next(iter(spec.arguments_in(array.storage)))) != array.name:
        kind += f", in the same memory as {code(first)}"
    content = spec.storages[array.storage].content
    data = content[array.start : array.end] if content else b""
    return kind, _short(listed_values(array.element, data, is_array=True)) if any(data) else "all 0"


def _row(launch: PreparedLaunch, index: int) -> tuple[str, str]:
    argument, layout = list(launch.spec.arguments.values())[index], launch.types[index] if launch.types else None
    match argument:
        case ValueArgument(data):
            kind = code(layout.name) if layout else counted(len(data), "byte")
            return kind, _short(listed_values(layout, data, is_array=False))
        case LocalArgument(size):
            return "local memory", counted(size, "byte")
        case SamplerArgument():
            normalised, addressing, filtering = sampler_modes(argument)
            return "sampler", f"normalised coordinates {code(normalised)}, {code(addressing)}, {code(filtering)}"
    return _memory(launch, index, argument) if isinstance(argument, MemoryArgument) else ("pointer", "`NULL`")


def launch_description(launch: PreparedLaunch) -> Iterator[str]:
    spec = launch.spec
    local = by(spec.local_size) if spec.local_size else "`NULL`"
    offset = f", global offset ({', '.join(map(str, spec.offset))})" if spec.offset and any(spec.offset) else ""
    yield f"Launch {code(spec.kernel)} with global size {by(spec.global_size)}, local size {local}{offset}."
    rows = [(code(name), *_row(launch, index)) for index, name in enumerate(spec.arguments)]
    yield table(("Argument", "Kind", "Input"), rows)
    if any(value.startswith("`{") for *_, value in rows):
        yield "As in a C initialiser, all that is not listed is 0."


def sampler_meanings(source: str) -> Iterator[str]:
    """Spells out each sampler whose flags have been folded into a number."""
    for name, digits in _SAMPLER.findall(" ".join(tokens(source))):
        normalised, *modes = sampler_modes(sampler_of(int(digits)))
        flags = " | ".join((f"CLK_NORMALIZED_COORDS_{normalised[3:]}", *(f"CLK{each[2:]}" for each in modes)))
        yield f"The sampler {code(name)} is `{flags}`."
