"""The guard must be in a process from its start, so pytest runs itself again, as `clinic run` would."""

import os
import sys

import pytest

import clinic
from clinic.cli.options import wants_colour
from clinic.cli.triage import Progress
from clinic.findings.model import Report
from clinic.findings.text import finding_text
from clinic.project import find_project
from clinic.runner.inheritance import users_environment
from clinic.runner.verdict import NO_CALLS, SHOWN, was_shown


def _command(config: pytest.Config) -> list[str]:
    """The `pytest` command is repeated as it was, since `python -m` has another `sys.path`."""
    arguments, plugins = list(config.invocation_params.args), config.invocation_params.plugins or ()
    if not all(isinstance(plugin, str) for plugin in plugins):
        raise pytest.UsageError(
            "`--clinic` cannot pass the plugins of `pytest.main` on to a new process; "
            "start this program with `clinic run`"
        )
    is_command = os.path.basename(sys.argv[0].removesuffix("/__main__.py")) in ("pytest", "py.test")
    if is_command and arguments == sys.argv[1:] and not plugins:
        return [sys.executable, *sys.orig_argv[1:]]
    return [sys.executable, "-m", "pytest", *(f"-p{plugin}" for plugin in plugins), *arguments]


def _write_the_rest(report: Report) -> None:
    """What pytest could not show, because it was found after its summary, or pytest died."""
    rest = [each for each in report.findings if not was_shown(each) and each.rule != NO_CALLS.name]
    for finding in rest:
        finding.details = [detail for detail in finding.details if detail.title != SHOWN.title]
    if rest:
        text = "".join(finding_text(finding, colour=wants_colour(sys.stderr)) for finding in rest)
        sys.stderr.write(f"\nclinic: after pytest has ended:\n\n{text}")


def _run(config: pytest.Config, sanitize: bool, strict: bool) -> Report:
    project = find_project()
    return clinic.run(
        _command(config),
        env={name: value for name, value in users_environment().items() if name != "PYTEST_VERSION"},
        project=project if project.file else find_project(config.rootpath),
        sanitize=sanitize,
        strict=strict,
        bundle=True,
        on_progress=Progress(is_in_place=False),
    )


def run_again(config: pytest.Config, *, sanitize: bool, strict: bool) -> int:
    """Gives the exit status."""
    finders = sys.meta_path[:]  # one is pytest's, which would rewrite all of Clinic as a plugin's code
    sys.meta_path[:] = [each for each in finders if not type(each).__module__.startswith("_pytest.")]
    try:
        report = _run(config, sanitize, strict)
    except clinic.ClinicError as error:
        raise pytest.UsageError(f"clinic: {error}") from error
    finally:
        sys.meta_path[:] = finders
    _write_the_rest(report)
    return report.exit_status
