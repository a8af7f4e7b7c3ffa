/* For `--trace`: a `Moment` for each call, in shared memory that outlives a crash. */
#include <stdlib.h>
#include <time.h>

#include "guard.h"

Moment *moments;
static word limit;

word now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

/* Of what follows the region. A forked child keeps its parent's, since it maps its own in the same place. */
size_t trace_size(void) {
    const char *wanted = region ? NULL : getenv(TRACE_VARIABLE);
    if (wanted) limit = strtoul(wanted, NULL, 10);
    return limit * sizeof(Moment);
}

void start_trace(void) {
    if (!limit) return;
    moments = (Moment *)(region + 1);
    tables->detours |= DETOUR_TRACE;
}

/* Gives the moment of the call that this one interrupts. */
Moment *begin_moment(const Record *call) {
    Moment *outer = thread.moment;
    word index = __sync_fetch_and_add(&region->header.moments, 1);
    thread.moment = index < limit ? &moments[index] : NULL;
    if (thread.moment) thread.moment->call = *call, thread.moment->entered = now();
    return outer;
}

/* Once the call's objects and sizes are known, and again when it has been checked. */
void describe_moment(const Record *call) {
    const Function *function = &functions[call->function];
    if (!thread.moment) return;
    const Slot *kernel = object_by_id(call->ids[function->action == ACTION_LAUNCH]);
    thread.moment->call = *call;
    thread.moment->kernel = kernel && kernel->kind == KIND_KERNEL ? kernel->digest : 0;
}

void end_moment(const Record *call, Moment *outer) {
    Moment *moment = thread.moment;
    Slot *queue = moment && moment->is_disguised && call->result ? find_object(call->result) : NULL;
    if (queue) queue->disguise = 1 + (moment - moments);
    if (moment) moment->call = *call, moment->left = now();
    thread.moment = outer;
}
