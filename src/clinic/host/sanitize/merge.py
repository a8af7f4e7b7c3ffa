"""Merges the sanitizer's findings with those of the host and kernel rules, so that one mistake gives one finding."""

from collections.abc import Collection

from clinic.findings.model import Finding, Related
from clinic.host.hooks import Found
from clinic.host.report.postmortem import Postmortem
from clinic.host.rules.memory.downloads import UNWRITTEN_DOWNLOAD
from clinic.host.rules.process import CRASH, INTERRUPTED
from clinic.host.rules.spec.unexplained import TRY_SANITIZE
from clinic.sanitizer import rules
from clinic.sanitizer.folding import FOUND_IN_SOURCE, with_first_infinity

# Host rules that predict at the launch what the sanitizer then observes, each with the sanitizer's rule.
_PREDICTED_AT_LAUNCH = {
    "kernel-writes-read-only": rules.FORBIDDEN.name,
    "buffer-never-written": rules.UNWRITTEN.name,
    "buffer-size-miscounted": rules.OUT_OF_BOUNDS.name,
    "launch-overruns-buffer": rules.OUT_OF_BOUNDS.name,
    "local-argument-too-small": rules.OUT_OF_BOUNDS.name,
    "kernel-reads-write-only": rules.FORBIDDEN.name,
    "upload-too-short": rules.UNWRITTEN.name,
    "too-few-dimensions": rules.UNWRITTEN.name,  # the rows that did not run were to write that memory
    "image-of-other-type": rules.WRONG_CHANNELS.name,
    "null-buffer-used": rules.STRAY_POINTER.name,
    "host-address-in-buffer": rules.STRAY_POINTER.name,
}
_SEEN_IN_LATER_KERNELS = ("upload-too-short", "too-few-dimensions")
# Host rules for data that a kernel misreads. An index that it takes from such data can lead anywhere.
_MISREAD_DATA = ("data-of-other-type", "struct-layout-differs")


def without_replaceable(found: Found) -> Found:
    """Leaves out the findings that the reports of a launch which is still running may replace."""
    return [(subject, each) for subject, each in found if each.rule not in _PREDICTED_AT_LAUNCH | FOUND_IN_SOURCE]


def merge(found: Found, own: Found, suppressed: Collection[str]) -> Found:
    """Returns the other rules' findings that are still needed, then the sanitizer's `own`, and last any crash.

    It changes those of `own` whose cause a host rule knows. `suppressed` are the sanitizer's rules of which a comment
    has hidden a finding.
    """
    own = with_first_infinity(own)
    observed = [each for _, each in own]
    alarms = {each.rule for _, each in (*found, *own) if each.severity != "note"}
    kept: Found = []
    crashes: Found = []
    for subject, other in found:
        if other.rule == UNWRITTEN_DOWNLOAD.name and alarms - {UNWRITTEN_DOWNLOAD.name, CRASH.name}:
            continue  # it is likely to be only an effect of that other fault
        if same := next((each for each in observed if _is_same_mistake(each, other)), None):
            if other.blame == "host":
                _adopt_cause(same, other)
            continue
        if _is_harmless_read(other, observed):
            continue
        if other.blame == "unknown" and _PREDICTED_AT_LAUNCH.get(other.rule) in suppressed:
            continue
        for each in observed:
            if _may_cause(other, each):
                _adopt_cause(each, other)
        other.help = other.help and other.help.removesuffix(TRY_SANITIZE)
        (crashes if other.rule == CRASH.name else kept).append((subject, other))
    return kept + own + crashes


def reword_crashes(found: Found, postmortem: Postmortem, *, was_instrumenting: bool) -> None:
    """Replaces the help of a crash, which would otherwise suggest `--sanitize`, and explains a slow first launch."""
    for stopped in (each for _, each in found if each.rule == INTERRUPTED.name and was_instrumenting):
        stopped.message += "; Clinic was still instrumenting and compiling that kernel"
        stopped.help = "give the first run more time, or fewer `--checks`; later runs take the kernel from the cache"
    for crash in (each for _, each in found if each.rule == CRASH.name):
        if was_instrumenting or postmortem.build:
            crash.help = "the driver may have failed on Clinic's instrumented kernel: try without `--sanitize`"
        elif postmortem.owner == "kernel":
            crash.help = "no check stopped this; a large private array may have overflowed the driver's stack"


def _lines(finding: Finding) -> set[tuple[str | None, int | None]]:
    locations = [finding.location, *(each.location for each in finding.related)]
    return {(location.file, location.line) for location in locations if location}


def _is_same_mistake(observed: Finding, other: Finding) -> bool:
    if not other.location or observed.severity == "note":
        return False
    if _PREDICTED_AT_LAUNCH.get(other.rule) == observed.rule:
        if other.rule not in _SEEN_IN_LATER_KERNELS and other.kernel not in (None, observed.kernel):
            return False  # one line of the host may launch many kernels
        # A prediction that blames nobody adds nothing once the fault has been observed, wherever it is located.
        return other.blame == "unknown" or bool(_lines(observed) & _lines(other))
    is_on_its_line = (other.location.file, other.location.line) in _lines(observed)
    return FOUND_IN_SOURCE.get(other.rule) == observed.rule and is_on_its_line


def _is_harmless_read(predicted: Finding, observed: list[Finding]) -> bool:
    """Whether a kernel was to read a buffer that nothing wrote, and has then used none of the values that it got."""
    reads = [each for each in observed if each.rule == rules.UNWRITTEN.name and each.kernel == predicted.kernel]
    is_unused = all(any(detail.kind == "unused" for detail in each.details) for each in reads)
    return predicted.rule == "buffer-never-written" and bool(reads) and is_unused


def _may_cause(cause: Finding, observed: Finding) -> bool:
    is_misread = cause.rule in _MISREAD_DATA and cause.severity == "warning"
    is_overrun = observed.rule == rules.OUT_OF_BOUNDS.name and observed.blame == "kernel"
    return is_misread and is_overrun and observed.kernel == cause.kernel


def _adopt_cause(observed: Finding, cause: Finding) -> None:
    """Gives the sanitizer's finding the locations, the blame and the help of the host rule that knows its cause."""
    if not cause.location:
        return
    known = _lines(observed)
    related = [Related(cause.location, cause.message), *(each for each in cause.related if not each.is_caller)]
    observed.related += [each for each in related if (each.location.file, each.location.line) not in known]
    observed.blame = cause.blame
    if observed.rule != rules.FORBIDDEN.name:  # there, the sanitizer's help has the kernel's fix too
        observed.help = cause.help
