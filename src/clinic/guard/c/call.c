/* The path of one call: note it, hold it if its shape is new, pass it on, note what it did. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "guard.h"

#define UNWRITTEN INT32_MIN

static int is_watched(const Function *function) {
    return function == &functions[F_clGetEventInfo] || (strncmp(function->name, "clGet", 5) && function->action != ACTION_RETAIN);
}

static inline int approved(word shape) {
    const word *set = tables->shapes[shape % SHAPES];
    return shape && (set[0] == shape || set[1] == shape);
}

static void approve(word shape) {
    word *set = tables->shapes[shape % SHAPES];
    if (approved(shape)) return;
    set[1] = set[0];
    set[0] = shape;
}

/* The place that a call comes from. What lies behind its pointers is looked at for the first calls from each. */
static word spot_of(const Record *call, word caller) {
    const Function *function = &functions[call->function];
    if (function->action == ACTION_RETAIN || function->action == ACTION_RELEASE) caller = 0;
    else if (call->site) caller = call->site | (function->host ? (word)call->script << 32 : 0);
    return mix(call->function + 1, caller);
}

static int is_known(const Record *call, word shape, word spot, word caller) {
    if ((thread.lesson.holds_wait && is_awaited(call)) || !approved(shape)) return 0;
    return approved(spot) || is_trusted(call, spot) || approved(mix(0, caller));
}

static void remember(word shape, word spot, word caller) {
    approve(shape);
    if (thread.lesson.is_opaque) approve(mix(0, caller));
    if (!trust(spot)) approve(spot);
}

/* The next record of this thread's ring, stepping over calls that a callback has interrupted. */
inline Record *next_record(unsigned function) {
    Record *call;
    do call = &thread.ring[thread.cursor++ % RING];
    while (thread.depth && (call->phase == PHASE_CHECKING || call->phase == PHASE_IN_DRIVER));
    /* Threads that race here get equal numbers, which costs less than a lock and does no harm. */
    word sequence = __atomic_load_n(&region->header.sequence, __ATOMIC_RELAXED) + 1;
    __atomic_store_n(&region->header.sequence, sequence, __ATOMIC_RELAXED);
    memset(call, 0, offsetof(Record, arguments));
    call->sequence = sequence;
    call->function = function;
    call->thread = thread.number;
    return call;
}

void place(Record *call, word caller) {
    if (call->site) return;
    call->site = native_site(caller);
    /* Inside a callback the driver may hold a lock that the thread with Python's lock is waiting for. */
    if (thread.depth == 1) call->script = python_site();
}

static Message ask(unsigned op, Record *call, word caller) {
    place(call, caller);
    Message verdict = hold(op, (char *)call - (char *)region, caller);
    if (verdict.a & ANSWER_WATCH) tables->detours |= DETOUR_WATCH;
    if (verdict.a & ANSWER_TRAP) {
        sighandler_t theirs = signal(SIGTRAP, SIG_DFL); /* LLVM's handler would swallow it */
        raise(SIGTRAP);
        signal(SIGTRAP, theirs);
    }
    return verdict;
}

/* `stack` is where the caller's own frames begin. */
static __attribute__((noinline)) Message ask_before(Record *call, const word *stack, word caller) {
    const Function *function = &functions[call->function];
    int at = function->action == ACTION_BIND && !call->ids[1] ? 3 : function->action == ACTION_BUFFER || function->action == ACTION_TRANSFER ? function->host : 0;
    char arrays[2048] = "";
    place(call, caller);
    if (at && call->arguments[at] && call->script) describe_arrays(call->arguments[at], stack, arrays, sizeof arrays);
    call->arrays = *arrays ? (word)arrays : 0;
    thread.lesson = (Lesson){.holds_wait = thread.lesson.holds_wait};
    Message verdict = ask(OP_BEFORE, call, caller);
    call->arrays = 0, call->was_held = 1, call->content = thread.lesson.content;
    return verdict;
}

static word locked_capture(Record *call, word caller) {
    pthread_mutex_lock(&table_lock);
    word shape = capture(call);
    pthread_mutex_unlock(&table_lock);
    return shape && call->function == F_clSetKernelArg ? shape + caller : shape;
}

static int has_status_pointer(const Function *function) {
    return function->count && function->parameters[function->count - 1].role == ROLE_STATUS;
}

static int32_t *status_pointer(const Function *function, const word *arguments) {
    return has_status_pointer(function) ? (int32_t *)arguments[function->count - 1] : NULL;
}

/* The guard needs the length of a list of handles even where the program does not ask for it. */
static void supply_length(const Function *function, word *arguments, word *length) {
    for (int i = 0; i < function->count; i++) {
        int role = function->parameters[i].role;
        int has_handles = role == ROLE_NEW_HANDLES || (role == ROLE_ANSWER && kind_of_answer(arguments[i - 2]));
        if (has_handles && arguments[i] && !arguments[i + 1]) arguments[i + 1] = (word)length;
    }
}

static void give_status(Record *call, const word *arguments, int32_t status, word result) {
    const Function *function = &functions[call->function];
    int32_t *pointer = status_pointer(function, arguments);
    call->status = status;
    call->result = function->returns_status ? (word)status : result;
    if (pointer) peek(pointer, &status, sizeof status);
}

static void call_driver(Record *call, Real real, word *arguments, word caller) {
    const Function *function = &functions[call->function];
    Callback *callback = wrap_callback(call, arguments);
    use_stand_in(call->function, arguments);
    if (function->action == ACTION_RELEASE) {
        pthread_mutex_lock(&table_lock);
        before_driver(call);
        pthread_mutex_unlock(&table_lock);
    }
    /* The program may pass no status, and a driver may leave it unwritten when all went well. */
    int32_t status = UNWRITTEN, *theirs = status_pointer(function, arguments);
    if (has_status_pointer(function)) arguments[function->count - 1] = (word)&status;
    call->phase = PHASE_IN_DRIVER;
    thread.entered = call->function + 1;
    call->result = moments ? invoke_traced(call->function, real, arguments, caller) : invoke(real, arguments);
    if (theirs && status != UNWRITTEN) *theirs = status;
    call->status = function->returns_status ? (int32_t)call->result : status == UNWRITTEN ? 0 : status;
    if (callback) callback_call_returned(callback, call->status);
    hide_stand_ins(call, arguments, caller);
}

/* The loader's first call loads every driver, which may as well happen while the supervisor is still starting. */
static void load_drivers(Record *call, Real real) {
    uint32_t count;
    call->phase = PHASE_IN_DRIVER;
    thread.entered = F_clGetPlatformIDs + 1;
    invoke(real, (word[MAX_ARGUMENTS]){0, 0, (word)&count});
    call->phase = PHASE_CHECKING;
}

static word unchecked(unsigned number, word *arguments, Real real) {
    if (mode == MODE_ON && !thread.talking) {
        region->header.skipped++;
        region->header.blind = 1;
    }
    if (!real) {
        Record call = {.function = number};
        give_status(&call, arguments, CL_INVALID_OPERATION, 0);
        return call.result;
    }
    use_stand_in(number, arguments);
    thread.depth++;
    thread.entered = number + 1;
    word result = moments ? invoke_disguised(number, real, arguments) : invoke(real, arguments);
    thread.depth--;
    return result;
}

/* `real` is given for an extension function that came as a pointer. `arguments` may be changed. */
word guard_call(unsigned number, word *arguments, Real real, word caller) {
    const Function *function = &functions[number];
    int saved_errno = errno;
    Real own = thread.depth && thread.entered == number + 1 ? drivers_own(number, arguments[0], caller) : NULL;
    if (own) return invoke(own, arguments);
    if (!real) real = real_function(number, caller);
    if (!real || mode == MODE_OFF || thread.depth >= RING - 1 || (!thread.ring && !start_thread())) {
        errno = saved_errno;
        return unchecked(number, arguments, real);
    }

    Record *call = next_record(number);
    memcpy(call->arguments, arguments, sizeof call->arguments);
    call->phase = PHASE_CHECKING;
    thread.depth++;
    Moment *outer = moments ? begin_moment(call) : NULL;
    if (function->traits & TRAIT_PLACED) place(call, caller);
    if (function->action == ACTION_BIND || function->action == ACTION_LAUNCH)
        watch_turn(call, find_object(arguments[function->action == ACTION_LAUNCH]), caller);
    word shape = locked_capture(call, caller), spot = spot_of(call, caller), length = 0;
    supply_length(function, arguments, &length);
    if (moments) describe_moment(call);

    Message verdict = {.a = ANSWER_PASS};
    if (function->core && !is_known(call, shape, spot, caller)) {
        if (number == F_clGetPlatformIDs) load_drivers(call, real);
        verdict = ask_before(call, arguments, caller);
        if (verdict.a & ANSWER_REMEMBER) remember(shape, spot, caller);
        else shape = locked_capture(call, caller); /* the supervisor may have adopted one of its objects */
    } else if (tables->detours & DETOUR_WATCH && function->core && is_watched(function)) {
        verdict = ask(OP_WATCH, call, caller);
    }
    if (moments && call->was_held) describe_moment(call);
    if (verdict.a & ANSWER_STOP) {
        call->stopped = 1;
        give_status(call, arguments, verdict.status, verdict.b);
        memcpy(arguments, call->arguments, sizeof call->arguments);
    } else {
        if (number == F_clSVMFree) svm_freed(call, caller);
        errno = saved_errno;
        call_driver(call, real, arguments, caller);
        saved_errno = errno;
    }
    if (function->action == ACTION_LOOK_UP && call->result)
        call->result = wrap_extension((const char *)arguments[function->count - 1], call->result);

    pthread_mutex_lock(&table_lock);
    after_driver(call, shape, arguments);
    pthread_mutex_unlock(&table_lock);
    if (!call->stopped && (call->status || verdict.a & ANSWER_FOLLOW || (number == F_clSVMAlloc && !call->result))) {
        call->phase = PHASE_CHECKING;
        if (ask(OP_AFTER, call, caller).a & ANSWER_REMEMBER) remember(shape, spot, caller);
    }
    call->phase = PHASE_RETURNED;
    if (moments) end_moment(call, outer);
    thread.depth--;
    errno = saved_errno;
    return call->result;
}

/* A driver's clSetKernelArg takes about 12 ns, so its known shapes get a path without lock, loop or stack. */
word set_kernel_argument(word handle, word index, word size, word pointer, word caller) {
    Slot *kernel, *bound = NULL;
    word values[2] = {0};
    if (mode != MODE_ON || !thread.ring || thread.depth || !(kernel = find_object(handle))) goto slow;
    if (index >= kernel->binding_count || !reals[F_clSetKernelArg] || tables->detours) goto slow;
    if (kernel->watched || is_handed_over(kernel, index)) goto slow;
    if (pointer && !peek_argument(values, (const void *)pointer, size)) goto slow;
    if (values[0]) bound = find_object(values[0]);
    if (!approved(binding_shape(kernel, index, size, pointer, values[0], bound) + caller)) goto slow;

    Record *call = next_record(F_clSetKernelArg);
    call->arguments[0] = handle, call->arguments[1] = index, call->arguments[2] = size, call->arguments[3] = pointer;
    call->ids[0] = kernel->id, call->ids[1] = bound ? bound->id : 0, call->words[0] = values[0], call->words[1] = values[1];
    call->phase = PHASE_IN_DRIVER;
    thread.depth++;
    int32_t status = ((int32_t(*)(word, word, word, word))(void *)reals[F_clSetKernelArg])(handle, index, size, pointer);
    if (status) {
        call->status = status;
        call->phase = PHASE_CHECKING;
        ask(OP_AFTER, call, caller);
    } else if (index < kernel->binding_count) {
        set_binding(kernel, call);
        region->header.last_work = call->sequence;
    }
    call->phase = PHASE_RETURNED;
    thread.depth--;
    return status;
slow:
    return guard_call(F_clSetKernelArg, (word[MAX_ARGUMENTS]){handle, index, size, pointer}, NULL, caller);
}
