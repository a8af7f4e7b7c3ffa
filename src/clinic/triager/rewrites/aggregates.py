"""Rewrites that fill or copy arrays and structs with loops."""

import re
from collections.abc import Iterator

from clinic.kernel.edits import Edit
from clinic.kernel.rule import shown
from clinic.kernel.syntax import Syntax, is_pure, is_statement, is_written, operand, plain, span, value_type
from clinic.kernel.tree import K, Node
from clinic.kernel.types import Type
from clinic.triager.rewrites.rewrite import CHEAP, DEAR, Site, rewrite, site

_ZEROS = re.compile(r"[{}\s,]*(?:0(?:\.0*)?[fFuUlL]*[{}\s,]*)*")
_MOST_ASSIGNMENTS = 64


def _spelled(space: str) -> str:
    return "" if space in ("private", "generic") else f"{space} "


class _Loops:
    def __init__(self, syntax: Syntax, qualifier: str) -> None:
        self._syntax = syntax
        self._qualifier = qualifier
        self._index = syntax.fresh("at")

    def _pointer(self, space: str, element: str) -> str:
        return f"{self._qualifier}{_spelled(space)}{element} *"

    def _loop(self, count: object, body: str) -> str:
        at = self._index
        return f"for (size_t {at} = 0; {at} < {count}; {at}++) {body.replace('[@]', f'[{at}]')};"

    def _bytes(self, address: str, space: str) -> str:
        return f"(({self._pointer(space, 'uchar')}){address})[@]"

    def cleared(self, address: str, size: str, type_: Type) -> str:
        return self._loop(size, f"{self._bytes(address, type_.space)} = 0")

    def copied(self, address: str, size: str, type_: Type, value: str, space: str = "private") -> str:
        return self._loop(size, f"{self._bytes(address, type_.space)} = {self._bytes(f'&{value}', space)}")

    def initialised(self, variable: Node, value: Node) -> list[str] | None:
        name, type_, size = variable.name, variable.type, f"sizeof({variable.name})"
        is_flat = type_.is_array and not (type_.inner.is_array or type_.inner.is_record)
        elements = (
            f"(({self._pointer(type_.space, value_type(type_.inner))}){name})" if is_flat and self._qualifier else name
        )
        zeros = (
            self._loop(f"{size} / sizeof({name}[0])", f"{elements}[@] = 0")
            if is_flat
            else self.cleared(f"&{name}", size, type_)
        )
        if value.kind == K.STRING:
            if not re.fullmatch(r'"[^"\\]*"', value.name):
                return None
            return [zeros, self._loop(min(type_.length, len(value.name) - 2), f"{elements}[@] = {value.name}[@]")]
        if value.kind == K.COMPOUND_LITERAL:
            value = value.children[-1]
        if value.kind != K.INITIALISERS:
            return (
                [self.copied(f"&{name}", size, type_, operand(value), value.type.space)]
                if _has_address(value)
                else None
            )
        if _ZEROS.fullmatch(value.source):
            return [zeros]
        entries = list({span(each): each for each in value.children}.values())
        is_plain = not re.search(r"[{=]", value.source[1:]) and all(map(is_written, entries))
        if is_flat and is_plain and not type_.inner.is_vector and len(entries) <= _MOST_ASSIGNMENTS:
            stores = [f"{elements}[{index}] = {each.source};" for index, each in enumerate(entries)]
            return [zeros] * (len(entries) < type_.length) + stores
        return None


def _has_address(value: Node) -> bool:
    whole = value
    while whole.kind == K.MEMBER and not whole.children[0].type.is_pointer:
        whole = plain(whole.children[0])
    return is_pure(value) and (whole.kind in (K.NAME, K.SUBSCRIPT, K.MEMBER) or whole.operator == "*")


def _initialisers(syntax: Syntax, loops: _Loops) -> Iterator[Site]:
    for function, variable in syntax.nodes(K.VARIABLE):
        type_, value, holder = variable.type, variable.initialiser, variable.parent
        if not (value and holder and is_statement(holder) and (type_.is_array or type_.is_record)):
            continue
        later = (use for use in syntax.uses[variable] if holder in use.ancestors())
        if type_.space != "private" or "const" in type_.canonical or any(later) or not is_written(value):
            continue
        if (is_pure(value) or len(holder.children) == 1) and (lines := loops.initialised(variable, plain(value))):
            declarator = syntax.text[variable.span.end : span(value)[0]].rstrip().removesuffix("=").rstrip()
            sized = Edit(variable.span.end, span(value)[1], re.sub(r"^\s*\[\s*\]", f"[{type_.length}]", declarator))
            change = sized, *syntax.around(holder, [], lines)
            yield site(f"set `{variable.name}` with a loop, not with an initialiser", function, variable, change)


def _assignments(syntax: Syntax, loops: _Loops) -> Iterator[Site]:
    for function, node in syntax.nodes(K.BINARY):
        target, value = node.children[0], plain(node.children[1])
        if node.operator != "=" or not target.type.is_record or not is_statement(node) or not is_pure(target):
            continue
        if not is_written(target) or not is_written(value):
            continue
        type_, address = target.type, syntax.fresh("target")
        lines, size = (
            [f"{_spelled(type_.space)}{value_type(type_)} *{address} = &{operand(target)};"],
            f"sizeof(*{address})",
        )
        if value.kind == K.COMPOUND_LITERAL and _ZEROS.fullmatch(value.children[-1].source):
            lines.append(loops.cleared(address, size, type_))
        else:  # through a copy, since the value may be found by way of what is being overwritten
            copy = syntax.fresh("value")
            lines.append(f"{value_type(type_)} {copy} = {value.source};")
            lines.append(loops.copied(address, size, type_, copy))
        change = (syntax.replaced(node, ["{", *(f"    {line}" for line in lines), "}"]),)
        yield site(f"assign to {shown(target, 'a struct')} with a loop over its bytes", function, node, change)


@rewrite(CHEAP)
def as_loop(syntax: Syntax) -> Iterator[Site]:
    """`int a[9] = {0};` becomes `int a[9]; for (…) a[at] = 0;`, and so for strings and for assignments of structs."""
    loops = _Loops(syntax, "")
    yield from _initialisers(syntax, loops)
    yield from _assignments(syntax, loops)


@rewrite(DEAR)
def as_volatile_loop(syntax: Syntax) -> Iterator[Site]:
    """The same through a `volatile` pointer, where the optimiser would turn the loop back."""
    loops = _Loops(syntax, "volatile ")
    for each in (*_initialisers(syntax, loops), *_assignments(syntax, loops)):
        yield each._replace(description=each.description.replace("a loop", "a `volatile` loop"))
