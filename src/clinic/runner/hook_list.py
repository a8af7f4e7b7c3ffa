"""Chooses a run's features, and lists the hooks that each of its processes gets, in the order in which they run."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from clinic.cache.store import Store
from clinic.host.accounting import Accounting, CheckedWork
from clinic.host.binaries.recognition import KnownBinaries, Recognition
from clinic.host.device_filter import DeviceFilter
from clinic.host.hooks import Hook, HookContext
from clinic.host.suspect_loops import SuspectLoops
from clinic.host.symbols.symbolizer import Symbolizer
from clinic.host.tracking import KernelTracker, PlatformTracker, ProgramTracker, Trackers
from clinic.host.validation import LifetimeChecks, RuleChecks, RuleOutcomes, ValidationOptions
from clinic.host.watchdog import Watchdog
from clinic.runner.crashes import Crashes
from clinic.runner.feature import RunFeature
from clinic.runner.notifying import Notifier
from clinic.runner.options import RunOptions
from clinic.runner.results import RunResults

if TYPE_CHECKING:
    from clinic.runner.recording import RecordingFile


def _healing(options: RunOptions, symbolizer: Symbolizer) -> RunFeature:
    from clinic.runner.healing import Healer  # only now, since it brings in all of triage

    return Healer(options.triage_options, symbolizer)


def _profiling(options: RunOptions, symbolizer: Symbolizer) -> RunFeature:
    from clinic.runner.profiling import Profiling  # only now, since a plain run needs none of it

    return Profiling(options, symbolizer)


class _Sanitizing(RunFeature):
    """`--sanitize`, all of which is in `host/sanitize/`."""

    def __init__(self, options: RunOptions) -> None:
        from clinic.host.sanitize.build_tools import BuildTools, EarlyStart  # only now, since a plain run needs none
        from clinic.host.sanitize.hook import SanitizerRun

        tools = BuildTools(options.program.environment)
        self._run = SanitizerRun(options.checks, tools)
        self.early_start = partial(EarlyStart, tools, options.checks)

    def hook(self, context: HookContext) -> Hook:
        return self._run.hook(context)

    def conclude(self, results: RunResults) -> None:
        results.sanitized = self._run.count

    def close(self) -> None:
        self._run.close()


class _Binaries(RunFeature):
    """Recognises binaries. Triage may read restored headers, so this must be the last to conclude."""

    def __init__(self, options: RunOptions) -> None:
        self._known = KnownBinaries(Store.of(options.program.environment))

    def hook(self, context: HookContext) -> Recognition:
        return Recognition(context.process, self._known)

    def conclude(self, results: RunResults) -> None:
        self._known.close()


class RunFeatures:
    """The features of one run. The caller makes `trace` and `recording`, whose files are opened before the start."""

    def __init__(
        self,
        options: RunOptions,
        checked: CheckedWork,
        symbolizer: Symbolizer,
        notifier: Notifier,
        trace: RunFeature | None,
        recording: "RecordingFile | None",
    ) -> None:
        on_first_error = notifier.announce_first_error if options.on_break else None
        self._validation = ValidationOptions(options.stopping, options.cache, on_first_error, threading.Lock())
        self._options = options
        self._checked = checked
        self._notifier = notifier
        self._sanitizing = _Sanitizing(options) if options.checks else None
        self._healing = _healing(options, symbolizer) if options.heal else None
        self._crashes = Crashes(options.triage_options if options.triage else None)
        self._trace = trace
        self._profiling = _profiling(options, symbolizer) if options.profile else None
        self._recording = recording
        self._symbolizer = symbolizer
        self._binaries = _Binaries(options)
        features = (self._healing, self._crashes, self._sanitizing, self._trace, self._profiling, self._binaries)
        self.all = [each for each in features if each]

    def hooks_for(self, context: HookContext) -> list[Hook]:
        checks = RuleChecks(context, self._validation)
        recognition = self._binaries.hook(context)
        watchdog = Watchdog(context, self._notifier.announce_endless_wait)
        hooks = [
            # These judge a call by the state before it, and may keep it from the driver.
            watchdog,
            LifetimeChecks(context),
            checks,
            DeviceFilter(self._options.target) if self._options.target else None,
            # These see only the calls that will be carried out, and record what they do.
            PlatformTracker(),
            ProgramTracker(),
            self._healing.hook(context) if self._healing else None,
            recognition,
            self._sanitizing.early_start() if self._sanitizing else None,
            KernelTracker(context),
            self._trace.hook(context) if self._trace else None,
            self._profiling.hook(context) if self._profiling else None,
            Accounting(context.process, self._checked, recognition, is_sanitized=bool(self._sanitizing)),
            Trackers(context),
            # This approves a call for the guard's cache, unless a hook above follows it.
            RuleOutcomes(context, self._validation, checks),
            # This must know whether a launch breaks a rule, and may follow a call that has been approved.
            self._sanitizing.hook(context) if self._sanitizing else None,
            self._recording.hook(context, recognition, self._symbolizer) if self._recording else None,
            None if "loops" in self._options.checks else SuspectLoops(context, watchdog.seconds_waited),
            self._crashes.hook(context),
        ]
        return [hook for hook in hooks if hook]
