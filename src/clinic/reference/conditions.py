"""What a device's properties and a program's build options change about the results that are allowed."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from clinic.launch.numbers import Scalar
from clinic.reference.model import DOUBLE, FLOAT, HALF
from clinic.targets.added_options import ADDED_OPTIONS

_DENORM, _INF_NAN, _ROUND_TO_NEAREST = 1, 2, 4  # bits of `cl_device_fp_config`
_CONFIGS = {HALF: "CL_DEVICE_HALF_FP_CONFIG", FLOAT: "CL_DEVICE_SINGLE_FP_CONFIG", DOUBLE: "CL_DEVICE_DOUBLE_FP_CONFIG"}
# The least that a full-profile device supports, for a query that was not answered.
_LEAST_CONFIGS = {HALF: 0, FLOAT: _INF_NAN | _ROUND_TO_NEAREST, DOUBLE: _DENORM | _INF_NAN | _ROUND_TO_NEAREST}

# Drivers that are built on clang may take its options too.
_UNSAFE = {
    *("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations", "-ffast-math", "-funsafe-math-optimizations"),
    *("-fassociative-math", "-freciprocal-math", "-fapprox-func", "-ffp-model=fast", "-Ofast"),
    *("-ffp-model=aggressive", "-use_fast_math", "--use_fast_math"),
}
_FINITE = {"-cl-finite-math-only", "-ffinite-math-only", "-fno-honor-nans", "-fno-honor-infinities"}
_UNSIGNED_ZEROS = {"-cl-no-signed-zeros", "-cl-no-signed-zeroes", "-fno-signed-zeros"}
_FLUSHING = re.compile(r"-cl-denorms-are-zero|-fdenormal-fp-math(-f32)?=(?!ieee).*|--?ftz=(true|1)")
_RELAXING_PRAGMA = re.compile(r"\b(?:reassociate|reciprocal)\s*\(\s*on\b|\bfloat_control\s*\(\s*precise\s*,\s*off\b")


class Conditions(NamedTuple):
    """The defaults describe a full-profile device with denormals, and a build without options."""

    flushing: frozenset[Scalar] = frozenset()  # the types whose denormals may be flushed to zero
    truncating: frozenset[Scalar] = frozenset()  # the types whose arithmetic may round towards zero
    finite_only: frozenset[Scalar] = frozenset()  # the types for which infinities and NaNs need not work
    is_embedded: bool = False
    predates_2_0: bool = False  # earlier versions set no accuracy for `mad` and the geometric and common functions
    is_relaxed: bool = False  # the compiler may rearrange floating-point expressions
    ignores_zero_sign: bool = False
    may_use_mad: bool = False  # for `a * b + c`
    has_exact_division: bool = False  # and `sqrt`, for `float`
    writes_srgb: bool = True  # it has `cl_khr_srgb_image_writes`

    @classmethod
    def of(cls, properties: Mapping[str, object], options: str = "", source: str = "") -> "Conditions":
        """Takes `CompilerInfo.properties`, and the options of the compilation and of the link together.

        A pragma that relaxes math anywhere in the `source` counts for all of it.
        """
        words = set(re.findall(r"-[\w=-]+", f"{options} {properties.get(ADDED_OPTIONS, '')}"))
        is_embedded = "EMBEDDED" in str(properties.get("CL_DEVICE_PROFILE"))
        is_unsafe = bool(words & _UNSAFE or _RELAXING_PRAGMA.search(source))
        is_finite = bool(words & _FINITE)
        configs = {scalar: _config(properties, scalar, is_embedded) for scalar in _CONFIGS}

        def lacking(bit: int, applies_to_all: bool = False) -> frozenset[Scalar]:
            return frozenset(scalar for scalar, config in configs.items() if applies_to_all or not config & bit)

        return cls(
            flushing=lacking(_DENORM, is_unsafe or any(map(_FLUSHING.fullmatch, words))),
            truncating=lacking(_ROUND_TO_NEAREST),
            finite_only=lacking(_INF_NAN, is_unsafe or is_finite),
            is_embedded=is_embedded,
            predates_2_0=str(properties.get("CL_DEVICE_VERSION")).startswith("OpenCL 1."),
            # Given only finite numbers, LLVM already turns `(x + 1) * y` into `fma(x, y, y)`.
            is_relaxed=is_unsafe or is_finite,
            ignores_zero_sign=is_unsafe or is_embedded or bool(words & _UNSIGNED_ZEROS),
            may_use_mad=is_unsafe or "-cl-mad-enable" in words,
            has_exact_division="-cl-fp32-correctly-rounded-divide-sqrt" in words,
            writes_srgb="cl_khr_srgb_image_writes" in str(properties.get("CL_DEVICE_EXTENSIONS")),
        )

    def merged(self, other: "Conditions") -> "Conditions":
        """Returns conditions that allow whatever either of the two allows."""
        return Conditions(
            self.flushing | other.flushing,
            self.truncating | other.truncating,
            self.finite_only | other.finite_only,
            self.is_embedded or other.is_embedded,
            self.predates_2_0 or other.predates_2_0,
            self.is_relaxed or other.is_relaxed,
            self.ignores_zero_sign or other.ignores_zero_sign,
            self.may_use_mad or other.may_use_mad,
            self.has_exact_division and other.has_exact_division,
            self.writes_srgb and other.writes_srgb,
        )


def _config(properties: Mapping[str, object], scalar: Scalar, is_embedded: bool) -> int:
    try:
        config = int(str(properties.get(_CONFIGS[scalar])), 0)
    except ValueError:
        config = 0
    return config or (0 if is_embedded and scalar == FLOAT else _LEAST_CONFIGS[scalar])
