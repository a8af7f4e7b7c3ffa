"""Changes how a launch's memory is allocated, for a device that cannot allocate it as recorded.

The kernel sees the same bytes through each argument, and arguments that overlap still do. The results are mapped back
to the recorded storages.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.findings.words import quoted
from clinic.launch.contents import LARGE, Piece, joined
from clinic.launch.model import (
    BufferArgument,
    Content,
    ImageArgument,
    LaunchArgument,
    LaunchResult,
    LaunchSpec,
    MemoryArgument,
    Storage,
    SvmArgument,
)
from clinic.targets.worker_answers import UNCHANGED

_SHARING_FLAGS = cl.MEM_SVM_FINE_GRAIN_BUFFER | cl.MEM_SVM_ATOMICS  # they matter only while the host takes part
_SHARING_CAPABILITIES = cl.DEVICE_SVM_FINE_GRAIN_BUFFER | cl.DEVICE_SVM_ATOMICS
_LARGE_PARENT = 4 << 20  # bytes
_NEIGHBOURHOOD = 64 << 10  # bytes; sub-buffers as near as this stay together, since an overrun may reach that far


class CannotAdapt(Exception):
    """The device cannot give the arguments their recorded meaning. The message says why."""


class _Part(NamedTuple):
    """A range of a recorded storage that has become a storage of its own."""

    recorded: int
    start: int
    end: int
    storage: int
    lead: int  # the unused bytes at the start of that storage


class _Use(NamedTuple):
    """The range of a storage that the kernel may reach through an argument."""

    start: int
    end: int
    name: str
    offset: int  # that the argument points to


def _overlapping(uses: Sequence[_Use], margin: int = 0) -> list[list[_Use]]:
    """Groups the uses that overlap, or that are less than `margin` bytes apart."""
    groups: list[list[_Use]] = []
    for use in sorted(uses):
        if groups and use.start < max(each.end for each in groups[-1]) + margin:
            groups[-1].append(use)
        else:
            groups.append([use])
    return groups


class AdaptedMemory:
    """`spec` is a launch that the device can allocate. Raises `CannotAdapt`."""

    def __init__(self, spec: LaunchSpec, device: Mapping[str, object]) -> None:
        self.changes: list[str] = []
        self._recorded = spec.storages
        self._arguments: dict[str, LaunchArgument] = dict(spec.arguments)
        self._storages = list(spec.storages)
        self._parts: list[_Part] = []
        self._svm = int(str(device.get("CL_DEVICE_SVM_CAPABILITIES", 0)), 0)
        self._alignment = max(int(str(device.get("CL_DEVICE_MEM_BASE_ADDR_ALIGN", 0))) // 8, 1)
        for storage in range(len(spec.storages)):
            self._adapt(storage, spec.arguments_in(storage))
        self.spec = spec._replace(arguments=self._arguments, storages=tuple(self._storages))

    def place(self, storage: int, offset: int) -> tuple[int, int]:
        """Returns the storage and the offset in `spec` of a byte of the recorded launch."""
        for part in self._parts:
            if part.recorded == storage and part.start <= offset < part.end:
                return part.storage, offset - part.start + part.lead
        return storage, offset

    def _adapt(self, storage: int, users: Mapping[str, MemoryArgument]) -> None:
        pointers = [name for name, each in users.items() if isinstance(each, SvmArgument)]
        has_image = any(isinstance(each, ImageArgument) for each in users.values())
        if pointers and self._svm and not has_image:
            self._as_svm(storage, users)
            return
        uses = [self._use(name, each, storage) for name, each in users.items() if not isinstance(each, ImageArgument)]
        if pointers:
            self.changes.append(f"the shared memory of {quoted(pointers)} was passed as a buffer")
        misaligned = [use.name for use in uses if use.offset % self._alignment]
        if not misaligned and not pointers and not has_image:
            self._leave_out_unused(storage, uses)
            return
        if not misaligned:
            for use in uses if pointers else ():
                self._as_buffer(use, storage, use.offset)
            return
        groups = _overlapping(uses)
        limit = f"the device starts a sub-buffer only at a multiple of {self._alignment} bytes"
        if not has_image and all(len({use.offset % self._alignment for use in group}) == 1 for group in groups):
            self._split(storage, groups)
            self.changes.append(f"the data of {quoted(misaligned)} was moved, since {limit}")
        elif self._svm and not has_image:
            self._as_svm(storage, users)
            self.changes.append(f"the memory of {quoted(users)} was passed as SVM, since {limit}")
        else:
            offsets = ", ".join(str(each.offset) for each in users.values())
            raise CannotAdapt(f"{quoted(users)} share memory at the offsets {offsets}, and {limit}")

    def _leave_out_unused(self, storage: int, uses: Sequence[_Use]) -> None:
        """A program may take all its buffers from one huge parent, which would otherwise be copied for each launch."""
        size = self._storages[storage].size
        if size > _LARGE_PARENT and sum(use.end - use.start for use in uses) < size // 2:
            self._split(storage, _overlapping(uses, _NEIGHBOURHOOD))

    def _split(self, storage: int, groups: Sequence[Sequence[_Use]]) -> None:
        for group in groups:
            self._split_off(storage, group)
        self._storages[storage] = Storage(0)

    def _use(self, name: str, argument: BufferArgument | SvmArgument, storage: int) -> _Use:
        if isinstance(argument, SvmArgument):
            return _Use(0, self._storages[storage].size, name, argument.offset)
        return _Use(argument.offset, argument.offset + argument.size, name, argument.offset)

    def _as_svm(self, storage: int, users: Mapping[str, MemoryArgument]) -> None:
        for name, argument in users.items():
            self._arguments[name] = SvmArgument(storage, argument.offset)
        if self._svm & _SHARING_CAPABILITIES != _SHARING_CAPABILITIES:
            self._storages[storage] = self._storages[storage]._replace(
                flags=self._storages[storage].flags & ~_SHARING_FLAGS
            )

    def _as_buffer(self, use: _Use, storage: int, offset: int) -> None:
        argument = self._arguments[use.name]
        if use.offset >= use.end:
            raise CannotAdapt(f"`{use.name}` points past the end of its shared memory, and the device has no SVM")
        flags = argument.sub_buffer_flags if isinstance(argument, BufferArgument) else None
        if offset and flags is None:
            flags = 0
        self._arguments[use.name] = BufferArgument(storage, offset, use.end - use.offset, flags)

    def _split_off(self, storage: int, group: Sequence[_Use]) -> None:
        """Gives overlapping arguments a storage of their own, in which their offsets are aligned."""
        start, end, recorded = group[0].start, max(use.end for use in group), self._recorded[storage]
        part = _Part(storage, start, end, len(self._storages), lead=(start - group[0].offset) % self._alignment)
        content = joined(Piece(None, 0, part.lead), Piece(recorded.content, start, end))
        self._storages.append(Storage(len(content), recorded.flags, content))
        self._parts.append(part)
        for use in group:
            self._as_buffer(use, part.storage, use.offset - start + part.lead)

    def _content(self, storage: int, results: Sequence[Content]) -> Content:
        size, _, before, _ = self._recorded[storage]
        pieces, done = [], 0
        for part in self._parts:
            if part.recorded == storage and results[part.storage] != UNCHANGED:
                after = Piece(results[part.storage], part.lead, part.lead + part.end - part.start)
                pieces += [Piece(before, done, part.start), after]
                done = part.end
        if pieces:
            return joined(*pieces, Piece(before, done, size))
        if results[storage] != UNCHANGED:
            return results[storage]
        return before if before is not None and size > LARGE else joined(Piece(before, 0, size))

    def restored(self, result: LaunchResult) -> LaunchResult:
        """Takes a worker's result for `spec`, and returns that of the recorded launch."""
        if not result.contents:
            return result
        contents = tuple(self._content(storage, result.contents) for storage in range(len(self._recorded)))
        origins = {part.storage: part.recorded for part in self._parts}
        return result._replace(contents=contents, overruns=tuple(sorted({origins.get(i, i) for i in result.overruns})))
