"""Checks a rewritten source against clang's own reading of it, independently of the rewrite that made it."""

import re
from collections.abc import Sequence

from clinic.kernel.edits import Edit, applied
from clinic.kernel.libclang import clang, text
from clinic.kernel.syntax import Syntax, is_expression, span, uncast
from clinic.kernel.tree import Tree

Types = dict[tuple[int, int], str]


def printed_program(tree: Tree) -> str:
    """Its declarations as clang prints them, which is without macros and whatever the layout is."""
    parts = []
    for cursor in tree.top_level:
        policy = clang.getCursorPrintingPolicy(cursor)
        parts.append(text(clang.getCursorPrettyPrinted(cursor, policy)))
        clang.PrintingPolicy_dispose(policy)
    return re.sub(r"(\((?:unnamed|anonymous)[^()]* at [^()]*:\d+):\d+\)", r"\1)", "\n".join(parts))


def expression_types(tree: Tree) -> Types:
    """By span, before any implicit conversion. An array counts as the pointer that it decays to."""
    types = {}
    for _, node in Syntax(tree).nodes():
        if is_expression(node):
            type_ = uncast(node).type
            types[span(node)] = f"{type_.inner.base} *" if type_.is_array or type_.is_pointer else type_.base
    return types


def retyped(source: str, edits: Sequence[Edit], before: Types, after: Types) -> list[str]:
    """The expressions that have another type after the edits: those replaced whole, and those around or beside."""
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
