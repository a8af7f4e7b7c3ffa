"""Passes that remove or simplify statements."""

from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import is_statement, is_written, span
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Node, loop_parts
from clinic.kernel.source.edits import Change, TextEdit


def statements(syntax: Syntax) -> Iterator[Change]:
    """Removes any statement but a declaration or a function's last `return`, the outermost first.

    `a = 1; if (b) c = 2;` becomes `a = 1;`.
    """
    found = (
        node
        for function, node in syntax.nodes()
        if is_statement(node) and node.kind != NodeKind.DECLARATIONS
        if not (node.kind == NodeKind.RETURN and node.children and node.parent is function.body)
    )
    return ((syntax.removed(node),) for node in sorted(found, key=lambda node: node.depth))


def _store(use: Node) -> Node | None:
    """Returns the statement that only assigns to the variable, if this use is its target."""
    statement = next((each for each in use.ancestors() if is_statement(each)), None)
    is_target = statement and statement.is_assignment and span(statement.children[0])[0] == span(use)[0]
    return statement if is_target and statement and is_written(statement) and not use.type.is_pointer else None


def dead_variables(syntax: Syntax) -> Iterator[Change]:
    """Removes the variables whose values reach nothing but dead variables, with the assignments to them.

    `int a = f(), b = a; b++;` is removed.
    """
    for function in syntax.functions:
        gone: set[Node] = set()
        for variable in reversed(function.index[NodeKind.VARIABLE]):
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
    for _, variable in syntax.nodes(NodeKind.VARIABLE):
        holder, value = variable.parent, variable.initialiser
        if holder and value and len(holder.children) == 1 and not syntax.uses[variable] and not is_pure(value):
            yield (TextEdit(span(holder)[0], span(value)[0]),)


def braces(syntax: Syntax) -> Iterator[Change]:
    """Removes those around a block in a block, and around one statement. `if (a) { b(); }` becomes `if (a) b();`."""
    for function, node in syntax.nodes(NodeKind.COMPOUND):
        is_single = len(node.children) == 1 and node.children[0].kind not in (NodeKind.DECLARATIONS, NodeKind.IF)
        if node is not function.body and node.parent and (is_single or node.parent.kind == NodeKind.COMPOUND):
            start, end = span(node)
            yield TextEdit(start, start + 1), TextEdit(end - 1, end)


def control(syntax: Syntax) -> Iterator[Change]:
    """Replaces a control statement by a statement inside it.

    `if (a) b(); else c();` becomes `b();`, `c();` or `if (a) b();`. `for (int i = 0; …) f(i);` becomes `int i = 0;
    f(i);`.
    """
    for _, node in syntax.nodes():
        if not is_statement(node) or not node.children:
            continue
        start, end = syntax.whole(node)
        inner = [syntax.whole(each) for each in node.children if is_statement(each)]
        if node.kind == NodeKind.COMPOUND:
            yield TextEdit(start, start + 1), TextEdit(end - 1, end)
        elif node.kind in LOOPS and (first := loop_parts(node)[0]):
            yield TextEdit(start, inner[0][0], f"{{ {first.source.rstrip(';')}; "), TextEdit(end, end, " }")
        else:
            yield from ((TextEdit(start, first), TextEdit(last, end)) for first, last in inner)
        if node.kind == NodeKind.IF and inner[1:]:
            yield (TextEdit(inner[0][1], end),)
        if node.kind in (NodeKind.IF, NodeKind.WHILE, NodeKind.SWITCH) and NodeKind.CALL in (
            each.kind for each in node.children[0].walk()
        ):
            yield (TextEdit(start, end, f"{node.children[0].source};"),)
