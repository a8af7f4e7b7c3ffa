/* For `--trace` and `--profile`: enables profiling on each queue, and hides that from the program's queries. */
#include <string.h>

#include "core/core.h"
#include "trace/trace.h"

/* A copy of the property list that the program gave, in the arena. */
typedef struct {
    word size, list[MAX_QUEUE_PROPERTIES];
} GivenProperties;

/* Returns the offset in the arena, or 0 if that is full. */
static uint32_t keep_properties(const word *list, word count) {
    GivenProperties given = {.size = 8 * count};
    word key = mix(F_clCreateCommandQueueWithProperties, count);
    for (word i = 0; i < count; i++) key = mix(key, given.list[i] = list[i]);
    return find_interned(key) ?: intern(key, &given, sizeof given.size + given.size);
}

/* Changes the arguments of a call that creates a queue. `list` receives the property list for the driver. */
void add_profiling(TraceEvent *trace_event, word *arguments, word *list) {
    if (POSITION(trace_event->call.function, properties) < 0) return;
    word *properties = &arguments[POSITION(trace_event->call.function, properties)];
    word *flags = trace_event->call.function == F_clCreateCommandQueue ? properties : NULL, count = 0;
    const word *theirs = flags ? NULL : (const word *)*properties;
    for (; theirs; count += 2) {
        /* The list must still take this pair, the guard's own pair and the terminator. */
        if (count + 5 > MAX_QUEUE_PROPERTIES || !try_read(list + count, theirs + count, 8)) return;
        if (!list[count]) break;
        if (!try_read(list + count + 1, theirs + count + 1, 8)) return;
        if (list[count] == CL_QUEUE_PROPERTIES) flags = list + count + 1;
    }
    if (flags && *flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE)) return;
    if (!(trace_event->added_profiling = keep_properties(list, theirs ? count + 1 : 0))) return;
    if (flags) {
        *flags |= CL_QUEUE_PROFILING_ENABLE;
    } else {
        list[count] = CL_QUEUE_PROPERTIES;
        list[count + 1] = CL_QUEUE_PROFILING_ENABLE;
        list[count + 2] = 0;
    }
    if (flags != properties) *properties = (word)list;
}

/* Answers CL_QUEUE_PROPERTIES_ARRAY with the program's own list. A driver that does not know the query still refuses
 * it. */
static word answer_properties(Real real, const word *arguments, const GivenProperties *given) {
    const unsigned function = F_clGetCommandQueueInfo;
    word size, queue = ARGUMENT_OF(function, arguments, command_queue);
    word result = invoke(real, (word[MAX_ARGUMENTS]){queue, CL_QUEUE_PROPERTIES_ARRAY, 0, 0, (word)&size});
    if ((int32_t)result) return result;
    void *answer = (void *)ARGUMENT_OF(function, arguments, param_value);
    word *answer_size = (word *)ARGUMENT_OF(function, arguments, param_value_size_ret);
    if (answer && ARGUMENT_OF(function, arguments, param_value_size) < given->size) return CL_INVALID_VALUE;
    if (answer) memcpy(answer, given->list, given->size);
    if (answer_size) *answer_size = given->size;
    return 0;
}

/* Returns the `hidden_profiling` of a queue, or of an event's queue. `stop_hiding` also clears it. */
static uint32_t hidden_profiling_of(word handle, int stop_hiding) {
    lock_table();
    Slot *queue = find_object(handle);
    if (queue && queue->kind == KIND_EVENT) queue = object_by_id(queue->parent);
    uint32_t hidden_profiling = queue ? queue->hidden_profiling : 0;
    if (queue && stop_hiding) queue->hidden_profiling = 0;
    unlock_table();
    return hidden_profiling;
}

static word query_queue(Real real, word *arguments, uint32_t hidden_profiling) {
    word query = ARGUMENT_OF(F_clGetCommandQueueInfo, arguments, param_name);
    word *answer = (word *)ARGUMENT_OF(F_clGetCommandQueueInfo, arguments, param_value);
    if (query == CL_QUEUE_PROPERTIES_ARRAY)
        return answer_properties(real, arguments, item_at(PART_ARENA, hidden_profiling));
    word result = invoke(real, arguments);
    if (!(int32_t)result && answer && query == CL_QUEUE_PROPERTIES) *answer &= ~CL_QUEUE_PROFILING_ENABLE;
    return result;
}

static word change_queue_property(Real real, word *arguments) {
    const unsigned function = F_clSetCommandQueueProperty;
    word *changed = &arguments[POSITION(function, properties)],
         *old = (word *)ARGUMENT_OF(function, arguments, old_properties);
    if (!ARGUMENT_OF(function, arguments, enable)) *changed &= ~CL_QUEUE_PROFILING_ENABLE;
    word result = invoke(real, arguments);
    if ((int32_t)result) return result;
    if (old) *old &= ~CL_QUEUE_PROFILING_ENABLE;
    if (*changed & CL_QUEUE_PROFILING_ENABLE) hidden_profiling_of(ARGUMENT_OF(function, arguments, command_queue), 1);
    return result;
}

/* Calls the driver. For a queue on which only the guard has enabled profiling, the results are as if it were off. */
word invoke_hiding_profiling(unsigned number, Real real, word *arguments) {
    int is_query = number == F_clGetCommandQueueInfo, is_change = number == F_clSetCommandQueueProperty;
    uint32_t hidden_profiling = 0;
    if (is_query || is_change) hidden_profiling = hidden_profiling_of(ARGUMENT_OF(number, arguments, command_queue), 0);
    if (number == F_clGetEventProfilingInfo)
        hidden_profiling = hidden_profiling_of(ARGUMENT_OF(number, arguments, event), 0);
    if (!hidden_profiling) return invoke(real, arguments);
    if (is_query) return query_queue(real, arguments, hidden_profiling);
    return is_change ? change_queue_property(real, arguments) : (word)CL_PROFILING_INFO_NOT_AVAILABLE;
}
