"""Decides at which steps an editor stops, since it steps by lines, and which lines can have a breakpoint."""

from typing import NamedTuple

from clinic.debugger.model import Place, Step
from clinic.debugger.places import Places
from clinic.debugger.trace import ItemTrace
from clinic.valuelog.builtins import ASYNC_COPY, ATOMIC, BARRIER, IMAGE_WRITE
from clinic.valuelog.sites import Site, SiteTable

Line = tuple[str, int]  # a file, as `Place` names it, and a line's number
_FUNCTIONS_WITH_STEPS = (ASYNC_COPY, ATOMIC, BARRIER, IMAGE_WRITE)
_KINDS_WITH_STEPS = ("store", "call", "return", "jump")


def line_of(place: Place) -> Line:
    return place.file, place.line


def _tests_loop(trace: ItemTrace, index: int) -> bool:
    """Whether a step starts a round of a loop, or ends the loop."""
    kind, events = trace.steps[index].kind, trace.links[index].events
    if kind != "branch":
        return kind == "round"
    branch = trace.table.branches.get(trace.events[events[0] - trace.events[0].index].site_number)
    return branch is not None and branch.loop is not None


def _starts_do_loop(trace: ItemTrace, index: int) -> bool:
    """Such a step is on the line of the loop's condition, which is not tested until after the body."""
    link, following = trace.links[index], trace.links[index + 1 : index + 2]
    is_untested = trace.steps[index].kind == "round" and not link.events
    return is_untested and any(each.before.position < link.before.position for each in following)


def _is_in_loop_header(step: Step) -> bool:
    return step.kind == "assignment" and bool(step.rounds) and line_of(step.rounds[-1].place) == line_of(step.place)


def line_stops(trace: ItemTrace, running: list[Line | None]) -> list[bool]:
    """Says for each step of a window whether a line starts with it.

    A loop's line stops once for each test of its condition, so its variable already has the value of that round.
    `running` has the line that each frame was last on, and is updated for the next window.
    """
    stops: list[bool] = []
    for index, step in enumerate(trace.steps):
        depth, line = len(step.callers), line_of(step.place)
        del running[depth + 1 :]
        running += [None] * (depth + 1 - len(running))
        if _starts_do_loop(trace, index):
            stops.append(False)
            continue
        if _tests_loop(trace, index):
            earlier = index - 1
            while earlier >= 0 and trace.steps[earlier].kind == "assignment" and running[depth] == line:
                if line_of(trace.steps[earlier].place) != line:
                    break
                stops[earlier], earlier = False, earlier - 1
            stops.append(True)
        else:
            is_cut_off = index == len(trace.steps) - 1 and _is_in_loop_header(step)  # the next window has the test
            stops.append(running[depth] != line and not is_cut_off)
        running[depth] = None if step.kind == "start" else line
    return stops


class FunctionLines(NamedTuple):
    """The lines of a function in one file."""

    first: Place
    last: int
    with_steps: frozenset[int]


def _has_step(table: SiteTable, number: int, site: Site) -> bool:
    match site.kind:
        case "enter":
            return not site.function
        case "mark":
            return site.target is not None
        case "declare":
            return site.target is not None and table.variables[site.target].rest != "nothing"
        case "operation" if any(each.fullmatch(site.operation) for each in _FUNCTIONS_WITH_STEPS):
            return True
    return site.kind in _KINDS_WITH_STEPS or number in table.branches or site.operation == "switch"


def function_lines(table: SiteTable, places: Places) -> list[FunctionLines]:
    """Covers the kernel and the helpers that it calls."""
    found: dict[tuple[int, str], list[tuple[Place, bool]]] = {}

    def add(function: int, start: int, end: int, has_step: bool) -> None:
        place = places.at(start, end)
        found.setdefault((function, place.file), []).append((place, has_step))

    for number, site in enumerate(table.sites):
        if site.is_logged and ((has_step := _has_step(table, number, site)) or site.kind == "enter"):
            add(site.function, site.start, site.end, has_step)
        if site.kind == "call" and site.target is not None and site.type.kind == "void":
            end = table.functions[site.target].end
            add(site.target, end - len("}"), end, True)
    return [
        FunctionLines(
            min((place for place, _ in each), key=lambda place: place.line),
            max(place.line for place, _ in each),
            frozenset(place.line for place, has_step in each if has_step),
        )
        for each in found.values()
    ]
