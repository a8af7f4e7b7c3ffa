/* Every error code that this program prints is 0, and yet it gets no kernel. */
#include "setup.h"

static const char *source = "kernel void clear(global int *out) { out[get_global_id(0)] = 0; }";

int main(void) {
    cl_int err;
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &err);
    clBuildProgram(program, 1, NULL, NULL, NULL, NULL);
    printf("build: %d\n", err);
    cl_kernel kernel = clCreateKernel(program, "clear", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, 64, NULL, &err);
    printf("buffer: %d\n", err);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    return 0;
}
