/* Drives the guard's sums for `--profile` with made-up times. It stands in for the rest of the guard. */
#include <string.h>

#include "core/core.h"
#include "trace/trace.h"

#define DEVICE 9

static Tables own_tables;
static Slot slots[3];
static word sequence;
Tables *tables = &own_tables;
__thread Thread thread;

void lock_table(void) {}
void unlock_table(void) {}
int is_svm(word address) { return !address; }
void remember_download(const TraceEvent *trace_event) { (void)trace_event; }

/* Queue 1 is in order, and queue 2 is not. */
EXPORT void start(ProfileSums *sums) {
    thread = (Thread){.depth = 1};
    tables->profile = sums;
    tables->windows[PART_SLOTS][0] = (char *)slots;
    for (word id = 1; id < LENGTH(slots); id++) {
        slots[id].id = id;
        slots[id].is_out_of_order = id == 2;
        slots[id].made = (Record){.function = F_clCreateCommandQueue, .ids = {0, DEVICE}};
    }
}

/* A call that takes `host_time` in the driver. Its command, if any, runs from `started` to `ended`. */
EXPORT void call(word function, word queue, word stack_id, word host_time, word started, word ended) {
    TraceEvent event = {.entered = 1, .called = 1, .returned = 1 + host_time, .left = 1 + host_time};
    event.call = (Record){.sequence = ++sequence, .function = function, .stack_id = stack_id, .ids = {queue}};
    memcpy(event.times, (word[]){started, started, started, ended}, sizeof event.times);
    thread.trace_event = &event;
    profile_entry(&event);
    profile_call(&event, 0, 0, 0);
    if (ended) profile_command(&event, 0);
    profile_exit(&event);
    thread.trace_event = NULL;
}
