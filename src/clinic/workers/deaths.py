"""How a process ended, read from its journal.

A journal has the lines `stage NAME` and `pid N` from the worker, and from the recorder `signal N`, `jump` and `exit`,
each followed by a stack.
"""

import itertools
import re
import signal
from pathlib import Path
from typing import Literal, NamedTuple

Cause = Literal["signal", "exit", "time", "memory"]

_DEEPEST = 160  # as in the recorder
_FRAME = re.compile(r"(?:(.*?)(?:\((.*)\))? ?)?\[(0x[0-9a-f]+)\]")
_OURS = re.compile(r"libffi|_ctypes\.")  # from here down the stack is Python's
_PLUMBING = re.compile(r"libclinic-recorder|lib(c|pthread|stdc\+\+|c\+\+(abi)?|gcc_s|unwind)[.-]|ld-linux")
_GIVING_UP = re.compile(r"_ZN4llvm(18report_fatal_error|25llvm_unreachable_internal)")  # all above is how it ends
_RUNTIME = re.compile(r"_start\+|_*rust_|_ZN(3std|4core)(3sys|9panicking|10sys_common)")  # of C, and of Rust's panics


class Frame(NamedTuple):
    library: str  # empty for code that was made at run time
    place: str  # `+offset`, or `symbol+offset`

    def __str__(self) -> str:
        return f"{self.library}({self.place})" if self.library else "generated code"


class Death(NamedTuple):
    cause: Cause
    number: float  # the signal, the exit status, or the limit in seconds or MiB
    stage: str = ""
    stack: tuple[Frame, ...] = ()  # without the frames of libc and the like
    jump: tuple[Frame, ...] = ()  # the last `longjmp` of this stage
    is_overflow: bool = False

    def __str__(self) -> str:
        if self.cause == "signal":
            name = next((each.name for each in signal.Signals if each == self.number), f"signal {self.number}")
            return name + " (stack overflow)" * self.is_overflow
        return {"exit": "exit status {}", "time": "no answer in {} s", "memory": "more than {} MiB of memory"}[
            self.cause
        ].format(f"{self.number:g}")


def _stack(lines: list[str]) -> tuple[Frame, ...]:
    matches = filter(None, map(_FRAME.fullmatch, lines))
    frames = (Frame(Path(found[1] or "").name, found[2] or found[3] * bool(found[1])) for found in matches)
    above = list(itertools.takewhile(lambda frame: not _OURS.match(frame.library), frames))
    del above[: max((index + 1 for index, frame in enumerate(above) if _GIVING_UP.match(frame.place)), default=0)]
    return tuple(frame for frame in above if not _PLUMBING.match(frame.library) and not _RUNTIME.match(frame.place))


def read_death(journal: str, cause: Cause, number: float) -> Death:
    """A fault that a compiler caught counts as its cause, whatever it then did."""
    stage, *lines = ("\nstage \n" + journal).rpartition("\nstage ")[2].split("\n")
    events: list[tuple[list[str], list[str]]] = []
    for line in lines:
        if re.fullmatch(r"(signal|jump|exit) \d\d", line):
            events.append((line.split(), []))
        elif events:
            events[-1][1].append(line)
    fault = next((each for each in events if each[0][0] == "signal"), None)
    last = fault or next((each for each in events if each[0][0] == "exit"), None)
    if not last:
        return Death(cause, number, stage)
    if fault and cause in ("signal", "exit"):
        cause, number = "signal", int(fault[0][1])
    jumps = [frames for (event, _), frames in events[: events.index(last)] if event == "jump"]
    is_overflow = cause == "signal" and len(last[1]) >= _DEEPEST and len(set(last[1])) < _DEEPEST // 4
    return Death(cause, number, stage, _stack(last[1]), _stack(jumps[-1]) if jumps else (), is_overflow)
