"""The arguments of the requests, as far as Clinic reads them."""

from typing import Annotated, Any, TypeVar

import msgspec

from clinic.errors import ClinicError

_Count = Annotated[int, msgspec.Meta(ge=0)]
_T = TypeVar("_T")


class Nothing(msgspec.Struct, rename="camel"):
    """For a request whose arguments do not matter. Clients add members of their own, so unknown ones are ignored."""


class Initialize(Nothing):
    lines_start_at1: bool = True
    columns_start_at1: bool = True
    path_format: str = "path"


class Launch(Nothing):
    recording: str
    launch: int | None = None
    item: int | str | list[int] | None = None
    element: str | None = None
    target: str | None = None
    trust: bool = False
    stop_on_entry: bool | None = None
    cwd: str | None = None
    timeout: float | None = None


class Restart(Nothing):
    arguments: Launch | None = None


class Source(Nothing):
    path: str | None = None
    source_reference: int | None = None


class SourceBreakpoint(Nothing):
    line: _Count
    condition: str | None = None
    hit_condition: str | None = None
    log_message: str | None = None


class SetBreakpoints(Nothing):
    source: Source
    breakpoints: list[SourceBreakpoint] | None = None
    lines: list[_Count] | None = None  # the older form


class OfThread(Nothing):
    thread_id: int


class StackTrace(OfThread):
    start_frame: _Count = 0
    levels: _Count = 0


class Scopes(Nothing):
    frame_id: int


class Variables(Nothing):
    variables_reference: int
    filter: str | None = None
    start: _Count = 0
    count: _Count = 0


class Evaluate(Nothing):
    expression: str
    frame_id: int | None = None
    context: str | None = None


class GetSource(Nothing):
    source: Source | None = None
    source_reference: int | None = None


def checked(arguments: Any, kind: type[_T]) -> _T:
    """Takes null for a missing member, and "3" for 3, which is what an editor's prompt gives."""
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(arguments or {}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ClinicError(f"bad arguments: {str(error).replace('`$.', '`')}") from error
