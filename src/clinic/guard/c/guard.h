/* The guard knows no rule. It tracks objects, reduces each call to a shape, and holds new shapes for the supervisor. */
#ifndef GUARD_H
#define GUARD_H
#include <pthread.h>
#include <stddef.h>

#include "layout.h"

#define EXPORT __attribute__((visibility("default")))
#define CALLER ((uint64_t)__builtin_return_address(0))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MAX_FRAMES 32
#define BUCKETS (1u << 18)
#define SHAPES (1u << 15)
#define REMEMBERED_DEAD 16384
#define WATCHED_HANDOVERS 64 /* of one kernel between threads */
#define WATCHED_CALLS 32     /* after each of those */
#define MAX_QUEUE_PROPERTIES 64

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

typedef struct {
    Record *ring;
    void **recovery; /* where to go if the memory that the guard is reading turns out not to be there */
    void *signal_stack;
    uint32_t cursor, depth;
    uint32_t entered; /* one more than the function that was last passed to a loader, until a callback runs */
    uint8_t talking, callbacks;
    uint32_t number, launches;
    Lesson lesson;
    word small_blocks; /* that it has allocated before its first call */
    Moment *moment;    /* of its innermost call */
} Thread;

typedef struct {
    word start, size; /* a start of 1 is a block that is being written */
    word borrower;    /* the id of a memory object that lives in it */
    word lent_at;     /* the sequence number of the last command that was given it and did not block */
    uint32_t slack, lent_by, site, script;
} Block;

/* A stack that was unwound once, with where its return addresses lie, so that it can be recognised cheaply. */
typedef struct {
    word top, addresses[MAX_FRAMES];
    uint32_t distances[MAX_FRAMES], count, site;
} KnownStack;

enum { DETOUR_WATCH = 1, DETOUR_TRACE = 2 }; /* reasons for which no call takes the fast path */

/* What the supervisor does not read. All zeros is the state at the start, and in the child after a fork. */
typedef struct {
    uint32_t buckets[BUCKETS], dead[REMEMBERED_DEAD], detours, free_slots, arena_used, stacks_added;
    word shapes[SHAPES][2], serial, deaths, last_callback, forgotten_at;
    word queues; /* one that is out of order counts twice */
    word numbered, all_ended; /* commands, as in a `Past` */
    Past ended;               /* what the program may know to have ended */
    struct { word spot, low, high; } trusted[1 << 10];
    struct { word key; uint32_t offset; } interned[1 << 17];
    KnownStack stacks[128][48];
    Moment *running;       /* the commands whose events the guard holds */
    int until_collecting;  /* commands */
    uint8_t rings_taken[MAX_THREADS];
} Tables;

#pragma GCC visibility push(hidden)

/* table.c, which is generated */
extern const Function functions[FUNCTION_COUNT];
extern const char *const risky_prefixes[], *const harmless_names[];
int kind_of_answer(word query);

/* process.c */
enum { MODE_UNSTARTED, MODE_ON, MODE_OFF };
extern int mode;
extern Region *region;
extern Tables *tables;
extern pthread_mutex_t table_lock;
extern __thread Thread thread;
int start_thread(void);

/* call.c */
Record *next_record(unsigned function);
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
Block *block_at(word address, Block *copy);

/* areas.c */
extern int has_other_allocator; /* an extension's, which may hand out the address of freed SVM again */
Block *area_at(word address);
Extent extent_at(word address);
int is_freed_svm(word address);
void note_view(const Slot *memory, const Record *call);
void forget_view(word start);
void note_svm(const Record *call);
void svm_freed(const Record *call, word caller);

/* spots.c */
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
int list_position(const Function *function);
Slot *listed_event(const Record *call, int at, word index);

/* turns.c: under the table lock, but for the first */
void watch_turn(Record *call, Slot *kernel, word caller);
word turn_token(Record *call, Slot *kernel);

/* order.c: under the table lock */
void note_new_queue(Slot *queue, const Record *call);
word order_token(Record *call);
Past note_accesses(const Record *call);
void note_wait(const Record *call);

/* stand_ins.c */
int add_stand_in(word id, word handle, const char *options, size_t length);
word original_of(word handle);
void use_stand_in(unsigned function, word *arguments);
void hide_stand_ins(const Record *call, const word *arguments, word caller);

/* channel.c */
int open_channel(int memory);
void drop_channel_after_fork(void);
Message hold(unsigned op, word subject, word caller);

/* trace.c, profiling.c and disguise.c */
extern Moment *moments; /* NULL without a trace */
word now(void);
size_t trace_size(void);
void start_trace(void);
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
uint32_t final_site(void);
Frame place_of(word address);
size_t live_frames(word caller, LiveFrame *frames, size_t limit);
uint32_t python_site(void);
void describe_arrays(word pointer, const word *stack, char *text, size_t room);

/* signals.c */
void watch_signals(void);
void own_signals_after_fork(void);

/* peek.c */
int guarded(void (*work)(void *), void *argument);
int peek(void *to, const void *from, size_t size);
int peek_argument(word values[2], const void *from, size_t size);
int probe(void *to, word from, size_t size);
int measure_text(const char *text, size_t limit, size_t *length);

/* loader.c */
extern Real reals[FUNCTION_COUNT];
void *next_symbol(const char *name);
Real real_function(unsigned function, word caller);
Real drivers_own(unsigned function, word handle, word caller);
word wrap_extension(const char *name, word address);

#pragma GCC visibility pop

static inline word mix(word hash, word value) {
    __uint128_t product = (__uint128_t)(hash ^ 0x9e3779b97f4a7c15u) * (value ^ 0xd1b54a32d192ed03u);
    return ((word)product ^ (word)(product >> 64)) + hash;
}

static inline uint32_t *bucket_of(word handle) { return &tables->buckets[handle * 0x9e3779b97f4a7c15u >> 46]; }

/* Slots never move, so this is safe without the lock too, though it may then miss an object. */
static inline Slot *find_object(word handle) {
    uint32_t index = *bucket_of(handle);
    for (int steps = 0; index && steps < 1000; index = region->slots[index].chain, steps++)
        if (region->slots[index].handle == handle) return &region->slots[index];
    return NULL;
}

static inline Slot *object_by_id(word id) {
    Slot *slot = &region->slots[id % MAX_OBJECTS];
    return id && slot->id == id ? slot : NULL;
}

static inline int blocks(const Record *call) {
    const Parameter *parameters = functions[call->function].parameters;
    return (parameters[1].role == ROLE_BLOCKING && call->arguments[1]) || (parameters[2].role == ROLE_BLOCKING && call->arguments[2]);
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

static inline int is_handed_over(const Slot *kernel, word index) {
    uint32_t setter = index < kernel->binding_count ? ((const Binding *)kernel->bindings)[index].setter.thread : 0;
    return setter && setter != thread.number && kernel->handovers < WATCHED_HANDOVERS;
}

/* `call` is a clSetKernelArg that has succeeded, and the kernel has room for that binding. */
static inline void set_binding(Slot *kernel, const Record *call) {
    Binding *binding = (Binding *)kernel->bindings + call->arguments[1];
    if (is_handed_over(kernel, call->arguments[1])) kernel->handovers++, kernel->watched = WATCHED_CALLS;
    if (binding->setter.thread != thread.number) binding->displaced = binding->setter;
    binding->how = call->arguments[3] ? BOUND_BYTES : BOUND_NO_VALUE, binding->size = call->arguments[2];
    binding->value = call->words[0], binding->id = call->ids[1];
    binding->setter = (Setter){call->words[1], thread.number, thread.launches, call->site, call->script};
}

#endif
