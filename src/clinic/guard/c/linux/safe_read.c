/* Reads and writes through the program's pointers without a system call. signals.c passes a fault back to this file,
 * which makes the access fail. os.h says which function suits which memory. */
#include <setjmp.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/core.h"
#include "linux.h"

#define LOWEST_MAPPING 4096 /* no handler can map the page of NULL */
#define MAX_REPEATS 8       /* of one fault: each handler in a chain may step aside and let it happen again */

/* The compiler's own jump saves only three words, but clang does not have it on every processor. */
#ifdef __x86_64__
typedef void *JumpBuffer[5];
#define SET_JUMP(buffer) __builtin_setjmp(buffer)
#define LONG_JUMP(buffer) __builtin_longjmp(buffer, 1)
#else
typedef jmp_buf JumpBuffer;
#define SET_JUMP(buffer) _setjmp(buffer)
#define LONG_JUMP(buffer) _longjmp(buffer, 1)
#endif

/* A read or write in progress that may run into memory which is not there. */
struct Recovery {
    JumpBuffer jump;
    word start, size; /* a fault outside of this range is not the guard's */
    int is_offered;   /* the program's own handler gets the fault first */
    int repeats;      /* how often that handler has been given the same fault */
};

typedef void MemoryAccess(void *);

/* Runs `access`, and returns 0 if it faults between `start` and `start + size`. */
UNSANITIZED static __attribute__((noinline)) int try_access(MemoryAccess *access, void *argument, word start, word size,
                                                            int is_offered) {
    Recovery recovery, *outer = thread.recovery;
    recovery.start = start;
    recovery.size = size;
    recovery.is_offered = is_offered;
    recovery.repeats = 0;
    __asm__("" : "+r"(access)); /* were the call inlined, the compiler would see no way back to the `setjmp` */
    if (SET_JUMP(recovery.jump)) {
        thread.recovery = outer;
        return 0;
    }
    thread.recovery = &recovery;
    access(argument);
    thread.recovery = outer;
    return 1;
}

UNSANITIZED static void jump_back(Recovery *recovery) { LONG_JUMP(recovery->jump); }

/* The thread jumps only once the handler has returned. The kernel has then restored its signal mask, its alternate
 * stack and its floating-point modes. */
static void resume_with_jump(ucontext_t *context, Recovery *recovery) {
#if defined(__x86_64__)
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RSP] = (registers[REG_RSP] & ~15l) - 8;
    registers[REG_RDI] = (greg_t)recovery;
    registers[REG_RIP] = (greg_t)jump_back;
#elif defined(__aarch64__)
    context->uc_mcontext.regs[0] = (word)recovery;
    context->uc_mcontext.pc = (word)jump_back;
#else
    pthread_sigmask(SIG_SETMASK, &context->uc_sigmask, NULL);
    jump_back(recovery);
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
    resume_with_jump(context, recovery);
    return 1;
}

/* For code that may read anywhere, such as the unwinder. */
int catch_faults(MemoryAccess *access, void *argument) { return try_access(access, argument, 0, UINT64_MAX, 0); }

int has_fault_handler(void) { return has_programs_handler(SIGSEGV) || has_programs_handler(SIGBUS); }

/* The program's handler may run, and may call OpenCL. So the caller must not hold the table lock. */
static int try_access_as_driver(MemoryAccess *access, void *argument, word start, word size) {
    if (!has_fault_handler() || mode != MODE_ON) return try_access(access, argument, start, size, 0);
    thread.forwarded = 0;
    thread.in_program++;
    region->header.faults_offered++;
    int ok = try_access(access, argument, start, size, 1);
    region->header.faults_offered--;
    thread.in_program--;
    return ok;
}

typedef struct __attribute__((packed)) {
    word value;
} Unaligned64;
typedef struct __attribute__((packed)) {
    uint32_t value;
} Unaligned32;

typedef struct {
    volatile char *to;
    const volatile char *from;
    volatile size_t done;
    size_t size;
} Span;

/* This is a loop, since a sanitizer's `memcpy` would blame the guard for a size that the program got wrong. */
UNSANITIZED static void copy(void *data) {
    Span span = *(Span *)data;
    size_t i = 0;
    for (; i + 8 <= span.size; i += 8)
        ((volatile Unaligned64 *)(span.to + i))->value = ((volatile Unaligned64 *)(span.from + i))->value;
    for (; i < span.size; i++) span.to[i] = span.from[i];
}

/* Four independent lanes hide the latency of the multiplications. */
UNSANITIZED static void hash(void *data) {
    const Span span = *(Span *)data;
    word a = 0, b = 0, c = 0, d = 0;
    size_t i = 0;
    for (; i + 4 * sizeof(word) <= span.size; i += 4 * sizeof(word)) {
        const volatile Unaligned64 *words = (const volatile Unaligned64 *)(span.from + i);
        a = mix(a, words[0].value);
        b = mix(b, words[1].value);
        c = mix(c, words[2].value);
        d = mix(d, words[3].value);
    }
    for (; i < span.size; i++) d = mix(d, (uint8_t)span.from[i]);
    *(volatile word *)span.to = mix(mix(mix(a, b), c), d) ?: 1;
}

UNSANITIZED static void find_nul(void *data) {
    Span *span = data;
    while (span->done < span->size && span->from[span->done]) span->done++;
}

UNSANITIZED static void read_argument(void *data) {
    const Span *span = data;
    word *values = (word *)span->to, start = 0;
    if (span->size >= sizeof(word)) start = ((const volatile Unaligned64 *)span->from)->value;
    else if (span->size == 4) start = ((const volatile Unaligned32 *)span->from)->value;
    else
        for (size_t i = 0; i < span->size; i++) start |= (word)(uint8_t)span->from[i] << 8 * i;
    if (span->size > sizeof(word)) (void)span->from[span->size - 1];
    values[0] = span->size == sizeof(word) ? start : 0;
    values[1] = start;
}

/* Reads a kernel's argument. `values[0]` receives it if it has the size of a handle, and `values[1]` its first eight
 * bytes in any case. Its last byte is read too, to prove that it is there. */
int try_read_argument(word values[2], const void *from, size_t size) {
    return try_access(read_argument, &(Span){(char *)values, from, 0, size}, (word)from, size, 0);
}

int try_read(void *to, const void *from, size_t size) {
    return try_access(copy, &(Span){to, from, 0, size}, (word)from, size, 0);
}

word try_hash(word from, size_t size) {
    word result = 0;
    return try_access(hash, &(Span){(char *)&result, (char *)from, 0, size}, from, size, 0) ? result : 0;
}

/* Returns 0 if the text runs into memory that is not there. */
int measure_text(const char *text, size_t limit, size_t *length) {
    Span span = {.from = text, .size = limit};
    int ok = try_access(find_nul, &span, (word)text, limit, 0);
    *length = span.done;
    return ok;
}

int read_as_driver(void *to, word from, size_t size) {
    return try_access_as_driver(copy, &(Span){to, (char *)from, 0, size}, from, size);
}

int write_as_driver(word to, const void *from, size_t size) {
    return try_access_as_driver(copy, &(Span){(char *)to, from, 0, size}, to, size);
}

int measure_text_as_driver(word text, size_t limit, size_t *length) {
    Span span = {.from = (char *)text, .size = limit};
    int ok = try_access_as_driver(find_nul, &span, text, limit);
    *length = span.done;
    return ok;
}

/* This takes a system call, but a fault would stop a debugger. */
int probe(void *to, word from, size_t size) {
    pid_t self = thread.number ? (pid_t)thread.number : getpid();
    return process_vm_readv(self, &(struct iovec){to, size}, 1, &(struct iovec){(void *)from, size}, 1, 0) ==
           (ssize_t)size;
}

/* `probe` alone would not do: it cannot read a device's memory, and a sandbox may forbid it. */
int read_safely(void *to, word from, size_t size) {
    return are_faults_caught() ? try_read(to, (void *)from, size) : probe(to, from, size);
}

int measure_text_safely(word text, size_t limit, size_t *length) {
    char first;
    size_t page = getpagesize(), found;
    for (*length = 0; *length < limit; *length += found) {
        word at = text + *length, to_page_end = page - at % page;
        word wanted = to_page_end < limit - *length ? to_page_end : limit - *length;
        if (!read_safely(&first, at, 1) || !measure_text((char *)at, wanted, &found)) return 0;
        if (found < wanted) limit = *length + found;
    }
    return 1;
}
