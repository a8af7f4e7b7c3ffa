"""`run --heal` for wrong results: applies the workarounds that `clinic triage` has verified on a recording."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path

from clinic.builder.rules import finding
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding, Related
from clinic.host.state.sources import ReplacementSource
from clinic.kernel.model import Span
from clinic.kernel.source.edits import between, decoded
from clinic.kernel.source.header_snapshots import take_snapshot
from clinic.kernel.source.inline_includes import with_includes
from clinic.runner.healed_source import CannotHeal, healed_source
from clinic.runner.suspects import case_of
from clinic.runner.triage_options import SuspectSource
from clinic.targets.model import Compiler
from clinic.triager import rules
from clinic.triager.case import Case
from clinic.triager.workaround.remembered import (
    RememberedWorkaround,
    all_remembered,
    driver_of,
    removal_command,
    source_digest,
)

_SHARED_LINES = 0.5  # a source that has this share of another's lines counts as a later version of it
_AGAIN = "record this run with `--record`, and give that to `clinic triage`"


def locate_change(healed: Finding, suspect: SuspectSource, case: Case, changed: str, *, is_last: bool = False) -> None:
    """Puts a finding at the first or the last change that a workaround makes, or else at the host's build."""
    spans = [Span(None, start, max(end, start + 1)) for start, end, _ in between(case.program.text, changed)]
    healed.location = next(
        filter(None, map(case.reporter.location, spans[-1:] if is_last else spans[:1])), suspect.built_at
    )
    if suspect.built_at and suspect.built_at != healed.location:
        healed.related.append(Related(suspect.built_at, "it is built here"))


def _replaced(suspect: SuspectSource, replacement: ReplacementSource) -> SuspectSource:
    parsed = copy.copy(suspect.parsed)
    parsed.unit = parsed.unit._replace(source=replacement.source, options=replacement.options)
    return suspect._replace(parsed=parsed, locate=replacement.locate or suspect.locate)


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()}


def _may_need(text: str, options: str, entry: RememberedWorkaround) -> bool:
    """Whether a source is a version of the entry's, to which the user has not applied the workaround."""
    lines, old = _lines(text), _lines(entry.original)
    if len(lines & old) < _SHARED_LINES * len(old) or not re.search(rf"\b{re.escape(entry.kernel)}\b", text):
        return False
    if entry.changed != entry.original:
        added = _lines(entry.changed) - old
        return not added <= lines if added else not lines.isdisjoint(old - _lines(entry.changed))
    given, before, after = (set(each.split()) for each in (options, entry.options, entry.changed_options))
    return not after - before <= given or not given.isdisjoint(before - after)


def _origin(path: Path, entry: RememberedWorkaround) -> Detail:
    return Detail(
        "from", f"`clinic triage` of `{entry.recording}`, on {entry.date}; `{removal_command(path)}` drops it"
    )


class RememberedWorkarounds:
    """Serves one run. It appends what it does to `findings`."""

    def __init__(self, findings: list[Finding]) -> None:
        self._findings = findings
        self._entries, problems = all_remembered()
        for path, problem in problems.items():
            message = f"the workaround for wrong results in `{path}` was not used, since {problem}"
            findings.append(finding(rules.NOT_HEALED, message, "delete it, and triage the recording again"))

    def __bool__(self) -> bool:
        return bool(self._entries)

    def _for_source(self, suspect: SuspectSource) -> dict[Path, RememberedWorkaround]:
        unit = suspect.parsed.unit
        try:
            key = source_digest(unit.source, with_includes(unit), take_snapshot(unit).values())
        except ClinicError:  # its options cannot be read
            return {}
        return {path: entry for path, entry in self._entries.items() if entry.source_digest == key}

    def _matching(self, suspect: SuspectSource, compiler: Compiler) -> tuple[Path, RememberedWorkaround] | None:
        wanted = suspect.parsed.unit.options, driver_of(compiler.about())
        entries = self._for_source(suspect).items()
        return next(((path, entry) for path, entry in entries if (entry.options, entry.driver) == wanted), None)

    def applied(
        self, suspect: SuspectSource, compiler: Compiler, replacement: ReplacementSource | None = None
    ) -> ReplacementSource | None:
        """Returns the source, or its `replacement`, with all its workarounds. Returns None if it has none.

        A recording of a healed run holds the healed source, so one workaround may be for the result of another.
        """
        found, used = None, set()
        suspect = _replaced(suspect, replacement) if replacement else suspect
        while self._entries and (matching := self._matching(suspect, compiler)) and matching[0] not in used:
            (path, entry), case = matching, case_of(suspect)
            used.add(path)
            try:
                source = healed_source(case, entry.changed, suspect.locate)
            except CannotHeal as error:
                self._note(suspect, compiler.name, path, entry, str(error), "apply the patch in the bundle")
                break
            found = ReplacementSource(source.text, entry.changed_options, locate=source.locate)
            self._findings.append(_healed_finding(suspect, case, compiler.name, path, entry))
            suspect = _replaced(suspect, found)
        return found

    def note_near_miss(self, suspect: SuspectSource, compiler: Compiler) -> None:
        """Says so if a source that gets no workaround is like one that has one, on the same kind of driver."""
        if self._entries and not self._matching(suspect, compiler):
            for _, path, entry, why in sorted(self._near_misses(suspect, compiler))[:1]:
                self._note(suspect, compiler.name, path, entry, why, f"if the results may still be wrong, {_AGAIN}")

    def note_binary(self, suspect: SuspectSource, compiler: Compiler) -> None:
        """Takes the source of a binary that the program has loaded."""
        if matching := self._matching(suspect, compiler):
            why = "the program loads a binary that was built without it"
            self._note(suspect, compiler.name, *matching, why, "delete the saved binary, so that the source is built")

    def note_unusable(self, suspect: SuspectSource, problem: str) -> None:
        """Takes a source whose driver does not start in a worker."""
        for path, entry in list(self._for_source(suspect).items())[:1]:
            why = f"the driver's version is not known ({problem})"
            self._note(suspect, entry.platform, path, entry, why, "apply the patch in the bundle")

    def _near_misses(
        self, suspect: SuspectSource, compiler: Compiler
    ) -> Iterator[tuple[int, Path, RememberedWorkaround, str]]:
        """Yields entries with the number of their differences, and a clause on those."""
        unit, driver, same_source = suspect.parsed.unit, driver_of(compiler.about()), self._for_source(suspect)
        text = decoded(with_includes(unit))
        for path, entry in self._entries.items():
            if entry.platform != driver[0] or not _may_need(text, unit.options, entry):
                continue
            clauses = [] if path in same_source else ["the source or a header has changed"]
            if entry.options != unit.options:
                clauses.append("it was verified with other build options")
            if entry.driver != driver:
                clauses.append(f"it was verified for driver version {entry.driver_version} on `{entry.device}`")
            yield len(clauses), path, entry, ", and ".join(clauses)

    def _note(
        self, suspect: SuspectSource, driver: str, path: Path, entry: RememberedWorkaround, why: str, help: str
    ) -> None:
        message = f"the workaround for wrong results of `{entry.kernel}` on `{driver}` was not applied, since {why}"
        note = finding(rules.NOT_HEALED, message, help)
        note.location, note.details = suspect.built_at, [_origin(path, entry)]
        self._findings.append(note)


def _healed_finding(
    suspect: SuspectSource, case: Case, driver: str, path: Path, entry: RememberedWorkaround
) -> Finding:
    patch = case.patch(entry.changed).decode(errors="replace")
    message = (
        f"`{driver}` gives wrong results for `{entry.kernel}`, so it was given a workaround in place of this source"
    )
    advice = "apply the patch" if patch else entry.description
    healed = finding(rules.HEALED, message, f"{advice}, since without `--heal` the results are still wrong")
    locate_change(healed, suspect, case, entry.changed, is_last=True)  # a new helper comes before its use
    details = [
        Detail("evidence", entry.fault),
        Detail("workaround", entry.description),
        Detail("patch", patch, kind="patch"),
        Detail("ran", entry.evidence),
        _origin(path, entry),
    ]
    healed.details = [detail for detail in details if detail.text]
    return healed
