/* For `--trace` and `--profile`: a `TraceEvent` for each call. Those of a trace are in shared memory, which outlives a
 * crash. Those that only the profile needs come from the pool, and return to it. */
#include <string.h>

#include "core/core.h"
#include "trace/trace.h"

static TraceEvent *take_pooled_event(void) {
    lock_table();
    TraceEvent *trace_event = pool_take(sizeof *trace_event);
    unlock_table();
    if (!trace_event) return NULL;
    memset(trace_event, 0, offsetof(TraceEvent, call));
    trace_event->is_pooled = 1;
    return trace_event;
}

void release_trace_event(TraceEvent *trace_event) {
    if (!trace_event->is_pooled || --trace_event->users) return;
    lock_table();
    pool_return(trace_event);
    unlock_table();
}

/* Returns the trace event of the outer call, if this one is nested. `end_trace_event` restores it. */
TraceEvent *begin_trace_event(const Record *call) {
    TraceEvent *outer = thread.trace_event;
    word entered = now();
    thread.trace_event = item_at(PART_TRACE_EVENTS, region->header.trace_events++);
    if (!thread.trace_event && tables->profile) thread.trace_event = take_pooled_event();
    if (!thread.trace_event) return outer;
    STORE(thread.trace_event->users, 1);
    thread.trace_event->call = *call;
    thread.trace_event->entered = entered;
    profile_entry(thread.trace_event);
    return outer;
}

/* Copies the call into its trace event. This is done once its objects are known, and again after it has been held. */
void describe_trace_event(const Record *call) {
    const Function *function = &functions[call->function];
    if (!thread.trace_event) return;
    lock_table();
    const Slot *kernel = object_by_id(call->ids[function->action == ACTION_LAUNCH ? 1 : 0]);
    thread.trace_event->kernel = kernel && kernel->kind == KIND_KERNEL ? kernel->state_hash : 0;
    unlock_table();
    thread.trace_event->call = *call;
}

/* A record has the first eight bytes of an argument in its second word. The trace continues them in the later words. */
static void copy_argument(Record *call) {
    word size = ARGUMENT(call, arg_size), room = sizeof call->words - sizeof(word);
    if (size > sizeof(word) && ARGUMENT(call, arg_value) && !call->status)
        read_safely(call->words + 1, ARGUMENT(call, arg_value), size < room ? size : room);
}

void end_trace_event(const Record *call, TraceEvent *outer) {
    TraceEvent *trace_event = thread.trace_event;
    thread.trace_event = outer;
    if (!trace_event) return;
    if (trace_event->added_profiling && call->result) {
        lock_table();
        Slot *queue = find_object(call->result);
        if (queue) queue->hidden_profiling = trace_event->added_profiling;
        unlock_table();
    }
    if (!trace_event->is_pooled) {
        /* Another thread may be reading the rest, for a command that has ended already. */
        if (trace_event->event) {
            trace_event->call.result = call->result;
            trace_event->call.status = call->status;
            trace_event->call.launch_mode = call->launch_mode;
        } else {
            trace_event->call = *call;
        }
        if (call->function == F_clSetKernelArg) copy_argument(&trace_event->call);
    }
    trace_event->left = now();
    profile_exit(trace_event);
    release_trace_event(trace_event);
}
