/* What a call does to the table of objects. */
#include "guard.h"

/* A release is noted first: once the driver has freed the object, another thread may be given its address. */
void before_driver(Record *call) {
    Slot *object = object_by_id(call->ids[0]);
    if (!object || object->foreign || !object->references) return;
    if (object->kind != functions[call->function].parameters[0].kind || --object->references) return;
    object->released_site = call->site;
    object->released_script = call->script;
    settle(object);
}

/* Objects of these kinds come and go in loops, so those that were made alike share their approved shapes. */
static int is_interchangeable(int kind) {
    return kind == KIND_MEMORY || kind == KIND_KERNEL || kind == KIND_SAMPLER || kind == KIND_EVENT;
}

static void copy_bindings(Slot *clone, const Slot *source) {
    clone->digest = source->digest;
    for (word i = 0; i < source->binding_count; i++) {
        const Binding *from = (const Binding *)source->bindings + i;
        Binding *to = from->how ? binding_of(clone, i) : NULL;
        if (to) *to = (Binding){from->how, from->size, from->value, from->id, .setter.content = from->setter.content};
    }
}

/* A context keeps its sub-devices usable, however early the program lets go of them. */
static void pin_devices(const Record *call) {
    word handle;
    for (word i = 0; i < call->arguments[1] && peek(&handle, (word *)call->arguments[2] + i, 8); i++) {
        Slot *device = find_object(handle);
        if (device && !device->foreign) device->pins = 1;
    }
}

static void note_result(const Record *call, word shape) {
    const Function *function = &functions[call->function];
    Slot *first = object_by_id(call->ids[0]), *parent = first, *old = find_object(call->result);
    int alive = old && old->state != STATE_DEAD && old->kind == function->makes;
    if (alive && function->action == ACTION_LINK && old->made.sequence == call->sequence) return; /* its callback did */
    if (alive && function->makes == KIND_QUEUE && old->references) {
        old->references++; /* a device's default queue is made once, and retained after that */
        return;
    }
    if (function->makes == KIND_MEMORY && call->ids[1]) parent = object_by_id(call->ids[1]);
    if (function->action == ACTION_CLONE) parent = first ? object_by_id(first->parent) : NULL;
    Slot *object = add_object(call->result, function->makes, parent, call);
    if (!object) return;
    if (shape && function->core && is_interchangeable(function->makes)) object->digest = shape;
    if (function->action == ACTION_CLONE && first) copy_bindings(object, first), object->foreign = first->foreign;
    if (function->action == ACTION_CONTEXT) pin_devices(call);
    if (function->action == ACTION_BUFFER) object->size = call->arguments[function->count - 3];
    if (call->function == F_clCreateSubBuffer) object->size = call->words[1];
    if (function->makes == KIND_MEMORY) note_new_memory(object, call);
    if (function->makes == KIND_QUEUE) note_new_queue(object, call);
}

/* A query hands out an object without a reference. */
static void note_found(word handle, int kind) {
    Slot *object = find_object(handle);
    if (!object || object->state == STATE_DEAD || object->kind != kind) {
        adopt_object(handle, kind);
    } else if (!object->foreign) {
        object->lent = 1;
        settle(object);
    }
}

static void note_list(const Record *call, word shape, const word *around, int kind, int is_answer) {
    const Function *function = &functions[call->function];
    word capacity = around[-1], length = 0, handle;
    if (!around[1]) length = capacity;
    else if (!peek(&length, (void *)around[1], is_answer ? 8 : 4)) return;
    if (length > capacity) length = capacity;
    if (is_answer) length /= 8;
    for (word i = 0; i < length && peek(&handle, (word *)around[0] + i, 8) && handle; i++) {
        if (is_answer || (kind != KIND_KERNEL && function->action != ACTION_SUB_DEVICES)) {
            note_found(handle, kind);
            continue;
        }
        Slot *object = add_object(handle, kind, object_by_id(call->ids[0]), call);
        if (object && shape && kind == KIND_KERNEL) object->digest = mix(shape, i);
    }
}

static void note_outputs(const Record *call, word shape, const word *arguments, Past past) {
    const Function *function = &functions[call->function];
    Slot *first = object_by_id(call->ids[0]);
    for (int i = 0; i < function->count; i++) {
        const Parameter *parameter = &function->parameters[i];
        word handle;
        if (!arguments[i]) continue;
        if (parameter->role == ROLE_BLOCKING) region->header.last_sync = region->header.last_wait = region->header.sequence;
        if (parameter->role == ROLE_BLOCKING && first) first->drained = call->sequence;
        if (parameter->role == ROLE_NEW_HANDLES && !call->stopped)
            note_list(call, shape, arguments + i, parameter->kind, 0);
        if (parameter->role == ROLE_ANSWER && kind_of_answer(arguments[i - 2]))
            note_list(call, shape, arguments + i, kind_of_answer(arguments[i - 2]), 1);
        if (parameter->role == ROLE_NEW_EVENT && peek(&handle, (void *)arguments[i], 8) && handle) {
            Slot *event = add_object(handle, KIND_EVENT, first, call);
            if (event) event->digest = mix(KIND_EVENT, first ? first->digest : 0), event->blocker = call->blocker;
            if (event) event->past = past;
        }
    }
}

static void note_action(const Record *call) {
    Slot *first = object_by_id(call->ids[0]), *second = object_by_id(call->ids[1]);
    const word *arguments = call->arguments;
    Binding *binding;
    if (!first) return;
    switch (functions[call->function].action) {
    case ACTION_RETAIN:
        first->references++;
        settle(first);
        break;
    case ACTION_BIND:
        if (binding_of(first, arguments[1])) set_binding(first, call);
        break;
    case ACTION_BIND_POINTER:
        binding = binding_of(first, arguments[1]);
        if (binding) *binding = (Binding){.how = BOUND_POINTER, .size = sizeof(word), .value = arguments[2]};
        break;
    case ACTION_MAP:
        if (second && second->state != STATE_DEAD) add_mapping(second, call);
        break;
    case ACTION_UNMAP:
        if (second) remove_mapping(second, arguments[2]);
        break;
    case ACTION_FINISH: first->drained = call->sequence; break;
    }
}

/* `arguments` are those that the driver was given. */
void after_driver(Record *call, word shape, const word *arguments) {
    const Function *function = &functions[call->function];
    Header *header = &region->header;
    Slot *first = object_by_id(call->ids[0]);
    if (function->makes && call->result) note_result(call, shape); /* a link that fails returns one too */
    if (function->makes == KIND_MEMORY && !call->result) header->failed_creations++;
    if (first && (function->action == ACTION_BUILD || (function->action == ACTION_SIGNAL && !call->status)))
        first->digest = mix(first->digest, ++first->changes);
    if (function->traits & TRAIT_WAITING) header->last_wait = header->sequence, note_wait(call);
    if ((function->traits & TRAIT_WAITING && function->action != ACTION_RELEASE) || function->action == ACTION_ON_EVENT)
        header->last_sync = header->sequence;
    if (function->action == ACTION_LAUNCH) thread.launches++;
    if (call->status) return;
    Past past = {0};
    if (function->traits & TRAIT_COMMAND) note_command(call), past = note_accesses(call);
    if (function->traits & TRAIT_SHARED) note_sharing(call);
    if (call->function == F_clSetMemObjectDestructorCallback && first) first->marks |= MARK_WATCHED;
    note_waiting(call);
    note_outputs(call, shape, arguments, past);
    note_action(call);
    if (function->traits & TRAIT_WORK) header->last_work = call->sequence;
    if (function->traits & TRAIT_COMMAND) region->commands[header->commands++ % COMMANDS] = *call;
}
