"""`clinic triage` and `clinic reduce` on recordings, from the unchanged program to the healed run."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from launches import runner_of, spec_of
from recordings import DEVICE, write_recording
from support import PROGRAMS, environment_for, notes, only, with_drivers

import clinic
from clinic.recording.model import RecordedLaunch, RecordedProgram, RecordedSource

CASES = {each["name"]: each for each in json.loads((PROGRAMS / "miscompiles/cases.json").read_text())}
WRONG_ON_RUSTICL = "kernel void k(global long *v) { *v = mad_sat(*v, -3L, 7L); }"


@pytest.fixture
def pair(bench):
    return with_drivers(bench.folder, "rusticl", "intel-cpu") | {"XDG_STATE_HOME": str(bench.folder / "state")}


def recording_of(source, name="k.clinic", **arguments):
    """As if a driver that is not here had recorded it, with the results of Intel's."""
    spec = spec_of(source, 1, 1, **arguments or {"v": np.zeros(1, "i8")})
    program, result = RecordedProgram((RecordedSource(spec.program.source),)), runner_of("intel-cpu").run(spec)
    write_recording(name, [RecordedLaunch(1, spec._replace(program=None), program, DEVICE, (0,), result)])
    return name


def test_from_the_program_to_a_reproducer_and_a_healed_run(bench, pair):
    shutil.copytree(PROGRAMS / "miscompiles", bench.folder, dirs_exist_ok=True)
    subprocess.run(["cc", "-g", "-w", "box_overlap.c", "-o", "app", "-lOpenCL"], check=True)

    def checksum(**options):
        with (log := bench.folder / "output.txt").open("wb") as output:
            clinic.run(["./app"], target="rusticl", env=pair, stdout=output, **options)
        return log.read_text().splitlines()[0]

    assert checksum(record="app.clinic", heal=True) != CASES["box_overlap"]["right"]
    report = clinic.triage("app.clinic", env=pair)
    assert (report.verdict, report.faulty_targets, report.bundle) == ("driver", ["rusticl"], "box_overlap.bundle")
    assert (only(report).rule, only(report).kernel, notes(report)) == ("wrong-result", "frame_area", ["bundle"])
    reduction = report.reduction
    assert reduction.is_finished and reduction.size < 250
    assert re.fullmatch(r"[1-8] work-items? with \d\d? B of data", reduction.launch)
    subprocess.run(["cc", "box_overlap.bundle/reproduce.c", "-o", "reproduce", "-lOpenCL"], check=True)
    statuses = [subprocess.call("./reproduce", env=environment_for(each)) for each in ("rusticl", "intel-cpu")]
    assert statuses == [1, 0]
    assert checksum(heal=True) == CASES["box_overlap"]["right"]

    again = clinic.reduce("app.clinic", env=pair)
    assert (again.bundle, again.workaround) == (report.bundle, None) and again.reduction.size <= reduction.size
    assert again.reduction.tests < reduction.tests
    subprocess.run("patch -p0 < box_overlap.bundle/workaround.patch", shell=True, check=True)
    assert checksum() == CASES["box_overlap"]["right"]


def test_a_recording_from_a_driver_that_is_right_and_not_here(bench, pair):
    source = WRONG_ON_RUSTICL.replace("}", "v[1] = native_sin(v[1] * 1.0f) * 1e6f; }")
    file = recording_of(source, v=np.array([0, 1], "i8"))
    (launch,) = clinic.recording.reader.open_recording(file).launches
    other = launch.result._replace(
        contents=(np.array([7, 841000], "i8").tobytes(),)
    )  # so no driver here has its result
    write_recording("other.clinic", [launch._replace(result=other)])
    report = clinic.reduce("other.clinic", target="rusticl", env=pair, trust=True)
    assert report.faulty_targets == ["rusticl"] and "native_sin" not in report.reduction.source
    assert clinic.reduce(report.bundle, env=pair, trust=True, budget=1).faulty_targets == ["rusticl"]
    with pytest.raises(clinic.ClinicError, match="give its original recording"):
        clinic.reduce(report.bundle, bundle=report.bundle, env=pair)


@pytest.mark.parametrize(
    ("source", "target", "verdict", "ending"),
    [
        ("kernel void k(global long *v) { *v += 2; }", None, "clean", "so there is nothing to reduce"),
        ("kernel void k(global long *v) { *v = v[1]; }", None, "kernel", "so there is nothing to reduce"),
        (WRONG_ON_RUSTICL, "intel-cpu", "driver", "leave out `--target`, or name rusticl"),
    ],
)
def test_without_a_miscompile_of_the_target_it_says_what_compare_does(bench, pair, source, target, verdict, ending):
    report = clinic.triage(recording_of(source), target=target, env=pair, trust=True)
    assert (report.verdict, report.bundle, report.reduction) == (verdict, None, None), clinic.render(report)
    assert report.summary.endswith(ending) and not list(bench.folder.glob("*.bundle"))


def test_a_compiler_that_crashes_on_a_recorded_source_is_triaged_as_for_a_file(bench, pair):
    source = 'kernel void k(global long *v) { constant char *format = "%ld"; if (*v) printf(format, *v); }'
    report = clinic.reduce(recording_of(source), target="rusticl", env=pair, trust=True)
    assert (report.verdict, only(report).rule) == ("driver", "driver-bug") and "printf" in report.reduction.source


def test_what_does_not_fit_the_input_is_refused(bench, pair):
    file = recording_of(WRONG_ON_RUSTICL)
    (bench.folder / "k.cl").write_text(WRONG_ON_RUSTICL)
    (bench.folder / "text.clinic").write_text(WRONG_ON_RUSTICL)
    for path, options, message in (
        (file, {}, "add `--trust`"),
        (file, {"options": "-DA", "trust": True}, "has its own build options"),
        (file, {"kernels": ["other"], "trust": True}, "match no recorded launch"),
        (file, {"target": "nvptx:sm_80", "trust": True}, "cannot run kernels"),
        ("k.cl", {"launches": [1]}, "`k.cl` is none"),
        ("text.clinic", {}, "recording"),
    ):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(clinic.ClinicError, match=message):
            patch.setenv("XDG_STATE_HOME", str(bench.folder / "another user"))
            clinic.triage(path, env=pair, **options)
