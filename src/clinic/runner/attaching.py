"""Sets up what the guard needs to reach Clinic, or says why the program must run unchecked."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from clinic.errors import ClinicError
from clinic.findings.model import Finding
from clinic.guard import LIBRARY
from clinic.kernel.frontend import FrontEnd
from clinic.runner import verdict
from clinic.runner.driver_notes import driver_notes
from clinic.runner.environment import DRIVER_LOG, LENT_LOADER, SOCKET, Setting, prepare, without_guard
from clinic.runner.limits import obstacle_in_limits, save_address_space
from clinic.runner.obstacles import Obstacle, obstacle_in
from clinic.targets.drivers import Target
from clinic.workers.keeper import Keeper


class Attachment(NamedTuple):
    listener: socket.socket  # on which the guards will call
    front_end: FrontEnd


def _note(obstacle: Obstacle) -> Finding:
    return verdict.note(verdict.UNCHECKED, f"the program ran unchecked, since {obstacle.reason}", obstacle.help)


def _obstacle(program: Path | None) -> Obstacle | None:
    if not LIBRARY.exists():
        return Obstacle(f"`{LIBRARY}` is missing", "install Clinic again, on Linux and with a C compiler")
    return obstacle_in_limits() or (obstacle_in(program) if program else None)


@contextmanager
def attached(
    base: Mapping[str, str], program: Path | None, target: Target | None, traced: int
) -> Iterator[tuple[Setting, Attachment | None]]:
    """There is no attachment where the program must run without the guard. The setting has its notes at the end."""
    obstacle = _obstacle(program)
    save_address_space()
    with ExitStack() as stack:
        if not obstacle or obstacle.spares_children:
            try:
                keeper = stack.enter_context(closing(Keeper()))
                setting = prepare(keeper, base, program, target, traced)
                log = stack.enter_context((keeper.folder / DRIVER_LOG).open("w+b"))
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(str(keeper.folder / SOCKET))
                listener.listen(socket.SOMAXCONN)
                attachment = Attachment(listener, stack.enter_context(closing(FrontEnd())))
            except (ClinicError, OSError) as error:
                help = "set `TMPDIR` to a local folder with free space, and a short path without spaces or colons"
                obstacle = Obstacle(f"Clinic has no usable temporary folder ({error})", help)
        if obstacle and not obstacle.spares_children:
            yield Setting(without_guard(base, target), [], [], _note(obstacle)), None
            return
        yield setting._replace(unchecked=_note(obstacle) if obstacle else None), attachment
        setting.notes.extend(driver_notes(log.read(), keeper.folder / LENT_LOADER, target, base))
