"""What a kernel takes its data for. Copying or picking bits apart works whatever the type, so that says nothing."""

import re
from collections.abc import Iterator
from functools import lru_cache

from clinic.kernel.libclang import clang
from clinic.kernel.model import Element, Member, Reading
from clinic.kernel.tree import Function, K, Node, Tree, reached_from
from clinic.kernel.types import Type

_ARITHMETIC = {"+", "-", "*", "/", "%", "<", ">", "<=", ">=", "+=", "-=", "*=", "/=", "++", "--"}
_BITWISE = {"&", "|", "^", "~", "<<", ">>", "&=", "|=", "^=", "<<=", ">>="}
_MOVING = re.compile(r"vstore.*|shuffle2?|select|.*(broadcast|shuffle).*|async_.*|prefetch")
_BIT_FUNCTIONS = re.compile(r"rotate|popcount|c[lt]z|bitselect|upsample|mul_hi")
_COUNTING = re.compile(r"atom(ic)?_(add|sub|inc|dec)")
_DEEPEST = 3

Names = dict[Node, list[Node]]  # each variable's uses


def _element(type_: Type, named: set[str]) -> Element:
    size, name = type_.size, re.sub(r"\b(const|volatile|restrict|global|constant) ", "", type_.spelling)
    if type_.is_vector or (type_.is_array and type_.length > 0):
        first = Member("", 0, _element(type_.inner, named))
        return Element("vector" if type_.is_vector else "array", size, name, (first,), type_.length)
    if type_.is_record:
        members = (
            Member(
                field.name,
                clang.Cursor_getOffsetOfField(field.cursor) // 8,
                _element(field.type, named) if field.name in named else Element("opaque", field.type.size, ""),
            )
            for field in type_.fields
        )
        found = tuple(members)
        is_union = len({member.offset for member in found}) < len(found)
        return Element("opaque", size, name) if is_union else Element("struct", size, name, found)
    if type_.is_integer:
        return Element("unsigned" if type_.base.startswith("u") else "signed", size, name)
    return Element("float" if type_.is_float else "opaque", size, name)


def _tile(place: Node) -> Node | None:
    """The local memory that an element belongs to."""
    node = place.bare
    return node.children[0].bare.variable if node.kind == K.SUBSCRIPT and node.type.space == "local" else None


def _fates(function: Function, names: Names, value: Node, depth: int = 0) -> Iterator[str]:
    """What becomes of a value: `number` or `bits`."""
    user = value.user
    if not user or (user.kind == K.UNARY and user.operator == "&"):
        return
    callee = function.calls.get(user)
    target = user.children[0].bare.variable if user.operator == "=" else user if user.kind == K.VARIABLE else None
    is_moved = user.operator == "=" or user.kind == K.CAST
    is_converted = is_moved and user.type.scalar.is_float != value.type.scalar.is_float
    if user.operator in _BITWISE or (isinstance(callee, str) and _BIT_FUNCTIONS.fullmatch(callee)):
        yield "bits"
    elif user.operator in _ARITHMETIC or user.kind == K.SUBSCRIPT or is_converted:
        yield "number"
    elif isinstance(callee, str):
        yield "" if _MOVING.fullmatch(callee) else "number"
    elif isinstance(callee, Function):
        yield "number" if value.type.scalar.is_float else "bits"
    elif user.kind in (K.CONDITIONAL, K.CAST):
        yield from _fates(function, names, user, depth)
    elif user.operator == "=" and (tile := _tile(user.children[0])) and depth < _DEEPEST:
        for element in filter(None, (_elements(function, name) for name in names.get(tile, ()))):
            if element.user and element.user.operator != "=":
                yield from _fates(function, names, element, depth + 1)
    elif target and depth < _DEEPEST:
        for name in names.get(target, ()):
            if name is not value:
                yield from _fates(function, names, name, depth + 1)


def _makings(function: Function, value: Node, depth: int = 0) -> Iterator[str]:
    """What a value is made by: `number` or `bits`."""
    node = value.bare
    if node.operator in _BITWISE:
        yield "bits"
    elif node.kind == K.FLOAT:
        yield "number" if re.match(r"[0.]*[1-9]", node.source) else ""
    elif node.operator in _ARITHMETIC or node.kind == K.CAST or node.type.scalar.base != value.type.scalar.base:
        yield "number" if node.kind != K.INTEGER else ""
    elif isinstance(callee := function.calls.get(node), str):
        yield "" if _MOVING.fullmatch(callee) or callee.startswith("vload") else "number"
    elif node.variable and depth < _DEEPEST:
        changes = function.assignments.get(node.variable, [])
        yield from ("bits" if each.operator in _BITWISE else "number" for each in changes if each.operator != "=")
        values = [node.variable.initialiser, *(each.children[1] for each in changes if each.operator == "=")]
        for each in filter(None, values):
            yield from _makings(function, each, depth + 1)


def _elements(function: Function, name: Node) -> Node | None:
    """The element that a use of a pointer's name stands for."""
    user = name.user
    if user and user.operator in ("+", "-"):
        return _elements(function, user)
    callee = function.calls.get(user) if user else None
    is_load = isinstance(callee, str) and re.fullmatch(r"vload\d+", callee)
    return user if user and (user.kind == K.SUBSCRIPT or user.operator == "*" or is_load) else None


def _is_counted_in(function: Function, name: Node) -> bool:
    call = next((each for each in name.ancestors() if each.kind == K.CALL), None)
    callee = function.calls.get(call) if call else None
    if not call or not isinstance(callee, str) or not _COUNTING.fullmatch(callee):
        return False
    return next(each for each in call.arguments[0].walk() if each.kind == K.NAME or not each.children) is name


def _is_stored_in(place: Node) -> bool:
    user = place.user
    if not user or place not in user.children[0].walk():
        return False
    return _is_stored_in(user) if user.kind in (K.SUBSCRIPT, K.MEMBER) else user.operator == "="


def _reading(function: Function, names: Names, parameter: Node, named: set[str]) -> Reading:
    is_buffer = parameter.type.is_pointer
    element = _element(parameter.type.inner if is_buffer else parameter.type, named)
    uses = names.get(parameter, [])
    if element.kind == "struct":
        is_const = not is_buffer or parameter.type.inner.is_const or parameter.type.inner_space == "constant"
        return Reading(element, not all(map(_is_stored_in, uses)), bool(uses) and not is_const)
    read: set[str] = set()
    written: set[str] = set()
    stores: list[Node] = []
    for place in filter(None, (_elements(function, name) for name in uses) if is_buffer else uses):
        user = place.user
        is_target = user is not None and user.is_assignment and place in user.children[0].walk()
        if user and is_target and user.operator == "=":
            written.update(_makings(function, user.children[1]))
            stores.append(user)
            continue
        fates = set(_fates(function, names, place))
        written |= fates if is_target else set()
        is_hosts = all(store in place.ancestors() for store in stores)  # nothing can have been stored there yet
        read |= fates if is_hosts else fates - {"number"}
    written |= {"number" for name in uses if is_buffer and _is_counted_in(function, name)}
    is_number = "bits" not in read | written
    return Reading(element, is_number and "number" in read, is_number and "number" in written)


@lru_cache(maxsize=1)
def _has_as_type(tree: Tree) -> bool:
    return any(re.search(rb"\bas_[a-z]+\d*\s*\(|\bas_\s*##|\bunion\b", text) for text in tree.texts)


def readings(kernel: Function, names: Names) -> dict[int, Reading]:
    if _has_as_type(kernel.node.tree):
        return {}
    reached = reached_from([kernel])
    casts = (cast for function in reached for cast in function.index[K.CAST] if cast.type.is_pointer)
    sources = (cast.children[-1].type for cast in casts)
    recast = {source.inner.base for source in sources if source.is_pointer}
    named = {node.name for function in reached for node in function.index[K.MEMBER]}
    return {
        index: _reading(kernel, names, parameter, named)
        for index, parameter in enumerate(kernel.parameters)
        if not (parameter.type.is_pointer and parameter.type.inner.base in recast)
    }
