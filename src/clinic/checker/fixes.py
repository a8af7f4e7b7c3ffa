"""Applies the fixes that are marked safe. Only the bytes that they name change, so encodings and line ends stay."""

import dataclasses
import difflib
import io
import os
from collections import defaultdict
from pathlib import Path

from clinic.errors import ClinicError
from clinic.findings.files import identity, reason, replace
from clinic.findings.model import Edit, Report
from clinic.findings.words import counted


def _edits(report: Report) -> dict[str, list[Edit]]:
    """A file that has several names gets its edits under one of them."""
    by_file, names = defaultdict(list), dict[object, str]()
    for finding in report.findings:
        for edit in finding.fix.edits if finding.fix and finding.fix.safe else ():
            name = names.setdefault(identity(edit.file), edit.file)
            by_file[name].append(dataclasses.replace(edit, file=name))
    return by_file


def _fits(content: bytes, edit: Edit) -> bool:
    """`0.5` is still there in `0.5f`, but must not get a second `f`."""
    is_made = len(edit.new) > len(edit.old) and content.startswith(edit.new.encode("latin-1"), edit.start)
    return content[edit.start : edit.end] == edit.old.encode("latin-1") and not is_made


def _edited(content: bytes, edits: list[Edit]) -> tuple[bytes, int]:
    """Skips an edit that overlaps another, and all of them if the file has changed since it was checked."""
    if not all(_fits(content, edit) for edit in edits):
        return content, 0
    limit, count = len(content), 0
    for edit in sorted(set(edits), key=lambda edit: (-edit.start, edit.end, edit.new)):
        if edit.end <= limit:
            content = content[: edit.start] + edit.new.encode("latin-1") + content[edit.end :]
            limit, count = edit.start, count + 1
    return content, count


def fix(report: Report) -> int:
    """Applies a report's safe fixes to its files, and gives their number.

    A file that cannot be written stays as it was. The others are fixed, and then `ClinicError` is raised.
    """
    total, failures = 0, []
    for file, edits in _edits(report).items():
        path = Path(file)
        try:
            content, count = _edited(path.read_bytes(), edits)
            if count:
                replace(path, content)
        except OSError as error:
            failures.append(f"cannot fix `{file}`: {reason(error)}")
        else:
            total += count
    if failures:
        raise ClinicError("; ".join(failures + [f"made {counted(total, 'change')} in other files"] * bool(total)))
    return total


def diff(report: Report) -> bytes:
    """What `fix` would do, as a patch for `patch -p0`."""
    files = ((file, Path(file).read_bytes(), edits) for file, edits in _edits(report).items())
    return b"".join(patch(file, old, _edited(old, edits)[0]) for file, old, edits in files)


def patch(file: str, old: bytes, new: bytes) -> bytes:
    name = os.fsencode(file) + b"\t"
    old_lines, new_lines = (io.BytesIO(text).readlines() for text in (old, new))  # for `patch`, only LF ends a line
    lines = difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, name, name)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
