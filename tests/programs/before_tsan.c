/* Preloaded before a guard that is built with ThreadSanitizer. That allocates memory while it starts or ends a thread,
 * when no instrumented code may run. At those times the guard's functions are passed over. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

static __thread __attribute__((tls_model("initial-exec"))) int is_ready;

#define FUNCTIONS(X)                                                                                                   \
    X(void *, malloc, (size_t size), (size))                                                                           \
    X(void *, calloc, (size_t count, size_t size), (count, size))                                                      \
    X(void *, realloc, (void *old, size_t size), (old, size))                                                          \
    X(void, free, (void *pointer), (pointer))                                                                          \
    X(void *, mmap, (void *at, size_t size, int access, int flags, int file, long offset), (at, size, access, flags, file, offset))

#define DEFINE(result, name, parameters, arguments)                                                                    \
    result __interceptor_##name parameters;                                                                            \
    static result(*guards_##name) parameters;                                                                          \
    result name parameters { return (is_ready ? guards_##name : __interceptor_##name)arguments; }
#define LOOK_UP(result, name, parameters, arguments) guards_##name = dlsym(RTLD_NEXT, #name);

FUNCTIONS(DEFINE)

static __typeof__(&pthread_create) guards_pthread_create;

__attribute__((constructor)) static void start(void) {
    FUNCTIONS(LOOK_UP)
    guards_pthread_create = dlsym(RTLD_NEXT, "pthread_create");
    is_ready = 1;
}

typedef struct {
    void *(*function)(void *), *argument;
} Task;

static void *run_task(void *data) {
    Task task = *(Task *)data;
    is_ready = 1;
    free(data);
    void *result = task.function(task.argument);
    is_ready = 0;
    return result;
}

int pthread_create(pthread_t *made, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    Task *task = malloc(sizeof *task);
    *task = (Task){function, argument};
    return guards_pthread_create(made, attributes, run_task, task);
}
