"""The host's types, from drgn and from NumPy, in the form that the front end gives the device's."""

import ast
import math
import re
from typing import Any, Literal

from clinic.kernel.model import Element, Member

_DEEPEST = 8
_NUMPY_KINDS: dict[str, Literal["float", "signed", "unsigned"]] = {"f": "float", "i": "signed", "u": "unsigned"}


def bare(type_: Any) -> Any:
    """A type of drgn's, past its typedefs."""
    while type_.kind.name == "TYPEDEF":
        type_ = type_.type
    return type_


def _name(type_: Any) -> str:
    name: str = type_.unqualified().type_name()
    return re.sub(r", std::allocator<.*> >", ">", name).replace("<anonymous>", "{…}")


def _repeated(kind: Literal["array", "vector"], element: Element, length: int, name: str) -> Element:
    return Element(kind, element.size * length, name, (Member("", 0, element),), length)


def _member(member: Any, depth: int) -> Member:
    try:
        element = of_program(member.type, depth) if not member.bit_field_size else Element("opaque", 8, "")
    except Exception:  # drgn knows no C++ references, among other things
        element = Element("opaque", 8, "")
    return Member(member.name or "", member.bit_offset // 8, element)


def of_program(type_: Any, depth: int = 0) -> Element:
    import drgn

    name, plain = _name(type_), bare(type_)
    kind, size = plain.kind.name, drgn.sizeof(plain)
    if kind == "ARRAY" and plain.length:
        return _repeated("array", of_program(plain.type, depth), plain.length, name)
    if kind == "UNION" and plain.members and plain.members[0].name == "s":  # `cl_float4` and its like
        return of_program(plain.members[0].type, depth)._replace(kind="vector", name=name, size=size)
    if kind in ("STRUCT", "CLASS") and plain.members and depth < _DEEPEST:
        members = [_member(member, depth + 1) for member in plain.members]
        if members[0].offset:  # drgn leaves out what a class inherits
            members.insert(0, Member("", 0, Element("opaque", members[0].offset, "")))
        is_array = members[0].name in ("_M_elems", "__elems_")  # `std::array`
        return members[0].element._replace(name=name) if is_array else Element("struct", size, name, tuple(members))
    if kind in ("INT", "BOOL", "ENUM"):
        return Element("signed" if kind == "INT" and plain.is_signed else "unsigned", size, name)
    return Element("float" if kind == "FLOAT" else "pointer" if kind == "POINTER" else "opaque", size, name)


def _of_code(code: str) -> Element:
    """Such as `<f8`."""
    order, letter, size = code[0], code[1], int(re.sub(r"\D.*", "", code[2:]) or 8)
    if letter == "c":
        return _repeated("vector", _of_code(f"{order}f{size // 2}"), 2, f"complex{8 * size}")
    if letter not in _NUMPY_KINDS or order == ">":
        return Element("opaque", size * (4 if letter == "U" else 1), code)
    name = {"f": "float", "i": "int", "u": "uint"}[letter]
    return Element(_NUMPY_KINDS[letter], size, f"{name}{8 * size}")


def _of_description(description: Any) -> Element:
    """`dtype.descr`, in which padding is a field without a name."""
    if isinstance(description, str | tuple):
        return _of_code(description if isinstance(description, str) else description[0])
    members, offset = [], 0
    for title, type_, *shape in description:
        element = _of_description(type_)
        if len(description) == 1 and not title:
            return element
        if shape:
            element = _repeated("array", element, math.prod(shape[0]), f"{element.name}{list(shape[0])}")
        members += [Member(title if isinstance(title, str) else title[-1], offset, element)] * bool(title)
        offset += element.size
    first = description[0][0]
    if isinstance(first, tuple) and "s0" in first:  # one of `pyopencl.cltypes`
        scalar = members[0].element
        return _repeated("vector", scalar, offset // scalar.size, f"{scalar.name} × {offset // scalar.size}")
    return Element("struct", offset, f"dtype({', '.join(member.name for member in members)})", tuple(members))


def of_arrays(text: bytes) -> list[Element]:
    """From the guard's list of shapes and descriptions. The rows of an array with three columns are its elements."""
    try:
        listed = ast.literal_eval(text.decode())
        found = [(shape, _of_description(each)) for shape, each in zip(listed[::2], listed[1::2], strict=True)]
    except (SyntaxError, ValueError, TypeError, IndexError):  # it was cut short, or NumPy could not describe it
        return []
    return [
        _repeated("array", each, 3, f"{each.name}[3]") if len(shape) > 1 and shape[-1] == 3 else each
        for shape, each in found
    ]
