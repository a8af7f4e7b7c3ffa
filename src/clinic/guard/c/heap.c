/* The program's heap blocks, so that a pointer can be told how much room lies behind it.
 *
 * The allocator is interposed and chained to the next one. glibc's blocks are kept in a cache without a lock: one that
 * is pushed out is simply not known. A block below 2^n bytes is found under n and its address less the low n bits. */
#include <errno.h>
#include <string.h>

#include "guard.h"

#define SETS (1u << 14)
#define SMALLEST 4 /* as a power of two */

static Block sets[SETS][2];
static uint8_t tags[SETS][2]; /* of their starts, so that freeing a block that is not known misses no cache line */
static word levels; /* a bit for each size class that has been used */
static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*usable_size)(void *);
    void (*free)(void *);
} next;
static _Alignas(16) char early[8192]; /* for what `dlsym` allocates while it finds the next allocator */

static int is_early(const void *pointer) { return (word)pointer - (word)early < sizeof early; }

static int is_chained(void) {
    static int finding;
    if (next.free) return 1;
    if (finding++) return 0;
    next.malloc = next_symbol("malloc"), next.calloc = next_symbol("calloc"), next.realloc = next_symbol("realloc");
    next.aligned_alloc = next_symbol("aligned_alloc"), next.posix_memalign = next_symbol("posix_memalign");
    /* Another allocator may not be ready for the question, and may free blocks by ways that do not pass here. */
    if (next.malloc == next_symbol("__libc_malloc")) next.usable_size = next_symbol("malloc_usable_size");
    next.free = next_symbol("free");
    return 1;
}

static void *early_block(size_t size) {
    static size_t used;
    size = (size + 15) & ~15ul;
    return size <= sizeof early - used ? early + (used += size) - size : NULL;
}

static Block *set_of(word address, int level) { return sets[mix(level, address >> level) % SETS]; }

static uint8_t *tag_of(const Block *block) { return *tags + (block - *sets); }

static uint8_t tag_for(const void *start) { return (word)start * 0x9e3779b97f4a7c15u >> 56; }

static int level_of(size_t size) { return size >> SMALLEST ? 64 - __builtin_clzl(size) : SMALLEST; }

/* A thread that goes on making small blocks without ever calling OpenCL is most likely one of the driver's. */
static int is_bystander(size_t size) { return !thread.ring && size < 4096 && mode == MODE_ON && ++thread.small_blocks > 1000; }

/* What a driver allocates inside a call is never given to it as host memory. */
static void *noted(void *pointer, size_t size) {
    if (!pointer || !next.usable_size || thread.depth || mode == MODE_OFF || is_bystander(size)) return pointer;
    size_t usable = next.usable_size(pointer);
    int level = level_of(usable);
    Block *set = set_of((word)pointer, level), *block = &set[set[0].start && set[0].start != (word)pointer];
    word old = block->start;
    if (old == 1 || !__sync_bool_compare_and_swap(&block->start, old, 1)) return pointer;
    block->size = size, block->slack = usable - size, block->borrower = block->lent_at = 0;
    *tag_of(block) = tag_for(pointer);
    __atomic_store_n(&block->start, (word)pointer, __ATOMIC_RELEASE);
    if (!(levels >> level & 1)) __sync_fetch_and_or(&levels, 1ul << level);
    return pointer;
}

/* Gives what was known of the block. */
static Block forget(void *pointer) {
    if (!next.usable_size) return (Block){0};
    Block *set = set_of((word)pointer, level_of(next.usable_size(pointer)));
    for (Block *block = set; block < set + 2; block++) {
        if (*tag_of(block) != tag_for(pointer) || block->start != (word)pointer) continue;
        Block last = *block;
        if (__sync_bool_compare_and_swap(&block->start, (word)pointer, 0)) return last;
    }
    return (Block){0};
}

/* The block that holds an address. `copy` is as it was at one moment. */
Block *block_at(word address, Block *copy) {
    for (word rest = levels; rest; rest &= rest - 1) {
        int level = __builtin_ctzl(rest);
        for (int back = 0; back < 2; back++) {
            Block *set = set_of(address - ((word)back << level), level);
            for (Block *block = set; block < set + 2; block++) {
                word start = __atomic_load_n(&block->start, __ATOMIC_ACQUIRE);
                *copy = *block;
                int holds = start > 1 && address - start < copy->size;
                if (holds && __atomic_load_n(&block->start, __ATOMIC_ACQUIRE) == start) return block;
            }
        }
    }
    return NULL;
}

EXPORT void *malloc(size_t size) { return is_chained() ? noted(next.malloc(size), size) : early_block(size); }

EXPORT void *calloc(size_t count, size_t size) {
    return is_chained() ? noted(next.calloc(count, size), count * size) : early_block(count * size);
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
    Block last = old ? forget(old) : (Block){0};
    void *resized = noted(next.realloc(old, size), size);
    if (resized && (word)resized != last.start && (last.borrower || last.lent_at) && !thread.depth) lent_block_freed(&last, CALLER);
    return resized;
}

EXPORT void free(void *pointer) {
    if (!pointer || is_early(pointer) || !is_chained()) return;
    Block last = forget(pointer);
    if ((last.borrower || last.lent_at) && !thread.depth) lent_block_freed(&last, CALLER);
    next.free(pointer);
}
