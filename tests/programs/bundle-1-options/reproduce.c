/* cc reproduce.c -o reproduce -lOpenCL && ./reproduce
 * It prints "no failure" and exits with 0 if the driver works, and with 77 if it is not here. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *source =
    "kernel void k() {\n"
    "    get_local_size(3);\n"
    "}\n";

static void check(cl_int status, const char *stage) {
    if (status) fprintf(stderr, "%s failed with %d\n", stage, status), exit(1);
}

static void begin(const char *stage) {
    fprintf(stderr, "%s\n", stage);
    alarm(30); /* SIGALRM ends a hang */
}

int main(void) {
    setenv("POCL_KERNEL_CACHE", "0", 0);
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 0);
    setenv("CUDA_CACHE_DISABLE", "1", 0);
    setenv("NEO_CACHE_PERSISTENT", "0", 0);
    setenv("AMD_COMGR_CACHE", "0", 0);
    setenv("RUSTICL_ENABLE", "llvmpipe", 0);
    setenv("LP_CL", "1", 0);
    cl_platform_id platforms[32];
    cl_device_id devices[32], device = NULL;
    cl_uint count = 0, found;
    cl_int status;
    static char text[1 << 16];
    clGetPlatformIDs(32, platforms, &count);
    for (cl_uint i = 0; i < count && i < 32 && !device; i++) {
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof text, text, NULL);
        if (strstr(text, "rusticl") && !clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 32, devices, &found))
            device = devices[0 < found ? 0 : 0];
    }
    if (!device) return fprintf(stderr, "no device of %s\n", "rusticl"), 77;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "context");

    begin("build");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    status = clBuildProgram(program, 1, &device, "", NULL, NULL);
    if (status && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        fputs(text, stderr);
    check(status, "build");

    begin("create-kernel");
    static cl_kernel kernels[4096];
    check(clCreateKernelsInProgram(program, 4096, kernels, NULL), "create-kernel");

    begin("get-binary");
    size_t size;
    check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "get-binary");

    puts("no failure");
    return 0;
}
