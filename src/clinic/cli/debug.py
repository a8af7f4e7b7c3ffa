"""The command `clinic debug`."""

import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import memory_limit, reporting, seconds, trust
from clinic.cli.output import write
from clinic.cli.targets import scheduler


@click.command(short_help="Show what one work-item of a recorded launch computes, line by line.")
@click.option("--launch", type=int, metavar="N", help="The launch's number. A recording with one launch needs none.")
@click.option("--item", metavar="X[,Y[,Z]]", help="The work-item's global id. By default, the first.")
@click.option(
    "--element",
    metavar="ELEMENT",
    help="Find the work-item that writes this element, such as 'out[37]', and show only the steps that lead to it.",
)
@click.option(
    "--target",
    "drivers",
    multiple=True,
    metavar="DRIVER",
    shell_complete=completing.drivers,
    help="Run on this driver. Two are shown side by side, up to where they part. By default, the recorded driver if "
    "it is here, and otherwise the first that works.",
)
@click.option(
    "--round",
    "rounds",
    multiple=True,
    metavar="[LINE:]N",
    help="Also show this round of each loop, or of the loop in that line. Can be repeated.",
)
@click.option("--all", is_flag=True, help="Show every round, and fold no loop.")
@click.option("--window", type=int, metavar="N", help="Show this part of a work-item that takes very many steps.")
@trust
@scheduler
@seconds("--timeout", None, "Give up if a build or a launch takes longer. By default the limit suits the launch.")
@memory_limit
@reporting
@click.argument("recording", metavar="RECORDING", shell_complete=completing.files)
def debug(*, recording: str, drivers: tuple[str, ...], format: str, output: Path | None, **options: Any) -> None:
    """Run a recorded launch again on a real driver, and show each value that one work-item assigns beside its line.

    `clinic run --record FILE` makes a recording, and `clinic inspect` lists its launches.
    """
    from clinic.debugger.debug import debug

    report = debug(recording, targets=drivers, **options)
    write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)
