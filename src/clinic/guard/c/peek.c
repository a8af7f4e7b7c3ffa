/* Reads and writes through the program's pointers without a system call. A fault comes back here from signals.c. */
#include <sys/uio.h>
#include <unistd.h>

#include "guard.h"

/* Does `work`, and gives 0 if it ran into memory that is not there. */
__attribute__((noinline)) int guarded(void (*work)(void *), void *argument) {
    void *recovery[5];
    __asm__("" : "+r"(work)); /* were the call inlined, the compiler would see no way back to the `setjmp` */
    if (__builtin_setjmp(recovery)) return 0;
    *(void **volatile *)&thread.recovery = recovery;
    work(argument);
    *(void **volatile *)&thread.recovery = NULL;
    return 1;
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
static void copy(void *data) {
    Span span = *(Span *)data;
    size_t i = 0;
    for (; i + 8 <= span.size; i += 8) ((volatile Loose *)(span.to + i))->value = ((volatile Loose *)(span.from + i))->value;
    for (; i < span.size; i++) span.to[i] = span.from[i];
}

static void scan(void *data) {
    Span *span = data;
    while (span->done < span->size && span->from[span->done]) span->done++;
}

static void sample(void *data) {
    const Span *span = data;
    word *values = (word *)span->to, start = 0;
    if (span->size >= sizeof(word)) start = ((const volatile Loose *)span->from)->value;
    else if (span->size == 4) start = ((const volatile LooseHalf *)span->from)->value;
    else for (size_t i = 0; i < span->size; i++) start |= (word)(uint8_t)span->from[i] << 8 * i;
    if (span->size > sizeof(word)) (void)span->from[span->size - 1];
    values[0] = span->size == sizeof(word) ? start : 0, values[1] = start;
}

/* Of a kernel's argument, gives the handle that it could be and its first bytes, and proves that its end is there. */
int peek_argument(word values[2], const void *from, size_t size) { return guarded(sample, &(Span){(char *)values, from, 0, size}); }

int peek(void *to, const void *from, size_t size) { return guarded(copy, &(Span){to, from, 0, size}); }

/* For what may well be no address. This takes a system call, but a fault would stop a debugger. */
int probe(void *to, word from, size_t size) {
    pid_t self = thread.number ? (pid_t)thread.number : getpid();
    return process_vm_readv(self, &(struct iovec){to, size}, 1, &(struct iovec){(void *)from, size}, 1, 0) == (ssize_t)size;
}

/* Gives 0 if the text runs into memory that is not there. */
int measure_text(const char *text, size_t limit, size_t *length) {
    Span span = {.from = text, .size = limit};
    int ok = guarded(scan, &span);
    *length = span.done;
    return ok;
}
