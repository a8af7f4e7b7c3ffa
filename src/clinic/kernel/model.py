"""What goes to the front end, and what comes back."""

from typing import Literal, NamedTuple

ParameterKind = Literal["buffer", "local", "image", "sampler", "pipe", "queue", "value"]


class Dialect(NamedTuple):
    """What a device's compiler offers."""

    version: tuple[int, int] = (3, 0)
    address_bits: int = 64
    extensions: tuple[str, ...] = ()  # and optional features


class Unit(NamedTuple):
    """One source, as it was given to a compiler."""

    source: bytes
    options: str
    directory: str
    dialect: Dialect
    headers: tuple[tuple[str, bytes], ...] = ()


class Parameter(NamedTuple):
    name: str
    type: str  # as the kernel spells it
    kind: ParameterKind
    size: int = 0  # of a value; 0 if it is not known
    base: str = ""  # the type behind any typedef, such as `float4`, `image2d_t` or `struct`
    access: str = ""  # of an image
    members: int = 0  # the sizes of a struct's members, added up

    def __str__(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}".strip()


Signature = tuple[Parameter, ...]


class Diagnostic(NamedTuple):
    file: str | None  # None for the unit's own source
    line: int
    column: int
    message: str
