"""Computes with scalars and vectors by the rules of OpenCL C: promotions, wrap-around, and rounding to each type."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clinic.dap.syntax import TYPE_NAME, ExpressionError
from clinic.launch.numbers import BY_NAME, Number, Scalar

INT, UINT, LONG, ULONG = (BY_NAME[name] for name in ("int", "uint", "long", "ulong"))
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge"}
_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\\": "\\", "'": "'"}
_FLOAT = re.compile(r"(0x[\da-f.]+p[+-]?\d+|(?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?|\d+e[+-]?\d+)([fh]?)")
_INTEGER = re.compile(r"(0x[\da-f]+|0[0-7]*|[1-9]\d{0,30})(u?l?|lu)")


class Numbers(NamedTuple):
    """A scalar, which has one lane, or a vector."""

    scalar: Scalar
    lanes: tuple[Number, ...]

    @property
    def is_vector(self) -> bool:
        return len(self.lanes) > 1

    @property
    def type(self) -> str:
        return self.scalar.name + (str(len(self.lanes)) if self.is_vector else "")

    def converted(self, scalar: Scalar) -> "Numbers":
        if self.scalar.is_float and not scalar.is_float:
            for lane in self.lanes:
                if not scalar.least - 1 < lane < scalar.most + 1:
                    raise ExpressionError(f"{self.scalar.shown(lane)} is outside the range of `{scalar.name}`")
        return Numbers(scalar, tuple(map(scalar.converted, self.lanes)))

    @property
    def is_true(self) -> bool:
        if self.is_vector:
            raise ExpressionError(f"a `{self.type}` is neither true nor false; use `any`, `all` or one component")
        return self.lanes[0] != 0


def number(value: Number, scalar: Scalar = INT) -> Numbers:
    return Numbers(scalar, (scalar.converted(value),))


def literal(text: str) -> Numbers:
    if character := re.fullmatch(r"'(?:\\([ntr0\\'])|([^\\]))'", text):
        return number(ord(character[2] or _ESCAPES[character[1]]))
    if found := _INTEGER.fullmatch(text.lower()):
        digits, suffix = found.groups()
        value = int(digits, 16 if "x" in digits else 8 if digits[0] == "0" else 10)
        for scalar in (INT, UINT, LONG, ULONG)[2 if "l" in suffix else 0 :]:
            is_allowed = scalar.is_unsigned if "u" in suffix else scalar != UINT or digits[0] == "0"
            if is_allowed and value <= scalar.most:
                return number(value, scalar)
    elif found := _FLOAT.fullmatch(text.lower()):
        try:
            real = float.fromhex(found[1]) if "x" in found[1] else float(found[1])
            return number(real, BY_NAME[{"f": "float", "h": "half", "": "double"}[found[2]]])
        except (ValueError, OverflowError):
            pass
    raise ExpressionError(f"`{text}` is not a valid number")


def _promoted(value: Numbers) -> Numbers:
    is_small = not value.is_vector and not value.scalar.is_float and value.scalar.size < INT.size
    return value.converted(INT) if is_small else value


def _widened(value: Numbers, length: int) -> Numbers:
    return value if value.is_vector else value._replace(lanes=value.lanes * length)


def balanced(left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """Gives two operands the same type."""
    if left.is_vector or right.is_vector:
        vector, other = (left, right) if left.is_vector else (right, left)
        if other.type != vector.type and (other.is_vector or other.scalar.is_float > vector.scalar.is_float):
            raise ExpressionError(f"cannot combine `{left.type}` and `{right.type}`")
        scalar, length = vector.scalar, len(vector.lanes)
    else:
        # The fields of `Scalar` are in another order than a type's rank.
        ranked = (_promoted(left).scalar, _promoted(right).scalar)
        scalar, length = max(ranked, key=lambda each: (each.is_float, each.size, each.is_unsigned)), 1
    return _widened(left.converted(scalar), length), _widened(right.converted(scalar), length)


def _truths(like: Numbers, truths: Sequence[bool]) -> Numbers:
    if like.is_vector:
        return Numbers(Scalar(like.scalar.size), tuple(-int(each) for each in truths))
    return number(int(truths[0]))


def _mapped(function: Callable[..., Any], *operands: Numbers) -> Numbers:
    scalar = operands[0].scalar
    with np.errstate(all="ignore"):
        return Numbers(scalar, tuple(map(scalar.converted, map(function, *(each.lanes for each in operands)))))


def _require_integers(name: str, *operands: Numbers) -> None:
    for each in operands:
        if each.scalar.is_float:
            raise ExpressionError(f"`{name}` needs integers, not a `{each.type}`")


def _quotient(left: int, right: int) -> int:
    if not right:
        raise ExpressionError("division by zero")
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def unary(name: str, operand: Numbers) -> Numbers:
    if name == "!":
        return _truths(operand, [lane == 0 for lane in operand.lanes])
    if name == "~":
        _require_integers(name, operand)
    return _mapped(getattr(operator, {"-": "neg", "+": "pos", "~": "invert"}[name]), _promoted(operand))


def binary(name: str, left: Numbers, right: Numbers) -> Numbers:
    if name in ("%", "&", "|", "^", "<<", ">>"):
        _require_integers(name, left, right)
    if name in ("<<", ">>"):
        left = _promoted(left)
        left, right = balanced(left, right.converted(left.scalar))
        shift, width = operator.lshift if name == "<<" else operator.rshift, 8 * left.scalar.size
        return _mapped(lambda value, count: shift(value, count % width), left, right)
    left, right = balanced(left, right)
    if name in _COMPARISONS:
        return _truths(left, list(map(getattr(operator, _COMPARISONS[name]), left.lanes, right.lanes)))
    if name in ("&&", "||"):
        return _truths(left, list(map(all if name == "&&" else any, zip(left.lanes, right.lanes, strict=True))))
    if name == "/":
        return _mapped(np.divide if left.scalar.is_float else _quotient, left, right)
    if name == "%":
        return _mapped(lambda first, second: first - _quotient(first, second) * second, left, right)
    return _mapped(getattr(operator, _OPERATORS[name]), left, right)


def _type_named(name: str) -> tuple[Scalar, int]:
    if not (found := TYPE_NAME.fullmatch(name)):
        raise ExpressionError(f"`{name}` is not a scalar or vector type")
    return BY_NAME[found[1]], int(found[2] or 1)


def cast(name: str, operands: Sequence[Numbers]) -> Numbers:
    """Converts a scalar, or makes a vector literal."""
    scalar, length = _type_named(name)
    lanes = tuple(lane for each in operands for lane in each.converted(scalar).lanes)
    if len(lanes) not in (1, length) or any(each.is_vector and each.scalar != scalar for each in operands):
        raise ExpressionError(f"cannot make a `{name}` of ({', '.join(each.type for each in operands)})")
    return _widened(Numbers(scalar, lanes), length)


def _reinterpreted(name: str, operand: Numbers) -> Numbers:
    scalar, length = _type_named(name)
    content = b"".join(operand.scalar.to_bits(lane).to_bytes(operand.scalar.size, "little") for lane in operand.lanes)
    if len(content) != scalar.size * length:
        raise ExpressionError(f"`{operand.type}` and `{name}` differ in size")
    parts = (content[at : at + scalar.size] for at in range(0, len(content), scalar.size))
    return Numbers(scalar, tuple(scalar.from_bits(int.from_bytes(part, "little")) for part in parts))


_TESTS = {"isnan": math.isnan, "isinf": math.isinf, "isfinite": math.isfinite}
_OF_FLOATS = {"fabs": np.fabs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "sqrt": np.sqrt}
_OF_PAIRS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "fmin": np.fmin, "fmax": np.fmax}


def call(name: str, operands: Sequence[Numbers]) -> Numbers:
    """Calls one of the built-in functions that suit a condition."""
    is_conversion = name.startswith(("as_", "convert_"))
    if not is_conversion and name not in (*_TESTS, *_OF_FLOATS, *_OF_PAIRS, "abs", "any", "all"):
        raise ExpressionError(f"the debugger cannot call `{name}`")
    if len(operands) != (2 if name in _OF_PAIRS else 1):
        raise ExpressionError(f"`{name}` takes {'two arguments' if name in _OF_PAIRS else 'one argument'}")
    first = operands[0]
    if name in _OF_PAIRS:
        return _mapped(_OF_PAIRS[name], *balanced(*operands))
    if name in _TESTS:
        return _truths(first, list(map(_TESTS[name], first.lanes)))
    if name in _OF_FLOATS:
        return _mapped(_OF_FLOATS[name], first if first.scalar.is_float else first.converted(BY_NAME["double"]))
    if name.startswith("as_"):
        return _reinterpreted(name.removeprefix("as_"), first)
    if is_conversion:
        scalar, length = _type_named(name.removeprefix("convert_"))
        if length != len(first.lanes):
            raise ExpressionError(f"`{name}` cannot convert a `{first.type}`")
        return first.converted(scalar)
    _require_integers(name, first)
    if name == "abs":
        return _mapped(abs, first).converted(first.scalar._replace(is_unsigned=True))
    signs = [first.scalar.to_bits(lane) >> (8 * first.scalar.size - 1) for lane in first.lanes]
    return number(int(any(signs) if name == "any" else all(signs)))


def swizzle(selector: str, length: int) -> list[int] | None:
    """Returns the lanes that a selector such as `xy`, `s01` or `hi` picks, or None if the vector lacks any."""
    padded = list(range(length + (length == 3)))
    half = len(padded) // 2
    picked = {"lo": padded[:half], "hi": padded[half:], "even": padded[::2], "odd": padded[1::2]}.get(selector)
    if picked:
        return picked
    if re.fullmatch(r"[sS][\da-fA-F]+", selector):
        picked = [int(digit, 16) for digit in selector[1:]]
    for letters in ("xyzw", "rgba"):
        if set(selector) <= set(letters):
            picked = [letters.index(letter) for letter in selector]
    return picked if picked and max(picked) < length and len(picked) in (1, 2, 3, 4, 8, 16) else None
