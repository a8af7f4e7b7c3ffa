"""`run --heal`: gives the driver a workaround in place of a source that it would crash on, or compile wrongly.

No person reviews the change, so only a workaround that was shown to keep the meaning is applied.
"""

import dataclasses
import functools
import re
import threading
from contextlib import closing, suppress

from clinic.builder.rules import finding
from clinic.cache.keys import digest, file_state
from clinic.cache.store import Store
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding, Report
from clinic.host.hooks import Hook, HookContext
from clinic.host.state.process import Process
from clinic.host.state.sources import ParsedSource, ReplacementSource
from clinic.host.substitution import Substitution
from clinic.host.symbols.symbolizer import Symbolizer
from clinic.host.symbols.user_frames import UserFrames
from clinic.kernel.source.edits import decoded
from clinic.kernel.source.inline_includes import with_includes
from clinic.runner.crashes import suspect_of
from clinic.runner.feature import RunFeature
from clinic.runner.healed_source import CannotHeal, healed_source
from clinic.runner.remembered_workarounds import RememberedWorkarounds, locate_change
from clinic.runner.results import RunResults
from clinic.runner.suspects import case_of, compiler_of, merge_triage_into, run_triage
from clinic.runner.triage_options import SuspectSource, TriageOptions
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Job, Outcome
from clinic.triager import rules
from clinic.triager.bundle.reproducer import literal
from clinic.triager.case import Case
from clinic.triager.limits import TriageLimits
from clinic.triager.session import TriageSession

_BUDGET = 120.0  # seconds
_BUILDS_AS_IT_IS = "builds"  # in the store, in the place of a workaround
_UNFOLLOWED_INCLUDE = re.compile(rb"(?m)^[ \t]*#[ \t]*include[ \t]+\w")  # a macro names the file


class Healer(RunFeature):
    """Tries each source in a worker before the program's driver sees it, and caches the outcome on disk."""

    def __init__(self, triage_options: TriageOptions, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._triage_options = triage_options
        self._lock = threading.Lock()
        self._compilers: dict[tuple[str, str, str], DriverCompiler] = {}
        self._store = Store.of(triage_options.environment)
        self._this_run: dict[str, ReplacementSource | None] = {}
        self._triage_sessions: list[TriageSession] = []
        self.findings: list[Finding] = []
        self.reports: list[Report] = []
        self._remembered = RememberedWorkarounds(self.findings)

    def hook(self, context: HookContext) -> Hook:
        return Substitution(self._replacement_for, self._on_binary)

    def conclude(self, results: RunResults) -> None:
        results.add_from_triage(self.findings, next(iter(self.reports), None))

    def interrupt(self) -> None:
        """Closes the workers, which also ends a triage that is under way on another thread."""
        for compiler in self._compilers.values():
            compiler.close()
        for triage_session in self._triage_sessions:
            triage_session.close()

    def _replacement_for(self, process: Process, parsed: ParsedSource) -> ReplacementSource | None:
        """Gives None if the driver is to have the source as it is."""
        suspect = suspect_of(process, parsed, UserFrames(self._symbolizer, process.directory))
        with self._lock:
            try:
                compiler = self._compiler_of(parsed)
            except ClinicError as error:  # a driver that does not work in a worker cannot be tried
                self._remembered.note_unusable(suspect, str(error))
                return None
            with suppress(ClinicError):
                source = with_includes(parsed.unit)
                environment = self._triage_options.environment
                variables = {name: environment[name] for name in filter(quirks.COMPILER_VARIABLE.match, environment)}
                driver = parsed.device_name, compiler.about()[:2], file_state(parsed.library), variables
                entry = digest(("healed", parsed.unit.source, source, parsed.unit.options, driver))
                if entry not in self._this_run:
                    self._this_run[entry] = self._healed(entry, Job(source, parsed.unit.options), compiler, suspect)
                return self._this_run[entry]
        return None

    def _on_binary(self, process: Process, parsed: ParsedSource) -> None:
        if self._remembered:
            suspect = suspect_of(process, parsed, UserFrames(self._symbolizer, process.directory))
            with self._lock, suppress(ClinicError):
                self._remembered.note_binary(suspect, self._compiler_of(parsed))

    def _compiler_of(self, parsed: ParsedSource) -> DriverCompiler:
        key = parsed.library, parsed.device_name, parsed.unit.directory
        if key not in self._compilers:
            self._compilers[key] = compiler_of(parsed, self._triage_options.environment)
        return self._compilers[key]

    def _healed(
        self, entry: str, job: Job, compiler: DriverCompiler, suspect: SuspectSource
    ) -> ReplacementSource | None:
        """A workaround for wrong results has run on this driver, so it needs no trial build.

        It may also be for the workaround of a crash, if it was found in a recording of a healed run.
        """
        if found := self._remembered.applied(suspect, compiler):
            return found
        for_crash = self._recall_or_try(entry, job, compiler, suspect)
        if for_crash and (found := self._remembered.applied(suspect, compiler, for_crash)):
            return found
        self._remembered.note_near_miss(suspect, compiler)
        return for_crash

    def _recall_or_try(
        self, entry: str, job: Job, compiler: DriverCompiler, suspect: SuspectSource
    ) -> ReplacementSource | None:
        """Uses the cache's entry if it is valid, and otherwise makes a trial build."""
        if (workaround := self._store.load(entry)) == _BUILDS_AS_IT_IS:
            return None
        if workaround:
            with suppress(OSError, CannotHeal):
                case = case_of(suspect)
                replacement_source = _replacement_source(suspect, case, workaround)
                self.findings.append(_healed_finding(suspect, case, compiler.name, workaround, is_recalled=True))
                return replacement_source
        outcome = compiler.build(job)
        # PoCL compiles every kernel for a binary, so a wait there says nothing of the kernels that the program uses.
        is_stuck = outcome.status == "hang" and outcome.failure and outcome.failure.stage != "get-binary"
        if outcome.status == "crash" or is_stuck:
            return self._search_workaround(entry, outcome, compiler, suspect)
        if outcome.status == "ok" and not _UNFOLLOWED_INCLUDE.search(job.source):
            self._store.save(entry, _BUILDS_AS_IT_IS)
        return None

    def _search_workaround(
        self, entry: str, first: Outcome, compiler: DriverCompiler, suspect: SuspectSource
    ) -> ReplacementSource | None:
        """Triages a source on which the trial build has crashed or hung, and applies a verified workaround."""
        case, limits = case_of(suspect), TriageLimits(self._triage_options.budget or _BUDGET, needs_evidence=True)
        with closing(TriageSession(case, compiler.clone(), limits, self._triage_options.on_progress)) as triage_session:
            self._triage_sessions.append(triage_session)
            triage_session.observe(first)
            report = run_triage(triage_session, self._triage_options)
        self.reports.append(report)
        give_up = functools.partial(self._give_up, suspect, first, compiler, report)
        if not triage_session.evidence.may_have_workaround:
            return give_up(f"the fault is the kernel's ({report.summary}), so it gets no workaround")
        if not triage_session.healed or not (workaround := report.workaround):
            in_time = "" if triage_session.has_searched else f" within {limits.budget:g} s (`--budget`)"
            return give_up(f"no workaround was found{in_time}")
        if workaround.verified == "built":
            reason = "the workaround that was found could not be shown to keep its results"
            return give_up(reason)
        kept = dataclasses.asdict(workaround) | {"source": triage_session.healed.text, "status": first.status}
        kept |= {"verdict": report.verdict, "reason": report.summary}
        try:
            replacement_source = _replacement_source(suspect, case, kept)
        except CannotHeal as error:
            return give_up(f"the workaround was not applied: {error}")
        is_as_triaged = decoded(replacement_source.source) == triage_session.healed.text
        if not is_as_triaged and compiler.build(Job(replacement_source.source, replacement_source.options)).failure:
            reason = "the workaround builds only with the source's includes inlined"
            return give_up(reason)
        if not _UNFOLLOWED_INCLUDE.search(case.inlined.text):  # a change in that file would go unnoticed
            self._store.save(entry, kept)
        self.findings += [each for each in report.findings if each.rule == rules.BUNDLE.name]
        self.findings.append(_healed_finding(suspect, case, compiler.name, kept, is_recalled=False))
        return replacement_source

    def _give_up(
        self, suspect: SuspectSource, first: Outcome, compiler: DriverCompiler, report: Report, reason: str
    ) -> ReplacementSource | None:
        """Reports that there is no workaround. If the driver is sure to crash, gives a source that fails to build."""
        driver = compiler.name
        if _always_crashes(suspect, first, compiler):
            message = f"`{driver}` would have crashed on this source, and {reason}"
            refusal = Finding("", "error", "unknown", f"{message}; Clinic made the build fail")
            self.findings += (each for each in merge_triage_into(refusal, report) if each.rule == rules.BUNDLE.name)
            return ReplacementSource(f"#error {literal(f'Clinic: {message}')}\n".encode(), "", refusal)
        # A hang may only be a slow build, and the program may never ask for the kernel or the binary that crashes.
        verb = "hung" if first.status == "hang" else "crashed"
        note = finding(rules.NOT_HEALED, f"`{driver}` {verb} on this source in a trial build, and {reason}")
        self.findings += (each for each in merge_triage_into(note, report) if each.rule == rules.BUNDLE.name)
        self.findings.append(note)
        return None


def _always_crashes(suspect: SuspectSource, outcome: Outcome, compiler: DriverCompiler) -> bool:
    """Whether the driver crashes before any kernel of this source could run."""
    if outcome.status != "crash" or not outcome.failure:
        return False
    if outcome.failure.stage != "create-kernel":
        return outcome.failure.stage == "build"
    job = Job(suspect.parsed.unit.source, suspect.parsed.unit.options, "create-kernel")
    names = suspect.parsed.signatures.result() or {}
    return all(compiler.build(job._replace(only_kernel=name)).status == "crash" for name in names)


def _replacement_source(suspect: SuspectSource, case: Case, workaround: dict[str, str]) -> ReplacementSource:
    """Raises `CannotHeal`."""
    source = healed_source(case, workaround["source"], suspect.locate)
    return ReplacementSource(source.text, workaround["options"], locate=source.locate)


def _healed_finding(
    suspect: SuspectSource, case: Case, driver: str, workaround: dict[str, str], *, is_recalled: bool
) -> Finding:
    verb = "hangs" if workaround["status"] == "hang" else "crashes"
    message = f"`{driver}` {verb} on this source, so it was given a workaround in its place"
    advice = "apply the patch" if workaround["patch"] else f"build with `{workaround['options']}`"
    healed = finding(rules.HEALED, message, f"{advice}, since without `--heal` the program still fails")
    is_proved = workaround["verdict"] == "driver"
    healed.blame = "driver" if is_proved else "unknown"
    locate_change(healed, suspect, case, workaround["source"])
    details = [
        Detail("evidence" if is_proved else "not settled", workaround["reason"]),
        Detail("workaround", workaround["description"] + (" (remembered)" if is_recalled else "")),
        Detail("patch", workaround["patch"], kind="patch"),
        Detail(workaround["verified"], workaround["evidence"]),
    ]
    healed.details = [detail for detail in details if detail.text]
    return healed
