"""Joins what the sanitizer has found to the rest of a run's findings."""

import threading
from collections.abc import Mapping
from contextlib import suppress

from clinic.errors import ClinicError
from clinic.findings.model import Finding, Location, Related, Report, Sanitized
from clinic.findings.words import counted
from clinic.host.builds import Parsed
from clinic.host.conclusion import Writer
from clinic.host.postmortem import CRASH, Death
from clinic.host.process import Process
from clinic.host.twins.sanitizer import Sanitizer
from clinic.host.twins.tally import Tally
from clinic.kernel.edits import encoded
from clinic.kernel.frontend import FrontEnd
from clinic.runner.suspects import compiler_of
from clinic.sanitizer import rules
from clinic.sanitizer.model import Instrumented
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.drivers import driver_of
from clinic.targets.model import Job

Found = list[tuple[object, Finding]]

# Rules that foresee, at the launch, what a twin then sees happen.
_FORESEEN = {
    "kernel-writes-read-only": rules.FORBIDDEN.name,
    "buffer-never-written": rules.UNWRITTEN.name,
    "buffer-size-miscounted": rules.OUT_OF_BOUNDS.name,
    "launch-overruns-buffer": rules.OUT_OF_BOUNDS.name,
    "local-argument-too-small": rules.OUT_OF_BOUNDS.name,
    "kernel-reads-write-only": rules.FORBIDDEN.name,
    "upload-too-short": rules.UNWRITTEN.name,
    "image-of-other-type": rules.WRONG_CHANNELS.name,
    "null-buffer-used": rules.STRAY_POINTER.name,
    "host-address-in-buffer": rules.STRAY_POINTER.name,
}
# Rules that see it in the source.
_ALIKE = {
    "divergent-barrier": rules.BARRIER.name,
    "missing-barrier": rules.RACE.name,
    "index-out-of-bounds": rules.OUT_OF_BOUNDS.name,
    "misaligned-cast": rules.MISALIGNED.name,
    "division-by-zero": rules.DIVISION.name,
    "uninitialised-read": rules.UNWRITTEN.name,
}


def _lines(finding: Finding) -> set[tuple[str | None, int | None]]:
    places = [finding.location, *(each.location for each in finding.related)]
    return {(place.file, place.line) for place in places if place}


def _absorbs(seen: Finding, other: Finding) -> bool:
    """Whether both are about one mistake."""
    if not other.location or seen.severity == "note":
        return False
    if _FORESEEN.get(other.rule) == seen.rule:
        return other.blame == "unknown" or bool(_lines(seen) & _lines(other))  # the twin has settled such a doubt
    return _ALIKE.get(other.rule) == seen.rule and (other.location.file, other.location.line) in _lines(seen)


class Sanitizing:
    def __init__(self, checks: frozenset[str], environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._turn = threading.Lock()
        self._compilers: dict[tuple[str, str], DriverCompiler | None] = {}
        self._checks = checks
        self._front_end = FrontEnd()  # the run's own is busy with the kernel rules
        self._front_end.warm_up()
        self._kernels: dict[tuple[int, str], bool] = {}
        self._suppressed: set[str] = set()

    def close(self) -> None:
        self._front_end.close()
        for compiler in filter(None, self._compilers.values()):
            compiler.close()

    def _survives(self, parsed: Parsed, code: Instrumented, options: str) -> bool:
        """A twin must not take the program down, so a worker builds it first."""
        if driver_of(parsed.library) in quirks.SLOW_TO_TRY and not code.has_votes:
            return True
        with self._turn, suppress(ClinicError):  # a driver that does not work in a worker cannot be tried
            if (key := (parsed.library, parsed.device_name)) not in self._compilers:
                self._compilers[key] = None
                self._compilers[key] = compiler_of(parsed, self._environment)
            if compiler := self._compilers[key]:
                return compiler.build(Job(encoded(code.source), options)).status in ("ok", "error")
        return True

    def for_process(self, process: Process) -> Sanitizer:
        return Sanitizer(process, self._checks, self._front_end, self._survives)

    def joined(self, found: Found, sanitizer: Sanitizer, writer: Writer, death: Death | None) -> Found:
        sanitizer.close()
        own = [*sanitizer.overdue.findings(writer), *self._findings(sanitizer.tally, writer)]
        return self._joined(found, own, sanitizer, death)

    def joined_so_far(self, found: Found, sanitizer: Sanitizer, writer: Writer, *, waits: bool) -> Found:
        return self._joined(found, self._findings(sanitizer.take(waits=waits), writer), sanitizer, None)

    def _findings(self, tally: Tally, writer: Writer) -> Found:
        self._kernels |= {key: is_whole and self._kernels.get(key, True) for key, is_whole in tally.kernels.items()}
        found = list(tally.findings(writer))
        self._suppressed |= tally.suppressed
        return found

    def _joined(self, found: Found, own: Found, sanitizer: Sanitizer, death: Death | None) -> Found:
        kept = Found()
        for subject, other in found:
            if seen := next((each for _, each in own if _absorbs(each, other)), None):
                if other.location and other.blame == "host":
                    _take_over(seen, other, other.location)
                continue
            if other.blame == "unknown" and _FORESEEN.get(other.rule) in self._suppressed:
                continue
            if other.rule == CRASH.name and death:
                _reword(other, death, sanitizer)
            kept.append((subject, other))
        first = [pair for pair in kept if pair[1].rule != CRASH.name]
        return first + own + [pair for pair in kept if pair[1].rule == CRASH.name]

    def qualify(self, report: Report) -> None:
        """A run is clean only if every kernel had every check."""
        report.sanitized = count = Sanitized(len(self._kernels), sum(self._kernels.values()))
        if report.verdict == "clean" and count.fully < count.kernels:
            report.verdict = "unknown"
            report.summary += f", but only {count.fully} of {counted(count.kernels, 'kernel')} had every check"
        elif report.verdict == "clean":
            report.summary += f" and {counted(count.kernels, 'sanitized kernel')}"


def _take_over(seen: Finding, hosts: Finding, location: Location) -> None:
    """The host's rule knows what the host did wrong."""
    known = _lines(seen)
    places = [Related(location, hosts.message), *(each for each in hosts.related if each.message != "called from here")]
    seen.related += [each for each in places if (each.location.file, each.location.line) not in known]
    seen.blame, seen.help = hosts.blame, hosts.help


def _reword(crash: Finding, death: Death, sanitizer: Sanitizer) -> None:
    if sanitizer.is_at_work or death.build:
        crash.help = "the driver may have failed on Clinic's instrumented kernel: try without `--sanitize`"
    elif death.owner == "kernel":
        crash.help = "no check stopped this; a large private array may have overflowed the driver's stack"
