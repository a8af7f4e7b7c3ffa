"""Reports a driver that takes a call which the spec has it refuse."""

from clinic.api.failures import FAILURES
from clinic.findings.model import Detail
from clinic.findings.rules import Rule, register
from clinic.host.call import Call
from clinic.host.ledger import Incident, Ledger
from clinic.host.problem import Check, Problem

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


def note(ledger: Ledger, check: Check, incident: Incident, call: Call) -> None:
    """`call` broke the rule of `check`, reached the driver and succeeded."""
    if incident.rule is not check.rule:
        return  # it is only the consequence of another mistake
    if check.lenient:
        if not incident.tolerated and not incident.failed:
            incident.details.append(Detail("driver", "it accepted the call all the same; another driver may not"))
    elif incident.error in FAILURES.get(call.name, ()) and check.rule.name not in _UNDEFINED:
        message = f"the driver accepted this `{call.name}`, which the spec has fail with `{incident.error}`"
        help = f"mend `{check.rule.name}` all the same, since other drivers refuse the call"
        ledger.record(WRONG_CALL_ACCEPTED, Problem(message, help, subject=check.rule.name), call)
