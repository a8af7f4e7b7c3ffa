"""Rewrites of arrays that have an initialiser."""

from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import converted, is_statement, is_written, put, span
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Node
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import FREE, RewriteSite, for_wrong_results, site
from clinic.triager.workaround.rewrites.conditions import has_unseen_uses, is_evaluated_at_run_time


def _is_pointer_to_first(use: Node) -> bool:
    """Whether an array's name only stands for the address of its first element."""
    decays = bool(use.parent and use.parent.kind == NodeKind.IMPLICIT and use.parent.type.is_pointer)
    return decays and is_written(use) and is_evaluated_at_run_time(use)


def _declaration_end(syntax: Syntax, table: Node) -> int | None:
    if table.parent:
        return syntax.whole(table.parent)[1]
    item = syntax.item_at(table.span.start)
    return item.end if item else None


@for_wrong_results(FREE)
def table_of_fours(syntax: Syntax) -> Iterator[RewriteSite]:
    """With `constant float3 t[] = {a}`, `t` becomes `(constant float3 *)t4`, where `t4` is `{(float4)(a, 0)}`."""
    tables = [*((None, each) for each in syntax.tree.declarations(NodeKind.VARIABLE)), *syntax.nodes(NodeKind.VARIABLE)]
    for function, table in tables:
        type_, values, end = table.type, table.initialiser, _declaration_end(syntax, table)
        if not (type_.is_array and type_.inner.is_vector and type_.inner.length == 3):
            continue
        is_own_statement = not table.parent or (is_statement(table.parent) and len(table.parent.children) == 1)
        if type_.space != "constant" and not (
            function and is_own_statement and syntax.is_fixed(table) and values and is_pure(values)
        ):
            continue
        entries = list({span(each): each for each in values.children}.values()) if values else []
        uses = list(filter(_is_pointer_to_first, syntax.uses[table]))
        if not (entries and uses and end) or has_unseen_uses(syntax, table):
            continue
        if not all(is_written(each) and each.type.is_vector and each.kind != NodeKind.INITIALISERS for each in entries):
            continue
        wide, name = f"{type_.inner.inner.base}4", syntax.fresh(f"{table.name}_padded")
        padded = ", ".join(f"({wide})({converted(each, type_.inner)}, 0)" for each in entries)
        space = "constant" if type_.space == "constant" else "private"
        pointee = f"{space} {'const ' if type_.inner.is_const else ''}{type_.inner.base}"
        declaration = TextEdit(end, end, f" {space} {wide} {name}[{type_.length}] = {{{padded}}};")
        change = declaration, *(put(use, f"(({pointee} *){name})") for use in uses)
        yield site(f"read `{table.name}` from a table of `{wide}`, which has the same layout", function, table, change)
