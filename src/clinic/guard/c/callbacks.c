/* The object that a callback is given is valid inside it, even if the program has released it or not yet received it. */
#include <stdlib.h>

#include "guard.h"

/* `id` and `users` are under the table lock. The rest does not change once the driver has it. */
struct Callback {
    word function, data;
    word id;   /* of the object, which is pinned until the callback has run */
    int users; /* the call that registers it, and the driver */
    Record call;
};

static void let_go(Callback *callback, int users, int unpin) {
    pthread_mutex_lock(&table_lock);
    Slot *object = unpin ? object_by_id(callback->id) : NULL;
    if (object && object->pins) {
        object->pins--;
        settle(object);
    }
    if (unpin) callback->id = 0;
    int unused = users && !(callback->users -= users);
    pthread_mutex_unlock(&table_lock);
    if (unused) free(callback);
}

static void on_event(word event, int32_t status, Callback *callback) {
    pthread_mutex_lock(&table_lock);
    region->header.last_wait = region->header.sequence;
    tables->all_ended = tables->numbered;
    pthread_mutex_unlock(&table_lock);
    thread.entered = 0;
    thread.callbacks++;
    thread.in_program++;
    ((void (*)(word, int32_t, word))callback->function)(event, status, callback->data);
    thread.in_program--;
    thread.callbacks--;
    let_go(callback, 1, 1);
}

static void on_built(word handle, Callback *callback) {
    handle = original_of(handle);
    pthread_mutex_lock(&table_lock);
    Slot *program = find_object(handle);
    int is_known = program && program->made.sequence == callback->call.sequence;
    if (handle && callback->call.function == F_clLinkProgram && !is_known)
        program = add_object(handle, KIND_PROGRAM, object_by_id(callback->call.ids[0]), &callback->call);
    word id = program ? program->id : 0;
    pthread_mutex_unlock(&table_lock);
    if (id && !thread.depth) hold(OP_BUILT, id, 0); /* else it is inside the call, whose end the supervisor will see */
    thread.entered = 0;
    thread.in_program++;
    ((void (*)(word, word))callback->function)(handle, callback->data);
    thread.in_program--;
    let_go(callback, 0, 1); /* never freed: nothing says that a driver with several devices calls it only once */
}

Callback *wrap_callback(const Record *call, word *arguments) {
    const Function *function = &functions[call->function];
    int action = function->action, at = POSITION(call->function, pfn_notify), data_at = POSITION(call->function, user_data);
    if ((action != ACTION_ON_EVENT && action != ACTION_BUILD && action != ACTION_LINK) || !arguments[at]) return NULL;
    Callback *callback = malloc(sizeof *callback);
    if (!callback) return NULL;
    *callback = (Callback){arguments[at], arguments[data_at], action == ACTION_LINK ? 0 : call->ids[0], 2, *call};
    arguments[at] = action == ACTION_ON_EVENT ? (word)on_event : (word)on_built;
    arguments[data_at] = (word)callback;
    pthread_mutex_lock(&table_lock);
    Slot *object = object_by_id(callback->id);
    if (object) object->pins++;
    pthread_mutex_unlock(&table_lock);
    return callback;
}

void callback_call_returned(Callback *callback, int status) {
    int is_event = callback->call.function == F_clSetEventCallback;
    let_go(callback, is_event ? 1 + (status != 0) : 0, status != 0);
}
