import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import baselines, reporting, seconds, wants_colour, write
from clinic.cli.triage import Progress
from clinic.findings.model import Finding
from clinic.findings.text import finding_text
from clinic.guard import TRACE_LIMIT
from clinic.sanitizer.model import CHECKS


def _announce(finding: Finding) -> None:
    sys.stderr.write(finding_text(finding, colour=wants_colour(sys.stderr)))
    sys.stderr.write("clinic: raising SIGTRAP; to stop in a debugger, use `clinic run --break gdb --args PROGRAM`\n")
    sys.stderr.flush()


@click.command(short_help="What is wrong with this program?", context_settings={"allow_interspersed_args": False})
@click.option(
    "--target",
    metavar="DRIVER",
    shell_complete=completing.drivers,
    help="Let the program see only this driver; DRIVER:1 is its second device.",
)
@click.option("--strict", is_flag=True, help="Stop every call that the spec gives an error code, and return that code.")
@click.option("--pass-through", is_flag=True, help="Stop no call, not even one that could crash the driver.")
@click.option("--break", "trap", is_flag=True, help="Raise SIGTRAP at the first error, for a debugger to stop at.")
@seconds("--timeout", None, "End the program after this long, and say what it was waiting for.")
@click.option("--sanitize", is_flag=True, help="Check the kernels as they run: bounds, races, barriers and more.")
@click.option(
    "--checks",
    metavar="CHECK,…",
    shell_complete=completing.checks,
    multiple=True,
    help=f"Sanitize with only these: {', '.join(CHECKS)}.",
)
@click.option("--heal", is_flag=True, help="Try each build in a worker first, and build a workaround if it crashes.")
@click.option("--triage/--no-triage", default=True, help="Triage the source if its compiler crashes.")
@seconds("--budget", None, "The time for one triage: 30 s after a crash, 120 s for --heal.")
@click.option("--bundle", metavar="DIR", help="The folder for its results, in place of NAME.bundle.")
@click.option(
    "--trace", type=click.Path(readable=False), metavar="FILE", help="Write the calls and commands, for Perfetto."
)
@click.option("--trace-limit", default=TRACE_LIMIT, metavar="CALLS", show_default=True, help="For each process.")
@baselines
@reporting
@click.argument(
    "command",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    metavar="PROGRAM [ARGS]...",
    shell_complete=completing.files,
)
def run(*, trap: bool, bundle: str | None, format: str, output: Path | None, **options: Any) -> None:
    """Run an OpenCL program, unchanged, and say what went wrong.

    The results go to standard error. The exit status is the program's own; if that is 0, it is 1 after an error.
    """
    from clinic.runner.run import run

    progress = Progress(is_in_place=False) if output or format == "text" else None  # the results may go there too
    options["checks"] = [name.strip() for names in options["checks"] for name in names.split(",")]
    report = run(on_break=_announce if trap else None, bundle=bundle or True, on_progress=progress, **options)
    write(report, format, output, sys.stderr)
    sys.exit(report.exit_status)
