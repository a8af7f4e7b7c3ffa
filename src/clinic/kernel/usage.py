"""What a kernel is sure to do with its pointers and images, and which dimensions it counts on."""

import re
from collections import defaultdict
from collections.abc import Iterator

from clinic.kernel.libclang import clang
from clinic.kernel.model import Usage, Use
from clinic.kernel.options import tested_macros
from clinic.kernel.reaches import reach
from clinic.kernel.readings import readings
from clinic.kernel.starts import is_for_start
from clinic.kernel.tree import Function, K, Node, Tree, reached_from
from clinic.kernel.types import Type

_ACCUMULATING = re.compile(r"atom(ic)?_(fetch_)?(add|sub|inc|dec|min|max|or|and|xor)(_explicit)?")
_STORING = re.compile(r"vstorea?(_half)?\d*(_rt.)?|atom(ic)?_(store|xchg|exchange)(_explicit)?")
_BRANCHES = (K.IF, K.CONDITIONAL, K.SWITCH, K.WHILE, K.FOR)
_KNOWN_MACRO = re.compile(r"__OPENCL_(C_)?VERSION__|__cplusplus|_\w+_H_*|cl_(khr|amd)_fp\d+")
_IMAGE_CALL = re.compile(r"(read|write)_image(f|h|i|ui)")
_DEEPEST = 4
_MOST_REACHES = 16


def _is_from_id(function: Function, node: Node, depth: int = 0) -> bool:
    for each in node.walk():
        if each.kind == K.CALL and function.calls[each] == "get_global_id":
            return True
        first = each.variable.initialiser if each.variable and each.variable.kind == K.VARIABLE else None
        if first and depth < _DEEPEST and _is_from_id(function, first, depth + 1):
            return True
    return False


def _is_range_check(function: Function, condition: Node) -> bool:
    """Such as `i < n && j < m`, which some work-item of any sensible launch passes."""
    test = condition.bare
    if test.operator in ("&&", "||"):
        return all(_is_range_check(function, each) for each in test.children)
    is_plain = all(each.kind != K.SUBSCRIPT for each in test.walk())
    return test.operator in ("<", "<=", ">", ">=") and is_plain and _is_from_id(function, test)


def _is_sure(function: Function, node: Node) -> bool:
    """Whether nothing but range checks stands between the kernel's start and a node."""
    earlier = (each for kind in (K.RETURN, K.GOTO) for each in function.index[kind] if each.extent < node.extent)
    for place in (node, *earlier):
        for above in place.ancestors():
            is_branch = above.kind in (*_BRANCHES, K.BLOCK, K.SIZEOF) or above.operator in ("&&", "||")
            if is_branch and not (above.kind == K.IF and _is_range_check(function, above.children[0])):
                return False
    return True


def _access(function: Function, name: Node) -> tuple[str, Node]:
    """`reads`, `writes`, `updates`, or `escapes` if the pointer goes where it is not followed."""
    place, is_inside = name, False
    while above := place.user:
        is_first = above.children[0] is place or place in above.children[0].walk()
        selects = above.kind in (K.SUBSCRIPT, K.MEMBER) or (above.kind == K.UNARY and above.operator == "*")
        if selects and is_first and not (is_inside and place.type.is_pointer):
            is_inside = True
        elif above.kind == K.UNARY and above.operator == "&":
            is_inside = False
        elif is_inside:
            if above.is_assignment and is_first:
                return "writes" if above.operator == "=" else "updates", above
            return "escapes" if place.type.is_array else "reads", above
        elif above.kind == K.CALL:
            callee = function.calls[above]
            builtin = callee if isinstance(callee, str) else ""
            how = "updates" if _ACCUMULATING.fullmatch(builtin) else "writes" if _STORING.fullmatch(builtin) else ""
            return how or ("reads" if builtin.startswith("vload") else "escapes"), above
        elif not above.type.is_pointer or above.kind not in (K.BINARY, K.CAST) or above.is_assignment:
            break
        place = above
    return "escapes", name


def _members(type_: Type, offset: int) -> Iterator[tuple[int, Node]]:
    for field in type_.fields:
        start = offset + clang.Cursor_getOffsetOfField(field.cursor) // 8
        yield from _members(field.type, start) if field.type.is_record else [(start, field)]


def _used_pointers(kernel: Function, element: Type) -> tuple[tuple[int, str], ...]:
    """An integer that is cast to a pointer counts as one."""
    members = (node for each in reached_from([kernel]) for node in each.index[K.MEMBER]) if element.is_record else ()
    followed = {
        node.name
        for node in members
        if node.type.is_pointer
        or (node.type.is_integer and (user := node.user) and user.kind == K.CAST and user.type.is_pointer)
    }
    return tuple((start, field.name) for start, field in _members(element, 0) if field.name in followed)


def _use(kernel: Function, parameter: Node, names: list[Node]) -> Use:
    accesses = [_access(kernel, name) for name in names] if parameter not in kernel.assignments else []
    sure = {
        how: [node for kind, node in accesses if kind == how and _is_sure(kernel, node)]
        for how in ("reads", "writes", "updates")
    }
    stores = [node for kind, node in accesses if kind in ("writes", "escapes")]
    # `v[i] = v[i] + 1` is an update too.
    own = [store for store in sure["writes"] if any(store in (read, *read.ancestors()) for read in sure["reads"])]
    updates = [] if set(stores) - set(own) else [*sure["updates"], *own]
    element = parameter.type.inner
    touches = {name: how for name, (how, _) in zip(names, accesses, strict=False) if how != "escapes"}
    at_start = {how for name, how in touches.items() if is_for_start(kernel, name)}
    reaches = (reach(kernel, name, is_read=how != "writes") for name, how in list(touches.items())[-_MOST_REACHES:])
    return Use(
        is_read=bool(sure["reads"] or sure["updates"]),
        is_written=bool(sure["writes"] or sure["updates"]),
        is_read_first=bool(updates or (sure["reads"] and not stores)),
        is_updated_first=bool(updates),
        size=element.size,
        pointers=_used_pointers(kernel, element),
        reads_start=bool(at_start & {"reads", "updates"}),
        writes_start=bool(at_start & {"writes", "updates"}),
        reaches=tuple(dict.fromkeys(filter(None, reaches))),
    )


def _image_use(kernel: Function, names: list[Node]) -> Use:
    callees = (kernel.calls.get(name.user) for name in names if name.user and _is_sure(kernel, name))
    calls = tuple(dict.fromkeys(each for each in callees if isinstance(each, str) and _IMAGE_CALL.fullmatch(each)))
    is_read, is_written = (any(each.startswith(verb) for each in calls) for verb in ("read", "write"))
    return Use(is_read, is_written, image_calls=calls)


def usages(tree: Tree) -> dict[str, Usage]:
    found = {}
    tested = tested_macros(b"\n".join(tree.texts).decode("latin-1"), tree.unit)
    is_settled = all(map(_KNOWN_MACRO.fullmatch, tested))
    for kernel in [] if tree.has_errors else tree.kernels:
        names = defaultdict(list)
        for name in kernel.index[K.NAME]:
            if name.variable:
                names[name.variable].append(name)
        uses = {
            index: _use(kernel, each, names[each]) if each.type.is_pointer else _image_use(kernel, names[each])
            for index, each in enumerate(kernel.parameters)
            if each.type.is_pointer or "image" in each.type.base
        }
        asked = [call.arguments[0].constant for call, callee in kernel.calls.items() if callee == "get_global_id"]
        highest = max((each for each in asked if each is not None and each < 3), default=0)
        pointers = {index: _used_pointers(kernel, each.type) for index, each in enumerate(kernel.parameters)}
        dimensions = 1 if "get_work_dim" in kernel.builtins else highest + 1
        found[kernel.name] = Usage(uses, dimensions, readings(kernel, names), pointers, is_settled)
    return found
