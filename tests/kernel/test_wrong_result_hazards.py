"""The known miscompiles: their examples on the real drivers, and what `run` and `compare` say of them."""

import functools

import numpy as np
import pytest
from altered_drivers import AlteredRunner, between, replacing
from launches import array_of, front_end, runner_of, spec_of
from support import POCL_7, environment_for, notes, require

from clinic.causes.explain import find_cause
from clinic.kernel.model import Dialect, DriverVersion, Unit
from clinic.kernel.rules.hazards.matching import matches
from clinic.kernel.rules.hazards.table import WRONG_RESULTS, versions_of
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.targets import catalogue
from clinic.targets.model import Settings


@pytest.fixture(scope="module")
def runner_for():
    @functools.cache
    def pocl_7():
        library = require(next(POCL_7.glob("lib/libpocl.so.*"), None), "PoCL 7.1")
        environment = environment_for("pocl") | {"OCL_ICD_VENDORS": str(library), "OCL_ICD_FILENAMES": ""}
        (target,) = catalogue.resolve("pocl", Settings.here(environment=environment)._replace(directory="/"))
        return LaunchRunner(target)

    yield lambda driver: pocl_7() if driver == "pocl7" else runner_of(driver)
    if pocl_7.cache_info().currsize:
        pocl_7().close()


def launch_of(source):
    return spec_of(source, 32, 32, v=np.arange(512, dtype=np.int32))


@pytest.mark.parametrize("name", [name for name, entry in WRONG_RESULTS.items() if "right" in entry])
def test_a_miscompile_is_real_and_so_is_its_workaround(runner_for, name):
    """An example that only a GPU gets wrong runs on Intel's driver, where both kernels must be right."""
    entry = WRONG_RESULTS[name]
    runner = runner_for(entry.get("shows_on", "intel-cpu"))

    def result_of(source):
        result = runner.run(spec := launch_of(source))
        assert not result.refusal, result.log
        return list(array_of(spec, result, "v", np.int32)[: len(entry["right"])])

    assert result_of(entry["good"]) == entry["right"]
    if not entry.get("depends_on_cpu"):
        assert (result_of(entry["bad"]) == entry["right"]) == ("shows_on" not in entry)


def names_in(source, driver, kernel="k"):
    found = front_end().on_tree(matches, Unit(source.encode(), "", "/", Dialect()), kernel, driver)
    return {each.name for each in found}


@pytest.mark.parametrize("name", WRONG_RESULTS)
def test_an_example_matches_for_its_drivers_and_no_others(name):
    entry = WRONG_RESULTS[name]
    for driver in (each for listed in entry["drivers"] for each in versions_of(listed)):
        assert name in names_in(entry["bad"], driver._replace(version=f"{driver.version}.2+debian"))
        assert not names_in(entry["bad"], driver._replace(version=f"{driver.version}0"))
        assert not names_in(entry["bad"], driver._replace(family="amd"))


def test_a_construct_in_another_kernel_does_not_match():
    source = WRONG_RESULTS["changed-struct-parameter"]["bad"] + "kernel void other(global int *v) { *v = 1; }"
    assert not names_in(source, DriverVersion("rusticl", "22.3.6"), "other")


def known_bugs_of(source, faulty):
    cause = find_cause(between(launch_of(source), runner_of("intel-cpu"), faulty), LaunchSanitizer(front_end()))
    assert (cause.verdict, cause.faulty_targets) == ("driver", ("two",))
    return {each.title: each.text for each in cause.findings[0].details if "known bug" in each.title}


def test_a_wrong_operation_that_is_in_the_table_is_called_known():
    source = "kernel void k(global float *v) {\nv[get_global_id(0)] = (get_global_id(0) + INFINITY) * 0.0f;\n}"
    ((label, text),) = known_bugs_of(source, runner_of("rusticl")).items()
    assert label == "known bug"
    assert text.startswith("in line 2, a float that may be NaN") and "no public report" in text


def test_a_construct_elsewhere_in_the_kernel_is_only_a_possible_cause():
    found = known_bugs_of(WRONG_RESULTS["changed-struct-parameter"]["bad"], runner_of("rusticl"))
    assert "Rusticl (Mesa 22.3) makes no copy" in found["possibly a known bug"]


def test_a_common_construct_does_not_explain_another_wrong_result():
    source = "kernel void k(global int *v) { int i = get_global_id(0); for (int j = 0; j < 3; j++) v[i] += 4000; }"
    assert not known_bugs_of(source, AlteredRunner(change=replacing(b"4000", b"4001"), driver="rusticl"))


def test_a_function_that_is_wrong_for_other_operands_is_not_the_known_bug():
    source = "kernel void k(global int *v) { int i = get_global_id(0); v[i] = sign(v[i] + 1.0f); }"
    assert not known_bugs_of(source, AlteredRunner("#define sign(x) (sign(x) + 1)", driver="rusticl"))


@pytest.mark.parametrize(("driver", "expected"), [("intel-cpu", ["mad-sat-of-int"]), ("rusticl", [])])
def test_run_gives_a_note_and_only_on_a_driver_that_has_the_bug(bench, driver, expected):
    code = """
        cl_program built = program_from("kernel void k(global int *v) { *v = mad_sat(v[0], v[1], v[2]); }");
        clBuildProgram(built, 0, NULL, "", NULL, NULL);
        clReleaseProgram(built);
    """
    bench.environment |= environment_for(driver)
    report = bench.run(bench.program(code))
    assert (report.verdict, notes(report)) == ("clean", expected)
