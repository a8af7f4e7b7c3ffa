/* The table of objects. The dead stay in it for a while, so that a report can say where they were released. */
#include <stdlib.h>
#include <string.h>

#include "guard.h"

#define MAX_BINDINGS 4096

static uint32_t index_of(const Slot *slot) { return slot - region->slots; }

static Slot *take_slot(int kind, word handle, const Record *made) {
    uint32_t index = tables->free_slots;
    if (index) tables->free_slots = region->slots[index].chain;
    else if (region->header.slots_used + 1 < MAX_OBJECTS) index = ++region->header.slots_used;
    else return region->header.blind = 1, NULL;
    Slot *slot = &region->slots[index];
    *slot = (Slot){.handle = handle, .id = ++tables->serial * MAX_OBJECTS + index, .kind = kind};
    slot->digest = mix(0, slot->id);
    if (made) slot->made = *made;
    return slot;
}

static void free_slot(Slot *slot) {
    slot->id = slot->handle = 0;
    slot->chain = tables->free_slots;
    tables->free_slots = index_of(slot);
}

static void unlist(Slot *object) {
    uint32_t *link = bucket_of(object->handle);
    while (*link && *link != index_of(object)) link = &region->slots[*link].chain;
    if (*link) *link = object->chain;
}

/* A vector of bindings that has grown keeps its predecessor, which a racing thread may still be writing to. */
static void free_bindings(Slot *kernel) {
    kernel->binding_count = 0;
    for (Binding *bindings = (Binding *)kernel->bindings, *older; bindings; bindings = older) {
        older = (Binding *)bindings[-1].value;
        free(bindings - 1);
    }
    kernel->bindings = 0;
}

static void bury(Slot *object) {
    object->state = STATE_DEAD;
    free_bindings(object);
    while (object->mapping) remove_mapping(object, region->slots[object->mapping].handle);
    uint32_t *grave = &tables->dead[tables->deaths++ % REMEMBERED_DEAD];
    if (*grave) {
        unlist(&region->slots[*grave]);
        free_slot(&region->slots[*grave]);
    }
    *grave = index_of(object);
    Slot *parent = object_by_id(object->parent);
    if (parent && parent->children) {
        parent->children--;
        settle(parent);
    }
}

/* Brings an object's state up to date with its counts. */
void settle(Slot *object) {
    if (object->state == STATE_DEAD) return;
    if (object->references || object->foreign) object->state = STATE_LIVE;
    else if (object->pins || (object->children && object->lent)) object->state = STATE_LENT;
    else if (object->children) object->state = STATE_ATTACHED;
    else bury(object);
}

Slot *add_object(word handle, int kind, Slot *parent, const Record *made) {
    Slot *old = find_object(handle);
    if (parent && (parent == old || parent->state == STATE_DEAD)) parent = NULL;
    if (parent) parent->children++;
    if (old) {
        unlist(old);
        if (old->state != STATE_DEAD) bury(old);
    }
    Slot *object = take_slot(kind, handle, made);
    if (!object) return NULL;
    object->references = 1;
    object->parent = parent ? parent->id : 0;
    object->context = kind == KIND_CONTEXT ? object->id : parent ? parent->context : 0;
    object->chain = *bucket_of(handle);
    __atomic_store_n(bucket_of(handle), index_of(object), __ATOMIC_RELEASE);
    return object;
}

Slot *adopt_object(word handle, int kind) {
    Slot *object = add_object(handle, kind, NULL, NULL);
    if (object) object->foreign = 1, object->context = 0;
    return object;
}

void add_mapping(Slot *memory, const Record *call) {
    Slot *mapping = take_slot(KIND_MAPPING, call->result, call);
    if (!mapping) return;
    note_view(memory, call);
    mapping->digest = call->arguments[3];
    for (int i = 0; i < 6; i++) mapping->digest = mix(mapping->digest, call->words[i]);
    if (call->function == F_clEnqueueMapBuffer)
        mapping->digest = mix(mix(mapping->digest, call->arguments[4]), call->arguments[5]);
    mapping->mapping = memory->mapping;
    memory->mapping = index_of(mapping);
}

/* One pointer may stand for several mappings. One that is for writing goes first, so that no overlap is imagined. */
void remove_mapping(Slot *memory, word pointer) {
    uint32_t *found = NULL;
    for (uint32_t *link = &memory->mapping; *link; link = &region->slots[*link].mapping) {
        const Slot *mapping = &region->slots[*link];
        if (mapping->handle == pointer && (!found || mapping->made.arguments[3] > 1)) found = link;
    }
    if (!found) return;
    Slot *mapping = &region->slots[*found];
    *found = mapping->mapping;
    forget_view(pointer);
    free_slot(mapping);
}

Binding *binding_of(Slot *kernel, word index) {
    if (index >= MAX_BINDINGS || kernel->state == STATE_DEAD) return NULL;
    if (index >= kernel->binding_count) {
        word count = 2 * index + 8;
        Binding *grown = calloc(count + 1, sizeof *grown);
        if (!grown) return NULL;
        grown++->value = kernel->bindings;
        if (kernel->bindings) memcpy(grown, (void *)kernel->bindings, kernel->binding_count * sizeof *grown);
        kernel->bindings = (word)grown;
        __atomic_store_n(&kernel->binding_count, count, __ATOMIC_RELEASE);
    }
    return (Binding *)kernel->bindings + index;
}
