"""What the front end's worker can be asked."""

import gc
import pkgutil
import sys
from typing import Any

from clinic.kernel.model import Flaw, Unit
from clinic.kernel.parse import parse
from clinic.kernel.signatures import is_settled, signatures

__all__ = ["flaws", "flaws_and_usages", "is_settled", "on_tree", "signatures"]


def flaws(unit: Unit, rules: frozenset[str]) -> list[Flaw]:
    found: list[Flaw] = on_tree("clinic.kernel.examine:examine", unit, rules)
    return found


def flaws_and_usages(unit: Unit, rules: frozenset[str]) -> Any:
    return on_tree("clinic.kernel.examine:examine_with_usages", unit, rules)


def on_tree(function: str, unit: Unit, *arguments: object) -> Any:
    """Calls `module:function` with the unit's tree, which cannot leave the worker."""
    from clinic.kernel.tree import DEEPEST, Tree

    sys.setrecursionlimit(10 * DEEPEST)
    gc.disable()  # a tree is many objects that all live equally long
    try:
        return pkgutil.resolve_name(function)(Tree(parse(unit, bodies=True), unit), *arguments)
    finally:
        gc.collect(0)
