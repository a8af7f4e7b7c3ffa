"""Looks behind the host pointer of a call that has passed, and tells the guard when to hold its like again.

Variables and types are costly to find, so that is done only for the first few calls from each place.
"""

from clinic.api import constants as cl
from clinic.api.types import Role
from clinic.guard.layout import Lesson
from clinic.host.held import HeldCall
from clinic.host.host_sizes import has_opaque_pointer, host_bytes
from clinic.host.sights import Loan
from clinic.host.surroundings import Room

UPLOADS = ("clCreateBuffer", "clCreateBufferWithProperties", "clEnqueueWriteBuffer")
_EVERY_CALL = 3  # the first calls from a place, which are all held
_EVERY_VARIABLE = 8  # the first that are held because their pointer leads to another variable
_SAMPLE = 1 << 16
_MOST_LOANS = 16
_MOST_VIEWS = 256
_MOST_KEPT = 4096


def _is_asynchronous(call: HeldCall) -> bool:
    return any(each.role == Role.BLOCKING and not call[each.name] for each in call.function.parameters)


def _content(call: HeldCall, address: int, size: int) -> int:
    """Zeros are right for any type."""
    contents = call.process.sights.contents
    data = call.surroundings.data(address, size) if len(contents) < _MOST_KEPT else None
    if not data or not (call.process.channel.read(address, min(size, _SAMPLE)) or b"").strip(b"\0"):
        return 0
    if data not in contents:
        contents.append(data)
    return 1 + contents.index(data)


def _loan(call: HeldCall, address: int, room: Room, content: bytes = b"") -> Loan:
    return Loan(call, address, room, content, call.surroundings.scopes[-1].top if room.scope else 0)


def _is_home(call: HeldCall) -> bool:
    return bool(call.get("flags") & cl.MEM_USE_HOST_PTR)


def _note_fill(call: HeldCall, address: int) -> None:
    if _is_home(call) or ("Read" in call.name and _is_asynchronous(call)):
        fills, size = call.process.sights.fills, host_bytes(call)[0]
        fills.add((address, address + size) if size and len(fills) < _MOST_KEPT else (0, 1 << 64))


def _note_loan(call: HeldCall, address: int, room: Room) -> None:
    sights = call.process.sights
    if room.scope and _is_home(call) and len(sights.homes) < _MOST_KEPT:
        sights.homes[call.record.sequence] = _loan(call, address, room)
    if not _is_asynchronous(call):
        return
    is_packed = call.name == "clEnqueueWriteBuffer" or (
        call.name == "clEnqueueWriteImage" and not call["input_row_pitch"] and not call["input_slice_pitch"]
    )
    content = call.process.channel.read(address, min(host_bytes(call)[0], _SAMPLE)) if is_packed else None
    sights.loans = [*sights.loans[-_MOST_LOANS:], _loan(call, address, room, content or b"")]


def _lesson(call: HeldCall, address: int) -> Lesson:
    sights, room = call.process.sights, call.surroundings.room(address)
    sights.counts[call.site] += 1
    count = sights.counts[call.site]
    if room:
        _note_loan(call, address, room)
    lesson = Lesson(holds_wait=bool(sights.loans))
    if call.name in UPLOADS and count <= _EVERY_VARIABLE:
        lesson.content = _content(call, address, call["size"])
    if count < _EVERY_CALL:
        lesson.low = lesson.high = 1
    elif count < _EVERY_VARIABLE and room and room.kind != "heap":  # the guard checks the heap's blocks itself
        lesson.low, lesson.high = room.start, room.end
    return lesson


def is_first_view(call: HeldCall) -> bool:
    """Whether `note_view` is needed once the driver has returned."""
    views = call.process.sights.views
    is_for_reading = call.name == "clEnqueueMapBuffer" and call["map_flags"] == cl.MAP_READ and call["blocking_map"]
    return bool(is_for_reading) and call.site not in views and len(views) < _MOST_VIEWS


def note_view(call: HeldCall) -> None:
    content = call.process.channel.read(call.record.result, min(call["size"], _SAMPLE)) if not call.status else None
    call.process.sights.views[call.site] = call.record.sequence, content or b""


def teach(call: HeldCall) -> None:
    address = next((call[each.name] for each in call.function.parameters if each.role == Role.HOST), 0)
    if has_opaque_pointer(call):
        _note_fill(call, address)
        return
    if call.name == "clSetKernelArg" and call.kernel:
        call.process.sights.givings[call.kernel.slot.digest, call["arg_index"]] = call.record.ids[1], call.site
    if address:
        _note_fill(call, address)
    if call.surroundings.is_opaque:
        call.process.channel.teach(Lesson(holds_wait=bool(call.process.sights.loans), is_opaque=True))
    elif address:
        call.process.channel.teach(_lesson(call, address))
