/* What the files of this folder share with each other. os.h has what they offer to the rest of the guard. */
#ifndef LINUX_H
#define LINUX_H
#include <pthread.h>
#include <signal.h>

#include "guard.h"
#include "os.h"

/* For code that runs before ThreadSanitizer has started, or that is left by a jump. */
#define UNSANITIZED __attribute__((no_sanitize_thread))
/* The C library's version of a function that the guard interposes, or that of a library which comes in between. */
#define NEXT(function)                                                                                                 \
    ({                                                                                                                 \
        static _Atomic(void *) cache;                                                                                  \
        (__typeof__(&function))next_in_libc(&cache, #function);                                                        \
    })
#define LIMIT_DIVISOR 16 /* the guard attaches only if it needs at most this fraction of a resource limit */

typedef struct Recovery Recovery;

#pragma GCC visibility push(hidden)

/* descriptors.c */
typedef struct {
    int number; /* or -1 */
    word device, inode;
} Descriptor;
int keep_descriptor(Descriptor *kept, int opened);
int is_still_open(const Descriptor *kept);
void close_descriptor(Descriptor *kept);

/* dlerror.c */
char *save_dlerror(void);
void restore_dlerror(char *saved);

/* driver_output.c */
void listen_to_new_libraries(void);

/* jvm.c */
void record_dlsym_caller(word caller);

/* loader.c */
void *next_symbol(const char *name);
void *library_at(const void *address);
void *symbol_in(void *library, const char *name);

/* mappings.c */
extern _Atomic int has_other_allocator; /* an extension's, which may hand out the address of freed SVM again */

/* modules.c */
void find_executable(void);
StoredFrame location_of(word address);
void *next_in_libc(_Atomic(void *) *cache, const char *name);

/* safe_read.c */
int recover_from_fault(int number, const siginfo_t *info, void *context, int has_handler);
int catch_faults(void (*access)(void *), void *argument);

/* shared_file.c */
int create_shared_file(word trace_events);
ProfileSums *add_profile_sums(void);
RunCounts *map_run_counts(void);
int shared_file_descriptor(void);
void close_shared_file(void);
void drop_shared_file_after_fork(void);

/* signal_stack.c */
void add_signal_stack(void);
void free_signal_stack(void);

/* signals.c */
void watch_signals(void);
void own_signals_after_fork(void);
int is_attached_process(void);
int has_programs_handler(int number);

/* socket.c */
int open_channel(void);
int send_shared_file(int descriptor);
void close_channel(void);
void drop_channel_after_fork(void);

/* stack_depot.c */
enum { SEED_NATIVE = 1, SEED_PYTHON, SEED_JAVA }; /* these keep the keys of the three kinds of stack apart */
uint32_t intern_stack(word key, const StoredFrame *frames, size_t count);
uint32_t final_stack_id(int *is_in_handler);
uint32_t stack_id_of_instruction(word address);

/* termination.c */
void record_signal(int number, const siginfo_t *info, const void *context, int is_fatal);
void record_signal_handled(int number);
void record_exit(int status, void *unused);
void forget_ending_after_fork(void);

/* unattached.c */
typedef struct {
    char path[160]; /* of the symbolic link that reports an unchecked process, or "" */
} Notice;
const char *socket_path(void);
void report_unattached(Notice *notice, int obstacle, const char *program);

#pragma GCC visibility pop

#endif
