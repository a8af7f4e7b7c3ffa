"""Answers the protocol's requests."""

import itertools
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from clinic.dap import arguments
from clinic.dap.breakpoints import Breakpoint, new_breakpoint
from clinic.dap.connection import Connection, Json, Request
from clinic.dap.debuggee import Debuggee
from clinic.dap.evaluation import Evaluator
from clinic.dap.sources import SourceKey, Sources
from clinic.dap.state import FrameState
from clinic.dap.syntax import parse
from clinic.dap.timeline import Motion, Paused, Stop
from clinic.dap.variables import Variables
from clinic.debugger.choosing import item_text, parsed_item
from clinic.errors import ClinicError
from clinic.findings.files import reason

_CAPABILITIES = (
    "ConfigurationDoneRequest",
    "ConditionalBreakpoints",
    "HitConditionalBreakpoints",
    "LogPoints",
    "EvaluateForHovers",
    "StepBack",
    "RestartRequest",
)
_FRAMES = 1000  # a frame's id is its thread's id times this, plus its level
_SWITCH = re.compile(r"\s*(?:item\s+(?P<item>\(?\d[^<>=!&|*/%+]*)|element\s+(?P<element>[A-Za-z_].*))")
_SHOWN_FAILURES = ("launch", "restart", "attach")


def _message(error: Exception) -> str:
    """Says what went wrong, and names the members of `launch` in place of command-line options."""
    if isinstance(error, OSError):
        return f"cannot use `{error.filename}`: {reason(error)}" if error.filename else reason(error)
    if isinstance(error, ClinicError):
        text = re.sub(r"`--(launch|item|element|target|timeout)`", r"`\1`", str(error))
        return re.sub(r"`--target (\S+)`", r'`"target": "\1"`', text).replace("`--trust`", '`"trust": true`')
    return "it was paused" if isinstance(error, Paused) else f"internal error in Clinic: {error!r}"


class Adapter:
    def __init__(self, connection: Connection, is_paused: Callable[[], bool]) -> None:
        """`is_paused` says whether a `pause` request is waiting behind the current one."""
        self._connection, self._is_paused = connection, is_paused
        self._sources = Sources(arguments.Initialize())
        self._variables = Variables()
        self._launched: Debuggee | None = None
        self._is_configured = False
        self._shown_thread = 1  # that of the last `stopped` event
        self._breakpoints: dict[SourceKey, list[Breakpoint]] = {}
        self._ids = itertools.count(1)
        self._afterwards: list[Callable[[], None]] = []  # what must follow the current request's response
        self._handlers: dict[str, tuple[type, Callable[[Any], Json | None]]] = {
            "initialize": (arguments.Initialize, self._initialize),
            "launch": (arguments.Launch, self._launch),
            "restart": (arguments.Restart, lambda asked: self._launch(asked.arguments or self._debuggee.asked)),
            "configurationDone": (arguments.Nothing, self._configuration_done),
            "setBreakpoints": (arguments.SetBreakpoints, self._set_breakpoints),
            "setExceptionBreakpoints": (arguments.Nothing, lambda _: None),  # which some clients always send
            "pause": (arguments.Nothing, lambda _: None),  # the move before it has stopped by now
            "threads": (arguments.Nothing, self._threads),
            "stackTrace": (arguments.StackTrace, self._stack_trace),
            "scopes": (arguments.Scopes, lambda asked: {"scopes": self._variables.scopes(self._frame(asked.frame_id))}),
            "variables": (arguments.Variables, lambda asked: {"variables": self._variables.listed(asked)}),
            "evaluate": (arguments.Evaluate, self._evaluate),
            "source": (arguments.GetSource, self._source),
            **{motion: (arguments.OfThread, partial(self._resume, motion)) for motion in get_args(Motion)},
        }

    def answer(self, request: Request) -> None:
        self._afterwards = []
        try:
            if request.fault or request.command not in self._handlers:
                raise ClinicError(request.fault or f"Clinic does not support the request `{request.command}`")
            kind, handler = self._handlers[request.command]
            body = handler(arguments.checked(request.arguments, kind))
        except Exception as error:  # even after a bug, the editor must get its response
            self._connection.refuse(request, _message(error), show=request.command in _SHOWN_FAILURES)
            return
        self._connection.respond(request, body)
        for action in self._afterwards:
            action()

    def close(self) -> None:
        if self._launched:
            self._launched.close()
        self._launched = None

    @property
    def _debuggee(self) -> Debuggee:
        if not self._launched:
            raise ClinicError("no recording is open; send `launch` first")
        return self._launched

    def _say(self, line: str) -> None:
        category = "important" if line.startswith("warning:") else "console"
        self._connection.event("output", category=category, output=f"{line}\n")

    def _initialize(self, asked: arguments.Initialize) -> Json:
        self._sources = Sources(asked)
        self._afterwards.append(lambda: self._connection.event("initialized"))
        return {f"supports{each}": True for each in _CAPABILITIES}

    def _launch(self, asked: arguments.Launch) -> None:
        debuggee = Debuggee(asked, self._say, self._is_paused)
        for thread in self._launched.threads.keys() - debuggee.threads if self._launched else ():
            self._connection.event("thread", reason="exited", threadId=thread)
        is_restart = self._launched is not None
        self.close()
        self._launched = debuggee
        for key, breakpoints in self._breakpoints.items():
            for each in breakpoints:
                placed = self._placed(key, each)
                self._afterwards.append(
                    partial(self._connection.event, "breakpoint", reason="changed", breakpoint=placed)
                )
        if self._is_configured:
            self._afterwards += [self._continued] * is_restart + [self._start]

    def _configuration_done(self, _: arguments.Nothing) -> None:
        if self._launched and not self._is_configured:
            self._afterwards.append(self._start)
        self._is_configured = True

    def _placed(self, key: SourceKey, breakpoint: Breakpoint) -> Json:
        """Finds the line on which a breakpoint stops, and describes it."""
        breakpoint.line, kind = None, "failed"
        if breakpoint.fault:
            why = breakpoint.fault
        elif not self._launched:
            why, kind = "the recording is not open yet", "pending"
        else:
            breakpoint.line = self._sources.line_with_step(key, breakpoint.requested, self._launched.functions)
            why = f"this line is not in `{self._launched.launch.spec.kernel}` or a function that it calls, as recorded"
        line = (breakpoint.line[1] if breakpoint.line else breakpoint.requested) - self._sources.line_shift
        described = {"id": breakpoint.id, "verified": bool(breakpoint.line), "line": line}
        return described if breakpoint.line else described | {"message": why, "reason": kind}

    def _set_breakpoints(self, asked: arguments.SetBreakpoints) -> Json:
        key, shift = self._sources.key_of(asked.source), self._sources.line_shift
        wanted = asked.breakpoints or map(arguments.SourceBreakpoint, asked.lines or ())
        self._breakpoints[key] = [new_breakpoint(next(self._ids), each.line + shift, each) for each in wanted]
        return {"breakpoints": [self._placed(key, each) for each in self._breakpoints[key]]}

    @property
    def _verified(self) -> list[Breakpoint]:
        return [each for breakpoints in self._breakpoints.values() for each in breakpoints if each.line]

    def _start(self) -> None:
        debuggee, on_entry = self._debuggee, self._debuggee.asked.stop_on_entry
        if on_entry or (on_entry is None and not self._verified and not debuggee.asked.element):
            self._stopped(Stop("entry"))
        elif debuggee.asked.element and not self._verified:
            self._run(debuggee.go_to_store)
        else:
            self._run(lambda: debuggee.current.move("continue", self._verified, from_here=True))

    def _resume(self, motion: Motion, asked: arguments.OfThread) -> Json | None:
        timeline = self._debuggee.timeline(asked.thread_id)
        self._debuggee.choose(timeline.item)
        self._afterwards.append(lambda: self._run(lambda: timeline.move(motion, self._verified)))
        return {"allThreadsContinued": True} if motion == "continue" else None

    def _run(self, move: Callable[[], Stop]) -> None:
        try:
            stop = move()
        except Exception as error:  # a later window needs a launch, which may fail
            self._say(f"warning: stopped early: {_message(error)}")
            stop = Stop("pause")
        self._stopped(stop)

    def _continued(self) -> None:
        """Tells the editor to forget where it has stopped, before a stop that it has not asked for."""
        self._connection.event("continued", threadId=self._shown_thread, allThreadsContinued=True)

    def _stopped(self, stop: Stop) -> None:
        timeline = self._debuggee.current
        self._variables.clear()
        if stop.reason == "end":
            self._say(f"Work-item {item_text(timeline.item)} has ended.")
            self._connection.event("exited", exitCode=0)
            self._connection.event("terminated")
            return
        self._shown_thread = self._debuggee.thread
        place, details = timeline.step.place, dict[str, Any]()
        for hit in stop.hits:
            if hit.fault:
                self._say(f"{place.file}:{place.line}: stopped, since the condition has no value: {hit.fault}")
        for remark in timeline.remarks():
            self._say(f"{place.file}:{place.line}: {remark}")
        if stop.hits:
            details["hitBreakpointIds"] = [each.breakpoint.id for each in stop.hits]
        self._connection.event(
            "stopped", reason=stop.reason, threadId=self._shown_thread, allThreadsStopped=True, **details
        )

    def _threads(self, _: arguments.Nothing) -> Json:
        threads = self._launched.threads if self._launched else {}
        return {"threads": [{"id": id, "name": f"work-item {item_text(threads[id].item)}"} for id in sorted(threads)]}

    def _stack_trace(self, asked: arguments.StackTrace) -> Json:
        timeline = self._debuggee.timeline(asked.thread_id)
        calls = [timeline.frame(level).call for level in range(len(timeline.step.callers) + 1)]
        frames = [
            {"id": asked.thread_id * _FRAMES + level, "name": call.function, **self._sources.position(call.place)}
            for level, call in enumerate(calls)
        ]
        return {"stackFrames": frames[asked.start_frame :][: asked.levels or None], "totalFrames": len(frames)}

    def _frame(self, id: int | None) -> FrameState:
        thread, level = (self._debuggee.thread, 0) if id is None else divmod(id, _FRAMES)
        timeline = self._debuggee.threads.get(thread)
        if not timeline or level > len(timeline.step.callers):
            raise ClinicError(f"there is no frame {id} at this step")
        return timeline.frame(level)

    def _evaluate(self, asked: arguments.Evaluate) -> Json:
        if asked.context != "watch" and (switch := _SWITCH.fullmatch(asked.expression.rstrip())):
            return {"result": self._switch(switch["item"], switch["element"]), "variablesReference": 0}
        frame = self._frame(asked.frame_id)
        value = Evaluator(frame).value(parse(asked.expression))
        return {"result": value.text, **self._variables.described(frame, value, asked.expression.strip())}

    def _switch(self, item: str | None, element: str) -> str:
        """Carries out the console's commands `item` and `element`."""
        debuggee = self._debuggee
        previous, known = debuggee.current, set(debuggee.threads)
        if item:
            debuggee.choose(parsed_item(item))
        else:
            debuggee.choose_writer(element)
        timeline = debuggee.current
        for thread in known ^ set(debuggee.threads):
            self._connection.event("thread", reason="exited" if thread in known else "started", threadId=thread)

        def move() -> Stop:
            if not item:
                return debuggee.go_to_store()
            if timeline is previous or timeline.follow(previous):
                return Stop("step")
            self._say(f"Work-item {item_text(timeline.item)} does not reach this line as often, so it is at its start.")
            return timeline.rewind()

        self._afterwards += [self._continued, lambda: self._run(move)]
        return f"work-item {item_text(timeline.item)}"

    def _source(self, asked: arguments.GetSource) -> Json:
        reference = (asked.source and asked.source.source_reference) or asked.source_reference or 0
        return {"content": self._sources.text(reference)}
