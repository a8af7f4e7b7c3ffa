"""Answers a test runner that asks, between its tests, what has been found.

A question is a JSON object. Its `step` names one of `_Runner`'s methods, and the rest are that method's arguments.
"""

import copy
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding
from clinic.findings.rules import selection
from clinic.findings.text import finding_text
from clinic.host.examiner import Examiner
from clinic.runner import verdict
from clinic.runner.sieve import Sieve

Found = list[tuple[object, Finding]]
Answer = dict[str, Any]

_PATIENCE = 120.0  # seconds, for the conclusions on a process that has ended


@dataclass(eq=False)
class _Test:
    name: str
    ignored: frozenset[str]
    worker: str


@dataclass(eq=False)
class _Entry:
    subject: object
    finding: Finding
    test: _Test | None


@dataclass(eq=False)
class _Member:
    """A process that runs tests, or that descends from one."""

    examiner: Examiner
    parent: "_Member | None"  # the nearest runner above it
    born_in: _Test | None
    runner: "_Runner | None" = None
    concluded: threading.Event = field(default_factory=threading.Event)

    @property
    def test(self) -> _Test | None:
        return (self.runner and self.runner.test) or self.born_in


def _ancestors(pid: int) -> Iterator[int]:
    with suppress(OSError, ValueError, IndexError):
        while pid > 1:
            yield (pid := int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]))


def _shown(entries: list[_Entry]) -> Answer:
    findings = verdict.merged([(each.subject, copy.deepcopy(each.finding)) for each in entries])
    for entry in entries:
        entry.finding.details.append(verdict.SHOWN)
    return {"findings": [{"rule": f.rule, "severity": f.severity, "text": finding_text(f)} for f in findings]}


class _Runner:
    def __init__(self, member: _Member, checkpoints: "Checkpoints") -> None:
        self.test: _Test | None = None
        self.unshown: list[_Entry] = []
        self._member = member
        self._all = checkpoints
        self._last_errors: list[_Entry] = []

    def _gather(self, *, has_failed: bool = False, phase: str = "teardown") -> None:
        found = self._all.interim(self._member.examiner, has_failed, phase)
        self._all.file(found, self._member.test, self)
        self._all.wait_for_the_dead(self._member)

    def _take(self, is_wanted: Callable[[_Entry], bool]) -> list[_Entry]:
        with self._all.lock:
            taken = list(filter(is_wanted, self.unshown))
            self.unshown = [each for each in self.unshown if not is_wanted(each)]
        return taken

    def _turn_to(self, test: _Test | None) -> None:
        self.test = test
        self._member.examiner.start_afresh(test.ignored if test else frozenset())

    def greet(self) -> Answer:
        examiner = self._member.examiner
        return {"sanitizes": examiner.sanitizer is not None, "is_strict": examiner.is_strict}

    def begin(self, test: str, ignore: list[str], worker: str) -> Answer:
        self._gather()
        self._turn_to(_Test(test, frozenset(ignore), worker))
        try:
            selection((), ignore)
        except ClinicError as error:
            return {"problem": str(error)}
        return {}

    def end(self, phase: str, has_failed: bool) -> Answer:
        """Gives the test's errors. What its set-up has begun is judged with its call."""
        self._gather(has_failed=has_failed, phase=phase)
        test = self.test
        self._last_errors = self._take(lambda e: bool(test) and e.test is test and e.finding.severity == "error")
        if phase in ("teardown", "collect"):
            self._turn_to(None)
        return _shown(self._last_errors)

    def excuse(self) -> Answer:
        """The test was expected to fail."""
        self._all.drop(self._last_errors)
        return {}

    def mourn(self, worker: str) -> Answer:
        """Gives the errors of the test in which a worker has died."""
        dying = [each for each in self._all.below(self._member) if each.test and each.test.worker == worker]
        for member in (each for each in dying if each.runner):
            member.examiner.process.channel.has_hung_up(seconds=5)
        self._all.wait_for_the_dead(self._member)
        last = self._all.last_tests.get(worker)
        return _shown(self._take(lambda e: bool(last) and e.test is last and e.finding.severity == "error"))

    def sum_up(self) -> Answer:
        """Gives all that no test's report has."""
        self._gather()
        self._turn_to(None)
        members = [self._member, *self._all.below(self._member)]
        calls = self._all.calls + sum(self._all.calls_of(each) for each in members)
        return _shown(self._take(lambda _: True)) | {"calls": calls}


class Checkpoints:
    """Keeps the findings of the processes that run tests, and of those that they start."""

    def __init__(self, interim: Callable[[Examiner, bool, str], Found], sieve: Sieve) -> None:
        self.interim = interim
        self.lock = threading.RLock()
        self.calls = 0  # of the members that have ended
        self.last_tests: dict[str, _Test | None] = {}  # of the workers that have ended
        self._sieve = sieve
        self._members: dict[Examiner, _Member] = {}
        self._entries: list[_Entry] = []

    @property
    def findings(self) -> Found:
        return [(entry.subject, entry.finding) for entry in self._entries]

    def started(self, examiner: Examiner) -> None:
        with self.lock:
            runners = {each.examiner.process.pid: each for each in self._members.values() if each.runner}
            above = (runners[pid] for pid in _ancestors(examiner.process.pid) if pid in runners) if runners else ()
            if parent := next(iter(above), None):
                self._members[examiner] = _Member(examiner, parent, parent.test)
                examiner.start_afresh(parent.test.ignored if parent.test else frozenset())

    def has(self, examiner: Examiner) -> bool:
        return examiner in self._members

    def answer(self, examiner: Examiner, question: bytes) -> bytes:
        with self.lock:
            member = self._members.setdefault(examiner, _Member(examiner, None, None))
            member.runner = member.runner or _Runner(member, self)
        arguments = json.loads(question)
        return json.dumps(getattr(member.runner, arguments.pop("step"))(**arguments)).encode()

    def ended(self, examiner: Examiner, found: Found) -> None:
        """What a member leaves goes to the nearest runner that still lives."""
        with self.lock:
            member = self._members.pop(examiner)
            heir = member.parent
            while heir and heir.concluded.is_set():
                heir = heir.parent
            if heir and heir.runner and member.runner:
                heir.runner.unshown += member.runner.unshown
            if member.runner and member.runner.test:
                self.last_tests[member.runner.test.worker] = member.runner.test
            self.file(found, member.test, heir.runner if heir else None)
            self.calls += examiner.process.region.header.sequence
            member.concluded.set()

    def file(self, found: Found, test: _Test | None, runner: _Runner | None) -> None:
        ignored = test.ignored if test else frozenset()
        wanted = [(subject, each) for subject, each in found if self._sieve.wants(each) and each.rule not in ignored]
        with self.lock:
            new = set(map(id, self._sieve.known.new([finding for _, finding in wanted])))
            entries = [_Entry(subject, finding, test) for subject, finding in wanted if id(finding) in new]
            for entry in entries if test else ():
                entry.finding.details.insert(0, Detail(verdict.TEST, test.name if test else ""))
            self._entries += entries
            if runner:
                runner.unshown += entries

    def drop(self, entries: list[_Entry]) -> None:
        with self.lock:
            self._entries = [each for each in self._entries if each not in entries]

    def below(self, member: _Member) -> list[_Member]:
        with self.lock:
            children = [each for each in self._members.values() if each.parent is member]
            return [*children, *(each for child in children for each in self.below(child))]

    def calls_of(self, member: _Member) -> int:
        with self.lock:
            return 0 if member.concluded.is_set() else int(member.examiner.process.region.header.sequence)

    def wait_for_the_dead(self, member: _Member) -> None:
        for each in self.below(member):
            if each.examiner.process.channel.has_hung_up():
                each.concluded.wait(_PATIENCE)
