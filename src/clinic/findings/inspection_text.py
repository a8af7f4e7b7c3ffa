"""Puts one inspected launch into rows and sentences. All of its text may come from somebody else."""

import math
from collections.abc import Iterator

from clinic.findings.listing_text import Rows, cell, range_lines
from clinic.findings.model import InspectedArgument, InspectedLaunch, Scalar, Statistics
from clinic.findings.text import location_name, printable
from clinic.findings.words import counted, some_of

_MOST_LINES = 12  # of a struct's members in the table of all arguments, and of printed text
_MOST_MEMBERS = 64


def _value(value: Scalar | list[Scalar] | None) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(str, value))})"
    return "not recorded" if value is None else str(value)


def _some(lines: list[str], rest: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 1 else [*lines[:_MOST_LINES], f"… {more} more {rest}"]


def _elements(argument: InspectedArgument) -> str:
    shape = argument.shape
    if len(shape) > 1:
        return f"{math.prod(shape)} of `{argument.element_type}`, with the shape ({', '.join(map(str, shape))})"
    return f"{math.prod(shape)} of `{argument.element_type}`"


def _changed(argument: InspectedArgument) -> str:
    if not (changes := argument.changes):
        return "not known"
    total = math.prod(argument.shape)
    if changes.count in (0, total):
        return "nothing" if not changes.count else f"all {total} elements" if total > 1 else "yes"
    share = f"{changes.count} of {total} elements"
    if not changes.runs:
        return f"{share}, within {changes.within}"
    more = changes.run_count - len(changes.runs)
    rest = f", and {counted(more, 'more run')} within {changes.within}" if more else ""
    return f"{share}: {', '.join(changes.runs)}{rest}"


def _unwritten(argument: InspectedArgument) -> str:
    size = counted(argument.unwritten_bytes, "byte")
    if argument.earlier_launch is not None:
        return f"the host had not written {size}, but a kernel may have, last in launch {argument.earlier_launch}"
    text = f"nothing had written {size} before the launch"
    if kept := argument.untouched_bytes:
        text += f"\nthe kernel left {kept} of them as they were: it skipped them, or stored what they happened to hold"
    return text


def _member(found: Statistics) -> str:
    return "" if found.member == "[:]" else found.member


def _range(found: Statistics) -> str:
    if not found.count:
        return "unwritten"
    parts = []
    if found.lowest is not None:
        is_constant = found.lowest == found.highest
        start = "" if found.nans or found.infinities or found.count == 1 else "all "
        parts.append(f"{start}{found.lowest}" if is_constant else f"{found.lowest} to {found.highest}")
    parts += [counted(found.nans, "NaN")] if found.nans else []
    parts += [counted(found.infinities, "infinity", "infinities")] if found.infinities else []
    return ", ".join(parts)


def _ranges(found: list[Statistics] | None, *, is_empty: bool) -> list[str]:
    if found is None or is_empty or not any(each.count for each in found):
        return ["not recorded" if found is None else "empty" if is_empty else "unwritten"]
    return _some([f"{_member(each)} {_range(each)}".strip() for each in found], "members")


def launch_facts(found: InspectedLaunch) -> Rows:
    launch = found.launch
    rows = [[f"launch {launch.first}", cell(launch.kernel)], ["range", ", ".join(range_lines(launch))]]
    if launch.problem:
        rows.append(["result", cell(launch.problem)])
    if not found.has_parsed_types:
        rows.append(["types", "the source does not parse here, so all but built-in types are shown as bytes"])
    if found.is_one_argument:
        return rows
    rows.append(["device", cell(launch.target)])
    if launch.location:
        rows.append(["called at", printable(location_name(launch.location))])
    for source in found.sources:
        files = f" from {some_of(source.files, 2)}" if source.files else ""
        headers = f", and {counted(len(source.headers), 'header')}" if source.headers else ""
        rows.append(["source", printable(f"{counted(source.lines, 'line')}{files}{headers}")])
        rows.append(["options", cell(source.options.strip()) or "none"])
    if found.link_options is not None:
        rows.append(["linked with", cell(found.link_options) or "no options"])
    if found.printed:
        rows.append(["printed", cell(*_some(found.printed.splitlines(), "lines"))])
    return rows


def _argument_row(argument: InspectedArgument) -> list[str]:
    start = [cell(argument.name), cell(argument.declared_type)]
    if argument.element_type is None:
        return [*start, cell(argument.description), "", ""]
    if not argument.is_memory:
        lines = [f"{each.name.removeprefix(argument.name)} {_value(each.before)}".strip() for each in argument.values]
        if argument.shape:
            lines = [argument.description]
        return [*start, cell(*_some(lines, "members"), None if argument.has_all_values else "…"), "", ""]
    is_empty, changes = not math.prod(argument.shape), argument.changes
    what = argument.description.replace(" (", "\n(", bool(argument.index_names)).split("\n")
    before = _ranges(argument.before, is_empty=is_empty)
    if argument.unwritten_bytes and argument.earlier_launch is None and before != ["unwritten"]:
        before.append(f"{counted(argument.unwritten_bytes, 'byte')} unwritten")
    after = _ranges(argument.after, is_empty=is_empty)
    if changes and before == ["unwritten"]:  # a store of what the memory happened to hold changes nothing
        after += [] if changes.count else ["(as it was before)"]
    elif changes:
        after = [*after, f"changed: {changes.count} of {math.prod(argument.shape)}"] if changes.count else ["unchanged"]
    return [*start, cell(*what, None if argument.index_names else _elements(argument)), cell(*before), cell(*after)]


def argument_rows(found: InspectedLaunch) -> Rows:
    return [["argument", "type", "value", "before", "after"], *map(_argument_row, found.arguments)]


def argument_facts(argument: InspectedArgument) -> Rows:
    rows = [["argument", cell(argument.selection)]]
    if argument.declared_type:
        rows.append(["declared as", cell(argument.declared_type)])
    if argument.is_memory:
        rows.append(["memory", cell(argument.description)])
    indices = f"; the indices are [{', '.join(argument.index_names)}]" if argument.index_names else ""
    rows.append(["elements", printable(_elements(argument) + indices)])
    if argument.is_memory:
        rows.append(["changed", printable(_changed(argument))])
    if argument.unwritten_bytes:
        rows.append(["unwritten", _unwritten(argument)])
    return rows + [["note", printable(remark)] for remark in argument.remarks]


def _statistics_rows(argument: InspectedArgument) -> Iterator[list[str]]:
    is_same = argument.before == argument.after
    moments = {"before": argument.before, "after": argument.after}
    if is_same:
        moments = {"both" if argument.is_memory else "": argument.after}
    for at in range(min(len(argument.before or argument.after or ()), _MOST_MEMBERS)):
        for moment, each in ((moment, found[at]) for moment, found in moments.items() if found and found[at].count):
            numbers = each.lowest, each.highest, None if each.mean is None else f"{each.mean:.6g}"
            counts = each.zeros, each.nans, each.infinities
            label = cell(f"{_member(each)} {moment}".strip())
            yield [label, *("" if number is None else str(number) for number in (*numbers, *counts))]


def statistics_rows(argument: InspectedArgument) -> Rows:
    """It is empty for a single element, whose values say all."""
    rows = list(_statistics_rows(argument)) if math.prod(argument.shape) > 1 else []
    if rows and (more := len(argument.before or argument.after or ()) - _MOST_MEMBERS) > 0:
        rows.append([f"… {more} more members", *[""] * 6])
    return rows and [["summary", "lowest", "highest", "mean", "zeros", "NaNs", "infinities"], *rows]


def value_rows(argument: InspectedArgument) -> Rows:
    if not argument.is_memory:
        return [["element", "value"], *([printable(each.name), _value(each.before)] for each in argument.values)]
    rows = [["element", "before", "after", ""]]
    for each in argument.values:
        before = "unwritten" if each.is_unwritten else _value(each.before)
        mark = "changed" if each.is_changed else ""
        rows.append([printable(each.name), before, _value(each.after), mark])
    return rows


def export_rows(found: InspectedLaunch) -> Rows:
    return [["wrote", "with"], *([printable(each.path), printable(each.holds)] for each in found.exports)]
