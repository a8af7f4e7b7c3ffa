"""Gives a view to NumPy, as an array in memory or as a `.npy` file. Both hold exactly the recorded bytes."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from clinic.errors import ClinicError
from clinic.findings.words import counted
from clinic.inspector.views import View, numpy_type
from clinic.launch.model import Content


def array_type(view: View, width: int | None = None, *, is_image: bool) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Returns the array's type and shape. Lanes and channels are its last axis. Raises `ClinicError`."""
    shape, element = view.shape, view.element
    if width and len(shape) == 1:
        if view.length % width:
            raise ClinicError(
                f"{counted(view.length, 'element')} make no whole rows of {width}; choose a slice or another `--width`"
            )
        shape = view.length // width, width
    if is_image and element.kind == "struct":
        return numpy_type(element.members[0].element), (*shape, len(element.members))
    dtype = numpy_type(element)
    return dtype.base, (*shape, *dtype.shape)


def array_of(view: View, content: Content, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    data, done = np.empty((view.length, view.element.size), np.uint8), 0
    for block in view.blocks(content):
        data[done : done + len(block)] = block
        done += len(block)
    return np.ndarray(shape, dtype, data)


def npy_file(view: View, content: Content, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterator[bytes]:
    """Yields the file in parts."""
    numpy_format: Any = npy  # older versions of NumPy have no annotations for it
    header = io.BytesIO()
    fields = {"descr": numpy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    numpy_format.write_array_header_2_0(header, fields)
    yield header.getvalue()
    yield from (block.tobytes() for block in view.blocks(content))
