"""From the findings of all processes to one report."""

from clinic.findings.model import Detail, Finding, Report, Verdict
from clinic.findings.rules import Rule, register
from clinic.findings.text import place_name
from clinic.findings.words import counted, listed

NO_CALLS = register(
    Rule(
        "no-opencl-calls",
        "note",
        "unknown",
        """Clinic saw no OpenCL call, so it can say nothing about the program.

        Either the program made none, or the guard was not loaded into it: it is linked statically or is setuid, or a
        wrapper clears `LD_PRELOAD` or starts it in a container.
        """,
    )
)
EMBEDDED = register(
    Rule(
        "embedded-driver",
        "note",
        "unknown",
        """The program found no OpenCL driver, so it ran on the PoCL that comes with Clinic, on the CPU.""",
    )
)
UNCHECKED = register(
    Rule(
        "calls-unchecked",
        "note",
        "unknown",
        """Some of the program's calls went to the driver unchecked.

        A process outlived the program that Clinic started, closed the guard's descriptor, or waited more than ten
        seconds for its turn while another thread was being checked. Or Clinic could not attach to the program or to
        one of its processes, as under a very low resource limit, and the note says why.
        """,
    )
)

TIMED_OUT = register(
    Rule(
        "timed-out",
        "error",
        "unknown",
        """The program ran for longer than `--timeout`, and was ended. The finding says where its threads were.""",
    )
)

TRACE_INCOMPLETE = register(
    Rule(
        "trace-incomplete",
        "note",
        "unknown",
        """The file of `--trace` lacks calls: a process made more than `--trace-limit`, or writing failed.

        All calls were checked all the same.
        """,
    )
)

TEST = "test"  # the title of the detail that names the tests of a finding
SHOWN = Detail("shown", "by the test runner", is_aside=True)
_MOST_RELATED = 12
_MOST_TESTS = 5
_RANK = {"note": 0, "error": 1, "warning": 1}


def note(rule: Rule, message: str, help: str | None = None) -> Finding:
    return Finding(rule.name, rule.severity, rule.blame, message, help)


def was_shown(finding: Finding) -> bool:
    """By a test runner, and nothing has been learnt since."""
    return finding.details[-1:] == [SHOWN]


def _join_tests(first: Finding, other: Finding) -> None:
    ours, theirs = (next((d.text.split("\n") for d in each.details if d.title == TEST), []) for each in (first, other))
    if ours and theirs:
        names = list(dict.fromkeys(ours + theirs))
        joined = Detail(TEST, "\n".join(names[:_MOST_TESTS] + ["…"] * (len(names) > _MOST_TESTS)))
        first.details = [joined if detail.title == TEST else detail for detail in first.details]


def merged(findings: list[tuple[object, Finding]]) -> list[Finding]:
    """One line may be reached along many stacks, and in many processes. Notes come first, out of the way."""
    kept: dict[object, Finding] = {}
    for subject, finding in findings:
        rank = _RANK[finding.severity]
        key = finding.rule, rank, finding.location, finding.call, finding.error, subject, was_shown(finding)
        first, other = kept.setdefault(key, finding), finding
        if first is other:
            continue
        if (first.severity, other.severity) == ("warning", "error"):  # it came to matter along one of the stacks
            first, other = other, first
            kept[key] = first
        first.count += other.count
        known = {place.location for place in first.related}
        first.related += [place for place in other.related if place.location not in known]
        del first.related[_MOST_RELATED:]
        _join_tests(first, other)
    return sorted(kept.values(), key=lambda finding: _RANK[finding.severity])


def _judged(findings: list[Finding], status: int, calls: int, is_complete: bool) -> tuple[Verdict, str]:
    alarms = {severity: [f for f in findings if f.severity == severity] for severity in ("error", "warning")}
    if root := next(iter(alarms["error"] or alarms["warning"]), None):
        counts = listed(counted(len(found), severity) for severity, found in alarms.items() if found)
        where = f" at {place_name(root.location)}" if root.location else ""
        several = sum(map(len, alarms.values())) > 1
        start = f"; start with `{root.rule}`{where}" if several else f": `{root.rule}`{where}"
        return root.blame, counts + start + "; the evidence does not show whose fault it is" * (root.blame == "unknown")
    if not calls:
        return "unknown", "no OpenCL call was seen"
    checked = f"no error in {counted(calls, 'OpenCL call')}"
    if status:
        return "unknown", f"{checked}, but the program ended with status {status}"
    return ("clean", checked) if is_complete else ("unknown", f"{checked}, but not all were checked")


def report(findings: list[Finding], status: int, calls: int, *, is_complete: bool) -> Report:
    return Report(*_judged(findings, status, calls, is_complete), findings, status, calls)
