"""The reducer for a miscompile. It takes turns between the passes over the source and those over the launch."""

import time
from collections.abc import Callable
from contextlib import suppress

from clinic.builder.deadlines import OutOfTime
from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.tree import Tree
from clinic.kernel.source.edits import TextEdit, applied
from clinic.launch.model import LaunchSpec
from clinic.miscompiles.reduce import data_passes, range_passes, value_passes
from clinic.miscompiles.reduce.candidates import spec_of, with_spec
from clinic.miscompiles.reduce.checks import interpreted
from clinic.miscompiles.reduce.loop_bounds import loop_bounds
from clinic.miscompiles.reduce.oracle import MiscompileOracle, Observation
from clinic.replayer.runner import LaunchRunner
from clinic.triager.reduce.oracle import Interest
from clinic.triager.reduce.passes import STORED_AT_ONCE, Pass, declarations, expressions, statements, text
from clinic.triager.reduce.pool import Candidate, WorkerPool
from clinic.triager.reduce.reducer import Reducer

_SECONDS_FOR_VALUES = _SECONDS_FOR_TIDYING = 5.0
_TIDYING = Pass(statements.dead_variables), Pass(statements.statements), Pass(statements.braces)
# Most tests cost a build, so the passes whose changes tend to succeed together come first.
_PASSES = (
    Pass(declarations.unused, is_coarse=True),
    Pass(declarations.unmentioned, is_coarse=True),
    Pass(value_passes.largest_cuts, in_bulk=False),
    Pass(statements.statements),
    Pass(statements.dead_variables),
    Pass(statements.unread_results),
    Pass(declarations.parameters),
    STORED_AT_ONCE,
    Pass(statements.braces),
    Pass(expressions.parentheses),
    Pass(text.words),
    Pass(text.directives),
    Pass(declarations.typedefs),
    Pass(value_passes.arguments_as_literals),
    Pass(value_passes.variables_as_arguments),
    Pass(value_passes.by_constant_values),
    Pass(statements.control, in_bulk=False),
    Pass(expressions.by_operands, in_bulk=False),
    Pass(declarations.members),
    Pass(declarations.helpers_inlined, in_bulk=False),
    Pass(value_passes.by_last_values, in_bulk=False),
    Pass(expressions.by_literals, in_bulk=False),
    Pass(expressions.variables_inlined, in_bulk=False),
    Pass(expressions.assignments_inlined, in_bulk=False),
    Pass(expressions.lists, in_bulk=False),
)


def only_kernel(tree: Tree, name: str) -> str:
    """Returns the source without all that one kernel does not need. It runs in the front end's process."""
    syntax = Syntax(tree)
    needed = syntax.needed_by([item for item in syntax.items if item.is_kernel and name in item.names])
    return applied(syntax.text, (TextEdit(item.start, item.end) for item in syntax.items if item not in needed))


class LaunchReducer(Reducer):
    """Its start has no macros, and the oracle has begun with it."""

    tree_passes = _PASSES

    def __init__(
        self,
        worker_pool: WorkerPool,
        oracle: MiscompileOracle,
        start: Candidate,
        faulty: LaunchRunner,
        on_progress: Callable[[Candidate], None],
    ) -> None:
        super().__init__(worker_pool, oracle, start, parses=True, on_progress=on_progress)
        self.quick_launch: LaunchSpec | None = None  # of the unchanged kernel, if the original is slow to interpret
        self._observer = oracle
        self._faulty = faulty
        self._with_reduced_data: Candidate | None = None
        oracle.adopt(start)

    @property
    def seen(self) -> Observation:
        return self._observer.observation(self.current)

    def attempt(self, spec: LaunchSpec) -> bool:
        program = with_spec(self.current, spec)
        if is_kept := self._worker_pool.do(self._oracle.test, program) is Interest.INTERESTING:
            self._take(program)
        return is_kept

    def shrink_data(self) -> None:
        """Takes the user's data out of `best`, as far as it can. This needs no build, so it is quick."""
        if self._with_reduced_data is not self.best:
            self.current = self.best
            data_passes.plain_buffers(self)
            data_passes.smaller_objects(self)
            data_passes.unused_memory(self)
            data_passes.simpler_values(self)
            self._with_reduced_data = self.best

    def conclude(self) -> None:
        """Has the result so far confirmed when the time is up. The reduction can go on afterwards, with its data."""
        self._tidy()
        current, best = self.current, self.best
        self.shrink_data()
        if self.best is not self.confirmed and not self.confirm() and not self.confirmed and self._oracle.tighten():
            self._step_back()
            current, best = self.current, self.best
            self.shrink_data()
            self.confirm()
        self.current, self.best = current, best

    def _tidy(self) -> None:
        """A pass that is stopped leaves unused variables and empty statements, which the next round would remove."""
        pool, deadline = self._worker_pool, self._worker_pool.deadline
        pool.deadline = min(deadline, time.monotonic() + _SECONDS_FOR_TIDYING)
        with suppress(OutOfTime):
            for each in _TIDYING if range_passes.is_cheap(self.seen) and self.best is not self.confirmed else ():
                self._run_pass(each)
        pool.deadline = deadline

    def _take(self, program: Candidate) -> None:
        self._observer.adopt(program)
        super()._take(program)

    def _step_back(self) -> None:
        """A step that was confirmed has passed every check, so there is no need to go back further."""
        if self.confirmed:
            self.current = self.best = self.confirmed
            self._steps.append(self.confirmed)
        else:
            super()._step_back()
        self._observer.adopt(self.current)

    def _normalise(self) -> None:
        self._allow_present_issues()
        before = self.seen
        range_passes.fewer_groups(self)
        if not range_passes.is_cheap(self.seen):
            kernel = spec_of(self.current).kernel
            data_passes.fewer_rounds(self, self._worker_pool.on_tree(loop_bounds, self.current, kernel) or ())
        range_passes.smaller_groups(self)
        data_passes.smaller_counts(self)
        data_passes.unused_memory(self, only_large=True)
        if before.whole.problem and not self.seen.whole.problem and self.current.text == self._steps[0].text:
            self.quick_launch = self.seen.launch.spec

    def _shrink(self) -> None:
        """The range and the data come last, since with less of them fewer changes of the source are still wrong."""
        super()._shrink()
        while True:
            before = self.current
            range_passes.to_fewest(self)
            if self.current is before:
                break
            super()._shrink()
        self.shrink_data()

    def _run_pass(self, pass_: Pass) -> None:
        if pass_.propose not in value_passes.PASSES:
            return super()._run_pass(pass_)
        seen, base = self.seen, self.current
        wrong = {each[:2] for each in seen.required if each.is_wrong}
        writer = next((each.writer for each in seen.whole.stores if each[:2] in wrong), None)
        whole = seen.whole
        if not whole.problem:
            whole = self._worker_pool.do(interpreted, seen.launch, self._faulty, _SECONDS_FOR_VALUES, writer)
        spec = seen.launch.spec
        facts = value_passes.RunFacts(spec.kernel, spec.arguments, whole.values)
        changes, arguments = self._worker_pool.on_tree(value_passes.proposals, base, pass_.name, facts) or ([], {})
        if arguments:
            base = with_spec(base, spec_of(base)._replace(arguments={**spec_of(base).arguments, **arguments}))
        return self._try_changes(base, pass_.name, changes, in_bulk=pass_.in_bulk)
