/* For `--trace`: the times of commands. The guard holds each one's event until the program's thread can read them. */
#include <string.h>

#include "guard.h"

#define FEW 16

static int32_t call_own(unsigned function, word caller, word a, word b, word c, word d) {
    Real real = real_function(function, caller);
    thread.entered = function + 1;
    return real ? (int32_t)invoke(real, (word[MAX_ARGUMENTS]){a, b, c, d}) : -1;
}

/* Some drivers hold the event's lock here, so nothing is asked of them. */
static void on_end(word event, int32_t status, Moment *moment) {
    (void)event;
    moment->outcome = status;
    __sync_bool_compare_and_swap(&moment->seen, 0, now());
}

static void keep(Moment *moment) {
    do moment->next = (word)tables->running;
    while (!__sync_bool_compare_and_swap(&tables->running, (Moment *)moment->next, moment));
}

static int has_ended(Moment *moment, word caller) {
    int32_t status = 1;
    call_own(F_clGetEventInfo, caller, moment->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, (word)&status);
    if (status <= 0) on_end(0, status, moment);
    return status <= 0;
}

static int is_orphan(const Moment *moment) {
    const Slot *queue = object_by_id(moment->call.ids[0]), *context = queue ? object_by_id(queue->context) : NULL;
    return moment->call.ids[0] && (!queue || (!queue->references && (!context || !context->references)));
}

/* Lets go of the events that have ended, and of those that would keep a released context alive. A callback may come
 * late, so the driver is asked too, until it has named `patience` that are still running. */
static void collect(int patience, word caller) {
    if (thread.depth > 1 || thread.callbacks) return;
    int kept = 0;
    for (Moment *moment = __atomic_exchange_n(&tables->running, NULL, __ATOMIC_ACQUIRE), *next; moment; moment = next) {
        next = (Moment *)moment->next;
        if (!moment->seen && patience && !has_ended(moment, caller)) patience--;
        if (!moment->seen && !is_orphan(moment)) {
            keep(moment), kept++;
            continue;
        }
        for (word i = 0; moment->seen && !moment->outcome && i < LENGTH(moment->times); i++)
            call_own(F_clGetEventProfilingInfo, caller, moment->event, CL_PROFILING_COMMAND_QUEUED + i, 8, (word)&moment->times[i]);
        call_own(F_clReleaseEvent, caller, moment->event, 0, 0, 0);
    }
    tables->until_collecting = kept + 4 * FEW;
}

static void follow(Moment *moment, word event, int is_programs, word caller) {
    if (is_programs && call_own(F_clRetainEvent, caller, event, 0, 0, 0)) return;
    moment->event = event;
    call_own(F_clSetEventCallback, caller, event, 0, (word)on_end, (word)moment);
    keep(moment);
}

static int event_position(unsigned number) {
    const Function *function = &functions[number];
    for (int i = 0; function->traits & TRAIT_COMMAND && i < function->count; i++)
        if (function->parameters[i].role == ROLE_NEW_EVENT) return i;
    return 0;
}

/* Calls the driver for the thread's moment, if it has one. */
word invoke_traced(unsigned number, Real real, const word *given, word caller) {
    const Function *function = &functions[number];
    Moment *moment = thread.moment;
    word arguments[MAX_ARGUMENTS], properties[MAX_QUEUE_PROPERTIES], own = 0;
    int at = moment ? event_position(number) : 0;
    memcpy(arguments, given, sizeof arguments);
    if (at && !arguments[at] && number != F_clEnqueueMarker) arguments[at] = (word)&own;
    if (moment && function->makes == KIND_QUEUE) add_profiling(moment, arguments, properties);
    if (number == F_clReleaseContext || number == F_clReleaseCommandQueue) collect(FEW, caller);

    thread.entered = number + 1;
    if (moment) moment->called = now();
    word result = invoke_disguised(number, real, arguments);
    if (moment) moment->returned = now();

    int has_failed = function->returns_status ? (int32_t)result : !result;
    if (at && arguments[at] && !has_failed && *(word *)arguments[at]) follow(moment, *(word *)arguments[at], !own, caller);
    int has_waited = number == F_clFinish || number == F_clWaitForEvents;
    for (int i = 1; i < 3; i++) has_waited |= function->parameters[i].role == ROLE_BLOCKING && given[i];
    if (has_waited || number == F_clGetEventInfo) collect(has_waited ? FEW : 1, caller);
    else if (at && --tables->until_collecting < 0) collect(0, caller);
    return result;
}
