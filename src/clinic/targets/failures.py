"""Tells failures apart. A message alone does not: many causes share one, and some crashes print none."""

import hashlib
import re
from collections.abc import Iterable

from clinic.findings.model import Failure
from clinic.targets.model import Outcome
from clinic.workers.deaths import Death, Frame

_TOP_FRAMES = 3
# The lines that say most about a crash, best first.
_TELLING = [
    r"panicked at .*",
    r"(?:^\S+: )?(\S+:\d+): .*(Assertion .*)",
    r"^(?:fatal error: error in backend|LLVM ERROR|UNREACHABLE executed).*",
    r"^\s*(what\(\): .*)",
    r"^terminate called.*",
    r"^(?:free\(\)|malloc\(\)|corrupted |double free|\*\*\* stack smashing).*",
    r"(?s:.*)^\d+\.\s(Running pass (?:'[^']*'|\"[^\"]*\"))",
    r"(?i)internal compiler error.*",
]
_GAVE_UP = re.compile(
    r"^(?:fatal error: error in backend|LLVM ERROR|Stack dump:|PLEASE submit a bug report|\S+ internal compiler error)"
    r"|^\S+: error: .*(?:failed due to signal|unable to execute command: (?!Executable))",
    re.MULTILINE,
)
_SIGNALS_OF_A_SHELL = {128 + number for number in (4, 6, 7, 8, 11)}
_POSITION = r"\S*:\d+:\d+(?: <Spelling=[^>]*>)?:? ?"
_INCIDENTAL = re.compile(r"\b0x[0-9a-f]+:? ?|\bt\d+\b:? ?|<-?\d+>|\S*/clinic-[0-9a-f]{16}/\S*")


def _plain(line: str) -> str:
    return " ".join(_INCIDENTAL.sub("", line).split())


def _telling_line(output: str) -> str:
    for pattern in _TELLING:
        if found := re.search(pattern, output, re.MULTILINE):
            return _plain(": ".join(found.groups()) or found[0])
    return ""


def _signature(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:8]


def _top(frames: Iterable[Frame]) -> list[str]:
    return [str(frame) for frame in frames][:_TOP_FRAMES]


def has_crashed(death: Death, output: str) -> bool:
    """Whether a command did more than refuse its input."""
    return death.cause != "exit" or death.number in _SIGNALS_OF_A_SHELL or bool(_GAVE_UP.search(output))


def died(death: Death, output: str) -> Outcome:
    stage = death.stage.partition(" ")[0] or "build"
    stack = [str(frame) for frame in death.stack]
    if death.cause in ("time", "memory"):  # where it was at that moment is chance
        failure = Failure(stage, str(death), "", tuple(stack), _signature(stage, "hang"))
        return Outcome("hang", output, failure=failure)
    top = _top(death.stack)
    if death.is_overflow:  # where in the cycle the stack ran out is chance too
        top = _top(sorted(set(death.stack[len(death.stack) // 2 :])))
    elif death.jump and {frame.library for frame in death.stack[:1]} <= {death.jump[0].library}:
        top += _top(death.jump)
        stack = [*stack[: 2 * _TOP_FRAMES], *["after a `longjmp` from"] * bool(stack), *map(str, death.jump)]
    message = _telling_line(output)
    failure = Failure(stage, str(death), message, tuple(stack), _signature(stage, str(death), message, top))
    return Outcome("crash", output, failure=failure)


def refused(stage: str, how: str, log: str) -> Outcome:
    """The signature leaves out places, numbers and names, which change as a source is reduced."""
    errors = (line for line in log.splitlines() if re.search(r"(?i)\berror\b|\bfatal\b", line))
    first = next(errors, next(iter(log.strip().splitlines()), ""))
    message = _plain(re.sub(rf"{_POSITION}|(?i:\b(?:fatal )?error\s*: )", "", first))
    general = re.sub(r"\d+|in function .*?: ", "", message)
    return Outcome("error", log, failure=Failure(stage, how, message, (), _signature(stage, how, general)))
