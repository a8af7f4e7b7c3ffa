/* Lets a test runner talk to the supervisor between its tests. */
#include <stdlib.h>
#include <string.h>

#include "guard.h"

static __thread char *told;

int keep_told(const char *text, size_t length) {
    free(told);
    told = strndup(text, length);
    return 1;
}

static void forget_approvals(void) {
    pthread_mutex_lock(&table_lock);
    if (region->header.sequence != tables->forgotten_at) {
        tables->forgotten_at = region->header.sequence;
        for (size_t i = 0; i < SHAPES; i++) {
            STORE(tables->shapes[i][0], 0);
            STORE(tables->shapes[i][1], 0);
        }
        memset(tables->trusted, 0, sizeof tables->trusted);
    }
    pthread_mutex_unlock(&table_lock);
}

/* The answer lasts until the thread's next question. NULL if no supervisor listens. */
EXPORT const char *clinic_checkpoint(const char *question) {
    if (mode == MODE_OFF || thread.depth || (!thread.ring && !start_thread())) return NULL;
    keep_told("", 0);
    thread.depth++;
    Message verdict = hold(OP_CHECKPOINT, (word)question, CALLER);
    thread.depth--;
    if (verdict.a & ANSWER_FORGET) forget_approvals();
    return told && *told ? told : NULL;
}
