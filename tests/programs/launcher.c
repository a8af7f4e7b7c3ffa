/* Launches each kernel of a file as the rules' examples assume, and prints a hash of what it leaves in `data`.
 *
 *   launcher FILE [OPTIONS]
 *
 * A parameter's name says what it gets: `in` is read-only and holds 0 to 63, `data` holds the same and may be written,
 * `sink` is write-only, `half_` is the first half of `data`, `host` holds a host address, `none` is NULL, and any
 * other buffer is new. All are 256 bytes, and local memory is 64. A number is 64. */
#include "prelude.h"

static int numbers[64];

static cl_mem buffer_for(const char *name, cl_mem whole) {
    int *addresses[32] = {numbers};
    cl_mem_flags copied = CL_MEM_COPY_HOST_PTR;
    if (!strcmp(name, "none")) return NULL;
    if (!strcmp(name, "data")) return clRetainMemObject(whole), whole;
    if (!strcmp(name, "half_")) return clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, (size_t[]){0, 128}, &err);
    if (!strcmp(name, "in")) return clCreateBuffer(context, CL_MEM_READ_ONLY | copied, 256, numbers, &err);
    if (!strcmp(name, "host")) return clCreateBuffer(context, copied, 256, addresses, &err);
    return clCreateBuffer(context, strcmp(name, "sink") ? 0 : CL_MEM_WRITE_ONLY, 256, NULL, &err);
}

static void launch(cl_kernel each) {
    char name[99], type[99];
    cl_uint count, space, hash = 0, after[64];
    cl_mem given[9] = {0}, whole = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 256, numbers, &err);
    cl_sampler raw = clCreateSampler(context, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST, &err);
    clGetKernelInfo(each, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (cl_uint i = 0; i < count; i++) {
        clGetKernelArgInfo(each, i, CL_KERNEL_ARG_NAME, sizeof name, name, NULL);
        clGetKernelArgInfo(each, i, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL);
        clGetKernelArgInfo(each, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL);
        if (strstr(type, "image")) err = clSetKernelArg(each, i, sizeof image, &image);
        else if (strstr(type, "sampler")) err = clSetKernelArg(each, i, sizeof raw, &raw);
        else if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) err = clSetKernelArg(each, i, 64, NULL);
        else if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE) err = clSetKernelArg(each, i, sizeof(int), &(int){64});
        else given[i] = buffer_for(name, whole), err = clSetKernelArg(each, i, sizeof *given, given + i);
        EXPECT(!err);
    }
    EXPECT(!clEnqueueNDRangeKernel(queue, each, 1, NULL, &(size_t){64}, &(size_t){16}, 0, NULL, NULL));
    EXPECT(!clEnqueueReadBuffer(queue, whole, CL_TRUE, 0, 256, after, 0, NULL, NULL));
    for (int i = 0; i < 64; i++) hash = 31 * hash + after[i];
    clGetKernelInfo(each, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    printf("%s %08x\n", name, hash);
    for (cl_uint i = 0; i < count; i++)
        if (given[i]) clReleaseMemObject(given[i]);
    clReleaseMemObject(whole), clReleaseSampler(raw), clReleaseKernel(each);
}

int main(int argc, char **argv) {
    static char text[1 << 20], options[999];
    cl_kernel kernels[99];
    cl_uint count;
    set_up();
    for (int i = 0; i < 64; i++) numbers[i] = i;
    fread(text, 1, sizeof text - 1, fopen(argv[1], "rb"));
    sprintf(options, "-cl-kernel-arg-info %s", argc > 2 ? argv[2] : "");
    cl_program built = program_from(text);
    EXPECT(!clBuildProgram(built, 0, NULL, options, NULL, NULL));
    EXPECT(!clCreateKernelsInProgram(built, 99, kernels, &count));
    for (cl_uint i = 0; i < count; i++) launch(kernels[i]);
    return finish();
}
