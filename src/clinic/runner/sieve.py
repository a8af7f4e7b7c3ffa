"""Which of a run's findings the user wants to see."""

from collections.abc import Collection
from typing import NamedTuple

from clinic.findings.baseline import Baseline
from clinic.findings.model import Finding
from clinic.settings import Project


class Sieve(NamedTuple):
    rules: frozenset[str]
    known: Baseline
    project: Project
    selected: Collection[str]  # by the caller, which overrules what the project ignores

    def wants(self, finding: Finding) -> bool:
        """An error stays wherever it is, since Clinic may have stopped that call or dropped that access."""
        if finding.rule not in self.rules:
            return False
        file = finding.location.file if finding.location else None
        if not file or finding.severity == "error":
            return True
        is_ignored = finding.rule in self.project.scope(file).ignore and finding.rule not in self.selected
        return not is_ignored and not self.project.excludes(file)
