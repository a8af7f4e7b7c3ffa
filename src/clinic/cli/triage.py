import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import build_options, limits, reporting, seconds, write
from clinic.cli.targets import scheduler
from clinic.findings.model import Report
from clinic.findings.text import printable

_QUIET = 5.0  # seconds between two lines of one kind, where they cannot replace each other


class Progress:
    """One line that changes in place, or a line now and then."""

    def __init__(self, *, is_in_place: bool) -> None:
        self._is_in_place = is_in_place
        self._last = "", 0.0

    def __call__(self, text: str) -> None:
        kind, now = text.partition(":")[0], time.monotonic()
        if self._is_in_place:
            click.echo(f"\r\x1b[K{printable(text and f'clinic: {text}')}", err=True, nl=False)
        elif text and (kind != self._last[0] or now > self._last[1] + _QUIET):
            click.echo(printable(f"clinic: {text}"), err=True)
            self._last = kind, now


def _triaging(command: Callable[..., Any]) -> Callable[..., Any]:
    options: list[Callable[..., Any]] = [
        click.option(
            "--target",
            shell_complete=completing.targets,
            help="The target that fails. Without it, the driver that fares worst.",
        ),
        click.option(
            "--command", metavar="'CC … {}'", help="Any other compiler. {} is the file, {options} the options."
        ),
        build_options,
        click.option("--bundle", metavar="DIR", help="The folder for the results, in place of NAME.bundle."),
        seconds("--budget", None, "Stop after this long, with the best result so far."),
        click.option("--trust", is_flag=True, help="Use all of a bundle's options, and run its kernels."),
        scheduler,
        limits,
        reporting,
        click.argument("path", metavar="FILE_OR_BUNDLE", shell_complete=completing.files),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _finish(work: Callable[..., Report], *, format: str, output: Path | None, **options: Any) -> None:
    progress = Progress(is_in_place=sys.stderr.isatty())
    try:
        report = work(on_progress=progress, **options)
    finally:
        progress("")
    write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)


@click.command(short_help="Is it a driver's bug? Prove it, and work around it.")
@_triaging
def triage(**options: Any) -> None:
    """Say whether a kernel's failure is a driver's bug; if so, reduce it, work around it and write the report.

    Ctrl-C leaves the best result so far, and the same command goes on from there.
    """
    from clinic.triager.triage import triage

    _finish(triage, **options)


@click.command(short_help="What is the smallest kernel that fails alike?")
@_triaging
def reduce(**options: Any) -> None:
    """Find the smallest valid kernel that fails in the same way.

    Ctrl-C leaves the best result so far, and the same command goes on from there.
    """
    from clinic.triager.triage import reduce

    _finish(reduce, **options)
