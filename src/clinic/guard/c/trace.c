/* For `--trace`: a `Moment` for each call, in shared memory that outlives a crash. */
#include <time.h>

#include "guard.h"

word now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

/* Gives the moment of the call that this one interrupts. */
Moment *begin_moment(const Record *call) {
    Moment *outer = thread.moment;
    word index = region->header.moments++;
    if (!(thread.moment = item_at(PART_MOMENTS, index))) return outer;
    thread.moment->number = index;
    thread.moment->call = *call;
    thread.moment->entered = now();
    return outer;
}

/* Once the call's objects and sizes are known, and again when it has been checked. */
void describe_moment(const Record *call) {
    const Function *function = &functions[call->function];
    if (!thread.moment) return;
    pthread_mutex_lock(&table_lock);
    const Slot *kernel = object_by_id(call->ids[function->action == ACTION_LAUNCH]);
    thread.moment->kernel = kernel && kernel->kind == KIND_KERNEL ? kernel->digest : 0;
    pthread_mutex_unlock(&table_lock);
    thread.moment->call = *call;
}

void end_moment(const Record *call, Moment *outer) {
    Moment *moment = thread.moment;
    if (moment && moment->is_disguised && call->result) {
        pthread_mutex_lock(&table_lock);
        Slot *queue = find_object(call->result);
        if (queue) queue->disguise = 1 + moment->number;
        pthread_mutex_unlock(&table_lock);
    }
    if (moment) moment->call = *call, moment->left = now();
    thread.moment = outer;
}
