import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import baselines, build_options, comma_separated, reporting, seconds, write
from clinic.findings.text import printable
from clinic.findings.words import counted

_MOST_ROUNDS = 8  # a fix can uncover what an error hid
_LARGEST_INPUT = 17 << 20


@click.command(short_help="Are these kernels valid and portable?")
@build_options
@click.option(
    "--target", shell_complete=completing.targets, help="Take the extensions, features and word size of this target."
)
@click.option(
    "--without",
    multiple=True,
    callback=comma_separated,
    metavar="NAME,…",
    help="Extensions and features that the device lacks.",
)
@seconds("--timeout", 30, "The time that one source may take.")
@click.option("--fix", "fixes", is_flag=True, help="Apply the fixes that are safe, and report what is left.")
@click.option("--diff", "shows_diff", is_flag=True, help="Print the safe fixes as a patch, and change nothing.")
@baselines
@reporting
@click.argument("paths", nargs=-1, required=True, metavar="FILE_OR_FOLDER...", shell_complete=completing.files)
def check(
    *, paths: tuple[str, ...], fixes: bool, shows_diff: bool, format: str, output: Path | None, **options: Any
) -> None:
    """Say whether kernels are valid and portable. It needs no driver.

    Kernels in the strings of C, C++ and Python files are found too. `-` is standard input.
    """
    from clinic.checker.check import check
    from clinic.checker.fixes import diff, fix

    if (fixes and shows_diff) or ("-" in paths and (fixes or shows_diff)):
        raise click.UsageError("give either --fix or --diff, and files for it to work on")
    if options["update_baseline"] and (fixes or shows_diff):
        raise click.UsageError("fix first, and then use --update-baseline for what is left")
    checked = partial(
        check,
        [path for path in paths if path != "-"],
        source=sys.stdin.buffer.read(_LARGEST_INPUT) if "-" in paths else None,
        **options,
    )
    report, fixed = checked(), 0
    for _ in range(_MOST_ROUNDS * fixes):
        if not (count := fix(report)):
            break
        report, fixed = checked(), fixed + count
    if fixes:
        click.echo(f"made {counted(fixed, 'change')}", err=True)
    if shows_diff:
        patch = diff(report)
        lines = patch.decode(errors="replace").splitlines()
        click.echo("".join(f"{printable(line)}\n" for line in lines) if sys.stdout.isatty() else patch, nl=False)
    if output or not shows_diff:
        write(report, format, output, sys.stdout)
    sys.exit(report.exit_status)
