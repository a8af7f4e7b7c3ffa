"""Native kernels."""

from clinic.host.held import HeldCall
from clinic.host.problem import Problem, rule

_HANDLE_SIZE = 8


@rule("native-kernel-arguments", "clEnqueueNativeKernel", "CL_INVALID_VALUE", stops=True)
def native_kernel_arguments(call: HeldCall) -> Problem | None:
    """A native kernel's block of arguments and its size disagree, or the block has no room for its buffers.

    The driver copies the block, and writes each buffer's address to where `args_mem_loc` points in it.

    Bad:
        clEnqueueNativeKernel(queue, on_host, data, 0, 0, NULL, NULL, 0, NULL, NULL);
    Good:
        clEnqueueNativeKernel(queue, on_host, data, sizeof data, 0, NULL, NULL, 0, NULL, NULL);
    """
    block, size, count = call["args"], call["cb_args"], call["num_mem_objects"]
    if block and not size:
        return Problem("`args` is given but `cb_args` is 0", "pass the size of the block, which the driver copies")
    if not block and (size or count):
        name = "cb_args" if size else "num_mem_objects"
        return Problem(f"`{name}` is {call[name]} but `args` is NULL", "pass a struct that holds the arguments")
    if not count:
        return None
    call.is_cacheable = False
    for index, place in enumerate(call.process.channel.read_words(call["args_mem_loc"], count) or ()):
        if not block <= place <= block + size - _HANDLE_SIZE:
            message = f"`args_mem_loc[{index}]` is {place:#x}, outside the {size} bytes of `args` at {block:#x}"
            return Problem(message, "pass the address of the member that is to receive the buffer's memory")
    return None
