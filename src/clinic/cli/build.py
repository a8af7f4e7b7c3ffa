import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import build_options, limits, reporting, write
from clinic.cli.targets import scheduler


@click.command(short_help="Where does a kernel build, and at what cost?")
@click.option(
    "--target",
    "targets",
    multiple=True,
    shell_complete=completing.targets,
    help='A driver, a chip as in amdgcn:tonga, or a product as in "R9 380". Add @clang-19, or @all for each clang.',
)
@build_options
@click.option("--emit", type=click.Choice(["isa", "llvm", "binary"]), help="Write the code, in a file for each target.")
@click.option("--emit-to", default=".", metavar="FOLDER", help="Where to write it.")
@click.option("--launch/--no-launch", default=True, help="Run each kernel once on drivers that compile only then.")
@scheduler
@limits
@reporting
@click.argument("path", metavar="FILE", shell_complete=completing.files)
def build(*, path: str, format: str, output: Path | None, **options: Any) -> None:
    """Build a kernel file on many targets, and show what it costs on each.

    Without --target, on every driver that works.
    """
    from clinic.builder.build import build

    report = build(path, **options)
    write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)
