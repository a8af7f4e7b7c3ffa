"""Puts the listing of a recording into rows and sentences. All of its text may come from somebody else."""

from collections.abc import Iterator

from clinic.findings.model import ListedLaunch, ListedOmission, Listing
from clinic.findings.text import location_name, printable
from clinic.findings.words import by

Rows = list[list[str]]
_WIDEST = 100  # characters in one line of a cell, since the widest sets the width of every row


def cell(*lines: str | None) -> str:
    shown = (printable(line[: _WIDEST + 1]) for line in lines if line)
    return "\n".join(line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…" for line in shown)


def range_lines(launch: ListedLaunch) -> Iterator[str]:
    if launch.global_size is None:
        yield "varies"
        return
    yield by(launch.global_size) or "none"
    if launch.local_size is not None:
        yield f"groups of {by(launch.local_size)}"
    if any(launch.offset or ()):
        yield f"from ({', '.join(map(str, launch.offset or ()))})"


def launch_rows(listing: Listing) -> Rows:
    rows = [["launch", "kernel", "range", "arguments", "called at"]]
    for launch in listing.launches:
        is_folded = launch.count > 1
        numbers = (
            [f"{launch.first} to {launch.last}", f"({launch.count} of them)"] if is_folded else [str(launch.first)]
        )
        rows.append(
            [
                cell(*numbers),
                cell(launch.kernel, f"on {launch.target}" if len(listing.devices) > 1 else None, launch.problem),
                cell(*range_lines(launch)),
                cell(*(f"{name}: {text}" for name, text in launch.arguments.items())),
                cell(location_name(launch.location)[-_WIDEST:] if launch.location else None),
            ]
        )
    return rows


def omission_rows(omissions: list[ListedOmission]) -> Rows:
    rows = ([cell(each.kernel), str(each.launches), printable(each.reason)] for each in omissions)
    return [["not recorded", "launches", "why"], *rows]


def fact_rows(listing: Listing) -> Rows:
    """The first row has the file's name, and serves as the heading."""
    ending = "" if listing.program_status is None else f", which ended with status {listing.program_status}"
    maker = "you, on this machine" if listing.is_own else "not you on this machine, so running it takes `--trust`"
    rows = [["recording", cell(listing.path)], ["program", cell(listing.program or "unknown") + ending]]
    rows += (["device", cell(f"{each.target}: {each.description}")] for each in listing.devices)
    rows += [["holds", listing.holds], ["made by", maker]]
    if listing.is_sanitized:
        rows.append(["results", "come from kernels that `--sanitize` had instrumented"])
    if not listing.is_complete:
        rows.append(["incomplete", "Clinic was killed or the disk was full, so launches may be missing without notice"])
    return rows
