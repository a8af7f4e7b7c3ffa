"""What a kernel rule is."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from clinic.findings.model import Blame, Severity
from clinic.findings.rules import Rule, register
from clinic.kernel.model import Flaw, Repair, Span
from clinic.kernel.tree import K, Node, Tree
from clinic.kernel.types import as_written

SPEC = "https://registry.khronos.org/OpenCL/specs/3.0-unified/html/OpenCL_C.html"


class Diagnostic(NamedTuple):
    """One of clang's."""

    tree: Tree
    span: Span  # the token that it is at
    message: str
    is_error: bool
    option: str  # such as `-Wuninitialized`
    ranges: list[Span]
    notes: list[tuple[Span, str]]

    @property
    def subject(self) -> Span:
        return self.ranges[0] if self.ranges else self.span


TreeCheck = Callable[[Tree], Iterable[Flaw]]
Explanation = Callable[[Diagnostic, re.Match[str]], Flaw | None]

CHECKS: list[tuple[Rule, TreeCheck]] = []
EXPLANATIONS: list[tuple[Rule, re.Pattern[str], Explanation]] = []


def kernel_rule(name: str, text: str, section: str, severity: Severity = "error", blame: Blame = "kernel") -> Rule:
    return register(Rule(name, severity, blame, text, spec=f"{SPEC}#{section}" if section else None, is_kernels=True))


def rule(name: str, section: str, severity: Severity = "error") -> Callable[[TreeCheck], TreeCheck]:
    """Registers a check of the tree. It runs only on a source that compiles. `section` is an anchor in the spec."""

    def decorate(check: TreeCheck) -> TreeCheck:
        CHECKS.append((kernel_rule(name, check.__doc__ or "", section, severity), check))
        return check

    return decorate


def explains(
    name: str, section: str, pattern: str, severity: Severity = "error"
) -> Callable[[Explanation], Explanation]:
    """Registers a rule for clang's diagnostics whose text or option matches. The first that gives a flaw wins."""

    def decorate(explain: Explanation) -> Explanation:
        EXPLANATIONS.append((kernel_rule(name, explain.__doc__ or "", section, severity), re.compile(pattern), explain))
        return explain

    return decorate


def replace(
    tree: Tree, span: Span, pattern: str, template: str, description: str, *, safe: bool = True, typed: bool = True
) -> Repair | None:
    """A repair of text that looks as expected. Text that comes out of a macro does not, and gets none.

    It is `typed` unless it is right whatever the types of the expressions around it are.
    """
    found = re.fullmatch(pattern, tree.text(span), re.DOTALL)
    return Repair(description, ((span, found.expand(template)),), safe, typed) if found else None


def shown(node: Node, otherwise: str = "this") -> str:
    """A short expression, in backticks."""
    source = " ".join(node.source.split())
    return f"`{source}`" if 0 < len(source) <= 48 and source.isascii() else otherwise


def plain(message: str) -> str:
    """One of clang's messages, with its types as users write them and its code in backticks."""
    message = re.sub(r" \((aka '[^']*'|vector of \d+ '[^']*' values)\)", "", message)
    return re.sub(r"(?<!\w)'([^']*)'", lambda quoted: f"`{as_written(quoted[1]) or quoted[1]}`", message).strip()


def operands(error: Diagnostic) -> list[Node]:
    """The arguments of the call that an error is at, which clang keeps although it could not resolve the call."""
    for _, node in error.tree.all(K.IMPLICIT):
        if node.children[1:] and node.extent[:2] == error.span[:2]:
            return node.arguments
    return []
