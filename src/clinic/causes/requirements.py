"""Works out, without any driver, what the specification requires of the scalars in which two results differ."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from clinic.causes.conditions import conditions_of
from clinic.causes.model import Disagreement, Side
from clinic.causes.requirement_doubts import doubt_about
from clinic.instrument.device_macros import MacrosDiffer
from clinic.instrument.expansion import Expansion
from clinic.interpreter.model import (
    SECONDS,
    ByteRange,
    Expectation,
    Interpretation,
    Place,
    Query,
    Step,
    UndefinedBehaviour,
)
from clinic.kernel.model import Unit
from clinic.launch.contents import portable
from clinic.launch.differences import ScalarDifference
from clinic.launch.model import Content, LaunchSpec, Sizes
from clinic.launch.numbers import Number, Scalar
from clinic.reference.conditions import Conditions
from clinic.reference.describe import describe, show
from clinic.reference.model import Freedom
from clinic.reference.values import Anything, Interval, Lane, contains, freedom_of
from clinic.workers.worker import WorkerFailed

# `free` is any value, because it is padding or because a freedom leaves it without bounds that Clinic could work out.
Kind = Literal["exact", "bounded", "free", "undefined", "unknown"]

_LEAST_SECONDS = 1.0  # that the interpreter gets if it is started at all
_DOUBLE = ("cl_khr_fp64", "__opencl_c_fp64")


class Ruling(NamedTuple):
    """What the specification requires of one scalar on one side's device, and what that device gave.

    The scalar has the type with which the kernel stores it, which need not be that of the parameter's elements.
    Places are in the launch's unit.
    """

    allowed: Lane
    scalar: Scalar
    offset: int  # in the storage
    given: Number
    cause: Place | None = None  # unless it is exact: where it first ceased to be, or where the interpreter stopped
    writer: Sizes | None = None  # the global id of the work-item that stores it, if there is just one
    store: Place | None = None  # None for an exact value means that nothing writes it, so it must keep its input
    steps: tuple[Step, ...] = ()  # the last few operations that led to the value, the latest last
    lane: int | None = None  # of the vector that is stored
    is_whole: bool = False  # all work-items were interpreted; else it is assumed that no other one writes it too
    undefined: tuple[UndefinedBehaviour, ...] = ()  # all that was met, even if this scalar does not depend on it

    @property
    def kind(self) -> Kind:
        if isinstance(self.allowed, Anything):
            return "free" if self.allowed.kind == "allowed" else self.allowed.kind
        return "bounded" if isinstance(self.allowed, Interval) else "exact"

    @property
    def conforms(self) -> bool | None:
        """None if the value is undefined or unknown."""
        return None if self.kind in ("undefined", "unknown") else contains(self.allowed, self.given)

    def allows(self, content: Content) -> bool:
        """Whether there are bounds, and another version of the storage lies within them."""
        is_bounded = self.kind in ("exact", "bounded")
        return is_bounded and contains(self.allowed, _number(content, self.offset, self.scalar))

    @property
    def freedom(self) -> Freedom | None:
        """The first that loosened it. Padding has none."""
        return freedom_of(self.allowed)

    @property
    def reason(self) -> str:
        """A clause that says why it is not exact."""
        if isinstance(self.allowed, Anything):
            return self.allowed.reason
        return self.allowed.freedom.description if isinstance(self.allowed, Interval) else ""

    @property
    def requirement(self) -> str:
        """Words that follow "the specification requires", such as "exactly 20"."""
        return describe(self.allowed, self.scalar, self.given)

    @property
    def shown(self) -> str:
        return show(self.given, self.scalar)


class Requirement(NamedTuple):
    difference: ScalarDifference
    rulings: tuple[Ruling, Ruling]  # in the order of the sides
    is_source_same: bool = True  # False if the devices' macros make two different sources of it

    @property
    def faulty_side(self) -> int | None:
        """The index of the side whose value is not allowed, if the other's is."""
        outcomes = [each.conforms for each in self.rulings]
        return outcomes.index(False) if set(outcomes) == {True, False} else None


def requirements_of(
    disagreement: Disagreement, differences: Sequence[ScalarDifference], writers: Sequence[Sizes] = ()
) -> list[Requirement]:
    """Returns an entry for each difference. The first gets the most effort.

    `writers` are global ids of work-items that write these scalars. Without them, the interpreter looks for some.
    """
    scalars = tuple(ByteRange(each.storage, each.offset, each.type.size) for each in differences)
    interpreter = _Interpreter(disagreement, scalars, tuple(writers))
    (ours, our_answer), (theirs, their_answer) = (interpreter.answer(side) for side in disagreement.sides)
    is_source_same = not ours or not theirs or ours.text == theirs.text
    found = []
    for index, difference in enumerate(differences):
        pairs = zip(disagreement.sides, (ours, theirs), (our_answer, their_answer), strict=True)
        first, second = (_rulings(disagreement, difference, index, *each) for each in pairs)
        found.append(Requirement(difference, _most_telling(first, second), is_source_same))
    return found


def rulings_on_first(disagreement: Disagreement, differences: Sequence[ScalarDifference]) -> list[tuple[int, Ruling]]:
    """Interprets for the first side only. Each ruling comes with its storage."""
    scalars, side = tuple(ByteRange(e.storage, e.offset, e.type.size) for e in differences), disagreement.sides[0]
    answer = _Interpreter(disagreement, scalars, ()).answer(side)
    found = ((each.storage, _rulings(disagreement, each, at, side, *answer)) for at, each in enumerate(differences))
    return [(storage, ruling) for storage, rulings in found for ruling in rulings]


class _Answered(NamedTuple):
    source: object  # all that decides how it is parsed
    conditions: Conditions
    answer: Interpretation | str


class _Interpreter:
    """Asks the front end's worker, once if both sides have the same source and conditions."""

    def __init__(self, disagreement: Disagreement, scalars: tuple[ByteRange, ...], writers: tuple[Sizes, ...]) -> None:
        self._disagreement, self._scalars, self._writers = disagreement, scalars, writers
        self._last: _Answered | None = None

    def answer(self, side: Side) -> tuple[Expansion | None, Interpretation | str]:
        """A string says why there is no interpretation."""
        spec = self._disagreement.launch.spec
        runner = side.runner or next(each.runner for each in self._disagreement.sides if each.runner)
        assert spec.program
        try:
            expansion = runner.expansion(spec.program)
        except MacrosDiffer as error:
            return None, f"the source's macros could not be expanded: {error}"
        unit = expansion.unit if side.runner else _with_types_of(side, expansion.unit)
        conditions = conditions_of(self._disagreement, side)
        source = expansion.text, unit.options, unit.dialect.address_bits, side.has_double
        if self._last and self._last.source == source and _is_reusable(self._last, conditions):
            return expansion, self._last.answer
        self._last = _Answered(source, conditions, self._ask(unit, conditions))
        return expansion, self._last.answer

    def _ask(self, unit: Unit, conditions: Conditions) -> Interpretation | str:
        left = self._disagreement.deadline - time.monotonic()
        if left <= 0:
            return "there was no time left to interpret the kernel"
        spec = _portable(self._disagreement.launch.spec)
        seconds = min(max(left, _LEAST_SECONDS), SECONDS)
        query = Query(spec, conditions, self._scalars, self._writers, seconds, _largest_group(self._disagreement))
        try:
            answer: Interpretation = self._disagreement.front_end.on_tree_uncached(
                "clinic.interpreter.interpret:interpret", unit, query
            )
        except WorkerFailed as failure:
            return f"the interpreter failed: {str(failure).strip().splitlines()[-1]}"
        self._writers += tuple(each.writer for found in answer.expectations for each in found if each.writer)
        return answer


def _largest_group(disagreement: Disagreement) -> int:
    limits = [each.about.properties.get("CL_DEVICE_MAX_WORK_GROUP_SIZE") for each in disagreement.sides]
    known = [each for each in limits if isinstance(each, int)]
    return max(known) if known == limits else 0


def _with_types_of(recorded: Side, unit: Unit) -> Unit:
    """Another device has expanded the source, but the recorded one decides the types of `0.1` and of `size_t`."""
    own = recorded.about.dialect
    shared = (each for each in unit.dialect.extensions or () if each not in _DOUBLE)
    extensions = (*shared, *(each for each in own.extensions or () if each in _DOUBLE))
    return unit._replace(dialect=unit.dialect._replace(address_bits=own.address_bits, extensions=extensions))


def _portable(spec: LaunchSpec) -> LaunchSpec:
    storages = (
        each if each.content is None else each._replace(content=portable(each.content)) for each in spec.storages
    )
    return spec._replace(storages=tuple(storages), program=None, state=None)


def _is_reusable(earlier: _Answered, conditions: Conditions) -> bool:
    """Whether two devices differ only in what they do with types that the kernel does not use."""
    if isinstance(earlier.answer, str):
        return True
    used = earlier.answer.floats
    first, second = (
        each._replace(
            flushing=each.flushing & used, truncating=each.truncating & used, finite_only=each.finite_only & used
        )
        for each in (earlier.conditions, conditions)
    )
    return first == second or (not used and first.is_embedded == second.is_embedded)


def _number(content: Content, offset: int, scalar: Scalar) -> Number:
    return scalar.from_bits(int.from_bytes(content[offset : offset + scalar.size], "little"))


def _rulings(
    disagreement: Disagreement,
    difference: ScalarDifference,
    index: int,
    side: Side,
    expansion: Expansion | None,
    answer: Interpretation | str,
) -> list[Ruling]:
    """Returns one for each of the scalars with which the kernel covers a difference."""
    content = side.result.contents[difference.storage]
    plain = Ruling(0, difference.type, difference.offset, _number(content, difference.offset, difference.type))
    if difference.kind == "padding":
        return [plain._replace(allowed=Anything("allowed", "it is padding, which a store may fill with anything"))]
    if isinstance(answer, str) or not expansion:
        return [plain._replace(allowed=Anything("unknown", str(answer)))]

    def located(place: Place) -> Place:
        return place._replace(span=expansion.span(place.span.start, place.span.end))

    undefined = tuple(each._replace(place=located(each.place)) for each in answer.undefined)
    found = []
    for each in _merged(answer.expectations[index], difference):
        ruling = Ruling(
            each.allowed,
            each.scalar,
            each.offset,
            _number(content, each.offset, each.scalar),
            each.cause and located(each.cause),
            each.writer,
            each.store and located(each.store),
            tuple(step._replace(place=located(step.place)) for step in each.steps),
            each.lane,
            answer.is_whole,
            undefined,
        )
        if ruling.conforms is False and (doubt := doubt_about(disagreement, side, each)):
            ruling = ruling._replace(allowed=Anything("unknown", doubt), cause=None)
        found.append(ruling)
    return found


def _merged(expectations: Sequence[Expectation], difference: ScalarDifference) -> Sequence[Expectation]:
    """Gives bytes that nothing writes the type of the parameter's elements."""
    if len(expectations) < 2 or any(each.store for each in expectations):
        return expectations
    data = [each.allowed for each in expectations if isinstance(each.allowed, int)]
    is_exact = len(data) == difference.type.size
    allowed = difference.type.from_bits(int.from_bytes(data, "little")) if is_exact else expectations[0].allowed
    return [expectations[0]._replace(scalar=difference.type, allowed=allowed)]


def _most_telling(first: Sequence[Ruling], second: Sequence[Ruling]) -> tuple[Ruling, Ruling]:
    """Prefers a scalar in which a side is wrong, and then one in which the sides differ."""

    def key(ruling: Ruling, others: Sequence[Ruling]) -> tuple[bool, bool]:
        other = next((each for each in others if each.offset == ruling.offset), ruling)
        return False in (ruling.conforms, other.conforms), ruling.shown != other.shown

    return max(first, key=lambda each: key(each, second)), max(second, key=lambda each: key(each, first))
