"""Rewrites of how structs and vectors are passed, returned and copied."""

import itertools
import re
from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure, statement_before
from clinic.kernel.analysis.syntax import assigned, is_statement, is_written, operand, plain, put, span, value_type
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.aggregates import has_address, is_plain_data
from clinic.triager.workaround.rewrites.base import CHEAP, FREE, RewriteSite, for_wrong_results, site
from clinic.triager.workaround.rewrites.conditions import has_unseen_uses, may_come_first
from clinic.triager.workaround.rewrites.helpers import call_opening, put_other_type, token_after
from clinic.triager.workaround.rewrites.layout import code_pieces
from clinic.triager.workaround.rewrites.variables import is_seen_by_host, taken_as

_MOST_PARAMETERS = 16  # that replace one


def _is_struct(type_: Type) -> bool:
    """Whether it consists of its named members. A union does not, since any of them may hold its value."""
    is_named = all(field.name.isidentifier() for field in type_.fields) and not type_.has_anonymous_members
    return type_.is_record and not type_.is_union and is_named


def _has_name(type_: Type) -> bool:
    return not re.search("unnamed|anonymous", type_.spelling)


def _may_split(type_: Type) -> bool:
    return _is_struct(type_) and _has_name(type_) and all(is_plain_data(field.type) for field in type_.fields)


def _copied(syntax: Syntax, type_: Type, target: str, value: str) -> str:
    """Returns the statements that copy an object's members, with a loop for each array."""
    if type_.is_array:
        at = syntax.fresh("at")
        inner = _copied(syntax, type_.inner, f"{target}[{at}]", f"{value}[{at}]")
        return f"for (int {at} = 0; {at} < {type_.length}; {at}++) {{ {inner} }}"
    if _is_struct(type_):
        return " ".join(
            _copied(syntax, each.type, f"{target}.{each.name}", f"{value}.{each.name}") for each in type_.fields
        )
    return f"{target} = {value};"


def _members(type_: Type, path: str = "") -> Iterator[tuple[str, Type]]:
    """Yields the path and the type of each member that is no struct and no array."""
    if type_.is_array:
        for index in range(type_.length):
            yield from _members(type_.inner, f"{path}[{index}]")
    elif _is_struct(type_):
        for field in type_.fields:
            yield from _members(field.type, f"{path}.{field.name}")
    else:
        yield path, type_


@for_wrong_results(FREE, is_proved=True)
def copy_in_callee(syntax: Syntax) -> Iterator[RewriteSite]:
    """`int f(Box box) {` becomes `int f(Box given) { Box box = given;`, so that the argument itself never changes."""
    for function, parameter in syntax.nodes(NodeKind.PARAMETER):
        type_, name = parameter.type, parameter.name
        if not type_.is_record or not _has_name(type_) or parameter not in function.parameters:
            continue
        if syntax.uses[parameter] and not is_seen_by_host(syntax, function):
            given = syntax.fresh(f"{name}_given")
            line = f"{type_.spelling} {name} = {given};"
            change = taken_as(syntax, function, parameter, f"{value_type(type_)} {given}", line)
            yield site(f"let `{function.name}` work on its own copy of `{name}`", function, parameter, change)


def _pointer_to(node: Node, name: str, qualifier: str = "") -> str:
    space = "" if node.type.space in ("private", "generic") else f"{node.type.space} "
    return f"{qualifier}{space}{value_type(node.type)} *{name} = &{operand(node)};"


def _is_object(node: Node) -> bool:
    """Whether it is a struct whose address can be taken, and is aligned as its type says."""
    is_packed = any(
        each.kind == NodeKind.MEMBER and (outer.inner if outer.is_pointer else outer).alignment < node.type.alignment
        for each in node.walk()
        for outer in (child.type for child in each.children[:1])
    )
    has_call = any(each.kind == NodeKind.CALL and each.type.is_record for each in node.walk())
    return is_written(node) and has_address(node) and not is_packed and not has_call


@for_wrong_results(CHEAP, is_proved=True)
def copy_by_members(syntax: Syntax) -> Iterator[RewriteSite]:
    """`a = b;` becomes `a.x = b.x; a.y = b.y;`. So does a struct's initialiser, and a struct that is returned."""
    for function, node in syntax.nodes(NodeKind.BINARY, NodeKind.VARIABLE, NodeKind.RETURN):
        given = node.initialiser if node.kind == NodeKind.VARIABLE else next(reversed(node.children), None)
        if not given or not _may_split(given.type) or not is_written(given):
            continue
        value, source = plain(given), syntax.fresh("source")
        if _is_object(value):
            taken, read = _pointer_to(value, source, "const "), f"(*{source})"
        elif node.kind == NodeKind.BINARY and may_come_first(syntax, given):
            taken, read = f"{value_type(given.type)} {source} = {assigned(given)};", source
        else:
            continue
        if node.operator == "=" and is_statement(node) and _is_object(target := plain(node.children[0])):
            name = syntax.fresh("target")
            text = f"{{ {taken} {_pointer_to(target, name)} {_copied(syntax, given.type, f'(*{name})', read)} }}"
            change: tuple[TextEdit, ...] = (TextEdit(*syntax.whole(node), text),)
        elif node.kind != NodeKind.BINARY and (statement := statement_before(given)):
            if node.kind == NodeKind.VARIABLE and (node.type.space != "private" or node.name in value.source):
                continue
            name = syntax.fresh("copy")
            lines = [taken, f"{value_type(given.type)} {name};", _copied(syntax, given.type, name, read)]
            change = *syntax.around(statement, lines), put(given, name)
        else:
            continue
        yield site(f"copy {shown(value, 'a struct')} member by member", function, node, change)


def _all_calls(syntax: Syntax, helper: Function) -> list[tuple[Function, Node]]:
    """Returns the calls of a function whose signature may change, or nothing if it has a use that cannot follow."""
    calls = list({span(call): (caller, call) for caller, call in syntax.tree.callers(helper)}.values())
    declarations = syntax.tree.declarations_of(helper.node)
    mentions = sum(piece[0] == helper.name for piece in code_pieces(syntax.text))
    is_plain = all(
        caller in syntax.functions and call_opening(syntax, call) and all(map(is_written, call.arguments))
        for caller, call in calls
    )
    is_declared_here = all(
        is_written(each) and syntax.text.startswith(helper.name, each.span.start) for each in declarations
    )
    is_known = is_plain and is_declared_here and mentions == len(calls) + len(declarations)
    return calls if is_known and not helper.is_kernel else []


def _reopened(syntax: Syntax, call: Node, before: str = "", after: str = "") -> TextEdit:
    """Returns an edit of a call's name and parenthesis. The name's type changes, and so it must count as rewritten."""
    opening = call_opening(syntax, call)
    assert opening
    return TextEdit(*opening, f"{before}{call.children[0].source}({after}")


@for_wrong_results(CHEAP, is_proved=True)
def pass_by_members(syntax: Syntax) -> Iterator[RewriteSite]:
    """`f(box)` becomes `f(box.width, box.height)`, and `f` puts the struct together again."""
    for helper, parameter in syntax.nodes(NodeKind.PARAMETER):
        if parameter not in helper.parameters or not _may_split(parameter.type) or not parameter.name:
            continue
        members = list(itertools.islice(_members(parameter.type), _MOST_PARAMETERS + 1))
        index, name, calls = helper.parameters.index(parameter), parameter.name, _all_calls(syntax, helper)
        if not calls or not 0 < len(members) <= _MOST_PARAMETERS or not all(_has_name(each) for _, each in members):
            continue
        if has_unseen_uses(syntax, parameter) or "volatile" in parameter.type.canonical:
            continue
        # Each argument is evaluated once for each member, so the other arguments must not change it meanwhile.
        given = [call.arguments[index] for _, call in calls]
        is_nested = any(inner in outer.walk() for outer in given for _, inner in calls)
        if is_nested or not all(is_pure(each) for _, call in calls for each in call.arguments):
            continue
        names = [syntax.fresh(name + re.sub(r"\W+", "_", path).rstrip("_")) for path, _ in members]
        listed = ", ".join(f"{value_type(type_)} {each}" for (_, type_), each in zip(members, names, strict=True))
        stores = " ".join(f"{name}{path} = {each};" for (path, _), each in zip(members, names, strict=True))
        edits = list(taken_as(syntax, helper, parameter, listed, f"{value_type(parameter.type)} {name}; {stores}"))
        for prototype in (each for each in syntax.tree.declarations_of(helper.node) if each is not helper.node):
            edits.append(put([each for each in prototype.children if each.kind == NodeKind.PARAMETER][index], listed))
        edits += (_reopened(syntax, call) for _, call in calls)
        for argument in given:
            edits.append(put_other_type(syntax, argument, ", ".join(operand(argument) + path for path, _ in members)))
        yield site(f"pass `{name}` to `{helper.name}` member by member", helper, parameter, tuple(edits))


@for_wrong_results(CHEAP, is_proved=True)
def return_through_pointer(syntax: Syntax) -> Iterator[RewriteSite]:
    """`float3 f(…)` becomes `float3 *f(float3 *result, …)`, and its callers supply the variable. So for a struct."""
    for helper in syntax.functions:
        returned = [each.children[0] for each in helper.index[NodeKind.RETURN] if each.children]
        if not returned or not (returned[0].type.is_vector or returned[0].type.is_record):
            continue
        type_, calls = returned[0].type, _all_calls(syntax, helper)
        if (
            not calls
            or not all(map(is_written, returned))
            or not _has_name(type_)
            or not is_plain_data(calls[0][1].type)
        ):
            continue
        has_blocks = any(each.index[NodeKind.BLOCK] for each in (helper, *(caller for caller, _ in calls)))
        if has_blocks or re.search(r"__attribute__\(\((const|pure)", helper.node.heading):
            continue
        written, result, comma = value_type(calls[0][1].type), syntax.fresh("result"), ", " if helper.parameters else ""
        edits = []
        for declaration in syntax.tree.declarations_of(helper.node):
            end = token_after(syntax, declaration.span.end)[0] + 1
            end = end if helper.parameters else syntax.text.index(")", end)
            text = f"private *{helper.name}({written} private *{result}{comma}"
            edits.append(TextEdit(declaration.span.start, end, text))
        for value in returned:
            assert value.parent
            (start, _), (_, end) = span(value.parent), span(value)
            edits += [
                TextEdit(start, start + len("return"), f"return *{result} = ("),
                TextEdit(end, end, f"), {result}"),
            ]
        for caller, call in calls:
            assert caller.body
            kept, top, end = syntax.fresh("returned"), span(caller.body)[0] + 1, span(call)[1]
            edits.append(TextEdit(top, top, f" {written} {kept};"))
            edits += [_reopened(syntax, call, "(*", f"&{kept}{comma}"), TextEdit(end - 1, end, "))")]
        description = f"let `{helper.name}` return its `{written}` through a pointer"
        yield RewriteSite(description, tuple(edits), helper.name, helper.name)
