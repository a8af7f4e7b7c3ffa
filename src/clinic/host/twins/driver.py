"""Clinic's own objects in one of the program's contexts. The thread whose call is held makes the calls."""

import os
import re
from contextlib import ExitStack

from clinic.api import codes
from clinic.guard.channel import packed, signed, words
from clinic.guard.layout import SCRATCH
from clinic.host.process import Process
from clinic.host.stand_ins import program_from


class Refused(Exception):
    """The message says why a kernel cannot run with some checks."""


class Driver:
    def __init__(self, process: Process, context: int, device: int) -> None:
        self.process = process
        self.context = context
        self.device = device
        self._queue = 0

    def call(self, function: str, *arguments: int, scratch: bytes = b"", room: int = 0) -> bytes:
        reply = self.process.channel.invoke(function, *arguments, scratch=scratch, room=room)
        if status := signed(reply.value):
            raise Refused(f"`{function}` gave {codes.code_of(status).name} for the instrumented kernel")
        return reply.payload

    def make(self, function: str, *arguments: int, scratch: bytes = b"") -> int:
        """`scratch` starts at `SCRATCH + 8`."""
        reply = self.process.channel.invoke(function, *arguments, SCRATCH, scratch=bytes(8) + scratch)
        if not reply.value:
            status = codes.code_of(signed(words(reply.payload or bytes(8))[0])).name
            raise Refused(f"`{function}` gave {status} for the instrumented kernel")
        return reply.value

    def release(self, kind: str, handle: int) -> None:
        if handle:
            self.process.channel.invoke(f"clRelease{kind}", handle)

    def close(self) -> None:
        self.release("CommandQueue", self._queue)
        self._queue = 0

    @property
    def queue(self) -> int:
        """One on which nothing of the program's can hold a command back."""
        self._queue = self._queue or self.make("clCreateCommandQueue", self.context, self.device, 0)
        return self._queue

    def program(self, source: bytes, options: str) -> int:
        program = program_from(self.process.channel, self.context, source)
        scratch = packed([self.device]) + os.fsencode(options) + b"\0"
        try:
            self.call("clBuildProgram", program, 1, SCRATCH, SCRATCH + 8, 0, 0, scratch=scratch)
        except Refused as refused:
            log = self.process.query_text("CL_PROGRAM_BUILD_LOG", program, self.device) if program else ""
            self.release("Program", program)
            error = next((found[1].strip() for found in re.finditer(r"(?:error|fatal)\s*:(.*)", log)), "")
            raise Refused(f"the driver does not build it with checks{': ' * bool(error)}{error}") from refused
        return program

    def kernel(self, source: bytes, options: str, name: str) -> int:
        program = self.program(source, options)
        try:
            return self.make("clCreateKernel", program, SCRATCH + 8, scratch=name.encode() + b"\0")
        finally:
            self.release("Program", program)

    def run_once(self, source: bytes, options: str, name: str, size: int) -> bytes:
        """Launches one work-item of a kernel whose argument is a buffer of that size, and gives the buffer's bytes."""
        with ExitStack() as made:
            made.callback(self.release, "Kernel", kernel := self.kernel(source, options, name))
            made.callback(self.release, "MemObject", buffer := self.buffer(size))
            self.set(kernel, 0, packed([buffer]))
            self.call("clEnqueueNDRangeKernel", self.queue, kernel, 1, 0, SCRATCH, SCRATCH, scratch=packed([1]))
            return self.read(buffer, size)

    def set(self, kernel: int, index: int, value: bytes) -> None:
        self.call("clSetKernelArg", kernel, index, len(value), SCRATCH, scratch=value)

    def buffer(self, size: int) -> int:
        return self.make("clCreateBuffer", self.context, 0, size, 0)

    def zeros(self, size: int) -> int:
        """A buffer that is ready for any queue."""
        buffer = self.buffer(size := -(-size // 16) * 16)
        try:
            self.fill(self.queue, buffer, bytes(16), 0, size)
            self.finish()
        except Refused:
            self.release("MemObject", buffer)
            raise
        return buffer

    def fill(self, queue: int, buffer: int, pattern: bytes, offset: int, size: int) -> None:
        self.call("clEnqueueFillBuffer", queue, buffer, SCRATCH, len(pattern), offset, size, scratch=pattern)

    def finish(self) -> None:
        self.call("clFinish", self.queue)

    def read(self, buffer: int, size: int) -> bytes:
        return self.call("clEnqueueReadBuffer", self.queue, buffer, 1, 0, size, SCRATCH, room=size)
