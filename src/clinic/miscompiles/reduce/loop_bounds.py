"""Finds the kernel's arguments that may say how often a loop runs. This runs in the front end's process."""

from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts


def _variables_in(*nodes: Node | None) -> set[Node]:
    return {each.variable for node in nodes if node for each in node.walk() if each.variable}


def loop_bounds(tree: Tree, kernel: str) -> list[str]:
    """Returns the parameters that a loop's start or condition has, also through initialisers and calls."""
    bounds: set[Node] = set()
    sources: dict[Node, set[Node]] = {}  # the variables from which each one gets its first value
    for function in tree.functions:
        for node in function.node.walk():
            if node.kind in LOOPS:
                bounds |= _variables_in(*loop_parts(node)[:2])
            elif node.kind == NodeKind.VARIABLE:
                sources[node] = _variables_in(node.initialiser)
        for call, callee in function.calls.items():
            if isinstance(callee, Function):
                for parameter, argument in zip(callee.parameters, call.arguments, strict=False):
                    sources.setdefault(parameter, set()).update(_variables_in(argument))
    while more := {source for each in bounds for source in sources.get(each, ())} - bounds:
        bounds |= more
    parameters = (each for function in tree.kernels if function.name == kernel for each in function.parameters)
    return [each.name for each in parameters if each in bounds]
