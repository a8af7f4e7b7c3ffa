"""Objects that a program which clears up has forgotten."""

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
        """Objects are still held when the program ends, although it has released their context.

        Each call that returns an event gives a reference too. It is a warning for 64 or more from one place, which is
        growth in a loop, and otherwise a note. A program that leaves its context to the exit is not held to this.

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
_MOST_NOTES = 3


def leaks(process: Process) -> Iterator[tuple[Call, Problem]]:
    region, header = process.region, process.region.header
    if not header.ending.exited or header.ending.status or header.blind:
        return
    by_site: dict[tuple[Site, int], list[Slot]] = defaultdict(list)
    for slot in region.held_slots():
        context = region.slot(slot.context)
        if context and not context.references and not context.foreign and slot.made.sequence:
            by_site[Call(slot.made).site, slot.kind].append(slot)
    groups = sorted(by_site.items(), key=lambda group: -len(group[1]))
    groups = [group for group in groups if not is_librarys(region.stack(*group[0][0][:2]))]
    for rank, ((_, kind), slots) in enumerate(groups):
        if rank < _MOST_NOTES or len(slots) >= _GROWTH:
            noun, count = Kind(kind).noun, len(slots)
            message = f"{counted(count, noun)} from this call {'is' if count == 1 else 'are'} never released"
            help = (
                "release each when it has served"
                + ", or pass NULL for `event`" * Call(slots[0].made).function.is_command
            )
            yield Call(slots[0].made), Problem(message, help, probe=count < _GROWTH)
