"""Has the driver build another source in a program's place; the guard's `stand_ins.c` hides that."""

from clinic.guard.channel import packed, signed, words
from clinic.guard.layout import SCRATCH
from clinic.host.builds import Program, Remedy


def stand_in(program: Program, remedy: Remedy | None) -> None:
    """For the build that is held, and all that follows from it. Without a remedy, the program is itself again."""
    channel, handle = program.process.channel, 0
    if remedy and program.context:
        room = channel.invoke(
            "clCreateProgramWithSource",
            program.context.handle,
            1,
            SCRATCH + 8,
            0,
            SCRATCH,
            scratch=packed([0, SCRATCH + 16]) + remedy.source + b"\0",
        )
        handle = room.value if room.ok and not signed(words(room.payload)[0]) else 0
    if handle or program.build.remedy:
        channel.invoke("clRetainProgram", program.handle)
        channel.stand_in(program.id, handle, remedy.options if remedy else "")
    program.build.remedy = remedy if handle else None
