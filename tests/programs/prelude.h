/* What the tests' snippets and the rules' examples start from. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(truth) ((truth) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #truth), exit(9)))

static const char *SOURCE = "kernel void scale(global float *data, float gain) { data[get_global_id(0)] *= gain; }";
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer, image;
static float data[256];
static cl_int err;

static void on_event(cl_event event, cl_int status, void *unused) {}
static void on_program(cl_program program, void *unused) {}
static void on_host(void *arguments) {}

static cl_program program_from(const char *source) { return clCreateProgramWithSource(context, 1, &source, NULL, &err); }

static cl_kernel kernel_with(const char *source, const char *options) {
    cl_kernel made = NULL;
    cl_program built = program_from(source);
    clBuildProgram(built, 0, NULL, options, NULL, NULL);
    clCreateKernelsInProgram(built, 1, &made, NULL);
    clReleaseProgram(built);
    return made;
}

static cl_kernel kernel_from(const char *source) { return kernel_with(source, NULL); }

/* PoCL has as many devices as POCL_DEVICES names. */
static cl_device_id other_device(void) {
    cl_device_id devices[2];
    cl_uint count;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &count);
    EXPECT(count > 1);
    return devices[1];
}

static void set_up(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    EXPECT(!clGetPlatformIDs(1, &platform, NULL));
    EXPECT(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &err);
    queue = clCreateCommandQueue(context, device, 0, &err);
    program = program_from(SOURCE);
    EXPECT(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    kernel = clCreateKernel(program, "scale", &err);
    buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, &err);
    image = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, 16, 16, 0, NULL, &err);
    EXPECT(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer) && !clSetKernelArg(kernel, 1, sizeof *data, data));
}

/* Drivers crash if a process exits while they compile or run a kernel. */
static int finish(void) { return queue ? clFinish(queue) : 0; }
