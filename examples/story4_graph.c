/* The kernel takes a struct by value, and is given a buffer that holds one. The driver only says -51. */
#include "setup.h"

static const char *source =
    "typedef struct { int vertices, edges, root, depth; } graph;\n"
    "kernel void count(global int *out, graph g) { *out = g.edges; }";

typedef struct { cl_int vertices, edges, root, depth; } graph;

int main(void) {
    graph g = {6, 14, 0, 3};
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "count", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof(cl_int), NULL, NULL);
    cl_mem uploaded = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof g, &g, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    printf("argument: %d\n", clSetKernelArg(kernel, 1, sizeof uploaded, &uploaded));
    printf("launch: %d\n", clEnqueueTask(queue, kernel, 0, NULL, NULL));
    return clFinish(queue);
}
