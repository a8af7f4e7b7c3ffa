/* The last work-item reads one float past its buffer. No driver complains, and all other results are right. */
#include "setup.h"

static const char *source =
    "kernel void smooth(global const float *in, global float *out) {\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = (in[i] + in[i + 1]) / 2;\n"
    "}\n";

int main(void) {
    float values[100] = {1, 2, 3};
    size_t count = 100;
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "smooth", NULL);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof values, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    printf("first: %.1f\n", values[0]);
    return 0;
}
