/* Attaches the guard to the supervisor at a process's first OpenCL call, and again after a fork. It also starts and
 * ends threads, and has the table lock. Heap blocks and mappings are tracked from the start, before any of this. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "linux.h"

_Atomic int mode;
__thread Thread thread;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_key; /* constant after the start */
static int is_hooked;            /* under the start lock */
static int was_used;             /* under the start lock: a process that this one was forked from has used OpenCL */

void lock_table(void) { pthread_mutex_lock(&table_lock); }

void unlock_table(void) { pthread_mutex_unlock(&table_lock); }

word environment_address(void) { return (word)environ; }

/* The guard must add no cancellation point to an OpenCL call. */
void pause_thread(unsigned microseconds) {
    int cancellable;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    usleep(microseconds);
    pthread_setcancelstate(cancellable, NULL);
}

word now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

/* The child has only this thread, so it needs no lock. */
static void after_fork(void) {
    was_used |= region->header.sequence != 0;
    table_lock = start_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    mode = MODE_UNSTARTED;
    drop_shared_file_after_fork();
    drop_channel_after_fork();
    own_signals_after_fork();
    forget_ending_after_fork();
    thread.ring = NULL;
    thread.trace_event = NULL;
    thread.lone_launch = (LoneLaunch){0};
    thread.number = 0;
}

static void end_thread(void *unused) {
    (void)unused;
    free_signal_stack();
    pthread_mutex_lock(&start_lock);
    if (thread.ring) tables->rings_taken[thread.ring_number] = 0;
    pthread_mutex_unlock(&start_lock);
    thread = (Thread){0};
}

/* Returns an `OBSTACLE_`, or 0. */
static int attach(void) {
    const char *traced = getenv(TRACE_VARIABLE);
    word trace_events = traced ? strtoul(traced, NULL, 10) : 0;
    int obstacle = open_channel();
    if (!obstacle) obstacle = create_shared_file(trace_events);
    if (obstacle) return obstacle;
    region->header.is_forked = was_used;
    tables->capturer.counts = map_run_counts();
    region->header.has_run_counts = tables->capturer.counts != NULL;
    if (getenv(PROFILE_VARIABLE)) tables->profile = add_profile_sums();
    if (trace_events || tables->profile) tables->slow_path_reasons |= SLOW_FOR_TRACE;
    return send_shared_file(shared_file_descriptor()) ? 0 : OBSTACLE_SOCKET;
}

static int start_process(void) {
    if (!*socket_path()) return MODE_OFF;
    int obstacle = attach();
    if (obstacle) {
        close_channel();
        close_shared_file();
        report_unattached(&(Notice){0}, obstacle, *program_invocation_name ? program_invocation_name : "?");
        return MODE_OFF;
    }
    if (!is_hooked) {
        is_hooked = 1;
        find_executable();
        pthread_key_create(&thread_key, end_thread);
        pthread_atfork(NULL, NULL, after_fork);
        on_exit(record_exit, NULL);
        watch_signals();
    }
    return MODE_ON;
}

static void take_ring(void) {
    uint8_t *vacant = memchr(tables->rings_taken, 0, MAX_THREADS);
    uint32_t number = vacant ? vacant - tables->rings_taken : MAX_THREADS;
    Record *ring = item_at(PART_RINGS, number);
    if (!ring) return;
    *vacant = 1;
    if (number >= region->header.threads) region->header.threads = number + 1;
    for (unsigned i = 0; i < RING; i++) /* left by a thread that was cancelled inside a call */
        if (ring[i].phase != PHASE_RETURNED) ring[i].phase = PHASE_UNUSED;
    thread.number = gettid();
    thread.ring_number = number;
    thread.ring = ring;
}

int start_thread(void) {
    int cancellable;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    pthread_mutex_lock(&start_lock);
    if (mode == MODE_UNSTARTED) mode = start_process();
    if (mode == MODE_ON) take_ring();
    pthread_mutex_unlock(&start_lock);
    if (thread.ring) {
        pthread_setspecific(thread_key, &thread);
        add_signal_stack();
    }
    pthread_setcancelstate(cancellable, NULL);
    return thread.ring != NULL;
}
