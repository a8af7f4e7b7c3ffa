"""Lists the commands of `clinic`. Each one reads its options, calls the library and renders the result."""

import click

from clinic.cli.build import build
from clinic.cli.check import check
from clinic.cli.compare import compare
from clinic.cli.completing import completion
from clinic.cli.dap import dap
from clinic.cli.debug import debug
from clinic.cli.explain import explain
from clinic.cli.inspect import inspect
from clinic.cli.lsp import lsp
from clinic.cli.replay import replay
from clinic.cli.run import run
from clinic.cli.targets import targets
from clinic.cli.triage import reduce, triage


@click.group(
    commands=[
        run,
        compare,
        check,
        targets,
        build,
        triage,
        reduce,
        replay,
        inspect,
        debug,
        explain,
        lsp,
        dap,
        completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="opencl-clinic", prog_name="clinic")
def clinic() -> None:
    """Find out whether an OpenCL program's fault is in its host code, its kernel or the driver.

    Start with `clinic run PROGRAM`. Use `clinic COMMAND --help` for a command's options.
    """
