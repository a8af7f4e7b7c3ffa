"""`run --heal`: gives the driver a workaround in place of a source that it would crash on."""

import dataclasses
import hashlib
import json
import os
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from clinic.builder.rules import finding
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding, Related, Report
from clinic.host.builds import Remedy
from clinic.kernel.edits import between, decoded, encoded
from clinic.kernel.model import Span
from clinic.kernel.stitching import with_includes
from clinic.runner.suspects import case_of, compiler_of, take_over, triaged
from clinic.runner.wishes import Suspect, Wishes
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Job, Outcome
from clinic.triager import rules
from clinic.triager.inquiry import Inquiry, Limits
from clinic.triager.reproducer import literal

_BUDGET = 120.0  # seconds
_FORMAT = 1  # of what is remembered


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
            identity = repr((source, parsed.unit.options, compiler.about().compiler)).encode(errors="replace")
            entry = self._memory / f"{hashlib.sha256(identity).hexdigest()}.json"
            if entry not in self._this_run:
                self._this_run[entry] = self._recalled_or_found(
                    entry, Job(source, parsed.unit.options), compiler, suspect
                )
            return self._this_run[entry]
        return None

    def _recalled_or_found(self, entry: Path, job: Job, compiler: DriverCompiler, suspect: Suspect) -> Remedy | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            known = json.loads(entry.read_text(encoding="utf-8"))
            if known["format"] == _FORMAT:
                return known["workaround"] and self._healed(suspect, compiler, known["workaround"], is_recalled=True)
        outcome = compiler.build(job)
        # PoCL compiles every kernel for a binary, so a wait there says nothing of the kernels that the program uses.
        is_stuck = outcome.status == "hang" and outcome.failure and outcome.failure.stage != "get-binary"
        if outcome.status == "crash" or is_stuck:
            return self._found(entry, outcome, compiler, suspect)
        if outcome.status != "error":
            self._remember(entry, None)
        return None

    def _found(self, entry: Path, first: Outcome, compiler: DriverCompiler, suspect: Suspect) -> Remedy | None:
        limits = Limits(self._wishes.budget or _BUDGET)
        with closing(Inquiry(case_of(suspect), compiler.twin(), limits, self._wishes.on_progress)) as inquiry:
            self._inquiries.append(inquiry)
            inquiry.observe(first)
            report = triaged(inquiry, self._wishes)
        self.reports.append(report)
        if inquiry.healed and (workaround := report.workaround):
            self.findings += [each for each in report.findings if each.rule == rules.BUNDLE.name]
            kept = dataclasses.asdict(workaround) | {"source": inquiry.healed.text, "status": first.status}
            self._remember(entry, kept)
            return self._healed(suspect, compiler, kept, is_recalled=False)
        if first.status == "hang":  # it may only be slow
            return None
        message = f"`{compiler.name}` would have crashed on this source, and no workaround was found"
        refusal = Finding("", "error", "unknown", f"{message}, so Clinic made the build fail")
        self.findings += (each for each in take_over(refusal, report) if each.rule == rules.BUNDLE.name)
        refusal.blame = "kernel" if report.verdict == "kernel" else refusal.blame
        return Remedy(f"#error {literal(f'Clinic: {message}')}\n".encode(), "", refusal)

    def _healed(
        self, suspect: Suspect, compiler: DriverCompiler, workaround: dict[str, str], *, is_recalled: bool
    ) -> Remedy:
        case, verb = case_of(suspect), "hangs" if workaround["status"] == "hang" else "crashes"
        message = f"`{compiler.name}` {verb} on this valid source, so it was given a workaround in its place"
        healed = finding(rules.HEALED, message, "apply the patch, since without `--heal` the program still fails")
        spans = [
            Span(None, start, max(end, start + 1))
            for start, end, _ in between(decoded(case.stitched.text), workaround["source"])
        ]
        healed.location = next(filter(None, map(case.reporter.location, spans[:1])), suspect.built_at)
        if suspect.built_at and suspect.built_at != healed.location:
            healed.related.append(Related(suspect.built_at, "it is built here"))
        details = {
            "workaround": workaround["description"] + " (remembered)" * is_recalled,
            "patch": workaround["patch"],
        }
        details[workaround["verified"]] = workaround["evidence"]
        healed.details = [Detail(title, text) for title, text in details.items() if text]
        self.findings.append(healed)
        return Remedy(encoded(workaround["source"]), workaround["options"])

    def _remember(self, entry: Path, workaround: dict[str, Any] | None) -> None:
        """Without a cache folder the next run only takes longer. A file that was cut short is not JSON."""
        with suppress(OSError):
            entry.parent.mkdir(0o700, parents=True, exist_ok=True)
            entry.write_text(json.dumps({"format": _FORMAT, "workaround": workaround}), encoding="utf-8")
