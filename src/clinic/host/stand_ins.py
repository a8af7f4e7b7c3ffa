"""Has the driver build another source in a program's place; the guard's `stand_ins.c` hides that."""

from clinic.guard.channel import Channel, packed, signed, words
from clinic.guard.layout import SCRATCH
from clinic.host.builds import Program, Remedy


def program_from(channel: Channel, context: int, source: bytes) -> int:
    """0 if the driver refuses."""
    scratch = packed([0, SCRATCH + 16]) + source + b"\0"
    reply = channel.invoke("clCreateProgramWithSource", context, 1, SCRATCH + 8, 0, SCRATCH, scratch=scratch)
    return reply.value if reply.ok and not signed(words(reply.payload)[0]) else 0


def stand_in(program: Program, remedy: Remedy | None) -> None:
    """For the build that is held, and all that follows from it. Without a remedy, the program is itself again."""
    channel = program.process.channel
    handle = program_from(channel, program.context.handle, remedy.source) if remedy and program.context else 0
    if handle or program.build.remedy:
        channel.invoke("clRetainProgram", program.handle)
        channel.stand_in(program.id, handle, remedy.options if remedy else "")
    program.build.remedy = remedy if handle else None
