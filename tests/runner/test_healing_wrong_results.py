"""`--heal` with a workaround that triage has verified on a recording, for Rusticl's wrong `mad_sat` of `long`."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from support import Bench, detail, environment_for, only, rules, text_at, with_drivers

from clinic.miscompiles.finding import comparison_of, first_miscompile
from clinic.miscompiles.workaround.remembering import remember_workaround
from clinic.miscompiles.workaround.search import find_workaround
from clinic.recording.reader import open_recording
from clinic.targets.model import Settings
from clinic.triager.reduce.pool import WorkerPool

HEADER = "#define FEE -7L\n"
SOURCE = """#include "fee.h"
kernel void total(global long *v) {
    v[1] = mad_sat(v[1], -3L, FEE);
    v[0] = mad_sat(v[0], -3L, FEE);
}
"""
PROGRAM = """
    static char text[9999]; fread(text, 1, 9998, fopen("total.cl", "r"));
    cl_kernel k = kernel_with(text, getenv("OPTIONS"));
    long v[] = {0, atol(argv[1])};
    cl_mem values = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof v, v, &err);
    clSetKernelArg(k, 0, sizeof values, &values);
    clEnqueueTask(queue, k, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, values, 1, 0, sizeof v, v, 0, NULL, NULL);
    printf("got %ld %ld\\n", v[0], v[1]);
    clReleaseMemObject(values); clReleaseKernel(k);
"""
RIGHT = "got -7 -7\n"


def write_sources():
    Path("fee.h").write_text(HEADER)
    Path("total.cl").write_text(SOURCE)


@pytest.fixture(scope="module")
def triaged(tmp_path_factory):
    """Gives the program, and the name and the text of the file with its workaround. Only `v[0]` is wrong."""
    folder = tmp_path_factory.mktemp("triaged")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_STATE_HOME", str(folder))
        write_sources()
        bench = Bench(folder, environment_for("rusticl") | {"OPTIONS": "-I."})
        program = bench.program(PROGRAM)
        bench.run(program, "1", record="run.clinic")
        settings = Settings.here(environment=with_drivers(folder, "rusticl", "intel-cpu"))
        with comparison_of(open_recording("run.clinic"), settings, 200, target="rusticl") as comparison:
            miscompile = first_miscompile(comparison, is_target_named=True)
            with closing(WorkerPool(miscompile.faulty.target)) as pool:
                found = find_workaround(miscompile, comparison.workspace, pool, None)
            [path] = remember_workaround(found, miscompile, comparison.workspace)
        assert not path.stat().st_mode & 0o077
        return program, path.name, path.read_text(), found.workaround.source


@pytest.fixture
def entry(triaged, bench, monkeypatch):
    """Puts the sources and the workaround into another folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder))
    write_sources()
    path = bench.folder / "clinic/workarounds" / triaged[1]
    path.parent.mkdir(0o700, parents=True)
    path.write_text(triaged[2])
    path.chmod(0o600)
    return path


@pytest.fixture
def healed(triaged, bench, entry):
    def run(options="-I.", **more):
        on = Bench(bench.folder, environment_for("rusticl") | {"OPTIONS": options})
        return on.run(triaged[0], "0", heal=True, **more), on.output

    return run


def not_applied(report):
    assert rules(report) == []
    return [each.message for each in report.findings if each.rule == "not-healed"]


def test_it_is_applied_at_each_call_until_it_is_dropped(healed, bench, entry):
    report, output = healed(sanitize=True, record="healed.clinic")
    warning = only(report)
    assert output == RIGHT and (warning.rule, report.verdict) == ("healed", "driver")
    assert "gives wrong results for `total`" in warning.message and "+++ total.cl" in detail(warning, "patch")
    assert "mad_sat" in text_at(warning.location)
    assert b"own_mad_sat" in open_recording("healed.clinic").launches[0].program.sources[0].text
    [command] = re.findall(r"run\.clinic`.*`(rm .*)`", detail(warning, "from"))
    assert bench.shell("sh", "-c", command).returncode == 0 and not entry.exists()


def test_a_changed_header_gets_a_note_but_a_patched_source_none(healed, triaged):
    Path("fee.h").write_text(HEADER.replace("7", "8"))
    report, output = healed()
    [message] = not_applied(report)
    assert "the source or a header has changed" in message and "-7" not in output
    Path("total.cl").write_text(triaged[3])
    report, output = healed()
    assert (not_applied(report), output) == ([], RIGHT)


def test_other_options_another_driver_version_and_unusable_files_get_notes(healed, entry):
    fields = json.loads(entry.read_text())
    entry.write_text(json.dumps(fields | {"driver_version": "1.0"}))
    for name, text in (("cut", "{"), ("newer", json.dumps(fields | {"format": 2})), ("shared", json.dumps(fields))):
        entry.with_name(f"{name}.json").write_text(text)
        entry.with_name(f"{name}.json").chmod(0o666 if name == "shared" else 0o600)
    report, output = healed("-I. -DX")
    messages = "\n".join(not_applied(report))
    for reason in ("is damaged", "has format 2", "another user", "other build options", "driver version 1.0"):
        assert reason in messages
    assert output != RIGHT
