"""The commands `clinic triage` and `clinic reduce`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import build_options, launch_selection, limits, reporting, seconds
from clinic.cli.output import write
from clinic.cli.targets import scheduler
from clinic.cli.terminal import Progress, is_terminal
from clinic.findings.model import Report


def _shared_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options: list[Callable[..., Any]] = [
        click.option(
            "--target",
            metavar="TARGET",
            shell_complete=completing.targets,
            help="The driver or offline compiler that fails (see `clinic targets`). By default, a bundle's own "
            "target, the installed driver that fails most severely, or the first that gets a recorded launch wrong.",
        ),
        click.option(
            "--command",
            metavar="'CC … {}'",
            help="Run this compiler command instead of a target. In it, {} stands for the file, and {options} for "
            "the build options.",
        ),
        build_options,
        launch_selection("Of a recording, examine"),
        click.option(
            "--bundle",
            metavar="DIR",
            help="The folder for the results (the bundle); by default NAME.bundle, after the kernel file.",
        ),
        seconds(
            "--budget", None, "Stop after this long, and keep the best result so far. `triage` has a default of 250."
        ),
        click.option(
            "--trust",
            is_flag=True,
            help="Trust a bundle or a recording from someone else: use all of its build options, and run its kernels.",
        ),
        scheduler,
        limits,
        reporting,
        click.argument("path", metavar="FILE|RECORDING|BUNDLE", shell_complete=completing.files),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _run_and_exit(work: Callable[..., Report], *, format: str, output: Path | None, **options: Any) -> None:
    report = work(on_progress=Progress(is_in_place=is_terminal(sys.stderr)), **options)
    write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)


@click.command(short_help="Prove a driver bug, shrink it, and find a workaround.")
@_shared_options
def triage(**options: Any) -> None:
    """Decide whether a compiler's failure on a kernel file, or a wrong result in a recording, is a driver bug.

    If it is, reduce the kernel, look for a workaround, and write a bug report into a folder called a bundle. Ctrl-C
    keeps the best result so far, and running the same command again resumes from there.
    """
    from clinic.triaging import triage

    _run_and_exit(triage, **options)


@click.command(short_help="Shrink a kernel while a compiler still fails on it.")
@_shared_options
def reduce(**options: Any) -> None:
    """Find the smallest valid kernel that makes a compiler fail in the same way, or give the same kind of wrong result.

    The result goes into a folder called a bundle. Ctrl-C keeps the best result so far, and running the same command
    again resumes from there.
    """
    from clinic.triaging import reduce

    _run_and_exit(reduce, **options)
