/* What is known of the host memory that calls are given, and of what memory objects hold. */
#include <errno.h>
#include <string.h>

#include "guard.h"

#define CL_MEM_READ_ONLY (1 << 2)
#define CL_MEM_USE_HOST_PTR (1 << 3)
#define SEARCHED_WORDS 16 /* at the start of an upload, for host addresses */

static int host_position(const Function *function) {
    for (int i = 0; i < function->count; i++)
        if (function->parameters[i].role == ROLE_HOST || function->parameters[i].role == ROLE_ANSWER) return i;
    return -1;
}

/* Notes the heap block behind a call's host pointer, and gives what of that belongs in its shape. */
word host_memory_token(Record *call) {
    const Function *function = &functions[call->function];
    int at = host_position(function), is_answer = at > 0 && function->parameters[at].role == ROLE_ANSWER;
    word pointer = at < 0 ? 0 : call->arguments[at];
    uint32_t upper = 0;
    Block block;
    call->block_start = call->block_size = call->room = 0;
    if (!pointer) return 0;
    if (is_answer && call->arguments[at - 1] <= 8) /* is a variable that may be too wide zero already? */
        return call->arguments[at - 1] == 8 && peek(&upper, (char *)pointer + 4, 4) && upper;
    if (!block_at(pointer, &block)) return 0;
    call->block_start = block.start, call->block_size = block.size;
    call->room = block.start + block.size + block.slack - pointer;
    int has_size = is_answer || function->action == ACTION_TRANSFER || function->action == ACTION_BUFFER;
    return !has_size || call->arguments[at - 1] > call->room ? 2 * call->room : 0;
}

static void look_for_addresses(Slot *memory, const Record *call, word pointer, word size) {
    word content[SEARCHED_WORDS], count = size / 8 < SEARCHED_WORDS ? size / 8 : SEARCHED_WORDS;
    word stack = (word)__builtin_frame_address(0);
    Block block;
    memory->marks &= ~MARK_ADDRESSES;
    for (word i = peek(content, (void *)pointer, 8 * count) ? 0 : count; i < count; i++) {
        if (content[i] >> 47 || content[i] < 1 << 22) continue;
        if (content[i] - stack > 1 << 20 && !block_at(content[i], &block)) continue;
        memory->marks |= MARK_ADDRESSES;
        memory->address_offset = 8 * i;
        memory->filled_site = call->site, memory->filled_script = call->script, memory->filled_by = call->function;
        return;
    }
}

void note_new_memory(Slot *memory, const Record *call) {
    const Function *function = &functions[call->function];
    Slot *parent = object_by_id(memory->parent);
    int at = host_position(function);
    if (parent && parent->kind == KIND_MEMORY) parent->marks &= ~MARK_UNWRITTEN; /* it may be written through this */
    if (at < 0 || !function->core) return;
    word pointer = call->arguments[at], flags = call->arguments[1 + (function->parameters[1].role == ROLE_PROPERTIES)];
    Block copy, *block = flags & CL_MEM_USE_HOST_PTR ? block_at(pointer, &copy) : NULL;
    if (block) block->borrower = memory->id;
    if (function->action != ACTION_BUFFER) return;
    memory->marks = (pointer ? 0 : MARK_UNWRITTEN) | (flags & CL_MEM_READ_ONLY ? MARK_READ_ONLY : 0);
    if (pointer) look_for_addresses(memory, call, pointer, memory->size);
}

/* Any command that is given a buffer may write it, and is taken to. */
void note_command(const Record *call) {
    const Function *function = &functions[call->function];
    Slot *second = object_by_id(call->ids[1]), *third = object_by_id(call->ids[2]);
    for (word i = 0; second && second->kind == KIND_KERNEL && i < second->binding_count; i++) {
        Slot *bound = object_by_id(((const Binding *)second->bindings)[i].id);
        if (bound) bound->marks &= ~MARK_UNWRITTEN;
    }
    if (second) second->marks &= ~MARK_UNWRITTEN;
    if (second && (third || call->function == F_clEnqueueMapBuffer || strstr(function->name, "Read")))
        second->fetched = call->sequence;
    if (third) third->marks &= ~MARK_UNWRITTEN;
    if (!function->core || call->function == F_clEnqueueNativeKernel) region->header.unseen_writes = 1;
    if (call->function == F_clEnqueueWriteBuffer && second && !call->arguments[3])
        look_for_addresses(second, call, call->arguments[5], call->arguments[4]);
    Block copy, *block = call->block_start && !call->arguments[2] ? block_at(call->block_start, &copy) : NULL;
    if (!block) return;
    block->lent_at = call->sequence, block->lent_by = call->function;
    block->site = call->site, block->script = call->script;
}

/* A command counts as running until the program has waited for anything at all, or asked about any event. */
void lent_block_freed(const Block *block, word caller) {
    if (mode != MODE_ON || thread.depth || !thread.ring || thread.talking) return;
    Slot *borrower = object_by_id(block->borrower);
    int is_running = block->lent_at > region->header.last_wait && block->lent_at <= region->header.sequence;
    if (!is_running && (!borrower || borrower->state != STATE_LIVE)) return;
    int saved_errno = errno;
    thread.depth++;
    uint32_t site = native_site(caller), script = python_site();
    if (is_running) {
        Record *event = next_record(block->lent_by);
        event->site = block->site, event->script = block->script, event->block_size = block->size;
        event->other_site = site, event->other_script = script;
        memset(event->arguments, 0, sizeof event->arguments);
        hold(OP_FREED, (char *)event - (char *)region, caller);
    } else {
        borrower->freed_site = site, borrower->freed_script = script;
        borrower->marks |= MARK_FREED;
    }
    thread.depth--;
    errno = saved_errno;
}
