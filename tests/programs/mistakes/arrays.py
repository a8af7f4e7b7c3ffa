"""NumPy data that a kernel takes for something else. With an argument, no mistake is made."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.cltypes

FIXED = len(sys.argv) > 1
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
SOURCE = """
typedef struct { char kind; float weight; } Item;
kernel void scale(global float *v, float by) { v[get_global_id(0)] *= by; }
kernel void next(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)] + 1; }
kernel void weigh(global Item *items) { items->weight += items->kind; }
kernel void tally(global const float *v, global int *count, local float *tile) {
    tile[get_local_id(0)] = v[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tile[0] > 0) atomic_inc(&count[0]);
}
kernel void turn(global float2 *z) { *z = *z * 2; }
kernel void flip(global float3 *p) { p[get_global_id(0)] = -p[get_global_id(0)]; }"""
kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}
scale, next_, weigh, turn, flip = (kernels[name] for name in ("scale", "next", "weigh", "turn", "flip"))
two, buffers = np.float32(2), []


def pick(faulty, correct):
    return correct if FIXED else faulty


def holding(array):
    buffers.append(cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array))
    return buffers[-1]


scale(queue, (8,), None, holding(np.ones(8, np.float32)), pick(np.int32(2), two))  # data-of-other-type `int32`
scale(queue, (8,), None, holding(np.ones(8, pick(float, np.float32))), two)  # data-of-other-type `np.float32`
numbers, out = cl.array.to_device(queue, np.arange(8, dtype=pick(int, np.int32))), cl.Buffer(context, 0, 64)
next_(queue, (8,), None, numbers.data, out)  # data-of-other-type `int64`
cl.enqueue_copy(queue, np.empty(8, pick(np.float32, np.int32)), out)  # data-of-other-type the results
item = np.dtype([("kind", np.int8), ("weight", np.float32)], align=FIXED)
weigh(queue, (1,), None, holding(np.ones(8, item)))  # struct-layout-differs `weight` starts at byte 1
flip(queue, (3,), None, holding(np.ones((4, pick(3, 4)), np.float32)))  # struct-layout-differs a vector of 3
values, tile = holding(np.ones(2, pick(float, np.float32))), cl.LocalMemory(8)
kernels["tally"](queue, (2,), (2,), values, out, tile)  # data-of-other-type `float64`
cl.enqueue_copy(queue, np.empty(1, pick(int, np.int32)), out)  # data-of-other-type `int64`

staging = np.ones(16, np.int32)
written = cl.enqueue_copy(queue, out, staging, is_blocking=FIXED)  # changed-while-in-use
staging[:] = 2
written.wait()

for same in (np.ones(2, np.complex64), np.ones((2, 2), np.float32), np.ones(2, cl.cltypes.float2)):
    turn(queue, (1,), None, holding(same))
scale(queue, (2,), None, holding(np.ones(2, np.complex64)), two)
scale(queue, (2,), None, holding(np.ones(2, np.float32).view(np.uint8)), two)
scale(queue, (2,), None, holding(np.ones(4, np.float32).tobytes()), two)
scale(queue, (2,), None, holding(np.ones((4, 3), np.float32)), two)
next_(queue, (2,), None, holding(np.ones(2, np.uint32)), out)
for buffer in buffers:
    cl.enqueue_copy(queue, bytearray(buffer.size), buffer)
