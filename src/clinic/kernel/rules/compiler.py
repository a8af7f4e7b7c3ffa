"""clang's diagnostics that need little or no explaining."""

import re

from clinic.kernel.model import Flaw
from clinic.kernel.options import words_of
from clinic.kernel.rule import Diagnostic, explains, plain, replace


@explains("float-condition", "operators-ternary-selection", "where floating point type is not allowed")
def float_condition(error: Diagnostic, _: re.Match[str]) -> Flaw:
    """The condition of `?:` is a floating-point value, which C allows and OpenCL C does not.

    Bad:
        kernel void k(global float *v) { v[0] = v[1] ? 1 / v[1] : 0; }
    Good:
        kernel void k(global float *v) { v[0] = v[1] != 0 ? 1 / v[1] : 0; }
    """
    repair = replace(error.tree, error.subject, r"[\w.]+(\[[^][]*\])*|\([^()]*\)", r"\g<0> != 0", "compare it with 0")
    return Flaw(
        error.subject, "the condition of `?:` may not be a floating-point value", "compare it with 0", (), repair
    )


@explains("index-out-of-bounds", "", "^-Warray-bounds ", "warning")
def index_out_of_bounds(warning: Diagnostic, _: re.Match[str]) -> Flaw:
    """A constant index is outside its array.

    Bad:
        constant float taps[3] = {1, 2, 1};
        kernel void k(global float *v) { v[0] *= taps[3]; }
    Good:
        constant float taps[3] = {1, 2, 1};
        kernel void k(global float *v) { v[0] *= taps[2]; }
    """
    related = tuple((span, "the array") for span, _ in warning.notes[-1:])
    return Flaw(warning.span, plain(warning.message), "the indices of an array of n run from 0 to n - 1", related)


@explains("uninitialised-read", "", "^-Wuninitialized .* is uninitialized when used here", "warning")
def uninitialised_read(warning: Diagnostic, _: re.Match[str]) -> Flaw | None:
    """A variable is read before anything has been stored in it.

    Bad:
        kernel void k(global float *v) { float sum; sum += v[1]; v[0] = sum; }
    Good:
        kernel void k(global float *v) { float sum = 0; sum += v[1]; v[0] = sum; }
    """
    file, start, end = warning.span
    content = warning.tree.content(file)
    # In `x = f(x, …)` the function often only fills in `x`, or chooses between it and a new value.
    if re.search(rb"\b%s\s*=\s*\w+\s*\(\s*$" % re.escape(content[start:end]), content[max(start - 200, 0) : start]):
        return None
    message = plain(warning.message).replace("is uninitialized when used here", "is read before it has a value")
    return Flaw(warning.span, message, "give it one where it is declared", is_harmless_here=True)


@explains("missing-return", "", "^-Wreturn-(type|mismatch) non-void", "warning")
def missing_return(warning: Diagnostic, _: re.Match[str]) -> Flaw:
    """A function with a result can end without returning one.

    Bad:
        static int sign_of(int x) { if (x > 0) return 1; if (x < 0) return -1; }
        kernel void k(global int *v) { v[0] = sign_of(v[1]); }
    Good:
        static int sign_of(int x) { if (x > 0) return 1; return x < 0 ? -1 : 0; }
        kernel void k(global int *v) { v[0] = sign_of(v[1]); }
    """
    message = "the function can end here without a result"
    return Flaw(warning.span, message, "return a value on every path", is_harmless_here=True)


@explains("division-by-zero", "operators-arithmetic", "^-Wdivision-by-zero ", "warning")
def division_by_zero(warning: Diagnostic, _: re.Match[str]) -> Flaw:
    """An integer is divided by a constant 0, which gives any value at all.

    Bad:
        kernel void k(global int *v) { v[0] /= 1 / 2; }
    Good:
        kernel void k(global int *v) { v[0] *= 2; }
    """
    help = "check the macros in it; a division of integers rounds towards 0"
    return Flaw(warning.subject, "this divisor is 0", help, is_harmless_here=True)


@explains(
    "lenient-conversion",
    "implicit-conversions",
    "^-W(int-conversion|incompatible-pointer-types|implicit-int) ",
    "warning",
)
def lenient_conversion(warning: Diagnostic, _: re.Match[str]) -> Flaw:
    """A pointer is used as one of another type or as an integer, or a type is left out.

    Older compilers only warn, and those built on a recent clang refuse it.

    Bad:
        static void clear(global int *p) { *p = 0; }
        kernel void k(global float *v) { clear(v); }
    Good:
        static void clear(global int *p) { *p = 0; }
        kernel void k(global float *v) { clear((global int *)v); }
    """
    help = "correct the type, or write a cast if this is meant"
    return Flaw(warning.subject, plain(warning.message), help, is_harmless_here=True)


@explains(
    "compiler-extension",
    "restrictions",
    r"^-Wpedantic variadic macros|^-W(zero-length-array|gnu-(statement-expression\S*|case-range|conditional\S+)) ",
    "warning",
)
def compiler_extension(warning: Diagnostic, _: re.Match[str]) -> Flaw:
    """The source uses an extension of clang's that OpenCL C does not have.

    Bad:
        #define SHOW(...) printf(__VA_ARGS__)
        kernel void k(int n) { SHOW("%d", n); }
    Good:
        #define SHOW(format, value) printf(format, value)
        kernel void k(int n) { SHOW("%d", n); }
    """
    help = "they are part of OpenCL C 3.0" if "variadic" in warning.message else "not every driver's compiler has it"
    return Flaw(warning.span, plain(warning.message), help, is_harmless_here=True)


@explains("compile-error", "", "")
def compile_error(error: Diagnostic, _: re.Match[str]) -> Flaw:
    """The source does not compile, for a reason that no other rule explains.

    Errors that follow from an earlier one are left out.

    Bad:
        struct Flags { uint low : 4; };
        kernel void k(global struct Flags *v) {}
    Good:
        struct Flags { uint low; };
        kernel void k(global struct Flags *v) {}
    """
    message, *hints = plain(error.message).split("; did you ")
    name = error.tree.text(error.span)
    defining = (word for word in words_of(error.tree.unit.options) if word.partition("=")[0] == f"-D{name}")
    helps = [*(f"did you {hint}" for hint in hints), *(f"`{name}` is a macro here, from `{word}`" for word in defining)]
    return Flaw(error.span, message, next(iter(helps), None))
