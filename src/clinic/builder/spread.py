"""One job on many targets at once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from typing import TypeVar

from clinic.builder import rules
from clinic.errors import ClinicError
from clinic.findings.model import Finding
from clinic.kernel.frontend import FrontEnd
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.launches import launch_of, through_all_stages
from clinic.targets.model import Broken, Compiler, Job, Lost, Outcome

_C = TypeVar("_C", bound=Compiler)
_T = TypeVar("_T")
_MOST_REMOTE = 64


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def each_at_once(work: Callable[[_C], _T], compilers: Sequence[_C]) -> list[_T]:
    """One for each core, so that none seems to hang for want of one. Each is closed afterwards, whatever happens.

    On a cluster's workers, Dask sees to the cores.
    """

    def closed_after(compiler: _C) -> _T:
        with closing(compiler):
            return work(compiler)

    here, there = ThreadPoolExecutor(cores()), ThreadPoolExecutor(_MOST_REMOTE)
    try:
        futures = [(there if compiler.host else here).submit(closed_after, compiler) for compiler in compilers]
        return [future.result() for future in futures]
    finally:
        for compiler in compilers:
            compiler.close()
        for pool in (here, there):
            pool.shutdown(cancel_futures=True)


class Spread:
    def __init__(self, front_end: FrontEnd, job: Job, *, launch: bool) -> None:
        self._front_end = front_end
        self._job = job
        self._launch = launch
        self.skipped: list[Finding] = []
        self.lost: dict[str, Lost] = {}  # by the names of the targets that gave no result

    def on(self, compiler: _C) -> tuple[_C, Outcome]:
        job = self._job
        if self._launch and isinstance(compiler, DriverCompiler) and compiler.family in quirks.COMPILE_AT_LAUNCH:
            job = job._replace(
                launches=tuple(map(launch_of, self._front_end.shapes(compiler.unit(job.source, job.options))))
            )
        return compiler, through_all_stages(compiler, job)

    def _unless_lost(self, compiler: Compiler) -> list[tuple[Compiler, Outcome]]:
        try:
            return [self.on(compiler)]
        except Lost as lost:
            self.lost[compiler.name] = lost
            return []

    def on_working(self, driver: DriverCompiler) -> list[tuple[DriverCompiler, Outcome]]:
        """On each kind of device of a driver. One that fails on a one-line kernel too says nothing of this source."""
        results = []
        try:
            names = [device.get("CL_DEVICE_NAME") for device in driver.devices()]
            for index in sorted({names.index(name) for name in names}):
                with closing(driver.twin(device=index)) if index else nullcontext(driver) as compiler:
                    _, outcome = self.on(compiler)
                    if outcome.failure:
                        compiler.probe(launch=False)
                    results.append((compiler, outcome))
        except Broken as broken:
            self.skipped.append(
                rules.finding(rules.SKIPPED, f"`{driver.name}` was left out: {broken.problem}", broken.help)
            )
        except Lost as lost:
            self.lost[driver.name] = lost
        return results

    def on_all(self, named: Sequence[Compiler], drivers: Sequence[DriverCompiler]) -> list[tuple[Compiler, Outcome]]:
        """On those that are named, or else on the drivers that work. Raises `ClinicError` if none does."""
        found = each_at_once(self._unless_lost, named) if named else each_at_once(self.on_working, drivers)
        results: list[tuple[Compiler, Outcome]] = [each for some in found for each in some]
        if not results and not self.lost:
            raise ClinicError("no driver works here; `clinic targets` says why, and lists the offline compilers")
        return results
