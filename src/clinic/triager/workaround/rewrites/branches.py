"""Rewrites between `if` and `?:`, and of their conditions."""

from collections.abc import Iterator

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.side_effects import is_pure, statement_before
from clinic.kernel.analysis.syntax import (
    converted,
    is_statement,
    is_written,
    operand,
    plain,
    put,
    span,
    uncast,
    value_type,
)
from clinic.kernel.clang.kinds import LOOPS, NodeKind
from clinic.kernel.clang.tree import Node
from clinic.kernel.rules.helpers import shown
from clinic.kernel.source.edits import Change, TextEdit, tokens
from clinic.triager.workaround.rewrites.base import CHEAP, FREE, RewriteSite, for_wrong_results, site
from clinic.triager.workaround.rewrites.conditions import (
    is_evaluated_at_run_time,
    may_change_elsewhere,
    may_come_first,
)
from clinic.triager.workaround.rewrites.helpers import Helpers, is_number
from clinic.triager.workaround.rewrites.loops import loop_head


def _is_scalar_choice(node: Node) -> bool:
    is_whole = len(node.children) == 3 and all(map(is_written, node.children))
    return is_whole and not node.children[0].type.is_vector and is_evaluated_at_run_time(node)


@for_wrong_results(FREE, is_proved=True)
def conditional_as_if(syntax: Syntax) -> Iterator[RewriteSite]:
    """`x = c ? a : b;` becomes `if (c) x = a; else x = b;`. Within a larger expression, `x` is a new variable."""
    for function, choice in syntax.nodes(NodeKind.CONDITIONAL):
        if not _is_scalar_choice(choice) or not (is_number(choice.type) or choice.type.is_pointer):
            continue
        if any(each.kind == NodeKind.COMPOUND_LITERAL and not each.type.is_vector for each in choice.walk()):
            continue  # it would live only as long as its branch
        (condition, *values), user = choice.children, choice.user
        first, second = (converted(each, choice.type) for each in values)
        is_stored = user and user.operator == "=" and is_statement(user) and plain(user.children[1]) is choice
        if user and is_stored and is_written(user) and all(map(is_pure, user.children)):
            target = user.children[0].source
            text = f"{{ if ({condition.source}) {target} = {first}; else {target} = {second}; }}"
            change: Change = (TextEdit(*syntax.whole(user), text),)
        elif (statement := statement_before(choice)) and may_come_first(syntax, choice):
            declared = (each for each in choice.ancestors() if each.kind == NodeKind.VARIABLE)
            if any(each.name in tokens(choice.source) for each in declared):
                continue
            name = syntax.fresh("chosen")
            lines = [
                f"{value_type(choice.type)} {name};",
                f"if ({condition.source}) {name} = {first}; else {name} = {second};",
            ]
            change = *syntax.around(statement, lines), put(choice, name)
        else:
            continue
        yield site(f"choose with `if` on {shown(condition, 'a condition')}, not with `?:`", function, choice, change)


def _assignment_in(branch: Node) -> Node | None:
    """Returns the assignment of a number that is all of a branch."""
    while branch.kind == NodeKind.COMPOUND and len(branch.children) == 1:
        branch = branch.children[0]
    is_simple = branch.is_assignment and is_written(branch) and all(map(is_written, branch.children))
    return branch if is_simple and is_number(branch.type) and all(map(is_pure, branch.children)) else None


def _new_value(assignment: Node) -> str:
    target, value = assignment.children[0], assignment.children[-1]
    if assignment.operator == "=":
        return converted(value, target.type)
    other = "1" if assignment.kind == NodeKind.UNARY else operand(value)
    operator = assignment.operator[0] if assignment.kind == NodeKind.UNARY else assignment.operator[:-1]
    return f"({value_type(target.type)})({target.source} {operator} {other})"


@for_wrong_results(FREE)
def if_as_conditional(syntax: Syntax) -> Iterator[RewriteSite]:
    """`if (c) x = a; else x = b;` becomes `x = c ? a : b;`. Without `else`, `x` must be a private variable."""
    for function, choice in syntax.nodes(NodeKind.IF):
        condition, *branches = choice.children
        assignments = [each for each in map(_assignment_in, branches) if each]
        if len(assignments) < len(branches) or not is_written(condition) or not is_pure(condition):
            continue
        target, values = assignments[0].children[0], list(map(_new_value, assignments))
        if tokens(target.source) != tokens(assignments[-1].children[0].source):
            continue
        if len(values) == 1:  # a store of the old value could race with another work-item, or be out of bounds
            variable = plain(target).variable
            if not variable or may_change_elsewhere(syntax, variable) or variable.type.space != "private":
                continue
            values.append(target.source)
        test = operand(condition) if uncast(condition).type.is_integer else f"{operand(condition)} != 0"
        text = f"{target.source} = {test} ? {values[0]} : {values[1]};"
        description = f"choose the value of {shown(target, 'a variable')} with `?:`, not with `if`"
        yield site(description, function, choice, (TextEdit(*syntax.whole(choice), text),))


@for_wrong_results(CHEAP, is_proved=True)
def hide_condition(syntax: Syntax) -> Iterator[RewriteSite]:
    """`if (c)` becomes `if (holds(c))`, with a `volatile` variable in the helper. So for `?:` and for a loop."""
    for function, node in syntax.nodes(NodeKind.IF, NodeKind.CONDITIONAL, *LOOPS):
        if node.kind in LOOPS:
            head = loop_head(syntax, node)
            condition = head and head.condition
        else:
            condition = node.children[0] if node.kind == NodeKind.IF or _is_scalar_choice(node) else None
        if not condition or not is_written(condition) or condition.constant is not None:
            continue
        helpers, (start, end) = Helpers(syntax, function), span(condition)
        helper = helpers.define("holds", "bool", ["bool x"], "volatile int kept = x; return kept;")
        opening, closing = ("((", "))") if uncast(condition).operator == "," else "()"
        edits = TextEdit(start, start + 1, helper + opening + syntax.text[start]), TextEdit(end, end, closing)
        said = (
            f"pass {shown(condition, 'a condition')} through a `volatile` variable, which hides it from the optimiser"
        )
        yield from helpers.sites(said, condition.source, edits)
