"""Parses the expressions of watches and conditions: those of OpenCL C that change nothing."""

import re
from typing import Literal, NamedTuple

from clinic.errors import ClinicError
from clinic.launch.numbers import BY_NAME

_TOKEN = re.compile(
    r"0[xX][\da-fA-F.]+(?:[pP][+-]?\d+)?\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*|\w+|'\\?.'"
    r"|->|\+\+|--|<<=?|>>=?|&&|\|\||[-+*/%&|^<>=!]=|\S"
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_CHANGES = re.compile(r"\+\+|--|([-+*/%&|^]|<<|>>)?=")
_MOST_TOKENS = 200  # which also bounds the depth of recursion
ALIASES = {"size_t": "ulong", "ptrdiff_t": "long", "unsigned": "uint"}
TYPE_NAME = re.compile(rf"({'|'.join(BY_NAME)})(2|3|4|8|16)?")


class ExpressionError(ClinicError):
    """An expression is malformed, or has no value at this step."""


class Node(NamedTuple):
    kind: Literal["number", "name", "call", "cast", "member", "index", "unary", "binary", "choice"]
    text: str = ""  # the literal, the name, the type or the operator
    operands: tuple["Node", ...] = ()


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *reversed(tokens)]

    @property
    def _next(self) -> str:
        return self._rest[-1]

    def _accept(self, token: str) -> bool:
        if self._next != token:
            return False
        self._rest.pop()
        return True

    def _unexpected(self, wanted: str) -> ExpressionError:
        return ExpressionError(f"expected {wanted} " + (f"before `{self._next}`" if self._next else "at the end"))

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(f"`{token}`")

    def whole(self) -> Node:
        node = self._choice()
        if self._next:
            raise self._unexpected("an operator")
        return node

    def _choice(self) -> Node:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        chosen = self._choice()
        self._expect(":")
        return Node("choice", operands=(condition, chosen, self._choice()))

    def _binary(self, least: int) -> Node:
        left = self._unary()
        while (level := _PRECEDENCE.get(self._next, -1)) >= least:
            left = Node("binary", self._rest.pop(), (left, self._binary(level + 1)))
        return left

    def _unary(self) -> Node:
        if self._next in ("-", "+", "!", "~", "*"):
            return Node("unary", self._rest.pop(), (self._unary(),))
        if type_name := self._cast():
            if type_name not in BY_NAME and self._accept("("):
                return self._postfix(Node("cast", type_name, self._list()))
            return Node("cast", type_name, (self._unary(),))
        return self._postfix(self._primary())

    def _cast(self) -> str | None:
        """Reads a type in parentheses, if one comes next."""
        words = self._rest[-2:-5:-1]
        if self._next != "(" or ")" not in words:
            return None
        words = words[: words.index(")")]
        name = re.sub("^unsigned ", "u", " ".join(words))
        if not TYPE_NAME.fullmatch(name := ALIASES.get(name, name)):
            return None
        del self._rest[-len(words) - 2 :]
        return name

    def _list(self) -> tuple[Node, ...]:
        """Reads what follows an opening parenthesis."""
        nodes = [] if self._next == ")" else [self._choice()]
        while self._accept(","):
            nodes.append(self._choice())
        self._expect(")")
        return tuple(nodes)

    def _primary(self) -> Node:
        if self._accept("("):
            node = self._choice()
            self._expect(")")
            return node
        if re.match(r"\.?\d|'.", self._next):
            return Node("number", self._rest.pop())
        if not self._next.isidentifier():
            raise self._unexpected("a value")
        name = self._rest.pop()
        return Node("call", name, self._list()) if self._accept("(") else Node("name", name)

    def _postfix(self, node: Node) -> Node:
        while self._next in ("[", ".", "->"):
            if self._accept("["):
                node = Node("index", operands=(node, self._choice()))
                self._expect("]")
                continue
            if self._rest.pop() == "->":
                node = Node("unary", "*", (node,))
            if not self._next.isidentifier():
                raise self._unexpected("the name of a member")
            node = Node("member", self._rest.pop(), (node,))
        return node


def parse(text: str) -> Node:
    tokens = _TOKEN.findall(text.strip().removesuffix(";"))
    if len(tokens) > _MOST_TOKENS:
        raise ExpressionError("the expression is too long")
    if change := next(filter(_CHANGES.fullmatch, tokens), None):
        advice = "; to compare, write `==`" if change == "=" else ""
        raise ExpressionError(f"`{change}` cannot change a recorded value{advice}")
    return _Parser(tokens).whole()
