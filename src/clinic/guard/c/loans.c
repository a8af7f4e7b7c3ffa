/* What is known of the host memory that calls are given, and of what memory objects hold. */
#include <errno.h>

#include "guard.h"

#define FRESH (MARK_UNWRITTEN | MARK_PARTLY_WRITTEN)
#define SEARCHED_WORDS 16 /* at the start of an upload, for host addresses */

/* Notes the heap block behind a call's host pointer, and gives what of that belongs in its shape. */
word host_memory_token(Record *call) {
    const Function *function = &functions[call->function];
    int is_answer = function->parameters[function->host].role == ROLE_ANSWER;
    word pointer = function->host ? call->arguments[function->host] : 0;
    uint32_t upper = 0;
    Block block;
    call->block_start = call->block_size = call->room = 0;
    if (!pointer || has_vendor_flags(call)) return 0;
    word size = host_size(call);
    if (is_answer && size <= 8) /* is a variable that may be too wide zero already? */
        return size == 8 && read_safely(&upper, pointer + 4, 4) && upper;
    if (!block_at(pointer, &block)) return 0;
    call->block_start = block.start, call->block_size = block.size;
    call->room = block.start + block.size + block.slack - pointer;
    int has_size = is_answer || function->action == ACTION_TRANSFER || function->action == ACTION_BUFFER;
    return !has_size || size > call->room ? 2 * call->room : 0;
}

static void look_for_addresses(Slot *memory, word pointer, word size) {
    word content[SEARCHED_WORDS], count = size / 8 < SEARCHED_WORDS ? size / 8 : SEARCHED_WORDS;
    word stack = (word)__builtin_frame_address(0);
    Block block;
    memory->marks &= ~MARK_ADDRESSES;
    for (word i = read_safely(content, pointer, 8 * count) ? 0 : count; i < count; i++) {
        if (content[i] >> 47 || content[i] < 1 << 22) continue;
        if ((content[i] - stack > 1 << 20 || area_at(content[i])) && !block_at(content[i], &block)) continue;
        memory->marks |= MARK_ADDRESSES;
        memory->address_offset = 8 * i;
        return;
    }
}

/* A heap block, a mapping or shared virtual memory. */
static SharedBlock *lendable_at(word address) {
    Block copy;
    SharedBlock *block = block_at(address, &copy);
    return block ? block : area_at(address);
}

static void lend(word address, const Record *call) {
    SharedBlock *block = address ? lendable_at(address) : NULL;
    if (!block) return;
    STORE(block->lent_by, call->function);
    STORE(block->site, call->site);
    STORE(block->script, call->script);
    STORE(block->lent_at, call->sequence);
}

static void note_upload(Slot *memory, const Record *call, word pointer, word size) {
    memory->content = size == memory->size ? call->content : 0;
    memory->filled_site = call->site, memory->filled_script = call->script, memory->filled_by = call->function;
    look_for_addresses(memory, pointer, size);
}

void note_new_memory(Slot *memory, const Record *call) {
    const Function *function = &functions[call->function];
    Slot *parent = object_by_id(memory->parent);
    if (parent && parent->kind == KIND_MEMORY) { /* it may be written through this */
        parent->marks &= ~FRESH;
        parent->content = 0;
    }
    if (!function->host || !function->core) return;
    word pointer = ARGUMENT(call, host_ptr), flags = ARGUMENT(call, flags);
    int is_data = !has_vendor_flags(call);
    SharedBlock *block = is_data && flags & CL_MEM_USE_HOST_PTR ? lendable_at(pointer) : NULL;
    if (block) block->borrower = memory->id;
    if (flags & CL_MEM_USE_HOST_PTR && (!call->was_held || !is_data)) region->header.unseen_fills = 1;
    if (function->action != ACTION_BUFFER) return;
    memory->marks = (pointer ? 0 : MARK_UNWRITTEN) | (flags & CL_MEM_READ_ONLY ? MARK_READ_ONLY : 0) | (memory->size % 16 ? MARK_RAGGED : 0);
    if (flags & CL_MEM_WRITE_ONLY) memory->marks |= MARK_WRITE_ONLY;
    if (pointer && is_data) note_upload(memory, call, pointer, memory->size);
}

/* Marks are atomic, so they are changed only if they have to be. */
static void note_written(Slot *memory) {
    if (memory->marks & FRESH) memory->marks &= ~FRESH;
}

/* Any command that is given a buffer may write it, and is taken to. */
void note_command(const Record *call) {
    const Function *function = &functions[call->function];
    Slot *second = object_by_id(call->ids[1]), *third = object_by_id(call->ids[2]);
    int is_fetch = function->traits & TRAIT_FETCH, was_unwritten = second && second->marks & MARK_UNWRITTEN;
    for (word i = 0; second && second->kind == KIND_KERNEL && i < second->binding_count; i++) {
        const Binding *binding = (const Binding *)second->bindings + i;
        Slot *bound = object_by_id(binding->id);
        if (bound) note_written(bound);
        if (bound && !(bound->marks & MARK_READ_ONLY)) bound->content = 0;
        if (binding->how == BOUND_POINTER) lend(binding->value, call);
    }
    if (second) note_written(second);
    if (second && (third || is_fetch)) second->fetched = call->sequence;
    if (second && !third && !(is_fetch && function->host)) second->content = 0;
    if (third) note_written(third), third->content = 0;
    if (!function->core || call->function == F_clEnqueueNativeKernel) region->header.unseen_writes = 1;
    if (call->function == F_clEnqueueWriteBuffer && second && !ARGUMENT(call, offset)) {
        word size = ARGUMENT(call, size);
        note_upload(second, call, ARGUMENT(call, ptr), size);
        if (was_unwritten && size < second->size) {
            second->marks |= MARK_PARTLY_WRITTEN;
            second->written = size;
        }
    }
    if (!function->host || blocks(call)) return;
    lend(call->arguments[function->host], call);
    if (is_fetch && !call->was_held) region->header.unseen_fills = 1;
}

/* A call about shared virtual memory. On some devices that is all of the host's. */
void note_sharing(const Record *call) {
    region->header.unseen_fills = 1;
    if (call->function == F_clEnqueueSVMMemFill) lend(ARGUMENT(call, svm_ptr), call);
    if (call->function == F_clEnqueueSVMMemcpy && !blocks(call)) {
        lend(ARGUMENT(call, dst_ptr), call);
        lend(ARGUMENT(call, src_ptr), call);
    }
    note_svm(call);
}

/* A command counts as running until the program has waited for anything at all, or asked about any event. */
static int is_running(word sequence) { return sequence > region->header.last_wait && sequence <= region->header.sequence; }

/* Fills in the command that still needs a block, if there is one, and says whether freeing the block matters. */
static int is_needed(const Block *block, Record *command) {
    const Slot *borrower = object_by_id(block->borrower);
    Access use = {.sequence = block->lent_at, .function = block->lent_by, .site = block->site, .script = block->script};
    int is_borrowed = !is_running(use.sequence) && borrower;
    if (is_borrowed && !(borrower->marks & MARK_WATCHED)) use = borrower->accesses[0];
    if (!is_running(use.sequence)) return borrower && borrower->state == STATE_LIVE;
    *command = (Record){.sequence = use.sequence, .function = use.function, .site = use.site, .script = use.script,
                        .thread = thread.number, .block_size = block->size, .ids = {is_borrowed ? borrower->id : 0}};
    return 1;
}

static int has_same_places(const Record *a, const Record *b) {
    return a->site == b->site && a->script == b->script && a->other_site == b->other_site && a->other_script == b->other_script;
}

/* The supervisor reads these before it answers the next call, and when the process has ended. */
static void add_free(const Record *command) {
    Free *entry = region->frees, *end = region->frees + FREES;
    while (entry < end && !(entry->times && has_same_places(&entry->command, command))) entry++;
    if (entry == end) {
        entry = &region->frees[tables->frees_added++ % FREES];
        entry->times = 0;
        entry->command = *command;
    }
    entry->times++;
    region->header.frees++;
}

/* The caller of `free` or `munmap` may hold any lock. So this waits for neither the supervisor, the loader nor the GIL. */
void lent_block_freed(const Block *block, word caller) {
    if (mode != MODE_ON || !thread.ring || thread.talking) return;
    Record command = {0};
    int saved_errno = errno;
    thread.depth++;
    pthread_mutex_lock(&table_lock);
    int matters = is_needed(block, &command);
    pthread_mutex_unlock(&table_lock);
    if (matters) {
        command.other_site = native_site(caller);
        command.other_script = python_site_if_gil_is_held();
        pthread_mutex_lock(&table_lock);
        Slot *borrower = object_by_id(block->borrower);
        if (command.sequence) {
            add_free(&command);
        } else if (borrower) {
            borrower->freed_site = command.other_site;
            borrower->freed_script = command.other_script;
            borrower->marks |= MARK_FREED;
        }
        pthread_mutex_unlock(&table_lock);
    }
    thread.depth--;
    errno = saved_errno;
}
