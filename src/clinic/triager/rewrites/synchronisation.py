"""Rewrites of barriers and atomics."""

import re
from collections.abc import Iterator

from clinic.kernel.edits import Edit
from clinic.kernel.syntax import JUMPS, Syntax, is_pure, is_statement, is_written, operand, plain, put, span
from clinic.kernel.tree import Function, K, Node
from clinic.kernel.uniformity import divergences
from clinic.triager.rewrites.rewrite import CHEAP, FREE, Site, rewrite, site

_BOTH_FENCES = 3
_BITS = {"float": "uint", "double": "ulong"}
_FLOAT_ATOMICS = r"atomic_(load|store|exchange|xchg|compare_exchange_(weak|strong))(_explicit)?"


def _barriers(syntax: Syntax) -> list[tuple[Function, Node]]:
    return [pair for pair in syntax.tree.calls_of("barrier|work_group_barrier") if is_written(pair[1])]


@rewrite(CHEAP)
def widen_barrier(syntax: Syntax) -> Iterator[Site]:
    """`barrier(flags)` becomes `barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)`."""
    widest = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE" + " | CLK_IMAGE_MEM_FENCE" * ("CLK_IMAGE_MEM" in syntax.text)
    for function, call in _barriers(syntax):
        flags = call.arguments[0]
        if is_written(flags) and is_pure(flags) and (flags.constant or 0) & _BOTH_FENCES != _BOTH_FENCES:
            yield site("give a barrier all the flags, as a constant", function, call, (put(flags, widest),))


@rewrite(CHEAP)
def hoist_barrier(syntax: Syntax) -> Iterator[Site]:
    """`if (c) { a; barrier(…); b; }` becomes `if (c) { a; } barrier(…); if (c) { b; }`, for a uniform `c`."""
    for function, call in _barriers(syntax) if not divergences(syntax.tree) else ():
        arm = call.parent if call.parent and call.parent.kind == K.COMPOUND else call
        choice = arm.parent
        if not choice or choice.kind != K.IF or not is_statement(arm) or not is_written(choice):
            continue
        # All work-items must come here also when the condition is false.
        is_reached = function.is_kernel and not any(function.index[kind] for kind in JUMPS)
        steps = arm.children if arm is not call else [call]
        before, after = steps[: steps.index(call)], steps[steps.index(call) + 1 :]
        declared = {node for step in before for node in step.walk() if node.kind == K.VARIABLE}
        is_split = any(node.variable in declared for step in (call, *after) for node in step.walk())
        if not is_reached or choice.parent is not function.body or is_split or call.arguments[0].constant is None:
            continue
        taken, texts = (
            syntax.fresh("is_taken"),
            [[syntax.text[slice(*syntax.whole(each))] for each in part] for part in (before, after)],
        )
        other = [syntax.text[slice(*syntax.whole(each))] for each in choice.children[1:] if each is not arm]
        test = taken if arm is choice.children[1] else f"!{taken}"
        first, second = ([f"if ({test}) {{", *(f"    {line}" for line in lines), "}"] * bool(lines) for lines in texts)
        rest = [f"if (!({test})) {each}" for each in other]
        lines = [f"bool {taken} = {operand(choice.children[0])};", *first, f"{call.source};", *second, *rest]
        yield site("take a barrier out of its `if`", function, choice, (syntax.replaced(choice, lines),))


@rewrite(FREE)
def atomics_on_bits(syntax: Syntax) -> Iterator[Site]:
    """`atomic_exchange(p, x)` on a float becomes `as_float(atomic_exchange((atomic_uint *)p, as_uint(x)))`."""
    for function, call in syntax.tree.calls_of(_FLOAT_ATOMICS):
        name, (place, *rest) = call.children[0].source, call.arguments
        found = re.fullmatch(r"(_Atomic\()?(float|double)\)?", place.type.inner.base)
        item = syntax.item_at(span(call)[0])
        if not found or not item or not all(map(is_written, (call, *call.arguments))):
            continue
        real, bits, atomic = found[2], _BITS[found[2]], "atomic_" * bool(found[1])
        space = re.sub("^(private|generic) ", "", f"{plain(place).type.inner_space} ")
        cast = f"(volatile {space}{atomic}{bits} *)"
        if "compare" in name:
            helper = syntax.fresh("compare_exchange_bits")
            orders = "".join(f", {each.source}" for each in rest[2:])
            definition = (
                f"static bool {helper}(volatile {space}{atomic}{real} *place, {real} *expected, {real} desired)\n{{\n"
                f"    {bits} seen = as_{bits}(*expected);\n"
                f"    bool is_done = {name}({cast}place, &seen, as_{bits}(desired){orders});\n"
                f"    *expected = as_{real}(seen);\n    return is_done;\n}}\n\n"
            )
            arguments = ", ".join(each.source for each in call.arguments[:3])
            change: tuple[Edit, ...] = Edit(item.start, item.start, definition), put(call, f"{helper}({arguments})")
        else:
            values = [f"as_{bits}(({real}){operand(each)})" if each.type.is_float else each.source for each in rest]
            done = f"{name}({', '.join([cast + operand(place), *values])})"
            change = (put(call, done if "store" in name else f"as_{real}({done})"),)
        yield site(f"do `{name}` on the bits of the `{real}`, as an integer", function, call, change)
