"""Launches whose kernel will misread or misuse its buffers.

What a kernel does is known only once the front end has read it. The program does not wait for that: these rules note
the facts at the launch, and judge them when it has ended.
"""

import math
from collections.abc import Callable, Iterator
from functools import wraps

from clinic.api import constants as cl
from clinic.api.functions import FUNCTIONS
from clinic.api.images import CHANNEL_TYPES
from clinic.findings.words import by
from clinic.guard.layout import Mark
from clinic.guard.region import Frame
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.places import is_library
from clinic.host.problem import LAUNCHES, CheckFunction, Later, Problem, rule
from clinic.host.rules.features import shares_all_memory
from clinic.host.rules.maps import ranges
from clinic.kernel.model import Usage, Use
from clinic.kernel.options import language_version

_CHANNELS = {"f": "CL_UNORM_INT8", "i": "CL_SIGNED_INT32", "ui": "CL_UNSIGNED_INT8"}
_LARGEST_SIDE = 1 << 24

# Is given a buffer and how its argument is called. Gives nothing, or what will judge the kernel's use of it.
BufferCheck = Callable[[HeldCall, Memory, str], Callable[[Use], Problem | None] | None]


def judged_later(call: HeldCall, judge: Callable[[Usage], Problem | None], subject: object) -> Later | None:
    examined, name = (call.kernel.examined, call.kernel.name) if call.kernel else (None, "")
    if not examined:
        return None
    return Later((name, subject), lambda: judge(usage) if (usage := examined.usages().get(name)) else None)


def filled_site(memory: Memory) -> Site:
    return Site(memory.slot.filled_site, memory.slot.filled_script, FUNCTIONS[memory.slot.filled_by].name)


def giving(launch: HeldCall, index: int, memory: Memory) -> list[tuple[Site, str]]:
    """Where a buffer became a kernel's argument, if that call was held. PyOpenCL does it in the launch's line."""

    def line(site: Site) -> list[Frame]:
        frames = launch.process.region.stack(0, site.script).script
        return [frame for frame in frames if not is_library(frame.file) and not frame.file.startswith("<")][:1]

    key = (launch.kernel.slot.digest if launch.kernel else 0, index)
    identity, site = launch.process.sights.givings.get(key, (0, None))
    if not site or identity != memory.id or (site.script and line(site) == line(launch.site)):
        return []
    return [(site, "the kernel was given it here")]


def may_follow_host_addresses(call: HeldCall) -> bool:
    """Whether a kernel may use addresses that do not come from `clSVMAlloc`."""
    examined = call.kernel.examined if call.kernel else None
    if examined and language_version(examined.unit.options) < (2, 0):
        return False
    return any(map(shares_all_memory, call.devices))


def _for_each_buffer(check: BufferCheck) -> CheckFunction:
    @wraps(check)
    def checked(call: HeldCall) -> Problem | None:
        def laters() -> Iterator[Later | None]:
            for index, memory in call.kernel.memories if call.kernel else ():
                is_marked = memory.slot.marks or memory.slot.mapping or memory.format
                if call.kernel and is_marked and (judge := check(call, memory, call.kernel.describe(index))):
                    yield judged_later(call, _of_argument(judge, index), index)

        call.later += filter(None, laters())
        return None

    return checked


def _of_argument(judge: Callable[[Use], Problem | None], index: int) -> Callable[[Usage], Problem | None]:
    return lambda usage: judge(usage.buffers[index]) if index in usage.buffers else None


@rule("kernel-writes-read-only", LAUNCHES)
@_for_each_buffer
def kernel_writes_read_only(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """A kernel stores in a buffer that was made with `CL_MEM_READ_ONLY`.

    The flags say what kernels may do, not the host. A driver may skip copying such a buffer back.

    Bad:
        cl_mem fixed = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof data, data, &err);
        clSetKernelArg(kernel, 0, sizeof fixed, &fixed);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    Good:
        cl_mem open = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof data, data, &err);
        clSetKernelArg(kernel, 0, sizeof open, &open);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    """
    if not memory.slot.marks & Mark.READ_ONLY:
        return None
    message = f"{argument} is stored in, but its buffer is `CL_MEM_READ_ONLY`"
    problem = Problem(message, "make the buffer with `CL_MEM_READ_WRITE`", related=memory.history())
    return lambda use: problem if use.is_written else None


@rule("kernel-reads-write-only", LAUNCHES, severity="warning")
@_for_each_buffer
def kernel_reads_write_only(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """A kernel reads a buffer that was made with `CL_MEM_WRITE_ONLY`, if only to add to it.

    The flags say what kernels may do, not the host. A driver may skip copying such a buffer to the device.

    Bad:
        cl_mem result = clCreateBuffer(context, CL_MEM_WRITE_ONLY | CL_MEM_COPY_HOST_PTR, sizeof data, data, &err);
        clSetKernelArg(kernel, 0, sizeof result, &result);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    Good:
        cl_mem result = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof data, data, &err);
        clSetKernelArg(kernel, 0, sizeof result, &result);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    """
    if not memory.slot.marks & Mark.WRITE_ONLY:
        return None
    message = f"{argument} is read, but its buffer is `CL_MEM_WRITE_ONLY`"
    problem = Problem(message, "make the buffer with `CL_MEM_READ_WRITE`", related=memory.history())
    return lambda use: problem if use.is_read else None


@rule("image-of-other-type", LAUNCHES)
@_for_each_buffer
def image_of_other_type(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """An image's channels are not of the type for which the kernel's `read_image…` or `write_image…` is made.

    The values are then undefined, and often all zeros. `CL_UNSIGNED_INT8` holds integers, and `CL_UNORM_INT8` floats
    from 0 to 1.

    Bad:
        cl_kernel paint = kernel_from("kernel void k(write_only image2d_t to) { write_imageui(to, (int2)0, 255); }");
        cl_mem canvas = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, 16, 16, 0, NULL, &err);
        clSetKernelArg(paint, 0, sizeof canvas, &canvas);
        clEnqueueTask(queue, paint, 0, NULL, NULL);
    Good:
        cl_kernel paint = kernel_from("kernel void k(write_only image2d_t to) { write_imagef(to, (int2)0, 1); }");
        cl_mem canvas = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, 16, 16, 0, NULL, &err);
        clSetKernelArg(paint, 0, sizeof canvas, &canvas);
        clEnqueueTask(queue, paint, 0, NULL, NULL);
    """
    format_, related = memory.format, memory.history()
    if not format_ or format_.channel_type not in CHANNEL_TYPES:
        return None

    def judge(use: Use) -> Problem | None:
        for name in use.image_calls:
            stem, _, suffix = name.replace("imageh", "imagef").partition("_image")
            if suffix != format_.suffix:
                message = f"`{name}` is used on {argument}, whose channels are `{format_.type_name}`"
                help = (
                    f"make the image with a type such as `{_CHANNELS[suffix]}`, or use `{stem}_image{format_.suffix}`"
                )
                return Problem(message, help, related=related)
        return None

    return judge


@rule("buffer-never-written", LAUNCHES, severity="warning")
@_for_each_buffer
def buffer_never_written(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """A kernel reads a buffer or adds to it, although nothing has been put in it.

    A new buffer holds whatever was there before, which is often zeros until it is not. If the host never fetches what
    the kernel has stored, as in a benchmark, this is a note.

    Bad:
        cl_mem fresh = clCreateBuffer(context, 0, 1024, NULL, &err);
        clSetKernelArg(kernel, 0, sizeof fresh, &fresh);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, fresh, CL_TRUE, 0, 1024, data, 0, NULL, NULL);
    Good:
        cl_mem fresh = clCreateBuffer(context, 0, 1024, NULL, &err);
        clEnqueueFillBuffer(queue, fresh, &(float){0}, sizeof(float), 0, 1024, 0, NULL, NULL);
        clSetKernelArg(kernel, 0, sizeof fresh, &fresh);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    """
    header, kernel = call.process.region.header, call.kernel
    is_given_twice = kernel and kernel.has_twice(memory)
    if not memory.slot.marks & Mark.UNWRITTEN or header.blind or header.unseen_writes or is_given_twice:
        return None
    help = "write or fill the buffer first, or make it with `CL_MEM_COPY_HOST_PTR`"
    problem = Problem(f"{argument} is read, but nothing has been put in its buffer", help, related=memory.history())

    described, bound = (kernel.described, kernel.memories) if kernel else (None, [])

    def judge(use: Use) -> Problem | None:
        usage = described.usage() if described and use.is_read_first else None
        if not usage:
            return None
        stored = (each for index, each in bound if index in usage.buffers and usage.buffers[index].is_written)
        results = (call.process.region.slot(each.id) for each in ([memory] if use.is_updated_first else stored))
        return problem._replace(probe=not any(each and each.fetched > call.record.sequence for each in results))

    return judge


@rule("used-while-mapped", LAUNCHES)
@_for_each_buffer
def used_while_mapped(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """A kernel stores in a buffer or an image that is mapped, or reads one that is mapped for writing.

    It happens to work where the host and the device share their memory.

    Bad:
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1024, 0, NULL, NULL, &err);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    Good:
        void *view = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1024, 0, NULL, NULL, &err);
        clEnqueueUnmapMemObject(queue, buffer, view, 0, NULL, NULL);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    """
    starts = (each for each in memory.mappings() if not any(side.start for side in ranges(each)))
    mapping = max(starts, key=lambda each: ranges(each) == memory.ranges, default=None)
    if not mapping or call.process.region.header.blind:
        return None
    is_hosts, is_whole = bool(mapping["map_flags"] & ~cl.MAP_READ), ranges(mapping) == memory.ranges
    is_from_start = "global_work_offset" not in call or not any(call.words("global_work_offset"))
    part = f"{'all' if is_whole else 'the start'} of its {memory.noun}"
    message = f"{argument} is used while {part} is mapped for {'writing' if is_hosts else 'reading'}"
    problem = Problem(message, "unmap it before the launch", related=[(mapping.site, "it was mapped here")])

    def judge(use: Use) -> Problem | None:
        reads, writes = (use.is_read, use.is_written) if is_whole else (use.reads_start, use.writes_start)
        return problem if (is_whole or is_from_start) and (writes or (is_hosts and reads)) else None

    return judge


@rule("host-address-in-buffer", LAUNCHES)
@_for_each_buffer
def host_address_in_buffer(call: HeldCall, memory: Memory, argument: str) -> Callable[[Use], Problem | None] | None:
    """A buffer holds an address of the host's memory, where the kernel's struct has a pointer that it uses.

    Only the address was copied, not what it points to. That happens to work on a CPU.

    Bad:
        struct { float *values; } list = {malloc(64)};
        cl_mem holder = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof list, &list, &err);
        cl_kernel clear = kernel_from("struct list { global float *values; };"
                                      "kernel void k(global struct list *l) { l->values[0] = 0; }");
        clSetKernelArg(clear, 0, sizeof holder, &holder);
        clEnqueueTask(queue, clear, 0, NULL, NULL);
    Good:
        cl_kernel clear = kernel_from("kernel void k(global float *values) { values[0] = 0; }");
        clSetKernelArg(clear, 0, sizeof buffer, &buffer);
        clEnqueueTask(queue, clear, 0, NULL, NULL);
    """
    slot = memory.slot
    if not slot.marks & Mark.ADDRESSES or may_follow_host_addresses(call):
        return None
    filled = filled_site(memory)

    def judge(use: Use) -> Problem | None:
        member = dict(use.pointers).get(slot.address_offset % max(use.size, 1))
        message = f"the member `{member}` in {argument} holds an address of the host's memory"
        help = "pass each array as a buffer of its own, and keep offsets in the struct"
        related = [(filled, "the address was copied here")]
        return Problem(message, help, related=related, spoils=[("arguments", call.record.ids[1])]) if member else None

    return judge


@rule("too-few-dimensions", "clEnqueueNDRangeKernel", severity="warning")
def too_few_dimensions(call: HeldCall) -> Problem | None:
    """A kernel that indexes in more dimensions than the launch has runs only its first row.

    That is allowed, so it is a note unless `global_work_size` goes on with a size that fits one of the buffers.

    Bad:
        size_t items[2] = {16, 16};
        cl_kernel grid = kernel_from("kernel void k(global int *v) { v[get_global_id(1)] = get_global_id(0); }");
        clSetKernelArg(grid, 0, sizeof buffer, &buffer);
        clEnqueueNDRangeKernel(queue, grid, 1, NULL, items, NULL, 0, NULL, NULL);
    Good:
        size_t items[2] = {16, 16};
        cl_kernel grid = kernel_from("kernel void k(global int *v) { v[get_global_id(1)] = get_global_id(0); }");
        clSetKernelArg(grid, 0, sizeof buffer, &buffer);
        clEnqueueNDRangeKernel(queue, grid, 2, NULL, items, NULL, 0, NULL, NULL);
    """
    kernel, count, items = call.kernel, call["work_dim"], call.words("global_work_size")
    if not kernel or count >= 3 or not items or not kernel.examined or not kernel.examined.may_use(count):
        return None
    [further] = call.process.channel.read_words(call["global_work_size"] + 8 * count, 1) or (0,)
    name, sizes = kernel.name, {index: memory.size for index, memory in kernel.memories}

    def judge(usage: Usage) -> Problem | None:
        whole = math.prod(items) * further if 1 < further < _LARGEST_SIDE else 0
        fits = whole and any(sizes.get(index) == whole * use.size for index, use in usage.buffers.items())
        message = f"`{name}` asks for `get_global_id({count})`, but `work_dim` is {count}, so that is always 0"
        help = f"pass {count + 1}, for {by((*items, further))} work-items" if fits else "check that one row is meant"
        return Problem(message, help, probe=not fits) if usage.dimensions > count else None

    call.later += filter(None, [judged_later(call, judge, None)])
    return None
