"""Objects that a program has forgotten."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from clinic.api.types import Kind
from clinic.findings.rules import Rule, register
from clinic.findings.words import counted
from clinic.guard.layout import Slot
from clinic.host.call import Call, Site
from clinic.host.places import is_librarys
from clinic.host.problem import Problem
from clinic.host.process import Process

LEAK = register(
    Rule(
        "leak",
        "warning",
        "host",
        """Objects are still held when the program ends.

        Each call that returns an event gives a reference too. It is a warning for 64 or more from one place, which is
        growth in a loop, and otherwise a note. A program that leaves its context to the exit may leave all else too, so
        there it takes 256 that are plainly lost: events that went into one variable, or buffers of which each had
        served before the next was made.

        Bad:
            cl_event event;
            for (int round = 0; round < 100; round++) clEnqueueTask(queue, kernel, 0, NULL, &event);
            clReleaseContext(context);
        Good:
            cl_event event;
            for (int round = 0; round < 100; round++)
                clEnqueueTask(queue, kernel, 0, NULL, &event), clReleaseEvent(event);
        """,
    )
)

_GROWTH = 64
_SURE_GROWTH = 256
_MOST_NOTES = 3


def _are_lost(slots: list[Slot]) -> bool:
    """Whether objects from one place look replaced by each other, and not collected."""
    slots = sorted(slots, key=lambda slot: slot.made.sequence)
    if len(slots) < _SURE_GROWTH or slots[0].made.script:  # an interpreter need not free what is in use at its exit
        return False
    if Call(slots[0].made).function.is_command:
        return len({Call(slot.made).get("event") for slot in slots}) == 1
    return all(
        (old.accesses[0].kernel or old.fetched) and old.accesses[0].sequence < new.made.sequence
        for old, new in itertools.pairwise(slots)
    )


def leaks(process: Process) -> Iterator[tuple[Call, Problem]]:
    region, header = process.region, process.region.header
    if not header.ending.exited or header.ending.status or header.blind:
        return
    by_site: dict[tuple[Site, int, bool], list[Slot]] = defaultdict(list)
    for slot in region.held_slots():
        context = region.slot(slot.context)
        if context and not context.foreign and slot.made.sequence:
            by_site[Call(slot.made).site, slot.kind, not context.references].append(slot)
    groups = sorted(by_site.items(), key=lambda group: -len(group[1]))
    groups = [(key, slots) for key, slots in groups if key[2] or _are_lost(slots)]
    groups = [group for group in groups if not is_librarys(region.stack(*group[0][0][:2]))]
    for rank, ((_, kind, _), slots) in enumerate(groups):
        if rank < _MOST_NOTES or len(slots) >= _GROWTH:
            noun, count = Kind(kind).noun, len(slots)
            message = f"{counted(count, noun)} from this call {'is' if count == 1 else 'are'} never released"
            help = (
                "release each when it has served"
                + ", or pass NULL for `event`" * Call(slots[0].made).function.is_command
            )
            yield Call(slots[0].made), Problem(message, help, probe=count < _GROWTH)
