"""The command `clinic run`."""

import sys
from pathlib import Path
from typing import Any

import click

from clinic.cli import completing
from clinic.cli.options import baselines, launch_selection, record_limit, reporting, seconds
from clinic.cli.output import write
from clinic.cli.terminal import EarlyFindings, Progress, is_terminal, wants_colour
from clinic.findings.model import Finding
from clinic.findings.text import finding_text
from clinic.guard import TRACE_LIMIT
from clinic.sanitizer.rules import DEFAULT_CHECKS


def _announce(finding: Finding) -> None:
    """Prints the first error for `--break`, just before the program gets SIGTRAP."""
    sys.stderr.write(finding_text(finding, colour=wants_colour(sys.stderr)))
    sys.stderr.write("clinic: raising SIGTRAP; to stop in a debugger, use `clinic run --break gdb --args PROGRAM`\n")
    sys.stderr.flush()


def _only_target(context: click.Context, parameter: click.Parameter, targets: tuple[str, ...]) -> str | None:
    if len(set(targets)) > 1:
        raise click.BadParameter("a program runs on one target; run it once for each to compare them")
    return targets[0] if targets else None


@click.command(
    short_help="Run an OpenCL program, and report what goes wrong.", context_settings={"allow_interspersed_args": False}
)
@click.option(
    "--target",
    metavar="DRIVER",
    multiple=True,
    callback=_only_target,
    shell_complete=completing.drivers,
    help="Let the program see only this driver (see `clinic targets`). With DRIVER:1 it sees only the second device.",
)
@click.option(
    "--as-gpu/--no-as-gpu",
    default=None,
    help="Show the program each CPU device as a GPU, if it looks only for GPUs or takes another path on a CPU.",
)
@click.option(
    "--strict", is_flag=True, help="Keep every invalid call from the driver, and return the spec's error code for it."
)
@click.option("--pass-through", is_flag=True, help="Pass every call on to the driver, even one that could crash it.")
@click.option("--break", "trap", is_flag=True, help="Raise SIGTRAP at the first error, so that a debugger stops there.")
@seconds("--timeout", None, "End the program after this long, and say what it was waiting for.")
@click.option(
    "--sanitize",
    is_flag=True,
    help="Also check the kernels as they run, for accesses out of bounds, races and more. This slows them down.",
)
@click.option(
    "--checks",
    metavar="CHECK,…",
    shell_complete=completing.checks,
    multiple=True,
    help=f"Like --sanitize, but with the checks that you name. `default` stands for those of --sanitize: "
    f"{', '.join(DEFAULT_CHECKS)}. `all` adds precision.",
)
@click.option(
    "--heal",
    is_flag=True,
    help="Try each build in a separate process first. If the compiler crashes, or if `clinic triage` has verified a "
    "workaround for its wrong results, give the driver a workaround instead.",
)
@click.option(
    "--triage/--no-triage",
    default=True,
    help="If the driver's compiler crashes, run `clinic triage` on the source. On by default.",
)
@seconds("--budget", None, "The time limit for one triage; by default 30 after a crash, and 120 with --heal.")
@click.option("--bundle", metavar="DIR", help="The folder for a triage's results; by default NAME.bundle.")
@click.option(
    "--profile",
    is_flag=True,
    help="Say where the time went: set-up, builds, transfers, kernels and waits. Remark on what clearly costs time.",
)
@click.option(
    "--trace",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Write a timeline of the OpenCL calls and the device's commands, which Perfetto can open.",
)
@click.option(
    "--trace-limit",
    default=TRACE_LIMIT,
    metavar="CALLS",
    show_default=True,
    help="The most calls that --trace records for each process.",
)
@click.option(
    "--record",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Save the launches, with their sources, arguments and data, for `clinic replay` and `clinic compare`.",
)
@launch_selection("Record")
@record_limit
@click.option(
    "--save-sources",
    metavar="DIR",
    help="If a finding is in a kernel source that the program generated, save that source in this folder.",
)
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
    """Run an OpenCL program, unchanged, and report what goes wrong. Build it with -g to get source lines.

    The results go to standard error, where errors and warnings appear as soon as they are found. The exit status is the
    program's own, unless that is 0 and Clinic has found an error: then it is 1.
    """
    from clinic.runner.run import run

    # Progress goes to standard error, where it would spoil results in any format but text.
    progress = Progress(is_in_place=False) if output or format == "text" else None
    options["checks"] = [name.strip() for names in options["checks"] for name in names.split(",")]
    early = EarlyFindings(sys.stderr)
    prints_early = not trap and (is_terminal(sys.stderr) if output else format == "text")
    options |= {"on_break": _announce if trap else None, "on_finding": early if prints_early else None}
    report = run(bundle=bundle or True, on_progress=progress, **options)
    write(report if output else early.rest(report), format, output, sys.stderr)
    sys.exit(report.exit_status)
