"""The rewrites that a workaround is made of."""

from clinic.kernel.syntax import Syntax
from clinic.kernel.tree import Tree
from clinic.triager.rewrites import aggregates, calls, constants, synchronisation, variables
from clinic.triager.rewrites.conditions import redeclared_types
from clinic.triager.rewrites.layout import Layout
from clinic.triager.rewrites.rewrite import REWRITES, Site

__all__ = ["REWRITES", "Site", "aggregates", "calls", "constants", "sites", "synchronisation", "variables"]


def sites(tree: Tree, name: str, opaque_macros: frozenset[str] = frozenset()) -> list[Site]:
    """None in a source that does not compile. `opaque_macros` are those that could not be expanded beforehand."""
    if tree.has_errors:
        return []
    syntax = Syntax(tree)
    layout = Layout(syntax.text, opaque_macros, redeclared_types(syntax))
    changes = ((site, layout.fitted(site.change)) for site in REWRITES[name].find_sites(syntax))
    return list(dict.fromkeys(site._replace(change=change) for site, change in changes if change))
