"""Puts many operations into one kernel, runs it, and judges the results."""

import random
from typing import NamedTuple

import numpy as np
from launches import spec_of

from clinic.reference.conditions import Conditions
from clinic.reference.describe import show
from clinic.reference.judge import judge
from clinic.reference.model import Judgement, Operand, Operation
from clinic.reference.operations import stored_type
from sweep.cases import edges, number_of

ALIGNMENT = 128  # bytes in the largest vector
HEAD = """\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
kernel void k(global const uchar *in, global uchar *out) {
    size_t i = get_global_id(0);
"""


def show_operand(operand):
    texts = [show(number, operand.type.scalar) for number in operand.numbers]
    return f"({', '.join(texts)})" if len(texts) > 1 else texts[0]


class Outcome(NamedTuple):
    case: object
    operation: Operation
    judgement: Judgement

    def __str__(self):
        operation, judgement = self.operation, self.judgement
        lane = "" if judgement.lane is None else f" in lane {judgement.lane}"
        result = show_operand(operation.stored if judgement.is_about_stored else operation.result)
        verb = "stored" if judgement.is_about_stored else "gave"
        operands = ", ".join(map(show_operand, operation.operands))
        return f"{self.case}: {operands} {verb} {result}, and needs{lane} {judgement.requirement}"


class Column(NamedTuple):
    """One value for each work-item, in a buffer."""

    type: object
    offset: int

    @property
    def stride(self):
        return 4 if self.type.lanes == 3 else self.type.lanes

    def in_c(self, buffer):
        return f"((global {self.type.name} *)({buffer} + {self.offset}))[i]"

    def view(self, data, count):
        lanes = np.frombuffer(data, f"u{self.type.scalar.size}", count * self.stride, self.offset)
        return lanes.reshape(count, self.stride)[:, : self.type.lanes]

    def operands(self, data, count):
        return [Operand(self.type, tuple(bits), may_be_unrounded=False) for bits in self.view(data, count).tolist()]


def add_column(data, type_, count):
    column = Column(type_, len(data))
    data += bytes(-(-count * column.stride * type_.scalar.size // ALIGNMENT) * ALIGNMENT)
    return column


def statement(case, inputs, result, stored):
    operands = [each.in_c("in") for each in inputs]
    if case.constant:
        operands[case.constant[0]] = f"({case.operands[0].name}){case.constant[1]}f"
    if case.name.startswith("vstore"):
        return f"{case.name}({operands[0]}, 0, (global half *)(out + {result.offset}) + i * {result.stride});"
    if case.name.startswith("vload"):
        value = f"{case.name}(0, (global const half *)(in + {inputs[0].offset}) + i * {inputs[0].stride})"
    elif case.name == "cast":
        value = f"({case.result.name}){operands[0]}"
    elif case.name == "?:":
        value = "{} ? {} : {}".format(*operands)
    elif case.name.isidentifier():
        value = f"{case.name}({', '.join([*operands, *(['&stored'] if stored else [])])})"
    else:
        value = f" {case.name} ".join(operands) if len(operands) > 1 else case.name + operands[0]
    text = f"{result.in_c('out')} = {value};"
    return f"{{ {stored.type.name} stored; {text} {stored.in_c('out')} = stored; }}" if stored else text


def numbers_for(case, position, count, generator):
    type_ = case.operands[position]
    if case.constant and case.constant[0] == position:
        return [case.constant[1]] * count
    # A single operand meets every edge case.
    first = edges(type_.scalar) if len(case.operands) == 1 or case.constant else []
    total = count * type_.lanes
    numbers = [*first, *(number_of(type_.scalar, generator) for _ in range(total - len(first)))][:total]
    if case.name in ("/", "%") and position == 1 and not type_.scalar.is_float:
        return [3 if number in (0, -1) else number for number in numbers]  # these may stop a CPU driver
    return numbers


def sweep(runner, cases, count, seed=0, options="", edited=str):
    """Yields an `Outcome` for each case and each of `count` work-items. Raises `RuntimeError` if the launch fails.

    The kernel's source passes through `edited`.
    """
    given, taken, lines, columns = bytearray(), bytearray(), [], []
    for case in cases:
        generator = random.Random(f"{seed} {case}")
        inputs = [add_column(given, type_, count) for type_ in case.operands]
        for position, column in enumerate(inputs):
            bits = list(map(column.type.scalar.to_bits, numbers_for(case, position, count, generator)))
            column.view(given, count)[:] = np.array(bits, "u8").reshape(count, -1)
        second = stored_type(case.name, case.operands[0])
        result, stored = add_column(taken, case.result, count), second and add_column(taken, second, count)
        lines.append(statement(case, inputs, result, stored))
        columns.append((inputs, result, stored))
    buffers = {"in": np.frombuffer(given, "u1"), "out": np.frombuffer(taken, "u1")}
    launch = runner.run(spec_of(edited(HEAD + "\n".join(lines) + "\n}"), count, options=options, **buffers))
    if launch.refusal:
        raise RuntimeError(launch.refusal)
    conditions, output = Conditions.of(runner.target.about().properties, options), launch.contents[1][:]
    for case, (inputs, result, stored) in zip(cases, columns, strict=True):
        operands = zip(*(column.operands(given, count) for column in inputs), strict=True)
        seconds = stored.operands(output, count) if stored else [None] * count
        for values in zip(operands, result.operands(output, count), seconds, strict=True):
            operation = Operation(case.name, *values)
            yield Outcome(case, operation, judge(operation, conditions))
