/* Commands that nothing orders. */
#include "cases.h"

static const char *KERNELS =
    "kernel void make(global int *out) { int i = get_global_id(0); if (i >= 64) return; out[i] = i; }\n"
    "kernel void use(global const int *in, global int *out) { int i = get_global_id(0); out[i] = in[i] + 1; }\n"
    "kernel void upper(global int *out) { int i = get_global_id(0); if (i >= 32) out[i] = 1; }\n"
    "kernel void count(global int *out) { atomic_inc(&out[0]); }\n";
static cl_program built;
static cl_command_queue other, loose;

#define LAUNCH(queue, kernel, items, ...) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, NULL, __VA_ARGS__)
#define FINISH() (clFinish(queue), clFinish(other), clFinish(loose))

CASE build(void) {
    built = built_from(KERNELS, NULL);
    clEnqueueFillBuffer(queue, buffer, data, 4, 0, 64, 0, NULL, NULL);
    other = clCreateCommandQueue(context, device, 0, &err);
    clEnqueueReadBuffer(other, buffer, CL_TRUE, PICK(60, 64), 8, data, 0, NULL, NULL); // unordered-commands
    loose = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &err);
}

CASE two_kernels(void) {
    cl_mem between = zeros(256), out = zeros(256);
    LAUNCH(loose, named(built, "make", between, NULL), 64, 0, NULL, NULL);
    if (fixed) clEnqueueBarrierWithWaitList(loose, 0, NULL, NULL);
    LAUNCH(loose, named(built, "use", between, out), 64, 0, NULL, NULL); // unordered-commands this reads
    FINISH();
}

CASE one_event_short(void) {
    cl_mem in = zeros(256), out = zeros(256);
    cl_event ready[2];
    clEnqueueFillBuffer(loose, out, data, 4, 0, 256, 0, NULL, &ready[0]);
    clEnqueueWriteBuffer(loose, in, CL_FALSE, 0, 128, data, 0, NULL, &ready[1]);
    LAUNCH(loose, named(built, "use", in, out), 32, PICK(1, 2), ready, NULL); // unordered-commands
    FINISH();
}

CASE the_wrong_queue_is_finished(void) {
    cl_mem made = zeros(256), copied = zeros(256);
    LAUNCH(queue, named(built, "make", made, NULL), 64, 0, NULL, NULL);
    clFinish(PICK(other, queue));
    clEnqueueCopyBuffer(other, made, copied, 0, 0, 256, 0, NULL, NULL); // unordered-commands another queue
    FINISH();
}

CASE a_marker_is_no_barrier(void) {
    cl_mem made = zeros(256);
    cl_event all;
    LAUNCH(loose, named(built, "make", made, NULL), 64, 0, NULL, NULL);
    clEnqueueMarkerWithWaitList(loose, 0, NULL, &all);
    clEnqueueReadBuffer(loose, made, CL_TRUE, 0, 256, data, fixed, PICK(NULL, &all), NULL); // unordered-commands
    FINISH();
}

CASE through_a_chain(void) {
    cl_mem made = zeros(256);
    cl_event first, second;
    LAUNCH(queue, named(built, "make", made, NULL), 64, 0, NULL, NULL);
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &first), clFlush(queue);
    clEnqueueMarkerWithWaitList(loose, 1, &first, &second), clFlush(loose);
    clEnqueueBarrierWithWaitList(other, 1, &second, NULL);
    clEnqueueReadBuffer(other, made, CL_TRUE, 0, 256, data, 0, NULL, NULL);
    FINISH();
}

CASE ordered_by_the_host(void) {
    cl_mem made = zeros(256);
    cl_event go = clCreateUserEvent(context, &err), done;
    LAUNCH(queue, named(built, "use", made, zeros(256)), 64, 1, &go, NULL);
    LAUNCH(other, named(built, "make", made, NULL), 64, 0, NULL, &done);
    clWaitForEvents(1, &done), clSetUserEventStatus(go, CL_COMPLETE);
    FINISH();
}

CASE different_parts(void) {
    cl_mem halves = zeros(256), more = zeros(256), counter = zeros(4), shared = zeros(256);
    cl_kernel make = named(built, "make", halves, NULL);
    LAUNCH(queue, make, 32, 0, NULL, NULL);
    clEnqueueNDRangeKernel(other, make, 1, &(size_t){32}, &(size_t){32}, NULL, 0, NULL, NULL);
    LAUNCH(loose, named(built, "make", more, NULL), 32, 0, NULL, NULL);
    LAUNCH(loose, named(built, "upper", more, NULL), 64, 0, NULL, NULL);
    for (int i = 0; i < 2; i++) LAUNCH(loose, named(built, "count", counter, NULL), 64, 0, NULL, NULL);
    for (int i = 0; i < 2; i++) LAUNCH(loose, named(built, "use", shared, zeros(256)), 64, 0, NULL, NULL);
    FINISH();
}

CASE a_long_pipeline(void) {
    cl_mem made = zeros(256), out = zeros(256);
    cl_kernel make = named(built, "make", made, NULL), use = named(built, "use", made, out);
    cl_event last;
    clEnqueueMarkerWithWaitList(other, 0, NULL, &last);
    for (int i = 0; i < 150; i++) {
        cl_event before = last;
        LAUNCH(i % 2 ? other : loose, i % 2 ? use : make, 64, 1, &before, &last);
        clReleaseEvent(before), clFlush(other), clFlush(loose);
    }
    FINISH();
}

RUN(build, two_kernels, one_event_short, the_wrong_queue_is_finished, a_marker_is_no_barrier, through_a_chain,
    ordered_by_the_host, different_parts, a_long_pipeline)
