"""pyFAI's azimuthal integrators and silx's image processing, both through PyOpenCL."""

from functools import partial

import numpy as np
import pyFAI
from parts import checksum, print_results
from pyFAI.detectors import Detector
from scipy.ndimage import gaussian_filter
from silx.opencl.backprojection import Backprojection
from silx.opencl.codec.byte_offset import ByteOffset
from silx.opencl.convolution import Convolution
from silx.opencl.medfilt import medfilt2d
from silx.opencl.projection import Projection
from silx.opencl.sift import SiftPlan
from silx.opencl.statistics import Statistics

COUNTS = np.random.default_rng(7).poisson(100, (96, 100)).astype(np.float32)
BINS = 50


def exactly(values):
    return checksum(np.asarray(values).tobytes())


def roughly(values):
    """For floating-point results, whose last bits depend on which operations the compiler contracts."""
    return f"{np.nansum(np.abs(values), dtype=float):.5g}"


def integrator():
    detector = Detector(pixel1=1e-4, pixel2=1e-4, max_shape=COUNTS.shape)
    return pyFAI.load({"detector": detector, "dist": 0.1, "poni1": 0.004, "poni2": 0.006, "wavelength": 1e-10})


def integrate(splitting, algorithm):
    method = (splitting, algorithm, "opencl")
    return roughly(integrator().integrate1d(COUNTS, BINS, method=method, error_model="poisson").intensity)


def sigma_clip():
    method = ("no", "csr", "opencl")
    return roughly(integrator().sigma_clip(COUNTS, npt=BINS, method=method, error_model="azimuthal").intensity)


def projection():
    square = COUNTS[:50, :50].copy()
    return roughly(Projection(square.shape, 30).projection(square))


def byte_offset():
    packed = ByteOffset().encode_to_bytes(9 * COUNTS.astype(np.int32))
    decoder = ByteOffset(len(packed), COUNTS.size)  # it releases the array that it gives, when it is collected
    return exactly(decoder.decode(packed).get())


def sift():
    smooth = gaussian_filter(COUNTS, 2)
    return len(SiftPlan(template=smooth).keypoints(smooth))


if __name__ == "__main__":
    print_results(
        {
            "integrate-csr": partial(integrate, "bbox", "csr"),
            "integrate-lut": partial(integrate, "bbox", "lut"),
            "integrate-histogram": partial(integrate, "no", "histogram"),
            "sigma-clip": sigma_clip,
            "median": lambda: exactly(medfilt2d(COUNTS, 5)),
            "statistics": lambda: roughly(Statistics(template=COUNTS)(COUNTS)),
            "convolution": lambda: exactly(Convolution(COUNTS.shape, np.ones(5, np.float32))(COUNTS)),
            "fbp": lambda: roughly(Backprojection(COUNTS.shape).filtered_backprojection(COUNTS)),
            "proj": projection,
            "offset": byte_offset,
            "sift": sift,
        }
    )
