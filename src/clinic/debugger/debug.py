"""The function behind `clinic debug`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from clinic import catalogue
from clinic.debugger.annotating import annotated
from clinic.debugger.choosing import checked_item, first_item, item_text, parsed_item
from clinic.debugger.elements import Element, last_stores, named_element, writer_of
from clinic.debugger.folding import Fold, Folder, WantedRound
from clinic.debugger.model import Step
from clinic.debugger.session import DebugSession, DebugTarget
from clinic.debugger.side_by_side import Pair, paired
from clinic.debugger.slicing import leading_to
from clinic.debugger.trace import ItemTrace
from clinic.debugger.windows import shown_windows
from clinic.errors import ClinicError
from clinic.findings.model import Assignment, Debugged, FailOn, Location, Report
from clinic.findings.outputs import PathLike
from clinic.findings.rules import RuleSelection, check_rule_names
from clinic.findings.verdict import checked_fail_on
from clinic.findings.words import counted, listed
from clinic.targets.model import MEMORY
from clinic.valuelog.launching import WorkItem

_MOST_TARGETS = 2


class _Side(NamedTuple):
    """The steps on one target, in the windows that are shown."""

    steps: list[Step]
    windows: list[int]  # of each step
    relevant: set[int] | None  # the indices of those that lead to the element; None if all count

    @classmethod
    def of(cls, target: DebugTarget, traces: Sequence[ItemTrace], element: Element | None) -> "_Side":
        steps = [step for trace in traces for step in trace.steps]
        windows = [trace.window for trace in traces for _ in trace.steps]
        if not element or not (stores := last_stores(target.launch, element, traces)):
            return cls(steps, windows, None)
        serials, links = leading_to(traces, stores), (link for trace in traces for link in trace.links)
        relevant = {index for index, link in enumerate(links) if link.serial in serials or steps[index].kind == "start"}
        return cls(steps, windows, relevant)

    @property
    def indices(self) -> list[int]:
        return list(range(len(self.steps))) if self.relevant is None else sorted(self.relevant)

    def assignments(self) -> list[Assignment]:
        return [
            Assignment(*step.place[:2], step.function, step.name, step.value.data, step.written, list(step.remarks))
            for step in (self.steps[index] for index in self.indices)
            if step.kind == "assignment" and step.value
        ]


def _gap_text(first: int, last: int, count: int) -> str:
    which = f"window {first}" if first == last else f"windows {first} to {last}"
    return f"{which} of {count}; `--window {first}` shows {'it' if first == last else 'one'}"


def _rows(
    sides: Sequence[_Side], indices: Sequence[int], traces: Sequence[ItemTrace], rounds: Sequence[WantedRound] | None
) -> Iterator[Sequence[Step] | Fold | str]:
    """Yields the steps to show, with the loops folded unless `rounds` is None."""
    side, numbers = sides[0], [each.window for each in traces]
    # The windows without a gap between them have the same difference between their numbers and their positions.
    stretch_of = {number: number - position for position, number in enumerate(numbers)}
    done = 0
    for stretch, group in groupby(indices, lambda index: stretch_of[side.windows[index]]):
        within, chosen = [each for each in numbers if stretch_of[each] == stretch], list(group)
        if within[0] > done + 1:
            yield _gap_text(done + 1, within[0] - 1, traces[0].windows)
        done, positions = within[-1], range(len(chosen))
        shown = positions if rounds is None else Folder([side.steps[x] for x in chosen], rounds).shown(positions)
        yield from (row if isinstance(row, Fold) else [each.steps[chosen[row]] for each in sides] for row in shown)


def _remarks_on_log(target: DebugTarget, item: WorkItem, traces: Sequence[ItemTrace]) -> Iterator[str]:
    if not target.log(item).is_repeatable:
        yield f"the work-item does not do the same in each launch on {target.name}, so its windows do not fit together"
    if any(each.is_after_gap for each in traces):
        yield "after windows that were left out, rounds have no numbers, and `?` is a value that the log does not show"


def _debugged(
    session: DebugSession,
    item: WorkItem,
    element: Element | None,
    window: int | None,
    rounds: Sequence[WantedRound],
    *,
    is_folded: bool,
) -> tuple[Debugged, list[Assignment]]:
    targets, launch = session.targets, session.launch
    traces = shown_windows(targets, item, window, rounds)
    sides = [_Side.of(target, each, element) for target, each in zip(targets, traces, strict=True)]
    indices, parting = sides[0].indices, list[Pair]()
    if sides[1:]:
        slices = [each.relevant for each in sides if each.relevant is not None]
        indices, parting = paired(sides[0].steps, sides[1].steps, set[int]().union(*slices) if slices else None)
    rows: list[Sequence[Step | None] | Fold | str] = [*_rows(sides, indices, traces[0], rounds if is_folded else None)]
    last, count = traces[0][-1].window, traces[0][0].windows
    rows += parting or ([_gap_text(last + 1, count, count)] if last < count else [])
    remarks = [x for target, each in zip(targets, traces, strict=True) for x in _remarks_on_log(target, item, each)]
    if element and all(each.relevant is None for each in sides):
        remarks.append(f"no step that is shown stores `{element.name}`, so all are shown")
    running = {each for index in indices for each in sides[0].steps[index].rounds} if rounds else ()
    for wanted in (each for each in rounds if not any(map(each.matches, running))):
        remarks.append(f"no loop{f' in line {wanted.line}' if wanted.line else ''} has a round {wanted.number} here")
    place = next((step.place for pair in parting for step in pair if step), None)
    debugged = Debugged(
        launch=launch.number,
        kernel=launch.spec.kernel,
        item=item,
        element=element.name if element else None,
        targets=[each.name for each in targets],
        windows=count,
        shown_windows=[each.window for each in traces[0]],
        lines=list(annotated(rows)),
        parting=Location(place.file, place.line) if place else None,
        second_steps=sides[1].assignments() if sides[1:] else None,
        remarks=list(dict.fromkeys(remarks)),
    )
    return debugged, sides[0].assignments()


def _summary(debugged: Debugged, steps: Sequence[Assignment], changes: Sequence[str]) -> str:
    is_whole = len(debugged.shown_windows) == debugged.windows
    scope = "" if is_whole else f" in {len(debugged.shown_windows)} of its {debugged.windows} windows"
    scope += f" on the way to `{debugged.element}`" if debugged.element else ""
    clauses = [f"work-item {item_text(debugged.item)} assigns {counted(len(steps), 'value')}{scope}"]
    if parting := debugged.parting:
        clauses.append(f"{listed(debugged.targets)} part at {parting.file}:{parting.line}")
    elif debugged.targets[1:]:
        clauses.append(f"they are the same on {listed(debugged.targets)}")
    if undefined := next((each for each in debugged.lines if any("\n!" in text for text in each.values)), None):
        clauses.append(f"`!` marks what is undefined, first at {undefined.file}:{undefined.line}")
    return "; ".join([*clauses, *(["with logging the launch has another result"] if changes else [])])


def debug(
    recording: PathLike,
    *,
    launch: int | None = None,
    item: int | str | Sequence[int] | None = None,
    element: str | None = None,
    targets: Iterable[str] = (),
    rounds: Iterable[int | str] = (),
    window: int | None = None,
    all: bool = False,
    trust: bool = False,
    timeout: float | None = None,
    memory: int = MEMORY,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    env: Mapping[str, str] | None = None,
    scheduler: str | None = None,
    fail_on: FailOn = "error",
) -> Report:
    """Runs a recorded launch again, and shows what one work-item does. See the report's `steps` and `debugged`.

    `launch` is needed if the recording has several. `item` is a global id, by default the first. With an `element`,
    such as `"out[37]"`, it is the work-item that writes it, and only the steps that lead to its value are given.

    It runs on the recorded driver if that is here, and else on the first that works, unless `targets` names one or
    two. Two are shown side by side, up to where they part. Loops are folded unless `all` is true; `rounds` names
    further rounds to show, as `17`, or as `"12:17"` for the loop in line 12. `window` chooses a part of a long log.
    The other options are those of `replay`.

    Raises `ClinicError` if the recording is damaged or not trusted, it lacks the launch, the work-item or the element,
    no work-item writes the element, or the launch cannot be logged on a target.
    """
    level, wanted = checked_fail_on(fail_on), [WantedRound.of(each) for each in rounds]
    named = None if item is None else parsed_item(item)
    if len(names := [targets] if isinstance(targets, str) else list(targets)) > _MOST_TARGETS:
        raise ClinicError(f"`debug` shows one target, or two side by side, and {len(names)} are named")
    catalogue.load(catalogue.COMPARISON)
    check_rule_names((*select, *ignore))
    with DebugSession(
        recording, launch, targets=names, trust=trust, timeout=timeout, memory=memory, env=env, scheduler=scheduler
    ) as session:
        if len(session.targets) > _MOST_TARGETS:
            raise ClinicError(f"`debug` shows at most two targets, and these are {len(session.targets)}")
        found = None if element is None else named_element(session.targets[0].launch, element)
        chosen, on_writers = checked_item(session.launch, named or first_item(session.launch)), ""
        if found and not named:
            chosen, on_writers = writer_of(session.targets, found)
        debugged, steps = _debugged(session, chosen, found, window, wanted, is_folded=not all)
        changes = [change for each in session.targets if (change := each.change_by_logging(chosen))]
    debugged.remarks = [*filter(None, [on_writers]), *debugged.remarks, *changes]
    debugged.is_changed_by_logging = bool(changes)
    rules_on = RuleSelection(frozenset(select), frozenset(ignore))
    report = Report("unknown", _summary(debugged, steps, changes), [x for x in session.notes if x.rule in rules_on])
    report.steps, report.debugged, report.unchecked, report.fail_on = steps, debugged, changes, level
    return report
