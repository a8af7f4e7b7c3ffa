"""Rewrites that fill or copy arrays and structs with loops."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import assigned, is_statement, is_written, operand, plain, span, value_type
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Node
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import TextEdit, without_comments
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, RewriteSite, rewrite, site
from clinic.triager.workaround.rewrites.conditions import is_address_unaffected, variables_in

_ZEROS = re.compile(r"[{}\s,]*(?:0(?:\.0*)?[fFuUlL]*[{}\s,]*)*")
_MOST_ASSIGNMENTS = 64  # that replace one initialiser


def _space_prefix(space: str) -> str:
    return "" if space in ("private", "generic") else f"{space} "


def _parts(type_: Type) -> Iterator[Type]:
    """Yields the type itself, and the types of all its elements and members."""
    yield type_
    for inner in [type_.inner] if type_.is_array else [field.type for field in type_.fields]:
        yield from _parts(inner)


def is_plain_data(type_: Type) -> bool:
    """Returns whether an object of this type may be written byte by byte."""
    return not any(part.is_const or re.search("volatile|_Atomic", part.canonical) for part in _parts(type_))


def _is_zero_bytes(type_: Type, value: Node) -> bool:
    """Returns whether an initialiser sets every byte to 0. On some devices a null pointer does not."""
    return bool(_ZEROS.fullmatch(value.source)) and not any(part.is_pointer for part in _parts(type_))


class _Loops:
    """Writes the C loops that clear or copy an object, through pointers with a given qualifier."""

    def __init__(self, syntax: Syntax, qualifier: str) -> None:
        self._syntax = syntax
        self._qualifier = qualifier
        self._index = syntax.fresh("at")
        self.noun = f"a `{qualifier.strip()}` loop" if qualifier else "a loop"

    def _pointer(self, space: str, element: str) -> str:
        return f"{self._qualifier}{_space_prefix(space)}{element} *"

    def _loop(self, count: object, body: str) -> str:
        at = self._index
        return f"for (size_t {at} = 0; {at} < {count}; {at}++) {body};"

    def _bytes(self, address: str, space: str) -> str:
        return f"(({self._pointer(space, 'uchar')}){address})[{self._index}]"

    def cleared(self, address: str, size: str, type_: Type) -> str:
        return self._loop(size, f"{self._bytes(address, type_.space)} = 0")

    def copied(self, address: str, size: str, type_: Type, value: str, space: str = "private") -> str:
        return self._loop(size, f"{self._bytes(address, type_.space)} = {self._bytes(f'&{value}', space)}")

    def initialised(self, variable: Node, value: Node) -> list[str] | None:
        """Returns the statements that do an initialiser's work, or None if it is too complex."""
        name, type_, size = variable.name, variable.type, f"sizeof({variable.name})"
        is_flat = type_.is_array and not (type_.inner.is_array or type_.inner.is_record)
        elements = (
            f"(({self._pointer(type_.space, value_type(type_.inner))}){name})" if is_flat and self._qualifier else name
        )
        at = self._index
        zeros = (
            self._loop(f"{size} / sizeof({name}[0])", f"{elements}[{at}] = 0")
            if is_flat
            else self.cleared(f"&{name}", size, type_)
        )
        if value.kind == NodeKind.STRING:
            if not is_flat or not re.fullmatch(r'"[^"\\]*"', value.name):
                return None
            count = min(type_.length, len(value.name) - 2)
            return [zeros, self._loop(count, f"{elements}[{at}] = {operand(value)}[{at}]")]
        if value.kind == NodeKind.COMPOUND_LITERAL:
            value = value.children[-1]
        if value.kind != NodeKind.INITIALISERS:
            return (
                [self.copied(f"&{name}", size, type_, operand(value), value.type.space)] if has_address(value) else None
            )
        if _is_zero_bytes(type_, value) or (is_flat and _ZEROS.fullmatch(value.source)):
            return [zeros]
        entries = list({span(each): each for each in value.children}.values())
        is_plain = not re.search(r"[{=]", value.source[1:]) and all(map(is_written, entries))
        is_string = is_flat and type_.inner.is_integer and any(plain(each).kind == NodeKind.STRING for each in entries)
        is_short = len(entries) <= min(type_.length, _MOST_ASSIGNMENTS)
        if is_flat and is_plain and is_short and not type_.inner.is_vector and not is_string:
            stores = [f"{elements}[{index}] = {each.source};" for index, each in enumerate(entries)]
            return [zeros, *stores] if len(entries) < type_.length else stores
        return None


def has_address(value: Node) -> bool:
    whole = value
    while whole.kind == NodeKind.MEMBER and not whole.children[0].type.is_pointer:
        whole = plain(whole.children[0])
    return is_pure(value) and (
        whole.kind in (NodeKind.NAME, NodeKind.SUBSCRIPT, NodeKind.MEMBER) or whole.operator == "*"
    )


def _initialisers(syntax: Syntax, loops: _Loops) -> Iterator[RewriteSite]:
    for function, variable in syntax.nodes(NodeKind.VARIABLE):
        type_, value, holder = variable.type, variable.initialiser, variable.parent
        if not (value and holder and is_statement(holder) and (type_.is_array or type_.is_record)):
            continue
        later = (use for use in syntax.uses[variable] if holder in use.ancestors())
        if type_.space != "private" or not is_plain_data(type_) or any(later) or not is_written(value):
            continue
        # The stores come after the whole declaration, so after the initialisers of the variables that follow.
        may_wait = (
            variable is holder.children[-1] or bool(_ZEROS.fullmatch(value.source)) or value.kind == NodeKind.STRING
        )
        if may_wait and (lines := loops.initialised(variable, plain(value))):
            declarator = without_comments(syntax.text[variable.span.end : span(value)[0]]).rpartition("=")[0].rstrip()
            sized = TextEdit(variable.span.end, span(value)[1], re.sub(r"^\s*\[\s*\]", f"[{type_.length}]", declarator))
            change = sized, *syntax.around(holder, [], lines)
            yield site(f"set `{variable.name}` with {loops.noun}, not with an initialiser", function, variable, change)


def _is_independent(syntax: Syntax, target: Node, value: Node) -> bool:
    """Whether the target's address is the same before and after the value's effects."""
    changed = {variable for each in value.walk() if each.is_assignment for variable in variables_in(each.children[0])}
    return is_address_unaffected(syntax, target) and changed.isdisjoint(variables_in(target))


def _assignments(syntax: Syntax, loops: _Loops) -> Iterator[RewriteSite]:
    for function, node in syntax.nodes(NodeKind.BINARY):
        target, value = node.children[0], plain(node.children[1])
        if node.operator != "=" or not target.type.is_record or not is_statement(node) or not is_pure(target):
            continue
        if not is_written(target) or not is_written(value) or not is_plain_data(target.type):
            continue
        if not is_pure(value) and not _is_independent(syntax, target, value):
            continue
        type_, address = target.type, syntax.fresh("target")
        lines, size = (
            [f"{_space_prefix(type_.space)}{value_type(type_)} *{address} = &{operand(target)};"],
            f"sizeof(*{address})",
        )
        if value.kind == NodeKind.COMPOUND_LITERAL and _is_zero_bytes(type_, value.children[-1]):
            lines.append(loops.cleared(address, size, type_))
        else:  # through a copy, since the value may be found by way of what is being overwritten
            copy = syntax.fresh("value")
            lines.append(f"{value_type(type_)} {copy} = {assigned(value)};")
            lines.append(loops.copied(address, size, type_, copy))
        change = (TextEdit(*syntax.whole(node), " ".join(["{", *lines, "}"])),)
        yield site(f"assign to {shown(target, 'a struct')} with {loops.noun} over its bytes", function, node, change)


@rewrite(CHEAP, is_proved=True)
def as_loop(syntax: Syntax) -> Iterator[RewriteSite]:
    """`int a[9] = {0};` becomes `int a[9]; for (…) a[at] = 0;`, and so for strings and for assignments of structs."""
    loops = _Loops(syntax, "")
    yield from _initialisers(syntax, loops)
    yield from _assignments(syntax, loops)


@rewrite(EXPENSIVE, is_proved=True)
def as_volatile_loop(syntax: Syntax) -> Iterator[RewriteSite]:
    """Does as `as_loop`, but through a `volatile` pointer, so that the optimiser cannot turn the loop back."""
    loops = _Loops(syntax, "volatile ")
    yield from _initialisers(syntax, loops)
    yield from _assignments(syntax, loops)
