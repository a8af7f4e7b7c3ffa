"""Barriers that only part of a group reaches, that are missing, or that order the wrong memory."""

from collections.abc import Iterator

from clinic.kernel.accesses import races
from clinic.kernel.model import Flaw, Span
from clinic.kernel.rule import replace, rule, shown
from clinic.kernel.tree import K, Tree
from clinic.kernel.uniformity import LOCAL, Divergence, Split, divergences

_JUMPS = {K.RETURN: "return", K.BREAK: "break", K.CONTINUE: "continue", K.GOTO: "goto"}


def _path(divergence: Divergence) -> list[tuple[Span, str]]:
    return [(call.span, f"it is reached through `{call.name}`") for call in divergence.through]


def _reason(split: Split) -> tuple[str, str]:
    condition, statement = shown(split.condition, "a condition"), split.condition.parent
    if split.jump:
        help = "let every work-item get here: keep the condition in a variable, and skip only the work"
        return f"those for which {condition} decides so have left by `{_JUMPS[split.jump.kind]}`", help
    if statement and statement.kind in (K.FOR, K.WHILE, K.DO):
        help = "loop as often in every work-item, and test for the end inside the loop"
        return f"{condition} ends the loop sooner for some", help
    return f"{condition} is not the same for all", "move it out of the branch"


@rule("divergent-barrier", "synchronization-functions", "warning")
def divergent_barrier(tree: Tree) -> Iterator[Flaw]:
    """Only a part of a work-group may reach a barrier, or another function that all must call together.

    The group then hangs, or goes on with wrong data. A condition that is the same for the whole group is fine. This is
    a warning, since some launches keep the group together, as when the global size is exactly the amount of data.

    Bad:
        kernel void k(global int *v, int n) {
            if (get_global_id(0) >= n) return;
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
    Good:
        kernel void k(global int *v, int n) {
            if (get_group_id(0) >= n) return;
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
    """
    by_cause: dict[object, list[Divergence]] = {}
    for divergence in divergences(tree):
        if divergence.split:
            by_cause.setdefault(divergence.split.condition, []).append(divergence)
    for first, *others in by_cause.values():
        assert first.split
        reason, help = _reason(first.split)
        related = [(first.split.condition.span, "this differs between work-items"), *_path(first)]
        related += [(other.call.span, "this one too") for other in others[:8]]
        message = f"not every work-item of a group may reach this `{first.call.name}`: {reason}"
        yield Flaw(first.call.span, message, help, tuple(related), is_harmless_here=not first.split.varies & LOCAL)


@rule("divergent-argument", "async-copies", "warning")
def divergent_argument(tree: Tree) -> Iterator[Flaw]:
    """The work-items of a group give different arguments to a function that they call together.

    An asynchronous copy is one copy for the whole group, not one for each work-item.

    Bad:
        kernel void k(global int *v, local int *tile) {
            event_t copied = async_work_group_copy(tile, v + get_global_id(0), 16, 0);
            wait_group_events(1, &copied);
        }
    Good:
        kernel void k(global int *v, local int *tile) {
            event_t copied = async_work_group_copy(tile, v + 16 * get_group_id(0), 16, 0);
            wait_group_events(1, &copied);
        }
    """
    for divergence in divergences(tree):
        if argument := divergence.argument:
            message = (
                f"{shown(argument)} differs between work-items, but `{divergence.call.name}` needs the same from all"
            )
            help = "work it out from `get_group_id`"
            yield Flaw(argument.span, message, help, tuple(_path(divergence)), is_harmless_here=True)


@rule("missing-barrier", "synchronization-functions", "warning")
def missing_barrier(tree: Tree) -> Iterator[Flaw]:
    """Work-items pass data through local memory with no barrier between the write and the read.

    It may seem to work where a few work-items run in lockstep, and fails on other devices.

    Bad:
        kernel void k(global int *v, local int *tile) {
            size_t i = get_local_id(0);
            tile[i] = v[i];
            v[i] = tile[get_local_size(0) - 1 - i];
        }
    Good:
        kernel void k(global int *v, local int *tile) {
            size_t i = get_local_id(0);
            tile[i] = v[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            v[i] = tile[get_local_size(0) - 1 - i];
        }
    """
    for first, second in races(tree):
        if not first.crossed:
            if first.is_write:
                message = f"{shown(second.node)} reads what another work-item may not have written yet"
            else:
                message = f"{shown(second.node)} is overwritten while another work-item may still have to read it"
            when = ", in the round before" * first.is_from_last_round
            related = ((first.node.span, f"it is {'written' if first.is_write else 'read'} here{when}"),)
            help = "put `barrier(CLK_LOCAL_MEM_FENCE)` between the two; a `mem_fence` does not wait for the others"
            yield Flaw(second.node.span, message, help, related, is_harmless_here=True)


@rule("wrong-fence", "synchronization-functions", "warning")
def wrong_fence(tree: Tree) -> Iterator[Flaw]:
    """Work-items pass data across a barrier whose flags do not cover that memory.

    Bad:
        kernel void k(global int *mail, global int *out) {
            size_t i = get_local_id(0);
            mail[i] = i;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = mail[i ^ 1];
        }
    Good:
        kernel void k(global int *mail, global int *out) {
            size_t i = get_local_id(0);
            mail[i] = i;
            barrier(CLK_GLOBAL_MEM_FENCE);
            out[i] = mail[i ^ 1];
        }
    """
    for first, second in {race.first.crossed: race for race in races(tree)[::-1]}.values():
        if barrier := first.crossed:
            flag, name = f"CLK_{first.space.upper()}_MEM_FENCE", first.place.base.name
            flags = barrier.arguments[0].extent
            repair = replace(tree, flags, r"CLK_\w+|0", rf"\g<0> | {flag}", f"add `{flag}`", typed=False)
            related = (
                (first.node.span, "it is written here"),
                (second.node.span, "and another work-item reads it here"),
            )
            message = f"`{name}` is {first.space} memory, which this barrier does not order"
            yield Flaw(barrier.span, message, f"add `{flag}`", related, repair, is_harmless_here=True)
