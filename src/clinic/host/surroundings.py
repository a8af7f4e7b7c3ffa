"""What lies behind the pointers of a held call: a heap block, a mapping, a variable, or a part of the stack."""

import itertools
import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from clinic.findings.words import counted
from clinic.guard.layout import Extent, LiveFrame, Origin, Record
from clinic.host import host_types
from clinic.host.places import is_library
from clinic.host.variables import Variables
from clinic.kernel.model import Element

if TYPE_CHECKING:
    from clinic.host.process import Process

Kind = Literal["heap", "mapping", "svm", "view", "global", "local", "frame"]
_RETURN_ADDRESS = 8
_NOUNS = {"heap": "a heap block", "mapping": "a mapping", "svm": "an SVM allocation", "view": "a mapped region"}
_KINDS: dict[int, Kind] = {Origin.HEAP: "heap", Origin.SVM: "svm", Origin.VIEW: "view"}


class Scope(NamedTuple):
    """A frame of the stack."""

    frame: LiveFrame
    top: int
    returns_to: int
    variables: Variables | None  # None in a library

    @property
    def function(self) -> str:
        return self.variables.function_at(self.frame.place.offset) if self.variables else ""


class Room(NamedTuple):
    """One piece of host memory."""

    kind: Kind
    start: int
    size: int
    slack: int = 0  # bytes after it that are no one else's
    name: str = ""
    element: Element | None = None
    scope: Scope | None = None  # if it is on the stack

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def declared(self) -> str:
        return f"`{self.name}`" + (f" (`{self.element.name}`)" if self.element else "")

    def is_sure(self, size: int) -> bool:
        """Whether a call that takes this much cannot mean something else in the same place. This may be costly."""
        scope = self.scope if self.kind == "local" else None
        return not (scope and scope.variables and scope.variables.may_share(scope.frame, self.name, size))

    def seen_from(self, address: int) -> str:
        """The end of a sentence that starts with a pointer's name."""
        offset = address - self.start
        if self.kind == "frame":
            function = f" of `{self.scope.function}`" if self.scope and self.scope.function else ""
            return f"points into the stack frame{function}, {counted(self.size - offset, 'byte')} from its end"
        where = f"points {counted(offset, 'byte')} into" if offset else "points to"
        if self.name:
            return f"{where} {self.declared}, which has {counted(self.size, 'byte')}"
        return f"{where} {_NOUNS[self.kind]} of {counted(self.size, 'byte')}"


class Data(NamedTuple):
    """What the host takes some data for. Where it has several views of it, any may be the one that is meant."""

    views: tuple[Element, ...]
    is_sure: Callable[[], bool] = lambda: True  # costly, so ask before accusing
    is_numpys: bool = False


def _views_at(element: Element, offset: int, size: int) -> list[Element]:
    """The parts of a type that start at an offset and fit in `size`, the outermost first."""
    inner = []
    for member in element.members:
        within = offset % member.element.size if element.length and member.element.size else offset - member.offset
        inner += _views_at(member.element, within, size) if 0 <= within < member.element.size else []
    is_row = element.length == 3 and element.size < size
    is_whole = not offset and element.size <= size and (element.kind != "array" or is_row)
    return [element] if is_whole else inner


class Surroundings:
    def __init__(self, process: "Process", record: Record) -> None:
        self._process = process
        self._record = record
        self._rooms: dict[int, Room | None] = {}

    def _variables(self, file: str) -> Variables | None:
        def load() -> Variables | None:
            path = os.path.join(self._process.directory, file)
            return None if is_library(file) else Variables(path, self._process.channel.probe)

        return self._process.fact(("variables", file), load)

    @cached_property
    def has_own_code(self) -> bool:
        """Whether a caller is the user's, and has symbols."""

        def find() -> bool:
            files = {frame.file for frame in self._process.region.stack(self._record.site).native}
            return any(each and each.has_symbols for each in map(self._variables, files))

        return self._process.fact(("has own code", self._record.site), find)

    @property
    def is_opaque(self) -> bool:
        """Whether nothing can be told of the callers' variables or arrays."""
        return not self._record.script and not self.has_own_code

    @cached_property
    def scopes(self) -> list[Scope]:
        frames, name = self._process.channel.frames(), self._process.region.name
        return [
            Scope(frame, above.bottom, above.address, self._variables(name(frame.place.file)))
            for frame, above in itertools.pairwise(frames)
        ]

    def scope_of(self, address: int) -> Scope | None:
        return next((scope for scope in self.scopes if scope.frame.bottom <= address < scope.top), None)

    def room(self, address: int) -> Room | None:
        if address not in self._rooms:
            self._rooms[address] = self._find(address)
        return self._rooms[address]

    def _find(self, address: int) -> Room | None:
        extent = self._process.channel.extent_at(address)
        if extent.origin == Origin.MODULE:
            variables = self._variables(self._process.region.name(extent.place.file))
            found = variables.global_at(extent.place.offset, address) if variables else None
            return Room("global", found.start, found.size, 0, found.name, found.element) if found else None
        scope = self.scope_of(address) if self.has_own_code else None  # a coroutine's stack is on the heap
        if not scope:
            return self._allocated(extent)
        inside = scope.variables.in_frame(scope.frame, scope.top) if scope.variables else []
        holders = [each for each in inside if each.start <= address < each.start + each.size]
        if found := max(holders, key=lambda each: each.size, default=None):
            return Room("local", found.start, found.size, 0, found.name, found.element, scope)
        return Room("frame", scope.frame.bottom, scope.top - _RETURN_ADDRESS - scope.frame.bottom, scope=scope)

    def _allocated(self, extent: Extent) -> Room | None:
        if extent.origin in _KINDS:
            return Room(_KINDS[extent.origin], extent.start, extent.size, extent.slack)
        if extent.origin != Origin.MAPPING or is_library(self._process.region.name(extent.place.file)):
            return None
        following = self._process.channel.extent_at(extent.start + extent.size + extent.slack)
        may_be_joined = following.origin == Origin.MAPPING and following.place.file == extent.place.file
        return None if may_be_joined else Room("mapping", extent.start, extent.size, extent.slack)

    def too_small(self, address: int, needed: int) -> Room | None:
        """The room behind a pointer, if it is certain to hold less than that."""
        room = self.room(address) if address and needed else None
        if not room or address + needed <= room.end + room.slack:
            return None
        leaves_frame = room.scope and address + needed > room.scope.top
        return room if leaves_frame or room.is_sure(needed) else None

    def data(self, address: int, size: int) -> Data | None:
        """From the variable that the data lies in, or else from the nearest pointer to it."""
        if self._record.arrays:
            views = host_types.of_arrays(self._process.channel.read_text(self._record.arrays) or b"")
            return Data(tuple(dict.fromkeys(views)), is_numpys=True) if views else None
        room = self.room(address) if self.has_own_code else None
        if room and room.element:
            views = _views_at(room.element, address - room.start, size)
            return Data(tuple(views), partial(room.is_sure, size)) if views else None
        own = [(scope, scope.variables) for scope in self.scopes if scope.variables] if room else []
        searches = [variables.pointees(scope.frame, scope.top, address) for scope, variables in own]
        bases = {variables: scope.frame.address - scope.frame.place.offset for scope, variables in own}
        found = [each for search in searches for each in search if each.size > 1]
        found = found or [
            each for variables, base in bases.items() for each in variables.global_pointees(base, address)
        ]
        views = [view for each in found if each.size > 1 for view in _views_at(each, 0, size)]
        return Data(tuple(dict.fromkeys(views))) if views else None
