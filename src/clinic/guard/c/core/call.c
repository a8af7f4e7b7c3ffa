/* The path of one call: record it, hold it if its key is new, pass it to the driver, and record what it did. */
#include <errno.h>
#include <string.h>

#include "capture/capture.h"
#include "core/core.h"
#include "sanitize/sanitize.h"
#include "saved/saved.h"
#include "trace/trace.h"
#include "track/track.h"

#define NO_STATUS INT32_MIN /* no driver returns this */
#define MAX_OFFERS 64       /* faults in the arguments of one call that are passed to the program's handler */

/* Whether a call is sent to the supervisor even if it is cached. With ANSWER_WATCH, retains are not, nor are queries,
 * except for clGetEventInfo, from which the program may learn that a command has ended. */
static int is_watched(const Record *call) {
    const Function *function = &functions[call->function];
    uint32_t modes = LOAD(tables->modes);
    if (!modes || !function->core) return 0;
    if (modes & ANSWER_SANITIZE && count_early_download(call)) return 1;
    if (modes & ANSWER_WATCH_WAITS && (function->traits & TRAIT_WAITING || is_blocking(call))) return 1;
    if (!(modes & ANSWER_WATCH)) return 0;
    return call->function == F_clGetEventInfo ||
           (strncmp(function->name, "clGet", 5) && function->action != ACTION_RETAIN);
}

static inline int is_cached(word key) {
    const _Atomic word *set = tables->call_cache[key % CACHE_SETS];
    return key && (set[0] == key || set[1] == key);
}

int is_key_cached(word key) { return is_cached(key); }

/* Threads that race here may lose a key, which only costs one more held call. */
void add_to_cache(word key) {
    _Atomic word *set = tables->call_cache[key % CACHE_SETS];
    if (is_cached(key)) return;
    set[1] = set[0];
    set[0] = key;
}

/* Returns the call-site key. The first calls from each call site are held even if their call key is cached, so that
 * the supervisor can look at the memory behind their pointers. A launch is cached before its deferred checks have
 * run, so its call key counts only for its own call site. */
static word site_key_of(const Record *call, word key, word caller) {
    const Function *function = &functions[call->function];
    if (function->action == ACTION_LAUNCH) return mix(key, call->stack_id | (word)call->py_stack << 32);
    if (function->action == ACTION_RETAIN || function->action == ACTION_RELEASE) caller = 0;
    else if (call->stack_id) caller = call->stack_id | (function->host ? (word)call->py_stack << 32 : 0);
    return mix(call->function + 1, caller);
}

/* Why the call must be held, or HOLD_REASON_NONE if it may go straight to the driver. */
static unsigned reason_to_hold(const Record *call, word key, word site_key, word caller) {
    if (thread.site_policy.holds_wait && take_held_wait(call)) return HOLD_REASON_WAIT;
    if (!is_cached(key)) return key ? HOLD_REASON_NEW_KEY : HOLD_REASON_NO_KEY;
    if (is_cached(site_key) || is_in_cached_range(call, site_key) || is_cached(mix(0, caller))) return HOLD_REASON_NONE;
    return HOLD_REASON_NEW_SITE;
}

static void cache_call(word key, word site_key, word caller) {
    add_to_cache(key);
    if (thread.site_policy.is_opaque) add_to_cache(mix(0, caller));
    if (!cache_range(site_key)) add_to_cache(site_key);
}

/* Starts the next record of this thread's ring. It steps over the records of outer calls that are still in progress. */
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

/* Fills in the call's stack ids, unless it has them already. */
void record_stacks(Record *call, word caller) {
    if (call->stack_id) return;
    call->stack_id = native_stack_id(caller);
    /* Inside a callback the driver may hold a lock that the thread with the GIL is waiting for. */
    if (thread.depth == 1) call->py_stack = python_stack_id() ?: java_stack_id();
}

/* Holds the call, and returns the supervisor's answer. */
Message ask_with(unsigned op, Record *call, const void *payload, size_t size, word caller) {
    record_stacks(call, caller);
    word index = (word)thread.ring_number * RING + (call - thread.ring);
    word offset = region->parts[PART_RINGS].offset + index * sizeof *call;
    Message answer = hold_with((Message){.op = op, .a = offset, .length = size}, payload, caller);
    if (answer.a & ANSWER_BREAKS_RULE) call->launch_mode = LAUNCH_MODE_BREAKS_RULE;
    if (saves_launches() && !(answer.a & (ANSWER_SANITIZE | ANSWER_RECORD))) record_unseen_call(call);
    if (answer.a & ANSWER_TRAP) raise_trap();
    return answer;
}

Message ask(unsigned op, Record *call, word caller) { return ask_with(op, call, NULL, 0, caller); }

/* Holds the call before the driver gets it. `stack` is where the frames of the program begin. */
static __attribute__((noinline)) Message ask_before(Record *call, const word *stack, word caller) {
    const Function *function = &functions[call->function];
    int has_data = function->action == ACTION_BUFFER || function->action == ACTION_TRANSFER;
    word data = has_data ? call->arguments[function->host] : 0;
    if (function->action == ACTION_BIND && !call->ids[1]) data = ARGUMENT(call, arg_value);
    char arrays[2048] = "";
    record_stacks(call, caller);
    if (data && call->py_stack) describe_arrays(data, stack, arrays, sizeof arrays);
    call->arrays = *arrays ? (word)arrays : 0;
    thread.site_policy = (SitePolicy){.holds_wait = thread.site_policy.holds_wait};
    Message answer = ask(OP_BEFORE, call, caller);
    call->arrays = 0;
    call->was_held = 1;
    call->content = thread.site_policy.content;
    return answer;
}

/* Returns the call key. That of clSetKernelArg includes the return address, as it does on the fast path. */
static word capture_under_lock(Record *call, word caller) {
    lock_table();
    word key = capture_call(call);
    unlock_table();
    return key && call->function == F_clSetKernelArg ? key + caller : key;
}

/* Returns the call key. If an argument cannot be read, the program's own fault handler gets the chance to map it on
 * demand, as it would if the driver read it. */
static word capture_paging_in(Record *call, word caller) {
    word key = capture_under_lock(call, caller);
    for (int offers = 0; call->unreadable && offers < MAX_OFFERS && has_fault_handler(); offers++) {
        record_stacks(call, caller); /* for the post-mortem, should the handler end the process */
        if (!read_as_driver(&(char){0}, thread.missing, 1)) break;
        key = capture_under_lock(call, caller);
    }
    return key;
}

/* The guard needs the length of a returned list of handles, so it asks for that where the program does not. */
static void supply_length(const Record *call, word *arguments, word *length) {
    if (!ARGUMENT(call, output) || ARGUMENT(call, output_length)) return;
    int role = functions[call->function].parameters[POSITION(call->function, output)].role;
    if (role == ROLE_NEW_HANDLES || kind_of_answer(ARGUMENT(call, param_name)))
        arguments[POSITION(call->function, output_length)] = (word)length;
}

/* Gives the program the outcome of a call that the driver does not get. */
static void set_result(Record *call, const word *arguments, int32_t status, word result) {
    const Function *function = &functions[call->function];
    int32_t *pointer = (int32_t *)ARGUMENT_OF(call->function, arguments, errcode_ret);
    call->status = status;
    call->result = function->returns_status ? (word)status : result;
    if (pointer) write_as_driver((word)pointer, &status, sizeof status);
}

/* Passes a call of the program's to the driver, and times it for a trace or a profile. */
word invoke_for_program(unsigned function, Real real, const word *arguments, word caller) {
    thread.forwarded = function + 1;
    return is_tracing() ? invoke_traced(function, real, arguments, caller) : invoke(real, arguments);
}

/* `capture` is NULL unless `--record` follows the call. */
static void call_driver(Record *call, Real real, word *arguments, word caller, Capture *capture) {
    const Function *function = &functions[call->function];
    Callback *callback = wrap_callback(call, arguments);
    apply_substitution(call->function, arguments);
    if (function->action == ACTION_RELEASE) {
        lock_table();
        before_driver(call);
        unlock_table();
    }
    /* The program may pass no status, and a driver may leave it unwritten when all went well. */
    int32_t status = NO_STATUS, *theirs = (int32_t *)ARGUMENT(call, errcode_ret);
    if (POSITION(call->function, errcode_ret) >= 0) arguments[POSITION(call->function, errcode_ret)] = (word)&status;
    real = with_cpu_as_gpu(call->function, real);
    if (capture) before_captured_call(capture, arguments);
    if (!is_sanitizing() || !sanitize_call(call, real, arguments, caller)) {
        call->phase = PHASE_IN_DRIVER;
        call->result = invoke_for_program(call->function, real, arguments, caller);
    }
    int drivers_errno = errno;
    if (theirs && status != NO_STATUS) *theirs = status;
    if (status == NO_STATUS) status = CL_SUCCESS;
    call->status = function->returns_status ? (int32_t)call->result : status;
    if (callback) callback_call_returned(callback, call->status);
    hide_substitutions(call, arguments, caller);
    errno = drivers_errno;
}

/* The loader's first call loads every driver, which may as well happen while the supervisor is still starting. */
static void load_drivers(Record *call, Real real) {
    uint32_t count;
    word started = now();
    call->phase = PHASE_IN_DRIVER;
    thread.forwarded = F_clGetPlatformIDs + 1;
    invoke(real, (word[MAX_ARGUMENTS]){0, 0, (word)&count});
    if (thread.trace_event) thread.trace_event->loading = now() - started;
    call->phase = PHASE_CHECKING;
}

/* Passes on a call that cannot be checked. If a supervisor is attached, it learns that it has missed a call. */
static word call_unchecked(unsigned number, word *arguments, Real real) {
    int has_shared_file = mode != MODE_UNSTARTED && tables;
    if (mode == MODE_ON && (!(thread.in_conversation || thread.in_own_call) || thread.in_program)) {
        region->header.skipped++;
        region->header.blind = 1;
    }
    if (!real) {
        Record call = {.function = number};
        set_result(&call, arguments, CL_INVALID_OPERATION, 0);
        return call.result;
    }
    apply_substitution(number, arguments);
    thread.depth++;
    thread.forwarded = number + 1;
    real = with_cpu_as_gpu(number, real);
    word result =
        has_shared_file && is_tracing() ? invoke_hiding_profiling(number, real, arguments) : invoke(real, arguments);
    thread.depth--;
    return result;
}

/* Handles a call of any OpenCL function, and returns its result. `real` is the function to call if the program got
 * it as a pointer, and else NULL. `caller` is the return address. `arguments` may be changed. */
word guard_call(unsigned number, word *arguments, Real real, word caller) {
    const Function *function = &functions[number];
    int saved_errno = errno;
    /* A call that the guard has forwarded may come straight back to it, through a driver's dispatch table. */
    Real own = thread.depth && thread.forwarded == number + 1 ? drivers_own(number, arguments[0], caller) : NULL;
    errno = saved_errno;
    if (own) return invoke(own, arguments);
    if (!real) real = real_function(number, caller);
    if (!real || mode == MODE_OFF || thread.depth >= RING - 1 || (!thread.ring && !start_thread())) {
        errno = saved_errno;
        return call_unchecked(number, arguments, real);
    }
    if (thread.uses_signal_stack && has_onstack_handler) disable_signal_stack();

    int is_traced = is_tracing();
    Record *call = next_record(number);
    memcpy(call->arguments, arguments, sizeof call->arguments);
    call->phase = PHASE_CHECKING;
    thread.depth++;
    TraceEvent *outer = is_traced ? begin_trace_event(call) : NULL;
    if (function->traits & TRAIT_NEEDS_STACK) record_stacks(call, caller);
    if (function->action == ACTION_BIND || function->action == ACTION_LAUNCH)
        watch_for_arg_race(call, find_object(ARGUMENT(call, kernel)), caller);
    word key = capture_paging_in(call, caller), site_key = site_key_of(call, key, caller), length = 0;
    supply_length(call, arguments, &length);
    if (is_traced) describe_trace_event(call);

    Message answer = {.a = ANSWER_PASS};
    if (function->core || function->traits & TRAIT_HELD)
        call->hold_reason = reason_to_hold(call, key, site_key, caller);
    int is_sent_if_cached = is_watched(call);
    if (call->hold_reason) {
        if (number == F_clGetPlatformIDs) load_drivers(call, real);
        answer = ask_before(call, arguments, caller);
        if (answer.a & ANSWER_CACHE) cache_call(key, site_key, caller);
        else key = capture_under_lock(call, caller); /* the supervisor may have adopted one of its objects */
    } else if (is_sent_if_cached) {
        answer = ask(OP_WATCH, call, caller);
    }
    if (is_traced && call->was_held) describe_trace_event(call);
    Capture room, *capture = NULL;
    if (!(answer.a & ANSWER_STOP) && is_capturing() && (thread.depth == 1 || thread.in_program)) {
        room = (Capture){.call = call, .caller = caller};
        capture = &room;
    }
    if (answer.a & ANSWER_STOP) {
        call->stopped = 1;
        set_result(call, arguments, answer.status, answer.b);
        memcpy(arguments, call->arguments, sizeof call->arguments);
    } else {
        if (function->action == ACTION_SHARED_FREE) before_svm_free(call, caller);
        errno = saved_errno;
        call_driver(call, real, arguments, caller, capture);
        saved_errno = errno;
    }
    if (function->action == ACTION_LOOK_UP && call->result)
        call->result = wrap_extension((const char *)ARGUMENT(call, func_name), call->result);

    int is_sanitized = is_sanitizing() && !call->stopped;
    lock_table();
    after_driver(call, key, arguments);
    if (capture && !call->status) record_for_capture(capture, real);
    if (is_sanitized && !call->status) record_for_sanitizer(call, real);
    unlock_table();
    if (capture) after_captured_call(capture);
    if (is_sanitized) after_sanitized_call(call);
    if (!call->stopped && (call->status || answer.a & ANSWER_HOLD_AFTER || (number == F_clSVMAlloc && !call->result))) {
        call->phase = PHASE_CHECKING;
        if (ask(OP_AFTER, call, caller).a & ANSWER_CACHE) cache_call(key, site_key, caller);
    }
    call->phase = PHASE_RETURNED;
    if (is_traced) end_trace_event(call, outer);
    thread.depth--;
    errno = saved_errno;
    return call->result;
}

/* The fast path of clSetKernelArg. A driver needs only about 12 ns for that call, so one with a cached key is passed
 * on without a lock, a loop over its parameters or a stack id. */
word set_kernel_argument(word handle, word index, word size, word pointer, word caller) {
    Slot *kernel, *bound = NULL;
    word values[2] = {0};
    if (mode != MODE_ON || !thread.ring || thread.depth || !(kernel = find_object(handle))) goto slow;
    Binding *binding = existing_binding(kernel, index);
    Real real = reals[F_clSetKernelArg];
    if (!binding || !real || tables->slow_path_reasons || kernel->watched_calls || changes_owner(kernel, binding))
        goto slow;
    if (pointer && !try_read_argument(values, (const void *)pointer, size)) goto slow;
    void *bytes = NULL; /* receives a value that is too long for the binding itself */
    if (size > sizeof(word) && pointer && saves_launches() && pool_capacity(bytes = (void *)binding->bytes) < size)
        goto slow;
    if (values[0]) bound = find_object(values[0]);
    if (!is_cached(binding_key(kernel, index, size, pointer, values, bound) + caller)) goto slow;

    Record *call = next_record(F_clSetKernelArg);
    call->arguments[0] = handle;
    call->arguments[1] = index;
    call->arguments[2] = size;
    call->arguments[3] = pointer;
    call->ids[0] = kernel->id;
    call->ids[1] = bound ? bound->id : 0;
    call->words[0] = values[0];
    call->words[1] = values[1];
    thread.depth++;
    if (names_no_memory(size, pointer, values[0]) && is_sanitizing()) {
        int saved_errno = errno;
        record_stacks(call, caller);
        errno = saved_errno;
    }
    call->phase = PHASE_IN_DRIVER;
    int32_t status = ((int32_t (*)(word, word, word, word))(void *)real)(handle, index, size, pointer);
    if (status) {
        call->status = status;
        call->phase = PHASE_CHECKING;
        int drivers_errno = errno;
        ask(OP_AFTER, call, caller);
        errno = drivers_errno;
    } else if ((binding = existing_binding(kernel, index))) {
        if (bytes) try_read(bytes, (const void *)pointer, size);
        set_binding(kernel, binding, call, size, pointer);
        STORE(region->header.last_work, call->sequence);
    }
    call->phase = PHASE_RETURNED;
    thread.depth--;
    return status;
slow:
    return guard_call(F_clSetKernelArg, (word[MAX_ARGUMENTS]){handle, index, size, pointer}, NULL, caller);
}
