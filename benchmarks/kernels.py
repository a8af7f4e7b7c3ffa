"""Prints the time of five kernels as JSON, in seconds: `python kernels.py LOG2_OF_THE_SIZE RUNS`."""

import json
import statistics
import sys

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void vector_add(global const float *a, global const float *b, global float *out) {
    size_t i = get_global_id(0);
    out[i] = a[i] + b[i];
}

kernel void stencil(global const float *in, global float *out, int side) {
    int x = get_global_id(0), y = get_global_id(1), i = y * side + x;
    if (x > 0 && y > 0 && x < side - 1 && y < side - 1)
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - side] + in[i + side]);
}

#define TILE 16
kernel void matmul(global const float *a, global const float *b, global float *out, int side) {
    local float rows[TILE][TILE], columns[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int t = 0; t < side; t += TILE) {
        rows[y][x] = a[row * side + t + x];
        columns[y][x] = b[(t + y) * side + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += rows[y][k] * columns[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * side + column] = sum;
}

kernel void reduction(global const float *in, global float *out, local float *sums) {
    int lane = get_local_id(0);
    sums[lane] = in[get_global_id(0)];
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < step) sums[lane] += sums[lane + step];
    }
    if (lane == 0) out[get_group_id(0)] = sums[0];
}

kernel void histogram(global const uint *in, global uint *out) {
    local uint bins[256];
    int lane = get_local_id(0);
    bins[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&bins[in[get_global_id(0)] & 255]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&out[lane], bins[lane]);
}
"""


def main(power, runs):
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    program, count, side = cl.Program(context, SOURCE).build(), 1 << power, 1 << power // 2
    data = np.random.default_rng(1).random(count, np.float32)
    a, b, bins = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for _ in range(3))
    out, small = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes), side // 4
    launches = {
        "vector_add": ((count,), (256,), a, b, out),
        "stencil": ((side, side), (16, 16), a, out, np.int32(side)),
        "matmul": ((small, small), (16, 16), a, b, out, np.int32(small)),
        "reduction": ((count,), (256,), a, out, cl.LocalMemory(1024)),
        "histogram": ((count,), (256,), a, bins),
    }
    times = {}
    for name, arguments in launches.items():
        kernel = cl.Kernel(program, name)
        events = [kernel(queue, *arguments) for _ in range(runs)]
        queue.finish()
        times[name] = statistics.median(event.profile.end - event.profile.start for event in events) / 1e9
    print(json.dumps(times))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
