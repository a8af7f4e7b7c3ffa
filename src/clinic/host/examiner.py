"""Decides what becomes of each call that a guard holds."""

import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, NamedTuple

from clinic.api import codes
from clinic.api import constants as cl
from clinic.api.types import Kind
from clinic.findings.model import Detail
from clinic.findings.rules import Rule, register
from clinic.guard.channel import Gone
from clinic.guard.layout import Answer, Op
from clinic.host import acceptance, builds, narrowing, rules
from clinic.host.call import Call
from clinic.host.held import HeldCall
from clinic.host.ledger import Incident, Ledger
from clinic.host.lessons import is_first_view, note_view, teach
from clinic.host.problem import Check, Problem, checks_for
from clinic.host.process import Process
from clinic.host.stand_ins import stand_in
from clinic.host.stopping import Stopping
from clinic.host.watchdog import ENDLESS_WAIT, Watchdog
from clinic.targets.drivers import Target

if TYPE_CHECKING:
    from clinic.host.twins.sanitizer import Sanitizer

INTERNAL_ERROR = register(
    Rule(
        "internal-error",
        "note",
        "unknown",
        """Clinic itself failed.

        A call went to the driver unchecked, or a process's findings are missing. This is a bug in Clinic, and says
        nothing about the program.
        """,
    )
)

# These change what we know of programs or drivers, so each one is held, before the driver and after it.
_FOLLOWED = {"clCreateProgramWithSource", "clBuildProgram", "clCompileProgram", "clLinkProgram", "clGetPlatformIDs"}
_BUILD_FAILURES = {"clBuildProgram": "CL_BUILD_PROGRAM_FAILURE", "clCompileProgram": "CL_COMPILE_PROGRAM_FAILURE"}


class Policy(NamedTuple):
    rules: frozenset[str]
    stopping: Stopping = Stopping.UNSAFE
    target: Target | None = None
    on_first_error: Callable[[Process, Ledger, Incident], None] | None = None  # then the call traps
    on_suspicion: Callable[[Process, Call, str], None] | None = None  # of a wait that may be endless
    cache: bool = True
    heal: Callable[[Process, builds.Parsed], builds.Remedy | None] | None = None
    sanitize: "Callable[[Process], Sanitizer] | None" = None
    on_start: "Callable[[Examiner], None] | None" = None
    on_checkpoint: "Callable[[Examiner, bytes], bytes] | None" = None


class _Verdict(NamedTuple):
    bits: int
    status: int = 0
    result: int = 0


class _Breach(NamedTuple):
    """One rule that a call breaks."""

    check: Check
    problem: Problem
    incident: Incident | None  # None if the rule is switched off

    @property
    def is_lenient(self) -> bool:
        return self.check.lenient or self.problem.lenient

    @property
    def is_error(self) -> bool:
        return self.check.rule.severity == "error" and not self.is_lenient

    @property
    def is_unsafe(self) -> bool:
        return self.check.is_unsafe(self.problem)


class _Passed(NamedTuple):
    """A call that broke rules and went to the driver all the same."""

    sequence: int
    breaches: list[_Breach]
    is_cacheable: bool
    is_build_noted: bool


class Examiner:
    def __init__(self, process: Process, policy: Policy, trap: threading.Lock) -> None:
        self.process = process
        self.ledger = Ledger()
        self.was_ended = False  # by Clinic
        self.sanitizer = policy.sanitize(process) if policy.sanitize else None
        self.is_strict = policy.stopping == Stopping.ALL
        self._policy = policy
        self._watchdog = Watchdog(process, policy.on_suspicion)
        self._forgets = False  # the guard is to, at the end of this checkpoint
        self._trap = trap  # taken by the first error in any process
        self._passed: dict[int, _Passed] = {}  # by the offset of the record

    def serve(self) -> None:
        """Returns when the process has ended."""
        channel, watchdog = self.process.channel, self._watchdog
        if self._policy.on_start:
            self._policy.on_start(self)
        with watchdog if ENDLESS_WAIT.name in self._policy.rules else nullcontext(), suppress(Gone):
            while True:
                channel.answer(*self._handle(*channel.next_request()))
        self._record_frees()
        self.was_ended = watchdog.has_killed

    def record_waits(self, *, was_killed: bool) -> None:
        """Those that seemed endless. What they come to depends on how the process has ended."""
        for call, problem in self._watchdog.findings(was_killed=was_killed):
            self.ledger.record(ENDLESS_WAIT, problem, call)

    def start_afresh(self, ignored: frozenset[str]) -> None:
        """So that a mistake which was seen before is found again. These rules are off until the next time."""
        self.ledger = Ledger()
        self.process.sights.start_afresh()
        self._policy = self._policy._replace(rules=self.process.rules - ignored)
        self._forgets = True
        if self.sanitizer:
            self.sanitizer.rules = self._policy.rules

    def _checkpoint(self, address: int) -> _Verdict:
        channel, self._forgets = self.process.channel, False
        if self._policy.on_checkpoint:
            channel.tell(self._policy.on_checkpoint(self, channel.read_text(address) or b""))
        return _Verdict(Answer.FORGET * self._forgets)

    def _handle(self, op: int, subject: int) -> _Verdict:
        try:
            self._record_frees()
            if op == Op.CHECKPOINT:
                return self._checkpoint(subject)
            if op == Op.BUILT:
                return self._built(subject)
            call = HeldCall(self.process, self.process.region.record(subject))
            verdict = _Verdict(Answer.PASS)
            if op != Op.WATCH:
                verdict = self._before(call, subject) if op == Op.BEFORE else self._after(call, subject)
            return self._sanitized(self.sanitizer, op, call, subject, verdict) if self.sanitizer else verdict
        except Gone:
            raise
        except Exception as error:
            problem = Problem(
                f"Clinic failed while it checked a call, and let it pass: {error!r}",
                "please report this, with the traceback",
                details=[Detail("traceback", traceback.format_exc())],
            )
            offset = 0 if op in (Op.BUILT, Op.CHECKPOINT) else subject
            self.ledger.record(INTERNAL_ERROR, problem, Call(self.process.region.record(offset)))
            return _Verdict(Answer.PASS)

    def _breaches(self, call: HeldCall) -> list[_Breach]:
        """Runs the checks. After a call's first error, only those that could still make it unsafe to pass on."""
        breaches: list[_Breach] = []
        for check in checks_for(call.function, after=False):
            has_error = any(each.is_error for each in breaches)
            if has_error and not check.stops:
                continue
            problem = check.function(call)
            while call.later:
                later = call.later.pop()
                if check.rule.name in self._policy.rules:
                    self.ledger.defer(check.rule, later, call)
            if not problem or (has_error and not check.is_unsafe(problem)):
                continue
            if check.rule.severity == "note" and not check.lenient:
                self._remark(check, problem, call)
                continue
            # A wrong size that also overruns its variable is one mistake, and the first rule has the better help.
            reported = (each.incident for each in breaches if each.is_error and each.incident)
            first = next((each for each in reported if self.ledger.severity(each) == "error"), None)
            incident = first if first and check.rule.name in self._policy.rules else self._record(check, problem, call)
            breaches.append(breach := _Breach(check, problem, incident))
            if breach.is_unsafe or (breach.is_error and incident and self.is_strict):
                break
        return breaches

    def _is_stopped(self, breach: _Breach) -> bool:
        if not breach.incident or self._policy.stopping == Stopping.NONE:
            return False
        return breach.is_unsafe or (breach.is_error and self.is_strict)

    def _stop(self, call: HeldCall, breaches: list[_Breach], incident: Incident) -> _Verdict:
        first = next(each for each in breaches if each.incident is incident)
        code = codes.BY_NAME[first.problem.error or first.check.rule.error or "CL_INVALID_VALUE"]
        if self._policy.stopping == Stopping.UNSAFE:
            acceptance.note_stop(incident, call, None if first is breaches[-1] else breaches[-1].problem)
        self.ledger.record_failure(incident, call)
        return _Verdict(Answer.STOP | self._trap_for(incident), code.value)

    def _before(self, call: HeldCall, offset: int) -> _Verdict:
        self._passed.pop(offset, None)
        self._record_loans(rules.loans.review(call))
        breaches = self._breaches(call)
        if breaches and breaches[-1].incident and self._is_stopped(breaches[-1]):
            return self._stop(call, breaches, breaches[-1].incident)
        errors = [each for each in breaches if each.is_error or each.is_unsafe]
        call.has_error = bool(errors)
        is_unsafe = any(each.is_unsafe for each in errors)
        if self._policy.target and not errors and (narrowed := narrowing.answer(call, self._policy.target)):
            return self._answer_in_place(call, *narrowed)
        # If the driver refuses a second build, the first one stays as it was.
        program = call.object("program", builds.Program) if call.name in _BUILD_FAILURES else None
        is_build_noted = program is not None and not is_unsafe and not (errors and program.build.attempted)
        if is_build_noted:
            builds.note_build_start(call)
            self._heal(call)
        if not is_unsafe:
            self._prepare(call)
        if breaches:
            self._passed[offset] = _Passed(call.record.sequence, breaches, call.is_cacheable, is_build_noted)
            return _Verdict(Answer.FOLLOW | (self._trap_for(errors[-1].incident) if errors else 0))
        if call.name in _FOLLOWED or is_first_view(call):
            return _Verdict(Answer.FOLLOW)
        self.ledger.record_success(call)
        return self._pass(call.is_cacheable and call.function.makes not in (Kind.PROGRAM, Kind.CONTEXT))

    def _prepare(self, call: HeldCall) -> None:
        """Finds out what can be asked only now, of a call that is about to reach the driver."""
        if call.name == "clSetKernelArg" and rules.arguments.binds_no_buffer(call):
            self.ledger.record_null_binding(call)
        if call.function.is_command and call.kernel:
            _ = call.kernel.name  # a post-mortem cannot ask for it
        if call.function.makes == Kind.QUEUE and call.device and self.process.region.room:
            _ = call.device.name  # nor can the trace
        teach(call)

    def _sanitized(self, sanitizer: "Sanitizer", op: int, call: HeldCall, offset: int, verdict: _Verdict) -> _Verdict:
        bits = verdict.bits | Answer.WATCH
        if op == Op.AFTER:
            sanitizer.after(call)
        elif not bits & Answer.STOP and sanitizer.before(call):
            if bits & Answer.FOLLOW:
                self._after(call, offset)
            return _Verdict(Answer.STOP | bits & ~Answer.FOLLOW)
        elif sanitizer.follows(call):
            bits |= Answer.FOLLOW
        return verdict._replace(bits=bits)

    def _record_frees(self) -> None:
        lenders = (HeldCall(self.process, record) for record in self.process.region.new_frees())
        self._record_loans(map(rules.loans.freed_in_flight, lenders))

    def _record_loans(self, broken: Iterable[tuple[Rule, Problem, Call]]) -> None:
        for rule, problem, lender in broken:
            if rule.name in self._policy.rules:
                self.ledger.record(rule, problem, lender)

    def _heal(self, call: HeldCall) -> None:
        if (heal := self._policy.heal) and (program := call.object("program", builds.Program)):
            remedies = (heal(self.process, parsed) for parsed in program.build.parsed if parsed.unit.is_whole)
            stand_in(program, next(filter(None, remedies), None))

    def _pass(self, is_cacheable: bool) -> _Verdict:
        return _Verdict(Answer.REMEMBER if is_cacheable and self._policy.cache else Answer.PASS)

    def _answer_in_place(self, call: HeldCall, status: int, result: int) -> _Verdict:
        call.record.status = status
        trap = self._explain(call) if status else 0
        return _Verdict(Answer.STOP | trap, status, result)

    def _after(self, call: HeldCall, offset: int) -> _Verdict:
        passed = self._passed.pop(offset, None)
        if passed and passed.sequence != call.record.sequence:
            passed = None
        breaches = passed.breaches if passed else []
        has_error = any(each.is_error or each.is_unsafe for each in breaches)
        # A driver that got as far as compiling has accepted the call.
        is_build_failure = bool(breaches) and codes.code_of(call.status).name == _BUILD_FAILURES.get(call.name)
        is_compiled = is_build_failure and (
            not has_error or any(each.build.source for each in call.listed("program", builds.Program))
        )
        is_refused = call.has_failed and not is_compiled
        if not has_error or not is_refused:
            self._note_outcome(call, is_build_noted=not passed or passed.is_build_noted)
        if is_refused and (incident := next((each.incident for each in breaches[::-1] if each.incident), None)):
            return self._refused(incident, call)
        for breach in breaches if not is_refused else ():
            self._accepted(breach, call)
        if call.has_failed:
            return _Verdict(Answer.PASS if breaches and is_refused else self._explain(call))
        if call.name in _BUILD_FAILURES and call["pfn_notify"]:
            return self._built(call.record.ids[0])
        # A call that draws an error or a warning is held each time, so that it is counted.
        if not passed or any(each.incident and not each.is_lenient for each in breaches):
            return _Verdict(Answer.PASS)
        self.ledger.record_success(call)
        is_unsafe = any(each.is_unsafe for each in breaches)
        return self._pass(passed.is_cacheable and call.name not in _FOLLOWED and not is_unsafe)

    def _refused(self, incident: Incident, call: HeldCall) -> _Verdict:
        incident.mattered |= incident.rule.severity == "warning"
        if not incident.failed and incident.call.record.sequence == call.record.sequence:
            incident.error = codes.code_of(call.status).name
        self.ledger.record_failure(incident, call)
        return _Verdict(self._trap_for(incident))

    def _accepted(self, breach: _Breach, call: HeldCall) -> None:
        incident = breach.incident
        if not incident or incident.rule.severity == "warning":
            return
        if incident.rule is not breach.check.rule:
            return  # it is only the consequence of another mistake
        acceptance.note_acceptance(incident, call)
        if breach.is_lenient:
            incident.tolerated = True
            return
        self.ledger.record_acceptance(incident, call)
        if self._policy.stopping == Stopping.NONE and acceptance.WRONG_CALL_ACCEPTED.name in self._policy.rules:
            acceptance.blame_driver(self.ledger, incident, call)

    def _note_outcome(self, call: HeldCall, *, is_build_noted: bool) -> None:
        if call.name in _BUILD_FAILURES:
            if not is_build_noted:
                builds.note_build_start(call)
            builds.note_build_end(call)
        elif call.name in ("clCreateProgramWithSource", "clLinkProgram") and call.record.result:
            builds.note_new_program(call)
        elif call.name == "clGetPlatformIDs" and call["platforms"] and not call.status:
            narrowing.platforms(call)
        elif is_first_view(call):
            note_view(call)

    def _built(self, identity: int) -> _Verdict:
        """A build with a callback may fail after its call has returned."""
        program = builds.Program.with_id(self.process, identity)
        call = program.build.pending if program else None
        if not program or not call:
            return _Verdict(Answer.PASS)
        statuses = [program.build_status(device) for device in program.devices]
        if cl.BUILD_ERROR not in statuses:
            return _Verdict(Answer.PASS)
        program.build.pending = None
        call.record.status = codes.BY_NAME[_BUILD_FAILURES[call.name]].value
        return _Verdict(self._explain(call))

    def _explain(self, call: HeldCall) -> int:
        """Finds the reason for a failure that came from the driver."""
        for check in checks_for(call.function, after=True):
            if problem := check.function(call):
                incident = self._record(check, problem._replace(error=codes.code_of(call.status).name), call)
                if incident:
                    self.ledger.record_failure(incident, call)
                return self._trap_for(incident)
        return Answer.PASS

    def _record(self, check: Check, problem: Problem, call: HeldCall) -> Incident | None:
        is_wanted = check.rule.name in self._policy.rules
        return self.ledger.record(check.rule, problem, call) if is_wanted else None

    def _remark(self, check: Check, problem: Problem, call: HeldCall) -> None:
        """A note does not keep a shape from being approved, so it is not counted."""
        if incident := self._record(check, problem, call):
            incident.tolerated = True

    def _trap_for(self, incident: Incident | None) -> int:
        notify = self._policy.on_first_error
        if not notify or not incident or self.ledger.severity(incident) != "error":
            return Answer.PASS
        if not self._trap.acquire(blocking=False):
            return Answer.PASS
        notify(self.process, self.ledger, incident)
        return Answer.TRAP
