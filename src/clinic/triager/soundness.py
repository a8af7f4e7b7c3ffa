"""What would let a vendor turn a reproducer down. A reduction may lose such doubts, and never gain one."""

import re
from collections.abc import Iterator

from clinic.findings.rules import RULES
from clinic.kernel.examine import examine
from clinic.kernel.reporting import severity
from clinic.kernel.syntax import LOOPS, Syntax, is_pure, plain, reads_memory
from clinic.kernel.tree import Function, K, Node, Tree, loop_parts

# clang's warnings about code that is only pointless.
_HARMLESS = (
    "-Wunused",
    "-Wempty-body",
    "-Wtautological",
    "-Wconstant-logical",
    "-Wparentheses",
    "-Wdangling-else",
    "-Wliteral-conversion",
    "-Wnewline-eof",
    "-Wformat-zero",
    "-Wunsupported-floating",
    "-Wdouble-const",
)


def _writes_through(syntax: Syntax, name: Node) -> bool:
    """An array that is given to a helper is written only if the helper does something of the kind with it."""
    call = name.user
    helper = name.tree.callee(call) if call and call.kind == K.CALL else ""
    if isinstance(helper, str) or not call:
        return True
    given = (each for each, argument in zip(helper.parameters, call.arguments, strict=False) if plain(argument) is name)
    users = (above for each in given for use in syntax.uses[each] for above in use.ancestors())
    return any(above.is_assignment or above.kind == K.CALL for above in users)


def _unwritten(syntax: Syntax, function: Function) -> Iterator[str]:
    """clang follows only whole scalars. So while an array or a struct is read, none of its writes may go."""
    for variable in function.index[K.VARIABLE]:
        type_, uses = variable.type, syntax.uses[variable]
        if not variable.initialiser and (
            type_.is_array or type_.is_record or type_.is_vector or type_.space == "local"
        ):
            writes = [use for use in uses if syntax.may_write(use) and _writes_through(syntax, use)]
            if len(writes) < len(uses):
                loops = sum(above.kind in LOOPS for use in writes for above in use.ancestors())
                yield f"`{variable.name}` is read after {len(writes)} writes in {loops} loops"


def _is_endless(syntax: Syntax, loop: Node) -> bool:
    _, condition, step, body = loop_parts(loop)
    inside = {node for part in (condition, step, body) if part for node in part.walk()}
    if any(node.kind in (K.BREAK, K.RETURN, K.GOTO) for node in inside):
        return False
    if not condition or condition.constant is not None:
        return not condition or bool(condition.constant)
    if not is_pure(condition) or (reads_memory(condition) and not is_pure(body)):
        return False
    variables = filter(None, (node.variable for node in condition.walk()))
    return not any(use in inside and syntax.may_write(use) for each in variables for use in syntax.uses[each])


def errors(tree: Tree) -> frozenset[str]:
    """The rules by which it is invalid."""
    flaws = examine(tree, frozenset(RULES))
    return frozenset(flaw.rule for flaw in flaws if severity(flaw) == "error")


def doubts(tree: Tree, is_thorough: bool) -> frozenset[str]:
    """Without `is_thorough`, only what taking whole declarations away can cause."""
    wanted = frozenset(RULES if is_thorough else ())
    flaws = examine(tree, wanted) if is_thorough or tree.has_errors else []
    found = {flaw.message if flaw.is_refusal else flaw.rule for flaw in flaws if RULES[flaw.rule].blame != "driver"}
    found |= {"no kernel"} if not re.search(rb"\b(__)?kernel\b", tree.unit.source) else set()
    if is_thorough and not tree.has_errors:
        syntax = Syntax(tree)
        found |= {
            each.option for each in tree.parsed.diagnostics if each.option and not each.option.startswith(_HARMLESS)
        }
        found |= {doubt for function in syntax.functions for doubt in _unwritten(syntax, function)}
        found |= {"an endless loop" for _, loop in syntax.nodes(*LOOPS) if _is_endless(syntax, loop)}
        stores = (node.children for _, node in syntax.nodes(K.BINARY) if node.operator == "=")
        found |= {"a value is stored in itself" for left, right in stores if left.source == right.source}
    return frozenset(found)
