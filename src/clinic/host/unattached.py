"""Why a process that called OpenCL ran unchecked, though it had the guard in it."""

import glob
from typing import NamedTuple

from clinic.guard import UNATTACHED
from clinic.guard.layout import Obstacle


class Reason(NamedTuple):
    clause: str  # what follows "since"
    help: str


NO_THREAD = Reason("Clinic could not start a thread for it", "raise `ulimit -u` or `ulimit -v`")
NO_DESCRIPTOR = Reason("Clinic could not receive the memory that it shares with it", "raise `ulimit -n`")
_REASONS = {
    Obstacle.DESCRIPTORS: Reason("it has no two file descriptors to spare", "raise `ulimit -n`, to 32 at least"),
    Obstacle.FILE_SIZE: Reason(
        "its limit on the size of a file leaves no room for the memory that it would share with Clinic",
        "raise `ulimit -f` to a few megabytes",
    ),
    Obstacle.MEMORY: Reason("it has no memory to spare for Clinic's tables", "raise `ulimit -v`, `-d` or `-l`"),
    Obstacle.SOCKET: Reason(
        "it could not connect to Clinic", "run it as the same user, in no sandbox that forbids Unix sockets"
    ),
}


def reported_reasons(socket_path: str) -> list[Reason]:
    """One for each process whose guard has left a file beside the socket."""
    names = {str(obstacle.value): reason for obstacle, reason in _REASONS.items()}
    endings = (path.rpartition("-")[2] for path in sorted(glob.glob(glob.escape(socket_path + UNATTACHED) + "*")))
    return [names[ending] for ending in endings if ending in names]
