"""Connects `--record` to the dispatcher: answers the guard's `CaptureRequest`s for one process."""

import os
from collections.abc import Hashable
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.api.types import Kind
from clinic.guard.layout.capture import MOST_KERNELS, SHAPE_SLOTS, CaptureStep
from clinic.guard.layout.messages import Answer
from clinic.guard.layout.objects import BindingKind
from clinic.host.binaries.recognition import Recognition
from clinic.host.hooks import Checkpoint, Decision, Ending, Found, Hook, HookContext, Preview
from clinic.host.record.counts import NO_ROOM
from clinic.host.record.description import CannotRecord, LaunchLayout, describe, lay_out, unsupported
from clinic.host.record.downloads import fetched_ranges, storage_size
from clinic.host.record.launches import CapturedLaunch, LaunchQueue, WriterIds
from clinic.host.record.pipeline import Pipeline
from clinic.host.record.printing import may_print, texts_of
from clinic.host.record.programs import ProgramRecorder
from clinic.host.record.requests import Request
from clinic.host.record.run_state import RunRecording
from clinic.host.record.snapshots import refusal_for
from clinic.host.state.held_call import HeldCall
from clinic.host.state.kernels import Kernel
from clinic.host.state.objects import Device, Queue
from clinic.host.state.saved_arguments import SavedArguments
from clinic.host.symbols.symbolizer import Symbolizer
from clinic.host.symbols.user_frames import UserFrames
from clinic.recording.model import Download
from clinic.recording.writer import NoRoom, Unrecordable
from clinic.targets.driver_names import driver_of

_LAUNCH_RECORD_BYTES = 512  # about what the description of a launch takes in the file
_MOST_PREPARED = 256
_BYTES_BETWEEN_LOCATIONS = 16 << 20  # of data; locations are written now and then, so that they outlast a full disk


class _Prepared(NamedTuple):
    """What launches of one kernel with the same objects and the same range have in common."""

    layout: LaunchLayout
    program: int
    device: int
    queue: LaunchQueue
    size: int  # in bytes, of the data before and after


def _kernel_of(call: HeldCall) -> Kernel | None:
    """Unlike `call.kernel`, this does not read the wait list."""
    kernel = Kernel.with_id(call.process, call.record.ids[1])
    return kernel if kernel and kernel.kind == Kind.KERNEL and not kernel.is_dead else None


def _key_of(saved: SavedArguments) -> Hashable:
    """The guard's key has the queue, the range, and the kinds and sizes of the arguments."""
    objects = tuple(
        (each.value, each.made_at.function) if each.kind == BindingKind.POINTER else each.object
        for each in saved.arguments
    )
    return saved.header.key, saved.header.kernel, objects


def _launch_queue(queue: Queue, device: Device) -> LaunchQueue:
    is_in_order = not queue.properties & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    context = queue.process.query("CL_QUEUE_CONTEXT", queue.handle) or b""
    flush_blocks = driver_of(device.library) == "oclgrind"
    return LaunchQueue(queue.handle, queue.id, int.from_bytes(context, "little"), is_in_order, flush_blocks)


class RecordingHook(Hook):
    def __init__(
        self, context: HookContext, recognition: Recognition, symbolizer: Symbolizer, run: RunRecording
    ) -> None:
        self._process = context.process
        self._recognition = recognition
        self._symbolizer = symbolizer
        self._run = run
        self._programs = ProgramRecorder(context.process, recognition, run.writer)
        self._pipeline = Pipeline(context.process, run)
        self._prepared: dict[Hashable, _Prepared] = {}
        self._invalid_call = 0  # the sequence number of the last call that broke a rule
        self._bytes_since_locating = 0
        self._numbers: dict[int | None, int] = {}  # of the recorded launches, by their calls' sequence numbers

    def guard_modes(self) -> int:
        return Answer.RECORD

    def before(self, call: HeldCall, decision: Decision) -> None:
        if call.has_error:
            self._invalid_call = call.record.sequence

    def capture(self, decision: Decision) -> None:
        request, counts = Request(self._process), self._run.counts
        header, is_disturbed = request.header, bool(request.header.is_disturbed)
        try:
            if header.step == CaptureStep.CONTINUE:
                decision.result = self._pipeline.resume()
            elif header.step == CaptureStep.LAUNCHED:
                decision.result = self._pipeline.launched(has_failed=bool(header.has_failed), is_disturbed=is_disturbed)
            elif header.step == CaptureStep.BEGIN:
                decision.result = self._begin(self._call(decision), request)
            elif header.step == CaptureStep.IDENTIFY:
                decision.result = self._identify(self._call(decision))
            else:
                self._add_download(self._call(decision), request)
        except (CannotRecord, NoRoom, Unrecordable) as error:
            decision.status = counts.refuse(header.kernel, refusal_for(error, self._run), header.shape % SHAPE_SLOTS)

    def _call(self, decision: Decision) -> HeldCall:
        return HeldCall(self._process, self._process.region.record(decision.record_offset))

    def _identify(self, call: HeldCall) -> int:
        if not (kernel := _kernel_of(call)):
            return 0
        program, device = kernel.program, call.device
        sources = self._recognition.sources_in(program, device) if program and device else ()
        identity = hash(tuple(texts_of(sources)))
        return self._run.counts.kernel_index(kernel.name, identity, may_print=not sources or may_print(sources))

    def _begin(self, call: HeldCall, request: Request) -> int:
        run, header, saved = self._run, request.header, request.saved_arguments()
        if "command_buffer" in call:
            raise unsupported("it is in a command buffer")
        if call.record.blocker and call.record.sequence == self._invalid_call:
            # If the driver refused it, the reads would stay in the queue, and keep that waiting for the user event.
            raise unsupported("it breaks a rule, and waits for a user event", holds_for_shape=False)
        self._check_room(_LAUNCH_RECORD_BYTES)
        key = _key_of(saved)
        is_repeat = key in self._prepared
        if not (prepared := self._prepared.get(key)) or header.has_addresses or not prepared.layout.is_lasting:
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()
            prepared = self._prepared[key] = self._prepare(call, saved)
        described = describe(prepared.layout, saved, request, is_blocked=bool(call.record.blocker))
        if header.shape:
            run.counts.shared.shapes[header.shape % SHAPE_SLOTS].bytes = prepared.size + _LAUNCH_RECORD_BYTES
        ids = WriterIds(prepared.program, prepared.device, self._programs.site_of(call.site))
        self._bytes_since_locating += prepared.size
        if self._bytes_since_locating > _BYTES_BETWEEN_LOCATIONS:
            self._bytes_since_locating = 0
            self._programs.locate(UserFrames(self._symbolizer, self._process.directory))
        prints = bool(run.counts.shared.kernels[header.kernel % MOST_KERNELS].may_print)
        launch = CapturedLaunch(header.number, described, ids, prepared.queue, run, may_print=prints)
        self._numbers[call.record.sequence] = header.number
        return self._pipeline.begin(launch, is_repeat=is_repeat)

    def _check_room(self, size: int) -> None:
        if size > self._run.room:
            self._run.end()
            raise CannotRecord(NO_ROOM)

    def _prepare(self, call: HeldCall, saved: SavedArguments) -> _Prepared:
        kernel, queue = _kernel_of(call), Queue.with_id(self._process, call.record.ids[0])
        device = queue.device if queue and queue.kind == Kind.QUEUE and not queue.is_dead else None
        if not kernel or not queue or not device:
            raise unsupported("its kernel or its queue is not valid", holds_for_shape=False)
        layout = lay_out(call, kernel, device, saved)
        sources = self._recognition.sources_in(kernel.program, device) if kernel.program else ()
        self._check_room(sum(map(len, texts_of(sources))))
        if isinstance(program := self._programs.program_of(kernel, device), str):
            raise unsupported(program)
        size = 2 * sum(piece.size for piece in layout.pieces)
        return _Prepared(layout, program, self._programs.device_of(device), _launch_queue(queue, device), size)

    def _add_download(self, call: HeldCall, request: Request) -> None:
        storage = request.downloaded_storage()
        size = storage.size or storage_size(call)
        written, site = request.written_ranges(storage, size), self._programs.site_of(call.site)
        for start, end in fetched_ranges(call, storage.start):
            if start < min(end, size) and self._run.room:
                download = Download(request.header.number, storage.id, start, min(end, size), call.name, None, written)
                self._run.writer.add_download(download, site)

    def stop(self) -> None:
        self._pipeline.close()
        header = self._process.region.header
        self._run.has_blind_process |= not header.has_run_counts or bool(header.skipped)

    def _with_launches(self, found: Found) -> Found:
        """Tells the sanitizer's findings where `clinic debug` finds their launches."""
        for command in (each.debug for _, each in found if each.debug):
            command.recording, command.launch = os.fspath(self._run.options.path), self._numbers.get(command.call)
        return found

    def preview(self, found: Found, preview: Preview) -> Found:
        return self._with_launches(found)

    def checkpoint(self, found: Found, checkpoint: Checkpoint) -> Found:
        return self._with_launches(found)

    def finish(self, found: Found, ending: Ending) -> Found:
        return self._with_launches(found)

    def close(self, user_frames: UserFrames) -> Found:
        self._programs.locate(user_frames)
        return []
