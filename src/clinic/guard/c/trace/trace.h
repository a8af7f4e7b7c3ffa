/* For `--trace` and `--profile`: the times of calls and commands. These may take the table lock, unless noted. */
#ifndef TRACE_H
#define TRACE_H
#include "guard.h"

#define MAX_QUEUE_PROPERTIES 64 /* words; a queue with a longer property list is not profiled */

#pragma GCC visibility push(hidden)

/* trace.c */
TraceEvent *begin_trace_event(const Record *call);
void describe_trace_event(const Record *call);
void end_trace_event(const Record *call, TraceEvent *outer);
void release_trace_event(TraceEvent *trace_event);

/* sums.c: these do nothing without `--profile` */
void profile_entry(const TraceEvent *trace_event);
void profile_call(TraceEvent *trace_event, int has_failed, int is_behind, uint32_t download);
void profile_command(const TraceEvent *trace_event, int is_awaited);
void profile_exit(const TraceEvent *trace_event);

/* busy_time.c: under the table lock */
void record_enqueue(ProfileSums *sums, word device);
void record_busy(ProfileSums *sums, word device, word start, word end);

/* round_trips.c */
void remember_download(const TraceEvent *trace_event);
uint32_t download_returned_by(const Record *call);

/* profiling.c */
word invoke_traced(unsigned function, Real real, const word *arguments, word caller);

/* hide_profiling.c */
void add_profiling(TraceEvent *trace_event, word *arguments, word *list);
word invoke_hiding_profiling(unsigned function, Real real, word *arguments);

#pragma GCC visibility pop

static inline int is_tracing(void) { return LOAD(tables->slow_path_reasons) & SLOW_FOR_TRACE; }

#endif
