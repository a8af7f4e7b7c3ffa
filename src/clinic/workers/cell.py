"""Where one process at a time runs: under limits, with its output and its journal in files, and leaving nothing."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from clinic.findings.files import reason
from clinic.workers import JOURNAL_VARIABLE, RECORDER
from clinic.workers.deaths import Death, read_death
from clinic.workers.keeper import Keeper, NoSpace

_TICK = 0.1  # seconds between looks at the limits
_GRACE = 0.5  # for a process that is told to end, to write its stack
_MOST_OUTPUT = 1 << 18  # bytes that are kept, of the start and of the end each
_MOST_WRITTEN = 256 << 20  # output counts as memory beyond this
_LEAST_SPACE = 1 << 20  # free bytes, below which a process may fail because it cannot write its files
_FAILED_WRITE = re.compile(r": (No space left on device|Disk quota exceeded|File too large|File size limit exceeded)")


class Stopped(Exception):
    """The cell was closed."""


class Finished(NamedTuple):
    output: str
    death: Death | None  # None if it ended with status 0


def _states(pattern: str) -> Iterator[tuple[int, list[bytes]]]:
    """Each process's or thread's number, and the fields of its `stat` that follow the name."""
    for path in Path("/proc").glob(pattern):
        with contextlib.suppress(OSError):
            yield int(path.parent.name), path.read_bytes().rpartition(b")")[2].split()


def _ends(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(_MOST_OUTPUT)
        stream.seek(max(os.fstat(stream.fileno()).st_size - _MOST_OUTPUT, len(start)))
        return (start + stream.read(_MOST_OUTPUT)).decode(errors="replace")


class Cell:
    def __init__(self, memory: int, environment: Mapping[str, str] | None = None, directory: str | None = None) -> None:
        """`memory` is in bytes, for all its processes together. With an environment, stacks are recorded too."""
        self._keeper = Keeper()
        self._memory = memory
        self._directory = directory
        self.runs_a_compiler = environment is not None
        self._life = threading.Lock()
        self._is_stopped = False
        self.process: subprocess.Popen[bytes] | None = None
        self.scratch = self._keeper.folder / "scratch"  # it is emptied for each process
        self._output, self._journal = self._keeper.folder / "output", self._keeper.folder / "journal"
        self.environment = {**(environment or os.environ), JOURNAL_VARIABLE: str(self._journal)}
        self.environment["TMPDIR"] = str(self.scratch)
        if environment is not None and RECORDER.exists():
            first = {"LD_PRELOAD": self._keeper.preloadable(RECORDER), "ASAN_OPTIONS": "verify_asan_link_order=0"}
            self.environment |= {
                name: f"{ours}:{environment.get(name, '')}".rstrip(":") for name, ours in first.items()
            }
        try:
            self.scratch.mkdir()
            self._output.touch()
        except OSError as error:
            self._keeper.close()
            raise NoSpace(reason(error)) from error

    def _check_space(self) -> None:
        disk = os.statvfs(self._keeper.folder)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        if disk.f_blocks and free * disk.f_frsize < _LEAST_SPACE:
            raise NoSpace(f"the disk of `{self._keeper.folder.parent}` is full")

    def clear(self) -> None:
        self.forget()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)

    def forget(self) -> None:
        """What was written so far."""
        if self._is_stopped:
            raise Stopped
        if self.runs_a_compiler:
            self._check_space()
        try:
            self._output.write_bytes(b"")
            self._journal.write_bytes(b"\n")
        except OSError as error:
            raise NoSpace(reason(error)) from error

    @property
    def output(self) -> str:
        return _ends(self._output)

    def start(self, command: Sequence[str], *, with_pipes: bool = False) -> subprocess.Popen[bytes]:
        with self._life, self._output.open("ab") as output:
            if self._is_stopped:
                raise Stopped
            # A session of its own keeps Ctrl-C away from it, and makes one group of all that it starts.
            self.process = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self._directory,
                start_new_session=True,
                stdin=subprocess.PIPE if with_pipes else subprocess.DEVNULL,
                stdout=subprocess.PIPE if with_pipes else output,
                stderr=output,
            )
            self._keeper.watch(self.process.pid)
            return self.process

    def wait(self, descriptor: int, timeout: float) -> Death | None:
        """Until there is something to read, or a limit is passed. Each stage has the whole time."""
        assert self.process
        ready = select.poll()
        ready.register(descriptor, select.POLLIN)
        deadline, stages = time.monotonic() + timeout, 1
        while not ready.poll(1000 * min(_TICK, timeout)):
            journal = self._journal.read_text(errors="replace")
            if journal.count("\nstage ") > stages:
                deadline, stages = time.monotonic() + timeout, journal.count("\nstage ")
            group = [fields for _, fields in _states("[0-9]*/stat") if fields[2:3] == [b"%d" % self.process.pid]]
            is_greedy = sum(int(fields[21]) for fields in group) * os.sysconf("SC_PAGE_SIZE") > self._memory
            if is_greedy or self._output.stat().st_size > _MOST_WRITTEN:
                return read_death(journal, "memory", self._memory >> 20)
            if time.monotonic() > deadline:
                self._abort(int([self.process.pid, *re.findall(r"\npid (\d+)", journal)][-1]))
                ready.poll(1000 * _GRACE)
                return read_death(_ends(self._journal), "time", timeout)
        return None

    def _abort(self, pid: int) -> None:
        """Linux gives the signal to the thread that is named, and we want the stack of one that is at work."""
        busy = (thread for thread, fields in _states(f"{pid}/task/*/stat") if fields[:1] == [b"R"])
        with contextlib.suppress(ProcessLookupError):
            os.kill(next(busy, pid), signal.SIGABRT)

    def death(self, status: int) -> Death:
        """`status` is as `subprocess` gives it. Raises `NoSpace` if a full disk may have been the cause."""
        if self._is_stopped:
            raise Stopped
        self._check_space()
        if status == -signal.SIGXFSZ:
            raise NoSpace("a file grew beyond `ulimit -f`")
        if failed_write := _FAILED_WRITE.search(self.output):
            raise NoSpace(failed_write[1].lower())
        return read_death(_ends(self._journal), "signal" if status < 0 else "exit", abs(status))

    def end(self) -> int:
        """Ends the process and all that it started. One that is dying already keeps its status."""
        with self._life:
            self._kill()
            process, self.process = self.process, None
        if not process:
            return 0
        self._keeper.watch(None)
        for stream in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                stream.close()
        return process.wait()

    def run(self, command: Sequence[str], timeout: float) -> Finished:
        """Raises `OSError` if the command cannot be started, and `NoSpace`."""
        self.forget()
        process = self.start(command)
        ended, ending = os.pipe()

        def await_end() -> None:
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its number stays taken until `end`
            os.close(ending)

        try:
            threading.Thread(target=await_end, daemon=True).start()
            past_limit = self.wait(ended, timeout)
        finally:
            status = self.end()
            os.close(ended)
        return Finished(self.output, past_limit or (self.death(status) if status else None))

    def _kill(self) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def stop(self) -> None:
        """From any thread: ends what runs, and refuses to start more."""
        with self._life:
            self._is_stopped = True
            self._kill()

    def close(self) -> None:
        self.stop()
        self.end()
        self._keeper.close()
