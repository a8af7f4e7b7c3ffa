"""Rewrites of the built-in functions with which work-items share memory: atomics and asynchronous copies."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.triager.workaround.rewrites.base import EXPENSIVE, RewriteSite, for_wrong_results
from clinic.triager.workaround.rewrites.functions import Overload, define_overload, overload_sites
from clinic.triager.workaround.rewrites.helpers import Helpers

# What each atomic function stores. `old` and `operand` are unsigned, so that a sum wraps around.
_STORED = {
    "add": "old + operand",
    "sub": "old - operand",
    "inc": "old + 1",
    "dec": "old - 1",
    "and": "old & operand",
    "or": "old | operand",
    "xor": "old ^ operand",
    "xchg": "operand",
    "min": "y < seen ? operand : old",
    "max": "y > seen ? operand : old",
}
_WORK_ITEMS = """
    size_t first = get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
    size_t count = get_local_size(0) * get_local_size(1) * get_local_size(2);"""
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"


@for_wrong_results(EXPENSIVE, is_proved=True)
def atomic_as_loop(syntax: Syntax) -> Iterator[RewriteSite]:
    """`atomic_max(p, v)` becomes a call of a helper that tries `atomic_cmpxchg` until it succeeds."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        found, type_ = re.fullmatch(r"(atom(?:ic)?)_(\w+)", overload.name), overload.result.base
        if not found or found[2] not in _STORED or not overload.result.is_integer:
            return None
        unsigned = f"u{type_.removeprefix('u')}"
        operand = f"{unsigned} operand = y;" if overload.types[1:] else ""
        body = f"""{operand} {type_} seen = 0; {unsigned} old;
            do {{ old = seen; seen = {found[1]}_cmpxchg(x, seen, as_{type_}({_STORED[found[2]]})); }}
            while (as_{unsigned}(seen) != old); return seen;"""
        return define_overload(helpers, overload, body)

    return overload_sites(syntax, write, "do {} with a loop of compare-and-exchange")


@for_wrong_results(EXPENSIVE)
def copy_as_loop(syntax: Syntax) -> Iterator[RewriteSite]:
    """`async_work_group_copy` becomes a loop between barriers. A copy of no elements then supplies the event."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        if overload.name == "async_work_group_copy":
            copy, event = "x[n] = y[n];", "w"
        elif overload.name == "async_work_group_strided_copy":
            copy, event = "x[n] = y[n * w];" if overload.types[0].inner_space == "local" else "x[n * w] = y[n];", "u"
        else:
            return None
        if overload.types[0].inner.lanes == 3:  # the function copies their fourth lanes too
            return None
        loop = f"for (size_t n = first; n < z; n += count) {copy}"
        body = f"{_WORK_ITEMS} {_BARRIER} {loop} {_BARRIER} return async_work_group_copy(x, y, 0, {event});"
        return define_overload(helpers, overload, body)

    return overload_sites(syntax, write, "do the work of {} with a loop between barriers")
