"""A driver as a target: one of its devices, open in a worker that is kept warm."""

import os
import re
import struct
import threading
import time
from typing import Any

from clinic.findings.model import Figures
from clinic.kernel.model import Dialect
from clinic.targets import failures, listings, quirks
from clinic.targets.drivers import Listing, driver_of
from clinic.targets.embedded import CPU_CHOSEN, CPU_DETECTED
from clinic.targets.loading import why_not
from clinic.targets.model import About, Argument, Broken, Compiler, Job, Launch, Outcome, Run, Settings
from clinic.workers.deaths import Death
from clinic.workers.worker import Worker, WorkerFailed

_PROBE = Job(
    b"kernel void probe(global int *v) { v[get_global_id(0)] *= 3; }",
    until="create-kernel",
    launches=(Launch("probe", (2,), (1,), (Argument("buffer", struct.pack("2i", 1, 2)),)),),
)
_JOBS_OF_A_WORKER = 2000  # drivers leak
_LEAST_PATIENCE = 10.0  # seconds for a start, however short the limit for one compilation
_DOING = {"load": "as it loads", "query": "when it is asked about itself", "context": "when a context is made"}


def dialect_of(device: dict[str, Any]) -> Dialect:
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
    kind = "driver"

    def __init__(self, listing: Listing, device: int, settings: Settings, *, is_busy: bool = False) -> None:
        super().__init__(listing.driver.name + f":{device}" * bool(device), settings)
        self.listing = listing
        self.device = device
        self.family = driver_of(listing.driver.library) or listing.driver.name
        self._is_busy = is_busy
        self._worker: Worker | None = None
        self._life = threading.Lock()
        self._is_closed = False
        self._devices: list[dict[str, Any]] = []
        self._jobs = 0

    def twin(self, *, is_busy: bool = False, device: int | None = None) -> "DriverCompiler":
        twin = DriverCompiler(self.listing, self.device if device is None else device, self.settings, is_busy=is_busy)
        twin._devices = self._devices
        return twin

    @property
    def enabling(self) -> dict[str, str]:
        """The variables that give the driver its devices."""
        return {name: self.settings.environment[name] for name in quirks.ENABLING if name in self.settings.environment}

    def devices(self) -> list[dict[str, Any]]:
        """What each device of the driver says of itself."""
        if not self._devices:
            self._started()
        return self._devices

    def about(self) -> About:
        if self.device >= len(devices := self.devices()):
            raise Broken(self.name, f"the driver's devices are numbered from 0 to {len(devices) - 1}")
        device = devices[self.device]
        return About(description(device), dialect_of(device), device)

    def probe(self, *, launch: bool = True) -> None:
        """Raises `Broken` unless a tiny kernel builds, runs, and gives the right result."""
        outcome = self.build(_PROBE if launch else Job(_PROBE.source), max(self.settings.timeout, _LEAST_PATIENCE))
        if failure := outcome.failure:
            what = f"{failure.how} at {failure.stage}" + f": {failure.message}" * bool(failure.message)
            raise Broken(self.name, f"it fails on a one-line kernel ({what})")
        if launch and outcome.runs[0].data != (struct.pack("2i", 3, 6),):
            raise Broken(self.name, f"a one-line kernel gives {outcome.runs[0].refusal or 'a wrong result'}")

    def build(self, job: Job, timeout: float | None = None) -> Outcome:
        worker, started = self._started(), time.monotonic()
        verbose = quirks.VERBOSE_OPTIONS.get(self.family) if job.with_figures else None
        options = f"{job.options} {verbose}" if verbose else job.options
        launches = [(*launch[:3], [tuple(argument) for argument in launch.arguments]) for launch in job.launches]
        self._jobs += 1
        try:
            request = (job.source, options, job.until, launches, bool(job.emit), job.only_kernel)
            outcome = self._answered(job, worker.call("build", *request, timeout=timeout or self.settings.timeout))
            outcome.log = "\n".join(filter(None, (outcome.log, worker.cell.output.strip() * (not job.launches))))
        except WorkerFailed as failure:
            if not failure.death:
                raise Broken(self.name, f"its worker failed: {failure}") from failure
            outcome = self._died(job, failure.death, worker.cell.output)
        outcome.seconds = time.monotonic() - started
        return outcome

    def _answered(self, job: Job, answer: dict[str, Any]) -> Outcome:
        if answer["refusal"]:
            return failures.refused(answer["stage"], answer["refusal"], answer["log"])
        kernels = [Figures(name, **figures) for name, figures in answer["kernels"].items()]
        listings.add_ptxas_figures(kernels, answer["log"])
        log = listings.without_ptxas_figures(answer["log"]) if job.with_figures else answer["log"]
        outcome = Outcome("ok", log, kernels=kernels, runs=[Run(*run) for run in answer["runs"]])
        is_ptx = b".entry " in (answer["binary"] or b"")[: 1 << 16] and self.family == "nvidia"
        if job.emit == "binary" or (job.emit == "isa" and is_ptx):
            outcome.code = answer["binary"]
        return outcome

    def _died(self, job: Job, death: Death, output: str) -> Outcome:
        outcome = failures.died(death, output)
        stage, _, number = death.stage.partition(" ")
        if stage == "launch" and outcome.failure:
            outcome.launch = job.launches[int(number)]
            libraries = {frame.library for frame in death.stack}
            is_compiling = any(map(quirks.COMPILER_LIBRARY.search, libraries))
            is_compiling |= bool(re.match(r"panicked|.*Assertion", outcome.failure.message))
            outcome.is_kernels_doing = not is_compiling or bool(libraries & {"", f"{outcome.launch.kernel}.so"})
        return outcome

    def _new_worker(self) -> Worker:
        with self._life:
            if self._is_closed:
                raise Broken(self.name, "it was stopped")
            if not self._worker:
                environment = {**self.settings.environment, **quirks.NO_CACHES, **quirks.QUICK_CRASHES}
                self._worker = Worker(
                    "clinic.targets.service",
                    memory=self.settings.memory,
                    environment=_as_clinic_runs(environment),
                    directory=self.settings.directory,
                )
                self._worker.cell.environment |= dict.fromkeys(quirks.CACHE_FOLDERS, str(self._worker.cell.scratch))
            return self._worker

    def _started(self) -> Worker:
        if not self.listing.driver.library:
            raise Broken(self.name, f"`{self.listing.source}` {self.listing.flaw}", "it must hold a library's name")
        worker = self._new_worker()
        if worker.cell.process and self._jobs < _JOBS_OF_A_WORKER:
            return worker
        worker.retire()
        self._jobs, patience = 0, max(self.settings.timeout, _LEAST_PATIENCE if self._devices else 0)
        try:
            lacking, error = worker.call("load", self.listing.driver.library, timeout=patience)
            if lacking:
                raise why_not(self.listing, lacking, error, self.settings.environment)
            self._devices = self._devices or worker.call("describe", timeout=patience)
            is_cpu = "CPU" in str(self.about().properties.get("CL_DEVICE_TYPE"))
            worker.call("use", self.device, timeout=patience)
            if self._is_busy and is_cpu and self.family in quirks.BUILD_AFTER_FORK:
                worker.call("build", _PROBE.source, "", "create-kernel", [], False, timeout=patience)
                worker.fork(patience)
        except (WorkerFailed, Broken) as failure:
            output = worker.cell.output if not self._is_closed else ""
            worker.retire()
            raise failure if isinstance(failure, Broken) else self._unstartable(failure, output) from None
        return worker

    def _unstartable(self, failure: WorkerFailed, output: str) -> Broken:
        if not failure.death:
            return Broken(self.name, f"it cannot be opened: {str(failure).removeprefix('Refusal: ')}")
        outcome = failures.died(failure.death, output)
        assert outcome.failure
        verb = "hangs" if outcome.status == "hang" else "crashes"
        how = ": ".join(filter(None, (outcome.failure.how, outcome.failure.message)))
        where = f" in {outcome.failure.stack[0]}" if outcome.failure.stack else ""
        help = f"it takes every OpenCL program with it: update it, or remove it from `{self.listing.source}`"
        problem = f"it {verb} {_DOING.get(failure.death.stage, 'as it starts')} ({how}{where})"
        return Broken(self.name, problem, help if self.listing.source else None)

    def close(self) -> None:
        with self._life:
            self._is_closed = True
        if self._worker:
            self._worker.close()


def _as_clinic_runs(environment: dict[str, str]) -> dict[str, str]:
    """A worker is Clinic's Python, whichever one the environment was meant for."""
    theirs = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
    return theirs | {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
