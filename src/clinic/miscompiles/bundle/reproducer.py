"""Writes `reproduce.c`, which runs the reduced launch on any driver and says whether the result is right."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from string import Template

from clinic.causes.model import Side
from clinic.kernel.conformance.model import Capabilities
from clinic.kernel.source.edits import encoded
from clinic.launch.model import LaunchSpec, ProgramSpec, Sizes, SvmArgument
from clinic.miscompiles.bundle.c_checks import check_call, check_functions
from clinic.miscompiles.bundle.c_launch import LaunchCode
from clinic.miscompiles.bundle.folder import program_of
from clinic.miscompiles.model import ReducedLaunch, RequiredValue
from clinic.replayer.memory import AdaptedMemory, CannotAdapt
from clinic.replayer.options import AdaptedProgram, adapted_programs
from clinic.triager.bundle.bundle import anonymous
from clinic.triager.bundle.c_program import device_functions, environment_statements, literal, source_literal
from clinic.triager.reduce.pool import Candidate

_PROGRAM = Template(r"""/* cc reproduce.c -o reproduce -lOpenCL && ./reproduce [PLATFORM [DEVICE]]
 *
 * PLATFORM is a part of a platform's name or version, and DEVICE counts its devices from 0. Without them, this takes
 * the platform that gave the wrong result, or else any other.
 * Exit status: 0 if the result is right, 1 if it is wrong, 2 if an OpenCL call fails, 77 if there is no device. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION $version
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)
#define RUNS $runs

static const char *source =
$source;

/* The inputs. All that is not listed is 0. */
$data

$functions

/* Launches the kernel on fresh copies of the inputs, and returns the number of wrong values. */
static int run(cl_context context, cl_command_queue queue, cl_program program) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, $kernel, &status);
    check(status, "clCreateKernel");
$before

    const size_t $sizes;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, $range, 0, NULL, NULL));
$reads
    clReleaseKernel(kernel);

    int wrong = 0;
$checks
    return wrong;
}

int main(int argc, char **argv) {
$variables
    cl_device_id device = argc > 1 ? find_device(argv[1], argc > 2 ? atoi(argv[2]) : 0)
        : find_device($exact_platform, $device);
    if (!device && argc < 2) device = find_device($platform, $device);
    if (!device && argc < 2) device = find_device("", 0);
    if (!device) return fputs("there is no such OpenCL device\n", stderr), 77;
    char name[1024] = "", version[1024] = "", driver[1024] = "";
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL);
    clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof driver, driver, NULL);
    printf("device: %s (%s), driver %s\n", name, version, driver);
    fflush(stdout);

    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
$builds
    check(status, "clBuildProgram");

    for (int i = 1; i <= RUNS; i++)
        if (run(context, queue, program)) return printf("the result is wrong, in run %d\n", i), 1;
    puts("the result is right");
    return 0;
}
""")
_FEW_RUNS = 5
_MOST_RUNS = 1000
_CHANCE_TO_MISS = 1e-9  # far below what is needed, since the rate comes from few runs


def _runs(reduced: ReducedLaunch) -> int:
    if reduced.spec.state:
        return 1  # a second launch would find the program's variables changed
    if reduced.wrong_runs >= reduced.runs:
        return _FEW_RUNS
    rate = max(reduced.wrong_runs, 1) / (reduced.runs + 1)
    return min(max(math.ceil(math.log(_CHANCE_TO_MISS) / math.log1p(-rate)), _FEW_RUNS), _MOST_RUNS)


def _for_both_devices(reduced: ReducedLaunch) -> tuple[LaunchSpec, Sequence[RequiredValue]]:
    """Allocates the memory as a replay does where a device has no SVM, or needs sub-buffers aligned further."""
    spec, required = reduced.spec, reduced.required
    for side in reduced.miscompile.disagreement.sides:
        with suppress(CannotAdapt):
            memory = AdaptedMemory(spec, side.about.properties)
            places = ((each, *memory.place(each.storage, each.offset)) for each in required)
            required = tuple(each._replace(storage=storage, offset=offset) for each, storage, offset in places)
            spec = memory.spec
    return spec, [each for each in required if spec.arguments_in(each.storage)]


def _builds(source: Candidate, sides: Iterable[Side]) -> list[str]:
    """A driver that refuses the options gets those with which a replay would go on. They mean the same."""
    program = ProgramSpec(encoded(source.text), source.options)
    adapted: list[AdaptedProgram] = []
    for side in sides:
        assert side.runner
        capabilities = Capabilities.of(side.about.properties, side.name)
        adapted += adapted_programs(program, side.runner.target.family, capabilities)
    first, *others = dict.fromkeys(each.program.options.strip() for each in adapted)
    retries = (f"if (status) status = build(program, device, {literal(each)});" for each in others)
    return [f"status = build(program, device, {literal(first)});", *retries]


def _indented(statements: Iterable[str]) -> str:
    return "\n".join(f"    {each}" for each in statements)


def _range(spec: LaunchSpec) -> tuple[str, str]:
    """Returns the declarators of the range's arrays, and the arguments of `clEnqueueNDRangeKernel` for it."""
    arrays: dict[str, Sizes | None] = {"offset": spec.offset, "global": spec.global_size, "local": spec.local_size}
    declarators = (f"{name}[] = {{{', '.join(map(str, sizes))}}}" for name, sizes in arrays.items() if sizes)
    arguments = (name if sizes else "NULL" for name, sizes in arrays.items())
    return ", ".join(declarators), ", ".join([str(len(spec.global_size)), *arguments])


def reproducer(reduced: ReducedLaunch) -> str:
    faulty, properties = reduced.miscompile.faulty, reduced.miscompile.disagreement.sides[0].about.properties
    spec, required = _for_both_devices(reduced)
    launch = LaunchCode(spec, reduced.miscompile.launch.types or [None] * len(spec.arguments))
    checks = [f"wrong += {check_call(each, launch.result(each.storage, each.offset))};" for each in required]
    platform, version = (str(properties.get(f"CL_PLATFORM_{each}", "")) for each in ("NAME", "VERSION"))
    sizes, range_ = _range(spec)
    device = faulty.name.rpartition(":")[2]
    return _PROGRAM.substitute(
        version=200 if any(isinstance(each, SvmArgument) for each in spec.arguments.values()) else 120,
        runs=_runs(reduced),
        source=source_literal(anonymous(program_of(spec).text)),
        data="\n".join(launch.data),
        functions="\n\n".join([device_functions(failed=2), *check_functions(required)]),
        kernel=literal(anonymous(spec.kernel)),
        before=_indented(launch.before),
        sizes=sizes,
        range=range_,
        reads=_indented([*launch.reads, *launch.releases]),
        checks=_indented(checks),
        variables=environment_statements(faulty.target),
        exact_platform=literal(anonymous(f"{platform}, {version}")),
        platform=literal(anonymous(platform)),
        device=device if device.isdecimal() else 0,
        builds=_indented(_builds(program_of(spec), reduced.miscompile.disagreement.sides)),
    )
