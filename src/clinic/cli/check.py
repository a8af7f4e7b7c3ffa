import shlex
import sys
from functools import partial
from pathlib import Path

import click

from clinic.cli.options import comma_separated, reporting, write
from clinic.findings.text import printable
from clinic.findings.words import counted

_MOST_ROUNDS = 8  # a fix can uncover what an error hid
_LARGEST_INPUT = 17 << 20


@click.command()
@click.option("--options", default="", metavar="STRING", help="Build options, as given to clBuildProgram.")
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option("-I", "includes", multiple=True, metavar="FOLDER", help="Look for includes there.")
@click.option("-cl-std", "standard", metavar="CL1.0…CL3.1", help="The version of OpenCL C; without it, 1.2.")
@click.option(
    "--without",
    multiple=True,
    callback=comma_separated,
    metavar="NAME,…",
    help="Extensions and features that the device lacks.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=30.0,
    metavar="SECONDS",
    help="The time that one source may take.",
)
@click.option("--fix", "fixes", is_flag=True, help="Apply the fixes that are safe, and report what is left.")
@click.option("--diff", "shows_diff", is_flag=True, help="Print the safe fixes as a patch, and change nothing.")
@reporting
@click.argument("paths", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
def check(
    *,
    paths: tuple[str, ...],
    options: str,
    defines: tuple[str, ...],
    includes: tuple[str, ...],
    standard: str | None,
    without: list[str],
    timeout: float,
    fixes: bool,
    shows_diff: bool,
    format: str,
    output: Path | None,
    select: list[str],
    ignore: list[str],
) -> None:
    """Say whether kernels are valid and portable. It needs no driver.

    Kernels in the strings of C, C++ and Python files are found too. `-` is standard input.
    """
    from clinic.checker.check import check
    from clinic.checker.fixes import diff, fix

    if select or ignore:
        import clinic.manual  # noqa: F401  (so that the rules of `run` may be named too)
    if (fixes and shows_diff) or ("-" in paths and (fixes or shows_diff)):
        raise click.UsageError("give either --fix or --diff, and files for it to work on")
    direct = [
        *(f"-D{each}" for each in defines),
        *(f"-I{each}" for each in includes),
        *[f"-cl-std={standard}"] * bool(standard),
    ]
    checked = partial(
        check,
        [path for path in paths if path != "-"],
        source=sys.stdin.buffer.read(_LARGEST_INPUT) if "-" in paths else None,
        options=f"{options} {shlex.join(direct)}".strip(),
        without=without,
        select=select,
        ignore=ignore,
        timeout=timeout,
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
