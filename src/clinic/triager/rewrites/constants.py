"""Rewrites that write out what is known."""

import re
from collections.abc import Iterator

from clinic.kernel.edits import Edit, applied, without_comments
from clinic.kernel.rule import shown
from clinic.kernel.syntax import Syntax, converted, is_pure, is_written, operand, plain, put, reads_memory, span, uncast
from clinic.kernel.tree import K, Node
from clinic.triager.rewrites.rewrite import CHEAP, FREE, Site, rewrite, site

# What each gives for a dimension that the launch does not have.
_BEYOND = {
    **dict.fromkeys(("get_global_size", "get_local_size", "get_enqueued_local_size", "get_num_groups"), 1),
    **dict.fromkeys(("get_global_id", "get_local_id", "get_group_id", "get_global_offset"), 0),
}
_LONGEST_TABLE = 32
_PRIMARY = (K.BLOCK, K.NAME, K.INTEGER, K.FLOAT, K.STRING, K.PARENTHESES, K.CALL, K.SUBSCRIPT, K.MEMBER)


def _is_timeless(syntax: Syntax, value: Node) -> bool:
    """Whether it has the same value, and the same meaning, wherever in its function it is written."""
    if value.kind == K.INITIALISERS or not is_written(value) or not is_pure(value) or reads_memory(value):
        return False
    return all(syntax.is_fixed(each) and _is_unique(syntax, each) for each in _variables(value))


def _variables(value: Node) -> list[Node]:
    return list(filter(None, (node.variable for node in value.walk())))


def _is_unique(syntax: Syntax, variable: Node) -> bool:
    """No other variable of its name can hide it."""
    root = [variable, *variable.ancestors()][-1]
    functions = [each for each in syntax.functions if root is variable or each.node is root]
    declared = (node for each in functions for node in (*each.parameters, *each.index[K.VARIABLE]))
    return all(node is variable or node.name != variable.name for node in declared)


@rewrite(FREE)
def propagate(syntax: Syntax) -> Iterator[Site]:
    """`constant char *f = "%d"; printf(f, n);` becomes `printf("%d", n);`."""
    for function, variable in [
        *syntax.nodes(K.VARIABLE),
        *((None, each) for each in syntax.tree.declarations(K.VARIABLE)),
    ]:
        type_, uses, value = variable.type, syntax.uses[variable], variable.initialiser
        if not value or not uses or not syntax.is_fixed(variable) or not _is_timeless(syntax, value):
            continue
        is_text = any(node.kind == K.STRING for node in value.walk())
        is_number = (type_.scalar.is_integer or type_.scalar.is_float) and not _variables(value)
        is_only_read = all(is_written(use) and use.user and use.user.kind not in (K.SIZEOF, K.UNARY) for use in uses)
        is_whole = not type_.is_array or (type_.space == "constant" and type_.length == plain(value).type.length)
        if (is_text or is_number) and is_only_read and is_whole and "volatile" not in type_.canonical:
            edits = [put(use, re.sub(r"\s*\n\s*", " ", without_comments(converted(value, type_)))) for use in uses]
            edits += filter(None, [syntax.declaration_removed(variable)])
            yield site(f"write the value of `{variable.name}` where it is used", function, variable, tuple(edits))


@rewrite(FREE)
def fold(syntax: Syntax) -> Iterator[Site]:
    """`get_local_size(3)` becomes `(size_t)1`, and `get_local_size(d)` a choice among the three that exist."""
    for function, call in syntax.nodes(K.CALL):
        name = function.calls[call]
        if not isinstance(name, str) or name not in _BEYOND or not is_pure(call.arguments[0]):
            continue
        index, group = call.arguments[0].constant, function.required_group if "local_size" in name else None
        if index is None:
            chosen = converted(call.arguments[0], call.arguments[0].type)
            choices = "".join(f"{chosen} == {each} ? {name}({each}) : " for each in range(3))
            description = f"give `{name}` only constant dimensions"
            yield site(description, function, call, (put(call, f"({choices}(size_t){_BEYOND[name]})"),))
        elif not 0 <= index < 3 or (group and (syntax.tree.version < (2, 0) or "enqueued" in name)):
            value = group[index] if group and 0 <= index < 3 else _BEYOND[name]
            yield site(f"write {shown(call)} as its value, {value}", function, call, (put(call, f"((size_t){value})"),))


@rewrite(FREE)
def drop_parentheses(syntax: Syntax) -> Iterator[Site]:
    """`job = (^{ … })` becomes `job = ^{ … }`."""
    for function, node in syntax.nodes(K.PARENTHESES):
        inner, user = uncast(node.children[0]), node.user
        stands_alone = (
            user and user.kind in (K.VARIABLE, K.CALL, K.RETURN) and not (node.parent and node.parent.is_swizzle)
        )
        is_literal = user and user.kind in (K.CAST, K.SIZEOF, K.COMPOUND_LITERAL, K.INITIALISERS)
        if (
            is_written(inner)
            and not is_literal
            and (inner.kind in _PRIMARY or (stands_alone and inner.operator != ","))
        ):
            start, end = span(node)
            gaps = (" " * syntax.text[at].isalnum() for at in (start - 1, end))
            change = tuple(Edit(at, at + 1, gap) for at, gap in zip((start, end - 1), gaps, strict=True))
            what = "a block" if inner.kind == K.BLOCK else shown(inner, "an expression")
            yield site(f"leave out the parentheses around {what}", function, node, change)


@rewrite(CHEAP)
def table_as_conditional(syntax: Syntax) -> Iterator[Site]:
    """With `rows[] = {a, b}`, `rows[i][j]` becomes `(i == 0 ? a[j] : b[j])`."""
    for function, table in [
        *syntax.nodes(K.VARIABLE),
        *((None, each) for each in syntax.tree.declarations(K.VARIABLE)),
    ]:
        values = table.initialiser
        if not (table.type.is_array and table.type.inner.is_pointer and values and syntax.is_fixed(table)):
            continue
        entries = list({span(each): each for each in values.children}.values())
        if len(entries) != table.type.length or len(entries) > _LONGEST_TABLE or "=" in values.source:
            continue
        edits = _choices(syntax.uses[table], entries)
        if edits is not None and all(_is_timeless(syntax, each) or plain(each).operator == "&" for each in entries):
            change = tuple(filter(None, [*edits, syntax.declaration_removed(table)]))
            yield site(f"choose with `?:` where the table `{table.name}` is read", function, table, change)


def _choices(uses: list[Node], entries: list[Node]) -> list[Edit] | None:
    """The innermost come first, since an index may read the table too."""
    edits: list[Edit] = []
    for use in sorted(uses, key=lambda use: -span(use)[0]):
        looked_up = use.user
        if not looked_up or looked_up.kind != K.SUBSCRIPT or not is_written(looked_up) or not is_pure(looked_up):
            return None
        whole, outer = looked_up, looked_up.user
        is_read = outer and outer.parent and outer.parent.kind == K.IMPLICIT and outer.parent.extent == outer.extent
        if outer and is_read and outer.kind == K.SUBSCRIPT and span(outer)[0] == span(looked_up)[0]:
            whole = outer
        index, *rest = (_changed(each.children[1], edits) for each in dict.fromkeys((looked_up, whole)))
        index = index if index.isidentifier() else f"({index})"
        *others, last = (operand(each) + "".join(f"[{part}]" for part in rest) for each in entries)
        edits = [edit for edit in edits if edit.start >= span(whole)[1]]
        edits.append(put(whole, f"({''.join(f'{index} == {n} ? {each} : ' for n, each in enumerate(others))}{last})"))
    return edits


def _changed(node: Node, edits: list[Edit]) -> str:
    start, end = span(node)
    return applied(node.source, (edit for edit in edits if start <= edit.start < end), start)
