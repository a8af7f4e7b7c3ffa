"""Threads that get in each other's way, and waits that may never end."""

from clinic.api import constants as cl
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.objects import Queue
from clinic.host.problem import LAUNCHES, Problem, rule
from clinic.host.watchdog import unflushed_queue


@rule("kernel-shared-by-threads", LAUNCHES, severity="warning")
def kernel_shared_by_threads(call: HeldCall) -> Problem | None:
    """Between one thread's setting an argument and its launch, another thread has set that argument too.

    Arguments belong to the kernel object. Once two threads take turns with one, Clinic pauses a few launches, so that a
    missing lock shows. It cannot show in a run in which one thread is done before the next begins; the barrier in the
    examples rules that out. If the kernel then fails to launch or crashes, this is the cause, and an error.

    Bad:
        pthread_barrier_t both;
        void *work(void *gain) {
            clSetKernelArg(kernel, 1, sizeof(float), gain);
            pthread_barrier_wait(&both);
            clEnqueueTask(queue, kernel, 0, NULL, NULL);
        }
        pthread_t threads[2];
        pthread_barrier_init(&both, NULL, 2);
        for (int i = 0; i < 2; i++) data[i] = i + 2, pthread_create(threads + i, NULL, work, data + i);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    Good:
        pthread_barrier_t both;
        void *work(void *gain) {
            cl_kernel own = clCreateKernel(program, "scale", NULL);
            clSetKernelArg(own, 0, sizeof buffer, &buffer), clSetKernelArg(own, 1, sizeof(float), gain);
            pthread_barrier_wait(&both);
            clEnqueueTask(queue, own, 0, NULL, NULL), clReleaseKernel(own);
        }
        pthread_t threads[2];
        pthread_barrier_init(&both, NULL, 2);
        for (int i = 0; i < 2; i++) data[i] = i + 2, pthread_create(threads + i, NULL, work, data + i);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    """
    record = call.record
    if not record.contested or not call.kernel:
        return None
    message = f"this launch gets another thread's value for {call.kernel.describe(record.contested - 1)}"
    help = "give each thread a kernel object of its own, or hold one lock from the first argument to the launch"
    own = Site(record.other_site, record.other_script, "clSetKernelArg")
    rival = Site(record.rival_site, record.rival_script, "clSetKernelArg")
    places = {rival: "another thread replaced it here", own: "this thread had set it here"}
    related = [(own, "both threads set it here")] if own == rival else list(reversed(places.items()))
    known = [place for place in related if place[0].native]
    return Problem(message, help, related=known, spoils=[("arguments", call.kernel.id)])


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


@rule("polled-without-flush", "clGetEventInfo", severity="warning")
def polled_without_flush(call: HeldCall) -> Problem | None:
    """The program polls the status of a command that the driver holds back, since its queue was never flushed.

    Asking for a status flushes nothing. After two seconds in which none of the driver's threads has run, Clinic flushes
    the queue, as a driver may at any time, and the program goes on.

    Bad:
        cl_event done;
        cl_int status = CL_QUEUED;
        clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof data, data, 0, NULL, &done);
        while (status > CL_COMPLETE) clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, NULL);
    Good:
        cl_event done;
        cl_int status = CL_QUEUED;
        clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof data, data, 0, NULL, &done);
        clFlush(queue);
        while (status > CL_COMPLETE) clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, NULL);
    """
    process, event = call.process, call.view(call.record.ids[0])
    if not process.polls_in_vain or not event or event.slot.blocker:
        return None
    status, queue = process.query("CL_EVENT_COMMAND_EXECUTION_STATUS", event.handle), unflushed_queue(event)
    if not queue or not event.made or not status or status[0] != cl.QUEUED:
        return None
    process.channel.invoke("clFlush", queue.handle)
    call.is_cacheable = process.polls_in_vain = False
    message = "this polls a command that the driver does not start, since its queue was never flushed"
    help = "call `clFlush` on the queue before the loop; Clinic has done that for this run, which would else hang"
    return Problem(message, help, related=[(event.made.site, "that command was enqueued here")])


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
