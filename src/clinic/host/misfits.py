"""Compares what the host and a kernel take the same bytes for. What may be meant as another view of them passes."""

from collections.abc import Iterator
from typing import NamedTuple

from clinic.findings.words import counted
from clinic.kernel.model import Element, Member

_NUMBERS = ("float", "signed", "unsigned")


class Misfit(NamedTuple):
    is_layout: bool  # and not only another type of number
    how: str


def _is_other_number(host: Element, device: Element) -> bool:
    """Bytes, halves in integers and unsigned words are how any data may be stored, and an `int2` is a `long`."""
    ours, theirs = host.scalar, device.scalar
    if ours.kind not in _NUMBERS or theirs.kind not in _NUMBERS or 1 in (ours.size, theirs.size):
        return False
    if ours.kind == "float":
        return theirs.kind != "float" or ours.size != theirs.size
    if theirs.kind == "float":
        return theirs.size > 2 or ours.size > 2
    is_counting = ours.kind == "signed" or (ours.size == 8 and theirs.kind == "signed")
    return is_counting and ours.size not in (theirs.size, device.size)


def _leaves(element: Element, path: str = "", offset: int = 0) -> Iterator[Member]:
    """The members that are no structs. Of an array of structs, those of the first."""
    if element.scalar.kind != "struct":
        yield Member(path, offset, element)
        return
    for member in element.scalar.members:
        yield from _leaves(member.element, f"{path}.{member.name}".strip("."), offset + member.offset)


def _scalar_at(element: Element, offset: int) -> Element | None:
    """None in padding, and in the middle of a number."""
    if element.kind == "opaque" or (element.kind == "array" and element.scalar.size == 1):
        return Element("opaque", 0, "")
    for member in element.members:
        within = offset % member.element.size if element.length and member.element.size else offset - member.offset
        if 0 <= within < member.element.size:
            return _scalar_at(member.element, within)
    return None if offset or element.members else element


def _compare_members(host: Element, device: Element) -> str | None:
    namesakes = {leaf.name: leaf for leaf in _leaves(host)}
    for name, offset, element in _leaves(device):
        if element.scalar.kind == "opaque":
            continue
        namesake, found = namesakes.get(name), _scalar_at(host, offset)
        if namesake and namesake.offset != offset:
            return f"`{name}` starts at byte {namesake.offset} on the host, and at byte {offset} in the kernel"
        if not found and element.scalar.size > 1:
            return f"the kernel has `{name}` at byte {offset}, where none of the host's members starts"
        is_narrower = namesake and found and found.kind in _NUMBERS and namesake.element.size < element.scalar.size
        if found and (is_narrower or _is_other_number(found, element)):
            return f"at byte {offset} the host has `{found.name}`, and the kernel `{element.name} {name}`"
    return None


def _compare_structs(host: Element, device: Element, count: int) -> str | None:
    is_namesake = {member.name for member in host.members} & {member.name for member in device.members}
    if host.size != device.size and not is_namesake and max(host.size, device.size) % min(host.size, device.size) == 0:
        return None  # one may be several of the other
    if how := _compare_members(host, device):
        return how
    is_used = any(leaf.element.kind != "opaque" for leaf in _leaves(device))
    if host.size != device.size and count > 1 and is_used:
        return f"one takes {counted(host.size, 'byte')} on the host, and {device.size} in the kernel"
    return None


def _uniform(element: Element) -> Element | None:
    """The one type of number that an element is made of."""
    scalars = [leaf.element.scalar for leaf in _leaves(element)]
    return scalars[0] if len({(each.kind, each.size) for each in scalars}) == 1 else None


def misfit(host: Element, device: Element, size: int) -> Misfit | None:
    """For `size` bytes of data."""
    if not host.size or not device.size or size % host.size:
        return None
    if host.scalar.kind == device.kind == "struct":
        how = _compare_structs(host.scalar, device, size // host.scalar.size)
        return Misfit(True, how) if how else None
    ours, theirs = _uniform(host), _uniform(device)
    if not ours or not theirs:
        return None
    if ours.kind == "pointer" and (theirs.kind == "float" or (theirs.kind in _NUMBERS and 1 < theirs.size < ours.size)):
        return Misfit(False, "those are addresses, and what they point to stays on the host")
    if _is_other_number(ours, device if device.kind == "vector" else theirs):
        sizes = f"each has {ours.size} bytes, not {theirs.size}"
        return Misfit(False, sizes if ours.size != theirs.size else "their bits mean other numbers")
    if device.kind == "vector" and device.length == 3 and host.size == 3 * theirs.size == 3 * ours.size < size:
        return Misfit(True, f"one takes {host.size} bytes on the host, but a vector of 3 takes {device.size}")
    return None
