"""`clinic run`, as a function."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from clinic.errors import ClinicError
from clinic.findings.model import Finding, Report
from clinic.findings.rules import selection
from clinic.host import postmortem
from clinic.host.conclusion import Writer, conclude
from clinic.host.examiner import INTERNAL_ERROR, Examiner, Policy
from clinic.host.ledger import Incident, Ledger
from clinic.host.places import Places
from clinic.host.process import Process
from clinic.host.supervisor import Supervisor
from clinic.host.symbols import Symbolizer
from clinic.runner import verdict
from clinic.runner.child import relaying
from clinic.runner.environment import Setting, prepare, private_folder
from clinic.targets.drivers import find_target

Stream = IO[Any] | int | None


class _Run:
    """Gathers what the supervisor's threads conclude, each about one process."""

    def __init__(self, setting: Setting, on_break: Callable[[Finding], None] | None) -> None:
        self.findings: list[tuple[object, Finding]] = []
        self.calls = 0
        self.is_complete = True
        self.has_main = False
        self.trapped = False
        self.pid = self.status = 0
        self.ended = threading.Event()
        self._on_break = on_break
        self._drivers = frozenset(Path(driver.library).name for driver in setting.drivers)
        self._symbolizer = Symbolizer()
        self._lock = threading.Lock()

    def first_error(self, process: Process, ledger: Ledger, incident: Incident) -> None:
        self.trapped = True
        if self._on_break:
            self._on_break(Writer(process, Places(self._symbolizer, process.directory)).incident(incident, ledger))

    def process_ended(self, examiner: Examiner, is_running: bool) -> None:
        process, is_main = examiner.process, examiner.process.pid == self.pid
        header = process.region.header
        has_vanished = not header.ending.exited and not header.ending.signal and postmortem.calls_in_flight(process)
        if is_main or has_vanished:
            self.ended.wait()
        status = self.status if is_main or (has_vanished and not self.status) else None
        places = Places(self._symbolizer, process.directory)
        is_trap = self.trapped and (status == -signal.SIGTRAP or has_vanished)
        death = None if is_running or is_trap else postmortem.examine(process, places, self._drivers, status)
        found = conclude(process, examiner.ledger, places, death, status)
        header = process.region.header
        process.region.close()
        with self._lock:
            self.findings += found
            self.calls += header.sequence
            self.has_main |= is_main
            self.is_complete &= not (is_running or header.skipped)

    def report(self, setting: Setting, rules: frozenset[str]) -> Report:
        findings = self.findings
        if setting.is_fallback and self.calls:
            message = "no OpenCL driver is installed, so the program ran on Clinic's embedded PoCL, on the CPU"
            findings.insert(0, (None, verdict.note(verdict.EMBEDDED, message)))
        if not self.is_complete:
            help = "keep the process that Clinic starts alive until its children end, and leave its descriptors open"
            findings.append((None, verdict.note(verdict.UNCHECKED, "some OpenCL calls may have gone unchecked", help)))
        if not self.calls:
            help = "if it does use OpenCL, it may be linked statically, or a wrapper may be clearing `LD_PRELOAD`"
            findings.append(
                (None, verdict.note(verdict.NO_CALLS, "the program made no OpenCL call that Clinic saw", help))
            )
        if -self.status in postmortem.CRASHES and not self.has_main:
            message = f"the program crashed with {postmortem.signal_name(-self.status)}, without having called OpenCL"
            findings.append((None, verdict.note(postmortem.CRASH, message, "a debugger would show more")))
        is_complete = self.is_complete and not any(finding.rule == INTERNAL_ERROR.name for _, finding in findings)
        wanted = verdict.merged([(subject, finding) for subject, finding in findings if finding.rule in rules])
        status = self.status if self.status >= 0 else 128 - self.status
        return verdict.report(wanted, status, self.calls, is_complete=is_complete)


def _why_not(program: str, error: OSError) -> ClinicError:
    hint = ""
    if isinstance(error, FileNotFoundError) and os.path.isfile(program):
        is_local = "/" not in program and not shutil.which(program)
        hint = (
            f"; write `./{program}`" if is_local else "; the interpreter on its first line may be missing, or end in CR"
        )
    if program.endswith(".py") and os.path.isfile(program):
        hint = f"; write `clinic run python {program}`"
    if isinstance(error, PermissionError) and program.endswith((".c", ".cpp")):
        hint = "; compile it first, with `-g`"
    return ClinicError(f"cannot run `{error.filename or program}`: {(error.strerror or str(error)).lower()}{hint}")


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    target: str | None = None,
    pass_through: bool = False,
    on_break: Callable[[Finding], None] | None = None,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    cache: bool = True,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> Report:
    """Runs a program to its end, and says what went wrong in it.

    `target` is the one driver that it sees. With `pass_through`, calls that break a rule reach the driver all the
    same. With `on_break`, that function is given the first error, and the program then gets SIGTRAP. Without `cache`,
    the rules see every call, which is slow and finds the same. The rest is as for `subprocess.run`, except that
    streams must be files, not pipes.

    Raises `ClinicError` if the program cannot be started, or a target or a rule does not exist.
    """
    if isinstance(command, str) or not command:
        raise ClinicError("the command must be a list: the program, and then its arguments")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise ClinicError("nothing would serve a pipe while the program runs: pass a file")
    base = os.environ if env is None else env
    rules, chosen = selection(select, ignore), find_target(target, base) if target else None
    with private_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        setting = prepare(folder, base, chosen)
        listener.bind(str(setting.socket))
        listener.listen(socket.SOMAXCONN)
        state = _Run(setting, on_break)
        policy = Policy(rules, pass_through, chosen, state.first_error if on_break else None, cache)
        with relaying() as adopt:
            try:
                child = subprocess.Popen(
                    command, env=setting.variables, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, close_fds=False
                )
            except OSError as error:
                raise _why_not(os.fspath(command[0]), error) from error
            adopt(child)
            state.pid = child.pid
            supervisor = Supervisor(listener, policy, state.process_ended)
            try:
                state.status = child.wait()
            finally:
                state.ended.set()
                supervisor.close()
    return state.report(setting, rules)
