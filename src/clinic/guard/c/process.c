/* The guard's life in a process: it sleeps until the first OpenCL call, and starts afresh after a fork. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "guard.h"

#define SIGNAL_STACK (256 << 10)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

int mode;
Region *region;
Tables *tables;
pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
__thread Thread thread;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_key;
static int was_used; /* OpenCL, by a process that this one was forked from */

/* Replaces `old` in place if there is one, so that pointers into it stay harmless. */
static void *map(void *old, size_t size, int flags, int file) {
    void *memory = mmap(old, size, PROT_READ | PROT_WRITE, flags | (old ? MAP_FIXED : 0), file, 0);
    if (memory == MAP_FAILED) return old;
    madvise(memory, size, MADV_DONTDUMP);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

static void after_fork(void) {
    was_used |= region->header.sequence != 0;
    table_lock = start_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    map(region, sizeof *region + trace_size(), PRIVATE, -1);
    map(tables, sizeof *tables, PRIVATE, -1);
    drop_channel_after_fork();
    own_signals_after_fork();
    thread.ring = NULL, thread.moment = NULL;
    mode = MODE_UNSTARTED;
}

static void at_exit(int status, void *unused) {
    (void)unused;
    Ending *ending = &region->header.ending;
    ending->exited = 1;
    ending->status = status & 0xff;
    if (!ending->status) ending->signal = 0; /* a handler has jumped out of it, and all is well */
    if (mode != MODE_ON || ending->signal) return;
    ending->thread = thread.ring ? (int)((thread.ring - region->rings) / RING) : -1;
    ending->site = final_site();
}

static void end_thread(void *unused) {
    (void)unused;
    stack_t current, none = {.ss_flags = SS_DISABLE};
    if (thread.signal_stack) {
        if (!sigaltstack(NULL, &current) && current.ss_sp == thread.signal_stack) sigaltstack(&none, NULL);
        munmap(thread.signal_stack, SIGNAL_STACK);
    }
    if (thread.ring) __atomic_store_n(&tables->rings_taken[(thread.ring - region->rings) / RING], 0, __ATOMIC_RELEASE);
    thread = (Thread){0};
}

static int start_process(void) {
    static int hooked;
    if (!getenv(SOCKET_VARIABLE)) return MODE_OFF;
    int memory = memfd_create("clinic", MFD_CLOEXEC);
    if (memory < 0) return MODE_OFF;
    size_t size = sizeof *region + trace_size();
    if (!ftruncate(memory, size)) region = map(region, size, MAP_SHARED, memory);
    tables = map(tables, sizeof *tables, PRIVATE, -1);
    int connected = region && tables && open_channel(memory);
    close(memory);
    if (!connected) return MODE_OFF;
    region->header.is_forked = was_used;
    start_trace();
    if (!hooked++) {
        pthread_key_create(&thread_key, end_thread);
        pthread_atfork(NULL, NULL, after_fork);
        on_exit(at_exit, NULL);
        watch_signals();
    }
    return MODE_ON;
}

/* A compiler that overflows the stack should still leave a trace. */
static void add_signal_stack(void) {
    stack_t stack;
    if (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
    if (!thread.signal_stack) thread.signal_stack = map(NULL, SIGNAL_STACK, PRIVATE, -1);
    if (thread.signal_stack) sigaltstack(&(stack_t){.ss_sp = thread.signal_stack, .ss_size = SIGNAL_STACK}, NULL);
}

/* Gives the calling thread a ring, and says whether its calls can be checked. */
int start_thread(void) {
    pthread_mutex_lock(&start_lock);
    if (mode == MODE_UNSTARTED) mode = start_process();
    uint8_t *vacant = mode == MODE_ON ? memchr(tables->rings_taken, 0, MAX_THREADS) : NULL;
    if (vacant) {
        uint32_t index = vacant - tables->rings_taken;
        *vacant = 1;
        if (index >= region->header.threads) region->header.threads = index + 1;
        thread.number = gettid();
        thread.ring = &region->rings[index * RING];
        for (unsigned i = 0; i < RING; i++) /* left by a thread that was cancelled inside a call */
            if (thread.ring[i].phase != PHASE_RETURNED) thread.ring[i].phase = PHASE_UNUSED;
        pthread_setspecific(thread_key, &thread);
        add_signal_stack();
    }
    pthread_mutex_unlock(&start_lock);
    return vacant != NULL;
}
