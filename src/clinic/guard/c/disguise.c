/* For `--trace`: switches profiling on for the program's queues, and answers as if it were off. */
#include <stdlib.h>
#include <string.h>

#include "guard.h"

/* `list` is the room for the properties that the driver gets. */
void add_profiling(Moment *moment, word *arguments, word *list) {
    if (POSITION(moment->call.function, properties) < 0) return;
    word *properties = &arguments[POSITION(moment->call.function, properties)];
    word *flags = moment->call.function == F_clCreateCommandQueue ? properties : NULL, count = 0;
    const word *theirs = flags ? NULL : (const word *)*properties;
    for (; theirs; count += 2) {
        if (count + 5 > MAX_QUEUE_PROPERTIES || !peek(list + count, theirs + count, 8)) return;
        if (!list[count]) break;
        if (!peek(list + count + 1, theirs + count + 1, 8)) return;
        if (list[count] == CL_QUEUE_PROPERTIES) flags = list + count + 1;
    }
    if (flags && *flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE)) return;
    if (theirs) {
        if (!(moment->properties = (word)malloc(8 * (count + 1)))) return;
        memcpy((void *)moment->properties, list, moment->properties_size = 8 * (count + 1));
    }
    if (flags) *flags |= CL_QUEUE_PROFILING_ENABLE;
    else list[count] = CL_QUEUE_PROPERTIES, list[count + 1] = CL_QUEUE_PROFILING_ENABLE, list[count + 2] = 0;
    if (flags != properties) *properties = (word)list;
    moment->is_disguised = 1;
}

/* A driver that does not know the query still refuses it. */
static word answer_properties(Real real, const word *arguments, const Moment *made) {
    const unsigned function = F_clGetCommandQueueInfo;
    word size, queue = ARGUMENT_OF(function, arguments, command_queue);
    word result = invoke(real, (word[MAX_ARGUMENTS]){queue, CL_QUEUE_PROPERTIES_ARRAY, 0, 0, (word)&size});
    if ((int32_t)result) return result;
    void *answer = (void *)ARGUMENT_OF(function, arguments, param_value);
    word *answer_size = (word *)ARGUMENT_OF(function, arguments, param_value_size_ret);
    if (answer && ARGUMENT_OF(function, arguments, param_value_size) < made->properties_size) return CL_INVALID_VALUE;
    if (answer && made->properties) memcpy(answer, (void *)made->properties, made->properties_size);
    if (answer_size) *answer_size = made->properties_size;
    return 0;
}

/* The `disguise` of a queue, or of an event's queue. With `ends`, the queue has none from now on. */
static uint32_t disguise_of(word handle, int ends) {
    pthread_mutex_lock(&table_lock);
    Slot *queue = find_object(handle);
    if (queue && queue->kind == KIND_EVENT) queue = object_by_id(queue->parent);
    uint32_t disguise = queue ? queue->disguise : 0;
    if (queue && ends) queue->disguise = 0;
    pthread_mutex_unlock(&table_lock);
    return disguise;
}

static word query_disguised(Real real, word *arguments, uint32_t disguise) {
    word query = ARGUMENT_OF(F_clGetCommandQueueInfo, arguments, param_name);
    word *answer = (word *)ARGUMENT_OF(F_clGetCommandQueueInfo, arguments, param_value);
    if (query == CL_QUEUE_PROPERTIES_ARRAY) return answer_properties(real, arguments, item_at(PART_MOMENTS, disguise - 1));
    word result = invoke(real, arguments);
    if (!(int32_t)result && answer && query == CL_QUEUE_PROPERTIES) *answer &= ~CL_QUEUE_PROFILING_ENABLE;
    return result;
}

static word change_disguised(Real real, word *arguments) {
    const unsigned function = F_clSetCommandQueueProperty;
    word *changed = &arguments[POSITION(function, properties)], *old = (word *)ARGUMENT_OF(function, arguments, old_properties);
    if (!ARGUMENT_OF(function, arguments, enable)) *changed &= ~CL_QUEUE_PROFILING_ENABLE;
    word result = invoke(real, arguments);
    if ((int32_t)result) return result;
    if (old) *old &= ~CL_QUEUE_PROFILING_ENABLE;
    if (*changed & CL_QUEUE_PROFILING_ENABLE) disguise_of(ARGUMENT_OF(function, arguments, command_queue), 1);
    return result;
}

word invoke_disguised(unsigned number, Real real, word *arguments) {
    int is_query = number == F_clGetCommandQueueInfo, is_change = number == F_clSetCommandQueueProperty;
    uint32_t disguise = 0;
    if (is_query || is_change) disguise = disguise_of(ARGUMENT_OF(number, arguments, command_queue), 0);
    if (number == F_clGetEventProfilingInfo) disguise = disguise_of(ARGUMENT_OF(number, arguments, event), 0);
    if (!disguise) return invoke(real, arguments);
    if (is_query) return query_disguised(real, arguments, disguise);
    return is_change ? change_disguised(real, arguments) : (word)CL_PROFILING_INFO_NOT_AVAILABLE;
}
