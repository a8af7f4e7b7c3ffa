/* The guard knows no rule. It tracks objects, reduces each call to a shape, and holds new shapes for the supervisor.
 *
 * Each piece of shared state has one locking rule, which its declaration states. docs/guard.md explains them. */
#ifndef GUARD_H
#define GUARD_H
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "layout.h"

#define EXPORT __attribute__((visibility("default")))
/* For code that runs before ThreadSanitizer has started, or that is left by a jump. */
#define UNSANITIZED __attribute__((no_sanitize_thread))
/* The C library's function that the guard interposes, or that of a library which comes in between. */
#define NEXT(function) ({ static _Atomic(void *) cache; (__typeof__(&function))next_in_libc(&cache, #function); })
#define CALLER ((uint64_t)__builtin_return_address(0))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
/* For an atomic variable on a fast path. A plain assignment would be sequentially consistent, which costs a fence. */
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)
/* A function's parameter by its name, or by the name that generate.py gives its role. Without one, -1 and 0. */
#define POSITION(function, name) positions[function][NAME_##name]
#define ARGUMENT_OF(function, arguments, name) argument_at(arguments, POSITION(function, name))
#define ARGUMENT(call, name) ARGUMENT_OF((call)->function, (call)->arguments, name)
#define MAX_FRAMES 32
#define BUCKETS (1u << 18)
#define SHAPES (1u << 15)
#define REMEMBERED_DEAD 16384
#define WATCHED_HANDOVERS 64 /* of one kernel between threads */
#define WATCHED_CALLS 32     /* after each of those */
#define MAX_QUEUE_PROPERTIES 64
#define BINDING_CLASSES 10 /* a kernel has room for 8 << class bindings */
#define MAX_WINDOWS 5000   /* of one part of the shared file */
#define SLOTS_PER_WINDOW 1024
#define LIMIT_DIVISOR 16 /* the guard attaches only if it needs at most this fraction of a resource limit */

/* Every argument travels as one word, and every function is called through one type. */
_Static_assert(sizeof(void *) == 8, "the guard needs a 64-bit platform");
typedef uint64_t word;
typedef word (*Real)(word, word, word, word, word, word, word, word, word, word, word, word, word, word);

static inline word invoke(Real real, const word *a) {
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
}

typedef struct {
    uint8_t role, kind, words, word_slot;
    int8_t link, id_slot;
    uint8_t narrow;
} Parameter;

typedef struct {
    const char *name;
    uint8_t action, traits, core, makes, returns_status, count;
    uint8_t host; /* the position of its host pointer or its answer, or 0 */
    Parameter parameters[MAX_ARGUMENTS];
} Function;

/* A read or write in progress that may run into memory which is not there. */
typedef struct {
    void *jump[5];
    word start, size; /* a fault outside of this range is not the guard's */
    int is_offered;   /* the program's own handler gets the fault first */
    int repeats;      /* how often that has had the same one */
} Recovery;

/* All of it is the thread's own, and that of signal handlers which run on the thread. */
typedef struct {
    Record *ring;
    Recovery *volatile recovery;
    volatile word fault_address; /* of the last fault that the guard recovered from */
    word missing;                /* the first address in the arguments of its call that could not be read */
    void *signal_stack;
    uint32_t cursor, depth, ring_number;
    uint32_t entered; /* one more than the function that was last passed to a loader, until a callback runs */
    uint8_t talking, callbacks, uses_signal_stack;
    uint8_t in_program; /* a callback or a fault handler of the program's is running inside the guard's code */
    uint32_t number, launches;
    Lesson lesson;
    word small_blocks; /* that it has allocated before its first call */
    Moment *moment;    /* of its innermost call */
} Thread;

#define BLOCK_FIELDS(QUALIFIER)                                                                                        \
    QUALIFIER word start, size;                                                                                        \
    QUALIFIER word borrower; /* the id of a memory object that lives in it */                                          \
    QUALIFIER word lent_at;  /* the sequence number of the last command that was given it and did not block */         \
    QUALIFIER uint32_t slack, lent_by, site, script;

/* A piece of the program's memory. A thread claims a shared one by exchanging its start for BLOCK_CLAIMED, and
 * publishes it by storing the start last. A reader's copy is sound if the start was the same before and after. */
typedef struct { BLOCK_FIELDS(_Atomic) } SharedBlock;
typedef struct { BLOCK_FIELDS() } Block;
#define BLOCK_CLAIMED 1

/* A stack that was unwound once, with where its return addresses lie, so that it can be recognised cheaply. */
typedef struct {
    word top, addresses[MAX_FRAMES];
    uint32_t distances[MAX_FRAMES], count, site;
} KnownStack;

enum { DETOUR_WATCH = 1, DETOUR_TRACE = 2 }; /* reasons for which no call takes the fast path */

/* What the supervisor does not read. All zeros is the state at the start, and in the child after a fork. */
typedef struct {
    /* Atomic. */
    _Atomic uint32_t buckets[BUCKETS]; /* changed under the table lock, and read without it */
    _Atomic uint32_t detours, arena_used;
    _Atomic word shapes[SHAPES][2];
    struct { _Atomic word key; _Atomic uint32_t offset; } interned[1 << 17];
    _Atomic(char *) windows[PART_MOMENTS + 1][MAX_WINDOWS]; /* the first item of each */
    _Atomic(Moment *) running;                              /* the commands whose events the guard holds */
    _Atomic int until_collecting;                           /* commands */

    /* Under the table lock. */
    uint32_t dead[REMEMBERED_DEAD], free_slots, stacks_added, frees_added;
    word serial, deaths, last_callback, forgotten_at;
    word queues;              /* one that is out of order counts twice */
    word numbered, all_ended; /* commands, as in a `Past` */
    Past ended;               /* what the program may know to have ended */
    struct { word spot, low, high; } trusted[1 << 10];
    KnownStack stacks[128][48];
    Binding *free_bindings[BINDING_CLASSES];

    /* Under the start lock of process.c. */
    uint8_t rings_taken[MAX_THREADS];
} Tables;

#pragma GCC visibility push(hidden)

/* table.c, which is generated */
extern const Function functions[FUNCTION_COUNT];
extern const int8_t positions[FUNCTION_COUNT][NAME_COUNT];
extern const char *const risky_prefixes[], *const harmless_names[];
int kind_of_answer(word query);

/* process.c */
enum { MODE_UNSTARTED, MODE_ON, MODE_OFF };
extern _Atomic int mode;
/* No other lock is taken, and no code but the guard's own runs, while a thread holds this one. So it is safe to take
 * anywhere, as in a driver's callback or in `free`. */
extern pthread_mutex_t table_lock;
extern __thread Thread thread;
int start_thread(void);

/* shared_file.c: both pointers are constant after the start */
extern Region *region;
extern Tables *tables;
void *map_private(size_t size);
void unmap(void *memory, size_t size);
int create_shared_file(word moments);
int shared_file_descriptor(void);
void *item_at(int part, word index);
void close_shared_file(void);
void drop_shared_file_after_fork(void);

/* descriptors.c */
typedef struct {
    int number; /* or -1 */
    word device, inode;
} Descriptor;
int keep_descriptor(Descriptor *kept, int opened);
int is_still_open(const Descriptor *kept);
void close_descriptor(Descriptor *kept);

/* call.c */
void place(Record *call, word caller);
word guard_call(unsigned function, word *arguments, Real real, word caller);
word set_kernel_argument(word kernel, word index, word size, word value, word caller);

/* shape.c: under the table lock */
word capture(Record *call);

/* objects.c: under the table lock */
Slot *add_object(word handle, int kind, Slot *parent, const Record *made);
Slot *adopt_object(word handle, int kind);
void settle(Slot *object);
void add_mapping(Slot *memory, const Record *call);
void remove_mapping(Slot *memory, word pointer);
Binding *binding_of(Slot *kernel, word index);

/* effects.c: under the table lock */
void before_driver(Record *call);
void after_driver(Record *call, word shape, const word *arguments);

/* callbacks.c */
typedef struct Callback Callback;
Callback *wrap_callback(const Record *call, word *arguments);
void callback_call_returned(Callback *callback, int status);

/* heap.c */
SharedBlock *block_at(word address, Block *copy);

/* areas.c */
extern _Atomic int has_other_allocator; /* an extension's, which may hand out the address of freed SVM again */
SharedBlock *area_at(word address);
Extent extent_at(word address);
int is_freed_svm(word address);
void note_view(const Slot *memory, const Record *call);
void forget_view(word start);
void note_svm(const Record *call);
void svm_freed(const Record *call, word caller);

/* spots.c: the first two take the table lock */
int is_trusted(const Record *call, word spot);
int trust(word spot);
int is_awaited(const Record *call);

/* loans.c: under the table lock, but for the last */
word host_memory_token(Record *call);
void note_new_memory(Slot *memory, const Record *call);
void note_command(const Record *call);
void note_sharing(const Record *call);
void lent_block_freed(const Block *block, word caller);

/* waits.c: under the table lock */
word wait_token(Record *call);
void note_waiting(const Record *call);
word count_listed_events(const Record *call);
Slot *listed_event(const Record *call, word index);

/* turns.c: under the table lock, but for the first */
void watch_turn(Record *call, Slot *kernel, word caller);
word turn_token(Record *call, Slot *kernel);

/* order.c: under the table lock */
void note_new_queue(Slot *queue, const Record *call);
word order_token(Record *call);
Past note_accesses(const Record *call);
void note_wait(const Record *call);

/* stand_ins.c: these take the table lock */
int add_stand_in(word id, word handle, const char *options, size_t length);
word original_of(word handle);
void use_stand_in(unsigned function, word *arguments);
void hide_stand_ins(const Record *call, const word *arguments, word caller);

/* channel.c */
int open_channel(void);
int send_shared_file(int descriptor);
void close_channel(void);
void report_unattached(int obstacle);
void drop_channel_after_fork(void);
Message hold(unsigned op, word subject, word caller);

/* trace.c, profiling.c and disguise.c */
word now(void);
Moment *begin_moment(const Record *call);
void describe_moment(const Record *call);
void end_moment(const Record *call, Moment *outer);
word invoke_traced(unsigned function, Real real, const word *arguments, word caller);
void add_profiling(Moment *moment, word *arguments, word *list);
word invoke_disguised(unsigned function, Real real, word *arguments);

/* checkpoint.c */
int keep_told(const char *text, size_t length);

/* sites.c and python.c */
uint32_t interned(word key);
uint32_t intern(word key, const void *data, size_t size);
uint32_t intern_stack(word key, const Frame *frames, size_t count);
uint32_t native_site(word caller);
uint32_t final_site(int *is_in_handler);
uint32_t site_of_instruction(word address);
size_t live_frames(word caller, LiveFrame *frames, size_t limit);
uint32_t python_site(void);
uint32_t python_site_if_gil_is_held(void);
void describe_arrays(word pointer, const word *stack, char *text, size_t room);

/* modules.c */
void find_executable(void);
Frame place_of(word address);
void *next_in_libc(_Atomic(void *) *cache, const char *name);

/* signals.c */
void watch_signals(void);
void own_signals_after_fork(void);
void trap(void);
int are_faults_caught(void);
int is_attached_process(void);
int has_programs_handler(int number);
void share_signal_handlers(void); /* tells the supervisor of those that were installed before the first call */

/* endings.c */
void note_signal(int number, const siginfo_t *info, const void *context, int is_fatal);
void note_signal_handled(int number);
void note_exit(int status, void *unused);
void forget_ending_after_fork(void);

/* signal_stack.c */
extern _Atomic int has_onstack_handler; /* the program has one, for any signal */
void add_signal_stack(void);
void disable_signal_stack(void);
void free_signal_stack(void);

/* peek.c */
int recover_from_fault(int number, const siginfo_t *info, void *context, int has_handler);
int has_fault_handler(void);
int guarded(void (*work)(void *), void *argument);
int peek(void *to, const void *from, size_t size);
int peek_argument(word values[2], const void *from, size_t size);
int measure_text(const char *text, size_t limit, size_t *length);
int probe(void *to, word from, size_t size);
int read_safely(void *to, word from, size_t size);
int measure_text_safely(word text, size_t limit, size_t *length);
int read_as_driver(void *to, word from, size_t size);
int write_as_driver(word to, const void *from, size_t size);
int measure_text_as_driver(word text, size_t limit, size_t *length);

/* dlerror.c */
char *save_dlerror(void);
void restore_dlerror(char *saved);

/* loader.c */
extern _Atomic(Real) reals[FUNCTION_COUNT];
void *next_symbol(const char *name);
Real real_function(unsigned function, word caller);
Real drivers_own(unsigned function, word handle, word caller);
word wrap_extension(const char *name, word address);

#pragma GCC visibility pop

static inline word mix(word hash, word value) {
    __uint128_t product = (__uint128_t)(hash ^ 0x9e3779b97f4a7c15u) * (value ^ 0xd1b54a32d192ed03u);
    return ((word)product ^ (word)(product >> 64)) + hash;
}

static inline word argument_at(const word *arguments, int position) { return position < 0 ? 0 : arguments[position]; }

static inline int is_tracing(void) { return LOAD(tables->detours) & DETOUR_TRACE; }

static inline _Atomic uint32_t *bucket_of(word handle) { return &tables->buckets[handle * 0x9e3779b97f4a7c15u >> 46]; }

/* NULL if no slot with this index has been made. */
static inline Slot *slot_at(uint32_t index) {
    Slot *window = (Slot *)LOAD(tables->windows[PART_SLOTS][index / SLOTS_PER_WINDOW]);
    return window ? window + index % SLOTS_PER_WINDOW : NULL;
}

/* Slots never move, so this is safe without the lock too, though it may then miss an object. Only a slot's atomic
 * fields may be used without the lock. */
static inline Slot *find_object(word handle) {
    uint32_t index = LOAD(*bucket_of(handle));
    for (int steps = 0; index && steps < 1000; steps++) {
        Slot *slot = slot_at(index);
        if (slot->handle == handle) return slot;
        index = slot->chain;
    }
    return NULL;
}

static inline Slot *object_by_id(word id) {
    Slot *slot = id ? slot_at(id % MAX_OBJECTS) : NULL;
    return slot && slot->id == id ? slot : NULL;
}

static inline int blocks(const Record *call) { return ARGUMENT(call, blocking) != 0; }

/* With a vendor's flag, such as CL_MEM_EXT_PTR_XILINX, `host_ptr` may lead to a descriptor and not to the data. */
static inline int has_vendor_flags(const Record *call) {
    return functions[call->function].makes == KIND_MEMORY && ARGUMENT(call, flags) & UNKNOWN_MEM_FLAGS;
}

/* How much lies behind a call's host pointer, or 0 if no single argument says so. */
static inline word host_size(const Record *call) {
    int action = functions[call->function].action;
    return action == ACTION_TRANSFER || action == ACTION_BUFFER ? ARGUMENT(call, size) : ARGUMENT(call, param_value_size);
}

static inline Block copy_block(const SharedBlock *block) {
    return (Block){block->start, block->size,    block->borrower, block->lent_at,
                   block->slack, block->lent_by, block->site,     block->script};
}

static inline word object_token(const Slot *object) { return object ? object->digest + object->state + (object->marks & MARK_FREED) : 0; }

/* Of a buffer that is given to a kernel, only its marks, its content and whether it is mapped matter to a rule. */
static inline word argument_token(const Slot *object) {
    if (!object || !object->size) return object_token(object);
    return mix(object->context, object->state | (word)object->content << 32 | object->marks << 8 | (object->mapping != 0) << 4);
}

/* The shape of clSetKernelArg. `value` is what `pointer` points to, if `size` is that of a handle. */
static inline word binding_shape(const Slot *kernel, word index, word size, word pointer, word value, const Slot *bound) {
    word content = bound ? (bound->size ? mix(bound->context, bound->state) : object_token(bound)) : value ? 1 : 2 + (pointer != 0) + 2 * region->header.failed_creations;
    return mix(mix(object_token(kernel) + index, size), content);
}

/* NULL if the kernel has no room for it yet. A vector of bindings is never unmapped, and has its length before it. */
static inline Binding *existing_binding(const Slot *kernel, word index) {
    Binding *bindings = (Binding *)kernel->bindings;
    return bindings && index < bindings[-1].size ? bindings + index : NULL;
}

static inline int is_handed_over(const Slot *kernel, const Binding *binding) {
    uint32_t setter = binding ? binding->setter.thread : 0;
    return setter && setter != thread.number && kernel->handovers < WATCHED_HANDOVERS;
}

static inline void set_setter(Setter *to, word content, uint32_t number, uint32_t launches, uint32_t site, uint32_t script) {
    STORE(to->content, content);
    STORE(to->thread, number);
    STORE(to->launches, launches);
    STORE(to->site, site);
    STORE(to->script, script);
}

static inline void copy_setter(Setter *to, const Setter *from) {
    set_setter(to, from->content, from->thread, from->launches, from->site, from->script);
}

static inline void set_value(Binding *binding, word how, word size, word value, word id) {
    STORE(binding->how, how);
    STORE(binding->size, size);
    STORE(binding->value, value);
    STORE(binding->id, id);
}

/* `call` is a clSetKernelArg that has succeeded, with these arguments. */
static inline void set_binding(Slot *kernel, Binding *binding, const Record *call, word size, word pointer) {
    if (is_handed_over(kernel, binding)) {
        kernel->handovers++;
        kernel->watched = WATCHED_CALLS;
    }
    if (binding->setter.thread != thread.number) copy_setter(&binding->displaced, &binding->setter);
    set_value(binding, pointer ? BOUND_BYTES : BOUND_NO_VALUE, size, call->words[0], call->ids[1]);
    set_setter(&binding->setter, call->words[1], thread.number, thread.launches, call->site, call->script);
}

#endif
