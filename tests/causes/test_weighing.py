"""The verdict where the evidence of several steps must be weighed."""

import time

import numpy as np
import pytest
from altered_drivers import AlteredRunner, between, recorded_second, replacing
from launches import front_end, runner_of, spec_of

from clinic.causes.explain import find_cause
from clinic.comparer.investigation import Investigation
from clinic.comparer.mismatches import Mismatch
from clinic.reference.conditions import Conditions
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.targets.added_options import added_options

ROUGH_EXP = "#define native_exp(x) (native_exp(x) * 1.001f)"


def cause_of(disagreement):
    return find_cause(disagreement, LaunchSanitizer(front_end()))


def launch_of(body, head=""):
    source = f"{head}\nkernel void k(global float *out, global int *count) {{\nint i = get_global_id(0);\n{body}\n}}"
    return spec_of(source, 32, 8, out=np.zeros(32, np.float32), count=np.zeros(1, np.int32))


def test_a_wrong_element_is_found_behind_larger_allowed_differences():
    spec = launch_of("out[i] = i == 5 ? 4000 : 9000 * native_exp(i / 16.0f);")
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner(ROUGH_EXP, replacing(b"4000", b"4001"))))
    assert (cause.verdict, cause.faulty_targets) == ("driver", ("two",))
    assert "work-item 5" in cause.findings[0].message


@pytest.mark.parametrize(("tiny", "verdict"), [(b"3e-20f", "driver"), (b"2e-20f", "allowed")])
def test_a_tiny_wrong_value_is_found_among_larger_ones_that_differ_by_rounding(tiny, verdict):
    spec = launch_of("out[i] = i == 13 ? 2e-20f : exp(i / 16.0f);")
    rounded_up = "#define exp(x) nextafter(exp(x), INFINITY)"
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner(rounded_up, replacing(b"2e-20f", tiny))))
    assert cause.verdict == verdict


def test_a_small_error_of_a_small_value_is_found_where_the_bounds_are_too_wide():
    """The division's error, which `exp` enlarges, would allow the value; but the log has the exact argument."""
    spec = launch_of("out[i] = exp(i == 13 ? -1040.0f / i : i / 16.0f);")
    rough = "#define exp(x) nextafter(exp(x) * ((x) < 0 ? 1.000005f : 1), INFINITY)"
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner(rough)))
    assert cause.faulty_targets == ("two",) and "in work-item 13, `exp(-80)`" in cause.findings[0].message


def test_of_many_work_items_that_add_to_a_sum_the_wrong_one_is_named():
    spec = launch_of("atomic_add(count, hadd(i, 3));")
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner("#define hadd(a, b) (hadd(a, b) + ((a) == 17))")))
    assert "in work-item 17, `hadd(17, 3)` gives 11" in cause.findings[0].message


def test_a_sum_over_a_large_launch_is_judged_in_a_part_of_it():
    source = "kernel void k(global int *sum) { atomic_add(sum, hadd((int)get_global_id(0), 1) & 1); }"
    spec = spec_of(source, 1 << 18, 64, sum=np.zeros(1, np.int32))
    wrong = AlteredRunner("#define hadd(a, b) (hadd(a, b) + ((a) == 200003))", driver="rusticl")
    cause = cause_of(between(spec, AlteredRunner(driver="rusticl"), wrong))
    assert cause.faulty_targets == ("two",) and "`hadd(200003, 1)` gives 100003" in cause.findings[0].message
    assert "only 256 work-items, starting with work-item 199936" in cause.findings[0].details[-1].text


def test_a_wrong_entry_of_a_list_is_judged_where_one_work_item_is_left_to_append():
    source = """kernel void k(global int *list) {
        int i = get_global_id(0);
        if (i % 40 == 0) list[1 + atomic_inc(list)] = hadd(i, 1);
    }"""
    spec = spec_of(source, 1024, list=np.zeros(32, np.int32))
    wrong = AlteredRunner(change=replacing(b"(list)] = hadd(i, 1);", b"(list)] = hadd(i, 1) + (i == 600);"))
    cause = cause_of(between(spec, AlteredRunner(), wrong))
    assert cause.faulty_targets == ("two",) and "only work-item 600\n" in cause.findings[0].details[-1].text


@pytest.mark.parametrize(("term", "verdict"), [("i", "driver"), ("(int)sqrt(i + 0.5f)", "unknown")])
def test_a_wrong_step_that_gives_a_third_value_counts_only_among_integers(term, verdict, monkeypatch):
    """The interpreter gets no time, and one of the two faults goes when the kernel logs its values."""
    monkeypatch.setattr("clinic.causes.requirements.SECONDS", 0)
    source = f"kernel void k(global int *out) {{ int i = get_global_id(0); out[i] = hadd(i, 3) + 4000 + {term}; }}"
    wrong = AlteredRunner("#define hadd(a, b) (hadd(a, b) + 1)", replacing(b"3) + 4000 +", b"3) + 4005 +"))
    cause = cause_of(between(spec_of(source, 2, 2, out=np.zeros(2, np.int32)), AlteredRunner(), wrong))
    assert (cause.verdict, cause.faulty_targets) == (verdict, ("two",) if verdict == "driver" else ())


def test_a_wrong_value_is_found_in_a_list_whose_order_is_open():
    """Rusticl 22.3 does not copy a struct that is passed by value."""
    head = "typedef struct { float x, y; } P;\nfloat grown(P p) { p.x += 1; return p.x * p.y; }"
    spec = launch_of("P p = {i, 3}; float more = grown(p); out[atomic_inc(count)] = more + p.x;", head)
    cause = cause_of(between(spec, AlteredRunner(), runner_of("rusticl")))
    assert (cause.verdict, cause.faulty_targets) == ("driver", ("two",))


def test_a_wrong_value_is_found_behind_a_function_without_bounds():
    """The change needs the plain kernel's text, so it goes when the kernel logs its values, as many miscompiles do."""
    spec = launch_of("float x = native_exp(i / 16.0f); out[i] = x + x + 2;")
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner(change=replacing(b"x + x + 2;", b"x + 2;"))))
    assert (cause.verdict, cause.faulty_targets) == ("driver", ("two",))
    assert cause.findings[0].details[-1].title == "changed launch"


@pytest.mark.parametrize(
    ("pragma", "variable", "is_blamed"),
    [
        ("// #pragma clang fp reassociate(on)", "OTHER_FLAGS", True),
        ("#pragma clang fp reassociate(on)", "OTHER_FLAGS", False),
        ("", "POCL_EXTRA_BUILD_FLAGS", False),
    ],
)
def test_math_that_a_pragma_or_a_variable_relaxes_is_not_held_against_a_driver(pragma, variable, is_blamed):
    spec = launch_of("out[i] = i * 0x1p-10f + 1e4f - 1e4f;", pragma)
    reordering = AlteredRunner(change=replacing(b"+ 1e4f - 1e4f", b"+ 1e-6f"))
    added = added_options("pocl", {variable: "-cl-fast-relaxed-math"})
    cause = cause_of(recorded_second(between(spec, AlteredRunner(), reordering, **added)))
    assert (cause.verdict == "driver") == is_blamed


@pytest.mark.parametrize("drivers", [("oclgrind", "rusticl"), ("rusticl", "oclgrind")])
def test_a_recorded_device_is_judged_by_its_own_type_for_literals(drivers):
    """Rusticl 22.3 has no `double`."""
    spec = launch_of("out[i] = i + 1000.1 - 1000.0;")
    cause = cause_of(recorded_second(between(spec, *map(runner_of, drivers))))
    assert "`double`" in cause.findings[0].message and cause.verdict == "allowed"


def test_a_product_may_be_fused_after_it_is_narrowed():
    spec = launch_of("float x = 1 + i * 0x1p-23f, p = x * 1.5; out[i] = p - 1.5f;")
    fusing = AlteredRunner(change=replacing(b"p - 1.5f", b"fma(x, 1.5f, -1.5f)"))
    assert cause_of(recorded_second(between(spec, AlteredRunner(), fusing))).verdict in ("allowed", "unknown")


@pytest.mark.parametrize(("literal", "faulty"), [("1e-3f", ("two", "rusticl")), ("1e-41f", ("two",))])
def test_a_third_target_with_the_same_result_is_judged_by_its_own_rules(literal, faulty):
    """Rusticl 22.3 may flush denormals, and Oclgrind may not."""
    flushing = AlteredRunner(change=replacing(literal.encode(), b"0.0f"))
    found, investigation = between(launch_of(f"out[i] = i * {literal};"), AlteredRunner(), flushing), Investigation()
    investigation.add(Mismatch(found.launch, found.sides, found.differences, ((), ("rusticl",))))
    others, deadline = [runner_of("rusticl")], time.monotonic() + 200
    (case,) = investigation.examine(front_end(), LaunchSanitizer(front_end()), others, deadline)
    assert case.cause.faulty_targets == faulty


@pytest.mark.quick
def test_the_options_of_clang_count_like_those_of_the_spec():
    assert Conditions.of({}, "-fno-honor-nans").is_relaxed
    assert Conditions.of({}, "-fno-signed-zeros").ignores_zero_sign
    assert Conditions.of({}, "-fdenormal-fp-math=preserve-sign") == Conditions.of({}, "-cl-denorms-are-zero")
    assert Conditions.of({}, "-fdenormal-fp-math=ieee", "#pragma float_control(precise, on)") == Conditions.of({})


def test_a_header_that_an_option_includes_counts_as_part_of_the_source(tmp_path):
    """The header has no guard, tests a macro of the device, and is found through `-I`."""
    header = "#ifdef cl_khr_byte_addressable_store\n#define STEP 3\n#endif\nint scaled(int x) { return x * STEP; }\n"
    (tmp_path / "scale.h").write_text(header)
    source = "kernel void k(global int *out) { out[get_global_id(0)] = scaled(get_global_id(0)) + 4000; }"
    spec = spec_of(source, 8, 8, options=f"-include scale.h -I {tmp_path}", out=np.zeros(8, np.int32))
    cause = cause_of(between(spec, AlteredRunner(), AlteredRunner(change=replacing(b"4000", b"4001"))))
    assert (cause.verdict, cause.faulty_targets) == ("driver", ("two",))
    assert any("every check of the sanitizer ran" in each.text for each in cause.findings[0].details)
