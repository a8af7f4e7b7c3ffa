"""The host program: launches generated kernels on the first device, and prints a line of JSON with each one's results.

python -m generator.launch [--source] [--no-FEATURE…] NUMBER…
"""

import json
import sys

import pyopencl as cl

from generator.functions import GROUP, ITEMS
from generator.programs import features_of, program_of
from generator.types import values_in

_CHANNELS = {"float": "FLOAT", "int": "SIGNED_INT32", "uint": "UNSIGNED_INT32"}
_PIXELS = (GROUP, ITEMS // GROUP)


def _given(context, argument):
    if argument.kind == "value":
        return argument.data
    if argument.kind == "sampler":
        return cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    if argument.kind == "local":
        return cl.LocalMemory(len(argument.data))
    flags = cl.mem_flags.COPY_HOST_PTR | (0 if argument.kind.startswith("output") else cl.mem_flags.READ_ONLY)
    if not argument.kind.endswith("image"):
        return cl.Buffer(context, flags, hostbuf=argument.data)
    channels = cl.ImageFormat(cl.channel_order.RGBA, getattr(cl.channel_type, _CHANNELS[argument.type.scalar]))
    return cl.create_image(context, flags, channels, _PIXELS, hostbuf=argument.data)


def _results(queue, built, kernel):
    launched, results = cl.Kernel(built, kernel.title), {}
    given = [_given(queue.context, each) for each in kernel.arguments]
    for position, each in enumerate(given):
        launched.set_arg(position, each)
    cl.enqueue_nd_range_kernel(queue, launched, kernel.global_size, kernel.local_size, kernel.offset)
    for argument, memory in zip(kernel.arguments, given, strict=True):
        if argument.kind.startswith("output"):
            region = {"origin": (0, 0), "region": _PIXELS} if argument.kind.endswith("image") else {}
            cl.enqueue_copy(queue, data := bytearray(len(argument.data)), memory, **region)
            results[argument.name] = values_in(data, argument.type)
    return results


def main(words):
    device = cl.get_platforms()[0].get_devices()[0]
    features = {each for each in features_of(device) if f"--no-{each}" not in words}
    program = program_of([int(word) for word in words if word.isdigit()], features)
    if "--source" in words:
        print(f"{program.source}\n// {' '.join(program.options)}")
        return
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    built = cl.Program(context, program.source).build([*program.options, "-w"], cache_dir=False)
    for kernel in program.kernels:
        print(json.dumps([kernel.title, _results(queue, built, kernel)]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
