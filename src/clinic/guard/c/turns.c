/* Threads that take turns with one kernel object. */
#include <unistd.h>

#include "guard.h"

#define SEVERAL UINT32_MAX

/* For a while after an argument has changed hands, places are noted, and launches pause so that a missing lock shows. */
void watch_turn(Record *call, Slot *kernel, word caller) {
    int is_launch = functions[call->function].action == ACTION_LAUNCH;
    if (!kernel) return;
    uint32_t watched = kernel->watched;
    if (watched || (!is_launch && is_handed_over(kernel, existing_binding(kernel, ARGUMENT(call, arg_index)))))
        place(call, caller);
    if (!watched) return;
    atomic_compare_exchange_strong(&kernel->watched, &watched, watched - 1);
    if (!is_launch) return;
    int cancellable;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    usleep(300);
    pthread_setcancelstate(cancellable, NULL);
}

/* Whether another thread has replaced an argument that this one has set since its last launch. That thread must
 * launch the kernel too, or run the same code: one that only tunes an argument may do so in good order. */
word turn_token(Record *call, Slot *kernel) {
    call->contested = 0;
    kernel->launcher = kernel->launcher && kernel->launcher != thread.number ? SEVERAL : thread.number;
    for (word i = 0; kernel->handovers && i < kernel->binding_count; i++) {
        const Binding *binding = (const Binding *)kernel->bindings + i;
        const Setter *own = &binding->displaced, *rival = &binding->setter;
        if (own->thread != thread.number || own->launches != thread.launches) continue;
        if (rival->thread == thread.number || rival->content == own->content) continue;
        if (kernel->launcher != SEVERAL && !(own->site && own->site == rival->site && own->script == rival->script)) continue;
        call->other_site = own->site, call->other_script = own->script;
        call->rival_site = rival->site, call->rival_script = rival->script;
        return call->contested = i + 1;
    }
    return 0;
}
