/* For `--trace`: the times of commands. The guard holds each one's event until the program's thread can read them. */
#include <errno.h>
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
    atomic_compare_exchange_strong(&moment->seen, &(word){0}, now());
}

static void keep(Moment *moment) {
    Moment *first = tables->running;
    do moment->next = (word)first;
    while (!atomic_compare_exchange_weak(&tables->running, &first, moment));
}

static int has_ended(Moment *moment, word caller) {
    int32_t status = 1;
    call_own(F_clGetEventInfo, caller, moment->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, (word)&status);
    if (status <= 0) on_end(0, status, moment);
    return status <= 0;
}

static int is_orphan(const Moment *moment) {
    pthread_mutex_lock(&table_lock);
    const Slot *queue = object_by_id(moment->queue), *context = queue ? object_by_id(queue->context) : NULL;
    int is_released = !queue || (!queue->references && (!context || !context->references));
    pthread_mutex_unlock(&table_lock);
    return moment->queue && is_released;
}

/* Lets go of the events that have ended, and of those that would keep a released context alive. A callback may come
 * late, so the driver is asked too, until it has named `patience` that are still running. */
static void collect(int patience, word caller) {
    if (thread.depth > 1 || thread.callbacks) return;
    int kept = 0;
    for (Moment *moment = atomic_exchange(&tables->running, NULL), *next; moment; moment = next) {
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
    moment->queue = moment->call.ids[0];
    call_own(F_clSetEventCallback, caller, event, 0, (word)on_end, (word)moment);
    keep(moment);
}

/* Calls the driver for the thread's moment, if it has one. */
word invoke_traced(unsigned number, Real real, const word *given, word caller) {
    const Function *function = &functions[number];
    Moment *moment = thread.moment;
    word arguments[MAX_ARGUMENTS], properties[MAX_QUEUE_PROPERTIES], own = 0;
    int at = moment && function->traits & TRAIT_COMMAND && POSITION(number, new_event) > 0 ? POSITION(number, new_event) : 0;
    int saved_errno = errno;
    memcpy(arguments, given, sizeof arguments);
    if (at && !arguments[at] && number != F_clEnqueueMarker) arguments[at] = (word)&own;
    if (moment && function->makes == KIND_QUEUE) add_profiling(moment, arguments, properties);
    if (number == F_clReleaseContext || number == F_clReleaseCommandQueue) collect(FEW, caller);

    thread.entered = number + 1;
    if (moment) moment->called = now();
    errno = saved_errno;
    word result = invoke_disguised(number, real, arguments);
    saved_errno = errno;
    if (moment) moment->returned = now();

    int has_failed = function->returns_status ? (int32_t)result : !result;
    if (at && arguments[at] && !has_failed && *(word *)arguments[at]) follow(moment, *(word *)arguments[at], !own, caller);
    int has_waited = number == F_clFinish || number == F_clWaitForEvents || ARGUMENT_OF(number, given, blocking);
    if (has_waited || number == F_clGetEventInfo) collect(has_waited ? FEW : 1, caller);
    else if (at && --tables->until_collecting < 0) collect(0, caller);
    errno = saved_errno;
    return result;
}
