"""One report for one cause: counts repeats, and ties later failures to the one that they follow from."""

from collections.abc import Hashable, Iterable, Iterator

from clinic.api.types import Role
from clinic.findings.model import Detail, Severity
from clinic.findings.rules import Rule
from clinic.host.call import Call, Site
from clinic.host.held import HeldCall
from clinic.host.problem import Later, Problem

_MOST_INCIDENTS = 2000
_MOST_CONSEQUENCES = 8
_MOST_MARKS = 100
_MOST_LOSSES = 4096
_MOST_ACHIEVEMENTS = 100_000


class Incident:
    """All the times that one rule fired at one place."""

    def __init__(self, rule: Rule, problem: Problem, call: Call) -> None:
        self.rule = rule
        self.problem = problem
        self.call = call  # the first
        self.last_sequence: int = call.record.sequence
        self.count = 0
        self.sequences: list[int] = []  # of the first ones
        self.error = problem.error or rule.error
        self.failed = False  # the call gave the program an error
        self.tolerated = False  # the driver accepted it
        self.mattered = problem.matters  # the program used what it did not get, or died of it
        self.consequences: dict[Site, str] = {}
        self.null_bindings: dict[int, Site] = {}  # by kernel: where it was then given no buffer
        self.outcome: Detail | None = None  # of the first call, unless the driver refused it


def _losses(call: HeldCall) -> Iterator[Hashable]:
    """What a call that failed did not give the program, as `Problem.follows` names it."""
    function, ids = call.function, call.record.ids
    if function.makes:
        yield "handle", function.makes, 0
        yield "null", function.result
        if call.record.result:  # PoCL returns a useless context when it finds no device
            yield "stand-in", call.process.channel.find([call.record.result])[0]
    for parameter in function.parameters:
        if parameter.role == Role.NEW_HANDLES:
            yield "listing", parameter.kind
        if parameter.role in (Role.NEW_EVENT, Role.NEW_HANDLES) and call[parameter.name]:
            for untouched in call.process.channel.read_words(call[parameter.name], 1) or ():
                yield "handle", parameter.kind, untouched
    if call.name in ("clBuildProgram", "clCompileProgram"):
        yield "build", ids[0]
    elif call.name == "clLinkProgram" and call.record.result:
        yield "build", call.process.channel.find([call.record.result])[0]
    elif call.name.startswith("clSetKernelArg"):
        yield "argument", ids[0], call["arg_index"]
    elif call.name.startswith("clEnqueueMap"):
        yield "mapping", ids[1]
    elif call.name == "clSVMAlloc":
        yield "null", "svm"
    elif call.name == "clEnqueueUnmapMemObject":
        yield "unmapping", ids[1]


def achievement(call: HeldCall) -> Hashable:
    """What a call that passes achieves, as `Problem.unless` names it."""
    if "param_value_size_ret" in call:
        return ("answer", call.record.ids[0], call["param_name"]) if call["param_value"] else None
    if call.name == "clEnqueueNDRangeKernel" and call.kernel:
        return "launch", call.kernel.name
    if call.get("execution_status"):
        return "cancellation"
    return "image" if call.function.result == "image" else None


class Ledger:
    def __init__(self) -> None:
        self.incidents: dict[Hashable, Incident] = {}
        self._losses: dict[Hashable, Incident] = {}
        self._achievements: set[Hashable] = set()
        self._deferred: dict[Hashable, tuple[Rule, Later, Call]] = {}

    def defer(self, rule: Rule, later: Later, call: Call) -> None:
        if len(self._deferred) < _MOST_ACHIEVEMENTS:
            self._deferred.setdefault((rule.name, call.site, later.subject), (rule, later, Call(call.record)))

    def settle(self) -> None:
        """Judges what was deferred."""
        for rule, later, call in self._deferred.values():
            if problem := later.judge():
                self.record(rule, problem._replace(subject=later.subject), call)
        self._deferred.clear()

    def take(self, *, only_errors: bool) -> list[Incident]:
        """They stay the causes of what follows from them."""
        keys = [key for key, each in self.incidents.items() if not only_errors or self.severity(each) == "error"]
        return [self.incidents.pop(key) for key in keys]

    def cause_of(self, losses: Iterable[Hashable]) -> Incident | None:
        return next((self._losses[loss] for loss in losses if loss in self._losses), None)

    def record_null_binding(self, call: Call) -> None:
        """A kernel may be given no buffer, so this shows that a failed creation mattered only if a crash follows."""
        if incident := self._losses.get(("null", "buffer")):
            incident.null_bindings.setdefault(call.record.ids[0], call.site)

    def record(self, rule: Rule, problem: Problem, call: Call) -> Incident:
        """Gives the incident that the problem is, or is a consequence of."""
        incident = self.cause_of(problem.follows)
        if incident:
            # Clearing up after a probe that failed is no use of its result.
            incident.mattered |= not call.name.startswith("clRelease")
            self.add_consequence(incident, call.site, problem.so)
        else:
            key = (rule.name, call.site, problem.subject, problem.error)
            if len(self.incidents) >= _MOST_INCIDENTS and key not in self.incidents:
                key = (rule.name, Site(0, 0, ""), None, None)
            incident = self.incidents.get(key) or self.incidents.setdefault(key, Incident(rule, problem, call))
            incident.count += 1
            incident.sequences += [call.record.sequence] * (incident.count <= _MOST_MARKS)
            self._lose(problem.spoils, incident)
        incident.last_sequence = call.record.sequence
        return incident

    def add_consequence(self, incident: Incident, site: Site, label: str) -> None:
        if len(incident.consequences) < _MOST_CONSEQUENCES:
            incident.consequences.setdefault(site, label)

    def record_failure(self, incident: Incident, call: HeldCall) -> None:
        incident.failed = True
        self._lose((*_losses(call), *incident.problem.denies), incident)

    def record_acceptance(self, incident: Incident, call: HeldCall) -> None:
        """A kernel that crashes after the driver has accepted a wrong argument or launch for it is a consequence."""
        if call.kernel:
            self._lose([("arguments", call.kernel.id)], incident)

    def _lose(self, losses: Iterable[Hashable], incident: Incident) -> None:
        for loss in losses:
            self._losses.pop(loss, None)
            self._losses[loss] = incident
        while len(self._losses) > _MOST_LOSSES:
            del self._losses[next(iter(self._losses))]

    def record_success(self, call: HeldCall) -> None:
        if len(self._achievements) < _MOST_ACHIEVEMENTS:
            self._achievements.add(achievement(call))

    def severity(self, incident: Incident) -> Severity:
        if incident.mattered:
            return "error"
        problem = incident.problem
        is_probe = incident.rule.probe or problem.probe or (problem.unless and problem.unless in self._achievements)
        if is_probe or (incident.tolerated and not incident.failed):
            return "note"
        return problem.severity or incident.rule.severity
