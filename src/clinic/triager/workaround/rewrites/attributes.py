"""Rewrites that give one function an attribute which changes how it is compiled, and not what it means."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.tree import Function
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, RewriteSite, for_wrong_results


def _with_attribute(syntax: Syntax, function: Function, attribute: str, description: str) -> Iterator[RewriteSite]:
    if item := syntax.item_at(function.node.span.start):
        change = (TextEdit(item.start, item.start, f"__attribute__(({attribute})) "),)
        yield RewriteSite(description.format(function.name), change, function.name, function.name)


@for_wrong_results(CHEAP, is_proved=True)
def always_inline(syntax: Syntax) -> Iterator[RewriteSite]:
    """A helper gets `always_inline`, in the place of `noinline` if it has that."""
    for helper in syntax.functions:
        item, description = syntax.item_at(helper.node.span.start), "have `{}` always inlined"
        if not item or helper.is_kernel or re.search("always_inline|optnone", helper.node.heading):
            continue
        if found := re.compile(r"\b(__)?noinline(__)?\b").search(syntax.text, item.start, helper.node.span.start):
            change = (TextEdit(*found.span(), "always_inline"),)
            yield RewriteSite(description.format(helper.name), change, helper.name, helper.name)
        elif "noinline" not in helper.node.heading:
            yield from _with_attribute(syntax, helper, "always_inline", description)


@for_wrong_results(EXPENSIVE, is_proved=True)
def hint_at_vectors(syntax: Syntax) -> Iterator[RewriteSite]:
    """A kernel gets `vec_type_hint(float4)`, on which a driver may stop running work-items in the lanes of vectors."""
    for kernel in syntax.functions:
        if kernel.is_kernel and "vec_type_hint" not in kernel.node.heading:
            description = "give `{}` a `vec_type_hint`, so that the driver does not vectorise it"
            yield from _with_attribute(syntax, kernel, "vec_type_hint(float4)", description)


@for_wrong_results(EXPENSIVE, is_proved=True)
def leave_unoptimised(syntax: Syntax) -> Iterator[RewriteSite]:
    """A function gets clang's `optnone`. Unlike `-cl-opt-disable`, that does not slow the other kernels."""
    for function in syntax.functions:
        if not re.search("always_inline|optnone", function.node.heading):
            yield from _with_attribute(syntax, function, "optnone", "leave `{}` unoptimised, which makes it slower")
