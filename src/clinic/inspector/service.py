"""Finds the types of a recorded kernel's arguments. This runs in a worker, in which clang sees no real file."""

import os
import sys
from typing import Any

from clinic.kernel.analysis.argument_types import argument_types, layout_of
from clinic.kernel.clang.parse import parse_isolated
from clinic.kernel.clang.tree import MAX_NESTING, Tree
from clinic.kernel.clang.types import Type
from clinic.kernel.model import Unit
from clinic.kernel.parameters import MemberLayout, TypeLayout

_FRAMES_PER_LEVEL = 10


class _IsolatedTree(Tree):
    """Takes the text of headers from the recording, where a `Tree` would read the files."""

    def __init__(self, parsed: Any, unit: Unit, files: dict[str, bytes]) -> None:
        super().__init__(parsed, unit)
        self._texts = files | {unit.header_path(name): text for name, text in unit.headers}

    def content(self, file: str | None) -> bytes:
        return self.unit.source if file is None else self._texts.get(os.path.normpath(file), b"")


def _completed(layout: TypeLayout, type_: Type) -> TypeLayout:
    """Adds the members of anonymous structs, and the anonymous unions, which `layout_of` takes for padding."""
    if layout.kind == "array" and type_.is_array:
        return layout._replace(members=(MemberLayout("", 0, _completed(layout.members[0].element, type_.inner)),))
    if layout.kind != "struct":
        return layout
    members: list[MemberLayout] = []
    named = {field.name for field in type_.fields}
    for field in type_.members:
        inner = _completed(layout_of(field.type), field.type)
        if field.name and field.name in named:
            members.append(MemberLayout(field.name, field.offset, inner))
        elif inner.kind == "struct":
            members += (each._replace(offset=field.offset + each.offset) for each in inner.members)
        else:
            members.append(MemberLayout(f"union_at_{field.offset}", field.offset, inner))
    return layout._replace(members=tuple(members))


def _has_errors(parsed: Any) -> bool:
    return any(each.severity >= each.Error for each in parsed.diagnostics)


def kernel_types(unit: Unit, files: dict[str, bytes]) -> dict[str, tuple[TypeLayout | None, ...]] | None:
    """Returns the types of each kernel's arguments. It is None after an error in a declaration, since clang guesses."""
    sys.setrecursionlimit(_FRAMES_PER_LEVEL * MAX_NESTING)
    parsed = parse_isolated(unit, files, bodies=True)
    if _has_errors(parsed) and _has_errors(parse_isolated(unit, files, bodies=False)):
        return None
    tree, found = _IsolatedTree(parsed, unit, files), {}
    for kernel in tree.kernels:
        types = (
            each.type.inner if each.type.is_pointer or each.type.is_array else each.type for each in kernel.parameters
        )
        pairs = zip(argument_types(tree, kernel.name), types, strict=True)
        found[kernel.name] = tuple(layout and _completed(layout, type_) for layout, type_ in pairs)
    return found
