"""Reads and writes small random images, and judges the results."""

import itertools
import math
import random

import numpy as np
from launches import spec_of

from clinic.api import constants as cl
from clinic.api.images import CHANNEL_TYPES, IMAGE_TYPES, ORDERS, Format
from clinic.launch.model import ImageArgument, SamplerArgument, Storage
from clinic.reference.conditions import Conditions
from clinic.reference.images import Image, sampler_of
from clinic.reference.judge import judge_value
from clinic.reference.model import Operand, Operation, ValueType
from sweep.cases import number_of
from sweep.operations import Outcome

SIDES = (13, 7, 5)
COLOURS = {"f": "float", "i": "int", "ui": "uint"}
READS = 32
ADDRESSING = (cl.ADDRESS_CLAMP_TO_EDGE, cl.ADDRESS_CLAMP, cl.ADDRESS_REPEAT, cl.ADDRESS_MIRRORED_REPEAT)
SAMPLERS = [
    SamplerArgument(is_normalised, addressing, filter_mode)
    for is_normalised, filter_mode in itertools.product((False, True), (cl.FILTER_NEAREST, cl.FILTER_LINEAR))
    for addressing in (ADDRESSING if is_normalised else ADDRESSING[:2])
]


def format_named(order, channel_type):
    codes = {each.name: code for code, each in (ORDERS | CHANNEL_TYPES).items()}
    return Format(codes[order], codes[channel_type])


def random_pixels(format_, count, generator):
    if "FLOAT" not in format_.type_name:
        return generator.randbytes(count * format_.pixel_size)
    numbers = [generator.uniform(-9, 9) for _ in range(count * ORDERS[format_.order].channels)]
    return np.array(numbers, f"f{CHANNEL_TYPES[format_.channel_type].size}").tobytes()


def literal_of(sampler):
    return next(value for value in range(0x10, 0x30) if sampler_of(value) == sampler)


def launched(runner, spec):
    result = runner.run(spec)
    if result.refusal:
        raise RuntimeError(result.refusal)
    return result


def sweep_reads(runner, image_type, format_, seed=0, edited=None):
    """With `edited`, the source declares the samplers, and passes through that function."""
    generator, kind = random.Random(seed), IMAGE_TYPES[image_type]
    sides, colour, name = SIDES[: len(kind.axes)], COLOURS[format_.suffix], f"read_image{format_.suffix}"
    samplers = [each for each in SAMPLERS if colour == "float" or each.filter_mode == cl.FILTER_NEAREST]
    # Multiples of a quarter meet the borders between pixels, and the ties between layers.
    positions = np.array([generator.randint(-12, 40) / 4 for _ in range(len(samplers) * READS * 4)], "f4")
    positions = positions.reshape(len(samplers), READS, 4)
    for rows, sampler in zip(positions, samplers, strict=True):
        if sampler.has_normalised_coordinates:
            rows[:, : len(sides) - ("array" in kind.noun)] /= 5
    lanes = {1: ".x", 2: ".xy", 3: ""}[len(sides)]
    given = {} if edited else {f"s{i}": sampler for i, sampler in enumerate(samplers)}
    source = f"""
        {" ".join(f"constant sampler_t s{i} = {literal_of(each)};" for i, each in enumerate(samplers) if edited)}
        kernel void k(read_only {kind.kernel_type} image, global float4 *at, global {colour}4 *out
                      {"".join(f", sampler_t {each}" for each in given)}) {{
            int i = get_global_id(0);
            {" ".join(f"out[i] = {name}(image, s{i}, at[i]{lanes}); i += {READS};" for i in range(len(samplers)))}
        }}"""
    argument = ImageArgument(0, image_type, format_, sides)
    content = random_pixels(format_, math.prod(sides), generator)
    arguments = {"image": argument, "at": positions, "out": np.zeros_like(positions)} | given
    source = edited(source) if edited else source
    result = launched(runner, spec_of(source, READS, storages=[Storage.holding(content)], **arguments))
    image = Image(argument, content, Conditions.of(runner.target.about().properties))
    colours = np.frombuffer(result.contents[2][:], "u4").reshape(positions.shape)
    for sampler, rows, results in zip(samplers, positions.tolist(), colours.tolist(), strict=True):
        case = f"{name}({kind.noun}, {format_}, {tuple(sampler)})"
        for position, bits in zip(rows, results, strict=True):
            operation = Operation(name, [Operand.of("float4", *position)], Operand(ValueType.named(f"{colour}4"), bits))
            yield Outcome(case, operation, judge_value(image.read(name, sampler, tuple(position)), operation.result))


def sweep_writes(runner, format_, seed=0):
    generator, sides = random.Random(seed), SIDES[:2]
    colour, name = ValueType.named(f"{COLOURS[format_.suffix]}4"), f"write_image{format_.suffix}"
    numbers = [[number_of(colour.scalar, generator) for _ in range(4)] for _ in range(math.prod(sides))]
    colours = [Operand.of(colour.name, *each) for each in numbers]
    source = f"""
        kernel void k(write_only image2d_t image, global {colour.name} *in) {{
            int i = get_global_id(0);
            {name}(image, (int2)(i % {sides[0]}, i / {sides[0]}), in[i]);
        }}"""
    argument = ImageArgument(0, cl.MEM_OBJECT_IMAGE2D, format_, sides)
    content = bytes(math.prod(sides) * format_.pixel_size)
    arguments = {"image": argument, "in": np.array([each.bits for each in colours], "u4")}
    written = launched(runner, spec_of(source, len(colours), storages=[Storage.holding(content)], **arguments))
    image = Image(argument, content, Conditions.of(runner.target.about().properties))
    for index, given in enumerate(colours):
        for offset, scalar, allowed in image.write(name, (index % sides[0], index // sides[0]), given.numbers):
            bits = int.from_bytes(written.contents[0][offset : offset + scalar.size], "little")
            operation = Operation(name, [given], Operand(ValueType(scalar), (bits,)))
            yield Outcome(f"{name}({format_})", operation, judge_value(allowed, operation.result))
