"""The command `clinic inspect`."""

import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli.options import reporting
from clinic.cli.output import write
from clinic.findings.outputs import check_output

_PATH = click.Path(readable=False)


@click.command(short_help="Show the launches in a recording, and their data.")
@click.argument("path", metavar="RECORDING", type=_PATH)
@click.option("--all", is_flag=True, help="Give every launch a row or, with --argument, every value.")
@click.option(
    "--launch", type=click.IntRange(1), metavar="N", help="Show this launch, with all its arguments in summary."
)
@click.option(
    "--argument",
    metavar="NAME",
    help="Show this argument before and after, or a part of it: out[100:120], boxes[3].width or picture[4:8, 2].",
)
@click.option(
    "--type", metavar="TYPE", help="Read the argument as this type, such as float4 or a struct of the source."
)
@click.option("--width", type=click.IntRange(1), metavar="N", help="Lay a buffer out in rows of so many elements.")
@click.option("--npy", type=_PATH, metavar="FILE", help="Write the argument to this file, as a NumPy array.")
@click.option("--png", type=_PATH, metavar="FILE", help="Write the argument to this file, as a picture.")
@click.option("--before", is_flag=True, help="Export the argument as it was before the launch, and not after it.")
@click.option(
    "--sources",
    type=_PATH,
    metavar="FOLDER",
    help="Write the launch's sources, headers and options into this new folder, ready for `clinic check`.",
)
@reporting
def inspect(*, format: str, output: Path | None, **options: Any) -> None:
    """List the launches in a recording from `clinic run --record`, or show and export one launch's data and sources.

    This runs no kernel and reads no file that the recording names, so it is safe for a recording from anybody.
    """
    from clinic.inspector.inspect import inspect

    if output:
        check_output(output, "--output", map(options.get, ("npy", "png", "sources")))
    report = inspect(**options)
    write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)
