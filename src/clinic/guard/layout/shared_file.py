"""The file in memory that a guard shares with the supervisor: a `Region`, followed by one array for each `Part`."""

from ctypes import Structure, c_int32, c_uint32, c_uint64
from enum import IntEnum

from clinic.guard.layout.calls import Record
from clinic.guard.layout.host_memory import FreeInUse

MAX_THREADS = 4096  # that use OpenCL at one time
RING = 16  # the number of recent calls that are kept for each thread
COMMANDS = 32  # the number of recent commands that are kept for the whole process
FREES = 128  # the number of `FreeInUse` entries
ARENA = 32 << 20  # bytes for stacks, names and launch filters
LONGEST_ENTRY = 16 << 10  # bytes of one of those


class Part(IntEnum):
    """The arrays that follow the `Region` in the shared file."""

    RINGS = 0  # `RING` records for each thread
    SLOTS = 1
    ARENA = 2  # bytes
    TRACE_EVENTS = 3


class Placement(Structure):
    """Where a `Part` lies in the shared file. It is written once, before the supervisor gets the file."""

    _fields_ = (("offset", c_uint64), ("capacity", c_uint64))


class ExitInfo(Structure):
    """How the process ended, as far as the guard saw."""

    _fields_ = (
        ("signal", c_int32),
        ("code", c_int32),  # the signal's `si_code`
        ("address", c_uint64),  # of the fault
        ("exited", c_int32),
        ("status", c_int32),  # that was given to `exit`
        ("thread", c_int32),  # the index of the thread's ring, or -1 for a thread that never called OpenCL
        ("stack_id", c_uint32),
    )
    _atomic_ = tuple(name for name, _ in _fields_)


class UnseenWrites(IntEnum):
    """Bits that say that a command has run whose buffers the host rules do not know."""

    UNKNOWN = 1
    FOLLOWED = 2  # `--sanitize` knows what it has written


class Header(Structure):
    """The counters and flags of the whole process."""

    _fields_ = (
        # Sequence numbers.
        ("sequence", c_uint64),  # of the latest call
        ("last_work", c_uint64),  # of the last call that succeeded and was neither a query nor part of cleaning up
        ("last_wait", c_uint64),  # of the last call or callback from which the program may know that a command ended
        ("last_sync", c_uint64),  # the same without releases, which wait on some drivers only
        # Counters.
        ("commands", c_uint64),
        ("failed_creations", c_uint64),  # of memory objects
        ("trace_events", c_uint64),  # including those that did not fit into the file
        ("skipped", c_uint64),  # calls that could not be checked
        ("frees", c_uint64),  # of memory in use
        ("unrecorded_printers", c_uint64),  # launches that `--record` has left out, of kernels that may print
        (
            "failed_user_events",
            c_uint64,
        ),  # under `--record`, those that are about to get a negative status, or have one
        ("threads", c_uint32),  # rings that have been used
        ("slots_used", c_uint32),
        # Faults in the guard's own reads and writes that are passed to the program's handler.
        ("faults_offered", c_uint64),  # the number of such accesses in progress
        ("offered_address", c_uint64),  # of the last such fault
        # Flags, which are never cleared.
        ("blind", c_uint32),  # objects may have been made or changed by calls that the guard did not see
        ("unseen_writes", c_uint32),  # `UnseenWrites` bits
        ("unseen_fills", c_uint32),  # the driver may write host memory that the supervisor has not heard of
        ("has_user_events", c_uint32),
        ("has_callbacks", c_uint32),  # the driver has been given code of the program's to run between its commands
        ("uses_usm", c_uint32),  # the program has allocated unified shared memory
        ("has_signal_handler", c_uint32),  # the program has installed one, other than for a fault or an abort
        ("is_forked", c_uint32),  # from a process that had used OpenCL
        ("has_run_counts", c_uint32),  # it has mapped the file that `--record` needs
        ("ending", ExitInfo),
    )
    _atomic_ = tuple(name for name, _ in _fields_ if name != "ending")


class Region(Structure):
    """The start of the shared file. `commands` and `frees` are under the table lock."""

    _fields_ = (
        ("header", Header),
        ("parts", Placement * len(Part)),
        ("commands", Record * COMMANDS),
        ("frees", FreeInUse * FREES),
        ("profile_offset", c_uint64),  # of the `ProfileSums` in the file, or 0
    )
