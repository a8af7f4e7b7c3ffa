/* Launches for `clinic dap`. The tests find a line by the word in the comment at its end. */
#include "prelude.h"

static const char *KERNELS =
    "typedef struct { float2 at; int hits[3]; } Probe;\n"
    "int twice(int x) {\n" // signature
    "    int doubled = x * 2;\n" // doubled
    "    return doubled;\n" // returned
    "}\n"
    "void count(Probe *probe, int n) {\n"
    "    probe->hits[1] = twice(n);\n" // hits
    "}\n" // closing
    "kernel void sum(global const int *in, global int *out, int n) {\n" // entry
    "    local int tile[4];\n"
    "    size_t id = get_global_id(0);\n" // id
    "    float4 v = (float4)(1.5f, 2, 3, id);\n" // vector
    "    Probe p = {(float2)(0.1f, 2), {7, 8, 9}};\n" // probe
    "    int later;\n" // blank
    "    uchar small = 200;\n" // small
    "    int total = 0;\n" // total
    "    for (int i = 0; i < n; i++) {\n" // loop
    "        total += in[i] * id;\n" // body
    "    }\n"
    "    count(&p, total);\n" // call
    "    tile[get_local_id(0)] = p.hits[1];\n" // tile
    "    barrier(CLK_LOCAL_MEM_FENCE);\n" // barrier
    "    if (id == 6)\n" // branch
    "        later = 1;\n" // rare
    "    out[7 - id] = tile[3 - get_local_id(0)] + v.x + small;\n" // store
    "}\n" // end
    "kernel void spin(global const int *in, global int *out, int n) {\n"
    "    int before = 42, total = 0;\n" // before
    "    for (int i = 0; i < n; i++)\n" // spin
    "        total += 3;\n" // step
    "    out[0] = total + before;\n" // result
    "}\n";

static void launch(const char *source, const char *name, size_t size, cl_int n) {
    cl_int numbers[8] = {10, 20, 30, 40, 50, 60, 70, 80};
    size_t group = size > 4 ? 4 : 1;
    cl_program built = program_from(source);
    EXPECT(!clBuildProgram(built, 0, NULL, NULL, NULL, NULL));
    cl_kernel made = clCreateKernel(built, name, NULL);
    for (int index = 0; index < 2; index++) {
        cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, NULL); // host
        clSetKernelArg(made, index, sizeof memory, &memory);
    }
    clSetKernelArg(made, 2, sizeof n, &n);
    EXPECT(!clEnqueueNDRangeKernel(queue, made, 1, NULL, &size, &group, 0, NULL, NULL));
    clFinish(queue);
}

int main(int argc, char **argv) {
    set_up();
    launch(KERNELS, "sum", 8, 4);
    launch(KERNELS, "spin", 1, atoi(argv[1]));

    char generated[] = "KERNEL VOID MADE(GLOBAL INT *IN, GLOBAL INT *OUT, INT N) {\n INT K = N;\n DO\n  K++;\n WHILE (K < N);\n OUT[0] = K;\n}\n";
    for (char *each = generated; *each; each++)
        *each |= *each >= 'A' && *each <= 'Z' ? ' ' : 0;
    launch(generated, "made", 1, 5);
    return 0;
}
