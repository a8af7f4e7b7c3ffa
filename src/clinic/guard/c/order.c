/* Finds a buffer that a command shares with an earlier one that nothing can have ordered before it.
 *
 * Any wait list, barrier or wait of the host's counts as ordering, whatever it names. All under the table lock. */
#include "guard.h"

#define CL_QUEUE_PROPERTIES 0x1093
#define CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE 1

void note_new_queue(Slot *queue, const Record *call) {
    word flags = call->function == F_clCreateCommandQueue ? call->arguments[2] : 0, pair[2];
    const word *list = call->function == F_clCreateCommandQueueWithProperties ? (const word *)call->arguments[2] : NULL;
    for (; list && peek(pair, list, sizeof pair) && pair[0]; list += 2)
        if (pair[0] == CL_QUEUE_PROPERTIES) flags = pair[1];
    queue->is_out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    tables->queues += 1 + queue->is_out_of_order;
}

static int orders(const Record *call) {
    const Function *function = &functions[call->function];
    if (call->function == F_clEnqueueBarrier || call->function == F_clEnqueueBarrierWithWaitList) return 1;
    if (!function->core) return 1;
    for (int i = 1; i < function->count; i++)
        if (function->parameters[i].role == ROLE_HANDLES && call->arguments[i]) return 1;
    return 0;
}

/* The buffers of a transfer or a launch, one at a time. */
static Slot *next_buffer(const Record *call, word *index) {
    Slot *second = object_by_id(call->ids[1]);
    if (!second || tables->queues < 2) return NULL;
    if (functions[call->function].action == ACTION_TRANSFER) return (*index)++ ? NULL : second;
    int is_launch = second->kind == KIND_KERNEL && functions[call->function].traits & TRAIT_COMMAND;
    while (is_launch && *index < second->binding_count) {
        Slot *bound = object_by_id(((const Binding *)second->bindings)[(*index)++].id);
        if (bound && bound->size) return bound;
    }
    return NULL;
}

word order_token(Record *call) {
    const Slot *queue = object_by_id(call->ids[0]);
    call->unordered = 0;
    word index = 0;
    for (const Slot *buffer; queue && (buffer = next_buffer(call, &index)) && !orders(call);) {
        const Access *last = &buffer->access;
        if (last->sequence <= region->header.last_wait || last->sequence <= queue->ordered) continue;
        if (last->queue == queue->id && !queue->is_out_of_order) continue;
        int is_transfer = functions[call->function].action == ACTION_TRANSFER;
        if (!is_transfer && last->kernel) continue; /* two kernels may well work on different parts */
        call->unordered = buffer->id;
        word own = is_transfer ? mix(call->arguments[3], call->arguments[4]) : index;
        return mix(mix(last->site, last->offset), own) + last->size;
    }
    return 0;
}

void note_accesses(const Record *call) {
    Slot *queue = object_by_id(call->ids[0]);
    int is_transfer = functions[call->function].action == ACTION_TRANSFER;
    word index = 0;
    if (queue && orders(call)) queue->ordered = call->sequence;
    for (Slot *buffer; (buffer = next_buffer(call, &index));)
        buffer->access = (Access){call->sequence, call->ids[0], is_transfer ? 0 : call->ids[1],
                                  is_transfer ? call->arguments[3] : index - 1, is_transfer ? call->arguments[4] : 0,
                                  call->function, call->site, call->script};
}
