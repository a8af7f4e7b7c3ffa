"""The folder of a miscompile: what may be overwritten, what is read back, and what the files for a vendor hold."""

import getpass
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from launches import side_of, spec_of
from made_miscompiles import miscompile_of, reduced_of, required
from support import environment_for

import clinic
from clinic.findings.model import Workaround
from clinic.kernel.model import Span
from clinic.kernel.source.inline_includes import InlinedSource
from clinic.kernel.source.sources import File
from clinic.miscompiles.bundle.folder import begin, earlier, is_miscompile, keep
from clinic.miscompiles.bundle.results import write_results
from clinic.miscompiles.bundle.rule_choice import rules_for
from clinic.miscompiles.bundle.spec_rules import function_rule
from clinic.recording.reader import open_recording
from clinic.reference import approximations, composite_functions, exact_functions, integers, relations
from clinic.triager.bundle.bundle import bundle_for
from clinic.triager.case import Case
from clinic.triager.reduce.pool import Candidate
from clinic.valuelog.evidence import Step, Violation
from clinic.valuelog.launching import Excerpt

SOURCE = """// secret comment
kernel void k(global int *out, global int *secret_input) {
    out[1] = secret_input[0] * KEY;
    out[0] = mad_sat(out[2], 3, 4);
}
kernel void secret_kernel(global int *out, global int *secret_input) {}
"""
OPTIONS = "-DKEY=987654 -I /srv/secret -cl-mad-enable"
SMALL = "kernel void k(global int *out) { out[0] = mad_sat(out[2], 3, 4); }"
SENT = ("report.md", "reproduce.c", "case.json")
SECRET = re.compile("secret|987654|mad-enable")


def violation_of(rule, operation="", type_="int", operands=(), statement="it is wrong"):
    return Violation(
        rule, Step((0,), Excerpt(Span(None, 0, 1), ""), operation, operands, "0", type_, "0"), "", statement
    )


def original(kernel="k", value=987654):
    arguments = {"out": np.zeros(3, "i4"), "secret_input": np.array([value], "i4")}
    violation = violation_of("operation", "mad_sat", statement="`mad_sat(987654, 3, 4)` gives 0")
    return miscompile_of(spec_of(SOURCE, 1, kernel=kernel, options=OPTIONS, **arguments), violation=violation)


def small(source=SMALL, **cause):
    spec = spec_of(source, 1, 1, out=np.array([0, 0, 5], "i4"))
    return reduced_of(spec, required(spec, "out", "int", 19, given=-1), **cause)


@pytest.fixture
def case(bench):
    Path("k.cl").write_text(SOURCE)
    return Case("k", InlinedSource(File(str(bench.folder / "k.cl"), SOURCE.encode())), OPTIONS)


def finished(case, reduced, *, may_be_sent=True):
    miscompile, healed = original(), Candidate(SOURCE.replace("mad_sat(", "own_mad_sat("), OPTIONS)
    patch = case.patch(healed.text).decode()
    workaround = Workaround("define `mad_sat`", OPTIONS, "ran", "it reaches `secret_kernel`", healed.text, patch)
    bundle = begin(None, case, miscompile)
    write_results(bundle, case, miscompile, reduced, workaround, healed, may_be_sent)
    return bundle.folder


def test_a_folder_that_holds_another_case_is_not_overwritten(case):
    miscompile = original()
    compiler = miscompile.disagreement.sides[0].about.compiler
    folder = begin(None, case, miscompile).folder
    assert is_miscompile(folder)
    assert begin(None, case, miscompile).folder == begin(folder, case, original()).folder == folder
    later = miscompile.launch._replace(recorded=miscompile.launch.recorded._replace(number=2))
    later = miscompile._replace(disagreement=miscompile.disagreement._replace(launch=later))
    for other in (original("secret_kernel"), original(value=1), later):
        with pytest.raises(clinic.ClinicError, match="holds something else"):
            begin(folder, case, other)
    crash = bundle_for(None, case.name, case.program, compiler)
    crash.begin(case.program, compiler, target="pocl", local_size=[])
    assert (crash.folder != folder, is_miscompile(crash.folder), is_miscompile("nowhere")) == (True, False, False)
    with pytest.raises(clinic.ClinicError, match="holds something else"):
        begin(crash.folder, case, miscompile)


def test_a_kept_launch_is_read_back_only_if_it_is_trusted(case, bench, monkeypatch):
    miscompile, spec = original(), small().spec
    bundle = begin(None, case, miscompile)
    assert earlier(bundle, True) is None
    keep(bundle, spec, miscompile)
    assert earlier(bundle, False) == spec._replace(program=spec.program._replace(directory=""))
    recording = bundle.folder / "reduced.clinic"
    assert open_recording(recording).launches[0].program.sources[0].directory == "/"
    assert not [each for each in bundle.folder.iterdir() if each.stat().st_mode & 0o077]
    with monkeypatch.context() as as_another_user:
        as_another_user.setenv("XDG_STATE_HOME", str(bench.folder / "theirs"))
        assert (earlier(bundle, False), bool(earlier(bundle, True))) == (None, True)
    recording.write_bytes(b"damaged")
    assert earlier(bundle, True) is None
    keep(bundle, spec_of(SMALL, 1, out=np.zeros(1 << 20, "i4")), miscompile)
    assert not recording.exists()


def test_a_link_in_place_of_the_recording_is_not_followed(case):
    miscompile, spec = original(), small().spec
    keep(bundle := begin(None, case, miscompile), spec, miscompile)
    recording = bundle.folder / "reduced.clinic"
    before = Path(shutil.move(recording, "mine.clinic")).read_bytes()
    recording.symlink_to(Path("mine.clinic").absolute())
    assert earlier(bundle, True) is None
    keep(bundle, spec._replace(global_size=(2,)), miscompile)
    assert (Path("mine.clinic").read_bytes(), earlier(bundle, False).global_size) == (before, (2,))


def test_the_reduced_launch_can_be_replayed(case):
    reduced = small()
    sides = side_of(reduced.spec, "pocl"), reduced.miscompile.disagreement.sides[1]
    disagreement = reduced.miscompile.disagreement._replace(sides=sides)
    folder = finished(case, reduced._replace(miscompile=reduced.miscompile._replace(disagreement=disagreement)))
    report = clinic.replay(folder / "reduced.clinic", targets=["rusticl"], env=environment_for("rusticl"))
    assert (report.findings, "1 launch" in report.summary) == ([], True), clinic.render(report)


def test_the_report_is_about_the_reduced_launch_alone(case):
    violation = violation_of("operation", "mad_sat", statement="`mad_sat(5, 3, 4)` gives -1")
    folder = finished(case, small(violation=violation, checked_on=("secret-host/pocl",), is_interpreted=True))
    assert not [name for name in SENT if SECRET.search((folder / name).read_text())]
    report = (folder / "report.md").read_text()
    assert report.startswith("# `pocl` gives a wrong result for `mad_sat` (`int`)\n")
    expected = [SMALL, "| `out[0]` | exactly 19 | **-1** |", "`{0, 0, 5}`", "`mad_sat(5, 3, 4)` gives -1", "all 4 runs"]
    expected += ["#integer-functions", "launch on `pocl`", "+ out[0] = own_mad_sat(out[2], 3, 4);"]
    assert not [each for each in expected if each not in report]
    described = json.loads((folder / "case.json").read_text())
    assert [described[each] for each in ("kind", "kernel", "launch", "verdict")] == ["miscompile", "k", 1, "driver"]


def test_an_operator_beside_a_barrier_is_not_named_as_the_fault(case):
    source = "constant sampler_t s = 35; kernel void k(global int *out) { barrier(1); out[0] = out[1] + 1; }"
    report = (finished(case, small(source, violation=violation_of("operation", "+"))) / "report.md").read_text()
    assert report.startswith("# `pocl` gives a wrong result in a kernel with a barrier\n")
    assert "#synchronization-functions" in report
    assert "`s` is `CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR`" in report


def test_the_step_of_the_original_launch_is_never_quoted(case):
    miscompile, reduced = original(), small()
    reduced = reduced._replace(miscompile=reduced.miscompile._replace(cause=miscompile.cause))
    write_results(bundle := begin(None, case, miscompile), case, miscompile, reduced, None, None, True)
    assert not SECRET.search((bundle.folder / "report.md").read_text())


def test_a_run_that_is_stopped_early_keeps_the_report_of_an_earlier_one(case):
    folder = finished(case, small())
    before = [(folder / name).read_text() for name in ("report.md", "reproduce.c")]
    write_results(begin(folder, case, original()), case, original(), None, None, None, False)
    assert [(folder / name).read_text() for name in ("report.md", "reproduce.c")] == before


def test_unfinished_work_quotes_nothing(case):
    folder = finished(case, small(), may_be_sent=False)
    assert not (folder / "reproduce.c").exists()
    assert not [name for name in ("report.md", "case.json") if re.search("mad_sat|out\\[", (folder / name).read_text())]
    write_results(begin(folder, case, original()), case, original(), None, None, None, False)
    assert len(list(folder.glob("workaround.*"))) == 2  # they still hold, since the case is the same
    assert "orkaround" not in (folder / "report.md").read_text()


@pytest.mark.parametrize(("user", "is_kept"), [("jdoe", False), ("max", True)])
def test_the_user_is_not_named_unless_that_is_a_word_of_the_language(case, monkeypatch, user, is_kept):
    monkeypatch.setattr(getpass, "getuser", lambda: user)
    folder = finished(case, small("kernel void k(global int *out) { int jdoe = 1; out[0] = max(jdoe, 2); }"))
    assert [user in (folder / name).read_text() for name in ("report.md", "reproduce.c")] == [is_kept] * 2


def test_a_kernels_text_stays_text(case):
    folder = finished(case, small(f"{SMALL} /* ```\n# heading \x1b[2J */"))
    report = (folder / "report.md").read_text()
    assert f"````c\n{SMALL} /* ```\n# heading \\x1b[2J */\n````" in report


@pytest.mark.parametrize(
    ("source", "violation", "anchors"),
    [
        ("min(a, b)", violation_of("operation", "min", "uint4"), ["integer-functions"]),
        ("min(a, b)", violation_of("operation", "min", "float4"), ["common-functions"]),
        ("sin(x)", violation_of("operation", "sin", "float", ("-0.5",)), ["relative-error-as-ulps"]),
        ("sin(x)", violation_of("operation", "sin", "float", ("-0",)), ["relative-error", "edge-case-behavior"]),
        ("x * y", violation_of("operation", "*", "float", ("NaN", "0")), ["inf-nan", "relative-error"]),
        ("x * y", violation_of("operation", "*", "long"), ["operators-arithmetic"]),
        ("x >> y", violation_of("operation", ">>"), ["operators-shift"]),
        ("image1d_array_t", violation_of("operation", "read_imagef"), ["addressing", "selecting-an-image"]),
        ("barrier(1);", violation_of("variable", "load"), ["c-programming-language", "synchronization"]),
        ("barrier(1);", violation_of("memory", "load"), ["memory-ordering", "synchronization"]),
        ("x = convert_uchar4_sat_rte(y);", violation_of("operation", "unheard_of"), ["explicit-conversions"]),
        ("int step = get_global_id(0); barrier(1); t = rotate(t, 1);", None, ["integer-functions", "synchronization"]),
        ("out[0] = in[0] + 1;", None, ["operators-arithmetic", "memory-ordering"]),
    ],
)
def test_the_choice_of_rules(source, violation, anchors):
    links = [each.link for each in rules_for(source, violation)]
    assert len(links) == len(anchors)
    assert all(anchor in link.replace("_", "-") for anchor, link in zip(anchors, links, strict=True)), links


def test_each_function_that_can_be_proved_wrong_has_a_rule():
    modules = approximations, composite_functions, exact_functions, integers, relations
    names = {name for each in modules for name in each.DEFINITIONS if re.fullmatch(r"(?!native_)[a-z]\w+", name)}
    assert len(names) > 60
    assert not sorted(name for name in names if not function_rule(name))
