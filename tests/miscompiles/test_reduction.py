"""The oracle and the passes that reduce a miscompile, on Rusticl's wrong `mad_sat` of `long`."""

import contextlib
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from launches import disagreement, front_end, prepared, runner_of, spec_of

from clinic.api import constants as cl
from clinic.api.images import Format
from clinic.causes.explain import find_cause
from clinic.interpreter.whole_launch import WholeLaunch
from clinic.kernel.source.edits import applied, compatible
from clinic.launch.model import BufferArgument, ImageArgument, LocalArgument, Storage
from clinic.miscompiles.model import Miscompile
from clinic.miscompiles.reduce import data_passes, range_passes, value_passes
from clinic.miscompiles.reduce.candidates import with_spec
from clinic.miscompiles.reduce.checks import interpreted
from clinic.miscompiles.reduce.loop_bounds import loop_bounds
from clinic.miscompiles.reduce.oracle import MiscompileOracle
from clinic.miscompiles.reduce.reducer import LaunchReducer
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.triager.reduce import passes
from clinic.triager.reduce.oracle import Interest
from clinic.triager.reduce.pool import Candidate, PoolWorker, WorkerPool

WRONG = "v[i] = mad_sat(v[i], -3L, 7L);"  # for a zero


def kernel(body):
    return f"kernel void k(global long *v, global float *f) {{ int i = get_global_id(0); {body} }}"


def launch_of(body):
    return spec_of(kernel(body), 4, 4, v=np.array([5, 0, 9, 4], "i8"), f=np.array([0.3, 1.7, 2.9, 0], "f4"))


def candidate(body):
    return with_spec(Candidate(kernel(body), ""), launch_of(body))


@pytest.fixture(scope="module")
def pool():
    with contextlib.closing(WorkerPool(runner_of("rusticl").target)) as shared:
        yield shared


@pytest.fixture(scope="module")
def miscompile():
    differing = disagreement(launch_of(WRONG), "rusticl", "intel-cpu")
    return Miscompile(differing, find_cause(differing, LaunchSanitizer(front_end())))


def begun(pool, miscompile, *, may_interpret=True):
    oracle, start = MiscompileOracle(pool, miscompile), candidate(WRONG)
    assert pool.do(oracle.begin, start)
    if may_interpret:
        oracle.adopt(start)
    return oracle


@pytest.mark.parametrize(
    ("body", "interest"),
    [
        ("v[i] = mad_sat(v[i], -1L, 1L);", Interest.INTERESTING),
        ("v[i] = mad_sat(v[i], 3L, 7L);", Interest.BORING),
        ("v[i] = mad_sat(v[i], -3L, 0L);", Interest.BORING),  # leftover memory would often be right
        ("v[i] = mad_sat(v[i], 3L, 7L); f[i] = sin(f[i] * 900) * f[i] + 0.1f;", Interest.BORING),  # only rounding
        ("f[i] = f[i] / f[3] * 0.0f;", Interest.BORING),  # another bug, without the wrong operation
        ("v[i] = mad_sat(v[i], 3L, 7L); f[i] = (INFINITY + f[i]) * 0.0f;", Interest.INVALID),  # and with it
        ("long a[2]; a[0] = 0; v[i] = mad_sat(a[i & 1], -3L, 7L);", Interest.INVALID),
        ("v[i + 1] = mad_sat(v[i + 1], -3L, 7L);", Interest.INVALID),
        ("v[1] = mad_sat(0L, -3L, (long)i);", Interest.INVALID),
        ("v[1] = mad_sat(0L, -3L, 7L);", Interest.INVALID),  # a race of equal values
        (f"local int t[1]; t[0] = 1; {WRONG}", Interest.INVALID),  # also one that has no effect
        (f"local int t[4]; t[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); atomic_inc(t); {WRONG}", Interest.INTERESTING),
        (
            "local float t[4]; event_t e = async_work_group_copy(t, f, 4, 0); wait_group_events(1, &e);" + WRONG,
            Interest.INTERESTING,
        ),
        ("v[i] = mad_sat(v[i], -3L, (long)(INT_MAX + i));", Interest.INVALID),
        (f"{WRONG} if (i) barrier(CLK_LOCAL_MEM_FENCE);", Interest.INVALID),
        (f"{WRONG} while (v[i]) i += 0;", Interest.INVALID),
    ],
)
def test_a_step_must_be_wrong_in_the_same_way_and_defined(pool, miscompile, body, interest):
    assert pool.do(begun(pool, miscompile).test, candidate(body)) is interest


def test_without_the_interpreter_the_sanitizer_checks_each_step(pool, miscompile):
    oracle = begun(pool, miscompile, may_interpret=False)
    assert pool.do(oracle.test, candidate(f"{WRONG} f[i] = 1;")) is Interest.INTERESTING
    assert pool.do(oracle.test, candidate(f"{WRONG} f[i] = f[i + 1];")) is Interest.INVALID


def test_what_only_the_sanitizer_sees_is_not_confirmed_and_then_no_longer_kept(pool, miscompile):
    oracle, aliasing = (
        begun(pool, miscompile),
        candidate(f"{WRONG} global float *restrict p = f, *restrict q = f; p[i] = 1; q[i] += 2;"),
    )
    assert pool.do(oracle.test, aliasing) is Interest.INTERESTING
    assert oracle.confirm([aliasing]) is None and oracle.tighten()
    assert pool.do(oracle.test, aliasing) is Interest.INVALID


class RarelyWrong(LaunchRunner):
    """Gives the reference's result in two runs of three."""

    def __init__(self, real):
        super().__init__(real.target)
        self._real, self._runs = real, 0

    def run(self, spec, timeout=None):
        self._runs += 1
        return (self._real if self._runs % 3 == 0 else runner_of("intel-cpu")).run(spec, timeout)


@pytest.mark.parametrize("starts_steady", [False, True])
def test_a_step_may_be_wrong_in_some_runs_only_if_the_original_is(pool, miscompile, monkeypatch, starts_steady):
    oracle = begun(pool, miscompile) if starts_steady else None
    real = PoolWorker.runner
    unsteady = RarelyWrong(runner_of("rusticl"))
    monkeypatch.setattr(PoolWorker, "runner", lambda self, to: unsteady if to.name == "rusticl" else real(self, to))
    found = pool.do((oracle or begun(pool, miscompile)).test, candidate("v[i] = mad_sat(v[i], -1L, 1L);"))
    assert found is (Interest.BORING if starts_steady else Interest.INTERESTING)


def test_kernel_range_and_data_shrink_together(pool):
    source = """
        kernel void k(global const long *in, global long *out, int skip, long gain) {
            size_t i = get_global_id(0) + get_global_id(1) * get_global_size(0);
            long sum = 0;
            for (int n = 0; n < 3; n++) sum += in[i + skip + n];
            out[i] = mad_sat(sum - 30, gain, in[i]) ^ 5;
        }"""
    data = np.random.default_rng(3).integers(1 << 40, 1 << 41, 40_000, "i8")
    data[31_007:31_010] = 10
    spec = spec_of(source, (200, 180), (10, 2), out=np.zeros(36_000, "i8"), skip=np.int32(7), **{"in": data})
    arguments = {**spec.arguments, "gain": spec_of("", 1, gain=np.int64(-77)).arguments["gain"]}
    spec = spec._replace(arguments={name: arguments[name] for name in ("in", "out", "skip", "gain")})
    differing = disagreement(spec, "rusticl", "intel-cpu")
    miscompile = Miscompile(differing, find_cause(differing, LaunchSanitizer(front_end())))
    oracle, start = MiscompileOracle(pool, miscompile), with_spec(Candidate(spec.program.source.decode(), ""), spec)
    assert pool.do(oracle.begin, start)
    LaunchReducer(pool, oracle, start, miscompile.faulty, lambda _: None).run()
    reduced = oracle.reduced.spec
    assert len(b"".join(reduced.program.source.split())) < 100 and b"mad_sat" in reduced.program.source
    assert (math.prod(reduced.global_size), oracle.reduced.doubts) == (1, ())
    left = np.frombuffer(b"".join(each.content for each in reduced.storages), "i8")
    assert len(left) <= 4 and abs(left).max() < 4


def test_a_reduction_that_is_stopped_is_tidied_and_confirmed(pool, miscompile, monkeypatch):
    monkeypatch.setattr("clinic.miscompiles.reduce.reducer._SECONDS_FOR_TIDYING", math.inf)
    oracle, start = MiscompileOracle(pool, miscompile), candidate(f"int unused = 1; ; {WRONG}")
    assert pool.do(oracle.begin, start)
    LaunchReducer(pool, oracle, start, miscompile.faulty, lambda _: None).conclude()
    assert b"unused" not in (source := oracle.reduced.spec.program.source) and source.count(b";") <= 2


def changed_by(name, source):
    """Applies all the changes of a pass that do not overlap."""
    spec = spec_of(source, 4, 4, v=np.arange(4, dtype="f4"), n=np.int32(-6))
    launch = prepared(spec, "rusticl")
    if name in passes.BY_NAME:
        changes, added = front_end().on_tree(passes.proposals, launch.unit, name), {}
    else:
        whole = interpreted(SimpleNamespace(front_end=front_end()), launch, runner_of("rusticl"), 10, (2, 0, 0))
        facts = value_passes.RunFacts("k", spec.arguments, whole.values)
        changes, added = front_end().on_tree(value_passes.proposals, launch.unit, name, facts)
    edits = [edit for change in compatible(changes) for edit in change]
    return "".join(applied(source, edits).split()), {name: each.data for name, each in added.items()}


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        ("by_constant_values", "v[I] = (n * 2) * v[I];", "v[I]=(-12)*v[I];"),
        ("by_constant_values", "v[I] = fmax(n / 0.0f, n * 0.0f + v[I]);", "v[I]=fmax((-INFINITY),(-0.0f)+v[I]);"),
        ("by_constant_values", "barrier(CLK_LOCAL_MEM_FENCE | 0);", "barrier(CLK_LOCAL_MEM_FENCE|0);"),
        ("by_last_values", "v[I] = ((float2)(v[I]) * 3).y;", "v[2UL]=((float2)(6.0f)).y;"),
        ("assignments_inlined", "int a; a = n + 1; v[I] = a * a; a = 2;", "inta;v[I]=(n+1)*(n+1);a=2;"),
        ("parentheses", "v[I] = ((n) + (n + 1) * 2);", "v[I]=n+(n+1)*2;"),
        ("braces", "if (n) { v[I] = 1; } { { n++; } } if (n) { int a; }", "if(n)v[I]=1;n++;if(n){inta;}"),
    ],
)
def test_a_pass_over_the_source(name, body, expected):
    source = f"kernel void k(global float *v, int n) {{ {body} }}".replace("[I]", "[get_global_id(0)]")
    found = changed_by(name, source)[0].replace("[get_global_id(0)]", "[I]")
    assert found == f"kernelvoidk(globalfloat*v,intn){{{expected}}}"


def test_variables_and_arguments_change_places_with_their_values():
    source = "kernel void k(global float *v, int n) { float2 x = v[get_global_id(0)] + 1; n += x.y; }"
    assert changed_by("variables_as_arguments", source) == (
        "kernelvoidk(globalfloat*v,intn,float2x){n+=x.y;}",
        {"x": np.array([3, 3], "f4").tobytes()},
    )
    assert changed_by("arguments_as_literals", source)[0] == "".join(source.split())  # since `n` is assigned
    assert changed_by("arguments_as_literals", source.replace("n += x.y", "*v = n"))[0].endswith("*v=(-6);}")


class Shrinking:
    """Keeps the launches that a predicate accepts, and checks that each is one that a driver would take."""

    def __init__(self, launch, is_wrong):
        self.seen, self._is_wrong = SimpleNamespace(launch=launch, whole=WholeLaunch("too large")), is_wrong

    def attempt(self, spec):
        assert all(size % local == 0 < size for size, local in zip(spec.global_size, spec.local_size, strict=True))
        assert all(len(each.content) == each.size > 0 for each in spec.storages)
        for each in spec.arguments.values():
            if isinstance(each, BufferArgument):
                assert 0 < each.size <= spec.storages[each.storage].size - each.offset
            elif isinstance(each, ImageArgument):
                assert 4 * math.prod(each.sides) == spec.storages[each.storage].size
        if is_kept := self._is_wrong(spec):
            self.seen.launch = self.seen.launch._replace(spec=spec)
        return is_kept


@pytest.mark.parametrize(("least", "left"), [(1, 4), (30, 31)])
def test_only_the_arguments_that_bound_loops_are_cut_at_first(least, left):
    source = """
        int sum(int last, int gain) { int s = 0; while (last--) s += gain; return s; }
        kernel void k(global int *v, int rounds, int gain) { int last = rounds - 1; *v = sum(last, gain); }"""
    launch = prepared(spec_of(source, 1, 1, v=np.zeros(1, "i4"), rounds=np.int32(2000), gain=np.int32(900)), "rusticl")

    def numbers(spec):
        return [int.from_bytes(spec.arguments[name].data, "little") for name in ("rounds", "gain")]

    shrinking = Shrinking(launch, lambda spec: numbers(spec)[0] >= least)
    data_passes.fewer_rounds(shrinking, front_end().on_tree(loop_bounds, launch.unit, "k"))
    assert numbers(shrinking.seen.launch.spec) == [left, 900]


@pytest.mark.parametrize("seed", range(8))
def test_the_launch_shrinks_to_what_the_failure_needs(seed):
    chance = random.Random(seed)
    local = [chance.choice([1, 3, 8]) for _ in range(chance.randint(1, 3))]
    size = tuple(each * chance.randint(1, 40) for each in local)
    item, element, words = [chance.randrange(each) for each in size], chance.randrange(200), chance.randbytes(4000)
    spec = spec_of(
        "kernel void k(global int *a, global int *b, image2d_t picture, local int *tile) {}",
        size,
        tuple(local),
        storages=[Storage.holding(words), Storage.holding(chance.randbytes(4 * 9 * 7))],
        a=BufferArgument(0, 0, 4000),
        b=BufferArgument(0, 1024, 1000, cl.MEM_READ_ONLY),
        picture=ImageArgument(1, cl.MEM_OBJECT_IMAGE2D, Format(0x10B5, 0x10DA), (9, 7)),
        tile=LocalArgument(4096),
    )

    def elements(spec, name):
        given = spec.arguments[name]
        return np.frombuffer(spec.storages[given.storage].content[given.offset : given.offset + given.size], "i4")

    def is_wrong(spec):
        axes = zip(item, spec.offset or (0, 0, 0), (*spec.global_size, 1, 1), strict=False)
        return all(0 <= at - start < count for at, start, count in axes) and any(elements(spec, "b")[element:][:1])

    shrinking = Shrinking(prepared(spec, "rusticl"), is_wrong)
    range_passes.to_fewest(shrinking)
    for each in (data_passes.plain_buffers, data_passes.smaller_objects, data_passes.unused_memory):
        each(shrinking)
    data_passes.simpler_values(shrinking)
    left = shrinking.seen.launch.spec
    assert math.prod(left.global_size) <= math.prod(local) and len(elements(left, "b")) <= 2 * element + 1
    assert (elements(left, "a").tolist(), [each for each in elements(left, "b") if each]) == ([0], [1])
    assert (left.arguments["picture"].sides, left.arguments["tile"].size) == ((1, 1), 1)
