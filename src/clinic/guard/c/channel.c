/* The conversation with the supervisor while a call is held. If anything goes wrong, the program goes on unchecked. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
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

static Descriptor channel = {.number = -1};                      /* constant after the start */
static pthread_mutex_t channel_lock = PTHREAD_MUTEX_INITIALIZER; /* held for a whole conversation */

/* Gives an `OBSTACLE_`, or 0. */
int open_channel(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer;
    strncpy(address.sun_path, getenv(SOCKET_VARIABLE), sizeof address.sun_path - 1);
    int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (opened < 0 && errno != EMFILE && errno != ENFILE) return OBSTACLE_SOCKET;
    if (!keep_descriptor(&channel, opened)) return OBSTACLE_DESCRIPTORS;
    if (TEMP_FAILURE_RETRY(connect(channel.number, (struct sockaddr *)&address, sizeof address))) return OBSTACLE_SOCKET;
    if (getsockopt(channel.number, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) return OBSTACLE_SOCKET;
    return peer.uid == geteuid() ? 0 : OBSTACLE_SOCKET;
}

int send_shared_file(int descriptor) {
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof descriptor)]; } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct iovec part = {&(Message){.op = OP_HELLO}, sizeof(Message)};
    struct msghdr hello = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    return TEMP_FAILURE_RETRY(sendmsg(channel.number, &hello, MSG_NOSIGNAL)) == sizeof(Message);
}

void close_channel(void) { close_descriptor(&channel); }

/* Leaves an empty file beside the socket, which takes neither a descriptor nor memory. */
void report_unattached(int obstacle) {
    char path[sizeof(struct sockaddr_un) + sizeof UNATTACHED + 32];
    int length = snprintf(path, sizeof path, "%s" UNATTACHED "%d-%d", getenv(SOCKET_VARIABLE), getpid(), obstacle);
    if (length < (int)sizeof path) mknod(path, S_IFREG | S_IRUSR, 0);
}

void drop_channel_after_fork(void) {
    close_channel();
    channel_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static int receive(void *to, size_t size) {
    for (ssize_t got; size; to = (char *)to + got, size -= got)
        if ((got = TEMP_FAILURE_RETRY(recv(channel.number, to, size, 0))) <= 0) return 0;
    return 1;
}

static int transmit(Message message, const void *payload) {
    struct iovec parts[2] = {{&message, sizeof message}, {(void *)payload, message.length}};
    while (parts[0].iov_len + parts[1].iov_len) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel.number, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL));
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

static int serve_read(word address, size_t size, int (*read_memory)(void *, word, size_t)) {
    void *copy = malloc(size + 1);
    int sent = reply(copy && read_memory(copy, address, size), 0, copy, size);
    free(copy);
    return sent;
}

static int serve_text(word address, size_t limit, int (*measure)(word, size_t, size_t *)) {
    size_t length;
    return measure(address, limit, &length) ? serve_read(address, length, read_safely) : reply(0, 0, NULL, 0);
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
    Dl_info module;
    Extent extent;
    switch (request->op) {
    case OP_READ: return serve_read(request->a, request->b, read_safely);
    case OP_READ_INPUT: return serve_read(request->a, request->b, are_faults_caught() ? read_as_driver : probe);
    case OP_PROBE: return serve_read(request->a, request->b, probe);
    case OP_READ_TEXT: return serve_text(request->a, request->b, are_faults_caught() ? measure_text_as_driver : measure_text_safely);
    case OP_WRITE: return reply(write_as_driver(request->a, payload, request->length), 0, NULL, 0);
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
    if (!is_still_open(&channel) || !transmit(*message, NULL)) return 0;
    while (receive(message, sizeof *message)) {
        if (message->op == OP_VERDICT) return 1;
        void *payload = malloc(message->length + 1);
        int ok = payload && receive(payload, message->length) && serve(message, payload, caller);
        free(payload);
        if (!ok) break;
    }
    return 0;
}

/* A call that goes on unseen is counted first. So whatever the supervisor knows of a process is up to date as long as
 * `skipped` is 0. */
static Message skip(void) {
    region->header.skipped++;
    return (Message){.a = ANSWER_PASS};
}

/* Gives the supervisor's verdict, or a pass if there is none to be had. */
Message hold(unsigned op, word subject, word caller) {
    Message message = {.op = op, .a = subject};
    struct timespec deadline;
    if (thread.talking && !thread.in_program) return (Message){.a = ANSWER_PASS}; /* the driver is calling itself */
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    if (mode != MODE_ON || thread.talking || pthread_mutex_timedlock(&channel_lock, &deadline)) return skip();
    int cancellable, in_program = thread.in_program;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    char *pending_error = save_dlerror(); /* the driver may load a library to answer the supervisor */
    thread.talking = 1;
    thread.in_program = 0;
    if (mode != MODE_ON || !converse(&message, caller)) {
        message = skip();
        mode = MODE_OFF;
    }
    thread.talking = 0;
    thread.in_program = in_program;
    pthread_mutex_unlock(&channel_lock);
    restore_dlerror(pending_error);
    pthread_setcancelstate(cancellable, NULL);
    return message;
}
