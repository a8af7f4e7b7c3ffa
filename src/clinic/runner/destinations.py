"""Refuses, before the program starts, a trace or a bundle that would take the place of something else."""

import os
from collections.abc import Mapping, Sequence
from typing import IO, Any

from clinic.errors import ClinicError
from clinic.findings.baseline import DEFAULT
from clinic.findings.outputs import PathLike, check_output, files_of_command


def check_destinations(
    command: Sequence[PathLike],
    environment: Mapping[str, str],
    cwd: PathLike | None,
    trace: PathLike | None,
    bundle: PathLike | bool,
    settings: Sequence[PathLike | None],
    stdin: IO[Any] | int | None,
) -> None:
    """`settings` are the files that Clinic itself reads. Raises `ClinicError`."""
    if not isinstance(bundle, bool) and os.path.lexists(bundle) and not os.path.isdir(bundle):
        raise ClinicError(f"`{bundle}` is a file, and `--bundle` takes a folder")
    if trace is not None:
        descriptor = stdin if isinstance(stdin, int) else stdin.fileno() if stdin else 0
        inputs = [*files_of_command(command, environment, cwd), *settings, DEFAULT, f"/dev/fd/{descriptor}"]
        check_output(trace, "--trace", inputs)
