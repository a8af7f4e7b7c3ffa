"""What the guard records of each OpenCL object, and of each argument of a kernel."""

from ctypes import Structure, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from clinic.guard.layout.calls import Record

MAX_OBJECTS = 1 << 20  # an object's id is a serial number times this, plus the index of its slot


class State(IntEnum):
    """Whether the program may use an object."""

    LIVE = 0  # the program holds a reference
    BORROWED = 1  # it holds none, but a query or a callback handed the object back
    ATTACHED = 2  # it holds none, and only other objects keep this one alive
    DEAD = 3  # the slot is in quarantine, so that a report can say where the object was released


class MemoryFlag(IntEnum):
    """Bits of what is known of a memory object. They are part of the call key of each launch that uses it."""

    UNWRITTEN = 1
    READ_ONLY = 2  # for kernels
    ADDRESSES = 4  # its first bytes contain a host address
    FREED = 8  # the host memory that it uses through `CL_MEM_USE_HOST_PTR` has been freed
    ODD_SIZE = 16  # its size is no multiple of 16
    HAS_DESTRUCTOR = 32  # the program has set a destructor callback
    WRITE_ONLY = 64  # for kernels
    PARTLY_WRITTEN = 128  # only one upload has written it, which began at its start and did not reach its end
    RECORDED = 256  # it is an argument of a launch that has been recorded into a command buffer


class BufferAccess(Structure):
    """One command's use of a buffer."""

    _fields_ = (
        ("sequence", c_uint64),
        ("number", c_uint64),  # the command's number, as in a `CompletedSet`; 0 if its order is not known
        ("queue", c_uint64),
        ("stack_id", c_uint32),
        ("py_stack", c_uint32),
        ("function", c_uint16),
        ("writes", c_uint16),  # the command is a transfer into the buffer
        # For a launch.
        ("has_zero_offset", c_uint16),  # its global ids start from 0
        ("arg_index", c_uint16),  # of the argument that is the buffer
        ("kernel", c_uint64),  # 0 for a transfer
        # For a transfer.
        ("offset", c_uint64),
        ("size", c_uint64),  # 0 if it is not known
    )


class CompletedSet(Structure):
    """The commands that have completed by some point. Commands are numbered in the order in which they are enqueued.

    Only the last 64 numbers are tracked. All older commands count as completed.
    """

    _fields_ = (
        ("newest", c_uint64),
        ("missing", c_uint64),  # bit n is set if the command `newest - n` is not in the set
        ("is_gated", c_uint64),  # the point depends on the host, as on a user event, so any command may be in the set
    )


class Slot(Structure):
    """One OpenCL object, or one mapping of a memory object. The fields for other kinds of object are 0.

    It is under the table lock. The atomic fields come first: `clSetKernelArg` uses them without the lock.
    """

    _atomic_ = (
        *("handle", "id", "state_hash", "context", "chain", "state"),
        *("size", "memory_flags", "bindings", "owner_changes", "watched_calls"),
    )
    _fields_ = (
        # Atomic, for every kind.
        ("handle", c_uint64),  # of a mapping, the pointer
        ("id", c_uint64),
        ("state_hash", c_uint64),  # equal for objects that no rule can tell apart
        ("context", c_uint64),  # the context's id
        ("chain", c_uint32),  # the index of the next slot in its hash bucket, or in the free list
        ("state", c_uint8),
        # Atomic, for a memory object.
        ("size", c_uint64),  # only of a buffer
        ("memory_flags", c_uint32),
        # Atomic, for a kernel.
        ("bindings", c_uint64),  # the address of its array of `Binding`s, which is not in the shared file
        ("owner_changes", c_uint32),  # how often an argument was set by another thread than the time before
        ("watched_calls", c_uint32),  # for this many more calls, stacks are recorded and launches are delayed
        # For every kind. A new slot is cleared with `memset` from `kind` on.
        ("kind", c_uint8),
        ("foreign", c_uint8),  # its references are not counted: it is a root device, or the guard did not see it made
        ("was_borrowed", c_uint8),  # a query has returned it, which gives the program no reference
        ("references", c_uint32),  # that the program holds
        ("children", c_uint32),  # the number of objects that keep it alive, as a kernel does its program
        ("pins", c_uint32),  # the number of pending callbacks that will be given it; 1 for a sub-device in a context
        ("parent", c_uint64),  # the id of the object that it keeps alive
        ("released_stack_id", c_uint32),  # where the program released its last reference
        ("released_py_stack", c_uint32),
        ("made", Record),  # the call that created it
        # For a program or a user event.
        ("changes", c_uint32),  # the number of builds, or of statuses that were set
        # For a kernel.
        ("binding_count", c_uint32),  # the length of `bindings`, which may exceed the number of its parameters
        ("launcher", c_uint32),  # the one thread that has launched it, or all ones if several have
        ("exec_info", c_uint64),  # for `c/saved/`, the address of what `clSetKernelExecInfo` has set
        # For a memory object. A mapping uses the first field too.
        ("mapping", c_uint32),  # the index of the slot of its first mapping; of a mapping, that of the next
        ("written", c_uint64),  # the number of bytes, for `MemoryFlag.PARTLY_WRITTEN`
        ("fetched", c_uint64),  # the sequence number of the last command that read, mapped or copied it
        ("accesses", BufferAccess * 2),  # the last access, and the last one before that which may have written
        ("content", c_uint32),  # the `SitePolicy.content` of its data, until a command may have changed that
        ("filled_by", c_uint32),  # the function that last uploaded data to its start
        ("filled_stack_id", c_uint32),  # where that was called
        ("filled_py_stack", c_uint32),
        ("freed_stack_id", c_uint32),  # for `MemoryFlag.FREED`
        ("freed_py_stack", c_uint32),
        ("address_offset", c_uint32),  # for `MemoryFlag.ADDRESSES`, where the first address lies
        ("storage_state", c_uint64),  # for `c/saved/`, the address of its `StorageState`; a sub-buffer has none
        # For a queue.
        ("is_out_of_order", c_uint32),
        ("hidden_profiling", c_uint32),  # if only Clinic needs profiling, the arena's offset of the given properties
        ("drained", c_uint64),  # its commands up to this sequence number are known to have finished
        ("flushed", c_uint64),  # and those up to this one have been flushed
        ("enqueued", CompletedSet),  # what has completed once all of its commands have
        # For a queue or an event.
        ("completed", CompletedSet),  # what has completed when the queue's next command starts, or when the event has
        ("blocker", c_uint64),  # as in a `Record`
        ("launch_position", c_uint64),  # likewise, for an event
        ("late_outputs", c_uint64),  # for `--record`, not 0 while the outputs of an event's launch are still being read
    )


class BindingKind(IntEnum):
    """What a kernel's argument was last set to."""

    NOTHING = 0
    BYTES = 1
    NO_VALUE = 2  # `arg_value` was NULL: local memory, or no buffer
    POINTER = 3  # to shared virtual memory


class Setter(Structure):
    """Which thread set a kernel's argument, where, and to what."""

    _fields_ = (
        ("content", c_uint64),  # the first eight bytes of the value
        ("thread", c_uint32),
        ("launches", c_uint32),  # the number of launches that the thread had made by then
        ("stack_id", c_uint32),
        ("py_stack", c_uint32),
    )
    _atomic_ = tuple(name for name, _ in _fields_)


class Binding(Structure):
    """One argument of a kernel."""

    _atomic_ = ("kind", "size", "value", "id", "bytes")
    _fields_ = (
        ("kind", c_uint64),  # a `BindingKind`
        ("size", c_uint64),
        ("value", c_uint64),  # 0 unless it has the size of a handle
        ("id", c_uint64),  # of the object whose handle `value` is
        ("bytes", c_uint64),  # for `c/saved/`, the address of a longer value, or of the guard's data on a pointer
        ("setter", Setter),
        ("previous_setter", Setter),  # the last one in another thread than `setter`'s
    )
