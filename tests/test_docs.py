"""The examples, and what the docs say of them."""

import re
import sys

import pytest
from support import CLINIC, ROOT, assert_clean, only

import clinic
from clinic.manual import reference


def example(bench, name):
    return bench.compile((ROOT / "examples" / name).read_bytes(), f"-I{ROOT / 'examples'}", name=name)


def test_the_rule_reference_is_current():
    assert (ROOT / "docs/rules.md").read_text() == reference(), "run: python -m clinic.manual > docs/rules.md"


def test_the_readme_shows_what_its_example_prints(bench):
    done = bench.shell(*CLINIC, "run", sys.executable, "examples/first.py", cwd=ROOT)
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert set(shown.splitlines()) <= set(done.stderr.splitlines())


@pytest.mark.parametrize(
    ("name", "rule"), [("story1_build.c", "count-without-list"), ("story4_graph.c", "argument-size")]
)
def test_host_stories(any_bench, name, rule):
    report = any_bench.run(example(any_bench, name))
    assert (only(report).rule, report.verdict) == (rule, "host")


@pytest.mark.parametrize(
    ("name", "rule", "verdict"),
    [
        ("story2_blocks.cl", "block-captures-block", "kernel"),
        ("story3_float3.cl", "three-vector-parameter", "clean"),
        ("story4_graph.cl", "pointer-in-buffer", "kernel"),
    ],
)
def test_kernel_stories(name, rule, verdict):
    report = clinic.check(ROOT / "examples" / name, options="-cl-std=CL2.0" * ("blocks" in name))
    assert ([finding.rule for finding in report.findings], report.verdict) == ([rule], verdict)


def test_story_5_crashes_only_rusticl(bench):
    program = example(bench, "story5_printf.c")
    assert_clean(bench.run(program))
    assert "a spark of age 0.50" in bench.output
    assert "inside the driver (rusticl)" in only(bench.on("rusticl").run(program)).message
