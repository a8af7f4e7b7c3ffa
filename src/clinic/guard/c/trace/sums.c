/* For `--profile`: adds each call and each command to a row of sums, so that memory does not grow with their number. */
#include "core/core.h"
#include "trace/trace.h"

#define SPARE_ROWS 8192 /* are kept for rows without a call site, and half of those for rows without a subject */
#define LONGEST_WAIT                                                                                                   \
    1000000 /* beyond a small kernel's time; a longer wait has another cause, such as a lazy compiler */

/* Returns the index of the row that is like `wanted`. It is added if there are fewer than `limit`, or else it is 0. */
static uint32_t find_row(ProfileSums *sums, ProfileRow wanted, word limit) {
    word key = mix(mix(wanted.subject, wanted.device), wanted.stack_id | (word)wanted.py_stack << 32);
    wanted.key = key = mix(key, wanted.function | (word)wanted.flags << 16 | (word)wanted.other << 32);
    word at = key % LENGTH(sums->index);
    for (; sums->index[at]; at = (at + 1) % LENGTH(sums->index))
        if (sums->rows[sums->index[at] % PROFILE_ROWS].key == key) return sums->index[at] % PROFILE_ROWS;
    if (sums->row_count + 1 >= limit) return 0;
    sums->rows[sums->row_count + 1] = wanted;
    return sums->index[at] = ++sums->row_count;
}

static uint32_t row_for(ProfileSums *sums, ProfileRow wanted) {
    uint32_t row = find_row(sums, wanted, PROFILE_ROWS - SPARE_ROWS);
    wanted.stack_id = wanted.py_stack = wanted.other = 0;
    wanted.flags &= ~ROW_FLAG_UNCHANGED;
    if (!row) row = find_row(sums, wanted, PROFILE_ROWS - SPARE_ROWS / 2);
    wanted.subject = wanted.device = 0;
    return row ? row : find_row(sums, wanted, PROFILE_ROWS);
}

/* The product of the sizes that a parameter points to, or 0 if there are none. */
static word product_at(const Record *call, int position, word count) {
    if (position < 0 || !call->arguments[position] || count > 3) return 0;
    word product = 1;
    for (word i = 0; i < count; i++)
        product *= call->words[functions[call->function].parameters[position].word_slot + i];
    return product;
}

static word format_of(const Record *made) {
    int position = POSITION(made->function, image_format);
    return position < 0 ? 0 : made->words[functions[made->function].parameters[position].word_slot];
}

static word pixels_of_new_image(const Record *call) {
    int position = POSITION(call->function, image_desc);
    if (position < 0)
        return ARGUMENT(call, image_width) * ARGUMENT(call, image_height) * (ARGUMENT(call, image_depth) ?: 1);
    const word *descriptor = call->words + functions[call->function].parameters[position].word_slot;
    word width = descriptor[1], height = descriptor[2], depth = descriptor[3], layers = descriptor[4];
    switch ((uint32_t)descriptor[0]) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY: return width * layers;
    case CL_MEM_OBJECT_IMAGE2D: return width * height;
    case CL_MEM_OBJECT_IMAGE2D_ARRAY: return width * height * layers;
    case CL_MEM_OBJECT_IMAGE3D: return width * height * depth;
    default: return width;
    }
}

/* Fills in what a call moves, and returns the amount. */
static word describe_transfer(const Record *call, ProfileRow *row) {
    const Function *function = &functions[call->function];
    if (function->makes == KIND_MEMORY && function->core && ARGUMENT(call, flags) & CL_MEM_COPY_HOST_PTR) {
        row->flags |= ROW_FLAG_FROM_HOST;
        row->subject = format_of(call);
        return row->subject ? pixels_of_new_image(call) : ARGUMENT(call, size);
    }
    if (!(function->traits & TRAIT_COMMAND)) return 0;
    word amount = ARGUMENT(call, size) ?: product_at(call, POSITION(call->function, region), 3);
    for (size_t i = 1; amount && i < LENGTH(call->ids) && !row->subject; i++) {
        const Slot *memory = object_by_id(call->ids[i]);
        if (memory && memory->kind == KIND_MEMORY) row->subject = format_of(&memory->made);
    }
    if (amount && amount <= TINY_TRANSFER && !row->subject) row->flags |= ROW_FLAG_TINY;
    return amount;
}

static int has_groups_of_one(const Record *call) {
    word dimensions = (uint32_t)ARGUMENT(call, work_dim);
    return product_at(call, POSITION(call->function, local_work_size), dimensions) == 1 &&
           product_at(call, POSITION(call->function, global_work_size), dimensions) >= MANY_GROUPS;
}

/* The host may read shared memory after a wait without any call. */
static int has_shared_argument(const Slot *kernel) {
    for (word i = 0; kernel && i < kernel->binding_count; i++)
        if (((const Binding *)kernel->bindings)[i].kind == BINDING_KIND_POINTER) return 1;
    return 0;
}

/* Follows a thread's commands. A wait was needless if one small launch came before it, and the next command is a launch
 * in the same queue, which is in order. */
static void follow_command(ProfileSums *sums, const Record *call, uint32_t row) {
    LoneLaunch *last = &thread.lone_launch;
    const Slot *queue = object_by_id(call->ids[0]);
    int is_launch = functions[call->function].action == ACTION_LAUNCH && queue && !queue->is_out_of_order;
    if (is_launch && last->wait_row && last->queue == call->ids[0]) {
        sums->rows[last->row].awaited++;
        sums->rows[last->row].awaited_time += last->lost;
        sums->rows[last->row].other = last->wait_row;
    }
    int is_alone = is_launch && !last->has_commands && !has_shared_argument(object_by_id(call->ids[1]));
    *last = (LoneLaunch){.has_commands = !is_blocking(call)};
    if (!is_alone) return;
    last->sequence = call->sequence;
    last->queue = call->ids[0];
    last->row = row;
}

static void follow_wait(const TraceEvent *wait) {
    LoneLaunch *last = &thread.lone_launch;
    word waited = wait->returned - wait->called;
    last->has_commands = 0;
    if (!last->time || last->wait_row || last->time > SMALL_LAUNCH || waited > last->time + LONGEST_WAIT) return;
    last->wait_row = wait->row;
    last->lost = waited > last->time ? waited - last->time : 0;
}

static int is_outermost(void) { return thread.depth == 1 && !thread.in_program; }

void profile_entry(const TraceEvent *trace_event) {
    ProfileSums *sums = tables->profile;
    if (!sums || !is_outermost()) return;
    lock_table();
    if (!sums->threads_inside++ && sums->last_left && trace_event->entered > sums->last_left)
        sums->outside_time += trace_event->entered - sums->last_left;
    unlock_table();
}

/* The driver has returned. `is_behind` says that earlier commands were not known to have ended when it was called.
 * `download` is the row whose data the call uploads unchanged, or 0. */
void profile_call(TraceEvent *trace_event, int has_failed, int is_behind, uint32_t download) {
    ProfileSums *sums = tables->profile;
    const Record *call = &trace_event->call;
    const Function *function = &functions[call->function];
    if (!sums || (thread.depth > 1 && !thread.in_program)) return; /* the driver is calling itself */
    int is_command = function->traits & TRAIT_COMMAND && !has_failed;
    ProfileRow wanted = {.function = call->function, .stack_id = call->stack_id, .py_stack = call->py_stack};
    if (has_failed) wanted.flags |= ROW_FLAG_FAILED;
    if (!is_outermost()) wanted.flags |= ROW_FLAG_NESTED;
    if (is_blocking(call)) wanted.flags |= ROW_FLAG_BLOCKS | (is_behind ? ROW_FLAG_BEHIND : 0);
    if (ARGUMENT(call, src_ptr) && !is_svm(ARGUMENT(call, src_ptr))) wanted.flags |= ROW_FLAG_FROM_HOST;
    if (ARGUMENT(call, dst_ptr) && !is_svm(ARGUMENT(call, dst_ptr))) wanted.flags |= ROW_FLAG_TO_HOST;
    if (!has_failed && (wanted.other = download)) wanted.flags |= ROW_FLAG_UNCHANGED;
    if (is_command && function->action == ACTION_LAUNCH) {
        wanted.subject = trace_event->kernel;
        if (has_groups_of_one(call)) wanted.flags |= ROW_FLAG_GROUPS_OF_ONE;
    }
    word time = trace_event->returned - trace_event->called;

    lock_table();
    const Slot *queue = is_command ? object_by_id(call->ids[0]) : NULL;
    if (queue && functions[queue->made.function].makes == KIND_QUEUE) wanted.device = queue->made.ids[1];
    word amount = has_failed ? 0 : describe_transfer(call, &wanted);
    ProfileRow *row = &sums->rows[trace_event->row = row_for(sums, wanted)];
    row->calls++;
    row->amount += amount;
    row->host_time += time + trace_event->loading;
    if (function->action == ACTION_BUILD)
        sums->builds[call->sequence % RECENT_BUILDS] = (BuildTime){call->sequence, time};
    if (is_command) {
        record_enqueue(sums, wanted.device);
        follow_command(sums, call, trace_event->row);
    }
    unlock_table();
}

/* The command has ended, and its times have been read. `is_awaited` says that this thread has just waited. */
void profile_command(const TraceEvent *trace_event, int is_awaited) {
    ProfileSums *sums = tables->profile;
    if (!sums || !trace_event->row || trace_event->outcome) return;
    if (is_awaited && trace_event->call.thread == thread.number) remember_download(trace_event);
    const word *times = trace_event->times, start = times[2], end = times[3];
    int is_placeholder = times[0] == 0 && times[1] == 1 && start == 2 && end == 3; /* Rusticl 22.3 gives these */
    if (!start || end < start || is_placeholder) return;
    if (trace_event->call.sequence == thread.lone_launch.sequence) thread.lone_launch.time = end - start ?: 1;
    lock_table();
    ProfileRow *row = &sums->rows[trace_event->row];
    row->timed++;
    row->device_time += end - start;
    /* A marker may last from its enqueuing until what it waits for has ended, while the device does nothing for it. */
    if (!(functions[trace_event->call.function].traits & TRAIT_MARKER)) record_busy(sums, row->device, start, end);
    unlock_table();
}

void profile_exit(const TraceEvent *trace_event) {
    ProfileSums *sums = tables->profile;
    unsigned function = trace_event->call.function;
    if (!sums || !is_outermost()) return;
    if ((function == F_clFinish || function == F_clWaitForEvents) && trace_event->row) follow_wait(trace_event);
    word in_driver = trace_event->returned - trace_event->called + trace_event->loading;
    lock_table();
    sums->own_time += trace_event->left - trace_event->entered - in_driver;
    if (sums->threads_inside) sums->threads_inside--;
    if (trace_event->left > sums->last_left) sums->last_left = trace_event->left;
    unlock_table();
}
