"""Writes `reproduce.c`, which shows a failure with nothing but a C compiler and the target."""

from string import Template

from clinic.api import constants as cl
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LaunchArgument,
    LaunchSpec,
    LocalArgument,
    SamplerArgument,
    ValueArgument,
)
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Compiler
from clinic.targets.offline import OfflineCompiler
from clinic.triager.bundle.c_program import (
    device_functions,
    environment_statements,
    image_description,
    literal,
    sampler_modes,
    source_literal,
)
from clinic.triager.reduce.pool import Candidate

__all__ = ["literal", "reproducer"]

_DRIVER = Template(r"""/* cc reproduce.c -o reproduce -lOpenCL && ./reproduce
 * It prints "no failure" and exits with 0 if the driver works, and with 77 if it is not here. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *source =
$source;

$functions

static void begin(const char *stage) {
    fprintf(stderr, "%s\n", stage);
    alarm($seconds); /* SIGALRM ends a hang */
}

int main(void) {
$variables
    cl_int status;
    cl_device_id device = find_device($platform, $device);
    if (!device) return fprintf(stderr, "no device of %s\n", $platform), 77;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "context");

    begin("build");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(build(program, device, $options), "build");

    begin("create-kernel");
    static cl_kernel kernels[4096];
    check(clCreateKernelsInProgram(program, 4096, kernels, NULL), "create-kernel");

    begin("get-binary");
    size_t size;
    check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "get-binary");
$launch
    puts("no failure");
    return 0;
}
""")
_LAUNCH = Template("""
    begin("launch");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel kernel = clCreateKernel(program, $kernel, NULL);
$arguments
    size_t global[] = {$global_size}, local[] = {$local_size};
    check(clEnqueueNDRangeKernel(queue, kernel, $dimensions, NULL, global, local, 0, NULL, NULL), "launch");
    check(clFinish(queue), "launch");
""")
_OFFLINE = Template(r"""/* cc reproduce.c -o reproduce && ./reproduce
 * It writes reproduce.cl here, and runs the compiler on that. It exits with 77 if there is no such compiler. */
#include <stdio.h>
#include <unistd.h>

static const char *source =
$source;

int main(void) {
    char *command[] = {$command, NULL};
    FILE *file = fopen("reproduce.cl", "wb");
    if (!file || fputs(source, file) < 0 || fclose(file)) return perror("reproduce.cl"), 77;
    alarm($seconds); /* SIGALRM ends a hang */
    execvp(command[0], command);
    return perror(command[0]), 77;
}
""")
_COPYING = "CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR"


def _zeroed(size: int) -> str:
    return f"clCreateBuffer(context, {_COPYING}, {size}, calloc({size}, 1), NULL)"


def _image(image: ImageArgument, size: int) -> str:
    if image.image_type == cl.MEM_OBJECT_IMAGE1D_BUFFER:
        flags, description, data = "CL_MEM_READ_WRITE", image_description(image, _zeroed(size)), "NULL"
    else:
        flags, description, data = _COPYING, image_description(image), f"calloc({size}, 1)"
    return f"clCreateImage(context, {flags}, {', '.join(description)}, {data}, NULL)"


def _size_and_value(argument: LaunchArgument, launch: LaunchSpec) -> str:
    """Returns the last two arguments of `clSetKernelArg`. Memory is left as zeros: it is the compiler that fails."""
    match argument:
        case ValueArgument(data):
            return f"{len(data)}, {literal(data)}"
        case LocalArgument(size):
            return f"{size}, NULL"
        case BufferArgument(size=size):
            c_type, handle = "cl_mem", _zeroed(size)
        case ImageArgument(storage=storage):
            c_type, handle = "cl_mem", _image(argument, launch.storages[storage].size)
        case SamplerArgument():
            c_type, handle = "cl_sampler", f"clCreateSampler(context, {', '.join(sampler_modes(argument))}, NULL)"
        case _:
            raise ValueError(f"a synthetic launch that ran has no {argument}")
    return f"sizeof({c_type}), &({c_type}){{{handle}}}"


def _launch(launch: LaunchSpec) -> str:
    """Returns the C statements for a synthetic launch, which has a local size and no offset or aliasing."""
    assert launch.local_size
    values = (_size_and_value(each, launch) for each in launch.arguments.values())
    return _LAUNCH.substitute(
        kernel=literal(launch.kernel),
        arguments="\n".join(f"    clSetKernelArg(kernel, {index}, {value});" for index, value in enumerate(values)),
        global_size=", ".join(map(str, launch.global_size)),
        local_size=", ".join(map(str, launch.local_size)),
        dimensions=len(launch.global_size),
    )


def reproducer(compiler: Compiler, program: Candidate, launch: LaunchSpec | None) -> str:
    """Returns the C program. `launch` is the one at which the compiler failed, if it failed at a launch."""
    source = source_literal(program.text)
    seconds = max(round(compiler.settings.timeout), 1)
    if isinstance(compiler, OfflineCompiler):
        command = ", ".join(map(literal, compiler.command("reproduce.cl", program.options, ".")))
        return _OFFLINE.substitute(source=source, command=command, seconds=seconds)
    assert isinstance(compiler, DriverCompiler)
    return _DRIVER.substitute(
        source=source,
        seconds=seconds,
        functions=device_functions(failed=1),
        variables=environment_statements(compiler),
        platform=literal(str(compiler.about().properties.get("CL_PLATFORM_NAME", ""))),
        device=compiler.device,
        options=literal(program.options),
        launch=_launch(launch) if launch else "",
    )
