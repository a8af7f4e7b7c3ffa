"""What the guard records of each OpenCL call."""

from ctypes import Structure, c_int32, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

MAX_ARGUMENTS = 16  # `clCommandCopyBufferRectKHR` has this many, and no function has more


class Phase(IntEnum):
    """How far a call has got."""

    UNUSED = 0
    CHECKING = 1
    IN_DRIVER = 2
    RETURNED = 3


class HoldReason(IntEnum):
    """Why the guard holds a call before the driver gets it. Only the debug log reads this."""

    NONE = 0
    NO_KEY = 1  # it can match no other call, as when it names an object that the guard does not know
    NEW_KEY = 2
    NEW_SITE = 3  # or its host pointer lies outside the range that the site policy has approved
    WAIT = 4  # the site policy of an earlier call has asked for the thread's next wait


class LaunchMode(IntEnum):
    """How a launch is made under `--sanitize`."""

    ORIGINAL = 0
    BREAKS_RULE = 1  # the original is launched, without asking for a plan
    INSTRUMENTED = 2
    AWAITED = 3  # as INSTRUMENTED, and the guard waits briefly for it


class Record(Structure):
    """One call, with its arguments and what the guard found out about it. Only the calling thread writes it.

    The guard clears the fields before `arguments` at the start of every call. The fast path of `clSetKernelArg` leaves
    stale values in those later fields that it does not use.
    """

    _fields_ = (
        ("sequence", c_uint64),
        ("result", c_uint64),
        ("function", c_uint16),  # an index into `api.functions.FUNCTIONS`
        ("phase", c_uint8),
        ("stopped", c_uint8),  # the supervisor kept the call from the driver
        ("status", c_int32),
        ("unreadable", c_uint32),  # bit n is set if parameter n points to memory that cannot be read
        ("stack_id", c_uint32),
        ("py_stack", c_uint32),
        ("other_stack_id", c_uint32),  # where its memory was freed, or where its thread set the contested argument
        ("other_py_stack", c_uint32),
        ("rival_stack_id", c_uint32),  # where another thread replaced that argument
        ("rival_py_stack", c_uint32),
        ("contested", c_uint32),  # for a launch, 1 + the index of an argument that another thread has replaced
        ("thread", c_uint32),  # the operating system's thread id
        ("was_held", c_uint8),
        ("hold_reason", c_uint8),
        ("in_callback", c_uint16),  # the call was made inside an event callback
        ("content", c_uint32),  # the `SitePolicy.content` that the supervisor gave for this call
        ("launch_mode", c_uint32),  # a `LaunchMode`
        ("arrays", c_uint64),  # while it is held, the address of a text that describes the NumPy arrays of its data
        ("arguments", c_uint64 * MAX_ARGUMENTS),
        ("ids", c_uint64 * 3),  # of the objects among its arguments; the API table gives each an `id_slot`
        ("words", c_uint64 * 10),  # copies of its small arrays, such as work sizes; the table gives each a `word_slot`
        ("block_start", c_uint64),  # of the heap block that its host pointer points into, if that is known
        ("block_size", c_uint64),
        ("bytes_left", c_uint64),  # from that pointer to the end of the block, with the allocator's padding
        ("blocker", c_uint64),  # the id of a user event that the call has to wait for, and that has no status yet
        ("unordered", c_uint64),  # bit 2 * n + m is set if the command is not ordered after `accesses[m]` of buffer n
        ("unflushed", c_uint64),  # the id of an event that it depends on, whose command has not been flushed
        # For `--sanitize`.
        ("saved_launch", c_uint64),  # while the guard asks for a plan, the address of the `SavedLaunch`
        ("launch_position", c_uint64),  # once it has completed, so have its queue's launches up to this position
    )


class TraceEvent(Structure):
    """A call in the trace, with the command that it enqueued. Times are in nanoseconds, and 0 until they are known.

    Only the calling thread writes it, with two exceptions. The fields on its command belong to the thread that has
    taken it from the list of running commands, and the driver's event callback writes the atomic ones.
    """

    _atomic_ = ("seen", "outcome", "users")
    _fields_ = (
        ("entered", c_uint64),  # when the call entered the guard
        ("called", c_uint64),  # when the guard called the driver
        ("returned", c_uint64),  # when the driver returned
        ("left", c_uint64),  # when the call left the guard
        ("seen", c_uint64),  # when the guard learned that the command had ended
        ("times", c_uint64 * 4),  # the command's profiling times, from `CL_PROFILING_COMMAND_QUEUED` on
        ("outcome", c_int32),  # the command's final execution status
        ("added_profiling", c_uint32),  # the `hidden_profiling` of the queue that the call creates
        ("loading", c_uint64),  # how long the loader took to load the drivers, before the call was held
        ("is_pooled", c_uint32),  # it is in private memory, since only `--profile` needs it
        ("users", c_uint32),  # counts the call, the list of running commands and the event callback
        ("kernel", c_uint64),  # the state hash of the call's kernel
        ("row", c_uint64),  # the index of its `ProfileRow`, or 0
        ("queue", c_uint64),  # the id of the command's queue
        ("event", c_uint64),  # the handle of the command's event, which the guard has retained
        ("next", c_uint64),  # the address of the next trace event in the list of running commands
        ("call", Record),
    )
