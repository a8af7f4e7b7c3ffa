"""Lists what a vendor could object to in a reproducer. A reduction may lose such an issue, but never gain one.

This is stricter and quicker than `validity_proof.py`, which decides the verdict: it also counts warnings, endless loops
and arrays that have lost a write. An issue is an opaque string, and is only compared with others.
"""

import re
from collections.abc import Iterator

from clinic.findings.rules import RULES, kernel_rule_names
from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure, reads_memory
from clinic.kernel.analysis.syntax import plain
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, loop_parts
from clinic.kernel.conformance.departures import departures_besides
from clinic.kernel.conformance.model import Capabilities
from clinic.kernel.examine import examine
from clinic.kernel.reporting import severity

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
    """Returns whether this use may write an array.

    One that passes it to a helper does only if the helper assigns to it or passes it on.
    """
    call = name.user
    helper = name.tree.callee(call) if call and call.kind == NodeKind.CALL else ""
    if isinstance(helper, str) or not call:
        return True
    given = (each for each, argument in zip(helper.parameters, call.arguments, strict=False) if plain(argument) is name)
    users = (above for each in given for use in syntax.uses[each] for above in use.ancestors())
    return any(above.is_assignment or above.kind == NodeKind.CALL for above in users)


def _unwritten(syntax: Syntax, function: Function) -> Iterator[str]:
    """Yields an issue for each uninitialised aggregate that is read, with a count of its writes. clang warns only of
    uninitialised scalars, so losing any write must show as a new issue.
    """
    for variable in function.index[NodeKind.VARIABLE]:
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
    if any(node.kind in (NodeKind.BREAK, NodeKind.RETURN, NodeKind.GOTO) for node in inside):
        return False
    if not condition or condition.constant is not None:
        return not condition or bool(condition.constant)
    if not is_pure(condition) or (reads_memory(condition) and not is_pure(body)):
        return False
    variables = filter(None, (node.variable for node in condition.walk()))
    return not any(use in inside and syntax.may_write(use) for each in variables for use in syntax.uses[each])


def error_rules(tree: Tree) -> frozenset[str]:
    """Returns the names of the rules that find an error in the program."""
    flaws = examine(tree, kernel_rule_names())
    return frozenset(flaw.rule for flaw in flaws if severity(flaw) == "error")


def validity_issues(tree: Tree, is_thorough: bool, capabilities: Capabilities, is_run: bool = False) -> frozenset[str]:
    """Returns the program's issues. Without `is_thorough`, only those that removing whole declarations can cause.

    With `is_run`, the caller finds reads of unwritten memory by running the kernel, so lost writes are not counted.
    """
    wanted = kernel_rule_names() if is_thorough else frozenset()
    flaws = examine(tree, wanted) if is_thorough or tree.has_errors else []
    found = {flaw.message if flaw.is_refusal else flaw.rule for flaw in flaws if RULES[flaw.rule].blame != "driver"}
    found |= {"no kernel"} if not re.search(rb"\b(__)?kernel\b", tree.unit.source) else set()
    if is_thorough and not tree.has_errors:
        syntax = Syntax(tree)
        # The names and the sizes in a message change as the source shrinks.
        departures = departures_besides(tree, flaws, capabilities)
        found |= {re.sub(r"`[^`]*`|\d+", "", each.flaw.message) + " ".join(each.needs) for each in departures}
        found |= {
            each.option for each in tree.parsed.diagnostics if each.option and not each.option.startswith(_HARMLESS)
        }
        found |= {issue for function in syntax.functions if not is_run for issue in _unwritten(syntax, function)}
        found |= {"an endless loop" for _, loop in syntax.nodes(*LOOPS) if _is_endless(syntax, loop)}
        stores = (node.children for _, node in syntax.nodes(NodeKind.BINARY) if node.operator == "=")
        found |= {"a value is stored in itself" for left, right in stores if left.source == right.source}
    return frozenset(found)
