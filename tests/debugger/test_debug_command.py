"""`clinic debug`, and the command that findings end with."""

import json
import shlex

import numpy as np
import pytest
from debugged_launches import DRIVER, debugger_of, recording_of
from launches import spec_of
from support import CLINIC, ROOT, environment_for, only, with_drivers

import clinic
from clinic.debugger.choosing import checked_item, chosen_launch, parsed_item
from clinic.recording.reader import open_recording

SUM = """
    kernel void k(global int *out, int n) {
        int total = 0, unused = 7;
        for (int i = 0; i < n; i++)
            total += i;
        out[get_global_id(0) + 4 * get_global_id(1)] = total;
    }
"""


def sum_of(rounds):
    return spec_of(SUM, (4, 2), out=np.zeros(8, "i4"), n=np.int32(rounds))


def values_of(report):
    return [text for line in report.debugged.lines for text in line.values or [line.source]]


def test_loops_are_folded_in_the_text_and_whole_in_json(tmp_path):
    report = debugger_of(tmp_path, sum_of(20))(element="out[6]", rounds=["4:9"])
    assert [each for each in values_of(report) if each.startswith("round")] == [
        *["round 1", "round 2", "rounds 3 to 8; `--round 4:3` shows one"],
        *["round 9", "rounds 10 to 19; `--round 4:10` shows one", "round 20"],
    ]
    assert (report.debugged.item, report.exit_status) == ((2, 1), 0)
    steps = json.loads(clinic.render(report, "json"))["steps"]
    assert [each["value"] for each in steps if each["name"] == "total"] == [0, *np.cumsum(range(20))]
    assert (steps[-1]["name"], steps[-1]["line"], steps[-1]["function"]) == ("out[6]", 6, "k")
    assert "unused" not in [each["name"] for each in steps]
    for format in ("text", "html", "sarif", "github"):
        assert "out[6] = 190" in clinic.render(report, format)


def test_a_long_loop_shows_its_first_and_its_last_window(tmp_path):
    report = debugger_of(tmp_path, sum_of(60_000))()
    count = report.debugged.windows
    assert report.debugged.shown_windows == [1, count]
    assert f"windows 2 to {count - 1} of {count}; `--window 2` shows one" in values_of(report)
    assert (report.steps[-1].name, report.steps[-1].value) == ("out[0]", sum(range(60_000)))


def test_two_targets_are_shown_up_to_where_they_part(tmp_path):
    source = """
        kernel void k(global int *out) {
            int same = get_global_id(0) + 1;
        #ifdef cl_khr_fp64
            int size = 8;
        #else
            int size = 4;
        #endif
            out[0] = same * size;
        }
    """
    path = recording_of(tmp_path, spec_of(source, 1, out=np.zeros(1, "i4")))
    targets = ["intel-cpu", "rusticl"]
    report = clinic.debug(path, targets=targets, env=with_drivers(tmp_path, *targets))
    shown = [line.values for line in report.debugged.lines[1:]]
    assert shown == [["same = 1", "same = 1"], ["size = 8", ""], ["", "size = 4"]]
    assert (report.steps[-1].value, report.debugged.second_steps[-1].value, report.debugged.parting.line) == (8, 4, 5)


def test_a_bad_launch_or_item_is_explained(tmp_path):
    recording = open_recording(recording_of(tmp_path, sum_of(1), sum_of(2)))
    launch = chosen_launch(recording, 2)
    assert [checked_item(launch, parsed_item(each)) for each in (3, "3,1", (3, 1, 0))] == [(3, 0), (3, 1), (3, 1)]
    for mistake, message in (
        (lambda: chosen_launch(recording, None), "name a launch with `--launch`: the recording has 2 launches"),
        (lambda: chosen_launch(recording, 3), "launch 3 was not recorded"),
        (lambda: checked_item(launch, (4, 0)), "no work-item 4,0: its global ids go from 0,0 to 3,1"),
        (lambda: checked_item(launch, (0, 0, 1)), "no work-item 0,0,1"),
        (lambda: parsed_item("-1"), "is no global id"),
        (lambda: clinic.debug(recording.path, rounds=["0"]), "names no round"),
    ):
        with pytest.raises(clinic.ClinicError, match=message):
            mistake()


def test_a_foreign_recording_needs_trust(tmp_path, monkeypatch):
    path = recording_of(tmp_path, sum_of(1))
    monkeypatch.setattr("clinic.recording.trust.own_keys", list)
    with pytest.raises(clinic.ClinicError, match="add `--trust`"):
        clinic.debug(path)


def test_a_finding_of_the_sanitizer_ends_with_a_command_that_shows_the_fault(bench):
    """The kernel is in a string of the host program."""
    bench.environment = environment_for(DRIVER)
    source = (ROOT / "examples/smooth.c").read_bytes()
    program = bench.compile(source, f"-I{ROOT / 'examples'}", name="smooth.c")
    report = bench.run(program, sanitize=True, record="s.clinic")
    command = json.loads(clinic.render(report, "json"))["findings"][-1]["debug"]
    assert f"= debug: {command}\n\n" in clinic.render(report)
    done = bench.shell(*CLINIC, *shlex.split(command)[1:], "--format", "json")
    (faulty,) = (each for each in json.loads(done.stdout)["steps"] if each["undefined"])
    location = only(report).location
    assert (faulty["file"], faulty["line"]) == (location.file, location.line)
    assert "is outside `in`" in faulty["undefined"][0]
    only(report).debug.recording = None
    assert "= debug: add `--record FILE`, and then run `clinic debug FILE" in clinic.render(report)
