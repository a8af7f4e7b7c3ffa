"""The front end's work, as it is done inside its worker."""

import os
import re
from pathlib import Path
from typing import Any

import clang
from clang import cindex
from clang.cindex import CursorKind, StorageClass, TranslationUnit, TypeKind

from clinic.kernel.model import Diagnostic, Parameter, ParameterKind, Signature, Unit
from clinic.kernel.options import clang_arguments

_RESOURCES = str(Path(clang.__file__).parent / "native" / "resource" / "include")
_MAIN = "/clinic/kernel.cl"
_PRELUDE = "/clinic/prelude.h"
_LOCAL_SPACE = 2  # clang's `LangAS::opencl_local`
_MOST_DOUBTFUL_MACROS = 24
_OPAQUE: dict[Any, ParameterKind] = {TypeKind.OCLSAMPLER: "sampler", TypeKind.OCLQUEUE: "queue", TypeKind.PIPE: "pipe"}

_index = cindex.Index.create()


def _parse(unit: Unit, *, bodies: bool = False, prelude: str = "") -> Any:
    files = [(_MAIN, unit.source), (_PRELUDE, prelude.encode())]
    files += [(f"/clinic/{name}", text) for name, text in unit.headers]
    arguments = [*clang_arguments(unit), "-I/clinic", "-isystem", _RESOURCES, "-include", _PRELUDE]
    options = 0 if bodies else TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    return _index.parse(_MAIN, [os.fsencode(argument) for argument in arguments], files, options)


def _errors(parsed: Any) -> list[Diagnostic]:
    found = []
    for diagnostic in parsed.diagnostics:
        if diagnostic.severity >= cindex.Diagnostic.Error:
            place = diagnostic.location
            file = place.file.name if place.file else ""
            found.append(Diagnostic(None if file == _MAIN else file, place.line, place.column, diagnostic.spelling))
    return found


def errors(unit: Unit) -> list[Diagnostic]:
    return _errors(_parse(unit, bodies=True))


def signatures(unit: Unit, prelude: str = "") -> dict[str, Signature] | None:
    """The parameters of each function that could be a kernel, or None if the declarations do not parse."""
    parsed = _parse(unit, prelude=prelude)
    if _errors(parsed):
        return None
    return {
        function.spelling: tuple(map(_parameter, function.get_arguments(), _adjusted_types(function)))
        for function in parsed.cursor.get_children()
        if function.kind == CursorKind.FUNCTION_DECL
        and function.result_type.get_canonical().kind == TypeKind.VOID
        and function.storage_class != StorageClass.STATIC
    }


def _adjusted_types(function: Any) -> list[Any]:
    """In the canonical type, array parameters have become pointers."""
    canonical = function.type.get_canonical()
    return list(canonical.argument_types()) if canonical.kind == TypeKind.FUNCTIONPROTO else []


def _spelled(type_: Any) -> str:
    spelling = re.sub(r" *\b__private\b *", " ", type_.spelling).strip()
    return re.sub(r"\b__(global|local|constant|read_only|write_only|read_write)\b", r"\1", spelling)


def _parameter(declaration: Any, type_: Any) -> Parameter:
    name, spelled = declaration.spelling, _spelled(declaration.type)
    if type_.kind == TypeKind.POINTER:
        is_local = type_.get_pointee().get_address_space() == _LOCAL_SPACE
        return Parameter(name, re.sub(r"\[\d*\]$", " *", spelled), "local" if is_local else "buffer")
    if image := re.fullmatch(r"(\w+) (image\w+_t)", _spelled(type_)):
        return Parameter(name, spelled, "image", base=image[2], access=image[1])
    if type_.kind in _OPAQUE:
        return Parameter(name, spelled, _OPAQUE[type_.kind])
    size = max(type_.get_size(), 0)
    if type_.kind == TypeKind.RECORD:
        members = sum(field.type.get_size() for field in type_.get_fields())
        return Parameter(name, spelled, "value", size, "struct", members=members)
    is_vector = type_.kind == TypeKind.EXTVECTOR
    scalar = _spelled(type_.element_type if is_vector else type_).replace("unsigned ", "u")
    return Parameter(name, spelled, "value", size, f"{scalar}{type_.element_count}" if is_vector else scalar)


def is_settled(unit: Unit, kernel: str) -> bool:
    """Whether a kernel's signature is the same whatever macros the vendor's compiler defines of its own accord."""
    macros = _doubtful_macros(unit)
    if len(macros) > _MOST_DOUBTFUL_MACROS:
        return False
    expected = (signatures(unit) or {}).get(kernel)
    for macro in macros:
        for definition in ("", f"#define {macro} 1", f"#define {macro} 1000000"):
            found = signatures(unit, f"#undef {macro}\n{definition}\n")
            if found and found.get(kernel, expected) != expected:
                return False
    return True


def _doubtful_macros(unit: Unit) -> set[str]:
    """Macros that conditionals test, whose names are the implementation's, and that the device has not told us of."""
    included = {Path(unit.directory, each.include.name) for each in _parse(unit).get_includes()}
    files = [file.read_bytes() for file in included if file.is_file() and not file.is_relative_to(_RESOURCES)]
    text = b"\n".join([unit.source, *(header for _, header in unit.headers), *files]).decode("latin-1")
    text = re.sub(r"\\\r?\n", "", text)
    tested = " ".join(re.findall(r"#[ \t]*(?:if|elif)\w*(.*)", text))
    guards = re.findall(r"#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1\s*$", text, re.MULTILINE)
    reserved = re.findall(r"\b(?:_|cl_|cles_|CLK?_|POCL_|FP_FAST_|LLVM_)\w+", tested)
    return set(reserved) - {*guards, *unit.dialect.extensions, *re.findall(r"-D\s*(\w+)", unit.options)}
