/* For `--trace`: switches profiling on for the program's queues, and answers as if it were off. */
#include <stdlib.h>
#include <string.h>

#include "guard.h"

/* `list` is the room for the properties that the driver gets. */
void add_profiling(Moment *moment, word *arguments, word *list) {
    word *flags = moment->call.function == F_clCreateCommandQueue ? &arguments[2] : NULL, count = 0;
    const word *theirs = flags ? NULL : (const word *)arguments[2];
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
    if (flags != &arguments[2]) arguments[2] = (word)list;
    moment->is_disguised = 1;
}

/* A driver that does not know the query still refuses it. */
static word answer_properties(Real real, const word *arguments, const Moment *made) {
    word size, result = invoke(real, (word[MAX_ARGUMENTS]){arguments[0], arguments[1], 0, 0, (word)&size});
    if ((int32_t)result) return result;
    if (arguments[3] && arguments[2] < made->properties_size) return CL_INVALID_VALUE;
    if (arguments[3] && made->properties) memcpy((void *)arguments[3], (void *)made->properties, made->properties_size);
    if (arguments[4]) *(word *)arguments[4] = made->properties_size;
    return 0;
}

word invoke_disguised(unsigned number, Real real, word *arguments) {
    int is_query = number == F_clGetCommandQueueInfo, is_change = number == F_clSetCommandQueueProperty;
    Slot *queue = is_query || is_change || number == F_clGetEventProfilingInfo ? find_object(arguments[0]) : NULL;
    if (queue && number == F_clGetEventProfilingInfo) queue = object_by_id(queue->parent);
    if (!queue || !queue->disguise) return invoke(real, arguments);
    if (number == F_clGetEventProfilingInfo) return CL_PROFILING_INFO_NOT_AVAILABLE;
    if (is_query && arguments[1] == CL_QUEUE_PROPERTIES_ARRAY) return answer_properties(real, arguments, &moments[queue->disguise - 1]);
    if (is_change && !arguments[2]) arguments[1] &= ~CL_QUEUE_PROFILING_ENABLE;
    word result = invoke(real, arguments);
    if ((int32_t)result) return result;
    if (arguments[3] && (is_change || arguments[1] == CL_QUEUE_PROPERTIES)) *(word *)arguments[3] &= ~CL_QUEUE_PROFILING_ENABLE;
    if (is_change && arguments[1] & CL_QUEUE_PROFILING_ENABLE) queue->disguise = 0;
    return result;
}
