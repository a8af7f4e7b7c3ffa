"""Writes the C code that compares a launch's result with the values that the spec allows."""

from collections.abc import Iterable, Iterator
from string import Template

from clinic.launch.numbers import Scalar
from clinic.miscompiles.bundle.c_data import c_type, number
from clinic.miscompiles.model import RequiredValue
from clinic.reference.rounding import rounded
from clinic.reference.values import Interval
from clinic.triager.bundle.bundle import anonymous
from clinic.triager.bundle.c_program import literal

_EXACT = Template(r"""static int expect_$name(const char *name, const void *at, $type expected) {
    $load
    if ($is_equal) return 0;
    printf("%s: expected $format, actual $format\n", name, ${cast}expected, ${cast}actual);
    return 1;
}""")
_INTEGER_RANGE = Template(
    r"""static int expect_${name}_between(const char *name, const void *at, $type low, $type high) {
    $load
    if (low <= actual && actual <= high) return 0;
    printf("%s: expected $format to $format, actual $format\n", name, ${cast}low, ${cast}high, ${cast}actual);
    return 1;
}"""
)
_FLOAT_RANGE = Template(
    r"""static int expect_${name}_between(const char *name, const void *at, $type low, $type high, cl_bool or_nan) {
    $load
    if (isnan(actual) ? or_nan : low <= actual && actual <= high) return 0;
    printf("%s: expected $format to $format%s, actual $format\n", name, low, high, or_nan ? " or nan" : "", actual);
    return 1;
}"""
)
_IS_SAME_FLOAT = "isnan(expected) ? isnan(actual) : actual == expected && !signbit(actual) == !signbit(expected)"
_LOAD_HALF = """static cl_float load_half(const void *at) {
    cl_ushort bits;
    memcpy(&bits, at, sizeof bits);
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    cl_float size = exponent ? (1024 + fraction) * 0x1p-25f * (1u << exponent) : fraction * 0x1p-24f;
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}"""
_FLOAT_FORMATS = {2: "%.5g", 4: "%.9g", 8: "%.17g"}


def _function(scalar: Scalar, *, is_range: bool) -> str:
    type_ = c_type(scalar)
    load = f"{type_} actual;\n    memcpy(&actual, at, sizeof actual);"
    if not scalar.is_float:
        format_, cast = ("%llu", "(unsigned long long)") if scalar.is_unsigned else ("%lld", "(long long)")
        if scalar.size < 8:
            format_, cast = format_.replace("ll", ""), ""
        return (_INTEGER_RANGE if is_range else _EXACT).substitute(
            name=scalar.name, type=type_, load=load, format=format_, cast=cast, is_equal="actual == expected"
        )
    if scalar.size == 2:
        type_, load = "cl_float", "cl_float actual = load_half(at);"
    return (_FLOAT_RANGE if is_range else _EXACT).substitute(
        name=scalar.name, type=type_, load=load, format=_FLOAT_FORMATS[scalar.size], cast="", is_equal=_IS_SAME_FLOAT
    )


def check_functions(required: Iterable[RequiredValue]) -> Iterator[str]:
    """Yields the functions that `check_call` needs for these values."""
    kinds = sorted({(each.scalar, isinstance(each.allowed, Interval)) for each in required})
    if any(scalar.name == "half" for scalar, _ in kinds):
        yield _LOAD_HALF
    yield from (_function(scalar, is_range=is_range) for scalar, is_range in kinds)


def _bounds(allowed: Interval, scalar: Scalar) -> list[str]:
    """Returns the least and the greatest value of the type that are allowed."""
    if not scalar.is_float:
        return [number(int(each), scalar) for each in (max(allowed.low, scalar.least), min(allowed.high, scalar.most))]
    low, high = rounded(allowed.low, scalar, "rtp"), rounded(allowed.high, scalar, "rtn")
    return [number(low, scalar), number(high, scalar), "CL_TRUE" if allowed.may_be_nan else "CL_FALSE"]


def check_call(value: RequiredValue, address: str) -> str:
    """Returns an expression that is 1, and prints both values, if the scalar at the address is wrong."""
    scalar, start = value.scalar, f"{literal(anonymous(value.name))}, {address}"
    if isinstance(value.allowed, Interval):
        return f"expect_{scalar.name}_between({start}, {', '.join(_bounds(value.allowed, scalar))})"
    return f"expect_{scalar.name}({start}, {number(value.allowed, scalar)})"
