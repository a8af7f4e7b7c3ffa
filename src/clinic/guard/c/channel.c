/* The conversation with the supervisor while a call is held. If anything goes wrong, the program goes on unchecked. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "guard.h"

/* A callback may arrive holding a driver lock that another thread's conversation needs, so no wait is endless. */
#define PATIENCE_SECONDS 10
#define OUT_OF_THE_WAY 900 /* the program's own descriptors keep the numbers that they would have had */

static int channel = -1;
static ino_t channel_inode;
static pthread_mutex_t channel_lock = PTHREAD_MUTEX_INITIALIZER;

/* Programs close descriptors that they do not own, and the number may be someone else's by now. */
static int channel_is_ours(void) {
    struct stat status;
    return !fstat(channel, &status) && S_ISSOCK(status.st_mode) && status.st_ino == channel_inode;
}

int open_channel(int memory) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, getenv(SOCKET_VARIABLE), sizeof address.sun_path - 1);
    channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int moved = fcntl(channel, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
    if (moved >= 0) close(channel), channel = moved;

    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof memory)]; } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
    struct iovec part = {&(Message){.op = OP_HELLO}, sizeof(Message)};
    struct msghdr hello = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    struct ucred peer;
    struct stat status;
    if (!TEMP_FAILURE_RETRY(connect(channel, (struct sockaddr *)&address, sizeof address)) &&
        !getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) && peer.uid == geteuid() &&
        !fstat(channel, &status) && TEMP_FAILURE_RETRY(sendmsg(channel, &hello, MSG_NOSIGNAL)) == sizeof(Message)) {
        channel_inode = status.st_ino;
        return 1;
    }
    close(channel);
    channel = -1;
    return 0;
}

void drop_channel_after_fork(void) {
    if (channel_is_ours()) close(channel);
    channel = -1;
    channel_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static int receive(void *to, size_t size) {
    for (ssize_t got; size; to = (char *)to + got, size -= got)
        if ((got = TEMP_FAILURE_RETRY(recv(channel, to, size, 0))) <= 0) return 0;
    return 1;
}

static int transmit(Message message, const void *payload) {
    struct iovec parts[2] = {{&message, sizeof message}, {(void *)payload, message.length}};
    while (parts[0].iov_len + parts[1].iov_len) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL));
        if (sent < 0) return 0;
        for (int i = 0; i < 2; i++) {
            size_t part = (size_t)sent < parts[i].iov_len ? (size_t)sent : parts[i].iov_len;
            parts[i] = (struct iovec){(char *)parts[i].iov_base + part, parts[i].iov_len - part};
            sent -= part;
        }
    }
    return 1;
}

static int reply(int ok, word value, const void *payload, size_t length) {
    return transmit((Message){OP_REPLY, ok, value, 0, ok ? length : 0}, payload);
}

static int serve_read(word address, size_t size, int op) {
    void *copy = malloc(size + 1);
    int sent = reply(copy && (op == OP_PROBE ? probe(copy, address, size) : peek(copy, (void *)address, size)), 0, copy, size);
    free(copy);
    return sent;
}

static int serve_invoke(const Message *request, word *arguments, word caller) {
    Real real = real_function(request->a, caller);
    char *scratch = calloc(request->b + 1, 1);
    word result = 0;
    if (real && scratch) {
        memcpy(scratch, arguments + MAX_ARGUMENTS, request->length - MAX_ARGUMENTS * sizeof(word));
        for (unsigned i = 0; i < MAX_ARGUMENTS; i++)
            if (arguments[i] - SCRATCH <= request->b) arguments[i] += (word)scratch - SCRATCH;
        if (request->a == F_clCreateProgramWithSource) /* its one string lies in the scratch memory too */
            *(word *)arguments[2] += (word)scratch - SCRATCH;
        use_stand_in(request->a, arguments);
        thread.depth++;
        thread.entered = request->a + 1;
        /* A twin's launch takes the place of the held one. */
        int is_twin = thread.moment && thread.moment->call.function == request->a && functions[request->a].action == ACTION_LAUNCH;
        result = is_twin ? invoke_traced(request->a, real, arguments, caller) : invoke_disguised(request->a, real, arguments);
        thread.depth--;
    }
    int sent = reply(real && scratch, result, scratch, request->b);
    free(scratch);
    return sent;
}

static int serve_objects(const Message *request, word *handles) {
    pthread_mutex_lock(&table_lock);
    Slot *adopted = request->op == OP_ADOPT ? adopt_object(request->a, request->b) : NULL;
    for (size_t i = 0; i < request->length / sizeof(word); i++) {
        const Slot *object = find_object(handles[i]);
        handles[i] = object ? object->id : 0;
    }
    pthread_mutex_unlock(&table_lock);
    return reply(1, adopted ? adopted->id : 0, handles, request->length);
}

static __attribute__((noinline)) int serve_frames(word caller) {
    LiveFrame frames[2 * MAX_FRAMES];
    return reply(1, 0, frames, live_frames(caller, frames, LENGTH(frames)) * sizeof *frames);
}

static int serve(const Message *request, void *payload, word caller) {
    size_t length;
    Dl_info module;
    Extent extent;
    switch (request->op) {
    case OP_READ:
    case OP_PROBE: return serve_read(request->a, request->b, request->op);
    case OP_READ_TEXT:
        return measure_text((char *)request->a, request->b, &length) ? serve_read(request->a, length, OP_READ) : reply(0, 0, 0, 0);
    case OP_WRITE: return reply(peek((void *)request->a, payload, request->length), 0, NULL, 0);
    case OP_INVOKE: return serve_invoke(request, payload, caller);
    case OP_FIND:
    case OP_ADOPT: return serve_objects(request, payload);
    case OP_STAND_IN: return reply(add_stand_in(request->a, request->b, payload, request->length), 0, NULL, 0);
    case OP_EXTENT: return extent = extent_at(request->a), reply(1, 0, &extent, sizeof extent);
    case OP_FRAMES: return serve_frames(caller);
    case OP_TEACH: return thread.lesson = *(Lesson *)payload, 1;
    case OP_TELL: return keep_told(payload, request->length);
    case OP_MODULE:
        if (!dladdr((void *)request->a, &module) || !module.dli_fname) return reply(0, 0, NULL, 0);
        return reply(1, 0, module.dli_fname, strlen(module.dli_fname));
    }
    return 0;
}

static int converse(Message *message, word caller) {
    if (!channel_is_ours() || !transmit(*message, NULL)) return 0;
    while (receive(message, sizeof *message)) {
        if (message->op == OP_VERDICT) return 1;
        void *payload = malloc(message->length + 1);
        int ok = payload && receive(payload, message->length) && serve(message, payload, caller);
        free(payload);
        if (!ok) break;
    }
    return 0;
}

/* Gives the supervisor's verdict, or a pass if there is none to be had. */
Message hold(unsigned op, word subject, word caller) {
    Message message = {.op = op, .a = subject}, pass = {.a = ANSWER_PASS};
    struct timespec deadline;
    if (mode != MODE_ON || thread.talking) return pass;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    if (pthread_mutex_timedlock(&channel_lock, &deadline)) {
        region->header.skipped++;
        return pass;
    }
    int cancellable;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    thread.talking = 1;
    if (mode != MODE_ON || !converse(&message, caller)) {
        region->header.skipped++;
        mode = MODE_OFF;
        message = pass;
    }
    thread.talking = 0;
    pthread_mutex_unlock(&channel_lock);
    pthread_setcancelstate(cancellable, NULL);
    return message;
}
