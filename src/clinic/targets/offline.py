"""Compilers that are commands."""

import copy
import os
import re
import shlex
import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from clinic.errors import ClinicError
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.options import joined, words_of
from clinic.targets import failures, quirks
from clinic.targets.model import About, Broken, Compiler, Job, Outcome, Settings
from clinic.workers.cell import Cell, Finished, Stopped

_PATIENCE = 30.0  # seconds for a question


class OfflineCompiler(Compiler):
    kind = "offline"

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._about: About | None = None
        self._begin()

    def _begin(self) -> None:
        self._cell: Cell | None = None
        self._turn = threading.RLock()
        self._is_closed = False

    def twin(self, *, is_busy: bool = False) -> "OfflineCompiler":
        twin = copy.copy(self)
        twin._begin()
        return twin

    @property
    def cell(self) -> Cell:
        with self._turn:
            if self._is_closed:
                raise Broken(self.name, "it was stopped")
            if not self._cell:
                environment = {**self.settings.environment, **quirks.QUICK_CRASHES}
                self._cell = Cell(self.settings.memory, environment, self.settings.directory)
            return self._cell

    def run(self, command: Sequence[str | Path], timeout: float = _PATIENCE) -> Finished:
        with self._turn:
            try:
                return self.cell.run([os.fspath(word) for word in command], timeout)
            except OSError as error:
                raise Broken(self.name, f"cannot run `{command[0]}`: {(error.strerror or '').lower()}") from error
            except Stopped:
                raise Broken(self.name, "it was stopped") from None

    def about(self) -> About:
        self._about = self._about or self.find_out()
        return self._about

    @abstractmethod
    def find_out(self) -> About:
        """Raises `Broken`."""

    @abstractmethod
    def command(self, file: str, options: str, folder: str) -> list[str]:
        """The one that compiles a file, and writes into a folder. A report quotes it."""

    def read_results(self, job: Job, outcome: Outcome, file: str) -> None:
        """Adds the figures and the code that a job asks for."""

    def extra_arguments(self, job: Job) -> list[str]:
        """For what `read_results` needs."""
        return []

    def build(self, job: Job, timeout: float | None = None) -> Outcome:
        self.about()
        with self._turn:
            try:
                self.cell.clear()
            except Stopped:
                raise Broken(self.name, "it was stopped") from None
            file, started = self.cell.scratch / "kernel.cl", time.monotonic()
            file.write_bytes(job.source)
            command = [*self.command(str(file), job.options, str(file.parent)), *self.extra_arguments(job)]
            output, death = self.run(command, timeout or self.settings.timeout)
            output = output.replace(f"{file.parent}/", "").strip()
            if not death:
                outcome = Outcome("ok", output)
            elif failures.has_crashed(death, output):
                outcome = failures.died(death, output)
            else:
                outcome = failures.refused("build", f"exit status {death.number:g}", output)
            outcome.seconds = time.monotonic() - started
            if not death and (job.with_figures or job.emit):
                self.read_results(job, outcome, str(file))
        return outcome

    def section_sizes(self, binary: Path) -> dict[str, int]:
        """By `readelf`, which comes with any C compiler."""
        try:
            table = self.run(["readelf", "--sections", "--wide", binary]).output
        except Broken:
            return {}
        return {name: int(size, 16) for name, size in re.findall(r"\] (\S+) +PROGBITS +\w+ \w+ (\w+)", table)}

    def close(self) -> None:
        self._is_closed = True
        if self._cell:
            self._cell.stop()
        with self._turn:
            if self._cell:
                self._cell.close()


class CommandCompiler(OfflineCompiler):
    """Any compiler. In its command line `{}` stands for the file, and `{options}` for the build options."""

    def __init__(self, line: str, settings: Settings) -> None:
        try:
            self.words = shlex.split(line)
        except ValueError as error:
            raise ClinicError(f"cannot read the command `{line}`: {str(error).lower()}") from error
        if not any("{}" in word for word in self.words[1:]):
            raise ClinicError("the command needs `{}` where the kernel's file goes, as in `--command 'cc -c {}'`")
        super().__init__(Path(self.words[0]).name, settings)
        self.own_options = joined(word for word in words_of(line) if word.startswith(("-D", "-U", "-I", "-cl-std=")))

    def unit(self, source: bytes, options: str) -> Unit:
        return super().unit(source, f"{self.own_options} {options}")

    def find_out(self) -> About:
        return About(shlex.join(self.words), Dialect())

    def command(self, file: str, options: str, folder: str) -> list[str]:
        parts = (shlex.split(options) if word == "{options}" else [word.replace("{}", file)] for word in self.words)
        return [word for part in parts for word in part]
