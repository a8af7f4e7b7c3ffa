"""Each host rule's documented examples: the bad one fires it, at one of its lines, and the good one stays silent."""

import pytest
from support import alarms, only, text_at

import clinic
import clinic.manual
from clinic.findings.rules import RULES

HOSTS = [rule for rule in RULES.values() if not (rule.is_kernels or rule.is_targets or rule.is_sanitizers)]
WITH_EXAMPLES = [rule for rule in HOSTS if rule.documentation.bad]

# These need another driver or another kind of run, so they have tests of their own.
WITHOUT_EXAMPLES = {
    "argument-exceeds-declared-size",
    "argument-unfit-for-device",
    "arguments-unchecked",
    "build-in-progress",
    "calls-unchecked",
    "command-on-device-queue",
    "device-unavailable",
    "embedded-cpu",
    "embedded-driver",
    "embedded-loader",
    "function-too-new",
    "gl-sharing-refused",
    "image-format-not-on-device",
    "image-too-large-for-device",
    "immutable-memory-written",
    "internal-error",
    "interrupted",
    "kernel-definitions-differ",
    "memory-property-unsupported",
    "mip-level",
    "no-compiler",
    "no-opencl-calls",
    "no-platform",
    "other-driver",
    "partition-failed",
    "sub-buffer-misaligned-for-device",
    "timed-out",
    "trace-incomplete",
    "wrong-call-accepted",
}
# PoCL accepts these bad examples, ends the process, or gives another code than the spec's.
ELSEWHERE = {
    "released-then-queried": "intel-cpu",
    "queue-property-unsupported": "rusticl",
    "polled-without-flush": "rusticl",
    "kernel-limit-exceeded": "intel-cpu",
    "work-group-size-missing": "intel-cpu",
    "image-too-large": "intel-cpu",
    "image-format-unsupported": "rusticl",
    "default-queue-not-on-device": "intel-cpu",
    "execution-info-unsupported": "intel-cpu",
    "function-withdrawn": "intel-cpu",
    "event-in-own-wait-list": "intel-cpu",
    "invalid-il": "intel-cpu",
    "invalid-pipe": "intel-cpu",
    "specialization-constant": "intel-cpu",
    "sub-group-query-input": "intel-cpu",
}


def run_example(bench, rule, code, **options):
    bench = bench.on(ELSEWHERE.get(rule.name, "pocl"))
    if "other_device" in rule.documentation.bad:
        bench.environment["POCL_DEVICES"] = "pthread basic"
    return bench.c(code, **options)


def test_only_the_listed_rules_lack_examples():
    assert {rule.name for rule in HOSTS} - {rule.name for rule in WITH_EXAMPLES} == WITHOUT_EXAMPLES


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_bad_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.bad)
    finding = only(report)
    assert finding.rule == rule.name, clinic.render(report)
    assert text_at(finding.location) in rule.documentation.bad
    assert report.verdict == rule.blame
    assert finding.help
    if finding.error not in (None, rule.error, *rule.also) and rule.name != "driver-error":  # the driver's own code
        assert only(run_example(bench, rule, rule.documentation.bad, strict=True)).error in (rule.error, *rule.also)


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_good_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.good)
    assert (report.verdict, alarms(report), report.findings) == ("clean", [], []), clinic.render(report)
