/* The types and the global state that all parts of the guard share. docs/guard.md describes the whole.
 *
 * The guard intercepts each OpenCL call, tracks objects, and reduces the call to a call key: a hash of all that the
 * rules read. It holds a call whose key is new, so that the supervisor can run the rules on it. The rules are in
 * Python, but `track/` detects the conditions for those that depend on every call, such as races and early frees.
 *
 * Each piece of shared state has one locking rule, which its declaration states. */
#ifndef GUARD_H
#define GUARD_H
#include <stdatomic.h>
#include <stddef.h>

#include "layout.h" /* generated from guard/layout/ and the API table */

#define EXPORT __attribute__((visibility("default")))
#define CALLER ((uint64_t)__builtin_return_address(0))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* For an atomic variable on a fast path. A plain assignment would be sequentially consistent, which costs a fence. */
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)

/* A parameter's position and value, by its name in the API or by the name that generate.py gives its role. If the
 * function has no such parameter, the position is -1 and the value 0. */
#define POSITION(function, name) positions[function][NAME_##name]
#define ARGUMENT_OF(function, arguments, name) argument_at(arguments, POSITION(function, name))
#define ARGUMENT(call, name) ARGUMENT_OF((call)->function, (call)->arguments, name)

#define MAX_FRAMES 32         /* that are kept of a call's native stack */
#define BUCKET_BITS 18        /* the hash table of objects has 2 to this power buckets */
#define CACHE_SETS (1u << 15) /* the call cache has two keys in each set */
#define QUARANTINE_SIZE 16384 /* the number of released objects whose slots are kept */
#define BINDING_CLASSES 10    /* an array of bindings of class n has the length 8 << n */
#define POOL_CLASSES 32       /* a block of class n takes 2 to the power of n bytes */
#define MAX_WINDOWS 5000      /* separately mapped pieces of one part of the shared file */
#define SLOTS_PER_WINDOW 1024
#define GOLDEN_RATIO 0x9e3779b97f4a7c15u /* as a 64-bit fraction: the multiplier of Fibonacci hashing */

/* Every argument is passed as one word, and every function of the loader or a driver is called through `Real`. */
_Static_assert(sizeof(void *) == 8, "the guard needs a 64-bit platform");
typedef uint64_t word;
typedef word (*Real)(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word);

/* One parameter of an OpenCL function, from the API table. */
typedef struct {
    uint8_t role, kind; /* a `ROLE_`, and for handles a `KIND_` */
    uint8_t words;      /* the length of the array that it points to, if that is copied into the record */
    uint8_t word_slot;  /* where the copy starts in `Record.words` */
    int8_t link;        /* the position of the parameter that gives its length, or -1 */
    int8_t id_slot;     /* where its object's id goes in `Record.ids` */
    uint8_t narrow;     /* it has 32 bits, so the upper half of its register is undefined */
} Parameter;

/* One OpenCL function, from the API table. */
typedef struct {
    const char *name;
    uint8_t action;  /* an `ACTION_`, which generate.py explains */
    uint16_t traits; /* likewise, `TRAIT_` bits */
    uint8_t core;    /* it is no extension */
    uint8_t makes;   /* the `KIND_` of object that it returns */
    uint8_t returns_status;
    uint8_t count; /* of its parameters */
    uint8_t host;  /* the position of its host pointer or its `param_value`, or 0 */
    Parameter parameters[MAX_ARGUMENTS];
} Function;

/* For `--profile`: a thread's last command, if that was a launch and the only command since a wait. */
typedef struct {
    word sequence, queue;
    word time;              /* on the device, once that is known */
    word lost;              /* by the wait after it */
    uint32_t row, wait_row; /* of the profile */
    int has_commands;       /* the thread has enqueued some command since its last wait */
} LoneLaunch;

/* For `--profile`: data that the program has read from a buffer. */
typedef struct {
    word address, size, hash, context, row;
} Download;

/* The state of one thread. Only that thread uses it, and signal handlers that run on the thread. */
typedef struct {
    Record *ring;            /* its recent calls, in the shared file; NULL before its first call */
    uint32_t cursor;         /* counts the records that it has taken from the ring */
    uint32_t ring_number;    /* which ring that is */
    uint32_t number;         /* the operating system's thread id */
    uint32_t depth;          /* of calls in progress, which nest when a driver or a callback calls OpenCL */
    uint32_t forwarded;      /* 1 + the function that was last passed to a loader, until a callback runs */
    uint32_t launches;       /* that it has made */
    uint8_t in_conversation; /* with the supervisor */
    uint8_t in_own_call;     /* the driver is running a call that the guard has made for itself */
    uint8_t callbacks;       /* the number of event callbacks that it is inside of */
    uint8_t in_program;      /* a callback or a fault handler of the program's is running inside the guard's code */
    uint8_t is_drivers;      /* under `--record`: a driver has started this thread */
    uint8_t uses_signal_stack;
    SitePolicy site_policy;  /* the last one that the supervisor sent */
    struct Plan *new_plan;   /* that the supervisor has just sent for its launch */
    TraceEvent *trace_event; /* of its innermost call */
    LoneLaunch lone_launch;
    word missing;                /* the first address in the arguments of its call that could not be read */
    volatile word fault_address; /* of the last fault that the guard recovered from */

    /* Only the operating system's folder uses these. */
    struct Recovery *volatile recovery; /* the read or write in progress that may fault */
    void *signal_stack;
    word small_blocks; /* that it has allocated before its first call */
} Thread;

#define BLOCK_FIELDS(QUALIFIER)                                                                                        \
    QUALIFIER word start, size;                                                                                        \
    QUALIFIER word memory_id;        /* of a memory object that uses it through CL_MEM_USE_HOST_PTR */                 \
    QUALIFIER word command_sequence; /* of the last non-blocking command that was given it */                          \
    QUALIFIER uint32_t slack;        /* the allocator's padding after `size` */                                        \
    QUALIFIER uint32_t command_function, stack_id, py_stack; /* of that command */

/* An allocation of the program's: a heap block, a mapping or SVM. A thread claims one by exchanging its start for
 * BLOCK_CLAIMED, and publishes it by storing the start last. */
typedef struct {
    BLOCK_FIELDS(_Atomic)
} SharedBlock;
#define BLOCK_CLAIMED 1

/* A reader's copy of a `SharedBlock`. It is consistent if the start was the same before and after the copying. */
typedef struct {
    BLOCK_FIELDS()
} Block;

/* A stack that has been unwound once. If the same return addresses are found at the same distances from `top`, it is
 * the same stack, and need not be unwound again. */
typedef struct {
    word top, addresses[MAX_FRAMES];
    uint32_t distances[MAX_FRAMES], count, stack_id;
} KnownStack;

enum { SLOW_FOR_WATCH = 1, SLOW_FOR_TRACE = 2 }; /* reasons for which no call takes the fast path */

/* Room for the operating system's objects. A lock of zeros is free. */
typedef struct {
    word opaque[8];
} Lock;
typedef struct {
    word opaque[4];
} Semaphore;

/* The state of `saved/`. */
typedef struct {
    _Atomic int uses_svm;

    /* Under the table lock. */
    struct Allocation *allocations; /* of SVM, sorted by address */
    word allocation_count;
    int has_unseen_build; /* of a program that had been built before */
    int has_blank_allocations;
} SavedState;

/* The state of `sanitize/`. */
typedef struct {
    /* Atomic. */
    _Atomic(struct Area *) areas; /* a list that only grows */
    _Atomic word plans_ended;     /* how often all plans have been dropped */
    _Atomic int has_several_queues;
    _Atomic int has_dead_context;            /* of which the supervisor has not been told */
    _Atomic int has_due_destructor;          /* a memory object with a destructor callback has just been released */
    _Atomic(StorageState *) dead_storages;   /* whose init shadows must be released; changed under the table lock */
    _Atomic(struct LateWrite *) late_writes; /* that must be sent at once; changed under the table lock */
    _Atomic int has_monitor, is_monitor_idle, has_exited;
    _Atomic uint32_t endings_requested, endings_served;

    /* Under the table lock. */
    struct CommandBuffer *command_buffers;

    Lock shadow_lock; /* held while an init shadow is created or brought up to date */
    Semaphore wakes_monitor;
} Sanitizer;

typedef struct {
    word state_hash, index; /* of a kernel, and of its `KernelCounts` */
} KnownKernel;

/* The state of `capture/`. */
typedef struct {
    RunCounts *counts; /* constant after the start; NULL without `--record` */

    /* Atomic. capture/turns.c explains the first five. */
    _Atomic uint32_t holder;   /* the thread that has the turn, or 0 */
    _Atomic uint32_t entering; /* the number of commands that other threads are enqueuing */
    _Atomic word progress;     /* changes while the holder gets on */
    _Atomic int is_turn_wanted, is_disturbed;
    _Atomic(PrintLog *) print_log;
    _Atomic word libraries_seen;               /* by linux/driver_output.c */
    _Atomic(struct LateOutputs *) oldest_late; /* a list that is changed under the table lock */

    /* Under the table lock. */
    struct LateOutputs *newest_late;
    KnownKernel kernels[1 << 12];
    int has_unseen_writes;  /* a command has run that may have written any storage */
    int has_unrecorded_svm; /* or any SVM allocation */

    Lock releasing_lock; /* held while entries are removed from the list; nothing waits for it */
} Capturer;

/* The process's state that the supervisor does not read. It is all zeros at the start, and in the child of a fork. */
typedef struct {
    /* Atomic. */
    _Atomic uint32_t buckets[1u << BUCKET_BITS]; /* of slots; changed under the table lock, and read without it */
    _Atomic uint32_t slow_path_reasons, arena_used;
    _Atomic uint32_t modes;                 /* the supervisor's last `ANSWER_` bits for the whole process */
    _Atomic uint32_t long_conversations;    /* counts their starts and their ends, so it is odd during one */
    _Atomic int is_invoking;                /* the driver is running a call that the supervisor has asked for */
    _Atomic word call_cache[CACHE_SETS][2]; /* the call keys and call-site keys that need not be held again */
    struct {
        _Atomic word key;
        _Atomic uint32_t offset;
    } interned[1 << 17];                                         /* the index of the arena */
    _Atomic(char *) windows[PART_TRACE_EVENTS + 1][MAX_WINDOWS]; /* the first item of each window that is mapped */
    _Atomic(TraceEvent *) running; /* the list of traced commands whose events the guard has retained */
    _Atomic int until_collecting;  /* the number of commands before that list is looked at again */

    /* Under the table lock. */
    uint32_t quarantine[QUARANTINE_SIZE]; /* a ring of the indices of dead slots */
    word recorded_releases;               /* of memory objects with MEMORY_FLAG_RECORDED */
    uint32_t free_slots;                  /* the index of the first slot in the free list */
    uint32_t stacks_added, frees_added;   /* these choose which entry of `stacks` or `Region.frees` is replaced */
    word serial;                          /* of the newest object's id */
    word quarantined;                     /* the number of objects that have entered the quarantine */
    word last_callback;                   /* the id of the event that was last given a callback */
    word cache_cleared_at;                /* a sequence number */
    word queues;                          /* how many were created; one that is out of order counts twice */
    word last_command;                    /* the newest command's number, as in a `CompletedSet` */
    word all_completed_to;                /* the program may know that all commands up to this number have completed */
    CompletedSet completed;               /* and that these have */
    struct {
        word site_key, low, high;
    } site_ranges[1 << 10]; /* see site_cache.c */
    KnownStack stacks[128][48];
    Binding *free_bindings[BINDING_CLASSES];
    void *pool[POOL_CLASSES];        /* the free lists of pool.c */
    int64_t step_results[MAX_STEPS]; /* of the launch filter that is running */
    Download downloads[256];         /* by a hash of the address */

    ProfileSums *profile; /* constant after the start; NULL without `--profile` */

    /* Under the start lock of process.c. */
    uint8_t rings_taken[MAX_THREADS];

    SavedState saved;
    Sanitizer sanitizer;
    Capturer capturer;
} Tables;

#pragma GCC visibility push(hidden)

enum { MODE_UNSTARTED, MODE_ON, MODE_OFF }; /* before the first call, attached, and only forwarding calls */
extern _Atomic int mode;
extern __thread Thread thread;
extern Region *region; /* constant after the start */
extern Tables *tables; /* likewise */

/* table.c, which is generated */
extern const Function functions[FUNCTION_COUNT];
extern const int8_t positions[FUNCTION_COUNT][NAME_COUNT];
extern const char *const risky_prefixes[], *const harmless_names[];
int kind_of_answer(word query);                  /* the `KIND_` of the handles that a query returns, if any */
unsigned enqueuing_function(unsigned recording); /* the core function for the same command */

#pragma GCC visibility pop

static inline word invoke(Real real, const word *a) {
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}

/* Adds a value to a hash, by folding the halves of a 128-bit product. */
static inline word mix(word hash, word value) {
    __uint128_t product = (__uint128_t)(hash ^ GOLDEN_RATIO) * (value ^ 0xd1b54a32d192ed03u);
    return ((word)product ^ (word)(product >> 64)) + hash;
}

static inline word argument_at(const word *arguments, int position) { return position < 0 ? 0 : arguments[position]; }

/* Whether the thread's call was made from inside another, or from a callback. The driver may then hold its locks. */
static inline int is_in_callback(void) { return thread.depth > 1 || thread.in_program; }

static inline int is_blocking(const Record *call) { return ARGUMENT(call, blocking) != 0; }

/* With a vendor's flag, such as CL_MEM_EXT_PTR_XILINX, `host_ptr` may point to a descriptor and not to the data. */
static inline int has_vendor_flags(const Record *call) {
    return functions[call->function].makes == KIND_MEMORY && ARGUMENT(call, flags) & UNKNOWN_MEM_FLAGS;
}

/* The number of bytes that a call uses behind its host pointer, or 0 if no single argument says so. */
static inline word host_size(const Record *call) {
    int action = functions[call->function].action;
    if (action == ACTION_TRANSFER || action == ACTION_BUFFER) return ARGUMENT(call, size);
    return ARGUMENT(call, param_value_size);
}

static inline Block copy_block(const SharedBlock *block) {
    return (Block){
        .start = block->start,
        .size = block->size,
        .memory_id = block->memory_id,
        .command_sequence = block->command_sequence,
        .slack = block->slack,
        .command_function = block->command_function,
        .stack_id = block->stack_id,
        .py_stack = block->py_stack,
    };
}

#define STACK_REACH (1 << 20) /* an address at most this far above a frame is taken to be on the same stack */

/* Whether a value could be a host pointer. layout/host_memory.py has the bounds and their reasons. */
static inline int looks_like_address(word value) { return value >= LOWEST_ADDRESS && !(value >> ADDRESS_BITS); }

#endif
