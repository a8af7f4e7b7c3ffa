/* The table of objects. The dead stay in it for a while, so that a report can say where they were released. */
#include <string.h>

#include "guard.h"

#define FEWEST_BINDINGS 8ul
#define MAX_BINDINGS (FEWEST_BINDINGS << (BINDING_CLASSES - 1))
#define BINDINGS_CHUNK (64ul << 10) /* bytes that are mapped at a time */

static uint32_t index_of(const Slot *slot) { return slot->id % MAX_OBJECTS; }

static uint32_t vacant_index(void) {
    uint32_t index = tables->free_slots;
    if (index) tables->free_slots = slot_at(index)->chain;
    else if (item_at(PART_SLOTS, region->header.slots_used + 1)) index = ++region->header.slots_used;
    return index;
}

static Slot *take_slot(int kind, word handle, const Record *made) {
    uint32_t index = vacant_index();
    Slot *slot = index ? slot_at(index) : NULL;
    if (!slot) {
        region->header.blind = 1;
        region->header.skipped++;
        return NULL;
    }
    word id = ++tables->serial * MAX_OBJECTS + index;
    memset((char *)slot + offsetof(Slot, kind), 0, sizeof *slot - offsetof(Slot, kind));
    slot->kind = kind;
    if (made) slot->made = *made;
    STORE(slot->digest, mix(0, id));
    STORE(slot->state, STATE_LIVE);
    STORE(slot->chain, 0);
    STORE(slot->bindings, 0);
    STORE(slot->context, 0);
    STORE(slot->size, 0);
    STORE(slot->handovers, 0);
    STORE(slot->watched, 0);
    STORE(slot->marks, 0);
    STORE(slot->handle, handle);
    STORE(slot->id, id);
    return slot;
}

static void free_slot(Slot *slot) {
    STORE(slot->chain, tables->free_slots);
    tables->free_slots = index_of(slot);
    STORE(slot->id, 0);
    STORE(slot->handle, 0);
}

static void unlist(Slot *object) {
    _Atomic uint32_t *link = bucket_of(object->handle);
    while (*link && *link != index_of(object)) link = &slot_at(*link)->chain;
    if (*link) STORE(*link, object->chain);
}

/* Vectors of bindings do not come from `malloc`, since the program's allocator must not run under the table lock.
 * The binding before each is its header: `size` is its length, and `value` links it to another vector. */
static int class_for(word index) { return index < FEWEST_BINDINGS ? 0 : 64 - __builtin_clzl(index / FEWEST_BINDINGS); }

static void recycle_bindings(Binding *vector) {
    Binding **list = &tables->free_bindings[class_for(vector[-1].size - 1)];
    STORE(vector[-1].value, (word)*list);
    *list = vector;
}

static Binding *take_bindings(int class) {
    word length = FEWEST_BINDINGS << class, size = (length + 1) * sizeof(Binding);
    if (!tables->free_bindings[class]) {
        word count = size < BINDINGS_CHUNK ? BINDINGS_CHUNK / size : 1;
        Binding *header = map_private(count * size);
        if (!header) return NULL;
        for (; count--; header += length + 1) {
            STORE(header->size, length);
            recycle_bindings(header + 1);
        }
    }
    Binding *vector = tables->free_bindings[class];
    tables->free_bindings[class] = (Binding *)vector[-1].value;
    return vector;
}

/* A vector that has grown keeps its predecessor, which a racing thread may still be writing to. */
static void free_bindings(Slot *kernel) {
    for (Binding *vector = (Binding *)kernel->bindings, *older; vector; vector = older) {
        older = (Binding *)vector[-1].value;
        recycle_bindings(vector);
    }
    kernel->binding_count = 0;
    STORE(kernel->bindings, 0);
}

static void bury(Slot *object) {
    object->state = STATE_DEAD;
    free_bindings(object);
    while (object->mapping) remove_mapping(object, slot_at(object->mapping)->handle);
    word remembered = region->parts[PART_SLOTS].capacity / 4;
    uint32_t *grave = &tables->dead[tables->deaths++ % (remembered < REMEMBERED_DEAD ? remembered : REMEMBERED_DEAD)];
    if (*grave) {
        unlist(slot_at(*grave));
        free_slot(slot_at(*grave));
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
    STORE(object->context, kind == KIND_CONTEXT ? object->id : parent ? parent->context : 0);
    STORE(object->chain, *bucket_of(handle));
    STORE(*bucket_of(handle), index_of(object));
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
    word digest = ARGUMENT(call, map_flags);
    for (int i = 0; i < 6; i++) digest = mix(digest, call->words[i]);
    mapping->digest = mix(mix(digest, ARGUMENT(call, offset)), ARGUMENT(call, size));
    mapping->mapping = memory->mapping;
    memory->mapping = index_of(mapping);
}

/* One pointer may stand for several mappings. One that is for writing goes first, so that no overlap is imagined. */
void remove_mapping(Slot *memory, word pointer) {
    uint32_t *found = NULL;
    for (uint32_t *link = &memory->mapping; *link; link = &slot_at(*link)->mapping) {
        const Slot *mapping = slot_at(*link);
        if (mapping->handle == pointer && (!found || ARGUMENT(&mapping->made, map_flags) > CL_MAP_READ)) found = link;
    }
    if (!found) return;
    Slot *mapping = slot_at(*found);
    *found = mapping->mapping;
    forget_view(pointer);
    free_slot(mapping);
}

Binding *binding_of(Slot *kernel, word index) {
    if (index >= MAX_BINDINGS || kernel->state == STATE_DEAD) return NULL;
    if (index >= kernel->binding_count) {
        static const Binding unset;
        Binding *grown = take_bindings(class_for(index));
        if (!grown) {
            region->header.blind = 1;
            region->header.skipped++;
            return NULL;
        }
        for (word i = 0; i < grown[-1].size; i++) {
            const Binding *old = i < kernel->binding_count ? (const Binding *)kernel->bindings + i : &unset;
            set_value(&grown[i], old->how, old->size, old->value, old->id);
            copy_setter(&grown[i].setter, &old->setter);
            copy_setter(&grown[i].displaced, &old->displaced);
        }
        STORE(grown[-1].value, kernel->bindings);
        STORE(kernel->bindings, (word)grown);
        kernel->binding_count = grown[-1].size;
    }
    return (Binding *)kernel->bindings + index;
}
