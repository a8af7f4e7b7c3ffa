"""`pytest --clinic`. Every pytest on the machine imports this file, so the rest waits for the option."""

import itertools
import os
from collections.abc import Iterator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clinic", "checking OpenCL with Clinic")
    options = {
        "--clinic": ("calls", "Fail the tests in which Clinic finds an OpenCL error."),
        "--clinic-sanitize": ("kernels", "As --clinic, and check the kernels as they run."),
        "--clinic-strict": ("strict", "As --clinic, and stop every call that the spec gives an error code."),
        "--no-clinic": ("", "Undo these options, as when they come from addopts."),
    }
    for name, (depth, help) in options.items():
        group.addoption(name, action="append_const", const=depth, dest="clinic", help=help)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # before the output is captured; any pytest takes this old form
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    options = early_config.known_args_namespace
    depths = list(itertools.takewhile(bool, reversed(options.clinic or [])))
    if depths and not options.help and not options.version:
        if int(pytest.__version__.partition(".")[0]) < 8:
            raise pytest.UsageError("`--clinic` needs pytest 8 or newer")
        sanitize, strict = "kernels" in depths, "strict" in depths
        if "CLINIC_SOCKET" not in os.environ:
            from clinic.pytest_plugin.outside import run_again

            raise SystemExit(run_again(early_config, sanitize=sanitize, strict=strict))
        if os.environ["CLINIC_SOCKET"]:  # it is empty where Clinic could not attach, which the run reports
            from clinic.pytest_plugin.inside import Checker

            early_config.pluginmanager.register(Checker(sanitize=sanitize, strict=strict), "clinic-checker")
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "clinic(ignore): switch these rules of Clinic's off for the test.")
