"""Integer expressions as polynomials, so that two indices can be compared however they are written."""

from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from clinic.kernel.tree import Function, K, Node, loop_parts

_LARGEST = 24  # terms

Nature = Literal[
    "id",  # a work-item's local id; the key is the dimension
    "uniform",  # the same for the whole group
    "counter",  # the same for the whole group, and changed by a loop
    "stride",  # what a loop has added so far to a variable that started from an id
    "shuffled",  # worked out from an id in a way that is not linear, such as `id ^ 1`
    "loaded",  # read from memory
    "unknown",
]


class Atom(NamedTuple):
    nature: Nature
    key: Hashable


Term = frozenset[Atom]
ONE: Term = frozenset()


class Form(dict[Term, int]):
    """Each product of atoms, with its coefficient."""

    @classmethod
    def of(cls, nature: Nature, key: Hashable) -> "Form":
        return cls({frozenset([Atom(nature, key)]): 1})

    @classmethod
    def sum(cls, terms: Iterable[tuple[Term, int]]) -> "Form":
        total: dict[Term, int] = {}
        for term, coefficient in terms:
            total[term] = total.get(term, 0) + coefficient
        return cls({term: coefficient for term, coefficient in total.items() if coefficient})

    def plus(self, other: "Form", times: int = 1) -> "Form":
        return Form.sum([*self.items(), *((term, times * coefficient) for term, coefficient in other.items())])

    def times(self, other: "Form") -> "Form | None":
        if len(self) * len(other) > _LARGEST or any(a & b for a in self for b in other):
            return None
        return Form.sum((a | b, x * y) for a, x in self.items() for b, y in other.items())

    def part(self, *natures: Nature) -> "Form":
        """The terms that have an atom of one of these natures."""
        return Form({term: factor for term, factor in self.items() if any(atom.nature in natures for atom in term)})

    def fixing(self, atom: Atom, value: int) -> "Form":
        return Form.sum((term - {atom}, factor * (value if atom in term else 1)) for term, factor in self.items())

    @property
    def number(self) -> int | None:
        return self.get(ONE, 0) if set(self) <= {ONE} else None

    @property
    def key(self) -> Hashable:
        return frozenset(self.items())


class Place(NamedTuple):
    """An element of an array or a buffer, or a scalar variable."""

    base: Node  # the variable or the parameter
    indices: tuple[Form, ...]  # outermost first, each in its own elements


def _number(value: int) -> Form:
    return Form.sum([(ONE, value)])


def _opaque(key: Hashable, operands: list[Form]) -> Form:
    natures = {atom.nature for operand in operands for term in operand for atom in term}
    order: list[tuple[set[str], Nature]] = [
        ({"unknown"}, "unknown"),
        ({"loaded"}, "loaded"),
        ({"id", "shuffled", "stride"}, "shuffled"),
        ({"counter"}, "counter"),
    ]
    nature: Nature = next((nature for causes, nature in order if causes & natures), "uniform")
    return Form.of(nature, (key, *(operand.key for operand in operands)))


class Forms:
    """The forms of one function's expressions. A variable that is given one value stands for that value."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._group = function.required_group if function.is_kernel else None
        self._variables: dict[tuple[Node, Node | None], Form] = {}

    def of(self, expression: Node) -> Form:
        node = expression.bare
        if node.kind == K.CAST and node.type.is_integer and node.children[-1].type.is_integer:
            return self.of(node.children[-1])
        if not node.type.is_integer:
            return Form.of("unknown", node)
        if node.kind == K.BINARY and not node.is_assignment:
            return self._binary(node)
        if (value := node.constant) is not None:
            return _number(value)
        if node.kind == K.UNARY and node.operator == "-":
            return Form().plus(self.of(node.children[0]), -1)
        if node.kind == K.CALL:
            return self._call(node)
        if node.kind == K.CONDITIONAL:
            return _opaque("?", [self.of(child) for child in node.children])
        if variable := node.variable:
            return self._variable(variable, node)
        return Form.of("loaded" if node.type.space != "private" else "unknown", node)

    def _binary(self, node: Node) -> Form:
        left, right = (self.of(child) for child in node.children)
        operator = node.operator
        if left.number is not None and right.number is not None and (value := node.constant) is not None:
            return _number(value)
        if operator in ("+", "-") and len(left) + len(right) <= _LARGEST:
            return left.plus(right, 1 if operator == "+" else -1)
        if operator == "<<" and right.number in range(32):
            operator, right = "*", _number(1 << (right.number or 0))
        product = left.times(right) if operator == "*" else None
        return _opaque(operator, [left, right]) if product is None else product

    def _call(self, node: Node) -> Form:
        name = self._function.calls.get(node)
        if not isinstance(name, str) or not name or "atom" in name or "sub_group" in name or "scan" in name:
            return Form.of("unknown", node)
        operands = [self.of(argument) for argument in node.arguments]
        if name in ("mul24", "mad24") and (product := operands[0].times(operands[1])) is not None:
            return product.plus(operands[2]) if name == "mad24" else product
        dimension = operands[0].number if operands else None
        side = self._group[dimension] if self._group and dimension in range(3) and dimension is not None else None
        if name in ("get_local_id", "get_global_id"):
            if dimension is None:
                return Form.of("unknown", node)
            own = Form() if side == 1 else Form.of("id", dimension)
            return own if name == "get_local_id" else own.plus(Form.of("uniform", ("first of the group", dimension)))
        if name.endswith("linear_id"):
            return Form.of("id", name)
        return _number(side) if side and name == "get_local_size" else _opaque(name, operands)

    def _variable(self, variable: Node, use: Node) -> Form:
        changes = self._function.assignments.get(variable, [])
        if variable.type.space != "private":
            return Form.of("loaded", variable)
        if variable.kind == K.PARAMETER:
            return Form.of("uniform" if self._function.is_kernel and not changes else "unknown", variable)
        loop = next((each for each in use.ancestors() if each.kind == K.FOR and self._steps(each, changes)), None)
        key = (variable, loop)
        if key not in self._variables:
            self._variables[key] = Form.of("counter", key)  # for its own use in what it is given
            value = self._function.sole_value(variable)
            self._variables[key] = self.of(value) if value else self._changing(variable, loop, changes)
        return self._variables[key]

    def _steps(self, loop: Node, changes: list[Node]) -> bool:
        step = loop_parts(loop)[2]
        return any(step is change or step is change.parent for change in changes)

    def _changing(self, variable: Node, loop: Node | None, changes: list[Node]) -> Form:
        first = variable.initialiser
        if loop and (start := loop_parts(loop)[0]):
            changes = [change for change in changes if loop in change.ancestors()]
            if opening := [change for change in changes if start in (change, change.parent)]:
                first, changes = opening[0].children[-1], [change for change in changes if change is not opening[0]]
        if any(change.operator == "&" for change in changes):
            return Form.of("unknown", variable)
        begin = self.of(first) if first else Form()
        steps = [self.of(change.children[1]) if change.children[1:] else _number(1) for change in changes]
        if not any(form.part("id", "stride", "shuffled", "loaded", "unknown") for form in [begin, *steps]):
            is_in_loop = any(each.kind in (K.FOR, K.WHILE, K.DO) for change in changes for each in change.ancestors())
            is_guarded = any(each.kind == K.IF for change in changes for each in change.ancestors()) and not loop
            return Form.of("unknown" if is_guarded else "counter" if is_in_loop else "uniform", (variable, loop))
        if loop and len(changes) == 1 and changes[0].operator == "+=" and not steps[0].part("id", "unknown", "loaded"):
            return begin.plus(Form.of("stride", steps[0].key))
        return Form.of("unknown", variable)

    def place(self, expression: Node) -> Place | None:
        """What an lvalue names."""
        node = expression.bare
        if node.kind == K.SUBSCRIPT and not node.children[0].type.is_vector:
            return self._moved(self.pointed(node.children[0]), self.of(node.children[1]))
        if node.kind == K.UNARY and node.operator == "*":
            return self.pointed(node.children[0])
        if node.kind == K.MEMBER and node.children:
            whole = node.children[0]
            outer = self.pointed(whole) if whole.type.is_pointer else self.place(whole)
            return outer and Place(outer.base, (*outer.indices, Form.of("uniform", ("member", node.name))))
        variable = node.variable
        return Place(variable, ()) if variable else None

    def pointed(self, expression: Node, depth: int = 0) -> Place | None:
        """What a pointer points to."""
        node = expression.bare
        variable = node.variable
        if variable and variable.kind == K.PARAMETER:
            return None if variable in self._function.assignments else Place(variable, (Form(),))
        if node.type.is_array:
            array = self.place(node)
            return array and Place(array.base, (*array.indices, Form()))
        if variable:
            value = self._function.sole_value(variable)
            return self.pointed(value, depth + 1) if value and depth < _LARGEST else None
        if node.kind == K.UNARY and node.operator == "&":
            return self.place(node.children[0])
        if node.kind == K.BINARY and node.operator in ("+", "-") and node.children[0].type.is_pointer:
            offset = Form().plus(self.of(node.children[1]), 1 if node.operator == "+" else -1)
            return self._moved(self.pointed(node.children[0], depth), offset)
        return None

    def _moved(self, place: Place | None, offset: Form) -> Place | None:
        return (
            Place(place.base, (*place.indices[:-1], place.indices[-1].plus(offset)))
            if place and place.indices
            else None
        )
