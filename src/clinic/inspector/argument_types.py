"""Finds the type in which to show each argument: from the recorded source, or else from the recorded type's name."""

import os
import re
from contextlib import closing
from functools import lru_cache

from clinic.errors import ClinicError
from clinic.kernel.model import Unit
from clinic.kernel.parameters import MemberLayout, TypeLayout
from clinic.kernel.source.options import forced_includes, include_directives, joined, without_forced_includes, words_of
from clinic.launch.numbers import BY_NAME
from clinic.recording.conversion import rooted_path
from clinic.recording.model import RecordedLaunch, RecordedSource
from clinic.targets import quirks
from clinic.targets.driver_compiler import dialect_of
from clinic.workers.worker import Worker, WorkerFailed

Types = tuple[TypeLayout | None, ...]

_SECONDS = 30.0
_MEMORY = 4 << 30  # bytes
_SOURCES_IN_MEMORY = 32
_QUALIFIERS = re.compile(r"\b_*(?:const|volatile|restrict|global|constant|local|private)\b")
_PROBE = "clinic_type_probe"


def built_in_type(name: str) -> TypeLayout | None:
    """Returns a scalar or vector type, such as `uint` or `float4`, or None for any other name."""
    found = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", name.strip().replace("unsigned ", "u"))
    if not found or not (scalar := BY_NAME.get(found[1])):
        return None
    lane = TypeLayout(
        "float" if scalar.is_float else "unsigned" if scalar.is_unsigned else "signed", scalar.size, found[1]
    )
    if not (lanes := int(found[2] or 0)):
        return lane
    return TypeLayout("vector", lane.size * (4 if lanes == 3 else lanes), found[0], (MemberLayout("", 0, lane),), lanes)


def include_folders(source: RecordedSource, family: str) -> list[str]:
    """Returns the absolute folders in which the recorded driver looked for headers, in their order."""
    given = [word[2:] for word in words_of(source.options) if word.startswith("-I")]
    folders = ["", *given] if quirks.DIRECTORY_ORDER.get(family) == "first" else [*given, ""]
    return list(dict.fromkeys(rooted_path(os.path.join(source.directory, each)) for each in folders))


def forced_paths(source: RecordedSource, family: str) -> list[str]:
    """Returns the recorded headers that `-include` names."""
    folders, headers = [source.directory, *include_folders(source, family)], dict(source.header_files)

    def found(name: str) -> str:
        paths = [rooted_path(os.path.join(folder, name)) for folder in folders]
        return next(filter(headers.__contains__, paths), paths[0])

    return [found(name) for name in forced_includes(source.options)]


def _unit(launch: RecordedLaunch, source: RecordedSource, appendix: str) -> Unit:
    family = launch.device.family
    words = [word for word in words_of(without_forced_includes(source.options)) if not word.startswith("-I")]
    options = joined([*words, *(f"-I{folder}" for folder in include_folders(source, family))])
    forced = os.fsencode(include_directives(forced_paths(source, family)))
    text = forced + source.text.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0") + appendix.encode()
    unit = Unit(text, options, "/", dialect_of(dict(launch.device.properties)), source.input_headers)
    is_beside = quirks.DIRECTORY_ORDER.get(family) == "beside" and not source.input_headers
    return unit._replace(path=os.path.join(source.directory, "clinic-source.cl")) if is_beside else unit


@lru_cache(_SOURCES_IN_MEMORY)
def _kernel_types(unit: Unit, files: tuple[tuple[str, bytes], ...]) -> dict[str, Types]:
    try:
        with closing(Worker("clinic.inspector.service", memory=_MEMORY)) as worker:
            return worker.call("kernel_types", unit, dict(files), timeout=_SECONDS) or {}
    except (WorkerFailed, ClinicError, OSError):
        return {}


def _parsed_types(launch: RecordedLaunch, kernel: str, appendix: str = "") -> Types | None:
    for source in launch.program.sources:
        try:
            unit = _unit(launch, source, appendix)
        except ClinicError:  # its options have an unclosed quote
            continue
        if (types := _kernel_types(unit, source.header_files).get(kernel)) is not None:
            return types
    return None


def types_of(launch: RecordedLaunch) -> tuple[Types, bool]:
    """Returns the type of each value and of each pointer's elements, and whether the source could be parsed."""
    count = len(launch.spec.arguments)
    if (types := _parsed_types(launch, launch.spec.kernel)) is not None and len(types) == count:
        return types, True
    names = (_QUALIFIERS.sub("", name).strip().removesuffix("*") for name in launch.parameter_types or [""] * count)
    return tuple(map(built_in_type, names)), False


def named_type(launch: RecordedLaunch, name: str) -> TypeLayout:
    """Returns a built-in type, or one that the launch's program declares. Raises `ClinicError`."""
    if layout := built_in_type(name):
        return layout
    if re.fullmatch(r"(?:(?:struct|union|enum) +)?[A-Za-z_]\w*", name):
        types = _parsed_types(launch, _PROBE, f"\n\nkernel void {_PROBE}(global {name} *p) {{}}\n")
        if types and types[0] and types[0].size > 0:
            return types[0]
    raise ClinicError(
        f"`{name}` is no type that has a size here; give one such as `float`, `uchar4` or `long`, or a struct or a "
        f"typedef that the source of `{launch.spec.kernel}` declares"
    )
