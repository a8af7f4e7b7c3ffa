"""Reads what `--argument` names, such as `out[100:120]`, `boxes[3].width` or `picture[4:8, 2]`."""

import re

from clinic.errors import ClinicError
from clinic.findings.words import counted, some_of
from clinic.inspector.arguments import ArgumentData
from clinic.inspector.views import Axis, View
from clinic.kernel.parameters import MemberLayout, TypeLayout
from clinic.launch.elements import member_name

_STEP = re.compile(r"\s*(?:\[(?P<indices>[^\[\]]*)\]|\((?P<coordinates>[^()]*)\)|\.\s*(?P<member>\w+))\s*")
_NUMBER = re.compile(r"-?(?:0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})")
_FORMS = "write it like `out`, `out[7]`, `out[100:120]`, `boxes[3].width` or `picture[4:8, 2]`"


def split_name(expression: str) -> tuple[str, str]:
    """Returns the argument's name, and what follows it."""
    if not (found := re.fullmatch(r"\s*([^\s.\[(]+)(.*)", expression, re.DOTALL)):
        raise ClinicError(f"`{expression}` names no argument; {_FORMS}")
    return found[1], found[2].strip()


def _shown(view: View) -> str:
    return view.pattern.format(*[":"] * len(view.axes)).removesuffix("[:]")


def _indices(text: str, count: int, what: str) -> range | int:
    """Reads an index or a slice as Python does."""
    parts = [part.strip() for part in text.split(":")]
    if len(parts) > 3 or parts == [""] or not all(_NUMBER.fullmatch(part) for part in parts if part):
        raise ClinicError(f"`{text.strip()}` is no index or slice; {_FORMS}")
    numbers = [int(part, 16 if "x" in part.lower() else 10) if part else None for part in parts]
    extent = f"{what} has the indices 0 to {count - 1}" if count else f"{what} is empty"
    if len(numbers) == 1 and numbers[0] is not None:
        if not -count <= numbers[0] < count:
            raise ClinicError(f"there is no index {numbers[0]}: {extent}")
        return numbers[0] % count
    if (step := [*numbers, None][2]) is not None and step < 1:
        raise ClinicError(f"the step in `{text.strip()}` must be 1 or more")
    if not (chosen := range(count)[slice(*numbers)]):
        raise ClinicError(f"`{text.strip()}` selects nothing: {extent}")
    return chosen if len(chosen) > 1 else range(chosen[0], chosen[0] + 1)


def _indexed(view: View, axes: tuple[Axis, ...], texts: list[str], names: list[str]) -> View:
    """Adds `axes` to a view, each cut by its text. `names` are for messages."""
    start, kept, labels = view.start, list(view.axes), []
    for axis, text, name in zip(axes, [*texts, *[":"] * (len(axes) - len(texts))], names, strict=True):
        chosen = _indices(text, len(axis.indices), name)
        start += (chosen if isinstance(chosen, int) else chosen.start) * axis.stride
        labels.append(str(chosen) if isinstance(chosen, int) else "{}")
        if isinstance(chosen, range):
            kept.append(Axis(chosen, axis.stride * chosen.step))
    return View(f"{view.pattern}[{', '.join(labels)}]", start, tuple(kept), view.element)


def _outermost(data: ArgumentData, texts: list[str], width: int | None) -> View:
    view, name = data.view, data.name
    axes, names = view.axes, [f"`{each}` of `{name}`" for each in data.index_names] or [f"`{name}`"]
    if len(texts) == 2 and not data.image:
        if not (width := width or data.natural_width):
            raise ClinicError(f"the launch's range gives `{name}` no rows; give their length with `--width`")
        size = view.element.size
        axes = Axis(range(view.length // width), width * size), Axis(range(width), size)
        names = [f"a column of `{name}`", f"a row of `{name}`"]
    if len(texts) > len(axes):
        takes = f"[{', '.join(data.index_names)}]" if data.image else "[index] or [row, column]"
        raise ClinicError(f"`{name}` takes `{takes}`, not {counted(len(texts), 'index', 'indices')}")
    return _indexed(view._replace(pattern=view.pattern.rpartition("[")[0], axes=()), axes, texts, names)


def _item(view: View, texts: list[str]) -> View:
    if view.element.kind not in ("vector", "array"):
        raise ClinicError(f"`{_shown(view)}` has the type `{view.element.name}`, which takes no index")
    if len(texts) > 1:
        raise ClinicError(f"`{_shown(view)}` takes one index in each pair of brackets")
    item = view.element.members[0].element
    axis = Axis(range(view.element.length), item.size)
    return _indexed(view._replace(element=item), (axis,), texts, [f"`{_shown(view)}`"])


def _members(layout: TypeLayout) -> dict[str, MemberLayout]:
    if layout.kind != "vector":
        return {each.name: each for each in layout.members} if layout.kind == "struct" else {}
    lane = layout.members[0].element
    lanes = [MemberLayout("", at * lane.size, lane) for at in range(layout.length)]
    named = {member_name(layout, each.offset)[1:]: each for each in lanes}
    return named | {f"s{at:x}": each for at, each in enumerate(lanes)}


def _member(view: View, name: str) -> View:
    while view.element.kind == "array":  # a member of each item
        view = _item(view, [":"])
    members = _members(view.element)
    if name not in members:
        there = f"; it has {some_of(list(members), 16)}" if members else ""
        raise ClinicError(f"`{_shown(view)}` has the type `{view.element.name}`, which has no member `{name}`{there}")
    member = members[name]
    return View(f"{view.pattern}.{name}", view.start + member.offset, view.axes, member.element)


def selected(data: ArgumentData, steps: str, width: int | None) -> View:
    """Applies the indices and members that follow the argument's name. Raises `ClinicError`."""
    view, done = data.view, 0
    while done < len(steps):
        step = _STEP.match(steps, done)
        if not step or (step["coordinates"] is not None and (done or not data.image)):
            raise ClinicError(f"cannot read `{steps[done:]}` in `{data.name}{steps}`; {_FORMS}")
        if step["member"]:
            view = _member(view, step["member"])
        elif step["coordinates"] is not None:  # as a kernel and a finding name a pixel, with x first
            texts = step["coordinates"].split(",")
            view = _outermost(data, [":"] * (len(view.axes) - len(texts)) + texts[::-1], width)
        elif not done and view.axes:
            view = _outermost(data, step["indices"].split(","), width)
        else:
            view = _item(view, step["indices"].split(","))
        done = step.end()
    return _item(view, [":"]) if steps and not view.axes and view.element.kind == "array" else view
