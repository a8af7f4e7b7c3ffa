"""Scales an array on the device. It has one mistake: run it under Clinic to see which."""

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void scale(global float *values, float gain) {
    values[get_global_id(0)] *= gain;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
scale = cl.Program(context, SOURCE).build().scale

values = np.arange(8, dtype=np.float32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
scale(queue, values.shape, None, buffer, np.float64(1.5))
cl.enqueue_copy(queue, values, buffer)
print(values)
