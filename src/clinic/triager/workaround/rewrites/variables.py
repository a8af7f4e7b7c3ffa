"""Rewrites of variables and parameters."""

import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure, statement_before
from clinic.kernel.analysis.syntax import assigned, is_statement, put, span, uncast, value_type
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import Change, TextEdit
from clinic.triager.workaround.rewrites.base import EXPENSIVE, FREE, RewriteSite, rewrite, site


def _is_number(node: Node) -> bool:
    return (node.type.scalar.is_float or node.type.scalar.is_integer) and "volatile" not in node.type.canonical


def _has_address_taken(syntax: Syntax, variable: Node) -> bool:
    return any(
        use.user and use.user.kind == NodeKind.UNARY and use.user.operator == "&" for use in syntax.uses[variable]
    )


def is_seen_by_host(syntax: Syntax, function: Function) -> bool:
    """Whether `clGetKernelArgInfo` must tell the names and types of the function's parameters."""
    return function.is_kernel and "-cl-kernel-arg-info" in syntax.tree.unit.options


def taken_as(syntax: Syntax, function: Function, parameter: Node, declaration: str, first_line: str) -> Change:
    """Returns the change that declares a parameter anew, and starts the body with a variable of its old name."""
    assert function.body
    start = span(function.body)[0] + 1
    return put(parameter, declaration), TextEdit(start, start, f" {first_line}")


@rewrite(FREE)
def three_as_four(syntax: Syntax) -> Iterator[RewriteSite]:
    """`kernel void k(float3 v) {` becomes `kernel void k(float4 v4) { float3 v = v4.xyz;`. Both have one size."""
    for function, parameter in syntax.nodes(NodeKind.PARAMETER):
        type_, name = parameter.type, parameter.name
        is_only_hosts = len(syntax.tree.declarations_of(function.node)) == 1 and not any(syntax.tree.callers(function))
        if (
            function.is_kernel
            and is_only_hosts
            and not is_seen_by_host(syntax, function)
            and parameter in function.parameters
            and type_.is_vector
            and type_.length == 3
        ):
            wide, given = f"{type_.inner.base}4", syntax.fresh(f"{name}4")
            change = taken_as(syntax, function, parameter, f"{wide} {given}", f"{type_.spelling} {name} = {given}.xyz;")
            yield site(
                f"take `{name}` as a `{wide}`, which has the same size for the host", function, parameter, change
            )


@rewrite(EXPENSIVE, is_proved=True)
def volatile_variable(syntax: Syntax) -> Iterator[RewriteSite]:
    """`float x = …;` becomes `volatile float x = …;`, so that the optimiser knows nothing of its value."""
    for function, variable in syntax.nodes(NodeKind.VARIABLE, NodeKind.PARAMETER):
        uses, holder, name = syntax.uses[variable], variable.parent, variable.name
        if not _is_number(variable) or variable.type.space != "private" or not uses:
            continue
        if _has_address_taken(syntax, variable):
            continue
        if variable in function.parameters and not is_seen_by_host(syntax, function):
            type_, given = value_type(variable.type), syntax.fresh(f"{name}_given")
            change = taken_as(syntax, function, variable, f"{type_} {given}", f"volatile {type_} {name} = {given};")
        elif (
            holder
            and holder.kind == NodeKind.DECLARATIONS
            and all(_is_number(each) and not _has_address_taken(syntax, each) for each in holder.children)
            and holder.children[0] is variable
        ):
            change = (TextEdit(span(holder)[0], span(holder)[0], "volatile "),)
        else:
            continue
        yield site(f"make `{name}` `volatile`, which hides it from the optimiser", function, variable, change)


@rewrite(EXPENSIVE)
def volatile_temporary(syntax: Syntax) -> Iterator[RewriteSite]:
    """`y = (a * b) + c;` becomes `volatile float kept = (a * b); y = kept + c;`, which breaks an idiom apart."""
    found = []
    for function, node in syntax.nodes():
        parent = node.parent
        if (
            not parent
            or parent.kind not in (NodeKind.BINARY, NodeKind.CALL, NodeKind.CONDITIONAL)
            or parent.is_assignment
            or is_statement(node)
        ):
            continue
        is_made = uncast(node).kind not in (NodeKind.INTEGER, NodeKind.FLOAT) and not re.fullmatch(
            r"-?\w+", node.source
        )
        if (
            is_made
            and _is_number(uncast(node))
            and node.constant is None
            and is_pure(node)
            and (statement := statement_before(node))
        ):
            name = syntax.fresh("kept")
            line = f"volatile {value_type(uncast(node).type)} {name} = {assigned(node)};"
            description = (
                f"pass {shown(node, 'a value')} through a `volatile` variable, which hides it from the optimiser"
            )
            found.append(site(description, function, node, (*syntax.around(statement, [line]), put(node, name))))
    return iter(sorted(found, key=lambda each: len(each.focus)))
