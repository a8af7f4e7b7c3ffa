"""The rewrites that a workaround is made of."""

from clinic.kernel.syntax import Syntax
from clinic.kernel.tree import Tree
from clinic.triager.rewrites import aggregates, calls, constants, synchronisation, variables
from clinic.triager.rewrites.rewrite import REWRITES, Site

__all__ = ["REWRITES", "Site", "aggregates", "calls", "constants", "sites", "synchronisation", "variables"]


def sites(tree: Tree, name: str) -> list[Site]:
    """None in a source that does not compile."""
    return [] if tree.has_errors else list(dict.fromkeys(REWRITES[name][1](Syntax(tree))))
