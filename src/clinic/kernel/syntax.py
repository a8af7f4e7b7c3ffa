"""What whoever changes a source needs to know of its tree: where things are written, and what may be moved."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from clinic.kernel.edits import COMMENT, TOKEN, Change, Edit, decoded
from clinic.kernel.libclang import clang, text
from clinic.kernel.tree import Function, K, Node, Tree, loop_parts, reached_from
from clinic.kernel.types import Type

LOOPS = (K.FOR, K.WHILE, K.DO)
JUMPS = (K.RETURN, K.BREAK, K.CONTINUE, K.GOTO)
_ENDING_IN_A_STATEMENT = (K.IF, K.FOR, K.WHILE, K.SWITCH, K.LABEL, K.CASE, K.DEFAULT)
_ATOMS = (K.NAME, K.INTEGER, K.FLOAT, K.STRING, K.CALL, K.PARENTHESES, K.SUBSCRIPT, K.MEMBER, K.IMPLICIT)
_EMPTY_STATEMENT = 230
_SEMICOLON = re.compile(rf"(?>(?:\s|{COMMENT})*);")
_EFFECTS = re.compile(
    r"|atom.*|printf|.*barrier|.*fence|vstore.*|write_.*|async.*|wait_.*|(?!get_).*group_.*|.*(pipe|event|enqueue_).*"
)


def span(node: Node) -> tuple[int, int]:
    return node.extent[1:]


def put(node: Node, new: str) -> Edit:
    return Edit(*span(node), new)


def is_expression(node: Node) -> bool:
    return K.IMPLICIT <= node.kind < K.ATTRIBUTED


def _is_transparent(node: Node) -> bool:
    """An implicit cast, and not a swizzle or an `as_type`, which libclang shows alike."""
    if node.kind != K.IMPLICIT or len(node.children) != 1 or node.children[0].extent != node.extent:
        return False
    return node.children[0].kind != K.PARENTHESES or not node.source.startswith("as_")


def is_written(node: Node) -> bool:
    """Whether it has text of its own in the source, unlike a part of a macro's expansion."""
    extent = node.extent
    if extent.file is not None or extent.start == extent.end:
        return False
    sharing = itertools.takewhile(lambda above: above.extent == extent, node.ancestors())
    return all(map(_is_transparent, sharing))


def uncast(node: Node) -> Node:
    while _is_transparent(node):
        node = node.children[0]
    return node


def plain(node: Node) -> Node:
    """Without the implicit casts and the parentheses around it, as far as those are written."""
    node = uncast(node)
    return plain(node.children[0]) if node.kind == K.PARENTHESES and is_written(node.children[0]) else node


def operand(node: Node) -> str:
    """Its text, fit to stand beside any operator. A single word is not, if it is a macro such as `#define N 1 + 2`."""
    return node.source if uncast(node).kind in _ATOMS else f"({node.source})"


def assigned(node: Node) -> str:
    """Its text, fit to follow an `=`."""
    return operand(node) if uncast(node).operator == "," else node.source


def value_type(type_: Type) -> str:
    """For a variable that holds such a value."""
    if type_.is_pointer:
        return type_.spelling.rpartition("*")[0] + "*" if "*" in type_.spelling else type_.spelling
    return re.sub(r"\b(const|volatile|global|local|constant) ", "", type_.spelling)


def converted(node: Node, type_: Type) -> str:
    """Its text as an operand, with the conversion written out that assigning it to that type would make."""
    own = uncast(node).type
    if type_.is_pointer:
        has_elements = own.is_pointer or own.is_array
        is_same = has_elements and (own.inner.base, own.inner_space) == (type_.inner.base, type_.inner_space)
    else:
        is_same = own.base == type_.base or not (type_.scalar.is_integer or type_.scalar.is_float)
    return operand(node) if is_same else f"(({value_type(type_)}){operand(node)})"


def is_statement(node: Node) -> bool:
    parent = node.parent
    if not parent or parent.kind not in (*_ENDING_IN_A_STATEMENT, K.COMPOUND, K.DO):
        return False
    if parent.kind in LOOPS:
        return node is loop_parts(parent)[3]
    return parent.kind in (K.COMPOUND, K.LABEL, K.DEFAULT) or node is not parent.children[0]


def is_pure(node: Node) -> bool:
    """Whether evaluating it changes nothing, as far as is plain to see."""
    return not any(map(has_effect, node.walk()))


def has_effect(node: Node) -> bool:
    """Of this node itself."""
    if node.kind != K.CALL:
        is_volatile = is_expression(node) and "volatile" in node.type.canonical
        return node.is_assignment or node.kind in (K.BLOCK, K.ASSEMBLY) or is_volatile
    callee = node.tree.callee(node)
    if isinstance(callee, str):
        writes = (each.type.is_pointer and not each.type.inner.is_const for each in node.arguments)
        return bool(_EFFECTS.fullmatch(callee)) or any(writes)
    return any(_is_seen_by_caller(each) for function in reached_from([callee]) for each in function.node.walk())


def _is_seen_by_caller(node: Node) -> bool:
    """Whether this node of a helper has an effect that outlasts the call."""
    if node.is_assignment:
        variable = node.children[0].bare.variable
        return not variable or variable.type.space != "private"
    is_helper_call = node.kind == K.CALL and not isinstance(node.tree.callee(node), str)
    return not is_helper_call and has_effect(node)


def reads_memory(node: Node) -> bool:
    """Through a pointer or an index, or in a function."""
    return any(
        each.kind in (K.SUBSCRIPT, K.CALL)
        or (each.kind == K.UNARY and each.operator == "*")
        or (each.kind == K.MEMBER and each.children[0].type.is_pointer)
        for each in node.walk()
    )


def statement_before(node: Node) -> Node | None:
    """The statement in front of which an expression could as well be evaluated, if there is one."""
    path = [node]
    while not is_statement(below := path[-1]):
        above = below.parent
        if not above or above.kind in (*LOOPS, K.SIZEOF, K.BLOCK, K.CASE):
            return None
        is_ordered = above.kind in (K.CONDITIONAL, K.DECLARATIONS) or above.operator in ("&&", "||", ",")
        is_ordered |= above.kind == K.IMPLICIT  # with several children, it is `a ?: b` or the like
        if is_ordered and below is not above.children[0]:
            return None
        path.append(above)
    whole = next(each for each in reversed(path) if is_expression(each))
    inside = {*node.walk(), *path}
    return (
        below
        if is_written(below) and not any(has_effect(each) for each in whole.walk() if each not in inside)
        else None
    )


class Item(NamedTuple):
    """A declaration at the top level, with all that shares its text."""

    start: int
    end: int
    names: frozenset[str]
    mentions: frozenset[str]
    is_kernel: bool


class Syntax:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.text = decoded(tree.unit.source)
        self._names = set(re.findall(r"\w+", self.text + " " + tree.unit.options))

    @cached_property
    def functions(self) -> list[Function]:
        return [function for function in self.tree.functions if function.body and is_written(function.body)]

    def nodes(self, *kinds: int) -> Iterator[tuple[Function, Node]]:
        """Those that are written, in the order of the source; of any kind, if none is given."""
        walks = ((function, node) for function in self.functions for node in function.node.walk())
        return (pair for pair in walks if (not kinds or pair[1].kind in kinds) and is_written(pair[1]))

    @cached_property
    def uses(self) -> dict[Node, list[Node]]:
        """Each variable's names. libclang shows some initialisers twice, so each place counts once."""
        found: dict[Node, dict[object, Node]] = defaultdict(dict)
        roots = [*(function.node for function in self.tree.functions), *self.tree.declarations(K.VARIABLE)]
        for node in (node for root in roots for node in root.walk()):
            if node.variable:
                found[node.variable].setdefault(node.extent, node)
        return defaultdict(list, {variable: list(names.values()) for variable, names in found.items()})

    def is_fixed(self, variable: Node) -> bool:
        """Whether it keeps its first value: no part of it is assigned, and its address goes nowhere."""
        return variable.type.space == "constant" or not any(map(self.may_write, self.uses[variable]))

    def may_write(self, name: Node) -> bool:
        part = name
        while (above := part.parent) and part is above.children[0]:
            selects = above.kind in (K.MEMBER, K.SUBSCRIPT) or (above.kind == K.UNARY and above.operator == "*")
            is_inner = selects and not uncast(part).type.is_pointer
            if not is_inner and above.kind not in (K.PARENTHESES, K.IMPLICIT):
                break
            part = above
        if not above or above.kind == K.SIZEOF:
            return False
        is_changed = above.is_assignment or (above.kind == K.UNARY and above.operator == "&")
        return (is_changed and part is above.children[0]) or uncast(part).type.is_array

    def fresh(self, wanted: str) -> str:
        """A name that nothing has yet."""
        name = next(each for n in itertools.count(1) if (each := f"{wanted}{n if n > 1 else ''}") not in self._names)
        self._names.add(name)
        return name

    def whole(self, statement: Node) -> tuple[int, int]:
        """With its semicolon."""
        last, (start, end) = statement, span(statement)
        while last.kind in _ENDING_IN_A_STATEMENT and last.children:
            last = last.children[-1]
        semicolon = last.kind not in (K.COMPOUND, K.DECLARATIONS, _EMPTY_STATEMENT) and _SEMICOLON.match(self.text, end)
        return start, semicolon.end() if semicolon else end

    def line_break(self, position: int) -> str:
        """One that leads to the same indentation as the line at a position has."""
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return "\n" + line[: len(line) - len(line.lstrip())]

    def erased(self, start: int, end: int) -> Edit:
        """With its line, if nothing else is on that."""
        first, rest = self.text.rfind("\n", 0, start) + 1, re.compile(r"[ \t]*\r?\n").match(self.text, end)
        return Edit(first, rest.end()) if rest and not self.text[first:start].strip() else Edit(start, end)

    def removed(self, statement: Node) -> Edit:
        is_in_block = statement.parent and statement.parent.kind == K.COMPOUND
        return self.erased(*self.whole(statement)) if is_in_block else Edit(*self.whole(statement), ";")

    def around(self, statement: Node, before: list[str], after: list[str] | None = None) -> Change:
        """Adds lines, with braces if the statement is the whole of a branch."""
        start, end = self.whole(statement)
        if not (statement.parent and statement.parent.kind == K.COMPOUND):
            before, after = ["{", *before], [*(after or ()), "}"]
        gap = self.line_break(start)
        return Edit(start, start, "".join(line + gap for line in before)), Edit(
            end, end, "".join(gap + line for line in after or ())
        )

    def replaced(self, statement: Node, lines: list[str]) -> Edit:
        start, end = self.whole(statement)
        needs_braces = len(lines) > 1 and not (statement.parent and statement.parent.kind == K.COMPOUND)
        return Edit(start, end, self.line_break(start).join(["{", *lines, "}"] if needs_braces else lines))

    def declaration_removed(self, variable: Node) -> Edit | None:
        """Of one variable, wherever it is declared and whatever is declared with it."""
        holder = variable.parent
        if not holder:
            item = self.item_at(variable.span.start)
            return self.erased(item.start, item.end) if item and len(item.names) == 1 else None
        if holder.kind != K.DECLARATIONS or not is_written(holder):
            return None
        if len(holder.children) == 1:
            return self.removed(holder) if is_statement(holder) else put(holder, ";")
        if any(each.kind != K.VARIABLE or each.type.is_pointer for each in holder.children):
            return None
        return list_removal(
            [(each.span.start, each.extent.end) for each in holder.children], holder.children.index(variable)
        )

    @cached_property
    def items(self) -> list[Item]:
        found: list[Item] = []
        for cursor in self.tree.top_level:
            extent = clang.getCursorExtent(cursor)
            (file, start), (_, end) = (
                self.tree.position(at(extent)) for at in (clang.getRangeStart, clang.getRangeEnd)
            )
            if file is not None or end <= start:
                continue
            names = {text(clang.getCursorSpelling(cursor))}
            while found and start < found[-1].end:
                earlier = found.pop()
                start, end, names = min(start, earlier.start), max(end, earlier.end), names | earlier.names
            end = semicolon.end() if (semicolon := _SEMICOLON.match(self.text, end)) else end
            written = self.text[start:end]
            if cursor.kind != K.FUNCTION:
                names.update(re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", written))
                names.update(
                    re.findall(
                        r"[{,]\s*([A-Za-z_]\w*)", "".join(re.findall(r"\benum\b[^{;]*(\{.*?\})", written, re.DOTALL))
                    )
                )
            is_kernel = "device_kernel" in self.tree.type(clang.getCursorType(cursor)).canonical
            found.append(Item(start, end, frozenset(names), frozenset(TOKEN.findall(written)) - names, is_kernel))
        return found

    def item_at(self, position: int) -> Item | None:
        return next((item for item in self.items if item.start <= position < item.end), None)

    def needed_by(self, roots: list[Item]) -> set[Item]:
        declaring = defaultdict(list)
        for item in self.items:
            for name in item.names:
                declaring[name].append(item)
        needed, pending = set(roots), list(roots)
        while pending:
            item = pending.pop()
            new = {each for name in item.mentions | item.names for each in declaring.get(name, ())} - needed
            needed |= new
            pending += new
        return needed


def list_removal(spans: list[tuple[int, int]], index: int) -> Edit:
    """Of one entry of a list, with the comma before it, or for the first, the one after."""
    if index:
        return Edit(spans[index - 1][1], spans[index][1])
    return Edit(spans[0][0], spans[1][0] if spans[1:] else spans[0][1])
