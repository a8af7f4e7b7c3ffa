"""Asks a compiler about the macros of its own that a source tests, so that our front end takes the same branches."""

import re
from collections.abc import Callable

from clinic.kernel.model import Unit
from clinic.kernel.options import joined, tested_macros

_MOST = 64
_PASTING = "#define CLINIC_PASTE(a, b) a##b\n#define CLINIC_NAME(a, b) CLINIC_PASTE(a, b)\nkernel void none(void) {}\n"
# Every compiler defines these. A source that defines them where they are missing must not do so for the preprocessor.
_CONSTANTS = re.compile(
    r"\b(?:NULL|NAN|INFINITY|MAXFLOAT|HUGE_VALF?|(?:FLT|DBL)_(?:MAX|MIN|EPSILON)|U?(?:CHAR|SHRT|INT|LONG)_(?:MAX|MIN)"
    r"|M_(?:E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)(?:_F)?)\b"
)


def worth_asking(text: str, unit: Unit) -> list[str]:
    """For the C preprocessor, which knows none of OpenCL's macros."""
    conditions = " ".join(re.findall(r"#[ \t]*(?:if|elif)\w*(.*)", text))
    return sorted({*tested_macros(text, unit), *_CONSTANTS.findall(conditions)})


def as_options(names: list[str], kernels_of: Callable[[str], list[str]]) -> str:
    """The answers come as the names of a source's kernels, which is the one thing that every target tells."""
    names = names[:_MOST]
    for kernel in ("CLINIC_NAME(macro{0}_, {1})", "macro{0}_1") if names else ():  # not every value can be pasted
        forms = (
            "macro{0}_{1}" if _CONSTANTS.fullmatch(name) else kernel for name in names
        )  # those stand for themselves
        tests = (
            f"#ifdef {name}\nkernel void {form.format(n, name)}(void) {{}}\n#endif\n"
            for n, (name, form) in enumerate(zip(names, forms, strict=True))
        )
        if answers := kernels_of(_PASTING + "".join(tests)):
            values = dict(re.findall(r"macro(\d+)_(\w*)", " ".join(answers)))
            defined = (f"-D{names[int(number)]}={value}" for number, value in values.items())
            return joined([*(f"-U{name}" for name in names), *defined])
    return ""
