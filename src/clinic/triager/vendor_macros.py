"""Asks a target about the macros of its own that a source tests."""

from clinic.kernel.macros import as_options
from clinic.kernel.options import tested_macros
from clinic.triager.lab import Lab, Lane, Program


def _kernels(lane: Lane, lab: Lab, program: Program) -> list[str]:
    with lane.using(lab.compiler) as compiler:
        job = lane.job(program, "create-kernel")._replace(with_figures=True)
        return [kernel.name for kernel in compiler.build(job).kernels]


def vendor_macros(lab: Lab, program: Program) -> str:
    """As options."""
    names = sorted(tested_macros(program.text, lab.unit(program)))
    return as_options(names, lambda text: lab.do(_kernels, lab, Program(text, program.options)))
