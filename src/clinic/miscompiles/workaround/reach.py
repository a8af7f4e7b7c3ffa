"""Finds the code that a kernel reaches. These functions run in the front end's worker."""

from clinic.cache.keys import digest
from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.libclang import clang, text
from clinic.kernel.clang.tree import Tree, reached_from
from clinic.triager.workaround.rewrite_checks import printed_declaration


def reached_functions(tree: Tree, kernel: str) -> frozenset[str]:
    """Returns the names of a kernel and of all that it calls."""
    return frozenset(each.name for each in reached_from([each for each in tree.kernels if each.name == kernel]))


def kernel_digests(tree: Tree) -> dict[str, str]:
    """Returns for each kernel a digest of the functions that it reaches, and of all declarations besides functions."""
    if tree.has_errors:
        return {}
    functions = {each.name for each in Syntax(tree).functions}
    declarations = [(text(clang.getCursorSpelling(cursor)), printed_declaration(cursor)) for cursor in tree.top_level]
    found = {}
    for kernel in tree.kernels:
        others = functions - reached_functions(tree, kernel.name)
        found[kernel.name] = digest(tuple(printed for name, printed in declarations if name not in others))
    return found
