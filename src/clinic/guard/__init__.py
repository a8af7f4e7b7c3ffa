"""The small C library inside the user's process, its generator, and Python's side of its memory and channel."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("libclinic-guard.so")

# The environment variable that tells the guard where the supervisor listens. Without it the guard only forwards.
SOCKET_VARIABLE = "CLINIC_SOCKET"
# For `--trace`, the number of calls that the guard notes in each process.
TRACE_VARIABLE = "CLINIC_TRACE"
# Set for `--sanitize`, which the guard has to know before the drivers start their threads.
SANITIZE_VARIABLE = "CLINIC_SANITIZE"
# The user sets this to 0 to switch off the tracking of heap blocks.
HEAP_VARIABLE = "CLINIC_TRACK_HEAP"
# A guard that cannot attach leaves an empty file: the socket's path, this, and then `PID-OBSTACLE`.
UNATTACHED = "-unattached-"
TRACE_LIMIT, MOST_TRACED = 500_000, 20_000_000
