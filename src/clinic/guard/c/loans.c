/* What is known of the host memory that calls are given, and of what memory objects hold. */
#include <errno.h>
#include <string.h>

#include "guard.h"

#define FRESH (MARK_UNWRITTEN | MARK_PARTLY_WRITTEN)
#define SEARCHED_WORDS 16 /* at the start of an upload, for host addresses */

/* Notes the heap block behind a call's host pointer, and gives what of that belongs in its shape. */
word host_memory_token(Record *call) {
    const Function *function = &functions[call->function];
    int at = function->host, is_answer = function->parameters[at].role == ROLE_ANSWER;
    word pointer = at ? call->arguments[at] : 0;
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

static void look_for_addresses(Slot *memory, word pointer, word size) {
    word content[SEARCHED_WORDS], count = size / 8 < SEARCHED_WORDS ? size / 8 : SEARCHED_WORDS;
    word stack = (word)__builtin_frame_address(0);
    Block block;
    memory->marks &= ~MARK_ADDRESSES;
    for (word i = peek(content, (void *)pointer, 8 * count) ? 0 : count; i < count; i++) {
        if (content[i] >> 47 || content[i] < 1 << 22) continue;
        if ((content[i] - stack > 1 << 20 || area_at(content[i])) && !block_at(content[i], &block)) continue;
        memory->marks |= MARK_ADDRESSES;
        memory->address_offset = 8 * i;
        return;
    }
}

/* A heap block, a mapping or shared virtual memory. */
static Block *lendable_at(word address) {
    Block copy, *block = block_at(address, &copy);
    return block ? block : area_at(address);
}

static void lend(word address, const Record *call) {
    Block *block = address ? lendable_at(address) : NULL;
    if (!block) return;
    block->lent_at = call->sequence, block->lent_by = call->function;
    block->site = call->site, block->script = call->script;
}

static void note_upload(Slot *memory, const Record *call, word pointer, word size) {
    memory->content = size == memory->size ? call->content : 0;
    memory->filled_site = call->site, memory->filled_script = call->script, memory->filled_by = call->function;
    look_for_addresses(memory, pointer, size);
}

void note_new_memory(Slot *memory, const Record *call) {
    const Function *function = &functions[call->function];
    Slot *parent = object_by_id(memory->parent);
    if (parent && parent->kind == KIND_MEMORY) parent->marks &= ~FRESH, parent->content = 0; /* it may be written through this */
    if (!function->host || !function->core) return;
    word pointer = call->arguments[function->host], flags = call->arguments[1 + (function->parameters[1].role == ROLE_PROPERTIES)];
    Block *block = flags & CL_MEM_USE_HOST_PTR ? lendable_at(pointer) : NULL;
    if (block) block->borrower = memory->id;
    if (flags & CL_MEM_USE_HOST_PTR && !call->was_held) region->header.unseen_fills = 1;
    if (function->action != ACTION_BUFFER) return;
    memory->marks = (pointer ? 0 : MARK_UNWRITTEN) | (flags & CL_MEM_READ_ONLY ? MARK_READ_ONLY : 0) | (memory->size % 16 ? MARK_RAGGED : 0);
    if (flags & CL_MEM_WRITE_ONLY) memory->marks |= MARK_WRITE_ONLY;
    if (pointer) note_upload(memory, call, pointer, memory->size);
}

/* Any command that is given a buffer may write it, and is taken to. */
void note_command(const Record *call) {
    const Function *function = &functions[call->function];
    Slot *second = object_by_id(call->ids[1]), *third = object_by_id(call->ids[2]);
    int is_fetch = function->traits & TRAIT_FETCH, was_unwritten = second && second->marks & MARK_UNWRITTEN;
    for (word i = 0; second && second->kind == KIND_KERNEL && i < second->binding_count; i++) {
        const Binding *binding = (const Binding *)second->bindings + i;
        Slot *bound = object_by_id(binding->id);
        if (bound) bound->marks &= ~FRESH;
        if (bound && !(bound->marks & MARK_READ_ONLY)) bound->content = 0;
        if (binding->how == BOUND_POINTER) lend(binding->value, call);
    }
    if (second) second->marks &= ~FRESH;
    if (second && (third || is_fetch)) second->fetched = call->sequence;
    if (second && !third && !(is_fetch && function->host)) second->content = 0;
    if (third) third->marks &= ~FRESH, third->content = 0;
    if (!function->core || call->function == F_clEnqueueNativeKernel) region->header.unseen_writes = 1;
    if (call->function == F_clEnqueueWriteBuffer && second && !call->arguments[3]) {
        note_upload(second, call, call->arguments[5], call->arguments[4]);
        if (was_unwritten && call->arguments[4] < second->size) second->marks |= MARK_PARTLY_WRITTEN, second->written = call->arguments[4];
    }
    if (!function->host || blocks(call)) return;
    lend(call->arguments[function->host], call);
    if (is_fetch && !call->was_held) region->header.unseen_fills = 1;
}

/* A call about shared virtual memory. On some devices that is all of the host's. */
void note_sharing(const Record *call) {
    region->header.unseen_fills = 1;
    if (call->function == F_clEnqueueSVMMemFill) lend(call->arguments[1], call);
    if (call->function == F_clEnqueueSVMMemcpy && !blocks(call)) lend(call->arguments[2], call), lend(call->arguments[3], call);
    note_svm(call);
}

/* A command counts as running until the program has waited for anything at all, or asked about any event. */
static int is_running(word sequence) { return sequence > region->header.last_wait && sequence <= region->header.sequence; }

void lent_block_freed(const Block *block, word caller) {
    if (mode != MODE_ON || !thread.ring || thread.talking) return;
    Slot *borrower = object_by_id(block->borrower);
    Access use = {.sequence = block->lent_at, .function = block->lent_by, .site = block->site, .script = block->script};
    int is_borrowed = !is_running(use.sequence) && borrower;
    if (is_borrowed && !(borrower->marks & MARK_WATCHED)) use = borrower->accesses[0];
    int is_in_use = is_running(use.sequence);
    if (!is_in_use && (!borrower || borrower->state != STATE_LIVE)) return;
    int saved_errno = errno;
    thread.depth++;
    uint32_t site = native_site(caller), script = python_site();
    if (is_in_use) {
        Record *event = next_record(use.function);
        event->site = use.site, event->script = use.script, event->block_size = block->size;
        event->other_site = site, event->other_script = script;
        event->ids[0] = is_borrowed ? borrower->id : 0;
        memset(event->arguments, 0, sizeof event->arguments);
        hold(OP_FREED, (char *)event - (char *)region, caller);
    } else {
        borrower->freed_site = site, borrower->freed_script = script;
        borrower->marks |= MARK_FREED;
    }
    thread.depth--;
    errno = saved_errno;
}
