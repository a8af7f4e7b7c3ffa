"""Makes the `clinic` command. This runs when the package is built."""

import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

_MAIN = "from clinic.cli import main\n\nmain()\n"


def write_command(command: Path) -> None:
    """On Linux it is `launcher.c`. A zip archive at its end lets `python bin/clinic` work too, as for any script."""
    if sys.platform != "linux":
        command.write_text(f"#!python\n{_MAIN}")
        command.chmod(0o755)
        return
    compiler, source = shlex.split(os.environ.get("CC") or "cc"), Path(__file__).with_name("launcher.c")
    subprocess.run([*compiler, "-std=gnu11", "-O2", "-Wall", "-Wextra", source, "-o", command], check=True)
    with zipfile.ZipFile(command, "a") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
