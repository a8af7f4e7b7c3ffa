"""Builds the tables of builds, targets and differences, and renders them as text."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from clinic.findings import inspection_text
from clinic.findings.difference_text import difference_rows, growth_text
from clinic.findings.listing_text import fact_rows, launch_rows, omission_rows
from clinic.findings.model import Build, InspectedLaunch, Report, TargetInfo
from clinic.findings.profile_text import profile_rows
from clinic.findings.text import painted, printable
from clinic.findings.words import binary_size, counted

STYLES = {"ok": "clean", "error": "error", "crash": "error", "hang": "error", "broken": "warning"}
# The column heading for each field of `Figures`.
_FIGURES = {
    "vector_registers": "vector regs",
    "scalar_registers": "scalar regs",
    "spills": "spills",
    "scratch": "scratch",
    "local_memory": "local",
    "private_memory": "private",
    "code_size": "code",
    "work_group_size": "max group",
    "simd_width": "SIMD",
    "occupancy": "waves",
    "occupancy_limit": "limited by",
}
_WIDTH = 120


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]  # the heading first; a cell may have several lines
    status: int = -1  # the index of the column that is coloured by `STYLES`, or -1
    remarks: Sequence[str] = ()


def _builds(builds: list[Build]) -> Iterator[Table]:
    """Yields a table of each target's result, and one of each kernel's resource use if any target reports that."""
    rows = [
        (each.target, each.status, each.failure.stage if each.failure else "", f"{each.seconds:.2f} s", each.compiler)
        for each in builds
    ]
    remarks: list[str] = []
    for build in builds:
        remarks += (f"{build.target}: {remark}" for remark in build.remarks)
        if build.emitted:
            remarks.append(f"{build.target}: wrote {build.emitted}")
    kernels = sorted(((k, build.target) for build in builds for k in build.kernels), key=lambda pair: pair[0].name)
    shown = [name for name in _FIGURES if any(getattr(kernel, name) is not None for kernel, _ in kernels)]
    yield Table([("target", "result", "at", "time", "compiler"), *rows], 1, () if shown else remarks)
    if shown:
        values = ([k.name, target, *(getattr(k, name) for name in shown)] for k, target in kernels)
        figures = [["?" if value is None else str(value) for value in row] for row in values]
        heading = ["kernel", "target", *(_FIGURES[name] for name in shown)]
        yield Table([heading, *figures], remarks=["memory and code are in bytes; ? is unknown", *remarks])


def _summary_lines(target: TargetInfo) -> Iterator[str]:
    known: dict[str, Any] = {name.removeprefix("CL_DEVICE_"): value for name, value in target.properties.items()}
    if "VERSION" in known:
        yield (
            f"{' '.join(known['VERSION'].split()[:2])} {known.get('TYPE')}: "
            f"{counted(known.get('MAX_COMPUTE_UNITS', 0), 'unit')}, "
            f"{binary_size(known.get('GLOBAL_MEM_SIZE', 0))} global, "
            f"{binary_size(known.get('LOCAL_MEM_SIZE', 0))} local, groups of {known.get('MAX_WORK_GROUP_SIZE')}, "
            f"{counted(len(known.get('EXTENSIONS', ())), 'extension')}"
        )
    if target.kind == "driver" and not known.get("listed_by"):
        yield "no loader lists it; `clinic run --target` gives it to a program"
    if target.kind == "offline" and target.status == "ok":
        others = f", also with @{', @'.join(known['clangs'])} or @all" if len(known.get("clangs", ())) > 1 else ""
        yield f"as in `--target {known['example']}`{others}"


def _targets(targets: list[TargetInfo]) -> Table:
    rows = [["target", "kind", "status", "what"]]
    for target in targets:
        lines = [target.description, *_summary_lines(target), target.problem, target.help and f"help: {target.help}"]
        rows.append([target.name, target.kind, target.status, "\n".join(map(printable, filter(None, lines)))])
    return Table(rows, 2)


def tables_of(report: Report) -> list[Table]:
    return [*(_builds(report.builds) if report.builds else ()), *([_targets(report.targets)] if report.targets else ())]


def differences_table(report: Report) -> Table | None:
    if not report.differences:
        return None
    rows, remarks = difference_rows(report.differences)
    return Table(rows, remarks=remarks)


def _inspection_tables(found: InspectedLaunch) -> Iterator[Table]:
    yield Table(inspection_text.launch_facts(found))
    if found.is_one_argument:
        argument = found.arguments[0]
        yield Table(inspection_text.argument_facts(argument))
        if rows := inspection_text.statistics_rows(argument):
            yield Table(rows)
        if argument.values:
            more = "these are not all values; a slice chooses others, and `--npy` exports them all"
            yield Table(inspection_text.value_rows(argument), remarks=() if argument.has_all_values else [more])
    elif found.arguments:
        yield Table(inspection_text.argument_rows(found), remarks=["`--argument NAME` shows one in detail"])
    if found.exports:
        yield Table(inspection_text.export_rows(found))


def listing_tables(report: Report) -> Iterator[Table]:
    if report.inspection:
        yield from _inspection_tables(report.inspection)
    if listing := report.recording:
        yield Table(fact_rows(listing))
        if listing.launches:
            is_folded = any(launch.count > 1 for launch in listing.launches)
            yield Table(launch_rows(listing), remarks=["`--all` gives every launch a row"] if is_folded else ())
        if listing.omissions:
            yield Table(omission_rows(listing.omissions))


def profile_tables(report: Report) -> list[Table]:
    return [Table(rows, remarks=remarks) for rows, remarks in profile_rows(report.profile)] if report.profile else []


def properties(target: TargetInfo) -> Iterator[tuple[str, str]]:
    """Yields the name of each of a target's properties, with its value as text."""
    for name, value in target.properties.items():
        yield name, printable(", ".join(map(str, value)) if isinstance(value, list) else str(value)) or "(none)"


def _table_text(table: Table, colour: bool) -> Iterator[str]:
    lines = (line for row in table.rows for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue=""))
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        if number and table.status >= 0 and row[table.status]:
            padded[table.status] = painted(STYLES[row[table.status]], padded[table.status], colour)
        yield painted("strong", "  ".join(padded).rstrip(), colour and not number)
    yield from map(printable, table.remarks)


def _properties_text(target: TargetInfo, colour: bool) -> Iterator[str]:
    yield painted("strong", printable(target.name), colour)
    indent = " " * (max(map(len, target.properties), default=0) + 4)
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    for name, text in properties(target):
        wrapper.initial_indent = f"  {name}".ljust(len(indent))
        yield wrapper.fill(text)


def tables_text(report: Report, *, colour: bool = False, verbose: bool = False) -> str:
    blocks = [_table_text(table, colour) for table in tables_of(report) if not report.is_triage]
    blocks += (_table_text(table, colour) for table in listing_tables(report))
    blocks += (_table_text(table, colour) for table in profile_tables(report))
    if differences := differences_table(report):
        # How a wrong result spreads says little, but how rounding grows is what decides whether it matters.
        growth = report.growth if report.verdict in ("allowed", "unknown") else []
        remarks = [*differences.remarks, *map(growth_text, growth)]
        blocks.append(_table_text(differences._replace(remarks=remarks), colour))
    blocks += [_properties_text(target, colour) for target in report.targets or () if verbose]
    return "".join("\n".join(block) + "\n\n" for block in blocks)
