"""Checks that a rewrite has kept what clang sees in a source: its declarations, and the types of its expressions."""

import re
from collections.abc import Sequence

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.syntax import is_expression, span, uncast
from clinic.kernel.clang.libclang import Cursor, clang, text
from clinic.kernel.clang.tree import Tree
from clinic.kernel.source.edits import TextEdit, applied

Types = dict[tuple[int, int], str]


def printed_declaration(cursor: Cursor) -> str:
    """Returns a declaration as clang prints it, which depends on neither macros nor layout."""
    policy = clang.getCursorPrintingPolicy(cursor)
    printed = text(clang.getCursorPrettyPrinted(cursor, policy))
    clang.PrintingPolicy_dispose(policy)
    return re.sub(r"(\((?:unnamed|anonymous)[^()]* at [^()]*:\d+):\d+\)", r"\1)", printed)


def printed_program(tree: Tree) -> str:
    return "\n".join(map(printed_declaration, tree.top_level))


def expression_types(tree: Tree) -> Types:
    """Returns each expression's type before implicit conversions, by its span. An array counts as a pointer."""
    types = {}
    for _, node in Syntax(tree).nodes():
        if is_expression(node):
            type_ = uncast(node).type
            types[span(node)] = f"{type_.inner.base} *" if type_.is_array or type_.is_pointer else type_.base
    return types


def retyped(source: str, edits: Sequence[TextEdit], before: Types, after: Types) -> list[str]:
    """Describes each expression whose type the edits changed. One that an edit cuts through is not compared."""
    changed, found = applied(source, edits), []
    for (start, end), type_ in before.items():
        if any(edit.start < at < edit.end for edit in edits for at in (start, end)):
            continue
        first = start + sum(len(new) - (stop - at) for at, stop, new in edits if stop <= start)
        last = end + sum(len(new) - (stop - at) for at, stop, new in edits if stop <= end and at < end)
        written = changed[first:last]
        place = last - len(written.lstrip()), first + len(written.rstrip())
        if after.get(place, type_) != type_:
            found.append(f"`{source[start:end]}` was `{type_}`, and is now `{after[place]}`")
    return found
