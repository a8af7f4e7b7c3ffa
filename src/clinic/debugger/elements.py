"""Finds the element that `--element` names, and the work-item that writes it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clinic.debugger.choosing import item_text
from clinic.debugger.session import DebugTarget
from clinic.debugger.trace import ItemTrace
from clinic.errors import ClinicError
from clinic.findings.words import by, some_of
from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import ElementArray, element_array
from clinic.launch.model import SvmArgument
from clinic.replayer.model import PreparedLaunch
from clinic.valuelog.builtins import IMAGE_WRITE
from clinic.valuelog.events import Event, Pointer, Region, Source
from clinic.valuelog.launching import WorkItem
from clinic.valuelog.sites import VOID
from clinic.valuelog.writers import WriterSearch

_FORM = re.compile(r"(?P<name>#?\w+)(?:\[(?P<index>-?\d+)\]|\((?P<pixel>\d+(?:,\d+)*)\))(?P<rest>(?:\.\w+|\[\d+\])*)")
_MOST_TRIED = 8  # writers of one element that are logged, to find the one whose value remains
_MOST_BYTES = 4096  # of an element, whose stores are looked for


class Element(NamedTuple):
    """An element of an argument, or a part of one."""

    name: str
    array: ElementArray
    offset: int  # in the storage
    size: int
    pixel: tuple[int, ...] = ()


def _part(layout: TypeLayout, selector: str) -> tuple[int, TypeLayout] | None:
    """Takes `.name` or `[index]`, and returns that part's offset and layout."""
    if layout.kind == "struct":
        return next(((each.offset, each.element) for each in layout.members if selector == f".{each.name}"), None)
    for index in range(layout.length):
        names = (f".s{index:x}", f".{'xyzw'[index : index + 1]}") if layout.kind == "vector" else ()
        if selector in (f"[{index}]", *names):
            return index * layout.members[0].element.size, layout.members[0].element
    return None


def named_element(launch: PreparedLaunch, text: str) -> Element:
    """Takes a name as reports give it. Raises `ClinicError`."""
    spec = launch.spec
    if not (form := _FORM.fullmatch("".join(text.split()))):
        raise ClinicError(f"`{text}` names no element; write it as in `out[37]`, `boxes[3].width` or `image(12, 7)`")
    found = (element_array(spec, index, layout) for index, layout in enumerate(launch.types))
    arrays = {each.name: each for each in found if each}
    if not (array := arrays.get(form["name"])):
        others = f"; it has {some_of(list(arrays))}" if arrays else ""
        raise ClinicError(f"`{spec.kernel}` has no buffer or image `{form['name']}`{others}")
    pixel = tuple(map(int, form["pixel"].split(","))) if form["pixel"] else ()
    if array.sides:
        if len(pixel) != len(array.sides) or any(at >= side for at, side in zip(pixel, array.sides, strict=True)):
            first = f"{array.name}({', '.join('0' * len(array.sides))})"
            raise ClinicError(f"there is no `{text}`: the image has {by(array.sides)} pixels, from `{first}`")
        index = int(np.ravel_multi_index(pixel[::-1], array.sides[::-1]))
    elif pixel or not 0 <= (index := int(form["index"]) - array.first_index) < array.length:
        first, last = (f"`{array.name}[{array.first_index + each}]`" for each in (0, array.length - 1))
        raise ClinicError(f"there is no `{text}`: the elements go from {first} to {last}")
    offset, layout = array.start + index * array.element.size, array.element
    for selector in re.findall(r"\.\w+|\[\d+\]", form["rest"]):
        if not (part := _part(layout, selector)):
            raise ClinicError(f"there is no `{text}`: `{layout.name}` has no `{selector}`")
        offset, layout = offset + part[0], part[1]
    return Element(text.strip(), array, offset, layout.size, pixel)


def _stored_lanes(event: Event, trace: ItemTrace, start: Pointer) -> Iterator[tuple[int, range]]:
    """Yields each lane that an event stores into the allocation of `start`, with its bytes from there."""
    pointer = event.address.value if event.address and event.site.kind != "load" else None
    if isinstance(pointer, Pointer) and (distance := trace.history.at(0).distance(start, pointer)) is not None:
        accessed = event.type if event.site.accessed == VOID else event.site.accessed  # as for an atomic function
        for lane, leaf in enumerate(accessed.leaves, len(event.result) if event.stored else 0):
            yield lane, range(distance + leaf.offset, distance + leaf.offset + leaf.size)


def _writes_pixel(event: Event, element: Element) -> bool:
    if not IMAGE_WRITE.fullmatch(event.site.operation) or not isinstance(image := event.operands[0][0].value, Pointer):
        return False
    coordinates = tuple(each.value for each in event.operands[1])
    return image.region.argument == element.array.argument and coordinates[: len(element.pixel)] == element.pixel


def last_stores(launch: PreparedLaunch, element: Element, traces: Sequence[ItemTrace]) -> dict[Source, int | None]:
    """Returns the lanes that a work-item has last stored in an element, each with its offset in the storage."""
    array = element.array
    events = ((trace, event) for trace in reversed(traces) for event in reversed(trace.events))
    if element.pixel:
        return next(({Source(event.index, 0): None} for _, event in events if _writes_pixel(event, element)), {})
    argument = launch.spec.arguments[array.name]
    origin = argument.offset if isinstance(argument, SvmArgument) else array.start
    start = Pointer(Region(array.name, "global", None, array.argument), element.offset - origin)
    missing, found = set(range(min(element.size, _MOST_BYTES))), dict[Source, int | None]()
    for trace, event in events:
        for lane, covered in _stored_lanes(event, trace, start):
            if not missing.isdisjoint(covered):
                missing.difference_update(covered)
                found[Source(event.index, lane)] = element.offset + covered.start
        if not missing:
            break
    return found


def _has_remained(target: DebugTarget, element: Element, item: WorkItem) -> bool:
    """Whether the launch has left what a work-item last stored in an element."""
    log = target.log(item)
    trace, content = target.trace(item, log.windows), log.first.result.contents[element.array.storage]
    if target.plain.contents:  # the logged launch may have left out the other writers
        content = target.plain.contents[element.array.storage]
    stores = last_stores(target.launch, element, [trace])
    for (index, lane), offset in stores.items():
        event = trace.events[index - trace.events[0].index]
        if offset is None or event.site.kind != "store" or not (scalar := event.scalar(lane)):
            return False
        if event.value(lane) != int.from_bytes(content[offset : offset + scalar.size], "little"):
            return False
    return bool(stores)


def writer_of(targets: Sequence[DebugTarget], element: Element) -> tuple[WorkItem, str]:
    """Returns a work-item that writes an element, and a sentence if there are others. Raises `ClinicError`."""
    for target in targets:
        writers = WriterSearch(target.launcher).in_argument(element.array.argument, element.offset)
        if items := writers.items:
            break
    else:
        launch = f"launch {targets[0].launch.recorded.number} of `{targets[0].launch.spec.kernel}`"
        if not writers.is_complete:
            raise ClinicError(f"the writer of `{element.name}` in {launch} was not found, since {writers.reason}")
        raise ClinicError(f"no work-item of {launch} writes `{element.name}`, so it keeps the value that it had before")
    if not items[1:]:
        return items[0], ""
    tried = dict.fromkeys((*items[: -_MOST_TRIED // 2 - 1 : -1], *items[: _MOST_TRIED // 2]))
    found = next((each for each in tried if _has_remained(target, element, each)), None)
    count = f"{'' if writers.is_complete else 'at least '}{len(items)}"
    examples = " and ".join(item_text(each) for each in (items[0], items[-1]))
    which = "one that stores the value that remains" if found else "one of them, whose value need not remain"
    return found or items[-1], f"{count} work-items write `{element.name}`, such as {examples}; this is {which}"
