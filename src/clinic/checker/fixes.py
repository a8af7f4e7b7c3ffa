"""Applies the fixes that are marked safe. Only the bytes that they name change, so encodings and line ends stay."""

import difflib
import os
from collections import defaultdict
from pathlib import Path

from clinic.errors import ClinicError
from clinic.findings.files import replace
from clinic.findings.model import Edit, Report


def _edits(report: Report) -> dict[str, list[Edit]]:
    by_file = defaultdict(list)
    for finding in report.findings:
        for edit in finding.fix.edits if finding.fix and finding.fix.safe else ():
            by_file[edit.file].append(edit)
    return by_file


def _edited(content: bytes, edits: list[Edit]) -> tuple[bytes, int]:
    """Skips an edit that overlaps another, or whose text is no longer there."""
    limit, count = len(content), 0
    for edit in sorted(set(edits), key=lambda edit: -edit.start):
        if edit.end <= limit and content[edit.start : edit.end] == edit.old.encode("latin-1"):
            content = content[: edit.start] + edit.new.encode("latin-1") + content[edit.end :]
            limit, count = edit.start, count + 1
    return content, count


def fix(report: Report) -> int:
    """Applies a report's safe fixes to its files, each of which is replaced in one step. Gives their number."""
    total = 0
    for file, edits in _edits(report).items():
        path = Path(file)
        try:
            content, count = _edited(path.read_bytes(), edits)
            if count:
                replace(path, content)
        except OSError as error:
            raise ClinicError(f"cannot fix `{file}`: {(error.strerror or str(error)).lower()}") from error
        total += count
    return total


def diff(report: Report) -> bytes:
    """What `fix` would do, as a patch for `patch -p0`."""
    files = ((file, Path(file).read_bytes(), edits) for file, edits in _edits(report).items())
    return b"".join(patch(file, old, _edited(old, edits)[0]) for file, old, edits in files)


def patch(file: str, old: bytes, new: bytes) -> bytes:
    name = os.fsencode(file) + b"\t"
    lines = difflib.diff_bytes(
        difflib.unified_diff, old.splitlines(keepends=True), new.splitlines(keepends=True), name, name
    )
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
