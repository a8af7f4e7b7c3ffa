"""`run --heal`: gives the driver a workaround in place of a source that it would crash on.

Nobody reads the change first, so only a workaround that was shown to keep the meaning is applied.
"""

import dataclasses
import functools
import hashlib
import json
import os
import re
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from clinic.builder.rules import finding
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding, Related, Report
from clinic.host.builds import Remedy
from clinic.kernel.edits import between, decoded
from clinic.kernel.model import Span
from clinic.kernel.stitching import with_includes
from clinic.runner.healed_source import Unfaithful, healed_source
from clinic.runner.suspects import case_of, compiler_of, take_over, triaged
from clinic.runner.wishes import Suspect, Wishes
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Job, Outcome
from clinic.triager import rules
from clinic.triager.case import Case
from clinic.triager.inquiry import Inquiry, Limits
from clinic.triager.reproducer import literal

_BUDGET = 120.0  # seconds
_FORMAT = 2  # of what is remembered; it goes up whenever workarounds are checked more strictly
_UNFOLLOWED_INCLUDE = re.compile(rb"(?m)^[ \t]*#[ \t]*include[ \t]+\w")  # a macro names the file


class Healer:
    """Tries each source in a worker before the program's driver sees it, and remembers what came of that."""

    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes
        self._turn = threading.Lock()
        self._compilers: dict[tuple[str, str, str], DriverCompiler] = {}
        cache = wishes.environment.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._memory = Path(cache, "clinic", "healed")
        self._this_run: dict[Path, Remedy | None] = {}
        self._inquiries: list[Inquiry] = []
        self.findings: list[Finding] = []
        self.reports: list[Report] = []

    def close(self) -> None:
        """From any thread: it also ends a triage that is under way."""
        for compiler in self._compilers.values():
            compiler.close()
        for inquiry in self._inquiries:
            inquiry.close()

    def remedy(self, suspect: Suspect) -> Remedy | None:
        """None if the driver is to have the source as it is."""
        parsed = suspect.parsed
        with self._turn, suppress(ClinicError):  # a driver that does not work in a worker cannot be tried
            key = parsed.library, parsed.device_name, parsed.unit.directory
            compiler = self._compilers.get(key) or self._compilers.setdefault(
                key, compiler_of(parsed, self._wishes.environment)
            )
            source = with_includes(parsed.unit)
            parts = parsed.unit.source, source, parsed.unit.options, parsed.device_name, compiler.about()[:2]
            identity = repr(parts).encode(errors="replace")
            entry = self._memory / f"{hashlib.sha256(identity).hexdigest()}.json"
            if entry not in self._this_run:
                self._this_run[entry] = self._recalled_or_found(
                    entry, Job(source, parsed.unit.options), compiler, suspect
                )
            return self._this_run[entry]
        return None

    def _recalled_or_found(self, entry: Path, job: Job, compiler: DriverCompiler, suspect: Suspect) -> Remedy | None:
        with suppress(OSError, ValueError, TypeError, KeyError, Unfaithful):
            known = json.loads(entry.read_text(encoding="utf-8"))
            if known["format"] == _FORMAT:
                if not (workaround := known["workaround"]):
                    return None
                case = case_of(suspect)
                remedy = _remedy(suspect, case, workaround)
                self.findings.append(_healed(suspect, case, compiler.name, workaround, is_recalled=True))
                return remedy
        outcome = compiler.build(job)
        # PoCL compiles every kernel for a binary, so a wait there says nothing of the kernels that the program uses.
        is_stuck = outcome.status == "hang" and outcome.failure and outcome.failure.stage != "get-binary"
        if outcome.status == "crash" or is_stuck:
            return self._found(entry, outcome, compiler, suspect)
        if outcome.status != "error":
            self._remember(entry, None)
        return None

    def _found(self, entry: Path, first: Outcome, compiler: DriverCompiler, suspect: Suspect) -> Remedy | None:
        case, limits = case_of(suspect), Limits(self._wishes.budget or _BUDGET, needs_evidence=True)
        with closing(Inquiry(case, compiler.twin(), limits, self._wishes.on_progress)) as inquiry:
            self._inquiries.append(inquiry)
            inquiry.observe(first)
            report = triaged(inquiry, self._wishes)
        self.reports.append(report)
        unhealed = functools.partial(self._unhealed, suspect, first, compiler, report)
        if not inquiry.healed or not (workaround := report.workaround):
            if report.verdict == "kernel":
                return unhealed("the source is invalid, so no workaround was looked for")
            in_time = f" within {limits.budget:g} s (`--budget`)" * (not inquiry.has_searched)
            return unhealed(f"no workaround was found{in_time}")
        if workaround.verified == "built":
            reason = "the workaround that was found could not be shown to keep its results"
            return unhealed(reason)
        kept = dataclasses.asdict(workaround) | {"source": inquiry.healed.text, "status": first.status}
        try:
            remedy = _remedy(suspect, case, kept)
        except Unfaithful as error:
            return unhealed(f"the workaround was not applied: {error}")
        is_as_triaged = decoded(remedy.source) == inquiry.healed.text
        if not is_as_triaged and compiler.build(Job(remedy.source, remedy.options)).failure:
            reason = "the workaround builds only with the source's includes in place"
            return unhealed(reason)
        if not _UNFOLLOWED_INCLUDE.search(case.stitched.text):  # a change in that file would go unnoticed
            self._remember(entry, kept)
        self.findings += [each for each in report.findings if each.rule == rules.BUNDLE.name]
        self.findings.append(_healed(suspect, case, compiler.name, kept, is_recalled=False))
        return remedy

    def _unhealed(
        self, suspect: Suspect, first: Outcome, compiler: DriverCompiler, report: Report, reason: str
    ) -> Remedy | None:
        driver = compiler.name
        if _cannot_be_used(suspect, first, compiler):
            message = f"`{driver}` would have crashed on this source, and {reason}"
            refusal = Finding("", "error", "unknown", f"{message}; Clinic made the build fail")
            self.findings += (each for each in take_over(refusal, report) if each.rule == rules.BUNDLE.name)
            refusal.blame = "kernel" if report.verdict == "kernel" else refusal.blame
            return Remedy(f"#error {literal(f'Clinic: {message}')}\n".encode(), "", refusal)
        # A hang may only be a slow build, and the program may never ask for the kernel or the binary that crashes.
        verb = "hung" if first.status == "hang" else "crashed"
        note = finding(rules.NOT_HEALED, f"`{driver}` {verb} on this source in a trial build, and {reason}")
        self.findings += (each for each in take_over(note, report) if each.rule == rules.BUNDLE.name)
        self.findings.append(note)
        return None

    def _remember(self, entry: Path, workaround: dict[str, Any] | None) -> None:
        """Without a cache folder the next run only takes longer. Only the user can read the file."""
        with suppress(OSError):
            entry.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
                new = Path(folder, entry.name)
                new.touch(0o600)
                new.write_text(json.dumps({"format": _FORMAT, "workaround": workaround}), encoding="utf-8")
                new.replace(entry)


def _cannot_be_used(suspect: Suspect, outcome: Outcome, compiler: DriverCompiler) -> bool:
    """Whether the driver crashes before any kernel of this source could run."""
    if outcome.status != "crash" or not outcome.failure:
        return False
    if outcome.failure.stage != "create-kernel":
        return outcome.failure.stage == "build"
    job = Job(suspect.parsed.unit.source, suspect.parsed.unit.options, "create-kernel")
    names = suspect.parsed.signatures.result() or {}
    return all(compiler.build(job._replace(only_kernel=name)).status == "crash" for name in names)


def _remedy(suspect: Suspect, case: Case, workaround: dict[str, str]) -> Remedy:
    """Raises `Unfaithful`."""
    source = healed_source(case, workaround["source"], suspect.locate)
    return Remedy(source.text, workaround["options"], locate=source.locate)


def _healed(suspect: Suspect, case: Case, driver: str, workaround: dict[str, str], *, is_recalled: bool) -> Finding:
    verb = "hangs" if workaround["status"] == "hang" else "crashes"
    message = f"`{driver}` {verb} on this valid source, so it was given a workaround in its place"
    remedy = "apply the patch" if workaround["patch"] else f"build with `{workaround['options']}`"
    healed = finding(rules.HEALED, message, f"{remedy}, since without `--heal` the program still fails")
    spans = [
        Span(None, start, max(end, start + 1)) for start, end, _ in between(case.program.text, workaround["source"])
    ]
    healed.location = next(filter(None, map(case.reporter.location, spans[:1])), suspect.built_at)
    if suspect.built_at and suspect.built_at != healed.location:
        healed.related.append(Related(suspect.built_at, "it is built here"))
    details = {
        "workaround": workaround["description"] + " (remembered)" * is_recalled,
        "patch": workaround["patch"],
        workaround["verified"]: workaround["evidence"],
    }
    healed.details = [Detail(title, text) for title, text in details.items() if text]
    return healed
