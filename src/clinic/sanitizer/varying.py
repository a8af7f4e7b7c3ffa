"""Which conditions are sure to be the same for a whole group. Unlike `kernel/uniformity.py`, it errs toward no."""

from collections.abc import Iterator

from clinic.kernel.syntax import LOOPS
from clinic.kernel.tree import Function, K, Node, loop_parts
from clinic.kernel.uniformity import OWN_RESULT, scope_of
from clinic.sanitizer import lvalues


def condition_of(node: Node) -> Node | None:
    if node.kind in LOOPS:
        return loop_parts(node)[1]
    is_choice = node.kind in (K.IF, K.SWITCH, K.CONDITIONAL) or (
        node.kind == K.BINARY and node.operator in ("&&", "||")
    )
    return node.children[0] if is_choice else None


def controls(node: Node, scope: Node | None = None) -> Iterator[tuple[Node, Node]]:
    """The choices that it is under, inside a scope, each with its condition."""
    below = node
    for above in node.ancestors():
        if above is scope:
            return
        condition = condition_of(above)
        is_start = above.kind == K.FOR and below is loop_parts(above)[0]
        if condition and not is_start and (below is not condition or above.kind in LOOPS):
            yield above, condition
        below = above


class Varying:
    def __init__(self, functions: list[Function]) -> None:
        self._varying: set[Node | Function] = set()  # variables, results, and loops that some leave early
        self._known: dict[Node, bool] = {}
        size = -1
        while size < len(self._varying):
            size, self._known = len(self._varying), {}
            for function in functions:
                self._spread(function)

    def _spread(self, function: Function) -> None:
        index, found = function.index, self._varying
        found.update(v for v in index[K.VARIABLE] if v.initialiser and self.varies(v.initialiser))
        for node in (node for kind in (K.BINARY, K.COMPOUND_ASSIGNMENT, K.UNARY) for node in index[kind]):
            is_given_away = node.kind == K.UNARY and node.operator == "&"
            variable = lvalues.root(node.children[0])[0].variable if is_given_away or node.is_assignment else None
            is_open = variable and variable not in found and variable.type.space == "private"
            if variable and is_open and (is_given_away or self.varies(node) or self.is_controlled(node)):
                found.add(variable)
        for call, callee in function.calls.items():
            if isinstance(callee, Function):
                found.update(p for p, each in zip(callee.parameters, call.arguments, strict=False) if self.varies(each))
        found.update(
            filter(
                None, (scope_of(j) for j in index[K.BREAK] + index[K.CONTINUE] if self.is_controlled(j, scope_of(j)))
            )
        )
        if any(self.varies(each) or self.is_controlled(each) for each in index[K.RETURN]):
            found.add(function)

    def is_controlled(self, node: Node, scope: Node | None = None) -> bool:
        """Whether only a part of those who enter the scope may get here."""
        return any(above in self._varying for above in node.ancestors() if scope is None) or any(
            self.varies(condition) for _, condition in controls(node, scope)
        )

    def varies(self, node: Node) -> bool:
        if node not in self._known:
            self._known[node] = self._is_source(node) or any(map(self.varies, node.children))
        return self._known[node]

    def _is_source(self, node: Node) -> bool:
        if node.kind == K.CALL:
            callee = node.tree.callee(node)
            if isinstance(callee, Function):
                return callee in self._varying
            return callee in ("get_local_id", "get_global_id") or bool(OWN_RESULT.fullmatch(callee))
        if node.kind == K.NAME:
            return node.variable in self._varying
        found = lvalues.step(node)
        return bool(found and found[1] and node.type.space in ("private", "generic"))
