/* The program's mappings, of buffers too, and its shared virtual memory. They are few, so a list without a lock will do. */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

typedef struct {
    SharedBlock block; /* once SVM has been freed, its site says where */
    _Atomic word origin, maker;
} SharedArea;

typedef struct {
    Block block;
    word origin, maker;
} Area;

_Atomic int has_other_allocator;
static SharedArea areas[256];
static _Atomic uint32_t used, has_lost_one, has_freed_svm;
static void *(*_Atomic next_mmap)(void *, size_t, int, int, int, off_t);
static void *(*_Atomic next_mremap)(void *, size_t, size_t, int, ...);
static int (*_Atomic next_munmap)(void *, size_t);

/* An allocator may map memory while it is being looked up itself, so until now the kernel is asked directly. */
__attribute__((constructor)) static void chain(void) {
    char *pending_error = save_dlerror();
    next_mmap = next_symbol("mmap");
    next_munmap = next_symbol("munmap");
    next_mremap = next_symbol("mremap");
    restore_dlerror(pending_error);
}

static Area copy_area(const SharedArea *area) { return (Area){copy_block(&area->block), area->origin, area->maker}; }

/* Forgets all that overlaps. With a `caller`, the memory is going, which ends the loans of what it covers. */
static void forget(word start, word size, word caller) {
    for (SharedArea *area = areas; area < areas + used; area++) {
        word found = area->block.start;
        if (found <= BLOCK_CLAIMED || found >= start + size || start >= found + area->block.size + area->block.slack) continue;
        Area last = copy_area(area);
        int is_lent = last.origin == ORIGIN_MAPPING && (last.block.borrower || last.block.lent_at);
        if (!atomic_compare_exchange_strong(&area->block.start, &found, 0) || !caller || thread.depth) continue;
        if (is_lent && start <= found && start + size >= found + last.block.size) lent_block_freed(&last.block, caller);
    }
}

static void add(word start, word size, word slack, word origin, word maker) {
    forget(start, size + slack, 0);
    for (uint32_t i = 0; i < 2 * LENGTH(areas); i++) { /* the second time round, freed SVM makes way */
        SharedArea *area = &areas[i % LENGTH(areas)];
        word old = area->block.start;
        if (old && (old == BLOCK_CLAIMED || i < LENGTH(areas) || area->origin != ORIGIN_FREED_SVM)) continue;
        if (!atomic_compare_exchange_strong(&area->block.start, &old, BLOCK_CLAIMED)) continue;
        STORE(area->block.size, size);
        STORE(area->block.slack, slack);
        STORE(area->block.borrower, 0);
        STORE(area->block.lent_at, 0);
        STORE(area->block.site, 0);
        STORE(area->block.script, 0);
        STORE(area->origin, origin);
        STORE(area->maker, maker);
        for (uint32_t seen; (seen = used) <= i % LENGTH(areas);) atomic_compare_exchange_strong(&used, &seen, seen + 1);
        STORE(area->block.start, start);
        return;
    }
    has_lost_one = 1;
}

static SharedArea *find(word address, Area *copy) {
    for (SharedArea *area = areas; area < areas + used; area++) {
        word start = area->block.start;
        if (start <= BLOCK_CLAIMED || address - start >= area->block.size) continue;
        *copy = copy_area(area);
        if (copy->block.start == start && area->block.start == start) return area;
    }
    return NULL;
}

SharedBlock *area_at(word address) {
    Area copy;
    SharedArea *area = find(address, &copy);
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
    if (call->function == F_clSVMAlloc && call->result) add(call->result, ARGUMENT(call, size), 0, ORIGIN_SVM, 0);
    for (word i = 0; call->function == F_clEnqueueSVMFree && i < ARGUMENT(call, num_svm_pointers); i++)
        if (peek(&pointer, (word *)ARGUMENT(call, svm_pointers) + i, 8)) forget(pointer, 1, 0);
}

/* Only a buffer's sole mapping counts, since the program may use several as one. */
void note_view(const Slot *memory, const Record *call) {
    int is_own = memory->made.function == F_clCreateBuffer && !(ARGUMENT(&memory->made, flags) & CL_MEM_USE_HOST_PTR);
    if (memory->mapping) forget_view(slot_at(memory->mapping)->handle);
    else if (is_own && call->function == F_clEnqueueMapBuffer && blocks(call))
        add(call->result, ARGUMENT(call, size), 0, ORIGIN_VIEW, 0);
}

void forget_view(word start) {
    Area last;
    if (find(start, &last) && last.origin == ORIGIN_VIEW) forget(start, 1, 0);
}

/* Before the driver gets `clSVMFree`. */
void svm_freed(const Record *call, word caller) {
    Area last;
    SharedArea *area = find(ARGUMENT(call, svm_pointer), &last);
    if (!area || last.origin != ORIGIN_SVM || last.block.start != ARGUMENT(call, svm_pointer)) return;
    if (thread.depth > 1 || has_other_allocator) return forget(last.block.start, 1, 0);
    area->block.site = native_site(caller);
    area->block.script = python_site();
    area->origin = ORIGIN_FREED_SVM;
    has_freed_svm = 1;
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
