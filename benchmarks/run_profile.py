"""Measures `run --profile`: its agreement with the drivers' own event times, and its overhead. See docs/profile.md."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from applications import WORKLOADS, application_of, command_of, cpu_seconds, execute, library_of, parts_of, variables_of

DRIVERS = ("pocl", "intel-cpu", "rusticl")
SOURCE = Path(__file__).with_name("timed_commands.c")
MODES = {"bare": None, "run": [], "profile": ["--profile"]}
TIMEOUT = 1800
drivers_option = click.option("--driver", "drivers", multiple=True, default=DRIVERS)


def run(command, options, variables, folder):
    """Gives the output, the report and the CPU time of all processes. `options` is None for no Clinic."""
    report = Path(folder, "report.json")
    report.unlink(missing_ok=True)
    clinic = [sys.executable, "-m", "clinic", "run", "--no-triage", "--format=json", f"--output={report}"]
    before = cpu_seconds()
    _, output, _ = execute([*([] if options is None else [*clinic, *options]), *command], variables, folder, TIMEOUT)
    return output, json.loads(report.read_text()) if report.exists() else None, cpu_seconds() - before


def compiled(folder):
    subprocess.run(["cc", "-g", "-O2", SOURCE, "-o", f"{folder}/timed", "-lOpenCL"], check=True)
    return f"{folder}/timed"


def on(driver):
    return os.environ | {"OCL_ICD_VENDORS": library_of(driver), "RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}


@click.group(help=__doc__)
def main():
    pass


@main.command()
@drivers_option
@click.option("--rounds", default=7)
def agreement(drivers, rounds):
    """Compares the profile with the program's own sums: in the same run, and in the fastest runs of each kind."""
    click.echo(
        "| Driver | Commands | Events, bare | Profile | Ratio | Largest difference in one run |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        program = compiled(folder)
        for driver in drivers:
            bare, own, profiled = [], [], []
            for _ in range(rounds):
                bare.append(json.loads(run([program], None, on(driver), folder)[0]))
                output, report, _ = run([program], ["--profile"], on(driver), folder)
                own.append(json.loads(output))
                times = {each["name"]: each["seconds"] for each in report["profile"]["kernels"]}
                profiled.append(times | {each["direction"]: each["seconds"] for each in report["profile"]["transfers"]})
            if not any(each["timed"] for each in report["profile"]["kernels"]):
                click.echo(f"| {driver} | all | {sum(bare[0].values()) * 1e9:.0f} ns, placeholders | none | | |")
                continue
            for name in bare[0]:
                plain, ours = (min(each[name] for each in runs) for runs in (bare, profiled))
                worst = max(abs(mine[name] / theirs[name] - 1) for mine, theirs in zip(profiled, own, strict=True))
                cells = f"{plain * 1e3:.1f} ms | {ours * 1e3:.1f} ms | {ours / plain:.2f} | {worst:.2%}"
                click.echo(f"| {driver} | {name} | {cells} |")


@main.command()
@drivers_option
@click.option("--count", default=1_000_000)
def launches(drivers, count):
    """Gives the CPU time of each of many launches of one work-item."""
    click.echo(f"| Driver | {' | '.join(MODES)} |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        program = compiled(folder)
        for driver in drivers:
            run([program, "1"], None, on(driver), folder)  # fills the driver's cache
            cells = []
            for options in MODES.values():
                start_up, whole = (run([program, str(each)], options, on(driver), folder)[2] for each in (1, count))
                cells.append(f"{(whole - start_up) / count * 1e6:.1f} µs")
            click.echo(f"| {driver} | {' | '.join(cells)} |")


@main.command()
@click.argument("names", nargs=-1, required=True, metavar="WORKLOAD[:PART]...")
@click.option("--driver", default="intel-cpu")
@click.option("--rounds", default=3)
@click.option("--reports", type=click.Path(file_okay=False, exists=True, path_type=Path), help="Keep the reports here.")
def applications(names, driver, rounds, reports):
    """Gives the median CPU time of the workloads of applications.py, with warm caches, and the remarks on them."""
    click.echo(f"| Workload | {' | '.join(MODES)} | Clinic's own time | Equal outputs | Remarks |\n" + "|---" * 7 + "|")
    for name in names:
        command, times, outputs = command_of(name, None), {mode: [] for mode in MODES}, {}
        with tempfile.TemporaryDirectory() as folder:
            variables = variables_of(name, {driver: library_of(driver)}, Path(folder))
            for options in [None] * (1 + WORKLOADS[application_of(name)].configures_itself) + [[]]:
                run(command, options, variables, folder)  # fills the caches
            for _ in range(rounds):
                for mode, options in MODES.items():
                    output, report, seconds = run(command, options, variables, folder)
                    outputs[mode] = parts_of(output)
                    times[mode].append(seconds)
        if reports:
            (reports / f"{name}.{driver}.json").write_text(json.dumps(report, indent=1))
        cells = [f"{statistics.median(each):.1f} s" for each in times.values()]
        cells.append(f"{report['profile']['clinic_seconds']:.2f} s")
        equal = sum(outputs["profile"].get(part) == value for part, value in outputs["bare"].items())
        remarks = [each["rule"] for each in report["findings"] if "the profile's" in each["message"]]
        click.echo(f"| {name} | {' | '.join(cells)} | {equal}/{len(outputs['bare'])} | {', '.join(remarks)} |")


if __name__ == "__main__":
    main()
