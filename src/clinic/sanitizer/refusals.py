"""The kernels that must run as they are, since an instrumented copy could not be built or would not do the same."""

from collections.abc import Iterator

from clinic.kernel.edits import Edit
from clinic.kernel.options import language
from clinic.kernel.syntax import Syntax, span
from clinic.kernel.tree import ERROR, Function, K, Node, Tree, reached_from
from clinic.sanitizer import lvalues
from clinic.sanitizer.model import Refusal


def refusal_of(tree: Tree, kernel: Function | None, unreached: list[Edit]) -> Refusal | None:
    """Errors in the `unreached` parts of the text do not count."""
    if "++" in language(tree.unit.options):
        return Refusal("it is C++ for OpenCL")
    for diagnostic in tree.parsed.diagnostics:
        at = diagnostic.location.offset
        if diagnostic.severity >= ERROR and not any(start <= at < end for start, end, _ in unreached):
            return Refusal(f"Clinic's front end does not accept it: {diagnostic.spelling}", at)
    if not kernel:
        return Refusal("Clinic's front end does not find it in the source")
    functions = reached_from([kernel])
    for function in functions:
        for call, callee in function.calls.items():
            if callee in ("", "enqueue_kernel"):
                return Refusal("it uses blocks", span(call)[0])
        for literal in filter(_may_dangle, function.index[K.COMPOUND_LITERAL]):
            return Refusal("it keeps a pointer into a compound literal", span(literal)[0])
    for variable in _changing_variables(tree, functions):
        return Refusal(f"it uses `{variable.name}`, a variable that keeps its value between launches")
    return None


def global_variables(tree: Tree) -> list[Node]:
    """Those at program scope, and the `static` ones in functions."""
    if tree.version < (2, 0):
        return []
    variables = [*tree.declarations(K.VARIABLE), *(variable for _, variable in tree.all(K.VARIABLE))]
    return [each for each in variables if each.type.space == "global"]


def _changing_variables(tree: Tree, functions: list[Function]) -> Iterator[Node]:
    """The instrumented kernel is in a program of its own, and would have its own copy of each of these."""
    syntax, seen, pending = Syntax(tree), set[Node](), [function.node for function in functions]
    while pending:
        for variable in (node.variable for node in pending.pop().walk()):
            if not variable or variable in seen or variable.kind != K.VARIABLE or variable.type.space != "global":
                continue
            seen.add(variable)
            pending.append(variable)  # its initialiser may point to another
            same = [each for each in global_variables(tree) if each.name == variable.name]  # as `extern` declares it
            is_fixed = tree.unit.is_whole and not tree.has_errors and all(map(syntax.is_fixed, [variable, *same]))
            if not variable.type.is_const and not is_fixed:
                yield variable


def _may_dangle(literal: Node) -> bool:
    """Whether a pointer to it could leave the block that a check puts around its expression."""
    user = lvalues.user(literal)[0]
    if user and user.kind == K.UNARY and user.operator == "&":
        user = lvalues.user(user)[0]
    elif not literal.type.is_array:
        return False
    if not user or user.kind in (K.VARIABLE, K.INITIALISERS, K.SIZEOF):
        return False
    if user.operator == "=":
        return not lvalues.stripped(user.children[0]).variable
    outer = lvalues.user(user)[0]
    is_used_up = not lvalues.is_address(user.type) and not (outer and outer.kind == K.UNARY and outer.operator == "&")
    return not is_used_up
