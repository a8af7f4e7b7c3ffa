/* A correct program whose kernel holds a printf format in a variable. That takes Mesa 22.3's Rusticl down. */
#include "setup.h"

static const char *source =
    "kernel void report(float age) {\n"
    "    constant char *layout = \"a spark of age %.2f\\n\";\n"
    "    printf(layout, age);\n"
    "}\n";

int main(void) {
    cl_float age = 0.5f;
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "report", NULL);
    clSetKernelArg(kernel, 0, sizeof age, &age);
    clEnqueueTask(queue, kernel, 0, NULL, NULL);
    return clFinish(queue);
}
