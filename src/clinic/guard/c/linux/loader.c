/* Finds the real OpenCL functions, and gives the program the guard's in their place, however it looks them up. */
#include <dlfcn.h>
#include <string.h>

#include "core/core.h"
#include "drivers.h"
#include "linux.h"

_Atomic(Real) reals[FUNCTION_COUNT];
static _Atomic(void *) loader; /* the last library that was seen to have OpenCL functions outside the global scope */

UNSANITIZED void *next_symbol(const char *name) {
    void *volatile symbol = NEXT(dlsym)(RTLD_NEXT, name); /* no tail call: "next" must mean "after the guard" */
    return symbol;
}

static int is_ours(const void *address) {
    Dl_info ours, theirs;
    return dladdr(address, &theirs) && dladdr((void *)is_ours, &ours) && ours.dli_fbase == theirs.dli_fbase;
}

static int is_loader(const void *address) {
    Dl_info module;
    return dladdr(address, &module) && strstr(module.dli_fname, "libOpenCL");
}

/* The library that holds `address`, which stays loaded from now on. */
void *library_at(const void *address) {
    Dl_info module;
    return dladdr(address, &module) ? dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *symbol_in(void *library, const char *name) {
    void *symbol = library ? NEXT(dlsym)(library, name) : NULL;
    return symbol && !is_ours(symbol) ? symbol : NULL;
}

/* Looks where the dynamic linker would have: the global scope, then the caller's own dependencies, which is where
 * PyOpenCL's wheel keeps its loader. */
static Real resolve(const char *name, word caller) {
    char *pending_error = save_dlerror();
    void *symbol = next_symbol(name);
    if (!symbol) symbol = symbol_in(library_at((void *)caller), name);
    if (!symbol) symbol = symbol_in(loader, name);
    if (!symbol) symbol = symbol_in(dlopen("libOpenCL.so.1", RTLD_LAZY), name);
    if (symbol) loader = library_at(symbol);
    restore_dlerror(pending_error);
    return (Real)symbol;
}

/* Returns the loader's function, or NULL. Any loader can serve a call that has an object, since the object leads to
 * its driver. Other calls go to the loader that the caller would have used. */
Real real_function(unsigned function, word caller) {
    static __thread struct {
        word caller;
        unsigned function;
        Real real;
    } last;
    Real fallback = (Real)fallback_function(function, caller, symbol_in);
    if (fallback) return fallback;
    if (!(functions[function].traits & TRAIT_ROOT))
        return reals[function] ? reals[function] : (reals[function] = resolve(functions[function].name, caller));
    if (!last.real || last.caller != caller || last.function != function)
        last = (__typeof__(last)){caller, function, resolve(functions[function].name, caller)};
    return last.real;
}

/* A driver that exports a function and fills its table with that name, as Oclgrind does, gets the guard's function
 * there. Returns the one that it meant, if `caller` shows that this call has come through such a table. */
Real drivers_own(unsigned function, word handle, word caller) {
    word table, neighbour;
    if (!is_ours((void *)caller) && !is_loader((void *)caller)) return NULL;
    if (!try_read(&table, (void *)handle, 8) || !try_read(&neighbour, (word *)table + 1, 8)) return NULL;
    char *pending_error = save_dlerror();
    Real own = (Real)symbol_in(library_at((void *)neighbour), functions[function].name);
    restore_dlerror(pending_error);
    return own;
}

static int function_named(const char *name) {
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (!strcmp(functions[i].name, name)) return i;
    return -1;
}

/* An extension function has another address on each platform, so each address gets a trampoline from this pool. An
 * element is written once, under the table lock, before its entry point is handed out. */
static struct {
    unsigned function;
    Real real;
} trampolines[128];

/* A trampoline takes the most arguments that any function has, so the bits that this function lacks are cleared. */
static word call_through_trampoline(unsigned index, word *arguments, word caller) {
    const Function *function = &functions[trampolines[index].function];
    for (unsigned i = 0; i < MAX_ARGUMENTS; i++)
        arguments[i] &= i >= function->count ? 0 : function->parameters[i].narrow ? UINT32_MAX : UINT64_MAX;
    return guard_call(trampolines[index].function, arguments, trampolines[index].real, caller);
}

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
    EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
    EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
/* clang-format on */
#define POOL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) /* numbered in octal */
#define DEFINE(n)                                                                                                      \
    static word entry_##n(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,      \
                          word l, word m, word o, word p, word q) {                                                    \
        return call_through_trampoline(n, (word[]){a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q}, CALLER);           \
    }
#define NAME(n) entry_##n,
POOL(DEFINE)
static const Real trampoline_entries[LENGTH(trampolines)] = {POOL(NAME)};

/* Returns the entry point of the trampoline for this function and address, or 0 if the pool is used up. */
static word get_trampoline(unsigned function, Real real) {
    size_t i = 0;
    lock_table();
    while (i < LENGTH(trampolines) && trampolines[i].real &&
           (trampolines[i].real != real || trampolines[i].function != function))
        i++;
    if (i < LENGTH(trampolines) && !trampolines[i].real) {
        trampolines[i].function = function;
        trampolines[i].real = real;
    }
    unlock_table();
    return i < LENGTH(trampolines) ? (word)trampoline_entries[i] : 0;
}

/* Whether an extension function that the guard cannot see may create or change objects. */
static int is_risky(const char *name) {
    for (const char *const *harmless = harmless_names; *harmless; harmless++)
        if (!strcmp(name, *harmless)) return 0;
    for (const char *const *prefix = risky_prefixes; *prefix; prefix++)
        if (!strncmp(name, *prefix, strlen(*prefix))) return 1;
    return 0;
}

/* Whether a function may record a command that writes memory. Vendors have added their own. */
static int is_recording_function(const char *name) {
    return !strncmp(name, "clCommand", strlen("clCommand")) && strcmp(name, "clCommandBarrierWithWaitListKHR");
}

word wrap_extension(const char *name, word address) {
    int function = function_named(name);
    if (is_ours((void *)address)) return address;
    if (strstr(name, "Alloc")) has_other_allocator = 1;
    word entry = function < 0 ? 0 : get_trampoline(function, (Real)address);
    if (!entry && is_risky(name)) region->header.blind = 1;
    if (!entry && is_recording_function(name)) region->header.unseen_writes |= UNSEEN_WRITES_UNKNOWN;
    return entry ? entry : address;
}

/* `dlsym` for the name of an OpenCL function. */
static void *look_up(void *library, const char *name) {
    unsigned function = function_named(name);
    int from_loader = thread.depth || is_loader((void *)CALLER);
    void *symbol = NEXT(dlsym)(library, name);
    if (symbol && is_ours(symbol)) {
        /* A program that tests whether OpenCL is loaded must not be told so just because the guard is. */
        void *next = next_symbol(name);
        return next && !from_loader ? symbol : next;
    }
    if (symbol && function == F_clGetExtensionFunctionAddress) correct_embedded_cpu(symbol); /* a driver is opened */
    if (!symbol || from_loader) return symbol; /* the loader is asking a driver */
    record_dlsym_caller(CALLER);
    void *self = library_at((void *)look_up), *ours = self ? NEXT(dlsym)(self, name) : NULL;
    loader = library_at(symbol);
    if (!reals[function]) reals[function] = (Real)symbol;
    if (!ours) ours = (void *)get_trampoline(function, (Real)symbol);
    restore_dlerror(NULL);
    return ours ? ours : symbol;
}

/* The function that answers a call of `dlsym`. */
UNSANITIZED __attribute__((used)) __typeof__(&dlsym) choose_dlsym(void *library, const char *name) {
    listen_to_new_libraries();
    int is_opencl = name[0] == 'c' && name[1] == 'l' && library != RTLD_NEXT && function_named(name) >= 0;
    return is_opencl ? look_up : NEXT(dlsym);
}

/* The C library's `dlsym` takes its scope, and the meaning of RTLD_NEXT, from its return address. So the guard's must
 * jump to it, which C cannot promise. */
#define ASSEMBLY(name, body)                                                                                           \
    __asm__(".pushsection .text\n.p2align 4\n.globl " name "\n.type " name ", %function\n" name                        \
            ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " name ", . - " name "\n.popsection")
#if defined(__x86_64__)
ASSEMBLY("dlsym", "endbr64\n"
                  "sub $24, %rsp\n.cfi_adjust_cfa_offset 24\n"
                  "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\n"
                  "call choose_dlsym\n"
                  "mov (%rsp), %rdi\nmov 8(%rsp), %rsi\n"
                  "add $24, %rsp\n.cfi_adjust_cfa_offset -24\n"
                  "jmp *%rax\n");
#elif defined(__aarch64__)
ASSEMBLY("dlsym", "hint 34\n" /* bti c */
                  "stp x29, x30, [sp, -32]!\n.cfi_adjust_cfa_offset 32\n.cfi_rel_offset x30, 8\n"
                  "stp x0, x1, [sp, 16]\n"
                  "bl choose_dlsym\n"
                  "mov x16, x0\n"
                  "ldp x0, x1, [sp, 16]\n"
                  "ldp x29, x30, [sp], 32\n.cfi_adjust_cfa_offset -32\n.cfi_restore x30\n"
                  "br x16\n");
#else
EXPORT __attribute__((optimize("O2"))) void *dlsym(void *library, const char *name) {
    return choose_dlsym(library, name)(library, name);
}
#endif
