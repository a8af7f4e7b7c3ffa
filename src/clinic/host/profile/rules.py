"""The rules for the remarks of `--profile`. `remarks.py` applies them."""

from clinic.findings.rules import Rule, register


def _remark(name: str, text: str) -> Rule:
    return register(Rule(name, "note", "host", text))


REPEATED_BUILD = _remark(
    "repeated-build",
    """Under `--profile`: a process builds a source again, with the same options and for the same device.

    Even a driver that caches its binaries must preprocess the source and load the result each time. The cost is the
    time of all builds but the first. It must be at least 10 ms, and 5% of the profile's time.
    """,
)
TINY_TRANSFERS = _remark(
    "tiny-transfers",
    """Under `--profile`: one line makes at least 100 reads, writes or copies of at most 4 KiB each.

    Such a command costs about the same whatever its size. The cost is the time of those transfers, without their waits
    for earlier commands. It must be at least 10 ms, 10% of the time outside set-up and builds, and 1% of all.
    """,
)
ROUND_TRIP = _remark(
    "unchanged-round-trip",
    """Under `--profile`: the program reads more than 4 KiB from a buffer, and uploads the same bytes to that context.

    The data could have stayed on the device. Clinic compares a hash of all the bytes. The cost is the time of the
    uploads. It must be at least 10 ms, 5% of the time outside set-up and builds, and 1% of all.
    """,
)
WAIT_AFTER_LAUNCH = _remark(
    "wait-after-each-launch",
    """Under `--profile`: at least 100 times, a thread waits for one launch of at most 0.2 ms, and launches the next.

    A queue that is in order needs no wait between two launches, and each wait leaves the device without work. The cost
    is the time of the waits beyond that of the kernels. It must be at least 10 ms, 10% of the time outside set-up and
    builds, and 1% of all.
    """,
)
GROUPS_OF_ONE = _remark(
    "groups-of-one",
    """Under `--profile`: a kernel is launched as at least 1,024 work-groups of one work-item each.

    A GPU runs the work-items of one group side by side, and a CPU's compiler vectorises across them, so a group of one
    leaves most lanes unused. The cost is the time of those launches, of which a larger group saves only a part. It must
    be at least 10 ms, 10% of the time outside set-up and builds, and 1% of all. A library's own launches are left out.
    """,
)
SMALL_JOB = _remark(
    "job-too-small",
    """Under `--profile`: set-up and builds take at least 20 times as long as all the work that is done with them.

    The work is the time of the kernels and transfers, or the host's time in enqueuing and waiting for them if that is
    longer. The cost is the time of set-up and builds. It must be at least 50 ms, and half of the profile's time.
    """,
)
