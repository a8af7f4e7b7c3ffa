/* For `--profile`: the time for which each device was running at least one command. This is under the table lock. */
#include <string.h>

#include "trace/trace.h"

static DeviceUse *use_of(ProfileSums *sums, word device) {
    for (word i = 0; i < sums->device_count && i < PROFILED_DEVICES; i++)
        if (sums->devices[i].id == device) return &sums->devices[i];
    if (!device || sums->device_count >= PROFILED_DEVICES) return NULL;
    DeviceUse *use = &sums->devices[sums->device_count++];
    use->id = device;
    return use;
}

/* Clinic's time in this call comes before the command, and is not yet part of `own_time`. */
void record_enqueue(ProfileSums *sums, word device) {
    DeviceUse *use = use_of(sums, device);
    if (!use) return;
    use->own_at_last = sums->own_time + (thread.trace_event->called - thread.trace_event->entered);
    if (!use->own_at_first) use->own_at_first = use->own_at_last;
}

/* Merges a command with the intervals that it overlaps. Only the latest are kept, and any older overlap is missed. */
void record_busy(ProfileSums *sums, word device, word start, word end) {
    DeviceUse *use = use_of(sums, device);
    if (!use) return;
    BusyInterval *intervals = use->intervals;
    if (!use->first_start || start < use->first_start) use->first_start = start;
    if (end > use->last_end) use->last_end = end;
    if (use->interval_count >= KEPT_INTERVALS) {
        use->interval_count = KEPT_INTERVALS * 3 / 4;
        memmove(intervals, intervals + KEPT_INTERVALS / 4, use->interval_count * sizeof *intervals);
    }
    word later = use->interval_count;
    while (later && intervals[later - 1].start > end) later--;
    word first = later;
    for (; first && intervals[first - 1].end >= start; first--) {
        BusyInterval merged = intervals[first - 1];
        use->busy -= merged.end - merged.start;
        if (merged.start < start) start = merged.start;
        if (merged.end > end) end = merged.end;
    }
    memmove(intervals + first + 1, intervals + later, (use->interval_count - later) * sizeof *intervals);
    intervals[first] = (BusyInterval){start, end};
    use->interval_count += 1 - (later - first);
    use->busy += end - start;
}
