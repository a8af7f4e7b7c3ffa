"""Asks a target about the macros of its own that a source tests, so that our front end takes the same branches."""

import re

from clinic.kernel.options import joined, tested_macros
from clinic.triager.lab import Lab, Lane, Program

_MOST = 64
_PASTING = "#define CLINIC_PASTE(a, b) a##b\n#define CLINIC_NAME(a, b) CLINIC_PASTE(a, b)\nkernel void none(void) {}\n"


def _answers(lane: Lane, lab: Lab, text: str, options: str) -> list[str]:
    with lane.using(lab.compiler) as compiler:
        job = lane.job(Program(_PASTING + text, options), "create-kernel")._replace(with_figures=True)
        return [kernel.name for kernel in compiler.build(job).kernels]


def vendor_macros(lab: Lab, program: Program) -> str:
    """As options. The answers come as the names of kernels, which is the one thing that every target tells."""
    names = sorted(tested_macros(program.text, lab.unit(program)))[:_MOST]
    for kernel in ("CLINIC_NAME(macro{0}_, {1})", "macro{0}_1") if names else ():  # not every value can be pasted
        tests = (
            f"#ifdef {name}\nkernel void {kernel.format(n, name)}(void) {{}}\n#endif\n" for n, name in enumerate(names)
        )
        if answers := lab.do(_answers, lab, "".join(tests), program.options):
            values = dict(re.findall(r"macro(\d+)_(\w*)", " ".join(answers)))
            defined = (f"-D{names[int(number)]}={value}" for number, value in values.items())
            return joined([*(f"-U{name}" for name in names), *defined])
    return ""
