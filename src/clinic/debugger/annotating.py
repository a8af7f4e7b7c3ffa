"""Puts steps into words, beside their lines of the source."""

from collections.abc import Iterable, Iterator, Sequence

from clinic.debugger.folding import Fold
from clinic.debugger.model import Named, Place, Step
from clinic.findings.model import AnnotatedLine
from clinic.findings.words import counted

_WIDEST_SOURCE = 76  # characters
_WIDEST_NAME = 60
_MOST_LOADS = 4  # that are listed for one step


def _listed(values: Iterable[Named]) -> str:
    return ", ".join(f"{name} = {value.text}" for name, value in values)


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_NAME else f"{text[: _WIDEST_NAME - 1]}…"


def _action(step: Step) -> str:
    name, value = _shortened(step.name), step.value.text if step.value else ""
    match step.kind:
        case "start":
            return _listed(each for each in step.inputs if each.value.text != each.name) or "starts"
        case "assignment":
            return f"{name} = {value}"
        case "branch":
            return f"{name} is {value}"
        case "round":
            return f"round {step.rounds[-1].number}" if step.rounds[-1].is_counted else "next round"
        case "call":
            return f"calls {name}({_listed(step.inputs)})"
        case "return":
            return f"returns {value}".rstrip()
        case "atomic" if value:
            return f"{name} returns {value}"
    return name


def described(step: Step) -> list[str]:
    """Returns what a step did, and then a text for each of its remarks."""
    loads = () if step.kind in ("start", "call") else step.inputs
    more = f" and {len(loads) - _MOST_LOADS} more" if loads[_MOST_LOADS:] else ""
    source = f"  <- {_listed(loads[:_MOST_LOADS])}{more}" if loads else ""
    if step.kind == "assignment" and len(loads) == 1 and step.value and loads[0].value.text == step.value.text:
        source = f"  <- {loads[0].name}"
    return [_action(step) + source, *(f"! {each}" for each in step.remarks)]


def _source(place: Place) -> str:
    """Returns a line of the source, or as much of it as fits from the step's column on."""
    text = place.text.expandtabs(4)
    if len(text) > _WIDEST_SOURCE and place.offset > _WIDEST_SOURCE - _WIDEST_SOURCE // 4:
        text = f"…{place.text[place.offset :].expandtabs(4)}"
    return text if len(text) <= _WIDEST_SOURCE else f"{text[: _WIDEST_SOURCE - 1]}…"


def _fold_text(fold: Fold) -> str:
    first, last = fold.first, fold.last
    if not first.is_counted:
        return counted(last.number - first.number + 1, "round")
    return f"rounds {first.number} to {last.number}; `--round {first.place.line}:{first.number}` shows one"


def annotated(rows: Iterable[Sequence[Step | None] | Fold | str]) -> Iterator[AnnotatedLine]:
    """Takes each target's step, or what is left out. The steps of one line share its source."""
    previous: object = None
    for row in rows:
        if isinstance(row, Fold | str):
            depth, text = (0, row) if isinstance(row, str) else (row.depth, _fold_text(row))
            yield AnnotatedLine(None, None, depth, text, [])
            previous = None
            continue
        step = next(filter(None, row))
        key = step.place[:2], len(step.callers), _source(step.place)
        values = ["\n".join(described(each)) if each else "" for each in row]
        yield AnnotatedLine(
            step.place.file, step.place.line, len(step.callers), "" if key == previous else key[2], values
        )
        previous = key
