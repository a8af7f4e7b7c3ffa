"""Turns all that is known of a process that has ended, or of one of its tests, into findings."""

import itertools
from collections.abc import Iterable

from clinic.findings.model import Detail, Finding, Location, Related
from clinic.findings.rules import Rule
from clinic.findings.text import place_name
from clinic.guard.layout import Phase
from clinic.guard.region import Stack
from clinic.host.call import Call, Site
from clinic.host.kernel_findings import KernelWriter
from clinic.host.leaks import LEAK, leaks
from clinic.host.ledger import Incident, Ledger
from clinic.host.places import Places, is_library
from clinic.host.postmortem import CRASH, Death
from clinic.host.process import Process
from clinic.host.rules.waiting import NEVER_AWAITED, unawaited

_SKIPPED = 77  # the exit status by which a test says that it does not apply
_NEAR_THE_END = 64  # calls


class Writer:
    def __init__(self, process: Process, places: Places) -> None:
        self._process = process
        self._region = process.region
        self._places = places
        self.kernels = KernelWriter(process, places)

    def related(self, places: Iterable[tuple[Site, str]]) -> list[Related]:
        related = []
        for site, message in places:
            if found := self._places.users(self._region.stack(site.native, site.script), site.function):
                suffix = f" (called from {place_name(found[1])})" if found[1:] else ""
                related.append(Related(found[0], message + suffix))
        return related

    def _finding(self, rule: Rule, message: str, call: Call | None, stack: Stack) -> Finding:
        location, *callers = self._places.users(stack, call.name if call else None) or [Location()]
        return Finding(
            rule.name,
            rule.severity,
            rule.blame,
            message,
            call=call.name if call else None,
            location=location if location != Location() else None,
            related=[Related(caller, "called from here") for caller in callers],
        )

    def incident(self, incident: Incident, ledger: Ledger) -> Finding:
        problem, call = incident.problem, incident.call
        finding = self._finding(
            incident.rule, problem.message, call, self._region.stack(call.site.native, call.site.script)
        )
        finding.severity = ledger.severity(incident)
        finding.blame = problem.blame or incident.rule.blame
        finding.help, finding.spec = problem.help, call.function.spec
        has_status = call.function.result == "i32" or "errcode_ret" in call
        finding.error = incident.error if has_status else None
        finding.count = 1 if incident.tolerated else incident.count
        finding.related += self.related([*problem.related, *incident.consequences.items()])
        finding.details = [*problem.details]
        if problem.refused:
            self.kernels.explain(finding, *problem.refused)
        if finding.severity != "note" and not finding.details and call.record.phase != Phase.UNUSED:
            finding.details.append(Detail("call", call.with_names()))
        if incident.outcome:
            finding.details.append(incident.outcome)
        self._process.causes.append((finding, call.site, incident.sequences))
        return finding

    def death(self, death: Death) -> Finding:
        finding = self._finding(death.rule, death.message, death.call, death.stack)
        finding.help, finding.details = death.help, death.details
        finding.related += self.related(death.related)
        if death.call:
            self._process.found_at(finding, death.call)
        else:
            self._process.causes.append((finding, Site(0, 0, ""), ()))
        return finding


def _is_last_word(incident: Incident, process: Process) -> bool:
    """Whether the program did nothing after this failure but ask, clear up and end."""
    header, function = process.region.header, incident.call.function
    if not incident.failed or incident.last_sequence < header.last_work:
        return False
    later = (r for r in itertools.chain(*process.region.rings()) if r.sequence > incident.last_sequence)
    if any(record.function == function.number and not record.status for record in later):
        return False
    return not function.is_query or header.sequence - incident.last_sequence < _NEAR_THE_END


def _is_librarys_question(incident: Incident, process: Process, ledger: Ledger) -> bool:
    """A library's own probing query, such as PyOpenCL's for NVIDIA's properties, is nothing the user can act on."""
    caller = process.region.stack(incident.call.site.native).native[:1]
    is_question = incident.rule.name == "query-unsupported" and ledger.severity(incident) == "note"
    return is_question and any(is_library(frame.file) for frame in caller)


def _cause_of(death: Death, process: Process, ledger: Ledger) -> Incident | None:
    """The incident that a crash is a consequence of."""
    mistakes = (incident for incident in ledger.incidents.values() if incident.rule.severity != "note")
    incidents = sorted(mistakes, key=lambda incident: -incident.last_sequence)
    for incident in incidents:
        if death.in_flight and incident.last_sequence == death.in_flight.record.sequence:
            return incident
    if death.rule is not CRASH:
        return None
    involved = death.call.record.ids[:2] if death.call and death.owner in ("kernel", "driver") else ()
    if (spoilt := ledger.cause_of(("arguments", identity) for identity in involved)) in incidents:
        return spoilt
    if death.owner == "kernel" and death.call and process.region.header.ending.address < 1 << 32:
        for incident in incidents:
            if site := incident.null_bindings.get(death.call.record.ids[1]):
                ledger.add_consequence(incident, site, "so the kernel was given NULL here")
                return incident
    failures = (incident for incident in incidents if _is_last_word(incident, process))
    return next(failures, None) if death.owner == "program" else None


def _blame_last_word(process: Process, ledger: Ledger) -> None:
    last = [incident for incident in ledger.incidents.values() if _is_last_word(incident, process)]
    if last and not any(ledger.severity(incident) == "error" for incident in last):
        # What a program asks after a failure is part of reporting it.
        max(last, key=lambda each: (not each.call.function.is_query, each.last_sequence)).mattered = True


def conclude_part(
    process: Process, ledger: Ledger, writer: Writer, *, has_failed: bool, is_last: bool
) -> list[tuple[object, Finding]]:
    """Of a process that goes on, what has been found since the last time. Only errors, if more parts follow."""
    if has_failed:
        _blame_last_word(process, ledger)
    taken = (each for each in ledger.take(only_errors=not is_last) if not _is_librarys_question(each, process, ledger))
    found: list[tuple[object, Finding]] = [(each.problem.subject, writer.incident(each, ledger)) for each in taken]
    return found + list(writer.kernels.findings(process.rules))


def conclude(
    process: Process, ledger: Ledger, places: Places, death: Death | None, status: int | None
) -> list[tuple[object, Finding]]:
    """Each finding comes with its subject, which tells it from others of its rule at its place."""
    writer = Writer(process, places)
    ledger.settle()
    for call, problem in leaks(process) if LEAK.name in process.rules else ():
        ledger.record(LEAK, problem, call)
    is_sound = not death and not any(
        each.failed and ledger.severity(each) == "error" for each in ledger.incidents.values()
    )
    for call, problem in unawaited(process) if is_sound and NEVER_AWAITED.name in process.rules else ():
        if call.site not in process.sights.broken:
            ledger.record(NEVER_AWAITED, problem, call)
    cause = _cause_of(death, process, ledger) if death and death.rule.severity == "error" else None
    if cause:
        cause.mattered = True
    ending = process.region.header.ending
    if not death and (ending.status if ending.exited else status or 0) not in (0, _SKIPPED):
        _blame_last_word(process, ledger)

    findings: list[tuple[object, Finding]] = []
    in_kernels = list(writer.kernels.findings(process.rules))
    for incident in ledger.incidents.values():
        if _is_librarys_question(incident, process, ledger):
            continue
        finding = writer.incident(incident, ledger)
        findings.append((incident.problem.subject, finding))
        if death and incident is cause:
            crash = writer.death(death)
            if crash.location and crash.location != finding.location:
                finding.related.append(Related(crash.location, f"and the program {death.event} here"))
            finding.details += [Detail("then", death.message), *(d for d in death.details if d.title == "stack")]
    return findings + in_kernels + ([(death.message, writer.death(death))] if death and not cause else [])
