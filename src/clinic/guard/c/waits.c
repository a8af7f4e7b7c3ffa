/* What commands and threads wait for. All under the table lock. */
#include <time.h>

#include "guard.h"

static Slot *unset_user_event(word id) {
    Slot *event = object_by_id(id);
    return event && event->made.function == F_clCreateUserEvent && !event->changes ? event : NULL;
}

word count_listed_events(const Record *call) { return ARGUMENT(call, wait_list) ? ARGUMENT(call, wait_count) : 0; }

Slot *listed_event(const Record *call, word index) {
    word handle;
    return peek(&handle, (word *)ARGUMENT(call, wait_list) + index, 8) ? find_object(handle) : NULL;
}

static int is_unflushed(const Slot *event) {
    const Slot *queue = event ? object_by_id(event->parent) : NULL;
    if (!queue || queue->kind != KIND_QUEUE || !queue->references) return 0;
    return event->made.sequence > queue->flushed && event->made.sequence > queue->drained;
}

/* Notes the user event that holds a call back, and a command that it needs but that may never be sent on its way. */
word wait_token(Record *call) {
    const Function *function = &functions[call->function];
    call->blocker = call->unflushed = 0;
    if (call->function == F_clGetEventInfo && is_unflushed(object_by_id(call->ids[0]))) return time(NULL); /* held once a second */
    if (!region->header.has_user_events && tables->queues < 2) return 0;
    share_signal_handlers();
    Slot *queue = object_by_id(call->ids[0]), *event;
    int is_for_user = 0;
    if (queue && queue->kind == KIND_QUEUE && unset_user_event(queue->blocker)) call->blocker = queue->blocker;
    for (word i = 0; i < count_listed_events(call); i++) {
        if (!(event = listed_event(call, i))) break;
        is_for_user |= event->made.function == F_clCreateUserEvent;
        if (unset_user_event(event->id)) call->blocker = event->id;
        else if (unset_user_event(event->blocker)) call->blocker = event->blocker;
        if (function->traits & TRAIT_COMMAND && event->parent != call->ids[0] && is_unflushed(event)) call->unflushed = event->id;
        queue = call->function == F_clWaitForEvents ? object_by_id(event->parent) : NULL;
        if (queue) queue->flushed = call->sequence;
    }
    event = call->function == F_clWaitForEvents && is_for_user ? object_by_id(tables->last_callback) : NULL;
    return is_unflushed(event) ? call->unflushed = event->id : 0;
}

void note_waiting(const Record *call) {
    const Function *function = &functions[call->function];
    Slot *first = object_by_id(call->ids[0]);
    if (call->function == F_clCreateUserEvent) region->header.has_user_events = 1;
    if (call->function == F_clSetEventCallback) tables->last_callback = call->ids[0];
    if (!first) return;
    if (call->function == F_clFlush) first->flushed = call->sequence;
    if (call->blocker && function->traits & TRAIT_COMMAND) first->blocker = call->blocker;
}
