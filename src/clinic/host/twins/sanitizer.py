"""Follows one process's calls for `--sanitize`, and takes its launches over."""

import time

from clinic.api.types import Kind
from clinic.guard.layout import Record, State
from clinic.host.builds import Parsed
from clinic.host.call import Call
from clinic.host.held import HeldCall
from clinic.host.kernels import Kernel
from clinic.host.objects import Device
from clinic.host.places import is_guard
from clinic.host.process import Process
from clinic.host.twins.arguments import Arguments
from clinic.host.twins.building import Instrumenter, Trial
from clinic.host.twins.driver import Refused
from clinic.host.twins.launching import Bench
from clinic.host.twins.tally import Tally
from clinic.host.twins.written import Written
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Unit
from clinic.sanitizer.model import SHADOWED

_LAUNCHES = ("clEnqueueNDRangeKernel", "clEnqueueTask")
_WAITS = ("clFinish", "clWaitForEvents", "clGetEventInfo")
_MANY_PENDING = 64
_PATIENCE = 5.0  # seconds, for a launch that its test has not waited for


class Sanitizer:
    def __init__(self, process: Process, checks: frozenset[str], front_end: FrontEnd, trial: Trial) -> None:
        self.tally = Tally(process, checks)
        self.overdue = Tally(process, checks)  # of launches that outlasted their tests
        self._taken_at = 0
        self.is_at_work = False  # on a twin, so that a crash now is not the program's
        self._process = process
        self.rules = process.rules  # those that are on; a test may switch some off
        self._checks = checks
        self._instrumenter = Instrumenter(front_end, trial)
        self._arguments = Arguments()
        self._written = Written()
        self._benches: dict[tuple[int, int], Bench] = {}  # by the ids of the context and the device

    def follows(self, call: Call) -> bool:
        """Whether `after` is needed."""
        is_wait = (call.blocks or call.name in _WAITS) and self._has_pending
        return is_wait or call.name in ("clSVMAlloc", "clCloneKernel") or call.name.startswith("clRelease")

    @property
    def _has_pending(self) -> bool:
        return any(bench.pending for bench in self._benches.values())

    def before(self, call: HeldCall) -> bool:
        """Of a call that is to go to the driver. True if it has been made in the program's place."""
        self._arguments.before(call)
        self._written.note(call)
        if call.name not in _LAUNCHES or not call.kernel or not call.device:
            return False
        checks = None
        try:
            self.is_at_work = True
            checks = self._launch(call, call.kernel, call.device)
        finally:
            self.is_at_work = False
            for _, memory in call.kernel.memories if "uninitialised" not in (checks or ()) else ():
                self._written.add(memory)
        return checks is not None

    def after(self, call: HeldCall) -> None:
        self._arguments.after(call)
        if self._has_pending and not self._is_in_callback(call):
            self._collect()
        if call.name.startswith("clRelease"):
            self._let_go(call.record.ids[0])

    def take(self, *, waits: bool) -> Tally:
        """The tally so far, at a checkpoint. With `waits`, what a launch reports after this is overdue."""
        deadline = time.monotonic() + _PATIENCE
        for launch in self._awaited() if waits else ():
            if (queue := self._process.region.slot(launch.ids[0])) and queue.references:
                self._process.channel.invoke("clFlush", queue.handle)
        self._collect()
        while waits and self._awaited() and time.monotonic() < deadline:
            time.sleep(0.002)
            self._collect()
        if waits:
            self._taken_at = self._process.region.header.sequence
        taken, self.tally = self.tally, Tally(self._process, self._checks)
        return taken

    def _awaited(self) -> list[Record]:
        """Not those behind a user event without a status."""
        launches = (launch.call.record for bench in self._benches.values() for launch in bench.pending)
        gated = ((each, self._process.region.slot(each.blocker)) for each in launches)
        return [each for each, gate in gated if each.sequence > self._taken_at and (not gate or gate.changes)]

    def close(self) -> None:
        """The process has ended."""
        for launch in (launch for bench in self._benches.values() for launch in bench.pending):
            self.tally.add_unchecked(launch.call, launch.name, "the program ended before Clinic could read its reports")

    def _is_in_callback(self, call: HeldCall) -> bool:
        """There, waiting for the driver could hang it."""

        def find() -> bool:
            frames = [is_guard(frame.file) for frame in self._process.region.stack(call.site.native).native]
            return False in frames and any(frames[frames.index(False) :])

        return self._process.fact((call.site.native, "callback"), find)

    def _source(self, call: HeldCall, kernel: Kernel, device: Device) -> tuple[Parsed, Unit]:
        if call.has_error:
            raise Refused("the launch itself breaks a rule")
        if self._is_in_callback(call):
            raise Refused("it is launched from a callback")
        if self._process.region.header.blind:
            raise Refused("the program uses an extension that may set arguments out of Clinic's sight")
        if self._process.region.header.skipped:
            raise Refused("a call that Clinic did not see may have changed its arguments")
        if len(self._arguments.of_kernels.get(kernel.id, ())) != kernel.argument_count:
            raise Refused("not all its arguments are set")
        if device.platform_version < (1, 2):
            raise Refused("the sanitizer needs OpenCL 1.2")
        build = kernel.program.build if kernel.program else None
        sources = [each for each in (build.parsed if build else ()) if each.device_name == device.name]
        if sources[1:]:
            sources = [each for each in sources if kernel.name in (each.signatures.result() or {})]
        if not build or not sources:
            raise Refused("its program was not built from source")
        unit, remedy = sources[0].unit, build.remedy
        return sources[0], unit._replace(source=remedy.source, options=remedy.options) if remedy else unit

    def _launch(self, call: HeldCall, kernel: Kernel, device: Device) -> frozenset[str] | None:
        """With as many checks as the device allows, which it gives. None if it has launched nothing."""
        try:
            parsed, unit = self._source(call, kernel, device)
        except Refused as refused:
            self.tally.add_unchecked(call, kernel.name, str(refused))
            return None
        if (key := (kernel.slot.context, device.id)) not in self._benches:
            self._benches[key] = Bench(call, device, self._instrumenter)
        bench, reason = self._benches[key], ""
        if len(bench.pending) % _MANY_PENDING == _MANY_PENDING - 1:
            self._collect()
        group = (call.words("local_work_size") if "work_dim" in call else (1,)) or None
        written = None if self._process.region.header.unseen_writes else self._written
        fewer = self._checks - {"barriers"}
        for checks in filter(None, dict.fromkeys([self._checks, fewer, self._checks - SHADOWED, fewer - SHADOWED])):
            try:
                twin = bench.twins.of(parsed, unit, kernel.name, checks, group, self.rules)
                gaps = bench.launch(call, twin, self._arguments, written, parsed.sites)
            except Refused as refused:
                reason = reason or str(refused)
                continue
            self.tally.add_launch(call, kernel.name, twin, gaps, checks, reason)
            return twin.code.checks
        self.tally.add_unchecked(call, kernel.name, reason)
        return None

    def _collect(self) -> None:
        for bench in self._benches.values():
            for launch, table in bench.finished():
                if table is None:
                    self.tally.add_unchecked(launch.call, launch.name, "its reports could not be read")
                elif table:
                    is_overdue = launch.call.record.sequence <= self._taken_at
                    (self.overdue if is_overdue else self.tally).add_reports(launch, table)
        self._close_orphans()

    def _close_orphans(self) -> None:
        """A bench outlives its context until its last reports are read, since no new queue can be had there."""
        for key, bench in list(self._benches.items()):
            context = self._process.region.slot(key[0])
            if not bench.pending and (not context or context.state == State.DEAD):
                self._benches.pop(key).close()

    def _let_go(self, identity: int) -> None:
        """Of what was kept for an object that has died, and for those that died with it."""
        while (slot := self._process.region.slot(identity)) and slot.state == State.DEAD:
            self._arguments.forget(identity)
            if shadow := self._written.forget(identity):
                self._process.channel.invoke("clReleaseMemObject", shadow)
            for bench in self._benches.values() if slot.kind == Kind.QUEUE else ():
                bench.forget_queue(identity)
            if slot.kind == Kind.CONTEXT:
                self._close_orphans()
            identity = slot.parent
