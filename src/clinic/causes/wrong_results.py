"""Words the proof that a driver gives a result which the spec does not allow."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from clinic.causes import rules
from clinic.causes.known_bugs import known_bug_detail, known_bugs
from clinic.causes.model import Cause, Disagreement
from clinic.causes.requirements import Requirement, Ruling
from clinic.causes.wording import effect, item_name, located
from clinic.findings.model import Detail
from clinic.findings.words import listed
from clinic.interpreter.model import Step
from clinic.kernel.model import Span
from clinic.launch.differences import ScalarDifference
from clinic.launch.model import LaunchResult
from clinic.valuelog.evidence import Divergence, SideEvidence, Violation

_UNOPTIMISED = "-cl-opt-disable"
_SLIGHT = 2**-16  # relative to an argument's largest differing value; some hundred roundings of a `float` give this
_ADDITIONS = ("+", "-", "+=", "-=", "mad", "fma")
_REORDERED = "a compiler that reorders a sum gives such errors, which only `-cl-unsafe-math-optimizations` allows"


class FaultEvidence(NamedTuple):
    """The evidence against one side. It has a requirement, a divergence or both."""

    side: int
    scalar: ScalarDifference
    requirement: Requirement | None  # the interpreter's, if it shows that this side is wrong
    divergence: Divergence | None
    checked_on: tuple[str, ...]  # the targets on which the sanitizer has made every check

    @property
    def ruling(self) -> Ruling | None:
        return self.requirement.rulings[self.side] if self.requirement else None

    @property
    def log(self) -> SideEvidence | None:
        return self.divergence.sides[self.side] if self.divergence else None

    def is_right(self, result: LaunchResult) -> bool:
        """Whether another run of the faulty side gives an allowed value, or else the other side's."""
        content, right = result.contents[self.scalar.storage], self.scalar.data[1 - self.side]
        if self.ruling:
            return self.ruling.allows(content)
        return content[self.scalar.offset : self.scalar.offset + len(right)] == right

    @property
    def is_right_when_logged(self) -> bool:
        return bool(self.log and self.log.result and self.is_right(self.log.result))

    @property
    def violation(self) -> Violation | None:
        """The wrong step. If the proof lies elsewhere, a logged kernel with another wrong value can show it."""
        if not (log := self.log) or not (found := log.violation):
            return None
        is_also_wrong = not self.is_right_when_logged and found.reaches_result and not found.is_shared
        return found if log.is_proved_wrong or is_also_wrong else None


class _Statement(NamedTuple):
    span: Span | None
    text: str
    related: tuple[tuple[Span, str], ...] = ()


def _from_log(against: FaultEvidence) -> _Statement | None:
    if not (violation := against.violation):
        return None
    related = []
    if violation.related:
        label = "this condition decides" if violation.rule in ("branch", "loop") else "the value is stored here"
        related.append((violation.related.source.span, label))
    return _Statement(
        violation.step.source.span, f"in {item_name(violation.step.item)}, {violation.statement}", tuple(related)
    )


def _from_ruling(against: FaultEvidence) -> _Statement | None:
    if not (ruling := against.ruling):
        return None
    name = against.scalar.name
    if not ruling.store:
        return _Statement(None, f"nothing writes `{name}`, so it must stay {ruling.requirement}, but is {ruling.shown}")
    writer = item_name(ruling.writer) if ruling.writer else "the kernel"
    text = f"{writer} leaves {ruling.shown} in `{name}`, but the specification requires {ruling.requirement}"
    related = []
    if against.log and (found := against.log.self_disagreement):
        related.append((found.source.span, found.statement))
    return _Statement(ruling.store.span, text, tuple(related))


def _from_self_disagreement(disagreement: Disagreement, against: FaultEvidence) -> _Statement:
    found = against.log and against.log.self_disagreement
    text = f"{effect(disagreement, against.scalar)}, and the driver disagrees with itself on an equivalent kernel"
    return _Statement(found.source.span if found else None, text)


def _step_text(step: Step) -> str:
    is_telling = step.operands not in ((), (step.result,)) and step.operation != "load"
    operands = f" (from {'; '.join(step.operands)})" if is_telling else ""
    return f"`{step.place.text}` is {step.result}{operands}"


def _is_right_unoptimised(disagreement: Disagreement, against: FaultEvidence) -> bool:
    spec, runner = disagreement.launch.spec, disagreement.sides[against.side].runner
    program = spec.program
    if not runner or not program or _UNOPTIMISED in program.options or time.monotonic() > disagreement.deadline:
        return False
    own, *linked = (each._replace(options=f"{each.options} {_UNOPTIMISED}") for each in (program, *program.linked))
    result = runner.run(spec._replace(program=own._replace(linked=tuple(linked))))
    return not result.refusal and against.is_right(result)


def _is_slight(disagreement: Disagreement) -> bool:
    differences = [each for each in disagreement.differences if each.kind == "value"]
    are_slight = (each.largest_ulps is not None and each.relative_error <= _SLIGHT for each in differences)
    return bool(differences) and all(are_slight)


def _size(disagreement: Disagreement, against: FaultEvidence) -> str:
    """Describes a slight error. A log that proves one operation wrong has shown that it is no matter of order."""
    largest = max((each.largest_error for each in disagreement.differences), default=0.0)
    size = f"the results differ by at most {largest:.3g}, which is as little as rounding changes them"
    has_sum = against.ruling and any(each.operation in _ADDITIONS for each in against.ruling.steps)
    return f"{size}\n{_REORDERED}" if has_sum and not _from_log(against) else size


def _evidence(disagreement: Disagreement, against: FaultEvidence, *, is_right_unoptimised: bool) -> Iterator[str]:
    faulty, other = disagreement.sides[against.side], disagreement.sides[1 - against.side]
    if against.requirement:
        right = against.requirement.rulings[1 - against.side].shown
        who = "another run" if other.name == faulty.name else other.name
        yield f"Clinic worked out the required value without a driver, and {who} agrees with it: it gives {right}"
    if (log := against.log) and against.violation:
        how = "is wrong in the same way" if log.is_proved_wrong else f"is wrong too: it gives {log.value}"
        yield f"the values of that step come from {faulty.name} itself, in a logged kernel that {how}"
    elif against.is_right_when_logged:
        yield f"{faulty.name} gives the right value when the same kernel also logs its values"
    if is_right_unoptimised:
        yield f"{faulty.name} gives the right value with `{_UNOPTIMISED}`"
    if not faulty.runner:
        yield f"{faulty.name} is not on this machine, so its value is the recorded one"
    if against.checked_on:
        yield f"every check of the sanitizer ran on {listed(against.checked_on)}, and found no cause in the kernel"


def driver_cause(disagreement: Disagreement, against: FaultEvidence) -> Cause:
    faulty = disagreement.sides[against.side]
    from_log = _from_log(against)
    statement = from_log or _from_ruling(against) or _from_self_disagreement(disagreement, against)
    message = f"`{faulty.name}` gives a wrong result: {statement.text}"
    is_avoidable, is_slight = _is_right_unoptimised(disagreement, against), _is_slight(disagreement)
    help = "update the driver" + (f", or build with `{_UNOPTIMISED}`, which is slower" if is_avoidable else "")
    finding = located(disagreement, rules.WRONG_RESULT, statement.span, message, help, statement.related)
    if from_log:
        finding.details.append(Detail("effect", effect(disagreement, against.scalar)))
    elif against.ruling and against.ruling.steps:
        finding.details.append(
            Detail("last steps to the required value", "\n".join(map(_step_text, against.ruling.steps)))
        )
    if is_slight:
        finding.details.append(Detail("size", _size(disagreement, against)))
    evidence = _evidence(disagreement, against, is_right_unoptimised=is_avoidable)
    finding.details.append(Detail("evidence", "\n".join(evidence)))
    bugs = known_bugs(disagreement, against.side, against.violation, against.ruling.steps if against.ruling else ())
    finding.details += (known_bug_detail(disagreement, each) for each in bugs)
    finding.details.append(Detail("driver", faulty.about.compiler))
    proof = against.violation, against.checked_on, against.requirement is not None
    return Cause("driver", (finding,), (faulty.name,), is_slight, *proof)
