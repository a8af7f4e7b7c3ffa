"""32 operations of OpenCV on `UMat`, which it runs with OpenCL. The odd sizes leave partial work-groups."""

import sys
from functools import partial

import cv2
import numpy as np
from parts import checksum, print_results

WIDTH, HEIGHT = 131, 97


def to_bytes(result):
    if isinstance(result, cv2.UMat):
        result = result.get()
    if isinstance(result, tuple):
        return b"".join(map(to_bytes, result))
    return np.asarray(result, dtype=float).tobytes()


def operations():
    def on_device(array, dtype=None):
        return cv2.UMat(np.ascontiguousarray(array, dtype))

    coarse = np.random.default_rng(7).integers(0, 256, (19, 26, 3), np.uint8)
    picture = cv2.resize(coarse, (WIDTH, HEIGHT))
    plane = picture[:, :, 1]
    moved_plane = np.roll(plane, 2, axis=1)
    colour, gray, moved = on_device(picture), on_device(plane), on_device(moved_plane)
    floats = on_device(plane, np.float32)
    rotation = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 25, 1)

    def fast_corners():
        return sorted(corner.pt for corner in cv2.FastFeatureDetector_create(threshold=5).detect(gray))

    def nearest_rows():
        queries, candidates = on_device(plane[:30, :64], np.float32), on_device(moved_plane[:50, :64], np.float32)
        return [match.trainIdx for match in cv2.BFMatcher().match(queries, candidates)]

    def optical_flow():
        return cv2.calcOpticalFlowFarneback(
            gray, moved, None, pyr_scale=0.5, levels=1, winsize=9, iterations=1, poly_n=5, poly_sigma=1.1, flags=0
        )

    return {
        "to-gray": partial(cv2.cvtColor, colour, cv2.COLOR_BGR2GRAY),
        "to-lab": partial(cv2.cvtColor, colour, cv2.COLOR_BGR2Lab),
        "resize": partial(cv2.resize, colour, (77, 55)),
        "warp": partial(cv2.warpAffine, colour, rotation, (WIDTH, HEIGHT)),
        "transpose": partial(cv2.transpose, gray),
        "pyramid-down": partial(cv2.pyrDown, gray),
        "pyramid-up": partial(cv2.pyrUp, gray),
        "gaussian": partial(cv2.GaussianBlur, gray, (5, 5), sigmaX=1.2),
        "box": partial(cv2.blur, gray, (5, 5)),
        "median": partial(cv2.medianBlur, gray, 3),
        "bilateral": partial(cv2.bilateralFilter, gray, 5, sigmaColor=20, sigmaSpace=20),
        "erode": partial(cv2.erode, gray, np.ones((3, 3), np.uint8)),
        "nlm": partial(cv2.fastNlMeansDenoising, on_device(plane[:40, :40]), None, 5, 3, 7),
        "sobel": partial(cv2.Sobel, gray, cv2.CV_32F, dx=1, dy=0),
        "canny": partial(cv2.Canny, gray, 40, 90),
        "equalize": partial(cv2.equalizeHist, gray),
        "clahe": partial(cv2.createCLAHE().apply, gray),
        "integral": partial(cv2.integral, gray),
        "min-max": partial(cv2.minMaxLoc, floats),
        "norm": partial(cv2.norm, gray, moved),
        "mean-deviation": partial(cv2.meanStdDev, gray),
        "moments": lambda: list(cv2.moments(gray).values()),
        "dft": partial(cv2.dft, on_device(plane[:64, :120], np.float32), flags=cv2.DFT_COMPLEX_OUTPUT),
        "gemm": partial(cv2.gemm, floats, floats, 1, None, 0, flags=cv2.GEMM_2_T),
        "template": partial(cv2.matchTemplate, gray, on_device(plane[30:41, 50:63]), cv2.TM_CCOEFF_NORMED),
        "harris": partial(cv2.cornerHarris, gray, blockSize=3, ksize=3, k=0.04),
        "good-features": partial(cv2.goodFeaturesToTrack, gray, maxCorners=20, qualityLevel=0.01, minDistance=5),
        "fast": fast_corners,
        "matcher": nearest_rows,
        "optical-flow": optical_flow,
        "background": partial(cv2.createBackgroundSubtractorMOG2().apply, colour),
        "stereo": partial(cv2.StereoBM_create(numDisparities=16, blockSize=9).compute, gray, moved),
    }


def result_of(operation):
    return checksum(to_bytes(operation()))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    cv2.ocl.setUseOpenCL(True)
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV found no device; a CPU needs OPENCV_OPENCL_DEVICE=:CPU:")
    print_results({name: partial(result_of, operation) for name, operation in operations().items()})
