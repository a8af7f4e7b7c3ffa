"""Each rewrite applies where it should, keeps a kernel's results, and leaves alone what it would change."""

import random
from contextlib import closing

import pytest
from awkward_kernels import AwkwardKernel
from support import environment_for

from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.source.edits import TextEdit, applied, compatible, encoded
from clinic.launch.compare import are_same_results
from clinic.launch.synthetic import EXTREME, synthetic_launch
from clinic.targets.catalogue import resolve_one
from clinic.targets.model import Job, Settings
from clinic.triager.workaround.macros import ExpandedSource
from clinic.triager.workaround.rewrite_checks import expression_types, retyped
from clinic.triager.workaround.rewrites import FOR_CRASHES, sites

OPTIONS = "-cl-std=CL2.0"


class Generator:
    """Kernels without races or undefined behaviour, in which every rewrite finds something to do."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.count = 0

    def integer(self, depth=2, names=("a", "b", "i", "n")):
        def part():
            return self.integer(depth - 1, names)

        if not depth:
            return self.chance.choice([*names, str(self.chance.randrange(9))])
        forms = [
            lambda: f"{part()} {self.chance.choice('+-*^&|')} {part()}",
            lambda: f"({part()})",
            lambda: f"({part()} > {part()} ? {part()} : {part()})",
            lambda: f"TWICE({part()})",
            lambda: f"(int)get_local_size({self.chance.choice(['3', '0', f'({part()}) & 3'])})",
        ]
        if "i" in names:
            forms += [
                lambda: f"narrow({part()}, {part()})",
                lambda: f"steps(({part()}) & 1 ? {part()} : {part()}, {part()})",
                lambda: f"(({part()}) & 1 ? steps(a, n) : steps(b, n))",
                lambda: f"rows[({part()}) & 1][({part()}) & 1]",
                lambda: f"(int)(gain * ({part()}) + tilt.y)",
            ]
        return self.chance.choice(forms)()

    def statements(self):
        def name():
            self.count += 1
            return f"t{self.count}"

        e, t, u, v, w, x = self.integer, name(), name(), name(), name(), name()
        small = "min(a, 99) & 255"
        return [
            f"a = ({e()}) & 255;",
            f"if ({e(1)}) b = ({e()}) & 63; else b += bump(&a) + 1;",
            f"for (int j = 0; j < 3; j++) a = ({e()} + j) & 127;",
            "b = bump(&a) > 3 && steps(a, b) ? 1 : 2;",
            f"if (a > b) b = min(b, {e(0, 'in')}) & 31; else b = min(b, 5) & 31;",
            f"int {t}[5] = {{{self.chance.choice(['0', e(1), f'{e(1)}, {e(1)}'])}}}; a = ({t}[a & 3] + {t}[0]) & 63;",
            f'char {u}[6] = "abc"; b += {u}[(a & 3) + 1];',
            f"Pair {v} = {{{e(1)}, 2, {{1, 2}}}}; pairs[i] = {v}; {v} = (Pair){{0}}; a += {v}.k;",
            f"pairs[i] = (Pair){{pairs[i].k + 1, {small}}}; Pair {w} = pairs[i]; b = {w}.c & 63;",
            f'constant char *{x} = a & 1 ? "odd %d\\n" : "even %d\\n"; const uchar {x}n = 300; a += {x}n;'
            f'constant char *{x}f = "%d %d\\n"; printf({x}f, i, b);',
            "tile[l] = v[i] = a; barrier(n ? CLK_LOCAL_MEM_FENCE : CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
            "b += tile[l ^ 1] & 7; barrier(CLK_LOCAL_MEM_FENCE);",
            f"if (n > {self.chance.randrange(4)}) {{ tile[l] = b; barrier(CLK_LOCAL_MEM_FENCE);"
            "a += tile[l ^ 1] & 7; } else { a++; } barrier(CLK_LOCAL_MEM_FENCE);",
            "{ float seen = atomic_load(&sums[i]), wrong = 99;"
            "b += atomic_compare_exchange_strong(&sums[i], &wrong, 1);"
            "atomic_compare_exchange_strong(&sums[i], &seen, wrong + a); b += (int)atomic_exchange(&sums[i], b) & 7; }",
        ]

    def kernel(self):
        body = self.statements()
        self.chance.shuffle(body)
        lines = "\n    ".join(body)
        return f"""#define TWICE(x) ((x) + (x))
typedef struct {{ int k; char c; short s[2]; }} Pair;
constant int odd[2] = {{1, 3}}, even[2] = {{2, 4}};
constant int *constant rows[2] = {{odd, even}};
static char narrow(uchar x, int y) {{ return {self.integer(1, ("x", "y"))}; }}
static int bump(int *x) {{ return ++*x & 15; }}
static int steps(int a, int y) {{
    int b = y & 7;
    if (a & 1) return b;
    while (b--) a += 2;
    return {self.integer(1, ("a", "b", "y"))};
}}
kernel void k(global int *v, global Pair *pairs, global atomic_float *sums, float3 tilt, int n) {{
    local int tile[8];
    int i = get_global_id(0), l = get_local_id(0), a = v[i], b = 1;
    float gain = 1.5f;
    {lines}
    v[i] = a * 1000 + b;
}}
"""


@pytest.fixture(scope="module")
def front_end():
    with closing(FrontEnd()) as started:
        yield started


def unit(text):
    return Unit(encoded(text), OPTIONS, "/", Dialect())


def rewritten(front_end, text, name, chance=None):
    """At all of its sites, or at some."""
    changes = [site.change for site in front_end.on_tree(sites, unit(text), name)]
    changes = chance.sample(changes, chance.randint(1, len(changes))) if chance and changes else changes
    return applied(text, (edit for change in compatible(changes) for edit in change))


@pytest.fixture(scope="module")
def results(front_end):
    environment = environment_for("intel-cpu") | {"CL_CONFIG_CPU_VECTORIZER_MODE": "1"}  # which crashes on some
    with closing(resolve_one("intel-cpu", Settings.here(environment=environment))) as compiler:

        def of(text, layout):
            launches = tuple(synthetic_launch(layout, variant) for variant in range(EXTREME))
            outcome = compiler.build(Job(encoded(text), OPTIONS, "create-kernel", launches))
            assert outcome.status == "ok" and not any(run.refusal for run in outcome.runs), f"{outcome}\n{text}"
            return outcome.runs

        yield of


@pytest.mark.parametrize("name", FOR_CRASHES)
def test_a_rewrite_keeps_the_results_of_generated_kernels(front_end, results, name):
    changed = 0
    for seed in range(4):
        original = Generator(f"{name} {seed}").kernel()
        [layout] = front_end.arg_layouts(unit(original))
        expanded = ExpandedSource(unit(original))
        text = expanded.restored(rewritten(front_end, expanded.text, name, random.Random(seed) if seed else None))
        changed += text != original
        for expected, got in zip(results(original, layout), results(text, layout), strict=True):
            assert are_same_results(layout, synthetic_launch(layout), expected, got), f"{original}\n{text}"
    assert changed >= 2


@pytest.fixture(scope="module")
def awkward_kernels(front_end, results):
    """Each with its layout and its results."""
    sources = [AwkwardKernel(seed).source() for seed in (2, 10)]
    layouts = [front_end.arg_layouts(unit(source))[0] for source in sources]
    return [(source, layout, results(source, layout)) for source, layout in zip(sources, layouts, strict=True)]


@pytest.mark.parametrize("name", FOR_CRASHES)
@pytest.mark.quick
def test_a_rewrite_keeps_types_effects_and_line_numbers(front_end, results, awkward_kernels, name):
    changed = 0
    for original, layout, expected in awkward_kernels:
        expanded = ExpandedSource(unit(original))
        changes = [site.change for site in front_end.on_tree(sites, unit(expanded.text), name, expanded.opaque_macros)]
        random.Random(name).shuffle(changes)  # of two that overlap, the first is taken
        if not (edits := [edit for change in compatible(changes) for edit in change]):
            continue
        changed += 1
        text = applied(expanded.text, edits)
        types = (front_end.on_tree(expression_types, unit(each)) for each in (expanded.text, text))
        assert retyped(expanded.text, edits, *types) == []
        text = expanded.restored(text)
        assert text.count("\n") == original.count("\n")
        for ours, theirs in zip(expected, results(text, layout), strict=True):
            assert are_same_results(layout, synthetic_launch(layout), ours, theirs), f"{original}\n{text}"
    assert changed


def test_a_change_of_type_is_noticed(front_end):
    text = "kernel void k(global int *v, char c) { *v = clz(c); }"
    edits = [TextEdit(text.rindex("c)"), text.rindex(")"), "(*v ? c : c)")]
    types = (front_end.on_tree(expression_types, unit(each)) for each in (text, applied(text, edits)))
    assert "`clz(c)` was `char`, and is now `int`" in retyped(text, edits, *types)


@pytest.mark.parametrize(
    ("name", "body", "before"),
    [
        ("propagate", 'constant char *f = "a"; if (*v) f = "b"; printf(f);', ""),
        ("propagate", 'int n = *v; constant char *f = n ? "a" : "b"; n = 0; printf(f);', ""),
        ("propagate", "int n = 1; int *p = &n; *p = 2; *v = n;", ""),
        ("fold", "*v = get_local_size(2) + get_global_id(v[1]++);", ""),
        ("drop_parentheses", "*v = (v[1] + 1) * 2 + ((int2)(1, 2)).x + as_int(1.0f);", ""),
        ("inline", "*v = v[1] && f(v);", "int f(global int *p) { return ++*p; }"),
        ("inline", "int g = 2; *v = f() + g;", "constant int g = 1; int f(void) { return g; }"),
        ("inline", "while (f(v));", "int f(global int *p) { return --*p; }"),
        ("conditional_out_of_call", "vstore2(abs(vload2(0, v) ? (int2)1 : (int2)2), 0, (global uint *)v);", ""),
        ("calls_before_choice", "if (*v) v[1] = abs(v[*v]); else v[1] = abs(v[2]);", ""),
        ("calls_before_choice", "int n = *v; if (n) n = abs(8 / n); else n = abs(n); *v = n;", ""),
        ("calls_before_choice", "int n = *v; if (n) { n++; n = abs(n); } else n = abs(n); *v = n;", ""),
        ("hoist_barrier", "if (get_local_id(0)) { barrier(CLK_LOCAL_MEM_FENCE); }", ""),
        ("table_as_conditional", "global int *t[2] = {v, v + 1}; t[0] = v + 2; *v = *t[*v];", ""),
        ("as_loop", "const int t[2] = {1, 2}; *v = t[*v];", ""),
        ("as_loop", "S s, *p = &s; { typedef char S; *p = (T){0}; } *v = s.a;", "typedef struct { int a; } S, T;"),
        ("propagate", "int n = __LINE__;\n*v = n;", ""),
        ("propagate", "int n = __COUNTER__; *v = n + n;", ""),
        ("propagate", "int n = N;\n#undef N\n#define N 2\n*v = n;", "#define N 1"),
        ("propagate", "int n = 1;\n#ifdef OTHER\nn++;\n#endif\n*v = n;", ""),
        ("propagate", "float p = 1.1f * 1.3f; *v = as_int(p + v[1]);", ""),
        ("inline", "*v = f();", "int f(void) { return __LINE__; }"),
        ("inline", "*v = f();", "int f(void) { return sizeof(__func__); }"),
        ("inline", "*v = f() + f();", "int f(void) { static global int calls; return ++calls; }"),
        ("conditional_out_of_call", "*v = work_group_reduce_add(get_local_id(0) ? 1 : 2);", ""),
        ("volatile_variable", "int a = 3, b = 4; int *p = &b; *v = a + *p;", ""),
        ("volatile_temporary", "*v = v[1] && 8 / v[1];", ""),
    ],
)
def test_a_rewrite_leaves_alone_what_it_would_change(front_end, name, body, before):
    text = f"{before}\nkernel void k(global int *v) {{ {body} }}"
    assert front_end.arg_layouts(unit(text))
    new = rewritten(front_end, text, name)
    assert new == text if name != "volatile_temporary" else "&& 8 / v[1]" in new


@pytest.mark.parametrize(
    ("uses", "expected"),
    [
        ("*v = SIZE(3);", ["#define SIZE(d) get_local_size(d)", "((size_t)1)"]),
        ("*v = LAST + LAST;", ["#define LAST (2 * ((size_t)1))", "LAST + LAST"]),
        ("*v = PLUS(get_local_size(3));", ["PLUS(((size_t)1))"]),
        ("*v = SIZE(3) + SIZE(0) + N;", ["#define SIZE(d) get_local_size(d)", "((size_t)1) + SIZE(0) + N"]),
    ],
)
def test_a_change_inside_a_macro_goes_where_it_changes_least(front_end, uses, expected):
    macros = (
        "#define N 4\n#define SIZE(d) get_local_size(d)\n#define LAST (2 * get_local_size(3))\n#define PLUS(x) x + 1"
    )
    expanded = ExpandedSource(unit(f"{macros}\nkernel void k(global int *v) {{ {uses} }}"))
    text = expanded.restored(rewritten(front_end, expanded.text, "fold"))
    assert all(part in text for part in expected[-1:]) and (expected[0] in text or "SIZE(3)" in uses), text
