"""Writes the helper functions that a rewrite adds to a source, and the edits that call them.

A call evaluates each argument once, wherever it stands. So an operation can be replaced by a call of a helper without
any condition on its operands.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.analysis.syntax import is_written, span
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.kernel.source.edits import Change, TextEdit, decoded
from clinic.triager.workaround.rewrites.base import RewriteSite
from clinic.triager.workaround.rewrites.layout import code_pieces

_NUMBER = r"(?:u?(?:char|short|int|long)|half|float|double)\d*"
_DECLARED = re.compile(rf"\b(?:{_NUMBER}|\w+_t|bool) \*?([a-z]\w*)\b(?!\()")


def is_number(type_: Type) -> bool:
    """Whether it is one of OpenCL's own scalar or vector types, other than `bool`."""
    return bool(re.fullmatch(_NUMBER, type_.base))


def declared(type_: Type, name: str) -> str:
    """Returns the declaration of a helper's parameter. It uses no typedef, since that may be local to the caller."""
    if not type_.is_pointer:
        return f"{type_.base} {name}"
    space = "" if type_.inner_space == "generic" else f"{type_.inner_space} "
    qualifiers = "".join(f"{each} " for each in ("const", "volatile") if each in type_.inner.canonical.split())
    return f"{qualifiers}{space}{type_.inner.base} *{name}"


@lru_cache(maxsize=1)
def _macros(syntax: Syntax) -> frozenset[str]:
    defined = (re.findall(r"#\s*define\s+(\w+)", decoded(text)) for text in syntax.tree.texts)
    return frozenset(re.findall(r"-D\s*(\w+)", syntax.tree.unit.options)).union(*defined)


class Helpers:
    """The helpers of one site. They are put in front of the function that calls them."""

    def __init__(self, syntax: Syntax, function: Function) -> None:
        self._syntax = syntax
        self._function = function
        self._names: dict[tuple[str, str], str] = {}  # by the texts before and after the name

    def define(self, wanted: str, result: str, parameters: Iterable[str], body: str) -> str:
        """Returns the name of a helper with this body, and adds one if there is none yet."""
        key = result, f"({', '.join(parameters)}) {{ {' '.join(body.split())} }}"
        if key not in self._names:
            self._names[key] = self._syntax.fresh(wanted)
        return self._names[key]

    def sites(self, description: str, focus: str, edits: Iterable[TextEdit]) -> Iterator[RewriteSite]:
        """Yields the site that makes these edits, unless there are none or the source has redefined a needed name."""
        change = tuple(edits)
        item, text = self._syntax.item_at(self._function.node.span.start), self._definitions()
        if change and item and text is not None:
            change = (TextEdit(item.start, item.start, text), *change) if text else change
            yield RewriteSite(description, change, self._function.name, "".join(focus.split()))

    def _definitions(self) -> str | None:
        syntax, macros = self._syntax, _macros(self._syntax)
        linkage = "static " if syntax.tree.version >= (1, 2) else ""
        text = "".join(f"{linkage}{result} {name}{rest} " for (result, rest), name in self._names.items())
        for name in sorted(macros.intersection(_DECLARED.findall(text))):
            text = re.sub(rf"(?<![\w.]){name}\b", syntax.fresh(f"{name}_"), text)
        called = set(re.findall(r"(\w+)\(", text))
        is_redefined = any(item.names & called for item in syntax.items)
        return None if is_redefined or not macros.isdisjoint(re.findall(r"\w+", text)) else text


def token_after(syntax: Syntax, position: int) -> tuple[int, str]:
    """Returns the position and the first character of the next token."""
    piece = next(code_pieces(syntax.text, position))
    return piece.start(), piece[0][0]


def put_other_type(syntax: Syntax, node: Node, new: str) -> TextEdit:
    """Replaces an expression by text of another type. The edit takes in the next token, so no types are compared."""
    end, token = token_after(syntax, span(node)[1])
    return TextEdit(span(node)[0], end + 1, new + token)


def call_opening(syntax: Syntax, call: Node) -> tuple[int, int] | None:
    """Returns the span of a call's name with its opening parenthesis, or None if a macro writes the call."""
    if not is_written(call) or not is_written(call.children[0]):
        return None
    position, token = token_after(syntax, span(call.children[0])[1])
    return (span(call)[0], position + 1) if token == "(" else None


def operator_span(syntax: Syntax, node: Node) -> tuple[int, int] | None:
    """Returns where a prefix or infix operator is written, or None if a macro writes it."""
    if not is_written(node) or not all(map(is_written, node.children)):
        return None
    start = span(node)[0] if node.kind == NodeKind.UNARY else token_after(syntax, span(node.children[0])[1])[0]
    end = start + len(node.operator)
    return (start, end) if syntax.text[start:end] == node.operator and end <= span(node.children[-1])[0] else None


class Wrapping(NamedTuple):
    """Makes an expression the argument of a helper, or casts it."""

    node: Node
    helper: str
    operators: tuple[tuple[int, int], ...] = ()  # the expression's own; with these, its operands are the arguments
    cast: str = ""


def wrapped(syntax: Syntax, wrappings: Iterable[Wrapping]) -> Change:
    """Returns the edits for wrappings that may be nested.

    Each opening replaces the expression's first character too. Two sites that open at one place thus overlap, and are
    not applied together in the wrong order.
    """
    openings: dict[int, str] = defaultdict(str)
    edits, dropped = [], set()
    for node, helper, operators, cast in sorted(wrappings, key=lambda each: each.node.depth):
        start, end = span(node)
        openings[start] += f"{helper}({cast}"
        edits.append(TextEdit(end, end, ")"))
        for first, last in operators:
            if first == start:
                dropped.add(start)
            else:
                edits.append(TextEdit(first - (syntax.text[first - 1] == " "), last, ","))
    for start, text in openings.items():
        edits.append(TextEdit(start, start + 1, text + ("" if start in dropped else syntax.text[start])))
    return tuple(edits)


def grouped(
    syntax: Syntax, key: Callable[[Function, Node], str | None], *kinds: int
) -> Iterator[tuple[Function, str, list[Node]]]:
    """Yields the nodes of each function that have the same key. Nodes that have no key are left out."""
    groups: dict[tuple[Function, str], dict[tuple[int, int], Node]] = defaultdict(dict)
    for function, node in syntax.nodes(*kinds):
        if found := key(function, node):
            groups[function, found].setdefault(span(node), node)  # libclang shows some initialisers twice
    return ((function, found, list(nodes.values())) for (function, found), nodes in groups.items())
