import sys
from pathlib import Path

import click

from clinic.cli.options import reporting, wants_colour, write
from clinic.findings.model import Finding
from clinic.findings.text import finding_text


def _announce(finding: Finding) -> None:
    sys.stderr.write(finding_text(finding, colour=wants_colour(sys.stderr)))
    sys.stderr.write("clinic: raising SIGTRAP; to stop in a debugger, use `clinic run --break gdb --args PROGRAM`\n")
    sys.stderr.flush()


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--target", metavar="DRIVER", help="Let the program see only this driver; DRIVER:1 is its second device.")
@click.option("--pass-through", is_flag=True, help="Only report: let calls that break a rule reach the driver.")
@click.option("--break", "trap", is_flag=True, help="Raise SIGTRAP at the first error, for a debugger to stop at.")
@reporting
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="PROGRAM [ARGS]...")
def run(
    *,
    command: tuple[str, ...],
    target: str | None,
    pass_through: bool,
    trap: bool,
    format: str,
    output: Path | None,
    select: list[str],
    ignore: list[str],
) -> None:
    """Run an OpenCL program, unchanged, and say what went wrong.

    The results go to standard error. The exit status is the program's own; if that is 0, it is 1 after an error.
    """
    from clinic.runner.run import run

    on_break = _announce if trap else None
    report = run(command, target=target, pass_through=pass_through, on_break=on_break, select=select, ignore=ignore)
    write(report, format, output, sys.stderr)
    sys.exit(report.exit_status)
