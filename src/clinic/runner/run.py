"""`clinic run`, as a function."""

import os
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from clinic.errors import ClinicError
from clinic.findings.baseline import Baseline
from clinic.findings.model import Finding, Report
from clinic.findings.rules import selection
from clinic.guard import MOST_TRACED, SANITIZE_VARIABLE, TRACE_LIMIT
from clinic.host.stopping import Stopping
from clinic.runner.attaching import attached
from clinic.runner.child import relaying
from clinic.runner.destinations import check_destinations
from clinic.runner.inheritance import users_environment
from clinic.runner.sieve import Sieve
from clinic.runner.starting import start
from clinic.runner.wishes import Wishes
from clinic.sanitizer.model import chosen_checks
from clinic.settings import Project
from clinic.targets.drivers import find_target
from clinic.targets.loaders import program_file

if TYPE_CHECKING:
    from clinic.runner.healing import Healer
    from clinic.runner.tracing import TraceFile

Stream = IO[Any] | int | None


def _rules(select: Collection[str], ignore: Collection[str]) -> frozenset[str]:
    import clinic.runner.gathering  # noqa: F401  (it registers the rules)

    return selection(select, ignore)


def _healer(wishes: Wishes) -> "Healer":
    from clinic.runner.healing import Healer

    return Healer(wishes)


def _tracing(path: str | os.PathLike[str] | None, limit: int) -> "AbstractContextManager[TraceFile | None]":
    if path is None:
        return nullcontext()
    if not 0 < limit <= MOST_TRACED:
        raise ClinicError(f"the trace's limit must be from 1 to {MOST_TRACED} calls")
    from clinic.runner.tracing import TraceFile

    return closing(TraceFile(path, limit))


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    target: str | None = None,
    strict: bool = False,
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
    timeout: float | None = None,
    heal: bool = False,
    triage: bool = True,
    budget: float | None = None,
    bundle: str | os.PathLike[str] | bool = False,
    on_progress: Callable[[str], None] | None = None,
    sanitize: bool = False,
    checks: Collection[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    update_baseline: bool = False,
    trace: str | os.PathLike[str] | None = None,
    trace_limit: int = TRACE_LIMIT,
    project: Project | None = None,
) -> Report:
    """Runs a program to its end, and says what went wrong in it.

    A call that breaks a rule is reported and passed on, unless it could crash the driver or corrupt memory. `strict`
    stops every call that the spec gives an error code, and `pass_through` none.

    `target` is the one driver that the program sees. With `on_break`, that function is given the first error, and the
    program then gets SIGTRAP. Without `cache`, the rules see every call, which is slow and finds the same. The rest is
    as for `subprocess.run`, except that streams must be files, not pipes, and that `timeout` ends all of the program's
    processes and gives a finding.

    With `triage`, a compiler's crash is triaged for `budget` seconds. With `heal`, each build is tried in a worker
    first, and a workaround takes its place if it crashes. Their bundle goes to the folder `bundle`, or for True to
    `NAME.bundle`. `on_progress` is given a line of text now and then, and at once for a wait that seems endless.

    With `sanitize`, kernels check themselves as they run. `checks` picks some of those checks, and implies it.

    `project` is what `find_project` gives; the other arguments come on top of it. What the file `baseline` holds is
    left out. `update_baseline` first adds to it what is found.

    The file `trace` gets each process's first `trace_limit` calls, with their commands and findings, for Perfetto.

    Raises `ClinicError` if the program cannot be started, `trace` cannot be written, or a target, a rule or a check
    does not exist.
    """
    if isinstance(command, str) or not command:
        raise ClinicError("the command must be a list: the program, and then its arguments")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise ClinicError("nothing would serve a pipe while the program runs: pass a file")
    stopping = Stopping.chosen(strict=strict, pass_through=pass_through)
    base = users_environment() if env is None else env
    program = program_file(command[0], base, cwd)
    chosen = find_target(target, base, program) if target else None
    project = project or Project()
    ignore = [*(name for name in project.ignore if name not in select), *ignore]
    rules = _rules(select or project.select, ignore) if select or project.select or ignore else None
    wishes = Wishes(base, budget, bundle, on_progress)
    checks = chosen_checks(checks or project.checks) if sanitize or checks else frozenset()
    known = Baseline(baseline or project.baseline, update=update_baseline)
    check_destinations(command, base, cwd, trace, bundle, [project.file, baseline or project.baseline], stdin)
    with _tracing(trace, trace_limit) as tracing:
        with ExitStack() as stack:
            setting, attachment = stack.enter_context(attached(base, program, chosen, trace_limit if tracing else 0))
            if checks and attachment:
                setting.variables[SANITIZE_VARIABLE] = "1"
            adopt = stack.enter_context(relaying())
            child = start(command, timeout, env=setting.variables, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
            adopt(child.send_signal)
            if attachment:
                attachment.front_end.warm_up()
            if tracing:
                tracing.begin(child.pid, [os.fspath(word) for word in command])
            from clinic.runner.gathering import Gathering  # the rules load while the program does

            sieve = Sieve(_rules((), ()) if rules is None else rules, known, project, select)
            state = Gathering(child.pid, setting, on_break, checks if attachment else frozenset(), base, sieve, tracing)
            healer = _healer(wishes) if heal else None
            remedy = healer and (lambda process, parsed: healer.remedy(state.suspect(process, parsed)))
            announce = on_progress and partial(state.announce, on_progress)
            supervisor = attachment and state.supervise(
                *attachment, stopping=stopping, target=chosen, cache=cache, heal=remedy, on_suspicion=announce
            )
            try:
                state.status = child.wait(lambda: state.time_out(timeout))
            finally:
                state.ended.set()
                if healer:
                    healer.close()
                if supervisor:
                    supervisor.close()
                state.close()
        if healer:
            state.add(healer.findings, next(iter(healer.reports), None))
        if triage:
            state.triage(wishes)
        report = state.report(setting)
        if tracing:
            tracing.finish(report)
        return known.close(report)
