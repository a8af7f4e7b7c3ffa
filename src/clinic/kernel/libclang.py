"""The few functions of libclang that the tree calls for each node.

`clang.cindex` lacks some of them, and wraps the others so thickly that reading a tree takes several times as long as
parsing it. Nothing is loaded until `bind` is called, which happens only in a worker.
"""

from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_longlong, c_size_t, c_uint, c_void_p
from types import SimpleNamespace
from typing import Any


class Cursor(Structure):
    _fields_ = (
        ("kind", c_int),
        ("extra", c_int),
        ("declaration", c_size_t),
        ("statement", c_size_t),
        ("unit", c_size_t),
    )


class RawType(Structure):
    _fields_ = (("kind", c_int), ("identity", c_size_t), ("unit", c_size_t))


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class _Location(Structure):
    _fields_ = (("data", c_void_p * 2), ("offset", c_uint))


class _Range(Structure):
    _fields_ = (("data", c_void_p * 2), ("start", c_uint), ("end", c_uint))


Visitor = CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
BREAK, CONTINUE, RECURSE = range(3)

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
    "Cursor_hasVarDeclExternalStorage": (c_int, Cursor),
    "Cursor_isFunctionInlined": (c_uint, Cursor),
    "Cursor_getOffsetOfField": (c_longlong, Cursor),
    "Cursor_Evaluate": (c_void_p, Cursor),
    "EvalResult_getKind": (c_int, c_void_p),
    "EvalResult_getAsLongLong": (c_longlong, c_void_p),
    "EvalResult_dispose": (None, c_void_p),
    "getCursorPrintingPolicy": (c_void_p, Cursor),
    "PrintingPolicy_setProperty": (None, c_void_p, c_int, c_uint),
    "PrintingPolicy_dispose": (None, c_void_p),
    "getCursorPrettyPrinted": (_String, Cursor, c_void_p),
    "getTypedefDeclUnderlyingType": (RawType, Cursor),
    "getCanonicalType": (RawType, RawType),
    "getTypeSpelling": (_String, RawType),
    "getPointeeType": (RawType, RawType),
    "getElementType": (RawType, RawType),
    "getNumElements": (c_longlong, RawType),
    "getTypeDeclaration": (Cursor, RawType),
    "Type_getSizeOf": (c_longlong, RawType),
    "Type_getAlignOf": (c_longlong, RawType),
}

clang = SimpleNamespace()


def bind(library_file: str) -> None:
    library = CDLL(library_file)
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(library, f"clang_{name}")
        function.restype, function.argtypes = result, parameters
        setattr(clang, name, function)


def text(string: _String) -> str:
    data: bytes = clang.getCString(string) or b""
    clang.disposeString(string)
    return data.decode(errors="surrogateescape")
