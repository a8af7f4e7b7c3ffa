/* Native stacks, kept in the shared arena as modules and offsets so that they can be read after the process is gone. */
#include <link.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "guard.h"

#define PROBES 16
#define FINAL_FRAMES 96

/* The arena takes no lock, since a signal handler adds to it too. An offset of 0 means "not known". */
uint32_t interned(word key) {
    for (word i = 0; i < PROBES; i++) {
        __auto_type entry = &tables->interned[(key + i) % LENGTH(tables->interned)];
        if (entry->key == key) return __atomic_load_n(&entry->offset, __ATOMIC_ACQUIRE);
        if (!entry->key) break;
    }
    return 0;
}

uint32_t intern(word key, const void *data, size_t size) {
    size_t padded = (size + 7) & ~7ul;
    if (tables->arena_used + padded + 8 > ARENA) return 0;
    for (word i = 0; i < PROBES; i++) {
        __auto_type entry = &tables->interned[(key + i) % LENGTH(tables->interned)];
        if (!__sync_bool_compare_and_swap(&entry->key, 0, key)) continue;
        uint32_t offset = 8 + __sync_fetch_and_add(&tables->arena_used, padded);
        if (offset + padded > ARENA) return 0;
        memcpy(region->arena + offset, data, size);
        __atomic_store_n(&entry->offset, offset, __ATOMIC_RELEASE);
        return offset;
    }
    return 0;
}

uint32_t intern_stack(word key, const Frame *frames, size_t count) {
    struct { word count; Frame frames[FINAL_FRAMES]; } stack;
    stack.count = count;
    memcpy(stack.frames, frames, count * sizeof *frames);
    return intern(key, &stack, sizeof count + count * sizeof *frames);
}

static uint32_t intern_name(const char *name) {
    word key = 0;
    for (const char *c = name; *c; c++) key = mix(key, *c);
    uint32_t known = interned(key);
    return known ? known : intern(key, name, strlen(name) + 1);
}

static int locate(struct dl_phdr_info *module, size_t size, void *data) {
    static char executable[4096];
    Frame *frame = data;
    const ElfW(Phdr) *first = NULL;
    (void)size;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD) continue;
        if (!first) first = part;
        if (frame->offset - module->dlpi_addr - part->p_vaddr >= part->p_memsz) continue;
        if (!*executable && readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) *executable = '?';
        frame->file = intern_name(*module->dlpi_name ? module->dlpi_name : executable);
        frame->offset -= module->dlpi_addr + first->p_vaddr;
        return 1;
    }
    return 0;
}

Frame place_of(word address) {
    Frame frame = {.offset = address};
    dl_iterate_phdr(locate, &frame);
    return frame;
}

typedef struct {
    word from; /* frames before the one that returns here are the guard's own */
    size_t count, limit;
    word addresses[FINAL_FRAMES], tops[MAX_FRAMES];
} Walk;

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *data) {
    Walk *walk = data;
    int interrupted = 0;
    word address = _Unwind_GetIPInfo(context, &interrupted);
    if (walk->from && address != walk->from) return _URC_NO_REASON;
    walk->from = 0;
    if (interrupted && walk->limit == FINAL_FRAMES) walk->count = 0; /* what came before were signal handlers */
    if (!address && !interrupted) return _URC_END_OF_STACK;
    if (walk->count < MAX_FRAMES) walk->tops[walk->count] = _Unwind_GetCFA(context);
    walk->addresses[walk->count++] = address + interrupted;
    return walk->count < walk->limit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind(void *walk) { _Unwind_Backtrace(step, walk); }

static uint32_t site_of(const Walk *walk) {
    Frame frames[FINAL_FRAMES];
    word key = 1;
    for (size_t i = 0; i < walk->count; i++) key = mix(key, walk->addresses[i]);
    uint32_t known = interned(key);
    if (known) return known;
    for (size_t i = 0; i < walk->count; i++) frames[i] = place_of(walk->addresses[i] - 1); /* inside the call */
    return intern_stack(key, frames, walk->count);
}

/* The stack of a thread that is crashing or exiting. */
uint32_t final_site(void) {
    Walk walk = {.limit = FINAL_FRAMES};
    guarded(unwind, &walk);
    return site_of(&walk);
}

typedef struct {
    word from;
    LiveFrame *frames;
    size_t count, limit;
} LiveWalk;

static _Unwind_Reason_Code live_step(struct _Unwind_Context *context, void *data) {
    LiveWalk *walk = data;
    int interrupted = 0;
    word address = _Unwind_GetIPInfo(context, &interrupted);
    if (!walk->count && address != walk->from) return _URC_NO_REASON;
    if (!address || interrupted) return _URC_END_OF_STACK;
    LiveFrame frame = {.address = address - 1, .bottom = _Unwind_GetCFA(context)};
#ifdef __x86_64__
    static const int preserved[] = {3, 6, 12, 13, 14, 15};
    for (size_t i = 0; i < LENGTH(preserved); i++) frame.registers[i] = _Unwind_GetGR(context, preserved[i]);
#endif
    walk->frames[walk->count++] = frame;
    return walk->count < walk->limit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void live_unwind(void *walk) { _Unwind_Backtrace(live_step, walk); }

/* The frames above the call that returns to `caller`, with what it takes to find their variables. */
size_t live_frames(word caller, LiveFrame *frames, size_t limit) {
    LiveWalk walk = {caller, frames, 0, limit};
    guarded(live_unwind, &walk);
    for (size_t i = 0; i < walk.count; i++) frames[i].place = place_of(frames[i].address);
    return walk.count;
}

/* Each return address fixes the size of the frame above it, so if all still lie where they lay, the stack is the same. */
static int recognise(const KnownStack *known, word top, word caller) {
    if (known->top != top || known->addresses[0] != caller) return 0;
    for (size_t i = 1; i < known->count; i++)
        if (*(const word *)(top + known->distances[i]) != known->addresses[i]) return 0;
    return 1;
}

static int learn(KnownStack *known, const Walk *walk, word top) {
    *known = (KnownStack){.top = top, .count = walk->count, .addresses = {walk->addresses[0]}};
    for (size_t i = 1; i < walk->count; i++) {
        word low = walk->tops[i - 1], high = walk->tops[i];
        if (low < top || high <= low || high - top > UINT32_MAX) return 0;
        const word *slot = (const word *)high - 1; /* on x86-64 it is this very word */
        while ((word)slot >= low && *slot != walk->addresses[i]) slot--;
        if ((word)slot < low) return 0;
        known->distances[i] = (word)slot - top;
        known->addresses[i] = *slot;
    }
    return 1;
}

/* The stack above the OpenCL call that returns to `caller`. */
uint32_t native_site(word caller) {
    word top = (word)__builtin_frame_address(0);
    KnownStack *set = tables->stacks[mix(top, caller) % LENGTH(tables->stacks)], fresh;
    uint32_t site = 0;
    pthread_mutex_lock(&table_lock);
    for (size_t i = 0; i < LENGTH(*tables->stacks) && !site; i++)
        if (recognise(&set[i], top, caller)) site = set[i].site;
    pthread_mutex_unlock(&table_lock);
    if (site) return site;

    Walk walk = {.from = caller, .limit = MAX_FRAMES};
    guarded(unwind, &walk);
    if (!walk.count) walk.addresses[walk.count++] = caller;
    site = site_of(&walk);
    if (learn(&fresh, &walk, top)) {
        fresh.site = site;
        pthread_mutex_lock(&table_lock);
        set[tables->stacks_added++ % LENGTH(*tables->stacks)] = fresh;
        pthread_mutex_unlock(&table_lock);
    }
    return site;
}
