"""Intel's SYCL runtime on top of OpenCL: unified shared memory through dpctl, and SPIR-V kernels through dpnp."""

from functools import partial

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np
from parts import checksum, print_results

SOURCE = "kernel void cube(global int *v) { int x = v[get_global_id(0)]; v[get_global_id(0)] = x * x * x; }"


def cubes(queue, kind_of_memory):
    kernel = dpctl.program.create_program_from_source(queue, SOURCE).get_sycl_kernel("cube")
    values = np.arange(100, dtype=np.int32)
    memory = kind_of_memory(values.nbytes, queue=queue)
    memory.copy_from_host(values.view(np.uint8))
    queue.submit(kernel, [memory], [values.size])
    return checksum(memory.copy_to_host())


def squares(queue):
    import dpnp  # it takes seconds to load

    results = []
    for _ in range(3):  # each round frees the memory of the one before
        values = dpnp.arange(1000, dtype=np.float32, sycl_queue=queue)
        results.append(dpnp.asnumpy(values * values))
    return checksum(np.array(results).tobytes())


if __name__ == "__main__":
    queue = dpctl.SyclQueue("opencl:cpu")
    print_results(
        {
            "device-memory": partial(cubes, queue, dpctl.memory.MemoryUSMDevice),
            "shared-memory": partial(cubes, queue, dpctl.memory.MemoryUSMShared),
            "dpnp": partial(squares, queue),
        }
    )
