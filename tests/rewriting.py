"""Applies the rewrites of workarounds to a source, with the checks that a search makes."""

from launches import front_end

from clinic.kernel.model import Dialect, Unit
from clinic.kernel.source.edits import applied, compatible, encoded
from clinic.triager.workaround.rewrite_checks import expression_types, retyped
from clinic.triager.workaround.rewrites import sites


def sites_of(text, name, options=""):
    return front_end().on_tree(sites, Unit(encoded(text), options, "/", Dialect()), name)


def rewritten(text, names, *, options="", checks_types=True):
    """Applies each rewrite in turn at all of its sites. Each must have one, and keep the types and the lines."""
    for name in names.split():
        changes = compatible(site.change for site in sites_of(text, name, options))
        assert changes, f"{name} applies nowhere in\n{text}"
        edits = [edit for change in changes for edit in change]
        changed = applied(text, edits)
        assert changed.count("\n") == text.count("\n")
        if checks_types:
            units = (Unit(encoded(each), options, "/", Dialect()) for each in (text, changed))
            assert not (
                found := retyped(text, edits, *(front_end().on_tree(expression_types, each) for each in units))
            ), found
        text = changed
    return text
