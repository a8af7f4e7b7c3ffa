"""Follows each pointer back to the object that it came from.

A pointer variable gets a companion that holds its origin, and a helper one more parameter for each of its pointers. A
pointer that is stored in memory is looked up by its value, or failing that by the address that is accessed.
"""

from collections import defaultdict
from typing import NamedTuple

from clinic.kernel.syntax import value_type
from clinic.kernel.tree import Function, K, Node
from clinic.sanitizer.lvalues import is_address, is_array_object, root, step, stripped
from clinic.sanitizer.model import Object
from clinic.sanitizer.writer import Key, Writer, key

Source = Node | Function | int  # a pointer variable, a helper's result, or the number of an object
_ANY = -1


class Origin(NamedTuple):
    text: str  # C, valid once the pointer has been evaluated
    sources: frozenset[Source] = frozenset()


NULL, ANYWHERE, LOST = Origin("clinic_null"), Origin("clinic_anywhere"), Origin("clinic_lost", frozenset([_ANY]))


def is_null(node: Node) -> bool:
    node = stripped(node)
    if node.kind == K.CAST and is_address(node.type):
        return is_null(node.children[-1])
    return node.type.is_integer and node.constant == 0


def _is_of_literal(pointer: Node) -> bool:
    """Whether it is the address of a compound literal, which would not outlive a block around it."""
    node = stripped(pointer)
    node = stripped(node.children[0]) if node.kind == K.UNARY and node.operator == "&" else node
    return node.kind == K.COMPOUND_LITERAL


def is_pointer(variable: Node) -> bool:
    return variable.type.is_pointer or (variable.type.is_array and variable.kind == K.PARAMETER)


class Origins:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._companions: dict[Node, str | None] = {}
        self._numbers: dict[Node, int] = {}
        self._temporaries: dict[Key, str] = {}
        self._flows: dict[Source, set[Source]] = defaultdict(set)
        self.has_lost = False
        self.may_keep = True  # no pointer in memory is moved in place, which could give it another one's value

    def number(self, variable: Node) -> int:
        if variable not in self._numbers:
            type_, objects = variable.type, self._writer.objects
            element, position = type_.inner if is_address(type_) else type_, None
            while element.is_array:
                element = element.inner
            found = Object(variable.name, type_.space, variable.span.start, element.size or 1, value_type(element))
            if variable in self._writer.kernel.parameters and is_pointer(variable):
                position = self._writer.kernel.parameters.index(variable)
                objects.append(found._replace(space=type_.inner_space, parameter=position))
            else:
                objects.append(found._replace(size=type_.size))
            self._numbers[variable] = len(objects) - 1
        return self._numbers[variable]

    def of_variable(self, variable: Node) -> Origin:
        """The variable itself, as an object."""
        if not variable.type.size:
            return ANYWHERE
        number = self.number(variable)
        start = f"clinic_address(&{self._writer.variable_text(variable)}), {variable.type.size}, {number}"
        is_local = variable.type.space == "local"
        text = f"clinic_local(clinic, {start}, CLINIC_CELL_{number})" if is_local else f"clinic_plain({start}, 0)"
        return Origin(text, frozenset([number]))

    def companion(self, variable: Node) -> str | None:
        """None for a pointer that may change behind our back."""
        if variable not in self._companions:
            writer, first = self._writer, variable.initialiser if variable.kind == K.VARIABLE else None
            is_private = variable.parent and (variable.kind == K.PARAMETER or variable.type.space == "private")
            is_given_away = any(each.operator == "&" for each in writer.function.assignments.get(variable, ()))
            is_followed = is_private and not is_given_away and not (first and first.kind == K.INITIALISERS)
            if not is_followed or not is_pointer(variable):
                self._companions[variable] = None
            elif variable.kind == K.PARAMETER:
                self._companions[variable] = self.parameter(writer.function, variable)
            else:
                self._companions[variable] = writer.variable("clinic_origin", "o", ANYWHERE.text)
        return self._companions[variable]

    @staticmethod
    def parameter(function: Function, parameter: Node) -> str:
        return f"clinic_p{function.parameters.index(parameter)}"

    def flow(self, target: Source, origin: Origin) -> str:
        self._flows[target] |= origin.sources
        return origin.text

    def _reach(self, sources: frozenset[Source]) -> set[Source]:
        seen, pending = set(sources), list(sources)
        while pending:
            new = self._flows[pending.pop()] - seen
            seen |= new
            pending += new
        return seen

    def objects_behind(self, sources: frozenset[Source]) -> set[int]:
        seen = self._reach(sources)
        return set(range(1, len(self._writer.objects))) if _ANY in seen else {n for n in seen if isinstance(n, int)}

    def may_be_lost(self, sources: frozenset[Source]) -> bool:
        return _ANY in self._reach(sources)

    def temporary(self, node: Node, type_: str = "clinic_origin") -> str:
        if key(node) not in self._temporaries:
            self._temporaries[key(node)] = self._writer.variable(type_, "t", "0" if type_ == "bool" else ANYWHERE.text)
        return self._temporaries[key(node)]

    def lost(self) -> Origin:
        self.has_lost = True
        return LOST

    def of_lvalue(self, node: Node) -> Origin:
        base, is_reached = root(node)
        if is_reached:
            return self.of(base)
        return self.of_variable(base.variable) if base.variable else ANYWHERE

    def of(self, node: Node) -> Origin:
        """Of an expression that is a pointer or an array."""
        if is_null(node):
            return NULL
        kind, operator = node.kind, node.operator
        if kind in (K.PARENTHESES, K.IMPLICIT, K.CAST) and node.children:
            return self._converted(node, node.children[-1])
        if is_array_object(node):
            return self.of_lvalue(node)
        if node.variable and (companion := self.companion(node.variable)):
            return Origin(companion, frozenset([node.variable]))
        if node.variable or step(node):
            return self.lost()._replace(text=self.temporary(node))
        if kind == K.UNARY and operator == "&":
            return self.of_lvalue(node.children[0])
        if node.is_assignment:
            target = stripped(node.children[0])
            return self.of(target) if target.variable and self.companion(target.variable) else self.lost()
        if kind == K.BINARY:
            return self.of(next(each for each in reversed(node.children) if is_address(each.type)))
        if kind == K.CONDITIONAL:
            first, second = map(self.of, node.children[1:])
            choice = f"({self.temporary(node, 'bool')} ? {first.text} : {second.text})"
            return Origin(choice, first.sources | second.sources)
        if kind == K.CALL and isinstance(callee := self._writer.tree.callee(node), Function):
            return Origin(self.temporary(node), frozenset([callee]))
        return ANYWHERE if kind in (K.STRING, K.COMPOUND_LITERAL) else self.lost()

    def _converted(self, node: Node, inner: Node) -> Origin:
        if not is_address(inner.type):
            return self.lost()
        origin, spaces = self.of(inner), (inner.type.inner_space, node.type.inner_space)
        if "generic" not in spaces or {*spaces} <= {"generic", "global"} or "constant" in spaces:
            return origin
        return origin._replace(text=f"clinic_moved({origin.text}, __{spaces[0]}, __{spaces[1]})")

    def then(self, value: str, action: str) -> str:
        """A pointer, after which something is done with it as `{}`."""
        name = self._writer.name("v")
        return f"({{ clinic_let {name} = {value}; {action.replace('{}', name)}; {name}; }})"

    def loaded(self, node: Node, value: str) -> str:
        """For a pointer that is read from memory."""
        self.has_lost = True
        return self.then(value, f"{self.temporary(node)} = clinic_recall(clinic, clinic_address({{}}))")

    def kept(self, node: Node) -> str:
        """For a pointer that is about to be stored in memory."""
        value = self._writer.text(node)
        if is_null(node):
            return value
        self.has_lost = True
        if _is_of_literal(node):
            return value
        own = stripped(node)  # the value has the type of this, until it is stored
        address = f"({'__generic ' * (node.type.inner_space == 'generic')}const volatile void *)" + "{}"
        address = address if own.type.inner_space != node.type.inner_space else "{}"
        origin = self.of(node).text if is_address(own.type) else LOST.text
        return self.then(f"({value})", f"clinic_keep(clinic, clinic_address({address}), {origin})")

    def given(self, variable: Node, value: Node) -> str:
        """The value for a pointer that has a companion."""
        text, setting = self._writer.text(value), f"{self.companion(variable)} = {self.flow(variable, self.of(value))}"
        if is_null(value):
            return f"({setting}, (__typeof__({variable.name}))0)"
        if _is_of_literal(value):
            return f"({setting}, {text})"
        return self.then(f"({text})", setting)

    def chosen(self, node: Node) -> str:
        """A conditional of pointers notes which it took."""
        condition, rest = node.children[0], self._writer
        first, second = (rest.text(each) for each in node.children[1:])
        return f"(({self.temporary(node, 'bool')} = !!({rest.text(condition)})) ? {first} : {second})"
