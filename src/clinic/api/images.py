"""Image formats, image types and image descriptors."""

from typing import NamedTuple

from clinic.api import constants as cl


class _Order(NamedTuple):
    name: str
    channels: int


class _ChannelType(NamedTuple):
    name: str
    size: int  # bytes in a channel, or in the whole pixel if the type is packed


ORDERS = {
    0x10B0: _Order("CL_R", 1),
    0x10B1: _Order("CL_A", 1),
    0x10B2: _Order("CL_RG", 2),
    0x10B3: _Order("CL_RA", 2),
    0x10B4: _Order("CL_RGB", 3),
    0x10B5: _Order("CL_RGBA", 4),
    0x10B6: _Order("CL_BGRA", 4),
    0x10B7: _Order("CL_ARGB", 4),
    0x10B8: _Order("CL_INTENSITY", 1),
    0x10B9: _Order("CL_LUMINANCE", 1),
    0x10BA: _Order("CL_Rx", 2),
    0x10BB: _Order("CL_RGx", 3),
    0x10BC: _Order("CL_RGBx", 4),
    0x10BD: _Order("CL_DEPTH", 1),
    0x10BF: _Order("CL_sRGB", 3),
    0x10C0: _Order("CL_sRGBx", 4),
    0x10C1: _Order("CL_sRGBA", 4),
    0x10C2: _Order("CL_sBGRA", 4),
    0x10C3: _Order("CL_ABGR", 4),
}

CHANNEL_TYPES = {
    0x10D0: _ChannelType("CL_SNORM_INT8", 1),
    0x10D1: _ChannelType("CL_SNORM_INT16", 2),
    0x10D2: _ChannelType("CL_UNORM_INT8", 1),
    0x10D3: _ChannelType("CL_UNORM_INT16", 2),
    0x10D4: _ChannelType("CL_UNORM_SHORT_565", 2),
    0x10D5: _ChannelType("CL_UNORM_SHORT_555", 2),
    0x10D6: _ChannelType("CL_UNORM_INT_101010", 4),
    0x10D7: _ChannelType("CL_SIGNED_INT8", 1),
    0x10D8: _ChannelType("CL_SIGNED_INT16", 2),
    0x10D9: _ChannelType("CL_SIGNED_INT32", 4),
    0x10DA: _ChannelType("CL_UNSIGNED_INT8", 1),
    0x10DB: _ChannelType("CL_UNSIGNED_INT16", 2),
    0x10DC: _ChannelType("CL_UNSIGNED_INT32", 4),
    0x10DD: _ChannelType("CL_HALF_FLOAT", 2),
    0x10DE: _ChannelType("CL_FLOAT", 4),
    0x10E0: _ChannelType("CL_UNORM_INT_101010_2", 4),
}

# The packed types, and the orders that each may have.
PACKED = {
    "CL_UNORM_SHORT_565": ("CL_RGB", "CL_RGBx"),
    "CL_UNORM_SHORT_555": ("CL_RGB", "CL_RGBx"),
    "CL_UNORM_INT_101010": ("CL_RGB", "CL_RGBx"),
    "CL_UNORM_INT_101010_2": ("CL_RGBA",),
}


class Format(NamedTuple):
    """A `cl_image_format`."""

    order: int
    channel_type: int

    @classmethod
    def from_word(cls, word: int) -> "Format":
        """Reads the struct's two 32-bit members from one little-endian word."""
        return cls(word & 0xFFFFFFFF, word >> 32)

    @property
    def order_name(self) -> str:
        return ORDERS[self.order].name if self.order in ORDERS else f"{self.order:#x}"

    @property
    def is_srgb(self) -> bool:
        return self.order_name.startswith("CL_s")

    @property
    def type_name(self) -> str:
        return (
            CHANNEL_TYPES[self.channel_type].name if self.channel_type in CHANNEL_TYPES else f"{self.channel_type:#x}"
        )

    @property
    def suffix(self) -> str:
        """The suffix of the `read_image…` and `write_image…` functions that suit the format."""
        if "UNSIGNED_INT" in self.type_name:
            return "ui"
        return "i" if "SIGNED_INT" in self.type_name else "f"

    @property
    def pixel_size(self) -> int:
        """Bytes in a pixel. 0 for an extension's format, and for the padded orders, which drivers size differently."""
        if self.order not in ORDERS or self.channel_type not in CHANNEL_TYPES:
            return 0
        size = CHANNEL_TYPES[self.channel_type].size
        if self.type_name in PACKED:
            return size
        return 0 if self.order_name.endswith("x") else size * ORDERS[self.order].channels

    def __str__(self) -> str:
        return f"{{{self.order_name}, {self.type_name}}}"


class Axis(NamedTuple):
    """One dimension of a type of image."""

    field: str  # of the descriptor
    limit: str  # the device query for its largest value


class ImageType(NamedTuple):
    noun: str
    kernel_type: str  # in OpenCL C
    axes: tuple[Axis, ...]


_WIDTH = Axis("image_width", "CL_DEVICE_IMAGE2D_MAX_WIDTH")
_HEIGHT = Axis("image_height", "CL_DEVICE_IMAGE2D_MAX_HEIGHT")
_LAYERS = Axis("image_array_size", "CL_DEVICE_IMAGE_MAX_ARRAY_SIZE")
_VOLUME = tuple(Axis(f"image_{a}", f"CL_DEVICE_IMAGE3D_MAX_{a.upper()}") for a in ("width", "height", "depth"))
IMAGE_TYPES = {
    cl.MEM_OBJECT_IMAGE1D: ImageType("1D image", "image1d_t", (_WIDTH,)),
    cl.MEM_OBJECT_IMAGE1D_BUFFER: ImageType(
        "1D buffer image", "image1d_buffer_t", (Axis("image_width", "CL_DEVICE_IMAGE_MAX_BUFFER_SIZE"),)
    ),
    cl.MEM_OBJECT_IMAGE1D_ARRAY: ImageType("1D image array", "image1d_array_t", (_WIDTH, _LAYERS)),
    cl.MEM_OBJECT_IMAGE2D: ImageType("2D image", "image2d_t", (_WIDTH, _HEIGHT)),
    cl.MEM_OBJECT_IMAGE2D_ARRAY: ImageType("2D image array", "image2d_array_t", (_WIDTH, _HEIGHT, _LAYERS)),
    cl.MEM_OBJECT_IMAGE3D: ImageType("3D image", "image3d_t", _VOLUME),
}


class Descriptor(NamedTuple):
    """A `cl_image_desc`. Fields that its type does not use may hold anything."""

    image_type: int
    image_width: int
    image_height: int
    image_depth: int = 0
    image_array_size: int = 0
    image_row_pitch: int = 0
    image_slice_pitch: int = 0
    num_mip_levels: int = 0
    num_samples: int = 0
    mem_object: int = 0

    @classmethod
    def from_words(cls, words: tuple[int, ...]) -> "Descriptor":
        """Reads the struct from nine little-endian words. Its type, mip levels and samples have 32 bits each."""
        return cls._make([words[0] & 0xFFFFFFFF, *words[1:7], words[7] & 0xFFFFFFFF, words[7] >> 32, words[8]])

    @property
    def extent(self) -> tuple[int, ...]:
        """The size along each axis that the type has."""
        return tuple(getattr(self, axis.field) for axis in IMAGE_TYPES[self.image_type].axes)
