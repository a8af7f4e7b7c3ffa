"""Gives each declaration, branch, loop and jump of a kernel its sites, and puts the table together."""

import re
from collections.abc import Iterator, Sequence

from clinic.instrument.lvalues import is_address
from clinic.instrument.writer import LABELS
from clinic.kernel.analysis.argument_types import layout_of
from clinic.kernel.analysis.syntax import is_expression, span
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.launch.numbers import Scalar
from clinic.valuelog.builtins import ATOMIC
from clinic.valuelog.data_types import POINTER, data_type, number_type
from clinic.valuelog.expression_sites import ExpressionSites
from clinic.valuelog.site_plan import SitePlan, core, initial_members, is_fixed
from clinic.valuelog.sites import VOID, Branch, LoggedFunction, Loop, SiteTable

_SITE_NUMBER = number_type(Scalar(4, is_unsigned=True))
_SEMICOLON = re.compile(rb"\s*;")


class KernelSites:
    """Walks a kernel and its helpers. The sites' numbers depend only on the source."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.plan = plan = SitePlan()
        self.entries: list[int] = []  # each function's `enter` site
        self._expressions = ExpressionSites(plan, functions, self._statement)
        self._branches: dict[int, Branch] = {}
        self._loops: dict[Node, Loop] = {}
        described = []
        for plan.function, function in enumerate(functions):
            body = function.node.children[-1]
            parameters = tuple((plan.variable(each), data_type(each.type)) for each in function.parameters)
            described.append(LoggedFunction(function.name, parameters, span(body)[1]))
            self.entries.append(self._at(plan.logged("enter", body, _SITE_NUMBER), *function.node.span[1:]))
            self._statement(body)
        plan.function, kernel = 0, functions[0]
        end = span(kernel.node)[1]
        self.end = self._at(plan.logged("return", kernel.node), end - len("}"), end)
        self.table = SiteTable(
            sites=tuple(plan.sites),
            variables=tuple(plan.variables),
            functions=tuple(described),
            branches=self._branches,
            loops=tuple(self._loops.values()),
            element_layouts=tuple(layout_of(p.type.inner) if is_address(p.type) else None for p in kernel.parameters),
            restricted=frozenset(index for index, each in enumerate(kernel.parameters) if _is_restrict(each)),
            has_assembly=any(each.index[NodeKind.ASSEMBLY] for each in functions),
            has_atomics=any(map(ATOMIC.fullmatch, kernel.builtins)),
        )

    def _at(self, site: int, start: int, end: int) -> int:
        self.plan.sites[site] = self.plan.sites[site]._replace(start=start, end=end)
        return site

    def _statement(self, node: Node) -> None:
        if is_expression(node):
            self._expressions.value(node)
        elif node.kind == NodeKind.VARIABLE:
            self._declaration(node)
        elif node.kind == NodeKind.IF:
            self._if(node, *node.children)
        elif node.kind in LOOPS:
            self._loop(node)
        elif node.kind == NodeKind.SWITCH:
            self._switch(node)
        elif node.kind == NodeKind.RETURN:
            self._return(node)
        elif node.kind in (NodeKind.BREAK, NodeKind.GOTO):
            self._jump(node)
        elif node.kind in LABELS:
            self._statement(node.children[-1])
        elif node.kind in (NodeKind.COMPOUND, NodeKind.DECLARATIONS, NodeKind.ATTRIBUTED):
            for child in node.children:
                self._statement(child)

    def _log_before(self, statement: Node, site: int) -> int:
        while statement.parent and statement.parent.kind == NodeKind.ATTRIBUTED:
            statement = statement.parent
        self.plan.before[statement].append(site)
        return site

    def _declaration(self, node: Node) -> None:
        plan, members, statement = self.plan, initial_members(node), node.parent
        if node.type.space != "private" or not statement:
            return
        if statement.parent and statement.parent.kind == NodeKind.FOR:
            statement = statement.parent
        varying = [each for each in members or () if not is_fixed(each.node)]
        is_list = node.initialiser is not None and node.initialiser.kind == NodeKind.INITIALISERS
        if is_list or not varying:
            declare = plan.logged("declare", node, target=plan.variable(node))
            self._log_before(statement, self._at(declare, *node.span[1:]))
        if members is None and node.initialiser:
            _ = (self._expressions.opaque if is_list else self._expressions.value)(node.initialiser)
        for member in varying:
            type_ = data_type(member.type)
            address = plan.derived("offset", node, POINTER, plan.address_of(node, node), offset=member.offset)
            value = self._expressions.value(member.node, member.type)
            if type_.kind == "handle":  # which cannot be kept in a further variable
                self._log_before(statement, plan.logged("declare", node, target=plan.variable(node)))
                continue
            store = plan.logged("store", member.node, type_, address, value, accessed=type_)
            if not is_list:
                self._at(store, node.span.start, span(member.node)[1])
            plan.log_after(member.node, store, f"({type_.name})({{}})" if type_.kind == "number" else "{}")

    def _mark(self, arm: Node | None, shown: tuple[int, int], loop: int | None = None) -> int | None:
        """Marks the first statement of an arm, unless it has none or that can be reached by a jump."""
        while arm and arm.kind == NodeKind.COMPOUND:
            arm = next(iter(arm.children), None)
        if not arm or arm.kind in LABELS:
            return None
        return self._log_before(arm, self._at(self.plan.logged("mark", arm, target=loop), *shown))

    def _if(self, node: Node, condition: Node, then: Node, otherwise: Node | None = None) -> None:
        if not is_fixed(condition):
            site = self._expressions.truth(condition)
            taken, skipped = (self._mark(each, span(condition)) for each in (then, otherwise))
            self._branches[site] = Branch({0: skipped}, taken, is_exclusive=True, extent=span(node))
        for arm in filter(None, (then, otherwise)):
            self._statement(arm)

    def _loop(self, node: Node) -> None:
        body = node.children[0 if node.kind == NodeKind.DO else -1]
        condition = _condition_of(node)
        varies = condition is not None and not is_fixed(condition)
        if not condition or varies or condition.constant:
            start, end = span(node)
            header = span(condition) if condition else (start, start + len("for"))
            number = len(self._loops)
            self._loops[node] = Loop(start, end, header, span(body))
            mark = self._mark(body, header, number)
            if condition and varies:
                site = self._expressions.truth(condition)
                self._branches[site] = Branch({0: None}, mark, number, is_exclusive=node.kind != NodeKind.DO)
        for child in node.children:
            if child is not condition:
                self._statement(child)

    def _switch(self, node: Node) -> None:
        plan, (selector, body) = self.plan, node.children
        labels = list(_labels(body))
        if not is_fixed(selector):
            type_ = data_type(selector.type)
            site = plan.logged("copy", core(selector), type_, self._expressions.value(selector), operation="switch")
            plan.log_after(selector, site, f"({type_.name}){{}}")
            arms = {label: _labelled(label) for label in labels}
            marks = {arm: self._mark(arm, span(selector)) for arm in dict.fromkeys(arms.values())}
            cases = {label.children[0].constant: marks[arms[label]] for label in labels if label.kind == NodeKind.CASE}
            default = next((marks[arms[label]] for label in labels if label.kind == NodeKind.DEFAULT), None)
            if all(len(label.children) <= 2 and "CLK_" not in label.children[0].source for label in labels):
                by_bits = {type_.scalar.to_bits(value or 0): mark for value, mark in cases.items()}
                self._branches[site] = Branch(by_bits, default, extent=span(node))
        self._statement(body)

    def _return(self, node: Node) -> None:
        plan, value = self.plan, next(iter(node.children), None)
        site = plan.logged("return", node, VOID, *([self._expressions.value(value)] if value else []))
        if value and not is_fixed(value):
            plan.log_after(value, site)
        else:
            self._log_before(node, site)

    def _jump(self, node: Node) -> None:
        if node.kind == NodeKind.GOTO:
            self._log_before(node, self.plan.logged("jump", node))
            return
        left = next(each for each in node.ancestors() if each.kind in (*LOOPS, NodeKind.SWITCH))
        if left in self._loops:
            self._log_before(node, self.plan.logged("jump", node, target=list(self._loops).index(left)))


def _is_restrict(variable: Node) -> bool:
    return "restrict" in variable.type.canonical


def _condition_of(loop: Node) -> Node | None:
    """libclang leaves out the empty parts of `for`, so its condition is told by the semicolons around it."""
    if loop.kind != NodeKind.FOR:
        return loop.children[1 if loop.kind == NodeKind.DO else 0]
    source = loop.tree.unit.source
    for each in filter(is_expression, loop.children[:-1]):
        start, end = span(each)
        if source[span(loop)[0] : start].rstrip().endswith(b";") and _SEMICOLON.match(source, end):
            return each
    return None


def _labels(node: Node) -> Iterator[Node]:
    """Yields the `case` and `default` labels in a switch's body."""
    if node.kind in (NodeKind.CASE, NodeKind.DEFAULT):
        yield node
    if node.kind != NodeKind.SWITCH and not is_expression(node):
        for child in node.children:
            yield from _labels(child)


def _labelled(statement: Node) -> Node:
    return _labelled(statement.children[-1]) if statement.kind in LABELS else statement
