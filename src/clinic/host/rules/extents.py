"""Launches that are sure to go beyond what they were given. As in `contents.py`, they are judged at the end."""

import math
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import NamedTuple

from clinic.findings.words import counted
from clinic.guard.layout import Bound, Mark
from clinic.host.call import Site
from clinic.host.grids import Farthest, Grid
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.problem import LAUNCHES, CheckFunction, Problem, rule
from clinic.host.rules.contents import filled_site, giving, judged_later
from clinic.kernel.model import Usage, Use

_POINTER = 8  # bytes
_FEWEST_ITEMS = 16  # below this, sizes may fit by chance


class Passed(NamedTuple):
    """What stands behind one pointer of a launch."""

    argument: str
    size: int
    memory: Memory | None
    is_local: bool
    grid: Grid
    related: list[tuple[Site, str]]


Judge = Callable[[Passed, Use, Farthest], Problem | None]


@lru_cache(maxsize=1)  # each rule asks
def _passed(call: HeldCall) -> dict[int, Passed]:
    kernel, found = call.kernel, {}
    described = kernel.described if kernel else None
    if not kernel or not described or kernel.slot.foreign or call.process.region.header.blind:
        return {}
    grid, memories = Grid(call), dict(kernel.memories)
    for index, (binding, parameter) in enumerate(zip(kernel.bindings, described.signature, strict=False)):
        name, memory = described.describe(index), memories.get(index)
        if memory and memory.size:
            related = [*memory.history(), *giving(call, index, memory)]
            found[index] = Passed(name, memory.size, memory, False, grid, related)
        elif (
            parameter.kind in ("local", "buffer") and binding.how in (Bound.BYTES, Bound.NO_VALUE) and not binding.value
        ):
            is_local, site = (
                parameter.kind == "local",
                Site(binding.setter.site, binding.setter.script, "clSetKernelArg"),
            )
            related = [(site, "it was set here")] * bool(site.native and not site.script)
            found[index] = Passed(name, binding.size * is_local, None, is_local, grid, related)
    return found


def _for_each_pointer(is_wanted: Callable[[Passed], object]) -> Callable[[Judge], CheckFunction]:
    """A crash of that kernel is then taken for the consequence."""

    def decorate(judge: Judge) -> CheckFunction:
        def of_argument(kernel: int, index: int, passed: Passed, usage: Usage) -> Problem | None:
            use = usage.buffers.get(index) if usage.is_settled else None
            farthest = passed.grid.farthest(use.reaches) if use and use.size else None
            problem = judge(passed, use, farthest) if use and farthest else None
            related = [*problem.related, *passed.related] if problem else []
            return problem and problem._replace(related=related, spoils=[("arguments", kernel)])

        @wraps(judge)
        def checked(call: HeldCall) -> Problem | None:
            for index, passed in _passed(call).items():
                if is_wanted(passed):
                    later = partial(of_argument, call.record.ids[1], index, passed)
                    call.later += filter(None, [judged_later(call, later, (index, passed.size))])
            return None

        return checked

    return decorate


def _is_rounded_up(passed: Passed, use: Use, farthest: Farthest) -> bool:
    """Whether the buffer would do, had the launch not been made of whole groups."""
    group, share = passed.grid.group, max(farthest.elements // farthest.items, 1)
    if farthest.is_told or not group or passed.size % use.size:
        return False
    fewest = math.prod(each + 2 - side for each, side in zip(farthest.item, group, strict=False))
    return fewest * share * use.size <= passed.size


def _is_hosts(passed: Passed, use: Use, farthest: Farthest) -> bool:
    """Each work-item has its own elements, and the size is off by more than a forgotten test of the id explains."""
    if farthest.elements % farthest.items or farthest.items == 1 or _is_rounded_up(passed, use, farthest):
        return False
    each, rest = divmod(passed.size, farthest.elements)
    is_other_size = passed.size % use.size or (not rest and use.size % each)
    return bool(is_other_size or farthest.is_told or 2 * passed.size <= farthest.elements * use.size)


@rule("buffer-size-miscounted", LAUNCHES)
@_for_each_pointer(lambda passed: passed.memory)
def buffer_size_miscounted(passed: Passed, use: Use, farthest: Farthest) -> Problem | None:
    """A buffer is too small for the launch, or for the count that the kernel is given.

    A `sizeof` is missing or is a pointer's, a count is in bytes, or an element has another size on the host: a vector
    of 3 takes the room of 4.

    Bad:
        cl_mem points = clCreateBuffer(context, 0, 10 * 3 * sizeof(float), NULL, &err);
        cl_kernel clear = kernel_from("kernel void k(global float3 *p) { p[get_global_id(0)] = 0; }");
        clSetKernelArg(clear, 0, sizeof points, &points);
        clEnqueueNDRangeKernel(queue, clear, 1, NULL, &(size_t){8}, NULL, 0, NULL, NULL);
    Good:
        cl_mem points = clCreateBuffer(context, 0, 10 * sizeof(cl_float3), NULL, &err);
        cl_kernel clear = kernel_from("kernel void k(global float3 *p) { p[get_global_id(0)] = 0; }");
        clSetKernelArg(clear, 0, sizeof points, &points);
        clEnqueueNDRangeKernel(queue, clear, 1, NULL, &(size_t){8}, NULL, 0, NULL, NULL);
    """
    count, size = farthest.elements, passed.size
    if count * use.size <= size or not _is_hosts(passed, use, farthest):
        return None
    message = (
        f"the launch uses {counted(count, 'element')} of {counted(use.size, 'byte')} in {passed.argument}"
        f", but its buffer has {counted(size, 'byte')}, which hold {round(size / use.size, 2):g}"
    )
    each = 0 if size % count else size // count
    hint = f": this size leaves {counted(each, 'byte')} for each" * (each == 1 or each > use.size // 2 > 2)
    hint = hint or ": this is the size of a pointer, not of what it points to" * (size == _POINTER)
    fewer = "; or count the work-items in elements, not in bytes" * (count == size)
    return Problem(message, f"make the buffer with {count * use.size} bytes{hint}{fewer}")


@rule("launch-overruns-buffer", LAUNCHES, blame="unknown")
@_for_each_pointer(lambda passed: passed.memory)
def launch_overruns_buffer(passed: Passed, use: Use, farthest: Farthest) -> Problem | None:
    """With these sizes and arguments a work-item uses an element past the end of its buffer.

    Either side may be wrong: the kernel may lack a test of its index, or the buffer be too small. `--sanitize` names
    the kernel's line.

    Bad:
        cl_mem sums = clCreateBuffer(context, 0, 250 * sizeof(int), NULL, &err);
        cl_kernel clear = kernel_from("kernel void k(global int *v) { v[get_global_id(0)] = 0; }");
        clSetKernelArg(clear, 0, sizeof sums, &sums);
        clEnqueueNDRangeKernel(queue, clear, 1, NULL, &(size_t){256}, &(size_t){64}, 0, NULL, NULL);
    Good:
        cl_mem sums = clCreateBuffer(context, 0, 250 * sizeof(int), NULL, &err);
        cl_kernel clear = kernel_from("kernel void k(global int *v) {"
                                      "    int i = get_global_id(0); if (i < 250) v[i] = 0; }");
        clSetKernelArg(clear, 0, sizeof sums, &sums);
        clEnqueueNDRangeKernel(queue, clear, 1, NULL, &(size_t){256}, &(size_t){64}, 0, NULL, NULL);
    """
    if farthest.elements * use.size <= passed.size or _is_hosts(passed, use, farthest):
        return None
    item = farthest.item if farthest.item[1:] else farthest.item[0]
    message = (
        f"work-item {item} uses element {farthest.elements - 1} of {passed.argument}"
        f", but its buffer holds {round(passed.size / use.size, 2):g}"
    )
    cure = "let the kernel test its index, or make the buffer with"
    if _is_rounded_up(passed, use, farthest):
        cure = "if the global size was rounded up, let the kernel skip the extra work-items; or make the buffer with"
    return Problem(message, f"{cure} {farthest.elements * use.size} bytes; `--sanitize` names the kernel's line")


@rule("local-argument-too-small", LAUNCHES)
@_for_each_pointer(lambda passed: passed.is_local)
def local_argument_too_small(passed: Passed, use: Use, farthest: Farthest) -> Problem | None:
    """A `local` argument has too few bytes for the work-items of a group.

    Bad:
        cl_kernel tiled = kernel_from("kernel void k(local float *tile) { tile[get_local_id(0)] = 0; }");
        clSetKernelArg(tiled, 0, 64, NULL);
        clEnqueueNDRangeKernel(queue, tiled, 1, NULL, &(size_t){256}, &(size_t){64}, 0, NULL, NULL);
    Good:
        cl_kernel tiled = kernel_from("kernel void k(local float *tile) { tile[get_local_id(0)] = 0; }");
        clSetKernelArg(tiled, 0, 64 * sizeof(float), NULL);
        clEnqueueNDRangeKernel(queue, tiled, 1, NULL, &(size_t){256}, &(size_t){64}, 0, NULL, NULL);
    """
    needed, group = farthest.elements * use.size, math.prod(passed.grid.group or ())
    if needed <= passed.size:
        return None
    message = (
        f"a work-group uses {counted(farthest.elements, 'element')} of {counted(use.size, 'byte')}"
        f" in {passed.argument}, but is given {counted(passed.size, 'byte')}"
    )
    if group > 1 and not farthest.elements % group:
        return Problem(message, f"the size is in bytes, and for all the work-items of a group: pass {needed}")
    return Problem(message, f"pass {needed}, or correct the kernel's index", blame="unknown")


@rule("null-buffer-used", LAUNCHES)
@_for_each_pointer(lambda passed: not passed.memory and not passed.is_local)
def null_buffer_used(passed: Passed, _use: Use, _farthest: Farthest) -> Problem | None:
    """A kernel uses a pointer for which it was given no buffer.

    NULL is allowed for a buffer that the kernel leaves alone.

    Bad:
        cl_mem unmade = NULL;
        clSetKernelArg(kernel, 0, sizeof unmade, &unmade);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
    Good:
        cl_kernel optional = kernel_from("kernel void k(global int *v) { if (v) v[get_global_id(0)] = 1; }");
        clSetKernelArg(optional, 0, sizeof(cl_mem), NULL);
        clEnqueueTask(queue, optional, 0, NULL, NULL);
    """
    help = "make the buffer before the argument is set: the handle is copied then"
    lost, so = [("null", "buffer")], "so this launch used NULL"
    return Problem(f"{passed.argument} is NULL, and the kernel uses it", help, follows=lost, so=so)


@rule("upload-too-short", LAUNCHES, severity="warning")
@_for_each_pointer(lambda passed: passed.memory and passed.memory.slot.marks & Mark.PARTLY_WRITTEN)
def upload_too_short(passed: Passed, use: Use, farthest: Farthest) -> Problem | None:
    """A kernel reads a buffer whose only upload gave a count of elements, or a pointer's size, as its bytes.

    Bad:
        cl_mem input = clCreateBuffer(context, 0, sizeof data, NULL, &err);
        clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, 256, data, 0, NULL, NULL);
        clSetKernelArg(kernel, 0, sizeof input, &input);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){256}, NULL, 0, NULL, NULL);
    Good:
        cl_mem input = clCreateBuffer(context, 0, sizeof data, NULL, &err);
        clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, 256 * sizeof(float), data, 0, NULL, NULL);
        clSetKernelArg(kernel, 0, sizeof input, &input);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){256}, NULL, 0, NULL, NULL);
    """
    memory, read = passed.memory, passed.grid.farthest(each for each in use.reaches if each.is_read)
    if not memory or not read or not use.is_read_first or read.items < _FEWEST_ITEMS:
        return None
    written, needed = memory.slot.written, read.elements * use.size
    if written >= needed or not (written == _POINTER or written * use.size in (needed, passed.size)):
        return None
    message = f"the launch reads {needed} bytes of {passed.argument}, but only the first {written} have been written"
    help = f"the size of a write is in bytes: pass {passed.size}"
    return Problem(message, help, related=[(filled_site(memory), "they were written here")])
