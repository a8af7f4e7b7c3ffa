"""What `triage` and `reduce` can find."""

from clinic.builder.rules import target_rule

BUG = target_rule(
    "driver-bug",
    "error",
    "driver",
    """A compiler crashes on a valid kernel, hangs on a few valid lines, or alone refuses them.

    The kernel is valid if Clinic's front end, with the target's extensions and macros, finds no error in it. The
    failure has repeated in fresh processes that ran nothing else.
    """,
)
NOT_REFUSED = target_rule(
    "crash-on-invalid-kernel",
    "error",
    "driver",
    """A compiler crashes or hangs on an invalid kernel, which it should have refused with a message.

    Mending the kernel is what helps, so the verdict is `kernel`. The failure is still worth a report.
    """,
)
HEALED = target_rule(
    "healed",
    "warning",
    "driver",
    """Under `clinic run --heal`, the driver was given a workaround in place of a source that it fails on.

    Without Clinic the program still fails, until the patch is applied.
    """,
)
BUNDLE = target_rule(
    "bundle", "note", "unknown", """Where the bundle is, and which of its files hold your full source."""
)
