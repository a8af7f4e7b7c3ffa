/* The guard is first in line for fatal signals, both to read doubtful pointers safely and to note a crash.
 *
 * Drivers and runtimes install handlers of their own at any time, so `sigaction` and `signal` are interposed: what
 * they ask for is kept here, reported back to them, and done after the guard has had its look. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "guard.h"

/* A runtime that faults as a matter of course (a JVM, PoCL on a division by zero) must not pay for a stack each time. */
#define STACKS_FOR_HANDLED_SIGNALS 16

static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};
static struct sigaction wanted[NSIG];
static pid_t owner; /* the child of a vfork shares this memory, but not the handlers */

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real) real = next_symbol("sigaction");
    return real(number, action, old);
}

static int is_watched(int number) {
    for (size_t i = 0; owner && i < LENGTH(fatal); i++)
        if (fatal[i] == number) return owner == getpid();
    return 0;
}

static void unblock_faults(void) {
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

static void note_crash(int number, const siginfo_t *info, int with_stack) {
    Ending *ending = &region->header.ending;
    sigset_t mask;
    ending->code = info->si_code == SI_USER && info->si_pid == getpid() ? SI_TKILL : info->si_code;
    ending->address = info->si_code > 0 ? (word)info->si_addr : 0;
    ending->thread = thread.ring ? (int)((thread.ring - region->rings) / RING) : -1;
    ending->site = 0;
    ending->signal = number;
    if (!with_stack) return;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    unblock_faults();
    ending->site = final_site();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    static int handled, dying;
    static __thread int noted; /* a handler that raises the signal again is still dealing with the same crash */
    void **recovery = thread.recovery;
    if (recovery && (number == SIGSEGV || number == SIGBUS) && info->si_code > 0) {
        thread.recovery = NULL;
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        __builtin_longjmp(recovery, 1);
    }
    int saved_errno = errno;
    Ending *ending = &region->header.ending;
    struct sigaction action = wanted[number];
    int is_last = action.sa_handler == SIG_DFL, again = noted == number && info->si_code <= 0 && ending->site;
    /* Workers of a driver often crash together. The first needs a moment to note its stack. */
    for (int i = 0; dying && !noted && i < 200; i++) usleep(10000);
    if (is_last) dying = 1;
    if (mode == MODE_ON && !again) note_crash(number, info, is_last || handled++ < STACKS_FOR_HANDLED_SIGNALS);
    noted = number;
    errno = saved_errno;
    if (is_last) {
        real_sigaction(number, &action, NULL);
        if (info->si_code <= 0 || number == SIGSYS) raise(number); /* a fault simply happens again */
        return;
    }
    if (action.sa_flags & SA_RESETHAND) wanted[number].sa_handler = SIG_DFL;
    if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, info, context);
    else action.sa_handler(number);
    if (number == SIGABRT || dying) return; /* `abort` ends the process once the handler has returned */
    noted = 0;
    ending->signal = 0;
}

static int install(int number) {
    struct sigaction action = wanted[number];
    if (action.sa_handler != SIG_IGN) {
        action.sa_flags = action.sa_handler == SIG_DFL ? SA_ONSTACK : action.sa_flags & ~SA_RESETHAND;
        action.sa_flags |= SA_SIGINFO;
        action.sa_sigaction = on_signal;
    }
    return real_sigaction(number, &action, NULL);
}

void watch_signals(void) {
    for (size_t i = 0; i < LENGTH(fatal); i++)
        if (!real_sigaction(fatal[i], NULL, &wanted[fatal[i]])) install(fatal[i]);
    owner = getpid();
}

void own_signals_after_fork(void) { owner = getpid(); }

static int exchange_action(int number, const struct sigaction *action, struct sigaction *old) {
    if (!is_watched(number)) return real_sigaction(number, action, old);
    struct sigaction before = wanted[number];
    if (action && action->sa_sigaction != on_signal) wanted[number] = *action;
    if (old) *old = before;
    return action ? install(number) : 0;
}

static sighandler_t exchange_handler(const char *name, int number, sighandler_t handler, int flags) {
    if (!is_watched(number)) return ((sighandler_t(*)(int, sighandler_t))next_symbol(name))(number, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    return exchange_action(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return exchange_action(number, action, old);
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    return exchange_handler("signal", number, handler, SA_RESTART);
}

/* What `signal` becomes in strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
    return exchange_handler("__sysv_signal", number, handler, SA_RESETHAND | SA_NODEFER);
}
