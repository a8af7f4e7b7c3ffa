"""Decides what becomes of each node of a function."""

from clinic.kernel.edits import Edit
from clinic.kernel.syntax import put
from clinic.kernel.tree import Function, K, Node
from clinic.sanitizer import images, lvalues, rules
from clinic.sanitizer.builtins import Builtins
from clinic.sanitizer.lvalues import is_address, stripped
from clinic.sanitizer.memory import Memory, is_read
from clinic.sanitizer.model import Fault
from clinic.sanitizer.origins import Origins, is_null, is_pointer
from clinic.sanitizer.votes import waits
from clinic.sanitizer.writer import Rewritten, Writer


class Expressions:
    def __init__(self, writer: Writer, *, has_votes: bool) -> None:
        self._writer = writer
        self._has_votes = has_votes
        self.origins = Origins(writer)
        self.memory = Memory(writer, self.origins)
        self.builtins = Builtins(writer, self.origins, self.memory)
        self.images = images.Images(writer, self.origins)
        writer.rewrite = self._rewrite

    def _rewrite(self, node: Node) -> Rewritten:
        kind = node.kind
        if kind == K.VARIABLE:
            return self._declaration(node)
        if kind == K.SIZEOF:
            return None if any(isinstance(self._writer.function.calls.get(n), Function) for n in node.walk()) else []
        if kind == K.CALL:
            return self._call(node)
        if node.is_assignment:
            return self._assignment(node)
        if kind == K.BINARY and node.operator in ("/", "%") and (divisor := self._divisor(node)):
            return [*self._writer.edits(node.children[0]), put(node.children[1], divisor)]
        if kind == K.NAME or lvalues.step(node):
            loaded = self._load(node) if is_read(node) else None
            return loaded or (self._writer.within(node) if node.variable and node.type.space == "local" else None)
        if kind == K.CONDITIONAL and node.type.is_pointer:
            return self.origins.chosen(node)
        if kind == K.RETURN and node.children and node.children[0].type.is_pointer:
            return [put(node.children[0], self._returned(node.children[0]))]
        if kind == K.INITIALISERS:
            return [edit for child in node.children for edit in self._member(child)]
        if kind == K.ASSEMBLY:
            if any(is_address(each.type) for child in node.children for each in child.walk()):
                self._writer.gap(node, "what its assembly code does with memory")
                self.builtins.has_unseen_writes = True
            return []
        return None

    def _member(self, node: Node) -> list[Edit]:
        """Of an initialiser list. A designated one has its value last."""
        value = node.children[-1] if node.kind == K.IMPLICIT and node.type.base == "void" and node.children else node
        if value.type.is_pointer and not is_null(value):
            return [put(value, self.origins.kept(value))]
        return list(self._writer.edits(node))

    def _declaration(self, variable: Node) -> Rewritten:
        first = variable.initialiser
        if not first or variable.type.space in ("constant", "global"):
            return []
        if not variable.type.is_pointer or first.kind == K.INITIALISERS:
            return list(self._writer.edits(first))
        is_followed = self.origins.companion(variable)
        return [put(first, self.origins.given(variable, first) if is_followed else self.origins.kept(first))]

    def _load(self, node: Node) -> str | None:
        checked = self.memory.read(node)
        if not (
            is_pointer(node.variable) and not self.origins.companion(node.variable)
            if node.variable
            else node.type.is_pointer
        ):
            return checked
        return self.origins.loaded(node, checked or self._writer.within(node))

    def _assignment(self, node: Node) -> Rewritten:
        writer, target, value = self._writer, stripped(node.children[0]), next(iter(node.children[1:]), None)
        is_followed = target.variable and is_pointer(target.variable) and self.origins.companion(target.variable)
        given = None
        if is_address(target.type) and node.operator == "=" and value:
            given = (
                self.origins.given(target.variable, value)
                if is_followed and target.variable
                else self.origins.kept(value)
            )
        elif is_address(target.type) and not is_followed:
            self.origins.may_keep = False
        elif node.operator in ("/=", "%="):
            given = self._divisor(node)
        if checked := self.memory.assignment(node, given):
            return checked
        return [*writer.edits(node.children[0]), put(value, given)] if value and given else None

    def _returned(self, value: Node) -> str:
        writer, origins = self._writer, self.origins
        text, setting = writer.text(value), f"clinic->returned = {origins.flow(writer.function, origins.of(value))}"
        return f"({setting}, ({value.type.spelling})0)" if is_null(value) else origins.then(f"({text})", setting)

    def _divisor(self, node: Node) -> str | None:
        """In place of zero it is one."""
        writer, divisor = self._writer, node.children[1]
        is_integer = node.type.scalar.is_integer and stripped(divisor).type.scalar.is_integer
        if "division" not in writer.checks or not is_integer or divisor.constant or self._is_literal(divisor):
            return None
        if not writer.is_on(rules.DIVISION, node):
            return None
        name, site = writer.name("d"), writer.site(node, "division")
        is_zero, mended, own = f"!{name}", "1", stripped(divisor).type
        if own.is_vector:
            is_zero, mended = f"any({name} == ({own.base})0)", f"select({name}, ({own.base})1, {name} == ({own.base})0)"
        head = f"clinic_let {name} = ({writer.text(divisor)});"
        report = f"clinic_report(clinic, {site}, {Fault.OUTSIDE:d}, 0, 0, 0);"
        return f"({{ {head} if (clinic_rarely({is_zero})) {{ {report} {name} = {mended}; }} {name}; }})"

    @staticmethod
    def _is_literal(node: Node) -> bool:
        """A vector of constants that are not zero."""
        leaves = [each for each in node.walk() if not each.children]
        return node.type.is_vector and all(each.kind == K.INTEGER and each.constant for each in leaves)

    def _call(self, node: Node) -> Rewritten:
        writer, origins, callee = self._writer, self.origins, self._writer.tree.callee(node)
        if isinstance(callee, str):
            if "images" in writer.checks and (found := images.CALL.fullmatch(callee)):
                return self.images.call(node, found)
            return self.builtins.call(node, callee)
        pairs = zip(callee.parameters, node.arguments, strict=False)
        call = writer.within(node)
        more = ["clinic", *(origins.flow(each, origins.of(given)) for each, given in pairs if is_pointer(each))]
        call = f"{call[:-1]}{', ' * bool(node.arguments)}{', '.join(more)})"
        if node.type.is_pointer:
            call = origins.then(call, f"{origins.temporary(node)} = clinic->returned")
        if not (self._has_votes and waits(callee)):
            return call
        was = writer.name("was")  # those who return early meet the others here
        if node.type.base == "void":
            return f"({{ uint {was} = clinic->split; {call}; clinic->split = {was}; }})"
        return f"({{ uint {was} = clinic->split; {origins.then(call, f'clinic->split = {was}')}; }})"
