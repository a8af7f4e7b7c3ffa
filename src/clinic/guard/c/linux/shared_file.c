/* The guard's memory: the file that it shares with the supervisor, and its private tables.
 *
 * The file is large and sparse. Its parts are mapped a window at a time, when they are first used, so that they take
 * little of a limited address space and `mlockall` finds little to lock. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux.h"

#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static const struct {
    word item_size, per_window;
    word overhang; /* bytes by which the last item of a window may reach into the next */
} parts[] = {
    [PART_RINGS] = {RING * sizeof(Record), 32, 0},
    [PART_SLOTS] = {sizeof(Slot), SLOTS_PER_WINDOW, 0},
    [PART_ARENA] = {1, 256 << 10, LONGEST_ENTRY},
    [PART_TRACE_EVENTS] = {sizeof(TraceEvent), 4096, 0},
};

/* All three are constant after the start. */
Region *region;
Tables *tables;
static Descriptor file = {.number = -1};

/* The kernel is asked directly, since these are not the program's mappings and a signal handler may need one. After
 * `mlockall(MCL_FUTURE)` a mapping is filled and locked at once, unless it starts without access. */
static void *map(void *at, size_t size, int flags, int descriptor, word offset) {
    void *memory = (void *)syscall(SYS_mmap, at, size, PROT_NONE, flags | (at ? MAP_FIXED : 0), descriptor, offset);
    if (memory == MAP_FAILED) return NULL;
    syscall(SYS_munlock, memory, size);
    if (mprotect(memory, size, PROT_READ | PROT_WRITE)) {
        syscall(SYS_munmap, memory, size);
        return NULL;
    }
    madvise(memory, size, MADV_DONTDUMP);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void *map_private(size_t size) { return map(NULL, size, PRIVATE, -1, 0); }

void unmap(void *memory, size_t size) { syscall(SYS_munmap, memory, size); }

/* Unlike the guard's sparse tables, such a buffer gains from huge pages. */
void *map_zeros(size_t size) {
    void *memory = map_private(size);
    if (memory) madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *map_shared(word offset, size_t size) {
    return is_still_open(&file) ? map(NULL, size, MAP_SHARED, file.number, offset) : NULL;
}

void discard_shared(void *memory, size_t size) {
    madvise(memory, size, MADV_REMOVE);
    unmap(memory, size);
}

static word limit_of(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

static word window_size(int part) { return parts[part].per_window * parts[part].item_size + parts[part].overhang; }

static int can_spare_memory(void) {
    word needed =
        sizeof *region + sizeof *tables + window_size(PART_RINGS) + window_size(PART_SLOTS) + window_size(PART_ARENA);
    return limit_of(RLIMIT_AS) / LIMIT_DIVISOR >= needed && limit_of(RLIMIT_DATA) / LIMIT_DIVISOR >= sizeof *tables;
}

/* Returns the size of the file, in which each part has its full capacity divided by `divisor`. */
static word lay_out(Placement *placements, word trace_events, word divisor) {
    const word full[] = {[PART_RINGS] = MAX_THREADS,
                         [PART_SLOTS] = MAX_OBJECTS,
                         [PART_ARENA] = ARENA,
                         [PART_TRACE_EVENTS] = trace_events};
    word end = sizeof *region;
    for (size_t part = 0; part < LENGTH(parts); part++) {
        word least = full[part] < parts[part].per_window ? full[part] : parts[part].per_window;
        word capacity = full[part] / divisor > least ? full[part] / divisor : least;
        placements[part] = (Placement){end + -end % getpagesize(), capacity};
        end = placements[part].offset + capacity * parts[part].item_size;
    }
    return end;
}

/* Returns an `OBSTACLE_`, or 0. A file that outgrew RLIMIT_FSIZE would bring SIGXFSZ, so the parts shrink to fit. */
int create_shared_file(word trace_events) {
    Placement placements[LENGTH(parts)];
    word size, largest = limit_of(RLIMIT_FSIZE);
    if (trace_events > MAX_WINDOWS * parts[PART_TRACE_EVENTS].per_window)
        trace_events = MAX_WINDOWS * parts[PART_TRACE_EVENTS].per_window;
    for (word divisor = 1; (size = lay_out(placements, trace_events, divisor)) > largest; divisor *= 2)
        if (divisor > MAX_OBJECTS) return OBSTACLE_FILE_SIZE;
    if (!can_spare_memory()) return OBSTACLE_MEMORY;
    if (!keep_descriptor(&file, memfd_create("clinic", MFD_CLOEXEC))) return OBSTACLE_DESCRIPTORS;
    Region *mapped = ftruncate(file.number, size) ? NULL : map(NULL, sizeof *region, MAP_SHARED, file.number, 0);
    if (mapped && !tables) tables = map_private(sizeof *tables);
    if (!mapped || !tables) return OBSTACLE_MEMORY;
    for (size_t part = 0; part < LENGTH(parts); part++) mapped->parts[part] = placements[part];
    region = mapped;
    return 0;
}

/* Appends the sums of `--profile` to the file. Returns NULL if a limit does not allow that. */
ProfileSums *add_profile_sums(void) {
    word end = lseek(file.number, 0, SEEK_END), offset = end + -end % getpagesize();
    word size = offset + sizeof(ProfileSums);
    if (size > limit_of(RLIMIT_FSIZE) || ftruncate(file.number, size)) return NULL;
    ProfileSums *sums = map_shared(offset, sizeof *sums);
    if (sums) region->profile_offset = offset;
    return sums;
}

/* Returns NULL without `--record`, and if the file cannot be mapped. A forked child keeps its parent's mapping. */
RunCounts *map_run_counts(void) {
    static RunCounts *counts; /* under the start lock */
    const char *path = getenv(RECORD_VARIABLE);
    int descriptor = path && !counts ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0) return counts;
    if (lseek(descriptor, 0, SEEK_END) == sizeof *counts) counts = map(NULL, sizeof *counts, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return counts;
}

int shared_file_descriptor(void) { return file.number; }

void close_shared_file(void) { close_descriptor(&file); }

static char *map_window(int part, word number) {
    word offset = region->parts[part].offset + number * parts[part].per_window * parts[part].item_size;
    word lead = offset % getpagesize();
    char *memory =
        is_still_open(&file) ? map(NULL, lead + window_size(part), MAP_SHARED, file.number, offset - lead) : NULL;
    char *first = NULL;
    if (!memory) return NULL;
    if (atomic_compare_exchange_strong(&tables->windows[part][number], &first, memory + lead)) return memory + lead;
    unmap(memory, lead + window_size(part));
    return first;
}

/* This takes no lock, and is async-signal-safe. */
void *item_at(int part, word index) {
    if (index >= region->parts[part].capacity) return NULL;
    word number = index / parts[part].per_window;
    char *window = tables->windows[part][number];
    if (!window) window = map_window(part, number);
    return window ? window + index % parts[part].per_window * parts[part].item_size : NULL;
}

/* A thread that has forked inside a call still has pointers into the windows, so it gets blank memory in their place.
 */
void drop_shared_file_after_fork(void) {
    for (size_t part = 0; part < LENGTH(parts); part++)
        for (word number = 0; number * parts[part].per_window < region->parts[part].capacity; number++) {
            char *window = tables->windows[part][number];
            word lead = (word)window % getpagesize();
            if (window && thread.depth) map(window - lead, lead + window_size(part), PRIVATE, -1, 0);
            else if (window) unmap(window - lead, lead + window_size(part));
        }
    syscall(SYS_mmap, region, sizeof *region, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0);
    syscall(SYS_mmap, tables, sizeof *tables, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0);
    close_shared_file();
}
