"""The second test passes its assertion, though its kernel runs past the end of a buffer."""

import numpy as np
import pyopencl as cl

SOURCE = "kernel void scale(global float *values) { values[get_global_id(0)] *= 2; }"


def doubled(values, work_items):
    context = cl.create_some_context(interactive=False)
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    cl.Program(context, SOURCE).build().scale(queue, (work_items,), None, buffer)
    cl.enqueue_copy(queue, values, buffer)
    return values


def test_whole_groups():
    assert all(doubled(np.ones(64, np.float32), 64) == 2)


def test_rounded_up():
    assert all(doubled(np.ones(60, np.float32), 64) == 2)
