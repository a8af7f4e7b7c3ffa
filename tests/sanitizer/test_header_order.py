"""Where the working directory and a `-I` folder both have a header, Clinic must read the one that the driver does."""

from pathlib import Path

import pytest
from support import assert_clean, notes, only

from clinic.targets import quirks

# The front end must agree with the driver too, or it finds that the argument has the wrong size.
CODE = r"""
    cl_kernel k = kernel_with("#include \"quoted.h\"\n#include <angled.h>\n#include \"outer.h\"\n"
        "kernel void k(global int *v, QUOTED_TYPE x) { *v = QUOTED * 100 + ANGLED * 10 + NESTED; }", "-Ii -Ij");
    clSetKernelArg(k, 0, sizeof buffer, &buffer);
    EXPECT(!clSetKernelArg(k, 1, 4, data) && !clEnqueueTask(queue, k, 0, NULL, NULL));
    int value;
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
    printf("%d\n", value);
"""


@pytest.fixture
def program(bench):
    for folder, value, type_ in ((".", 1, "int"), ("i", 2, "long")):
        Path(folder).mkdir(exist_ok=True)
        for name in ("quoted", "angled", "nested"):
            Path(folder, f"{name}.h").write_text(
                f"#define {name.upper()} {value}\n#define {name.upper()}_TYPE {type_}\n"
            )
    Path("j").mkdir()
    Path("j/outer.h").write_text('#include "nested.h"\n')
    return bench.program(CODE)


@pytest.mark.parametrize(
    ("driver", "value"), [("pocl", 111), ("embedded", 111), ("intel-cpu", 122), ("rusticl", 122), ("oclgrind", 122)]
)
def test_the_result_is_that_of_the_plain_kernel(bench, program, driver, value):
    bench, target = (bench.on("pocl"), driver) if driver == "embedded" else (bench.on(driver), None)
    bench.run(program, target=target)
    assert bench.output.splitlines()[-1] == str(value)
    report = bench.run(program, target=target, checks=["bounds"])
    assert_clean(report)
    assert (bench.output.splitlines()[-1], report.sanitized.fully) == (str(value), 1)


def test_with_an_unknown_order_the_kernel_runs_unchecked_only_if_that_matters(bench, program, monkeypatch):
    monkeypatch.setattr(quirks, "DIRECTORY_ORDER", {})
    Path("i/quoted.h").write_text(Path("quoted.h").read_text())
    bench = bench.on("rusticl")
    report = bench.run(program, checks=["bounds"])
    assert (bench.output, "kernel-unchecked" in notes(report)) == ("122\n", True)
    assert "whether the driver takes `angled.h` or `i/angled.h`" in report.summary
    Path("angled.h").unlink(), Path("nested.h").unlink()
    assert (bench.run(program, checks=["bounds"]).sanitized.fully, bench.output) == (1, "122\n")


def test_oclgrind_runs_checks_that_its_optimiser_would_make_unusable(bench):
    code = "EXPECT(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){257}, &(size_t){1}, 0, NULL, NULL));"
    bench = bench.on("oclgrind")
    report = bench.c(code, checks=["bounds"])
    assert (only(report).rule, report.sanitized.fully, bench.output) == ("access-out-of-bounds", 1, "")
