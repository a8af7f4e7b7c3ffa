"""Which values differ between the work-items of a group, and which calls only some of them reach.

It follows each kernel's statements in order, and each helper once for every way in which its arguments vary.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from clinic.kernel.tree import Function, K, Node, Tree, loop_parts

# Why a value may differ. A value has any of these bits.
LOCAL = 1  # it comes from the local id, so it does
GLOBAL = 2  # it comes from the global id
MAYBE = 4  # that depends on the data or on the launch

COLLECTIVE = re.compile(r"barrier|(async_)?work_group_\w+|wait_group_events")
_SOURCES = {"get_local_id": LOCAL, "get_global_id": GLOBAL}
OWN_RESULT = re.compile(
    r"get_\w+_linear_id|get_sub_group_(local_)?id|\w*sub_group_(?!size).*|\w+_scan_\w+|atom\w+|\w+_pipe"
)
_SHARED_RESULT = re.compile(r"(async_)?work_group_(?!scan)\w+|get_(max_|num_|enqueued_num_)sub_group\w+")
_ORDERINGS = ("<", "<=", ">", ">=")

Variables = dict[Node, int]


class Split(NamedTuple):
    """Why only a part of the group runs some code."""

    condition: Node
    varies: int
    jump: Node | None = None  # the `return`, `break`, `continue` or `goto` that the other part took


class Divergence(NamedTuple):
    call: Node
    split: Split | None  # None if all reach it, and an argument differs
    argument: Node | None = None
    through: tuple[Node, ...] = ()  # the calls of helpers that lead to it


class _Summary(NamedTuple):
    result: int
    written: tuple[int, ...]  # what each parameter varies by afterwards, for those that point to private memory
    collectives: tuple[Divergence, ...]  # all that it calls, with `split` unset
    divergences: tuple[Divergence, ...]


class _Run:
    """One function, with given arguments."""

    def __init__(self, analysis: "_Analysis", function: Function, arguments: tuple[int, ...]) -> None:
        self.analysis = analysis
        self.function = function
        self.variables: Variables = dict(zip(function.parameters, arguments, strict=False))
        self.inside: list[Split] = []  # the conditions around the statement
        self.left: list[Split] = []  # the jumps that some work-items have taken, and not yet come back from
        self.result = 0
        self.collectives: dict[Node, Divergence] = {}
        self.divergences: dict[Node, Divergence] = {}
        self.jumped: list[Variables] = []  # the variables at each `break` and `continue`

    def summary(self) -> _Summary:
        if self.function.body:
            self.statement(self.function.body)
        written = tuple(self.variables.get(parameter, 0) for parameter in self.function.parameters)
        return _Summary(self.result, written, tuple(self.collectives.values()), tuple(self.divergences.values()))

    @property
    def control(self) -> int:
        """A value that is set by only a part of the group differs afterwards, unless the others have returned."""
        splits = self.inside + [split for split in self.left if split.jump and split.jump.kind != K.RETURN]
        return MAYBE if splits else 0

    def statement(self, node: Node) -> None:
        kind = node.kind
        if kind == K.VARIABLE:
            first = node.initialiser
            self.variables[node] = self.value(first) if first else 0
        elif kind == K.IF:
            self.branch(node.children[0], node.children[1], next(iter(node.children[2:]), None))
        elif kind in (K.FOR, K.WHILE, K.DO):
            self.loop(node)
        elif kind == K.SWITCH:
            before = dict(self.variables)
            self.under(node.children[0], self.value(node.children[0]), node.children[1])
            self.rejoin(node, before)
        elif kind in (K.RETURN, K.BREAK, K.CONTINUE, K.GOTO):
            self.jump(node)
        elif K.IMPLICIT <= kind < K.ATTRIBUTED:
            self.value(node)
        else:
            if kind == K.LABEL:
                self.left = [split for split in self.left if not split.jump or split.jump.kind != K.GOTO]
            for child in node.children:
                self.statement(child)

    def jump(self, node: Node) -> None:
        if node.kind == K.RETURN:
            self.result |= (self.value(node.children[0]) if node.children else 0) | (MAYBE if self.inside else 0)
        else:
            self.jumped.append(dict(self.variables))
        scope = scope_of(node)
        # A condition around the whole loop splits nobody off from the rest of that loop.
        splits = [split for split in self.inside if not scope or scope in split.condition.ancestors()]
        if splits and all(split.jump is not node for split in self.left):
            self.left.append(splits[-1]._replace(jump=node))

    def under(self, condition: Node, varies: int, *nodes: Node | None) -> None:
        self.inside += [Split(condition, varies)] * bool(varies)
        for node in filter(None, nodes):
            self.statement(node)
        del self.inside[len(self.inside) - bool(varies) :]

    def merge(self, other: Variables) -> None:
        for variable, varies in other.items():
            self.variables[variable] = self.variables.get(variable, 0) | varies

    def branch(self, condition: Node, then: Node, otherwise: Node | None) -> None:
        varies, known = self.value(condition), condition.constant
        if known is not None:
            self.under(condition, 0, then if known else otherwise)
            return
        before, left = dict(self.variables), list(self.left)
        self.under(condition, varies, then)
        after, left_in_then = self.variables, self.left
        self.variables, self.left = before, left
        self.under(condition, varies, otherwise)
        self.left += [split for split in left_in_then if split not in self.left]
        if not _always_returns(then):
            self.merge(after)

    def loop(self, node: Node) -> None:
        start, condition, step, body = loop_parts(node)
        if start:
            self.statement(start)
        outer, self.jumped = self.jumped, []
        while True:
            before, left = dict(self.variables), len(self.left)
            varies = self.value(condition) if condition else 0
            self.under(condition or node, varies, body)
            self.left = [
                s for s in self.left if not (s.jump and s.jump.kind == K.CONTINUE and scope_of(s.jump) is node)
            ]
            self.under(condition or node, varies, step)
            for state in (before, *self.jumped):
                self.merge(state)
            self.jumped.clear()
            is_stable = all(varies == before.get(variable, varies) for variable, varies in self.variables.items())
            if (is_stable and len(self.left) == left) or (condition and condition.constant == 0):
                break
        self.jumped = outer
        self.rejoin(node, {})

    def rejoin(self, scope: Node, before: Variables) -> None:
        self.left = [split for split in self.left if not split.jump or scope_of(split.jump) is not scope]
        for state in (before, *self.jumped) if scope.kind == K.SWITCH else ():
            self.merge(state)

    def value(self, node: Node) -> int:
        kind = node.kind
        if kind in (K.IMPLICIT, K.PARENTHESES) and len(node.children) == 1:
            return self.value(node.children[0])
        if kind == K.NAME:
            return self.variables.get(variable, 0) if (variable := node.variable) else 0
        if kind == K.CALL:
            return self.call(node)
        if kind in (K.SIZEOF, K.BLOCK):
            return 0
        if node.is_assignment:
            return self.assign(node)
        if kind == K.CONDITIONAL or node.operator in ("&&", "||"):
            return self.lazy(node)
        if kind == K.BINARY:
            return self.binary(node)
        if kind >= K.LABEL:
            self.statement(node)
            return 0
        varies = 0
        for child in node.children:
            varies |= self.value(child)
        is_load = kind == K.SUBSCRIPT or (kind == K.UNARY and node.operator == "*")
        return MAYBE if varies and is_load else varies

    def lazy(self, node: Node) -> int:
        condition, *rest = node.children
        varies = first = self.value(condition)
        self.inside += [Split(condition, first)] * bool(first)
        for each in rest:
            varies |= self.value(each)
        del self.inside[len(self.inside) - bool(first) :]
        return varies

    def binary(self, node: Node) -> int:
        (a, b), operator = node.children, node.operator
        left, right = self.value(a), self.value(b)
        if operator == ",":
            return right
        # The global id, less the local one or divided by a group's size, is the same for the group.
        if left == GLOBAL and ((operator == "-" and right) or (operator in ("/", ">>") and not right)):
            return 0
        if operator in _ORDERINGS and (not left or not right) and self.is_fixed(b if left else a):
            is_shared = self.covers_group(node) or self.is_whole_groups(b if left else a)
            return MAYBE if left | right and not is_shared else 0
        return left | right

    def is_fixed(self, node: Node) -> bool:
        """Whether a bound stays as it is, so that the launch may keep the whole group on one side of it."""
        changing = self.function.assignments
        return not any(each.variable in changing for each in node.walk() if each.kind == K.NAME)

    def is_whole_groups(self, bound: Node) -> bool:
        """A bound that was rounded, as by `n / 32 * 32` or `n & ~31`, is meant to fall between groups."""
        node = bound.bare
        if node.variable and (value := self.function.sole_value(node.variable)):
            node = value.bare
        parts = [child.bare for child in node.children]
        if node.kind == K.BINARY and node.operator == "&":
            return any(part.operator == "~" for part in parts)
        is_product = node.kind == K.BINARY and node.operator == "*"
        return is_product and any(p.operator == "/" or self.function.calls.get(p) == "get_local_size" for p in parts)

    def covers_group(self, comparison: Node) -> bool:
        """`get_local_id(0) < 64` is true for all in a kernel that requires groups of 64."""
        subject, bound = comparison.children[0].bare, comparison.children[1].constant
        value = self.function.sole_value(subject.variable) if subject.variable else subject
        call, group = value.bare if value else subject, self.analysis.group
        if not group or bound is None or self.function.calls.get(call) != "get_local_id":
            return False
        dimension = call.arguments[0].constant or 0
        return dimension < len(group) and bound + (comparison.operator in ("<=", ">")) >= group[dimension]

    def assign(self, node: Node) -> int:
        target = node.children[0]
        given = self.value(node.children[1]) if node.children[1:] else 0
        variable = target.bare.variable
        varies = given if variable and node.operator == "=" else given | self.value(target)
        if variable and variable.type.space == "private":
            self.variables[variable] = varies | self.control
        elif target.type.space in ("private", "generic") and (root := _private_root(target)):
            self.variables[root] = self.variables.get(root, 0) | (MAYBE if varies | self.control else 0)
        return varies

    def call(self, node: Node) -> int:
        callee, values = self.function.calls.get(node, ""), tuple(self.value(each) for each in node.arguments)
        if isinstance(callee, Function):
            summary = self.analysis.summary(callee, values)
            for argument, varies in zip(node.arguments, summary.written, strict=False):
                self.written_through(argument, varies)
            for found in summary.divergences:
                self.divergences.setdefault(found.call, found._replace(through=(*found.through, node)))
            for found in summary.collectives:
                self.collective(found._replace(through=(*found.through, node)))
            return summary.result
        if COLLECTIVE.fullmatch(callee):
            self.collective(Divergence(node, None))
            shared = [] if re.fullmatch(r"work_group_(?!barrier|\w+_pipe)\w+", callee) else node.arguments
            for argument, varies in zip(shared, values, strict=False):
                if varies & (LOCAL | GLOBAL) and "event_t" not in argument.type.base:
                    self.divergences.setdefault(node, Divergence(node, None, argument))
        return self.builtin(node, callee, values)

    def builtin(self, node: Node, name: str, values: tuple[int, ...]) -> int:
        if name in _SOURCES:
            dimension, group = node.arguments[0].constant, self.analysis.group
            if dimension is not None and (dimension not in range(3) or (group and group[dimension] == 1)):
                return 0
            return _SOURCES[name] if dimension == 0 else MAYBE  # groups are often one work-item high
        if _SHARED_RESULT.fullmatch(name):
            return 0
        varies = MAYBE if OWN_RESULT.fullmatch(name) else 0
        for each in values:
            varies |= each
        for argument in node.arguments:
            self.written_through(argument, varies)
        return MAYBE if varies and name.startswith(("vload", "read_image")) else varies

    def written_through(self, argument: Node, varies: int) -> None:
        type_ = argument.type
        if varies and type_.is_pointer and not type_.inner.is_const and (root := _private_root(argument)):
            self.variables[root] = self.variables.get(root, 0) | MAYBE

    def collective(self, found: Divergence) -> None:
        self.collectives.setdefault(found.call, found)
        if splits := self.inside + self.left:
            self.divergences.setdefault(found.call, found._replace(split=max(splits, key=lambda s: s.varies & LOCAL)))


def scope_of(jump: Node) -> Node | None:
    """The statement that a `break` or a `continue` belongs to."""
    kinds = {K.BREAK: (K.FOR, K.WHILE, K.DO, K.SWITCH), K.CONTINUE: (K.FOR, K.WHILE, K.DO)}.get(jump.kind, ())
    return next((node for node in jump.ancestors() if node.kind in kinds), None)


def _always_returns(node: Node) -> bool:
    return node.kind == K.RETURN or (
        node.kind == K.COMPOUND and bool(node.children) and _always_returns(node.children[-1])
    )


def _private_root(node: Node) -> Node | None:
    """The private variable, or pointer to private memory, that an lvalue or an address is a part of."""
    while node.children and node.kind != K.CALL:
        node = node.children[-1] if node.kind == K.CAST else node.children[0]
    variable = node.variable
    return variable if variable and variable.type.inner_space in ("private", "generic") else None


class _Analysis:
    def __init__(self, group: tuple[int, ...] | None) -> None:
        self.group = group
        self._summaries: dict[tuple[Function, tuple[int, ...]], _Summary] = {}

    def summary(self, function: Function, arguments: tuple[int, ...]) -> _Summary:
        key = function, arguments
        if key not in self._summaries:
            if _is_plain(function):  # its result and its outputs vary as its arguments do, which is much quicker
                varies = MAYBE if any(arguments) else 0
                return _Summary(varies, (varies,) * len(arguments), (), ())
            self._summaries[key] = _Summary(0, (), (), ())  # for a call of itself
            self._summaries[key] = _Run(self, function, arguments).summary()
        return self._summaries[key]


@cache
def _matters(name: str) -> bool:
    return name in _SOURCES or bool(COLLECTIVE.fullmatch(name) or OWN_RESULT.fullmatch(name))


def _is_plain(function: Function) -> bool:
    return not any(map(_matters, function.builtins))


@lru_cache(maxsize=1)  # two rules ask
def divergences(tree: Tree) -> list[Divergence]:
    analyses: dict[tuple[int, ...] | None, _Analysis] = {}
    found: dict[Node, Divergence] = {}
    for kernel in tree.kernels:
        if any(map(COLLECTIVE.fullmatch, kernel.builtins)):
            analysis = analyses.setdefault(kernel.required_group, _Analysis(kernel.required_group))
            summary = analysis.summary(kernel, (0,) * len(kernel.parameters))
            for divergence in summary.divergences:
                found.setdefault(divergence.call, divergence)
    return list(found.values())
