"""Chooses the rules of the specification that a reduced launch is about."""

import re
from collections.abc import Iterator
from itertools import pairwise

from clinic.kernel.source.edits import tokens
from clinic.miscompiles.bundle import spec_rules
from clinic.miscompiles.bundle.spec_rules import SpecRule, function_rule
from clinic.valuelog.evidence import Step, Violation

_MOST_RULES = 4
_MOST_CONSTRUCTS = 3
_CONSTRUCTS = {spec_rules.BARRIER: "a barrier", spec_rules.BY_VALUE: "a struct", spec_rules.CHOICE: "`?:`"}
_FLOAT = re.compile(r"(convert_|as_)?(half|float|double)\w*|\d*\.\d*\w*")
_INCIDENTAL = re.compile(r"(get|as)_\w+")  # functions that many kernels have and that are rarely wrong
_SPECIAL = re.compile(r"NaN|infinity|[-+]0(?![.\d])")
_ARITHMETIC = frozenset(("+", "-", "*", "/", "%", "+=", "-=", "*=", "/=", "%=", "++", "--"))


class _Kernel:
    """What a reduced source contains. It has no macros, so its tokens say enough."""

    def __init__(self, source: str) -> None:
        listed = tokens(source)
        self.tokens = frozenset(listed)
        self.calls = list(dict.fromkeys(name for name, after in pairwise(listed) if after == "("))
        self.has_floats = any(map(_FLOAT.fullmatch, listed))

    def rules_of_call(self, name: str, *, is_float: bool) -> Iterator[SpecRule]:
        if rule := function_rule(name, is_float=is_float):
            yield rule
        if name.startswith("read_image") and self.tokens & {"image1d_array_t", "image2d_array_t"}:
            yield spec_rules.IMAGE_LAYER

    def rules_of_passing_values(self) -> Iterator[SpecRule]:
        if self.tokens & {"barrier", "work_group_barrier", "sub_group_barrier"}:
            yield spec_rules.BARRIER
        if self.tokens & {"struct", "union"}:
            yield spec_rules.BY_VALUE
        if "?" in self.tokens:
            yield spec_rules.CHOICE

    def rules(self) -> Iterator[SpecRule]:
        """The reducer has removed all that the fault does not need, so the rarest constructs come first."""
        for name in self.calls:
            if not _INCIDENTAL.fullmatch(name):
                yield from self.rules_of_call(name, is_float=self.has_floats)
        if self.has_floats and self.tokens & {"isnan", "isinf", "isfinite", "NAN", "INFINITY"}:
            yield spec_rules.NON_FINITE
        yield from self.rules_of_passing_values()
        if self.tokens & {"for", "while", "goto"}:
            yield spec_rules.LOOP
        if self.tokens & {"if", "switch"}:
            yield spec_rules.BRANCH
        if self.tokens & {"<<", ">>", "<<=", ">>="}:
            yield spec_rules.SHIFT

    def rules_of_any_kernel(self) -> Iterator[SpecRule]:
        for name in self.calls:
            yield from self.rules_of_call(name, is_float=self.has_floats)
        yield spec_rules.FLOAT_ARITHMETIC if self.has_floats else spec_rules.INTEGER_ARITHMETIC
        yield spec_rules.MEMORY


def _of_operation(step: Step, requirement: str, kernel: _Kernel) -> Iterator[SpecRule]:
    is_float = bool(_FLOAT.fullmatch(step.type))
    is_special = is_float and bool(_SPECIAL.search(" ".join((*step.operands, requirement))))
    if step.operation in _ARITHMETIC:
        if is_special and re.search("NaN|infinity", " ".join((*step.operands, step.result))):
            yield spec_rules.NON_FINITE
        yield spec_rules.FLOAT_ARITHMETIC if is_float else spec_rules.INTEGER_ARITHMETIC
    elif step.operation in spec_rules.OPERATORS:
        yield spec_rules.OPERATORS[step.operation]
    else:
        yield from (rules := list(kernel.rules_of_call(step.operation, is_float=is_float)))
        if is_special and any(each.link == spec_rules.FLOAT_ARITHMETIC.link for each in rules):
            yield spec_rules.SPECIAL_VALUES


def _of_violation(violation: Violation, kernel: _Kernel) -> Iterator[SpecRule]:
    match violation.rule:
        case "operation":
            yield from _of_operation(violation.step, violation.requirement, kernel)
            yield from kernel.rules_of_passing_values()  # the fault needs these too, or they would have been removed
        case "variable" | "memory":
            yield spec_rules.VARIABLE if violation.rule == "variable" else spec_rules.MEMORY
            yield from kernel.rules_of_call(violation.step.operation, is_float=kernel.has_floats)
            yield from kernel.rules_of_passing_values()
        case "branch":
            yield spec_rules.BRANCH
        case "loop":
            yield spec_rules.LOOP


def rules_for(source: str, violation: Violation | None) -> list[SpecRule]:
    """Returns the rules that the wrong step breaks, or else those for what the kernel contains. There is always one."""
    kernel = _Kernel(source)
    broken = list(_of_violation(violation, kernel)) if violation else []
    return list(dict.fromkeys(broken or list(kernel.rules()) or kernel.rules_of_any_kernel()))[:_MOST_RULES]


def notable_constructs(source: str) -> list[str]:
    """Returns a few phrases of Markdown for what a reduced kernel has and most do not."""
    kernel = _Kernel(source)
    calls = (f"`{name}`" for name in kernel.calls if function_rule(name) and not _INCIDENTAL.fullmatch(name))
    others = (_CONSTRUCTS[each] for each in kernel.rules_of_passing_values())
    return [*calls, *others][:_MOST_CONSTRUCTS]
