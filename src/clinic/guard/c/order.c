/* Finds the buffers that a command shares with an earlier one that nothing orders before it. Under the table lock.
 *
 * Each event, and each queue, carries the set of commands that have ended when it has. */
#include "guard.h"

void note_new_queue(Slot *queue, const Record *call) {
    word flags = call->function == F_clCreateCommandQueue ? ARGUMENT(call, properties) : 0, name;
    const word *list = call->function == F_clCreateCommandQueueWithProperties ? (const word *)ARGUMENT(call, properties) : NULL;
    for (; list && peek(&name, list, sizeof name) && name; list += 2)
        if (name == CL_QUEUE_PROPERTIES) peek(&flags, list + 1, sizeof flags);
    queue->is_out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    tables->queues += 1 + queue->is_out_of_order;
}

static word missing_as_of(Past past, word newest) {
    word later = newest - past.newest;
    return later < 64 ? past.missing << later | ((1ul << later) - 1) : ~0ul;
}

static Past joined(Past a, Past b) {
    word newest = a.newest > b.newest ? a.newest : b.newest;
    return (Past){newest, missing_as_of(a, newest) & missing_as_of(b, newest), a.is_gated | b.is_gated};
}

static int lacks(Past past, word number) {
    word back = tables->numbered - number;
    return number > tables->all_ended && back < 64 && missing_as_of(past, tables->numbered) >> back & 1;
}

static Past past_of_event(const Slot *event) {
    int is_unset = event && event->made.function == F_clCreateUserEvent && !event->changes;
    int is_ours = event && !event->foreign && functions[event->made.function].core;
    return is_ours && !is_unset ? event->past : (Past){.is_gated = 1};
}

static Past past_of_list(const Record *call) {
    Past past = {0};
    for (word i = 0; i < count_listed_events(call) && !past.is_gated; i++)
        past = joined(past, past_of_event(listed_event(call, i)));
    return past;
}

static int is_barrier(const Record *call) {
    return call->function == F_clEnqueueBarrier || call->function == F_clEnqueueBarrierWithWaitList || call->function == F_clEnqueueWaitForEvents;
}

/* What has ended when a command starts. */
static Past past_of_command(const Record *call, const Slot *queue) {
    int is_marker = call->function == F_clEnqueueMarker || call->function == F_clEnqueueMarkerWithWaitList;
    int takes_all = (is_marker || is_barrier(call)) && !ARGUMENT(call, wait_count);
    Past past = joined(joined(tables->ended, takes_all ? queue->enqueued : queue->past), past_of_list(call));
    past.is_gated |= call->blocker || queue->foreign;
    return past;
}

static void note_ended(Past past) {
    if (past.is_gated) tables->all_ended = tables->numbered;
    else tables->ended = joined(tables->ended, past);
}

void note_wait(const Record *call) {
    Slot *first = object_by_id(call->ids[0]);
    if (call->function == F_clWaitForEvents) note_ended(past_of_list(call));
    else if (first && first->kind == KIND_EVENT) note_ended(past_of_event(first));
    else if (first && call->function == F_clFinish) note_ended(first->enqueued), first->past.is_gated = first->enqueued.is_gated = 0;
    else tables->all_ended = tables->numbered;
}

/* A command has at most this many buffers: a kernel's arguments, or else a source and a destination. */
static word count_buffers(const Slot *second) { return !second ? 0 : second->kind == KIND_KERNEL ? second->binding_count : 2; }

/* Gives one of a command's buffers, and fills in how it is used. Of a box or an image's part, the size is not known. */
static Slot *buffer_of(const Record *call, Slot *second, word index, Access *access) {
    int is_launch = second->kind == KIND_KERNEL;
    Slot *buffer = is_launch ? object_by_id(((const Binding *)second->bindings)[index].id) : index ? object_by_id(call->ids[2]) : second;
    if (!buffer || buffer->kind != KIND_MEMORY || call->function == F_clEnqueueUnmapMemObject) return NULL;
    *access = (Access){.sequence = call->sequence, .queue = call->ids[0], .function = call->function, .site = call->site, .script = call->script};
    if (is_launch) access->kernel = second->id, access->offset = index, access->size = !(call->words[0] | call->words[1] | call->words[2]);
    switch (call->function) {
    case F_clEnqueueWriteBuffer:
    case F_clEnqueueFillBuffer: access->writes = 1; /* fall through */
    case F_clEnqueueReadBuffer:
    case F_clEnqueueMapBuffer:
        access->offset = ARGUMENT(call, offset);
        access->size = ARGUMENT(call, size);
        if (call->function == F_clEnqueueMapBuffer && !(ARGUMENT(call, map_flags) & CL_MAP_READ)) access->size = 0;
        break;
    case F_clEnqueueCopyBuffer:
        access->writes = index;
        access->offset = index ? ARGUMENT(call, dst_offset) : ARGUMENT(call, src_offset);
        access->size = ARGUMENT(call, size);
        break;
    }
    return buffer;
}

/* What a kernel is sure to touch is the start of its buffer, if its ids start from 0, and else some part of it. */
static word reach_of(const Access *access, const Slot *buffer) {
    const Slot *kernel = object_by_id(access->kernel);
    if (access->kernel) return kernel ? mix(kernel->digest, 2 * access->offset + access->size) : 0;
    return access->offset || !access->size ? 0 : 1 + access->writes + 2 * (access->size == buffer->size);
}

static word conflict_token(const Access *first, const Access *second, const Slot *buffer) {
    if (first->kernel || second->kernel) {
        word one = reach_of(first, buffer), other = reach_of(second, buffer);
        return one && other ? mix(one, other) : 0;
    }
    int overlaps = first->offset < second->offset + second->size && second->offset < first->offset + first->size;
    return overlaps && first->size && second->size && (first->writes || second->writes);
}

word order_token(Record *call) {
    call->unordered = 0;
    if (tables->queues < 2 || !(functions[call->function].traits & TRAIT_COMMAND)) return 0;
    Slot *queue = object_by_id(call->ids[0]), *second = object_by_id(call->ids[1]), *buffer;
    if (!queue || region->header.blind || region->header.unseen_writes) return 0;
    Past past = past_of_command(call, queue);
    Access own;
    word token = 0, conflict;
    for (word i = 0; i < count_buffers(second) && i < 32 && !past.is_gated; i++)
        for (int age = 0; age < 2 && (buffer = buffer_of(call, second, i, &own)); age++) {
            const Access *other = &buffer->accesses[age];
            if (!lacks(past, other->number) || !(conflict = conflict_token(other, &own, buffer))) continue;
            call->unordered |= 1ul << (2 * i + age);
            token = mix(token + other->site, conflict);
        }
    return token;
}

/* Gives what has ended when the command has. */
Past note_accesses(const Record *call) {
    Slot *queue = object_by_id(call->ids[0]), *second = object_by_id(call->ids[1]), *buffer;
    Past past = {0};
    Access own;
    if (queue) {
        past = joined(past_of_command(call, queue), (Past){++tables->numbered, ~1ul, 0});
        queue->enqueued = joined(queue->enqueued, past);
        if (!queue->is_out_of_order || is_barrier(call)) queue->past = past;
        if (blocks(call)) note_ended(past);
    }
    for (word i = 0, count = count_buffers(second); i < count; i++) {
        if (second->kind == KIND_KERNEL && !((const Binding *)second->bindings)[i].id) continue;
        if (!(buffer = buffer_of(call, second, i, &own))) continue;
        const Access *last = buffer->accesses;
        own.number = past.is_gated ? 0 : past.newest;
        if (last->number && (last->kernel || last->writes)) buffer->accesses[1] = *last;
        buffer->accesses[0] = own;
    }
    return past;
}
