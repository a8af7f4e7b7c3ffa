"""darktable develops a small raw file, which this script writes."""

import math
import os
import re
import struct
import subprocess
from pathlib import Path

from parts import checksum, print_results

WIDTH, HEIGHT, WHITE = 162, 122, 4095
# TIFF's types, with the format of one number and how many numbers make a value.
BYTE, ASCII, SHORT, LONG, RATIONAL, SIGNED_RATIONAL = 1, 2, 3, 4, 5, 10
FORMATS = {BYTE: "B", ASCII: "B", SHORT: "H", LONG: "I", RATIONAL: "II", SIGNED_RATIONAL: "ii"}
HEADER_SIZE = 8
TAGS = {
    254: (LONG, [0]),  # NewSubfileType: the main image
    256: (LONG, [WIDTH]),
    257: (LONG, [HEIGHT]),
    258: (SHORT, [16]),  # BitsPerSample
    259: (SHORT, [1]),  # Compression: none
    262: (SHORT, [32803]),  # PhotometricInterpretation: a colour filter array
    271: (ASCII, b"Made\0"),  # Make
    272: (ASCII, b"Up\0"),  # Model
    273: (LONG, [HEADER_SIZE]),  # StripOffsets
    274: (SHORT, [1]),  # Orientation
    277: (SHORT, [1]),  # SamplesPerPixel
    278: (LONG, [HEIGHT]),  # RowsPerStrip
    279: (LONG, [2 * WIDTH * HEIGHT]),  # StripByteCounts
    284: (SHORT, [1]),  # PlanarConfiguration
    33421: (SHORT, [2, 2]),  # CFARepeatPatternDim
    33422: (BYTE, [0, 1, 1, 2]),  # CFAPattern: red, green, green, blue
    50706: (BYTE, [1, 4, 0, 0]),  # DNGVersion
    50708: (ASCII, b"Made Up\0"),  # UniqueCameraModel
    50717: (LONG, [WHITE]),  # WhiteLevel
    50721: (
        SIGNED_RATIONAL,
        [n for row in range(3) for column in range(3) for n in (row == column, 1)],
    ),  # ColorMatrix1
    50728: (RATIONAL, [1, 1] * 3),  # AsShotNeutral
    50778: (SHORT, [21]),  # CalibrationIlluminant1: D65
}


def raw_file():
    """A DNG of rings, whose brightest parts are clipped so that darktable reconstructs highlights."""
    levels = (0.52 + 0.5 * math.cos(math.hypot(x - 70, y - 50) / 8) for y in range(HEIGHT) for x in range(WIDTH))
    body = b"".join(struct.pack("<H", int(WHITE * min(level, 1))) for level in levels)
    entries = []
    for tag, (kind, numbers) in TAGS.items():
        value = struct.pack(f"<{len(numbers)}{FORMATS[kind][0]}", *numbers)
        if len(value) > 4:  # the entry then holds an offset
            offset = HEADER_SIZE + len(body)
            body += value + bytes(len(value) % 2)
            value = struct.pack("<I", offset)
        entries.append(struct.pack("<HHI4s", tag, kind, len(numbers) // len(FORMATS[kind]), value))
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    return struct.pack("<2sHI", b"II", 42, HEADER_SIZE + len(body)) + body + directory


def export(folder, name):
    """Gives darktable's log."""
    command = ["darktable-cli", folder / "in.dng", folder / name, "--width", "100", "--hq", "true", "--core"]
    command += ["--configdir", folder, "--cachedir", folder, "--library", ":memory:", "-d", "opencl", "-d", "perf"]
    command += ["--conf", "opencl=true", "--conf", "opencl_scheduling_profile=very fast GPU"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def enable_devices(settings):
    """darktable lists a CPU device as disabled. A device's eighth number says so, and the ninth is its benchmark.

    It also builds with `-cl-fast-relaxed-math` unless told otherwise, and results could then not be compared exactly.
    """
    text = settings.read_text()
    devices = re.findall(r"(?m)^(cldevice_v4_[a-z0-9]+)=", text)
    text = re.sub(r"(?m)^(cldevice_v4_[a-z0-9]+=(?:\S+ ){7})\S+ \S+", r"\g<1>0 1.0", text)
    text = re.sub(r"(?m)^cldevice_v4_[a-z0-9]+_building=.*\n", "", text)
    settings.write_text(text + "".join(f"{device}_building=-w\n" for device in devices))


def develop():
    """darktable lists its devices at its first start, so the first call only makes the settings for later ones."""
    folder = Path(os.environ["XDG_CACHE_HOME"], "darktable-workload")
    folder.mkdir(exist_ok=True)
    (folder / "in.dng").write_bytes(raw_file())
    (folder / "out.pfm").unlink(missing_ok=True)
    log = export(folder, "out.pfm")
    enable_devices(folder / "darktablerc")
    if not (steps := len(re.findall(r"processed .* on GPU", log))):
        raise RuntimeError(f"darktable did not use OpenCL:\n{log}")
    return f"{checksum((folder / 'out.pfm').read_bytes())} after {steps} steps with OpenCL"


if __name__ == "__main__":
    print_results({"develop": develop})
