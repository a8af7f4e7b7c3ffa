"""What the parts of the instrumenter share: the rewritten text of nodes, and the lists of sites and objects."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from clinic.findings.rules import Rule
from clinic.kernel.edits import Edit, applied, decoded
from clinic.kernel.syntax import put, span
from clinic.kernel.tree import Function, K, Node, Tree
from clinic.sanitizer.expansion import with_real_names
from clinic.sanitizer.model import Object, Request, Site

Key = tuple[int, int, int]
Rewritten = str | list[Edit] | None  # None if only its parts may change


def key(node: Node) -> Key:
    """libclang shows some initialisers twice."""
    return node.kind, *span(node)


class Writer:
    def __init__(self, tree: Tree, request: Request, functions: list[Function]) -> None:
        self.tree = tree
        self.request = request
        self.checks = request.checks
        self.functions = functions
        self.kernel = self.function = functions[0]
        self.source = with_real_names(decoded(tree.unit.source))
        self.sites: list[Site] = []
        self.objects = [Object("", "")]
        self.gaps: dict[str, int] = {}
        self.prologues: dict[Function, list[str]] = defaultdict(list)
        self.exits: dict[Node, str] = {}  # what a work-item does at a barrier that it cannot wait at
        self.rewrite: Callable[[Node], Rewritten] = lambda node: None
        self._rewritten: dict[Key, Rewritten] = {}
        self._numbers = itertools.count()

    def site(self, node: Node, kind: str, **facts: object) -> int:
        self.sites.append(Site(*span(node), kind, **facts))  # type: ignore[arg-type]
        return len(self.sites) - 1

    def is_on(self, rule: Rule, node: Node) -> bool:
        at = span(node)[0]
        return not any(name == rule.name and start <= at <= end for name, start, end in self.request.ignored)

    def gap(self, node: Node, what: str) -> None:
        self.gaps.setdefault(what, span(node)[0])

    def name(self, stem: str) -> str:
        return f"clinic_{stem}{next(self._numbers)}"

    def variable(self, type_: str, stem: str, first: str) -> str:
        """A new one, for the whole of the function at work."""
        name = self.name(stem)
        self.prologues[self.function].append(f"{type_} {name} = {first};")
        return name

    def declared_once(self, declaration: str) -> None:
        """For the whole of the function at work."""
        if declaration not in self.prologues[self.function]:
            self.prologues[self.function].append(declaration)

    def variable_text(self, variable: Node) -> str:
        """The kernel's `local` variables are reached through an address that the optimiser cannot know.

        It would otherwise copy the address into helpers and checks, where PoCL does not move it to the group's memory.
        """
        is_local = variable.kind == K.VARIABLE and variable.type.space == "local" and self.function is self.kernel
        return f"clinic_opaque({variable.name})" if is_local else variable.name

    def text(self, node: Node) -> str:
        """As it is rewritten."""
        return self._applied(node, self.edits(node))

    def within(self, node: Node) -> str:
        """Its own text, with only its parts rewritten."""
        if node.variable:
            return self.variable_text(node.variable)
        return self._applied(node, itertools.chain(*map(self.edits, node.children)))

    def _applied(self, node: Node, edits: Iterable[Edit]) -> str:
        start, end = span(node)
        return applied(self.source[start:end], dict.fromkeys(edits), start)

    def edits(self, node: Node) -> Iterator[Edit]:
        pending = [node]
        while pending:
            new = self._own(node := pending.pop())
            if new is None:
                pending += node.children[::-1]
            else:
                yield from [put(node, new)] if isinstance(new, str) else new

    def _own(self, node: Node) -> Rewritten:
        if node.kind in (K.INTEGER, K.FLOAT, K.STRING, K.PARENTHESES, K.COMPOUND):
            return None
        if node.kind == K.IMPLICIT and len(node.children) == 1 and node.extent == node.children[0].extent:
            return None
        if (place := key(node)) not in self._rewritten:
            self._rewritten[place] = self.rewrite(node)
        return self._rewritten[place]
