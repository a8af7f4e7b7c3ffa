"""The findings that a project has chosen to live with for now.

A finding is known by its rule, its file and the text of its line, so it stays known when lines above it come and go.
"""

import json
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.findings.files import replace
from clinic.findings.model import Finding, Report
from clinic.findings.sources import source_line, source_lines
from clinic.findings.words import counted

DEFAULT = "clinic-baseline.json"
_FORMAT = 1
_LARGEST = 32 << 20


class _Mark(NamedTuple):
    rule: str
    file: str  # from the baseline's folder; empty for a place without a line
    text: str  # of the line, or else the function and the call


def _squeezed(line: str) -> str:
    """Nor do indentation and the encoding of a comment tell two lines apart."""
    return " ".join(line.encode("ascii", "ignore").decode().split())


def _can_be_known(finding: Finding) -> bool:
    """A crash, or a file that could not be checked, is never put aside."""
    return finding.location is not None and finding.blame != "unknown"


class Baseline:
    """Without a path, nothing is known. With `update`, what it is shown becomes known, and `close` stores that."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, update: bool = False) -> None:
        self._path = Path(path or DEFAULT).absolute()
        self._update = update
        self._known: Counter[_Mark] = Counter()
        self._hidden = 0
        if update and not self._path.parent.is_dir():
            raise ClinicError(f"cannot write the baseline `{path}`: there is no such folder")
        if self._path.exists() if update else path:
            self._read()

    def _read(self) -> None:
        try:
            with self._path.open("rb") as stream:
                document = json.loads(stream.read(_LARGEST))
            if document["baseline"] > _FORMAT:
                raise ClinicError(f"the baseline `{self._path}` is of a later version of Clinic")
            for entry in document["findings"]:
                self._known[_Mark(*(str(entry[name]) for name in _Mark._fields))] += int(entry["count"])
        except OSError as error:
            hint = "; `--update-baseline` makes it" * isinstance(error, FileNotFoundError)
            raise ClinicError(
                f"cannot read the baseline `{self._path}`: {str(error.strerror).lower()}{hint}"
            ) from error
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            what = f"it is not JSON ({error})" if isinstance(error, json.JSONDecodeError) else "it is no baseline"
            raise ClinicError(f"cannot use `{self._path}` as the baseline: {what}") from error

    def _mark(self, finding: Finding) -> _Mark:
        place = finding.location
        if place and place.file and place.line and (line := source_line(place.file, place.line)) is not None:
            return _Mark(finding.rule, Path(os.path.relpath(place.file, self._path.parent)).as_posix(), _squeezed(line))
        return _Mark(finding.rule, "", " ".join(filter(None, (place.function if place else None, finding.call))))

    def new(self, findings: list[Finding]) -> list[Finding]:
        """Those that are not known. Of equal lines in a file, as many are known as there were."""
        if not (self._known or self._update):
            return findings
        seen: Counter[_Mark] = Counter()
        kept = []
        for finding in findings:
            mark = self._mark(finding)
            seen[mark] += 1
            if self._update and _can_be_known(finding):
                self._known[mark] = max(self._known[mark], seen[mark])
            if seen[mark] > self._known[mark]:
                kept.append(finding)
        self._hidden += len(findings) - len(kept)
        return kept

    def _is_still_there(self, mark: _Mark) -> bool:
        return not mark.file or mark.text in map(_squeezed, source_lines(str(self._path.parent / mark.file)))

    def close(self, report: Report) -> Report:
        """Says in the report what was left out of it."""
        if self._hidden:
            report.summary += f"; {counted(self._hidden, 'more finding')} in the baseline"
        if self._update:
            marks = sorted(filter(self._is_still_there, self._known), key=lambda mark: (mark.file, mark))
            entries = ",\n".join(f"  {json.dumps(mark._asdict() | {'count': self._known[mark]})}" for mark in marks)
            try:
                replace(self._path, f'{{"baseline": {_FORMAT}, "findings": [\n{entries}\n]}}\n'.encode())
            except OSError as error:
                raise ClinicError(f"cannot write the baseline `{self._path}`: {str(error.strerror).lower()}") from error
        return report
