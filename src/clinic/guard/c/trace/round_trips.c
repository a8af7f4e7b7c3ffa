/* For `--profile`: finds data that the program downloads and then uploads unchanged, by a hash of all its bytes. */
#include "core/core.h"
#include "saved/saved.h"
#include "trace/trace.h"

#define MAX_UNRETURNED 4  /* after so many downloads in vain, a row's are no longer hashed */
#define RETRY_INTERVAL 64 /* except for one in so many */

/* Returns 0 if the memory cannot be read. */
static word hash_of(word address, word size) { return are_faults_caught() ? try_hash(address, size) : 0; }

static word context_of(const Record *call) {
    const Slot *first = object_by_id(call->ids[0]);
    return !first ? 0 : first->kind == KIND_CONTEXT ? first->id : first->context;
}

static Download *download_at(word address) {
    return &tables->downloads[(address * GOLDEN_RATIO >> 32) % LENGTH(tables->downloads)];
}

/* The program has just waited for a command. With callbacks it may have used a read's data before that. Under
 * `--sanitize` the guard must not touch the data, since a watchpoint may be set on it. */
void remember_download(const TraceEvent *trace_event) {
    const Record *call = &trace_event->call;
    word address = ARGUMENT(call, ptr), size = ARGUMENT(call, size);
    if (call->function != F_clEnqueueReadBuffer || size <= TINY_TRANSFER || saves_launches()) return;
    if (!is_blocking(call) && region->header.has_callbacks) return;
    lock_table();
    word unreturned = tables->profile->rows[trace_event->row].unreturned++;
    unlock_table();
    word hash = unreturned < MAX_UNRETURNED || unreturned % RETRY_INTERVAL == 0 ? hash_of(address, size) : 0;
    lock_table();
    *download_at(address) = (Download){address, size, hash, context_of(call), trace_event->row};
    unlock_table();
}

/* Returns the row of the download whose data this call is about to upload to the same context, or 0. */
uint32_t download_returned_by(const Record *call) {
    int is_new = functions[call->function].action == ACTION_BUFFER && ARGUMENT(call, flags) & CL_MEM_COPY_HOST_PTR;
    if (!is_new && call->function != F_clEnqueueWriteBuffer) return 0;
    word address = is_new ? ARGUMENT(call, host_ptr) : ARGUMENT(call, ptr);
    lock_table();
    Download found = *download_at(address);
    int is_same = found.address == address && found.size == ARGUMENT(call, size) && found.context == context_of(call);
    if (is_same) *download_at(address) = (Download){0};
    unlock_table();
    if (!is_same || !found.hash || found.hash != hash_of(address, found.size)) return 0;
    lock_table();
    tables->profile->rows[found.row].unreturned = 0;
    unlock_table();
    return found.row;
}
