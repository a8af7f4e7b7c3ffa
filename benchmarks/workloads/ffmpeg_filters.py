"""13 of FFmpeg's OpenCL filters, each on three small frames of a test pattern."""

import subprocess
from functools import partial

from parts import checksum, print_results

PATTERN = "testsrc2=size=162x122:rate=5:duration=0.6"
HDR = "format=p010,setparams=color_trc=smpte2084:color_primaries=bt2020:colorspace=bt2020nc"


def filtered(graph, pixels="yuv420p", preparation=None):
    whole = f"{preparation or f'format={pixels}'},hwupload,{graph},hwdownload,format={pixels}"
    command = [
        "ffmpeg",
        "-nostdin",
        "-loglevel",
        "error",
        "-init_hw_device",
        "opencl=cl:0.0",
        "-filter_hw_device",
        "cl",
    ]
    command += ["-f", "lavfi", "-i", PATTERN, "-filter_complex", whole, "-f", "rawvideo", "-"]
    return checksum(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    print_results(
        {
            "avgblur": partial(filtered, "avgblur_opencl=sizeX=3"),
            "unsharp": partial(filtered, "unsharp_opencl"),
            "convolution": partial(filtered, "convolution_opencl=0m=-1 -1 -1 -1 9 -1 -1 -1 -1"),
            "sobel": partial(filtered, "sobel_opencl"),
            "erosion": partial(filtered, "erosion_opencl"),
            "nlmeans": partial(filtered, "nlmeans_opencl=s=2:p=3:pc=3:r=5:rc=5"),
            "transpose": partial(filtered, "transpose_opencl"),
            "pad": partial(filtered, "pad_opencl=width=200:height=150:x=10:y=10"),
            "colorkey": partial(filtered, "colorkey_opencl=color=red", "rgba"),
            "overlay": partial(filtered, "split[under][over];[under][over]overlay_opencl=x=10:y=10"),
            "xfade": partial(filtered, "split[from][to];[from][to]xfade_opencl=duration=0.4"),
            "deshake": partial(filtered, "deshake_opencl", "rgba"),
            "tonemap": partial(filtered, "tonemap_opencl=format=nv12:transfer=bt709", "nv12", HDR),
        }
    )
