"""The tables of `build` and `targets`, as text."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from clinic.findings.model import Build, Report, TargetInfo
from clinic.findings.text import painted, printable
from clinic.findings.words import counted

_STYLES = {"ok": "clean", "error": "error", "crash": "error", "hang": "error", "broken": "warning"}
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


def _table(rows: Sequence[Sequence[str]], colour: bool, status: int = -1) -> Iterator[str]:
    """The first row is the heading. `status` is the column to colour."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        if number and status >= 0 and row[status]:
            padded[status] = painted(_STYLES[row[status]], padded[status], colour)
        yield painted("strong", "  ".join(padded).rstrip(), colour and not number)


def _builds(builds: list[Build], colour: bool) -> Iterator[str]:
    rows = [
        (each.target, each.status, each.failure.stage if each.failure else "", f"{each.seconds:.2f} s", each.compiler)
        for each in builds
    ]
    yield from _table([("target", "result", "at", "time", "compiler"), *rows], colour, 1)
    kernels = sorted(((k, build.target) for build in builds for k in build.kernels), key=lambda pair: pair[0].name)
    if shown := [name for name in _FIGURES if any(getattr(kernel, name) is not None for kernel, _ in kernels)]:
        values = ([k.name, target, *(getattr(k, name) for name in shown)] for k, target in kernels)
        figures = [["?" if value is None else str(value) for value in row] for row in values]
        yield ""
        yield from _table([["kernel", "target", *(_FIGURES[name] for name in shown)], *figures], colour)
        yield "memory and code are in bytes; ? is unknown"
    for build in builds:
        remarks = [*build.remarks, *[f"wrote {build.emitted}"] * bool(build.emitted)]
        yield from (printable(f"{build.target}: {remark}") for remark in remarks)


def _bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _in_short(target: TargetInfo) -> Iterator[str]:
    known: dict[str, Any] = {name.removeprefix("CL_DEVICE_"): value for name, value in target.properties.items()}
    if "VERSION" in known:
        yield (
            f"{' '.join(known['VERSION'].split()[:2])} {known.get('TYPE')}: "
            f"{counted(known.get('MAX_COMPUTE_UNITS', 0), 'unit')}, {_bytes(known.get('GLOBAL_MEM_SIZE', 0))} global, "
            f"{_bytes(known.get('LOCAL_MEM_SIZE', 0))} local, groups of {known.get('MAX_WORK_GROUP_SIZE')}, "
            f"{counted(len(known.get('EXTENSIONS', ())), 'extension')}"
        )
    if target.kind == "driver" and not known.get("listed_by"):
        yield "no loader lists it; `clinic run --target` gives it to a program"
    if target.kind == "offline" and target.status == "ok":
        others = f", also with @{', @'.join(known['clangs'])} or @all" if len(known.get("clangs", ())) > 1 else ""
        yield f"as in `--target {known['example']}`{others}"


def _targets(targets: list[TargetInfo], colour: bool, verbose: bool) -> Iterator[str]:
    rows = [["target", "kind", "status", "what"]]
    for target in targets:
        lines = [target.description, *_in_short(target), target.problem, target.help and f"help: {target.help}"]
        first, *others = filter(None, lines)
        rows += [[target.name, target.kind, target.status, first], *(["", "", "", line] for line in others)]
    yield from _table(rows, colour, 2)
    for target in targets if verbose else ():
        yield from ("", painted("strong", printable(target.name), colour))
        width = max(map(len, target.properties), default=0) + 4
        for name, value in target.properties.items():
            text = printable(", ".join(map(str, value)) if isinstance(value, list) else str(value))
            yield textwrap.fill(
                text or "(none)",
                _WIDTH,
                initial_indent=f"  {name}".ljust(width),
                subsequent_indent=" " * width,
                break_long_words=False,
                break_on_hyphens=False,
            )


def tables_text(report: Report, *, colour: bool, verbose: bool) -> str:
    lines = [
        *(_builds(report.builds, colour) if report.builds and not report.is_triage else ()),
        *(_targets(report.targets, colour, verbose) if report.targets else ()),
    ]
    return "\n".join(lines) + "\n\n" if lines else ""
