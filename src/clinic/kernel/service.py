"""What the front end's worker can be asked."""

import gc
import sys

from clinic.kernel.model import Flaw, Unit
from clinic.kernel.parse import parse
from clinic.kernel.signatures import is_settled, signatures

__all__ = ["flaws", "is_settled", "signatures"]


def flaws(unit: Unit, rules: frozenset[str]) -> list[Flaw]:
    from clinic.kernel.examine import examine
    from clinic.kernel.tree import DEEPEST, Tree

    sys.setrecursionlimit(10 * DEEPEST)
    gc.disable()  # a tree is many objects that all live equally long
    try:
        return examine(Tree(parse(unit, bodies=True), unit), rules)
    finally:
        gc.collect(0)
