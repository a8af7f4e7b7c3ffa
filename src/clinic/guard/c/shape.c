/* Reduces a call to a hash of all that a rule may read, and copies what its pointers lead to into its record. */
#include <string.h>

#include "guard.h"

#define MAX_TEXT (1 << 20)
#define MAX_PROPERTIES 256

typedef struct {
    Record *call;
    word hash;
    int unknown; /* it names an object that the guard does not have, so it can match no other call */
} Shape;

static void add(Shape *shape, word value) { shape->hash = mix(shape->hash, value); }

static void note_unreadable(Shape *shape, int position) {
    if (!shape->call->unreadable) thread.missing = thread.fault_address;
    shape->call->unreadable |= 1u << position;
}

static int read_for(Shape *shape, int position, void *to, word from, size_t size) {
    if (peek(to, (void *)from, size)) return 1;
    note_unreadable(shape, position);
    return 0;
}

static word add_handle(Shape *shape, word handle) {
    Slot *object = handle ? find_object(handle) : NULL;
    shape->unknown |= handle && !object;
    add(shape, object_token(object));
    return object ? object->id : 0;
}

/* Wait lists come in every length and order, and of an event in one only the context and the state matter. */
static void add_handles(Shape *shape, int position, word list, word count) {
    word handle, last = 0;
    for (word i = 0; i < count && read_for(shape, position, &handle, list + 8 * i, 8); i++) {
        Slot *object = find_object(handle);
        if (!object) {
            shape->unknown = 1;
            return;
        }
        word token = object->kind == KIND_EVENT ? mix(object->context, object->state) : object_token(object);
        if (token != last) add(shape, last = token);
    }
}

static void add_words(Shape *shape, int position, const Parameter *parameter, word count) {
    word *words = shape->call->words + parameter->word_slot;
    if (!read_for(shape, position, words, shape->call->arguments[position], 8 * count)) return;
    if (parameter->role == ROLE_IMAGE_DESCRIPTOR)
        shape->call->ids[parameter->id_slot] = add_handle(shape, words[--count]);
    for (word i = 0; i < count; i++) add(shape, words[i]);
}

static void add_text(Shape *shape, int position, const char *text) {
    size_t length;
    if (!measure_text(text, MAX_TEXT, &length)) note_unreadable(shape, position);
    for (size_t i = 0; i < length; i++) add(shape, text[i]);
    /* No function has both a text and other words, so there is room for its start. */
    peek(shape->call->words, text, length < sizeof shape->call->words ? length : sizeof shape->call->words);
}

static void add_properties(Shape *shape, int position, word list) {
    word entry;
    for (word i = 0; i < MAX_PROPERTIES && read_for(shape, position, &entry, list + 8 * i, 8); i++) {
        if (i % 2 == 0 && !entry) return;
        add(shape, entry);
    }
}

static void add_parameter(Shape *shape, int position, const Parameter *parameter) {
    Record *call = shape->call;
    word value = call->arguments[position], count = parameter->link < 0 ? 0 : call->arguments[parameter->link];
    if (parameter->role == ROLE_HANDLE) {
        call->ids[parameter->id_slot] = add_handle(shape, value);
        return;
    }
    add(shape, parameter->role == ROLE_VALUE ? value : value != 0);
    if (!value) return;
    switch (parameter->role) {
    case ROLE_HANDLES: add_handles(shape, position, value, count); break;
    case ROLE_DIMENSIONS: add_words(shape, position, parameter, count <= parameter->words ? count : 0); break;
    case ROLE_WORDS:
    case ROLE_IMAGE_DESCRIPTOR: add_words(shape, position, parameter, parameter->words); break;
    case ROLE_TEXT: add_text(shape, position, (const char *)value); break;
    case ROLE_PROPERTIES: add_properties(shape, position, value); break;
    }
}

static void capture_binding(Shape *shape) {
    Record *call = shape->call;
    word index = ARGUMENT(call, arg_index), size = ARGUMENT(call, arg_size), pointer = ARGUMENT(call, arg_value);
    if (pointer && !peek_argument(call->words, (const void *)pointer, size))
        note_unreadable(shape, POSITION(call->function, arg_value));
    Slot *kernel = find_object(ARGUMENT(call, kernel)), *bound = call->words[0] ? find_object(call->words[0]) : NULL;
    call->ids[0] = kernel ? kernel->id : 0;
    call->ids[1] = bound ? bound->id : 0;
    shape->unknown = !kernel;
    shape->hash = binding_shape(kernel, index, size, pointer, call->words[0], bound);
}

static void add_bindings(Shape *shape, const Slot *kernel) {
    const Binding *bindings = (const Binding *)kernel->bindings;
    for (word i = 0; i < kernel->binding_count; i++) {
        if (!bindings[i].how) continue;
        add(shape, bindings[i].size << 16 ^ i << 2 ^ bindings[i].how);
        if (bindings[i].id) add(shape, argument_token(object_by_id(bindings[i].id)));
        if (bindings[i].how == BOUND_POINTER) add(shape, is_freed_svm(bindings[i].value));
    }
}

/* For an unmap only the pointer's own mapping matters; for other commands, all that is mapped. */
static void add_mappings(Shape *shape, const Slot *memory, int unmapping) {
    for (uint32_t index = memory->mapping; index; index = slot_at(index)->mapping) {
        const Slot *mapping = slot_at(index);
        if (!unmapping) add(shape, mapping->digest);
        else if (mapping->handle == ARGUMENT(shape->call, mapped_ptr))
            return add(shape, 1 + (mapping->made.sequence > region->header.last_sync));
    }
}

/* Loops walk through a buffer, so all reads or writes that lie inside it have one shape. */
static int transfer_fits(const Record *call) {
    const Slot *buffer = find_object(ARGUMENT(call, buffer));
    word offset = ARGUMENT(call, offset), size = ARGUMENT(call, size);
    return buffer && !buffer->mapping && size && size <= buffer->size && offset <= buffer->size - size;
}

static word storage_of(const Slot *memory) {
    return memory->made.function == F_clCreateSubBuffer ? memory->parent : memory->id;
}

/* Gives 0 for a call that must be held whatever has been approved. */
word capture(Record *call) {
    const Function *function = &functions[call->function];
    Shape shape = {call, mix(0, call->function), 0};
    call->unreadable = 0;
    memset(call->ids, 0, sizeof call->ids);
    memset(call->words, 0, sizeof call->words);
    if (function->action == ACTION_BIND) {
        capture_binding(&shape);
        return shape.unknown || call->unreadable ? 0 : shape.hash;
    }
    int fits = function->action == ACTION_TRANSFER && transfer_fits(call);
    for (int i = 0; i < function->count; i++)
        if (!fits || (i != POSITION(call->function, offset) && i != POSITION(call->function, size)))
            add_parameter(&shape, i, &function->parameters[i]);
    const Slot *first = object_by_id(call->ids[0]), *second = object_by_id(call->ids[1]);
    const Slot *third = object_by_id(call->ids[2]);
    if (second && third) /* a copy: objects that were made alike may still be one, or two */
        add(&shape, (second == third) + 2 * (storage_of(second) == storage_of(third)));
    if (second && function->action == ACTION_LAUNCH) add_bindings(&shape, second);
    if (second && function->action == ACTION_LAUNCH) add(&shape, turn_token(call, object_by_id(call->ids[1])));
    add(&shape, host_memory_token(call));
    add(&shape, wait_token(call));
    add(&shape, order_token(call));
    add(&shape, call->in_callback = thread.callbacks != 0);
    if (second && function->traits & TRAIT_COMMAND) add_mappings(&shape, second, function->action == ACTION_UNMAP);
    if (third && third->mapping) add(&shape, 0), add_mappings(&shape, third, 0);
    if (first && function->action == ACTION_RELEASE) add(&shape, first->references || first->foreign);
    return shape.unknown || call->unreadable ? 0 : shape.hash;
}
