"""The sums that the guard keeps for `--profile`. Times are in nanoseconds. All of it is under the table lock."""

from ctypes import Structure, c_uint16, c_uint32, c_uint64
from enum import IntEnum

PROFILE_ROWS = 1 << 15
PROFILED_DEVICES = 32
KEPT_INTERVALS = 512  # of each device, for commands that overlap
RECENT_BUILDS = 256
TINY_TRANSFER = 4096  # bytes, at most
SMALL_LAUNCH = 200_000  # a kernel's time on the device, at most
MANY_GROUPS = 1024  # fewer groups of one work-item may be meant as one for each core


class RowFlag(IntEnum):
    """Bits that keep apart the calls from one call site."""

    FAILED = 1
    BLOCKS = 2
    BEHIND = 4  # it blocks, and earlier commands were not known to have ended
    TINY = 8  # a transfer of a buffer or of SVM, of at most `TINY_TRANSFER` bytes
    UNCHANGED = 16  # it uploads what the call of the row `other` has downloaded
    GROUPS_OF_ONE = 32  # a launch of at least `MANY_GROUPS` groups of one work-item
    FROM_HOST = 64  # a new memory object is filled from host memory, or an SVM copy's source is no SVM
    TO_HOST = 128  # an SVM copy's destination is no SVM
    NESTED = 256  # it was made in a callback, so that its time may be part of another call's


class ProfileRow(Structure):
    """The calls of one function that agree in their call site, their subject, their device and their flags."""

    _fields_ = (
        ("key", c_uint64),  # a hash of those
        ("subject", c_uint64),  # a kernel's state hash, or an image's format
        ("device", c_uint64),  # the id of the queue's device
        ("stack_id", c_uint32),
        ("py_stack", c_uint32),
        ("function", c_uint16),
        ("flags", c_uint16),
        ("other", c_uint32),  # a row's index: that of the download, or of the wait after a launch
        ("calls", c_uint64),
        ("amount", c_uint64),  # bytes, or for an image pixels
        ("host_time", c_uint64),  # in the driver
        ("timed", c_uint64),  # the commands for which the driver has given times
        ("device_time", c_uint64),
        # Small launches that were waited for one by one, although only another launch followed.
        ("awaited", c_uint64),
        ("awaited_time", c_uint64),  # of those waits, beyond the kernels' own time
        ("unreturned", c_uint64),  # downloads that were hashed since the last one that was uploaded unchanged
    )


class BusyInterval(Structure):
    _fields_ = (("start", c_uint64), ("end", c_uint64))


class DeviceUse(Structure):
    """When one device was running commands, by its own clock."""

    _fields_ = (
        ("id", c_uint64),
        ("first_start", c_uint64),
        ("last_end", c_uint64),
        ("busy", c_uint64),  # commands that overlap count once
        ("own_at_first", c_uint64),  # `ProfileSums.own_time` when its first command was enqueued
        ("own_at_last", c_uint64),
        ("interval_count", c_uint64),
        ("intervals", BusyInterval * KEPT_INTERVALS),  # the latest, disjoint and in order
    )


class BuildTime(Structure):
    _fields_ = (("sequence", c_uint64), ("time", c_uint64))


class ProfileSums(Structure):
    """The sums of one process."""

    _fields_ = (
        ("own_time", c_uint64),  # Clinic's, in all threads
        ("outside_time", c_uint64),  # between the first call and the last, while no thread was in a call
        ("last_left", c_uint64),
        ("threads_inside", c_uint64),
        ("row_count", c_uint64),
        ("device_count", c_uint64),
        ("builds", BuildTime * RECENT_BUILDS),  # by their sequence numbers, modulo the length
        ("devices", DeviceUse * PROFILED_DEVICES),
        ("rows", ProfileRow * PROFILE_ROWS),  # the first is not used
        ("index", c_uint16 * (2 * PROFILE_ROWS)),  # a hash table of the rows
    )
