"""Defines a rewrite: a general change that keeps a kernel's meaning, and needs no change in the host code."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.source.edits import Change

# What a rewrite may cost the kernel at run time.
FREE, CHEAP, EXPENSIVE = range(3)


class RewriteSite(NamedTuple):
    """One place at which a rewrite applies."""

    description: str
    change: Change
    function: str
    focus: str  # the code that it changes, without white space; this identifies it in a changed source
    line: int = 0  # of its last edit, if a search tells sites with the same code apart


SiteFinder = Callable[[Syntax], Iterable[RewriteSite]]


class Rewrite(NamedTuple):
    """One kind of change, with the function that finds where it applies."""

    cost: int
    find_sites: SiteFinder
    # The conditions that it checks on the tree are enough to show, by the rules of OpenCL C, that the meaning is kept.
    is_proved: bool
    # It is meant for a compiler that gives wrong results, and is not tried on one that crashes.
    is_for_wrong_results: bool = False


def rewrite(cost: int, *, is_proved: bool = False) -> Callable[[SiteFinder], Rewrite]:
    """Turns a function that finds sites into a `Rewrite`, which must then be listed in `REWRITES`."""
    return lambda function: Rewrite(cost, function, is_proved)


def for_wrong_results(cost: int, *, is_proved: bool = False) -> Callable[[SiteFinder], Rewrite]:
    """Does as `rewrite`, for one that is not tried on a compiler that crashes."""
    return lambda function: Rewrite(cost, function, is_proved, is_for_wrong_results=True)


def site(description: str, function: Function | None, focus: Node, change: Change) -> RewriteSite:
    return RewriteSite(description, change, function.name if function else "", "".join(focus.source.split()))
