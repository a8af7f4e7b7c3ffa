import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli.options import limits, reporting, write

scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Also use the drivers of this Dask scheduler's workers, as HOST/TARGET."
)


@click.command(short_help="Which drivers and compilers are here, and which work?")
@click.option("--verbose", "-v", is_flag=True, help="Show all that each device says of itself.")
@scheduler
@limits
@reporting
def targets(*, verbose: bool, format: str, output: Path | None, **options: Any) -> None:
    """List the drivers and offline compilers, and say which are broken and why.

    Each driver is loaded alone, and runs a tiny kernel.
    """
    from clinic.builder.survey import list_targets

    report = list_targets(**options)
    write(report, format, output, sys.stdout, verbose=verbose)
    sys.exit(report.exit_status)
