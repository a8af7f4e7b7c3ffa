"""The search for a miscompile's workaround and its verification, on Rusticl's wrong `mad_sat` of `long`."""

import contextlib
import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
from launches import array_of, front_end, prepared, runner_of, spec_of

from clinic.builder.deadlines import OutOfTime
from clinic.causes.model import Cause, Disagreement, Side
from clinic.comparer.comparison import Workspace
from clinic.comparer.targets import Targets
from clinic.findings.model import Finding
from clinic.findings.rules import RuleSelection
from clinic.kernel.source.sources import File
from clinic.miscompiles.model import Miscompile
from clinic.miscompiles.workaround.changes import SourceChange
from clinic.miscompiles.workaround.configuration import written_out_macros
from clinic.miscompiles.workaround.judging import Drivers, LaunchJudge
from clinic.miscompiles.workaround.original import case_of
from clinic.miscompiles.workaround.screening import WrongLaunch
from clinic.miscompiles.workaround.search import find_workaround
from clinic.miscompiles.workaround.verifying import Checked, Rejection, Verifier
from clinic.recording.line_marks import MarkedLines
from clinic.recording.model import (
    Omission,
    RecordedDevice,
    RecordedLaunch,
    RecordedProgram,
    RecordedSource,
    Recording,
    SourceOrigin,
)
from clinic.replayer.programs import LaunchPreparer
from clinic.targets.model import Settings
from clinic.triager.reduce.pool import Candidate, WorkerPool
from clinic.triager.workaround.macros import ExpandedSource
from clinic.triager.workaround.probes import probed

FAULTY, REFERENCE = "rusticl", "intel-cpu"
CALL = "mad_sat(v[i], -3L, -7L)"
RIGHT = "(v[i] * -3L - 7L)"
SOURCE = f"kernel void k(global long *v) {{\n    size_t i = get_global_id(0);\n    v[i] = {CALL};\n}}\n"


@pytest.fixture(scope="module")
def pool():
    with contextlib.closing(WorkerPool(runner_of(FAULTY).target)) as shared:
        yield shared


def launch(source, values=(0, 1), kernel="k", options="", **more):
    """`source` is a text or a `RecordedSource`."""
    source = RecordedSource(source.encode(), options) if isinstance(source, str) else source
    spec = spec_of("", len(values), kernel=kernel, v=np.array(values, np.int64), **more)._replace(program=None)
    device = RecordedDevice(FAULTY, runner_of(FAULTY).target.about().properties)
    return RecordedLaunch(0, spec, RecordedProgram((source,)), device, tuple(range(len(spec.storages))), None)


@contextlib.contextmanager
def recorded(*launches, wrong_storage=0, **fields):
    """Yields the first launch as a miscompile, with the workspace."""
    recording = Recording("r", [each._replace(number=at) for at, each in enumerate(launches, 1)], **fields)
    targets = Targets(Settings.here())
    targets.runners += map(runner_of, (FAULTY, REFERENCE))
    with LaunchPreparer(recording, front_end()) as preparer:
        first = preparer.prepare(recording.launches[0])
        sides = tuple(Side(each.name, each.target.about(), each.run(first.spec), each) for each in targets.runners)
        assert len({each.result.contents[wrong_storage][:] for each in sides}) == 2, "the driver's bug has been mended"
        cause = Cause("driver", (Finding("wrong-result", "error", "driver", "it is wrong"),), (FAULTY,))
        yield (
            Miscompile(Disagreement(first, sides, (), front_end(), math.inf), cause),
            Workspace(recording, [0], targets, preparer, front_end(), RuleSelection(), 100),
        )


@contextlib.contextmanager
def verifier_of(pool, *launches, **fields):
    with recorded(*launches, **fields) as (miscompile, workspace):
        drivers = Drivers(miscompile.faulty, miscompile.reference, front_end(), math.inf)
        judge = LaunchJudge(miscompile.launch, drivers)
        yield Verifier(workspace, pool, drivers, WrongLaunch(judge, drivers, judge.on_faulty))


def rejected_at(verifier, text):
    """Returns the number of the launch that speaks against a change, or None."""
    found = verifier.checked(SourceChange(text), is_proved=False)
    return found.judge.launch.recorded.number if isinstance(found, Rejection) else None


def test_each_wrong_launch_of_each_build_is_worked_around(pool):
    source = f"""kernel void k(global long *v) {{
    size_t i = get_global_id(0);
#if SECOND
    v[i] = mad_sat(v[i], -5L, -9L);
#else
    v[i] = {CALL};
#endif
}}
kernel void other(global long *v) {{ v[0] = 1; }}
"""
    launches = launch(source), launch(source, options="-DSECOND"), launch(source, kernel="other")
    with recorded(*launches, omissions=[Omission("k", "thinned", 9), Omission("other", "thinned", 5)]) as found:
        program, workaround, builds = find_workaround(*found, pool, None)
    assert (workaround.verified, workaround.options) == ("ran", "") and "`mad_sat`" in workaround.description
    assert "2 recorded launches of `k` in 2 builds" in workaround.evidence
    assert "lacks 9 more launches of `k`" in workaround.evidence and "`other`" not in workaround.evidence
    assert {each.changed for each in builds} == {program, Candidate(program.text, "-DSECOND")}
    spec = spec_of(program.text, 2, options="-DSECOND", v=np.array([0, 2], np.int64))
    assert list(array_of(spec, runner_of(FAULTY).run(spec), "v", np.int64)) == [-9, -19]


def test_a_change_that_would_harm_a_build_with_other_types_is_kept_out_of_it(pool):
    source = SOURCE.replace("long", "T").replace("-3L", "(T)-3").replace("-7L", "(T)-7")
    with recorded(launch(source, options="-DT=long"), launch(source, [2**31 - 1], options="-DT=int")) as found:
        program, workaround, [build] = find_workaround(*found, pool, None)
    assert workaround.options == "-DT=long -DCLINIC_WORKAROUND" and build.changed == program
    spec = spec_of(program.text, 1, options="-DT=int", v=np.array([2**31 - 1], np.int32))
    assert list(array_of(spec, runner_of(FAULTY).run(spec), "v", np.int32)) == [-(2**31)]


def test_the_search_ends_at_the_deadline(pool, monkeypatch):
    monkeypatch.setattr(pool, "deadline", time.monotonic())
    with recorded(launch(SOURCE)) as found, pytest.raises(OutOfTime):
        find_workaround(*found, pool, None)


def test_a_change_must_be_right_in_every_launch_and_on_both_drivers(pool):
    largest = np.iinfo(np.int64).max
    with verifier_of(pool, launch(SOURCE), launch(SOURCE, [largest])) as verifier:
        assert rejected_at(verifier, SOURCE.replace(CALL, f"v[i] ? {CALL} : -7L")) is None
        assert rejected_at(verifier, SOURCE.replace(CALL, "as_long((ulong)v[i] * -3L - 7L)")) == 2  # it wraps around
        assert rejected_at(verifier, SOURCE.replace(CALL, f"({CALL})")) == 1
        is_reference = "#ifdef cl_intel_subgroups\nv[i]++;\n#endif\n}"
        assert rejected_at(verifier, SOURCE.replace(CALL, f"v[i] ? {CALL} : -7L").replace("}", is_reference)) == 1


def test_a_list_behind_an_atomic_counter_may_have_another_order_but_no_other_entries(pool):
    source = f"""kernel void k(global long *v, global int *count, global long *list) {{
    size_t i = get_global_id(0), at = atomic_inc(count);
    list[2 * at] = {CALL};
    list[2 * at + 1] = i;
}}"""
    backwards = source.replace("get_global_id(0)", "3 - get_global_id(0)").replace(CALL, RIGHT)
    listing = launch(source, (0, 1, 2, 3), count=np.zeros(1, "i4"), list=np.zeros(8, "i8"))
    with verifier_of(pool, listing, wrong_storage=2) as verifier:
        checked = verifier.checked(SourceChange(backwards), is_proved=False)
        assert (checked.outcomes, checked.reordered, checked.gaps) == ({"equal": 1}, {"list"}, {})
        assert rejected_at(verifier, backwards.replace("] = i;", "] = 3 - i;")) == 1  # the same scalars


def test_changed_code_that_no_launch_reaches_is_a_gap(pool):
    source = SOURCE.replace("}", "if (i > 9) v[i] = 5;\n}")
    with verifier_of(pool, launch(source)) as verifier:
        checked = verifier.checked(SourceChange(source.replace(CALL, RIGHT)), is_proved=False)

        def gap(code):
            spans = [(source.index(code), source.index(code) + len(code))]
            return verifier.unreached(
                [pool.on_tree(probed, Candidate(source, ""), spans, "get_global_id(0) == 1")], checked
            )

        assert not gap(CALL) and "reach all the changed code in `k`" in gap("5")


def test_a_changed_header_is_verified_in_each_source_that_includes_it(pool):
    headers = (("/project/h.h", b"long f(long x) { return mad_sat(x, -3L, -7L); }\n"),)
    first, second = (
        RecordedSource(
            f'#include "h.h"\nkernel void {name}(global long *v) {{ {body} }}'.encode(), "-I.", "/project", (), headers
        )
        for name, body in (("k", "v[0] = f(v[0]);"), ("other", "v[0] = f(v[0] + 9);"))
    )
    with verifier_of(pool, launch(first, [0]), launch(second, [0], kernel="other")) as verifier:
        text = verifier.patcher.inlined_text(first)
        assert rejected_at(verifier, text.replace("mad_sat(x, -3L, -7L)", "-7L")) == 2
        assert rejected_at(verifier, text.replace("mad_sat(x, -3L, -7L)", "x * -3L - 7L")) is None


def test_allowed_rounding_passes_but_an_error_as_small_as_a_tolerance_does_not(pool):
    source = SOURCE.replace("*v", "*v, global float *f").replace("}", "f[i] = exp(f[i]) + sin(f[i]);\n}")
    inputs = np.linspace(0.1, 3, 64, dtype=np.float32)
    with verifier_of(pool, launch(source, [0] * 64, f=inputs)) as verifier:
        right = source.replace(CALL, RIGHT)
        checked = verifier.checked(SourceChange(right), is_proved=False)
        assert isinstance(checked, Checked) and checked.outcomes == {"allowed": 1}
        on_faulty = "#ifndef cl_intel_subgroups\nf[i] *= 1.000005f;\n#endif\n}"
        assert rejected_at(verifier, right.replace("}", on_faulty)) == 1


def test_a_kernel_that_the_change_does_not_reach_is_reported_if_it_is_still_wrong(pool):
    second = SOURCE.replace("void k", "void second")
    with verifier_of(pool, launch(SOURCE + second), launch(SOURCE + second, kernel="second")) as verifier:
        checked = verifier.checked(SourceChange(SOURCE.replace(CALL, RIGHT) + second), is_proved=False)
    assert list(checked.kernels) == ["k"]
    assert [each.judge.launch.recorded.number for each in checked.left_wrong] == [2]


def test_the_users_files_are_patched_only_while_they_are_unchanged(bench):
    text, header = b'#include "h.h"\nkernel void k(global long *v) { v[0] = N; }\n', b"#define N 1\n"
    main, included = bench.folder / "main.cl", bench.folder / "h.h"
    main.write_bytes(text)
    included.write_bytes(header)
    origins = (SourceOrigin(0, 14, str(main), 1, 1), SourceOrigin(15, len(text) - 1, str(main), 2, 1))
    source = RecordedSource(text, "-I.", str(bench.folder), (), ((str(included), header),), origins)
    marks = {(str(main), line): MarkedLines(File("", text)).mark(line) for line in (1, 2)}
    recording = Recording("r", [launch(source)], line_marks=marks)

    def patched():
        with LaunchPreparer(recording, front_end()) as preparer:
            found = SimpleNamespace(launch=preparer.prepare(recording.launches[0]))
            case = case_of(found, SimpleNamespace(recording=recording))
        assert case.options == "-I." and "#define N 1" in case.program.text
        patch = case.patch(case.program.text.replace("N 1", "N 2").replace("v[0]", "*v")).decode()
        return sorted(line.split()[1] for line in patch.splitlines() if line.startswith("+++"))

    assert patched() == ["h.h", "main.cl"]
    included.write_bytes(b"#define N 3\n")
    assert patched() == ["original.cl"]


MACROS = """#if WIDE
#define LOAD(p) (p)[1]
#else
#define LOAD(p) (p)[0]
#endif
#define TWICE(x) ((x) + (x))
kernel void k(global T *v) {
    v[2] = LOAD(v) + TWICE(v[3]);
}
"""


@pytest.mark.parametrize(
    ("old", "new", "written_out"),
    [
        ("LOAD(v)", "(v)[0]", ["LOAD"]),
        ("v[2] =", "short kept; v[2] = kept =", ["T"]),
        ("v[2] =", "T kept; v[2] = kept =", []),
        ("TWICE(v[3])", "((v[3]) + (v[3]))", []),
    ],
)
def test_a_change_that_is_right_only_for_these_options_is_noticed(old, new, written_out):
    assert written_out_macros(Candidate(MACROS, "-D T=short"), MACROS.replace(old, new)) == written_out


def test_a_copy_of_a_macros_expansion_becomes_a_use_again():
    expanded = ExpandedSource(runner_of(FAULTY).target.unit(MACROS.encode(), "-D T=short"))
    copied = MACROS.replace("TWICE(v[3]);", "TWICE(v[3]); v[4] = (v)[0];")
    assert expanded.with_uses_restored(copied) == copied.replace("(v)[0]", "LOAD(v)")


def test_a_fault_that_once_gave_a_nan_is_still_seen_in_wrong_numbers():
    source = "kernel void k(global float *f, long n) { *f = mad_sat(n, -3L, -7L); }"
    spec = spec_of(source, 1, f=np.zeros(1, "f4"), n=np.int64(0))
    drivers = Drivers(runner_of(FAULTY), runner_of(REFERENCE), front_end(), math.inf)
    judge = LaunchJudge(prepared(spec, FAULTY), drivers)
    with_nan = judge.on_faulty._replace(contents=(np.float32("nan").tobytes(),))
    assert WrongLaunch(judge, drivers, with_nan).runs
