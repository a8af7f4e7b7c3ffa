/* All that the other folders need from the operating system. `linux/` implements it.
 *
 * Those folders include no system header beyond ISO C. A port implements this file in a folder of its own. */
#ifndef OS_H
#define OS_H
#include "guard.h"

#pragma GCC visibility push(hidden)

/* Threads and time */

/* Attaches the process if need be, and gives the calling thread a ring. Returns 0 if its calls cannot be checked. */
int start_thread(void);
/* No other lock is taken, and no code but the guard's own runs, while a thread holds the table lock. So it is safe to
 * take anywhere, as in a driver's callback or in `free`. */
void lock_table(void);
void unlock_table(void);
void take_lock(Lock *lock);
int try_lock(Lock *lock);
void release_lock(Lock *lock);
/* Starts a thread of the guard's own, which takes none of the program's signals. Returns 0 if it cannot. */
int start_own_thread(void (*run)(void));
int is_main_thread_alive(void);
void init_semaphore(Semaphore *semaphore);
void post_semaphore(Semaphore *semaphore);                         /* this is async-signal-safe */
void await_semaphore(Semaphore *semaphore, unsigned milliseconds); /* 0 is no limit */
void add_exit_handler(void); /* has `exit` call `end_launches` before the drivers' own handlers */
void pause_thread(unsigned microseconds);
word now(void); /* in nanoseconds, by the monotonic clock */

/* The guard's own memory */

void *map_private(size_t size); /* zeros, or NULL; the program's allocator is not involved */
void *map_zeros(size_t size);   /* the same, for a large buffer that a device is to use */
void unmap(void *memory, size_t size);
void *map_shared(word offset, size_t size);     /* a range that the supervisor has added to the shared file */
void discard_shared(void *memory, size_t size); /* unmaps such a range, and frees its pages */
void *item_at(int part, word index);            /* of a `PART_` of the shared file, or NULL if that is full */

/* For `--record` */

void listen_to_driver(PrintLog *log); /* from now on, what a driver writes to standard output is copied there */

/* The connection to the supervisor */

/* What `lock_channel` has saved of the thread's state, since a conversation may run code of the driver's. */
typedef struct {
    int cancel_state;
    char *pending_error;
} SavedThreadState;

int lock_channel(SavedThreadState *saved); /* returns 0 if it has waited too long */
void unlock_channel(const SavedThreadState *saved);
int is_channel_open(void);
int send_message(Message message, const void *payload);
int receive_bytes(void *to, size_t size);

/* Access to the program's memory. Each of these returns 0 if some of the memory is not there. */

/* For what the driver would read too. These are fast, but need the guard's fault handler. */
int try_read(void *to, const void *from, size_t size);
int try_read_argument(word values[2], const void *from, size_t size);
int measure_text(const char *text, size_t limit, size_t *length);
word try_hash(word from, size_t size); /* of all the bytes; it is not 0 */
/* The same, but the program's own fault handler gets a fault first. The caller must not hold the table lock. */
int read_as_driver(void *to, word from, size_t size);
int write_as_driver(word to, const void *from, size_t size);
int measure_text_as_driver(word text, size_t limit, size_t *length);
/* For what only a rule wants to see. These are safe in a thread that blocks faults too. */
int read_safely(void *to, word from, size_t size);
int measure_text_safely(word text, size_t limit, size_t *length);
/* For a value that may well be no address. This causes no fault. */
int probe(void *to, word from, size_t size);

/* Signals */

int are_faults_caught(void);      /* whether a fault in this thread would reach the guard's handler */
int has_fault_handler(void);      /* whether the program has one of its own */
void share_signal_handlers(void); /* brings `Header.has_signal_handler` up to date */
void raise_trap(void);
extern _Atomic int has_onstack_handler; /* the program has a handler that would run on the guard's signal stack */
void disable_signal_stack(void);

/* The program's allocations */

SharedBlock *block_at(word address, Block *copy); /* the heap block that holds an address, or NULL */
SharedBlock *mapping_at(word address);            /* likewise the mapping, mapped buffer or live SVM */
Extent extent_at(word address);
int is_svm(word address);
int is_freed_svm(word address);
void record_buffer_view(const Slot *memory, const Record *call);
void forget_buffer_view(word start);
void record_svm(const Record *call);
void before_svm_free(const Record *call, word caller);

/* The arena and the stacks in it. An offset or a stack id of 0 means "not known". */

uint32_t find_interned(word key);
uint32_t intern(word key, const void *data, size_t size);
uint32_t native_stack_id(word caller); /* takes the table lock */
uint32_t python_stack_id(void);        /* takes the GIL */
uint32_t python_stack_id_if_gil_is_held(void);
uint32_t java_stack_id(void);
size_t live_frames(word caller, LiveFrame *frames, size_t limit);
void describe_arrays(word pointer, const word *stack, char *text, size_t capacity);

/* The loader and other libraries */

extern _Atomic(Real) reals[FUNCTION_COUNT]; /* the loader's functions that have been looked up so far */
Real real_function(unsigned function, word caller);
Real drivers_own(unsigned function, word handle, word caller);
word wrap_extension(const char *name, word address); /* returns an entry point that leads through the guard */
const char *module_name_at(word address);            /* or NULL */
word environment_address(void);                      /* of the array of the process's variables */

#pragma GCC visibility pop

#endif
