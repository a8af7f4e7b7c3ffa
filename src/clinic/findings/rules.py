"""The registry of rules. A rule's documentation is the docstring of its check."""

import inspect
import re
import textwrap
from collections.abc import Collection, Iterable
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.findings.model import Blame, Severity


class Documentation(NamedTuple):
    summary: str
    why: str
    bad: str
    good: str


class Rule(NamedTuple):
    name: str
    severity: Severity
    blame: Blame
    text: str  # a summary, paragraphs, and then examples under `Bad:` and `Good:`
    error: str | None = None
    probe: bool = False  # a note, unless the program uses what the call did not give it, or dies of it
    also: tuple[str, ...] = ()  # further error codes that it gives or explains
    spec: str | None = None
    is_kernels: bool = False  # it is about OpenCL C, and so are its examples
    is_targets: bool = False  # it is about a driver or a compiler, outside any program
    is_sanitizers: bool = False  # it is found as a kernel runs

    @property
    def documentation(self) -> Documentation:
        prose, *examples = re.split(r"^(?:Bad|Good):\n", inspect.cleandoc(self.text), flags=re.MULTILINE)
        summary, _, why = prose.partition("\n\n")
        bad, good = [textwrap.dedent(example).strip() for example in examples] or ("", "")
        return Documentation(" ".join(summary.split()), why.strip(), bad, good)


RULES: dict[str, Rule] = {}


def register(rule: Rule) -> Rule:
    if RULES.setdefault(rule.name, rule) is not rule:
        raise ValueError(f"two rules are called {rule.name}")
    return rule


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, list(choices), n=1)), None)


def selection(select: Collection[str], ignore: Collection[str]) -> frozenset[str]:
    """The names of the rules that `--select` and `--ignore` leave."""
    for name in (*select, *ignore):
        if name not in RULES:
            near = suggestion(name, RULES)
            hint = f"did you mean `{near}`?" if near else "`clinic explain` lists them"
            raise ClinicError(f"there is no rule `{name}`; {hint}")
    return frozenset(select or RULES) - frozenset(ignore)
