/* The program's mappings, of buffers too, and its shared virtual memory. They are few, so a list without a lock will do. */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

typedef struct {
    Block block; /* once SVM has been freed, its site says where */
    word origin, maker;
} Area;

int has_other_allocator;
static Area areas[256];
static uint32_t used, has_lost_one, has_freed_svm;
static void *(*next_mmap)(void *, size_t, int, int, int, off_t), *(*next_mremap)(void *, size_t, size_t, int, ...);
static int (*next_munmap)(void *, size_t);

/* An allocator may map memory while it is being looked up itself, so until now the kernel is asked directly. */
__attribute__((constructor)) static void chain(void) {
    next_mmap = next_symbol("mmap"), next_munmap = next_symbol("munmap"), next_mremap = next_symbol("mremap");
}

/* Forgets all that overlaps. With a `caller`, the memory is going, which ends the loans of what it covers. */
static void forget(word start, word size, word caller) {
    for (Area *area = areas; area < areas + used; area++) {
        Block last = area->block;
        if (last.start <= 1 || last.start >= start + size || start >= last.start + last.size + last.slack) continue;
        int is_lent = area->origin == ORIGIN_MAPPING && (last.borrower || last.lent_at);
        if (!__sync_bool_compare_and_swap(&area->block.start, last.start, 0) || !caller || thread.depth) continue;
        if (is_lent && start <= last.start && start + size >= last.start + last.size) lent_block_freed(&last, caller);
    }
}

static void add(word start, word size, word slack, word origin, word maker) {
    forget(start, size + slack, 0);
    for (uint32_t i = 0; i < 2 * LENGTH(areas); i++) { /* the second time round, freed SVM makes way */
        Area *area = &areas[i % LENGTH(areas)];
        word old = area->block.start;
        if (old && (old == 1 || i < LENGTH(areas) || area->origin != ORIGIN_FREED_SVM)) continue;
        if (!__sync_bool_compare_and_swap(&area->block.start, old, 1)) continue;
        *area = (Area){{.start = 1, .size = size, .slack = slack}, origin, maker};
        for (uint32_t seen; (seen = used) <= i % LENGTH(areas);) __sync_bool_compare_and_swap(&used, seen, seen + 1);
        __atomic_store_n(&area->block.start, start, __ATOMIC_RELEASE);
        return;
    }
    has_lost_one = 1;
}

static Area *find(word address, Area *copy) {
    for (Area *area = areas; area < areas + used; area++) {
        word start = __atomic_load_n(&area->block.start, __ATOMIC_ACQUIRE);
        if (start <= 1 || address - start >= area->block.size) continue;
        *copy = *area;
        if (__atomic_load_n(&area->block.start, __ATOMIC_ACQUIRE) == start) return area;
    }
    return NULL;
}

Block *area_at(word address) {
    Area copy, *area = find(address, &copy);
    return area && copy.origin != ORIGIN_FREED_SVM ? &area->block : NULL;
}

int is_freed_svm(word address) {
    Area copy;
    return has_freed_svm && find(address, &copy) && copy.origin == ORIGIN_FREED_SVM;
}

/* An allocator joins mappings that lie side by side, so none is told of once a neighbour may be missing. */
Extent extent_at(word address) {
    Area area;
    if (block_at(address, &area.block)) return (Extent){ORIGIN_HEAP, area.block.start, area.block.size, area.block.slack, {0}, 0, 0};
    Frame place = place_of(address);
    if (place.file) return (Extent){.origin = ORIGIN_MODULE, .place = place};
    if (!find(address, &area) || (has_lost_one && area.origin == ORIGIN_MAPPING)) return (Extent){0};
    return (Extent){area.origin, area.block.start, area.block.size, area.block.slack, place_of(area.maker), area.block.site, area.block.script};
}

void note_svm(const Record *call) {
    word pointer;
    if (call->function == F_clSVMAlloc && call->result) add(call->result, call->arguments[2], 0, ORIGIN_SVM, 0);
    for (word i = 0; call->function == F_clEnqueueSVMFree && i < call->arguments[1]; i++)
        if (peek(&pointer, (word *)call->arguments[2] + i, 8)) forget(pointer, 1, 0);
}

/* Only a buffer's sole mapping counts, since the program may use several as one. */
void note_view(const Slot *memory, const Record *call) {
    int is_own = memory->made.function == F_clCreateBuffer && !(memory->made.arguments[1] & CL_MEM_USE_HOST_PTR);
    if (memory->mapping) forget_view(region->slots[memory->mapping].handle);
    else if (is_own && call->function == F_clEnqueueMapBuffer && blocks(call)) add(call->result, call->arguments[5], 0, ORIGIN_VIEW, 0);
}

void forget_view(word start) {
    Area last;
    if (find(start, &last) && last.origin == ORIGIN_VIEW) forget(start, 1, 0);
}

/* Before the driver gets `clSVMFree`. */
void svm_freed(const Record *call, word caller) {
    Area last, *area = find(call->arguments[1], &last);
    if (!area || last.origin != ORIGIN_SVM || last.block.start != call->arguments[1]) return;
    if (thread.depth > 1 || has_other_allocator) return forget(last.block.start, 1, 0);
    area->block.site = native_site(caller), area->block.script = python_site();
    area->origin = ORIGIN_FREED_SVM, has_freed_svm = 1;
    if (last.block.borrower || last.block.lent_at) lent_block_freed(&last.block, caller);
}

/* A program that chooses the address may be piecing a larger whole together, so it and its neighbours go unknown. */
static void *mapped(void *wanted, size_t size, int protection, int flags, int file, off_t offset, word caller) {
    void *memory = next_mmap ? next_mmap(wanted, size, protection, flags, file, offset)
                             : (void *)syscall(SYS_mmap, wanted, size, protection, flags, file, offset);
    if (memory == MAP_FAILED || mode == MODE_OFF) return memory;
    word slack = -size % getpagesize();
    if (wanted || flags & MAP_HUGETLB) forget((word)memory - 1, size + slack + 2, 0);
    else add((word)memory, size, slack, ORIGIN_MAPPING, caller);
    return memory;
}

EXPORT void *mmap(void *wanted, size_t size, int protection, int flags, int file, off_t offset) {
    return mapped(wanted, size, protection, flags, file, offset, CALLER);
}

EXPORT void *mmap64(void *wanted, size_t size, int protection, int flags, int file, off64_t offset) {
    return mapped(wanted, size, protection, flags, file, offset, CALLER);
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...) {
    va_list more;
    va_start(more, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    forget((word)old, old_size, 0);
    void *memory = next_mremap ? next_mremap(old, old_size, size, flags, wanted) : (void *)syscall(SYS_mremap, old, old_size, size, flags, wanted);
    if (memory != MAP_FAILED) forget((word)memory - 1, size + 2, 0);
    return memory;
}

EXPORT int munmap(void *memory, size_t size) {
    forget((word)memory, size, CALLER);
    return next_munmap ? next_munmap(memory, size) : (int)syscall(SYS_munmap, memory, size);
}
