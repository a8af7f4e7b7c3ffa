"""Host memory that dies or changes while a command or a memory object still needs it."""

from collections.abc import Iterator

from clinic.findings.rules import Rule, register
from clinic.findings.words import counted
from clinic.guard.layout import Bound, Mark, Origin
from clinic.host.call import Call, Site
from clinic.host.held import HeldCall
from clinic.host.memory import Memory
from clinic.host.problem import Problem, no_codes, rule
from clinic.host.sights import Loan

FREEING = r"(?:free|delete|realloc|munmap|clSVMFree)"
_WAIT = "wait for its event or call `clFinish`"

FREED_IN_FLIGHT = register(
    Rule(
        "freed-while-in-use",
        "error",
        "host",
        """Host memory is freed, unmapped or goes out of scope while a command may still read or fill it.

        The command counts as running until the program has waited for something or asked about an event.

        Bad:
            float *values = calloc(256, sizeof *values);
            clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
            free(values);
        Good:
            float *values = calloc(256, sizeof *values);
            clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
            clFinish(queue);
            free(values);
        """,
    )
)
CHANGED_IN_FLIGHT = register(
    Rule(
        "changed-while-in-use",
        "error",
        "host",
        """Host memory is changed while a write that does not block may still read it.

        The buffer then gets the old data on one driver and the new on another.

        Bad:
            for (int part = 0; part < 2; part++) {
                data[0] = part;
                clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 512 * part, 512, data, 0, NULL, NULL);
            }
        Good:
            for (int part = 0; part < 2; part++) {
                data[0] = part;
                clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 512 * part, 512, data, 0, NULL, NULL);
            }
        """,
    )
)

Broken = tuple[Rule, Problem, Call]


def _cure(lender: Call, deadline: str) -> str:
    can_block = any(each.type == "blocking" for each in lender.function.parameters)
    return f"{'make the call blocking, or ' * can_block}{_WAIT} before {deadline}"


def freed_in_flight(lender: HeldCall) -> Broken:
    """The guard has made the record up, and has put a memory object there if the command had the memory through one."""
    lender.process.sights.broken.add(lender.site)
    record, memory = lender.record, Memory.with_id(lender.process, lender.record.ids[0])
    whose = f"that its {memory.noun} lives in" if memory else "behind `ptr`" if "ptr" in lender else "that it was given"
    message = f"the {counted(record.block_size, 'byte')} {whose} are freed before this command is known to have ended"
    related = [(memory.made.site, f"the {memory.noun} was given them here")] if memory and memory.made else []
    related.append((Site(record.other_site, record.other_script, FREEING), "they are freed here"))
    help = f"{_WAIT} before the memory goes" if memory else _cure(lender, "the memory goes")
    return FREED_IN_FLIGHT, Problem(message, help, related=related), lender


def _ending(call: HeldCall, loan: Loan) -> str | None:
    """How a part of the stack has come to its end by the time of a later call."""
    old, scopes = loan.room.scope, call.surroundings.scopes if loan.room.scope else []
    if not old or call.record.thread != loan.lender.record.thread or not scopes or scopes[-1].top != loan.outermost:
        return None
    now = next((each for each in scopes if (each.top, each.returns_to) == (old.top, old.returns_to)), None)
    if not now:
        return f"`{old.function}` has returned" if old.function else "its function has returned"
    if loan.room.kind == "local" and now.variables and now.variables.is_plain:  # an optimizer blurs the ends of blocks
        is_gone = all(each.name != loan.room.name for each in now.variables.in_frame(now.frame, now.top))
        return "its block has ended" if is_gone else None
    return "its block has ended" if loan.address < now.frame.bottom else None


def _named(loan: Loan) -> str:
    return f"`{loan.room.name}`" if loan.room.name else "the memory on the stack" if loan.room.scope else "the memory"


def _is_changed(call: HeldCall, loan: Loan) -> bool:
    process, end = call.process, loan.address + len(loan.content)
    header = process.region.header
    if not loan.content or loan.lender.record.blocker or header.unseen_fills or header.unseen_writes or header.blind:
        return False  # it cannot have started, or the change may be the work of an earlier command
    if loan.room.kind == "svm" or any(low < end and loan.address < high for low, high in process.sights.fills):
        return False
    return process.channel.probe(loan.address, len(loan.content)) not in (None, loan.content)


def _judged(call: HeldCall, loan: Loan) -> Broken | None:
    if ending := _ending(call, loan):
        message = f"{_named(loan)} goes out of scope before this command is known to have ended"
        related = [(call.site, f"by the time of this call, {ending}")]
        return FREED_IN_FLIGHT, Problem(message, _cure(loan.lender, "the scope ends"), related=related), loan.lender
    if _is_changed(call, loan):
        message = f"{_named(loan)} behind `ptr` is changed before this command is known to have read it"
        related = [(call.site, "by the time of this call, it has been changed")]
        help = _cure(loan.lender, "the memory is used again")
        return CHANGED_IN_FLIGHT, Problem(message, help, related=related), loan.lender
    return None


def review(call: HeldCall) -> Iterator[Broken]:
    """Looks at what earlier commands were lent, while a later call is held."""
    sights, region = call.process.sights, call.process.region

    def is_open(loan: Loan) -> bool:
        return loan.lender.site not in sights.broken and loan.lender.record.sequence > region.header.last_wait

    if sights.loans:
        enqueued = {record.sequence for record in region.commands()}  # the driver may have refused one
        oldest = min(enqueued, default=0) if region.header.commands > len(enqueued) else 0
        accepted = (each for each in sights.loans if (at := each.lender.record.sequence) in enqueued or at < oldest)
        sights.loans = list(filter(is_open, accepted))
    for loan in sights.loans:
        if is_open(loan) and (broken := _judged(call, loan)) and is_open(loan):  # another thread may wait meanwhile
            sights.broken.add(loan.lender.site)
            yield broken


def _freed_svm(call: HeldCall) -> Problem | None:
    bindings = enumerate(call.kernel.bindings) if call.kernel else ()
    pointers = [(f"argument {index}", each.value) for index, each in bindings if each.how == Bound.POINTER]
    pointers += [(f"`{name}`", call[name]) for name in ("svm_ptr",) if name in call]
    for name, address in pointers if not call.process.region.header.blind else ():
        extent = call.process.channel.extent_at(address)
        if extent.origin == Origin.FREED_SVM:
            related = [(Site(extent.site, extent.script, FREEING), "it was freed here")]
            help = "call `clSVMFree` after the last command that uses it has ended"
            return Problem(f"{name} points to SVM that has been freed", help, "CL_INVALID_VALUE", related)
    return None


@rule(
    "host-pointer-freed",
    lambda function: function.is_command and "Unmap" not in function.name,
    "CL_INVALID_MEM_OBJECT",
    also=["CL_INVALID_VALUE"],
    codes=no_codes,
    stops=True,
)
def host_pointer_freed(call: HeldCall) -> Problem | None:
    """A command uses SVM that was freed, or a `CL_MEM_USE_HOST_PTR` object whose memory was freed or is out of scope.

    Such an object lives in the host's memory for as long as it exists.

    Bad:
        float *values = calloc(256, sizeof *values);
        cl_mem shared = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 1024, values, &err);
        free(values);
        clEnqueueCopyBuffer(queue, shared, buffer, 0, 0, 1024, 0, NULL, NULL);
    Good:
        float *values = calloc(256, sizeof *values);
        cl_mem copied = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 1024, values, &err);
        free(values);
        clEnqueueCopyBuffer(queue, copied, buffer, 0, 0, 1024, 0, NULL, NULL);
    """
    bound = [memory for _, memory in call.kernel.memories] if call.kernel else []
    for memory in [*(given.object for given in call.given), *bound]:
        if not isinstance(memory, Memory):
            continue
        help = f"keep the memory until the {memory.noun} has been released, or use `CL_MEM_COPY_HOST_PTR`"
        if memory.slot.marks & Mark.FREED:
            freed = Site(memory.slot.freed_site, memory.slot.freed_script, FREEING)
            message = f"this uses a {memory.noun} that lives in host memory which has been freed"
            return Problem(message, help, related=[*memory.history(), (freed, "its memory was freed here")])
        home = call.process.sights.homes.get(memory.slot.made.sequence)
        if home and home.address == (memory.made and memory.made.get("host_ptr")) and (ending := _ending(call, home)):
            call.is_cacheable = False
            return Problem(
                f"this uses a {memory.noun} that lives in {_named(home)}, but {ending}", help, related=memory.history()
            )
    return _freed_svm(call)
