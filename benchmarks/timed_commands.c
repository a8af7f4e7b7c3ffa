/* For profile.py: runs kernels and transfers of several sizes, and prints the sums of the driver's own event times. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define ITEMS (1 << 22)
#define ROUNDS 40

static const char *SOURCE =
    "kernel void heavy(global float *x) { float v = x[get_global_id(0)];"
    "    for (int i = 0; i < 200; i++) v = v * 0.99f + 1; x[get_global_id(0)] = v; }"
    "kernel void light(global float *x) { x[get_global_id(0)] += 1; }";

static double seconds_of(cl_event event) {
    cl_ulong start = 0, end = 0;
    clWaitForEvents(1, &event);
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    clReleaseEvent(event);
    return (end - start) / 1e9;
}

/* With an argument, it makes that many launches of one work-item instead, and asks for no times. */
int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, argc > 1 ? 0 : CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, NULL, NULL, NULL)) return 1;
    cl_kernel heavy = clCreateKernel(program, "heavy", NULL), light = clCreateKernel(program, "light", NULL);
    size_t all = ITEMS, some = ITEMS / 64, size = ITEMS * sizeof(float);
    float *data = calloc(ITEMS, sizeof *data);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, NULL);
    clSetKernelArg(heavy, 0, sizeof buffer, &buffer);
    clSetKernelArg(light, 0, sizeof buffer, &buffer);
    if (argc > 1) {
        for (long i = 1, count = atol(argv[1]); i <= count; i++) {
            clEnqueueTask(queue, light, 0, NULL, NULL);
            if (i % 1000 == 0) clFinish(queue);
        }
        return clFinish(queue) != 0;
    }

    double sums[4] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        cl_event events[4];
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, size, data, 0, NULL, events);
        clEnqueueNDRangeKernel(queue, heavy, 1, NULL, &some, NULL, 0, NULL, events + 1);
        clEnqueueNDRangeKernel(queue, light, 1, NULL, &all, NULL, 0, NULL, events + 2);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, data, 0, NULL, events + 3);
        for (int i = 0; i < 4; i++) sums[i] += seconds_of(events[i]);
    }
    printf("{\"host to device\": %.9f, \"heavy\": %.9f, \"light\": %.9f, \"device to host\": %.9f}\n", sums[0], sums[1],
           sums[2], sums[3]);
}
