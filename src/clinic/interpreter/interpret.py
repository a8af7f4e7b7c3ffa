"""The interpreter's entry point, for `FrontEnd.on_tree`. It chooses which work-items to interpret."""

import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from clinic.interpreter.code import Program
from clinic.interpreter.compiler.functions import compile_kernel
from clinic.interpreter.datatypes import BYTE, Unsupported
from clinic.interpreter.expectations import expectation_of, expectations, is_whole, needs_whole_launch
from clinic.interpreter.history import place_of
from clinic.interpreter.launch import Observer, Races, Run, range_of
from clinic.interpreter.local_sizes import for_every_size
from clinic.interpreter.machine import Deadline
from clinic.interpreter.model import CPU_SECONDS, ByteRange, Interpretation, Query, UndefinedBehaviour
from clinic.interpreter.search import is_written, likely_units, other_units
from clinic.interpreter.state import GLOBAL, LOCAL
from clinic.interpreter.values import LOCAL_SIZE_IS_OPEN, Stop, Unknown, unknown
from clinic.kernel.clang.tree import Function, Tree
from clinic.reference.values import Anything

# An instruction takes one or two microseconds.
SPARE_STEPS = 150_000  # up to so many, further work-items are interpreted only to look for races
LATER_SCALAR_STEPS = 400_000  # past so many, only the query's first scalar is looked for
WHOLE_LAUNCH_STEPS = 4_000_000  # a launch of so many is interpreted whole, if nothing less gives an answer
_MOST_RUNS = 4  # a racing read is known only afterwards, and making it undefined may lead to further ones


def interpret(tree: Tree, query: Query) -> Interpretation:
    """Takes the tree of an `Expansion.unit`, since libclang does not show all of an expression that is in a macro."""
    try:
        return _interpret(tree, query, Deadline(time.monotonic() + query.seconds, time.process_time() + CPU_SECONDS))
    except Unsupported as error:
        return _refusal(query, unknown(f"Clinic cannot interpret {error}"))
    except Stop as stop:
        return _refusal(query, stop.cause)


def _refusal(query: Query, cause: Unknown) -> Interpretation:
    return Interpretation(tuple((expectation_of(cause, each.offset, BYTE),) for each in query.scalars))


def kernel_for(tree: Tree, query: Query) -> Function:
    """Raises `Stop`."""
    kernel = next((each for each in tree.kernels if each.name == query.spec.kernel), None)
    if tree.has_errors or not kernel or len(kernel.parameters) != len(query.spec.arguments):
        raise Stop(unknown("Clinic's front end does not accept the source"))
    return kernel


def _interpret(tree: Tree, query: Query, deadline: Deadline) -> Interpretation:
    kernel = kernel_for(tree, query)
    program = compile_kernel(kernel, query.conditions)
    answer = Runs(kernel, program, query, deadline).answer()
    range_ = range_of(query.spec, kernel)
    if all(range_.local_size) or not program.has_collectives:
        return answer
    return for_every_size(answer, query, range_, lambda each: Runs(kernel, program, each, deadline).answer())


def _has_kind(answer: Interpretation, kind: str) -> bool:
    values = (each.allowed for found in answer.expectations for each in found)
    return any(isinstance(each, Anything) and each.kind == kind for each in values)


class Runs:
    """The runs for one local size, or for an open one."""

    def __init__(
        self, kernel: Function, program: Program, query: Query, deadline: Deadline, observer: Observer | None = None
    ) -> None:
        self._program, self._query, self._deadline = program, query, deadline
        self._new_run = partial(Run, kernel, program, query, deadline, observer=observer)
        self._suspects: set[int] = set()

    def answer(self) -> Interpretation:
        run = self._new_run({})
        run.set_up()
        self._suspects = {unit for each in self._query.writers if (unit := run.unit_of(each)) is not None}
        _choose_units(run, self._query, self._suspects, self._deadline)
        run, answer = self._settled(run, {})
        if run.uncontended_spaces and _has_kind(answer, "unknown") and (better := self._with_known_atomics(run)):
            run, answer = better
        # Without a local size, a barrier may order what seems to race, and only some of a group may reach it.
        if run.barriers - {None} and (len(run.barriers) > 1 or answer.undefined or _has_kind(answer, "undefined")):
            return _refusal(self._query, unknown(LOCAL_SIZE_IS_OPEN))._replace(floats=answer.floats)
        return answer

    def whole(self, most_steps: int) -> Run | None:
        """Interprets every work-item. Returns None as soon as that looks like taking more steps. Raises `Stop`."""
        run = self._new_run({})
        run.set_up()
        for unit in range(run.units):
            run.interpret(unit)
            if run.stopped:
                return run
            if run.steps * run.units > most_steps * len(run.done):
                return None
        first, (run, _) = run, self._settled(run, {})
        run.undefined = first.undefined | run.undefined
        better = self._with_known_atomics(run) if run.uncontended_spaces and not run.undefined else None
        return better[0] if better else run

    def _run_of(self, units: Iterable[int], races: Races, known_spaces: Collection[int]) -> Run:
        run = self._new_run(races, known_spaces)
        for unit in units:
            run.interpret(unit)
        return run

    def _settled(self, run: Run, races: Races, known_spaces: Collection[int] = ()) -> tuple[Run, Interpretation]:
        """Repeats a run until it shows no further races. Raises `Stop`."""
        undefined = run.undefined
        for attempt in range(1, _MOST_RUNS + 1):
            run.finish()
            undefined = run.undefined | undefined
            if not run.new_races:
                break
            if attempt == _MOST_RUNS:
                raise Stop(unknown("the work-items race for memory"))
            for key, reads in run.new_races.items():
                races[key] = races.get(key, {}) | reads
            run = self._run_of(run.done, races, known_spaces)
        return run, Interpretation(
            tuple(expectations(run, each, self._suspects) for each in self._query.scalars),
            is_whole(run),
            sum(map(len, run.done.values())),
            tuple(UndefinedBehaviour(place_of(node), reason) for node, reason in undefined.items()),
            self._program.floats,
        )

    def _with_known_atomics(self, first: Run) -> tuple[Run, Interpretation] | None:
        """Gives each atomic the value that it finds, unless another work-item may change that before or after it.

        A run with no other such conflict stands for every order. For global memory, only the whole launch shows that.
        Undefined behaviour on the way may come from a value that was then withdrawn, so it gives no answer.
        """
        is_small = first.steps * first.units <= WHOLE_LAUNCH_STEPS * len(first.done)
        is_global = is_small and GLOBAL in first.uncontended_spaces
        if self._deadline.has_passed or not (is_global or LOCAL in first.uncontended_spaces):
            return None
        spaces, races = (LOCAL, GLOBAL) if is_global else (LOCAL,), dict(first.contended)
        try:
            run = self._run_of(range(first.units) if is_global else first.done, races, spaces)
            run, answer = self._settled(run, races, spaces)
        except Stop:
            return None
        is_valid = not (answer.undefined or _has_kind(answer, "undefined")) and (answer.is_whole or not is_global)
        return (run, answer) if is_valid else None


def _choose_units(run: Run, query: Query, suspects: set[int], deadline: Deadline) -> None:
    def interpret_each(units: Iterable[int], is_done: Callable[[], bool]) -> None:
        for unit in units:
            if is_done() or deadline.has_passed:
                return
            run.interpret(unit)

    def steps_per_unit() -> float:
        return run.steps / max(len(run.done), 1)

    def find(wanted: ByteRange, most_steps: int) -> None:
        def is_done() -> bool:
            return is_written(run, wanted) or run.steps > most_steps

        interpret_each(likely_units(run, wanted), is_done)
        cells = run.storages[wanted.storage].overlapping(wanted.offset, wanted.size)
        is_open = not is_written(run, wanted) or any(needs_whole_launch(cell) for _, cell in cells)
        if is_open and steps_per_unit() * run.units <= most_steps:
            interpret_each(range(run.units), lambda: run.steps > 2 * most_steps)

    interpret_each(sorted(suspects), lambda: run.steps > WHOLE_LAUNCH_STEPS)
    for index, wanted in enumerate(query.scalars):
        if index > 0 or not suspects & run.stopped.keys():
            find(wanted, LATER_SCALAR_STEPS if index else WHOLE_LAUNCH_STEPS)
    limit = max(SPARE_STEPS, run.steps)
    interpret_each(other_units(run, next(reversed(run.done), 0)), lambda: run.steps + steps_per_unit() > limit)
