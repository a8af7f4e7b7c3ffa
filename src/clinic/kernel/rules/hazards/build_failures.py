"""The hazards on which a compiler crashes, hangs or refuses a valid source."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from clinic.kernel.analysis.integers.expressions import definition_of
from clinic.kernel.analysis.nan_tests import SpecialTest, are_alike, special_tests
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.libclang import clang
from clinic.kernel.clang.tree import Function, Node, Tree, reached_from
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.hazards.flow import flows_with_barriers, is_inside, origin_of, runs_once
from clinic.kernel.rules.hazards.table import hazard
from clinic.kernel.rules.printf import NotALiteral, literals

_LARGE_ARRAY = 4096  # elements; from this size on, Rusticl takes seconds to compile an initialiser
_WIDE_ALIGNMENT = 16  # bytes; Rusticl compiles literals of structs with less
_STATIC = 3  # `CX_SC_Static`
_MAGNITUDES = ("fabs", "__builtin_fabs", "__builtin_fabsf")
_SIZES = r"get_(global|local)_size|get_num_groups"


def _parts_of(type_: Type) -> Iterator[Type]:
    """Yields a type, and those of its elements and members at any depth."""
    yield type_
    for inner in [type_.inner] if type_.is_array else [field.type for field in type_.fields]:
        yield from _parts_of(inner)


def _uncast(node: Node) -> Node:
    return _uncast(node.bare.children[-1]) if node.bare.kind == NodeKind.CAST else node.bare


def _computed_formats(tree: Tree) -> Iterator[Node]:
    """Yields the formats of `printf` that can only be string literals, and are not written as one."""
    for function, call in tree.calls_of("printf"):
        format_ = _uncast(call.arguments[0])
        try:
            if format_.type.is_pointer and literals(function, format_):
                yield format_
        except NotALiteral:
            continue


@hazard
def printf_format_variable(tree: Tree) -> Iterator[Node]:
    return (each for each in _computed_formats(tree) if each.variable)


@hazard
def printf_format_chosen(tree: Tree) -> Iterator[Node]:
    choices = (each for each in _computed_formats(tree) if each.kind == NodeKind.CONDITIONAL)
    return (each for each in choices if each.children[0].constant is None)


def _copied_from(name: Node, seen: set[Node]) -> None:
    """Adds to `seen` the variables that an expression has, and those that they get their values from."""
    for variable in filter(None, (each.variable for each in name.walk())):
        if variable not in seen:
            seen.add(variable)
            definition = definition_of(variable)
            for value in filter(None, [definition.sole_value, *definition.arguments_in(name.tree.functions)]):
                if value.bare.variable or value.bare.is_swizzle:
                    _copied_from(value, seen)


@hazard
def three_vector_parameter(tree: Tree) -> Iterator[Node]:
    printed: set[Node] = set()
    for _, call in tree.calls_of("printf"):
        _copied_from(call, printed)
    return (each for kernel in tree.kernels for each in kernel.parameters if each in printed and each.type.lanes == 3)


@hazard
def constant_pointer_table(tree: Tree) -> Iterator[Node]:
    """A private table whose initialiser is all constant is copied from a `constant` one."""
    for variable in (*tree.declarations(NodeKind.VARIABLE), *(node for _, node in tree.all(NodeKind.VARIABLE))):
        type_ = variable.type
        if not (type_.is_array or type_.is_record or (type_.is_pointer and type_.space == "constant")):
            continue
        if any(each.is_pointer for each in _parts_of(type_)) and (value := variable.initialiser):
            parts = list(value.walk())
            is_fixed = all(each.variable.type.space == "constant" for each in parts if each.variable)
            has_address = any(each.kind == NodeKind.STRING or each.variable for each in parts)
            if is_fixed and has_address and all(each.kind != NodeKind.CALL for each in parts):
                yield variable


def _sampler_calls(tree: Tree) -> Iterator[tuple[Function, Node, Node]]:
    """Yields each call, of a built-in function or a helper, with a sampler that it is given."""
    has_reads = any(tree.calls_of("read_image.*"))
    for function, call in tree.all(NodeKind.CALL) if has_reads else ():
        yield from ((function, call, each) for each in call.arguments if each.type.base == "sampler_t")


def _choice_between(one: Node, other: Node) -> Node | None:
    """Returns the condition that lets only one of two expressions run, the second of which comes later."""
    for child, branch in itertools.pairwise((one, *one.ancestors())):
        if branch.kind in (NodeKind.IF, NodeKind.CONDITIONAL, NodeKind.SWITCH) and child is not branch.children[0]:
            if branch.kind == NodeKind.SWITCH:
                is_exclusive = is_inside(other, branch)
            else:
                is_returned = any(each.kind == NodeKind.RETURN for each in one.ancestors())
                is_exclusive = not is_inside(other, child) and (is_returned or is_inside(other, branch))
            if is_exclusive and branch.children[0].constant is None:
                return branch.children[0]
    return None


@hazard
def sampler_chosen_by_branch(tree: Tree) -> Iterator[Node]:
    """The optimiser merges two reads that differ only in their constant samplers into one with a choice of them."""
    calls = defaultdict(list)
    for function, call, sampler in _sampler_calls(tree):
        if (origin := origin_of(sampler)).kind == NodeKind.CONDITIONAL and origin.children[0].constant is None:
            yield origin
        if not (origin.variable and origin.variable.kind == NodeKind.PARAMETER and function.is_kernel):
            calls[function, call.name].append((call, sampler))
    for (one, first), (other, second) in (pair for each in calls.values() for pair in itertools.combinations(each, 2)):
        if not are_alike(first, second) and (condition := _choice_between(one, other)):
            pairs = zip(one.arguments, other.arguments, strict=False)
            if all(each is first or are_alike(each, partner) for each, partner in pairs):
                yield condition


@hazard
def sampler_passed_on(tree: Tree) -> Iterator[Node]:
    for function in reached_from(tree.kernels):
        samplers = [each for each in function.parameters if each.type.base == "sampler_t"]
        if samplers and not function.is_kernel and clang.Cursor_getStorageClass(function.node.cursor) != _STATIC:
            yield samplers[0]


@hazard
def block_in_parentheses(tree: Tree) -> Iterator[Node]:
    has_blocks = any(tree.all(NodeKind.BLOCK))
    for _, node in tree.all(NodeKind.PARENTHESES) if has_blocks else ():
        if "^" in node.type.canonical and not (node.parent and node.parent.kind == NodeKind.PARENTHESES):
            yield node


@hazard
def shuffle_of_half(tree: Tree) -> Iterator[Node]:
    return (call for _, call in tree.calls_of("shuffle2?") if call.type.scalar.base == "half")


@hazard
def float_compare_exchange(tree: Tree) -> Iterator[Node]:
    return (call for _, call in tree.calls_of(r"atomic_compare_exchange_\w+") if call.arguments[2].type.is_float)


def _elements_of(type_: Type) -> int:
    if type_.is_array:
        return type_.length * _elements_of(type_.inner)
    return sum(_elements_of(field.type) for field in type_.fields) if type_.is_record else 1


@hazard
def large_zeroed_array(tree: Tree) -> Iterator[Node]:
    large = (node for _, node in tree.all(NodeKind.VARIABLE) if node.type.size >= _LARGE_ARRAY)
    for node in large:
        is_listed = node.initialiser and node.initialiser.bare.kind == NodeKind.INITIALISERS
        if is_listed and node.type.space == "private" and _elements_of(node.type) >= _LARGE_ARRAY:
            yield node


@hazard
def fourth_dimension_size(tree: Tree) -> Iterator[Node]:
    """Rusticl aborts on such an id too, but that is never meant, and `dimension-out-of-range` reports it."""
    return (call for _, call in tree.calls_of(_SIZES) if (call.arguments[0].constant or 0) not in (0, 1, 2))


def _has_variable_flags(call: Node, function: Function) -> bool:
    """Whether a barrier, or a helper that passes its argument to one, gets flags that the optimiser cannot fold."""
    callee = function.calls[call]
    flags = call.arguments[:1]
    if isinstance(callee, Function):
        passed = {origin_of(inner.arguments[0]).variable for inner in callee.calls if inner.name.endswith("barrier")}
        flags = [
            each for parameter, each in zip(callee.parameters, call.arguments, strict=False) if parameter in passed
        ]
    origins = (origin_of(each) for each in flags)
    return any(each.constant is None and (function.is_kernel or not each.variable) for each in origins)


@hazard
def variable_barrier_flags(tree: Tree) -> Iterator[Node]:
    for flow in flows_with_barriers(tree):
        function = flow.function
        for first, second in itertools.pairwise(flow.barriers):
            if not _has_variable_flags(second, function):
                continue
            stores = [each for each in function.changes if each.children[0].type.space != "private"]
            branches = [each for kind in (NodeKind.IF, *LOOPS) for each in function.index[kind] if not runs_once(each)]
            is_parted = any(flow.is_between(first, each, second) for each in (*stores, *branches, *function.calls))
            if not is_parted and all(is_inside(first, each) == is_inside(second, each) for each in branches):
                yield second


def _whole_condition(test: Node) -> Node:
    """Returns the outermost logical expression that a test is a part of. Directly nested `if`s count as one."""
    while (user := test.user) and user.operator in ("&&", "||", "!"):
        test = user
    if not user or user.kind != NodeKind.IF:
        return test
    arm = user.parent if user.parent and user.parent.children == [user] else user
    is_nested = arm.parent and arm.parent.kind == NodeKind.IF and arm.parent.children[1] is arm
    return _whole_condition(arm.parent.children[0].bare) if arm.parent and is_nested else test


@hazard
def finite_test_by_comparison(tree: Tree) -> Iterator[Node]:
    by_condition: dict[Node, list[SpecialTest]] = defaultdict(list)
    for test in special_tests(tree):
        by_condition[_whole_condition(test.node)].append(test)
    for condition, tests in by_condition.items():
        infinite = [test for test in tests if math.isinf(test.bound)]
        above = [test.subject for test in infinite if test.bound > 0]
        below = [test.subject for test in infinite if test.bound < 0]
        is_of_magnitude = any(each.name in _MAGNITUDES for each in map(origin_of, above) if each.kind == NodeKind.CALL)
        rules_out_nan = any(test.special == "NaN" or test.operator in ("<", ">") for test in tests)
        if rules_out_nan and (is_of_magnitude or any(are_alike(one, other) for one in above for other in below)):
            yield condition


@hazard
def nested_struct_literal(tree: Tree) -> Iterator[Node]:
    for _, node in tree.all(NodeKind.COMPOUND_LITERAL):
        if node.type.is_record and not (node.user and node.user.kind == NodeKind.VARIABLE):
            arrays = (each for each in _parts_of(node.type) if each.is_array and each.inner.is_record)
            if any(each.inner.alignment >= _WIDE_ALIGNMENT for each in arrays):
                yield node
