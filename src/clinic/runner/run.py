"""`clinic run`, as a function: checks its arguments, starts the program, and hands it to a session.

The rules and the supervisor take long to import, so they are imported while the program itself is starting.
"""

import os
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING

from clinic.errors import ClinicError
from clinic.findings.baseline import Baseline
from clinic.findings.model import FailOn, Finding, Report
from clinic.findings.rules import RuleSelection, check_rule_names
from clinic.findings.saved_sources import SavedSources
from clinic.findings.verdict import checked_fail_on
from clinic.guard import (
    AS_GPU_VARIABLE,
    MAX_TRACE_LIMIT,
    PROFILE_VARIABLE,
    RECORD_LIMIT,
    RECORD_VARIABLE,
    SANITIZE_VARIABLE,
    TRACE_LIMIT,
)
from clinic.host.binaries.libraries import cache_variables
from clinic.host.record.options import RecordOptions
from clinic.host.stopping import Stopping
from clinic.launch.selection import LaunchNumbers
from clinic.runner.attaching import attach
from clinic.runner.destinations import check_destinations
from clinic.runner.linux.inheritance import users_environment
from clinic.runner.linux.signal_relay import relay_signals
from clinic.runner.linux.starting import start
from clinic.runner.options import ProgramInvocation, RunOptions, Stream
from clinic.runner.triage_options import TriageOptions
from clinic.sanitizer.rules import chosen_checks
from clinic.settings import Project
from clinic.targets.linux.discovery import find_target
from clinic.targets.linux.loaders import program_file

if TYPE_CHECKING:
    from logging import Logger

    from clinic.runner.recording import RecordingFile
    from clinic.runner.tracing import TraceFile


def _trace_file(options: RunOptions) -> "AbstractContextManager[TraceFile | None]":
    if options.trace is None:
        return nullcontext()
    if not 0 < options.trace_limit <= MAX_TRACE_LIMIT:
        raise ClinicError(f"the trace's limit must be from 1 to {MAX_TRACE_LIMIT} calls")
    from clinic.runner.tracing import TraceFile

    return TraceFile(options.trace, options.trace_limit)


def _recording_file(options: RunOptions) -> "AbstractContextManager[RecordingFile | None]":
    if options.record is None:
        return nullcontext()
    from clinic.runner.recording import RecordingFile

    program_name = os.path.basename(options.program.command[0])
    return RecordingFile(options.record, program_name, is_sanitized=bool(options.checks))


def _debug_log() -> "AbstractContextManager[Logger | None]":
    if not (path := os.environ.get("CLINIC_DEBUG")):
        return nullcontext()
    from clinic.runner.debug_log import debug_log

    return debug_log(path)


def _run(options: RunOptions) -> Report:
    program = options.program
    with _debug_log() as debug_log, _trace_file(options) as trace, _recording_file(options) as recording:
        with ExitStack() as stack:
            trace_limit = options.trace_limit if trace else 0
            environment, attachment = stack.enter_context(
                attach(program.environment, program.file, options.target, trace_limit)
            )
            if not attachment:
                options = options._replace(checks=frozenset(), as_gpu=False, profile=False)
            if options.checks:
                environment.variables[SANITIZE_VARIABLE] = "1"
            if options.profile:
                environment.variables[PROFILE_VARIABLE] = "1"
            if options.as_gpu:
                environment.variables[AS_GPU_VARIABLE] = "1"
            if attachment and environment.folder:
                store, needs = (
                    attachment.front_end.store,
                    {"needs_sources": bool(options.checks or recording), "is_healed": options.heal},
                )
                environment.variables.update(cache_variables(program.environment, store, environment.folder, **needs))
            if recording and attachment and environment.folder:
                environment.variables[RECORD_VARIABLE] = recording.prepare(environment.folder)
            relay_signals_to = stack.enter_context(relay_signals())
            streams = {"stdin": program.stdin, "stdout": program.stdout, "stderr": program.stderr}
            child = start(program.command, program.timeout, env=environment.variables, cwd=program.cwd, **streams)
            relay_signals_to(child.send_signal)
            if attachment:
                attachment.front_end.warm_up_if_new([os.fspath(word) for word in program.command])
            if trace:
                trace.begin(child.pid, [os.fspath(word) for word in program.command])
            if recording:
                recording.begin()
            from clinic.runner.session import RunSession

            session = RunSession(options, child, environment, trace, recording, debug_log)
            session.supervise(attachment)
        report = session.conclude()
        if trace:
            trace.finish(report)
        return options.baseline.close(report)


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    target: str | None = None,
    as_gpu: bool | None = None,
    strict: bool = False,
    pass_through: bool = False,
    on_break: Callable[[Finding], None] | None = None,
    on_finding: Callable[[Finding], None] | None = None,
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
    profile: bool = False,
    record: str | os.PathLike[str] | None = None,
    kernels: Collection[str] = (),
    launches: LaunchNumbers = (),
    record_limit: float = RECORD_LIMIT,
    save_sources: str | os.PathLike[str] | None = None,
    project: Project | None = None,
    fail_on: FailOn | None = None,
) -> Report:
    """Runs a program to its end, and says what went wrong in it.

    A call that breaks a rule is reported and passed on, unless it could crash the driver or corrupt memory. `strict`
    stops every call that the spec gives an error code, and `pass_through` none.

    `target` is the one driver that the program sees. With `on_break`, that function is given the first error, and the
    program then gets SIGTRAP. Without `cache`, the rules see every call, which is slow and finds the same. The rest is
    as for `subprocess.run`, except that streams must be files, not pipes, and that `timeout` ends all of the program's
    processes and gives a finding.

    With `as_gpu`, the program sees each CPU device as a GPU. None leaves that to the project.

    `on_finding` is given each error and warning while the program is still running, about a second after it is found,
    and on another thread. The report has them all again, with their final counts.

    With `triage`, a compiler's crash is triaged for `budget` seconds. With `heal`, each build is tried in a worker
    first, and a workaround takes its place if it crashes. Their bundle goes to the folder `bundle`, or for True to
    `NAME.bundle`. `on_progress` is given a line of text now and then, and at once for a wait that seems endless.

    With `sanitize`, kernels check themselves as they run. `checks` names the checks, and implies it. Among the names,
    `default` stands for the checks of `sanitize`, and `all` for those and `precision`.

    `project` is what `find_project` gives; the other arguments come on top of it. What the file `baseline` holds is
    left out. `update_baseline` first adds to it what is found. `fail_on` says what makes the report's `exit_status` 1.

    The file `trace` gets each process's first `trace_limit` calls, with their commands and findings, for Perfetto.

    With `profile`, the report's `profile` says where the time went, and notes remark on what clearly costs time.

    The file `record` gets the launches, with their sources and data, and stays below `record_limit` MiB. `kernels` are
    glob patterns for the names of the kernels to record. `launches` are their numbers, as integers or as texts such as
    "10-20" and "500-". Without `launches`, the repeats of a launch are thinned out.

    The folder `save_sources` gets each kernel source that has a finding and is in none of the user's files.

    Raises `ClinicError` if the program cannot be started, `trace` or `record` cannot be written, or a target, a rule
    or a check does not exist.
    """
    if isinstance(command, str) or not command:
        raise ClinicError("the command must be a list: the program, and then its arguments")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise ClinicError("nothing would serve a pipe while the program runs: pass a file")
    stopping = Stopping.chosen(strict=strict, pass_through=pass_through)
    environment = users_environment() if env is None else env
    file = program_file(command[0], environment, cwd)
    chosen_target = find_target(target, environment, file) if target else None
    project = project or Project()
    fail_on = checked_fail_on(fail_on or project.fail_on)
    ignore = [*(name for name in project.ignore if name not in select), *ignore]
    check_rule_names((*(select or project.select), *ignore))
    rules = RuleSelection(frozenset(select or project.select), frozenset(ignore))
    checks = chosen_checks(checks or project.checks) if sanitize or checks else frozenset()
    known_findings = Baseline(baseline or project.baseline, update=update_baseline)
    program = ProgramInvocation(command, file, environment, cwd, stdin, stdout, stderr, timeout)
    if record is None and (kernels or launches or record_limit != RECORD_LIMIT):
        raise ClinicError(
            "`--kernel`, `--launch` and `--record-limit` say what to record, so they need `--record FILE`"
        )
    record_options = None if record is None else RecordOptions.checked(record, kernels, launches, record_limit)
    check_destinations(program, trace, record, bundle, [project.file, baseline or project.baseline])
    options = RunOptions(
        program=program,
        target=chosen_target,
        as_gpu=project.as_gpu if as_gpu is None else as_gpu,
        stopping=stopping,
        cache=cache,
        rules=rules,
        select=select,
        project=project,
        baseline=known_findings,
        fail_on=fail_on,
        checks=checks,
        heal=heal,
        triage=triage,
        triage_options=TriageOptions(environment, budget, bundle, on_progress),
        trace=trace,
        trace_limit=trace_limit,
        profile=profile,
        record=record_options,
        saved_sources=None if save_sources is None else SavedSources(save_sources),
        on_break=on_break,
        on_finding=on_finding,
        on_progress=on_progress,
    )
    return _run(options)
