"""Whose fault a failure is. `driver` takes a valid kernel, and a failure that repeats alone."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from clinic.findings.model import Build, Verdict
from clinic.findings.rules import RULES
from clinic.findings.words import counted, quoted
from clinic.kernel.model import Flaw
from clinic.kernel.options import language, language_version, words_of
from clinic.kernel.reporting import severity
from clinic.targets.model import About
from clinic.triager.lab import Program
from clinic.triager.symptom import Symptom

_FEW_LINES = 2000  # characters that are not blank
_STANDARD_OPTION = re.compile(r"-[DI]|-cl-(std=|opt-disable$|mad-enable$|(fast-relaxed|finite|unsafe)-math)")
_UNJUDGED = ("missing-definitions", "not-checked")
# A compiler may refuse what its device cannot hold, and an offline one what only a driver would add.
_LIMITS = re.compile(
    r"(?i)exceed|too (much|many|large|big)|out of (reg|mem|res)|insufficient|not enough|limit"
    r"|unsupported call|file not found|unresolved|undefined (ref|sym)"
)


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    help: str | None = None  # what would settle it


@dataclass
class Evidence:
    target: str
    about: About
    original: Program
    flaws: list[Flaw]
    symptom: Symptom | None
    peers: list[Build] = field(default_factory=list)
    confirmed: Program | None = None  # the smallest that has failed again in a fresh process
    remaining_flaws: list[Flaw] = field(default_factory=list)  # in that
    has_gaps: bool = False  # a machine was lost before it had added to this

    @property
    def errors(self) -> list[Flaw]:
        return [flaw for flaw in self.flaws if severity(flaw) == "error"]

    @property
    def unjudged(self) -> Flaw | None:
        return next((flaw for flaw in self.flaws if flaw.rule in _UNJUDGED), None)

    @property
    def parses(self) -> bool:
        return not self.unjudged and all(flaw.rule != "compile-error" for flaw in self.flaws)

    def judgement(self) -> Judgement:
        symptom = self.symptom
        if self.errors:
            return Judgement("kernel", f"the kernel is invalid: {counted(len(self.errors), 'error')}")
        if not symptom:
            return Judgement("unknown", f"the source builds on `{self.target}`, so there is nothing to triage")
        if self.unjudged:
            return Judgement(
                "unknown",
                f"Clinic cannot tell whether the kernel is valid: {self.unjudged.message}",
                self.unjudged.help,
            )
        if symptom.is_hang:
            return self._of_hang()
        if symptom.seen < 2:
            return Judgement("unknown", f"it failed in only 1 of {symptom.runs} fresh processes", "run this again")
        repeats = f"the kernel is valid, and the failure came in {symptom.seen} of {symptom.runs} fresh processes"
        return (symptom.outcome.status == "error" and self._doubt_of_refusal(symptom)) or Judgement("driver", repeats)

    def _of_hang(self) -> Judgement:
        if not self.confirmed:
            return Judgement("unknown", "the hang was seen only once", "run this again, with a larger `--budget`")
        if self.confirmed.size > _FEW_LINES:
            return Judgement(
                "unknown", "no small part of the source hangs, so it may only be slow", "raise `--timeout`"
            )
        return Judgement("driver", "the kernel is valid, and a few lines of it hang in a fresh process too")

    def _doubt_of_refusal(self, symptom: Symptom) -> Judgement | None:
        failure, options = symptom.failure, self.original.options
        needed = words_of((self.confirmed or self.original).options)
        if "OPTIONS" in failure.how or not all(map(_STANDARD_OPTION.match, needed)):
            return Judgement(
                "unknown", "the target refuses the options, not the kernel", "check them against its manual"
            )
        if "-cl-std" in options and not _knows_language(self.about, options):
            return Judgement("unknown", f"the device does not claim {language(options)}", "try another `-cl-std`")
        if _LIMITS.search(failure.message) or "OUT_OF" in failure.how:
            return Judgement("unknown", "the refusal may be for a limit of the target, which is its right")
        if doubtful := [each for each in self.remaining_flaws if RULES[each.rule].blame == "kernel"]:
            return Judgement("unknown", f"what it refuses is doubtful: {doubtful[0].message}", doubtful[0].help)
        if alike := [
            each.target
            for each in self.peers
            if each.status == "error" and each.failure and each.failure.message == failure.message
        ]:
            return Judgement(
                "unknown", f"it is refused alike by {quoted(alike)}", "read the log: Clinic may lack a rule"
            )
        if self.has_gaps:
            return Judgement("unknown", "a machine was lost before the refusal was settled", "run this again")
        if not any(each.status == "ok" for each in self.peers):
            return Judgement(
                "unknown",
                "no other target was seen to build it",
                "`clinic triage` with a second driver would settle it",
            )
        if not self.confirmed:
            return Judgement(
                "unknown", "the reduction did not get far enough to show what is refused", "raise `--budget`"
            )
        return None


def _knows_language(about: About, options: str) -> bool:
    claims = [
        about.properties.get("CL_DEVICE_OPENCL_C_VERSION"),
        about.properties.get("CL_DEVICE_OPENCL_C_ALL_VERSIONS"),
    ]
    versions = {(int(major), int(minor)) for major, minor in re.findall(r"OpenCL C (\d)\.(\d)", str(claims))}
    wanted = language_version(options)
    is_implied = wanted < (2, 0) and any(wanted <= each for each in versions)
    return "++" not in language(options) and (not versions or wanted in versions or is_implied)
