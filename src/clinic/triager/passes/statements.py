"""Passes over statements."""

from collections.abc import Iterator

from clinic.kernel.edits import Change, Edit
from clinic.kernel.syntax import LOOPS, Syntax, is_pure, is_statement, is_written, span
from clinic.kernel.tree import K, Node, loop_parts


def statements(syntax: Syntax) -> Iterator[Change]:
    """Any but a declaration or a function's last `return`, the outermost first.

    `a = 1; if (b) c = 2;` becomes `a = 1;`.
    """
    found = (
        node
        for function, node in syntax.nodes()
        if is_statement(node) and node.kind != K.DECLARATIONS
        if not (node.kind == K.RETURN and node.children and node.parent is function.body)
    )
    return ((syntax.removed(node),) for node in sorted(found, key=lambda node: node.depth))


def _store(use: Node) -> Node | None:
    """The statement that does nothing but store in the variable, if this use is one."""
    statement = next((each for each in use.ancestors() if is_statement(each)), None)
    is_target = statement and statement.is_assignment and span(statement.children[0])[0] == span(use)[0]
    return statement if is_target and statement and is_written(statement) and not use.type.is_pointer else None


def dead_variables(syntax: Syntax) -> Iterator[Change]:
    """Those that only they themselves or other dead ones read, with the stores in them.

    `int a = f(), b = a; b++;` becomes nothing.
    """
    for function in syntax.functions:
        gone: set[Node] = set()
        for variable in reversed(function.index[K.VARIABLE]):
            uses = [use for use in syntax.uses[variable] if gone.isdisjoint(use.ancestors())]
            stores = set(filter(None, map(_store, uses)))
            holder = variable.parent
            if not holder or any(stores.isdisjoint(use.ancestors()) for use in uses):
                continue
            gone |= {variable, *stores}
            if is_statement(holder) and gone.issuperset(holder.children):
                yield syntax.removed(holder), *map(syntax.removed, stores)
            elif removal := syntax.declaration_removed(variable):
                yield removal, *map(syntax.removed, stores)


def unread_results(syntax: Syntax) -> Iterator[Change]:
    """`int status = f();` becomes `f();`."""
    for _, variable in syntax.nodes(K.VARIABLE):
        holder, value = variable.parent, variable.initialiser
        if holder and value and len(holder.children) == 1 and not syntax.uses[variable] and not is_pure(value):
            yield (Edit(span(holder)[0], span(value)[0]),)


def control(syntax: Syntax) -> Iterator[Change]:
    """A statement gives way to one inside it.

    `if (a) b(); else c();` becomes `b();`, `c();` or `if (a) b();`, and `for (int i = 0; …) f(i);` `int i = 0; f(i);`.
    """
    for _, node in syntax.nodes():
        if not is_statement(node) or not node.children:
            continue
        start, end = syntax.whole(node)
        inner = [syntax.whole(each) for each in node.children if is_statement(each)]
        if node.kind == K.COMPOUND:
            yield Edit(start, start + 1), Edit(end - 1, end)
        elif node.kind in LOOPS and (first := loop_parts(node)[0]):
            yield Edit(start, inner[0][0], f"{{ {first.source.rstrip(';')}; "), Edit(end, end, " }")
        else:
            yield from ((Edit(start, first), Edit(last, end)) for first, last in inner)
        if node.kind == K.IF and inner[1:]:
            yield (Edit(inner[0][1], end),)
        if node.kind in (K.IF, K.WHILE, K.SWITCH) and K.CALL in (each.kind for each in node.children[0].walk()):
            yield (Edit(start, end, f"{node.children[0].source};"),)
