"""The supervisor's end of the conversation with one guard."""

import ctypes
import os
import select
import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

from clinic.api.functions import BY_NAME
from clinic.api.types import Kind
from clinic.guard.layout import MAX_ARGUMENTS, Extent, Lesson, LiveFrame, Op
from clinic.guard.region import SharedRegion

_MESSAGE = struct.Struct("=IiQQQ")  # `layout.Message`
_ARGUMENTS = struct.Struct(f"={MAX_ARGUMENTS}Q")
LARGEST_READ = 256 << 20


class Gone(Exception):
    """The process has ended, or has closed its end."""


class NoDescriptor(Exception):
    """Clinic is at its limit of open files, so the kernel has dropped the one that a guard sent."""


class Reply(NamedTuple):
    ok: bool
    value: int
    payload: bytes


def words(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"={len(data) // 8}Q", data)


def packed(values: Sequence[int]) -> bytes:
    return struct.pack(f"={len(values)}Q", *values)


def signed(word: int) -> int:
    """The `cl_int` in a word's low half."""
    return ((word & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


class Channel:
    """Everything between `next_request` and `answer` is done by the thread whose call is held."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def greet(self) -> SharedRegion:
        try:
            greeting, descriptors, _, _ = socket.recv_fds(self._connection, _MESSAGE.size, 1)
        except OSError as error:
            raise Gone from error
        if not descriptors:
            raise NoDescriptor if greeting else Gone
        return SharedRegion(descriptors[0])

    def next_request(self) -> tuple[int, int]:
        op, _, subject, _, _ = _MESSAGE.unpack(self._receive(_MESSAGE.size))
        return op, subject

    def answer(self, bits: int, status: int = 0, result: int = 0) -> None:
        self._send(_MESSAGE.pack(Op.VERDICT, status, bits, result, 0))

    def read(self, address: int, size: int, *, is_input: bool = False) -> bytes | None:
        """`is_input` says that the driver would read it too, so that the program's fault handler may map it first."""
        if size > LARGEST_READ or address >> 64:
            return None
        reply = self._ask(Op.READ_INPUT if is_input else Op.READ, address, size)
        return reply.payload if reply.ok else None

    def probe(self, address: int, size: int) -> bytes | None:
        """Reads without a fault, which would stop a debugger. A sandbox may forbid it."""
        reply = self._ask(Op.PROBE, address, size) if size <= LARGEST_READ and not address >> 64 else None
        return reply.payload if reply and reply.ok else None

    def read_words(self, address: int, count: int, *, is_input: bool = False) -> tuple[int, ...] | None:
        data = self.read(address, 8 * count, is_input=is_input)
        return None if data is None else words(data)

    def read_text(self, address: int) -> bytes | None:
        """Only for a text that the driver would read too."""
        reply = self._ask(Op.READ_TEXT, address, LARGEST_READ)
        return reply.payload if reply.ok else None

    def write(self, address: int, data: bytes) -> None:
        self._ask(Op.WRITE, address, 0, data)

    def invoke(self, function: str, *arguments: int, scratch: bytes = b"", room: int = 0) -> Reply:
        """Calls the driver. An argument of `SCRATCH + n` points into `scratch`, grown to `room`, which comes back."""
        payload = _ARGUMENTS.pack(*arguments, *[0] * (MAX_ARGUMENTS - len(arguments))) + scratch
        return self._ask(Op.INVOKE, BY_NAME[function].number, max(room, len(scratch)), payload)

    def find(self, handles: Sequence[int]) -> tuple[int, ...]:
        """The id of each handle's object, or 0."""
        return words(self._ask(Op.FIND, 0, 0, packed(handles)).payload)

    def adopt(self, handle: int, kind: Kind) -> int:
        return self._ask(Op.ADOPT, handle, kind).value

    def stand_in(self, identity: int, handle: int, options: str) -> None:
        self._ask(Op.STAND_IN, identity, handle, os.fsencode(options))

    def module_at(self, address: int) -> str:
        return os.fsdecode(self._ask(Op.MODULE, address, 0).payload)

    def extent_at(self, address: int) -> Extent:
        return Extent.from_buffer_copy(self._ask(Op.EXTENT, address, 0).payload)

    def frames(self) -> list[LiveFrame]:
        """Of the held thread, the innermost first."""
        data = self._ask(Op.FRAMES, 0, 0).payload
        return list((LiveFrame * (len(data) // ctypes.sizeof(LiveFrame))).from_buffer_copy(data))

    def teach(self, lesson: Lesson) -> None:
        self._send(_MESSAGE.pack(Op.TEACH, 0, 0, 0, ctypes.sizeof(lesson)) + bytes(lesson))

    def tell(self, answer: bytes) -> None:
        self._send(_MESSAGE.pack(Op.TELL, 0, 0, 0, len(answer)) + answer)

    def has_hung_up(self, seconds: float = 0) -> bool:
        """Any thread may ask this."""
        poll = select.poll()
        try:
            poll.register(self._connection, select.POLLHUP)
        except ValueError:  # our own end is closed
            return True
        return bool(poll.poll(1000 * seconds))

    def _ask(self, op: Op, a: int, b: int, payload: bytes = b"") -> Reply:
        self._send(_MESSAGE.pack(op, 0, a, b, len(payload)) + payload)
        _, ok, value, _, length = _MESSAGE.unpack(self._receive(_MESSAGE.size))
        return Reply(bool(ok), value, self._receive(length) if length else b"")

    def _send(self, data: bytes) -> None:
        try:
            self._connection.sendall(data, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise Gone from error

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                part = self._connection.recv(size - len(data), socket.MSG_WAITALL)
            except OSError as error:
                raise Gone from error
            if not part:
                raise Gone
            data += part
        return data
