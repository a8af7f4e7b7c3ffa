"""The options that commands share, and the writing of their results."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import click

from clinic.cli import completing
from clinic.errors import ClinicError
from clinic.findings.files import reason
from clinic.findings.model import Report
from clinic.findings.outputs import check_output, files_of_command, write_output
from clinic.findings.render import FORMATS, render
from clinic.settings import Project


def comma_separated(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _rule_names(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    if values:
        import clinic.manual  # noqa: F401  (so that the rules of other commands may be named too)
    return comma_separated(context, option, values)


def _writable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """Refuses now what would lose the results of a long run."""
    if path and not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"cannot write in the folder `{path.parent}`")
    return path


def _project(given: dict[str, Any], config: str | None, no_config: bool) -> Project | None:
    from clinic.project import find_project, read_project

    if config and no_config:
        raise click.UsageError("give either --config or --no-config")
    if no_config:
        return None
    paths = [path for path in given.get("paths", [given.get("path", ".")]) if path != "-"]
    return read_project(config) if config else find_project(paths)


def _other_files(given: dict[str, Any], project: Project) -> list[str | Path | None]:
    """All that a command is told to read or write, apart from `--output`."""
    from clinic.findings.baseline import DEFAULT

    files = [project.file, project.baseline, DEFAULT, *map(given.get, ("path", "baseline", "trace", "bundle"))]
    files += ["/dev/stdin" if path == "-" else path for path in given.get("paths", ())]
    files += [Path(folder, "case.json") for folder in map(given.get, ("path", "bundle")) if folder]
    if isinstance(command := given.get("command"), tuple):  # the program of `run`
        return [*files, "/dev/stdin", *files_of_command(command, os.environ, None)]
    return [*files, *(command or "").split()]


def _settled(given: dict[str, Any], project: Project) -> dict[str, Any]:
    """A command's arguments, on top of the project's settings."""
    if "baseline" in given:  # `check` and `run` meet many files, so they apply the settings themselves
        return given | {"project": project}
    scope = project.scope(given["path"]) if "path" in given else project
    ignored = [name for name in scope.ignore if name not in given["select"]]
    settled = given | {"ignore": [*ignored, *given["ignore"]]}
    if os.path.isfile(given.get("path", "")):  # a bundle has its own
        settled["options"] = f"{scope.options} {given['options']}".strip()
    if "targets" in given:
        settled["targets"] = given["targets"] or scope.targets
    return settled  # without the project's `select`, which would hide the very failure that was asked about


def reporting(work: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(work)
    def settling(*, config: str | None, no_config: bool, **given: Any) -> Any:
        project = _project(given, config, no_config)
        if given["output"]:
            check_output(given["output"], "--output", _other_files(given, project or Project()))
        return work(**(_settled(given, project) if project else given))

    command: Callable[..., Any] = settling
    file = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
    rules: dict[str, Any] = {
        "metavar": "RULE,…",
        "multiple": True,
        "callback": _rule_names,
        "shell_complete": completing.rules,
    }
    options = [
        click.option("--format", type=click.Choice(FORMATS), default="text", help="The form of the results."),
        click.option("--output", type=file, callback=_writable, help="Write the results to this file."),
        click.option("--select", help="Apply only these rules.", **rules),
        click.option("--ignore", help="Do not apply these rules.", **rules),
        click.option("--config", type=click.Path(dir_okay=False), help="Read this, not the nearest clinic.toml."),
        click.option("--no-config", is_flag=True, help="Read no clinic.toml or pyproject.toml."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def build_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command is given them all as one string, `options`."""

    @click.option("--options", default="", metavar="STRING", help="Build options, as given to clBuildProgram.")
    @click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
    @click.option(
        "-I",
        "includes",
        multiple=True,
        metavar="FOLDER",
        shell_complete=completing.files,
        help="Look for includes there.",
    )
    @click.option("-cl-std", "standard", metavar="CL1.0…CL3.1", help="The version of OpenCL C; without it, 1.2.")
    @functools.wraps(command)
    def with_options(options: str, defines: list[str], includes: list[str], standard: str | None, **rest: Any) -> Any:
        from clinic.kernel.options import joined

        direct = [*(f"-D{each}" for each in defines), *(f"-I{each}" for each in includes)]
        return command(options=f"{options} {joined(direct + [f'-cl-std={standard}'] * bool(standard))}".strip(), **rest)

    return with_options


def baselines(command: Callable[..., Any]) -> Callable[..., Any]:
    known = click.option("--baseline", type=click.Path(dir_okay=False), help="Leave out the findings in this file.")
    update = click.option("--update-baseline", is_flag=True, help="Add what is found to the baseline.")
    return known(update(command))


def seconds(name: str, default: float | None, help: str) -> Callable[..., Any]:
    kind = click.FloatRange(0, 86400, min_open=True)
    return click.option(name, type=kind, default=default, metavar="SECONDS", help=help, show_default=bool(default))


def limits(command: Callable[..., Any]) -> Callable[..., Any]:
    help = "The memory that one compiler may take."
    memory = click.option("--memory", type=click.IntRange(1), default=8192, metavar="MIB", help=help, show_default=True)
    limited: Callable[..., Any] = seconds("--timeout", 30, "After this, one stage counts as a hang.")(memory(command))
    return limited


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(report: Report, format: str, output: Path | None, stream: TextIO, *, verbose: bool = False) -> None:
    if not output:
        stream.write(render(report, format, colour=wants_colour(stream), verbose=verbose))
        return
    try:
        check_output(output, "--output")  # again, since the program or a bundle may have made it meanwhile
        write_output(output, render(report, format, verbose=verbose).encode(errors="backslashreplace"))
    except (OSError, ClinicError) as error:
        write(report, format, None, stream)
        why = f"cannot write `{output}`: {reason(error)}" if isinstance(error, OSError) else error
        raise ClinicError(f"{why}; the results are above") from error
