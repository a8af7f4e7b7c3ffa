"""Writes the results of a miscompile's triage into its bundle."""

from clinic.findings.model import Workaround
from clinic.kernel.source.edits import encoded
from clinic.miscompiles.bundle.bug_report import bug_report, report_without_code
from clinic.miscompiles.bundle.folder import program_of, record
from clinic.miscompiles.bundle.reproducer import reproducer
from clinic.miscompiles.model import Miscompile, ReducedLaunch
from clinic.triager.bundle.bundle import Bundle, shareable
from clinic.triager.case import Case
from clinic.triager.reduce.pool import Candidate


def has_report(bundle: Bundle) -> bool:
    """Whether some run has written a report with its reproducer."""
    return all((bundle.folder / name).is_file() for name in ("report.md", "reproduce.c"))


def write_results(
    bundle: Bundle,
    case: Case,
    miscompile: Miscompile,
    reduced: ReducedLaunch | None,
    workaround: Workaround | None,
    healed: Candidate | None,
    may_be_sent: bool,
) -> None:
    """Writes what there is. An earlier run's workaround and report stay unless this run has its own.

    `may_be_sent` says that `reduced` is no longer mostly the user's own source, options and data.
    """
    described: dict[str, str] | None = None
    if workaround and healed:
        bundle.write("workaround.cl", encoded(healed.text))
        bundle.write("workaround.patch", case.patch(healed.text))
        bundle.keep_options(workaround_options=shareable(healed).options)
        described = {"verified": workaround.verified}
    else:
        workaround = None
    if reduced:
        bundle.keep(program_of(reduced.spec))
        record(bundle, reduced.spec, miscompile, reduced.miscompile.disagreement.sides[0].result)
    if reduced and may_be_sent:
        bundle.write("reproduce.c", reproducer(reduced).encode())
        bundle.write("report.md", bug_report(miscompile, reduced, workaround).encode())
        bundle.describe(reduced_options=program_of(reduced.spec).options)
        if workaround and described:
            described["description"] = workaround.description
    elif not has_report(bundle):
        bundle.remove("reproduce.c")
        bundle.write("report.md", report_without_code(miscompile, has_workaround=bool(workaround)).encode())
    bundle.describe(verdict=miscompile.cause.verdict, workaround=described)
