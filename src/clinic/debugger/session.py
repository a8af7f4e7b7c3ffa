"""Opens one launch of a recording on its targets, for `clinic debug` and `clinic dap`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, lru_cache
from typing import Self

from clinic import catalogue
from clinic.comparer.launches import prepared
from clinic.comparer.targets import Targets
from clinic.debugger.choosing import checked_item, chosen_launch
from clinic.debugger.places import Places
from clinic.debugger.result_check import changed_result
from clinic.debugger.trace import ItemTrace
from clinic.debugger.values import Values
from clinic.debugger.work_item import WorkItemLog
from clinic.errors import ClinicError
from clinic.findings.model import Finding
from clinic.findings.outputs import PathLike
from clinic.findings.words import counted
from clinic.kernel.frontend import FrontEnd
from clinic.launch.model import LaunchResult
from clinic.recording.reader import open_recording
from clinic.recording.trust import require_trust
from clinic.reference.conditions import Conditions
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.programs import LaunchPreparer
from clinic.replayer.reporting import RecordedReporter
from clinic.targets.model import MEMORY, SECONDS, Settings
from clinic.valuelog.launching import CannotInstrument, Launcher, WorkItem
from clinic.valuelog.records import Logger

_ITEMS_IN_MEMORY = 4
_USUAL_CAUSES = "the usual causes are rounding, a race and undefined behaviour"


class DebugTarget:
    """A launch on one target. All of its work-items share one build. Its methods raise `ClinicError`."""

    def __init__(
        self, launch: PreparedLaunch, launcher: Launcher, reporter: RecordedReporter, *, is_as_recorded: bool
    ) -> None:
        """`is_as_recorded` says that the recorded result is that of the plain kernel on this driver."""
        self.name = launcher.runner.name
        self.launch = launch
        self.launcher = launcher
        self.places = Places(launcher, reporter)
        self._is_as_recorded = is_as_recorded
        self._logger = Logger(launcher)
        self._log = lru_cache(_ITEMS_IN_MEMORY)(self._new_log)

    def trace(self, item: Sequence[int], window: int = 1) -> ItemTrace:
        """Returns a window of a work-item's steps. `ItemTrace.windows` says how many there are."""
        log = self.log(item)
        if not 1 <= window <= log.windows:
            raise ClinicError(
                f"there is no window {window}: the work-item's steps take {counted(log.windows, 'window')}"
            )
        with self._explained():
            return log.window(window)

    def log(self, item: Sequence[int]) -> WorkItemLog:
        with self._explained():
            return self._log(checked_item(self.launch.recorded, item))

    def change_by_logging(self, item: Sequence[int]) -> str:
        """Returns a sentence if the launch has another result when the work-item is logged, and otherwise nothing."""
        logged, recorded = self.log(item).first.result, self.launch.recorded.outputs
        if self._is_as_recorded and recorded and not changed_result(self.launch, logged, recorded):
            return ""
        if self.plain.refusal:
            return f"the launch ends on {self.name} only when it is logged; otherwise {self.plain.refusal}"
        if not (change := changed_result(self.launch, logged, self.plain)):
            return ""
        again = self.launcher.runner.run(self.launch.spec)
        if not again.refusal and changed_result(self.launch, again, self.plain):
            return f"the launch's result changes from run to run on {self.name}, also with logging: {change}"
        return f"logging changed the launch's result on {self.name}: {change}; {_USUAL_CAUSES}"

    @cached_property
    def plain(self) -> LaunchResult:
        """The result of the kernel as it is."""
        return self.launcher.runner.run(self.launch.spec)

    def _new_log(self, item: WorkItem) -> WorkItemLog:
        program, table = self.launch.spec.program, self._logger.kernel.table
        assert program
        conditions = Conditions.of(self.launcher.runner.device, f"{program.options} {program.link_options or ''}")
        values = Values(self.launch.types, [each.layout for each in table.variables])
        return WorkItemLog(item, self._logger, conditions, self.places, values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except CannotInstrument as error:
            why = str(error)
            if self.plain.refusal:
                why = self.plain.refusal
            if self.plain.obstacle == "crash":
                why += "; Oclgrind survives an invalid access, so try `--target oclgrind`"
            elif self.plain.obstacle == "hang":
                why += "; `clinic replay --sanitize` finds a loop that never ends, and `--timeout` gives more time"
            launch = f"launch {self.launch.recorded.number} of `{self.launch.spec.kernel}`"
            raise ClinicError(f"{launch} cannot be debugged on {self.name}: {why}") from error


class DebugSession:
    """Close it when it is no longer needed, to end the drivers' processes."""

    def __init__(
        self,
        recording: PathLike,
        launch: int | None = None,
        *,
        targets: Iterable[str] = (),
        trust: bool = False,
        timeout: float | None = None,
        memory: int = MEMORY,
        env: Mapping[str, str] | None = None,
        scheduler: str | None = None,
    ) -> None:
        """`launch` may be None if the recording has only one. The other options are those of `replay`.

        Raises `ClinicError` if the recording is damaged or not trusted, lacks the launch, or a target does not work.
        """
        if timeout is not None and not timeout > 0:
            raise ClinicError(f"a timeout must be more than 0 seconds, and this is {timeout}")
        catalogue.load(catalogue.COMPARISON)
        self.recording = opened = open_recording(recording)
        require_trust(opened, trust)
        self.launch = recorded = chosen_launch(opened, launch)
        with ExitStack() as cleanup:
            front_end = cleanup.enter_context(closing(FrontEnd()))
            front_end.warm_up()
            drivers = cleanup.enter_context(closing(Targets(Settings.here(SECONDS, memory, env), scheduler, timeout)))
            drivers.add_named([targets] if isinstance(targets, str) else targets)
            if not drivers.runners:
                drivers.add_recorded([recorded.device])
            runners = drivers.runners or [drivers.add_first_working()]
            preparer = cleanup.enter_context(LaunchPreparer(opened, front_end))
            if isinstance(ready := prepared(preparer, recorded, drivers.besides(recorded.device)), Finding):
                raise ClinicError(ready.message)
            own = None if opened.is_sanitized else drivers.same_as(recorded.device)
            reporter = preparer.reporter(recorded)
            self.targets = [
                DebugTarget(ready, Launcher(ready.spec, each, front_end), reporter, is_as_recorded=each is own)
                for each in runners
            ]
            self.notes = drivers.notes()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()
