/* For `--record`: keeps a copy of what a driver writes to standard output, which is what its kernels print.
 *
 * Redirecting the descriptor would change what the program's other threads and its children see. So the libraries' own
 * entries for the C library's output functions are pointed to wrappers, which copy the text and pass the call on. That
 * is done only when a kernel that calls `printf` is about to be recorded, and from then on for each library that a
 * driver loads. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "linux.h"

#if defined(__aarch64__)
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT };
#else
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT };
#endif

extern int __vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments);

static int is_in_driver(void) { return (thread.depth || thread.is_drivers) && !thread.in_program; }

/* Whether the calling thread is running a driver's code, and writes to standard output. */
static int is_heard(int descriptor) {
    return descriptor == STDOUT_FILENO && is_in_driver() && LOAD(tables->capturer.print_log);
}

static void keep(const void *text, size_t size) {
    PrintLog *log = tables->capturer.print_log;
    word start = atomic_fetch_add(&log->size, size);
    if (start < PRINT_LOG_SIZE)
        memcpy((char *)(log + 1) + start, text, size < PRINT_LOG_SIZE - start ? size : PRINT_LOG_SIZE - start);
}

static int is_stream_heard(const FILE *stream) { return stream == stdout && is_heard(STDOUT_FILENO); }

static void keep_formatted(FILE *stream, const char *format, va_list arguments) {
    if (!is_stream_heard(stream)) return;
    char *text;
    va_list copy;
    va_copy(copy, arguments);
    int size = vasprintf(&text, format, copy);
    va_end(copy);
    if (size < 0) return;
    keep(text, size);
    free(text);
}

static ssize_t on_write(int descriptor, const void *data, size_t size) {
    ssize_t written = write(descriptor, data, size);
    if (written && is_heard(descriptor)) keep(data, written < 0 ? size : (size_t)written);
    return written;
}

static ssize_t on_writev(int descriptor, const struct iovec *parts, int count) {
    ssize_t written = writev(descriptor, parts, count);
    for (size_t left = written > 0 && is_heard(descriptor) ? written : 0, size; left; left -= size, parts++)
        keep(parts->iov_base, size = parts->iov_len < left ? parts->iov_len : left);
    return written;
}

static size_t on_fwrite(const void *data, size_t size, size_t count, FILE *stream) {
    if (is_stream_heard(stream)) keep(data, size * count);
    return fwrite(data, size, count, stream);
}

static int on_fputs(const char *text, FILE *stream) {
    if (is_stream_heard(stream)) keep(text, strlen(text));
    return fputs(text, stream);
}

static int on_puts(const char *text) {
    if (is_stream_heard(stdout)) keep(text, strlen(text)), keep("\n", 1);
    return puts(text);
}

static int on_fputc(int character, FILE *stream) {
    if (is_stream_heard(stream)) keep(&(char){character}, 1);
    return fputc(character, stream);
}

static int on_putchar(int character) { return on_fputc(character, stdout); }

static int on_vfprintf(FILE *stream, const char *format, va_list arguments) {
    keep_formatted(stream, format, arguments);
    return vfprintf(stream, format, arguments);
}

static int on_vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments) {
    keep_formatted(stream, format, arguments);
    return __vfprintf_chk(stream, level, format, arguments);
}

static int on_vprintf(const char *format, va_list arguments) { return on_vfprintf(stdout, format, arguments); }

#define WITH_ARGUMENTS(call)                                                                                           \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    int result = call;                                                                                                 \
    va_end(arguments);                                                                                                 \
    return result

static int on_printf(const char *format, ...) { WITH_ARGUMENTS(on_vfprintf(stdout, format, arguments)); }

static int on_fprintf(FILE *stream, const char *format, ...) { WITH_ARGUMENTS(on_vfprintf(stream, format, arguments)); }

static int on_printf_chk(int level, const char *format, ...) {
    WITH_ARGUMENTS(on_vfprintf_chk(stdout, level, format, arguments));
}

static int on_fprintf_chk(FILE *stream, int level, const char *format, ...) {
    WITH_ARGUMENTS(on_vfprintf_chk(stream, level, format, arguments));
}

static const struct {
    const char *name;
    void *wrapper;
} wrappers[] = {
    {"write", on_write},
    {"writev", on_writev},
    {"fwrite", on_fwrite},
    {"fputs", on_fputs},
    {"puts", on_puts},
    {"fputc", on_fputc},
    {"putc", on_fputc},
    {"putchar", on_putchar},
    {"printf", on_printf},
    {"fprintf", on_fprintf},
    {"vprintf", on_vprintf},
    {"vfprintf", on_vfprintf},
    {"__printf_chk", on_printf_chk},
    {"__fprintf_chk", on_fprintf_chk},
    {"__vfprintf_chk", on_vfprintf_chk},
};

/* What is needed of a loaded library. */
typedef struct {
    word base;
    word read_only_start, read_only_end; /* the pages that the dynamic linker has protected after relocating */
    const ElfW(Sym) *symbols;
    const char *names;
} Module;

static void redirect(const Module *module, void **entry, void *wrapper) {
    void *page = (void *)((word)entry & -(word)getpagesize());
    int is_protected = (word)entry >= module->read_only_start && (word)entry < module->read_only_end;
    if (*entry == wrapper || (is_protected && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE))) return;
    __atomic_store_n(entry, wrapper, __ATOMIC_RELEASE);
    if (is_protected) mprotect(page, getpagesize(), PROT_READ);
}

/* A library that defines such a function itself keeps it. That spares the C library, and runtimes that interpose. */
static void redirect_all(const Module *module, const ElfW(Rela) *relocations, word size) {
    for (word i = 0; relocations && i < size / sizeof *relocations; i++) {
        word type = ELF64_R_TYPE(relocations[i].r_info);
        const ElfW(Sym) *symbol = &module->symbols[ELF64_R_SYM(relocations[i].r_info)];
        if ((type != JUMP_SLOT && type != GLOBAL_DATA) || symbol->st_shndx != SHN_UNDEF) continue;
        for (size_t each = 0; each < LENGTH(wrappers); each++)
            if (!strcmp(module->names + symbol->st_name, wrappers[each].name))
                redirect(module, (void **)(module->base + relocations[i].r_offset), wrappers[each].wrapper);
    }
}

/* Another thread may be loading a library, and the dynamic linker lists that before it has relocated and protected it.
 * `_dl_find_object` knows it only afterwards. */
static int is_fully_loaded(const void *address) {
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object found;
    return !_dl_find_object((void *)address, &found);
#else
    return address != NULL;
#endif
}

/* One pass over the loaded libraries. */
typedef struct {
    word loads_before, loads; /* how many had been loaded at the last complete pass, and how many now */
    int is_incomplete;        /* one was still being loaded */
} Pass;

/* The dynamic linker holds a lock meanwhile, so no two threads change the protection of a page at once. */
static int visit(struct dl_phdr_info *info, size_t size, void *data) {
    Pass *pass = data;
    word values[DT_NUM] = {0};
    Module module = {.base = info->dlpi_addr};
    const ElfW(Dyn) *dynamic = NULL;
    (void)size;
    if ((pass->loads = info->dlpi_adds) == pass->loads_before) return 1;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        word start = module.base + part->p_vaddr;
        if (part->p_type == PT_LOAD && (word)wrappers - start < part->p_memsz) return 0; /* the guard itself */
        if (part->p_type == PT_DYNAMIC) dynamic = (const ElfW(Dyn) *)start;
        if (part->p_type != PT_GNU_RELRO) continue;
        module.read_only_start = start & -(word)getpagesize();
        module.read_only_end = (start + part->p_memsz) & -(word)getpagesize();
    }
    if (!dynamic || !*info->dlpi_name) return 0;
    if (!is_fully_loaded(dynamic)) {
        pass->is_incomplete = 1;
        return 0;
    }
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if ((word)dynamic->d_tag < DT_NUM) values[dynamic->d_tag] = dynamic->d_un.d_val;
    if (values[DT_SYMTAB] < module.base) return 0; /* the vDSO, whose addresses have not been relocated */
    module.symbols = (const ElfW(Sym) *)values[DT_SYMTAB];
    module.names = (const char *)values[DT_STRTAB];
    redirect_all(&module, (const ElfW(Rela) *)values[DT_JMPREL], values[DT_PLTRELSZ]);
    redirect_all(&module, (const ElfW(Rela) *)values[DT_RELA], values[DT_RELASZ]);
    return 0;
}

/* If two threads store their counts in the wrong order, the next pass only repeats some work. */
static void redirect_new_libraries(void) {
    int saved_errno = errno;
    Pass pass = {.loads_before = LOAD(tables->capturer.libraries_seen)};
    dl_iterate_phdr(visit, &pass);
    if (!pass.is_incomplete) STORE(tables->capturer.libraries_seen, pass.loads);
    errno = saved_errno;
}

void listen_to_driver(PrintLog *log) {
    STORE(tables->capturer.print_log, log);
    redirect_new_libraries();
}

/* A driver may load a library during a launch: PoCL 5 loads the kernel, which itself calls `write`. It must then look
 * up a function there, so each `dlsym` calls this. Interposing `dlopen` would change where that searches, which depends
 * on its caller. */
UNSANITIZED void listen_to_new_libraries(void) {
    if ((thread.depth || thread.is_drivers) && mode == MODE_ON && is_heard(STDOUT_FILENO)) redirect_new_libraries();
}
