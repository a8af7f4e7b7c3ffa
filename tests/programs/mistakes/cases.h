/* A program makes all its mistakes in one run, or none if it is given an argument. A comment names each line's rule. */
#include <sys/mman.h>

#include "prelude.h"

static int fixed;
static cl_mem last; /* that a kernel was given */
#define PICK(faulty, correct) (fixed ? (correct) : (faulty))
#define CASE static __attribute__((noinline)) void

static cl_mem zeros(size_t size) {
    void *none = calloc(1, size);
    cl_mem made = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, none, &err);
    free(none);
    return made;
}

static cl_kernel named(cl_program built, const char *name, cl_mem first, cl_mem second) {
    cl_kernel made = clCreateKernel(built, name, &err);
    last = second ? second : first;
    if (first) EXPECT(!clSetKernelArg(made, 0, sizeof first, &first));
    if (second) EXPECT(!clSetKernelArg(made, 1, sizeof second, &second));
    return made;
}

static cl_program built_from(const char *source, const char *options) {
    cl_program made = program_from(source);
    EXPECT(!clBuildProgram(made, 0, NULL, options, NULL, NULL));
    return made;
}

#define RUN(...)                                                                                                       \
    int main(int argc, char **argv) {                                                                                  \
        void (*volatile cases[])(void) = {__VA_ARGS__};                                                                \
        fixed = argc > 1;                                                                                              \
        set_up();                                                                                                      \
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) cases[i](), clFinish(queue);                         \
        return 0;                                                                                                      \
    }
