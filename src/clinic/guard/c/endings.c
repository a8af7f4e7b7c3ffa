/* Notes how the process ends, for the post-mortem: by which signal or status, in which thread, and where. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "guard.h"

static _Atomic int is_dying; /* a thread has got a signal that ends the process */
static __thread int noted;   /* the signal that this thread has given to a handler, which has not returned */

void forget_ending_after_fork(void) { is_dying = 0; }

static int ring_number(void) { return thread.ring ? (int)thread.ring_number : -1; }

static word interrupted_instruction(const ucontext_t *context) {
#if defined(__x86_64__)
    return context ? context->uc_mcontext.gregs[REG_RIP] : 0;
#elif defined(__aarch64__)
    return context ? context->uc_mcontext.pc : 0;
#else
    return 0;
#endif
}

/* The stack may be damaged, so the unwinder's own faults must get through. */
static uint32_t unwind_with_faults_unblocked(int *is_in_handler) {
    sigset_t faults, mask;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, &mask);
    uint32_t site = final_site(is_in_handler);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return site;
}

/* Workers of a driver often crash together. The first needs a moment to note its stack, and then ends the process. */
static int is_another_thread_dying(int is_fatal) {
    static __thread int is_first;
    if (is_fatal && !atomic_exchange(&is_dying, 1)) is_first = 1;
    if (is_first || !is_dying) return 0;
    for (int i = 0; is_fatal && i < 200; i++) nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    return 1;
}

/* A signal that a handler gets may be routine, as in a JVM, so only its instruction is noted. If the handler goes on to
 * end the process, the stack is unwound then, and still leads to the fault. */
void note_signal(int number, const siginfo_t *info, const void *context, int is_fatal) {
    if (mode != MODE_ON || is_another_thread_dying(is_fatal)) return;
    Ending *ending = &region->header.ending;
    int is_raised_again = noted == number && ending->signal == number && info->si_code <= 0;
    if (!is_raised_again) {
        ending->code = info->si_code == SI_USER && info->si_pid == getpid() ? SI_TKILL : info->si_code;
        ending->address = info->si_code > 0 ? (word)info->si_addr : 0;
        ending->thread = ring_number();
        ending->site = site_of_instruction(interrupted_instruction(context));
        ending->signal = number;
    }
    noted = number;
    /* Once its handler has returned, `abort` ends the process in a way that the guard does not see. */
    if (is_fatal || number == SIGABRT) ending->site = unwind_with_faults_unblocked(NULL);
}

void note_signal_handled(int number) {
    if (mode != MODE_ON || number == SIGABRT || is_dying) return;
    noted = 0;
    region->header.ending.signal = 0;
}

/* A signal ends the process only if its handler is still running, and has not jumped back into the program. */
static void note_last_stack(int status) {
    Ending *ending = &region->header.ending;
    int is_in_handler = 0;
    if (is_dying) return;
    uint32_t site = unwind_with_faults_unblocked(&is_in_handler);
    if (!status || !noted || !is_in_handler) ending->signal = 0;
    ending->thread = ring_number();
    ending->site = site;
}

void note_exit(int status, void *unused) {
    (void)unused;
    Ending *ending = &region->header.ending;
    ending->exited = 1;
    ending->status = status & 0xff;
    if (mode == MODE_ON) note_last_stack(status & 0xff);
}

/* This is how a handler should end the process. */
EXPORT void _exit(int status) {
    if (mode == MODE_ON && region->header.ending.signal && is_attached_process()) note_last_stack(status & 0xff);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) { _exit(status); }
