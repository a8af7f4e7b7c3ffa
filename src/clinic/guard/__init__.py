"""The guard, a small C library inside the user's process, and the Python that builds it and talks to it.

`c/` has the library, and `layout/` the structures that it shares with Python. `generate.py` and `build.py` compile it.
`channel.py` and `region.py` are the supervisor's ends of its socket and of its shared file.
"""

from pathlib import Path

LIBRARY = Path(__file__).with_name("libclinic-guard.so")

# The environment variable that tells the guard where the supervisor listens. Without it the guard only forwards calls.
SOCKET_VARIABLE = "CLINIC_SOCKET"
# For `--trace`, the number of calls that the guard records in each process.
TRACE_VARIABLE = "CLINIC_TRACE"
# Set for `--profile`.
PROFILE_VARIABLE = "CLINIC_PROFILE"
# Set for `--sanitize`, which the guard has to know before the drivers start their threads.
SANITIZE_VARIABLE = "CLINIC_SANITIZE"
# For `--record`, the path of the file with the counts of the whole run.
RECORD_VARIABLE = "CLINIC_RECORD"
# Set for `--as-gpu`.
AS_GPU_VARIABLE = "CLINIC_AS_GPU"
# The folder that Clinic has added to the library path, for a machine without an ICD loader.
FALLBACK_LOADER_VARIABLE = "CLINIC_FALLBACK_LOADER"
# The user sets this to 0 to switch off the tracking of heap blocks.
HEAP_VARIABLE = "CLINIC_TRACK_HEAP"
# A guard that cannot attach leaves a symbolic link to its program. The link's path is the socket's, followed by this
# text and `PID.SERIAL-OBSTACLE`.
UNATTACHED = "-unattached-"

RECORD_LIMIT = 4096  # the default size of a recording in MiB, which holds a launch with 1 GiB of any data
MOST_LAUNCH_RANGES = 1024  # that `--launch` may have
TRACE_LIMIT = 500_000  # the default number of calls that are traced in each process
MAX_TRACE_LIMIT = 20_000_000  # the largest such number that the windows of the shared file can hold
