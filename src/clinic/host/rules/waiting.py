"""Results that are taken before they are known to be there, and waits where none may be."""

from collections.abc import Iterator

from clinic.api import constants as cl
from clinic.api.functions import Function
from clinic.findings.rules import Rule, register
from clinic.host.call import Call
from clinic.host.held import HeldCall
from clinic.host.places import is_librarys
from clinic.host.problem import Problem, no_codes, rule, taking
from clinic.host.process import Process
from clinic.host.rules.platforms import failed_with

_EVENT_ERRORS = ("CL_INVALID_EVENT_WAIT_LIST", "CL_INVALID_EVENT")

NEVER_AWAITED = register(
    Rule(
        "read-never-awaited",
        "warning",
        "host",
        """A read or a map does not block, and the program ends without having waited for anything since.

        So whatever it took from that memory may have been the old contents. A place whose earlier reads were waited for
        is not held to this.

        Bad:
            clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof data, data, 0, NULL, NULL);
            printf("%f", data[0]);
            clReleaseCommandQueue(queue), queue = NULL;
        Good:
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
            printf("%f", data[0]);
            clReleaseCommandQueue(queue), queue = NULL;
        """,
    )
)


def unawaited(process: Process) -> Iterator[tuple[Call, Problem]]:
    """Of a process that has ended by itself."""
    region, header = process.region, process.region.header
    if not header.ending.exited or header.blind or header.unseen_writes:
        return
    commands = [Call(record) for record in region.commands()]
    fetches = [call for call in commands if call.get("map_flags") & cl.MAP_READ or "Read" in call.name]
    awaited = {call.site for call in fetches if call.record.sequence <= header.last_sync}
    for call in fetches:
        is_first = process.sights.counts[call.site] <= sum(each.site == call.site for each in fetches)
        if call.site not in awaited and is_first and not is_librarys(region.stack(*call.site[:2])):
            what = "map" if "map_flags" in call else "read"
            help = "pass `CL_TRUE` to make it block, or call `clFinish` before the data is used"
            help = "pass `is_blocking=True`, or wait for its event" if call.site.script else help
            yield call, Problem(f"this {what} does not block, and the program never waits for it", help)


@rule("unmapped-before-ready", "clEnqueueUnmapMemObject", severity="warning")
def unmapped_before_ready(call: HeldCall) -> Problem | None:
    """A map does not block, and the region is unmapped before the program has waited for anything.

    So there was no moment at which the pointer was known to be ready. A buffer in the host's memory is left out, since
    such a pair may only be meant to bring that up to date.

    Bad:
        float *view = clEnqueueMapBuffer(queue, buffer, CL_FALSE, CL_MAP_WRITE, 0, 1024, 0, NULL, NULL, &err);
        view[0] = 1;
        clEnqueueUnmapMemObject(queue, buffer, view, 0, NULL, NULL);
    Good:
        float *view = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, 1024, 0, NULL, NULL, &err);
        view[0] = 1;
        clEnqueueUnmapMemObject(queue, buffer, view, 0, NULL, NULL);
    """
    memory, region = call.memory("memobj"), call.process.region
    mappings = [each for each in memory.mappings() if each.record.result == call["mapped_ptr"]] if memory else []
    if not memory or not mappings or any(each.record.sequence <= region.header.last_sync for each in mappings):
        return None
    if memory.is_in_host_memory or call["num_events_in_wait_list"] or region.header.blind:
        return None
    call.is_cacheable = False
    since = (Call(record) for record in region.commands() if record.sequence > mappings[0].record.sequence)
    if not all("Map" in each.name or "Unmap" in each.name for each in since):
        return None  # another command may have been given the pointer
    message = f"the {memory.noun} is unmapped before its map is known to have ended"
    help = "make the map block, or wait for its event before the pointer is used"
    return Problem(message, help, related=[(mappings[0].site, "this map does not block")])


def _may_block(function: Function) -> bool:
    return taking("blocking")(function) or function.name in ("clFinish", "clWaitForEvents")


@rule("blocking-in-callback", _may_block, severity="warning")
def blocking_in_callback(call: HeldCall) -> Problem | None:
    """An event's callback makes a call that waits.

    The callback may run on the very thread of the driver's that would have to end the wait.

    Bad:
        void fetch(cl_event event, cl_int status, void *unused) { clWaitForEvents(1, &event); }
        cl_event done = clCreateUserEvent(context, &err);
        clSetEventCallback(done, CL_COMPLETE, fetch, NULL);
        clSetUserEventStatus(done, CL_COMPLETE);
    Good:
        void fetch(cl_event event, cl_int status, void *unused) { clFlush(queue); }
        cl_event done = clCreateUserEvent(context, &err);
        clSetEventCallback(done, CL_COMPLETE, fetch, NULL);
        clSetUserEventStatus(done, CL_COMPLETE);
    """
    if not call.record.in_callback or (call.function.is_command and not call.blocks):
        return None
    help = "enqueue without blocking and call `clFlush`, or hand the work to a thread of your own"
    return Problem(f"`{call.name}` waits inside an event's callback, which may never end", help)


@rule("event-in-own-wait-list", taking("event_wait_list"), after=True, also=_EVENT_ERRORS, codes=no_codes)
def event_in_own_wait_list(call: HeldCall) -> Problem | None:
    """The driver refuses a command whose `event` is an entry of its own wait list.

    Bad:
        cl_event last;
        clEnqueueTask(queue, kernel, 0, NULL, &last);
        clEnqueueTask(queue, kernel, 1, &last, &last);
    Good:
        cl_event first, second;
        clEnqueueTask(queue, kernel, 0, NULL, &first);
        clEnqueueTask(queue, kernel, 1, &first, &second);
    """
    place, rest = divmod(call["event"] - call["event_wait_list"], 8)
    is_refused = failed_with(call, *_EVENT_ERRORS)
    if not is_refused or not call["event"] or rest or not 0 <= place < call["num_events_in_wait_list"]:
        return None
    help = "receive the new event in another variable, and release the old one"
    return Problem(f"`event` points to `event_wait_list[{place}]`, which the spec forbids", help)
