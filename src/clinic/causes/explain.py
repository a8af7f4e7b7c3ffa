"""Takes the steps that look for the cause of a disagreement, and weighs their evidence.

Undefined behaviour is looked for first, since no result is wrong where there is some. A driver is blamed only for a
value that the spec rules out, and never because other drivers outvote it.
"""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property

from clinic.causes import other_results
from clinic.causes.divergence import trace_divergence, writers_of
from clinic.causes.examination import Examination
from clinic.causes.model import Cause, Disagreement
from clinic.causes.parts import differing_parts
from clinic.causes.requirements import Requirement, Ruling
from clinic.causes.stricter import stricter_versions
from clinic.causes.undefined.symptom import is_like_rounding
from clinic.causes.wording import effect, growth_details, item_name
from clinic.causes.wrong_results import FaultEvidence, driver_cause
from clinic.findings.model import Detail
from clinic.findings.words import by
from clinic.kernel.conformance.model import Capabilities
from clinic.kernel.model import Span
from clinic.launch.differences import ArgumentDifference, ScalarDifference
from clinic.reference.model import Freedom
from clinic.replayer.device_limits import PROGRAM_VARIABLES, has_program_variables
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.valuelog.evidence import Divergence, SideEvidence

_FEW_ULPS = 16  # a difference within this has not grown, so there is no growth to follow
_MOST_ROUGH = 2  # arguments whose largest relative error is logged
_SLIGHT = 2**-10  # a relative difference; it is about the error of the roughest function that the spec bounds
_WITHOUT_BOUNDS = {Freedom.NATIVE, Freedom.RELAXED_MATH, Freedom.IMAGE_SAMPLING, Freedom.DEVICE_CONSTANT}


def is_slight(difference: ArgumentDifference) -> bool:
    is_one_step = difference.largest_ulps is None and difference.largest_error <= 1
    return is_one_step or difference.relative_error <= _SLIGHT


def _parts_freely(divergence: Divergence) -> bool:
    """Whether the logs part only where they may. Without a parting, logging has changed a value that had a choice."""
    if not divergence.partings:
        return any(log.unjudged for log in divergence.sides)
    return all(each.cause in ("freedom", "atomic-order") for each in divergence.partings)


def _is_wrong_both_ways(log: SideEvidence, other: SideEvidence) -> bool:
    """Integers leave one right value. The side that keeps its value has it, if the other has two and a wrong step."""
    is_steady = other.outcome == "own" and not (other.violation or other.undefined)
    has_wrong_step = log.violation is not None and log.violation.reaches_result
    return log.has_only_integers and other.has_only_integers and is_steady and log.outcome == "third" and has_wrong_step


def _about_variable(disagreement: Disagreement, variable: str) -> Iterator[str]:
    """Every step fails for this one reason."""
    for side in disagreement.sides:
        if not has_program_variables(Capabilities.of(side.about.properties, side.name)):
            yield f"{side.name} has built the kernel, but lacks `{PROGRAM_VARIABLES}`, which `{variable}` needs"
    yield f"Clinic cannot check or interpret the kernel, since `{variable}` keeps its value between launches"


class _Search(Examination):
    """Weighs the evidence."""

    def _is_clean_for(self, side: int, ruling: Ruling | None) -> bool:
        """Whether undefined behaviour is ruled out, so that a wrong value can be held against this side."""
        undefined, name = self.undefined, self.disagreement.sides[side].name
        if undefined.is_clean or (undefined.has_only_unconfirmed and undefined.unconfirmed_on == (name,)):
            return True
        return bool(ruling and ruling.is_whole and not ruling.undefined)

    def _suspects(self) -> Iterator[tuple[int, Requirement]]:
        for each in self.requirements:
            if (side := each.faulty_side) is not None:
                yield side, each

    def _wrong_by_interpreter(self) -> Cause | None:
        for side, requirement in self._suspects():
            if self._is_clean_for(side, requirement.rulings[side]):
                scalar = requirement.difference
                divergence = self.divergence(scalar) if self.disagreement.sides[side].runner else None
                against = FaultEvidence(side, scalar, requirement, divergence, self.undefined.checked_on)
                return driver_cause(self.disagreement, against)
        return None

    @cached_property
    def parts(self) -> list[Disagreement]:
        return list(differing_parts(self.disagreement))

    def _wrong_in_smallest_part(self) -> Cause | None:
        """Where atomics leave the interpreter without an answer, this is far quicker than logging the whole launch.

        It takes a value with one writer, which only the side that is wrong has to log.
        """
        is_open = bool(self.samples) and all(each.kind == "unknown" for each in self._rulings)
        if not is_open or self.freedoms.cause or not self.undefined.is_clean or not self.parts:
            return None
        part = self.parts[-1]
        for side, requirement in _Search(part, self._sanitizer, self._others)._suspects():
            if (ruling := requirement.rulings[side]).is_whole and ruling.writer and not ruling.undefined:
                first, second = (e if at == side else e._replace(runner=None) for at, e in enumerate(part.sides))
                divergence = trace_divergence(part._replace(sides=(first, second)), requirement.difference)
                against = FaultEvidence(
                    side, requirement.difference, requirement, divergence, self.undefined.checked_on
                )
                found = driver_cause(part, against)
                return None if found.is_slight else _of_part(found, part, self.disagreement)
        return None

    def _wrong_by_logs(self) -> Cause | None:
        """The interpreter's bounds may be too wide to rule a value out, where a single operation is plainly wrong."""
        for scalar, divergence in list(self.divergences.items()):
            wrong = [side for side, log in enumerate(divergence.sides) if log.is_proved_wrong]
            is_defined = not any(log.undefined for log in divergence.sides)
            if len(wrong) == 1 and is_defined and self._is_clean_for(wrong[0], None):
                against = FaultEvidence(wrong[0], scalar, None, divergence, self.undefined.checked_on)
                return driver_cause(self.disagreement, against)
        return None

    def _wrong_by_self_disagreement(self) -> Cause | None:
        """A driver gives two results for equivalent kernels, and no freedom of the spec accounts for that."""
        is_free = any(each.outcome not in ("remains", "hidden", "exceeds") for each in self.freedoms.attempts)
        if is_free or any(ruling.conforms is not None for each in self.requirements for ruling in each.rulings):
            return None
        for scalar, divergence in self.divergences.items():
            for side, log in enumerate(divergence.sides):
                other = divergence.sides[1 - side]
                is_alone = log.outcome == "other" and other.conforms and not divergence.partings and not log.unjudged
                if (is_alone or _is_wrong_both_ways(log, other)) and not log.undefined and self.undefined.is_clean:
                    against = FaultEvidence(side, scalar, None, divergence, self.undefined.checked_on)
                    return driver_cause(self.disagreement, against)
        return None

    def _fault(self) -> Cause | None:
        """A fault that could reach the difference, but is not shown to, gives way to a freedom that is shown to."""
        cause = self.undefined.cause
        if not cause or self.undefined.is_demonstrated:
            return cause
        return self._proved_freedom() or cause

    def _proved_freedom(self) -> Cause | None:
        cause = self.freedoms.cause
        return cause if cause and cause.verdict == "allowed" and self.freedoms.is_proved else None

    def _undefined_by_interpreter(self) -> Cause | None:
        for each in self.requirements:
            ruling = each.rulings[0]
            if all(one.kind == "undefined" for one in each.rulings) and ruling.cause:
                # Drivers often compute the same where they need not, as for `mix` with a weight above 1.
                is_rounding = all(map(is_like_rounding, self.disagreement.differences))
                return (self._proved_freedom() if is_rounding else None) or other_results.undefined_result(
                    self.disagreement, each.difference, ruling.cause.span, ruling.reason
                )
        return None

    def _undefined_by_logs(self) -> Cause | None:
        for scalar, divergence in self.divergences.items():
            if divergence.partings and (first := divergence.partings[0]).cause == "undefined":
                return other_results.undefined_result(
                    self.disagreement, scalar, first.steps[0].source.span, first.reason
                )
        return None

    @property
    def _is_ruled_out(self) -> bool:
        """Whether some value is not allowed, even if the evidence does not suffice to blame a driver."""
        is_logged = any(log.is_proved_wrong for each in self.divergences.values() for log in each.sides)
        return is_logged or any(ruling.conforms is False for each in self.requirements for ruling in each.rulings)

    @property
    def _rulings(self) -> list[Ruling]:
        """The interpreter has less time for the later scalars, so those that it did not get to are left out."""
        reached = [each for each in self.requirements[1:] if any(one.store or one.conforms for one in each.rulings)]
        return [ruling for each in (*self.requirements[:1], *reached) for ruling in each.rulings]

    @property
    def _is_within_bounds(self) -> bool:
        return bool(self.samples) and all(each.conforms for each in self._rulings)

    @property
    def _needs_logs(self) -> bool:
        """The logs cost several builds, so a small difference that is already explained goes without."""
        differences = [each for each in self.disagreement.differences if each.kind == "value"]
        is_small = all(each.largest_ulps is not None and each.largest_ulps <= _FEW_ULPS for each in differences)
        is_bounded = self._is_within_bounds and all(each.kind == "bounded" for each in self._rulings)
        return not (is_small and is_bounded and self.freedoms.cause)

    def _is_vouched_for(self, scalar: ScalarDifference) -> bool:
        """Whether the interpreter's bounds hold both values of a scalar, in an argument that differs only slightly."""
        difference = next(each for each in self.disagreement.differences if each.samples[0].argument == scalar.argument)
        rulings = [ruling for each in self.requirements if each.difference == scalar for ruling in each.rulings]
        return bool(rulings) and is_slight(difference) and all(e.kind == "bounded" and e.conforms for e in rulings)

    def _fault_behind_others(self) -> Cause | None:
        """An allowed difference may be the first and the largest, and so hide one that is not."""
        self.interpret_too(self.further)
        if not self._proved_freedom() and any(each.conforms for each in self._rulings):
            self.survey()
        if found := self._wrong_by_interpreter() or self._undefined_by_interpreter():
            return found
        for scalar in self.further:
            if not self._is_vouched_for(scalar):
                self.divergence(scalar)
                if found := self._wrong_by_logs() or self._undefined_by_logs():
                    return found
        return self._wrong_in_small_value()

    def _wrong_in_small_value(self) -> Cause | None:
        """A function may be far less accurate than it must be where its results are small beside the others."""
        rough = {
            each.samples[0].argument for each in self.disagreement.differences if (each.largest_ulps or 0) > _FEW_ULPS
        }
        if not rough or self._proved_freedom():
            return None
        for scalar in [each[0] for each in self.wider_samples if each[0].argument in rough][:_MOST_ROUGH]:
            self.divergence(scalar)
        return self._wrong_by_logs()

    def _allowed(self) -> Cause | None:
        further = (self.divergences[each] for each in self.further if each in self.divergences)
        if self._is_ruled_out or not all(map(_parts_freely, further)):
            return None
        divergence = self.largest if self.divergences else None
        cause = self.freedoms.cause or self._allowed_by_logs(divergence) or self._allowed_by_interpreter()
        if cause:
            cause.findings[0].details[:0] = growth_details(self.disagreement, divergence)
        return cause

    def _allowed_by_logs(self, divergence: Divergence | None) -> Cause | None:
        if not divergence or not divergence.is_allowed:
            return None
        first, evidence = divergence.partings[0], "each operation that leads to the value is allowed, on both sides"
        return other_results.allowed_result(
            self.disagreement, first.steps[0].source.span, first.freedom, first.reason, evidence
        )

    def _allowed_by_interpreter(self) -> Cause | None:
        """The interpreter's bounds may be too wide, so they vouch only for a small difference.

        A value without bounds proves nothing, unless the spec really sets none, as for a `native_` function.
        """
        rulings = self._rulings
        if not self._is_within_bounds or any(each.outcome == "exceeds" for each in self.freedoms.attempts):
            return None
        unbounded = {each.freedom for each in rulings if each.kind == "free" and each.freedom}
        if unbounded and (unbounded - _WITHOUT_BOUNDS or any(e.outcome == "remains" for e in self.freedoms.attempts)):
            return None
        if any(each.kind == "bounded" for each in rulings) and not all(map(is_slight, self.disagreement.differences)):
            return None
        if not (loose := next((each for each in rulings if each.kind != "exact"), None)):
            first, second = self.disagreement.sides
            is_literal = first.has_double != second.has_double and self.requirements[0].is_source_same
            store = rulings[0].store
            return other_results.literal_precision(self.disagreement, store and store.span) if is_literal else None
        evidence = f"the specification requires {loose.requirement}, by Clinic's own evaluation of the kernel"
        place = loose.cause or loose.store
        return other_results.allowed_result(
            self.disagreement, place and place.span, loose.freedom, loose.reason, evidence
        )

    def _known(self) -> Iterator[str]:
        undefined = self.undefined
        if (state := self.disagreement.launch.spec.state) and state.variable:
            yield from _about_variable(self.disagreement, state.variable)
            return
        yield from undefined.doubts or ["the sanitizer found no cause in the kernel"]
        for requirement in self.requirements[:1]:
            for side, ruling in zip(self.disagreement.sides, requirement.rulings, strict=True):
                name = requirement.difference.name
                if ruling.conforms is False:
                    yield f"`{name}` is {ruling.shown} on {side.name}, but a valid kernel gives {ruling.requirement}"
                elif ruling.kind == "bounded":
                    yield f"both values lie within the bounds that Clinic could work out for `{name}`"
                elif ruling.kind in ("unknown", "free", "undefined"):
                    yield f"Clinic's interpreter has no bounds for `{name}`: {ruling.reason}"
        yield from (each.text for each in self.freedoms.attempts)
        if divergence := self.largest:
            for log in divergence.sides:
                if log.violation and log.is_proved_wrong:
                    yield f"on {log.name}, {log.violation.statement}"
                elif log.outcome in ("other", "third"):
                    yield f"{log.name} gives another value when the same kernel also logs its values"
                elif log.unjudged:
                    yield f"Clinic cannot judge `{log.unjudged.step.source.text}`: {log.unjudged.reason}"
            yield from [divergence.reason] if divergence.reason else ()

    def _what_would_settle_it(self) -> str:
        if time.monotonic() > self.disagreement.deadline:
            number = self.disagreement.launch.recorded.number
            return f"the time ran out; raise `--budget`, or examine this launch alone with `--launch {number}`"
        if (state := self.disagreement.launch.spec.state) and state.variable:
            return f"keep `{state.variable}` in a buffer argument, which every driver has and Clinic can follow"
        if self.undefined.doubts:
            return "mend what may be the cause, or add a `--target` on which every check runs, and compare again"
        if absent := [side.name for side in self.disagreement.sides if not side.runner]:
            return f"compare where {absent[0]} is installed, or reach it with `--scheduler`, so that it can be logged"
        return (
            "store the kernel's intermediate values in a further buffer, and compare again to see which differs first"
        )

    def _first_suspicious_span(self) -> Span | None:
        if (divergence := self.largest) and divergence.partings:
            return divergence.partings[0].steps[0].source.span
        stores = (ruling.store for each in self.requirements for ruling in each.rulings)
        return next((each.span for each in stores if each), None)

    def cause(self) -> Cause:
        disagreement = self.disagreement
        if disagreement.differences and not self.samples:
            writers = writers_of(disagreement, disagreement.differences[0].samples[0]).writers
            return other_results.unspecified_bits(disagreement, writers[0].store.span if writers else None)
        if found := self._fault() or self._wrong_by_interpreter() or self._undefined_by_interpreter():
            return found
        if self.freedoms.cause and self.freedoms.cause.verdict != "allowed":
            return self.freedoms.cause
        if found := self._wrong_in_smallest_part():
            return found
        if self._needs_logs and self.largest and (found := self._wrong_by_logs() or self._undefined_by_logs()):
            return found
        if found := self._fault_behind_others() or self._allowed() or self._wrong_by_self_disagreement():
            return found
        known, span = list(self._known()), self._first_suspicious_span()
        found = other_results.unexplained(disagreement, span, known, self._what_would_settle_it(), self.largest)
        return found._replace(findings=(*found.findings, *self.undefined.notes))


def _of_part(cause: Cause, part: Disagreement, whole: Disagreement) -> Cause:
    spec = part.launch.spec
    first = item_name(spec.offset or (0,) * len(spec.global_size))
    items = first if max(spec.global_size) == 1 else f"{by(spec.global_size)} work-items, starting with {first}"
    text = f"these values are from a launch of only {items}\nin the whole launch, {effect(whole)}"
    cause.findings[0].details.append(Detail("changed launch", text))
    return cause._replace(part=spec)


def find_cause(disagreement: Disagreement, sanitizer: LaunchSanitizer, others: Sequence[LaunchRunner] = ()) -> Cause:
    """`others` are further targets, which may run the sanitizer's checks where the two sides cannot."""
    cause = (search := _Search(disagreement, sanitizer, others)).cause()
    for version in stricter_versions(disagreement) if cause.verdict == "unknown" else ():
        found = _Search(version.disagreement, sanitizer, others).cause()
        if found.verdict == "driver" and not found.is_slight and (name := found.faulty_targets[0]) in version.kept:
            text = f"Clinic showed this with {version.change}; the value of {name} is then equal or nearly so"
            found.findings[0].details.append(Detail("changed launch", text))
            return found
    for part in search.parts if cause.verdict == "unknown" else ():
        found = _Search(part, sanitizer, others).cause()
        if found.verdict == "driver" and not found.is_slight:
            return _of_part(found, part, disagreement)
    return cause
