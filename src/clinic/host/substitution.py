"""Has the driver build a replacement source for a program. The guard's `substitution.c` hides this from the user."""

from collections.abc import Callable

from clinic.guard.channel import Channel, packed, signed, words
from clinic.guard.layout.messages import SCRATCH
from clinic.host.hooks import Decision, Hook
from clinic.host.state.held_call import HeldCall
from clinic.host.state.process import Process
from clinic.host.state.programs import Program
from clinic.host.state.sources import ParsedSource, ReplacementSource


def create_program(channel: Channel, context: int, source: bytes) -> int:
    """Creates a program inside the user's process, and gives its handle, or 0 if the driver refuses."""
    # The scratch memory holds the status, a pointer to the text, and the text.
    scratch = packed([0, SCRATCH + 16]) + source + b"\0"
    reply = channel.invoke("clCreateProgramWithSource", context, 1, SCRATCH + 8, 0, SCRATCH, scratch=scratch)
    return reply.value if reply.ok and not signed(words(reply.payload)[0]) else 0


def substitute(program: Program, replacement_source: ReplacementSource | None) -> None:
    """Makes the held build, and all later uses of the program, apply to the replacement. None undoes that."""
    channel, handle = program.process.channel, 0
    if replacement_source and program.context:
        handle = create_program(channel, program.context.handle, replacement_source.source)
    if handle or program.build.replacement_source:
        channel.invoke("clRetainProgram", program.handle)
        channel.substitute(program.id, handle, replacement_source.options if replacement_source else "")
    program.build.replacement_source = replacement_source if handle else None


class Substitution(Hook):
    """Asks `replacement_for` about the source of each build, and has the driver build what that returns."""

    def __init__(
        self,
        replacement_for: Callable[[Process, ParsedSource], ReplacementSource | None],
        on_binary: Callable[[Process, ParsedSource], None],
    ) -> None:
        """`on_binary` is given the source of a binary that is built, if that is known. It cannot be replaced."""
        self._replacement_for = replacement_for
        self._on_binary = on_binary

    def before(self, call: HeldCall, decision: Decision) -> None:
        program = call.object("program", Program) if decision.starts_build else None
        if program and program.build.source is not None:
            whole_sources = (parsed for parsed in program.build.parsed if parsed.unit.is_whole)
            replacements = (self._replacement_for(call.process, parsed) for parsed in whole_sources)
            substitute(program, next(filter(None, replacements), None))
        elif program:
            for parsed in program.build.parsed:
                self._on_binary(call.process, parsed)
