"""The options that commands share, and the writing of their results."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import click

from clinic.errors import ClinicError
from clinic.findings.model import Report
from clinic.findings.render import FORMATS, render


def comma_separated(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _writable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """Refuses now what would lose the results of a long run."""
    if path and not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"cannot write in the folder `{path.parent}`")
    return path


def reporting(command: Callable[..., Any]) -> Callable[..., Any]:
    file = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
    rules: dict[str, Any] = {"metavar": "RULE,…", "multiple": True, "callback": comma_separated}
    options = [
        click.option("--format", type=click.Choice(FORMATS), default="text", help="The form of the results."),
        click.option("--output", type=file, callback=_writable, help="Write the results to this file."),
        click.option("--select", help="Apply only these rules.", **rules),
        click.option("--ignore", help="Do not apply these rules.", **rules),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(report: Report, format: str, output: Path | None, stream: TextIO) -> None:
    if not output:
        stream.write(render(report, format, colour=wants_colour(stream)))
        return
    try:
        output.write_text(render(report, format), encoding="utf-8")
    except OSError as error:
        write(report, format, None, stream)
        raise ClinicError(f"cannot write `{output}` ({error.strerror}), so the results are above") from error
