"""Builds the twins for one device of one context, each when it is first launched."""

import math
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.findings.files import reason
from clinic.findings.sources import shown_path
from clinic.host.builds import Parsed
from clinic.host.objects import Device
from clinic.host.twins.driver import Driver, Refused
from clinic.kernel.edits import encoded
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Flaw, Unit
from clinic.kernel.options import joined, words_of
from clinic.kernel.reporting import Reporter
from clinic.sanitizer import rules
from clinic.sanitizer.device_macros import PROBE_BYTES, PROBE_KERNEL, Unfaithful
from clinic.sanitizer.expansion import Expansion
from clinic.sanitizer.instrument import instrument
from clinic.sanitizer.model import Ignored, Instrumented, Refusal, Request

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
        # With why there is none. One that read headers holds only for its own build, whose time is then in the key.
        self._expansions: dict[tuple[Unit, str, float], Expansion | str] = {}
        self._codes: dict[tuple[Expansion, Request], Instrumented | Refusal | None] = {}
        self._ignored: dict[tuple[Expansion, frozenset[str]], tuple[Ignored, ...]] = {}

    def expansion(self, unit: Unit, parsed: Parsed, driver: Driver) -> Expansion:
        if len(self._expansions) > _MOST_KEPT:
            self._expansions.clear()
            self._codes.clear()
            self._ignored.clear()
        for_any_build, for_this_build = ((unit, parsed.device_name, time) for time in (0.0, parsed.built_at))
        if not (found := self._expansions.get(for_any_build) or self._expansions.get(for_this_build)):
            found = _expansion(unit, parsed.built_at, driver)
            self._expansions[for_this_build if b"include" in unit.source else for_any_build] = found
        if isinstance(found, str):
            raise Refused(found)
        return found

    def ignored(self, expansion: Expansion, rules_on: frozenset[str]) -> tuple[Ignored, ...]:
        """Where a rule is off, by an option or a comment, its check must not change what the kernel does."""
        if (key := (expansion, rules_on)) not in self._ignored:
            names = [rule.name for rule in rules.INTERVENING]
            reporter = Reporter(expansion.original.source, lambda span: None)
            everywhere = (Ignored(name, 0, len(expansion.text)) for name in names if name not in rules_on)
            by_comment = (
                Ignored(name, start, end)
                for start, end, span in expansion.commented_lines()
                for name in names
                if reporter.is_suppressed(Flaw(span, "", "", rule=name))
            )
            self._ignored[key] = (*everywhere, *by_comment)
        return self._ignored[key]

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


def _expansion(unit: Unit, built_at: float, driver: Driver) -> Expansion | str:
    """Or why there is none."""

    def run_probe(source: bytes) -> bytes:
        options = re.sub(r"(?<!\S)-Werror(?!\S)", "", unit.options) + " -w"
        return driver.run_once(source, options, PROBE_KERNEL, PROBE_BYTES)

    try:
        expansion = Expansion.of(unit, run_probe)
        changed = [path for path in expansion.headers if os.stat(path).st_ctime > built_at]
    except Refused as refused:
        return f"Clinic could not ask for the device's macros ({refused})"
    except (Unfaithful, ClinicError) as error:
        return str(error)
    except OSError as error:
        return f"Clinic could not expand its macros: {reason(error)}"
    return f"`{shown_path(changed[0])}` has changed since the program built it" if changed else expansion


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

    def of(
        self,
        parsed: Parsed,
        unit: Unit,
        name: str,
        checks: frozenset[str],
        group: tuple[int, ...] | None,
        rules_on: frozenset[str],
    ) -> Twin:
        """Raises `Refused`."""
        expansion = self._instrumenter.expansion(unit, parsed, self._driver)
        ignored = self._instrumenter.ignored(expansion, rules_on)
        code = self._instrumenter.code(expansion, Request(name, checks, group, expansion.start, ignored))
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
