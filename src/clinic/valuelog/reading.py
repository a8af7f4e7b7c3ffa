"""Reads a work-item's records into events, and judges each by what the same log says of its operands."""

from collections import Counter
from typing import NamedTuple

from clinic.launch.model import LaunchSpec
from clinic.reference.model import Judgement
from clinic.valuelog.builtins import ASYNC_COPY, ATOMIC, BARRIER, WITH_SECOND_RESULT
from clinic.valuelog.control import ControlCheck
from clinic.valuelog.deriving import State, factors_of
from clinic.valuelog.events import CONFORMS, UNKNOWN, Event, Lane, Pointer, Source, Value, are_equal
from clinic.valuelog.judging import Judge, exactly
from clinic.valuelog.memory import Memory
from clinic.valuelog.records import RawLog, Record

FROM_ELSEWHERE = Judgement("unknown", "it reads what another work-item may have written")
_NOT_SHOWN = Judgement("unknown", "the log does not show where its value comes from")
_TAINTED = Judgement("unknown", "it follows something that is undefined")
_LOCAL_FENCE, _GLOBAL_FENCE = 1, 2  # `CLK_LOCAL_MEM_FENCE` and `CLK_GLOBAL_MEM_FENCE`, as the front end has them
_ROUNDED = ("+", "-", "fma")  # no compiler fuses their result with a later addition
_ONLY_READING = ("prefetch", "get_fence", "wait_group_events")


class Trace(NamedTuple):
    """One work-item's log on one target."""

    raw: RawLog
    events: list[Event]
    memory: Memory  # as the work-item left it
    has_lost_stores: bool  # it may have stored to an address that the log does not show
    undefined_from: int | None  # the event after which its behaviour is undefined

    def is_defined_at(self, index: int) -> bool:
        return self.undefined_from is None or index < self.undefined_from


def read_log(raw: RawLog, spec: LaunchSpec, judge: Judge) -> Trace:
    reader = LogReader(raw, spec, judge)
    for index, stretch in enumerate(raw.stretches()):
        if index:
            reader.skip()
        for record in stretch:
            reader.add(record)
    reader.finish()
    return Trace(raw, reader.events, reader.state.memory, reader.state.has_lost_stores, reader.undefined_from)


class LogReader:
    """Takes a log's records one by one."""

    def __init__(self, raw: RawLog, spec: LaunchSpec, judge: Judge) -> None:
        self.events: list[Event] = []
        self.state = State(raw.table, spec)
        self._dropped = 0  # events before those in `events`
        self._raw = raw
        self._table = raw.table
        self._judge = judge
        self._control = ControlCheck(raw.table)
        self._occurrences: Counter[int] | None = Counter()
        self._returned: dict[int, Value] = {}  # by function
        self.undefined_from: int | None = None  # the event after which the work-item may do anything

    def skip(self) -> None:
        """Passes over the part of a long log that was not kept."""
        self.state.skip(set(self.state.latest))
        self._control.forget()
        self._returned.clear()
        self._occurrences = None

    def drop_events(self) -> None:
        """Bounds the memory that reading a long log takes. Later events keep their indices, but cannot be finished."""
        self._dropped += len(self.events)
        self.events = []

    def add(self, record: Record) -> None:
        site, state, occurrence = self._table.sites[record.site], self.state, None
        if self._occurrences is not None:
            self._occurrences[record.site] = occurrence = self._occurrences[record.site] + 1
        state.position = self._dropped + len(self.events)
        event = Event(state.position, record.number, record.site, site, site.type, state.epochs, occurrence)
        self.events.append(event)
        self._control.see(event)
        match site.kind:
            case "load":
                self._load(event, record.bits)
            case "store":
                self._store(event, record.bits)
            case "copy":
                self._copied(event, record.bits, state.value(site.operands[0]))
            case "call":
                self._copied(event, record.bits, self._returned.pop(site.target or 0, ()))
            case "choice":
                condition, chosen = state.choice(site)
                self._copied(event, record.bits, chosen, condition)
            case "operation" | "truth" | "logical" | "opaque":
                self._operation(event, record.bits)
            case "enter":
                state.enter(site.function, record.bits[0])
            case "declare" if site.target is not None:
                state.memory.declare(site.target)
            case "return" if site.operands:
                self._returned[site.function] = state.value(site.operands[0])
        state.latest[record.site] = event.result
        if record.site in self._table.branches and event.result[0].is_tainted:
            self._give_up(event)

    def finish(self) -> None:
        """Withdraws each charge that follows undefined behaviour, since the compiler may assume that there is none."""
        for event in self.events[self.undefined_from :] if self.undefined_from is not None else ():
            if event.judgement.verdict == "violates":
                event.judgement = _TAINTED

    def _give_up(self, event: Event) -> None:
        if self.undefined_from is None:
            self.undefined_from = event.index

    def _set_result(self, event: Event, bits: tuple[int, ...], like: Value = (), *, is_undefined: bool = False) -> None:
        """Takes an event that has been judged. `like` says how each lane was rounded."""
        event.result = like if len(like) == len(bits) else (UNKNOWN,) * len(bits)
        lanes = []
        for index, (value, old) in enumerate(zip(bits, event.result, strict=True)):
            is_tainted = is_undefined or any(each.is_tainted for each in event.inputs(index))
            lanes.append(Lane(value, (Source(event.index, index),), is_tainted, old.is_rounded, old.factors))
        event.result = tuple(lanes)
        if event.judgement.verdict == "violates" and lanes and lanes[event.judgement.lane or 0].is_tainted:
            event.judgement = _TAINTED

    def _copied(self, event: Event, bits: tuple[int, ...], due: Value, *others: Value) -> None:
        """For an event whose result must equal an earlier value."""
        leaves = event.type.leaves
        due = due if len(due) == len(leaves) else (UNKNOWN,) * len(leaves)
        event.operands, event.rule = (due, *others), "variable"
        if event.type.kind != "number":  # nothing was logged
            event.result = tuple(lane._replace(sources=(Source(event.index, index),)) for index, lane in enumerate(due))
            return
        for index, (lane, found) in enumerate(zip(due, bits, strict=True)):
            if are_equal(lane.value, found, leaves[index].scalar) or self._is_second_result(lane, found):
                continue
            # A violation counts first, and a lane that was never set last.
            if event.judgement is CONFORMS or (event.judgement.verdict != "violates" and not lane.is_tainted):
                event.judgement = self._mismatch(event, lane)._replace(lane=index if len(bits) > 1 else None)
        self._set_result(event, bits, due)

    def _mismatch(self, event: Event, due: Lane) -> Judgement:
        if due.is_tainted:
            return Judgement("undefined", "nothing has been stored there") if due.value is None else _TAINTED
        if due.shared:
            return FROM_ELSEWHERE
        if due.value is None or self._table.has_assembly:
            return _NOT_SHOWN
        if event.doubt:
            return Judgement("unknown", event.doubt)
        if self._judge.may_change(event.type.scalar):
            return Judgement("unknown", "the build options let the compiler compute the number again in another way")
        return Judgement("violates")

    def _is_second_result(self, due: Lane, found: int) -> bool:
        """If a load shows what `sincos` or the like has stored, judges that call again with it."""
        if due.value is not None or len(due.sources) != 1 or due.sources[0].event < self._dropped:
            return False
        call, lane = self.events[due.sources[0].event - self._dropped], due.sources[0].lane
        if not call.stored or lane < len(call.result):
            return False
        if call.value(lane) is not None:
            return call.value(lane) == found
        call.stored[lane - len(call.result)] = found
        if None not in call.stored and call.judgement.verdict == "conforms" and not due.is_tainted:
            call.judgement = self._judge.judgement(call, self._raw.item, self._raw.result)
        return True

    def _is_outside(self, event: Event) -> bool:
        pointer = event.address.value if event.address else None
        if not isinstance(pointer, Pointer) or not self.state.memory.is_outside(pointer, event.site.accessed):
            return False
        event.judgement = Judgement("undefined", f"it is outside `{pointer.region.name}`")
        self._give_up(event)
        return True

    def _load(self, event: Event, bits: tuple[int, ...]) -> None:
        site = event.site
        (event.address,) = self.state.value(site.operands[0])
        due = self.state.read(event.address, site.accessed)
        if isinstance(event.address.value, Pointer):
            event.doubt = self.state.memory.doubt(event.address.value)
        if self._is_outside(event):
            self._set_result(event, bits, is_undefined=True)
        elif "_half" in site.operation:
            event.operands, event.result = (due,), tuple(map(Lane, bits))
            judgement = self._judge.judgement(event, self._raw.item, self._raw.result)
            event.judgement = FROM_ELSEWHERE if judgement.verdict != "conforms" and due[0].shared else judgement
            self._set_result(event, bits)
        else:
            self._copied(event, bits, due)

    def _store(self, event: Event, bits: tuple[int, ...]) -> None:
        site, state = event.site, self.state
        (event.address,), value = state.value(site.operands[0]), state.value(site.operands[1])
        if site.operation:  # `vstore…` has no result to log
            event.type, event.operands = site.accessed, (value,)
            is_converted = "_half" in site.operation
            event.result = tuple(
                lane._replace(value=None if is_converted else lane.value, sources=(Source(event.index, index),))
                for index, lane in enumerate(value)
            )
        else:
            self._copied(event, bits, value)
        if event.address.is_tainted:
            self._give_up(event)
        if not self._is_outside(event):
            state.write(event.address, site.accessed, event.result)

    def _operation(self, event: Event, bits: tuple[int, ...]) -> None:
        site, state = event.site, self.state
        event.result = tuple(map(Lane, bits))
        if site.kind == "logical":
            event.operands, due = state.logical(site)
            event.judgement = _NOT_SHOWN if due is None else exactly(due, bits[0])
        else:
            event.operands = tuple(map(state.value, site.operands))
            if site.kind == "opaque":
                event.judgement = Judgement("unknown", "Clinic has no rule for this kind of expression")
            elif site.kind == "truth":
                event.judgement = self._judge.truth(event)
            else:
                event.judgement = self._judge.judgement(event, self._raw.item, self._raw.result)
        self._set_result(event, bits, self._rounding(event), is_undefined=event.judgement.verdict == "undefined")
        if site.kind == "operation" and site.operation.isidentifier():
            self._effects(event)

    def _rounding(self, event: Event) -> Value:
        """Returns lanes that say whether a later addition may use the result unrounded."""
        name, operands, lanes = event.site.operation, event.operands, len(event.result)
        if not lanes or not event.type.scalar.is_float:
            return event.result
        if name in ("+", "-") and len(operands) == 1:
            return operands[0]
        scalar = event.type.scalar
        if name == "*" and all(len(each) == lanes for each in operands):
            pairs = zip(*operands, strict=True)
            return tuple(UNKNOWN._replace(factors=factors_of(first, second, scalar)) for first, second in pairs)
        if name in _ROUNDED:  # unless a term is 0, for which the compiler may drop the addition
            has_zero = any(lane.value in (0, 1 << 8 * scalar.size - 1) for each in operands for lane in each)
            return () if has_zero and not all(lane.is_rounded for each in operands for lane in each) else event.result
        is_from_integer = name == "cast" and not self._table.sites[event.site.operands[0]].type.scalar.is_float
        return event.result if is_from_integer else ()

    def _effects(self, event: Event) -> None:
        """Notes what a built-in function does to memory."""
        site, state, name = event.site, self.state, event.site.operation
        if BARRIER.fullmatch(name):
            flags = site.constant or 0
            if flags & _LOCAL_FENCE:
                state.epochs = state.epochs._replace(local=state.epochs.local + 1)
            if flags & _GLOBAL_FENCE:
                state.epochs = state.epochs._replace(global_=state.epochs.global_ + 1)
        types = (self._table.sites[each].type for each in site.operands)
        pointers = [value[0] for type_, value in zip(types, event.operands, strict=True) if type_.kind == "pointer"]
        if not pointers or name in _ONLY_READING:
            return
        event.address = pointers[0]
        if name in WITH_SECOND_RESULT:
            event.stored = [None] * len(site.accessed.leaves)
            sources = (Source(event.index, len(event.result) + lane) for lane in range(len(event.stored)))
            is_tainted = any(each.is_tainted for each in event.result)
            state.write(event.address, site.accessed, tuple(Lane(None, (each,), is_tainted, False) for each in sources))
            return
        for pointer in pointers[:1] if ASYNC_COPY.fullmatch(name) else pointers:
            is_lost = not ATOMIC.fullmatch(name) or pointer is not pointers[0]
            state.forget(pointer, is_lost=is_lost)
