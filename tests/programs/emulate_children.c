/* Preloaded into a program under qemu-user, this makes the programs that it starts run under qemu too.
 * Compile it with QEMU, CPU and LOG defined as strings. LOG gets the path of each program that is started so. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MOST_WORDS 512

/* False for a script, and for a path that is only being tried. */
static int wrap(const char *path, char *const *arguments, char **wrapped) {
    char magic[4] = "";
    int file = open(path, O_RDONLY);
    (void)!read(file, magic, sizeof magic);
    close(file);
    if (memcmp(magic, "\177ELF", sizeof magic)) return 0;

    file = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
    (void)!writev(file, (struct iovec[]){{(void *)path, strlen(path)}, {"\n", 1}}, 2);
    close(file);

    char *first[] = {QEMU, "-cpu", CPU, "-0", arguments[0], (char *)path};
    size_t count = sizeof first / sizeof *first;
    memcpy(wrapped, first, sizeof first);
    while (count < MOST_WORDS - 1 && *++arguments) wrapped[count++] = *arguments;
    wrapped[count] = NULL;
    return 1;
}

int execve(const char *path, char *const *arguments, char *const *environment) {
    char *wrapped[MOST_WORDS];
    if (wrap(path, arguments, wrapped)) return syscall(SYS_execve, QEMU, wrapped, environment);
    return syscall(SYS_execve, path, arguments, environment);
}

int execv(const char *path, char *const *arguments) { return execve(path, arguments, environ); }

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) {
    __typeof__(posix_spawn) *real = dlsym(RTLD_NEXT, "posix_spawn");
    char *wrapped[MOST_WORDS];
    if (wrap(path, arguments, wrapped)) return real(pid, QEMU, actions, attributes, wrapped, environment);
    return real(pid, path, actions, attributes, arguments, environment);
}
