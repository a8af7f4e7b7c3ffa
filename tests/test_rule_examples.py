"""Each host rule's documented examples: the bad one fires it, at one of its lines, and the good one stays silent."""

import pytest
from support import alarms, only, text_at

import clinic
import clinic.manual
from clinic.findings.rules import RULES

WITH_EXAMPLES = [rule for rule in RULES.values() if rule.documentation.bad and not rule.is_kernels]

# These need another driver or another kind of run, so they have tests of their own.
WITHOUT_EXAMPLES = {
    "arguments-unchecked",
    "calls-unchecked",
    "command-on-device-queue",
    "embedded-driver",
    "function-too-new",
    "internal-error",
    "interrupted",
    "invalid-pipe",
    "no-opencl-calls",
    "no-platform",
    "timed-out",
}
# PoCL accepts these bad examples, ends the process, or gives another code than the spec's.
ELSEWHERE = {
    "released-then-queried": "intel-cpu",
    "queue-property-unsupported": "rusticl",
    "kernel-limit-exceeded": "intel-cpu",
    "work-group-size-missing": "intel-cpu",
    "image-too-large": "intel-cpu",
    "image-format-unsupported": "rusticl",
}


def run_example(bench, rule, code):
    bench = bench.on(ELSEWHERE.get(rule.name, "pocl"))
    if "other_device" in rule.documentation.bad:
        bench.environment["POCL_DEVICES"] = "pthread basic"
    return bench.c(code)


def test_only_the_listed_rules_lack_examples():
    assert {rule.name for rule in RULES.values() if not rule.is_kernels and not rule.is_targets} - {
        rule.name for rule in WITH_EXAMPLES
    } == WITHOUT_EXAMPLES


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_bad_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.bad)
    finding = only(report)
    assert finding.rule == rule.name, clinic.render(report)
    assert text_at(finding.location) in rule.documentation.bad
    assert report.verdict == rule.blame
    assert finding.help
    if finding.error and rule.name != "driver-error":
        assert finding.error in (rule.error, *rule.also)


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_good_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.good)
    assert (report.verdict, alarms(report), report.findings) == ("clean", [], []), clinic.render(report)
