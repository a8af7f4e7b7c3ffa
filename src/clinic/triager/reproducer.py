"""Writes `reproduce.c`, which shows a failure with nothing but a C compiler and the target."""

import os
import re
from string import Template

from clinic.api import constants as cl
from clinic.api.images import IMAGE_TYPES
from clinic.kernel.edits import encoded
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Argument, Compiler, Launch
from clinic.targets.offline import OfflineCompiler
from clinic.triager.lab import Program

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

static void check(cl_int status, const char *stage) {
    if (status) fprintf(stderr, "%s failed with %d\n", stage, status), exit(1);
}

static void begin(const char *stage) {
    fprintf(stderr, "%s\n", stage);
    alarm($seconds); /* SIGALRM ends a hang */
}

int main(void) {
$variables
    cl_platform_id platforms[32];
    cl_device_id devices[32], device = NULL;
    cl_uint count = 0, found;
    cl_int status;
    static char text[1 << 16];
    clGetPlatformIDs(32, platforms, &count);
    for (cl_uint i = 0; i < count && i < 32 && !device; i++) {
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof text, text, NULL);
        if (strstr(text, $platform) && !clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 32, devices, &found))
            device = devices[$device < found ? $device : 0];
    }
    if (!device) return fprintf(stderr, "no device of %s\n", $platform), 77;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "context");

    begin("build");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    status = clBuildProgram(program, 1, &device, $options, NULL, NULL);
    if (status && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        fputs(text, stderr);
    check(status, "build");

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
_ESCAPES = {b"\n": "\\n", b'"': '\\"', b"\\": "\\\\", b"?": "\\?"}


def literal(text: str | bytes) -> str:
    """A question mark is escaped only where it could make a trigraph."""
    data = os.fsencode(text)

    def escaped(found: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(found[0], f"\\{found[0][0]:03o}").encode()

    return '"' + re.sub(rb'[^ -~]|["\\]|(?<=\?)\?', escaped, data).decode() + '"'


def _argument(index: int, argument: Argument) -> str:
    """Buffers are left as zeros: it is the compiler that fails."""
    kind, data, (image_type, channels, side) = argument
    flags = "context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR"
    if kind in ("local", "value"):
        return f"    clSetKernelArg(kernel, {index}, {len(data)}, {'NULL' if kind == 'local' else literal(data)});"
    if kind == "sampler":
        made = (
            "cl_sampler",
            f"clCreateSampler(context, 0, {cl.enum_name(cl.ADDRESS_CLAMP_TO_EDGE)}, CL_FILTER_NEAREST, NULL)",
        )
    elif kind == "image":
        sides = "".join(f", .{axis.field} = {side}" for axis in IMAGE_TYPES[image_type].axes)
        described = (
            f"&(cl_image_format){{CL_RGBA, {channels:#x}}}, &(cl_image_desc){{.image_type = {image_type:#x}{sides}}}"
        )
        made = "cl_mem", f"clCreateImage({flags}, {described}, calloc({len(data)}, 1), NULL)"
    else:
        made = "cl_mem", f"clCreateBuffer({flags}, {len(data)}, calloc({len(data)}, 1), NULL)"
    return f"    clSetKernelArg(kernel, {index}, sizeof({made[0]}), &({made[0]}){{{made[1]}}});"


def _launch(launch: Launch) -> str:
    return _LAUNCH.substitute(
        kernel=literal(launch.kernel),
        arguments="\n".join(_argument(*each) for each in enumerate(launch.arguments)),
        global_size=", ".join(map(str, launch.global_size)),
        local_size=", ".join(map(str, launch.local_size)),
        dimensions=len(launch.global_size),
    )


def reproducer(compiler: Compiler, program: Program, launch: Launch | None) -> str:
    source = "\n".join(f"    {literal(line)}" for line in encoded(program.text).splitlines(keepends=True)) or '    ""'
    seconds = max(round(compiler.settings.timeout), 1)
    if isinstance(compiler, OfflineCompiler):
        command = ", ".join(map(literal, compiler.command("reproduce.cl", program.options, ".")))
        return _OFFLINE.substitute(source=source, command=command, seconds=seconds)
    assert isinstance(compiler, DriverCompiler)
    variables = quirks.NO_CACHES | compiler.enabling
    return _DRIVER.substitute(
        source=source,
        seconds=seconds,
        variables="\n".join(f"    setenv({literal(name)}, {literal(value)}, 0);" for name, value in variables.items()),
        platform=literal(str(compiler.about().properties.get("CL_PLATFORM_NAME", ""))),
        device=compiler.device,
        options=literal(program.options),
        launch=_launch(launch) if launch else "",
    )
