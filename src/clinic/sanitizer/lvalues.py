"""Takes an lvalue apart: where it lies, and which of its bytes are meant."""

import re
from typing import NamedTuple

from clinic.kernel.libclang import clang
from clinic.kernel.syntax import span
from clinic.kernel.tree import K, Node
from clinic.kernel.types import Type

_SELECTION = re.compile(r"\s*(\.|->)\s*(\w+)")
_LANES = {name: index for letters in ("xyzw", "rgba") for index, name in enumerate(letters)}


def is_address(type_: Type) -> bool:
    """libclang shows a parameter that is declared as an array, and what is computed from it, as an array."""
    return type_.is_pointer or type_.is_array


def selection(node: Node) -> re.Match[str] | None:
    """The `.xy` or `->xy` of a swizzle."""
    if node.kind != K.IMPLICIT or len(node.children) != 1:
        return None
    return _SELECTION.fullmatch(node.tree.unit.source[span(node.children[0])[1] : span(node)[1]].decode("latin-1"))


def stripped(node: Node) -> Node:
    """Without parentheses and implicit casts."""
    while node.kind in (K.PARENTHESES, K.IMPLICIT) and len(node.children) == 1 and not selection(node):
        node = node.children[0]
    return node


def user(node: Node) -> tuple[Node | None, bool]:
    """What uses it past parentheses and implicit casts, and whether it is the first operand there."""
    while (above := node.parent) and above.kind in (K.PARENTHESES, K.IMPLICIT) and stripped(above) is not above:
        node = above
    return above, bool(above and above.children[0] is node)


def subscripted(node: Node) -> tuple[Node, Node]:
    """The base and the index, since `2[v]` is C too."""
    first, second = node.children
    return (second, first) if is_address(second.type) else (first, second)


def step(node: Node) -> tuple[Node, bool] | None:
    """What an lvalue is a part of, and whether that is a pointer to it."""
    if node.kind == K.UNARY and node.operator == "*":
        return node.children[0], True
    if node.kind == K.SUBSCRIPT:
        base = subscripted(node)[0]
        return base, is_address(base.type)
    if node.children and (node.kind == K.MEMBER or selection(node)):
        return node.children[0], is_address(node.children[0].type)
    return None


def root(node: Node) -> tuple[Node, bool]:
    """The pointer or array through which an lvalue is reached, and True; or else the variable that it is a part of."""
    node = stripped(node)
    while found := step(node):
        if found[1]:
            return found
        node = stripped(found[0])
    return node, False


def is_array_object(node: Node) -> bool:
    return node.type.is_array and (bool(step(node)) or bool(node.variable and node.variable.kind == K.VARIABLE))


def is_in_temporary(node: Node) -> bool:
    """As `f().values[i]` is. Its address would be stale by the time that it is used."""
    base, is_reached = root(node)
    if is_reached:
        return is_array_object(stripped(base)) and is_in_temporary(base)
    return not base.variable and base.kind != K.COMPOUND_LITERAL


def size_in_use(type_: Type) -> int:
    return type_.inner.size * type_.length if type_.is_vector else type_.size


def bytes_in_use(type_: Type) -> int:
    """A bit for each of the first 64 bytes that is no padding."""
    if type_.is_record:
        mask = 0
        for field in type_.fields:
            offset = max(clang.Cursor_getOffsetOfField(field.cursor) // 8, 0)
            mask |= bytes_in_use(field.type) << min(offset, 64)
    elif type_.is_array and (size := type_.inner.size):
        mask = sum(bytes_in_use(type_.inner) << at for at in range(0, min(type_.size, 64), size))
    else:
        mask = (1 << min(size_in_use(type_), 64)) - 1
    return mask & (1 << 64) - 1


def _chosen(name: str, lanes: list[int]) -> list[int]:
    padded = lanes + [lanes[-1] + 1] * (len(lanes) == 3)
    half = len(padded) // 2
    halves = {"lo": padded[:half], "hi": padded[half:], "even": padded[::2], "odd": padded[1::2]}
    if name in halves:
        return halves[name]
    return [padded[int(each, 16)] for each in name[1:]] if name[0] in "sS" else [padded[_LANES[c]] for c in name]


def _alignment(node: Node, type_: Type) -> int:
    """A member of a packed struct needs less than its type would."""
    alignment = type_.declared_alignment
    while (found := step(node)) and (node.kind == K.MEMBER or is_array_object(stripped(found[0]))):
        if node.kind == K.MEMBER:
            holder = found[0].type.inner if found[1] else found[0].type
            offset = max(clang.Cursor_getOffsetOfField(clang.getCursorReferenced(node.cursor)) // 8, 0)
            alignment = min(alignment, holder.declared_alignment, offset & -offset or alignment)
            if found[1]:
                break
        node = stripped(found[0])
    return alignment


class Parts(NamedTuple):
    whole: Node  # what has an address: the lvalue itself, or the vector whose lanes it is
    is_pointer: bool  # `whole` is the address, as in `p->x`
    selectors: tuple[str | Node, ...]  # swizzles, and indices of lanes
    offset: int
    size: int
    alignment: int
    is_packed: bool
    is_vague: bool  # the lanes are not known, or do not follow one another


def parts(node: Node) -> Parts:
    selectors: list[str | Node] = []
    is_pointer = False
    while not is_pointer and (found := step(node)):
        if swizzle := selection(node):
            selectors.insert(0, swizzle[2])
        elif node.kind == K.SUBSCRIPT and not found[1]:
            selectors.insert(0, node.children[1])
        else:
            break
        node, is_pointer = (found[0], True) if found[1] else (stripped(found[0]), False)
    type_ = node.type.inner if is_pointer else node.type
    offset, size, is_vague = 0, size_in_use(type_), False
    if selectors:
        lanes = list(range(type_.length))
        for each in selectors:
            if isinstance(each, str):
                lanes = _chosen(each, lanes)
            elif each.constant in range(len(lanes)):
                lanes = [lanes[each.constant or 0]]
            else:
                is_vague = True
        is_vague |= lanes != list(range(lanes[0], lanes[0] + len(lanes)))
        offset, size = min(lanes) * type_.inner.size, (max(lanes) + 1 - min(lanes)) * type_.inner.size
    alignment = type_.declared_alignment if is_pointer else _alignment(node, type_)
    return Parts(node, is_pointer, tuple(selectors), offset, size, alignment, alignment < type_.alignment, is_vague)
