"""Whether a process's threads all sleep on locks, and whether anything outside it could wake one. Read from `/proc`."""

import platform
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(platform.machine())
_FUTEX_PRIVATE = 128
_RESTLESS = b"rusticl queue"  # the name of threads that, like all of that driver's waits, wake once a second


class Sleep(NamedTuple):
    switches: tuple[str, ...]  # how often each thread has run
    is_shared: bool  # a lock lies in memory that another process may have mapped
    is_held: bool  # by a debugger, or by a signal that stops the process


def _shared_ranges(pid: int) -> list[range]:
    spans = re.findall(rb"^(\w+)-(\w+) ...s ", Path(f"/proc/{pid}/maps").read_bytes(), re.MULTILINE)
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def sleep_of(pid: int, waiting: Collection[int], *, may_spin: bool) -> Sleep | None:
    """None unless every thread waits on a lock with no time limit. With `may_spin`, those in `waiting` need not."""
    try:
        tasks = sorted(Path(f"/proc/{pid}/task").iterdir())
        restless = {int(task.name) for task in tasks if (task / "comm").read_bytes().startswith(_RESTLESS)}
        switches, locks, is_held = [], [], False
        for task in tasks:
            thread, status = int(task.name), (task / "status").read_text(errors="replace")
            is_held |= bool(re.search(r"^(TracerPid:\s*[1-9]|State:\s*[tT])", status, re.MULTILINE))
            if thread in waiting and may_spin:
                continue
            number, address, operation, _, time_limit, *_ = (task / "syscall").read_text().split()
            if number != _FUTEX:
                return None
            if not int(operation, 16) & _FUTEX_PRIVATE:  # glibc leaves the flag out for `pthread_join` too
                locks.append(int(address, 16))
            if not (restless and (thread in restless or thread in waiting)):
                if int(time_limit, 16):
                    return None
                switches.append(status.partition("voluntary_ctxt_switches")[2])
        shared = _shared_ranges(pid) if locks else []
    except (OSError, ValueError):  # a thread has ended, or is in no system call
        return None
    return Sleep(tuple(switches), any(lock in span for lock in locks for span in shared), is_held)
