"""Atomics, and the operations that must be completed: asynchronous copies and reservations in pipes."""

from collections.abc import Iterator

from clinic.kernel.forms import Forms
from clinic.kernel.model import Flaw
from clinic.kernel.rule import rule
from clinic.kernel.tree import K, Tree, reached_from

# clang's values of `memory_order`.
_ORDERS = {0: "relaxed", 2: "acquire", 3: "release", 4: "acq_rel", 5: "seq_cst"}
_FOR_LOADS, _FOR_STORES = ("relaxed", "acquire", "seq_cst"), ("relaxed", "release", "seq_cst")


@rule("private-atomic", "atomic-restrictions")
def private_atomic(tree: Tree) -> Iterator[Flaw]:
    """An atomic operation is done on a private variable, which is undefined.

    Bad:
        // options: -cl-std=CL2.0
        kernel void k(global int *out) { atomic_int count; atomic_store(&count, 1); }
    Good:
        // options: -cl-std=CL2.0
        kernel void k(global atomic_int *count) { atomic_store(count, 1); }
    """
    for function, call in tree.calls_of(r"atomic_(?!work_item_fence)\w+"):
        place = Forms(function).pointed(call.arguments[0]) if tree.version >= (2, 0) else None
        if place and place.base.kind == K.VARIABLE and place.base.type.space == "private":
            message = f"`{call.name}` works on `{place.base.name}`, which is private to the work-item"
            help = "put it in `local` or `global` memory, or use a plain variable"
            yield Flaw(call.span, message, help, ((place.base.span, "it is declared here"),))


@rule("memory-order", "operations-on-atomic-types")
def memory_order(tree: Tree) -> Iterator[Flaw]:
    """An atomic operation is given a memory order that it may not have.

    Bad:
        // options: -cl-std=CL2.0
        kernel void k(global atomic_int *flag) { atomic_store_explicit(flag, 1, memory_order_acquire); }
    Good:
        // options: -cl-std=CL2.0
        kernel void k(global atomic_int *flag) { atomic_store_explicit(flag, 1, memory_order_release); }
    """
    for _, call in tree.calls_of(r"atomic_(load|store|flag_clear|compare_exchange_\w+)_explicit"):
        orders = [each for each in call.arguments if "memory_order" in each.type.spelling]
        name = _ORDERS.get(orders[-1].constant or 0) if orders else None
        is_store = "store" in call.name or "clear" in call.name
        allowed = _FOR_STORES if is_store else _FOR_LOADS
        if name and name not in allowed:
            what = "a store" if is_store else "a load" if "load" in call.name else "a comparison that fails"
            message = f"{what} cannot have `memory_order_{name}`"
            yield Flaw(orders[-1].span, message, f"use `memory_order_{allowed[1]}`")


@rule("unfinished-copy", "async-copies")
def unfinished_copy(tree: Tree) -> Iterator[Flaw]:
    """A kernel starts an asynchronous copy and never waits for one.

    A barrier does not wait for it, and a kernel must not end while one is under way.

    Bad:
        kernel void k(global int *v, local int *tile) { async_work_group_copy(tile, v, 16, 0); }
    Good:
        kernel void k(global int *v, local int *tile) {
            event_t copied = async_work_group_copy(tile, v, 16, 0);
            wait_group_events(1, &copied);
        }
    """
    for function, call in tree.calls_of(r"async_work_group_(strided_)?copy(_\dD\dD)?"):
        careless = (kernel for kernel in tree.kernels if "wait_group_events" not in kernel.builtins)
        if kernel := next((kernel for kernel in careless if function in reached_from([kernel])), None):
            message = f"`{kernel.name}` never waits for this copy"
            yield Flaw(call.span, message, "keep its event, and call `wait_group_events` before the data is used")


@rule("uncommitted-reservation", "pipe-functions")
def uncommitted_reservation(tree: Tree) -> Iterator[Flaw]:
    """A kernel reserves packets of a pipe and never commits them.

    Bad:
        // options: -cl-std=CL2.0
        kernel void k(write_only pipe int out, int n) {
            reserve_id_t slot = reserve_write_pipe(out, 1);
            write_pipe(out, slot, 0, &n);
        }
    Good:
        // options: -cl-std=CL2.0
        kernel void k(write_only pipe int out, int n) {
            reserve_id_t slot = reserve_write_pipe(out, 1);
            write_pipe(out, slot, 0, &n);
            commit_write_pipe(out, slot);
        }
    """
    for function, call in tree.calls_of(r"\w*reserve_(read|write)_pipe"):
        commit = call.name.replace("reserve", "commit")
        careless = (kernel for kernel in tree.kernels if commit not in kernel.builtins)
        if kernel := next((kernel for kernel in careless if function in reached_from([kernel])), None):
            yield Flaw(call.span, f"`{kernel.name}` never commits this reservation", f"call `{commit}`")
