"""The rules of the specification that a report names, in our own words."""

import re
from typing import NamedTuple

from clinic.api.functions import SPEC as API_SPEC
from clinic.kernel.rules.base import SPEC


class SpecRule(NamedTuple):
    """`text` is Markdown. In the rule of a function, `{name}` stands for its name."""

    text: str
    section: str  # its title
    link: str


def _in(section: str, anchor: str, rules: dict[str, str]) -> dict[str, SpecRule]:
    return {pattern: SpecRule(text, section, f"{SPEC}#{anchor}") for pattern, text in rules.items()}


def _rule(section: str, anchor: str, text: str) -> SpecRule:
    return SpecRule(text, section, f"{SPEC}#{anchor}")


def _of_c99(sections: str, text: str) -> SpecRule:
    """OpenCL C has no section of its own for these, but takes them over."""
    return _rule(f"OpenCL C is based on C99, {sections}", "the-opencl-c-programming-language", text)


_TRUTH = "True is 1 for a scalar, and -1 in a lane of a vector. False is 0."
_CLAMPED = "Only a result that the type cannot hold is replaced, by the type's least or greatest value."
_ROUNDING = r"(_rt[ezpn])?"

_INTEGER = {
    "abs": "`abs(x)` is the magnitude of `x` in the unsigned type, so even the most negative value has one.",
    "abs_diff": "`abs_diff(x, y)` is the true distance between `x` and `y`, in the unsigned type. Nothing wraps.",
    "add_sat": f"`add_sat(x, y)` is the exact sum. {_CLAMPED}",
    "sub_sat": f"`sub_sat(x, y)` is the exact difference. {_CLAMPED}",
    "mad_sat": f"`mad_sat(a, b, c)` is the exact value of `a * b + c`. {_CLAMPED}",
    "hadd": "`hadd(x, y)` halves the exact sum and rounds down, even where `x + y` would overflow.",
    "rhadd": "`rhadd(x, y)` halves the exact sum and rounds up, even where `x + y` would overflow.",
    "clz": "`clz(x)` counts the zeros above the highest bit that is set. For 0 it is the width of the type.",
    "ctz": "`ctz(x)` counts the zeros below the lowest bit that is set. For 0 it is the width of the type.",
    "popcount": "`popcount(x)` counts the bits that are set in `x`, within the width of its type.",
    "mul_hi": "`mul_hi(x, y)` is the upper half of the exact product, which is twice as wide as the type.",
    "mad_hi": "`mad_hi(a, b, c)` adds `c` to the upper half of the exact product of `a` and `b`.",
    "mul24|mad24": "For factors that fit in 24 bits, `{name}` multiplies as `*` does.",
    r"dot_4x8packed_\w+": "`{name}` takes each operand as four bytes, and adds up their exact products.",
    r"dot_acc_sat\w*": f"`{{name}}` adds the exact products of four pairs of bytes to its last operand. {_CLAMPED}",
    "rotate": "`rotate(v, i)` turns the bits of `v` left by `i` modulo the width of the type. No bit is lost.",
    "upsample": "`upsample(hi, lo)` joins its operands to an integer twice as wide, with `hi` as the upper half.",
}
_BIT_FIELDS = {
    "bit_reverse": "`bit_reverse(x)` has the bits of `x` in the opposite order, within the width of its type.",
    "bitfield_insert": "`bitfield_insert` overwrites one range of bits with the lowest bits of another value.",
    "bitfield_extract_signed": "`{name}` moves a range of bits to the low end, and extends its highest bit.",
    "bitfield_extract_unsigned": "`{name}` moves a range of bits to the low end, and clears the rest.",
}
_COMMON = {
    "min": "`min(x, y)` is the lesser operand: `y < x ? y : x`.",
    "max": "`max(x, y)` is the greater operand: `x < y ? y : x`.",
    "clamp": "`clamp(x, low, high)` raises `x` to at least `low`, and then lowers it to at most `high`.",
}
_ONLY_FLOAT = {
    "step": "`step(edge, x)` is `x < edge ? 0 : 1`. A comparison with a NaN is false, so a NaN gives 1.",
    "smoothstep": "`smoothstep(a, b, x)` is `t * t * (3 - 2 * t)`, with `t` as `(x - a) / (b - a)` clamped to [0, 1].",
    "mix": "`mix(x, y, a)` is `x + (y - x) * a`, for a weight `a` from 0 to 1.",
    "sign": "`sign(x)` is 1 or -1 by the sign of `x`. A zero stays that zero, and a NaN gives 0.",
    "degrees|radians": "`{name}` converts an angle to that unit, with an error of at most 2 ULP.",
}
_MATH = {
    "fma": "`fma(a, b, c)` is the exact value of `a * b + c`, rounded once.",
    "mad": "`mad(a, b, c)` is `a * b + c`. The product may be rounded or not.",
    "fmin|fmax": "`{name}` gives one of its operands, by their order. It ignores a NaN, unless both are NaNs.",
    "minmag|maxmag": "`{name}` chooses an operand by its magnitude, and by its value if the magnitudes are equal.",
    "floor": "`floor(x)` is exactly the greatest whole number that is not above `x`.",
    "ceil": "`ceil(x)` is exactly the least whole number that is not below `x`. Between -1 and 0 it is -0.",
    "trunc": "`trunc(x)` drops the fraction of `x` exactly, and keeps its sign.",
    "round": "`round(x)` is exactly the nearest whole number. A tie goes away from zero.",
    "rint": "`rint(x)` is exactly the nearest whole number. A tie goes to the even one.",
    "nan": "`nan(code)` is a quiet NaN, whatever the code.",
    "lgamma(_r)?": "`{name}` is the logarithm of the gamma function's magnitude. Its special values are prescribed.",
    "fabs": "`fabs(x)` is `x` with a positive sign.",
    "copysign": "`copysign(x, y)` has the magnitude of `x` and the sign of `y`.",
    "fdim": "`fdim(x, y)` is `x - y` where that is positive, and +0 where `x <= y`.",
    "fmod": "`fmod(x, y)` is exactly what is left of `x` after a division by `y` that rounds toward zero.",
    "remainder|remquo": "`{name}` gives exactly what is left of `x` after taking away the nearest multiple of `y`.",
    "fract": "`fract` stores `floor(x)`, and gives `x - floor(x)`, which is never negative and always below 1.",
    "modf": "`modf` splits `x` exactly into a whole number and a fraction. Both have the sign of `x`.",
    "frexp": "`frexp` splits `x` exactly into a power of two and a factor, whose magnitude is 0 or in [0.5, 1).",
    "ldexp": "`ldexp(x, k)` scales `x` by the `k`th power of two, and is correctly rounded.",
    "logb|ilogb": "`{name}` gives the binary exponent of its operand exactly.",
    "nextafter": "`nextafter(x, y)` is the neighbour of `x`, among the values of its type, on the side of `y`.",
}
_APPROXIMATE = {
    r"a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow[nr]?|rootn|r?sqrt|cbrt|hypot|erfc?"
    r"|tgamma": "`{name}` may differ from the true value by no more than its entry in the table of errors, in ULP.",
    r"half_(cos|divide|exp(2|10)?|log(2|10)?|powr|recip|r?sqrt|sin|tan)": "`{name}` may be off by at most 8192 ULP.",
}
_GEOMETRIC = {
    "dot": "`dot` adds up the products of the lanes of its operands.",
    "cross": "`cross` is the cross product of the first three lanes. A fourth lane of the result is 0.",
    "(fast_)?length": "`{name}` is the square root of the sum of the squares of the lanes.",
    "(fast_)?distance": "`{name}` is the length of the difference of its operands.",
    "(fast_)?normalize": "`{name}` scales a vector to the length 1.",
}
_RELATIONAL = {
    "isnan": f"`isnan(x)` is true for every NaN, and for nothing else. {_TRUTH}",
    "isinf|isfinite|isnormal": f"`{{name}}` tells whether its operand is in that class of IEEE 754. {_TRUTH}",
    "signbit": f"`signbit(x)` tests the sign bit, so it is true for -0 too. {_TRUTH}",
    "is(un)?ordered": f"Two operands are unordered if either is a NaN, and `{{name}}` tests for that. {_TRUTH}",
    "isnotequal": f"`isnotequal(x, y)` is `x != y`, which is true if either is a NaN. {_TRUTH}",
    "isequal|is(greater|less)(equal)?|islessgreater": f"`{{name}}` is false if either operand is a NaN. {_TRUTH}",
    "any|all": "`{name}` looks only at the highest bit of each lane, and gives 1 or 0.",
    "select": "`select(a, b, c)` is `c ? b : a`. For a vector, the highest bit of each lane of `c` decides that lane.",
    "bitselect": "`bitselect(a, b, c)` is `(a & ~c) | (b & c)`, on the bits of its operands.",
}
_LOADS = {
    r"vload\d+": "`{name}(i, p)` reads n consecutive elements from `p + i * n`. They need only an element's alignment.",
    r"vstore\d+": "`{name}(v, i, p)` writes the n lanes of `v` from `p + i * n` on, and changes nothing else.",
    r"vloada?_half\d*": "`{name}` converts each `half` that it reads to the `float` of the same value.",
    rf"vstorea?_half\d*{_ROUNDING}": (
        "`{name}` rounds each value once to `half`: in the mode of its suffix, or else to the nearest, ties to even."
    ),
}
_INTEGER_TYPE = "u?(char|short|int|long)"
_CONVERSIONS = {
    rf"convert_{_INTEGER_TYPE}\d*_sat{_ROUNDING}": (
        f"`{{name}}` rounds in the mode of its suffix, or else toward zero. {_CLAMPED} A NaN gives 0."
    ),
    rf"convert_{_INTEGER_TYPE}\d*{_ROUNDING}": (
        "`{name}` keeps a value that the type can hold. It rounds in the mode of its suffix, or else toward zero."
    ),
    rf"convert_(half|float|double)\d*{_ROUNDING}": (
        "`{name}` rounds the exact value once: in the mode of its suffix, or else to the nearest, ties to even."
    ),
}
_COLLECTIVE = r"(all|any|(non_uniform_)?(broadcast|reduce_|scan_)\w*)"
_ATOMIC = "`{name}` accesses its location in one indivisible step, so no other atomic operation comes in between."

# By a pattern for the names of built-in functions.
FUNCTIONS = {
    **_in("Integer functions", "integer-functions", _INTEGER | _COMMON),
    **_in("Extended bit operations", "extended-bit-operations", _BIT_FIELDS),
    **_in("Common functions", "common-functions", _ONLY_FLOAT),
    **_in("Math functions", "math-functions", _MATH),
    **_in("Relative error as ULPs", "relative-error-as-ulps", _APPROXIMATE),
    **_in("Geometric functions", "geometric-functions", _GEOMETRIC),
    **_in("Relational functions", "relational-functions", _RELATIONAL),
    **_in("Vector data load and store functions", "vector-data-load-and-store-functions", _LOADS),
    **_in("Explicit conversions", "explicit-conversions", _CONVERSIONS),
    rf"as_({_INTEGER_TYPE}|half|float|double)\d*": _rule(
        "Reinterpreting types",
        "reinterpreting-types-using-as_type-and-as_typen",
        "Between types with as many lanes, `{name}` changes the type and keeps every bit.",
    ),
    "shuffle2?": _rule(
        "Miscellaneous vector functions",
        "miscellaneous-vector-functions",
        "Each lane of `{name}` is the input lane that this lane of the mask names, modulo the number of input lanes.",
    ),
    "read_image(f|i|ui|h)": _rule(
        "Addressing and filter modes",
        "addressing-and-filter-modes",
        "With the nearest filter, `{name}` reads the pixel at the floor of each unnormalised coordinate. The linear "
        "filter blends the pixels whose centres surround the point. The addressing mode applies outside the image.",
    ),
    "write_image(f|i|ui|h)": _rule(
        "Image write functions",
        "built-in-image-write-functions",
        "`{name}` converts the colour to the image's format, and stores it in the one pixel that the coordinates name.",
    ),
    r"get_image_\w+": _rule(
        "Image query functions", "built-in-image-query-functions", "`{name}` gives what the image was created with."
    ),
    r"atomic_\w+_explicit|atomic_(fetch_|load|store|exchange|compare_|flag_)\w*": _rule(
        "Operations on atomic types", "operations-on-atomic-types", _ATOMIC
    ),
    "atom(ic)?_(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)": _rule(
        "Legacy atomic functions", "atomic-legacy", f"{_ATOMIC} It gives the value that was there before."
    ),
    "async_work_group_(strided_)?copy": _rule(
        "Async copies",
        "async-copies",
        "When `wait_group_events` returns for its event, `{name}` has copied all the elements that it was asked for.",
    ),
    f"work_group_{_COLLECTIVE}": _rule(
        "Work-group collective functions",
        "work-group-functions",
        "`{name}` takes one value from each work-item of the work-group. A scan goes in the order of their linear ids.",
    ),
    rf"sub_group_({_COLLECTIVE}|shuffle\w*|ballot\w*)": _rule(
        "Sub-group functions",
        "sub-group-functions",
        "`{name}` depends only on the values that the work-items of one sub-group pass to it.",
    ),
    r"get_(work_dim|num_groups|group_id|(global|local|enqueued_local)_(id|size|offset|linear_id))": _rule(
        "Work-item functions",
        "work-item-functions",
        "`{name}` follows from the range that the host has given, and from the work-item's place in it.",
    ),
}
# The three that integers have too, where the operands are floats.
FLOAT_FUNCTIONS = _in("Common functions", "common-functions", _COMMON)

INTEGER_ARITHMETIC = _rule(
    "Arithmetic operators",
    "operators-arithmetic",
    "Integer arithmetic is exact, as in C: an unsigned result wraps, a quotient is rounded toward zero, and a "
    "remainder has the sign of the dividend. A vector is computed lane by lane.",
)
FLOAT_ARITHMETIC = _rule(
    "Relative error as ULPs",
    "relative-error-as-ulps",
    "Floating-point `+`, `-` and `*` are correctly rounded, and `/` has a small bound on its error. A product may be "
    "fused with an addition, but operations may be reordered only under a relaxed-math option.",
)
NON_FINITE = _rule(
    "INF, NaN and denormalized numbers",
    "inf-nan-and-denormalized-numbers",
    "A kernel may rely on infinities and NaNs, unless a build option rules them out. As in IEEE 754, arithmetic on a "
    "NaN gives a NaN, even a product with 0.",
)
SPECIAL_VALUES = _rule(
    "Edge case behavior",
    "edge-case-behavior",
    "Where the specification or annex F of C99 names the result for a special operand, no error is allowed, and the "
    "sign of a zero counts.",
)
CAST = _rule(
    "Explicit casts",
    "explicit-casts",
    "A conversion keeps a value that the new type can hold. Otherwise a float becomes an integer by rounding toward "
    "zero, an unsigned type wraps, and a floating-point type takes the nearest value, ties to even.",
)
CHOICE = _rule(
    "Ternary selection operator",
    "operators-ternary-selection",
    "With a scalar condition, `c ? a : b` evaluates and gives only the operand that `c` chooses, also if that is a "
    "pointer. With a vector, the highest bit of each lane of `c` chooses that lane.",
)
SHIFT = _rule(
    "Shift operators",
    "operators-shift",
    "A shift takes its count modulo the width of the left operand, which is promoted first if it is a scalar. `>>` "
    "keeps the sign of a signed operand.",
)
_COMPARISON = _rule(
    "Relational operators",
    "operators-relational",
    f"A comparison is exact. With a NaN, `!=` is true and all others are false. {_TRUTH}",
)
_BITWISE = _rule("Bitwise operators", "operators-bitwise", "`&`, `|`, `^` and `~` work on each bit by itself.")
_LOGICAL = _rule(
    "Logical operators",
    "operators-logical",
    f"For scalars, `&&` and `||` skip their right operand if the left one decides. {_TRUTH}",
)
# All but the arithmetic ones, whose rule depends on the type.
OPERATORS = {
    **dict.fromkeys(("<<", ">>", "<<=", ">>="), SHIFT),
    **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("&", "|", "^", "~", "&=", "|=", "^="), _BITWISE),
    **dict.fromkeys(("&&", "||", "!"), _LOGICAL),
    "?:": CHOICE,
    "cast": CAST,
}

IMAGE_LAYER = _rule(
    "Selecting an image from an image array",
    "selecting-an-image-from-an-image-array",
    "In an image array, the last coordinate is the layer. With a sampler it is rounded to the nearest whole number, "
    "ties to even, and then clamped to the layers that exist.",
)
BARRIER = _rule(
    "Synchronization functions",
    "synchronization-functions",
    "A barrier holds each work-item until its whole work-group has arrived. In the memory that its flags name, each "
    "access before it then comes before each access after it. It changes no work-item's private variables.",
)
MEMORY = SpecRule(
    "A load gives what was last stored there: by the work-item itself, by the host before the launch, or by another "
    "work-item of its group before a barrier. Memory that nothing writes keeps its value.",
    "Memory ordering rules",
    f"{API_SPEC}#memory-ordering-rules",
)
VARIABLE = _of_c99(
    "6.2.4",
    "A variable or an element of an array holds the last value that was stored in it, whether it is read by its name "
    "or through a pointer. Each work-item has its own private variables.",
)
BY_VALUE = _of_c99(
    "6.5.2.2 and 6.5.16.1",
    "A struct that is passed, returned or assigned is copied. A later change to the copy leaves the original as it "
    "was, and the other way round.",
)
BRANCH = _of_c99("6.8.4", "`if` and `switch` run just the statements that the value of their condition selects.")
LOOP = _of_c99(
    "6.8.5", "A loop goes on until its condition is false or a jump leaves it. There is no limit on its passes."
)


def function_rule(name: str, *, is_float: bool = False) -> SpecRule | None:
    """Returns None unless it is a built-in function for which the specification requires something."""
    table = FUNCTIONS | FLOAT_FUNCTIONS if is_float else FUNCTIONS
    rule = next((rule for pattern, rule in table.items() if re.fullmatch(pattern, name)), None)
    return rule and rule._replace(text=rule.text.replace("{name}", name))
