/* Times one kind of call in a loop. Prints the nanoseconds that a round takes. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../examples/setup.h"

static const char *source = "kernel void tick(global int *counter, int step) { *counter += step; }";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * time.tv_sec + time.tv_nsec;
}

static cl_kernel kernel;
static cl_mem counter;

static void arguments(int rounds) {
    for (int i = 0; i < rounds; i += 2) {
        clSetKernelArg(kernel, 0, sizeof counter, &counter);
        clSetKernelArg(kernel, 1, sizeof i, &i);
    }
}

static void launches(int rounds) {
    size_t one = 1;
    for (int i = 0; i < rounds; i++) {
        arguments(2);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
        if (i % 256 == 255) clFinish(queue);
    }
    clFinish(queue);
}

/* Ten calls a round, which make and release objects: what would show a leak. */
static void objects(int rounds) {
    size_t one = 1;
    for (int i = 0; i < rounds; i++) {
        cl_event written, done;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, i % 1000, sizeof one, &one, 0, NULL, &written);
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
        clSetKernelArg(kernel, 1, sizeof i, &i);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 1, &written, &done);
        clFlush(queue);
        clReleaseEvent(written);
        clReleaseMemObject(buffer);
        clWaitForEvents(1, &done);
        clReleaseEvent(done);
    }
}

/* Every process of a run pays for these, whether or not it calls OpenCL. */
static void allocations(int rounds) {
    for (int i = 0; i < rounds; i++) {
        void *volatile block = malloc(16 + i % 64 * 8);
        free(block);
    }
}

int main(int count, char **words) {
    if (count != 3) return 2;
    void (*loop)(int) = objects;
    if (!strcmp(words[1], "arguments")) loop = arguments;
    if (!strcmp(words[1], "launches")) loop = launches;
    if (!strcmp(words[1], "allocations")) loop = allocations;
    int rounds = atoi(words[2]);
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    kernel = clCreateKernel(program, "tick", NULL);
    counter = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, NULL);
    loop(512);
    double start = now();
    loop(rounds);
    printf("%.1f\n", (now() - start) / rounds);
    return 0;
}
