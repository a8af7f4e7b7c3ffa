"""Puts one entry of a twin's table into words."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from clinic.api.images import Format
from clinic.findings.model import Blame, Detail, Severity
from clinic.findings.rules import Rule
from clinic.findings.words import counted
from clinic.host.call import Site as HostSite
from clinic.host.twins.launching import Bound, Launch
from clinic.kernel.model import Flaw, Span
from clinic.sanitizer import rules
from clinic.sanitizer.images import unpacked
from clinic.sanitizer.model import Fault, Flag, Mode, Site
from clinic.sanitizer.reports import Entry, Grid, shown

_MISALIGNED = 4
_LOW_ADDRESSES = 1 << 20
_MONOTONE = re.compile(r"atom\w*_(min|max|or|and)\w*")


class Worded(NamedTuple):
    flaw: Flaw
    place: Hashable  # equal for repeats
    blame: Blame
    hosts: Sequence[tuple[HostSite | None, str]]
    details: Sequence[Detail]


def _verb(site: Site) -> str:
    return {Mode.READ: "reads", Mode.WRITE: "writes"}.get(site.mode & (Mode.READ | Mode.WRITE), "updates")


def _blame_order(side: tuple[Site, str]) -> tuple[bool, bool, int]:
    """The same whichever came first: a write before a read, and a plain one before an atomic."""
    return Mode.WRITE not in side[0].mode, Mode.ATOMIC in side[0].mode, side[0].start


class _Words:
    def __init__(self, launch: Launch, grid: Grid, entry: Entry) -> None:
        self.launch = launch
        self.grid = grid
        self.entry = entry
        self.code = launch.twin.code
        self.site = self.code.sites[entry.site]
        self.object = self.code.objects[entry.object]
        self.bound = launch.bounds.get(entry.object) or Bound(self.object.size)
        self.who = f"work-item {grid.name(entry.item)}"

    def span(self, site: Site) -> Span:
        return self.launch.twin.expansion.span(site.start, site.end)

    def part(self, offset: int, size: int = 0) -> str:
        """Of the object, as the kernel would index it."""
        name, element = self.object.name, self.object.element
        index, rest = divmod(offset - self.bound.before, element)
        if self.object.size == element and not index:
            return f"`{name}`"
        if size > element and not rest and not size % element:
            return f"elements {index} to {index + size // element - 1} of `{name}`"
        if rest + size > element:
            return f"{counted(size, 'byte')} at byte {offset - self.bound.before} of `{name}`"
        return f"element {index} of `{name}`"

    def said(
        self,
        rule: Rule,
        message: str,
        help: str,
        *related: tuple[Span, str],
        blame: Blame | None = None,
        severity: Severity | None = None,
        hosts: Sequence[tuple[HostSite | None, str]] | None = None,
    ) -> Worded:
        blame = blame or rule.blame
        flaw = Flaw(self.span(self.site), message, help, related, severity=severity or rule.severity, rule=rule.name)
        details = [Detail("work-item", self.grid.describe(self.entry.item))]
        return Worded(flaw, self.site[:2], blame, self.made() if hosts is None else hosts, details)

    def made(self) -> list[tuple[HostSite | None, str]]:
        bound, name = self.bound, self.object.name
        if bound.made_at:
            return [(bound.made_at, f"`{name}` is this {bound.noun} of {counted(bound.size, 'byte')}")]
        return [(bound.set_at, f"`{name}` is given {counted(bound.size, 'byte')} here")]

    def outside(self) -> Worded:
        entry, thing, size = self.entry, self.object, self.bound.size
        if not size:
            return self.stray()
        count, rest = divmod(size - self.bound.before, thing.element)
        has = f"{counted(count, 'element')} of `{thing.type}`" + f" and {counted(rest, 'byte')}" * bool(rest)
        has += f" ({size} bytes)" * (thing.element > 1 and not rest)
        has = has if count else f"only {counted(rest, 'byte')}, where one `{thing.type}` takes {thing.element}"
        message = f"{self.who} {_verb(self.site)} {self.part(entry.offset, entry.b)}, which has {has}"
        if thing.parameter is None:
            declared = self.launch.twin.expansion.span(thing.start, thing.start + len(thing.name))
            help = f"keep the index from 0 to {count - 1}, or make `{thing.name}` larger"
            return self.said(rules.OUT_OF_BOUNDS, message, help, (declared, f"`{thing.name}` is declared here"))
        needed = self.launch.numbers
        if thing.element > 1 and size in needed and count not in needed and 0 <= entry.offset < size * thing.element:
            help = f"the size {size} looks like a count of elements; sizes are in bytes, so pass {size * thing.element}"
            return self.said(rules.OUT_OF_BOUNDS, message, help, blame="host")
        help = f"keep the index from 0 to {count - 1}" + f", or give `{thing.name}` more memory" * (entry.offset >= 0)
        if not count:
            return self.said(rules.OUT_OF_BOUNDS, message, f"give `{thing.name}` at least {thing.element} bytes")
        items = self.grid.sizes[0] + self.grid.offsets[0]
        if (
            not self.grid.sizes[1:]
            and count < items
            and str(entry.offset // thing.element) == self.grid.name(entry.item)
        ):
            help = f"the launch has {items} work-items, so test the index against the length first"
        return self.said(rules.OUT_OF_BOUNDS, message, help)

    def stray(self) -> Worded:
        start, name = f"{self.who} {_verb(self.site)}", self.object.name
        if name:
            help = f"pass a buffer, or test `{name}` before using it"
            hosts = [(self.bound.set_at, f"`{name}` is set to NULL here")]
            return self.said(rules.STRAY_POINTER, f"{start} through `{name}`, which is NULL", help, hosts=hosts)
        if self.entry.a < _LOW_ADDRESSES and Mode.LOCAL not in self.site.mode:
            return self.said(
                rules.STRAY_POINTER,
                f"{start} through a NULL pointer",
                "test it first, or set it",
                blame="kernel",
                hosts=(),
            )
        places = "local arrays" if Mode.LOCAL in self.site.mode else "buffers"
        message = f"{start} at address {self.entry.a:#x}, which lies in none of the kernel's {places}"
        help = "if the pointer was stored by the host, store an index instead; otherwise it has left its object"
        return self.said(rules.STRAY_POINTER, message, help, blame="kernel", hosts=())

    def misuse(self) -> Worded:
        entry, site = self.entry, self.site
        where = self.part(entry.offset) if entry.object else f"address {entry.b >> 8:#x}"
        if not entry.b & _MISALIGNED:
            flag = "CL_MEM_READ_ONLY" if entry.b & Flag.NO_WRITE else "CL_MEM_WRITE_ONLY"
            message = f"{self.who} {_verb(site)} {where}, which was made with `{flag}`"
            return self.said(
                rules.FORBIDDEN,
                message,
                f"make it with `CL_MEM_READ_WRITE`, or do not {'write' if entry.b & Flag.NO_WRITE else 'read'} it",
            )
        needs = f"must be aligned to {site.alignment} bytes, and is {(entry.b >> 8) % site.alignment} off"
        message = f"{self.who} {_verb(site)} at {where}, where `{site.what}` {needs}"
        if self.bound.made_at and ((entry.b >> 8) + site.skew - entry.offset) % site.alignment:
            help = f"the {self.bound.noun} itself starts at such an address: align the host memory that it uses"
            return self.said(rules.MISALIGNED, message, help, blame="host")
        return self.said(rules.MISALIGNED, message, "use `vloadn` and `vstoren`, or pad the data so that it is aligned")

    def unwritten(self) -> Worded:
        message = f"{self.who} reads {self.part(self.entry.offset, self.site.size)}, which nothing has written"
        help = "write it first, from the host or a kernel; a new buffer does not start as zeros"
        if self.object.space == "local":
            help = "write it first, since local memory does not start as zeros"
        help += "; if the value goes unused, add `// clinic: ignore[unwritten-read]`" * (not self.site.is_copy)
        severity: Severity | None = "note" if self.site.is_copy else None
        return self.said(
            rules.UNWRITTEN, message + "; it only copies the value" * self.site.is_copy, help, severity=severity
        )

    def race(self, entries: list[Entry]) -> Worded:
        entry, code, (item, number) = self.entry, self.code, self.entry.rival
        rival = (
            code.sites[number] if number is not None and number < len(code.sites) else self.site._replace(mode=Mode(0))
        )
        other = "another work-item" if item == entry.item else f"work-item {self.grid.name(item)}"
        sides = [(self.site, self.who), (rival, other)]
        (first, writer), (second, other) = sorted(sides, key=_blame_order)
        is_apart = item != entry.item and self.grid.place(item)[0] != self.grid.place(entry.item)[0]
        does = _verb(second) if second.mode else "uses"
        meanwhile = f"{other}{', of another group,' * is_apart} {does} it"
        message = f"{writer} {_verb(first)} {self.part(entry.offset)} while {meanwhile}"
        space = "local" if self.object.space == "local" else "global"
        help = f"put a `barrier(CLK_{space.upper()}_MEM_FENCE)` between the two, or give each work-item its own element"
        severity: Severity = "warning" if first.is_volatile else "error"
        if is_apart:
            help = "no barrier orders groups: give each work-item its own element, use atomics, or split the kernel"
        elif space in code.unfenced:
            severity, help = (
                "warning",
                f"if a barrier lies between the two, its flags lack {space} memory; if not, {help}",
            )
        if harmless := self._why_harmless(first, second, entries):
            severity, message = "note", f"{message}; {harmless}"
        self.site = first
        related = [(self.span(second), f"{other} {does} it here")] * (second[:2] != first[:2])
        found = self.said(rules.RACE, message, help, *related, severity=severity, hosts=())
        return found._replace(place=frozenset([first[:2], second[:2]]), details=())

    def _why_harmless(self, write: Site, other: Site, entries: list[Entry]) -> str:
        if self.entry.fault == Fault.SAME_VALUE:
            return "both write the same value" if Mode.WRITE in other.mode else "the write leaves the value as it is"
        if self.code.may_synchronise:
            return "the kernel may order the two by atomics or within a sub-group, which Clinic does not follow"
        if Mode.WRITE not in other.mode and _MONOTONE.fullmatch(write.what):
            return "a read that only decides whether to call the atomic is harmless"
        sites = self.code.sites
        rivals = [
            e for e in entries if sites[e.site] == write and e.fault >= Fault.RACE and (e.rival[1] or 0) < len(sites)
        ]
        faults = {each.fault for each in rivals if Mode.WRITE in sites[each.rival[1] or 0].mode}
        is_constant = faults == {Fault.SAME_VALUE} and Mode.READ not in write.mode and Mode.WRITE not in other.mode
        return "all who write it write the same value" * (is_constant and other.feeds != write.start)

    def image(self) -> Worded:
        entry, site, name = self.entry, self.site, self.object.name
        if entry.fault == Fault.MISUSE:
            channel, suffix = Format(0, entry.a).type_name, Format(0, entry.a).suffix
            right = site.what.partition("_")[0] + f"_image{suffix}"
            return self.said(
                rules.WRONG_CHANNELS,
                f"`{site.what}` is used on `{name}`, whose channels are {channel}",
                f"use `{right}`, or make the image with another format",
                hosts=(),
            )
        extent = " × ".join(map(str, unpacked(entry.b, site.size)))
        message = (
            f"{self.who} {_verb(site)} `{name}` at {shown(unpacked(entry.a, site.size))}, and its size is {extent}"
        )
        help = "test the coordinates first" + ", or use a sampler with `CLK_ADDRESS_CLAMP_TO_EDGE`" * (
            Mode.READ in site.mode
        )
        return self.said(rules.OUTSIDE_IMAGE, message, help, hosts=())

    def barrier(self) -> Worded:
        parting = [(self.span(site), "the group parts here") for site in self.code.sites[self.entry.a :][:1]]
        help = "let every work-item reach the barrier, and put only the work around it under the condition"
        return self.said(
            rules.BARRIER, f"{self.who} reaches this barrier, and others of its group do not", help, *parting, hosts=()
        )


def worded(launch: Launch, grid: Grid, entry: Entry, entries: list[Entry]) -> Worded:
    """`entries` are all of that launch."""
    words = _Words(launch, grid, entry)
    if words.site.kind == "division":
        return words.said(rules.DIVISION, f"{words.who} divides by zero", "test the divisor first", hosts=())
    if words.site.kind != "memory":
        return words.image() if words.site.kind == "image" else words.barrier()
    if entry.fault >= Fault.RACE:
        return words.race(entries)
    return {Fault.OUTSIDE: words.outside, Fault.MISUSE: words.misuse, Fault.UNWRITTEN: words.unwritten}[entry.fault]()
