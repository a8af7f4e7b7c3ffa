"""Reads the table of hazards, and registers the functions that find their constructs."""

import re
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from clinic.findings.words import listed
from clinic.kernel.analysis.integers.path_conditions import is_switched_off
from clinic.kernel.clang.tree import Node, Tree
from clinic.kernel.model import DriverVersion, Flaw
from clinic.kernel.rules.base import CHECKS, kernel_rule

Finder = Callable[[Tree], Iterable[Node]]
Entry = dict[str, Any]

_TEXT_WIDTH = 116  # that of a docstring in a function, as the other rules' texts have it


def _read(name: str) -> dict[str, Entry]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


BUILD_FAILURES, WRONG_RESULTS = _read("build_failures.toml"), _read("wrong_results.toml")
HAZARDS = BUILD_FAILURES | WRONG_RESULTS
RULE_FINDERS: dict[str, Finder] = {}
COMMON_FINDERS: dict[str, Finder] = {}


def versions_of(driver: Entry) -> tuple[DriverVersion, ...]:
    """Returns the versions that one of an entry's `drivers` stands for. One without a `family` stands for none."""
    numbers = re.findall(r"\d+(?:\.\d+)*", driver["versions"]) if "family" in driver else []
    return tuple(DriverVersion(driver["family"], number) for number in numbers)


def failure_of(driver: Entry) -> str:
    return f"{driver['name']} ({driver['versions']}) {driver['fails']}"


def hazard(find: Finder) -> Finder:
    """Registers a rule from a function that finds a construct, and from the entry of its name."""
    name = find.__name__.replace("_", "-")
    entry = HAZARDS[name]
    what, workaround = entry["what"], entry["workaround"]
    failures = listed(map(failure_of, entry["drivers"]))
    why = f"That is valid, but {failures}. To avoid it, {workaround}. Source: {entry['source']}."
    why = textwrap.fill(why, _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False)
    examples = (f"{title}:\n{textwrap.indent(entry[title.lower()], '    ')}" for title in ("Bad", "Good"))
    text = f"{what[0].upper()}{what[1:]}.\n\n{why}\n\n" + "\n".join(examples)
    drivers = tuple(each for driver in entry["drivers"] for each in versions_of(driver))

    def live(tree: Tree) -> Iterator[Node]:
        """A compiler may crash on code that never runs, but that code gives no wrong result."""
        return (node for node in find(tree) if name in BUILD_FAILURES or not is_switched_off(node))

    def check(tree: Tree) -> Iterator[Flaw]:
        message = f"{what}: that is valid, but {failures}"
        return (Flaw(node.span, message, workaround, is_harmless_here=True, drivers=drivers) for node in live(tree))

    check.__module__ = find.__module__  # it decides the order of the checks
    CHECKS.append((kernel_rule(name, text, "", entry["severity"], "driver"), check))
    RULE_FINDERS[name] = live
    return find


def common(name: str) -> Callable[[Finder], Finder]:
    """Registers a function that finds a construct which is too common to report, since it fails only for some data.

    It makes no rule. Its nodes are only compared with an operation that is proved wrong.
    """

    def decorate(find: Finder) -> Finder:
        COMMON_FINDERS[name] = find
        return find

    return decorate
