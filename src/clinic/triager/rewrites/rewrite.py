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


Rewrite = Callable[[Syntax], Iterable[Site]]
REWRITES: dict[str, tuple[int, Rewrite]] = {}


def rewrite(cost: int) -> Callable[[Rewrite], Rewrite]:
    def register(function: Rewrite) -> Rewrite:
        REWRITES[function.__name__] = cost, function
        return function

    return register


def site(description: str, function: Function | None, focus: Node, change: Change) -> Site:
    return Site(description, change, function.name if function else "", "".join(focus.source.split()))
