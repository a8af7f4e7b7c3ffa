"""Asks a compiler about the macros of its own that a source tests, so that our front end takes the same branches."""

import re
from collections.abc import Callable

from clinic.kernel.options import joined

_MOST = 64
_PASTING = "#define CLINIC_PASTE(a, b) a##b\n#define CLINIC_NAME(a, b) CLINIC_PASTE(a, b)\nkernel void none(void) {}\n"


def as_options(names: list[str], kernels_of: Callable[[str], list[str]]) -> str:
    """The answers come as the names of a source's kernels, which is the one thing that every target tells."""
    names = names[:_MOST]
    for kernel in ("CLINIC_NAME(macro{0}_, {1})", "macro{0}_1") if names else ():  # not every value can be pasted
        tests = (
            f"#ifdef {name}\nkernel void {kernel.format(n, name)}(void) {{}}\n#endif\n" for n, name in enumerate(names)
        )
        if answers := kernels_of(_PASTING + "".join(tests)):
            values = dict(re.findall(r"macro(\d+)_(\w*)", " ".join(answers)))
            defined = (f"-D{names[int(number)]}={value}" for number, value in values.items())
            return joined([*(f"-U{name}" for name in names), *defined])
    return ""
