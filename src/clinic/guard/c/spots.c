/* What the supervisor has taught the guard about the host memory that calls from one place are given. */
#include "guard.h"

/* Whether a call's host memory lies in the variable that the supervisor last found for its place. */
int is_trusted(const Record *call, word spot) {
    const Function *function = &functions[call->function];
    if (!function->host) return 0;
    pthread_mutex_lock(&table_lock);
    __auto_type range = tables->trusted[spot % LENGTH(tables->trusted)];
    pthread_mutex_unlock(&table_lock);
    int has_size = function->action == ACTION_TRANSFER || function->action == ACTION_BUFFER;
    word pointer = call->arguments[function->host], size = has_size ? host_size(call) : 1;
    return range.spot == spot && pointer >= range.low && pointer < range.high && size <= range.high - pointer;
}

/* Gives 0 if the last lesson sets the place no bounds. */
int trust(word spot) {
    if (!thread.lesson.high) return 0;
    pthread_mutex_lock(&table_lock);
    __auto_type range = &tables->trusted[spot % LENGTH(tables->trusted)];
    range->spot = spot;
    range->low = thread.lesson.low;
    range->high = thread.lesson.high;
    pthread_mutex_unlock(&table_lock);
    return 1;
}

/* Whether this is the wait at which the supervisor wants another look at the memory that the thread has lent. */
int is_awaited(const Record *call) {
    if (!(functions[call->function].traits & TRAIT_WAITING) && !blocks(call)) return 0;
    thread.lesson.holds_wait = 0;
    return 1;
}
