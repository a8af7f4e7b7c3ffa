"""Which bytes of each buffer have been written. Kernels mark theirs, and the host's are added before a launch."""

import bisect

from clinic.api import constants as cl
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.twins.driver import Driver

_TARGETS = {
    "clEnqueueWriteBuffer": ("buffer", "offset"),
    "clEnqueueFillBuffer": ("buffer", "offset"),
    "clEnqueueMapBuffer": ("buffer", "offset"),
    "clEnqueueCopyBuffer": ("dst_buffer", "dst_offset"),
    "clEnqueueCopyImageToBuffer": ("dst_buffer", "dst_offset"),
}
_RECTANGLES = {"clEnqueueWriteBufferRect": "buffer", "clEnqueueCopyBufferRect": "dst"}
_MOST_ROWS = 4096


class _Shadow:
    def __init__(self, size: int, *, is_whole: bool) -> None:
        self.size = size
        self.edges = [0, size] * is_whole  # the starts and ends of what the host has written
        self.unsent: list[tuple[int, int]] = []
        self.handle = 0

    @property
    def is_whole(self) -> bool:
        return self.edges == [0, self.size]

    def add(self, start: int, end: int) -> None:
        end = min(end, self.size)
        first, last = bisect.bisect_left(self.edges, start), bisect.bisect_right(self.edges, end)
        before = self.edges[first:last]
        new = [start] * (first % 2 == 0) + [end] * (last % 2 == 0)
        if start < end and new != before:
            self.edges[first:last] = new
            self.unsent.append((start, end))


class Written:
    def __init__(self) -> None:
        self._shadows: dict[int, _Shadow] = {}  # by the id of the storage

    def _shadow(self, memory: Memory) -> _Shadow:
        if memory.storage not in self._shadows:
            whole = memory.parent if memory.is_sub_buffer else memory
            is_blank = whole and whole.sort == "buffer" and whole.made and not whole.made.get("host_ptr")
            is_blank = is_blank and whole and whole.made and not whole.made.get("properties")  # it may be imported
            self._shadows[memory.storage] = _Shadow(whole.size if whole else 0, is_whole=not is_blank)
        return self._shadows[memory.storage]

    def add(self, memory: Memory | None, offset: int = 0, size: int = 0) -> None:
        """Without a size, up to its end."""
        if memory and memory.sort == "buffer":
            self._shadow(memory).add(memory.origin + offset, memory.origin + (offset + size if size else memory.size))

    def note(self, call: HeldCall) -> None:
        if call.name in _TARGETS and call.get("map_flags") != cl.MAP_READ:
            buffer, offset = _TARGETS[call.name]
            self.add(call.memory(buffer), call[offset], call.get("size"))
        elif call.name in _RECTANGLES:
            self._note_rectangle(call, _RECTANGLES[call.name])
        elif "image_desc" in call:
            self.add(call.memory("image_desc"))  # kernels may write it as an image

    def _note_rectangle(self, call: HeldCall, side: str) -> None:
        memory = call.memory("buffer" if side == "buffer" else "dst_buffer")
        (x, y, z), (width, height, depth) = call.words(f"{side}_origin"), call.words("region")
        row = call[f"{side}_row_pitch"] or width
        layer = call[f"{side}_slice_pitch"] or height * row
        if height * depth > _MOST_ROWS:
            return self.add(memory)
        for start in ((z + k) * layer + (y + j) * row + x for k in range(depth) for j in range(height)):
            self.add(memory, start, width)
        return None

    def for_launch(self, memory: Memory, driver: Driver) -> int:
        """The buffer with a byte for each of its storage's, or 0 if all are written."""
        shadow = self._shadow(memory)
        if shadow.is_whole:
            return 0
        if not shadow.handle:
            shadow.handle = driver.zeros(shadow.size)
            shadow.unsent = list(zip(shadow.edges[::2], shadow.edges[1::2], strict=True))
        for start, end in shadow.unsent:
            driver.fill(driver.queue, shadow.handle, b"\1", start, end - start)
        if shadow.unsent:
            driver.finish()
        shadow.unsent = []
        return shadow.handle

    def forget(self, storage: int) -> int:
        """Gives the buffer that is to be released, or 0."""
        shadow = self._shadows.pop(storage, None)
        return shadow.handle if shadow else 0
