"""The rules of `clinic triage`, `clinic reduce` and `clinic run --heal`."""

from clinic.builder.rules import target_rule

BUG = target_rule(
    "driver-bug",
    "error",
    "driver",
    """A compiler crashes on a valid kernel, hangs on a few valid lines, or alone refuses them.

    The reduced kernel and its options use only what Clinic knows the spec to define, within the device's limits,
    extensions and language versions. The failure has repeated in fresh processes that ran nothing else.
    """,
)
NOT_REFUSED = target_rule(
    "crash-on-invalid-kernel",
    "error",
    "kernel",
    """A compiler crashes or hangs on an invalid kernel, which it should have refused with a message.

    The kernel has to be fixed, so the verdict is `kernel`. The failure is still worth a report.
    """,
)
HEALED = target_rule(
    "healed",
    "warning",
    "driver",
    """Under `clinic run --heal`, the driver was given a workaround in place of a source that it fails on.

    For a crash or a hang, the workaround gave the original's results on another driver, with inputs that reach the
    changed code. Where no other driver builds the original, it is one of the rewrites that keep the meaning by the
    rules of OpenCL C.

    For wrong results, `clinic triage` has verified the workaround on the inputs of a recording, with the same source,
    headers, options, driver version and device. The warning names the file that holds it; delete that to drop it.

    The driver is blamed only if triage proves that. Without Clinic the program still fails, until the patch is applied.
    """,
)
NOT_HEALED = target_rule(
    "not-healed",
    "note",
    "unknown",
    """Under `clinic run --heal`, the driver was given a source as it is, although it may fail on it.

    Either a trial build failed, and no workaround was found that could be shown to keep the results. The program may
    still work: a hang may be a slow build, and a crash after the build may be in a kernel that the program never uses.

    Or a workaround for wrong results is remembered, but the source, the options, the driver or the device are not
    those that it was verified for. The results may then be wrong again.
    """,
)
BUNDLE = target_rule(
    "bundle", "note", "unknown", """Where the bundle is, and which of its files hold your full source."""
)
OTHER_DIFFERENCES = target_rule(
    "other-differences",
    "note",
    "unknown",
    """Further kernels of a recording differ between drivers. One triage covers one miscompile.""",
)
