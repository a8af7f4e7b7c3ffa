"""Turns the events of a value log into steps."""

import re
from collections.abc import Iterable
from functools import cache, partial

from clinic.debugger.flow import Flow
from clinic.debugger.history import WatchedMemory
from clinic.debugger.model import Named, Step, StepKind, Value
from clinic.debugger.places import Places
from clinic.debugger.trace import Access, ItemTrace, Link, Moment, read_leaf
from clinic.debugger.undefined import UndefinedOnly
from clinic.debugger.values import NOT_KNOWN, UNSET, Values
from clinic.launch.model import LaunchSpec
from clinic.reference.conditions import Conditions
from clinic.valuelog.builtins import ASYNC_COPY, ATOMIC, BARRIER, IMAGE_WRITE
from clinic.valuelog.events import Event, Lane, Pointer, Source
from clinic.valuelog.reading import LogReader
from clinic.valuelog.records import RawLog, Record
from clinic.valuelog.sites import Site

_TOKEN = re.compile(r"<<=|>>=|[<>=!]=|[-+*/%&|^]?=|[][()]")


@cache
def _target_of(assignment: str) -> str:
    """Returns the left side of an assignment, or the operand of `++` or `--`."""
    depth = 0
    for token in _TOKEN.finditer(assignment):
        depth += (token[0] in "([") - (token[0] in ")]")
        if not depth and token[0] not in ("<=", ">=", "==", "!=", ")", "]"):
            return assignment[: token.start()].strip()
    return assignment.strip("+- ")


def _pointer(event: Event) -> Pointer | None:
    return event.address.value if event.address and isinstance(event.address.value, Pointer) else None


class Stepper:
    """Reads the windows of one work-item's log, in rising order."""

    def __init__(self, raw: RawLog, spec: LaunchSpec, conditions: Conditions, places: Places, values: Values) -> None:
        self._table = raw.table
        self._places = places
        self._values = values
        self._reader = LogReader(raw, spec, UndefinedOnly(raw.table, spec, conditions))
        self._reader.state.memory = self.memory = WatchedMemory(raw.table, spec)
        self._flow = Flow(raw.table, places)
        self._serial = 0
        self._loads: dict[str, Value] = {}  # of shared memory, since the last step
        self._remarks: dict[str, None] = {}  # since the last step
        self._declarations: dict[int, list[Event]] = {}  # by variable: its `declare`, and its initialiser's stores
        self._condition: tuple[int, ...] = ()  # the event that lets a loop go on
        self._second_results: list[tuple[int, Event]] = []  # steps whose values only a later load shows
        self._before = (0, 0)
        self._trace: ItemTrace

    def read(self, records: Iterable[Record], trace: ItemTrace) -> None:
        """Fills a window's trace."""
        self._trace = trace
        if trace.is_after_gap:
            self._reader.skip()
            self._flow.skip()
            self._loads, self._remarks, self._condition = {}, {}, ()
        for record in records:
            site = self._table.sites[record.site]
            if site.kind != "enter":
                self._finish_declarations(site)
            elif site.function and record.bits[0] < len(self._table.sites):
                self._finish_declarations(self._table.sites[record.bits[0]])
            self._before = len(trace.history.changes), len(trace.accesses)
            self._reader.add(record)
            self._see(self._reader.events[-1], record)
        for index, event in self._second_results:
            value = self._values.of_lanes([Lane(each) for each in event.stored], event.site.accessed)
            trace.steps[index] = trace.steps[index]._replace(value=value)
        trace.events, self._second_results = self._reader.events, []
        self._reader.drop_events()

    def _add(
        self,
        kind: StepKind,
        site: Site,
        events: tuple[int, ...],
        name: str = "",
        value: Value | None = None,
        *,
        written: str = "",
        inputs: tuple[Named, ...] | None = None,
    ) -> int:
        """Adds a step, and returns its serial."""
        trace, flow = self._trace, self._flow
        if inputs is None:
            inputs = tuple(map(Named._make, self._loads.items()))
        place, function = self._places.at(site.start, site.end), self._table.functions[site.function].name
        remarks, callers = tuple(self._remarks), flow.top.callers
        trace.steps.append(Step(kind, place, function, name, written, value, inputs, remarks, callers, flow.rounds))
        after = Moment(len(trace.history.changes), len(trace.accesses), site.end)
        self._serial += 1
        trace.links.append(Link(self._serial, Moment(*self._before, site.start), after, events, flow.guard))
        self._loads, self._remarks = {}, {}
        return self._serial

    def _text(self, site: Site) -> str:
        return self._places.text(site.start, site.end)

    def _see(self, event: Event, record: Record) -> None:
        site, flow = event.site, self._flow
        if site.kind == "enter":
            self._enter(event, record.bits[0])
            return
        if site.kind == "call" and flow.top.function == site.target and not flow.top.has_returned:
            end = self._table.functions[flow.top.function].end
            closing = Site("return", end - len("}"), end, flow.top.function)
            self._finish_declarations(closing)
            flow.move_to(closing)
            self._add("return", closing, ())
        flow.move_to(site)
        match site.kind:
            case "load":
                self._load(event)
            case "store":
                self._store(event)
            case "declare" if site.target is not None:
                self._declarations[site.target] = [event]
                variable = self._table.variables[site.target]
                if variable.rest != "nothing":
                    flow.top.declared.append(site.target)
            case "operation":
                self._operation(event)
            case "mark" if site.target is not None:
                self._round(site, site.target)
            case "jump":
                self._add("jump", site, (event.index,), self._text(site).rstrip("; "))
            case "return":
                self._return(event)
        if event.site_number in self._table.branches or site.operation == "switch":
            self._branch(event)

    def _enter(self, event: Event, caller: int) -> None:
        site, sites = event.site, self._table.sites
        function = self._table.functions[site.function]
        starts = ((Pointer(self.memory.variables[number], 0), type_) for number, type_ in function.parameters)
        arguments = tuple(
            Named(at.region.name, self._values.of_lanes(self.memory.read(at, type_), type_, at)) for at, type_ in starts
        )
        if not site.function:
            self._add("start", site, (event.index,), function.name, inputs=arguments)
        elif caller < len(sites) and sites[caller].kind == "call":
            self._flow.move_to(sites[caller])
            step = self._add("call", sites[caller], (event.index,), function.name, inputs=arguments)
            self._flow.call(site.function, sites[caller], step)

    def _return(self, event: Event) -> None:
        site, value = event.site, None
        if site.operands:
            lanes, type_ = self._reader.state.value(site.operands[0]), self._table.sites[site.operands[0]].type
            value = self._values.of_lanes(lanes, type_) if type_.kind != "void" else None
        self._add("return", site, (event.index,), value=value)
        self._flow.top.has_returned = True

    def _finish_declarations(self, following: Site) -> None:
        """Adds the steps of constant initialisers and of lists. The log has them before their whole statement."""
        top = self._flow.top
        while top.declared and following.function == top.function:
            variable, (declare, *stores) = self._table.variables[top.declared[0]], self._declarations[top.declared[0]]
            is_within = variable.scope.statement <= following.start < variable.scope.start
            if following.kind == "declare" and following.target is not None:
                is_within = self._table.variables[following.target].scope.statement == variable.scope.statement
            if is_within:
                return
            start = Pointer(self.memory.variables[top.declared.pop(0)], 0)
            value = self._values.of_layout(variable.layout, partial(read_leaf, self.memory, start))
            self._before = len(self._trace.history.changes), len(self._trace.accesses)
            site, events = declare.site._replace(end=variable.scope.start), (declare, *stores)
            indices = tuple(each.index for each in events)
            self._add("assignment", site, indices, variable.name, value, written=variable.name)

    def _accessed(self, event: Event, written: str) -> Named:
        """Describes a load or a store, and notes it if it is of shared memory or outside its array."""
        pointer, site = _pointer(event), event.site
        name = (pointer and self._values.name(pointer, site.accessed)) or written
        element = Named(name, self._values.of_lanes(event.result, event.type, pointer))
        if pointer and pointer.region.space != "private":
            self._trace.accesses.append(Access(pointer.region.space == "local", element))
        if pointer and self.memory.is_outside(pointer, site.accessed):
            self._remarks[f"`{name}` is outside `{pointer.region.name}`"] = None
        return element

    def _load(self, event: Event) -> None:
        pointer, site = _pointer(event), event.site
        is_private = pointer is not None and pointer.region.space == "private"
        if not pointer or not is_private or not event.operands:
            name, value = self._accessed(event, self._text(site))
            self._loads[name] = value
            if event.doubt and event.operands and not site.operation:
                self._check_stale(event, Named(name, value))
            return
        held = event.operands[0]
        if declaration := self._declarations.get(-1 if pointer.region.variable is None else pointer.region.variable):
            initial = (Source(event.index, lane) for lane, each in enumerate(held) if not each.sources)
            self._trace.declarations.update(dict.fromkeys(initial, declaration[0].index))
        if all(each.value is not None for each in held):
            return
        if any(each.value is None and each.is_tainted for each in held):
            is_whole = all(each.value is None for each in held)
            name = self._values.name(pointer, site.accessed) or self._text(site)
            self._remarks[f"{'' if is_whole else 'a part of '}`{name}` is {UNSET}"] = None
        elif pointer.offset is not None and not site.operation:  # the load shows what the variable holds
            shown = tuple(old._replace(value=new.value) for old, new in zip(held, event.result, strict=True))
            self.memory.write(pointer, site.accessed._replace(size=0), shown)

    def _check_stale(self, load: Event, found: Named) -> None:
        """Notes a load that misses the work-item's own store, where the kernel breaks a rule on aliasing."""
        held = load.operands[0]
        if all(each.sources and each.value is not None for each in held):
            stored = self._values.of_lanes(held, load.type).text
            if stored != found.value.text:
                self._remarks[f"`{found.name}` should hold {stored} by now, but {load.doubt}"] = None

    def _store(self, event: Event) -> None:
        site, pointer = event.site, _pointer(event)
        number = pointer.region.variable if pointer else None
        if number is not None and number in self._flow.top.declared:
            self._declarations[number].append(event)
            return
        written = self._text(site) if site.operation else _target_of(self._text(site))
        variable = None if number is None else self._table.variables[number]
        if variable and variable.scope.statement <= site.start < variable.scope.start:
            written = variable.name
        name, value = self._accessed(event, written)
        if "_half" in site.operation:  # the log has the value before it is rounded
            value = self._operand(event, 0, site.operands[1])
        self._add("assignment", site, (event.index,), name, value, written=written)

    def _operand(self, event: Event, index: int, site: int | None = None) -> Value:
        type_ = self._table.sites[event.site.operands[index] if site is None else site].type
        return self._values.of_lanes(event.operands[index], type_)

    def _operation(self, event: Event) -> None:
        site, name, pointer, events = event.site, event.site.operation, _pointer(event), (event.index,)
        if event.judgement.verdict == "undefined":
            self._remarks[f"`{self._with_operands(event)}` is undefined: {event.judgement.requirement}"] = None
        if not name.isidentifier() or name == "cast":
            return
        if BARRIER.fullmatch(name):
            self._add("barrier", site, events, name)
        elif ASYNC_COPY.fullmatch(name):
            self._add("copy", site, events, self._with_operands(event))
        elif IMAGE_WRITE.fullmatch(name):
            pixel = f"{self._operand(event, 0).text}({self._operand(event, 1).text.strip('()')})"
            self._add("assignment", site, events, pixel, self._operand(event, -1), written=self._text(site))
        elif ATOMIC.fullmatch(name):
            value = self._values.of_lanes(event.result, event.type) if event.result else None
            self._add("atomic", site, events, self._with_operands(event), value)
            if pointer and (element := self._values.name(pointer, event.type)) and event.result:
                changed = Named(element, Value(event.type.name, NOT_KNOWN))
                self._trace.accesses.append(Access(pointer.region.space == "local", changed))
        elif event.stored:
            written = self._text(self._table.sites[site.operands[-1]])
            self._second_results.append((len(self._trace.steps), event))
            target = (pointer and self._values.name(pointer, site.accessed)) or f"*{written}"
            self._add("assignment", site, events, target, written=written)

    def _with_operands(self, event: Event) -> str:
        """Returns an operation as C, with values for its operands."""
        name, operands = event.site.operation, [self._operand(event, at).text for at in range(len(event.operands))]
        if name == "cast":
            return f"({event.type.name}){operands[0]}"
        return (
            f" {name} ".join(operands)
            if len(operands) == 2 and not name.isidentifier()
            else f"{name}({', '.join(operands)})"
        )

    def _round(self, site: Site, loop: int) -> None:
        self._flow.start_round(loop, self._serial + 1)
        self._add("round", site, self._condition, self._text(site))
        self._trace.links[-1] = self._trace.links[-1]._replace(guard=self._flow.outer_guard)
        self._condition = ()

    def _branch(self, event: Event) -> None:
        site, branch = event.site, self._table.branches.get(event.site_number)
        is_true = bool(event.value(0))
        if branch and branch.loop is not None:
            if is_true:
                self._condition = (event.index,)
                if branch.default is None:  # the body has no mark
                    self._round(site, branch.loop)
                return
            self._flow.end_loop(branch.loop)
        value = Value("bool", "true" if is_true else "false", int(is_true))
        if site.operation == "switch":
            value = self._values.of_lanes(event.result, event.type)
        step = self._add("branch", site, (event.index,), self._text(site), value)
        if branch and branch.loop is None:
            self._flow.enter_arm(branch.extent, step)
