"""Each host rule's documented examples: the bad one fires it, at one of its lines, and the good one stays silent."""

import pytest
from host_examples import ELSEWHERE, HOSTS, SANITIZED, WITH_EXAMPLES
from support import alarms, only, text_at

import clinic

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
    "endless-loop",
    "function-too-new",
    "oclgrind-error",
    "recorded-argument-released",
    "recorded-argument-unset",
    "gl-sharing-refused",
    "groups-of-one",
    "image-format-not-on-device",
    "image-too-large-for-device",
    "immutable-memory-written",
    "internal-error",
    "interrupted",
    "job-too-small",
    "kernel-definitions-differ",
    "memory-property-unsupported",
    "mip-level",
    "no-compiler",
    "no-default-platform",
    "no-opencl-calls",
    "no-platform",
    "other-driver",
    "partition-failed",
    "platform-not-named",
    "recorded",
    "recording-incomplete",
    "repeated-build",
    "sub-buffer-misaligned-for-device",
    "timed-out",
    "tiny-transfers",
    "trace-incomplete",
    "unchanged-round-trip",
    "wait-after-each-launch",
    "wrong-call-accepted",
}


def run_example(bench, rule, code, **options):
    bench = bench.on(ELSEWHERE.get(rule.name, "pocl"))
    if "other_device" in rule.documentation.bad:
        bench.environment["POCL_DEVICES"] = "pthread basic"
    return bench.c(code, **options)


def test_only_the_listed_rules_lack_examples():
    assert {rule.name for rule in HOSTS} - {rule.name for rule in WITH_EXAMPLES} == WITHOUT_EXAMPLES | SANITIZED


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
@pytest.mark.quick
def test_bad_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.bad)
    if rule.severity == "note":
        assert (report.verdict, len(report.findings)) == ("clean", 1), clinic.render(report)
        finding = report.findings[0]
    else:
        finding = only(report)
        assert report.verdict == rule.blame
    assert finding.rule == rule.name, clinic.render(report)
    assert text_at(finding.location) in rule.documentation.bad
    assert finding.help
    if finding.error not in (None, rule.error, *rule.also) and rule.name != "driver-error":  # the driver's own code
        assert only(run_example(bench, rule, rule.documentation.bad, strict=True)).error in (rule.error, *rule.also)


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_good_example(bench, rule):
    report = run_example(bench, rule, rule.documentation.good)
    assert (report.verdict, alarms(report), report.findings) == ("clean", [], []), clinic.render(report)
