/* The path of one call: note it, hold it if its shape is new, pass it on, note what it did. */
#include <errno.h>
#include <string.h>

#include "guard.h"

#define UNWRITTEN INT32_MIN
#define MAX_OFFERS 64 /* of faults in the arguments of one call */

static int is_watched(const Function *function) {
    return function == &functions[F_clGetEventInfo] || (strncmp(function->name, "clGet", 5) && function->action != ACTION_RETAIN);
}

static inline int approved(word shape) {
    const _Atomic word *set = tables->shapes[shape % SHAPES];
    return shape && (set[0] == shape || set[1] == shape);
}

/* Threads that race here may lose an approval, which costs one more question. */
static void approve(word shape) {
    _Atomic word *set = tables->shapes[shape % SHAPES];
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
static inline Record *next_record(unsigned function) {
    Record *call;
    do call = &thread.ring[thread.cursor++ % RING];
    while (thread.depth && (call->phase == PHASE_CHECKING || call->phase == PHASE_IN_DRIVER));
    /* Relaxed, or ThreadSanitizer would take any two calls for synchronised. */
    word sequence = 1 + atomic_fetch_add_explicit(&region->header.sequence, 1, memory_order_relaxed);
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
    word index = (word)thread.ring_number * RING + (call - thread.ring);
    Message verdict = hold(op, region->parts[PART_RINGS].offset + index * sizeof *call, caller);
    if (verdict.a & ANSWER_WATCH) tables->detours |= DETOUR_WATCH;
    if (verdict.a & ANSWER_TRAP) trap();
    return verdict;
}

/* `stack` is where the caller's own frames begin. */
static __attribute__((noinline)) Message ask_before(Record *call, const word *stack, word caller) {
    const Function *function = &functions[call->function];
    int has_data = function->action == ACTION_BUFFER || function->action == ACTION_TRANSFER;
    word data = has_data ? call->arguments[function->host] : 0;
    if (function->action == ACTION_BIND && !call->ids[1]) data = ARGUMENT(call, arg_value);
    char arrays[2048] = "";
    place(call, caller);
    if (data && call->script) describe_arrays(data, stack, arrays, sizeof arrays);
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

/* Where the program's own fault handler maps memory on demand, it does so now and not for the driver. */
static word capture_paging_in(Record *call, word caller) {
    word shape = locked_capture(call, caller);
    for (int offers = 0; call->unreadable && offers < MAX_OFFERS && has_fault_handler(); offers++) {
        place(call, caller); /* for the post-mortem, should the handler end the process */
        if (!read_as_driver(&(char){0}, thread.missing, 1)) break;
        shape = locked_capture(call, caller);
    }
    return shape;
}

/* The guard needs the length of a list of handles even where the program does not ask for it. */
static void supply_length(const Record *call, word *arguments, word *length) {
    if (!ARGUMENT(call, output) || ARGUMENT(call, output_length)) return;
    int role = functions[call->function].parameters[POSITION(call->function, output)].role;
    if (role == ROLE_NEW_HANDLES || kind_of_answer(ARGUMENT(call, param_name)))
        arguments[POSITION(call->function, output_length)] = (word)length;
}

static void give_status(Record *call, const word *arguments, int32_t status, word result) {
    const Function *function = &functions[call->function];
    int32_t *pointer = (int32_t *)ARGUMENT_OF(call->function, arguments, errcode_ret);
    call->status = status;
    call->result = function->returns_status ? (word)status : result;
    if (pointer) write_as_driver((word)pointer, &status, sizeof status);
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
    int32_t status = UNWRITTEN, *theirs = (int32_t *)ARGUMENT(call, errcode_ret);
    if (POSITION(call->function, errcode_ret) >= 0) arguments[POSITION(call->function, errcode_ret)] = (word)&status;
    call->phase = PHASE_IN_DRIVER;
    thread.entered = call->function + 1;
    call->result = is_tracing() ? invoke_traced(call->function, real, arguments, caller) : invoke(real, arguments);
    int drivers_errno = errno;
    if (theirs && status != UNWRITTEN) *theirs = status;
    call->status = function->returns_status ? (int32_t)call->result : status == UNWRITTEN ? 0 : status;
    if (callback) callback_call_returned(callback, call->status);
    hide_stand_ins(call, arguments, caller);
    errno = drivers_errno;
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
    int has_shared_file = mode != MODE_UNSTARTED && tables;
    if (mode == MODE_ON && (!thread.talking || thread.in_program)) {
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
    word result = has_shared_file && is_tracing() ? invoke_disguised(number, real, arguments) : invoke(real, arguments);
    thread.depth--;
    return result;
}

/* `real` is given for an extension function that came as a pointer. `arguments` may be changed. */
word guard_call(unsigned number, word *arguments, Real real, word caller) {
    const Function *function = &functions[number];
    int saved_errno = errno;
    Real own = thread.depth && thread.entered == number + 1 ? drivers_own(number, arguments[0], caller) : NULL;
    errno = saved_errno;
    if (own) return invoke(own, arguments);
    if (!real) real = real_function(number, caller);
    if (!real || mode == MODE_OFF || thread.depth >= RING - 1 || (!thread.ring && !start_thread())) {
        errno = saved_errno;
        return unchecked(number, arguments, real);
    }
    if (thread.uses_signal_stack && has_onstack_handler) disable_signal_stack();

    int is_traced = is_tracing();
    Record *call = next_record(number);
    memcpy(call->arguments, arguments, sizeof call->arguments);
    call->phase = PHASE_CHECKING;
    thread.depth++;
    Moment *outer = is_traced ? begin_moment(call) : NULL;
    if (function->traits & TRAIT_PLACED) place(call, caller);
    if (function->action == ACTION_BIND || function->action == ACTION_LAUNCH)
        watch_turn(call, find_object(ARGUMENT(call, kernel)), caller);
    word shape = capture_paging_in(call, caller), spot = spot_of(call, caller), length = 0;
    supply_length(call, arguments, &length);
    if (is_traced) describe_moment(call);

    Message verdict = {.a = ANSWER_PASS};
    if (function->core && !is_known(call, shape, spot, caller)) {
        if (number == F_clGetPlatformIDs) load_drivers(call, real);
        verdict = ask_before(call, arguments, caller);
        if (verdict.a & ANSWER_REMEMBER) remember(shape, spot, caller);
        else shape = locked_capture(call, caller); /* the supervisor may have adopted one of its objects */
    } else if (tables->detours & DETOUR_WATCH && function->core && is_watched(function)) {
        verdict = ask(OP_WATCH, call, caller);
    }
    if (is_traced && call->was_held) describe_moment(call);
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
        call->result = wrap_extension((const char *)ARGUMENT(call, func_name), call->result);

    pthread_mutex_lock(&table_lock);
    after_driver(call, shape, arguments);
    pthread_mutex_unlock(&table_lock);
    if (!call->stopped && (call->status || verdict.a & ANSWER_FOLLOW || (number == F_clSVMAlloc && !call->result))) {
        call->phase = PHASE_CHECKING;
        if (ask(OP_AFTER, call, caller).a & ANSWER_REMEMBER) remember(shape, spot, caller);
    }
    call->phase = PHASE_RETURNED;
    if (is_traced) end_moment(call, outer);
    thread.depth--;
    errno = saved_errno;
    return call->result;
}

/* A driver's clSetKernelArg takes about 12 ns, so its known shapes get a path without lock, loop or stack. */
word set_kernel_argument(word handle, word index, word size, word pointer, word caller) {
    Slot *kernel, *bound = NULL;
    word values[2] = {0};
    if (mode != MODE_ON || !thread.ring || thread.depth || !(kernel = find_object(handle))) goto slow;
    Binding *binding = existing_binding(kernel, index);
    Real real = reals[F_clSetKernelArg];
    if (!binding || !real || tables->detours || kernel->watched || is_handed_over(kernel, binding)) goto slow;
    if (pointer && !peek_argument(values, (const void *)pointer, size)) goto slow;
    if (values[0]) bound = find_object(values[0]);
    if (!approved(binding_shape(kernel, index, size, pointer, values[0], bound) + caller)) goto slow;

    Record *call = next_record(F_clSetKernelArg);
    call->arguments[0] = handle, call->arguments[1] = index, call->arguments[2] = size, call->arguments[3] = pointer;
    call->ids[0] = kernel->id, call->ids[1] = bound ? bound->id : 0, call->words[0] = values[0], call->words[1] = values[1];
    call->phase = PHASE_IN_DRIVER;
    thread.depth++;
    int32_t status = ((int32_t(*)(word, word, word, word))(void *)real)(handle, index, size, pointer);
    if (status) {
        call->status = status;
        call->phase = PHASE_CHECKING;
        int drivers_errno = errno;
        ask(OP_AFTER, call, caller);
        errno = drivers_errno;
    } else if ((binding = existing_binding(kernel, index))) {
        set_binding(kernel, binding, call, size, pointer);
        STORE(region->header.last_work, call->sequence);
    }
    call->phase = PHASE_RETURNED;
    thread.depth--;
    return status;
slow:
    return guard_call(F_clSetKernelArg, (word[MAX_ARGUMENTS]){handle, index, size, pointer}, NULL, caller);
}
