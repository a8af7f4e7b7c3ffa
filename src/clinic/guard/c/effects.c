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
        if (!to) continue;
        set_value(to, from->how, from->size, from->value, from->id);
        set_setter(&to->setter, from->setter.content, 0, 0, 0, 0);
    }
}

/* A context keeps its sub-devices usable, however early the program lets go of them. */
static void pin_devices(const Record *call) {
    word handle;
    for (word i = 0; i < ARGUMENT(call, num_devices) && peek(&handle, (word *)ARGUMENT(call, devices) + i, 8); i++) {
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
    if (function->action == ACTION_BUFFER) object->size = ARGUMENT(call, size);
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

static void note_list(const Record *call, word shape, const word *arguments, int kind, int is_answer) {
    const Function *function = &functions[call->function];
    word capacity = ARGUMENT(call, output_capacity), length = 0, handle;
    const void *written = (const void *)ARGUMENT_OF(call->function, arguments, output_length);
    if (!written) length = capacity;
    else if (!peek(&length, written, is_answer ? 8 : 4)) return;
    if (length > capacity) length = capacity;
    if (is_answer) length /= 8;
    for (word i = 0; i < length && peek(&handle, (word *)ARGUMENT(call, output) + i, 8) && handle; i++) {
        if (is_answer || (kind != KIND_KERNEL && function->action != ACTION_SUB_DEVICES)) {
            note_found(handle, kind);
            continue;
        }
        Slot *object = add_object(handle, kind, object_by_id(call->ids[0]), call);
        if (object && shape && kind == KIND_KERNEL) object->digest = mix(shape, i);
    }
}

/* From now on the program may know that its commands have ended. */
static void note_end_of_wait(int is_sync) {
    word sequence = region->header.sequence;
    STORE(region->header.last_wait, sequence);
    if (is_sync) STORE(region->header.last_sync, sequence);
}

static void note_outputs(const Record *call, word shape, const word *arguments, Past past) {
    const Function *function = &functions[call->function];
    Slot *first = object_by_id(call->ids[0]);
    word handle;
    if (blocks(call)) {
        note_end_of_wait(1);
        if (first) first->drained = call->sequence;
    }
    if (ARGUMENT(call, output)) {
        const Parameter *output = &function->parameters[POSITION(call->function, output)];
        int is_answer = output->role == ROLE_ANSWER;
        int kind = is_answer ? kind_of_answer(ARGUMENT(call, param_name)) : output->kind;
        if (is_answer ? kind != KIND_NONE : !call->stopped) note_list(call, shape, arguments, kind, is_answer);
    }
    if (ARGUMENT(call, new_event) && peek(&handle, (void *)ARGUMENT(call, new_event), 8) && handle) {
        Slot *event = add_object(handle, KIND_EVENT, first, call);
        if (!event) return;
        STORE(event->digest, mix(KIND_EVENT, first ? first->digest : 0));
        event->blocker = call->blocker;
        event->past = past;
    }
}

static void note_action(const Record *call) {
    Slot *first = object_by_id(call->ids[0]), *second = object_by_id(call->ids[1]);
    Binding *binding;
    if (!first) return;
    switch (functions[call->function].action) {
    case ACTION_RETAIN:
        first->references++;
        settle(first);
        break;
    case ACTION_BIND:
        binding = binding_of(first, ARGUMENT(call, arg_index));
        if (binding) set_binding(first, binding, call, ARGUMENT(call, arg_size), ARGUMENT(call, arg_value));
        break;
    case ACTION_BIND_POINTER:
        binding = binding_of(first, ARGUMENT(call, arg_index));
        if (!binding) break;
        set_value(binding, BOUND_POINTER, sizeof(word), ARGUMENT(call, arg_value), 0);
        set_setter(&binding->setter, 0, 0, 0, 0, 0);
        set_setter(&binding->displaced, 0, 0, 0, 0, 0);
        break;
    case ACTION_MAP:
        if (second && second->state != STATE_DEAD) add_mapping(second, call);
        break;
    case ACTION_UNMAP:
        if (second) remove_mapping(second, ARGUMENT(call, mapped_ptr));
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
    if (function->traits & TRAIT_WAITING) {
        note_end_of_wait(function->action != ACTION_RELEASE);
        note_wait(call);
    }
    if (function->action == ACTION_ON_EVENT) header->last_sync = header->sequence;
    if (function->action == ACTION_LAUNCH) thread.launches++;
    if (call->status) return;
    Past past = {0};
    if (function->traits & TRAIT_COMMAND) note_command(call), past = note_accesses(call);
    if (function->traits & TRAIT_SHARED) note_sharing(call);
    if (call->function == F_clSetMemObjectDestructorCallback && first) first->marks |= MARK_WATCHED;
    note_waiting(call);
    note_outputs(call, shape, arguments, past);
    note_action(call);
    if (function->traits & TRAIT_WORK) STORE(header->last_work, call->sequence);
    if (function->traits & TRAIT_COMMAND) {
        region->commands[header->commands % COMMANDS] = *call;
        STORE(header->commands, header->commands + 1);
    }
}
