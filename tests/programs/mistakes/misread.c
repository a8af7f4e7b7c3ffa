/* Data that a kernel takes for something else. */
#include "cases.h"

static const char *KERNELS =
    "typedef struct { int id; float4 colour; } Dot;\n"
    "typedef struct { int width, height; } Frame;\n"
    "typedef struct { float4 place; int id; int padding[3]; } Packed;\n"
    "kernel void dim(global Dot *dots) { dots[get_global_id(0)].colour *= 0.5f; }\n"
    "kernel void area(global int *out, Frame f) { out[0] = f.width + 100 * f.height; }\n"
    "kernel void lift(global Packed *p) { p->place.y += p->id; }\n"
    "kernel void sum(global const int *in, global int *out) { int s = 0; for (int i = 0; i < 4; i++) s += in[i]; *out = s; }\n"
    "kernel void ramp(global float *out) { out[get_global_id(0)] = get_global_id(0) * 0.5f; }\n"
    "kernel void norm(global float3 *v, int n) { int i = get_global_id(0); if (i < n) v[i] = normalize(v[i]); }\n"
    "kernel void copy(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)]; }\n"
    "kernel void sign_of(global const uint *in, global uint *out) { uint v = in[0]; out[0] = (v >> 31) + v; }\n";
static cl_program built;
static long *counts;

#define HOLDING(size, data) clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, &err)
#define LAUNCH_ONLY(kernel, items) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, NULL, 0, NULL, NULL)
#define LAUNCH(kernel, items) LAUNCH_ONLY(kernel, items), clEnqueueCopyBuffer(queue, last, buffer, 0, 0, 4, 0, NULL, NULL)

CASE build(void) { built = built_from(KERNELS, NULL); }

CASE an_unaligned_vector(void) {
    struct loose { int id; float colour[4]; } *loose = calloc(8, sizeof *loose);
    struct tight { int id; cl_float4 colour; } *tight = calloc(5, sizeof *tight);
    loose->id = tight->id = 1;
    LAUNCH(named(built, "dim", HOLDING(160, PICK((void *)loose, tight)), NULL), 4); // struct-layout-differs `colour` starts at byte 4
}

CASE swapped_members(void) {
    struct { int height, width; } swapped = {3, 4};
    struct { cl_uint w, h; } renamed = {4, 3};
    clSetKernelArg(named(built, "area", buffer, NULL), 1, 8, PICK((void *)&swapped, &renamed)); // struct-layout-differs `width`
}

CASE a_global_pointer(void) {
    int narrow[8] = {1};
    counts = calloc(4, sizeof *counts), counts[0] = 1;
    LAUNCH(named(built, "sum", HOLDING(32, PICK((void *)counts, narrow)), zeros(4)), 1); // data-of-other-type `long
}

CASE results(void) {
    double wide[8];
    float narrow[16];
    cl_mem out = zeros(64);
    LAUNCH_ONLY(named(built, "ramp", out, NULL), 8);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 64, PICK((void *)wide, narrow), 0, NULL, NULL); // data-of-other-type `double`
}

CASE a_whole_number_for_a_float(void) {
    int whole = 2;
    float real = 2;
    clSetKernelArg(kernel, 1, 4, PICK((void *)&whole, &real)); // data-of-other-type `cl_float`
}

CASE three_floats(void) {
    struct { float x, y, z; } packed[8] = {1};
    cl_float3 padded[6] = {1};
    cl_kernel norm = named(built, "norm", HOLDING(96, PICK((void *)packed, padded)), NULL);
    clSetKernelArg(norm, 1, sizeof(int), &(int){6});
    LAUNCH(norm, 6); // struct-layout-differs a vector of 3
    size_t part[] = {0, PICK(4 * 12, 4 * 16)}; /* of a larger buffer, so that the overrun does no harm */
    norm = named(built, "norm", clCreateSubBuffer(zeros(256), 0, CL_BUFFER_CREATE_TYPE_REGION, part, &err), NULL);
    clSetKernelArg(norm, 1, sizeof(int), &(int){4});
    LAUNCH(norm, 16); // buffer-size-miscounted 12 bytes for each
}

CASE other_views(void) {
    struct { float x, y, z; int tag, id; char unused[12]; } packed = {1};
    double reals[4] = {1};
    unsigned char bytes[32] = {1};
    float zero[4] = {0};
    LAUNCH(named(built, "lift", HOLDING(sizeof packed, &packed), NULL), 1);
    LAUNCH(named(built, "copy", HOLDING(sizeof reals, reals), zeros(32)), 8);
    LAUNCH(named(built, "sign_of", HOLDING(sizeof reals, reals), zeros(4)), 1);
    LAUNCH(named(built, "sum", HOLDING(sizeof bytes, bytes), zeros(4)), 1);
    LAUNCH(named(built, "sum", HOLDING(sizeof zero, zero), zeros(4)), 1);
    LAUNCH(named(built, "ramp", HOLDING(sizeof reals, reals), NULL), 8);
    LAUNCH(named(built, "ramp", zeros(35), NULL), 8);
    LAUNCH_ONLY(named(built, "sum", HOLDING(sizeof reals, reals), zeros(4)), 1);
}

CASE one_place_for_many_types(void) {
    float reals[4] = {1};
    int wholes[4] = {1};
    cl_mem made[12];
    for (int i = 0; i < 12; i++) made[i] = HOLDING(16, i % 2 ? (void *)wholes : reals);
    for (int i = 1; i < 12; i += 2) LAUNCH(named(built, "sum", made[i], zeros(4)), 1);
}

RUN(build, an_unaligned_vector, swapped_members, a_global_pointer, results, a_whole_number_for_a_float, three_floats,
    other_views, one_place_for_many_types)
