"""The front end's input, which is a `Unit`, and the flaws that the kernel rules find in it."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from clinic.kernel.formulas import FormulaComparison

Severity = Literal["error", "warning", "note"]
# When a compiler looks for a header in the working directory. With `first` that is before the `-I` folders. With
# `beside` it is after them, but the source counts as a file there, so its own `#include "…"` looks there first.
DirectoryOrder = Literal["first", "beside"]


class Dialect(NamedTuple):
    """The language version, the address width and the extensions of a device's compiler."""

    version: tuple[int, int] | None = None  # the device's OpenCL version; None means that of the source's language
    address_bits: int = 64
    extensions: tuple[str, ...] | None = None  # with optional features; None means all that clang knows
    without: tuple[str, ...] = ()  # extensions and features that are turned off in any case
    directory_order: DirectoryOrder | None = None  # if it is not known, Clinic looks there last


class Unit(NamedTuple):
    """A translation unit: one source, with the options and the headers that a compiler was given for it."""

    source: bytes
    options: str
    directory: str  # relative paths start here
    dialect: Dialect
    headers: tuple[tuple[str, bytes], ...] = ()  # the name and the text of each input header of `clCompileProgram`
    path: str = "/clinic/kernel.cl"  # includes are looked for beside it
    is_whole: bool = True  # nothing will be linked to it
    has_failed: bool = False  # a driver has refused it, so what it lacks will not come from elsewhere
    context: bytes | None = None  # for a string in a host file, the rest of that file

    @property
    def is_in_directory(self) -> bool:
        """Whether the compiler takes the source for a file in `directory`, and that matters."""
        is_string = self.path == self._field_defaults["path"] and not self.headers
        return self.dialect.directory_order == "beside" and is_string and b"include" in self.source

    @property
    def parsed_path(self) -> str:
        """The path under which clang sees the source."""
        return os.path.normpath(os.path.join(self.directory, "clinic-source.cl")) if self.is_in_directory else self.path

    @property
    def search_options(self) -> str:
        """The options, with the `-I` that the compiler puts before them."""
        return f"-I. {self.options}" if self.dialect.directory_order == "first" else self.options

    def header_path(self, name: str) -> str:
        """Returns the made-up path under which clang sees one of `headers`."""
        return f"/clinic/{name}"


class Span(NamedTuple):
    """A range of bytes in a file. `end` is not included."""

    file: str | None  # None for the unit's own source
    start: int
    end: int


class Repair(NamedTuple):
    """The edits that would remove a flaw. Each edit is a span and the text to put in its place."""

    description: str
    edits: tuple[tuple[Span, str], ...]
    is_safe: bool = True  # it keeps the meaning, or gives the only one that could have been meant
    rests_on_types: bool = True  # it relies on the types in its statement, not only on the names that it edits


class MissingInput(NamedTuple):
    """What a source that does not compile may need from its program, such as `-D` options or a header."""

    cause: Literal["options", "joined", "template", "fragment", "assembly"]
    options: tuple[str, ...] = ()  # the options to pass, such as `-DTILE=…`
    name: str | None = None  # the first name that is not declared
    header: str | None = None  # the header that was not found


class DriverVersion(NamedTuple):
    """A driver's family, such as `pocl`, and its `CL_DRIVER_VERSION` or the first numbers of that."""

    family: str
    version: str

    def is_among(self, others: Iterable["DriverVersion"]) -> bool:
        """Version `3.1+debian` is among those that `3.1` stands for, and `3.10` is not."""
        patterns = (rf"{re.escape(each.version)}(?!\d)" for each in others if each.family == self.family)
        return any(re.match(each, self.version) for each in patterns)


class HazardMatch(NamedTuple):
    """A construct in a kernel, with what the table of hazards says of it."""

    name: str  # of the entry
    span: Span
    is_common: bool  # most kernels with this construct are compiled correctly, or fail only for rare data
    what: str
    failure: str  # a clause that names the driver
    workaround: str
    source: str
    operands: str  # a regular expression that the printed operands of a wrong operation have
    lane: int | None  # the lane of its result that is wrong, if it is always the same


class Flaw(NamedTuple):
    """What a kernel rule finds. It holds byte offsets; `reporting.py` turns it into a finding in the user's files."""

    span: Span
    message: str
    help: str | None = None
    related: tuple[tuple[Span, str], ...] = ()
    repair: Repair | None = None
    severity: Severity | None = None  # overrides the rule's severity
    is_harmless_here: bool = False  # a program that runs on this driver may be correct all the same
    is_refusal: bool = False  # clang does not compile the source
    is_typo: bool = False  # clang refuses it for its syntax, or for a name that nothing declares
    is_float_atomic: bool = False  # clang refuses an atomic of `cl_ext_float_atomics`, which some devices have
    repeats: int = 1
    is_reported_once: bool = False  # flaws with the same message elsewhere in the source are folded into this one
    rule: str = ""
    kernel: str | None = None  # the kernel that it lies in, or the first kernel that calls its function
    kernels: tuple[str, ...] = ()  # all the kernels that reach it
    needs: MissingInput | None = None
    is_undefined: bool = False  # running it is undefined behaviour, so it is not harmless once its kernel is launched
    needs_group: bool = False  # it is undefined only in work-groups of more than one work-item
    # For each kernel by name, it is undefined only if one of these conditions differs within a work-group.
    conditions: tuple[tuple[str, tuple[FormulaComparison, ...]], ...] = ()
    # It is undefined only if these hold for two neighbouring work-items. Arguments in them are those of `kernel`.
    guards: tuple[FormulaComparison, ...] = ()
    # If there are any, it is undefined only in work-groups of more than one work-item along one of these dimensions.
    value_axes: frozenset[int] = frozenset()
    drivers: tuple[DriverVersion, ...] = ()  # if there are any, the code gives wrong results only on these

    def comparisons_in(self, kernel: str) -> tuple[FormulaComparison, ...]:
        """Returns all that the host evaluates to tell whether a launch of a kernel runs into the flaw."""
        return dict(self.conditions).get(kernel, ()) + (self.guards if kernel == self.kernel else ())
