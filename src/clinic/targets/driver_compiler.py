"""A driver as a target: one of its devices, open in a worker process that is reused from job to job."""

import os
import re
import struct
import threading
import time
from contextlib import suppress
from typing import Any

from clinic.findings.model import Figures
from clinic.kernel.model import Dialect
from clinic.launch.model import BufferArgument, LaunchSpec, Storage
from clinic.targets import failures, kernel_figures, quirks
from clinic.targets.added_options import added_options
from clinic.targets.driver_listing import DriverListing
from clinic.targets.driver_names import driver_of
from clinic.targets.linux.embedded_cpu import CPU_CHOSEN, CPU_DETECTED
from clinic.targets.linux.load_failures import explain_load_failure
from clinic.targets.model import BrokenTarget, Compiler, CompilerInfo, Job, Outcome, ReplayJob, Settings
from clinic.targets.replay_session import ReplaySession, padding_for
from clinic.targets.worker_answers import BuildAnswer, BuildRefusal
from clinic.workers.linux.termination import Termination
from clinic.workers.worker import Worker, WorkerFailed

_PROBE_INPUT, _PROBE_OUTPUT = struct.pack("2i", 1, 2), struct.pack("2i", 3, 6)
_PROBE = Job(
    b"kernel void probe(global int *v) { v[get_global_id(0)] *= 3; }",
    until="create-kernel",
    launches=(
        LaunchSpec(
            "probe", (2,), (1,), {"v": BufferArgument(0, 0, len(_PROBE_INPUT))}, (Storage.holding(_PROBE_INPUT),)
        ),
    ),
)
_JOBS_OF_A_WORKER = 2000  # after which it is replaced, since drivers leak memory
_PTX_HEAD = 1 << 16  # bytes of a binary in which PTX has its first kernel
_LEAST_PATIENCE = 10.0  # seconds for a start, however short the limit for one compilation
_DOING = {"load": "as it loads", "query": "when it is asked about itself", "context": "when a context is made"}


def dialect_of(device: dict[str, Any]) -> Dialect:
    """Returns the language version, address size and extensions that a device's properties give."""
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.get("CL_DEVICE_VERSION", ""))
    features = [entry.split()[0] for entry in device.get("CL_DEVICE_OPENCL_C_FEATURES", ())]
    names = (
        name for name in (*device.get("CL_DEVICE_EXTENSIONS", ()), *features) if re.fullmatch(r"\w+", name, re.ASCII)
    )
    bits = device.get("CL_DEVICE_ADDRESS_BITS", 64)
    return Dialect((int(version[1]), int(version[2])) if version else None, bits, tuple(names))


def description(device: dict[str, Any]) -> str:
    platform, version, name = (
        device.get(f"CL_{each}", "?") for each in ("PLATFORM_NAME", "DRIVER_VERSION", "DEVICE_NAME")
    )
    if CPU_CHOSEN in device:
        name += f" (Clinic changed its target CPU from {device[CPU_DETECTED]} to {device[CPU_CHOSEN]})"
    return f"{platform} {version} on {name}"


class DriverCompiler(Compiler):
    """One device of one driver. The worker's side of this is in `service.py`."""

    kind = "driver"

    def __init__(self, listing: DriverListing, device: int, settings: Settings, *, is_busy: bool = False) -> None:
        super().__init__(f"{listing.driver.name}:{device}" if device else listing.driver.name, settings)
        self.listing = listing
        self.device = device
        self.family = driver_of(listing.driver.library) or listing.driver.name
        self._is_busy = is_busy
        self._worker: Worker | None = None
        self._lifetime_lock = threading.Lock()
        self._is_closed = False
        self._devices: list[dict[str, Any]] = []
        self._jobs = 0
        self._session: ReplaySession | None = None

    def clone(self, *, is_busy: bool = False, device: int | None = None) -> "DriverCompiler":
        clone = DriverCompiler(self.listing, self.device if device is None else device, self.settings, is_busy=is_busy)
        clone._devices = self._devices
        return clone

    @property
    def enabling(self) -> dict[str, str]:
        """The environment variables that are set to give the driver its devices."""
        return {name: self.settings.environment[name] for name in quirks.ENABLING if name in self.settings.environment}

    def devices(self) -> list[dict[str, Any]]:
        """Returns the properties of each of the driver's devices."""
        if not self._devices:
            self._ensure_started()
        return self._devices

    def about(self) -> CompilerInfo:
        if self.device >= len(devices := self.devices()):
            raise BrokenTarget(self.name, f"the driver's devices are numbered from 0 to {len(devices) - 1}")
        device = devices[self.device]
        return CompilerInfo(description(device), dialect_of(device), device)

    def probe(self, *, launch: bool = True) -> None:
        """Raises `BrokenTarget` unless a tiny kernel builds, runs, and gives the right result."""
        outcome = self.build(_PROBE if launch else Job(_PROBE.source), max(self.settings.timeout, _LEAST_PATIENCE))
        if failure := outcome.failure:
            what = f"{failure.how} at {failure.stage}"
            if failure.message:
                what += f": {failure.message}"
            raise BrokenTarget(self.name, f"it fails on a one-line kernel ({what})")
        if launch and outcome.runs[0].contents != (_PROBE_OUTPUT,):
            raise BrokenTarget(self.name, f"a one-line kernel gives {outcome.runs[0].refusal or 'a wrong result'}")

    def build(self, job: Job, timeout: float | None = None) -> Outcome:
        worker, started = self._ensure_started(), time.monotonic()
        verbose = quirks.VERBOSE_OPTIONS.get(self.family) if job.with_figures else None
        options = f"{job.options} {verbose}" if verbose else job.options
        self._jobs += 1
        try:
            request = (job.source, options, job.until, job.launches, bool(job.emit), job.only_kernel)
            outcome = self._outcome_of_answer(
                job, worker.call("build", *request, timeout=timeout or self.settings.timeout)
            )
            if not job.launches:  # or else the output may be a kernel's
                outcome.log = "\n".join(filter(None, (outcome.log, worker.limited_process.output.strip())))
        except WorkerFailed as failure:
            if not failure.termination:
                raise BrokenTarget(self.name, f"its worker failed: {failure}") from failure
            outcome = self._outcome_of_termination(job, failure.termination, worker.limited_process.output)
        outcome.seconds = time.monotonic() - started
        return outcome

    def replay(self, job: ReplayJob) -> Outcome:
        session = self._session
        if self._worker and session and session.is_worn and not job.position:
            self._worker.retire()
        worker = self._ensure_started()
        if not session or session.process is not worker.limited_process.process:
            self._session = session = ReplaySession(
                worker, padding_for(self.name, self.family) if self.is_cpu else None
            )
        try:
            return session.replay(job)
        except WorkerFailed as failure:
            if not failure.termination:
                raise BrokenTarget(self.name, f"its worker failed: {failure}") from failure
            outcome = failures.died(failure.termination, worker.limited_process.output)
            if outcome.failure and outcome.failure.stage == "launch":
                outcome.is_kernels_doing = failures.is_kernels_doing(
                    failure.termination, outcome.failure, job.spec.kernel
                )
            return outcome

    @property
    def is_cpu(self) -> bool:
        return "CPU" in str(self.devices()[self.device].get("CL_DEVICE_TYPE"))

    @property
    def _builds_after_fork(self) -> bool:
        return self.family in quirks.BUILD_AFTER_FORK and self.is_cpu

    def start_binary(self, source: bytes, options: str) -> None:
        """Begins a build whose binary a later job may ask for, if the driver can make several builds at a time."""
        if self._builds_after_fork:
            with suppress(WorkerFailed):
                self._ensure_started().call("start_binary", source, options, timeout=self.settings.timeout)

    def _outcome_of_answer(self, job: Job, answer: BuildAnswer | BuildRefusal) -> Outcome:
        if isinstance(answer, BuildRefusal):
            return failures.refused_by_driver(answer)
        kernels = [Figures(name, **figures) for name, figures in answer.figures.items()]
        kernel_figures.add_ptxas_figures(kernels, answer.log)
        log = kernel_figures.without_ptxas_figures(answer.log) if job.with_figures else answer.log
        outcome = Outcome("ok", log, kernels=kernels, runs=answer.runs)
        is_ptx = b".entry " in (answer.binary or b"")[:_PTX_HEAD] and self.family == "nvidia"
        if job.emit == "binary" or (job.emit == "isa" and is_ptx):
            outcome.code = answer.binary
        return outcome

    def _outcome_of_termination(self, job: Job, termination: Termination, output: str) -> Outcome:
        outcome = failures.died(termination, output)
        stage, _, number = termination.stage.partition(" ")
        if stage == "launch" and outcome.failure:
            outcome.launch = job.launches[int(number)]
            outcome.is_kernels_doing = failures.is_kernels_doing(termination, outcome.failure, outcome.launch.kernel)
        return outcome

    def _ensure_worker(self) -> Worker:
        with self._lifetime_lock:
            if self._is_closed:
                raise BrokenTarget(self.name, "it was stopped")
            if not self._worker:
                environment = {**self.settings.environment, **quirks.NO_CACHES, **quirks.QUICK_CRASHES}
                self._worker = Worker(
                    "clinic.targets.service",
                    memory=self.settings.memory,
                    environment=_with_own_python(environment),
                    directory=self.settings.directory,
                )
                self._worker.limited_process.environment |= dict.fromkeys(
                    quirks.CACHE_FOLDERS, str(self._worker.limited_process.scratch)
                )
            return self._worker

    def _ensure_started(self) -> Worker:
        if not self.listing.driver.library:
            raise BrokenTarget(
                self.name, f"`{self.listing.source}` {self.listing.flaw}", "it must hold a library's name"
            )
        worker = self._ensure_worker()
        if worker.limited_process.process and self._jobs < _JOBS_OF_A_WORKER:
            return worker
        worker.retire()
        self._jobs, patience = 0, max(self.settings.timeout, _LEAST_PATIENCE if self._devices else 0)
        try:
            lacking, error = worker.call("load", self.listing.driver.library, timeout=patience)
            if lacking:
                raise explain_load_failure(self.listing, lacking, error, self.settings.environment)
            added = added_options(self.family, self.settings.environment)
            self._devices = self._devices or [each | added for each in worker.call("describe", timeout=patience)]
            self.about()  # this checks the device's number
            if refusal := worker.call("use", self.device, timeout=patience):
                raise BrokenTarget(self.name, f"it cannot be opened: {refusal}")
            if self._is_busy and self._builds_after_fork:
                worker.call("build", _PROBE.source, "", "create-kernel", [], False, timeout=patience)
                worker.fork(patience)
        except (WorkerFailed, BrokenTarget) as failure:
            output = worker.limited_process.output if not self._is_closed else ""
            worker.retire()
            raise failure if isinstance(failure, BrokenTarget) else self._start_failure(failure, output) from None
        return worker

    def _start_failure(self, failure: WorkerFailed, output: str) -> BrokenTarget:
        if not failure.termination:
            return BrokenTarget(self.name, f"it cannot be opened: {failure}")
        outcome = failures.died(failure.termination, output)
        assert outcome.failure
        verb = "hangs" if outcome.status == "hang" else "crashes"
        how = ": ".join(filter(None, (outcome.failure.how, outcome.failure.message)))
        where = f" in {outcome.failure.stack[0]}" if outcome.failure.stack else ""
        help = f"it takes every OpenCL program with it: update it, or remove it from `{self.listing.source}`"
        problem = f"it {verb} {_DOING.get(failure.termination.stage, 'as it starts')} ({how}{where})"
        broken = BrokenTarget(self.name, problem, help if self.listing.source else None)
        broken.termination = failure.termination
        return broken

    def close(self) -> None:
        with self._lifetime_lock:
            self._is_closed = True
        if self._worker:
            self._worker.close()
        self._session = None


def _with_own_python(environment: dict[str, str]) -> dict[str, str]:
    """Returns the environment with Clinic's own `PYTHON…` variables, since the worker runs Clinic's Python."""
    theirs = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
    return theirs | {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
