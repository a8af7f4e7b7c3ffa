"""Threads that get in each other's way, and waits that may never end."""

from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.objects import Queue
from clinic.host.problem import Problem, rule


@rule("kernel-shared-by-threads", "clEnqueueNDRangeKernel|clEnqueueTask", severity="warning")
def kernel_shared_by_threads(call: HeldCall) -> Problem | None:
    """Between one thread's setting an argument and its launch, another thread has set that argument too.

    Arguments belong to the kernel object. Once two threads take turns with one, Clinic pauses a few launches, so that a
    missing lock shows.

    Bad:
        void *work(void *gain) {
            for (int round = 0; round < 50; round++) {
                clSetKernelArg(kernel, 1, sizeof(float), gain);
                clEnqueueTask(queue, kernel, 0, NULL, NULL), clFinish(queue);
            }
        }
        pthread_t other;
        pthread_create(&other, NULL, work, &(float){2});
        work(&(float){3});
        pthread_join(other, NULL);
    Good:
        void *work(void *gain) {
            static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
            for (int round = 0; round < 50; round++) {
                pthread_mutex_lock(&lock);
                clSetKernelArg(kernel, 1, sizeof(float), gain);
                clEnqueueTask(queue, kernel, 0, NULL, NULL);
                pthread_mutex_unlock(&lock);
                clFinish(queue);
            }
        }
        pthread_t other;
        pthread_create(&other, NULL, work, &(float){2});
        work(&(float){3});
        pthread_join(other, NULL);
    """
    if not call.record.contested or not call.kernel:
        return None
    message = f"this launch gets another thread's value for {call.kernel.describe(call.record.contested - 1)}"
    help = "give each thread a kernel object of its own, or hold one lock from the first argument to the launch"
    own = Site(call.record.other_site, call.record.other_script, "clSetKernelArg")
    return Problem(message, help, related=[(own, "this thread had set it here")] * bool(own.native))


@rule("wait-without-flush", "clWaitForEvents", severity="warning")
def wait_without_flush(call: HeldCall) -> Problem | None:
    """A user event is waited for while a command with a callback lies in a queue that was never flushed.

    Waiting for a user event flushes nothing, so a driver that holds commands back never calls the callback.

    Bad:
        void relay(cl_event event, cl_int status, void *user) { clSetUserEventStatus(user, CL_COMPLETE); }
        cl_event marker, done = clCreateUserEvent(context, &err);
        clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
        clSetEventCallback(marker, CL_COMPLETE, relay, done);
        clWaitForEvents(1, &done);
    Good:
        void relay(cl_event event, cl_int status, void *user) { clSetUserEventStatus(user, CL_COMPLETE); }
        cl_event marker, done = clCreateUserEvent(context, &err);
        clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
        clSetEventCallback(marker, CL_COMPLETE, relay, done);
        clFlush(queue);
        clWaitForEvents(1, &done);
    """
    event = call.view(call.record.unflushed)
    if not event or not event.made:
        return None
    message = "this waits for a user event, while a command with a callback has not been flushed"
    related = [(event.made.site, "that command was enqueued here")]
    return Problem(message, "call `clFlush` on its queue before waiting", related=related)


@rule("used-after-fork", lambda function: function.is_command, severity="warning")
def used_after_fork(call: HeldCall) -> Problem | None:
    """A child enqueues a command in a queue that its parent made before `fork`.

    The driver's threads were not copied, and its hold on the device is the parent's, so the command may never run.

    Bad:
        if (!fork()) clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL), _exit(0);
        wait(NULL);
    Good:
        if (!fork()) execlp("true", "true", NULL), _exit(0);
        wait(NULL);
    """
    queue = call.object("command_queue", Queue)
    if not queue or not queue.slot.foreign or not call.process.region.header.is_forked:
        return None
    help = "fork before the first OpenCL call, or start the child afresh"
    help += "; in Python, use the start method `spawn`" * bool(call.site.script)
    return Problem("this queue was made by the parent process, before `fork`", help)
