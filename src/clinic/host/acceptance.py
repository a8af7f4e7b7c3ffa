"""Says what became of a call that broke a rule: Clinic stopped it, or the driver accepted it."""

from clinic.api.failures import FAILURES
from clinic.findings.model import Detail
from clinic.findings.rules import Rule, register
from clinic.host.call import Call
from clinic.host.ledger import Incident, Ledger
from clinic.host.problem import Problem

WRONG_CALL_ACCEPTED = register(
    Rule(
        "wrong-call-accepted",
        "note",
        "driver",
        """The driver accepted a call for which the spec has an error code.

        This comes beside the finding for the call itself, under `--pass-through`. The mistake is still the program's:
        other drivers refuse it. A stale handle or a bad address draws no such note, since no driver can be sure to
        see it.
        """,
    )
)
# The spec leaves these mistakes undefined: the code that Clinic stops them with is only the nearest one.
_UNDEFINED = {
    "argument-kind",
    "argument-released",
    "array-too-short",
    "binaries-not-pointers",
    "host-memory-too-small",
    "host-pointer-freed",
    "native-kernel-arguments",
    "released-handle",
    "released-too-often",
    "text-overruns",
    "unknown-handle",
    "unreadable-pointer",
}


def _is_first(incident: Incident, call: Call) -> bool:
    return bool(incident.call.record.sequence == call.record.sequence)


def note_stop(incident: Incident, call: Call, danger: Problem | None) -> None:
    """`danger` is the reason, where that is not the incident's own problem."""
    if _is_first(incident, call):
        reason = danger.message if danger else "it could crash the driver or corrupt memory"
        incident.outcome = Detail("stopped", f"Clinic kept the call from the driver, since {reason}")


def note_acceptance(incident: Incident, call: Call) -> None:
    if _is_first(incident, call):
        incident.outcome = Detail("driver", "it accepted the call all the same; another driver may not")


def blame_driver(ledger: Ledger, incident: Incident, call: Call) -> None:
    """`call` broke the incident's rule, reached the driver and succeeded."""
    name = incident.rule.name
    if incident.error in FAILURES.get(call.name, ()) and name not in _UNDEFINED:
        message = f"the driver accepted this `{call.name}`, which the spec has fail with `{incident.error}`"
        help = f"mend `{name}` all the same, since other drivers refuse the call"
        ledger.record(WRONG_CALL_ACCEPTED, Problem(message, help, subject=name), call)
