"""Image reads, writes and queries, without a driver."""

import math

import numpy as np
import pytest
from sweep.images import format_named

from clinic.api import constants as cl
from clinic.launch.model import ImageArgument, SamplerArgument
from clinic.reference.conditions import Conditions
from clinic.reference.images import Image, sampler_of
from clinic.reference.values import bounds_of, contains

pytestmark = pytest.mark.quick
EDGE, BORDER = SamplerArgument(), SamplerArgument(addressing_mode=cl.ADDRESS_CLAMP)


def image(order, channel_type, content, sides=(1, 1), image_type=cl.MEM_OBJECT_IMAGE2D, **layout):
    argument = ImageArgument(0, image_type, format_named(order, channel_type), sides, **layout)
    return Image(argument, content, Conditions())


def ramp(sides, image_type=cl.MEM_OBJECT_IMAGE2D):
    return image("CL_R", "CL_FLOAT", np.arange(math.prod(sides), dtype="f4").tobytes(), sides, image_type)


def test_the_layer_is_the_nearest_even_one_and_is_never_normalised():
    layers = ramp((1, 4), cl.MEM_OBJECT_IMAGE1D_ARRAY)
    for sampler in (EDGE, BORDER, SamplerArgument(True, cl.ADDRESS_REPEAT)):
        reds = [layers.read("read_imagef", sampler, (0.5, layer))[0] for layer in (-3.0, 0.5, 1.5, 2.5, 9.0)]
        assert reds == [0, 0, 2, 2, 3]


def test_addressing_modes():
    row = ramp((4,), cl.MEM_OBJECT_IMAGE1D)
    assert row.read("read_imagef", EDGE, 9) == (3, 0, 0, 1)
    assert row.read("read_imagef", BORDER, 9) == (0, 0, 0, 1)
    assert row.read("read_imagef", SamplerArgument(True, cl.ADDRESS_REPEAT), 1.375)[0] == 1
    assert row.read("read_imagef", SamplerArgument(True, cl.ADDRESS_MIRRORED_REPEAT), 1.375)[0] == 2
    assert row.read("read_imagef", None, 4)[0].reason == "the pixel (4) is outside the image of 4"


def test_filtering_allows_the_values_between_the_nearby_pixels():
    red = ramp((8, 1)).read("read_imagef", SamplerArgument(filter_mode=cl.FILTER_LINEAR), (3.0, 0.5))[0]
    assert [contains(red, number) for number in (1.5, 2.5, 2.9, 4.0)] == [False, True, True, False]


@pytest.mark.parametrize(
    ("name", "sampler", "coordinates"),
    [
        ("read_imagei", EDGE, (0, 0)),
        ("read_imagef", SamplerArgument(filter_mode=cl.FILTER_LINEAR), (0, 0)),
        ("read_imagef", SamplerArgument(False, cl.ADDRESS_REPEAT), (0.5, 0.5)),
        ("read_imagef", EDGE, (math.nan, 0.5)),
    ],
)
def test_a_misused_read_is_undefined(name, sampler, coordinates):
    assert ramp((2, 2)).read(name, sampler, coordinates)[0].kind == "undefined"


def test_channel_orders_and_layouts():
    def read(order, channel_type, content, position=(0, 0), **layout):
        return image(order, channel_type, content, **layout).read("read_imagef", EDGE, position)

    assert read("CL_BGRA", "CL_UNORM_INT8", b"\xff\0\0\xff") == (0, 0, 1, 1)
    assert read("CL_LUMINANCE", "CL_SNORM_INT8", b"\x80") == (-1, -1, -1, 1)
    assert read("CL_RGB", "CL_UNORM_INT_101010", (1023 << 20).to_bytes(4, "little")) == (1, 0, 0, 1)
    assert read("CL_DEPTH", "CL_UNORM_INT16", b"\xff\xff") == 1
    assert read("CL_A", "CL_UNORM_INT8", b"\0\0\0\0\0\xff", (0, 1), sides=(1, 2), offset=1, row_pitch=4)[3] == 1
    red, _, _, alpha = read("CL_sRGBA", "CL_UNORM_INT8", b"\x80" * 4)
    assert (contains(red, 0.2159), contains(red, 0.5), contains(alpha, 128 / 255)) == (True, False, True)


def test_a_write_to_an_srgb_image_is_defined_only_with_the_extension():
    def red(order, *extensions):
        argument = ImageArgument(0, cl.MEM_OBJECT_IMAGE2D, format_named(order, "CL_UNORM_INT8"), (1, 1))
        conditions = Conditions.of({"CL_DEVICE_EXTENSIONS": ["cl_khr_fp64", *extensions]})
        return Image(argument, b"", conditions).write("write_imagef", (0, 0), (0.81622577,) * 4)[0].allowed

    assert (red("CL_sRGBA", "cl_khr_srgb_image_writes"), red("CL_RGBA")) == (233, 208)
    assert red("CL_sRGBA").kind == "undefined"


def test_writes_round_and_saturate():
    def written(order, channel_type, name, colour):
        writes = image(order, channel_type, b"", (2, 2)).write(name, (1, 1), colour)
        return writes[0].offset, [bounds_of(each.allowed) for each in writes]

    assert written("CL_RG", "CL_UNORM_INT8", "write_imagef", (0.5, 7.0, 0.0, 0.0)) == (6, [(127, 128), (255, 255)])
    assert written("CL_R", "CL_SIGNED_INT8", "write_imagei", (-300, 0, 0, 0)) == (3, [(-128, -128)])
    assert written("CL_A", "CL_HALF_FLOAT", "write_imagef", (0.0, 0.0, 0.0, 2051.0)) == (6, [(2050, 2052)])
    assert ramp((2, 2)).write("write_imagef", (2, 0), (0.0,) * 4).kind == "undefined"


def test_queries():
    layers, volume = ramp((4, 3, 2), cl.MEM_OBJECT_IMAGE2D_ARRAY), ramp((4, 3, 2), cl.MEM_OBJECT_IMAGE3D)
    assert [layers.query(f"get_image_{each}") for each in ("dim", "array_size", "depth")] == [(4, 3), 2, None]
    assert [volume.query(f"get_image_{each}") for each in ("dim", "height", "depth")] == [(4, 3, 2, 0), 3, 2]


def test_a_sampler_literal():
    assert sampler_of(0x1 | 0x8 | 0x20) == SamplerArgument(True, cl.ADDRESS_MIRRORED_REPEAT, cl.FILTER_LINEAR)
    assert sampler_of(0x4 | 0x10) == BORDER
