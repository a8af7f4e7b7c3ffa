"""The types in a tree."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from clinic.kernel.libclang import RawType, clang, text

if TYPE_CHECKING:
    from clinic.kernel.tree import Node, Tree

# Values of `CXTypeKind`.
_BOOL, _POINTER, _RECORD, _ENUM, _VECTOR = 3, 101, 105, 106, 176
_INTEGERS, _FLOATS, _ARRAYS = range(3, 21), (21, 22, 23, 31, 32), (112, 114, 115)
_QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__(private|global|local|constant|generic))\b ?")


def as_written(spelling: str) -> str:
    """A type as a user would write it, from the way that clang prints it."""
    spelling = re.sub(r"(\w+) __attribute__\(\(ext_vector_type\((\d+)\)\)\)", r"\1\2", spelling)
    spelling = re.sub(r" ?\b__(private|generic)\b", "", spelling).strip()
    spelling = re.sub(
        r"\b__(global|local|constant|read_only|write_only|read_write|size_t|ptrdiff_t)\b", r"\1", spelling
    )
    return re.sub(r"\bunsigned (char|short|int|long(?! long))", r"u\1", spelling)


class Type:
    """Every question but `spelling` looks through typedefs."""

    def __init__(self, tree: "Tree", raw: RawType) -> None:
        self._tree = tree
        self._raw = raw
        self._canonical = clang.getCanonicalType(raw)
        kind = self._canonical.kind
        self.is_bool = kind == _BOOL
        self.is_integer = kind in _INTEGERS or kind == _ENUM
        self.is_float = kind in _FLOATS
        self.is_pointer = kind == _POINTER
        self.is_array = kind in _ARRAYS
        self.is_record = kind == _RECORD
        self.is_vector = kind == _VECTOR

    @cached_property
    def spelling(self) -> str:
        return as_written(text(clang.getTypeSpelling(self._raw)))

    @cached_property
    def canonical(self) -> str:
        """As clang prints it."""
        return text(clang.getTypeSpelling(self._canonical))

    @cached_property
    def base(self) -> str:
        """Without typedefs and qualifiers: `uint`, `float4`, `sampler_t`."""
        return as_written(_QUALIFIERS.sub("", self.canonical))

    @cached_property
    def space(self) -> str:
        """The address space of an object of this type."""
        found = re.search(r"\b__(global|local|constant|generic)\b", self.canonical.rpartition("*")[2])
        return found[1] if found else "private"

    @property
    def is_const(self) -> bool:
        return "const" in self.canonical.rpartition("*")[2].split()

    @cached_property
    def inner(self) -> "Type":
        """What a pointer points to, or the element of an array or a vector. Typedefs are kept where they can be."""
        step = clang.getPointeeType if self.is_pointer else clang.getElementType
        direct = step(self._raw)
        return self._tree.type(direct if direct.kind else step(self._canonical))

    @cached_property
    def inner_space(self) -> str:
        """The address space that a pointer or an array leads into."""
        return self.inner.space if self.is_pointer else self.space

    @property
    def scalar(self) -> "Type":
        return self.inner if self.is_vector else self

    @property
    def length(self) -> int:
        """Of an array or a vector; -1 for anything else, and for an array without one."""
        return int(clang.getNumElements(self._canonical))

    @property
    def size(self) -> int:
        return max(int(clang.Type_getSizeOf(self._canonical)), 0)

    @property
    def alignment(self) -> int:
        return max(int(clang.Type_getAlignOf(self._canonical)), 1)

    @property
    def declared_alignment(self) -> int:
        """With what a typedef's attribute makes of it."""
        return max(int(clang.Type_getAlignOf(self._raw)), 1)

    @cached_property
    def typedefs(self) -> list[str]:
        """The chain of names that leads from this type to its base."""
        cursor = clang.getTypeDeclaration(self._raw)
        underlying = clang.getTypedefDeclUnderlyingType(cursor)
        if not underlying.kind:
            return []
        return [text(clang.getCursorSpelling(cursor)), *self._tree.type(underlying).typedefs]

    @property
    def fields(self) -> list["Node"]:
        return self._tree.fields(clang.getTypeDeclaration(self._canonical)) if self.is_record else []
