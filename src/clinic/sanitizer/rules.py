"""The rules that `--sanitize` adds. Their examples are kernels, which the tests launch."""

from clinic.findings.model import Blame, Severity
from clinic.findings.rules import Rule, register

_SPEC = "https://registry.khronos.org/OpenCL/specs/3.0-unified/html/OpenCL_"


def _rule(name: str, spec: str, text: str, severity: Severity = "error", blame: Blame = "kernel") -> Rule:
    return register(Rule(name, severity, blame, text, spec=_SPEC + spec if spec else None, is_sanitizers=True))


OUT_OF_BOUNDS = _rule(
    "access-out-of-bounds",
    "C.html#address-space-qualifiers",
    """A kernel reads or writes outside the buffer or the variable that its pointer came from.

    On a CPU that may be a segfault, on a GPU `CL_OUT_OF_RESOURCES` at some later call, and on either a wrong number
    in another buffer. Under `--sanitize` such a read gives zero, and such a write is dropped. The blame is the host's
    if the size that it gave counts elements where bytes are needed.

    Bad:
        kernel void k(global int *out, global const int *in) {
            size_t i = get_global_id(0);
            out[i] = in[i + 1] - in[i];
        }
    Good:
        kernel void k(global int *out, global const int *in) {
            size_t i = get_global_id(0);
            out[i] = i + 1 < get_global_size(0) ? in[i + 1] - in[i] : 0;
        }
    """,
)
STRAY_POINTER = _rule(
    "stray-pointer",
    "API.html#clSetKernelArg",
    """A kernel goes through NULL, or through a pointer that leads into none of its arguments.

    An address of the host's means nothing on a device, unless it is in shared virtual memory. The blame is the host's
    if it passed the NULL.

    Bad:
        kernel void k(global int *out, global const int *none) {
            out[get_global_id(0)] = *none;
        }
    Good:
        kernel void k(global int *out, global const int *none) {
            out[get_global_id(0)] = none ? *none : 0;
        }
    """,
    blame="host",
)
MISALIGNED = _rule(
    "misaligned-access",
    "C.html#alignment-of-types",
    """A kernel reads or writes a value at an address that is no multiple of its type's alignment.

    A vector is aligned to its whole size, so a cast from `float *` to `float4 *` needs an index that divides by four.
    `vload4` and `vstore4` need only the alignment of one lane.

    Bad:
        kernel void k(global int *out, global const int *in, int n) {
            out[get_global_id(0)] = ((global const int4 *)(in + n / 32))->y;
        }
    Good:
        kernel void k(global int *out, global const int *in, int n) {
            out[get_global_id(0)] = vload4(0, in + n / 32).y;
        }
    """,
)
FORBIDDEN = _rule(
    "access-forbidden",
    "API.html#clCreateBuffer",
    """A kernel writes a buffer that was made with `CL_MEM_READ_ONLY`, or reads one made with `CL_MEM_WRITE_ONLY`.

    Either is undefined: a driver may keep such a buffer in memory that it never copies in that direction.

    Bad:
        kernel void k(global int *out, global int *in, int n) {
            if (n) in[get_global_id(0)] = 0;
        }
    Good:
        kernel void k(global int *out, global int *in, int n) {
            if (!n) in[get_global_id(0)] = 0;
        }
    """,
    blame="host",
)
OUTSIDE_IMAGE = _rule(
    "outside-image",
    "C.html#image-read-and-write-functions",
    """A kernel writes outside an image, or reads outside it without a sampler that clamps or repeats.

    Bad:
        kernel void k(global float *out, read_only image2d_t image) {
            out[get_global_id(0)] = read_imagef(image, (int2)(get_global_id(0), 0)).x;
        }
    Good:
        kernel void k(global float *out, read_only image2d_t image) {
            const sampler_t clamped = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST | CLK_NORMALIZED_COORDS_FALSE;
            out[get_global_id(0)] = read_imagef(image, clamped, (int2)(get_global_id(0), 0)).x;
        }
    """,
)
WRONG_CHANNELS = _rule(
    "wrong-channel-type",
    "C.html#image-read-and-write-functions",
    """A kernel reads or writes an image with the function for another type of channel.

    `read_imagef` is for float and normalised channels, `read_imagei` for signed and `read_imageui` for unsigned
    integers. Nothing converts between them.

    Bad:
        kernel void k(global uint *out, read_only image2d_t image) {
            out[get_global_id(0)] = read_imageui(image, (int2)(0, 0)).x;
        }
    Good:
        kernel void k(global uint *out, read_only image2d_t image) {
            out[get_global_id(0)] = 255 * read_imagef(image, (int2)(0, 0)).x;
        }
    """,
    blame="host",
)
DIVISION = _rule(
    "zero-divisor",
    "C.html#operators-arithmetic",
    """A kernel divides an integer by zero.

    That raises no exception, and its value is unspecified. Under `--sanitize` the divisor is taken as one.

    Bad:
        kernel void k(global int *out, global const int *in) {
            out[get_global_id(0)] = 100 / in[get_global_id(0)];
        }
    Good:
        kernel void k(global int *out, global const int *in) {
            out[get_global_id(0)] = 100 / max(in[get_global_id(0)], 1);
        }
    """,
    "warning",
)
UNWRITTEN = _rule(
    "unwritten-read",
    "API.html#clCreateBuffer",
    """A kernel reads global or local memory that nothing has written.

    Neither starts as zeros, though on many drivers it often looks so. What the host has written, filled, copied or
    mapped for writing counts as written. A value that is only copied elsewhere may never be used, so that is a note.

    Bad:
        kernel void k(global int *out, global const int *in) {
            local int sums[16];
            sums[get_local_id(0)] += in[get_global_id(0)];
            out[get_global_id(0)] = sums[get_local_id(0)];
        }
    Good:
        kernel void k(global int *out, global const int *in) {
            local int sums[16];
            sums[get_local_id(0)] = 0;
            sums[get_local_id(0)] += in[get_global_id(0)];
            out[get_global_id(0)] = sums[get_local_id(0)];
        }
    """,
    "warning",
)
RACE = _rule(
    "data-race",
    "API.html#_memory_model",
    """Two work-items use the same memory, at least one of them writes it, and no barrier lies between.

    A barrier orders only the work-items of one group, and only the memory that its flags name. It is a note if the
    write leaves the value as it is, or as the other write does, and if the kernel may order the two by atomics or
    within a sub-group.

    Bad:
        kernel void k(global int *out, global const int *in, local int *tile) {
            size_t lane = get_local_id(0), other = in[lane] ^ 1;
            tile[lane] = in[get_global_id(0)] + 1;
            out[get_global_id(0)] = tile[other];
        }
    Good:
        kernel void k(global int *out, global const int *in, local int *tile) {
            size_t lane = get_local_id(0), other = in[lane] ^ 1;
            tile[lane] = in[get_global_id(0)] + 1;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = tile[other];
        }
    """,
)
BARRIER = _rule(
    "barrier-not-reached",
    "C.html#synchronization-functions",
    """Some work-items of a group reach a barrier, and others do not.

    A GPU may hang there, and a CPU driver may run the wrong code for some of them. Under `--sanitize` nobody waits at
    such a barrier, and those who reach it may leave the function there.

    Bad:
        kernel void k(global int *out, global const int *in) {
            if (in[get_global_id(0)] == 5) return;
            barrier(CLK_GLOBAL_MEM_FENCE);
            out[get_global_id(0)] = 1;
        }
    Good:
        kernel void k(global int *out, global const int *in) {
            barrier(CLK_GLOBAL_MEM_FENCE);
            if (in[get_global_id(0)] == 5) return;
            out[get_global_id(0)] = 1;
        }
    """,
)
# The checks of these rules change what a faulty kernel does, so that the run can go on.
INTERVENING = (OUT_OF_BOUNDS, STRAY_POINTER, MISALIGNED, OUTSIDE_IMAGE, DIVISION, BARRIER)
UNCHECKED = _rule(
    "kernel-unchecked",
    "",
    """Under `--sanitize` a kernel ran with fewer checks than were asked for, or with none.

    The finding gives the reason. A run with such a kernel is never called clean.
    """,
    "note",
    "unknown",
)
