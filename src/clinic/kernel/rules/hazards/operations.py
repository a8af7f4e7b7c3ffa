"""The hazards of single operators and built-in functions."""

import math
from collections.abc import Callable, Iterable, Iterator

from clinic.kernel.analysis.integers.expressions import BinaryOperation, BuiltinCall, Conversion, VariableRead, lower
from clinic.kernel.analysis.integers.path_conditions import enclosing_branches
from clinic.kernel.analysis.nan_tests import special_tests
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node, Tree, reached_from
from clinic.kernel.clang.types import Type
from clinic.kernel.rules.hazards.flow import flow_of, number_of, origin_of
from clinic.kernel.rules.hazards.table import common, hazard
from clinic.kernel.rules.images import sampled_reads
from clinic.kernel.source.options import words_of

_FINITE_MATH = frozenset({"-cl-fast-relaxed-math", "-cl-finite-math-only"})
_SATURATION = r"convert_\w+_sat\w*"


def _calls(tree: Tree, pattern: str, has_type: Callable[[Type], bool] = lambda _: True) -> Iterator[Node]:
    """Yields the calls whose names match, and whose first argument's type passes a test."""
    return (call for _, call in tree.calls_of(pattern) if call.arguments and has_type(call.arguments[0].type))


def _promises_finite_values(tree: Tree) -> bool:
    return not _FINITE_MATH.isdisjoint(words_of(tree.unit.options))


def _where_nans_are_expected(tree: Tree, found: Iterable[Node]) -> list[Node]:
    """Keeps the nodes in kernels that test for NaN, unless they run under such a test."""
    nodes = [] if _promises_finite_values(tree) else list(found)
    tests = [each.node for each in special_tests(tree) if "NaN" in each.special] if nodes else []
    testing = {each for test in tests for each in (test, *test.ancestors())}
    kernels = ({each.node for each in reached_from([kernel])} for kernel in tree.kernels if testing)
    expecting = {function for each in kernels if each & testing for function in each}

    def is_guarded(node: Node) -> bool:
        conditions = (
            each.node.children[0] for each in enclosing_branches(node) if each.child is not each.node.children[0]
        )
        return not testing.isdisjoint(conditions)

    return [each for each in nodes if not expecting.isdisjoint(each.ancestors()) and not is_guarded(each)]


def _complemented_by(node: Node) -> Node | None:
    """Returns the `x` of `~x`, `-x - 1` or `-1 - x`."""
    left, right = node.children[0].bare, node.children[-1]
    if node.kind == NodeKind.UNARY:
        return left if node.operator == "~" else None
    if node.operator == "-" and right.constant == 1 and (left.kind, left.operator) == (NodeKind.UNARY, "-"):
        return left.children[0]
    return right if node.operator == "-" and left.constant == -1 else None


def _is_min_max(function: Function, value: Node) -> bool:
    """The driver is right for other types, and if the last step is against a constant."""
    if (variable := value.bare.variable) and "volatile" not in variable.type.canonical.split():
        values = [each.bare for defined, each in flow_of(function).definitions() if defined is variable]
    else:
        values = [value.bare]
    calls = (each for each in values if function.calls.get(each) in ("min", "max", "clamp"))
    return any(
        call.type.base in ("int", "uint") and not call.type.is_vector and not any(map(_is_constant, call.arguments))
        for call in calls
    )


def _is_constant(node: Node) -> bool:
    return number_of(node) is not None


@hazard
def complement_of_min_max(tree: Tree) -> Iterator[Node]:
    for kind in (NodeKind.UNARY, NodeKind.BINARY) if any(tree.calls_of("min|max|clamp")) else ():
        for function, node in tree.all(kind):
            if node.type.is_integer and (operand := _complemented_by(node)) and _is_min_max(function, operand):
                yield node


@hazard
def mad_sat_of_int(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "mad_sat", lambda type_: type_.scalar.base in ("int", "uint"))


@hazard
def mad_sat_of_long(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "mad_sat", lambda type_: type_.scalar.base == "long")


@common("step-of-nan")
def _steps(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "step")


@hazard
def step_of_nan(tree: Tree) -> list[Node]:
    return _where_nans_are_expected(tree, _steps(tree))


def _is_narrow(mask: Node) -> bool:
    """Whether a mask is sure to fit in 32 bits, or is a vector that is written out lane by lane."""
    match lower(mask):
        case VariableRead(definition=definition) if definition.initialiser and not definition.changes:
            return mask not in definition.initialiser.walk() and _is_narrow(definition.initialiser)
        case BinaryOperation(operator="&" | "%", operands=operands):
            return any(0 <= (number_of(each.node) or -1) < 1 << 32 for each in operands)
        case BuiltinCall(name=name, operands=[operand]) if name.startswith("convert_"):
            return operand.type.scalar.size < 8
        case Conversion(operands=[operand]):
            return operand.node.kind == NodeKind.INITIALISERS or _is_narrow(operand.node)
    return number_of(mask) is not None or mask.type.scalar.size < 8


@common("wide-shuffle-mask")
def _wide_shuffles(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "shuffle", lambda type_: type_.lanes == 4 and type_.scalar.size == 8)


@hazard
def wide_shuffle_mask(tree: Tree) -> Iterator[Node]:
    return (call for call in _wide_shuffles(tree) if not _is_narrow(call.arguments[1]))


def _with_zero(tree: Tree, operator: str) -> Iterator[Node]:
    """Yields each floating-point product or quotient of a variable and a constant zero."""
    if _promises_finite_values(tree):
        return
    nodes = (node for kind in (NodeKind.BINARY, NodeKind.COMPOUND_ASSIGNMENT) for _, node in tree.all(kind))
    operations = [(each, each.children) for each in nodes if each.operator in (operator, f"{operator}=")]
    operations += ((each, each.arguments) for each in _calls(tree, "mad|fma") if operator == "*")
    for node, operands in operations:
        if node.type.scalar.is_float:
            left, right = operands[:2]
            for other, zero in ((left, right), (right, left))[: 2 if operator == "*" else 1]:
                if number_of(zero) == 0 and number_of(other) is None:
                    yield node


@common("product-with-zero")
def _products_with_zero(tree: Tree) -> Iterator[Node]:
    return _with_zero(tree, "*")


@hazard
def product_with_zero(tree: Tree) -> list[Node]:
    return _where_nans_are_expected(tree, _products_with_zero(tree))


@hazard
def division_by_constant_zero(tree: Tree) -> Iterator[Node]:
    return _with_zero(tree, "/")


def _is_whole(node: Node) -> bool:
    """Whether a float is sure to be a whole number."""
    origin = origin_of(node)
    if origin.kind == NodeKind.CALL and isinstance(origin.tree.callee(origin), str):
        is_converted = origin.name.startswith("convert_") and _is_whole(origin.arguments[0])
        return (
            is_converted or origin.type.scalar.is_integer or origin.name in ("floor", "ceil", "rint", "round", "trunc")
        )
    value = number_of(origin)
    return origin.type.scalar.is_integer or (value is not None and math.isfinite(value) and value == int(value))


@common("image-layer-rounding")
def _layer_reads(tree: Tree) -> Iterator[Node]:
    reads = (call for _, call in sampled_reads(tree))
    return (each for each in reads if "array" in each.arguments[0].type.base and each.arguments[2].type.scalar.is_float)


@hazard
def image_layer_rounding(tree: Tree) -> Iterator[Node]:
    for call in _layer_reads(tree):
        layer = origin_of(call.arguments[2])
        if layer.kind == NodeKind.INITIALISERS and len(layer.children) == layer.type.lanes:
            layer = layer.children[1 if "image1d" in call.arguments[0].type.base else 2]
        if not _is_whole(layer):
            yield call


@hazard
def lgamma_sign(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "lgamma_r")


def _is_from_float_to_uint(call: Node) -> bool:
    return (call.arguments[0].type.scalar.base, call.type.scalar.base) == ("float", "uint")


@common("saturated-nan")
def _saturations(tree: Tree) -> Iterator[Node]:
    calls = _calls(tree, _SATURATION, lambda type_: type_.scalar.is_float)
    return (each for each in calls if not _is_from_float_to_uint(each))


@hazard
def saturated_nan(tree: Tree) -> list[Node]:
    wide = (each for each in _saturations(tree) if 8 in (each.type.scalar.size, each.arguments[0].type.scalar.size))
    return _where_nans_are_expected(tree, wide)


@common("saturated-nan-to-uint")
def _saturations_to_uint(tree: Tree) -> Iterator[Node]:
    return filter(_is_from_float_to_uint, _calls(tree, _SATURATION))


@hazard
def saturated_nan_to_uint(tree: Tree) -> list[Node]:
    return _where_nans_are_expected(tree, _saturations_to_uint(tree))


@common("negative-zero")
def _functions_of_zero(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "sign|fract|tanpi")


@common("normalized-non-finite")
def _normalizations(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "normalize")


@common("sine-beside-large-lane")
def _vector_sines(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "sin|cos|tan|sincos", lambda type_: type_.is_vector and type_.scalar.base == "float")


@common("tanh-of-infinity")
def _hyperbolic_tangents(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "tanh", lambda type_: type_.scalar.base == "float")


@common("erfc-near-eight")
def _error_functions(tree: Tree) -> Iterator[Node]:
    return _calls(tree, "erfc", lambda type_: type_.scalar.base == "float")


@common("border-alpha")
def _image_reads(tree: Tree) -> Iterator[Node]:
    return (call for _, call in sampled_reads(tree))
