/* Preloaded into workers and compilers: writes the stack to the journal at a fatal signal, at `exit` and at `longjmp`.
 *
 * It must be first in line for signals, since compilers catch a fault and end in some other way. The last `longjmp` is
 * where a compiler gave up, if all its failures then meet in one panic. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define DEEPEST 160 /* `deaths.py` knows this */

static char journal[4096];
static struct sigaction theirs[NSIG];
static int (*install)(int, const struct sigaction *, struct sigaction *);

static void note(const char *event, int number) {
    static int busy;
    void *frames[DEEPEST];
    char line[32], *end = stpcpy(line, event);
    *end++ = ' ', *end++ = '0' + number / 10, *end++ = '0' + number % 10, *end++ = '\n';
    int saved_errno = errno, count = backtrace(frames, DEEPEST);
    for (int i = 0; i < 500 && __atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE); i++) usleep(1000);
    int file = open(journal, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0 && write(file, line, end - line) > 0) backtrace_symbols_fd(frames, count, file);
    close(file);
    __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
    errno = saved_errno;
}

static int is_fatal(int n) { return n == SIGSEGV || n == SIGBUS || n == SIGILL || n == SIGFPE || n == SIGABRT; }

static void on_fatal(int number, siginfo_t *info, void *context) {
    struct sigaction next = theirs[number];
    int is_handled = next.sa_handler != SIG_DFL && next.sa_handler != SIG_IGN;
    if (number != SIGFPE || !is_handled) note("signal", number); /* PoCL steps over a division by zero */
    if (next.sa_flags & SA_RESETHAND) theirs[number].sa_handler = SIG_DFL;
    if (!is_handled) {
        install(number, &next, NULL);
        if (info->si_code <= 0) raise(number);
    } else if (next.sa_flags & SA_SIGINFO) {
        next.sa_sigaction(number, info, context);
    } else {
        next.sa_handler(number);
    }
}

static void on_exiting(int status, void *unused) {
    (void)unused;
    if (status) note("exit", 0);
}

__attribute__((constructor)) static void start(void) {
    static char stack[1 << 17];
    const char *path = getenv("CLINIC_JOURNAL");
    void *first;
    if (install) return;
    install = dlsym(RTLD_NEXT, "sigaction");
    strncpy(journal, path ? path : "", sizeof journal - 1);
    backtrace(&first, 1); /* this loads the unwinder, which a handler may not do */
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction ours = {.sa_sigaction = on_fatal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (int number = 1; number < NSIG; number++)
        if (is_fatal(number)) install(number, &ours, &theirs[number]);
    on_exit(on_exiting, NULL);
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    start(); /* another library's constructor may come first */
    if (!is_fatal(number)) return install(number, action, old);
    struct sigaction replaced = theirs[number];
    if (action) theirs[number] = *action;
    if (old) *old = replaced;
    return 0;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

#define NOTED_JUMP(name)                                                                                               \
    EXPORT void name(void *place, int value) {                                                                         \
        note("jump", 0);                                                                                               \
        ((void (*)(void *, int))dlsym(RTLD_NEXT, #name))(place, value);                                                \
        __builtin_unreachable();                                                                                       \
    }
NOTED_JUMP(longjmp)
NOTED_JUMP(__longjmp_chk)
