/* A program may be built from another source than its own. The user's code keeps the handle that it has, and the driver
 * is given a stand-in's. Both objects are kept until the program and its kernels are gone. */
#include <stdlib.h>
#include <string.h>

#include "guard.h"

typedef struct StandIn {
    struct StandIn *next;
    word id, original, handle;
    char options[];
} StandIn;

static StandIn *all;         /* under the table lock: the newest first, which is the one that counts for its program */
static _Atomic int was_used; /* so that a process without stand-ins takes no lock for them */

/* Takes over one reference to each. A handle of 0 lets the program stand for itself again. */
int add_stand_in(word id, word handle, const char *options, size_t length) {
    StandIn *added = calloc(sizeof *added + length + 1, 1);
    pthread_mutex_lock(&table_lock);
    Slot *program = object_by_id(id);
    if (added && program) {
        *added = (StandIn){all, id, program->handle, handle};
        memcpy(added->options, options, length);
        all = added;
        was_used = 1;
    }
    pthread_mutex_unlock(&table_lock);
    if (!program) free(added);
    return added && program;
}

word original_of(word handle) {
    if (!was_used) return handle;
    pthread_mutex_lock(&table_lock);
    StandIn *each = all;
    while (each && each->handle != handle) each = each->next;
    word original = each && handle ? each->original : handle;
    pthread_mutex_unlock(&table_lock);
    return original;
}

void use_stand_in(unsigned number, word *arguments) {
    const Function *function = &functions[number];
    if (!was_used || !function->count || function->parameters[0].kind != KIND_PROGRAM) return;
    if (function->action == ACTION_RETAIN || function->action == ACTION_RELEASE) return;
    if (number == F_clSetProgramReleaseCallback) return;
    uint32_t query = number == F_clGetProgramInfo ? ARGUMENT_OF(number, arguments, param_name) : 0;
    if (query == CL_PROGRAM_SOURCE || query == CL_PROGRAM_REFERENCE_COUNT) return;
    pthread_mutex_lock(&table_lock);
    const Slot *program = find_object(arguments[0]);
    StandIn *each = all;
    while (each && (!program || each->id != program->id)) each = each->next;
    if (each && each->handle) {
        arguments[0] = each->handle;
        if (number == F_clBuildProgram) arguments[POSITION(number, options)] = (word)each->options;
    }
    pthread_mutex_unlock(&table_lock);
}

static StandIn *take_unused(void) {
    pthread_mutex_lock(&table_lock);
    StandIn **link = &all;
    for (const Slot *program; *link; link = &(*link)->next)
        if (!(program = object_by_id((*link)->id)) || program->state == STATE_DEAD) break;
    StandIn *unused = *link;
    if (unused) *link = unused->next;
    pthread_mutex_unlock(&table_lock);
    return unused;
}

/* `arguments` are those that the driver was given. */
void hide_stand_ins(const Record *call, const word *arguments, word caller) {
    const Function *function = &functions[call->function];
    if (!was_used || call->status) return;
    word *answer = (word *)ARGUMENT_OF(call->function, arguments, param_value);
    if (call->function == F_clGetKernelInfo && ARGUMENT(call, param_name) == CL_KERNEL_PROGRAM && answer)
        *answer = original_of(*answer);
    int kind = function->action == ACTION_RELEASE ? function->parameters[0].kind : KIND_NONE;
    for (StandIn *unused; (kind == KIND_PROGRAM || kind == KIND_KERNEL) && (unused = take_unused()); free(unused)) {
        Real release = real_function(F_clReleaseProgram, caller);
        if (unused->handle) invoke(release, (word[MAX_ARGUMENTS]){unused->handle});
        invoke(release, (word[MAX_ARGUMENTS]){unused->original});
    }
}
