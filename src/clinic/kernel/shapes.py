"""What it takes to launch each kernel of a tree, down to the place of every scalar in its arguments."""

import re
from collections.abc import Iterator

from clinic.kernel.libclang import clang
from clinic.kernel.model import Layout, Shape
from clinic.kernel.tree import Function, Node, Tree, reached_from
from clinic.kernel.types import Type

_LARGEST_ELEMENT = 1 << 16
_FLOATS, _INTEGERS = {2: "e", 4: "f", 8: "d"}, {1: "b", 2: "h", 4: "i", 8: "q"}
_CHANNELS = {"ui": "I", "i": "i"}
_PLAIN_IMAGE = re.compile(r"image(1d|2d|3d|1d_array|2d_array)_t")


def _scalars(type_: Type, offset: int) -> Iterator[tuple[int, str]]:
    if type_.is_array or type_.is_vector:
        for index in range(type_.length):
            yield from _scalars(type_.inner, offset + index * type_.inner.size)
    elif type_.is_record:
        starts = {clang.Cursor_getOffsetOfField(field.cursor) // 8: field for field in reversed(type_.fields)}
        for start, field in sorted(starts.items()):  # of a union, its first member
            yield from _scalars(field.type, offset + start)
    elif type_.is_float:
        yield offset, _FLOATS[type_.size]
    elif type_.is_integer:
        code = _INTEGERS[type_.size]
        yield offset, "?" if type_.is_bool else code.upper() if type_.base.startswith("u") else code


def _element(type_: Type) -> tuple[int, tuple[tuple[int, str], ...]]:
    if atomic := re.fullmatch(r"_Atomic\((.*)\)", type_.base):
        return type_.size, ((0, (_FLOATS if atomic[1] in ("float", "double") else _INTEGERS)[type_.size]),)
    return (type_.size, tuple(_scalars(type_, 0))) if 0 < type_.size <= _LARGEST_ELEMENT else (4, ((0, "i"),))


def _channel(parameter: Node, reached: list[Function]) -> str:
    """By how this image is read or written, or failing that, any image."""
    uses = [
        (call.arguments[0].bare.variable is parameter, found[1])
        for function in reached
        for call, callee in function.calls.items()
        if isinstance(callee, str) and (found := re.fullmatch(r"(?:read|write)_image(\w+)", callee))
    ]
    return _CHANNELS.get(max(uses, key=lambda use: use[0], default=(False, "f"))[1], "f")


def _layout(parameter: Node, reached: list[Function]) -> Layout | None:
    type_ = parameter.type
    if type_.is_pointer or type_.is_array:
        space = type_.inner_space
        return Layout("local" if space == "local" else "buffer", *_element(type_.inner), space == "constant")
    if image := _PLAIN_IMAGE.search(type_.base):
        return Layout("image", 4, ((0, _channel(parameter, reached)),), image=image[0])
    if type_.base == "sampler_t":
        return Layout("sampler")
    is_plain = type_.is_record or type_.scalar.is_integer or type_.scalar.is_float
    return Layout("value", *_element(type_)) if is_plain and type_.size <= _LARGEST_ELEMENT else None


def shapes(tree: Tree) -> list[Shape]:
    """A kernel that needs a pipe or a device's queue is left out."""
    found = []
    for kernel in [] if tree.has_errors else tree.kernels:
        reached = reached_from([kernel])
        layouts = [_layout(parameter, reached) for parameter in kernel.parameters]
        if None in layouts or kernel.builtins & {"enqueue_kernel", "get_default_queue"}:
            continue
        asked = (
            call.arguments[0].constant or 0
            for function, call in tree.calls_of("get_(global|local|group)_id")
            if function in reached
        )
        dimensions = 1 + max((dimension for dimension in asked if 0 <= dimension < 3), default=0)
        names = frozenset(function.name for function in reached)
        found.append(Shape(kernel.name, tuple(filter(None, layouts)), dimensions, kernel.required_group, names))
    return found
