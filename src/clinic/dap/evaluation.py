"""Evaluates an expression in one frame of a work-item."""

import math
from typing import NamedTuple

from clinic.dap import arithmetic
from clinic.dap.arithmetic import INT, UINT, ULONG, Numbers, number
from clinic.dap.state import FrameState, Stored
from clinic.dap.syntax import ExpressionError, Node
from clinic.dap.work_item_functions import work_item_functions
from clinic.debugger.model import Value
from clinic.debugger.values import UNSET
from clinic.kernel.parameters import TypeLayout
from clinic.launch.numbers import BY_NAME, Scalar
from clinic.valuelog.data_types import POINTER, number_type
from clinic.valuelog.events import Lane, Pointer
from clinic.valuelog.sites import Leaf

_FLOAT = BY_NAME["float"]
_CONSTANTS = {
    "true": number(1),
    "false": number(0),
    "NULL": number(0),
    "NAN": number(math.nan, _FLOAT),
    "INFINITY": number(math.inf, _FLOAT),
    "FLT_MAX": number(float.fromhex("0x1.fffffep127"), _FLOAT),
    "INT_MIN": number(INT.least),
    "INT_MAX": number(INT.most),
    "UINT_MAX": number(UINT.most, UINT),
}


class _Address(NamedTuple):
    """The value of a pointer."""

    pointer: Pointer | None  # None for NULL
    element: TypeLayout | None  # None if Clinic does not know the type that it points to


_Operand = Numbers | Stored | _Address


def _moved(pointer: Pointer, distance: int) -> Pointer:
    return pointer if pointer.offset is None else pointer._replace(offset=pointer.offset + distance)


def _type_of(operand: _Operand) -> str:
    if isinstance(operand, _Address):
        return f"{operand.element.name if operand.element else 'void'} *"
    return operand.layout.name if isinstance(operand, Stored) else operand.type


def _member_of(stored: Stored, name: str) -> Stored | None:
    """Also looks into anonymous structs."""
    for member in stored.layout.members if stored.layout.kind == "struct" else ():
        part = Stored(_moved(stored.pointer, member.offset), member.element)
        if found := part if member.name == name else None if member.name else _member_of(part, name):
            return found
    return None


class Evaluator:
    """Its methods raise `ExpressionError`."""

    def __init__(self, frame: FrameState) -> None:
        self._frame = frame

    def value(self, node: Node) -> Value:
        operand, values = self._operand(node), self._frame.trace.values
        if isinstance(operand, Stored):
            return self._frame.value(operand)
        if isinstance(operand, _Address):
            return values.scalar(Lane(operand.pointer or 0), None, _type_of(operand))
        lanes = [Lane(operand.scalar.to_bits(each)) for each in operand.lanes]
        return values.of_lanes(lanes, number_type(operand.scalar, len(lanes)))

    def is_true(self, node: Node) -> bool:
        operand = self._loaded(self._operand(node))
        return operand.pointer is not None if isinstance(operand, _Address) else operand.is_true

    def _operand(self, node: Node) -> _Operand:
        kind, text, operands = node
        match kind:
            case "number":
                return arithmetic.literal(text)
            case "name":
                return self._named(text)
            case "call":
                return self._call(text, [self._numbers(each) for each in operands])
            case "cast":
                return arithmetic.cast(text, [self._numbers(each) for each in operands])
            case "member":
                return self._member(self._operand(operands[0]), text)
            case "index":
                return self._element(self._operand(operands[0]), self._integer(self._operand(operands[1])))
            case "unary":
                return self._unary(text, operands[0])
            case "binary":
                return self._binary(text, *operands)
            case "choice":
                return self._choice(*operands)

    def _named(self, name: str) -> _Operand:
        if found := self._frame.variable(name) or _CONSTANTS.get(name):
            return found
        advice = "; macros and enumerators are not known, so write the value" if name.isupper() else ""
        raise ExpressionError(f"there is no variable `{name}` here{advice}")

    def _lane(self, stored: Stored, leaf: Leaf) -> int | Pointer:
        lane = self._frame.read(stored.pointer, leaf)
        if lane.value is not None:
            return lane.value
        values = self._frame.trace.values
        name = values.name(stored.pointer, POINTER._replace(kind="number", size=stored.layout.size))
        subject = f"{'a part of ' if stored.layout.members else ''}{f'`{name}`' if name else 'the value'}"
        is_unset = values.scalar(lane, None, "").text == UNSET
        raise ExpressionError(f"{subject} is {UNSET if is_unset else 'not known at this step'}")

    def _lanes(self, stored: Stored, lanes: list[int]) -> Numbers:
        item = stored.layout.scalar
        scalar = Scalar(item.size, item.kind == "float", item.kind == "unsigned")
        held = [self._lane(stored, Leaf(each * item.size, item.size, scalar)) for each in lanes]
        return Numbers(scalar, tuple(scalar.from_bits(each) for each in held if isinstance(each, int)))

    def _loaded(self, operand: _Operand) -> Numbers | _Address:
        if not isinstance(operand, Stored):
            return operand
        layout = operand.layout
        if layout.kind == "array":
            return _Address(operand.pointer, layout.members[0].element)
        if layout.kind == "pointer":
            held = self._lane(operand, POINTER.leaves[0])
            return _Address(held if isinstance(held, Pointer) else None, self._frame.memory.pointee(layout.name))
        if layout.kind in ("struct", "opaque"):
            raise ExpressionError(f"a `{layout.name}` is not a number")
        return self._lanes(operand, list(range(layout.length or 1)))

    def _numbers(self, node: Node) -> Numbers:
        if isinstance(operand := self._loaded(self._operand(node)), _Address):
            raise ExpressionError(f"a `{_type_of(operand)}` is not a number")
        return operand

    def _integer(self, operand: _Operand) -> int:
        operand = self._loaded(operand)
        if isinstance(operand, _Address) or operand.is_vector or operand.scalar.is_float:
            raise ExpressionError(f"a `{_type_of(operand)}` is not an integer")
        # An index of 64 bits wraps around, as the address does.
        return int(arithmetic.LONG.converted(operand.lanes[0]))

    def _call(self, name: str, operands: list[Numbers]) -> Numbers:
        spec, item = self._frame.memory.launch.spec, self._frame.trace.item
        if name == "get_work_dim" and not operands:
            return number(len(item), UINT)
        if name not in (functions := work_item_functions(spec, item)):
            return arithmetic.call(name, operands)
        if len(operands) != 1:
            raise ExpressionError(f"`{name}` takes one argument, the dimension")
        if (results := functions[name]) is None:
            raise ExpressionError(f"`{name}` is not known, since the launch lets the driver choose the local size")
        dimension = self._integer(operands[0])
        return number(results[dimension] if 0 <= dimension < len(results) else name.endswith(("size", "s")), ULONG)

    def _member(self, whole: _Operand, name: str) -> _Operand:
        if isinstance(whole, Stored) and (member := _member_of(whole, name)):
            return member
        if isinstance(whole, Stored) and whole.layout.kind == "vector":
            if lanes := arithmetic.swizzle(name, whole.layout.length):
                return self._component(whole, lanes[0]) if len(lanes) == 1 else self._lanes(whole, lanes)
        elif isinstance(whole, Numbers) and whole.is_vector and (lanes := arithmetic.swizzle(name, len(whole.lanes))):
            if max(lanes) == len(whole.lanes):
                raise ExpressionError(f"the fourth component of a `{whole.type}` is undefined")
            return whole._replace(lanes=tuple(whole.lanes[each] for each in lanes))
        if isinstance(whole, Stored) and whole.layout.kind == "opaque":
            raise ExpressionError(f"the members of a `{whole.layout.name}` are not known")
        raise ExpressionError(f"a `{_type_of(whole)}` has no member `{name}`")

    def _component(self, whole: Stored, index: int) -> Stored:
        item = whole.layout.members[0].element
        return Stored(_moved(whole.pointer, index * item.size), item)

    def _element(self, whole: _Operand, index: int) -> _Operand:
        if isinstance(whole, Stored) and whole.layout.kind in ("array", "vector"):
            if not 0 <= index < whole.layout.length:
                raise ExpressionError(f"the index {index} is outside a `{whole.layout.name}`")
            return self._component(whole, index)
        address = self._loaded(whole)
        if not isinstance(address, _Address):
            raise ExpressionError(f"a `{_type_of(whole)}` is neither an array nor a pointer")
        pointer, element = self._advanced(address, index)
        assert pointer and element
        if self._frame.is_outside(stored := Stored(pointer, element)):
            raise ExpressionError(f"`{self._frame.trace.values.pointer(pointer)}` is outside `{pointer.region.name}`")
        return stored

    def _advanced(self, address: _Address, count: int) -> _Address:
        if not address.pointer:
            raise ExpressionError("the pointer is NULL")
        if not address.element:
            raise ExpressionError("the type that the pointer points to is not known")
        return address._replace(pointer=_moved(address.pointer, count * address.element.size))

    def _unary(self, name: str, node: Node) -> _Operand:
        if name == "*":
            return self._element(self._operand(node), 0)
        operand = self._loaded(self._operand(node))
        if isinstance(operand, Numbers):
            return arithmetic.unary(name, operand)
        if name != "!":
            raise ExpressionError(f"`{name}` cannot take a pointer")
        return number(operand.pointer is None)

    def _choice(self, condition: Node, first: Node, second: Node) -> _Operand:
        chosen, other = (first, second) if self.is_true(condition) else (second, first)
        result = self._operand(chosen)
        try:
            return arithmetic.balanced(self._numbers(chosen), self._numbers(other))[0]
        except ExpressionError:  # the other operand is needed only for its type
            return result

    def _binary(self, name: str, first: Node, second: Node) -> _Operand:
        left = self._loaded(self._operand(first))
        if name in ("&&", "||") and not (isinstance(left, Numbers) and left.is_vector):
            is_true = left.pointer is not None if isinstance(left, _Address) else left.is_true
            return number(is_true if is_true == (name == "||") else self.is_true(second))
        right = self._loaded(self._operand(second))
        if isinstance(left, Numbers) and isinstance(right, Numbers):
            return arithmetic.binary(name, left, right)
        if isinstance(left, _Address) and isinstance(right, Numbers) and name in ("+", "-"):
            return self._advanced(left, self._integer(right) * (1 if name == "+" else -1))
        if isinstance(right, _Address) and isinstance(left, Numbers) and name == "+":
            return self._advanced(right, self._integer(left))
        return self._of_pointers(name, left, right)

    def _of_pointers(self, name: str, left: Numbers | _Address, right: Numbers | _Address) -> Numbers:
        left, right = (_Address(None, None) if isinstance(x, Numbers) and x.lanes == (0,) else x for x in (left, right))
        if (
            isinstance(left, Numbers)
            or isinstance(right, Numbers)
            or name not in ("-", "==", "!=", "<", ">", "<=", ">=")
        ):
            raise ExpressionError(f"`{name}` cannot take a `{_type_of(left)}` and a `{_type_of(right)}`")
        if name in ("==", "!=") and not (left.pointer and right.pointer):
            return number((left.pointer == right.pointer) == (name == "=="))
        memory = self._frame.trace.history.at(self._frame.moment.changes)
        distance = memory.distance(right.pointer, left.pointer) if left.pointer and right.pointer else None
        if distance is None or not left.element:
            raise ExpressionError("the two pointers are not known to point into the same array")
        if name == "-":
            return number(distance // (left.element.size or 1), arithmetic.LONG)
        return arithmetic.binary(name, number(distance, arithmetic.LONG), number(0))
