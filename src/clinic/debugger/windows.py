"""Chooses and reads the windows of a long log that `clinic debug` shows."""

from collections.abc import Sequence

from clinic.debugger.folding import WantedRound
from clinic.debugger.session import DebugTarget
from clinic.debugger.trace import ItemTrace
from clinic.debugger.work_item import WINDOW_RECORDS
from clinic.valuelog.launching import WorkItem
from clinic.valuelog.records import first_differing_records

_MOST_WHOLE = 6  # windows of a log that is shown from start to end


def _default_windows(targets: Sequence[DebugTarget], item: WorkItem) -> set[int]:
    """Of a long log these are the first, the last, and those in which two targets part."""
    logs = [each.log(item) for each in targets]
    count = max(each.windows for each in logs)
    if count <= _MOST_WHOLE:
        return set(range(1, count + 1))
    differing = first_differing_records(logs[0].first, logs[1].first) if logs[1:] else None
    records = (differing.start, differing.stop) if differing else ()
    return {1, min(each.windows for each in logs), *(min(each // WINDOW_RECORDS + 1, count) for each in records)}


def _read(target: DebugTarget, item: WorkItem, chosen: set[int], rounds: Sequence[WantedRound]) -> list[ItemTrace]:
    """Also gives the first windows with the wanted rounds. Only reading all before them gives rounds their numbers."""
    traces, missing = [], set(rounds)
    for number in range(1, target.log(item).windows + 1):
        if not missing and number not in chosen:
            continue
        trace = target.trace(item, number)
        running = {each for step in trace.steps for each in step.rounds} if missing else ()
        found = [each for each in missing if any(map(each.matches, running))]
        missing -= {each for each in found if not any(map(each.matches, trace.steps[-1].rounds))}
        if found or number in chosen:
            traces.append(trace)
    return traces


def shown_windows(
    targets: Sequence[DebugTarget], item: WorkItem, window: int | None, rounds: Sequence[WantedRound]
) -> list[list[ItemTrace]]:
    """Returns the windows for each target. Raises `ClinicError`."""
    if window is not None:
        return [[each.trace(item, window)] for each in targets]
    chosen = _default_windows(targets, item)
    first = _read(targets[0], item, chosen, rounds)
    return [first, *(_read(each, item, chosen | {x.window for x in first}, ()) for each in targets[1:])]
