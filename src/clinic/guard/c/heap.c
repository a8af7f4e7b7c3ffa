/* The program's heap blocks, so that a pointer can be told how much room lies behind it.
 *
 * The allocator is interposed and chained to the next one. glibc's blocks are kept in a cache without a lock: one that
 * is pushed out is simply not known. A block below 2^n bytes is found under n and its address less the low n bits. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "guard.h"

#define SETS (1u << 14)
#define SMALLEST 4 /* as a power of two */

static SharedBlock sets[SETS][2];
static _Atomic uint8_t tags[SETS][2]; /* of their starts, so that freeing a block that is not known misses no cache line */
static _Atomic word levels;           /* a bit for each size class that has been used */
static _Atomic int is_tracking;
enum { UNCHAINED, CHAINING, CHAINED };
static _Atomic int chain_state;
/* Written by the thread that has set CHAINING, and read only once it is CHAINED. */
static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*usable_size)(void *);
    void (*free)(void *);
} next;
static _Alignas(16) char early[8192]; /* for what `dlsym` allocates while it finds the next allocator */
static _Atomic size_t early_used;

static int is_early(const void *pointer) { return (word)pointer - (word)early < sizeof early; }

/* Another allocator may not be ready to tell a block's size, and may free blocks by ways that do not pass here. */
static int can_track_next_allocator(void) {
#ifdef __SANITIZE_THREAD__
    return 1;
#else
    return next.malloc == next_symbol("__libc_malloc");
#endif
}

static __attribute__((noinline)) int chain(void) {
    if (!atomic_compare_exchange_strong(&chain_state, &(int){UNCHAINED}, CHAINING)) return chain_state == CHAINED;
    next.malloc = next_symbol("malloc"), next.calloc = next_symbol("calloc"), next.realloc = next_symbol("realloc");
    next.aligned_alloc = next_symbol("aligned_alloc"), next.posix_memalign = next_symbol("posix_memalign");
    next.usable_size = next_symbol("malloc_usable_size"), next.free = next_symbol("free");
    is_tracking = can_track_next_allocator();
    chain_state = CHAINED;
    return 1;
}

static int is_chained(void) { return chain_state == CHAINED || chain(); }

/* The first blocks are allocated before the environment can be read. */
__attribute__((constructor)) static void apply_switch(void) {
    const char *wanted = getenv(HEAP_VARIABLE);
    if (is_chained() && wanted && !strcmp(wanted, "0")) is_tracking = 0;
}

static void *early_block(size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > sizeof early) return NULL;
    total = (total + 15) & ~15ul;
    size_t start = atomic_fetch_add(&early_used, total);
    return start + total < sizeof early ? early + start : NULL;
}

static SharedBlock *set_of(word address, int level) { return sets[mix(level, address >> level) % SETS]; }

static _Atomic uint8_t *tag_of(const SharedBlock *block) { return *tags + (block - *sets); }

static uint8_t tag_for(const void *start) { return (word)start * 0x9e3779b97f4a7c15u >> 56; }

static int level_of(size_t size) { return size >> SMALLEST ? 64 - __builtin_clzl(size) : SMALLEST; }

/* A thread that goes on making small blocks without ever calling OpenCL is most likely one of the driver's. */
static int is_bystander(size_t size) { return !thread.ring && size < 4096 && mode == MODE_ON && ++thread.small_blocks > 1000; }

/* What a driver allocates inside a call is never given to it as host memory. */
static void *noted(void *pointer, size_t size) {
    if (!pointer || !is_tracking || thread.depth || mode == MODE_OFF || is_bystander(size)) return pointer;
    size_t usable = next.usable_size(pointer);
    int level = level_of(usable);
    SharedBlock *set = set_of((word)pointer, level);
    word first = set[0].start;
    SharedBlock *block = &set[first && first != (word)pointer];
    word old = block->start;
    if (old == BLOCK_CLAIMED || !atomic_compare_exchange_strong(&block->start, &old, BLOCK_CLAIMED)) return pointer;
    STORE(block->size, size);
    STORE(block->slack, usable - size);
    STORE(block->borrower, 0);
    STORE(block->lent_at, 0);
    STORE(*tag_of(block), tag_for(pointer));
    STORE(block->start, (word)pointer);
    if (!(levels >> level & 1)) levels |= 1ul << level;
    return pointer;
}

/* Says whether a command or a memory object was given the block, and then fills in `last`. */
static inline int forget(void *pointer, Block *last) {
    if (!is_tracking) return 0;
    SharedBlock *set = set_of((word)pointer, level_of(next.usable_size(pointer)));
    for (SharedBlock *block = set; block < set + 2; block++) {
        word start = (word)pointer;
        if (*tag_of(block) != tag_for(pointer) || block->start != start) continue;
        int is_lent = block->borrower || block->lent_at;
        if (is_lent) *last = copy_block(block);
        if (atomic_compare_exchange_strong(&block->start, &start, 0)) return is_lent;
    }
    return 0;
}

/* The block that holds an address. `copy` is as it was at one moment. */
SharedBlock *block_at(word address, Block *copy) {
    for (word rest = is_tracking ? levels : 0; rest; rest &= rest - 1) {
        int level = __builtin_ctzl(rest);
        for (int back = 0; back < 2; back++) {
            SharedBlock *set = set_of(address - ((word)back << level), level);
            for (SharedBlock *block = set; block < set + 2; block++) {
                word start = block->start;
                if (start <= BLOCK_CLAIMED || address - start >= block->size) continue;
                *copy = copy_block(block);
                if (copy->start == start && block->start == start && address - start < copy->size) return block;
            }
        }
    }
    return NULL;
}

EXPORT void *malloc(size_t size) { return is_chained() ? noted(next.malloc(size), size) : early_block(1, size); }

EXPORT void *calloc(size_t count, size_t size) {
    return is_chained() ? noted(next.calloc(count, size), count * size) : early_block(count, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return is_chained() ? noted(next.aligned_alloc(alignment, size), size) : NULL;
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    int error = is_chained() ? next.posix_memalign(result, alignment, size) : ENOMEM;
    if (!error) noted(*result, size);
    return error;
}

/* Only a block that moves ends its loan. */
EXPORT void *realloc(void *old, size_t size) {
    if (is_early(old) || !is_chained()) {
        void *moved = malloc(size);
        size_t left = old ? (size_t)(early + sizeof early - (char *)old) : 0;
        return moved && old ? memmove(moved, old, size < left ? size : left) : moved;
    }
    Block last;
    int is_lent = old && forget(old, &last);
    void *resized = noted(next.realloc(old, size), size);
    if (is_lent && resized && (word)resized != last.start && !thread.depth) lent_block_freed(&last, CALLER);
    return resized;
}

EXPORT void free(void *pointer) {
    if (!pointer || is_early(pointer) || !is_chained()) return;
    Block last;
    if (forget(pointer, &last) && !thread.depth) lent_block_freed(&last, CALLER);
    next.free(pointer);
}
