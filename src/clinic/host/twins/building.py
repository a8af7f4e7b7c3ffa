"""Builds the twins for one device of one context, each when it is first launched."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from clinic.host.builds import Parsed
from clinic.host.objects import Device
from clinic.host.twins.driver import Driver, Refused
from clinic.kernel import macros
from clinic.kernel.edits import decoded, encoded
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Unit
from clinic.kernel.options import joined, words_of
from clinic.kernel.stitching import with_includes
from clinic.sanitizer.expansion import Expansion
from clinic.sanitizer.instrument import instrument
from clinic.sanitizer.model import Instrumented, Refusal, Request

_MOST_KEPT = 512
_LEFT_OUT = re.compile(r"-Werror|-cl-std=CL1\.[01]")
_NVIDIAS_REGISTERS = 65536  # for one group


class Twin(NamedTuple):
    handle: int
    code: Instrumented
    expansion: Expansion


# Whether a driver's compiler lives through a twin with these options, tried outside the program.
Trial = Callable[[Parsed, Instrumented, str], bool]


class Instrumenter:
    """What does not depend on the context, so that a process finds it out once."""

    def __init__(self, front_end: FrontEnd, trial: Trial) -> None:
        self.trial = trial
        self._front_end = front_end
        self._macros: dict[tuple[str, str, tuple[str, ...]], str] = {}
        self._expansions: dict[tuple[Unit, str], Expansion | None] = {}
        self._codes: dict[tuple[Expansion, Request], Instrumented | Refusal | None] = {}

    def _macros_of(self, unit: Unit, device: Device, driver: Driver) -> str:
        whole = with_includes(unit)
        names = tuple(macros.worth_asking(decoded(b"\n".join([whole, *(text for _, text in unit.headers)])), unit))
        options = _options(unit.options)

        def kernels_of(source: str) -> list[str]:
            try:
                program = driver.program(encoded(source), options)
            except Refused:
                return []
            found = driver.process.query_text("CL_PROGRAM_KERNEL_NAMES", program)
            driver.release("Program", program)
            return found.split(";")

        if (key := (device.name, options, names)) not in self._macros:
            self._macros[key] = macros.as_options(list(names), kernels_of)
        return self._macros[key]

    def expansion(self, unit: Unit, device: Device, driver: Driver) -> Expansion:
        if len(self._expansions) > _MOST_KEPT:
            self._expansions.clear()
            self._codes.clear()
        if (key := (unit, device.name)) not in self._expansions:
            self._expansions[key] = Expansion.of(unit, self._macros_of(unit, device, driver))
        if not (expansion := self._expansions[key]):
            raise Refused("the system's C preprocessor, `cc -E`, does not accept its source")
        return expansion

    def code(self, expansion: Expansion, request: Request) -> Instrumented:
        general = expansion, request._replace(group=())  # for a twin that is right for any local size
        key = general if general in self._codes else (expansion, request)
        if key not in self._codes:
            unit = expansion.unit
            found = self._front_end.on_tree(instrument, unit, request)
            if isinstance(found, Refusal):  # NVIDIA's compiler has features that its device does not list
                unit = unit._replace(dialect=unit.dialect._replace(extensions=None))
                found = self._front_end.on_tree(instrument, unit, request)
            key = key if isinstance(found, Instrumented) and (found.needs_group or not request.group) else general
            self._codes[key] = found
        code = self._codes[key]
        if not isinstance(code, Instrumented):
            raise Refused(code.reason if code else "Clinic's front end gave up on it")
        return code


def _options(given: str) -> str:
    """The source has been expanded, and must not be again."""
    words = (word for word in words_of(given) if not word.startswith(("-D", "-U", "-I")))
    return joined([*(word for word in words if not _LEFT_OUT.fullmatch(word)), "-w"])


class Twins:
    def __init__(self, driver: Driver, device: Device, instrumenter: Instrumenter) -> None:
        self._driver = driver
        self._device = device
        self._instrumenter = instrumenter
        self._built: dict[tuple[str, str], int | str] = {}  # a handle, or why there is none

    def of(self, parsed: Parsed, unit: Unit, name: str, checks: frozenset[str], group: tuple[int, ...] | None) -> Twin:
        """Raises `Refused`."""
        expansion = self._instrumenter.expansion(unit, self._device, self._driver)
        code = self._instrumenter.code(expansion, Request(name, checks, group, expansion.start))
        options = _options(unit.options)
        if "cl_nv_compiler_options" in self._device.extensions and (items := math.prod(group or ())) > 256:
            options += f" -cl-nv-maxrregcount={_NVIDIAS_REGISTERS >> (items - 1).bit_length()}"
        if (key := (code.source, options)) not in self._built:
            if len(self._built) >= _MOST_KEPT:
                self.close()
            try:
                if not self._instrumenter.trial(parsed, code, options):
                    raise Refused("the driver's compiler crashes or hangs on the instrumented kernel")
                self._built[key] = self._driver.kernel(encoded(code.source), options, name)
            except Refused as refused:
                self._built[key] = str(refused)
        if isinstance(handle := self._built[key], str):
            raise Refused(handle)
        return Twin(handle, code, expansion)

    def close(self) -> None:
        for handle in self._built.values():
            self._driver.release("Kernel", 0 if isinstance(handle, str) else handle)
        self._built.clear()
