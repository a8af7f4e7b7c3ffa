"""The rewrites for wrong results keep a kernel's results, and their own versions of the built-ins are right."""

import functools
import math
import random
import re

import numpy as np
import pytest
from launches import array_of, runner_of, spec_of
from rewriting import rewritten, sites_of
from support import PROGRAMS
from sweep.cases import all_cases
from sweep.images import format_named, sweep_reads
from sweep.operations import sweep

from clinic.api import constants as cl
from clinic.triager.workaround.rewrites import FOR_CRASHES, REWRITES

SOURCE = (PROGRAMS / "rewritten.cl").read_text()
FOR_IMAGES = ("round_layer", "sample_by_definition")


@functools.cache
def results(source):
    """Without optimisation, the driver is right on every CPU."""
    arguments = {"v": np.random.default_rng(1).integers(0, 1 << 20, 64, "i4"), "pairs": np.zeros(128, "i4")}
    spec = spec_of(source, 64, 8, options="-cl-opt-disable", **arguments, out=np.zeros(320, "i4"), n=np.int32(3))
    result = runner_of("intel-cpu").run(spec)
    assert not result.refusal, f"{result.refusal}\n{source}"
    return [array_of(spec, result, name, "i4").tolist() for name in ("pairs", "out")]


@pytest.mark.parametrize("name", [name for name in REWRITES if name not in (*FOR_CRASHES, *FOR_IMAGES)])
def test_a_rewrite_keeps_types_lines_and_results(name):
    changed = rewritten(SOURCE, name)
    assert results(changed) == results(SOURCE), changed


@pytest.mark.parametrize(
    ("name", "pattern", "count"),
    [
        ("by_definition", r"(mad_sat|mul_hi|mad_hi)\(u?long,|(step|sign|fract|rint|clamp)\(float,?\b", None),
        ("by_definition", r"(clz|rotate|\w+_sat|r?hadd|abs\w*|upsample|select|shuffle2?|any|is\w+|popcount)\(", 50),
        ("by_definition", r"convert_|v(load|store)|(floor|round|frexp|modf|nextafter|logb|minmag)\(", 40),
        ("special_values", r"(tanpi|sinpi|tanh|pow[nr]?|rootn|atan2|log1p|acosh)\(float,?\b", None),
        ("by_formula", r"(erfc|cbrt|hypot|tanh|lgamma_r)\(float,?\b|(normalize|distance|cross)\(float3", None),
        ("lane_by_lane", r"(select|isnan|signbit|frexp|ldexp|rotate|convert_float3)\((float|char)3", None),
        ("operator_by_lane", r"[-+*<>!&?~/]+:?\((char|float)3", None),
        ("operator_special_values", r"[-+*/]\((float|0.0), ", None),
    ],
)
def test_the_helpers_give_what_the_specification_requires(name, pattern, count):
    cases = [case for case in all_cases("cl_khr_fp64", (1, 3, 4)) if re.match(pattern, str(case))]
    cases = random.Random(pattern).sample(cases, count) if count else cases
    edited = functools.partial(rewritten, names=name, checks_types=False)
    outcomes = list(sweep(runner_of("intel-cpu"), cases, 48, edited=edited))
    assert [str(each) for each in outcomes if each.judgement.verdict == "violates"] == []
    assert sum(each.judgement.verdict == "conforms" for each in outcomes) > len(outcomes) / 10


@pytest.mark.parametrize(
    ("name", "image_type"),
    [
        ("round_layer", cl.MEM_OBJECT_IMAGE1D_ARRAY),
        ("sample_by_definition", cl.MEM_OBJECT_IMAGE2D),
        ("sample_by_definition", cl.MEM_OBJECT_IMAGE1D_ARRAY),
    ],
)
def test_images_are_sampled_as_the_specification_requires(name, image_type):
    format_, edited = format_named("CL_RGBA", "CL_FLOAT"), functools.partial(rewritten, names=name)
    outcomes = list(sweep_reads(runner_of("intel-cpu"), image_type, format_, edited=edited))
    assert [str(each) for each in outcomes if each.judgement.verdict == "violates"] == []


@pytest.mark.parametrize(
    ("name", "type_", "body", "given", "right"),
    [
        ("by_definition", "i8", "*v = mad_sat(v[0], v[1], v[2]);", [0, -5, 7], 7),
        ("hide_constant", "f4", "*v = *v * 0.0f;", [math.inf], math.nan),
        ("operator_special_values", "f4", "*v = *v / 0.0f;", [-2], -math.inf),
        ("by_formula", "f4", "*v = fabs(erfc(*v) / 1.78141806e-29f - 1) < 1e-6f;", [7.9713], 1),
        (
            "unroll_twice",
            "u4",
            "uint x = 0; for (uint i = 0; i < v[1]; i++) x = x * 3 % 7 + i; *v = x;",
            [0, 70000],
            None,
        ),
    ],
)
def test_a_rewrite_cures_a_bug_of_rusticl(name, type_, body, given, right):
    def first_element(source, driver="rusticl"):
        spec = spec_of(source, 1, v=np.array(given, type_))
        return str(array_of(spec, runner_of(driver).run(spec), "v", type_)[0])

    element = {"i8": "long", "u4": "uint", "f4": "float"}[type_]
    source = f"kernel void k(global {element} *v) {{ {body} }}"
    expected = first_element(source, "oclgrind") if right is None else str(np.array(right, type_)[()])
    assert first_element(rewritten(source, name)) == expected


@pytest.mark.parametrize(
    ("name", "body", "before"),
    [
        ("by_definition", "*v = step(1, 2);", "int step(int a, int b) { return a; }"),
        ("by_definition", "*v = floor(*v * 0.5f);", "#define copysign(a, b) a\n"),
        ("lane_by_lane", "*v = dot((float2)*v, (float2)2) + shuffle((int2)*v, (uint2)1).x;", ""),
        ("copy_by_members", "U a = {1}, b; b = a; *v = b.i;", "typedef union { char c; int i; } U;"),
        ("copy_by_members", "S a[2] = {{1}}; int i = 0; a[i++] = a[1];", "typedef struct { int i; } S;"),
        (
            "pass_by_members",
            "S a[2] = {{1}}; *v = f(a[v[1]++]);",
            "typedef struct { int i, j; } S; int f(S s) { return s.i; }",
        ),
        ("return_through_pointer", "*v = f().x;\n#if 0\nf();\n#endif\n", "int2 f(void) { return 1; }"),
        ("choose_values", "global int *p = *v ? v : v + 4; p++; *v = *p;", ""),
        ("choose_values", "global int *p = *v ? v : v + 4, **q = &p; *q = v; *v = *p;", ""),
        ("read_all_then_choose", "global int *p = *v ? v : v + 99; *v = p[1];", ""),
        ("read_all_then_choose", "local int a[2], b[2]; local int *p = *v ? a : b; *v = p[1];", ""),
        ("move_negation", "*v = -v[1] / 2.0f + -v[2] * v[3];", ""),
        ("hide_constant", "int a[2 + 1]; switch (*v) { case 1 + 2: *v = sizeof(*v * 2); }", ""),
        ("hide_operands", "int a = 1; *v = *&a;", ""),
        ("operator_by_lane", "int2 a[2] = {1, 2}; a[v[1]++] += a[0];", ""),
        ("conditional_as_if", "*v = v[1] && (v[v[1]] ? 1 : 2); while (*v ? v[1] : 0);", ""),
        ("conditional_as_if", "int2 a = vload2(0, v); a = a ? (int2)1 : (int2)2;", ""),
        ("if_as_conditional", "if (get_global_id(0) == 0) *v = 1;", ""),
        ("if_as_conditional", "if (v[1]++) v[v[1]] = 1; else v[v[1]] = 2;", ""),
        ("unroll_twice", "goto in; for (; *v; ) { v[1]++; in: --*v; }", ""),
        ("unroll_twice", "switch (*v) { while (v[1]--) { case 1: v[2]++; } }", ""),
        ("unroll_twice", "for (; *v; --*v) {\n#ifdef A\nv[1]++;\n#endif\n}", ""),
        ("recompute_after_barrier", "int a = *v; barrier(CLK_GLOBAL_MEM_FENCE); v[1] = a;", ""),
        ("recompute_after_barrier", "int b = *v, a = b + 1; b++; barrier(CLK_GLOBAL_MEM_FENCE); v[1] = a;", ""),
        ("add_barrier", "if (*v) return; if (v[1]) barrier(CLK_GLOBAL_MEM_FENCE);", ""),
        ("keep_in_memory", "int a = *v, *p = &a; barrier(CLK_GLOBAL_MEM_FENCE); *v = a + *p;", ""),
    ],
)
def test_a_rewrite_leaves_alone_what_it_would_change(name, body, before):
    source = f"{before} kernel void k(global int *v) {{ {body} }}"
    assert sites_of(source, "leave_unoptimised"), "the source has an error"
    assert sites_of(source, name) == []
