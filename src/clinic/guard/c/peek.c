/* Reads and writes through the program's pointers without a system call. A fault comes back here from signals.c.
 *
 * Memory that the driver would read anyway is read with `peek`. If that fails, the program's own handler is offered the
 * fault, since it may map memory on demand. All other memory is read with `read_safely`, which the program never sees. */
#include <sys/uio.h>
#include <unistd.h>

#include "guard.h"

#define LOWEST_MAPPING 4096 /* no handler can map the page of NULL */
#define MAX_REPEATS 8       /* of one fault: each handler in a chain may step aside and let it happen again */

typedef void Work(void *);

/* Does `work`, and gives 0 if it ran into memory that is not there. */
UNSANITIZED static __attribute__((noinline)) int attempt(Work *work, void *argument, word start, word size, int is_offered) {
    Recovery recovery, *outer = thread.recovery;
    recovery.start = start;
    recovery.size = size;
    recovery.is_offered = is_offered;
    recovery.repeats = 0;
    __asm__("" : "+r"(work)); /* were the call inlined, the compiler would see no way back to the `setjmp` */
    if (__builtin_setjmp(recovery.jump)) {
        thread.recovery = outer;
        return 0;
    }
    thread.recovery = &recovery;
    work(argument);
    thread.recovery = outer;
    return 1;
}

UNSANITIZED static void give_up(Recovery *recovery) { __builtin_longjmp(recovery->jump, 1); }

/* The thread jumps only once the handler has returned. The kernel has then restored its signal mask, its alternate stack
 * and its floating-point modes. */
static void resume_by_giving_up(ucontext_t *context, Recovery *recovery) {
#if defined(__x86_64__)
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RSP] = (registers[REG_RSP] & ~15l) - 8;
    registers[REG_RDI] = (greg_t)recovery;
    registers[REG_RIP] = (greg_t)give_up;
#elif defined(__aarch64__)
    context->uc_mcontext.regs[0] = (word)recovery;
    context->uc_mcontext.pc = (word)give_up;
#else
    pthread_sigmask(SIG_SETMASK, &context->uc_sigmask, NULL);
    give_up(recovery);
#endif
}

/* Says whether the signal is the guard's own fault, and has been dealt with. */
int recover_from_fault(int number, const siginfo_t *info, void *context, int has_handler) {
    Recovery *recovery = thread.recovery;
    if (!recovery || (number != SIGSEGV && number != SIGBUS) || info->si_code <= 0) return 0;
    word address = (word)info->si_addr;
    int is_no_address = info->si_code == SI_KERNEL; /* x86-64 does not say which non-canonical one it was */
    if (!is_no_address && address - recovery->start >= recovery->size) return 0;
    if (recovery->is_offered && has_handler && has_programs_handler(number) && address >= LOWEST_MAPPING) {
        recovery->repeats = address == region->header.offered_address ? recovery->repeats + 1 : 0;
        region->header.offered_address = address;
        if (recovery->repeats < MAX_REPEATS) return 0;
    }
    thread.fault_address = address;
    resume_by_giving_up(context, recovery);
    return 1;
}

/* For work that may read anywhere. */
int guarded(Work *work, void *argument) { return attempt(work, argument, 0, UINT64_MAX, 0); }

int has_fault_handler(void) { return has_programs_handler(SIGSEGV) || has_programs_handler(SIGBUS); }

/* The program's handler may run, and may call OpenCL. So the caller must not hold the table lock. */
static int attempt_as_driver(Work *work, void *argument, word start, word size) {
    if (!has_fault_handler() || mode != MODE_ON) return attempt(work, argument, start, size, 0);
    thread.entered = 0;
    thread.in_program++;
    region->header.faults_offered++;
    int ok = attempt(work, argument, start, size, 1);
    region->header.faults_offered--;
    thread.in_program--;
    return ok;
}

typedef struct __attribute__((packed)) { word value; } Loose;
typedef struct __attribute__((packed)) { uint32_t value; } LooseHalf;

typedef struct {
    volatile char *to;
    const volatile char *from;
    volatile size_t done;
    size_t size;
} Span;

/* By hand, since a sanitizer's `memcpy` would blame the guard for a count that the program got wrong. */
UNSANITIZED static void copy(void *data) {
    Span span = *(Span *)data;
    size_t i = 0;
    for (; i + 8 <= span.size; i += 8) ((volatile Loose *)(span.to + i))->value = ((volatile Loose *)(span.from + i))->value;
    for (; i < span.size; i++) span.to[i] = span.from[i];
}

UNSANITIZED static void scan(void *data) {
    Span *span = data;
    while (span->done < span->size && span->from[span->done]) span->done++;
}

UNSANITIZED static void sample(void *data) {
    const Span *span = data;
    word *values = (word *)span->to, start = 0;
    if (span->size >= sizeof(word)) start = ((const volatile Loose *)span->from)->value;
    else if (span->size == 4) start = ((const volatile LooseHalf *)span->from)->value;
    else for (size_t i = 0; i < span->size; i++) start |= (word)(uint8_t)span->from[i] << 8 * i;
    if (span->size > sizeof(word)) (void)span->from[span->size - 1];
    values[0] = span->size == sizeof(word) ? start : 0, values[1] = start;
}

/* Of a kernel's argument, gives the handle that it could be and its first bytes, and proves that its end is there. */
int peek_argument(word values[2], const void *from, size_t size) {
    return attempt(sample, &(Span){(char *)values, from, 0, size}, (word)from, size, 0);
}

int peek(void *to, const void *from, size_t size) { return attempt(copy, &(Span){to, from, 0, size}, (word)from, size, 0); }

/* Gives 0 if the text runs into memory that is not there. */
int measure_text(const char *text, size_t limit, size_t *length) {
    Span span = {.from = text, .size = limit};
    int ok = attempt(scan, &span, (word)text, limit, 0);
    *length = span.done;
    return ok;
}

int read_as_driver(void *to, word from, size_t size) { return attempt_as_driver(copy, &(Span){to, (char *)from, 0, size}, from, size); }

int write_as_driver(word to, const void *from, size_t size) { return attempt_as_driver(copy, &(Span){(char *)to, from, 0, size}, to, size); }

int measure_text_as_driver(word text, size_t limit, size_t *length) {
    Span span = {.from = (char *)text, .size = limit};
    int ok = attempt_as_driver(scan, &span, text, limit);
    *length = span.done;
    return ok;
}

/* For what may well be no address. This takes a system call, but a fault would stop a debugger. */
int probe(void *to, word from, size_t size) {
    pid_t self = thread.number ? (pid_t)thread.number : getpid();
    return process_vm_readv(self, &(struct iovec){to, size}, 1, &(struct iovec){(void *)from, size}, 1, 0) == (ssize_t)size;
}

/* `probe` alone would not do: it cannot read a device's memory, and a sandbox may forbid it. */
int read_safely(void *to, word from, size_t size) { return are_faults_caught() ? peek(to, (void *)from, size) : probe(to, from, size); }

int measure_text_safely(word text, size_t limit, size_t *length) {
    char first;
    size_t page = getpagesize(), in_page;
    for (*length = 0; *length < limit; *length += in_page) {
        word at = text + *length, room = page - at % page < limit - *length ? page - at % page : limit - *length;
        if (!read_safely(&first, at, 1) || !measure_text((char *)at, room, &in_page)) return 0;
        if (in_page < room) limit = *length + in_page;
    }
    return 1;
}
