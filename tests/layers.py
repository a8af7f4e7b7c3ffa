"""Runs a program over a layer: C functions that stand before the real driver, to show what none of the drivers does."""

_HEAD = """#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
"""


def building(body):
    parameters = "cl_program program, cl_uint count, const cl_device_id *devices, const char *options"
    return f"cl_int clBuildProgram({parameters}, void (*notify)(cl_program, void *), void *data) {{ {body} }}\n"


def run_over(bench, layer, code, **options):
    library = bench.compile(_HEAD + layer, "-shared", "-fPIC", name="layer.c", libraries=())
    return bench.run(bench.program(code, "-Wl,--no-as-needed", library), **options)
