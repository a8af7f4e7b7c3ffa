"""Spreads a lab over the machines whose drivers fail as the target does."""

from collections.abc import Sequence
from contextlib import suppress

from clinic.builder.fleet import Fleet
from clinic.builder.spread import each_at_once
from clinic.targets.launches import through_all_stages
from clinic.targets.model import Broken, Compiler, Lost
from clinic.targets.relay import Relay
from clinic.triager.lab import Lab, Lane, Program, lanes_for
from clinic.triager.symptom import Symptom


def failing_alike(lab: Lab, equals: Sequence[Compiler], program: Program, symptom: Symptom) -> list[Compiler]:
    """Drivers that say the same of themselves may still be other builds, or be set up otherwise."""
    job = lab.do(Lane.job, program, symptom.failure.stage)

    def is_alike(compiler: Compiler) -> bool:
        with suppress(Broken, Lost):
            return any(symptom.is_shown_by(through_all_stages(compiler, job)) for _ in range(symptom.tries))
        return False

    return [each for each, is_in in zip(equals, each_at_once(is_alike, equals), strict=True) if is_in]


def spread_over(lab: Lab, fleet: Fleet, members: Sequence[Compiler]) -> None:
    """The target comes first, and keeps the builds in fresh processes for as long as it is there."""
    remote = Relay([fleet.pooled(members), *members])
    seats = [(seat, each) for each in members for seat in range(lanes_for(each))]
    lab.widen(Relay(members), [remote if each.host else each for _, each in sorted(seats, key=lambda pair: pair[0])])
