"""Measures `clinic triage` on miscompiles, compares its reducer with C-Vise, and looks for further driver bugs.

python benchmarks/miscompiles.py cases [NAME …]
python benchmarks/miscompiles.py cvise NAME …
python benchmarks/miscompiles.py generated DRIVER DRIVER [--first 0] [--count 100] [--jobs 1] [--bundles FOLDER]
    [--without FEATURE …]
python benchmarks/miscompiles.py recording DRIVER DRIVER FILE [--bundles FOLDER]

`cases` and `cvise` take the programs in `tests/programs/miscompiles`. `generated` and `recording` compare two drivers,
and triage each kernel for which one of them is blamed. A driver is a target's name, or `pocl7`.
Generated kernels use every feature of the first driver; leave out those that the second lacks, such as `half`.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import clinic
from clinic.kernel.source.edits import without_comments
from clinic.recording.reader import open_recording
from clinic.targets.quirks import NO_CACHES

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))
from generator.programs import PER_PROGRAM  # noqa: E402
from support import environment_for, library_of, with_drivers  # noqa: E402

CASES = TESTS / "programs/miscompiles"
CORES = str(len(os.sched_getaffinity(0)))
RIVALS_TIME = 10  # times Clinic's
# A test as a careful user writes it: no warning, two drivers that differ, and nothing that Oclgrind reports.
CVISE_TEST = """#!/bin/sh
cat {folder}/others.cl part.cl > {name}.cl
clang-22 -fsyntax-only -Wall -Wno-unused -Werror {name}.cl || exit 1
run() {{ OCL_ICD_VENDORS=$1 POCL_CACHE_DIR=$PWD timeout 10 {folder}/{name} | grep checksum; }}
wrong=$(run {faulty}) && right=$(run {reference}) && [ "$wrong" != "$right" ] || exit 1
OPTIONS=-cl-opt-disable timeout 60 oclgrind --data-races --uninitialized --log log {folder}/{name} && [ ! -s log ]
"""


def target_of(driver):
    return driver.removesuffix("7")


def size(text):
    return len("".join(without_comments(text).split()))


def checksum(case, folder, driver, options=""):
    environment = environment_for(driver) | {"OPTIONS": options}
    ran = subprocess.run([f"./{case['name']}"], cwd=folder, env=environment, capture_output=True, check=False)
    return ran.stdout.decode().partition("\n")[0]


def timed(case, folder, verb):
    """Records a case, and returns the seconds and the JSON report of `triage` or `reduce`; None if it is not wrong."""
    shutil.copytree(CASES, folder, dirs_exist_ok=True)
    name, target = case["name"], target_of(case["driver"])
    subprocess.run(["cc", "-g", "-w", f"{name}.c", "-o", name, "-lOpenCL"], cwd=folder, check=True)
    if checksum(case, folder, case["driver"]) == case["right"]:
        return None
    environment = with_drivers(folder, case["driver"], case["against"]) | {"CLINIC_CACHE_DIR": str(folder / "cache")}
    environment["XDG_STATE_HOME"] = str(folder / "state")
    options = {"cwd": folder, "env": environment, "capture_output": True}
    command = [sys.executable, "-m", "clinic"]
    subprocess.run(
        [*command, "run", "--target", target, "--record", "case.clinic", f"./{name}"], check=False, **options
    )
    command += [verb, "case.clinic", "--target", target, "--bundle", "bundle", "--format", "json"]
    started = time.perf_counter()
    report = json.loads(subprocess.run(command, check=False, **options).stdout)
    return time.perf_counter() - started, report


def reproduces(case, folder):
    subprocess.run(["cc", "-w", "bundle/reproduce.c", "-o", "reproduce", "-lOpenCL", "-lm"], cwd=folder, check=False)
    statuses = (
        subprocess.run(
            "./reproduce", shell=True, cwd=folder, env=environment_for(each), capture_output=True, check=False
        )
        for each in (case["driver"], case["against"])
    )
    return [each.returncode for each in statuses] == [1, 0]


def chosen_cases(names):
    return [each for each in json.loads((CASES / "cases.json").read_text()) if not names or each["name"] in names]


def cases(options):
    print(
        "| Case | Driver | Seconds | Tests | Characters | Left of the launch | Reproduces | Workaround |\n"
        + "|---" * 8
        + "|"
    )
    times = []
    for case in chosen_cases(options.names):
        with tempfile.TemporaryDirectory() as scratch:
            if not (measured := timed(case, folder := Path(scratch), "triage")):
                continue
            seconds, report = measured
            reduction, workaround, healed = report["reduction"], report["workaround"], "none"
            is_shown = reproduces(case, folder)
            if workaround:
                shutil.copy(folder / "bundle/workaround.cl", folder / f"{case['name']}.cl")
                is_right = checksum(case, folder, case["driver"], workaround["options"]) == case["right"]
                healed = workaround["description"] + ("" if is_right else " (WRONG)")
        times.append(seconds)
        sizes = f"{reduction['original_size']} to {reduction['size']}"
        cells = case["driver"], f"{seconds:.0f}", reduction["tests"], sizes, reduction["launch"]
        print(
            f"| `{case['name']}` | {' | '.join(map(str, cells))} | {'yes' if is_shown else 'NO'} | {healed} |",
            flush=True,
        )
    print(f"\nmedian {statistics.median(times):.0f} s, longest {max(times):.0f} s")


def cvise(options):
    """C-Vise gets only the faulty kernel and its helpers, since the host program needs the other kernels."""
    for case in chosen_cases(options.names):
        with tempfile.TemporaryDirectory() as scratch:
            seconds, report = timed(case, folder := Path(scratch), "reduce")
            source = without_comments((folder / f"{case['name']}.cl").read_text())
            others = re.compile(rf"(?ms)^__kernel void (?!{case['kernel']}\b).*?^}}\n")
            (folder / "others.cl").write_text("".join(others.findall(source)))
            (folder / "part.cl").write_text(start := others.sub("", source))
            faulty, reference = (library_of(case[each]) for each in ("driver", "against"))
            script = CVISE_TEST.format(folder=folder, name=case["name"], faulty=faulty, reference=reference)
            (folder / "test.sh").write_text(script)
            (folder / "test.sh").chmod(0o755)
            command = ["cvise", "--n", CORES, "--skip-key-off", "test.sh", "part.cl"]
            environment = environment_for("pocl") | NO_CACHES | {"TMPDIR": scratch}
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            started, sizes = time.perf_counter(), []
            with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **quiet) as child:
                for limit in (seconds, options.times * seconds):
                    while child.poll() is None and time.perf_counter() < started + limit:
                        time.sleep(0.1)
                    sizes.append(size(result := (folder / "part.cl").read_text()))
                ending = "unfinished" if child.poll() is None else f"ended with {child.returncode}"
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
            print(f"{case['name']}, from {size(start)}: Clinic {report['reduction']['size']} in {seconds:.0f} s")
            print(
                f"C-Vise {sizes[0]} in that time, and {sizes[1]} in {options.times:g} times that ({ending})\n{result}"
            )


def triage_each(recording, drivers, environment, bundles, budget):
    """Returns the causes of the kernels that differ, and a text on each for which a driver is blamed."""
    report = clinic.compare(recording, targets=map(target_of, drivers), env=environment, trust=True, budget=budget)
    causes, texts = {each.kernel: each.cause for each in report.differences}, []
    for kernel in (name for name, cause in causes.items() if cause not in ("allowed", "driver")):
        texts += (f"{kernel}: {each.rule}: {each.message}" for each in report.findings if each.kernel == kernel)
    for kernel in dict.fromkeys(each.kernel for each in report.differences if each.cause == "driver"):
        started, bundle = time.perf_counter(), bundles / kernel
        found = clinic.triage(recording, kernels=[kernel], bundle=bundle, env=environment, trust=True, budget=budget)
        details = (f"  {each.title}: {each.text}" for each in found.findings[0].details if each.title != "patch")
        wanted = [each for each in details if each.startswith(("  reduced", "  not reduced", "  workaround", "  left"))]
        texts.append("\n".join([f"{kernel}: {found.summary}, in {time.perf_counter() - started:.0f} s", *wanted]))
    skipped = {each.kernel for each in report.findings if each.rule == "not-replayed" and each.kernel}
    return Counter(map(str, (dict.fromkeys(skipped, "not compared") | causes).values())), texts


def one_program(numbers, options):
    with tempfile.TemporaryDirectory() as scratch:
        file, command = (
            Path(scratch, "generated.clinic"),
            [
                sys.executable,
                "-m",
                "generator.launch",
                *(f"--no-{each}" for each in options.without),
                *map(str, numbers),
            ],
        )
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        ran = clinic.run(
            command, record=file, cwd=TESTS, env=environment_for(options.drivers[0]), timeout=120, **streams
        )
        if ran.program_status or not open_recording(file).launches:
            return Counter({"do not run": len(numbers)}), [f"{numbers[0]} to {numbers[-1]}: {ran.summary}"]
        environment = with_drivers(Path(scratch), *options.drivers)
        causes, texts = triage_each(file, options.drivers, environment, options.bundles, options.budget)
        return causes + Counter({"do not differ": len(numbers) - causes.total()}), texts


def generated(options):
    numbers, totals = range(options.first, options.first + options.count), Counter()
    programs = [list(group) for _, group in itertools.groupby(numbers, lambda number: number // PER_PROGRAM)]
    with ProcessPoolExecutor(options.jobs) as pool:
        for causes, texts in pool.map(one_program, programs, itertools.repeat(options)):
            totals += causes
            print(*texts, f"so far: {dict(totals)}", sep="\n", flush=True)


def recording(options):
    with tempfile.TemporaryDirectory() as scratch:
        environment = with_drivers(Path(scratch), *options.drivers)
        causes, texts = triage_each(options.file, options.drivers, environment, options.bundles, options.budget)
    print(*texts, f"kernels that differ: {dict(causes)}", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parts = {each: commands.add_parser(each.__name__) for each in (cases, cvise, generated, recording)}
    for function, part in parts.items():
        part.set_defaults(function=function)
        if function in (cases, cvise):
            part.add_argument("names", nargs="*")
        else:
            part.add_argument("drivers", nargs=2, metavar="DRIVER")
            part.add_argument("--bundles", type=Path, default=Path("bundles"))
            part.add_argument("--budget", type=float, default=250)
    parts[cvise].add_argument("--times", type=float, default=RIVALS_TIME)
    parts[recording].add_argument("file")
    parts[generated].add_argument("--without", nargs="+", default=[], metavar="FEATURE")
    for name, default in (("first", 0), ("count", 100), ("jobs", 1)):
        parts[generated].add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    options.function(options)


if __name__ == "__main__":
    main()
