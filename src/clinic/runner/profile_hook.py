"""The hook that adds one process's sums to the measurements of its run."""

import threading
from collections import defaultdict
from collections.abc import Hashable
from functools import cache

from clinic.api.functions import FUNCTIONS
from clinic.api.images import Format
from clinic.api.types import Kind
from clinic.guard.layout.profile import PROFILE_ROWS, ProfileRow, RowFlag
from clinic.guard.region import GuardProfile, Stack
from clinic.host.dispatcher import failure_note
from clinic.host.hooks import Decision, Found, Hook
from clinic.host.profile.measurements import CallKind, DeviceSpan, Measurements, Place, Rebuilds, Sums
from clinic.host.state.call import CallSite
from clinic.host.state.held_call import HeldCall
from clinic.host.state.process import Process
from clinic.host.state.programs import Program
from clinic.host.symbols.user_frames import UserFrames

_MOST_BUILDS = 100_000  # different ones that are remembered
_REMARKABLE = RowFlag.TINY | RowFlag.UNCHANGED | RowFlag.GROUPS_OF_ONE
# Launches that have no kernel object.
_UNNAMED = {"clEnqueueNativeKernel": "(native kernel)", "clEnqueueCommandBufferKHR": "(command buffer)"}


class ProfileHook(Hook):
    """Learns the names of kernels and devices while the driver can be asked, and finds repeated builds."""

    def __init__(self, process: Process, measurements: Measurements, lock: threading.Lock) -> None:
        self._process = process
        self._measurements = measurements
        self._lock = lock  # of the measurements
        self._kernels: dict[int, str] = {}  # by their state hashes
        self._devices: dict[int, str] = {}  # by their ids
        self._contexts: dict[int, int] = {}  # in which each source was last built, by the hash of the build
        self._rebuilds = defaultdict[CallSite, Rebuilds](Rebuilds)

    def before(self, call: HeldCall, decision: Decision) -> None:
        if decision.is_unsafe:
            return
        if call.function.makes == Kind.QUEUE and call.device:
            self._devices[call.device.id] = call.device.name.strip()
        if call.function.is_command and call.kernel and len(self._kernels) < PROFILE_ROWS:
            self._kernels[call.kernel.slot.state_hash] = call.kernel.name

    def after(self, call: HeldCall, decision: Decision) -> None:
        if call.name not in ("clBuildProgram", "clCompileProgram") or call.status:
            return
        program, time = call.object("program", Program), self._process.region.build_time(call.record.sequence)
        if not program or time is None or program.build.source is None or not program.build.parsed:
            return
        parts: list[Hashable] = [(each.unit, each.device) for each in program.build.parsed]
        key, context = hash(frozenset(parts)), program.slot.context
        if key in self._contexts:
            rebuilds = self._rebuilds[call.site]
            rebuilds.count += 1
            rebuilds.time += time
            rebuilds.in_other_context += self._contexts[key] != context
        if key in self._contexts or len(self._contexts) < _MOST_BUILDS:
            self._contexts[key] = context

    def close(self, user_frames: UserFrames) -> Found:
        try:
            profile = self._process.region.profile()
            with self._lock:
                if profile:
                    self._add(profile)
                else:
                    self._measurements.unmeasured += 1
        except Exception as error:  # the program may have overwritten the memory that it shares with us
            return [(None, failure_note(f"profile process {self._process.pid}", error))]
        return []

    def _add(self, profile: GuardProfile) -> None:
        process, measured, directory = self._process, self._measurements, self._process.directory
        stack_at = cache(process.region.stack)

        def place(row: ProfileRow) -> Place:
            return Place(FUNCTIONS[row.function].name, stack_at(row.stack_id, row.py_stack), directory)

        for row in profile.rows[1:]:
            kind = CallKind(Place(FUNCTIONS[row.function].name, Stack()), row.flags, device=self._device(row.device))
            if row.flags & _REMARKABLE or row.awaited or kind.activity in ("set-up", "builds"):
                kind = kind._replace(place=place(row), other=place(profile.rows[row.other]) if row.other else None)
            size = row.amount
            if kind.activity == "launches" and FUNCTIONS[row.function].is_command and not row.flags & RowFlag.FAILED:
                name = _UNNAMED.get(kind.place.function) or self._kernels.get(row.subject, "(other kernels)")
                kind = kind._replace(kernel=name)
            elif row.subject:
                size *= Format.from_word(row.subject).pixel_size
            sums = Sums(row.calls, size, row.host_time, row.timed, row.device_time, row.awaited, row.awaited_time)
            measured.calls[kind].add(sums)
        for site, rebuilds in self._rebuilds.items():
            total = measured.rebuilds[Place(site.function, process.stack_at(site), directory)]
            total.count += rebuilds.count
            total.time += rebuilds.time
            total.in_other_context += rebuilds.in_other_context
        for use in profile.devices:
            if length := use.last_end - use.first_start:
                own_time = max(use.own_at_last - use.own_at_first, 0)
                busy = min(use.busy, length)
                measured.devices.append(DeviceSpan(self._device(use.id), process.pid, length, busy, own_time))
        measured.own_time += profile.own_time
        measured.outside_time += profile.outside_time
        measured.processes += 1

    def _device(self, identity: int) -> str:
        """Devices of one name are numbered in the order in which they got their first queues."""
        name = self._devices.get(identity, "")
        namesakes = [each for each, other in self._devices.items() if other == name]
        return f"{name} #{namesakes.index(identity) + 1}" if name and len(namesakes) > 1 else name
