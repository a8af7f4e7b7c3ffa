"""Measures the time and the memory that `clinic inspect` needs for a buffer of 1 GiB, of which every float changes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from clinic.launch.model import BufferArgument, LaunchResult, LaunchSpec, Storage
from clinic.recording.model import RecordedDevice, RecordedLaunch, RecordedProgram, RecordedSource
from clinic.recording.writer import RecordingWriter

SIZE = 1 << 30
SIDE = 1 << 14


class Ramp:
    """A content that is computed in slices. It repeats, so the recording stays small."""

    def __init__(self, first: int) -> None:
        self._period = (np.arange(1 << 20, dtype=np.float32) % 1024 + first).tobytes()

    def __len__(self) -> int:
        return SIZE

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(SIZE)
        return self._period[start % 4096 :][: end - start]


def write(path: Path) -> None:
    spec = LaunchSpec("add", (SIDE, SIDE), None, {"v": BufferArgument(0, 0, SIZE)}, (Storage(SIZE, content=Ramp(0)),))
    program = RecordedProgram((RecordedSource(b"kernel void add(global float *v) {}"),))
    writer = RecordingWriter(path, "benchmark")
    writer.add_launch(RecordedLaunch(1, spec, program, RecordedDevice("pocl", {}), (1,), LaunchResult((Ramp(1),))))
    writer.close(0)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "large.clinic"))
        whole = ["--argument", "v"]
        for options in (["--argument", "v[1000000:1000020]"], ["--launch", "1"], whole, [*whole, "--npy", os.devnull]):
            started = time.monotonic()
            command = [sys.executable, "-m", "clinic", "inspect", path, *options]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            print(f"{' '.join(options):36} {time.monotonic() - started:5.1f} s {usage.ru_maxrss >> 10:5} MiB")


if __name__ == "__main__":
    main()
