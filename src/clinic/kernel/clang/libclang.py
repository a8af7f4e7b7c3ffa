"""The few functions of libclang that the tree calls for each node.

`clang.cindex` lacks some of them, and wraps the others so thickly that reading a tree takes several times as long as
parsing it. Nothing is loaded until `bind` is called, which happens only in a worker.
"""

from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int,
    c_longlong,
    c_size_t,
    c_uint,
    c_void_p,
)
from types import SimpleNamespace
from typing import Any

MAX_BRACKET_DEPTH = 256  # deeper nesting could overflow the stack of clang's parser


class Cursor(Structure):
    """libclang's `CXCursor`. `declaration` and `statement` are the addresses of clang's own nodes."""

    _fields_ = (
        ("kind", c_int),
        ("extra", c_int),
        ("declaration", c_size_t),
        ("statement", c_size_t),
        ("unit", c_size_t),
    )


class RawType(Structure):
    """libclang's `CXType`. `identity` is the same for equal types with equal qualifiers."""

    _fields_ = (("kind", c_int), ("identity", c_size_t), ("unit", c_size_t))


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class _Location(Structure):
    _fields_ = (("data", c_void_p * 2), ("offset", c_uint))


class _Range(Structure):
    _fields_ = (("data", c_void_p * 2), ("start", c_uint), ("end", c_uint))


Visitor = CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
FieldVisitor = CFUNCTYPE(c_int, Cursor, c_void_p)
BREAK, CONTINUE, RECURSE = range(3)  # what a `Visitor` returns

# Each function's result type, followed by its parameter types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "visitChildren": (c_uint, Cursor, Visitor, c_void_p),
    "getTranslationUnitCursor": (Cursor, c_void_p),
    "getCString": (c_char_p, _String),
    "disposeString": (None, _String),
    "getCursorSpelling": (_String, Cursor),
    "getCursorType": (RawType, Cursor),
    "getCursorResultType": (RawType, Cursor),
    "getCursorReferenced": (Cursor, Cursor),
    "getCursorDefinition": (Cursor, Cursor),
    "getCursorLocation": (_Location, Cursor),
    "getCursorExtent": (_Range, Cursor),
    "getRangeStart": (_Location, _Range),
    "getRangeEnd": (_Location, _Range),
    "getFileLocation": (None, _Location, POINTER(c_void_p), c_void_p, c_void_p, POINTER(c_uint)),
    "getFileName": (_String, c_void_p),
    "Location_isInSystemHeader": (c_int, _Location),
    "getCursorBinaryOperatorKind": (c_int, Cursor),
    "getBinaryOperatorKindSpelling": (_String, c_int),
    "getCursorUnaryOperatorKind": (c_int, Cursor),
    "getUnaryOperatorKindSpelling": (_String, c_int),
    "Cursor_getVarDeclInitializer": (Cursor, Cursor),
    "Cursor_getStorageClass": (c_int, Cursor),
    "Cursor_hasVarDeclExternalStorage": (c_int, Cursor),
    "Cursor_isFunctionInlined": (c_uint, Cursor),
    "Cursor_getOffsetOfField": (c_longlong, Cursor),
    "Cursor_Evaluate": (c_void_p, Cursor),
    "EvalResult_getKind": (c_int, c_void_p),
    "EvalResult_getAsLongLong": (c_longlong, c_void_p),
    "EvalResult_getAsDouble": (c_double, c_void_p),
    "EvalResult_dispose": (None, c_void_p),
    "getCursorPrintingPolicy": (c_void_p, Cursor),
    "PrintingPolicy_setProperty": (None, c_void_p, c_int, c_uint),
    "PrintingPolicy_dispose": (None, c_void_p),
    "getCursorPrettyPrinted": (_String, Cursor, c_void_p),
    "getTypedefDeclUnderlyingType": (RawType, Cursor),
    "getEnumDeclIntegerType": (RawType, Cursor),
    "getCanonicalType": (RawType, RawType),
    "getTypeSpelling": (_String, RawType),
    "getPointeeType": (RawType, RawType),
    "getElementType": (RawType, RawType),
    "getNumElements": (c_longlong, RawType),
    "getTypeDeclaration": (Cursor, RawType),
    "Type_visitFields": (c_uint, RawType, FieldVisitor, c_void_p),
    "Type_getSizeOf": (c_longlong, RawType),
    "Type_getAlignOf": (c_longlong, RawType),
}

clang = SimpleNamespace()


def bind(library_file: str) -> None:
    """Loads libclang, and makes each function `clang_NAME` available as `clang.NAME`."""
    library = CDLL(library_file)
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(library, f"clang_{name}")
        function.restype, function.argtypes = result, parameters
        setattr(clang, name, function)


def text(string: _String) -> str:
    """Returns the text of a `CXString`, and frees that."""
    data: bytes = clang.getCString(string) or b""
    clang.disposeString(string)
    return data.decode(errors="surrogateescape")


def children_of(cursor: Cursor) -> list[Cursor]:
    """Returns the direct children of a cursor."""
    found: list[Cursor] = []

    def visit(child: Cursor, _parent: Cursor, _data: object) -> int:
        found.append(child)
        return CONTINUE

    clang.visitChildren(cursor, Visitor(visit), None)
    return found
