"""Turns the failures and logs of builds into findings: one for what several targets say alike."""

import itertools
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clinic.builder import rules
from clinic.findings.model import Build, Detail, Failure, Finding, Location
from clinic.findings.words import listed, quoted
from clinic.kernel.model import Span
from clinic.kernel.reporting import Reporter
from clinic.kernel.rule import plain
from clinic.kernel.sources import File
from clinic.kernel.stitching import Stitched

_SEVERITY = r"(?:fatal )?(error|warning): "
# clang's form, PoCL's with the severity first, and that of the EDG front end in old AMD and NVIDIA drivers.
_DIAGNOSTICS = [
    re.compile(rf"(?P<file>.*?):(?P<line>\d+):(?P<column>\d+):(?: in function .*?:)? {_SEVERITY}(?P<text>.*)"),
    re.compile(rf"{_SEVERITY}(?P<file>.*?):(?P<line>\d+):(?P<column>\d+)(?: <Spelling=.*?>)?: (?P<text>.*)"),
    re.compile(rf'"(?P<file>.*?)", line (?P<line>\d+)(?P<column>): {_SEVERITY}(?P<text>.*)'),
]
_TOKEN = re.compile(rb"\w+|\S|")
_MOST_DIAGNOSTICS = 50  # of one target
_DEEPEST = 16


class _Said(NamedTuple):
    is_error: bool
    location: Location | None
    message: str


def readable_stack(failure: Failure, deepest: int = _DEEPEST) -> str:
    frames = "\n".join(failure.stack[:deepest] + ("…",) * (len(failure.stack) > deepest))
    try:  # from the binutils that come with any C compiler
        return subprocess.run(["c++filt", "-p"], input=frames, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return frames


def evidence(failure: Failure) -> list[Detail]:
    details = [Detail("it says", failure.message)] * bool(failure.message)
    details += [Detail("stack", readable_stack(failure))] * bool(failure.stack)
    return [*details, Detail("signature", failure.signature)]


def what_happens(status: str, failure: Failure, *, is_plural: bool = False) -> str:
    verb = {"crash": "crash", "hang": "hang", "error": "refuse the source"}[status]
    verb = verb if is_plural else re.sub(r"^\w+", lambda word: word[0] + ("es" if word[0] == "crash" else "s"), verb)
    return f"{verb} at the stage `{failure.stage}` ({failure.how})"


class Logs:
    def __init__(self, stitched: Stitched) -> None:
        self._text = File("", stitched.text)
        self._reporter = Reporter(stitched.text, stitched.locate)

    def _location(self, file: str, line: int, column: int) -> Location | None:
        """A compiler has its own name for the source, which is gone by now. Any other file is a header."""
        if os.path.isfile(file) and os.path.basename(file) not in ("kernel.cl", "input.cl"):
            return Location(os.path.normpath(file), line, column or None)
        if file.endswith(".h") or not (text := self._text.line(line)):
            return None
        start = self._text.line_start(line) + (column - 1 if column else len(text) - len(text.lstrip()))
        token = _TOKEN.match(self._text.content, start)
        return self._reporter.location(Span(None, start, token.end() if token else start))

    def said(self, log: str) -> Iterator[_Said]:
        for line in log.splitlines():
            if found := next(filter(None, (pattern.match(line) for pattern in _DIAGNOSTICS)), None):
                location = self._location(found["file"], int(found["line"]), int(found["column"] or 0))
                yield _Said("error" in found.groups(), location, plain(re.sub(r" \[-W.*\]$", "", found["text"])))

    def findings(self, builds: list[Build]) -> Iterator[Finding]:
        alike: dict[object, list[Build]] = defaultdict(list)
        for build in builds:
            said = list(itertools.islice(dict.fromkeys(self.said(build.log)), _MOST_DIAGNOSTICS))
            for each in said:
                alike[each].append(build)
            if build.failure and not (build.status == "error" and any(each.is_error for each in said)):
                alike[build.failure.signature].append(build)
        for key, group in alike.items():
            names, first = quoted(build.target for build in group), group[0]
            if isinstance(key, _Said):
                finding = rules.finding(rules.REFUSAL if key.is_error else rules.REMARK, key.message)
                finding.location, finding.details = key.location, [Detail("from", names)]
            else:
                assert first.failure
                rule = {"crash": rules.CRASH, "hang": rules.HANG}.get(first.status, rules.REFUSAL)
                what = what_happens(first.status, first.failure, is_plural=len(group) > 1)
                finding = rules.finding(rule, f"{names} {what}")
                finding.details = (
                    [Detail("log", first.log or "(empty)")] if rule is rules.REFUSAL else evidence(first.failure)
                )
            yield finding


def outcomes(builds: list[Build]) -> str:
    """Such as "builds on `a` and `b`, crashes `c`"."""
    phrases = {"ok": "builds on", "error": "is refused by", "crash": "crashes", "hang": "hangs"}
    groups = {phrase: [each.target for each in builds if each.status == status] for status, phrase in phrases.items()}
    return "; ".join(f"{phrase} {listed(names)}" for phrase, names in groups.items() if names)


def history(builds: list[Build]) -> Iterator[str]:
    """Where a failure came and went, among the clangs of each chip."""
    for chip, group in itertools.groupby(builds, key=lambda build: build.target.partition("@")[0]):
        for before, after in itertools.pairwise(group):
            if before.status != after.status:
                old, new = (build.target.partition("@")[2] for build in (before, after))
                yield f"{chip}: {before.status} with {old}, {after.status} with {new}"
