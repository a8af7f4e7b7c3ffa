"""The reducer's passes. A pass only proposes changes; the engine tests, orders and merges them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.tree import Tree
from clinic.kernel.source.edits import Change
from clinic.triager.reduce.passes import declarations, expressions, statements, stores, text


class Pass(NamedTuple):
    """One kind of change that may make a program smaller. To add one, write its function and list it below."""

    propose: Callable[[Syntax], Iterable[Change]]
    in_bulk: bool = True  # its changes are tried together first, and then by halves
    is_coarse: bool = False  # it takes only whole declarations away

    @property
    def name(self) -> str:
        return self.propose.__name__


# The largest cuts come first.
ON_TREE = [
    Pass(declarations.kernels, is_coarse=True),
    Pass(declarations.unused, is_coarse=True),
    Pass(declarations.unmentioned, is_coarse=True),
    Pass(declarations.helper_as_kernel, in_bulk=False),
    Pass(statements.statements),
    Pass(statements.dead_variables),
    Pass(statements.unread_results),
    Pass(statements.braces),
    Pass(expressions.parentheses),
    Pass(expressions.variables_as_parameters),
    Pass(statements.control, in_bulk=False),
    Pass(expressions.by_variables, in_bulk=False),
    Pass(expressions.by_operands, in_bulk=False),
    Pass(declarations.parameters),
    Pass(declarations.members),
    Pass(declarations.helpers_inlined, in_bulk=False),
    Pass(expressions.by_literals, in_bulk=False),
    Pass(expressions.variables_inlined, in_bulk=False),
    Pass(expressions.assignments_inlined, in_bulk=False),
    Pass(expressions.lists, in_bulk=False),
    Pass(declarations.typedefs),
    Pass(text.words),
    Pass(text.directives),
]
# For a source that does not parse.
ON_TEXT = [Pass(text.lines), Pass(text.brackets), Pass(text.tokens)]
# Only for a wrong result.
STORED_AT_ONCE = Pass(stores.stored_at_once, in_bulk=False)
BY_NAME = {each.name: each for each in (*ON_TREE, *ON_TEXT, STORED_AT_ONCE)}


def proposals(tree: Tree, name: str) -> list[Change]:
    """Returns the distinct changes that the named pass proposes. It runs in the front end's process."""
    return list(dict.fromkeys(filter(None, BY_NAME[name].propose(Syntax(tree)))))
