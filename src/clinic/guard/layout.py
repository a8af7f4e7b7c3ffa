"""What the guard and the supervisor share: records in memory, and messages. The C declarations are made from these.

The fields that a structure names in `_atomic_` are `_Atomic` in C. docs/guard.md has the locking rule of the others.
"""

from ctypes import Structure, c_int32, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

MAX_ARGUMENTS = 14
MAX_THREADS = 4096
MAX_OBJECTS = 1 << 20  # an object's id is a serial number times this, plus its slot
RING = 16  # calls that are kept for each thread
COMMANDS = 32  # commands that are kept for the whole process
FREES = 128  # places at which memory in use was freed
ARENA = 32 << 20
LONGEST_ENTRY = 16 << 10  # in the arena
SCRATCH = 1 << 63  # added to an offset, it marks an argument of `Op.INVOKE` as a pointer into the scratch memory


class Phase(IntEnum):
    UNUSED = 0
    CHECKING = 1
    IN_DRIVER = 2
    RETURNED = 3


class State(IntEnum):
    LIVE = 0  # the program holds a reference
    LENT = 1  # it holds none, but a query or a callback handed the object back
    ATTACHED = 2  # it holds none, and only other objects keep this one alive
    DEAD = 3


class Bound(IntEnum):
    """What a kernel's parameter was last given."""

    NOTHING = 0
    BYTES = 1
    NO_VALUE = 2  # `arg_value` was NULL: local memory, or no buffer
    POINTER = 3


class Mark(IntEnum):
    """Bits of what is known of a memory object. They are part of the shape of each call that uses it."""

    UNWRITTEN = 1
    READ_ONLY = 2  # for kernels
    ADDRESSES = 4  # it starts with data that has an address of the host's in it
    FREED = 8  # the host memory that it lives in
    RAGGED = 16  # its size is no multiple of 16
    WATCHED = 32  # the program has asked to be told when it is gone
    WRITE_ONLY = 64
    PARTLY_WRITTEN = 128  # by one upload to its start


class Origin(IntEnum):
    """Where a piece of host memory comes from."""

    UNKNOWN = 0
    HEAP = 1
    MAPPING = 2
    SVM = 3
    FREED_SVM = 4
    MODULE = 5
    VIEW = 6  # of a buffer that is mapped


class Op(IntEnum):
    # From the guard. `a` is the offset of the call's record.
    HELLO = 1
    BEFORE = 2
    AFTER = 3
    BUILT = 4  # a build that runs in the background has ended; `a` is the program's id
    REPLY = 5
    # From the supervisor, while a call is held.
    READ_INPUT = 6  # as READ, for what the driver would read too: the program's fault handler may map it
    READ = 7  # `b` bytes at `a`
    READ_TEXT = 8  # as READ_INPUT, up to a NUL or `b` bytes
    WRITE = 9
    INVOKE = 10  # function `a` with `b` bytes of scratch memory; the payload is the arguments, then the scratch's start
    FIND = 11  # the ids of the handles in the payload
    ADOPT = 12  # handle `a` as an object of kind `b` that was made out of the guard's sight
    MODULE = 13  # the file that holds address `a`
    STAND_IN = 14  # the program with id `a` is built as the one with handle `b`; the payload is the options
    VERDICT = 15  # `a` is made of `Answer` bits; with STOP, the call gives `status` and the result `b`
    EXTENT = 16  # the `Extent` that holds address `a`
    FRAMES = 17  # a `LiveFrame` for each of the held call's callers
    TEACH = 18  # the payload is a `Lesson`
    PROBE = 19  # as READ, for what may well be no address
    WATCH = 20  # from the guard: as BEFORE, for a call that needs no checking
    CHECKPOINT = 21  # from the guard: a test runner's question, whose text is at `a`
    TELL = 22  # the payload is the answer to that


class Obstacle(IntEnum):
    """Why a guard could not attach to its process."""

    DESCRIPTORS = 1
    FILE_SIZE = 2
    MEMORY = 3
    SOCKET = 4


class Part(IntEnum):
    """The arrays that follow the `Region` in the shared file."""

    RINGS = 0  # `RING` records for each thread
    SLOTS = 1
    ARENA = 2  # bytes
    MOMENTS = 3


class Answer(IntEnum):
    PASS = 0
    REMEMBER = 1  # calls of this shape need not be held again
    FOLLOW = 2  # hold the call again once the driver has returned, as is always done if it failed
    STOP = 4
    TRAP = 8
    WATCH = 16  # from now on, send `Op.WATCH` for approved calls that do more than ask
    FORGET = 32  # after a checkpoint: no shape is approved any longer


class Record(Structure):
    """One call. In a ring it is its thread's own."""

    _fields_ = (
        ("sequence", c_uint64),
        ("result", c_uint64),
        ("function", c_uint16),
        ("phase", c_uint8),
        ("stopped", c_uint8),
        ("status", c_int32),
        ("unreadable", c_uint32),  # a bit for each parameter
        ("site", c_uint32),  # the native stack, as an offset into the arena
        ("script", c_uint32),  # the Python stack, likewise
        ("other_site", c_uint32),  # where its memory was freed, or its contested argument was set
        ("other_script", c_uint32),
        ("rival_site", c_uint32),  # where another thread replaced that argument
        ("rival_script", c_uint32),
        ("contested", c_uint32),  # one more than the index of an argument that another thread has replaced
        ("thread", c_uint32),  # the system's number
        ("was_held", c_uint16),
        ("in_callback", c_uint16),  # an event's
        ("content", c_uint32),  # as in a `Lesson`
        ("arrays", c_uint64),  # while it is held, the address of a text on the NumPy arrays behind its host pointer
        ("arguments", c_uint64 * MAX_ARGUMENTS),
        ("ids", c_uint64 * 3),
        ("words", c_uint64 * 10),
        ("block_start", c_uint64),  # of the heap block behind its host pointer, if that is known
        ("block_size", c_uint64),
        ("room", c_uint64),  # from that pointer to the end of what the allocator gave
        ("blocker", c_uint64),  # the id of a user event without a status that it has to wait for
        ("unordered", c_uint64),  # two bits for each of its buffers: the accesses that nothing orders before it
        ("unflushed", c_uint64),  # the id of an event that it depends on, whose command has not been flushed
    )


class Access(Structure):
    """A command's use of a buffer."""

    _fields_ = (
        ("sequence", c_uint64),
        ("number", c_uint64),  # as in a `Past`; 0 if the command's order is not known
        ("queue", c_uint64),
        ("kernel", c_uint64),  # 0 for a transfer
        ("offset", c_uint64),  # for a kernel, the index of its argument
        ("size", c_uint64),  # for a kernel, 1 if the global ids start from 0
        ("function", c_uint32),
        ("site", c_uint32),
        ("script", c_uint32),
        ("writes", c_uint32),  # of a transfer
    )


class Past(Structure):
    """A set of commands, by their numbers. Those that lie more than 64 back count as in it."""

    _fields_ = (
        ("newest", c_uint64),
        ("missing", c_uint64),  # bit n is set if the command `newest - n` is not in it
        ("is_gated", c_uint64),  # it waits for the host, so it may come to hold any command
    )


class Slot(Structure):
    """One object, live or lately dead. It is under the table lock, but for what `clSetKernelArg` reads without it."""

    _atomic_ = (
        *("handle", "id", "digest", "state", "chain", "bindings"),
        *("context", "size", "handovers", "watched", "marks"),
    )
    _fields_ = (
        ("handle", c_uint64),
        ("id", c_uint64),
        ("digest", c_uint64),  # equal for objects that no rule can tell apart
        ("state", c_uint8),
        ("chain", c_uint32),  # the next slot in its bucket, or in the free list
        ("bindings", c_uint64),  # for a kernel, the address of its bindings in the program's own memory
        ("context", c_uint64),
        ("size", c_uint64),  # of a buffer
        ("handovers", c_uint32),  # times that a kernel's argument was set by another thread than before
        ("watched", c_uint32),  # how many more of its calls are placed, and its launches paused
        ("marks", c_uint32),
        ("kind", c_uint8),  # the first field that is not atomic
        ("foreign", c_uint8),  # its references are not counted: a root device, or made out of the guard's sight
        ("lent", c_uint8),
        ("binding_count", c_uint32),
        ("mapping", c_uint32),  # the slot of a memory object's first mapping, or of a mapping's next
        ("parent", c_uint64),
        ("written", c_uint64),  # bytes, for `Mark.PARTLY_WRITTEN`
        ("drained", c_uint64),  # a queue's commands up to this sequence number are known to have finished
        ("flushed", c_uint64),
        ("past", Past),  # what an event stands for, or what a queue's next command has to follow
        ("enqueued", Past),  # all of a queue's commands
        ("accesses", Access * 2),  # a buffer's last, and an earlier one
        ("fetched", c_uint64),  # the last command that read, mapped or copied a memory object
        ("blocker", c_uint64),  # of an event or a queue, as in a record
        ("references", c_uint32),
        ("children", c_uint32),
        ("pins", c_uint32),
        ("changes", c_uint32),  # builds of a program, statuses given to a user event
        ("released_site", c_uint32),
        ("released_script", c_uint32),
        ("launcher", c_uint32),  # the one thread that has launched it, or all ones for several
        ("is_out_of_order", c_uint32),
        ("freed_site", c_uint32),
        ("freed_script", c_uint32),
        ("content", c_uint32),  # as in a `Lesson`, until a command may have changed it
        ("filled_site", c_uint32),  # for that, and for `Mark.ADDRESSES`
        ("filled_script", c_uint32),
        ("filled_by", c_uint32),
        ("address_offset", c_uint32),
        ("disguise", c_uint32),  # of a queue that profiles only for the trace: one more than the moment that made it
        ("made", Record),
    )


class Setter(Structure):
    """Who set an argument, and to what."""

    _fields_ = (
        ("content", c_uint64),  # its first bytes
        ("thread", c_uint32),
        ("launches", c_uint32),  # that the thread had made by then
        ("site", c_uint32),
        ("script", c_uint32),
    )
    _atomic_ = tuple(name for name, _ in _fields_)


class Binding(Structure):
    _atomic_ = ("how", "size", "value", "id")
    _fields_ = (
        ("how", c_uint64),
        ("size", c_uint64),
        ("value", c_uint64),
        ("id", c_uint64),
        ("setter", Setter),
        ("displaced", Setter),  # the last one of another thread
    )


class Frame(Structure):
    """A stack in the arena is a count of these, in a word, and then the frames. Names are offsets of C strings."""

    _fields_ = (("file", c_uint32), ("function", c_uint32), ("offset", c_uint64))  # a Python frame's offset is its line


class LiveFrame(Structure):
    """A frame of a thread that is held. The registers are x86-64's rbx, rbp and r12 to r15."""

    _fields_ = (("place", Frame), ("address", c_uint64), ("bottom", c_uint64), ("registers", c_uint64 * 6))


class Extent(Structure):
    _fields_ = (
        ("origin", c_uint64),
        ("start", c_uint64),
        ("size", c_uint64),
        ("slack", c_uint64),
        ("place", Frame),  # the address itself if it is in a module; for a mapping, the code that made it
        ("site", c_uint32),  # where SVM was freed
        ("script", c_uint32),
    )


class Lesson(Structure):
    """What the supervisor has found behind a held call's host pointer."""

    _fields_ = (
        ("low", c_uint64),  # if `high` is not 0, calls from this place are held unless their memory lies in between
        ("high", c_uint64),
        ("content", c_uint32),  # its number for the type of the data
        ("holds_wait", c_uint32),  # the thread's next wait is to be held
        ("is_opaque", c_uint32),  # no caller has symbols, so other places with the same innermost one are alike
    )


class Ending(Structure):
    """How the process ended, as far as the guard saw."""

    _fields_ = (
        ("signal", c_int32),
        ("code", c_int32),
        ("address", c_uint64),
        ("exited", c_int32),
        ("status", c_int32),
        ("thread", c_int32),  # the index of its ring, or -1 for a thread that never called OpenCL
        ("site", c_uint32),
    )
    _atomic_ = tuple(name for name, _ in _fields_)


class Free(Structure):
    """Memory was freed while a command needed it. The record has that command's function, number and place."""

    _atomic_ = ("times",)
    _fields_ = (("times", c_uint64), ("command", Record))  # `times` is 0 while the record is being written


class Placement(Structure):
    """Where a `Part` lies in the shared file. It is written once, before the supervisor gets the file."""

    _fields_ = (("offset", c_uint64), ("capacity", c_uint64))


class Header(Structure):
    _fields_ = (
        ("sequence", c_uint64),
        ("last_work", c_uint64),  # the last call that succeeded and was neither a query nor clearing up
        ("last_wait", c_uint64),  # the last call or callback from which the program may know that a command has ended
        ("last_sync", c_uint64),  # the same, less releases, which wait on some drivers only
        ("commands", c_uint64),
        ("failed_creations", c_uint64),
        ("moments", c_uint64),  # with those for which there was no room
        ("skipped", c_uint64),  # calls that could not be checked
        ("frees", c_uint64),  # of memory in use
        ("faults_offered", c_uint64),  # accesses in progress whose faults go to the program's own handler
        ("offered_address", c_uint64),  # of the last such fault
        ("threads", c_uint32),
        ("blind", c_uint32),  # objects may be made or changed out of the guard's sight
        ("unseen_writes", c_uint32),  # a command has run whose buffers the guard does not know
        ("unseen_fills", c_uint32),  # the driver may write host memory that the supervisor has not heard of
        ("has_user_events", c_uint32),
        ("has_signal_handler", c_uint32),  # the program has installed one, other than for a fault or an abort
        ("is_forked", c_uint32),  # from a process that had used OpenCL
        ("slots_used", c_uint32),
        ("ending", Ending),
    )
    _atomic_ = tuple(name for name, _ in _fields_ if name != "ending")


class Region(Structure):
    """The start of the shared file. `commands` and `frees` are under the table lock."""

    _fields_ = (
        ("header", Header),
        ("parts", Placement * len(Part)),
        ("commands", Record * COMMANDS),
        ("frees", Free * FREES),
    )


class Moment(Structure):
    """A call in the trace, and its command. Times are 0 until they have come.

    It is the calling thread's own, but for the fields on its command, which are owned by whoever has taken the moment
    from the list of running commands. The driver's callback writes the atomic ones.
    """

    _atomic_ = ("seen", "outcome")
    _fields_ = (
        ("entered", c_uint64),  # the guard
        ("called", c_uint64),  # the driver
        ("returned", c_uint64),
        ("left", c_uint64),
        ("seen", c_uint64),  # the command's end
        ("times", c_uint64 * 4),  # its profiling, from `CL_PROFILING_COMMAND_QUEUED` on
        ("outcome", c_int32),
        ("is_disguised", c_uint32),  # it makes a queue, and the guard has added profiling
        ("properties", c_uint64),  # the address of a copy of the program's own
        ("properties_size", c_uint64),
        ("kernel", c_uint64),  # its digest
        ("number", c_uint64),  # its own index
        ("queue", c_uint64),  # the id of its command's
        ("event", c_uint64),
        ("next", c_uint64),  # whose event the guard holds
        ("call", Record),
    )


class Message(Structure):
    """`length` bytes of payload follow it."""

    _fields_ = (("op", c_uint32), ("status", c_int32), ("a", c_uint64), ("b", c_uint64), ("length", c_uint64))
