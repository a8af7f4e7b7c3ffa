/* For `--trace` and `--profile`: gets the profiling times of commands. The guard retains each command's event until the
 * command has ended, and reads the times during a later call of the program's. */
#include <errno.h>
#include <string.h>

#include "core/core.h"
#include "trace/trace.h"

#define MAX_STATUS_QUERIES 16 /* of commands that are still running, in one collection */
#define COLLECTION_INTERVAL                                                                                            \
    64 /* the least number of commands between two collections, in a program that never waits                          \
        */

/* Calls a function of the loader that the program has not called, and returns its status. */
static int32_t call_for_trace(unsigned function, word caller, word a, word b, word c, word d) {
    Real real = real_function(function, caller);
    thread.forwarded = function + 1;
    return real ? (int32_t)invoke(real, (word[MAX_ARGUMENTS]){a, b, c, d}) : -1;
}

static void record_end(TraceEvent *trace_event, int32_t status) {
    trace_event->outcome = status;
    atomic_compare_exchange_strong(&trace_event->seen, &(word){0}, now());
}

/* The event's callback. Some drivers hold the event's lock here, so it makes no OpenCL call. */
static void on_end(word event, int32_t status, TraceEvent *trace_event) {
    (void)event;
    record_end(trace_event, status);
    release_trace_event(trace_event);
}

/* Empties the list of running commands, and returns it with the oldest first. */
static TraceEvent *take_running(void) {
    TraceEvent *oldest = NULL;
    for (TraceEvent *each = atomic_exchange(&tables->running, NULL), *next; each; each = next) {
        next = (TraceEvent *)each->next;
        each->next = (word)oldest;
        oldest = each;
    }
    return oldest;
}

static void push_running(TraceEvent *trace_event) {
    TraceEvent *first = tables->running;
    do trace_event->next = (word)first;
    while (!atomic_compare_exchange_weak(&tables->running, &first, trace_event));
}

/* Asks the driver whether a command has ended, and records that if so. */
static int poll_command(TraceEvent *trace_event, word caller) {
    int32_t status = 1;
    call_for_trace(F_clGetEventInfo, caller, trace_event->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                   (word)&status);
    if (status <= 0) record_end(trace_event, status);
    return status <= 0;
}

/* Whether the program has released both the command's queue and its context. */
static int outlives_context(const TraceEvent *trace_event) {
    lock_table();
    const Slot *queue = object_by_id(trace_event->queue), *context = queue ? object_by_id(queue->context) : NULL;
    int is_released = !queue || (!queue->references && (!context || !context->references));
    unlock_table();
    return trace_event->queue && is_released;
}

/* Reads the times of the commands that have ended, and releases their events, and those that would keep a released
 * context alive. A callback may come late, so the driver is asked too, until it has reported `queries_left` commands
 * as still running. `is_awaited` says that the thread has just waited. */
static void collect_events(int queries_left, int is_awaited, word caller) {
    if (thread.depth > 1 || thread.callbacks) return;
    int kept = 0;
    for (TraceEvent *trace_event = take_running(), *next; trace_event; trace_event = next) {
        next = (TraceEvent *)trace_event->next;
        if (!trace_event->seen && queries_left && !poll_command(trace_event, caller)) queries_left--;
        if (!trace_event->seen && !outlives_context(trace_event)) {
            push_running(trace_event);
            kept++;
            continue;
        }
        for (word i = 0; trace_event->seen && !trace_event->outcome && i < LENGTH(trace_event->times); i++)
            call_for_trace(F_clGetEventProfilingInfo, caller, trace_event->event, CL_PROFILING_COMMAND_QUEUED + i, 8,
                           (word)&trace_event->times[i]);
        call_for_trace(F_clReleaseEvent, caller, trace_event->event, 0, 0, 0);
        if (trace_event->seen) profile_command(trace_event, is_awaited);
        release_trace_event(trace_event);
    }
    tables->until_collecting = kept + COLLECTION_INTERVAL;
}

/* `is_programs` says that the program has asked for the event, so the guard needs a reference of its own. */
static void track_command(TraceEvent *trace_event, word event, int is_programs, word caller) {
    if (is_programs && call_for_trace(F_clRetainEvent, caller, event, 0, 0, 0)) return;
    trace_event->event = event;
    trace_event->queue = trace_event->call.ids[0];
    trace_event->users += 2;
    if (call_for_trace(F_clSetEventCallback, caller, event, 0, (word)on_end, (word)trace_event)) trace_event->users--;
    push_running(trace_event);
}

/* Calls the driver, and records the times in the thread's trace event, if it has one. */
word invoke_traced(unsigned number, Real real, const word *given, word caller) {
    const Function *function = &functions[number];
    TraceEvent *trace_event = thread.trace_event;
    word arguments[MAX_ARGUMENTS], properties[MAX_QUEUE_PROPERTIES], own_event = 0;
    int has_command = trace_event && function->traits & TRAIT_COMMAND;
    int event_position = has_command && POSITION(number, new_event) > 0 ? POSITION(number, new_event) : 0;
    int saved_errno = errno;
    memcpy(arguments, given, sizeof arguments);
    if (event_position && !arguments[event_position] && number != F_clEnqueueMarker)
        arguments[event_position] = (word)&own_event;
    if (trace_event && function->makes == KIND_QUEUE) add_profiling(trace_event, arguments, properties);
    if (number == F_clReleaseContext || number == F_clReleaseCommandQueue)
        collect_events(MAX_STATUS_QUERIES, 0, caller);

    /* Later, the hash would compete with the upload for the memory's bandwidth, and so lengthen it. */
    uint32_t download = trace_event && tables->profile ? download_returned_by(&trace_event->call) : 0;
    int is_behind = tables->running != NULL;
    thread.forwarded = number + 1;
    if (trace_event) trace_event->called = now();
    errno = saved_errno;
    word result = invoke_hiding_profiling(number, real, arguments);
    saved_errno = errno;
    if (trace_event) trace_event->returned = now();

    int has_failed = function->returns_status ? (int32_t)result : !result;
    if (trace_event) profile_call(trace_event, has_failed && number != F_clSVMFree, is_behind, download);
    if (event_position && arguments[event_position] && !has_failed && *(word *)arguments[event_position])
        track_command(trace_event, *(word *)arguments[event_position], !own_event, caller);
    int has_waited = number == F_clFinish || number == F_clWaitForEvents || ARGUMENT_OF(number, given, blocking);
    if (has_waited || number == F_clGetEventInfo)
        collect_events(has_waited ? MAX_STATUS_QUERIES : 1, has_waited, caller);
    else if (event_position && --tables->until_collecting < 0) collect_events(0, 0, caller);
    errno = saved_errno;
    return result;
}
