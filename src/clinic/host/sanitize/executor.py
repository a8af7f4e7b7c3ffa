"""Creates what the guard needs to carry out plans on one device: report areas, and kernel objects for each."""

import mmap
from collections.abc import Iterator

from clinic.api import constants as cl
from clinic.findings.files import reason
from clinic.guard.layout.sanitizer import AreaSetup
from clinic.host.sanitize.building import InstrumentationCache, InstrumentedKernel, InstrumentedKernels
from clinic.host.sanitize.driver import DriverCalls
from clinic.host.sanitize.report_areas import LOG_OFFSET, TABLE_ALIGNMENT, AreaSizes, ReportArea
from clinic.host.sanitize.report_tables import PlannedLaunch
from clinic.host.state.held_call import HeldCall
from clinic.host.state.kernels import Kernel
from clinic.host.state.objects import Device, Queue
from clinic.host.state.saved_arguments import SavedArguments
from clinic.launch.model import LaunchSpec, LocalArgument
from clinic.sanitizer import reports
from clinic.sanitizer.model import CannotSanitize
from clinic.sanitizer.plan import DeviceConditions, shadow_budget, size_limits
from clinic.targets import quirks
from clinic.targets.driver_names import driver_of

FIRST_SIZES = AreaSizes(log=4 << 20, reports=256 << 10)
_SMALLEST_SIZES = AreaSizes(log=128 << 10, reports=64 << 10)  # for a process near its limit of memory or of file size
_LARGEST_SIZES = AreaSizes(log=1 << 30, reports=64 << 20)
_GROWTH = 4  # when a part of an area is full, that part of the queue's next area is this many times as large
_MOST_PLANS = 8192  # of one area, so that a program with ever new sizes does not fill the memory
_MOST_FAULTY_PLANS = 1024  # likewise, since all their tables are compared when a check fires
_BALLOT_SIZE = 8  # bytes of local memory, for `clinic_ballot`
_PROBE = b"clinic\0\0"  # written through the driver to the unused first word of a report buffer


def may_work_in_place(device: Device) -> bool:
    """Whether a device's kernels may write straight to the memory of a buffer with `CL_MEM_USE_HOST_PTR`."""
    return bool(device.number("CL_DEVICE_TYPE") & cl.DEVICE_TYPE_CPU)


def grown(report_bytes: int) -> int:
    """Returns the size of the report buffer that follows one that is full."""
    return min(report_bytes * _GROWTH, _LARGEST_SIZES.reports)


def _with_room(sizes: AreaSizes, table_bytes: int) -> AreaSizes:
    size = max(sizes.reports, TABLE_ALIGNMENT + table_bytes)
    return sizes._replace(reports=size + -size % mmap.PAGESIZE)


class DeviceExecutor:
    """Owns Clinic's objects on one device of one context. `numbers` gives the ids of its report areas."""

    def __init__(self, call: HeldCall, device: Device, cache: InstrumentationCache, numbers: Iterator[int]) -> None:
        self.driver = DriverCalls(call.process, call.context.handle if call.context else 0, device.handle)
        self.kernels = InstrumentedKernels(self.driver, device, cache)
        self.areas: list[ReportArea] = []
        self._current: dict[int, ReportArea] = {}  # each queue's latest area, by the queue's id
        self._device = device
        self._numbers = numbers
        self._shadow_budget = shadow_budget(device.number)
        self.size_limits = size_limits(device.number)

    def close(self) -> None:
        """Its areas must have been closed."""
        self.kernels.close()
        self.driver.close()

    def close_area(self, area: ReportArea) -> None:
        """Releases a retired area whose reports have all been read, unless a thread of the program is looking at it."""
        if self.driver.process.channel.close_area(area.id):
            self.areas.remove(area)
            self._current = {queue_id: each for queue_id, each in self._current.items() if each is not area}
            for handle in area.kernels.values():
                self.driver.release("Kernel", handle)

    def conditions(self, kernel: Kernel, saved: SavedArguments) -> DeviceConditions:
        """Returns what the plan for a launch must know about this device."""
        device, program = self._device, kernel.program
        svm = device.number("CL_DEVICE_SVM_CAPABILITIES") if device.version >= (2, 0) else 0
        has_svm_language = program and any(f"-cl-std=CL{major}" in program.build.options for major in "23")
        may_use_system_svm = bool(has_svm_language and svm & cl.DEVICE_SVM_FINE_GRAIN_SYSTEM)
        return DeviceConditions(
            shadow_budget=self._shadow_budget,
            is_cpu=bool(device.number("CL_DEVICE_TYPE") & cl.DEVICE_TYPE_CPU),
            has_shared_memory=bool(saved.header.uses_svm) or may_use_system_svm,
        )

    def check_local_memory(self, kernel: InstrumentedKernel, spec: LaunchSpec) -> None:
        """Votes take local memory too. A driver need not refuse a launch that takes too much, and PoCL aborts.

        PoCL 5 answers 0 for every kernel, so without an answer the sizes are added up.
        """
        if not kernel.code.has_votes:
            return
        declared = _BALLOT_SIZE + sum(each.size for each in kernel.code.objects if each.space == "local")
        for index, argument in enumerate(spec.arguments.values()):
            if isinstance(argument, LocalArgument):
                declared += argument.size
                self.driver.call("clSetKernelArg", kernel.handle, index, argument.size, 0)
        used = self.driver.process.query("CL_KERNEL_LOCAL_MEM_SIZE", kernel.handle, self._device.handle)
        if (int.from_bytes(used or b"", "little") or declared) > self.size_limits["local"]:
            raise CannotSanitize("it leaves no local memory for the check of its barriers")

    def prepare(self, queue: Queue, planned: PlannedLaunch) -> tuple[ReportArea, int]:
        """Returns an area with room for the plan's table, and a kernel object for it. Raises `CannotSanitize`.

        Each area has its own kernel objects, so that threads with different queues need no common lock. So has each
        set of properties of `clSetKernelExecInfo`, since those cannot be unset.
        """
        area = self._area_for(queue, planned)
        program, name = self.driver.program_of(planned.kernel.handle), planned.spec.kernel
        if (key := (program, planned.saved.header.exec_info_names, name)) not in area.kernels:
            area.kernels[key] = self.driver.create_kernel(program, name)
        return area, area.kernels[key]

    def _area_for(self, queue: Queue, planned: PlannedLaunch) -> ReportArea:
        area, needed, saved = self._current.get(queue.id), reports.table_size(planned.plan.code), planned.saved.header
        log, tables = area.sizes if area else FIRST_SIZES
        if area:
            is_log_full = saved.is_log_full and saved.plan in area.tables
            has_room = area.used + needed <= tables
            has_few_plans = len(area.tables) < _MOST_PLANS and len(area.faulty_tables) < _MOST_FAULTY_PLANS
            if has_room and has_few_plans and not is_log_full and not area.header.is_retired:
                return area
            if is_log_full:
                log = min(log * _GROWTH, _LARGEST_SIZES.log)
            if not has_room and not area.has_ended_plans:
                tables = grown(tables)
        area = self._current[queue.id] = self.open_area(queue, AreaSizes(log, tables), needed, ReportArea)
        return area

    def open_area(self, queue: Queue | None, sizes: AreaSizes, table_size: int, kind: type[ReportArea]) -> ReportArea:
        """An area without a queue is for a command buffer. Raises `CannotSanitize`."""
        try:
            area = self._open_area(queue, _with_room(sizes, _GROWTH * table_size), kind)
        except CannotSanitize:
            area = self._open_area(queue, _with_room(_SMALLEST_SIZES, table_size), kind)
        self.areas.append(area)
        return area

    def _open_area(self, queue: Queue | None, sizes: AreaSizes, kind: type[ReportArea]) -> ReportArea:
        driver, process = self.driver, self.driver.process
        own_queue = driver.queue
        try:
            offset = process.region.extend(sizes.total)
        except OSError as error:
            raise CannotSanitize(f"Clinic could not make room for its reports: {reason(error)}") from error
        if not (address := process.channel.map_shared(offset, sizes.total)):
            raise CannotSanitize("the process has no memory for its reports")
        area = kind(next(self._numbers), offset, sizes, driver)
        in_place = self._buffer_in_place(area, address + sizes.reports_offset)
        setup = AreaSetup(
            id=area.id,
            address=address,
            size=sizes.total,
            log_offset=LOG_OFFSET,
            log_size=sizes.log,
            reports_offset=sizes.reports_offset,
            reports=in_place or driver.create_zeros(sizes.reports),
            is_copied=not in_place,
            queue_id=queue.id if queue else 0,
            queue=queue.handle if queue else 0,
            is_out_of_order=not queue or bool(queue.properties & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
            retains_arguments=driver_of(self._device.library) in quirks.RETAIN_ARGUMENTS,
            context=driver.context,
            own_queue=own_queue,
        )
        if not process.channel.open_area(setup):
            driver.release("MemObject", setup.reports)
            raise CannotSanitize("the process has no memory for its reports")
        return area

    def _buffer_in_place(self, area: ReportArea, address: int) -> int:
        """Returns a report buffer that is the area's own memory, or 0. A driver may keep a copy, so this tries it."""
        driver, buffer = self.driver, 0
        if not may_work_in_place(self._device):
            return 0
        try:
            buffer = driver.create("clCreateBuffer", driver.context, cl.MEM_USE_HOST_PTR, area.sizes.reports, address)
            driver.fill(driver.queue, buffer, _PROBE, 0, len(_PROBE))
            driver.finish()
        except CannotSanitize:
            pass  # the reports are then copied, as from a GPU
        if area.report_bytes(0, len(_PROBE)) == _PROBE:
            return buffer
        driver.release("MemObject", buffer)
        return 0
