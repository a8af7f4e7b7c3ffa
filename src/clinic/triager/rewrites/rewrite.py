"""What a rewrite is: a general change that keeps a source's meaning, and needs none in the host code."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clinic.kernel.edits import Change
from clinic.kernel.syntax import Syntax
from clinic.kernel.tree import Function, Node

# What it may cost at run time.
FREE, CHEAP, DEAR = range(3)


class Site(NamedTuple):
    """One place at which a rewrite applies."""

    description: str
    change: Change
    function: str
    focus: str  # the text that it is about, by which it is known again in a changed source


SiteFinder = Callable[[Syntax], Iterable[Site]]


class Rewrite(NamedTuple):
    cost: int
    find_sites: SiteFinder
    # The conditions that it checks on the tree are enough to show, by the rules of OpenCL C, that the meaning is kept.
    is_proved: bool


REWRITES: dict[str, Rewrite] = {}


def rewrite(cost: int, *, is_proved: bool = False) -> Callable[[SiteFinder], SiteFinder]:
    def register(function: SiteFinder) -> SiteFinder:
        REWRITES[function.__name__] = Rewrite(cost, function, is_proved)
        return function

    return register


def site(description: str, function: Function | None, focus: Node, change: Change) -> Site:
    return Site(description, change, function.name if function else "", "".join(focus.source.split()))
